"""Rows that come in families which nobody has named. Figures are held-out log losses."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.metrics import log_loss

import gmmclf
from gmmclf import GMMClassifier
from gmmclf.learning.neighbourhoods import clump_sizes, neighbourhoods, prototypes, stretches


def loss(model, X, y):
    return log_loss(y, model.predict_proba(X))


def near_copies(X, y, copies=10, noise=0.001, seed=0):
    X, y = X.repeat(copies, axis=0), y.repeat(copies)
    return X + np.random.default_rng(seed).normal(0, noise, X.shape), y


@pytest.fixture(scope="module")
def model(linear):
    return GMMClassifier().fit(*near_copies(*linear(300)))


def test_a_stranger_gets_the_cautious_answer_and_a_relative_the_sharp_one(model, linear):
    strangers, relatives = linear(3000, seed=1), near_copies(*linear(300), 1, seed=1)
    assert loss(model, *strangers) < 0.53  # the best is 0.50
    assert loss(model, *relatives) < 0.1
    assert model.familiarity(strangers[0]).mean() < 0.1
    assert model.familiarity(relatives[0]).mean() > 0.9
    assert (model.typicality(strangers[0]) < 0.05).mean() < 0.1
    members = model.search_results_.query("weight > 0")
    assert len(members) <= 8
    assert members.query("cautious")["log_loss"].min() > 0.45


@pytest.mark.parametrize("most", [2, 4])
def test_small_families_of_near_copies_are_found_among_few_rows(linear, most):
    excess = []
    for seed in range(4):
        X, y = linear(150, 8, seed=seed)
        rows = np.random.default_rng(seed).integers(most // 2 + 1, most + 1, 150)
        model, plain = GMMClassifier().fit(*near_copies(X, y, rows)), GMMClassifier().fit(X, y)
        strangers = linear(2000, 8, seed=9)
        assert model.familiarity(strangers[0]).mean() < 0.4
        excess.append(loss(model, *strangers) - loss(plain, *strangers))
    assert np.mean(excess) < 0.03


@pytest.mark.parametrize(("d", "share"), [(1, 0.25), (2, 0.04), (6, 0.0)])
def test_independent_rows_are_seldom_in_clumps(d, share):
    """In d dimensions the k-th neighbour is under a fifth as far as the next with chance 5^-dk."""
    points = np.random.default_rng(0).random((3000, d))
    assert np.mean(clump_sizes(points) > 1) == pytest.approx(share, abs=0.05)
    assert clump_sizes(near_copies(points, points, 2, 1e-7)[0]).min() == 2


@pytest.mark.parametrize("d", [5, 15, 50, 200])
def test_a_narrower_gap_finds_no_clumps_among_independent_rows_or_on_a_grid(d):
    r = np.random.default_rng(0)
    grid = np.unique(r.integers(2, size=(800, min(d, 12))), axis=0)
    for points in (r.normal(size=(600, d)), grid + r.normal(0, 1e-3, grid.shape)):
        assert np.mean(clump_sizes(points, narrowest_gap=1.5) > 1) < 0.02


def test_loose_clumps_show_in_many_dimensions():
    points = near_copies(np.random.default_rng(1).normal(size=(100, 60)), np.zeros(100), 4, 0.4)[0]
    assert np.median(clump_sizes(points, narrowest_gap=1.5)) == 4
    assert clump_sizes(points).max() == 1


def test_loose_families_in_many_columns_cost_strangers_little(linear):
    X, y = linear(400, 25)
    rows, labels = near_copies(X, y, 3, noise=0.25, seed=1)
    order = np.random.default_rng(0).permutation(len(rows))
    model, strangers = GMMClassifier().fit(rows[order], labels[order]), linear(3000, 25, seed=9)
    assert model.familiarity(strangers[0]).mean() < 0.2
    assert loss(model, *strangers) < loss(GMMClassifier().fit(X, y), *strangers) + 0.04


def test_small_classes_that_stand_apart_are_no_families():
    X, y = near_copies(np.random.default_rng(1).normal(size=(30, 30)), np.arange(30), 8, 0.3)
    assert not GMMClassifier().fit(X, y).search_results_["cautious"].any()


def test_the_gate_keeps_the_class_table_and_survives_saving(model, linear, tmp_path):
    X = np.vstack([linear(20, seed=1)[0], linear(20)[0]])
    X[::3, 0] = np.nan
    expected = model.predict_proba(X)
    assert_allclose(model.responsibilities(X) @ model.class_table_, expected, atol=1e-12)
    assert_allclose(model.predict_proba([[np.nan] * 3])[0], model.priors_, atol=0.01)
    model.save(tmp_path / "model")
    assert_array_equal(gmmclf.load(tmp_path / "model").predict_proba(X), expected)
    assert_allclose(gmmclf.load_scorer(tmp_path / "model").predict_proba(X), expected, atol=1e-9)
    saved = (tmp_path / "model").read_bytes()
    rows = near_copies(*linear(300))[0][::30]
    assert not any(all(cell.tobytes() in saved for cell in row) for row in rows)


@settings(max_examples=5, phases=[Phase.generate])  # each example is a fit, so none is shrunk
@given(st.integers(0, 10**6), st.sampled_from([3, 5, 20]), st.sampled_from([0.001, 0.01, None]))
def test_near_copies_of_noise_give_no_skill_on_new_rows(seed, copies, noise):
    """Without noise, the copies are exact but for a time stamp."""
    r = np.random.default_rng(seed)
    X, y = near_copies(r.normal(size=(150, 4)), r.integers(2, size=150), copies, noise or 0, seed)
    new = r.normal(size=(1000, 4))
    if noise is None:
        X[:, 3], new[:, 3] = r.random(len(X)), r.random(1000)
    assert -np.log(GMMClassifier().fit(X, y).predict_proba(new)).mean() < 0.75  # a coin: 0.693


@pytest.mark.parametrize("params", [{"max_members": 1}, {"monotonic_cst": [1, 0, 0]}], ids=str)
def test_a_model_that_can_have_no_gate_is_cautious(linear, params):
    model = GMMClassifier(**params).fit(*near_copies(*linear(300), 5))
    assert loss(model, *linear(3000, seed=1)) < 0.55
    assert not model.familiarity(linear(300)[0]).any()


@pytest.mark.parametrize("size", [100, 1500])
def test_a_stream_of_families_is_as_careful(linear, size):
    (X, y), model = near_copies(*linear(600), 5), GMMClassifier()
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size])
    assert loss(model, *linear(3000, seed=1)) < 0.54


def test_separate_cases_and_named_groups_need_no_gate(linear, clusters):
    X, y = near_copies(*linear(300), 3)
    named = GMMClassifier().fit(X, y, groups=np.arange(900) // 3)
    assert named.familiarity(linear(9, seed=1)[0]).min() == 1
    assert GMMClassifier().fit(*clusters(900)).familiarity(clusters(9, 1)[0]).min() == 1


@pytest.mark.parametrize("sizes", [(1, 1, 2998), (300, 300, 2400), (290, 300, 2410)])
def test_lopsided_groups_do_no_harm(linear, sizes):
    model = GMMClassifier().fit(*linear(3000), groups=np.repeat(range(3), sizes))
    assert loss(model, *linear(5000, seed=1)) < 0.515


@given(st.integers(0, 10**6), st.integers(2, 8))
def test_a_tight_family_is_never_parted_and_no_prototype_is_a_row(seed, copies):
    r = np.random.default_rng(seed)
    points = near_copies(r.normal(size=(60, 3)), np.zeros(60), copies, 1e-4, seed)[0]
    assert not np.ptp(neighbourhoods(points)[-1].reshape(60, copies), axis=1).any()
    assert np.bincount(prototypes(points)[1]).min() >= 3


@pytest.mark.parametrize("copies", [1, 3])
def test_a_central_row_in_many_dimensions_does_not_gather_the_table(copies):
    centres = np.random.default_rng(0).normal(size=(200, 300))
    centres[0], centres[1:3] = 0, centres[1:3] + 3  # a hub, and two that stand apart from it
    points, subjects = near_copies(centres, np.arange(200), copies)
    owners = neighbourhoods(points)[0]
    assert np.bincount(owners).max() <= len(points) / 3
    assert (pd.Series(owners).groupby(subjects).nunique() == 1).all()


def test_independent_wide_rows_about_a_hub_are_no_families():
    r = np.random.default_rng(0)
    y = r.integers(2, size=400)
    X = r.normal(size=(400, 100)) + 0.25 * y[:, None]
    X[0] = 0.125
    X[1:21] = X[1:21] / 2 + r.normal(size=100)
    assert not GMMClassifier().fit(X, y).search_results_["cautious"].any()


def wandering(runs, seed):
    """Runs of a process whose last columns drift slowly, and say nothing about a run's class."""
    r = np.random.default_rng(seed)
    y = (np.arange(runs) % 2).repeat(100)
    slow = lfilter([0.2], [1, -0.98], r.normal(size=(runs, 400, 4)), axis=1)[:, 300:]
    fast = r.normal(size=(len(y), 8))
    fast[:, 0] += 2 * y
    return np.hstack([fast, slow.reshape(-1, 4)]), y


def test_consecutive_rows_of_a_process_are_families():
    X, y = wandering(12, 0)
    assert loss(GMMClassifier().fit(X, y), *wandering(60, 1)) < 0.45  # the best is 0.36


def test_order_counts_only_where_a_row_is_like_the_next():
    X, y = wandering(12, 0)
    positions = np.arange(len(y))
    [(owners, folds)] = stretches(X, y, positions, 3)
    assert all(len(set(folds[owners == own])) == 1 for own in set(owners))
    assert (folds[y == 1] == np.arange(3).repeat(200)).mean() > 0.85
    assert not stretches(X, y, np.random.default_rng(0).permutation(positions), 3)
    assert not stretches(X[:, :8], y, np.argsort(np.argsort(X[:, 0])), 3)


@pytest.mark.parametrize("draw", ["normal", "uniform"])
def test_classes_sorted_by_a_size_that_every_column_follows_are_no_families(draw):
    r, y = np.random.default_rng(0), np.arange(200) // 50
    sizes = np.sort(getattr(r, draw)(size=(4, 50))).ravel()
    X = sizes[:, None] / sizes.std() + r.normal(0, 0.15, (200, 5)) + np.eye(4, 5)[y] / 2
    assert not stretches(X, y, np.arange(200), 5)


@pytest.mark.parametrize(("run", "is_mixed"), [(1, True), (10, True), (25, False), (600, False)])
def test_classes_are_cut_separately_only_if_they_come_in_long_runs(run, is_mixed):
    X, y = wandering(12, 0)[0], np.arange(1200) // run % 2
    [(owners, _)] = stretches(X[:, 8:], y, np.arange(1200), 3)
    assert (len({*zip(owners, y, strict=True)}) > len({*owners})) == is_mixed


@pytest.mark.parametrize("regions", [6, 40])
def test_a_table_sorted_by_a_telling_level_loses_nothing(regions):
    def table(seed):
        r, region = np.random.default_rng(seed), np.arange(2400) * regions // 2400
        X = pd.DataFrame(r.normal(size=(2400, 2))).assign(region=region.astype(str))
        return X.rename(columns=str), r.logistic(size=2400) < X[0] + 3 * np.cos(2 * region)

    (X, y), order = table(0), np.random.default_rng(0).permutation(2400)
    shuffled = GMMClassifier().fit(X.iloc[order], y.iloc[order])
    assert loss(GMMClassifier().fit(X, y), *table(1)) < loss(shuffled, *table(1)) + 0.01


def test_families_stay_whole_in_a_table_too_long_to_compare_every_pair():
    points = near_copies(np.random.default_rng(0).normal(size=(2000, 3)), np.zeros(2000), 5, 1e-4)[
        0
    ]
    assert np.ptp(neighbourhoods(points)[0].reshape(2000, 5), axis=1).astype(bool).mean() < 0.005


def test_few_subjects_with_consecutive_rows_get_some_caution():
    def patients(count, seed):
        r = np.random.default_rng(seed)
        y, X = np.arange(count) % 2, r.normal(size=(count, 8))
        X[:, 0] += y
        return near_copies(X, y, 6, 0.4, seed)

    new = patients(300, 99)
    losses = [loss(GMMClassifier().fit(*patients(24, seed)), *new) for seed in range(3)]
    assert np.mean(losses) < 0.85  # 0.73 with groups, and 1.6 with no caution


@pytest.mark.parametrize(("regions", "is_kept"), [(10, False), (60, True)])
def test_a_few_regions_of_tight_families_are_not_families_themselves(regions, is_kept):
    points = near_copies(np.eye(regions), np.zeros(regions), 3, 1e-3)[0]
    points = near_copies(points, np.zeros(len(points)), 9, 1e-7, seed=1)[0]
    _, large = neighbourhoods(points)
    assert large.max() + 1 == pytest.approx(regions, rel=0.2)
    assert len(neighbourhoods(points, with_regions=False)) == 1 + is_kept
