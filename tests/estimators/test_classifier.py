"""The classifier's modes and options, against independent answers where there are any."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.special import softmax
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import adjusted_rand_score, log_loss
from sklearn.naive_bayes import GaussianNB

from gmmclf import GMMClassifier, calibration

X, Y = load_iris(return_X_y=True)

MODES = {
    "default": {},
    "one member": {"max_members": 1},
    "shared": {"mixture": "shared"},
    "shared hard": {"mixture": "shared", "assignment": "hard"},
    "shared priors": {"mixture": "shared", "priors": [0.1, 0.2, 0.7]},
    "priors": {"priors": {0: 0.1, 1: 0.2, 2: 0.7}},
    "bic": {"selection": "bic", "n_components": [1, 2]},
    "shared aic": {"selection": "aic", "mixture": "shared", "n_components": [3, 4], "n_init": 2},
    "uncalibrated": {"calibrate": False},
    "spherical": {"covariance_type": "spherical", "shrinkage": 1, "tail_df": 4, "warp": True},
}


@pytest.mark.parametrize("params", MODES.values(), ids=MODES)
def test_probabilities_are_responsibilities_times_the_table(params):
    model = GMMClassifier(**params).fit(X, Y)
    rows = np.vstack([X, [np.nan, 3, np.nan, 1.6], [1e200, 0, 0, 0]])
    proba, shares = model.predict_proba(rows), model.responsibilities(rows)
    assert_allclose(proba, shares @ model.class_table_, atol=1e-12)
    for stochastic in (proba, shares, model.class_table_):
        assert_allclose(stochastic.sum(axis=1), 1)
    assert_allclose(model.predict_proba([[np.nan] * 4])[0], model.priors_)
    assert model.score(X, Y) > 0.8
    assert all(np.diff(history).min(initial=0) > -1e-8 for history in model.history_)


@pytest.mark.parametrize(
    ("kind", "peer"),
    [("tied", LinearDiscriminantAnalysis(solver="lsqr")), ("diag", GaussianNB(var_smoothing=0))],
)
def test_one_textbook_component_is_a_classic(kind, peer):
    ours = GMMClassifier.textbook(1, covariance_type=kind).fit(X[20:], Y[20:])
    assert_allclose(ours.predict_proba(X), peer.fit(X[20:], Y[20:]).predict_proba(X), atol=1e-6)


def test_one_full_textbook_component_is_bayes_rule():
    laws = [
        stats.multivariate_normal(X[c == Y].mean(0), np.cov(X[c == Y].T, ddof=0)) for c in range(3)
    ]
    joint = np.column_stack([law.logpdf(X) for law in laws]) + np.log([0.2, 0.3, 0.5])
    model = GMMClassifier.textbook(1, priors=[0.2, 0.3, 0.5]).fit(X, Y)
    assert_allclose(model.predict_proba(X), softmax(joint, axis=1), atol=1e-6)
    assert_allclose(model.score_samples(X), np.log(np.exp(joint).sum(axis=1)), atol=1e-6)


def test_the_shared_textbook_mixture_has_the_published_fit():
    model = GMMClassifier.textbook(3, mixture="shared").fit(X, Y)
    shares = model.responsibilities(X)
    assert model.score_samples(X).sum() == pytest.approx(-180.19, abs=0.01)
    assert calibration.purity(Y, shares).weighted == pytest.approx(0.963, abs=1e-3)
    assert model.purity_ @ model.components_["weight"] == pytest.approx(0.963, abs=1e-3)
    assert adjusted_rand_score(Y, shares.argmax(axis=1)) == pytest.approx(0.904, abs=1e-3)
    hard = GMMClassifier.textbook(3, mixture="shared", assignment="hard").fit(X, Y)
    assert_allclose(hard.class_table_, model.class_table_.round())


def test_given_values_are_not_searched():
    model = GMMClassifier(2, "diag", shrinkage=0.3, warp=False, tail_df=7).fit(X, Y)
    [row] = model.search_results_.itertuples()
    tried = row.n_components, row.covariance_type, row.shrinkage, row.warp, row.tail_df
    assert tried == (2, "diag", 0.3, "none", 7)
    assert set(GMMClassifier([1, 3]).fit(X, Y).search_results_["n_components"]) == {1, 3}


def test_each_class_can_have_its_own_count(blobs):
    model = GMMClassifier({0: 1, 1: 3}).fit(*blobs)
    counts = model.components_.groupby(["member", "class"]).size().unstack()
    assert (counts == [1, 3]).all(axis=None)


def test_bic_finds_each_classs_count():
    r = np.random.default_rng(0)
    centres = np.repeat([[0, 0], [0, 0], [0, 0], [9, 0], [0, 9], [9, 9]], 100, axis=0)
    model = GMMClassifier(covariance_type="full", selection="bic", warp=False, tol=1e-3)
    model.fit(centres + r.normal(size=(600, 2)), np.repeat([0, 1], 300))
    assert model.components_["class"].tolist() == [0, 1, 1, 1]
    results = model.search_results_
    assert results["weight"].idxmax() == results["bic"].idxmin()


def test_the_search_table_names_the_members():
    model = GMMClassifier(max_members=3).fit(X, Y)
    kept = model.search_results_.query("weight > 0")
    assert 1 < len(kept) <= 3
    assert kept["total_components"].sum() == len(model.components_)
    weights = model.components_.groupby("member")["weight"].sum()
    assert_allclose(sorted(kept["weight"]), sorted(weights))


@pytest.mark.parametrize("params", [{}, {"max_members": 1}, {"mixture": "shared"}])
def test_the_default_beats_the_textbook_on_held_out_rows(split, params):
    X, y, X_test, y_test = split("ionosphere")
    default, textbook = (
        log_loss(y_test, model.fit(X, y).predict_proba(X_test))
        for model in (GMMClassifier(**params), GMMClassifier.textbook(2))
    )
    assert default < min(textbook / 2, 0.4)


def test_the_default_comes_near_the_true_probabilities(clusters):
    centres = np.random.default_rng(0).normal(size=(6, 4)) * 1.6
    rows, y = clusters(5000, seed=1)
    truth = (
        softmax(-((rows[:, None] - centres) ** 2).sum(axis=2) / 2, axis=1)
        @ np.eye(3)[[0, 1, 2] * 2]
    )
    proba = GMMClassifier().fit(*clusters(3000)).predict_proba(rows)
    assert log_loss(y, proba) < 1.03 * log_loss(y, truth)


@pytest.mark.parametrize("tail_df", [None, 30])
def test_a_warped_density_integrates_to_one(tail_df):
    r = np.random.default_rng(0)
    y = np.repeat([0, 1], 150)
    model = GMMClassifier(warp=True, tail_df=tail_df).fit(r.lognormal(y)[:, None] * 50, y)
    assert set(model.search_results_["warp"]) == {"asinh"}
    grid = np.sinh(np.linspace(-18, 18, 20_001))
    area = integrate.trapezoid(np.exp(model.score_samples(grid[:, None])), grid)
    assert area == pytest.approx(1, abs=1e-3)


def test_the_binary_decision_is_the_log_odds():
    model = GMMClassifier().fit(X[50:], Y[50:])
    proba = model.predict_proba(X)
    assert_allclose(model.decision_function(X), np.log(proba[:, 1] / proba[:, 0]))


def test_groups_keep_a_subjects_rows_from_vouching_for_each_other():
    r = np.random.default_rng(0)
    subjects = np.repeat(np.arange(40), 10)
    rows = r.normal(size=(40, 5))[subjects] + 0.05 * r.normal(size=(400, 5))
    strangers = r.normal(size=(300, 5))
    loose, grouped = (GMMClassifier().fit(rows, subjects % 2, groups=g) for g in (None, subjects))
    assert loose.search_results_["log_loss"].min() < 0.1
    assert np.abs(grouped.predict_proba(strangers) - 0.5).mean() < 0.15


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"mixture": "both"}, "mixture must be one of"),
        ({"n_components": {0: 1}}, r"no entry for the classes \[1, 2\]"),
        ({"n_components": 1.5}, "whole number"),
        ({"shrinkage": -1}, "shrinkage must be"),
        ({"tail_df": 0}, "tail_df must be"),
        ({"priors": [0.5, 0.5]}, "3 shares that sum to 1"),
        ({"categorical_features": ["colour"]}, "colour"),
    ],
)
def test_bad_parameters_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        GMMClassifier(**params).fit(X, Y)
