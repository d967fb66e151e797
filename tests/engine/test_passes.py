"""The compiled passes against SciPy and against the textbook formulas, row by row."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp, softmax

from gmmclf.engine.covariance import as_covariance
from gmmclf.engine.covariance.low_rank import LowRankCovariance
from gmmclf.engine.kernels import lanes
from gmmclf.engine.kernels.cholesky import inverse_factors
from gmmclf.engine.matrices import diagonals
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.passes import (
    FEWEST_MONOTONE_ROWS,
    _by_method,
    conditionals,
    label_log_priors,
    log_densities,
    peak_log_densities,
    solving_work,
    summarize,
)
from gmmclf.scoring.rows import Rows

problems = st.tuples(
    st.integers(0, 10**6),
    st.integers(1, 20),
    st.sampled_from(["full", "tied", "diag", "low rank"]),
    st.sampled_from([0, 0.01, 0.2, 0.5, 0.8]),
)


def make(seed, d, kind, missing, n=70, count=3):
    r = np.random.default_rng(seed)
    roots = r.normal(size=(1 if kind == "tied" else count, d, d + 2))
    covariances = roots @ roots.swapaxes(1, 2)
    form = as_covariance(diagonals(covariances).copy() if kind == "diag" else covariances)
    if kind == "low rank":
        form = LowRankCovariance(
            0.1 + r.random((1, d)), roots[0, :, :1], 0.5 + r.random(count), roots[:, :, 1:3]
        )
    mixture = Mixture(
        r.dirichlet(np.ones(count)),
        r.normal(size=(count, d)),
        form,
        r.dirichlet(np.ones(3), count),
        r.dirichlet(np.ones(2), count),
    )
    numbers = np.where(r.random((n, d)) < missing, np.nan, 2 * r.normal(size=(n, d)))
    return mixture, Rows.of(numbers, r.integers(-1, 3, (n, 1)), r.random(n), r.integers(-1, 2, n))


def covariance(mixture, k):
    matrix = mixture.covariance.matrices[min(k, len(mixture.covariance.matrices) - 1)]
    return np.diag(matrix) if matrix.ndim == 1 else matrix


def scipy_log_densities(mixture, rows, df=np.inf):
    out = np.zeros((len(mixture.weights), len(rows)))
    for k, i in np.ndindex(out.shape):
        seen = ~np.isnan(rows.numbers[i])
        if seen.any():
            marginal = mixture.means[k, seen], covariance(mixture, k)[np.ix_(seen, seen)]
            law = stats.multivariate_t(*marginal, df=df)
            out[k, i] = law.logpdf(rows.numbers[i, seen])
        if rows.levels[i, 0] >= 0:
            out[k, i] += np.log(mixture.level_shares[k, rows.levels[i, 0]])
    return out


def completed(mixture, k, x):
    """The row's mean and covariance given its present cells, by the partitioned formula."""
    gap, matrix, mean = np.isnan(x), covariance(mixture, k), mixture.means[k]
    slope = matrix[np.ix_(gap, ~gap)] @ np.linalg.inv(matrix[np.ix_(~gap, ~gap)])
    filled, spread = x.copy(), np.zeros_like(matrix)
    filled[gap] = mean[gap] + slope @ (x - mean)[~gap]
    spread[np.ix_(gap, gap)] = matrix[np.ix_(gap, gap)] - slope @ matrix[np.ix_(~gap, gap)]
    return filled, spread


@given(problems, st.sampled_from([np.inf, 3.0]))
def test_densities_are_scipys_marginals(problem, df):
    mixture, rows = make(*problem)
    expected = scipy_log_densities(mixture, rows, df)
    assert_allclose(log_densities(mixture, rows, np.arange(4), (df,))[0], expected, atol=1e-8)
    pair = logsumexp(expected[:2], axis=0, b=mixture.weights[:2, None] / mixture.weights[:2].sum())
    assert_allclose(log_densities(mixture, rows, np.array([0, 2, 3]), (df,))[0, 0], pair, atol=1e-8)


@pytest.mark.parametrize("copies", [FEWEST_MONOTONE_ROWS // 40, FEWEST_MONOTONE_ROWS // 8])
@given(problem=problems, df=st.sampled_from([np.inf, 3.0]))
def test_rows_that_break_off_get_scipys_marginals_among_few_or_many(copies, problem, df):
    mixture, rows = make(*problem, n=30)
    r, d = np.random.default_rng(problem[0]), problem[1]
    lengths = r.integers(0, d, (20, 1))
    rows.numbers[:20] = np.where(r.permutation(d) < lengths, r.normal(size=(20, d)), np.nan)
    each = r.permutation(np.append(np.arange(20).repeat(copies), np.arange(20, 30)))
    is_reordered = any(densities.monotone for _, densities, _ in _by_method(mixture, rows[each]))
    assert d < 4 or is_reordered == (copies > 10 and problem[2] in ("full", "tied"))
    found = log_densities(mixture, rows[each], np.arange(4), (df,))[0]
    assert_allclose(found, scipy_log_densities(mixture, rows, df)[:, each], atol=1e-8)


@pytest.mark.parametrize("n", [1, FEWEST_MONOTONE_ROWS])
@pytest.mark.parametrize("blanks", [1, 4])
def test_a_constant_column_adds_the_same_however_the_blanks_are_solved(n, blanks):
    mixture = make(0, 5, "full", 0)[0]
    mixture = replace(mixture, covariance=as_covariance(np.diag([0.0, 1, 1, 1, 1])[None]))
    whole = np.tile(mixture.means[0], (n, 1))
    partial = np.where(np.arange(5) < 5 - blanks, whole, np.nan)
    with_all, with_some = (
        log_densities(mixture, Rows.of(it), np.arange(4))[0, 0] for it in (whole, partial)
    )
    assert_allclose(with_all - with_some, blanks * stats.norm.logpdf(0))


@given(problems)
def test_a_peak_is_the_density_at_the_mean_and_the_commonest_level(problem):
    mixture, rows = make(*problem)
    peaks = peak_log_densities(mixture, rows, np.arange(4), np.zeros(3, int))
    for k, shares in enumerate(mixture.level_shares):
        levels = np.where(rows.levels < 0, -1, shares.argmax())
        at_peak = Rows.of(rows.numbers * 0 + mixture.means[k], levels)
        assert_allclose(peaks[k], scipy_log_densities(mixture, at_peak)[k], atol=1e-8)


@given(problems)
@example((0, 64, "diag", 0))
@example((0, 65, "tied", 0.01))
@example((0, 130, "diag", 0.2))
def test_statistics_are_the_expected_sums(problem):
    mixture, rows = make(*problem)
    table = np.column_stack([mixture.table, np.ones(3)])[:, rows.labels]
    joint = scipy_log_densities(mixture, rows) + np.log(mixture.weights[:, None] * table)
    shares = softmax(joint, axis=0) * rows.weights
    got = summarize(rows, mixture, label_log_priors(mixture))

    assert got.log_likelihood == pytest.approx(logsumexp(joint, axis=0) @ rows.weights)
    assert_allclose(got.class_mass, shares @ np.eye(3)[rows.labels], atol=1e-9)
    assert_allclose(got.level_mass, shares @ (rows.levels == np.arange(3)), atol=1e-9)
    means, variances = conditionals(mixture, rows)
    gaps = np.isnan(rows.numbers)
    for k in range(3):
        pairs = [completed(mixture, k, x) for x in rows.numbers]
        filled, spreads = map(np.array, zip(*pairs, strict=True))
        deviations = filled - mixture.means[k]
        second = (shares[k] * deviations.T) @ deviations + np.tensordot(shares[k], spreads, 1)
        assert_allclose(got.first[k], shares[k] @ deviations, atol=1e-7)
        assert_allclose(
            got.second[k], np.diag(second) if got.second.ndim == 2 else second, atol=1e-7
        )
        assert_allclose(means[k][gaps], filled[gaps], atol=1e-8)
        assert_allclose(variances[k][gaps], diagonals(spreads)[gaps], atol=1e-8)


@given(problems)
def test_statistics_add_whatever_their_centres(problem):
    mixture, rows = make(*problem)
    priors = label_log_priors(mixture)
    whole, head, tail = (summarize(r, mixture, priors) for r in (rows, rows[:30], rows[30:]))
    total = head + tail.about(mixture.means + 5)
    assert_allclose(total.means, whole.means, atol=1e-6)
    assert_allclose(total.scatter, whole.scatter, atol=1e-6)


def test_threads_change_no_bit():
    mixture, rows = make(0, 30, "full", 0.01, n=60_000)  # enough for several blocks
    one, three = (summarize(rows, mixture, label_log_priors(mixture), threads=t) for t in (1, 3))
    assert_array_equal(one.second, three.second)
    assert one.log_likelihood == three.log_likelihood


def test_exp_and_log_agree_with_numpy():
    @njit
    def apply(values):
        lanes.store(values, 0, lanes.exp(lanes.load(values, 0)))
        lanes.store(values, 1, lanes.log(lanes.load(values, 1)))

    powers = -np.geomspace(1e-9, 299, lanes.WIDTH)
    positives = np.append(np.geomspace(1e-300, 1e300, 32), np.linspace(0.5, 2, lanes.WIDTH - 32))
    values = np.array([powers, positives])
    apply(values)
    assert_allclose(values, [np.exp(powers), np.log(positives)], rtol=2e-15)


@pytest.mark.parametrize(
    ("left", "right", "extremes"),
    [
        (-3, 2, (-3, 2)),
        (-1, np.uint32(2**31), (-1, 2**31)),
        (2.5, 1, (1, 2.5)),
        (np.nan, 1.0, (1, 1)),
    ],
)
def test_the_kernels_minimum_and_maximum_take_scalars(left, right, extremes):
    both = njit(lambda left, right: (lanes.minimum(left, right), lanes.maximum(left, right)))
    assert both(left, right) == extremes


def test_factors_are_numpys_and_survive_a_singular_matrix():
    matrices = make(0, 6, "full", 0)[0].covariance.matrices
    expected = np.linalg.inv(np.linalg.cholesky(matrices))
    assert_allclose(inverse_factors(matrices), expected, atol=1e-10)
    [whitener] = inverse_factors(np.array([[[1.0, 2, 0], [2, 4, 0], [0, 0, 0]]]))
    assert np.isfinite(whitener).all()
    assert (np.diag(whitener) > 0).all()


@pytest.mark.parametrize("missing", [0.3, 0.7])
def test_blanks_keep_a_slight_difference_between_two_columns(missing):
    r, d, slight = np.random.default_rng(0), 8, 1e-4
    root = r.normal(size=(d, d))
    root[1] = root[0] + slight * r.normal(size=d)
    nothing = np.empty((1, 0))
    covariances = as_covariance((root @ root.T)[None])
    mixture = Mixture(np.ones(1), np.zeros((1, d)), covariances, nothing, nothing)
    numbers = np.where(r.random((4000, d)) < missing, np.nan, r.normal(size=(4000, d)) @ root.T)
    [second] = summarize(Rows.of(numbers), mixture, label_log_priors(mixture)).second / 4000
    white = np.linalg.solve(root, np.linalg.solve(root, second).T)
    assert_allclose(np.linalg.eigvalsh(white), 1, atol=0.1)


def test_a_row_is_priced_by_its_missing_or_its_present_cells_whichever_are_fewer():
    numbers = np.zeros((3, 100))
    numbers[0, :3] = numbers[1, 2:] = np.nan
    assert solving_work(Rows.of(numbers)) == 3 * (3**3 + 2**3)


@pytest.mark.parametrize("gap", [1e3, 1e5, 1e15, 1e100])
def test_a_far_tied_component_costs_the_others_no_digits(gap):
    mixture, rows = make(0, 6, "tied", 0)
    mixture = replace(mixture, means=mixture.means + np.c_[[gap, 0, 0]])
    expected = scipy_log_densities(mixture, rows)
    assert_allclose(log_densities(mixture, rows, np.arange(4))[0], expected, rtol=1e-11)
    blind = label_log_priors(mixture, blind=True)
    total = logsumexp(expected, axis=0, b=mixture.weights[:, None]) @ rows.weights
    assert summarize(rows, mixture, blind).log_likelihood == pytest.approx(total, rel=1e-11)
