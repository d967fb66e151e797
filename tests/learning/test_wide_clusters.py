"""Clusters in many correlated columns, where the gaps between them can pass for factors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.metrics import adjusted_rand_score

from gmmclf import GaussianMixture, GMMClassifier, load, load_scorer
from gmmclf.engine.covariance import DIAG, LOW_RANK
from gmmclf.learning.clustering.sample import Sample
from gmmclf.scoring.rows import Rows


def wide(n, d, count=3, rank=4, own_factors=False, seed=0):
    """Centres about nine deviations of the noise apart, and factors that vary more than that."""
    r = np.random.default_rng(seed)
    truth = np.arange(n) % count
    centres = r.normal(size=(count, d)) * 9 / np.sqrt(2 * d)
    loadings = r.normal(size=(count, rank, d))[truth * own_factors]
    X = centres[truth] + np.einsum("nr,nrd->nd", r.normal(size=(n, rank)), loadings)
    return (X + r.normal(size=(n, d))) * r.lognormal(size=d), truth


def search(X, counts="auto"):
    return GaussianMixture(counts, covariance_type="auto").fit(X)


@pytest.mark.parametrize(("n", "d"), [(100, 21), (100, 40), (200, 80), (200, 81), (90, 120)])
def test_a_search_finds_clusters_that_share_their_factors(n, d):
    X, truth = wide(n, d)
    model = search(X)
    assert (model.covariance_type_, model.n_components_) == ("tied_low_rank", 3)
    assert adjusted_rand_score(truth, model.predict(X)) > 0.95
    assert model.n_parameters_ == 2 + 3 * d + d + 4 * d - 6
    assert model.search_results_["bic"].min() == pytest.approx(model.bic(X))
    assert "(a diagonal plus 4 factors)" in model.summary()


@pytest.mark.parametrize(("d", "models"), [(20, 14), (21, 16)])
def test_only_a_wide_table_is_searched_in_low_rank(d, models):
    X, truth = wide(300, d)
    model = search(X, 3)
    assert model.search_results_["covariance_type"].nunique() == models
    assert adjusted_rand_score(truth, model.predict(X)) > 0.95


def test_a_search_finds_clusters_that_have_factors_of_their_own():
    X, truth = wide(450, 40, rank=2, own_factors=True)
    model = search(X)
    assert (model.covariance_type_, model.n_components_) == ("low_rank", 3)
    assert adjusted_rand_score(truth, model.predict(X)) > 0.95


@pytest.mark.parametrize("d", [40, 100])
def test_factors_alone_make_no_clusters(d):
    assert search(wide(150, d, count=1)[0]).n_components_ == 1


def test_counts_that_are_named_are_all_fitted():
    results = GaussianMixture(range(1, 7), covariance_type="tied").fit(wide(300, 30, count=1)[0])
    assert results.search_results_["found"].all()


def test_blanks_and_typing_errors_hide_no_cluster():
    X, truth = wide(300, 30)
    X[np.random.default_rng(1).random(X.shape) < 0.1] = np.nan
    X[[5, 50], [2, 9]] = 1e5
    model = search(X)
    assert model.set_aside_["row"].tolist() == [5, 50]
    assert adjusted_rand_score(truth, model.predict(X)) > 0.95


@pytest.mark.parametrize("kind", ["tied", "full", "low_rank", "tied_low_rank"])
@pytest.mark.parametrize("d", [40, 110], ids=["raced", "too costly to race"])
def test_a_single_fit_starts_among_the_factors(kind, d):
    X, truth = wide(1500, d)
    model = GaussianMixture(3, covariance_type=kind).fit(X)
    assert adjusted_rand_score(truth, model.predict(X)) > 0.98
    k_means = GaussianMixture(3, covariance_type=kind, init_params="kmeans", max_iter=0).fit(X)
    assert adjusted_rand_score(truth, k_means.predict(X)) < 0.3


def test_shared_factors_are_saved_served_and_streamed(tmp_path):
    X, truth = wide(900, 30)
    model = GaussianMixture(3, covariance_type="tied_low_rank").fit(X[:300])
    assert model.covariances_.shape == (30, 30)
    model.save(path := tmp_path / "model.gmm")
    assert_allclose(load_scorer(path).predict_proba(X), model.predict_proba(X), atol=1e-9)
    streamed = load(path).partial_fit(X[300:600])
    assert streamed.score(X[600:]) > model.score(X[600:])
    assert adjusted_rand_score(truth, streamed.predict(X)) > 0.98


def test_shared_factors_keep_their_digits_beside_a_far_cluster():
    X, _ = wide(300, 30)
    X[:60] += 1e7
    model = GaussianMixture(2, covariance_type="tied_low_rank", reg_covar=0).fit(X)
    normals = (multivariate_normal(mean, model.covariances_) for mean in model.means_)
    joints = [normal.logpdf(X) for normal in normals] + np.log(model.weights_)[:, None]
    assert_allclose(model.score_samples(X), logsumexp(joints, axis=0), atol=1e-6)


def test_a_classifiers_stream_goes_on_learning_its_shared_factors():
    X, truth = wide(600, 30)
    model = GMMClassifier.textbook(covariance_type="tied_low_rank").fit(X[:500], truth[:500])
    before = model.covariances_
    model.partial_fit(X[500:], truth[500:])
    whole = GMMClassifier.textbook(covariance_type="tied_low_rank").fit(X, truth).covariances_
    assert np.linalg.norm(model.covariances_ - whole) < np.linalg.norm(before - whole) / 2


def test_only_a_costly_run_is_cut_short_for_a_comparison():
    def steps(d, model):
        sample = Sample.of(Rows.of(wide(300, d)[0]), np.empty(0, int), 1e-6)
        return sample.affordable_steps(model, 3, 1000)

    assert steps(20, LOW_RANK) == steps(400, DIAG) == 1000
    assert 1000 > steps(150, LOW_RANK) > steps(200, LOW_RANK) > 60
    assert steps(400, LOW_RANK) == steps(800, LOW_RANK) == 60


def test_a_classifier_tries_shared_factors_at_several_strengths():
    results = GMMClassifier(1, "tied_low_rank").fit(*wide(150, 12)).search_results_
    assert not results["shrinkage"].any()  # it would replace the decorrelation
    assert results.groupby("decorrelation")["log_loss"].min().round(6).nunique() == 4


@pytest.mark.parametrize("kind", ["low_rank", "tied_low_rank"])
def test_a_table_of_levels_alone_is_fitted_as_under_any_covariance(kind):
    X = np.random.default_rng(0).choice(["a", "b", "c"], (60, 2)).astype(object)
    assert_allclose(
        GaussianMixture(covariance_type=kind).fit(X).score(X), GaussianMixture().fit(X).score(X)
    )
    ours, diagonal = (GMMClassifier(1, it).fit(X, X[:, 0] == "a") for it in (kind, "diag"))
    assert_allclose(ours.predict_proba(X), diagonal.predict_proba(X), atol=0.01)
