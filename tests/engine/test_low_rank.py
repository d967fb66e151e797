"""Low-rank covariances against dense algebra, and their estimates against scikit-learn's."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.decomposition import PCA, FactorAnalysis

from gmmclf.engine.covariance.factor_analysis import LOW_RANK, TIED_LOW_RANK
from gmmclf.engine.covariance.low_rank import LowRankCovariance
from gmmclf.engine.covariance.regularisation import CovariancePrior
from gmmclf.engine.covariance.subspace import base_covariance, leading_factors, own_factors
from gmmclf.engine.em import run_em
from gmmclf.engine.kernels.factors import find_chains
from gmmclf.engine.matrices import leading_eigenpairs
from gmmclf.engine.maximize import Prior, maximize
from gmmclf.engine.passes import summarize
from gmmclf.engine.starts import cluster
from gmmclf.engine.woodbury import LowRankGaussians
from gmmclf.scoring.rows import Rows

D, K = 40, 3
# How many noise vectors and how many covariances the three components have
FORMS = {"own noise": (K, K), "one base": (1, K), "tied": (1, 1)}


def make(form, least_noise=0.1):
    r, (noises, count) = np.random.default_rng(0), FORMS[form]
    noise, scales = least_noise * (1 + r.random((noises, D))), 0.5 + r.random(count)
    common, own = r.normal(size=(D, 3)), r.normal(size=(count, D, 0 if form == "tied" else 2))
    bases = [np.diag(noise[s % noises]) + common @ common.T for s in range(count)]
    dense = [scales[s] * bases[s] + own[s] @ own[s].T for s in range(count)] * (K // count)
    return LowRankCovariance(noise, common, scales, own), dense, r.normal(size=(K, D))


def every_kind_of_gap(rows, r):
    """Any share missing; one pattern many times; and an explanation's copies of the first row."""
    scattered = np.where(r.random(rows.shape) < np.linspace(0, 1, len(rows))[:, None], np.nan, rows)
    alike = np.where(np.arange(D) % 3 == 0, np.nan, rows)
    ranks, sizes = r.permutation(D), np.arange(D + 1)[:, None]
    growing = np.stack([ranks < sizes, ranks >= D - sizes], axis=1).reshape(-1, D)
    return np.vstack([scattered, np.where(growing, rows[0], np.nan), alike])


@pytest.mark.parametrize("least_noise", [0.1, 1e-6])
@pytest.mark.parametrize("form", FORMS)
def test_distances_are_those_of_scipys_marginals(form, least_noise):
    (covariance, dense, means), r = make(form, least_noise), np.random.default_rng(1)
    numbers = every_kind_of_gap(means[0] + covariance.draw(0, 33, r), r)
    lengths, log_determinants = LowRankGaussians(means, covariance).distances(numbers)
    for k, (i, row) in zip(r.integers(K, size=len(numbers)), enumerate(numbers), strict=True):
        seen = ~np.isnan(row)
        got = -(lengths[k, i] + log_determinants[k, i] + seen.sum() * np.log(2 * np.pi)) / 2
        if not seen.any():
            assert got == 0
            continue
        root = np.linalg.cholesky(dense[k][np.ix_(seen, seen)])
        law = stats.multivariate_normal(means[k, seen], stats.Covariance.from_cholesky(root))
        assert got == pytest.approx(law.logpdf(row[seen]), rel=1e-6, abs=1e-5)


@pytest.mark.parametrize("form", FORMS)
def test_dense_views_and_draws(form):
    covariance, dense, _ = make(form)
    assert_allclose(covariance.matrices[-1], dense[-1])
    assert_allclose(covariance.variances[-1], np.diag(dense[-1]))
    assert_allclose(covariance.precisions[-1], np.linalg.inv(dense[-1]), atol=1e-10)
    draws = covariance.draw(K - 1, 20_000, np.random.default_rng(0))
    white = draws @ covariance.precision_cholesky[-1].T
    assert_allclose(np.cov(white.T), np.eye(D), atol=0.05)


def test_a_far_cell_gives_a_finite_distance():
    covariance, _, means = make("one base")
    numbers = every_kind_of_gap(np.full((33, D), 1e308), np.random.default_rng(0))
    assert np.isfinite(LowRankGaussians(means, covariance).distances(numbers)).all()


def test_chains_need_equal_values():
    gap = np.nan
    numbers = np.array([[1, gap, gap], [gap, gap, 3], [1, 2, gap], [9, 2, 3], [1, 2, 3]])
    assert_array_equal(find_chains(numbers, np.isfinite(numbers).sum(axis=1)), [0, 1, 0, 1, 0])


def factor_rows(seed, n, d, rank):
    r = np.random.default_rng(seed)
    signal = r.normal(size=(n, rank)) @ r.normal(size=(rank, d))
    return (signal + r.normal(size=(n, d)) * r.uniform(0.3, 1, d)) * r.lognormal(size=d)


@pytest.mark.parametrize("d", [20, 60], ids=["exact eigenvectors", "improved ones"])
@pytest.mark.parametrize("rank", [1, 4])
def test_one_component_finds_the_rank_and_scikit_learns_factor_analysis(rank, d):
    X = factor_rows(0, 600, d, rank)
    scatter, mass, covariance = np.cov(X.T, bias=True)[None] * 600, np.array([600.0]), None
    for _ in range(10):
        covariance = LOW_RANK.constrain(scatter, mass, covariance)
    assert covariance.rank == rank
    peer = FactorAnalysis(rank, tol=1e-9, svd_method="lapack").fit(X / X.std(axis=0))
    units = np.outer(X.std(axis=0), X.std(axis=0))
    assert_allclose(covariance.matrices[0] / units, peer.get_covariance(), atol=1e-4)


def test_tied_factors_are_scikit_learns_of_the_rows_less_their_components_means():
    X, covariance = factor_rows(0, 600, 20, 3), None
    parts = [it - it.mean(axis=0) for it in np.split(X / X.std(axis=0), [100, 300])]
    scatter, mass = np.array([it.T @ it for it in parts]), np.array([100.0, 200, 300])
    for _ in range(10):
        covariance = TIED_LOW_RANK.constrain(scatter, mass, covariance)
    peer = FactorAnalysis(3, tol=1e-9, svd_method="lapack").fit(np.vstack(parts))
    assert_allclose(covariance.matrices, [peer.get_covariance()], atol=1e-4)


@pytest.mark.parametrize(("d", "rank"), [(1, 1), (2, 1), (6, 1), (6, 3), (9, 4)])
def test_the_parameter_count_is_the_dimension_of_the_family(d, rank):
    loadings, unit = np.random.default_rng(0).normal(size=(d, rank)), np.eye(d)
    turns = [np.outer(unit[j], loadings[:, a]) for j in range(d) for a in range(rank)]
    tangents = [*(turn + turn.T for turn in turns), *map(np.diag, unit)]
    dimension = np.linalg.matrix_rank(np.reshape(tangents, (len(tangents), -1)))
    covariance = LowRankCovariance.of(np.ones((2, d)), np.array([loadings] * 2))
    assert LOW_RANK.fitted_parameter_count(covariance, 2) == 2 * dimension
    assert TIED_LOW_RANK.fitted_parameter_count(covariance, 2) == dimension


@pytest.mark.parametrize("model", [LOW_RANK, TIED_LOW_RANK], ids=["own", "tied"])
@given(st.integers(0, 10**6), st.integers(1, 8) | st.just(40), st.sampled_from([0, 0.2]))
def test_the_objective_never_falls(model, seed, d, missing):
    r, X = np.random.default_rng(seed), factor_rows(seed, 80, d, 2)
    rows = Rows.of(np.where(r.random(X.shape) < missing, np.nan, X), weights=0.5 + r.random(80))
    prior = Prior(model, CovariancePrior(1e-6 * X.var(axis=0)))
    start = maximize(cluster(rows, Rows.of(X[:2]), 0, prior, 2), prior)
    run = run_em(partial(summarize, rows), start, prior, 8, 0.0)
    assert np.diff(run.history).min() > -1e-8


@pytest.mark.parametrize("n", [12, 300])
def test_own_factors_are_probabilistic_pca_where_the_base_is_white(n):
    X, r = factor_rows(0, n, 30, 3), np.random.default_rng(1)
    X -= X.mean(axis=0)
    base = base_covariance(r.normal(size=(30, 2)), 0.5 + r.random(30))
    whiten = base.precision_cholesky[0]
    [multiple], [loadings] = own_factors(base, [X / np.sqrt(n - 1)], 3)
    peer = PCA(svd_solver="full").fit(X @ whiten.T)
    assert multiple == pytest.approx(peer.explained_variance_[3:].sum() / 27)
    leading = peer.components_[:3].T * np.sqrt(peer.explained_variance_[:3] - multiple)
    assert_allclose(np.abs(whiten @ loadings), np.abs(leading), atol=1e-8)
    factors = leading_factors(X, 30)
    assert_allclose(factors @ factors.T, X.T @ X, atol=1e-6)


@pytest.mark.parametrize("count", [1, 5])
def test_leading_eigenpairs_are_found_even_where_all_are_equal(count):
    for seed in range(200):
        variances = np.random.default_rng(seed).random(11) + 0.5
        units = np.sqrt(variances)
        matrix = (np.diag(variances) + 1e-17 * np.outer(variances, variances)) / units
        values, vectors = leading_eigenpairs(matrix / units[:, None], count)
        assert_allclose(values, np.ones(count))
        assert_allclose(vectors.T @ vectors, np.eye(count), atol=1e-12)


def test_a_column_that_the_factors_nearly_determine_keeps_its_precision():
    covariance = LowRankCovariance.of(np.ones((1, 2)), np.array([[[1e9], [0.0]]]))
    assert_allclose(covariance.precisions[0], np.diag([1e-18, 1]))
