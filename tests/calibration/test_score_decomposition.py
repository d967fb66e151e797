from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import brier_score_loss, log_loss

from gmmclf.calibration import decompose


def test_brier_terms_by_hand():
    # The isotonic fit is 0, 1/2, 1/2, 1, whose Brier score is 1/8.
    parts = decompose([0, 1, 0, 1], [0.1, 0.3, 0.6, 0.8])
    assert astuple(parts) == pytest.approx((0.225, 0.1, 0.125, 0.25))


@pytest.mark.parametrize(("score", "metric"), [("brier", brier_score_loss), ("log_loss", log_loss)])
def test_binary_terms_match_scikit_learn(score, metric):
    rng = np.random.default_rng(0)
    p, weight = rng.uniform(0.05, 0.95, 300).round(2), rng.lognormal(size=300)
    y = rng.random(300) < p**2
    fitted = IsotonicRegression().fit_transform(p, y, sample_weight=weight)
    base = np.full(300, np.average(y, weights=weight))
    given_, best, flat = (metric(y, q, sample_weight=weight) for q in (p, fitted, base))
    parts = decompose(y, p, sample_weight=weight, score=score)
    assert astuple(parts) == pytest.approx((given_, given_ - best, flat - best, flat))


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 10**6), st.integers(3, 6), st.integers(1, 60))
def test_multiclass_terms_match_a_fit_for_each_class(seed, n_classes, n_rows):
    rng = np.random.default_rng(seed)
    proba, y = rng.dirichlet(np.ones(n_classes), n_rows), rng.integers(n_classes, size=n_rows)
    truth = np.eye(n_classes)[y]
    fitted = np.column_stack(
        [IsotonicRegression().fit_transform(proba[:, c], truth[:, c]) for c in range(n_classes)]
    )
    metrics = {
        "brier": lambda q: np.mean(((q - truth) ** 2).sum(axis=1)),
        "log_loss": lambda q: -np.mean(np.log((q * truth).sum(axis=1))),
    }
    for score, metric in metrics.items():
        given_, best, flat = metric(proba), metric(fitted), metric(truth.mean(axis=0))
        parts = decompose(y, proba, classes=range(n_classes), score=score)
        assert astuple(parts) == pytest.approx((given_, given_ - best, flat - best, flat))
        assert min(astuple(parts)) >= 0


def test_a_zero_for_the_true_class_scores_as_in_scikit_learn():
    y, p = [1, 0, 1], [0.0, 0.0, 1.0]
    assert decompose(y, p, score="log_loss").score == pytest.approx(log_loss(y, p))
