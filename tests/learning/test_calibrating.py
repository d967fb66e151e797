"""The temperature, the members' weights and the discriminative gradient, against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.special import softmax

from gmmclf.engine.covariance import as_covariance
from gmmclf.engine.kernels.tempering import SLIP
from gmmclf.engine.mixture import Mixture
from gmmclf.learning.calibration import HeldOut, fit_temperature
from gmmclf.learning.learners.discriminative_steps import Objective
from gmmclf.learning.stacking import choose_members
from gmmclf.scoring.groups import Groups
from gmmclf.scoring.rows import Rows


@pytest.mark.parametrize("truth", [0.3, 1, 40])
@pytest.mark.parametrize("table", [np.eye(3), np.array([[0.9, 0.1], [0.5, 0.5], [0.02, 0.98]])])
def test_the_temperature_minimises_the_loss(truth, table):
    r = np.random.default_rng(0)
    groups = Groups(np.arange(4), np.log([0.6, 0.3, 0.1]), table)
    scores, weights = 2 * truth * r.normal(size=(3, 2000)), r.random(2000) + 0.5

    def proba(temperature):
        return softmax(scores.T / temperature + groups.log_priors, axis=1) @ table

    labels = r.multinomial(1, proba(truth)).argmax(axis=1)

    def loss(u):
        return u**2 / 2 - weights @ np.log(proba(np.exp(u))[np.arange(2000), labels] + SLIP)

    best = np.exp(optimize.minimize_scalar(loss, bounds=(-4, 6), method="bounded").x)
    assert fit_temperature([HeldOut(groups, scores, labels, weights)]) == pytest.approx(best, 0.02)


def test_members_that_cover_each_others_faults_are_chosen():
    halves = np.repeat([[0.99, 0.3], [0.3, 0.99], [0.1, 0.1]], [750, 250], axis=1)
    weights = choose_members(halves, np.ones(1000), 8, [1, 1, 1])[0]
    loss = lambda w: -np.log(w * halves[0] + (1 - w) * halves[1]).sum()  # noqa: E731
    best = optimize.minimize_scalar(loss, bounds=(0, 1), method="bounded").x
    assert_allclose(weights, [best, 1 - best, 0], atol=0.02)


@pytest.mark.parametrize("diagonal", [False, True])
def test_the_discriminative_gradient_is_the_numerical_one(diagonal):
    r = np.random.default_rng(0)
    roots = r.normal(size=(3, 3, 6))
    covariances = r.random((3, 3)) + 1 if diagonal else roots @ roots.swapaxes(1, 2)
    levels, table = r.dirichlet(np.ones(2), 3), np.eye(2)[[0, 0, 1]]
    start = Mixture(
        np.array([0.2, 0.3, 0.5]), r.normal(size=(3, 3)), as_covariance(covariances), levels, table
    )
    numbers = np.where(r.random((40, 3)) < 0.2, np.nan, r.normal(size=(40, 3)))
    rows = Rows.of(numbers, r.integers(-1, 2, (40, 1)), r.random(40), r.integers(2, size=40))
    objective = Objective(start, rows, np.zeros(2, int))
    point = 0.2 * r.normal(size=objective.size)
    numerical = optimize.approx_fprime(point, lambda vector: objective(vector)[0], 1e-7)
    assert np.abs(numerical).max() > 0.5
    # The gradient leaves out errors under a thousandth.
    assert_allclose(objective(point)[1], numerical, atol=3e-3)
