"""Conditional means in the user's units, against numerical integration."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from gmmclf.model.density import Density
from gmmclf.scoring.encoders import Bounds, Warp

WARP = Warp(np.array([False, True]), *np.array([[5.0, 5], [2, 2], [0.3, 0.3], [1.5, 1.5]]))


def held_means(edges, mean, spread):
    edges = np.column_stack([edges, edges])
    bounds, density = Bounds(edges, edges, np.full(2, -1)), Density(WARP, None, None)
    return density._held_means(bounds, np.full(2, mean), np.full(2, spread**2), np.arange(2))


@settings(max_examples=40)
@given(st.floats(-8, 8), st.floats(1e-3, 10), st.floats(-300, 4), st.floats(6, 1e4))
def test_a_bent_column_is_averaged_within_its_edges(mean, spread, low, high):
    scores = np.linspace(-10, 10, 200_001)
    values = np.clip(5 + 2 * np.sinh(0.3 + 1.5 * (mean + spread * scores)), low, high)
    expected = np.trapezoid(values * stats.norm.pdf(scores), scores)
    straight = 5 + 2 * (0.3 + 1.5 * mean)
    assert_allclose(held_means([low, high], mean, spread), [straight, expected], 1e-5, 1e-4)


def test_without_edges_it_has_the_mean_of_johnsons_distribution():
    expected = stats.johnsonsu(-0.9 / 1.2, 1 / 1.2, 5, 2).mean()
    assert_allclose(held_means([-np.inf, np.inf], 0.4, 0.8)[1], expected, rtol=1e-12)
