"""Arrays of other libraries, against the same tables in NumPy. NumPy cannot read these devices.

The tests also run on PyTorch if it is installed, and on any GPU that it or CuPy finds.
"""

import pickle
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import array_api_strict as strict
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_t
from sklearn import config_context
from sklearn.base import clone

import gmmclf
from gmmclf.encoding.sizes import Sizes
from gmmclf.engine import products
from gmmclf.engine.devices import adopted, on_host
from gmmclf.engine.passes import label_log_priors, summarize
from gmmclf.estimators import on_device
from gmmclf.scoring.rows import Rows

FIXTURES = Path(__file__).parents[1] / "storage" / "fixtures"
HAS_GPU = {it: import_module(it).cuda.is_available() for it in ("torch", "cupy") if find_spec(it)}
TYPES = ["full", "tied", "diag", "spherical", "VEV", "EII", "low_rank", "tied_low_rank"]


SMALL = Sizes(search_rows=500, device_entries=30_000)  # so that a quick table counts as large


class GMMClassifier(gmmclf.GMMClassifier):
    _sizes = SMALL


class GaussianMixture(gmmclf.GaussianMixture):
    _sizes = SMALL


def put_strict(values, device="device1"):
    return strict.asarray(values, device=strict.Device(device))


@pytest.fixture(params=["strict", *(it for it in HAS_GPU if HAS_GPU[it] or it == "torch")])
def put(request, monkeypatch):
    """values -> an array of them on a device."""
    if request.param == "strict":
        # As in PyTorch, these take no plain number.
        for name, function in {"minimum": strict.minimum, "maximum": strict.maximum}.items():
            monkeypatch.setattr(strict, name, lambda x, y, f=function: f(x, y[...]))
        return put_strict
    if not (has_gpu := HAS_GPU[request.param]):
        monkeypatch.setattr(on_device, "_is_readable", lambda X: False)
    where = {"device": "cuda"} if request.param == "torch" and has_gpu else {}
    return lambda values: import_module(request.param).asarray(np.array(values), **where)


def got(array, put):
    assert (type(array), array.device) == (type(put(0)), put(0).device)
    return on_host(array)


def assert_same_answers(model, expected, X, put, atol=1e-7):
    for name in ("predict_proba", "score_samples", "predict"):
        answers = got(getattr(model, name)(put(X)), put)
        assert_allclose(answers, getattr(expected, name)(X), rtol=1e-6, atol=atol)
        assert name == "predict" or answers.dtype == X.dtype


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("kind", TYPES)
def test_a_mixture_is_the_one_that_numpy_gives(put, clusters, kind, dtype):
    X, weights = (1e4 + clusters(3000)[0]).astype(dtype), np.arange(3000) % 3
    expected = GaussianMixture(3, covariance_type=kind, tol=0, max_iter=8, init_params="kmeans")
    model = clone(expected).fit(put(X), sample_weight=put(weights))
    expected.fit(X, sample_weight=weights)
    for name in ("weights_", "means_", "covariances_", "precisions_cholesky_"):
        assert_allclose(
            got(getattr(model, name), put), getattr(expected, name), rtol=1e-5, atol=1e-7
        )
    assert_allclose(model.lower_bounds_, expected.lower_bounds_, rtol=1e-8)
    assert model.search_results_["icl"][0] == pytest.approx(expected.search_results_["icl"][0])
    blank = X.copy()
    blank[::3, 0], blank[::7, 1:] = np.nan, np.nan
    for cells in (X, blank):
        assert_same_answers(model, expected, cells, put)
        assert model.score(put(cells)) == pytest.approx(expected.score(cells))
        assert model.bic(put(cells), put(weights)) == pytest.approx(expected.bic(cells, weights))


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
def test_a_textbook_classifier_is_the_one_that_numpy_gives(put, clusters, kind):
    (X, y), weights = clusters(4000), 1.0 + np.arange(4000) % 2
    X = np.c_[X, np.ones(4000)]
    expected = GMMClassifier.textbook(2, covariance_type=kind, class_weight={10: 3}, tol=1e-10)
    model = clone(expected).fit(put(X), put(10 * y), put(weights))
    expected.fit(X, 10 * y, weights)
    assert_allclose(model.means_, expected.means_, atol=1e-4)
    ours, theirs = (it.components_.filter(regex="weight|centre|spread") for it in (model, expected))
    pd.testing.assert_frame_equal(ours, theirs, atol=1e-3)
    assert_same_answers(model, expected, X, put, atol=1e-4)
    X[::3, 0] = np.nan
    assert_same_answers(model, expected, X, put, atol=1e-4)
    assert model.score(put(X), put(10 * y)) == pytest.approx(expected.score(X, 10 * y))


def test_blocks_are_bounded_and_add_up_to_the_kernels_statistics(put, clusters):
    X, y = clusters(9000)
    fitted = GMMClassifier.textbook(2).fit(X, y)._model
    mixture, labels = fitted.density.mixture, np.where(np.arange(9000) % 5, y, -1)
    rows = on_device.DeviceTable.of(put(X), lambda table: "", SMALL.device_entries)
    rows, sizes = rows.all_rows(fitted.schema, labels, np.ones(9000)), []
    watched = replace(rows, read=lambda at: sizes.append(at.shape[0]) or rows.read(at))
    stats = products.summarize(watched.label_totals, 0, mixture, label_log_priors(mixture))
    stats = stats.about(mixture.means)
    expected = summarize(Rows.of(X, labels=labels), mixture, label_log_priors(mixture))
    for name in ("class_mass", "first", "second", "log_likelihood"):
        assert_allclose(getattr(stats, name), getattr(expected, name), rtol=1e-9, atol=1e-9)
    assert (sum(sizes), max(sizes)) == (9000, 2048)


@pytest.mark.parametrize("cell", [0, np.nan])
def test_unused_columns_count_toward_a_scored_blocks_size(put, clusters, cell):
    X, y = clusters(300)
    X = np.c_[X, np.ones((300, 60))]
    mixture = GMMClassifier.textbook().fit(X, y)._model.density.mixture
    X[0, 0] = cell
    table = on_device.DeviceTable.of(put(X), lambda table: "", SMALL.device_entries)
    assert (mixture.means.shape[1], table.joints(mixture).row_entries) == (4, 64)


@pytest.mark.parametrize("gap", [1e1, 1e4, 4e4, 1e9])
@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
def test_clusters_keep_their_digits_however_far_apart(put, clusters, kind, gap):
    X, y = clusters(3000)
    X[:, 0] += gap * (y == 0)
    start = np.array([X[y == k].mean(axis=0) for k in range(3)])
    expected = GaussianMixture(
        3, covariance_type=kind, reg_covar=0, tol=0, max_iter=5, means_init=start
    )
    model = clone(expected).fit(put(X))
    expected.fit(X)
    assert_allclose(got(model.covariances_, put), expected.covariances_, atol=1e-6)
    assert_allclose(model.lower_bounds_, expected.lower_bounds_, atol=1e-6)
    assert_same_answers(expected, expected, X, put, atol=1e-6)


@pytest.mark.parametrize("cell", [1e3, -1e99, 1e101, -1e300])
@pytest.mark.parametrize("count", [3, [2, 3]], ids=["given", "searched"])
def test_a_far_cell_gets_the_answer_that_numpy_gives(put, clusters, count, cell):
    X = clusters(300)[0]
    model = GaussianMixture(count).fit(X)
    X[5, 1] = cell
    assert_same_answers(model, model, X, put)


def test_whole_numbers_are_fitted_and_answered_in_double_precision(put, clusters):
    X = (100 * clusters(3000)[0]).astype(np.int32)
    expected = GaussianMixture(3, tol=0, max_iter=5, init_params="kmeans")
    answers = got(clone(expected).fit(put(X)).predict_proba(put(X)), put)
    assert answers.dtype == np.float64
    assert_allclose(answers, expected.fit(X).predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("tail_df", [4, np.inf])
def test_the_joints_are_scipys(put, clusters, tail_df):
    X = clusters(300)[0]
    model = GaussianMixture(2).fit(X)
    table = on_device.DeviceTable.of(put(X), lambda table: "", SMALL.device_entries)
    formula, entries = table.joints(replace(model._model.mixture, tail_df=tail_df))
    joints = table.answer(model._model.schema, lambda rows: formula(rows).T, entries)
    laws = (
        multivariate_t(*it, tail_df) for it in zip(model.means_, model.covariances_, strict=True)
    )
    expected = np.transpose([law.logpdf(X) for law in laws]) + np.log(model.weights_)
    assert_allclose(got(joints, put), expected, rtol=1e-10)


def test_only_the_sample_and_sums_leave_the_device(clusters, monkeypatch):
    X = put_strict(clusters(20_000)[0])
    sizes, export = [], type(X).__dlpack__
    monkeypatch.setattr(
        type(X), "__dlpack__", lambda it, **how: sizes.append(it.size) or export(it, **how)
    )
    GaussianMixture(2, tol=0, max_iter=5).fit(X).predict_proba(X)
    # The sample, five steps, and the criteria.
    assert len(sizes) == 7
    assert sum(sizes) < X.size / 10


def test_a_column_that_the_sample_finds_constant_is_used(put, clusters):
    X, y = clusters(20_000)
    X[:, 3] = np.arange(20_000) == 12_345
    assert GMMClassifier.textbook().fit(put(X), y).column_kinds_["x3"] == "number"


def test_any_classifier_of_numbers_answers_there_and_text_labels_come_back(put, clusters):
    X, y = clusters(300)
    model = GMMClassifier(2, max_members=2, warp=True).fit(X, np.array(["a", "b", "c"])[y])
    assert_allclose(got(model.predict_proba(put(X)), put), model.predict_proba(X), atol=1e-9)
    assert_array_equal(model.predict(put(X)), model.predict(X))


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("format-[23]*.gmm")), ids=lambda it: it.stem)
def test_the_formulas_of_every_saved_model_run_there(put, path):
    scorer = gmmclf.load_scorer(path)
    rows = scorer._read(
        pd.read_parquet(FIXTURES / "format-3-rows.parquet")
        if path.name.startswith("format-3")
        else pd.read_csv(FIXTURES / "format-2-far-rows.csv")
    )
    there = rows.with_cells(adopted(put(rows.numbers)), put(rows.levels))
    assert_allclose(got(scorer.probabilities(there), put), scorer.probabilities(rows), atol=1e-10)


def test_starting_values_may_be_there_and_the_model_is_saved_like_any_other(put, blobs, tmp_path):
    X, y = blobs
    mixture = GaussianMixture(2, means_init=put(X[[0, -1]]))
    for model in (mixture, GMMClassifier.textbook()):
        model.fit(put(X), put(y)).save(tmp_path / "model")
        assert_same_answers(model, gmmclf.load(tmp_path / "model"), X, put)
        assert_array_equal(model.predict(X), y)
    assert got(mixture.sample(5)[0], put).shape == (5, 2)
    assert isinstance(pickle.loads(pickle.dumps(mixture.fit(put(X)))).means_, np.ndarray)
    assert isinstance(mixture.fit(X).means_, np.ndarray)


def test_an_array_that_numpy_can_read_stays_its_own_only_under_dispatch(blobs, monkeypatch):
    X = strict.asarray(blobs[0])
    assert isinstance(GaussianMixture(2).fit_predict(X), np.ndarray)
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    with config_context(array_api_dispatch=True):
        assert isinstance(GaussianMixture(2).fit(X).means_, type(X))
        searched = GaussianMixture([1, 2]).fit(X)
        assert isinstance(searched.predict(X), type(X))
        assert searched.typicality(X).shape == (400,)


def test_what_a_device_cannot_do_is_named(put, blobs):
    (X, y), plain = blobs, GMMClassifier.textbook
    mixture, classifier = GaussianMixture().fit(X), plain().fit(X, y)
    levels = plain(categorical_features=[1]).fit(X.round(), y)
    blank = np.where(X > 10, np.nan, X)
    for call, cells, cause in [
        (GaussianMixture("auto").fit, put(X), "A search"),
        (mixture.fit, put(blank), "blank cells"),
        (mixture.fit, put(np.where(X > 10, -1e200, X)), "numbers beyond"),
        (mixture.fit, put_strict(X.astype("f4"), "no_float64"), "Double precision"),
        (mixture.partial_fit, put(X), "partial_fit"),
        (mixture.typicality, put(X), "This method"),
        (classifier.explain, put(X), "This method"),
        (levels.predict, put(X), "'x1', of levels"),
        (lambda it: plain().fit(it, y), put(blank), "blank cells"),
        (lambda it: GMMClassifier().fit(it, y), put(X), "shrinkage='auto'"),
        (lambda it: plain(covariance_type="low_rank").fit(it, y), put(X), "low_rank"),
    ]:
        with pytest.raises(NotImplementedError, match=f"{cause}.* is not supported on the device"):
            call(cells)


def test_a_library_without_a_matrix_transpose_is_refused(blobs, monkeypatch):
    X = put_strict(blobs[0])
    monkeypatch.delattr(type(X), "mT")
    with pytest.raises(NotImplementedError, match="CuPy has from release 14"):
        GaussianMixture().fit(X)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([[0.0, 1.0], [2.0, np.inf]], "Column 1 is infinite in row 1"),
        ([0.0, 1.0], "rows and columns"),
        ([[0.0, 1.0, 2.0]], "has 3 features"),
    ],
)
def test_bad_tables_are_refused(put, blobs, cells, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture().fit(blobs[0]).predict(put(cells))
