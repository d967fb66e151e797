"""Every step of the default's recipe pays on some small table, so removing one fails a test."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

from gmmclf import GMMClassifier


def skewed(r, y):
    return np.exp(1.5 * r.normal(y[:, None], size=(len(y), 4)))


def heavy_tailed(r, y):
    return r.normal(size=(len(y), 6)) / np.sqrt(r.chisquare(4, (len(y), 1)) / 4) + 1.2 * y[:, None]


def crossed(r, y):
    sides = r.choice([-2, 2], len(y))
    return np.c_[sides, sides * (2 * y - 1)] + r.normal(size=(len(y), 2))


def repeating(r, y):
    """One weak column six times, and a strong one once."""
    weak = r.normal(0.3 * y)[:, None] + 0.1 * r.normal(size=(len(y), 6))
    return np.c_[weak, r.normal(y)] + 0.5 * y[:, None] * [1, 1, 1, 1, 1, 1, 0]


def many_columns(r, y):
    return r.normal(0.4 * y[:, None], size=(len(y), 40))


def thresholds(r, y):
    """Each column is in a narrow band more often in one class."""
    bands = r.random((len(y), 4)) < 0.1 + 0.4 * y[:, None]
    return np.where(bands, 0, r.normal(size=(len(y), 4)))


ONE = {"n_components": 1, "covariance_type": "diag", "shrinkage": 1, "warp": False, "tail_df": None}
STEPS = {
    # The table, the settings that isolate the step, and those that leave it out
    "warps": (skewed, ONE | {"warp": "auto"}, {"warp": False}),
    "tails": (heavy_tailed, ONE | {"tail_df": "auto"}, {"tail_df": None}),
    "components": (crossed, ONE | {"n_components": "auto"}, {"n_components": 1}),
    "temperatures": (repeating, ONE, {"calibrate": False}),
    "discriminative training": (repeating, ONE | {"shrinkage": "auto"}, {"shrinkage": 1}),
    "regularisation": (
        many_columns,
        ONE | {"covariance_type": "full", "shrinkage": "auto"},
        {"shrinkage": 0.001},
    ),
    "binned members": (thresholds, {"n_components": 1}, {"binning": False}),
}


@pytest.mark.parametrize(("make", "params", "without"), STEPS.values(), ids=STEPS)
def test_the_step_lowers_held_out_loss(make, params, without):
    r, y = np.random.default_rng(0), np.arange(4300) % 2
    X = make(r, y)
    with_step, without_step = (
        log_loss(y[300:], GMMClassifier(**own).fit(X[:300], y[:300]).predict_proba(X[300:]))
        for own in (params, params | without)
    )
    assert with_step < 0.985 * without_step


def test_an_average_beats_its_best_member(split):
    X, y, X_test, y_test = split("vehicle")
    several, one = (
        log_loss(
            y_test, GMMClassifier([1, 2], "full", max_members=most).fit(X, y).predict_proba(X_test)
        )
        for most in (8, 1)
    )
    assert several < 0.985 * one


@pytest.mark.parametrize("rows", [300, 3000])
def test_a_slight_difference_between_two_large_columns_is_found(rows):
    r = np.random.default_rng(0)
    tare, net = r.lognormal(7, 1, rows + 2000), r.normal(50, 10, rows + 2000)
    X, chances = np.column_stack([tare, tare + net]), 1 / (1 + np.exp((50 - net) / 5))
    y = r.random(len(X)) < chances
    found = GMMClassifier().fit(X[:rows], y[:rows]).scorer().predict_proba(X[rows:])
    assert log_loss(y[rows:], found) < log_loss(y[rows:], chances[rows:]) + 0.03
