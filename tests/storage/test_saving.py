import contextlib
import io
import json
import os
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gmmclf
from gmmclf import GaussianMixture, GMMClassifier
from gmmclf.storage import archive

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
    # Single cells are there, as quantiles of their columns.
    assert not any(all(cell.tobytes() in saved for cell in row) for row in X)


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


MODES = {
    (version, mode): answers
    for version in (1, 2)
    for mode, answers in json.loads((FIXTURES / f"format-{version}-modes.json").read_text()).items()
}
ROWS = {1: "format-1-rows.csv", 2: "format-2-far-rows.csv"}


@pytest.mark.filterwarnings("ignore:.*not seen in training")
@pytest.mark.parametrize(("version", "mode"), MODES)
def test_old_formats_keep_their_answers_in_every_mode_and_when_saved_again(version, mode, tmp_path):
    """The release's answers, on rows with blanks, a new level, far cells and a late date."""
    opened = gmmclf.load(FIXTURES / f"format-{version}-{mode}.gmm")
    opened.save(tmp_path / "again")
    rows = pd.read_csv(FIXTURES / ROWS[version])[list(opened.feature_names_in_)]
    for model in (opened, gmmclf.load(tmp_path / "again")):
        answers = {
            "predict_proba": model.predict_proba(rows),
            "typicality": model.typicality(rows),
            "score_samples": model.score_samples(rows),
            "purity": model.purity_,
            "evidence": model.explain(rows).evidence,
            "centres": model.components_["centre_size"],
            "spreads": model.components_["spread_size"],
            "imputed": model.impute(rows)["speed"],
            "priors": model.priors_,
        }
        assert set(model.search_results_["kind"]) <= {"gaussian", "discriminative", "binned"}
        for name, expected in MODES[version, mode].items():
            assert_allclose(answers[name], expected, rtol=1e-8, atol=1e-9, err_msg=name)


FORMAT_2 = json.loads((FIXTURES / "format-2-answers.json").read_text())


@pytest.mark.filterwarnings("ignore:.*not seen in training")
@pytest.mark.parametrize("kind", FORMAT_2)
def test_format_2_keeps_its_answers(kind):
    """On rows with a special code, a blank, a new level, a far cell and a late date."""
    model = gmmclf.load(FIXTURES / f"format-2-{kind}.gmm")
    rows = pd.read_csv(FIXTURES / "format-2-rows.csv")[list(model.feature_names_in_)]
    for name, expected in FORMAT_2[kind].items():
        assert_allclose(getattr(model, name)(rows), expected, rtol=1e-8, atol=1e-9, err_msg=name)


FORMAT_3 = json.loads((FIXTURES / "format-3-answers.json").read_text())


@pytest.mark.filterwarnings("ignore:.*not seen in training")
@pytest.mark.parametrize("kind", FORMAT_3)
def test_format_3_keeps_its_answers(kind):
    """On rows with a zone, an order, a limit, codes, a blank, a new level and a far cell."""
    path, expected = FIXTURES / f"format-3-{kind}.gmm", FORMAT_3[kind]
    model = gmmclf.load(path)
    rows = pd.read_parquet(FIXTURES / "format-3-rows.parquet")[list(model.feature_names_in_)]
    for name in expected:
        answers = getattr(model, name)(rows)
        assert_allclose(answers, expected[name], rtol=1e-8, atol=1e-9, err_msg=name)
    served = gmmclf.load_scorer(path).predict_proba(rows)
    assert_allclose(served, expected["predict_proba"], atol=1e-9)


@pytest.fixture
def saved(blobs, tmp_path):
    GMMClassifier.textbook(1).fit(*blobs).save(tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, change):
    with zipfile.ZipFile(path) as zipped:
        entries = {name: change(name, zipped.read(name)) for name in zipped.namelist()}
    with zipfile.ZipFile(path, "w") as zipped:
        for name, data in entries.items():
            zipped.writestr(name, data)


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


def test_a_range_without_its_code_is_refused(saved):
    saved.write_bytes((FIXTURES / "format-3-ranges.gmm").read_bytes())
    rewrite(saved, lambda name, data: re.sub(rb"-9\.2\b", b"-9.2, -8.2", data))
    with pytest.raises(ValueError, match="a code's range"):
        gmmclf.load_scorer(saved)


@pytest.mark.parametrize("field", ["temperature", "weight", "tail_df"])
@pytest.mark.parametrize("value", [b"0", b"-1", b'{"type": "float", "value": "nan"}'])
@pytest.mark.parametrize("version", [1, 2])
def test_impossible_values_are_refused(saved, field, value, version):
    if version == 1:
        saved.write_bytes((FIXTURES / "format-1-textbook.gmm").read_bytes())
    key = f'"{field}": '.encode()
    rewrite(saved, lambda name, data: re.sub(key + rb"([\d.]+|{.*?})", key + value, data))
    with pytest.raises(ValueError, match="damaged gmmclf model"):
        gmmclf.load(saved)


def test_a_flipped_bit_is_refused_or_harmless(saved, blobs):
    sound, expected = saved.read_bytes(), gmmclf.load(saved).predict_proba(blobs[0][:5])
    # The end of a zip archive is its directory, which no checksum covers.
    for at in range(len(sound) - 200, len(sound)):
        saved.write_bytes(sound[:at] + bytes([sound[at] ^ (1 << at % 8)]) + sound[at + 1 :])
        with contextlib.suppress(ValueError):
            assert_array_equal(gmmclf.load(saved).predict_proba(blobs[0][:5]), expected)


def test_a_newer_file_asks_for_an_upgrade(saved):
    rewrite(saved, lambda name, data: data.replace(b'"version": 3', b'"version": 99'))
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        gmmclf.load(saved)


def test_an_oversized_file_is_neither_read_nor_written(saved):
    before = saved.read_bytes()
    with pytest.raises(ValueError, match="too large"):
        archive.write_archive(saved, {"values": np.broadcast_to(0.0, archive.MOST_BYTES // 8)})
    assert saved.read_bytes() == before
    os.truncate(saved, archive.MOST_BYTES + 1)  # a hole, which takes no room on the disk
    with pytest.raises(ValueError, match="too large"):
        gmmclf.load(saved)
    saved.unlink()


def test_no_component_is_a_training_row(clusters):
    X, y = clusters(400)
    X[:6] *= 5  # seeding favours such rows
    centres = GMMClassifier().fit(X, y).components_.filter(like="centre_").to_numpy()
    assert np.abs(centres[:, None] - X).max(axis=2).min() > 1e-3
