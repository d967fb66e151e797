import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

from gmmclf import GMMClassifier


def keeping(y, count, seed):
    """y with only `count` labels in each class."""
    shuffled = y.sample(frac=1, random_state=seed)
    return y.where((shuffled.groupby(shuffled).cumcount() < count).reindex(y.index), "?")


@pytest.fixture(scope="module")
def penguins(whole):
    X, y = whole("penguins")
    X = X.select_dtypes("number").dropna()
    return X, y[X.index]


def test_one_label_a_class_is_enough_for_penguins(penguins):
    X, y = penguins
    scores = [GMMClassifier(unlabeled="?").fit(X, keeping(y, 1, s)).score(X, y) for s in range(10)]
    assert np.mean(scores) >= 0.97


def test_components_without_a_label_still_have_a_table_row(penguins):
    X, y = penguins
    model = GMMClassifier(6, mixture="shared", unlabeled="?").fit(X, keeping(y, 1, 0))
    assert_allclose(model.class_table_.sum(axis=1), 1)
    assert list(model.classes_) == sorted(set(y))


def test_misleading_unlabelled_rows_do_little_harm():
    """The clusters lie across the classes, so following them would be wrong."""
    r = np.random.default_rng(0)
    X = r.normal(size=(1500, 2))
    X[:, 1] += 10 * r.integers(2, size=1500)
    y = (X[:, 0] > 0) * 1
    partly = np.where(np.arange(1500) < 30, y, -1)
    with_them = GMMClassifier(unlabeled=-1).fit(X, partly).predict_proba(X)
    without = GMMClassifier().fit(X[:30], y[:30]).predict_proba(X)
    assert log_loss(y, with_them) < log_loss(y, without) + 0.05


@pytest.mark.parametrize(("marker", "labels"), [(-1, [0, 1]), (np.nan, [0, 1]), (-1, ["a", "b"])])
def test_the_marker_is_no_class(blobs, marker, labels):
    X, y = blobs
    partly = [labels[c] if i % 40 == 0 else marker for i, c in enumerate(y)]
    model = GMMClassifier(1, unlabeled=marker).fit(X, partly)
    assert list(model.classes_) == labels
    assert model.score(X, np.array(labels)[y]) > 0.99


def test_minus_one_is_an_ordinary_label_by_default(blobs):
    X, y = blobs
    assert list(GMMClassifier.textbook(1).fit(X, 2 * y - 1).classes_) == [-1, 1]
