"""The scorer's formulas, against SciPy and against the kernels, on NumPy and on strict arrays."""

import array_api_strict as strict
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from gmmclf.engine.covariance import as_covariance
from gmmclf.engine.covariance.low_rank import LowRankCovariance
from gmmclf.engine.kernels.cholesky import inverse_factors
from gmmclf.engine.predictive import GaussianPredictive
from gmmclf.engine.slotted import BinnedMixture
from gmmclf.learning.learners.binned.knots import fit_bins
from gmmclf.scoring.arrays import asinh_by_log
from gmmclf.scoring.covariances import Dense
from gmmclf.scoring.derived import Cycle
from gmmclf.scoring.rows import Rows

K, D = 3, 5
GAUSSIANS = ["diagonal", "dense", "tied", "low rank", "low rank, shared"]


def covariance(kind, r):
    if kind == "diagonal":
        return as_covariance(r.random((K, D)) + 0.1)
    if kind.startswith("low rank"):
        size = 1 if "shared" in kind else K
        noise, scales = r.random((1, D)) + 0.1, r.random(size) + 0.5
        return LowRankCovariance(noise, r.normal(size=(D, 2)), scales, r.normal(size=(size, D, 1)))
    roots = r.normal(size=(K if kind == "dense" else 1, D, 2 * D))
    return as_covariance(roots @ roots.mT)


def problem(kind, seed, blanks, tail_df=np.inf):
    r = np.random.default_rng(seed)
    numbers = np.where(r.random((20, D)) < blanks, np.nan, 2 * r.normal(size=(20, D)))
    rows = Rows.of(numbers, r.integers(-2, 3, (20, 1)), labels=np.arange(20) % K)
    weights, table = r.dirichlet(np.ones(K)), np.eye(K)
    if kind == "binned":
        bins = fit_bins(rows[:12], K, np.zeros(3, int), np.zeros(D + 1))
        return BinnedMixture(weights, table, bins, r.normal(size=(len(bins.mass), K))), rows
    parts = r.normal(size=(K, D)), covariance(kind, r), r.dirichlet(np.ones(3), K)
    return GaussianPredictive(weights, *parts, table, tail_df), rows


@pytest.mark.parametrize("kind", [*GAUSSIANS, "binned"])
@given(st.integers(0, 10**6), st.sampled_from([0, 0.2, 0.7]), st.sampled_from([np.inf, 4.0]))
def test_formulas_equal_the_kernels(kind, seed, blanks, tail_df):
    mixture, rows = problem(kind, seed, blanks, tail_df)
    expected = mixture.log_densities(rows, np.arange(K + 1))
    assert_allclose(mixture.log_scores(rows), expected, rtol=1e-10, atol=1e-10)
    others = rows.with_cells(strict.asarray(rows.numbers), strict.asarray(rows.levels))
    assert_allclose(np.asarray(mixture.log_scores(others)), expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("kind", GAUSSIANS)
def test_a_row_with_gaps_gets_scipys_marginal_density(kind):
    mixture, _ = problem(kind, 0, 0, tail_df=4.0)
    row, kept = np.array([0.3, np.nan, -2, np.nan, 1]), np.array([0, 2, 4])
    matrices = np.broadcast_to(mixture.covariance.marginal(kept), (K, 3, 3))
    expected = [
        stats.multivariate_t(mean[kept], matrix, df=4).logpdf(row[kept])
        for mean, matrix in zip(mixture.means, matrices, strict=True)
    ]
    assert_allclose(mixture.log_scores(Rows.of(row[None], [[-1]]))[:, 0], expected)


def test_a_singular_covariance_is_lifted_as_the_kernel_lifts_it():
    matrices = np.array([[[4.0, 2, 0], [2, 1, 0], [0, 0, 9]]])
    assert_allclose(Dense(matrices).precision_cholesky, inverse_factors(matrices))


@given(st.integers(-60_000_000_000, 250_000_000_000))
def test_the_month_is_the_calendars(seconds):
    expected = np.datetime64(seconds, "s").item().month - 1
    assert_array_equal(Cycle(0, "month").levels(np.array([seconds, np.nan])), [expected, -1])


@given(st.floats(-1e300, 1e300) | st.just(np.nan))
def test_asinh_by_a_logarithm_is_numpys(value):
    assert_allclose(asinh_by_log(np, np.array([value])), np.arcsinh(value), 1e-15, 4e-16)
