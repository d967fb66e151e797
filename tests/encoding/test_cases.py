"""When equal rows are separate cases, and how cases are dealt to folds."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale as standardised

from gmmclf import GMMClassifier
from gmmclf.encoding.cases import find_cases
from gmmclf.encoding.folds import NEVER_HELD_OUT, deal_folds, fold
from gmmclf.scoring.rows import Rows

seeds = st.integers(0, 10**6)


@pytest.mark.parametrize("strength", [0.3, 1.0])
def test_different_cases_with_coarse_columns_are_separate(strength):
    r = np.random.default_rng(0)
    X = r.poisson([0.3, 1, 2, 1, 0.2, 3], (16_000, 6))
    y = (r.logistic(size=16_000) < strength * (X[:, 0] + X[:, 1] - X[:, 2] / 2) - 2).astype(int)
    cases = find_cases(X, y)
    assert cases.separate
    assert len(np.unique(cases.units)) == 16_000 > 4 * len(np.unique(cases.cells))


@given(seeds, st.sampled_from([2, 3, 10, "uneven"]), st.sampled_from([4, 5, 7]))
def test_copies_in_a_coarse_table_share_a_unit(questionnaire, seed, copies, questions):
    X, y = questionnaire(1000, seed, questions)
    r = np.random.default_rng(seed)
    index = np.repeat(range(1000), r.integers(1, 6, 1000) if copies == "uneven" else copies)
    cases = find_cases(X.iloc[index], y[index])
    assert pd.Series(cases.units).groupby(index).nunique().max() == 1
    assert cases.counts.sum() < 1200


@pytest.mark.parametrize("copies", [4, 100])
def test_copies_with_slips_in_their_labels_are_copies(linear, copies):
    X, y = linear(500, 6)
    slips = np.random.default_rng(0).random(500 * copies) < 0.04
    cases = find_cases(X.repeat(copies, axis=0), y.repeat(copies) ^ slips)
    assert not cases.separate
    assert cases.counts.sum() == pytest.approx(500)


@pytest.mark.parametrize(("own_effect", "cases_held"), [(0, 5000), (3, 100)])
def test_rows_that_share_fine_measurements_count_by_how_their_labels_agree(own_effect, cases_held):
    r = np.random.default_rng(0)
    X = r.normal(size=(100, 3)).repeat(50, axis=0)
    y = r.logistic(size=5000) < X[:, 0] / 2 + own_effect * r.normal(size=100).repeat(50)
    cases = find_cases(X, y.astype(int))
    assert len(np.unique(cases.units)) == cases_held
    assert cases.counts.sum() == pytest.approx(cases_held, rel=0.2)


def test_heavy_soft_labels_on_fine_measurements_add_no_cases(linear):
    X, _ = linear(500, 3)
    weights = 1000 * expit(np.outer(X.sum(axis=1), [-1, 1])).ravel()
    cases = find_cases(X.repeat(2, axis=0), np.tile([0, 1], 500), weights)
    assert cases.counts.sum() == pytest.approx(500)


@given(seeds, st.sampled_from([1e-3, 1, 2000]), st.sampled_from([2, 3, 5]))
def test_survey_weights_add_no_cases(questionnaire, seed, scale, questions):
    X, y = questionnaire(1000, seed, questions)
    weights = scale * np.random.default_rng(seed).lognormal(0, 0.5, 1000)
    assert find_cases(X, y, np.ceil(weights) if scale > 1 else weights).counts.sum() < 1001


def test_a_table_of_counts_may_have_several_small_cells_of_one_class():
    cells, labels = np.array([[0.0], [0], [1], [1], [2], [3], [5]]), np.array([0, 1, 0, 1, 1, 1, 1])
    assert find_cases(cells, labels, np.array([700.0, 90, 60, 200, 20, 3, 1])).counts.sum() == 1074


def test_a_table_of_counts_is_its_rows_written_out():
    cells, labels = np.repeat(np.arange(12.0), 2)[:, None], np.tile([0, 1], 12)
    counts = np.random.default_rng(0).integers(1, 90, 24)
    short = fold(Rows.of(cells, weights=counts, labels=labels), None, 0)
    long = fold(Rows.of(cells.repeat(counts, axis=0), labels=labels.repeat(counts)), None, 0)
    assert short.cases.sum() == pytest.approx(counts.sum())
    assert_allclose(short.rows.weights, long.rows.weights)
    assert_array_equal(short.folds, long.folds)


def with_cell_effects(shape, n, spread, skew=0.0, seed=0):
    """X, y and the true chances, where every cell of a grid has log-odds of its own."""
    r = np.random.default_rng(seed)
    odds = [r.lognormal(0, skew, size) for size in shape]
    X = np.column_stack([r.choice(len(it), n, p=it / it.sum()) for it in odds])
    chances = expit(r.normal(0, spread, shape)[tuple(X.T)])
    return X, (r.random(n) < chances).astype(int), chances


@pytest.mark.parametrize(
    ("rows", "spread", "separate"), [(500, 0.3, True), (500, 2.5, False), (2000, 2.5, True)]
)
def test_strong_effects_pass_for_copies_until_the_cells_fill_their_grid(rows, spread, separate):
    X, y, _ = with_cell_effects((4, 4, 4, 4), rows, spread)
    assert find_cases(X.astype(float), y).separate == separate


@pytest.mark.parametrize("skew", [0.0, 0.6])
@pytest.mark.parametrize(
    ("shape", "spread"), [((12,), 100), ((60,), 100), ((150,), 2), ((8, 8), 2)], ids=str
)
def test_the_effects_of_a_filled_grid_s_cells_are_learnt(shape, spread, skew):
    X, y, chances = with_cell_effects(shape, 5000, spread, skew)
    X = pd.DataFrame(X).astype("category")
    model = GMMClassifier().fit(X[:3000], y[:3000])
    found = model.scorer().predict_proba(X[3000:])
    assert log_loss(y[3000:], found) < log_loss(y[3000:], chances[3000:]) + 0.08


def with_regions(X):
    return pd.DataFrame(np.hstack([X, X // 2])).astype("category")


def as_dummies(X):
    return pd.get_dummies(pd.DataFrame(X).astype("category"), dtype=float)


def as_scaled_dummies_but_the_first(X):
    dummies = pd.get_dummies(pd.DataFrame(X).astype("category"), drop_first=True)
    return standardised(np.array(dummies, float))


@pytest.mark.parametrize("spell", [with_regions, as_dummies, as_scaled_dummies_but_the_first])
@pytest.mark.parametrize("shape", [(60,), (10, 8)], ids=str)
def test_a_grid_is_filled_however_its_variables_are_spelt(shape, spell):
    X, y, chances = with_cell_effects(shape, 5000, 2)
    plain, X = find_cases(X, y), spell(X)
    assert find_cases(X, y).counts.sum() == pytest.approx(plain.counts.sum())
    found = GMMClassifier().fit(X[:3000], y[:3000]).predict_proba(X[3000:])
    assert log_loss(y[3000:], found) < log_loss(y[3000:], chances[3000:]) + 0.04


@pytest.mark.parametrize(("traits", "slips"), [(1, 0.0), (1, 0.03), (6, 0.2)])
def test_an_identifier_does_not_turn_a_subject_s_copies_into_cases(traits, slips):
    r = np.random.default_rng(0)
    X = np.column_stack([np.arange(200), r.integers(3, size=(200, traits))]).astype(float)
    index = r.integers(200, size=2000)
    y = r.integers(2, size=200)[index] ^ (r.random(2000) < slips)
    assert not find_cases(X[index], y).separate


@pytest.mark.parametrize("shape", [(50,), (8, 8)], ids=str)
def test_copies_in_a_filled_grid_are_not_counted_as_cases(shape):
    X, y, _ = with_cell_effects(shape, 400, 2)
    index = np.repeat(range(400), np.random.default_rng(0).integers(1, 12, 400))
    assert find_cases(X[index].astype(float), y[index]).counts.sum() < 600


def mostly_zeros(n, share, seed=0):
    """Two amounts that are each present in that share of the rows."""
    r = np.random.default_rng(seed)
    return r.lognormal(5, 1.5, (n, 2)) * (r.random((n, 2)) < share), r


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("rate", [0.0, 0.2])
def test_the_rows_that_are_all_zeros_are_separate_cases(rate, copies):
    X, r = mostly_zeros(2000, 0.06)
    y = (r.random(2000) < np.where(X.any(axis=1), 0.6, rate)).astype(int)
    cases = find_cases(X.repeat(copies, axis=0), y.repeat(copies))
    assert cases.counts.sum() == pytest.approx(2000)
    assert_array_equal(np.bincount(cases.units), np.full(2000, copies))


def test_a_table_of_mostly_zeros_is_learnt():
    X, r = mostly_zeros(4000, 0.06)
    chances = softmax((X > 0) @ [[3, 0, -3], [0, -3, 3]] + [0, 1, 0], axis=1)
    y = r.multinomial(1, chances).argmax(axis=1)
    found = GMMClassifier().fit(X[:2000], y[:2000]).scorer().predict_proba(X[2000:])
    assert log_loss(y[2000:], found) < log_loss(y[2000:], chances[2000:]) + 0.015


def test_one_row_that_was_copied_many_times_is_one_case(linear):
    X, y = linear(300, 3)
    index = np.r_[:300, [0] * 200]
    assert find_cases(X[index], y[index]).counts.sum() == pytest.approx(300)


def test_duplicates_in_a_complete_design_are_copies():
    X, r = np.indices((4, 4, 4, 4)).reshape(4, -1).T.astype(float), np.random.default_rng(0)
    index = np.repeat(range(256), r.integers(1, 4, 256))
    assert not find_cases(X[index], r.integers(2, size=256)[index]).separate


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_one_measurement_fills_no_grid(form):
    r = np.random.default_rng(0)
    index = np.repeat(range(100), r.integers(3, 9, 100))
    X, y = r.normal(size=(100, 1))[index], r.integers(2, size=100)[index]
    assert not find_cases(form(X), y).separate


@pytest.mark.parametrize("seed", range(12))
def test_repeating_a_coarse_table_adds_no_cases(questionnaire, seed):
    X, y = questionnaire(600, seed, questions=3)
    once, thrice = find_cases(X, y), find_cases(pd.concat([X] * 3), np.tile(y, 3))
    assert thrice.separate == once.separate
    assert thrice.counts.sum() == pytest.approx(once.counts.sum())
    assert_array_equal(np.bincount(thrice.units), 3 * np.bincount(once.units))


def test_subjects_who_share_a_row_are_one_unit(linear):
    X, y = linear(200)
    X[199], groups = X[0], np.arange(200) // 2
    units = find_cases(X, y, groups=groups).units
    assert len(np.unique(units)) == 99
    assert units[1] == units[198]


@given(seeds, st.integers(2, 5))
def test_folds_are_stratified_and_keep_units_whole(seed, fold_count):
    r = np.random.default_rng(seed)
    labels = r.choice([-1, 0, 1, 2], 100, p=[0.1, 0.6, 0.2, 0.1])
    folds = deal_folds(np.repeat(range(100), 2), labels.repeat(2), fold_count, seed)
    assert_array_equal(folds[::2], folds[1::2])
    assert_array_equal(folds[::2] == NEVER_HELD_OUT, labels < 0)
    for label in range(3):
        assert np.ptp(np.bincount(folds[::2][labels == label], minlength=fold_count)) <= 1


def test_a_class_of_one_case_is_never_held_out(linear):
    X, y = linear(60)
    X[1], y[:2] = X[0], 2
    folded = fold(Rows.of(X, labels=y), None, 0)
    assert_array_equal(folded.folds == NEVER_HELD_OUT, folded.rows.labels == 2)


def test_one_very_common_row_does_not_discount_the_others(linear):
    X, y = linear(300, 3)
    index = np.r_[:300, [0] * 200]
    assert fold(Rows.of(X[index], labels=y[index]), None, 0).rows.weights.sum() > 290
