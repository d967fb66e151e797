"""DataFrames as they come."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.naive_bayes import CategoricalNB

from gmmclf import GaussianMixture, GMMClassifier

Y = np.repeat([0, 1], 100)
SIGNAL = np.random.default_rng(0).normal(3 * Y)
HIGH = SIGNAL > 1.5
DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta((SIGNAL * 100).round(), "D")

COLUMNS = {
    "text": (pd.Series(np.where(HIGH, "high", "low")), "level"),
    "object": (pd.Series(np.where(HIGH, "high", "low"), dtype=object), "level"),
    "category": (pd.Series(HIGH * 7, dtype="category"), "level"),
    "boolean": (pd.Series(HIGH, dtype="boolean"), "level"),
    "nullable": (pd.Series((SIGNAL * 10).round(), dtype="Int64"), "number"),
    "numbers as objects": (pd.Series(SIGNAL, dtype=object), "number"),
    "numbers as text": (pd.Series(SIGNAL.round(2)).astype(str), "number"),
    "duration": (pd.Series(DAYS - DAYS[0]), "number"),
    "datetime": (pd.Series(DAYS), "date"),
    "zoned": (pd.Series(DAYS.tz_localize("Asia/Tokyo")), "date"),
    "dates": (pd.Series(DAYS.date), "date"),
}


@pytest.mark.parametrize(("values", "kind"), COLUMNS.values(), ids=COLUMNS)
def test_every_kind_of_column_is_learnt_imputed_and_sampled(values, kind):
    frame = pd.DataFrame({"it": values.mask(np.arange(200) % 25 == 0), "twin": SIGNAL})
    model = GMMClassifier(1, "full").fit(frame, Y)
    assert model.column_kinds_["it"] == kind
    assert model.score(frame.assign(twin=np.nan), Y) > 0.85
    assert model.score(model.sample(200)[0], model.sample(200)[1]) > 0.85
    filled = model.impute(frame)
    assert filled.notna().all(axis=None)
    assert_allclose(model.predict_proba(filled)[1:25], model.predict_proba(frame)[1:25])
    assert model.score(filled.iloc[::25].assign(twin=np.nan), Y[::25]) > 0.7
    assert model.components_["centre_it"].notna().all()


def test_levels_alone_are_naive_bayes():
    r = np.random.default_rng(0)
    codes = r.binomial(2, 0.3 + 0.3 * Y[:, None], (200, 3))
    ours = GMMClassifier.textbook(1, categorical_features=[0, 1, 2]).fit(codes, Y)
    theirs = CategoricalNB(alpha=1e-9).fit(codes, Y)
    assert_allclose(ours.predict_proba(codes * 1.0), theirs.predict_proba(codes), atol=1e-6)


def test_components_learn_how_levels_go_together():
    r = np.random.default_rng(0)
    frame = pd.DataFrame(r.choice(["on", "off"], (300, 2)), columns=["a", "b"])
    y = frame["a"] == frame["b"]
    assert GMMClassifier().fit(frame, y).predict_proba(frame)[y, 1].min() > 0.95


@pytest.fixture(scope="module")
def penguins(whole):
    X, y = whole("penguins")
    return GMMClassifier(1).fit(X, y), X


def test_an_unseen_level_is_missing(penguins):
    model, X = penguins
    with pytest.warns(UserWarning, match="344 rows have a level not seen in training, in 'island'"):
        unseen = model.predict_proba(X.assign(island="Atlantis"))
    assert_array_equal(unseen, model.predict_proba(X.assign(island=None)))
    assert np.abs(unseen - model.predict_proba(X)).max() > 0.01


def test_columns_are_matched_by_name(penguins):
    model, X = penguins
    assert_array_equal(model.predict_proba(X[X.columns[::-1]]), model.predict_proba(X))
    with pytest.raises(ValueError, match="island"):
        model.predict(X.drop(columns="island"))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("customer", [f"C{i}" for i in range(200)]),
        ("Id", range(200)),
        ("Unnamed: 0", range(200)),
        ("customerID", pd.array(np.arange(200) % 160, "Int64")),
    ],
)
def test_an_identifier_is_left_out_by_name(name, values):
    frame = pd.DataFrame({"x": SIGNAL, name: values})
    with pytest.warns(UserWarning, match=f"'{name}' is left out"):
        model = GMMClassifier(1).fit(frame, Y)
    alone = GMMClassifier(1).fit(frame[["x"]], Y)
    assert_array_equal(model.predict_proba(frame), alone.predict_proba(frame[["x"]]))


@pytest.mark.parametrize(
    ("name", "values"),
    [("day", range(200)), ("Id", np.arange(200.0)), ("store_id", np.arange(200) % 159)],
)
def test_other_whole_numbers_are_used(name, values):
    model = GMMClassifier(1).fit(pd.DataFrame({"x": SIGNAL, name: values}), Y)
    assert model.column_kinds_[name] == "number"


@pytest.mark.parametrize("model", [GMMClassifier(1), GaussianMixture("auto")])
def test_an_identifier_stays_out_when_a_stream_goes_on_from_a_fit(model):
    frame = pd.DataFrame({"x": SIGNAL, "id": range(200)})
    with pytest.warns(UserWarning, match="'id' is left out"):
        model.fit(frame[::8], Y[::8]).partial_fit(frame, Y)
    assert model.column_kinds_["id"] == "unused"


def test_a_stray_word_does_not_turn_measurements_into_levels():
    frame = pd.DataFrame({"mass": SIGNAL.round(1).astype(str)})
    frame.loc[17, "mass"] = "lost"
    with pytest.raises(ValueError, match="'mass' has 'lost' in row 17"):
        GMMClassifier().fit(frame, Y)


def test_too_many_levels_are_refused():
    frame = pd.DataFrame({"postcode": [f"P{i // 2}" for i in range(20_002)]})
    with pytest.raises(ValueError, match="Too many levels in column 'postcode'"):
        GMMClassifier().fit(frame, np.arange(20_002) % 2)


def test_the_input_is_not_changed(penguins):
    model, X = penguins
    before = X.copy()
    model.impute(X)
    model.explain(X)
    pd.testing.assert_frame_equal(X, before)


def test_columns_named_by_numbers_are_matched_too(blobs):
    frame = pd.DataFrame(blobs[0], columns=[2023, 2024])
    model = GMMClassifier.textbook(1).fit(frame, blobs[1])
    assert_array_equal(model.predict_proba(frame[[2024, 2023]]), model.predict_proba(frame))
    with pytest.raises(ValueError, match="2025"):
        model.predict(frame.rename(columns={2023: 2025}))


def test_codes_stay_levels_when_batches_have_different_categories():
    model = GMMClassifier(1)
    for codes in ([1, 2] * 10, [2, 3] * 30):
        model.partial_fit(pd.DataFrame({"site": pd.Categorical(codes)}), np.arange(len(codes)) % 2)
    assert model.levels_ == {"site": ("1", "2", "3")}
