import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chi2
from sklearn import mixture
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

import gmmclf
from gmmclf import GaussianMixture
from gmmclf.learning.clustering import search

TYPES = ["full", "tied", "diag", "spherical"]
IRIS = load_iris().data


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("steps", [1, 2, 12])
@pytest.mark.parametrize("kind", TYPES)
def test_matches_scikit_learn_step_for_step(kind, steps):
    precisions = {"full": [np.eye(4)] * 3, "tied": np.eye(4), "diag": np.ones((3, 4))}
    settings = {
        "covariance_type": kind,
        "weights_init": [0.2, 0.3, 0.5],
        "means_init": IRIS[[0, 60, 120]],
        "precisions_init": np.array(precisions.get(kind, np.ones(3))),
        "reg_covar": 0,
        "tol": 0,
        "max_iter": steps,
    }
    ours, theirs = (k(3, **settings).fit(IRIS) for k in (GaussianMixture, mixture.GaussianMixture))
    for name in [
        "weights_",
        "means_",
        "covariances_",
        "precisions_",
        "precisions_cholesky_",
        "lower_bound_",
    ]:
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-8, atol=1e-10)
    for name in ("score_samples", "predict_proba", "predict", "score", "bic", "aic"):
        assert_allclose(getattr(ours, name)(IRIS), getattr(theirs, name)(IRIS), atol=1e-8)
    assert_allclose(ours.precisions_, theirs.precisions_, rtol=1e-8)
    assert ours.n_iter_ == theirs.n_iter_


def test_iris_has_the_published_criteria():
    chosen = GaussianMixture(range(1, 7)).fit(IRIS)
    assert chosen.n_components_ == 2
    assert_allclose(chosen.search_results_["bic"][1:3], [574.0, 580.8], atol=0.06)
    assert GaussianMixture(3).fit(IRIS).n_parameters_ == 44
    assert GaussianMixture([2, 3], selection="aic").fit(IRIS).n_components_ == 3


@pytest.mark.parametrize("method", ["kmeans", "k-means++", "random", "random_from_data"])
def test_every_start_finds_separate_clusters(blobs, method):
    model = GaussianMixture(2, init_params=method, n_init=3).fit(blobs[0])
    assert_allclose(np.sort(model.means_[:, 0]), [0, 8], atol=0.2)
    assert np.diff(model.lower_bounds_).min() > -1e-10


@pytest.mark.parametrize("kind", TYPES)
def test_no_digits_cancel_far_from_zero(kind):
    r = np.random.default_rng(0)
    X = (1e4 + r.normal(size=(200, 1))).astype("f4")
    variance = GaussianMixture(1, covariance_type=kind).fit(X).covariances_.item()
    assert variance == pytest.approx(0.9238, abs=1e-4)


def test_a_tight_cluster_far_from_the_rest_keeps_its_spread():
    r = np.random.default_rng(0)
    tight = 1e7 + 1e-3 * r.normal(size=(200, 1))
    model = GaussianMixture(2, reg_covar=0).fit(np.vstack([r.normal(size=(200, 1)), tight]))
    assert model.covariances_.min() == pytest.approx(tight.var(), rel=1e-6)


def test_weights_are_repeats(blobs):
    model = GaussianMixture(1).fit([[0], [4], [99]], sample_weight=[3, 1, 0])
    assert (model.means_.item(), model.covariances_.item()) == pytest.approx((1, 3), rel=1e-5)
    X, weights = blobs[0], np.arange(400) % 3
    weighted = GaussianMixture(3).fit(X, sample_weight=weights)
    repeated = GaussianMixture(3).fit(X.repeat(weights, axis=0)[::-1])
    assert_allclose(weighted.means_, repeated.means_, atol=1e-7)
    assert weighted.bic(X, weights) == pytest.approx(repeated.bic(X.repeat(weights, axis=0)))


@pytest.mark.parametrize("scale", [1e-9, [1, 1e9]])
def test_the_floor_follows_the_units(blobs, scale):
    X = blobs[0]
    scaled = GaussianMixture(2).fit(X * scale).predict_proba(X * scale)
    assert_allclose(scaled, GaussianMixture(2).fit(X).predict_proba(X), atol=1e-9)


def test_a_loose_tolerance_also_shortens_the_starts(monkeypatch):
    X, runs = np.random.default_rng(0).normal(size=(500, 2)), []
    run_em = search.run_em
    monkeypatch.setattr(search, "run_em", lambda *it: runs.append(run_em(*it)) or runs[-1])
    for tol in (1e-6, 1e-2):
        GaussianMixture(3, tol=tol).fit(X)
    tight, loose = (len(run.history) for run in runs)
    assert loose < tight / 2


def test_a_slow_climb_is_not_called_converged():
    r = np.random.default_rng(0)
    X = np.r_[r.normal(0, 1, 4000), r.normal(2, 1, 1000)][:, None]
    assert GaussianMixture(2).fit(X).weights_.min() == pytest.approx(0.25, abs=0.03)
    with pytest.warns(ConvergenceWarning):
        assert not GaussianMixture(2, max_iter=10).fit(X).converged_


@pytest.mark.parametrize("reg_covar", [0, 1e-6])
def test_nothing_collapses(reg_covar):
    v = np.random.default_rng(0).normal(5e5, 2e5, 200)
    for X in (np.c_[v, 12 * v], np.c_[v, np.ones(200)], np.c_[v, np.full(200, np.nan)]):
        assert np.isfinite(GaussianMixture(2, reg_covar=reg_covar).fit(X).score_samples(X)).all()
    assert GaussianMixture(5, reg_covar=reg_covar).fit([[0], [1]] * 9).n_components_ == 2


def test_a_starved_component_is_dropped(blobs):
    start = {"weights_init": [0.4, 0.4, 0.2], "precisions_init": np.array([np.eye(2)] * 3)}
    model = GaussianMixture(3, means_init=[[0, 0], [8, 0], [1e4, 0]], **start).fit(blobs[0])
    assert_allclose(model.weights_, [0.5, 0.5], atol=0.01)


def test_missing_cells_give_andersons_closed_form():
    """With one column complete, the likeliest fit is a regression on the complete rows."""
    r = np.random.default_rng(0)
    X = r.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 500)
    seen = X[:, 0] < 0.3
    slope, intercept = np.polyfit(*X[seen].T, 1)
    X[~seen, 1] = np.nan
    model = GaussianMixture(1, reg_covar=0, tol=1e-12).fit(X)
    assert model.means_[0, 1] == pytest.approx(intercept + slope * X[:, 0].mean(), abs=1e-4)
    assert model.covariances_[0, 0, 1] == pytest.approx(slope * X[:, 0].var(), abs=1e-4)
    assert_allclose(model.impute(X)[~seen, 1], intercept + slope * X[~seen, 0], atol=1e-4)


@pytest.mark.parametrize("kind", TYPES)
def test_samples_refit_to_the_model(kind):
    model = GaussianMixture(2, covariance_type=kind).fit(IRIS)
    X, components = model.sample(20_000)
    assert (np.diff(components) >= 0).all()
    assert_allclose(np.bincount(components) / 20_000, model.weights_, atol=0.02)
    again = GaussianMixture(2, covariance_type=kind, means_init=model.means_).fit(X)
    assert_allclose(again.covariances_, model.covariances_, atol=0.04)


def test_a_warm_start_continues():
    with pytest.warns(ConvergenceWarning):
        model = GaussianMixture(3, max_iter=2, warm_start=True).fit(IRIS)
    reached = model.score(IRIS)
    assert model.set_params(max_iter=500).fit(IRIS).lower_bounds_[0] == pytest.approx(reached, 1e-3)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_components": 0}, "n_components must be a whole number"),
        ({"covariance_type": "round"}, "covariance_type must be one of"),
        ({"covariance_type": ["VVV", "auto"]}, "covariance_type must be one of"),
        ({"covariance_type": []}, "covariance_type must be one of"),
        ({"means_init": [[0, 0]]}, r"means_init must be finite, with shape \(1, 4\)"),
        ({"weights_init": [0.5]}, "sum to 1"),
        ({"precisions_init": [-np.eye(4)]}, "positive-definite"),
    ],
)
def test_bad_parameters_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture(**params).fit(IRIS)


def test_text_columns_are_levels():
    """Two colours that always go with one shape each make two clusters, with no numbers at all."""
    X = pd.DataFrame({"colour": ["red", "blue"] * 40, "shape": ["round", "flat"] * 40})
    model = GaussianMixture("auto").fit(X)
    assert sorted(model.components_["centre_colour"]) == ["blue", "red"]
    assert model.n_parameters_ == 5
    assert model.score(X) == pytest.approx(np.log(0.5), abs=0.03)
    gaps = pd.DataFrame({"shape": [None, "flat"], "colour": ["red", None]})
    assert model.impute(gaps).to_numpy().tolist() == [["round", "red"], ["flat", "blue"]]
    assert list(model.sample(3)[0].columns) == ["colour", "shape"]


def test_a_model_with_text_and_gaps_is_saved_whole(whole, tmp_path):
    X = whole("penguins")[0]
    model = GaussianMixture([2, 3], covariance_type=["VVE", "EVI"]).fit(X)
    model.save(tmp_path / "model")
    opened = gmmclf.load(tmp_path / "model")
    assert_array_equal(opened.predict_proba(X), model.predict_proba(X))
    assert opened.summary() == model.summary()
    assert opened.covariances_.shape == (3, 4, 4)


def test_the_summary_gives_the_published_fit():
    text = repr(GaussianMixture([2, 3], covariance_type="VEV").fit(IRIS).summary())
    assert "VEV (varying volume, equal shape, varying orientation)" in text
    assert "Log-likelihood: -215.73   BIC: 561.73" in text
    assert "Next: VEV with 3 (+0.8)" in text
    assert "33.3%" in text
    assert "5.01 ± 0.39" in text


def test_typicality_is_the_chi_squared_tail():
    model = GaussianMixture().fit(IRIS)
    deviations = IRIS - model.means_
    distances = ((deviations @ model.precisions_[0]) * deviations).sum(axis=1)
    assert_allclose(model.typicality(IRIS), chi2.sf(distances, 4), atol=1e-7)
    assert model.typicality([[np.nan] * 4]) == 1


def test_typicality_with_levels_is_near_uniform(whole):
    model = GaussianMixture(2).fit(whole("penguins")[0])
    assert (model.typicality(model.sample(4000)[0]) < 0.05).mean() == pytest.approx(0.05, abs=0.015)


def test_no_iterations_leave_the_start():
    model = GaussianMixture(2, means_init=IRIS[[0, 99]], max_iter=0).fit(IRIS)
    assert_array_equal(model.means_, IRIS[[0, 99]])
    assert (model.n_iter_, model.converged_) == (0, False)
    assert GaussianMixture("auto", max_iter=0).fit(IRIS).n_iter_ == 0


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", ["full", "VVE"])
def test_a_loop_of_single_warm_steps_converges(kind):
    model = GaussianMixture(3, covariance_type=kind, init_params="kmeans")
    best = model.fit(IRIS).score(IRIS)
    model = clone(model).set_params(warm_start=True, max_iter=1)
    assert any(model.fit(IRIS).converged_ for _ in range(200))
    assert model.score(IRIS) == pytest.approx(best, abs=1e-4)
    assert not model.fit(IRIS * 2).converged_


@pytest.mark.parametrize("first", ["partial_fit", "fit"])
def test_a_stream_sorted_by_cluster_finds_them_all(first):
    r = np.random.default_rng(0)
    X = r.normal(size=(12_000, 2)) + np.repeat([[0, 0], [8, 0], [0, 8]], [6000, 5400, 600], axis=0)
    model = getattr(GaussianMixture(3), first)(X[:1000])
    for start in range(1000, len(X), 500):
        model.partial_fit(X[start : start + 500])
    assert_allclose(np.sort(model.weights_), [0.05, 0.45, 0.5], atol=0.025)
    assert model.score(X) > GaussianMixture(3).fit(X).score(X) - 0.02


def test_a_stream_learns_late_levels():
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=900)})
    X["site"] = np.repeat(["a", "b", "c"], 300)
    model = GaussianMixture()
    for start in range(0, 900, 150):
        model.partial_fit(X[start : start + 150])
    assert model.levels_ == {"site": ("a", "b", "c")}


def test_a_stream_after_a_fit_reads_text_as_the_fit_did():
    amounts = np.random.default_rng(0).normal(5000, 300, 600) + np.repeat([0, 4000], 300)
    days = pd.date_range("2020", periods=100).strftime("%d/%m/%Y")
    X = pd.DataFrame({"price": [f"{x:.2f}".replace(".", ",") for x in amounts]})
    X["day"] = np.resize(days, 600)
    model = GaussianMixture(2).fit(X[:300]).partial_fit(X[300:])
    assert model.column_kinds_ == {"price": "number", "day": "date"}
    assert_allclose(model.means_[:, 0], [5000, 9000], atol=100)
    # The second of January alone shows no order of day and month.
    assert model.score_samples(X[1:2])[0] == pytest.approx(model.score_samples(X)[1])


def test_the_summary_describes_the_fit_whatever_is_set_later():
    model = GaussianMixture([2, 3], covariance_type="VEV").fit(IRIS)
    before = model.summary()
    assert model.set_params(selection="aic").summary() == before


def test_a_column_of_rare_levels_does_not_make_new_rows_atypical():
    r = np.random.default_rng(0)
    groups = r.integers(3, size=2600)
    X = pd.DataFrame(r.normal(size=(2600, 2)) + 6 * groups[:, None], columns=["a", "b"])
    X["town"] = [f"town {it}" for it in r.integers(150, size=2600)]
    new = X[600:][X["town"][600:].isin(X["town"][:600])]
    assert np.mean(GaussianMixture(3).fit(X[:600]).typicality(new) < 0.01) < 0.04


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize(("unit", "years"), [("ns", [1678, 2262]), ("s", [1472, 2567])])
def test_an_imputed_date_stays_among_those_that_its_column_can_hold(unit, years, zone):
    days = np.arange(200.0)
    dates = pd.date_range("2020-01-01", periods=200, tz=zone, unit=unit)
    model = GaussianMixture(1).fit(pd.DataFrame({"days": days, "when": dates}))
    new = pd.DataFrame({"days": [-2e5, 2e5], "when": pd.Series([pd.NaT] * 2, dtype=dates.dtype)})
    filled = model.impute(new).when
    assert filled.dtype == dates.dtype
    assert filled.dt.year.tolist() == years
