"""`recalibrated`: what it mends, and what it must keep."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from gmmclf import GMMClassifier, load

FIXTURES = Path(__file__).parents[1] / "storage" / "fixtures"


def rows(n, seed, slope=1.0, offset=0.0):
    r = np.random.default_rng(seed)
    X = r.normal(size=(n, 3))
    return X, (r.random(n) < expit(slope * X.sum(axis=1) + offset - 1)).astype(int)


@cache
def fitted(mixture="per_class"):
    count = 5 if mixture == "shared" else 1
    return GMMClassifier(count, "tied", mixture=mixture, max_members=2).fit(*rows(1500, 0))


def test_with_many_rows_it_is_platt_scaling():
    model, (X, y) = fitted(), rows(8000, 1, slope=0.5, offset=1.2)
    scores = model.decision_function(X)[:, None]
    platt = LogisticRegression(C=1e9, tol=1e-8).fit(scores, y)
    adjusted = model.recalibrated(X, y)
    assert_allclose(adjusted.predict_proba(X), platt.predict_proba(scores), atol=0.004)
    assert adjusted.recalibration_.sharpness == pytest.approx(platt.coef_[0, 0], rel=0.01)
    assert adjusted.priors_[1] == pytest.approx(y.mean(), abs=0.002)
    assert_allclose(adjusted.predict_proba([[np.nan] * 3])[0], adjusted.priors_)
    assert_array_equal(np.argsort(adjusted.decision_function(X)), np.argsort(scores[:, 0]))


@pytest.mark.parametrize("mixture", ["per_class", "shared"])
def test_it_mends_a_shift_and_keeps_the_class_table_and_saving(mixture, tmp_path):
    model, (X, y), (X_new, y_new) = fitted(mixture), *(rows(2000, s, 0.5, 1.5) for s in (1, 2))
    before = model.predict_proba(X_new)
    adjusted = model.recalibrated(X, y)
    after, found = adjusted.predict_proba(X_new), adjusted.recalibration_
    assert log_loss(y_new, after) < log_loss(y_new, before) - 0.1
    assert after[:, 1].mean() == pytest.approx(y_new.mean(), abs=0.03)
    assert found.loss_before == pytest.approx(log_loss(y, model.predict_proba(X)))
    assert 0 < found.loss_after - log_loss(y, adjusted.predict_proba(X)) < 0.01
    assert_allclose(adjusted.responsibilities(X_new) @ adjusted.class_table_, after, atol=1e-12)
    adjusted.save(tmp_path / "model.gmm")
    assert_array_equal(load(tmp_path / "model.gmm").predict_proba(X_new), after)
    assert_array_equal(model.predict_proba(X_new), before)
    assert not hasattr(model, "recalibration_")
    assert not hasattr(adjusted.with_priors(None), "recalibration_")


def test_a_monotone_model_stays_monotone():
    model = GMMClassifier(max_members=1, monotonic_cst=[1, 0, 0]).fit(*rows(300, 0))
    adjusted = model.recalibrated(*rows(300, 1, slope=-1))
    line = np.column_stack([np.linspace(-50, 50, 501), np.ones(501), np.full(501, np.nan)])
    assert np.diff(adjusted.predict_proba(line)[:, 1]).min() >= -1e-12
    assert adjusted.recalibration_.sharpness < 0.2


def test_each_of_several_classes_gets_its_own_level(clusters):
    model, (X, _) = (
        GMMClassifier(2, max_members=1, binning=False).fit(*clusters(600)),
        clusters(4000, seed=1),
    )
    truth = softmax(0.6 * model.predict_log_proba(X) + [1, 0, -1], axis=1)
    y = (np.random.default_rng(0).random((4000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    assert np.abs(model.recalibrated(X, y).predict_proba(X) - truth).mean() < 0.01


def test_few_rows_do_a_sound_model_little_harm():
    model, (X, y) = fitted(), rows(3000, 99)
    few = [rows(15, seed) for seed in range(12)] + [([[3, 3, 3], [-3, -3, -3]], [0, 1])]
    losses = [log_loss(y, model.recalibrated(*some).predict_proba(X)) for some in few]
    assert np.mean(losses) < log_loss(y, model.predict_proba(X)) + 0.03


def test_neither_the_scale_of_weights_nor_copies_count_as_more_rows():
    model, (X, y) = fitted(), rows(40, 1, offset=1.5)
    expected = model.recalibrated(X, y).predict_proba(X)
    heavy = model.recalibrated(X, y, sample_weight=np.full(40, 2000))
    copied = model.recalibrated(np.tile(X, (5, 1)), np.tile(y, 5))
    assert_allclose(heavy.predict_proba(X), expected, atol=1e-3)
    assert_allclose(copied.predict_proba(X), expected, atol=1e-3)


def test_earlier_priors_and_recalibrations_are_built_on():
    X, y = rows(3000, 1, 0.5, 1.0)
    once = fitted().recalibrated(X, y)
    for other in (once, fitted().with_priors([0.95, 0.05])):
        again = other.recalibrated(X, y)
        assert_allclose(again.predict_proba(X), once.predict_proba(X), atol=0.01)
    moved = once.with_priors([0.5, 0.5]).decision_function(X) - once.decision_function(X)
    assert_allclose(moved, -logit(once.priors_[1]))


@pytest.mark.parametrize("name", ["classifier", "shared", "hard", "textbook"])
def test_format_1_models_can_be_recalibrated(name, tmp_path):
    model = load(FIXTURES / f"format-1-{name}.gmm")
    X, y = model.sample(400)
    y[::2] = model.classes_[0]
    adjusted = model.recalibrated(X, y)
    assert adjusted.recalibration_.loss_after < 0.9 * adjusted.recalibration_.loss_before
    adjusted.save(tmp_path / "model.gmm")
    loaded = load(tmp_path / "model.gmm")
    assert_allclose(loaded.responsibilities(X) @ loaded.class_table_, adjusted.predict_proba(X))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, 1, 2], r"y has 2, and the model's classes are \[0, 1\]"),
        ([1, 1, 1], "at least two classes"),
        ([0, 1], "3 rows"),
        (None, "y is None"),
    ],
)
def test_mistakes_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        fitted().recalibrated(np.eye(3), y)
