"""Rows that oversampling invents are found, and real rows that lie in line are kept."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import log_loss

from gmmclf import GMMClassifier
from gmmclf.encoding.blends import without_blends
from gmmclf.estimators.inputs import as_block

seeds = st.integers(0, 10**6)


def rare_class(n, d, seed=0):
    r = np.random.default_rng(seed)
    X = r.normal(size=(n, d))
    return X, (r.random(n) < expit(X[:, :3].sum(axis=1) - 3)).astype(int)


def weights_of(X, y, weights=None):
    return without_blends(as_block(X, y, weights))[0].weights


@given(seeds, st.sampled_from([3, 5, 30]))
def test_blends_give_their_weight_to_the_real_rows_in_any_order_and_units(smote, seed, d):
    X, y = rare_class(400, d, seed)
    Z, z = smote(X, y, seed)
    r = np.random.default_rng(seed)
    order, units = r.permutation(len(z)), 10.0 ** r.integers(-3, 4, d)
    found = weights_of(((Z + 20) * units)[order], z[order])[np.argsort(order)]
    assert found[:400].all()
    assert np.count_nonzero(found[400:]) <= 1
    assert_allclose(np.bincount(z, found), np.bincount(z))


@pytest.mark.parametrize("rounded", [np.float32, lambda it: it.round(6)], ids=["single", "written"])
@given(seeds)
def test_nearly_all_blends_are_found_after_slight_rounding(smote, rounded, seed):
    X, y = rare_class(400, 6, seed)
    Z, z = smote(X, y, seed)
    found = weights_of(rounded(Z), z)
    assert found[:400].all()
    assert np.mean(found[400:] > 0) < 0.03


@pytest.mark.parametrize("rows", [200, 600, 2000])
@given(seeds)
def test_rows_on_a_plane_are_kept_although_many_seem_in_line(rows, seed):
    r = np.random.default_rng(seed)
    X = r.normal(size=(rows, 2)) @ r.normal(size=(2, 4))
    assert_array_equal(weights_of(X.astype(np.float32), np.arange(rows) % 2), 1)


def test_each_oversampled_class_keeps_its_own_weight(smote):
    r = np.random.default_rng(0)
    Z, z = smote(r.normal(size=(400, 4)), np.repeat([0, 1, 2], [300, 70, 30]))
    given = r.uniform(1, 2, 900)
    before = given.copy()
    found = weights_of(Z, z, given)
    assert_array_equal(found > 0, np.arange(900) < 400)
    assert_allclose(np.bincount(z, found), np.bincount(z, before))
    assert_array_equal(given, before)


def test_levels_rounded_counts_and_blank_columns_hide_no_blend(smote):
    X, y = rare_class(400, 5)
    Z, z = smote(X, y)
    frame = pd.DataFrame(Z[:, :3]).assign(
        count=(9 * Z[:, 3]).astype(int),
        level=np.where(Z[:, 4] > 0, "a", "b"),
        note=np.where(Z[:, 4] > 0, np.nan, Z[:, 4] ** 2),
    )
    assert_array_equal(weights_of(frame, z) > 0, np.arange(len(z)) < 400)


def on_a_grid(r):
    return r.integers(60, size=(600, 1)) * 0.13 + r.integers(2, size=(600, 3)) * 0.13


def at_even_steps_between_readings(r):
    starts, stops = r.normal(size=(12, 4))[r.integers(12, size=(2, 60))]
    return np.linspace(starts, stops, 10).reshape(-1, 4)


def along_subjects_paths(r):
    starts, slopes = r.normal(size=(2, 60, 4)).repeat(10, axis=1)
    return starts + r.random((600, 1)) * slopes


def with_proportional_columns(r):
    amounts = r.lognormal(size=(600, 1)) * (r.random((600, 1)) < 0.8)
    return amounts * r.random((5, 4))[r.integers(5, size=600)]


def with_one_amount_each(r):
    return r.lognormal(size=(600, 1)) * np.eye(4)[r.integers(4, size=600)]


@pytest.mark.parametrize(
    "make",
    [
        on_a_grid,
        at_even_steps_between_readings,
        along_subjects_paths,
        with_proportional_columns,
        with_one_amount_each,
    ],
)
@pytest.mark.parametrize("decimals", [4, 6, 15])
@given(seeds, st.sampled_from([np.float32, np.float64]), st.sampled_from([0, 30, 3000]))
def test_real_rows_in_line_are_kept_even_if_one_class_alone_has_them(
    make, decimals, seed, precision, origin
):
    r = np.random.default_rng(seed)
    own = make(r)
    X, y = np.vstack([own, r.normal(size=own.shape)]), np.repeat([0, 1], 600)
    assert_array_equal(weights_of((X + origin).round(decimals).astype(precision), y), 1)


def test_mixtures_of_substances_are_kept_where_every_large_class_has_them():
    r = np.random.default_rng(0)
    pure = r.normal(size=(12, 4))
    first, second = pure[r.integers(6, size=(2, 600)) + np.repeat([0, 6], 300)]
    X = np.vstack([pure, first + r.random((600, 1)) * (second - first), r.normal(size=(20, 4))])
    y = np.repeat([0, 1, 0, 1, 2], [6, 6, 300, 300, 20])
    assert_array_equal(weights_of(X, y), 1)


def test_a_fit_after_smote_is_the_fit_with_balanced_classes(smote):
    X, y = rare_class(3600, 12)
    with pytest.warns(UserWarning, match=f"{600 - 2 * y[:600].sum()} rows lie between two others"):
        model = GMMClassifier().fit(*smote(X[:600], y[:600]))
    balanced = GMMClassifier(class_weight="balanced").fit(X[:600], y[:600])
    test = X[600:].clip(X[:600].min(axis=0), X[:600].max(axis=0))
    assert_allclose(model.predict_proba(test), balanced.predict_proba(test), atol=1e-4)
    restored = model.with_priors(np.bincount(y) / len(y)).predict_proba(test)
    assert log_loss(y[600:], restored) < log_loss(y[600:], expit(X[600:, :3].sum(1) - 3)) + 0.04


def test_intervals_after_smote_are_as_wide_as_the_real_rows_leave_them(smote):
    X, y = rare_class(300, 4)
    with pytest.warns(UserWarning, match="SMOTE"):
        model = GMMClassifier(class_weight="balanced").fit(X, y).bootstrapped(*smote(X, y))
    found = model.predict_interval(X)
    assert_allclose(found, model.bootstrapped(X, y).predict_interval(X), atol=1e-3)


def test_the_textbook_model_fits_blends_as_given(smote):
    Z, z = smote(*rare_class(400, 4))
    model = GMMClassifier.textbook(covariance_type="tied").fit(Z, z)
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(Z, z).predict_proba(Z)
    assert_allclose(model.predict_proba(Z), expected, atol=1e-4)


@pytest.mark.parametrize("rows", [0, 50])
def test_a_table_without_labelled_rows_has_no_blends(rows):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 4)))
    assert without_blends(as_block(X, np.full(rows, -1), unlabeled=-1))[1] == 0
