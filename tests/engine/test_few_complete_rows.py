"""Plain EM where blanks leave so few complete rows that the likelihood has no maximum."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.stats import multivariate_normal
from sklearn.metrics import adjusted_rand_score, log_loss

from gmmclf import GaussianMixture, GMMClassifier
from gmmclf.engine.covariance import COVARIANCE_MODELS, FULL
from gmmclf.engine.covariance.regularisation import CovariancePrior
from gmmclf.engine.em import run_em
from gmmclf.engine.maximize import Prior, maximize
from gmmclf.engine.passes import summarize
from gmmclf.engine.stand_ins import Coverage
from gmmclf.engine.starts import shared_stats
from gmmclf.scoring.rows import Rows


def blobs(blank_share, n=300, d=10, seed=0):
    """Return rows of three groups with blanks, and then complete rows of the same groups."""
    r = np.random.default_rng(seed)
    means, shapes = r.normal(size=(3, d)) * 1.3, np.eye(d) + r.normal(size=(3, d, d)) / 6
    y = r.integers(3, size=n + 1000)
    X = means[y] + np.einsum("nij,nj->ni", shapes[y], r.normal(size=(len(y), d)))
    return np.where(r.random((n, d)) < blank_share, np.nan, X[:n]), y[:n], X[n:], y[n:]


def prior_of(rows, model=FULL, count=1):
    plain = Prior(model, CovariancePrior(np.zeros(rows.numbers.shape[1])))
    return plain.for_blanks(rows, np.full(count, 1 / count), Coverage.of(rows, rows.labels))


@pytest.mark.parametrize("kind", ["full", "EVV", "VEV"])
def test_clusters_learnt_with_many_blanks_hold_complete_rows(kind):
    X, _, new, groups = blobs(0.4)
    model = GaussianMixture(3, covariance_type=kind).fit(X)
    assert model.converged_
    assert adjusted_rand_score(groups, model.predict(new)) > 0.85
    assert np.mean(model.typicality(new) < 0.01) < 0.2


def test_so_does_the_textbook_classifier():
    X, y, new, labels = blobs(0.4)
    assert log_loss(labels, GMMClassifier.textbook().fit(X, y).predict_proba(new)) < 0.15


def test_tight_correlations_are_not_blurred():
    r = np.random.default_rng(0)
    X = r.normal(size=(400, 1)) + 0.01 * r.normal(size=(400, 12))
    X[r.random(X.shape) < 0.4] = np.nan
    variances = np.linalg.eigvalsh(GaussianMixture(1).fit(X).covariances_[0])
    assert_allclose(np.sqrt(variances[:-1]), 0.01, rtol=0.35)


@pytest.mark.parametrize(
    ("complete", "lacking"), [(0, 10), (9, 31 / 40), (10, 0), (39, 0), (40, 0)]
)
def test_stand_ins_fade_as_complete_rows_grow(complete, lacking):
    numbers = np.random.default_rng(0).normal(size=(40, 3))
    numbers[complete:, 0] = np.nan
    assert prior_of(Rows.of(numbers)).covariance.stand_ins == pytest.approx(lacking / 3)


def test_the_fit_is_the_peak_of_the_penalised_likelihood():
    X = blobs(0.5, n=25, d=3)[0]
    X = X[~np.isnan(X).all(axis=1)]
    rows, lower = Rows.of(X), np.tril_indices(3)
    prior = prior_of(rows)
    assert prior.covariance.stand_ins

    def loss(values):
        factor = np.zeros((3, 3))
        factor[lower] = values[3:]
        precision = np.linalg.inv(covariance := factor @ factor.T)
        ties = np.log(precision.diagonal()).sum() - np.linalg.slogdet(precision)[1]
        return prior.covariance.stand_ins / 2 * ties - sum(
            multivariate_normal.logpdf(row[seen], values[:3][seen], covariance[seen][:, seen])
            for row, seen in zip(X, ~np.isnan(X), strict=True)
        )

    start = maximize(shared_stats(rows, np.ones((1, len(X))), 0, False), prior)
    run = run_em(partial(summarize, rows), start, prior, 1000, 1e-12)
    factor = np.linalg.cholesky(run.mixture.covariance.matrices[0])
    found = np.append(run.mixture.means, factor[lower])
    assert run.history[-1] == pytest.approx(-loss(found) / len(X), abs=1e-8)
    assert minimize(loss, found).fun == pytest.approx(loss(found), abs=1e-6)


@pytest.mark.parametrize("name", ["full", "tied", "VEE", "EVE", "VVE", "EEV", "EVV"])
def test_the_objective_never_falls(name):
    X, y, _, _ = blobs(0.5, n=90, d=6)
    rows = replace(Rows.of(X), weights=np.linspace(1, 3, len(X)))
    prior = prior_of(rows, COVARIANCE_MODELS[name], 3)
    assert prior.covariance.stand_ins
    start = maximize(shared_stats(rows, np.eye(3)[y].T, 0, False), prior)
    assert np.diff(run_em(partial(summarize, rows), start, prior, 40, 0).history).min() > -1e-12


@pytest.mark.parametrize("cells", [6, 12])
@pytest.mark.parametrize("kind", ["full", "diag", "tied", "auto"])
def test_a_nearly_blank_column_does_not_decide_the_cluster(kind, cells):
    r = np.random.default_rng(5)
    groups = r.integers(3, size=1200)
    X = 4 * np.eye(5)[groups] + r.normal(size=(1200, 5))
    X[cells:200, 4] = np.nan
    model = GaussianMixture(3, covariance_type=kind).fit(X[:200])
    assert adjusted_rand_score(groups[200:], model.predict(X[200:])) > 0.9


@pytest.mark.parametrize("cells", [4, 9, 10])
def test_a_nearly_blank_column_is_widened_less_as_cells_grow(cells):
    X = np.random.default_rng(0).normal(size=(100, 2))
    X[cells:, 0] = np.nan
    model = GaussianMixture(1, covariance_type="diag", reg_covar=0, tol=0, max_iter=600).fit(X)
    scarcity = (1 - cells / 10) * (1 - cells / 100) ** 4
    count, least = scarcity * 10 / 3, max(scarcity * (2 + 10 / cells), 1)
    widening = (cells + count * least) / (cells + count)
    assert (widening > 1) == (cells == 4)
    assert_allclose(model.covariances_[0], np.nanvar(X, axis=0) * [widening, 1])


def with_a_column_of_one_group(n, leak):
    """Return three groups whose last columns are mostly blank outside the first; and all cells."""
    r = np.random.default_rng(n)
    groups = r.integers(3, size=n)
    X = 5 * np.eye(3, 5)[groups] + r.normal(size=(n, 5))
    is_blank = (groups > 0)[:, None] & (np.arange(5) > 2) & (r.random(X.shape) >= leak)
    return np.where(is_blank, np.nan, X), groups, X


@pytest.mark.parametrize("leak", [0, 0.03])
@pytest.mark.parametrize("n", [240, 600])
@pytest.mark.parametrize(("count", "kind"), [(3, "full"), ("auto", "full"), ("auto", "diag")])
def test_a_column_that_only_one_cluster_has_hides_and_bends_no_other(count, kind, n, leak):
    X, groups, complete = with_a_column_of_one_group(n, leak)
    model = GaussianMixture(count, covariance_type=kind).fit(X)
    assert (model.n_components_, model.converged_) == (3, True)
    assert adjusted_rand_score(groups, model.predict(X)) > 0.97
    assert adjusted_rand_score(groups, model.predict(complete)) > 0.9
    variances = model.covariances_ if kind == "diag" else model.covariances_.diagonal(0, 1, 2)
    assert 0.4 < variances.min() <= variances.max() < 5


def test_a_class_with_a_few_cells_in_a_column_does_not_shrink_onto_them():
    X, labels, complete = with_a_column_of_one_group(240, 0.03)
    assert log_loss(labels, GMMClassifier.textbook().fit(X, labels).predict_proba(complete)) < 0.1


@pytest.mark.parametrize("name", ["full", "diag", "spherical", "tied", "VEI", "EVE", "low_rank"])
def test_the_objective_never_falls_where_a_group_lacks_cells(name):
    X, groups, _ = with_a_column_of_one_group(120, 0.05)
    rows, plain = Rows.of(X), Prior(COVARIANCE_MODELS[name], CovariancePrior(np.zeros(5)))
    prior = plain.for_blanks(rows, np.full(3, 1 / 3), Coverage.of(rows, groups))
    assert (prior.covariance.least_stand_in_variances > 1).tolist() == [0, 0, 0, 1, 1]
    start = maximize(shared_stats(rows, np.eye(3)[groups].T, 0, False), prior)
    assert np.diff(run_em(partial(summarize, rows), start, prior, 40, 0).history).min() > -1e-12


@pytest.mark.parametrize("cells", [0, 1, 200])
def test_a_constant_column_with_blanks_is_left_out_of_a_clustering(cells):
    _, groups, X = with_a_column_of_one_group(240, 0)
    stuck = np.c_[X, np.where(np.arange(240) < cells, 7, np.nan)]
    model = GaussianMixture(3).fit(stuck)
    assert adjusted_rand_score(groups, model.predict(np.c_[X, np.full(240, 9)])) > 0.97
    assert_allclose(model.impute(stuck)[-1, -1], 7 if cells else np.nan)
    started = GaussianMixture(3, means_init=5 * np.eye(3, 6), tol=0, max_iter=3).fit(stuck)
    assert (model.means_.shape, started.means_.shape) == ((3, 5), (3, 6))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", [84, 852])
def test_a_leap_to_an_impossible_covariance_is_refused_without_a_warning(seed):
    r = np.random.default_rng(seed)
    X = np.where(r.random((9, 33)) < 0.8, np.nan, r.normal(size=(9, 33)))
    X[0] *= 1e6
    model = GaussianMixture(8, covariance_type="tied", max_iter=100, init_params="kmeans").fit(X)
    assert np.isfinite(model.lower_bounds_).all()
