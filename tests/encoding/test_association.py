"""The test of independence, against SciPy and against tables drawn by chance."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2_contingency, random_table
from sklearn.metrics import log_loss

from gmmclf import GMMClassifier
from gmmclf.encoding.association import independence_test


@given(st.integers(0, 10**6))
def test_the_chance_is_the_larger_of_scipys_two(seed):
    r = np.random.default_rng(seed)
    counts = r.gamma(1, 5, r.integers(2, 6, 2))
    pearson, g = (chi2_contingency(counts, False, power).pvalue for power in (1, 0))
    assert independence_test(np.pad(counts, 1)) == pytest.approx(max(pearson, g))


@pytest.mark.parametrize(
    ("bins", "classes"),
    [
        ([100] * 4, [200] * 2),
        ([50] * 8, [20] * 20),
        ([100] * 5, [10] * 50),
        ([125] * 8, [5] * 200),
        ([3, 997], [5, 995]),
    ],
    ids=["full", "20 classes", "50 classes", "200 classes", "a rare bin and a rare class"],
)
def test_unrelated_columns_pass_no_more_often_than_their_chances_say(bins, classes):
    tables = random_table(bins, classes).rvs(2000, random_state=0)
    chances = np.array([independence_test(table) for table in tables])
    assert np.mean(chances < 0.05) < 0.065
    assert np.mean(chances < 0.001) < 0.004


def test_useless_columns_cost_little_with_many_small_classes():
    r, y = np.random.default_rng(0), np.tile(np.arange(50), 50)
    X = r.normal(size=(len(y), 35))
    X[:, :5] += 2 * r.normal(size=(50, 5))[y]
    among, alone = (
        log_loss(y[500:], GMMClassifier().fit(it[:500], y[:500]).predict_proba(it[500:]))
        for it in (X, X[:, :5])
    )
    assert among < 1.05 * alone
