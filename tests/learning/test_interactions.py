"""Number columns that tell the classes apart only together with another column."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import log_loss

from gmmclf import GMMClassifier
from gmmclf.encoding.association import quantile_bins
from gmmclf.learning.interactions import interaction_chances
from gmmclf.scoring.rows import Rows


def chances(X, y, levels=None, weights=None):
    bins = np.column_stack([quantile_bins(column, 8) for column in X.T])
    return interaction_chances(bins, np.arange(X.shape[1]), Rows.of(X, levels, weights, y))


@pytest.mark.parametrize(
    "log_odds",
    [
        lambda X: 3 * X[0] * X[1],
        lambda X: 2 * (X[0] ** 2 - 0.7) * X[1] + X[2],
        lambda X: 2 * X[0] * np.where(X["site"].isin([*"ace"]), 1, -1) + X[1],
    ],
    ids=["product", "effect reversed at both extremes", "effect reversed at some sites"],
)
def test_a_pair_with_no_effect_alone_is_found_among_useless_columns(log_odds):
    r = np.random.default_rng(0)
    X = pd.DataFrame(r.normal(size=(5000, 30))).assign(site=r.choice([*"abcdef"], 5000))
    truth = expit(log_odds(X).to_numpy())
    X, y = X.rename(columns=str), r.random(5000) < truth
    model = GMMClassifier().fit(X[:800], y[:800])
    assert log_loss(y[800:], model.predict_proba(X[800:])) < log_loss(y[800:], truth[800:]) + 0.06


def test_a_fault_that_only_parts_two_sensors_is_found():
    r = np.random.default_rng(0)
    X, is_fault = r.normal(size=(4400, 40)), r.random(4400) < 0.25
    X[:, 1] = np.where(is_fault, X[:, 1], 0.95 * X[:, 0] + np.sqrt(1 - 0.95**2) * X[:, 1])
    X[:, 2] += is_fault
    told = [GMMClassifier().fit(it[:400], is_fault[:400]) for it in (X, X[:, :3])]
    among, alone = (
        log_loss(is_fault[400:], model.predict_proba(X[400:, : model.n_features_in_]))
        for model in told
    )
    assert among < alone + 0.02


@pytest.mark.parametrize("kind", ["plain", "sparse", "blank", "correlated", "levels", "classes"])
@pytest.mark.parametrize("rare_share", [0.5, 0.04])
def test_columns_unrelated_to_the_class_pass_no_more_often_than_their_chances_say(kind, rare_share):
    r, found = np.random.default_rng(0), []
    for _ in range(40):
        X, y = r.normal(size=(500, 20)), (np.arange(500) < 500 * rare_share).astype(int)
        levels = r.integers(-1, 4, (500, 5 if kind == "levels" else 0))
        if kind in ("sparse", "blank"):
            X[r.random(X.shape) < 0.9 - 0.5 * (kind == "blank")] = 0 if kind == "sparse" else np.nan
        if kind == "correlated":
            X += 3 * r.normal(size=(500, 1))
        if kind == "classes":
            y = np.where(y, 0, r.integers(1, 8, 500))
        found.append(chances(X, y, levels) < 0.05)
    assert np.mean(found) < 0.08


@pytest.mark.parametrize("size", [2, 3, 5])
def test_nor_do_they_with_hundreds_of_tiny_classes(size):
    y = np.repeat(np.arange(600), size)
    assert np.mean(chances(np.random.default_rng(0).normal(size=(len(y), 60)), y) < 0.05) < 0.08


@pytest.mark.parametrize(("share", "is_tried"), [(0.06, True), (0.04, False)])
def test_only_a_common_level_is_tried_as_a_partner(share, is_tried):
    r = np.random.default_rng(0)
    X, is_there = r.normal(size=(4000, 3)), np.arange(4000) < 4000 * share
    y = np.where(is_there, X[:, 0] > 0, r.random(4000) < 0.5).astype(int)
    assert (chances(X, y, is_there[:, None])[0] < 1e-6) == is_tried


@given(st.integers(0, 1000))
def test_weights_count_as_repeats_and_the_order_of_rows_and_classes_does_not_count(seed):
    r = np.random.default_rng(seed)
    bins, counts = r.integers(-1, 5, (200, 4)), r.integers(1, 4, 200)
    y = np.digitize((bins[:, 0] - 2) * (bins[:, 1] - 2) + 4 * r.normal(size=200), [-2, 2])
    rows = Rows.of(bins, r.integers(-1, 3, (200, 2)), counts, y)
    copies = r.permutation(np.repeat(np.arange(200), counts))
    repeated = Rows.of(bins[copies], rows.levels[copies], None, 2 - y[copies])
    assert_allclose(
        interaction_chances(bins, np.arange(4), rows),
        interaction_chances(bins[copies], np.arange(4), repeated),
        rtol=0.01,
    )


def test_in_a_wide_table_a_pair_is_found_however_far_apart_and_whatever_else_is_asked():
    r = np.random.default_rng(0)
    bins = r.integers(8, size=(600, 700))
    rows = Rows.of(bins, None, None, ((bins[:, 3] < 4) == (bins[:, 650] < 4)).astype(int))
    found, some = interaction_chances(bins, np.arange(700), rows), np.array([3, 255, 256, 650])
    assert np.flatnonzero(found < 1e-6).tolist() == [3, 650]
    assert_allclose(found[some], interaction_chances(bins, some, rows), rtol=0.01)
