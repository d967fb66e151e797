"""Projected mixtures: their kernels against SciPy, and their place in the classifier."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from scipy.stats import multivariate_t
from sklearn.metrics import log_loss

import gmmclf
from gmmclf import GMMClassifier
from gmmclf.encoding.all_rows import AllRows
from gmmclf.engine.kernels import projected as kernels
from gmmclf.engine.kernels.compiling import compiled
from gmmclf.engine.predictive import log_joints
from gmmclf.learning.learners.binned.feeding import batchable
from gmmclf.learning.learners.projected import ProjectedLearner
from gmmclf.learning.training_set import SearchRows, TrainingSet
from gmmclf.model.member import Member
from gmmclf.scoring.rows import Rows

LEVEL_COLUMNS = np.zeros(3, int)


def curved(n, seed=0):
    """A class that turns on the size of a sum of curves; and its true probabilities."""
    r = np.random.default_rng(seed)
    numbers, levels = r.normal(size=(n, 4)), r.integers(3, size=(n, 1))
    inner = np.sin(2 * numbers[:, 0]) + np.abs(numbers[:, 1]) + numbers[:, 2] + levels[:, 0] - 1.8
    chances = expit(6 * (np.abs(inner) - 1))
    return Rows.of(numbers, levels, labels=(r.random(n) < chances).astype(int)), chances


def as_frame(rows):
    return pd.DataFrame(rows.numbers, columns=[*"abcd"]).assign(site=rows.levels[:, 0].astype(str))


def training_set(rows):
    return TrainingSet(SearchRows(rows, rows.weights, 2, LEVEL_COLUMNS, ()))


def with_blanks(rows, seed):
    hidden = np.random.default_rng(seed).random(rows.unknown.shape) < 0.3
    numbers = np.where(hidden[:, :4], np.nan, rows.numbers)
    return replace(rows, numbers=numbers, levels=np.where(hidden[:, 4:], -1, rows.levels))


def excess_loss(fit):
    rows, chances = curved(4000, seed=1)
    proba = Member(None, fit.mixture, fit.groups).probabilities(rows).T
    return log_loss(rows.labels, proba) - log_loss(rows.labels, chances)


@pytest.fixture(scope="module")
def fit():
    return ProjectedLearner((4, 4), steps=300).fit(training_set(curved(400)[0]))


def test_a_component_is_a_student_t_of_interpolated_sums(fit):
    mixture, rows = fit.mixture, curved(70, seed=2)[0]
    bins, terms = mixture.bins, mixture.coordinates
    places = terms[len(bins.knots) + rows.levels[:, 0]]
    for j, column in enumerate(rows.numbers.T):
        own = slice(*bins.starts[j : j + 2])
        places += np.transpose([np.interp(column, bins.knots[own], it) for it in terms[own].T])
    for k, scores in enumerate(mixture.log_scores(rows)):
        density = multivariate_t(mixture.means[k], 1 / mixture.precisions[k], mixture.tail_df)
        assert np.ptp(scores - density.logpdf(places)) < 1e-9


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.integers(1, 200))
def test_the_kernel_agrees_with_the_formula(fit, seed, n):
    rows, mixture = with_blanks(curved(n, seed)[0], seed), fit.mixture
    expected = mixture.log_scores(rows) + np.log(mixture.weights)[:, None]
    assert_allclose(log_joints(mixture, rows), expected, atol=1e-9)


def test_the_gradient_is_the_numerical_one():
    r, rows = np.random.default_rng(0), with_blanks(curved(90)[0], 0)
    rows = replace(rows, weights=r.random(90))
    state = ProjectedLearner((2, 3))._start(rows, training_set(rows).whole, r)
    plan, batch = state.plan._replace(jitter=0.0, most_hidden=0.0), batchable(state.bins, rows)
    values, slopes = state.adam[0] + r.normal(0, 0.1, state.adam.shape[1:]), state.adam[1]

    def coordinates(parts):
        kernels.fill_coordinates(plan, parts, table := np.zeros((len(plan.units) + 2, 16)))
        return table

    def loss(values):
        parts = state.parts_of(values)
        places = state.bins.design(rows) @ coordinates(parts)[:-2]
        joints = [
            bias + multivariate_t(mean, np.exp(-it), plan.tail_df).logpdf(places)
            for bias, mean, it in zip(parts.biases, parts.means, parts.log_precisions, strict=True)
        ]
        is_own = plan.classes[:, None] == rows.labels
        return -batch.weights @ np.log((softmax(joints, axis=0) * is_own).sum(axis=0))

    parts, out = state.parts_of(values), state.parts_of(slopes)
    table, visits = coordinates(parts), np.c_[:90, np.zeros(90, int)]
    gradient = compiled(kernels.gradient.py_func)
    gradient(plan, parts, table, batch, visits, np.ones(30), np.zeros(table.shape), out)
    for move in 1e-6 * r.normal(size=(5, *values.shape)):
        change = loss(values + move) - loss(values - move)
        assert 2 * np.vdot(slopes, move) == pytest.approx(change, 1e-5)


def test_weights_count_as_rows_do():
    rows = curved(1500)[0]
    weighted = replace(rows, weights=np.where(rows.labels == 1, 5.0, 1.0))
    fit = ProjectedLearner((4, 4), steps=300).fit(training_set(weighted))
    proba = Member(None, fit.mixture, fit.groups).probabilities(rows)[1]
    truth = np.average(rows.labels, weights=weighted.weights)
    assert np.average(proba, weights=weighted.weights) == pytest.approx(truth, abs=0.03)


def test_a_large_table_is_learnt_whole(fit):
    rows = curved(8000)[0]
    all_rows = AllRows(lambda work: work(rows))
    whole = ProjectedLearner((4, 4), steps=300).fit_all_rows(training_set(rows[:400]), all_rows)
    assert excess_loss(whole) < excess_loss(fit) / 2


def test_a_stream_moves_a_member_toward_the_truth(fit):
    rows, moved = curved(6000, seed=3)[0], fit
    for start in range(0, 6000, 200):
        member = Member(None, moved.mixture, moved.groups)
        moved = ProjectedLearner.update(member, rows[start : start + 200], 400 + start, None)
    assert excess_loss(moved) < 0.7 * excess_loss(fit)


@pytest.fixture(scope="module")
def model():
    rows = curved(1500)[0]
    return GMMClassifier().fit(as_frame(rows), rows.labels)


def test_they_join_the_default_where_they_pay(model):
    assert model.search_results_.query("kind == 'projected'")["weight"].sum() > 0.25


def test_the_identity_holds_with_blanks_priors_and_in_every_form(model, tmp_path):
    X = as_frame(curved(50, seed=1)[0])
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.3)
    X.loc[0] = np.nan
    model = model.with_priors([0.9, 0.1])
    proba = model.predict_proba(X)
    assert_allclose(proba, model.responsibilities(X) @ model.class_table_, atol=1e-12)
    assert_allclose(proba[0], [0.9, 0.1])
    model.save(tmp_path / "model")
    assert_array_equal(gmmclf.load(tmp_path / "model").predict_proba(X), proba)
    assert_allclose(gmmclf.load_scorer(tmp_path / "model").predict_proba(X), proba, atol=1e-9)


def test_explanations_give_a_useless_column_little(model):
    importance = model.explain(as_frame(curved(100, seed=1)[0])).importance
    assert importance["d"] < importance.drop("d").min() / 5
