"""Signal that a column's value, taken as a measurement, does not show."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

from gmmclf import GMMClassifier
from gmmclf.scoring.derived import Cycle


def excess_loss(X, log_odds, train=3000):
    """The model, and how far its held-out loss is above that of the true probabilities."""
    y = np.random.default_rng(1).logistic(size=len(X)) < log_odds
    model = GMMClassifier().fit(X[:train], y[:train])
    best = log_loss(y[train:], expit(log_odds[train:]))
    return model, log_loss(y[train:], model.predict_proba(X[train:])) - best


def test_special_codes_each_have_their_own_effect():
    r = np.random.default_rng(0)
    X, state = r.normal(size=(6000, 3)), r.choice([0, 1, -1], 6000, p=[0.84, 0.08, 0.08])
    log_odds = X[:, 1] + X[:, 2] + np.where(state, 1.5 * state, X[:, 0])
    X[:, 0] = np.choose(state % 3, [X[:, 0], -999, -998])
    model, excess = excess_loss(X, log_odds)
    assert excess < 0.01
    assert model.special_codes_ == {"x0": (-999, -998)}
    assert (model.typicality(X[state != 0]) < 0.05).mean() < 0.1
    assert (model.impute(X) == X).all()


@pytest.mark.parametrize(
    "high",
    [lambda t: t.day_of_week > 4, lambda t: t.hour < 6, lambda t: t.month % 6 < 2],
    ids=["weekday", "hour", "month"],
)
def test_a_dates_cycles_carry_over_to_later_dates(high):
    hours = np.sort(np.random.default_rng(0).integers(0, 6 * 8766, 6000))
    when = pd.Timestamp("2015-01-01") + pd.to_timedelta(hours, "h")
    assert excess_loss(pd.DataFrame({"when": when}), np.where(high(when), 1.4, -1.7))[1] < 0.015


def test_whole_numbers_that_are_codes_do_as_well_as_when_declared():
    r = np.random.default_rng(0)
    X = pd.DataFrame({"branch": 1000 + 7 * r.integers(100, size=6000), "x": r.normal(size=6000)})
    log_odds = (r.normal(0, 1.3, 2000)[X["branch"]] + X["x"]).to_numpy()
    declared = excess_loss(X.astype({"branch": "category"}), log_odds)[1]
    assert excess_loss(X, log_odds)[1] < min(declared + 0.007, 0.03)


@pytest.mark.parametrize("values", [8, 12])
def test_a_few_codes_do_as_well_as_when_declared_among_many_classes(values):
    r, y = np.random.default_rng(0), np.tile(np.arange(30), 100)
    shares = r.dirichlet(np.full(values, 0.3), (3, 30))
    X = pd.DataFrame({f"x{j}": r.multinomial(1, shares[j, y]).argmax(axis=1) for j in range(3)})
    found, declared = (
        log_loss(y[1200:], GMMClassifier().fit(it[:1200], y[:1200]).predict_proba(it[1200:]))
        for it in (X, X.astype("category"))
    )
    assert found < 1.05 * declared


def derived_from(values, y):
    X = np.c_[values, np.random.default_rng(1).normal(size=len(y))]
    return GMMClassifier(1, "diag").fit(X, y)._model.schema.derived


@pytest.mark.parametrize(("values", "is_tried"), [(4, False), (5, True)])
def test_codes_are_sought_where_some_values_lie_a_few_places_apart(values, is_tried):
    r = np.random.default_rng(0)
    codes = r.integers(values, size=1000)
    assert bool(derived_from(codes, r.logistic(size=1000) < 4 * (codes % 2) - 2)) == is_tried


@pytest.mark.parametrize("seed", range(6))
def test_a_coarse_measurement_with_thin_tails_is_no_code(seed):
    r, y = np.random.default_rng(seed), np.tile(np.arange(20), 200)
    values = r.normal(r.normal(0, 0.5, 20)[y], 0.5).round()
    assert not derived_from(values, y)


def test_a_measurement_in_whole_numbers_and_a_trend_derive_nothing():
    r = np.random.default_rng(0)
    age, days = r.integers(18, 90, 4000), r.integers(1500, size=4000)
    X = pd.DataFrame({"age": age, "when": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")})
    y = r.logistic(size=4000) < 3 * (age > 40) + days / 400 - 4
    assert GMMClassifier(1, "diag", shrinkage=1).fit(X, y)._model.schema.derived == ()


def test_a_date_does_not_count_from_one_that_is_often_blank():
    r = np.random.default_rng(0)

    def table(n):
        opened = r.uniform(0, 1000, n)
        days = pd.DataFrame({"opened": opened, "closed": opened + r.uniform(0, 30, n)})
        y = r.logistic(size=n) < (days["closed"] - 500) / 100
        return days.apply(pd.to_datetime, unit="D").mask(r.random((n, 2)) < [0.4, 0.5]), y

    model, (X, y) = GMMClassifier(1, "diag").fit(*table(1000)), table(3000)
    closed = X["closed"].notna()
    assert log_loss(y[closed], model.predict_proba(X[closed])) < 0.37


def test_a_whole_number_measurement_with_a_strong_smooth_effect_is_no_code():
    r = np.random.default_rng(0)
    X = r.integers(25, size=(8000, 1))
    y = r.logistic(size=8000) < 2 * np.sin(X[:, 0] / 2)
    model = GMMClassifier(1, "diag").fit(np.c_[X, r.normal(size=8000)], y)
    assert not model._model.schema.derived


def test_dates_that_say_nothing_get_no_cycles():
    r = np.random.default_rng(0)
    hours = (pd.to_timedelta(r.integers(6 * 8766, size=500), "h") for _ in range(15))
    X = pd.DataFrame({f"when{j}": pd.Timestamp("2015-01-01") + it for j, it in enumerate(hours)})
    model = GMMClassifier(1, "diag", shrinkage=1).fit(X, r.random(500) < 0.5)
    assert not any(isinstance(it, Cycle) for it in model._model.schema.derived)
