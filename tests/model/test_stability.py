"""The stability index and its test, on histograms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2_contingency

from gmmclf.model.stability import stability


def test_large_samples_give_the_plain_index_and_scipys_g_test():
    counts = np.array([[5000, 3000, 2000], [2400, 1550, 1050]])
    old, new = counts / counts.sum(axis=1, keepdims=True)
    found = stability(old, new, (10_000, 5000))
    assert found.raw_psi == pytest.approx((new - old) @ np.log(new / old), rel=1e-2)
    expected = chi2_contingency(counts, lambda_="log-likelihood").pvalue
    assert found.p_value == pytest.approx(expected, rel=1e-2)


@pytest.mark.parametrize("sizes", [(60, 30), (2000, 2000), (20_000, 100)])
@pytest.mark.parametrize("bins", [10, 300])
def test_samples_of_one_population_have_fair_p_values(sizes, bins):
    r, shares = np.random.default_rng(0), 1 / np.arange(1, bins + 1)
    draws = [r.multinomial(n, shares / shares.sum(), 400) / n for n in sizes]
    found = [stability(old, new, sizes) for old, new in zip(*draws, strict=True)]
    assert 0.01 < np.mean([it.p_value < 0.05 for it in found]) < 0.09
    assert np.mean([it.psi for it in found]) < 0.5 * np.mean([it.raw_psi for it in found])


@given(st.integers(1, 40), st.integers(1, 10**6), st.integers(1, 10**6), st.integers(0, 1000))
def test_it_is_symmetric_finite_and_zero_for_equal_shares(bins, n, m, seed):
    old, new = np.random.default_rng(seed).dirichlet(np.full(bins, 0.1), 2)
    there, back = stability(old, new, (n, m)), stability(new, old, (m, n))
    assert 0 <= there.psi <= there.raw_psi < np.inf
    assert there.psi == pytest.approx(back.psi)
    assert stability(old, old, (n, m)).raw_psi == 0
