"""Sparse matrices, Polars frames and unusual labels."""

import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from gmmclf import GMMClassifier
from gmmclf.engine.kernels import factors, gaussian, terms


def test_sparse_input_gives_the_dense_answers():
    model = GMMClassifier(1, "diag", shrinkage=1.0)
    X = np.random.default_rng(0).integers(4, size=(200, 3))
    y = X[:, 0] > 1
    answers = [
        make_pipeline(OneHotEncoder(sparse_output=is_sparse), model).fit(X, y).predict_proba(X)
        for is_sparse in (True, False)
    ]
    assert_array_equal(*answers)


@pytest.mark.parametrize(
    ("shape", "cause"), [((10, 100_000), "Too many columns"), ((10**6, 1000), "Too many cells")]
)
def test_a_sparse_table_too_large_to_fill_in_is_refused(shape, cause):
    with pytest.raises(ValueError, match=cause):
        GMMClassifier().fit(sparse.coo_array(shape), np.arange(shape[0]) % 2)


def test_a_polars_frame_is_read_like_pandas(blobs):
    pl = pytest.importorskip("polars")
    X, y = blobs
    days = np.random.default_rng(0).integers(300, size=400).tolist()
    columns = {
        "size": X[:, 1].tolist(),
        "count": [None, *days[1:]],
        "word": [None, *np.where(X[1:, 0] > 6, "high", "low").tolist()],
        "code": [str(day % 3) for day in days],
        "flag": [None, *(day % 2 == 0 for day in days[1:])],
        "day": [datetime.date(2020, 1, 1) + datetime.timedelta(day) for day in days[::-1]],
        "wait": [datetime.timedelta(hours=day % 17) for day in days],
    }
    same = pd.DataFrame(columns).astype({"code": "category"})
    expected = GMMClassifier.textbook(1).fit(same, y)

    frame = pl.DataFrame(columns, schema_overrides={"code": pl.Categorical})
    model = GMMClassifier.textbook(1).fit(frame, pl.Series(y))
    answers = model.predict_proba(frame.select(frame.columns[::-1]).lazy())
    assert model.column_kinds_ == expected.column_kinds_
    assert_allclose(answers, expected.predict_proba(same))


def test_bands_are_scored_like_any_other_labels(blobs):
    X, weights = blobs[0], np.arange(400) % 3
    bands = pd.cut(X[:, 1] + np.random.default_rng(1).normal(size=400), 3)
    model = GMMClassifier.textbook(1).fit(X, bands)
    predicted = bands.categories.get_indexer(model.predict(X))
    expected = accuracy_score(bands.codes, predicted, sample_weight=weights)
    assert model.score(X, bands, weights) == pytest.approx(expected)


def test_a_score_counts_unknown_labels_as_wrong_and_refuses_another_type(blobs):
    X, y = blobs
    model = GMMClassifier.textbook(1).fit(X, y)
    assert model.score(X, np.where(np.arange(400) < 100, 7, y)) == 0.75
    with pytest.raises(ValueError, match="labels like '0'"):
        model.score(X, y.astype(str))


@pytest.mark.parametrize("covariance_type", ["auto", "low_rank"])
def test_the_layout_in_memory_changes_no_answer_and_compiles_nothing(whole, covariance_type):
    X, y = whole("pima")
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.1).to_numpy()
    model = GMMClassifier(covariance_type=covariance_type).fit(X, y)
    by_row, frozen = np.array(X, order="C"), np.array(X, order="C")
    frozen.flags.writeable = False
    others = np.array(X, order="F"), frozen, np.repeat(X, 2, axis=1)[:, ::2], pd.DataFrame(X)
    for method in (model.predict_proba, model.score_samples, model.impute):
        expected = method(by_row)
        for cells in others:
            assert_allclose(method(cells), expected, rtol=1e-12)
    # Other tests map a model's own arrays read-only, so only the cells' types are compared.
    for kernel in (gaussian.sweep, gaussian.condition, terms.locate, factors.filter_cells):
        assert len({signature[:2] for signature in kernel.signatures}) <= 1
