"""`drift`: silent on an unchanged population, and loud on real shifts."""

import copy
import warnings
import zipfile
from functools import cache
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.special import expit

from gmmclf import GMMClassifier, load

FIXTURES = Path(__file__).parents[1] / "storage" / "fixtures"


def applicants(n, seed, branches=300):
    """Numbers, a spike at zero, a special code, blanks, and few and many levels."""
    r = np.random.default_rng(seed)
    score, debt = r.normal(size=(2, n))
    X = pd.DataFrame(
        {
            "score": score,
            "twin": 0.9 * score + 0.44 * r.normal(size=n),
            "debt": np.where(r.random(n) < 0.1, np.nan, np.exp(debt)),
            "marks": r.poisson(0.2, n),
            "months": np.where(r.random(n) < 0.08, -999, r.integers(0, 60, n)),
            "home": r.choice(["own", "rent", "other"], n, p=[0.6, 0.37, 0.03]),
            "branch": pd.Categorical(r.zipf(1.2, n) % branches),
        }
    )
    return X, (r.random(n) < expit(debt - 1.5 * score - 1)).astype(int)


def quick():
    return GMMClassifier(1, "full", max_members=1, binning=False)


@cache
def fitted(n):
    return quick().fit(*applicants(n, 0))


def alarms(table):
    overall = [name for name in ("score", "atypical") if table.attrs[name]["alarm"]]
    assert table.attrs["alarm"] == bool(overall or table["alarm"].any())
    return [*table.index[table["alarm"]], *(f"({name})" for name in overall)]


@pytest.mark.parametrize("trained", [60, 3000])
@pytest.mark.parametrize("n", [1, 12, 100, 4000])
def test_an_unchanged_population_raises_no_alarm(trained, n):
    for seed in range(1, 4 if n > 100 else 8):
        assert alarms(fitted(trained).drift(applicants(n, seed)[0])) == []


def test_an_unchanged_population_raises_no_alarm_under_the_defaults():
    assert alarms(GMMClassifier().fit(*applicants(400, 0)).drift(applicants(3000, 1)[0])) == []


def test_many_columns_raise_no_alarm_by_their_number():
    r = np.random.default_rng(0)
    model = GMMClassifier(1, "diag", max_members=1).fit(r.normal(size=(80, 150)), np.arange(80) % 2)
    assert not any(model.drift(r.normal(size=(60, 150))).attrs["alarm"] for _ in range(5))


def test_the_index_is_the_usual_one_over_deciles():
    old, new = applicants(3000, 0)[0], applicants(3000, 1)[0]
    new["score"] += 0.5
    cuts = [-np.inf, *old["score"].quantile(np.arange(1, 10) / 10), np.inf]
    shares = np.histogram(new["score"], cuts)[0] / 3000
    usual = (shares - 0.1) @ np.log(shares / 0.1)
    found = fitted(3000).drift(new).loc["score"]
    assert found["raw_psi"] == pytest.approx(usual, rel=0.05)
    assert found["raw_psi"] - found["psi"] == pytest.approx(9 * 2 / 3000, rel=0.15)


@pytest.mark.parametrize(
    ("column", "change", "measure", "share"),
    [
        ("debt", lambda values, some: values * 2, None, None),
        ("marks", lambda values, some: values + 3 * some, None, None),
        ("months", lambda values, some: values.replace(-999, 30).mask(some, -999), None, None),
        ("branch", lambda values, some: values.astype(int) // 2, None, None),
        ("twin", lambda values, some: values.mask(some), "blank", 0.25),
        ("home", lambda values, some: values.mask(some, "boat"), "new_levels", 0.25),
        ("twin", lambda values, some: values.mask(some, 9999999), "out_of_range", 0.25),
    ],
)
def test_a_shift_is_caught_in_its_own_column(column, change, measure, share):
    X, _ = applicants(1000, 1)
    X[column] = change(X[column], np.arange(1000) % 4 == 0)
    table = fitted(3000).drift(X)
    assert list(table.index[table["alarm"]]) == [column]
    assert table["psi"].idxmax() == column
    if measure:
        assert table.loc[column, measure] == pytest.approx(share, abs=0.003)


def test_columns_that_part_company_show_as_atypical_rows():
    X, _ = applicants(1000, 1)
    table = fitted(3000).drift(X.assign(twin=-X["twin"]))
    assert "(atypical)" in alarms(table)
    assert not table["alarm"].any()


@pytest.mark.parametrize("classes", [2, 3])
def test_small_shifts_that_add_up_show_in_the_score(classes):
    r = np.random.default_rng(0)
    X = r.normal(size=(4000, 12))
    y = np.digitize(X.sum(axis=1) + r.normal(size=4000), [-1.5, 1.5][: classes - 1])
    assert alarms(quick().fit(X[:2000], y[:2000]).drift(X[2000:] + 0.2)) == ["(score)"]


def test_time_passing_is_no_alarm_but_lost_dates_are():
    X, y = applicants(2000, 0)
    X["day"] = pd.date_range("2020-01-01", periods=2000, freq="12h")
    model = quick().fit(X[:1000], y[:1000])
    table = model.drift(X[1000:])
    assert alarms(table) == []
    assert table.loc["day", "out_of_range"] > 0.9
    assert alarms(model.drift(X[1000:].assign(day=X["day"][1000]))) == []
    assert alarms(model.drift(X[1000:].assign(day=X["day"].where(X.index % 3 > 0)))) == ["day"]


def test_weights_describe_the_population():
    X, y = applicants(6000, 0)
    kept = (y == 1) | (np.arange(6000) % 5 == 0)
    weights = np.where(y == 1, 1, 5)[kept]
    assert alarms(quick().fit(X[kept], y[kept], weights).drift(applicants(2000, 1)[0])) == []
    assert "score" in alarms(fitted(3000).drift(X[kept]))
    assert alarms(fitted(3000).drift(X[kept], weights)) == []


def test_priors_recalibration_and_saving_leave_the_comparison_as_it_is(tmp_path):
    model, (X, y) = fitted(3000), applicants(500, 1)
    model.save(tmp_path / "model.gmm")
    expected = model.drift(X)
    adjusted = model.recalibrated(X, y * (np.arange(500) % 2))
    for other in (model.with_priors([0.02, 0.98]), adjusted, load(tmp_path / "model.gmm")):
        pd.testing.assert_frame_equal(other.drift(X), expected)
        assert other.drift(X).attrs == expected.attrs


@pytest.mark.parametrize("after_fit", [False, True])
def test_a_stream_remembers_all_that_it_has_learnt(after_fit):
    model = copy.deepcopy(fitted(3000)) if after_fit else quick()
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for seed in range(10, 15):
            model.partial_fit(*applicants(800, seed))
    X, y = applicants(1500, 1)
    assert alarms(model.drift(X)) == []
    model.partial_fit(X.assign(twin=np.nan), y)
    learnt = 3000 * after_fit + 4000 + 1500
    assert model.drift(X).loc["twin", "blank_before"] == pytest.approx(1500 / learnt)


def test_the_file_keeps_no_cell_of_a_training_row(tmp_path):
    X = np.random.default_rng(0).normal(size=(300, 3))
    GMMClassifier.textbook(1).fit(X, X[:, 0] > 0).save(tmp_path / "model.gmm")
    with zipfile.ZipFile(tmp_path / "model.gmm") as file:
        arrays = [np.load(BytesIO(file.read(n))) for n in file.namelist() if n.endswith(".npy")]
    assert not any(np.isin(array, X).any() for array in arrays if array.dtype == float)


def test_a_format_1_model_is_told_to_refit():
    model = load(FIXTURES / "format-1-classifier.gmm")
    with pytest.raises(ValueError, match=r"format 1.*Refit"):
        model.drift(model.sample(5)[0])


def sensors(n, seed):
    """Readings in time order. Two wander slowly, and the third is fresh at every step."""
    r = np.random.default_rng(seed)
    X = r.normal(size=(n + 200, 3))
    X[:, :2] = lfilter([0.28], [1, -0.96], X[:, :2], axis=0)
    X = pd.DataFrame(X[200:], columns=["slow", "slower", "quick"])
    return X, r.random(n) < expit(2 * X["slow"]), np.arange(n) // 100


@pytest.mark.parametrize(("fit_has_groups", "n"), [(True, 100), (True, 500), (False, 500)])
def test_rows_in_time_order_raise_no_alarm_given_their_groups(fit_has_groups, n, tmp_path):
    X, y, groups = sensors(1500, 0)
    unaware = quick().fit(X, y)
    quick().fit(X, y, groups=groups if fit_has_groups else None).save(tmp_path / "model.gmm")
    model, windows = load(tmp_path / "model.gmm"), [sensors(n, seed) for seed in range(1, 11)]
    assert sum(unaware.drift(X).attrs["alarm"] for X, _, _ in windows) >= 4
    assert not any(model.drift(X, groups=groups).attrs["alarm"] for X, _, groups in windows)
    X, _, groups = windows[0]
    assert "quick" in alarms(model.drift(X.assign(quick=X["quick"] + 1.5), groups=groups))


def test_one_group_with_none_in_training_is_told_that_it_proves_nothing():
    with pytest.warns(UserWarning, match="all in one group"):
        assert alarms(fitted(3000).drift(applicants(50, 1)[0], groups=np.zeros(50))) == []


def test_groups_of_unrelated_rows_cost_little_power():
    X, _ = applicants(3000, 1)
    table = fitted(3000).drift(X.assign(debt=X["debt"] * 2), groups=np.arange(3000) // 5)
    assert list(table.index[table["alarm"]]) == ["debt"]


def with_column(draw, n, seed):
    r = np.random.default_rng(seed)
    X = pd.DataFrame({"signal": r.normal(size=n), "own": draw(r, n)})
    return X, r.random(n) < expit(X["signal"] + (X["own"] > X["own"].median()))


@pytest.mark.parametrize("far", [50, -50, 1e9])
@pytest.mark.parametrize("n", [1000, 20_000])
def test_a_few_runaway_rows_raise_an_alarm(far, n):
    X, _ = applicants(n, 1)
    table = fitted(3000).drift(X.assign(twin=X["twin"].mask(X.index % 100 == 0, far)))
    assert list(table.index[table["alarm"]]) == list(table.index[table["runaway"]]) == ["twin"]


@pytest.mark.parametrize(
    "draw",
    [
        lambda r, n: r.standard_cauchy(n),
        lambda r, n: r.lognormal(0, 3, n),
        lambda r, n: np.where(r.random(n) < 0.003, 1e6 * r.random(n), r.normal(size=n)),
    ],
    ids=["Cauchy", "log-normal", "typing errors"],
)
def test_a_column_that_always_had_far_cells_is_no_runaway(draw):
    for seed in range(4):
        model = quick().fit(*with_column(draw, 1500, seed))
        assert alarms(model.drift(with_column(draw, 4000, seed + 10)[0])) == []


@pytest.mark.parametrize("common", [0, 500])
def test_the_other_values_of_a_column_of_mostly_one_are_watched(common):
    def draw(r, n):
        return np.where(r.random(n) < 0.92, common, r.lognormal(6, 1, n))

    model, (X, _) = quick().fit(*with_column(draw, 3000, 0)), with_column(draw, 2000, 1)
    assert alarms(model.drift(X)) == []
    assert "own" in alarms(
        model.drift(X.assign(own=X["own"].where(X["own"] == common, X["own"] / 10)))
    )


@pytest.mark.parametrize("values", [[0, 1, 2, 3], [0.1, 0.2, 0.5, 0.7]])
def test_a_few_values_that_each_move_slightly_raise_no_alarm(values):
    X, y = with_column(lambda r, n: r.choice(values, n), 2000, 0)
    model, X = GMMClassifier().fit(X[:1000], y[:1000]), X[1000:]
    for step in (1e-9, -1e-9, 0.001, -0.001):
        assert alarms(model.drift(X.assign(own=X["own"] + step))) == []
    assert "own" in alarms(model.drift(X.assign(own=X["own"] + values[1])))


@pytest.mark.parametrize("noise", [0, 0.02])
def test_training_rows_that_repeat_their_subjects_raise_no_alarm(noise):
    r, alarms = np.random.default_rng(0), 0
    for _ in range(4):
        X = r.normal(size=(1560, 4))
        y = X[:60, 0] > r.logistic(size=60)
        repeats = X[:60].repeat(4, axis=0) + noise * r.normal(size=(240, 4))
        model = GMMClassifier().fit(repeats, y.repeat(4))
        alarms += model.drift(X[60:]).attrs["alarm"]
        assert model.drift(X[60:] + np.array([0, 1.5, 0, 0]))["alarm"].iloc[1]
    assert not alarms
