"""What must not change the model."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gmmclf import GMMClassifier

few = settings(max_examples=2)
seeds = st.integers(0, 10**6)
modes = pytest.mark.parametrize("mixture", ["per_class", "shared"])


def skewed(seed, n=150):
    r = np.random.default_rng(seed)
    y = r.integers(3, size=n)
    X = np.c_[r.normal(y), r.lognormal(y / 2), r.poisson(2 + y)]
    X[r.random(X.shape) < 0.03] = np.nan
    return X, y, r


def proba(X, y, weights=None, at=None, **params):
    return GMMClassifier(**params).fit(X, y, weights).predict_proba(X if at is None else at)


@modes
@few
@given(seeds)
def test_units_and_offsets(mixture, seed):
    X, y, r = skewed(seed)
    moved = (X + r.normal(size=3) * 100) * 10.0 ** r.integers(-9, 9, 3)
    assert_allclose(proba(moved, y, mixture=mixture), proba(X, y, mixture=mixture), atol=1e-6)


@modes
@few
@given(seeds)
def test_row_order_and_label_names(mixture, seed):
    X, y, r = skewed(seed)
    order, renamed = r.permutation(len(y)), np.array(["c", "a", "b"])[y]
    shuffled = proba(X[order], renamed[order], at=X, mixture=mixture)
    assert_allclose(shuffled[:, [2, 0, 1]], proba(X, y, mixture=mixture), atol=1e-6)


@modes
@few
@given(seeds)
def test_weights_are_repeats(mixture, seed):
    X, y, r = skewed(seed)
    weights = r.integers(4, size=len(y))
    repeated = proba(X.repeat(weights, axis=0), y.repeat(weights), at=X, mixture=mixture)
    assert_allclose(proba(X, y, weights, mixture=mixture), repeated, atol=1e-9)


@pytest.mark.parametrize("weight", [1e-4, 1000])
def test_the_size_of_equal_weights(weight):
    X, y, _ = skewed(0)
    assert_allclose(proba(X, y, np.full(len(y), weight)), proba(X, y), atol=1e-6)


@pytest.fixture(scope="module")
def plain():
    y = np.arange(120) % 2
    X = np.random.default_rng(0).normal(size=(120, 2)) + np.c_[8 * y, 0 * y]
    return X, y, proba(X, y)


@pytest.mark.parametrize(
    "change",
    [lambda X: X * 1e-6, lambda X: X * [1, 1e9], lambda X: X + 1.7e9, lambda X: X.astype("f4")],
)
def test_precision(plain, change):
    X, y, expected = plain
    assert_allclose(proba(change(X), y), expected, atol=1e-4)


@pytest.mark.parametrize("value", [1.0, np.nan])
def test_a_constant_column(value):
    X, y, _ = skewed(0)
    assert_array_equal(proba(np.c_[np.full(len(y), value), X], y), proba(X, y))


def test_the_number_of_threads(clusters):
    X, y = clusters(2100)
    assert_array_equal(*(proba(X, y, n_components=[1, 4], n_jobs=n) for n in (1, 3)))
