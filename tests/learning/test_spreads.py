"""Classes that differ in spread, with few rows for each column."""

from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB

from gmmclf import GMMClassifier
from gmmclf.engine.covariance import DIAG
from gmmclf.learning.configuration import Configuration
from gmmclf.learning.learner import Candidate, Trial
from gmmclf.learning.learners.generative import Generative
from gmmclf.learning.learners.spreads import try_own_spreads
from gmmclf.learning.search import Search
from gmmclf.scoring.encoders import unchanged


def sensors(d, unevenness):
    """Three classes with equal means. The first 120 rows are to train on."""
    r, y = np.random.default_rng(0), np.tile(np.arange(3), 700)
    return r.normal(size=(len(y), d)) * r.lognormal(0, unevenness / np.sqrt(d), (3, d))[y], y


def own_spreads(model):
    return model.search_results_.query("covariance_type == 'diag' and shrinkage < 0.1")


@pytest.mark.parametrize("d", [40, 150])
def test_faults_that_only_change_the_noise_are_told_apart_as_well_as_by_naive_bayes(d):
    X, y = sensors(d, 1.5)
    ours, peer = (
        log_loss(y[120:], model.fit(X[:120], y[:120]).predict_proba(X[120:]))
        for model in (GMMClassifier(), GaussianNB())
    )
    assert ours < 1.05 * peer


def test_where_spreads_are_equal_that_mixture_is_tried_and_gets_no_weight():
    X, y = sensors(40, 0)
    tried = own_spreads(GMMClassifier().fit(X[:120] + 0.4 * y[:120, None], y[:120]))
    assert len(tried) > 0
    assert tried["weight"].sum() == 0


def test_a_given_shrinkage_is_kept():
    X, y = sensors(40, 1.5)
    assert own_spreads(GMMClassifier(shrinkage=2.0).fit(X[:120], y[:120])).empty


@pytest.mark.parametrize(("nats", "votes"), [(0.5, False), (2.0, True)])
def test_a_narrow_lead_neither_votes_nor_sets_the_loss_that_later_learners_see(nats, votes):
    def trial(candidate, loss):
        return Trial(candidate, 1.0, np.full(100, np.exp(-loss)), loss)

    rows = SimpleNamespace(weights=np.ones(100))
    validator = SimpleNamespace(
        data=SimpleNamespace(directions=(0, 0), rows=rows),
        held_out=[np.arange(100)],
        all_held_out=np.arange(100),
        judge=lambda candidates: [trial(it, 0.13 - nats / 100) for it in candidates],
    )
    usual = trial(Candidate(unchanged, Generative((1, 1), model=DIAG)), 0.13)
    search = Search(Configuration(), validator, [usual])
    try_own_spreads(search)
    own = search.trials[1]
    assert search.votes(own) == votes
    assert search.best is (own if votes else usual)
