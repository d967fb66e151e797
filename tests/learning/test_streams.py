"""`partial_fit`, and tables larger than the search's sample."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

from gmmclf import GaussianMixture, GMMClassifier
from gmmclf.encoding import sampling, tables
from gmmclf.learning.streams import stream as streaming

TYPES = ["full", "tied", "diag", "spherical"]


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    """The paths for large tables, at a size that is quick."""
    monkeypatch.setattr(sampling, "SEARCH_ROWS", 1000)
    monkeypatch.setattr(tables, "BLOCK_CELLS", 1)
    monkeypatch.setattr(streaming, "SEARCH_ROWS", 1000)


def streamed(model, X, y, batches):
    for rows in np.array_split(np.arange(len(X)), batches):
        model.partial_fit(X[rows], None if y is None else y[rows])
    return model


@pytest.mark.parametrize("kind", TYPES)
def test_a_streamed_mixture_is_as_likely_as_a_fitted_one(clusters, kind):
    X, _ = clusters(20_000)
    X[::7, 0] = np.nan
    fitted = GaussianMixture(4, covariance_type=kind).fit(X)
    stream = streamed(GaussianMixture(4, covariance_type=kind), X, None, 200)
    assert stream.score(X) > fitted.score(X) - 0.05


def test_a_mixture_can_start_from_single_rows(blobs):
    X = np.random.default_rng(0).permutation(blobs[0])
    model = streamed(GaussianMixture(2), X, None, 400)
    assert_allclose(np.sort(model.means_[:, 0]), [0, 8], atol=0.3)


@pytest.mark.parametrize(
    "params", [{}, {"mixture": "shared"}, *({"covariance_type": kind} for kind in TYPES)], ids=str
)
def test_a_streamed_classifier_is_as_good_as_a_fitted_one(clusters, params):
    (X, y), (X_test, y_test) = clusters(12_000), clusters(5000, seed=1)
    fitted = GMMClassifier(**params).fit(X, y).predict_proba(X_test)
    stream = streamed(GMMClassifier(**params), X, y, 20)
    proba = stream.predict_proba(X_test)
    assert log_loss(y_test, proba) < 1.03 * log_loss(y_test, fitted)
    assert_allclose(proba, stream.responsibilities(X_test) @ stream.class_table_, atol=1e-12)
    assert (stream.typicality(X_test) < 0.05).mean() == pytest.approx(0.05, abs=0.02)


def test_a_stream_sorted_by_class(clusters):
    (X, y), (X_test, y_test) = clusters(6000), clusters(3000, seed=1)
    order = np.argsort(-y, kind="stable")
    model = streamed(GMMClassifier(2), X[order], y[order], 12)
    assert_allclose(model.priors_, np.bincount(y) / 6000, atol=0.01)
    fitted = GMMClassifier(2).fit(X, y).predict_proba(X_test)
    assert log_loss(y_test, model.predict_proba(X_test)) < 1.06 * log_loss(y_test, fitted)


def test_a_class_can_be_announced_and_can_arrive_after_fit(clusters):
    X, y = clusters(3000)
    announced = GMMClassifier(2).partial_fit(X[y > 0], y[y > 0], classes=[0, 1, 2])
    assert announced.predict_proba(X)[:, 0].max() == 0
    for model in (announced, GMMClassifier(2).fit(X[y > 0], y[y > 0])):
        model.partial_fit(X[y == 0], y[y == 0])
        assert model.score(X, y) > GMMClassifier(2).fit(X, y).score(X, y) - 0.02


def test_calibration_follows_the_stream(clusters):
    """Once the labels turn noisy, the old confidence would be too high."""
    model = streamed(GMMClassifier(2), *clusters(20_000), 5)
    X, y = clusters(12_000, seed=1)
    y[::2] = np.random.default_rng(0).integers(3, size=6000)

    def overconfidence():
        proba = model.predict_proba(X[4000:])
        return proba.max(axis=1).mean() - (proba.argmax(axis=1) == y[4000:]).mean()

    assert overconfidence() > 0.2
    # In so few batches, stepwise EM alone would leave it at 0.18.
    streamed(model, X[:4000], y[:4000], 4)
    assert abs(overconfidence()) < 0.08


def test_a_stream_holds_no_more_as_it_grows(clusters):
    model = streamed(GMMClassifier(2), *clusters(16_000), 4)
    size = len(pickle.dumps(model))
    assert len(pickle.dumps(streamed(model, *clusters(48_000, seed=1), 12))) < 1.05 * size


def test_frames_stream_and_a_bad_batch_changes_nothing(split):
    X, y, X_test, y_test = split("credit")
    model = GMMClassifier(1).fit(X[:1500], y[:1500])
    before = model.partial_fit(X[1500:2500], y[1500:2500]).predict_proba(X_test)
    with pytest.raises(ValueError, match="infinite"):
        model.partial_fit(X[2500:].assign(Age=np.inf), y[2500:])
    assert_array_equal(model.predict_proba(X_test), before)
    assert log_loss(y_test, model.partial_fit(X[2500:], y[2500:]).predict_proba(X_test)) < 0.45
