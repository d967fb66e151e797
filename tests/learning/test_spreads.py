"""Classes that differ in spread, with few rows for each column."""

import numpy as np
import pytest
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB

from gmmclf import GMMClassifier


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
