import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gmmclf
from gmmclf import GaussianMixture, GMMClassifier
from gmmclf.files import model_file

FIXTURES = Path(__file__).parent / "fixtures"
ANSWERS = ("predict", "predict_proba", "responsibilities", "score_samples", "typicality")


@pytest.mark.parametrize(
    "params",
    [{}, {"mixture": "shared", "n_components": [3, 4], "priors": [0.2, 0.3, 0.5]}],
    ids=["default", "shared"],
)
def test_a_loaded_classifier_is_identical(whole, tmp_path, params):
    X, y = whole("penguins")
    X["laid"] = pd.Timestamp("2008-11-01") + pd.to_timedelta(np.arange(len(X)) % 30, "D")
    model = GMMClassifier(**params).fit(X, y)
    model.save(tmp_path / "model")
    loaded = gmmclf.load(tmp_path / "model")
    for name in ANSWERS:
        assert_array_equal(getattr(loaded, name)(X), getattr(model, name)(X))
    pd.testing.assert_frame_equal(loaded.components_, model.components_)
    pd.testing.assert_frame_equal(loaded.search_results_, model.search_results_)
    assert loaded.get_params() == model.get_params()
    assert_array_equal(
        loaded.partial_fit(X, y).predict_proba(X), model.partial_fit(X, y).predict_proba(X)
    )


@pytest.mark.parametrize("labels", [[3, -1], [True, False], ["None", "<b>"], [1.0, 2.0]], ids=str)
def test_labels_keep_their_type(blobs, tmp_path, labels):
    X, y = blobs
    model = GMMClassifier.textbook(dict.fromkeys(labels, 1)).fit(X, np.array(labels)[y])
    model.save(tmp_path / "model")
    loaded = gmmclf.load(tmp_path / "model")
    assert repr(loaded.classes_.tolist()) == repr(sorted(labels))
    assert loaded.n_components == model.n_components


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_a_loaded_mixture_is_identical(blobs, tmp_path, kind):
    X = blobs[0]
    model = GaussianMixture(range(1, 4), covariance_type=kind).fit(X)
    model.save(tmp_path / "model")
    assert_array_equal(gmmclf.load(tmp_path / "model").score_samples(X), model.score_samples(X))


def test_a_streams_rows_are_not_saved(clusters, tmp_path):
    X, y = clusters(500)
    GMMClassifier(2).partial_fit(X, y).save(tmp_path / "model")
    saved = (tmp_path / "model").read_bytes()
    assert sum(row[0].tobytes() in saved for row in X) <= 1  # a warp's origin is one cell


def test_format_1_files_still_open(whole):
    X = whole("penguins")[0].iloc[::20]
    expected = json.loads((FIXTURES / "format-1-answers.json").read_text())
    classifier = gmmclf.load(FIXTURES / "format-1-classifier.gmm")
    for name in ("predict_proba", "score_samples", "typicality"):
        assert_allclose(getattr(classifier, name)(X), expected[name], rtol=1e-7, atol=1e-12)
    assert list(classifier.classes_) == ["Adelie", "Chinstrap", "Gentoo"]
    mixture = gmmclf.load(FIXTURES / "format-1-mixture.gmm")
    assert_allclose(
        mixture.score_samples(X.select_dtypes("number")), expected["mixture"], rtol=1e-7
    )


@pytest.fixture
def saved(blobs, tmp_path):
    GMMClassifier.textbook(1).fit(*blobs).save(tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        entries = {name: change(name, archive.read(name)) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in entries.items():
            archive.writestr(name, data)


def as_bytes(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: b"",
        lambda data: b"a,b\n1,2\n",
        lambda data: data[:200] + b"x" + data[201:],
    ],
    ids=["cut", "empty", "foreign", "flipped"],
)
def test_a_damaged_file_is_refused(saved, damage):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(ValueError, match="not a gmmclf model file"):
        gmmclf.load(saved)


@pytest.mark.parametrize(
    ("array", "message"),
    [(np.array([print]), "not a gmmclf model"), (np.zeros(7), "damaged gmmclf model")],
    ids=["pickled", "misshapen"],
)
def test_wrong_arrays_are_refused(saved, array, message):
    rewrite(saved, lambda name, data: as_bytes(array) if name.endswith(".npy") else data)
    with pytest.raises(ValueError, match=message):
        gmmclf.load(saved)


def test_a_newer_file_asks_for_an_upgrade(saved):
    rewrite(saved, lambda name, data: data.replace(b'"version": 1', b'"version": 99'))
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        gmmclf.load(saved)


def test_an_oversized_file_is_neither_read_nor_written(saved, monkeypatch):
    model, before = gmmclf.load(saved), saved.read_bytes()
    monkeypatch.setattr(model_file, "MOST_BYTES", 1000)
    for action in (gmmclf.load, model.save):
        with pytest.raises(ValueError, match="too large"):
            action(saved)
    assert saved.read_bytes() == before


def test_no_component_is_a_training_row(clusters):
    X, y = clusters(400)
    X[:6] *= 5  # seeding favours such rows
    centres = GMMClassifier().fit(X, y).components_.filter(like="centre_").to_numpy()
    assert np.abs(centres[:, None] - X).max(axis=2).min() > 1e-3
