"""One EM iteration against scikit-learn's, and against the speed of a large matrix product.

python experiments/em_speed.py

Times are CPU seconds on one thread.
"""

import warnings

import numpy as np
import pandas as pd
from common import hardware, show
from scipy.stats import gmean
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning
from speed import clusters
from threadpoolctl import threadpool_limits
from wide import cpu_seconds

from gmmclf import GaussianMixture

# Rows, columns, components and covariance type
CASES = (
    (200_000, 4, 8, "full"),
    (50_000, 16, 16, "full"),
    (40_000, 32, 8, "full"),
    (50_000, 16, 16, "diag"),
)


def iteration_seconds(model, X, centres, kind, steps):
    """A fit of 1 + `steps` iterations less a fit of one, so that set-up is not counted."""
    count, d = centres.shape
    model.set_params(
        n_components=count,
        covariance_type=kind,
        tol=0,
        weights_init=np.full(count, 1 / count),
        means_init=centres,
        precisions_init=np.ones((count, d)) if kind == "diag" else np.array([np.eye(d)] * count),
        init_params="random_from_data",
    )
    short, long = (
        cpu_seconds(model.set_params(max_iter=n).fit, X, repeats=3) for n in (1, 1 + steps)
    )
    return (long - short) / steps


def main():
    square = np.random.default_rng(0).random((1500, 1500))
    peak = 2 * 1500**3 / cpu_seconds(np.matmul, square, square.copy(), repeats=3)
    rows = {}
    for n, d, count, kind in CASES:
        X, _, centres = clusters(n, d, count)
        ours = iteration_seconds(GaussianMixture(n_jobs=1), X, centres, kind, 20)
        theirs = iteration_seconds(mixture.GaussianMixture(), X, centres, kind, 2)
        X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
        with_missing = iteration_seconds(GaussianMixture(n_jobs=1), X, centres, kind, 5)
        # Two matrix products over [1, x, the upper triangle or diagonal of x x'].
        flops = 4 * n * count * (1 + d + (d if kind == "diag" else d * (d + 1) / 2))
        rows[f"{n:,} x {d} x {count}, {kind}"] = {
            "ms": 1000 * ours,
            "scikit-learn ms": 1000 * theirs,
            "times faster": theirs / ours,
            "share of peak": flops / ours / peak,
            "10% missing / complete": with_missing / ours,
        }
    table = pd.DataFrame(rows).T
    show(f"One EM iteration; matrix products peak at {peak / 1e9:.0f} GFLOP/s", table, 2)
    print(f"Geometric mean, full covariances: {gmean(table['times faster'][:3]):.1f} times faster")


if __name__ == "__main__":
    print(hardware())
    warnings.simplefilter("ignore", ConvergenceWarning)
    with threadpool_limits(1):
        main()
