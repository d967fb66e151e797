import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score, rand_score
from sklearn.mixture import GaussianMixture

from gmmclf.calibration import fuzzy_rand_index, purity


def test_iris_gives_the_reference_values():
    X, y = load_iris(return_X_y=True)
    shares = GaussianMixture(3, tol=1e-6, random_state=0).fit(X).predict_proba(X)
    assert purity(y, shares).weighted == pytest.approx(0.963, abs=5e-4)
    hard = np.eye(3)[shares.argmax(axis=1)]
    assert fuzzy_rand_index(y, hard, adjusted=True) == pytest.approx(0.904, abs=5e-4)


def test_purity_by_hand_with_an_empty_component():
    result = purity(["a", "b"], [[1, 0, 0], [0.5, 0.5, 0]], sample_weight=[3, 2])
    np.testing.assert_allclose(result.per_component, [0.75, 1, np.nan])
    np.testing.assert_allclose(result.table[0], [0.75, 0.25])
    assert (result.weighted, result.classes) == (pytest.approx(0.8), ["a", "b"])


def test_one_component_has_the_purity_of_the_largest_class():
    assert purity([0, 0, 0, 1], np.ones((4, 1))).weighted == 0.75


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 10**6), st.integers(1, 4))
def test_rand_index_matches_scikit_learn_and_the_sum_over_pairs(seed, n_components):
    rng = np.random.default_rng(seed)
    y, cluster = rng.integers(3, size=25), rng.integers(n_components, size=25)
    weight = rng.integers(0, 4, 25)
    rows = np.arange(25).repeat(weight)
    hard = np.eye(n_components)[cluster]
    for adjusted, metric in [(False, rand_score), (True, adjusted_rand_score)]:
        found = fuzzy_rand_index(y, hard, sample_weight=weight, adjusted=adjusted)
        assert found == pytest.approx(metric(y[rows], cluster[rows]), abs=1e-9)

    soft = rng.dirichlet(np.ones(n_components), 25)
    agreement = 1 - np.abs(soft @ soft.T - (y[:, None] == y))
    assert fuzzy_rand_index(y, soft) == pytest.approx(agreement[np.triu_indices(25, 1)].mean())


def test_rand_index_needs_memory_linear_in_the_rows():
    y = np.arange(100_000) % 3
    shares = np.eye(3)[y]
    tracemalloc.start()
    try:
        assert fuzzy_rand_index(y, shares) == pytest.approx(1)
        assert tracemalloc.get_traced_memory()[1] < 10 * shares.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("shares", "message"),
    [([0, 1], r"shape \(n, components\)"), ([[0.5], [1]], "sum to 1"), ([[1, 1], [0, 1]], "row 0")],
)
def test_bad_responsibilities_are_refused(shares, message):
    with pytest.raises(ValueError, match=message):
        purity([0, 1], shares)
