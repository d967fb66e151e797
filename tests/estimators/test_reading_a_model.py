"""Typicality, priors, components, imputation and samples."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

from gmmclf import GMMClassifier


@pytest.fixture(scope="module")
def model(clusters):
    return GMMClassifier([1, 2], binning=False).fit(*clusters(2000))


@pytest.mark.parametrize("hidden", [[], [0], [1, 3]])
def test_typicality_is_uniform_on_known_rows(model, clusters, hidden):
    X, _ = clusters(5000, seed=1)
    X[:, hidden] = np.nan
    p = model.typicality(X)
    assert (p < 0.05).mean() == pytest.approx(0.05, abs=0.02)
    assert (p < 0.5).mean() == pytest.approx(0.5, abs=0.07)


def test_a_rare_diffuse_class_is_not_rejected_wholesale():
    r = np.random.default_rng(0)
    X = np.vstack([r.normal(size=(2000, 4)), r.normal(12, 4, (25, 4))])
    model = GMMClassifier(1, binning=False).fit(X, np.repeat([0, 1], [2000, 25]))
    assert (model.typicality(r.normal(12, 4, (500, 4))) < 0.05).mean() < 0.2


def test_unseen_classes_stand_out_more_than_to_an_isolation_forest(split):
    X, y, X_test, y_test = split("segment")
    areas = []
    for left_out in set(y):
        known = y != left_out
        ours = (
            GMMClassifier(2, "full", max_members=1, calibrate=False, binning=False)
            .fit(X[known], y[known])
            .typicality(X_test)
        )
        forest = (
            IsolationForest(n_estimators=40, random_state=0).fit(X[known]).score_samples(X_test)
        )
        areas.append([roc_auc_score(y_test != left_out, scores) for scores in (ours, forest)])
    ours, forest = np.mean(areas, axis=0)
    assert ours > forest + 0.1


def test_shifted_priors_are_found_and_applied(model, clusters):
    X, y = clusters(9000, seed=2)
    kept = np.random.default_rng(0).random(9000) < np.array([1, 0.3, 0.1])[y]
    shares = model.estimate_priors(X[kept])
    assert_allclose(shares, np.bincount(y[kept]) / kept.sum(), atol=0.02)
    before = model.predict_proba(X)
    expected = before * shares / model.priors_
    adjusted = model.with_priors(shares)
    assert_allclose(adjusted.predict_proba(X), expected / expected.sum(axis=1, keepdims=True))
    assert_allclose(adjusted.estimate_priors(X[kept]), shares)
    assert_allclose(np.bincount(adjusted.sample(5000)[1]) / 5000, shares, atol=0.03)
    assert_allclose(model.predict_proba(X), before, rtol=0)


def test_components_are_in_the_users_units(whole):
    X, y = whole("iris")
    model = GMMClassifier.textbook(1).fit(X, y)
    components = model.components_.set_index("class")
    assert_allclose(components.filter(like="centre_"), X.groupby(y).mean())
    assert_allclose(components.filter(like="spread_"), X.groupby(y).std(ddof=0), rtol=1e-6)
    shares = pd.DataFrame(model.responsibilities(X)).groupby(y).sum()
    assert_allclose(components["purity"], np.diag(shares / shares.sum()))
    assert_allclose(components["lift"], 3 * components["purity"])


def test_imputation_is_the_conditional_mean_through_the_warp():
    r = np.random.default_rng(0)
    z = r.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 4000)
    model = GMMClassifier(1, warp=True, calibrate=False, binning=False).fit(
        np.c_[z[:, 0], np.exp(z[:, 1])], r.integers(2, size=4000)
    )
    given = np.array([-1.0, 0, 1])
    guesses = model.impute(np.c_[given, [np.nan] * 3])[:, 1]
    assert_allclose(guesses, np.exp(0.6 * given + 0.32), rtol=0.1)


def test_samples_look_like_their_classes(whole):
    X, y = whole("penguins")
    rows, labels = GMMClassifier([1, 2], binning=False).fit(X, y).sample(3000)
    assert list(rows.columns) == list(X.columns)
    real, made = X.groupby(y.to_numpy()), rows.groupby(labels)
    assert_allclose(made.mean(numeric_only=True), real.mean(numeric_only=True), rtol=0.02)
    assert_allclose(made.std(numeric_only=True), real.std(numeric_only=True), rtol=0.3)
    assert pd.crosstab(labels, rows["island"], normalize="index").loc["Gentoo", "Biscoe"] > 0.95
