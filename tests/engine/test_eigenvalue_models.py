from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm
from scipy.optimize import minimize

from gmmclf import GMMClassifier
from gmmclf.engine.climb import CompiledClimb
from gmmclf.engine.covariance import COVARIANCE_MODELS, EIGENVALUE_MODELS
from gmmclf.engine.covariance.regularisation import CovariancePrior
from gmmclf.engine.em import run_em
from gmmclf.engine.maximize import Prior, maximize
from gmmclf.engine.passes import summarize
from gmmclf.engine.stand_ins import Coverage
from gmmclf.engine.starts import shared_stats
from gmmclf.scoring.rows import Rows

NAMES = [model.name for model in EIGENVALUE_MODELS]
MASS = np.array([20.0, 35.0, 50.0])


def scatters(seed=0):
    r = np.random.default_rng(seed)
    rows = [r.normal(size=(int(n), 3)) @ (np.diag([3, 2, 1]) + r.normal(size=(3, 3))) for n in MASS]
    return np.array([own.T @ own for own in rows])


def estimate(name, scatter):
    model = COVARIANCE_MODELS[name]
    own = np.einsum("kii->ki", scatter) if model.diagonal else scatter
    return model.compact(model.constrain(own, MASS).matrices)


def deviance(covariances, scatter):
    traces = np.trace(np.linalg.solve(covariances, scatter), axis1=1, axis2=2)
    return MASS @ np.linalg.slogdet(covariances)[1] + traces.sum()


def built(name, free):
    """Three covariances of three columns, from exactly as many numbers as the model leaves free."""
    parts = []
    for letter, size in zip(name, (1, 2, 3), strict=True):
        used = size * {"I": 0, "E": 1, "V": 3}[letter]
        parts.append(np.resize(free[:used], (3, size)))
        free = free[used:]
    assert not len(free)
    for volume, shape, angles in zip(*parts, strict=True):
        axes = expm(np.cross(np.eye(3), angles))
        yield axes * np.exp(volume + np.append(shape, -shape.sum())) @ axes.T


def assert_constrained(name, covariances):
    values = np.linalg.eigvalsh(covariances)
    volumes = np.exp(np.log(values).mean(axis=1, keepdims=True))
    shapes, (first, second) = values / volumes, covariances[[0, -1]]
    assert np.allclose(volumes, volumes[0], rtol=1e-6) == (name[0] == "E")
    assert np.allclose(shapes, shapes[0], rtol=1e-6) == (name[1] != "V")
    assert np.allclose(shapes, 1) == (name[1] == "I")
    assert np.allclose(first @ second, second @ first, rtol=1e-6) == (name[2] != "V")
    assert np.allclose(first, np.diag(np.diag(first))) == (name[2] == "I")


@pytest.mark.parametrize("name", NAMES)
def test_the_m_step_and_parameter_count_match_a_numerical_optimiser(name):
    scatter, count = scatters(), COVARIANCE_MODELS[name].parameter_count(3, 3)
    start = np.random.default_rng(0).normal(0, 0.1, count)
    best = minimize(lambda free: deviance(np.array([*built(name, free)]), scatter) / 100, start)
    covariances = estimate(name, scatter)
    assert deviance(covariances, scatter) / 100 == pytest.approx(best.fun, abs=1e-6)
    assert_constrained(name, covariances)


def test_small_variances_survive_beside_huge_ones():
    """With one component every model of free shape must return the covariance itself."""
    units = np.array([1e-6, 1e9, 1])
    scatter = scatters()[:1] * np.outer(units, units)
    for name in NAMES[6:]:
        fitted = COVARIANCE_MODELS[name].constrain(scatter, MASS[:1]).matrices
        assert_allclose(fitted, scatter / MASS[0], rtol=1e-6)


@pytest.mark.parametrize("name", NAMES)
def test_the_classifiers_constraints_hold_across_classes(name, whole):
    X, y = whole("iris")
    density = GMMClassifier.textbook(2, covariance_type=name).fit(X, y)._model.density
    scales = density.encoder.scales * density.encoder.units
    covariances = density.mixture.covariance.marginal(np.arange(4)) * np.outer(scales, scales)
    assert_constrained(name, covariances)


@pytest.mark.parametrize("name", ["full", "tied", "diag", "spherical", "EVI", "EEV", "EVV"])
@pytest.mark.parametrize("blank_share", [0.2, 0.6])
def test_a_compiled_climb_takes_the_steps_of_plain_em(name, blank_share):
    r, model = np.random.default_rng(0), COVARIANCE_MODELS[name]
    numbers = np.where(r.random((80, 3)) < blank_share, np.nan, r.exponential(size=(80, 3)))
    rows = Rows.of(numbers, r.integers(-1, 3, (80, 1)), r.random(80) + 0.5)
    prior = Prior(model, CovariancePrior(np.full(3, 0.01)), np.zeros(3, np.intp), np.ones(3))
    coverage = Coverage(np.ones(3), np.array([1, 1, 0.01 if blank_share > 0.5 else 1]), np.ones(3))
    prior = prior.for_blanks(rows, np.full(2, 0.5), coverage)
    assert bool(prior.covariance.stand_ins) == (blank_share > 0.5)
    start = shared_stats(rows, r.dirichlet([0.3, 0.3], 80).T, 3, model.diagonal)
    climb = CompiledClimb(rows, start, prior)
    climb.advance(6, 0)
    run = run_em(partial(summarize, rows), maximize(start, prior), prior, 6, 0)
    assert climb.gain == pytest.approx(np.diff(run.history)[-1], rel=1e-5)
    assert_allclose(climb.mixture().covariance.matrices, run.mixture.covariance.matrices, rtol=1e-5)
    for field in ("weights", "means", "level_shares"):
        assert_allclose(getattr(climb.mixture(), field), getattr(run.mixture, field), rtol=1e-5)
