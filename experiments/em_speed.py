"""One EM iteration, and a fitted mixture's methods, against scikit-learn's.

python experiments/em_speed.py
SCIPY_ARRAY_API=1 python experiments/em_speed.py --library torch --device cuda [--rows 25]

Times are CPU seconds on one thread. With a library, both estimators get its arrays on the device,
and times are by the clock.
"""

import argparse
import importlib
import time
import warnings

import numpy as np
import pandas as pd
from common import hardware, show
from scipy.stats import gmean
from sklearn import config_context, mixture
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
    (10_000, 200, 10, "diag"),
    (10_000, 200, 10, "tied"),
)


def clock_seconds(action, X, repeats):
    """The quickest of some runs. Reading a cell waits for the device to finish."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action(X)
        float(X[0, 0])
        times.append(time.perf_counter() - started)
    return min(times)


def iteration_seconds(model, X, centres, kind, steps, timer=cpu_seconds, put=np.asarray):
    """A fit of 1 + `steps` iterations less a fit of one, so that set-up is not counted."""
    count, d = centres.shape
    identities = np.array([np.eye(d)] * count)
    precisions = {"full": identities, "tied": identities[0], "diag": np.ones((count, d))}
    model.set_params(
        n_components=count,
        covariance_type=kind,
        tol=0,
        weights_init=put(np.full(count, 1 / count)),
        means_init=put(centres),
        precisions_init=put(precisions[kind]),
        init_params="random_from_data",
    )
    short, long = (timer(model.set_params(max_iter=n).fit, X, repeats=3) for n in (1, 1 + steps))
    return (long - short) / steps


def on_device(library, device, scale):
    """Time an iteration, a whole fit of 40, and the probabilities, in each precision."""
    xp, rows = importlib.import_module(library), {}
    where = {"device": device} if device else {}
    for n, d, count, kind in CASES:
        cells, _, centres = clusters(int(scale * n), d, count)
        for dtype in ("float32", "float64"):

            def put(values, dtype=dtype):
                return xp.asarray(values.astype(dtype), **where)

            X, times = put(cells), []
            for model in (GaussianMixture(), mixture.GaussianMixture()):
                step = iteration_seconds(model, X, centres, kind, 39, clock_seconds, put)
                whole = clock_seconds(model.fit, X, 1)
                times.append([step, whole, clock_seconds(model.predict_proba, X, 3)])
            ours, theirs = np.array(times)
            rows[f"{len(X):,} x {d} x {count}, {kind}, {dtype}"] = [*1000 * ours, *theirs / ours]
    measures = ["iteration", "whole fit", "predict_proba"]
    index = pd.MultiIndex.from_product([["ms", "times faster than scikit-learn"], measures])
    show(f"With {library} on {X.device}", pd.DataFrame(rows, index).T, 2)


def times_faster(models, X):
    """How many times quicker the first of two fitted mixtures is, in each method."""
    given = {"predict_proba": X, "score_samples": X, "sample": len(X)}
    times = {
        name: [cpu_seconds(getattr(model, name), argument, repeats=5) for model in models]
        for name, argument in given.items()
    }
    return {name: theirs / ours for name, (ours, theirs) in times.items()}


def main():
    rows, methods = {}, {}
    for n, d, count, kind in CASES:
        X, _, centres = clusters(n, d, count)
        case = f"{n:,} x {d} x {count}, {kind}"
        models = GaussianMixture(n_jobs=1), mixture.GaussianMixture()
        ours = iteration_seconds(models[0], X, centres, kind, 20)
        theirs = iteration_seconds(models[1], X, centres, kind, 2)
        methods[case] = times_faster(models, X)
        X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
        with_missing = iteration_seconds(GaussianMixture(n_jobs=1), X, centres, kind, 5)
        rows[case] = {
            "ms": 1000 * ours,
            "scikit-learn ms": 1000 * theirs,
            "times faster": theirs / ours,
            "10% missing / complete": with_missing / ours,
        }
    table = pd.DataFrame(rows).T
    show("One EM iteration", table, 2)
    print(f"Geometric mean, full covariances: {gmean(table['times faster'][:3]):.1f} times faster")
    show("Times faster than scikit-learn", pd.DataFrame(methods).T, 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", help="such as torch or cupy")
    parser.add_argument("--device", help="such as cuda; by default the library's own")
    parser.add_argument("--rows", type=float, default=1, help="multiplies each case's rows")
    options = parser.parse_args()
    print(hardware())
    warnings.simplefilter("ignore", ConvergenceWarning)
    if options.library:
        with config_context(array_api_dispatch=True):
            on_device(options.library, options.device, options.rows)
    else:
        with threadpool_limits(1):
            main()
