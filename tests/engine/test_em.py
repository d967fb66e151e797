from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gmmclf.engine.covariance import COVARIANCE_MODELS
from gmmclf.engine.covariance.regularisation import CovariancePrior
from gmmclf.engine.em import has_converged, run_em
from gmmclf.engine.maximize import Prior, maximize
from gmmclf.engine.passes import summarize
from gmmclf.engine.starts import choose_seeds, cluster
from gmmclf.scoring.rows import Rows


@pytest.mark.parametrize("model", COVARIANCE_MODELS.values(), ids=COVARIANCE_MODELS)
@settings(max_examples=6)
@given(
    seed=st.integers(0, 10**6),
    missing=st.sampled_from([0, 0.3]),
    floor=st.sampled_from([1e-6, 0.1]),
    pseudo_rows=st.sampled_from([0, 5]),
    blind=st.booleans(),
)
def test_the_objective_never_falls(model, seed, missing, floor, pseudo_rows, blind):
    r = np.random.default_rng(seed)
    numbers = np.where(r.random((60, 3)) < missing, np.nan, r.exponential(size=(60, 3)))
    rows = Rows.of(numbers, r.integers(-1, 3, (60, 1)), r.random(60) + 0.5, r.integers(-1, 2, 60))
    spread = np.ones((1, 3)) if model.diagonal else np.eye(3)[None]
    covariance = CovariancePrior(np.full(3, floor), spread, pseudo_rows)
    prior = Prior(model, covariance, np.zeros(3, int), np.ones(3), blind)
    seeds = Rows.joined(choose_seeds(rows[rows.labels == c], r.random((2, 3))) for c in (0, 1))
    start = maximize(cluster(rows, seeds, 2, prior, 1), prior)
    history = run_em(partial(summarize, rows), start, prior, 45, 1e-12).history
    assert np.diff(history).min() > -1e-8
    assert history[-1] > history[0]


def test_small_gains_on_a_plateau_are_not_convergence():
    assert not has_converged(list(np.cumsum(1e-5 * 0.9999 ** np.arange(10))), tol=1e-3)
    assert has_converged(list(np.cumsum(1e-5 * 0.5 ** np.arange(10))), tol=1e-3)


def test_seeds_stop_at_the_distinct_rows():
    rows = Rows.of(np.repeat([[0.0], [1], [5]], 10, axis=0))
    seeds = choose_seeds(rows, np.random.default_rng(0).random((8, 3)))
    assert sorted(seeds.numbers[:, 0]) == [0, 1, 5]
