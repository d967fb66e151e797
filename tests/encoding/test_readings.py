"""A column's clock, limits, order and codes are fixed at fit, and the scorer agrees."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from array_api_strict import asarray
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

import gmmclf
from gmmclf import GMMClassifier
from gmmclf.encoding.clocks import changes_of
from gmmclf.encoding.columns import infer_column
from gmmclf.scoring.derived import Cycle, Gap, PastLimit
from gmmclf.scoring.numbers import limit_sides, read_number

N = 600


def quick(covariance="diag", **parameters):
    return GMMClassifier(1, covariance, max_members=1, **parameters)


def drawn(chances):
    return (np.random.default_rng(9).random(len(chances)) < chances).astype(int)


@pytest.fixture
def risk(tmp_path):
    """model, X -> the second class's probability, on which every way of scoring must agree."""

    def agreed(model, X):
        model.save(tmp_path / "model")
        expected, scorer = model.predict_proba(X), gmmclf.load_scorer(tmp_path / "model")
        records = X.astype(object).where(X.notna(), None).to_dict("records")
        read = scorer._read(records)
        traced = scorer.probabilities(read.with_cells(asarray(read.numbers), asarray(read.levels)))
        loaded = gmmclf.load(tmp_path / "model").predict_proba(X)
        for answers in loaded, *map(scorer.predict_proba, (records, X)), np.asarray(traced):
            assert_allclose(answers, expected, atol=1e-9)
        return expected[:, 1]

    return agreed


def hours(start, zone, days=40):
    return pd.Series(pd.date_range(start, periods=24 * days, freq="h", tz=zone))


FORMS = {
    "zone": lambda times: times,
    "arrow": lambda times: times.astype("timestamp[us, tz=Europe/Berlin][pyarrow]"),
    "text": lambda times: times.astype(str),
    "objects": lambda times: times.astype(object),
    "offset": lambda times: pd.to_datetime(times.astype(str)),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_cycles_follow_the_columns_clock_into_summer(form, risk):
    winter, summer = hours("2024-01-01", "Europe/Berlin"), hours("2024-07-01", "Europe/Berlin", 1)
    y = drawn(np.where(winter.dt.hour == 8, 0.95, 0.05))
    model, later = quick().fit(form(winter).to_frame("at"), y), form(summer).to_frame("at")
    assert np.flatnonzero(risk(model, later) > 0.5).tolist() == [8]
    assert model.predict(model.sample(5)[0]).shape == (5,)
    model.partial_fit(form(winter).to_frame("at")[:50], y[:50])
    assert risk(model, later).argmax() == 8


def test_weekends_are_local_in_any_library(risk):
    times = hours("2024-01-01", "America/Los_Angeles")
    X, is_weekend = times.to_frame("at"), times.dt.day_of_week >= 5
    model = quick().fit(pl.from_pandas(X), drawn(np.where(is_weekend, 0.9, 0.1)))
    assert_array_equal(risk(model, X) > 0.5, is_weekend)
    assert_allclose(risk(model, times.dt.tz_convert("Asia/Tokyo").to_frame("at")), risk(model, X))
    filled = model.impute(X.mask(X.index.to_series() == 0))
    assert_array_equal(filled["at"][1:], times[1:])


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Australia/Lord_Howe", "Asia/Kolkata"])
def test_a_clocks_table_agrees_with_pandas(zone):
    times = pd.date_range("2023-01-01", "2025-01-01", freq="30min", tz=zone, unit="s")
    cycle = Cycle(0, "hour", *changes_of(zone))
    assert_array_equal(cycle.levels(times.asi8.astype(float)), times.hour)


@pytest.mark.parametrize(
    ("trained", "later"),
    [
        (lambda it: it, lambda it: it.dt.tz_localize(None)),
        (lambda it: it.dt.tz_localize(None), lambda it: it),
        (lambda it: it.astype(str), lambda it: it.dt.tz_convert("UTC").astype(str)),
    ],
    ids=["dropped", "added", "converted"],
)
def test_another_clock_than_in_training_is_refused(trained, later):
    times = hours("2024-01-01", "Europe/Berlin", 5)
    model = quick().fit(trained(times).to_frame("at"), times.dt.hour < 8)
    X = later(times).to_frame("at")
    for asked, rows in (model, X), (model.scorer(), X.to_dict("records")):
        with pytest.raises(ValueError, match=r"'at' .* in row 0, which has (a|no) time zone"):
            asked.predict_proba(rows)


def invoices(start, seed):
    r = np.random.default_rng(seed)
    invoiced = pd.Timestamp(start) + pd.to_timedelta(r.integers(365, size=N), "D")
    born = pd.Timestamp("1950-01-01") + pd.to_timedelta(r.integers(15_000, size=N), "D")
    terms = r.integers(90, size=N)
    X = pd.DataFrame({"born": born, "due": invoiced + pd.to_timedelta(terms, "D"), "on": invoiced})
    return X, 1 / (1 + np.exp((60 - terms) / 8))


def test_the_gap_between_two_dates_holds_years_later(risk):
    (X, chances), (later, expected) = invoices("2020-01-01", 0), invoices("2023-01-01", 1)
    model = quick().fit(X, drawn(chances))
    assert np.abs(risk(model, later) - expected).mean() < 0.06
    assert any(isinstance(it, Gap) for it in model._model.schema.derived)
    for rows in model.sample(200)[0], model.impute(X.assign(due=X.due.mask(X.index < 300))):
        assert 30 < (rows.due - rows.on).dt.days.mean() < 60
    assert not model.drift(X)["alarm"].any()


def test_a_value_past_a_limit_is_data(risk):
    values = np.random.default_rng(0).uniform(0, 4, N).round(1)
    X = pd.DataFrame({"crp": np.where(values < 0.5, "<0.5", values.astype(str))})
    model = quick().fit(X, drawn(np.where(values < 0.5, 0.95, 0.1)))
    assert any(isinstance(it, PastLimit) for it in model._model.schema.derived)
    below, lower, measured = risk(model, pd.DataFrame({"crp": ["<0.5", "< 0.2", "0.5"]}))
    assert min(below, lower) > 0.8 > 0.4 > measured


@pytest.mark.parametrize(
    ("text", "value", "side"),
    [
        ("<0.5", 0.5, -1),
        ("≤ 1", 1, -1),
        (">=1,000.5", 1000.5, 1),
        ("20+", 20, 1),
        ("<-10", -10, -1),
        (">0", 0, 1),
        ("10-19", 14.5, 0),
        ("0.30000000000000004", 0.3, 0),
    ],
)
def test_a_limit_is_read_at_its_bound_and_keeps_its_side(text, value, side):
    read = read_number(text, None, None)
    assert (read, limit_sides(np.array([read]))[0]) == (pytest.approx(value), side)


@pytest.mark.parametrize(
    ("texts", "kind"),
    [
        (["<1", ">20", *map(str, range(1, 21))], "number"),
        (["<0.5"] * 30 + ["0.7", "1.2", "3.1"], "number"),
        (["<10", "10-49", "50-99", "100+"], "level"),
        *[([f"{n}{mask}" for n in range(900, 930)] * 2, "level") for mask in ("xx", "**", "XX")],
        *[([form.format(m) for m in (4, 11)], "date") for form in ("{:02}/2024", "2024-{}")],
        (["Apr-2024", "May 2024"], "date"),
        (["04.2024", "11.2023"], "date"),
        (["31012024", "01022024"], "date"),
        (["4.2024", "1.5731", "2.25"], "number"),
    ],
)
def test_the_kind_of_a_column(texts, kind):
    assert infer_column("it", pd.Series(texts), False).kind == kind


@pytest.mark.parametrize(("trained", "later"), [("float64", "float32"), ("float32", "float64")])
def test_a_code_is_found_in_either_precision(trained, later, risk):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(N, 2)), columns=["x", "other"])
    X.loc[::10, "x"] = -999.9
    model = quick().fit(X.astype(trained), drawn(np.where(X.x < -9, 0.95, 0.1)))
    assert risk(model, X[::10].astype(later)).mean() > 0.85


def test_ordered_categories_are_worth_their_ranks(risk):
    names, ranks = [f"g{7 * i % 35}" for i in range(35)], np.arange(200) % 35
    names = [f"{name}-{i}" for i, name in enumerate(names)]
    X = pd.DataFrame({"grade": pd.Categorical.from_codes(ranks, names, ordered=True)})
    y = drawn(1 / (1 + np.exp((17 - ranks) / 6)))
    model, as_codes = quick().fit(X, y), quick().fit(ranks[:, None], y)
    expected = log_loss(y, as_codes.predict_proba(ranks[:, None]))
    assert log_loss(y, risk(model, X.astype(str))) == pytest.approx(expected)
    assert set(model.sample(20)[0].grade) <= set(names)
    assert model.impute(X.mask(X.index.to_series() == 0)).grade.dtype == X.grade.dtype
    assert "grade" in model.summary()
    model.partial_fit(X, y)
    with pytest.warns(UserWarning, match="'grade' has a level not seen"):
        model.predict(pd.DataFrame({"grade": ["new"]}))
    assert quick(categorical_features=["grade"]).fit(X, y).column_kinds_ == {"grade": "level"}


@pytest.mark.parametrize(
    "pair", [[False, True], ["no", "yes"], pd.Categorical([20, 10], [20, 10], ordered=True)]
)
def test_a_constraint_on_a_boolean_or_an_order_is_honoured(pair, risk):
    X = pd.DataFrame({"it": pair}).iloc[np.arange(200) % 2]
    y = drawn(np.where(np.arange(200) % 2, 0.8, 0.2))
    rising, falling = (
        np.diff(risk(GMMClassifier(1, max_members=1, monotonic_cst=[way]).fit(X, y), X[:2]))
        for way in (1, -1)
    )
    assert rising > 0.4
    assert falling < 1e-9


@pytest.mark.parametrize(
    "column",
    [
        lambda X: pd.cut((X.due - X.on).dt.days, 6),
        lambda X: X.due.dt.to_period("M"),
        lambda X: X.due.dt.tz_localize("dateutil/Europe/Berlin"),
        lambda X: X.due.dt.as_unit("s").mask(X.index % 5 == 0, pd.Timestamp("9999-12-31 23:00")),
    ],
    ids=["bands", "months", "an unnamed zone", "open ends"],
)
def test_other_types_go_through_a_stream_and_the_scorer(column, risk):
    X, chances = invoices("2020-01-01", 0)
    X, y = X.assign(due=column(X)), drawn(chances)
    model = quick().fit(X, y).partial_fit(X, y)
    assert np.isfinite(risk(model, X)).all()
