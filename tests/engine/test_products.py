"""The E step by matrix products, against the kernels and scikit-learn."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import mixture as theirs

from gmmclf import GaussianMixture
from gmmclf.engine import passes, products
from gmmclf.engine.covariance import as_covariance
from gmmclf.engine.mixture import Mixture
from gmmclf.scoring.rows import UNLABELLED, Rows


def mixture_and_rows(kind, count, d, n, gap=1.0, seed=0):
    r = np.random.default_rng(seed)
    means, roots = gap * r.normal(size=(count, d)), r.normal(size=(count, d, 2 * d + 3))
    full = roots @ roots.mT / (2 * d + 3)
    matrices = {"full": full, "tied": full[:1], "diag": full.diagonal(0, 1, 2).copy()}[kind]
    nothing, weights = np.empty((count, 0)), r.dirichlet(np.full(count, 5))
    X = means[np.arange(n) % count] + r.normal(size=(n, d))
    rows = Rows.of(X, weights=r.integers(1, 4, n).astype(float))
    return Mixture(weights, means, as_covariance(matrices), nothing, nothing), rows


@given(
    kind=st.sampled_from(["full", "tied", "diag"]),
    count=st.integers(1, 4),
    d=st.integers(1, 6),
    n=st.sampled_from([7, 1000, 2048]),
    gap=st.sampled_from([0, 1, 1e2, 1e6]),
    seed=st.integers(0, 99),
)
def test_the_statistics_are_the_kernels(kind, count, d, n, gap, seed):
    mixture, rows = mixture_and_rows(kind, count, d, n, gap, seed)
    log_priors = passes.label_log_priors(mixture)
    stats = products.summarize({UNLABELLED: lambda sums: sums(rows)}, 0, mixture, log_priors)
    expected = passes.summarize(rows, mixture, log_priors)
    for name in ("class_mass", "means", "log_likelihood"):
        assert_allclose(getattr(stats, name), getattr(expected, name), rtol=1e-8, atol=1e-8)
    scatters = [it.scatter.sum(0) if kind == "tied" else it.scatter for it in (stats, expected)]
    assert_allclose(*scatters, atol=1e-7 * n)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("count", "by_products"), [(8, False), (9, True)])
@pytest.mark.parametrize("kind", ["tied", "diag"])
def test_either_step_is_scikit_learns(kind, count, by_products):
    mixture, rows = mixture_and_rows(kind, count, 40, 900, gap=0.4)
    assert products._outruns_kernels(mixture) == by_products
    precisions = mixture.covariance.precisions
    settings = {
        **{"covariance_type": kind, "reg_covar": 0, "tol": 0, "max_iter": 4},
        **{"weights_init": mixture.weights, "means_init": mixture.means},
        "precisions_init": precisions[0] if kind == "tied" else precisions,
    }
    model = GaussianMixture(count, **settings).fit(rows.numbers)
    expected = theirs.GaussianMixture(count, **settings).fit(rows.numbers)
    for name in ("weights_", "means_", "covariances_", "lower_bounds_"):
        assert_allclose(getattr(model, name), getattr(expected, name), atol=1e-9)


@pytest.mark.parametrize("kind", ["tied", "diag"])
def test_a_wide_fit_takes_any_rows_from_anywhere(sized, kind):
    mixture, rows = mixture_and_rows(kind, 9, 40, 3000)

    def means(X, weights=None, **settings):
        model = GaussianMixture(9, covariance_type=kind, means_init=mixture.means, **settings)
        return sized(model, search_rows=300, block_cells=1).fit(X, None, weights).means_

    X, expected = rows.numbers, means(rows.numbers, n_jobs=1)
    assert_array_equal(means(X, n_jobs=2), expected)
    assert_allclose(means(da.from_array(X, ((1700, 0, 1300), 40))), expected, atol=1e-4)
    # Neither of these last rows is in the sample.
    for cell, weight in ((np.nan, 1e-9), (1e300, 0)):
        longer = np.vstack([X, np.r_[cell, X[0, 1:]]])
        assert_allclose(means(longer, np.r_[np.ones(3000), weight]), expected, atol=1e-4)
