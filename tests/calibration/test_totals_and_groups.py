import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, binomtest, ttest_1samp

from gmmclf.calibration import calibration_test, reliability_curve
from gmmclf.calibration.forecast import Forecast
from gmmclf.calibration.totals import totals


def totals_of(y, p, **design):
    return totals(Forecast.check(y, p, [0, 1], **design).event())


def in_groups(rng, n_groups, spread, n_rows=10_000):
    """Calibrated over all possible groups, though each group has a bias of its own."""
    groups, p = rng.integers(n_groups, size=n_rows), rng.uniform(0.25, 0.75, n_rows)
    return rng.random(n_rows) < p + spread * rng.normal(size=n_groups)[groups], p, groups


@given(st.integers(1, 300), st.floats(0, 1), st.floats(0.001, 0.999))
def test_one_probability_gives_the_exact_binomial_tails_and_wilsons_interval(n, share, p):
    hits = round(share * n)
    found = totals_of(np.arange(n) < hits, np.full(n, p))
    tail = min(binom.cdf(hits, n, p), binom.sf(hits - 1, n, p), 0.5)
    assert found.pvalue == pytest.approx(2 * tail, rel=1e-6, abs=1e-200)
    wilson = binomtest(hits, n).proportion_ci(method="wilson")
    assert (found.lower, found.upper) == pytest.approx(wilson, abs=1e-9)


def test_biased_groups_get_the_t_test_of_their_means():
    rng = np.random.default_rng(0)
    groups = np.arange(6).repeat(5000)
    y = rng.random(30_000) < 0.53 + 0.04 * rng.normal(size=6)[groups]
    expected = ttest_1samp(np.bincount(groups, y) / 5000, 0.5).pvalue
    found = totals_of(y, np.full(30_000, 0.5), groups=groups)
    assert found.pvalue == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize("n_groups", [5, 10])
def test_a_bias_that_all_groups_share_is_not_taken_for_their_noise(n_groups):
    for seed in range(5):
        y, p, groups = in_groups(np.random.default_rng(seed), n_groups, spread=0)
        assert calibration_test(y, p + 0.2, groups=groups, n_resamples=500).pvalue < 0.01
        assert calibration_test(y, 2 * p - 0.5, groups=groups, n_resamples=500).pvalue < 0.05


@pytest.mark.parametrize("n_groups", [2, 5])
def test_the_groups_own_biases_raise_no_false_alarms(n_groups):
    rng = np.random.default_rng(0)
    tables = [in_groups(rng, n_groups, spread=0.08, n_rows=2000) for _ in range(40)]
    pvalues = [calibration_test(y, p, groups=g, n_resamples=100).pvalue for y, p, g in tables]
    assert np.sum(np.less_equal(pvalues, 0.05)) <= binom.ppf(0.995, 40, 0.05)


def test_two_groups_with_one_probability_each_are_two_cases():
    groups = np.arange(2).repeat(500)
    assert calibration_test(groups, 0.3 + 0.4 * groups, groups=groups).pvalue > 0.05


@pytest.mark.parametrize("undersampled", [False, True])
def test_survey_weights_keep_the_coverage_and_the_level(undersampled):
    rng = np.random.default_rng(0)
    covered = rejected = 0
    for _ in range(300):
        p = rng.uniform(0, 0.2, 2000)
        y = rng.random(2000) < p
        factor = np.where(y | (not undersampled), 1, 10)
        kept = rng.random(2000) < 1 / factor
        weight = 2000 * factor * rng.lognormal(0, 0.7, 2000)
        found = totals_of(y[kept], p[kept], sample_weight=weight[kept])
        covered += found.lower <= 0.1 <= found.upper
        rejected += found.pvalue <= 0.05
    assert 275 <= covered <= 295
    assert 5 <= rejected <= 25


@pytest.mark.parametrize("scale", [1e-200, 2000, 1e200])
def test_the_scale_of_weights_changes_no_interval(scale):
    rng = np.random.default_rng(0)
    y, p, groups = in_groups(rng, 30, spread=0.05, n_rows=300)
    weight = rng.lognormal(size=300)
    plain, scaled = (
        reliability_curve(y, p, sample_weight=w, groups=groups, n_bins=4)
        for w in (weight, scale * weight)
    )
    assert scaled.lower == pytest.approx(plain.lower)
