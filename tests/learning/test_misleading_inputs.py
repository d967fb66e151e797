"""Inputs that could make the default confidently wrong. Figures are held-out log losses."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

from gmmclf import GMMClassifier
from gmmclf.learning.learners.generative import Generative
from gmmclf.learning.learners.level_smoothing import level_prior

seeds = st.integers(0, 10**6)
finite = st.floats(allow_nan=False, allow_infinity=False) | st.floats(-20, 20)


def loss(model, X, y):
    return log_loss(y, model.predict_proba(X), labels=model.classes_)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"mixture": "shared"},
        {"selection": "bic", "n_components": [1, 2], "n_init": 1, "tol": 0.01},
    ],
    ids=str,
)
def test_one_bad_row_barely_moves_the_loss(linear, params):
    test = linear(3000, seed=1)
    clean = loss(GMMClassifier(**params).fit(*linear(400)), *test)

    @settings(max_examples=3)
    @given(st.tuples(finite, finite, finite).filter(lambda row: max(map(abs, row)) > 4))
    def check(row):
        X, y = linear(400)
        X[0] = row
        assert loss(GMMClassifier(**params).fit(X, y), *test) < clean + 0.025

    check()


def test_a_bad_cell_outside_the_sample_is_set_aside_and_named(linear, sized):
    X, y = linear(10_000)
    X[7001, 1] = 9999999
    model = sized(GMMClassifier(1), search_rows=500).fit(X, y)
    assert loss(model, *linear(5000, seed=1)) < 0.515
    assert model.set_aside_.to_numpy().tolist() == [[7001, "x1", 9999999]]


@pytest.mark.parametrize("fault", [100, -100])
def test_far_rows_that_are_a_class_are_kept(linear, fault):
    X, y = linear(2010)
    X[:10, 0], y[:10] = X[:10, 0] + fault, 2
    model = GMMClassifier().fit(X, y)
    assert model.set_aside_.empty
    assert model.predict_proba(linear(50, seed=1)[0] + [fault, 0, 0])[:, 2].min() > 0.8


def test_a_code_at_predict_is_unknown_but_atypical(linear):
    model = GMMClassifier().fit(*linear(600, 4))
    far, blank = linear(20, 4, seed=1)[0], linear(20, 4, seed=1)[0]
    far[:, 3], blank[:, 3] = -9999999, np.nan
    assert_array_equal(model.predict_proba(far), model.predict_proba(blank))
    assert model.typicality(far).max() < 0.01
    assert model.score_samples(far).max() < -50
    assert_array_equal(model.impute(far), far)
    assert model.set_aside(far)["row"].tolist() == list(range(20))


@pytest.mark.parametrize("trend", [0, 0.5])
@pytest.mark.parametrize("as_date", [False, True])
def test_later_rows_are_no_worse_than_at_the_last_date(linear, trend, as_date):
    r = np.random.default_rng(0)
    (X, _), (X_test, y_test) = linear(1200), linear(2000, seed=1)
    years = r.integers(2009, 2013, 1200)
    y = r.logistic(size=1200) < X.sum(axis=1) + trend * (years - 2012)

    def dated(X, years):
        when = (
            pd.to_datetime(pd.Series(years, range(len(X))).astype(str), format="%Y")
            if as_date
            else years
        )
        return pd.DataFrame(X, columns=list("abc")).assign(when=when)

    model = GMMClassifier().fit(dated(X, years), y)
    last, *later = (loss(model, dated(X_test, year), y_test == 1) for year in (2012, 2013, 2026))
    assert max(later) < min(last + 0.003, 0.53)


def test_a_new_level_takes_no_evidence_from_blanks(linear):
    X, y = linear(800)
    r = np.random.default_rng(0)
    branch = np.where((y == 1) & (r.random(800) < 0.5), None, r.choice(list("NSEW"), 800))
    frame = pd.DataFrame(X, columns=list("abc")).assign(branch=branch)
    model = GMMClassifier().fit(frame, y)
    with pytest.warns(UserWarning, match="800 rows have a level not seen"):
        new = model.predict_proba(frame.assign(branch="X"))[:, 1]
    assert new.mean() == pytest.approx(y.mean(), abs=0.06)
    assert model.predict_proba(frame.assign(branch=None))[:, 1].mean() > 0.85
    assert model.typicality(frame.assign(branch="X")).max() < 0.01
    assert_allclose(model.predict_proba(frame[:1].mask(frame[:1].notna()))[0], model.priors_)


@settings(max_examples=6)
@given(seeds, st.sampled_from([1, 3]), st.sampled_from([0, 1, 2000]), st.sampled_from([3, 5]))
def test_no_weights_or_copies_give_noise_any_skill(questionnaire, seed, copies, scale, questions):
    X, y = questionnaire(600, seed, questions)
    weights = np.ceil(scale * np.random.default_rng(seed).lognormal(0, 0.4, 600)).clip(1)
    index = np.repeat(range(600), copies)
    model = GMMClassifier().fit(X.iloc[index], y[index], weights[index])
    p = model.predict_proba(questionnaire(1000, seed + 1, questions)[0])[:, 1]
    assert -np.mean(np.log(p) / 3 + np.log(1 - p) * 2 / 3) < 0.655  # the best is 0.637


def test_a_table_of_counts_gives_each_cells_own_rate():
    cells = pd.MultiIndex.from_product([list("abcd"), list("xyz")], names=["u", "v"]).to_frame(
        False
    )
    r = np.random.default_rng(0)
    rates, sizes = r.uniform(0.1, 0.9, 12), r.integers(300, 900, 12)
    counts = np.round(np.r_[(1 - rates) * sizes, rates * sizes])
    model = GMMClassifier().fit(pd.concat([cells] * 2), np.repeat([0, 1], 12), counts)
    assert_allclose(model.predict_proba(cells)[:, 1], rates, atol=0.02)


def test_copies_with_slips_do_as_well_as_with_groups(linear):
    X, y = linear(500, 6)
    slips = np.random.default_rng(0).random(2000) < 0.04
    model = GMMClassifier().fit(X.repeat(4, axis=0), y.repeat(4) ^ slips)
    assert loss(model, *linear(5000, 6, seed=1)) < 0.53


def test_the_mean_probability_is_the_observed_rate():
    """Columns that repeat each other make naive Bayes too sure, and more so of the rare class."""
    r = np.random.default_rng(0)
    y = r.random(6000) < 0.15
    X = r.exponential(1 + 2 * y)[:, None] + 0.2 * r.normal(size=(6000, 5))
    model = GMMClassifier(1, "diag", shrinkage=1, warp=False, tail_df=None).fit(X, y)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.003)


@pytest.mark.parametrize("rare", range(3))
def test_a_class_of_one_row_beats_the_base_rate(whole, rare):
    X, y = whole("iris")
    y = pd.Series(pd.factorize(y)[0])
    kept = y.groupby(y).cumcount() < np.where(y == rare, 1, 30)
    test = y.groupby(y).cumcount() >= 30
    assert loss(GMMClassifier().fit(X[kept], y[kept]), X[test], y[test]) < 1.7  # against 1.84


@pytest.mark.parametrize("weight", [2, 50])
def test_an_outlying_row_with_copies_is_not_stored(clusters, weight):
    X, y = clusters(300)
    X[:4] *= 2.5
    model = GMMClassifier().fit(X, y, np.where(np.arange(300) < 4, weight, 1))._model
    for member in (*model.average.members, model.density):
        if hasattr(member.mixture, "means"):
            means = member.encoder.invert(member.mixture.means)
            assert np.abs(means[:, None] - X[:4]).max(axis=2).min() > 0.01


def test_a_final_fit_that_breaks_its_promise_is_not_shipped(linear, monkeypatch):
    sound = Generative.fit

    def broken(self, data):
        fit = sound(self, data)
        return (
            replace(fit, mixture=replace(fit.mixture, means=-fit.mixture.means))
            if data.final
            else fit
        )

    monkeypatch.setattr(Generative, "fit", broken)
    assert loss(GMMClassifier(1, shrinkage=1).fit(*linear(600)), *linear(3000, seed=1)) < 0.53


def test_a_column_of_levels_may_be_blank_in_all_of_a_folds_rows():
    shares = np.array([0.25, 0.75])
    prior = level_prior(np.zeros((2, 2)), shares, np.zeros(2, int))
    assert prior / prior.sum() == pytest.approx(shares)
