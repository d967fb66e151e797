"""Inputs that break other mixture classifiers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

from gmmclf import GMMClassifier


def loss(X, y, X_test, y_test, **params):
    return log_loss(y_test, GMMClassifier(**params).fit(X, y).predict_proba(X_test))


@pytest.fixture(scope="module")
def clean_wine_loss(split):
    return loss(*split("wine"))


USELESS = {
    "integer": lambda r, n: r.integers(10, size=n),
    "rare ones": lambda r, n: (r.random(n) < 0.1) * 1,
    "mostly zeros": lambda r, n: r.exponential(size=n) * (r.random(n) < 0.3),
    "text": lambda r, n: r.choice(list("abcdefghijkl"), n),
}


@pytest.mark.parametrize("make", USELESS.values(), ids=USELESS)
def test_a_useless_column_costs_little(split, clean_wine_loss, make):
    X, y, X_test, y_test = split("wine")
    r = np.random.default_rng(0)
    X["noise"], X_test["noise"] = make(r, len(X)), make(r, len(X_test))
    assert loss(X, y, X_test, y_test) < clean_wine_loss + 0.03


def test_repeated_rows_cost_little(split, clean_wine_loss):
    X, y, *test = split("wine")
    rows = np.r_[np.arange(len(X)), np.repeat(np.arange(0, 140, 14), 9)]
    assert loss(X.iloc[rows], y.iloc[rows], *test) < clean_wine_loss + 0.03


@pytest.mark.parametrize("column", [0, 6])
def test_a_gross_outlier_costs_little(split, clean_wine_loss, column):
    X, y, *test = split("wine")
    X.iloc[5, column] = 9999
    assert loss(X, y, *test) < clean_wine_loss + 0.03


@pytest.mark.parametrize("sizes", [(1, 40, 30), (2, 40, 30), (4, 4, 4), (2, 2, 2), (1, 1, 1)])
def test_tiny_classes_beat_guessing(split, sizes):
    X, y, *test = split("wine")
    kept = y.groupby(y).cumcount() < y.map(dict(zip(sorted(set(y)), sizes, strict=True)))
    assert loss(X[kept], y[kept], *test) < np.log(3)


def test_five_rows_against_five_thousand_beat_the_base_rate():
    r = np.random.default_rng(0)
    y, y_test = np.repeat([0, 1], [5000, 5]), np.repeat([0, 1], [50_000, 50])
    X, X_test = (r.normal(size=(len(v), 3)) + 2 * v[:, None] for v in (y, y_test))
    assert loss(X, y, X_test, y_test) < 0.6 * log_loss(y_test, np.full(len(y_test), 0.001))


def test_a_column_that_is_constant_in_one_class(blobs):
    X, y = blobs
    X[y == 0, 1] = 0
    assert loss(X, y, X, y) < 0.01


def test_a_table_with_no_usable_column_gives_the_base_rate_whatever_the_members():
    X, y = np.ones((12, 1)), np.arange(12) % 3 == 0
    assert GMMClassifier(tail_df=4).fit(X, y).predict_proba(X)[0, 1] == pytest.approx(1 / 3)


def test_one_distant_class_does_not_blur_the_others():
    r = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], 200)
    X, X_test = (r.normal(np.array([0, 5, 1e4])[y])[:, None] for _ in range(2))
    assert loss(X, y, X_test, y) < 0.03


@pytest.mark.parametrize("mixture", ["per_class", "shared"])
def test_without_evidence_the_answer_is_the_base_rate(mixture):
    x, y = np.tile([-1.0, 1.0], 50)[:, None], np.repeat([0, 1], [90, 10])
    model = GMMClassifier(mixture=mixture)
    assert_allclose(model.fit(x, y).predict_proba([[-1], [1]]), [[0.9, 0.1]] * 2, atol=0.01)
    assert_allclose(model.fit(0 * x, y).predict_proba([[0]]), [[0.9, 0.1]])


def test_few_distinct_rows_give_their_frequencies():
    x, y = np.repeat([0, 1], [38, 2])[:, None], np.repeat([0, 1], 20)
    assert GMMClassifier().fit(x, y).predict_proba([[0]])[0, 1] == pytest.approx(0.474, abs=0.03)


def test_a_missing_cell_is_integrated_out():
    corners = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1.0]])
    model = GMMClassifier.textbook(1).fit(np.vstack([corners, corners + 2]), np.repeat([0, 1], 4))
    assert model.predict_proba([[np.nan, 2]])[0, 1] == pytest.approx(0.8808, abs=1e-4)


def test_missingness_is_used_where_it_tells(split):
    X, y, X_test, y_test = split("credit")
    model = GMMClassifier().fit(X, y)
    bad = model.predict_proba(X_test)[:, list(model.classes_).index("bad")]
    for rows in (X_test["Income"].isna(), X_test["Income"].notna()):
        assert bad[rows].mean() == pytest.approx((y_test[rows] == "bad").mean(), abs=0.07)


def test_a_far_row_is_finite_and_least_typical(blobs):
    model = GMMClassifier().fit(*blobs)
    far = [[1e3, 1e3], [1e200, 0], [-1.7e308, 1.7e308]]
    assert_allclose(model.predict_proba(far).sum(axis=1), 1)
    assert_allclose(model.typicality(far), 1 / 401)
    assert np.isfinite(model.score_samples(far)).all()


def test_more_columns_than_rows():
    r = np.random.default_rng(0)
    y = np.repeat([0, 1], 15)
    X, X_test = (r.normal(size=(30, 120)) + 0.6 * y[:, None] for _ in range(2))
    assert loss(X, y, X_test, y) < 0.3


def test_an_infinite_cell_is_named(blobs):
    X, y = blobs
    frame = pd.DataFrame(X, index=np.arange(400) + 100, columns=["mass", "length"])
    model = GMMClassifier.textbook(1).fit(frame, y)
    frame.loc[107, "length"] = np.inf
    with pytest.raises(ValueError, match="'length' is infinite in row 107"):
        model.predict(frame)
    with pytest.raises(ValueError, match="'x1' is infinite in row 7"):
        model.fit(frame.to_numpy(), y)


@pytest.mark.parametrize(
    ("shape", "y", "message"),
    [
        ((100, 2), np.linspace(0, 1, 100), "looks continuous"),
        ((100, 2), np.arange(100) * 7, "looks continuous"),
        ((100, 2), np.zeros(100), "needs at least two"),
        ((4, 2), ["a", "b", None, "a"], "missing label, first in row 2"),
        ((4, 2), [0, 1, 0], r"4 rows, but y has shape \(3,\)"),
        ((4, 2001), [0, 1, 0, 1], "Too many columns: 2,001"),
        ((3003, 1), np.arange(3003) // 3, "Too many classes: 1,001"),
    ],
)
def test_refusals_name_their_cause(shape, y, message):
    with pytest.raises(ValueError, match=message):
        GMMClassifier().fit(np.random.default_rng(0).normal(size=shape), y)


def test_too_large_a_model_is_refused_before_it_is_built():
    X = np.random.default_rng(0).normal(size=(200, 1500))
    with pytest.raises(ValueError, match="Too many parameters"):
        GMMClassifier.textbook(50).fit(X, np.arange(200) % 2)


def test_finely_interleaved_classes_are_found():
    """On a checkerboard of 8 by 8, the first few sizes are no better than the base rate."""
    X = np.random.default_rng(1).random((5000, 2)) * 8
    y = np.floor(X).sum(axis=1) % 2
    assert loss(X[:3000], y[:3000], X[3000:], y[3000:]) < 0.25
