"""A cluster search among columns in which many rows share one value."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import ndtri
from sklearn.metrics import adjusted_rand_score

from gmmclf import GaussianMixture
from gmmclf.engine.covariance import as_covariance
from gmmclf.engine.mixture import Mixture
from gmmclf.learning.clustering.spikes import spike_variances
from gmmclf.learning.clustering.ties import without_floor

N = 900
TRUTH = np.arange(N) % 3


def searched(X):
    return GaussianMixture("auto", covariance_type=["EEI", "EVI", "VVI", "VEV"]).fit(X)


def blobs(r):
    return r.normal(size=(N, 3)) + 7 * np.eye(3, k=-1)[TRUTH]


def amounts(r, shares, columns):
    return (r.random((N, columns)) < shares) * r.lognormal(3, 0.7, (N, columns))


def floor_of(column, other=None):
    other = np.random.default_rng(0).normal(size=len(column)) if other is None else other
    numbers = np.c_[column, other]
    points = np.nan_to_num((numbers - np.nanmean(numbers, 0)) / np.nanstd(numbers, 0))
    return spike_variances(numbers, points)[0]


def normal_scores(n):
    return ndtri((np.arange(n) + 0.5) / n)


@pytest.mark.parametrize("kind", ["zeros", "zeros and blanks", "both ends"])
def test_useless_columns_with_spikes_hide_no_cluster(kind):
    r = np.random.default_rng(0)
    spiked = r.normal(50, 70, (N, 2)).clip(0, 100) if kind == "both ends" else amounts(r, 0.3, 5)
    spiked[r.random(spiked.shape) < 0.1 * kind.endswith("blanks")] = np.nan
    X = np.c_[blobs(r), spiked]
    assert adjusted_rand_score(TRUTH, searched(X).predict(X)) > 0.75


def test_clusters_may_differ_only_in_which_columns_are_mostly_zero():
    X = amounts(
        np.random.default_rng(0), np.where(np.arange(18) % 3 == TRUTH[:, None], 0.5, 0.03), 18
    )
    # The amounts are skewed, so each cluster still takes two or three components.
    assert adjusted_rand_score(TRUTH, searched(X).predict(X)) > 0.4


@pytest.mark.parametrize("kind", ["a gap", "another column"])
def test_a_spike_is_a_cluster_if_something_sets_it_apart(kind):
    r, is_active = np.random.default_rng(0), TRUTH > 0
    spending = r.normal(30, 7, (N, 1)) if kind == "a gap" else amounts(r, 1, 2)
    X = np.c_[r.normal(size=N), spending * is_active[:, None]]
    clusters = searched(X).predict(X)
    assert len(set(clusters[~is_active])) == 1
    assert np.mean(clusters[is_active] == clusters[0]) < 0.02


def test_a_sparse_columns_own_cells_are_no_strays_but_an_error_is():
    X = amounts(np.random.default_rng(0), 0.04, 40)
    X[5, 7] = 20_000
    aside = GaussianMixture([1, 2], covariance_type="diag").fit(X).set_aside_
    assert 5 in aside["row"].tolist()
    assert len(aside) < 0.01 * np.count_nonzero(X)


def test_a_spike_is_spread_to_half_the_density_of_the_other_values():
    # Eight of its rows are put down to chance.
    deviation = np.sqrt(floor_of(np.append(normal_scores(1000), np.zeros(208))))
    assert 200 / deviation == pytest.approx(1000 / 2, rel=0.03)


@pytest.mark.parametrize(
    ("values", "each", "zeros", "has_floor"),
    [(40, 4, 17, False), (40, 4, 18, True), (9, 1, 50, False), (10, 1, 50, True)],
)
def test_a_spike_needs_more_rows_than_rounding_gives_and_enough_other_values(
    values, each, zeros, has_floor
):
    column = np.append(np.repeat(1.0 + np.arange(values), each), np.zeros(zeros))
    assert (floor_of(column) > 0) == has_floor


def test_a_spike_that_another_column_foretells_gets_no_floor():
    column = np.append(normal_scores(200), np.zeros(100))
    assert floor_of(column, 9 * (column == 0) + np.random.default_rng(0).normal(size=300)) == 0


@settings(max_examples=15)
@given(st.floats(-30, 30), st.floats(-100, 100), st.sampled_from([-1, 1]))
def test_a_floor_follows_the_columns_units(power, shift, sign):
    column, unit = amounts(np.random.default_rng(0), 0.3, 1)[:, 0], sign * 10**power
    assert_allclose(floor_of((column + shift) * unit), floor_of(column) * unit**2, 1e-6)


def test_made_up_rows_are_drawn_without_the_floor():
    nothing, variances = np.empty((2, 0)), np.array([[2.0, 1.0], [6.0, 1.0]])
    mixture = Mixture(np.ones(2) / 2, np.zeros((2, 2)), as_covariance(variances), nothing, nothing)
    narrowed = without_floor(mixture, np.array([2.0, 0.0])).covariance.variances
    assert_allclose(narrowed, [[0, 1], [4, 1]], 0.01, 1e-15)
