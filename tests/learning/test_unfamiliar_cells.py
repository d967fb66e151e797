"""Runaway values, codes, and lost or useless columns. Figures are held-out log losses."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

import gmmclf
from gmmclf import GMMClassifier
from gmmclf.learning import views
from gmmclf.learning.widening import added_variances
from gmmclf.scoring.rows import Rows


def loss(model, X, y):
    return log_loss(y, model.predict_proba(X), labels=model.classes_)


def labels(log_odds, seed=0):
    return np.random.default_rng([9, seed]).logistic(size=len(log_odds)) < log_odds


@pytest.fixture(scope="module")
def machines(linear):
    """Faults rise with a temperature of 70, give or take 5."""
    X, y = linear(1500)
    return GMMClassifier().fit(X * [5, 1, 1] + [70, 0, 0], y)


@given(st.integers(0, 2), st.sampled_from([-1, 1]), st.floats(1.5, 1e300), st.floats(-2, 2))
def test_pushing_a_cell_further_past_the_edge_changes_nothing(machines, j, side, factor, other):
    rows = np.full((2, 3), other)
    rows[:, j] = side * 4.5 * np.array([1, np.pi * factor])
    for asked in (machines, machines.scorer()):
        assert_allclose(*asked.predict_proba(rows * [5, 1, 1] + [70, 0, 0]), atol=1e-14)


def test_a_runaway_value_gets_the_edges_answer_and_a_warning(machines):
    with pytest.warns(UserWarning, match="2 rows have a value far outside .* in 'x0'"):
        faults = machines.predict_proba([[80, 0, 0], [160, 0, 0], [170, 0, 0]])[:, 1]
    assert 0.8 < faults[0] < faults[1] == faults[2]
    assert machines.set_aside([[90, 0, 0], [160, 0, 0]]).to_numpy().tolist() == [[1, "x0", 160]]


@pytest.mark.filterwarnings("error")
def test_rows_like_the_training_rows_raise_no_warning(machines, linear):
    assert len(machines.predict(linear(20_000, seed=1)[0] * [5, 1, 1] + [70, 0, 0])) == 20_000


def test_a_customary_code_is_unknown_even_if_training_had_none(machines):
    assert_array_equal(*machines.predict_proba([[-999, 1, 0], [np.nan, 1, 0]]))


def test_an_effect_only_in_the_tail_holds_beyond_it(linear):
    X = linear(6000)[0]
    model = GMMClassifier().fit(X, labels(np.where(X[:, 0] > 2.6, 4, X[:, 1] - 2)))
    assert model.predict_proba([[8, 0, 0]])[0, 1] > 0.6


@pytest.mark.parametrize("seed", range(3))
def test_a_real_group_on_another_scale_is_learnt(seed):
    r = np.random.default_rng(seed)
    size, other, is_large = *r.normal(size=(2, 20_000)), r.random(20_000) < 0.03
    X = np.column_stack([np.exp(size / 2) * np.where(is_large, 2000, 1), other])
    y = labels(np.where(is_large, 3 * size, other - 1))
    model, test = GMMClassifier().fit(X[:10_000], y[:10_000]), np.arange(20_000) >= 10_000
    assert model.set_aside_.empty
    assert loss(model, X[test & is_large], y[test & is_large]) < 0.45  # the best is 0.36


@pytest.mark.parametrize(("count", "least"), [(4, 0.4), (6, 0.55), (12, 0.7)])
def test_a_few_huge_amounts_that_are_all_frauds_are_learnt(linear, count, least):
    X = linear(3000)[0]
    y = labels(X[:, 1] - 1.6)
    X[:count, 0], y[:count] = np.linspace(2000, 9000, count), True
    assert GMMClassifier().fit(X, y).predict_proba([[5000, 0, 0]])[0, 1] > least  # not 0.2


def test_a_lost_column_costs_little_more_than_a_refit_without_it(linear):
    a, b, _ = linear(8000)[0].T
    X, y = np.column_stack([a, 0.99 * a + 0.14 * b]), labels(2.5 * b + 0.8 * a)
    model, refit = (GMMClassifier().fit(own[:3000], y[:3000]) for own in (X, X[:, :1]))
    lost = loss(model, X[3000:] * [1, np.nan], y[3000:])
    assert lost < loss(refit, X[3000:, :1], y[3000:]) + 0.02


@pytest.mark.parametrize("params", [{}, {"binning": True}], ids=str)
def test_members_that_lean_on_a_lost_column_are_not_trusted(split, params, tmp_path):
    X, y, test, truth = split("records/diamonds")
    model, lost = GMMClassifier(**params).fit(X, y), test.assign(x=np.nan)
    assert loss(model, lost, truth) < (1.1 if params else 0.85)  # the base rate has 1.38
    model.save(tmp_path / "model")
    expected = model.predict_proba(lost)
    assert_allclose(gmmclf.load_scorer(tmp_path / "model").predict_proba(lost), expected, atol=1e-9)
    assert_allclose(model.responsibilities(lost) @ model.class_table_, expected, atol=1e-12)


@pytest.mark.parametrize(("blanks", "low", "high"), [(2, 0.03, 0.08), (12, 0.5, 1)])
def test_blanks_are_evidence_only_once_there_are_enough(linear, blanks, low, high):
    X = linear(3000)[0]
    y = labels(X[:, 0] - 3.4)
    X[np.flatnonzero(y)[:blanks], 2] = np.nan
    later = linear(1000, seed=1)[0] * [1, 1, np.nan]
    assert low < GMMClassifier().fit(X, y).predict_proba(later)[:, 1].mean() < high


@pytest.mark.parametrize("useless", [3, 140, 160, 600])
def test_useless_columns_are_left_out_at_any_width(linear, useless):
    X = linear(2300, 1 + useless)[0]
    y = labels(np.where(np.abs(X[:, 0]) < 0.6, 3, -3))
    model = GMMClassifier().fit(X[:300], y[:300])
    assert loss(model, X[300:], y[300:]) < 0.33
    assert_allclose(model.scorer().predict_proba(X[:9]), model.predict_proba(X[:9]), atol=1e-9)


def test_columns_that_matter_only_together_are_kept(linear):
    X = linear(2400, 60)[0]
    y = labels(4 * X[:, 1] + X[:, 0])
    X[:, 1] = X[:, 2] + 0.1 * X[:, 1]
    assert loss(GMMClassifier().fit(X[:400], y[:400]), X[400:], y[400:]) < 0.36  # or else 0.59


def test_a_checkerboard_is_found_although_no_column_tells_by_itself():
    X = np.random.default_rng(0).uniform(0, 4, (4000, 3))
    y = labels(np.where(X[:, :2].astype(int).sum(axis=1) % 2, 3, -3))
    assert loss(GMMClassifier().fit(X[:2500], y[:2500]), X[2500:], y[2500:]) < 0.45


def test_four_rows_a_class_beat_the_base_rate():
    table = pd.read_csv(Path(__file__).parents[2] / "data" / "clusters" / "crabs.csv.gz")
    X, y, losses = table.drop(columns="target"), table["target"], []
    for seed in range(8):
        few = table.groupby("target").sample(4, random_state=seed).index
        losses.append(loss(GMMClassifier().fit(X.loc[few], y[few]), X.drop(few), y.drop(few)))
    assert max(losses) < np.log(4), losses


@pytest.mark.parametrize("declared", [False, True])
def test_a_code_stands_outside_a_monotonic_order(declared):
    r, code = np.random.default_rng(0), 900 if declared else 9999
    score, no_file = r.normal(650, 60, 4000).round().clip(300, 850), r.random(4000) < 0.1
    y = labels(np.where(no_file, 0.66, (560 - score) / 45))
    codes = {"score": code} if declared else None
    model = GMMClassifier(monotonic_cst={"score": -1}, special_codes=codes)
    model.fit(pd.DataFrame({"score": np.where(no_file, code, score)}), y)
    risks = model.predict_proba(pd.DataFrame({"score": [code, *range(300, 899)]}))[:, 1]
    assert risks[0] == pytest.approx(expit(0.66), abs=0.06)
    assert np.diff(risks[1:]).max() <= 1e-12
    assert risks[-140] < 0.03


@pytest.mark.parametrize("make", [GMMClassifier, GMMClassifier.textbook])
def test_declared_codes_near_the_data_get_effects_of_their_own(linear, make, tmp_path):
    X, state = linear(3000)[0], np.random.default_rng(0).choice(3, 3000, p=[0.8, 0.1, 0.1])
    y = labels(np.choose(state, [X[:, 0], 2, -2]))
    X[:, 0] = np.choose(state, [(5 * X[:, 0] + 20).round().clip(0), -7, -8])
    make(special_codes={0: [-7, -8]}).fit(X, y).save(tmp_path / "model")
    model = gmmclf.load(tmp_path / "model")
    assert model.special_codes_ == {"x0": (-8, -7)}
    assert_allclose(model.predict_proba([[-7, 0, 0], [-8, 0, 0]])[:, 1], expit([2, -2]), atol=0.07)


def test_a_code_of_one_column_counts_in_the_others_unless_it_is_among_their_values(linear):
    X, y = linear(1000)
    X = X * [1, 150, 100] + [0, 700, -100]
    X[np.arange(120), np.arange(120) % 3] = -200
    assert GMMClassifier(1).fit(X, y).special_codes_ == {"x0": (-200,), "x1": (-200,)}


@pytest.mark.parametrize(("wide_columns", "is_code"), [(1, True), (2, False)])
def test_zero_is_an_amount_where_most_sparse_columns_would_only_borrow_it(wide_columns, is_code):
    r = np.random.default_rng(0)
    dense, narrow = r.uniform(100, 110, (2, 1000))
    X = np.column_stack([dense, narrow, r.uniform(1, 10, (1000, wide_columns))])
    X *= r.random(X.shape) < [0.9, *[0.3] * (1 + wide_columns)]
    coded = GMMClassifier(1).fit(X, labels(X[:, 2] - 2)).special_codes_
    assert list(coded) == (["x0", "x1", "x2"] if is_code else ["x0"])


@pytest.mark.parametrize(
    ("codes", "message"),
    [
        ([9], "a dict"),
        ({"c": 9}, "does not have"),
        ({"a": "9"}, "finite numbers"),
        ({"a": [np.nan]}, "finite numbers"),
        ({"b": 9}, "have levels"),
    ],
)
def test_wrong_codes_are_named(codes, message):
    with pytest.raises(ValueError, match=message):
        GMMClassifier(special_codes=codes).fit(pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}), [0, 1])


@pytest.mark.parametrize(("folds", "columns"), [(2, [0, 1, 2]), (3, [0, 1, 2, 7])])
def test_a_column_reaches_a_narrowed_member_only_if_most_folds_judged_it(
    linear, monkeypatch, folds, columns
):
    # The screening of all rows comes first, and then that of each of the five folds.
    answers = iter([[0, 1, 2, 7]] * (1 + folds) + [[0, 1, 2]] * (5 - folds))
    monkeypatch.setattr(views, "telling_columns", lambda rows: np.array(next(answers)))
    model = GMMClassifier(binning=False, n_jobs=1).fit(*linear(500, 12))
    assert {tuple(it.encoder.columns) for it in model._model.average.members} == {tuple(columns)}


def test_a_sharp_interaction_is_found_among_many_useless_columns():
    r = np.random.default_rng(0)
    X = r.normal(size=(6000, 20))
    y = r.logistic(size=6000) < 3 * np.sign(X[:, 0] * X[:, 1]) + X[:, 2]
    model = GMMClassifier().fit(X[:3000], y[:3000])
    assert log_loss(y[3000:], model.predict_proba(X[3000:])) < 0.33  # the third alone gives 0.68


def test_no_gaussian_member_keeps_useless_columns_that_gain_nothing(linear):
    results = GMMClassifier().fit(*linear(1000, 8)).search_results_.query("kind == 'gaussian'")
    assert results["all_columns"].any()
    assert not results.query("weight > 0")["all_columns"].any()


@pytest.mark.parametrize("seed", [11, 16, 31])  # in these the year seems to help a little
def test_a_useless_year_costs_nothing_later_where_errors_are_too_few_to_judge_it(
    whole, split, seed
):
    X, y = whole("penguins")
    is_known = X.index.isin(split("penguins")[0].index.intersection(split("penguins", 1)[0].index))
    years = np.random.default_rng(seed).integers(2019, 2022, is_known.sum())
    model = GMMClassifier().fit(X[is_known].assign(filed=years), y[is_known])
    assert loss(model, X[~is_known].assign(filed=2026), y[~is_known]) < 0.01


def test_columns_that_clearly_harm_gaussians_are_kept_only_by_binned_members(split):
    X, y, _, _ = split("phoneme")
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(len(X), 3)), X.index, [*"abc"])
    results = GMMClassifier().fit(X.join(noise)[::2], y[::2]).search_results_
    keeps_all = results.groupby("kind")["all_columns"].all()
    assert keeps_all["binned"]
    assert not keeps_all["projected"]


@pytest.mark.parametrize("share", [0.05, 0.4])
def test_a_column_on_two_scales_is_imputed_and_sampled_within_its_range(share):
    r = np.random.default_rng(0)
    X = r.normal(size=(1000, 3)) + np.outer(r.random(1000) < share, [3000, 0, 0])
    model = GMMClassifier(1, warp=True).fit(X, X[:, 1] > 0)
    guesses = model.impute(X * [np.nan, 1, 1])[:, 0]
    assert 0.1 * X[:, 0].mean() < guesses.mean() < 1.5 * X[:, 0].mean()
    assert np.abs(model.sample(2000)[0][:, 0]).max() <= X[:, 0].max()


def test_a_typing_error_does_not_spread_to_the_imputed_cells():
    X = np.random.default_rng(0).multivariate_normal([5, 5, 5], np.eye(3) + 3, 1000)
    model = GMMClassifier(1).fit(X, X[:, 2] > 5)
    typed, blank = model.impute([[np.nan, 6000, 6], [np.nan, np.nan, 6]])
    assert (typed[0], typed[1]) == (pytest.approx(blank[0]), 6000)


@pytest.fixture(scope="module")
def idle_at_zero():
    """A motor draws exactly 0 when idle, which is safe, and 100 to 110 when running."""
    r = np.random.default_rng(0)
    running = r.random(2000) < 0.7
    X = np.column_stack([running * r.uniform(100, 110, 2000), r.normal(size=2000)])
    return GMMClassifier().fit(X, labels(np.where(running, 2, -3)))


def test_a_value_beside_a_code_gets_the_codes_answer(idle_at_zero, tmp_path):
    assert idle_at_zero.special_codes_ == {"x0": (0.0,)}
    idle_at_zero.save(tmp_path / "model.gmm")
    rows = np.array([[0, 0], [0.02, 0], [-0.3, 0], [0.95, 0]])
    for model in (idle_at_zero, gmmclf.load_scorer(tmp_path / "model.gmm")):
        risks = model.predict_proba(rows)[:, 1]
        assert risks[0] < 0.1
        assert_allclose(risks, risks[0])


def test_a_value_further_from_a_code_is_far(idle_at_zero):
    with pytest.warns(UserWarning, match="far"):
        assert (idle_at_zero.predict_proba([[1.05, 0], [-1.05, 0]])[:, 1] > 0.7).all()
    assert idle_at_zero.typicality([[1.05, 0]]) < 0.01


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.95, 0.05), (0.3, 0.3, 0.4)])
def test_a_target_encoder_before_the_model_costs_nothing(shares):
    r = np.random.default_rng(0)
    X = np.column_stack([r.choice(len(shares), 4000, p=shares) for _ in range(3)])
    y = labels(np.where(X == 1, 1.5, -0.5).sum(axis=1))
    pipeline = make_pipeline(TargetEncoder(cv=StratifiedKFold()), GMMClassifier()).fit(
        X[:2000], y[:2000]
    )
    plain = GMMClassifier().fit(X[:2000], y[:2000])
    assert loss(pipeline, X[2000:], y[2000:]) < loss(plain, X[2000:], y[2000:]) + 0.02


@pytest.mark.parametrize("make", [GMMClassifier, GMMClassifier.textbook])
@pytest.mark.parametrize("codes", [[0], [0, 12]])
def test_special_codes_may_leave_a_column_with_one_value_or_none(make, codes, tmp_path):
    r = np.random.default_rng(0)
    y = r.integers(2, size=300)
    X = pd.DataFrame({"term": 12.0 * (y ^ (r.random(300) < 0.1)), "noise": r.normal(size=300)})
    make(special_codes={"term": codes}).fit(X, y).save(tmp_path / "model.gmm")
    assert gmmclf.load(tmp_path / "model.gmm").score(X, y) > 0.85


def two_groups(n, seed):
    r = np.random.default_rng(seed)
    y = r.integers(2, size=n)
    return r.normal(size=(n, 4)) + np.outer(y, [2, 1, 1, 0]), y, r


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("noise", [0, 0.001, 0.09, 0.11])
def test_a_second_sensor_that_drifts_a_little_changes_little(noise, seed):
    X, y, r = two_groups(3000, seed)
    X = np.column_stack([X, X[:, 0] + noise * r.normal(size=len(X))])
    model, drifted = GMMClassifier().fit(X[:1000], y[:1000]), X[1000:] + np.array([0, 0, 0, 0, 0.3])
    assert loss(model, drifted, y[1000:]) < 1.1 * loss(model, X[1000:], y[1000:])
    if noise < 0.01:  # the rows still stand out
        assert np.mean(model.typicality(drifted) < 0.01) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_columns_that_training_had_in_few_rows_decide_little(seed):
    X, y, r = two_groups(2500, seed)
    late = r.normal(size=(len(X), 4))
    late[:500][r.random((500, 4)) > 0.01] = np.nan
    X, lone = np.hstack([X, late]), GMMClassifier(max_members=1, binning=False)
    plain = loss(lone.fit(X[:500, :4], y[:500]), X[500:, :4], y[500:])
    assert loss(lone.fit(X[:500], y[:500]), X[500:], y[500:]) < 1.15 * plain


@pytest.mark.parametrize(
    "params",
    [{}, {"max_members": 1}, {"covariance_type": "low_rank"}, {"mixture": "shared"}],
    ids=str,
)
@pytest.mark.parametrize("spread", [0, 1], ids=["flag", "amount"])
def test_a_few_cells_off_a_columns_usual_value_do_not_outweigh_the_other_columns(spread, params):
    X, y, r = two_groups(1200, 0)
    fees = r.lognormal(3, spread, len(X))
    # All four are in one class, as happens by chance one time in eight.
    rare = np.where(np.isin(np.arange(200), np.flatnonzero(y)[:4]), fees[:200], 0)
    model = GMMClassifier(**params).fit(np.column_stack([X[:200], rare]), y[:200])
    without, charged = (np.column_stack([X, it])[200:] for it in (0 * fees, fees))
    assert loss(model, charged, y[200:]) < 1.4 * loss(model, without, y[200:])


@pytest.mark.parametrize(("flagged", "least"), [(5, 0.7), (40, 0.97)])
def test_a_rare_flag_says_more_the_more_rows_had_it(flagged, least):
    X, y, _ = two_groups(1000, 0)
    flag = np.isin(np.arange(1000), np.flatnonzero(y)[:flagged])
    model = GMMClassifier(binning=False).fit(np.column_stack([X[:, 3], flag]), y)
    assert least < model.predict_proba([[0, 1]])[0, 1]


def test_widening_grows_from_nothing_once_one_value_has_half_a_column():
    amounts = np.random.default_rng(0).lognormal(size=(200, 1))
    columns = np.where(np.arange(200)[:, None] < [0, 98, 102, 190], 0, amounts)
    none, under, over, most = added_variances(Rows.of(columns / columns.std(axis=0)), 2)
    assert none == under == 0 < over < 0.02
    assert most > 3


def test_a_column_of_whole_codes_is_imputed_and_sampled_as_codes():
    r = np.random.default_rng(0)
    codes, risks = 100 + 7 * np.arange(40), np.tile([0.1, 0.9], 20)
    own = r.integers(40, size=3000)
    X = pd.DataFrame({"branch": codes[own], "size": r.normal(size=3000)})
    model = GMMClassifier().fit(X, r.random(3000) < risks[own])
    drawn, is_bad = model.sample(2000)
    assert set(drawn["branch"]) == set(codes)
    assert is_bad[drawn["branch"].isin(codes[1::2])].mean() == pytest.approx(0.9, abs=0.05)
    filled = model.impute(pd.DataFrame({"branch": [np.nan, 101.5], "size": [0, np.nan]}))
    assert filled["branch"][0] in codes
    assert filled["branch"][1] == 101.5
