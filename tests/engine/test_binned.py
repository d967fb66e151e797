"""The binned kernels, against NumPy's interpolation and numerical derivatives."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.special import logsumexp, softmax
from sklearn.linear_model import LogisticRegression

from gmmclf.engine.kernels import binned as kernels
from gmmclf.engine.kernels.compiling import compiled
from gmmclf.engine.kernels.descending import Batchable
from gmmclf.engine.slotted import BinnedMixture
from gmmclf.learning.learners.binned.knots import fit_bins
from gmmclf.learning.learners.binned.prior import ColumnPrior
from gmmclf.learning.learners.binned.training import State
from gmmclf.scoring.rows import Rows

CLASSES = np.array([0, 0, 0, 0, 0, 1, 1, 1, 1, 2])  # more than one SIMD block


def problem(seed, n=40):
    r = np.random.default_rng(seed)
    numbers = np.c_[r.normal(size=n), r.poisson(1, n)]
    numbers[r.random((n, 2)) < 0.2] = np.nan
    rows = Rows.of(numbers, r.integers(-1, 3, (n, 1)), r.random(n) + 0.5, r.integers(3, size=n))
    return rows, fit_bins(rows, 3, np.zeros(3, int), np.zeros(3)), r


def state_of(bins, classes):
    """A mixture whose components have equal weights, and parameters of zero."""
    counts = np.bincount(classes)
    parameters = np.zeros((len(bins.mass) + 1, len(classes) + len(counts)))
    return State(ColumnPrior(bins), counts / len(classes), counts, parameters, None)


@given(st.integers(0, 10**6))
def test_scores_are_interpolated_factors_and_flat_outside(seed):
    _, bins, r = problem(seed)
    rows = problem(seed + 1)[0]
    rows.numbers[:2, 0] = -1e308, 1e308
    factors, weights = r.normal(size=(len(bins.mass), 10)), r.dirichlet(np.ones(10))
    expected = np.where(rows.levels >= 0, factors[len(bins.knots) + rows.levels[:, 0]], 0).T
    for j, k in np.ndindex(2, 10):
        own = bins.columns == j
        expected[k] += np.nan_to_num(
            np.interp(rows.numbers[:, j], bins.knots[own[bins.is_knot]], factors[own, k])
        )
    mixture = BinnedMixture(weights, np.eye(3)[CLASSES], bins, factors)
    assert_allclose(mixture.log_densities(rows, np.arange(11)), expected, atol=1e-12)
    first = logsumexp(expected[:5], axis=0, b=weights[:5, None] / weights[:5].sum())
    assert_allclose(mixture.log_densities(rows, np.array([0, 5, 9, 10]))[0], first, atol=1e-12)


def test_the_gradient_is_the_numerical_one():
    rows, bins, r = problem(0, n=70)  # a strip and part of another
    state, height = state_of(bins, CLASSES), len(bins.mass) + 1
    batchable = Batchable(*bins.locate(rows), rows.weights, rows.labels)
    shared = r.normal(size=(height, 3))

    def table(own):
        factors, parameters = np.zeros((height + 1, 16)), np.c_[own.reshape(height, 10), shared]
        kernels.fill_factors(state.plan, state.padded(parameters), factors)
        return factors

    def loss(own):
        shares = softmax(bins.design(rows) @ table(own)[:-2, :10], axis=1)
        return -rows.weights @ np.log((shares * (rows.labels[:, None] == CLASSES)).sum(axis=1))

    own, out = 0.3 * r.normal(size=height * 10), np.zeros((height + 1, 16))
    gradient = compiled(kernels.gradient.py_func)
    assert_allclose(gradient(state.plan, table(own), batchable, np.arange(70), out), loss(own))
    assert_allclose(out[:-1, :10].ravel(), approx_fprime(own, loss, 1e-7), atol=1e-4)
    assert not out[:, 10:].any()


def test_a_scorecard_on_levels_converges_to_penalised_logistic_regression():
    r = np.random.default_rng(0)
    levels = r.integers(4, size=(200, 2)) + np.array([0, 4])
    labels = (r.logistic(size=200) < r.normal(size=8)[levels].sum(axis=1)).astype(int)
    rows = Rows.of(np.empty((200, 0)), levels, labels=labels)
    bins = fit_bins(rows, 2, np.repeat([0, 1], 4), np.zeros(2))
    state = state_of(bins, np.arange(2))
    adam = kernels.Adam(*np.zeros((4, 9, 16)), *np.zeros((2, 9, 2)), np.zeros(9), np.zeros((1, 16)))
    adam.precisions[:-1], adam.strides[:, 1] = 1 / 200, 1
    batchable = Batchable(*bins.locate(rows), rows.weights, labels)
    for done, rate in ((0, 0.05), (300, 0.002)):
        batches, adam.means[:] = np.tile(np.arange(200), (300, 1)), 0
        kernels.descend(state.plan, batchable, batches, rate, adam, done)
    factors = np.zeros((10, 8))
    kernels.fill_factors(state.plan, adam.means, factors)
    # Each class has factors with variance 1, so their difference has variance 2.
    design = bins.design(rows)
    peer = LogisticRegression(C=2, tol=1e-10).fit(design, labels)
    assert_allclose(
        design @ (factors[:8, 1] - factors[:8, 0]), peer.decision_function(design), atol=0.01
    )
