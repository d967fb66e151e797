import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import expit

from gmmclf import GMMClassifier
from gmmclf.displays.dependence import effect
from gmmclf.displays.effect import EffectDisplay
from gmmclf.report.signs import strongest_signs

QUICK = {"n_components": 1, "covariance_type": "diag", "max_members": 1}


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "income": rng.normal(50_000, 9000, 400),
            "debt": np.where(rng.random(400) < 0.25, np.nan, rng.normal(30, 5, 400)),
            "$job$": rng.choice(["clerk", "$cook$"], 400),
            "since": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 900, 400), "D"),
        }
    )
    odds = -2 + 3 * X["debt"].isna() - (X["income"] - 50_000) / 12_000 + (X["$job$"] == "clerk")
    y = np.where(rng.random(400) < expit(odds), "bad", "good")
    return GMMClassifier(**QUICK).fit(X, y), X, y


def draw(model, X, *features, **options):
    return EffectDisplay.from_estimator(model, X, *features, ax=Figure().subplots(), **options)


def test_effects_are_the_whole_models_mean_probabilities(loans):
    model, X, _ = loans
    weight = np.random.default_rng(0).lognormal(size=400)
    (debt,) = draw(model, X, "debt", sample_weight=weight).effects
    assert debt.points["share"].sum() == pytest.approx(1)
    for index, point in debt.points.iterrows():
        rows = X["debt"].between(point.low, point.high) if point.value > 0 else X["debt"].isna()
        own = np.average(model.predict_proba(X[rows]), 0, weight[rows])
        changed = np.average(model.predict_proba(X.assign(debt=point.value)), 0, weight)
        assert debt.proba.loc[index].tolist() == pytest.approx(own)
        assert debt.partial.loc[index].tolist() == pytest.approx(changed)


def test_the_leading_columns_are_drawn_in_their_own_units_for_the_rarer_class(loans):
    model, X, _ = loans
    display = draw(model, X[X.columns[::-1]])
    display.figure_.draw_without_rendering()
    ticks = {ax.get_xlabel(): [t.get_text() for t in ax.get_xticklabels()] for ax in display.axes_}
    assert next(iter(ticks)) == "debt"
    assert ticks["debt"][-1] == "blank"
    assert ticks["$job$"] == ["$cook$", "clerk"]
    assert "40,000" in ticks["income"]
    assert display.ax_.get_ylabel() == "Probability of bad"


def test_a_blank_can_be_the_strongest_sign(loans):
    model, X, y = loans
    first, *others = strongest_signs(draw(model, X).effects, "bad", y == "bad", np.ones(400))
    assert (first.column, first.condition) == ("debt", "is blank")
    assert first.observed == pytest.approx(np.mean(y[X["debt"].isna()] == "bad"))
    conditions = {sign.column: sign.condition for sign in others}
    assert conditions["$job$"] == "is clerk"
    assert conditions["income"].endswith("or less")


class Rule:
    """A model whose probability is a known function of its one column."""

    classes_ = np.array([0, 1])

    def __init__(self, kind, rule, codes=()):
        self.column_kinds_, self.special_codes_, self.rule = {"x": kind}, {"x": codes}, rule

    def predict_proba(self, X):
        return np.column_stack([1 - self.rule(X["x"]), self.rule(X["x"])])

    def effect(self, values):
        X = pd.DataFrame({"x": values})
        return effect(self, X, self.predict_proba(X), "x", np.ones(len(X)))


def test_special_codes_stand_apart_from_the_curve():
    found = Rule("number", lambda x: 0.9 * (x < 0), (-999,)).effect(np.r_[:300, [-999] * 100])
    assert found.points.iloc[-1][["kind", "label", "share"]].tolist() == ["code", "-999", 0.25]
    assert found.points["low"].min() == 0
    assert found.proba[1].iloc[-2:].tolist() == pytest.approx([0, 0.9])


def test_a_date_is_shown_by_its_trend_or_by_its_cycle():
    days = pd.date_range("2020-01-01", periods=800)
    weekly = Rule("date", lambda x: 0.1 + 0.7 * (x.dt.day_of_week > 4)).effect(days)
    assert weekly.points["label"][weekly.partial[1] > 0.5].tolist() == ["Sat", "Sun"]
    trend = Rule("date", lambda x: (x.dt.year - 2020) / 3).effect(days)
    assert trend.points["label"].iloc[0].startswith("2020-01")
    assert trend.partial[1].round(9).is_monotonic_increasing


def test_partial_dependence_on_rows_that_never_occur_is_not_drawn(loans):
    rng = np.random.default_rng(0)
    y, first = rng.random(400) < 0.2, rng.normal(size=400)
    # Two sensors agree, unless there is a fault. Setting one of them makes every row a fault.
    X = np.column_stack([first, np.where(y, rng.normal(size=400), rng.normal(first, 0.02))])
    sensors = draw(GMMClassifier.textbook().fit(X, y), X, 0)
    keys = [len(each.ax_.get_legend().get_texts()) for each in (sensors, draw(*loans[:2], "debt"))]
    assert keys == [1, 2]
    assert sensors.effects[0].partial[True].min() > 0.7


def test_classes_may_be_truth_values(blobs):
    X, y = blobs
    display = draw(GMMClassifier(**QUICK).fit(X, y == 1), X, 0, target_class=False)
    assert display.ax_.lines[0].get_ydata()[[0, -1]] == pytest.approx([1, 0], abs=0.01)


def test_an_array_of_three_classes_gets_a_line_for_each(clusters):
    X, y = clusters(150)
    display = draw(GMMClassifier(**QUICK).fit(X, y), X, [0, "x3"])
    assert [ax.get_xlabel() for ax in display.axes_] == ["x0", "x3"]
    assert [text.get_text() for text in display.ax_.get_legend().get_texts()] == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"features": "age"}, "no column 'age'"), ({"target_class": "fair"}, "label 'fair'")],
)
def test_unknown_names_are_refused(loans, options, message):
    with pytest.raises(ValueError, match=message):
        draw(*loans[:2], **options)
