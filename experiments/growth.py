"""How a default fit's time and memory grow with rows, columns, levels, classes and blanks.

python experiments/growth.py [rows | columns | levels | classes | blanks ...]

Each size runs in a process of its own, so that its peak memory is its own.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from common import hardware, show

from gmmclf import GMMClassifier

USUAL = {"rows": 5_000, "columns": 10, "levels": 0, "classes": 2, "blanks": 0}
# The usual size, ten times that, and the limit. With many classes, each has 20 rows.
SIZES = {
    "rows": [{"rows": n} for n in (5_000, 50_000, 500_000)],
    "columns": [{"columns": d} for d in (20, 200, 1_999)],
    "levels": [{"levels": count, "rows": 30_000} for count in (100, 1_000, 9_999)],
    "classes": [{"classes": count, "rows": 20 * count} for count in (20, 200, 600, 1_000)],
    "blanks": [{"blanks": share, "columns": 140} for share in (0, 0.5, 0.9)],
}


def table(rows, columns, levels, classes, blanks):
    generator, y = np.random.default_rng(0), np.arange(rows) % classes
    centres = generator.normal(size=(classes, columns)) * np.sqrt(2 * np.log(classes) / columns)
    X = pd.DataFrame(centres[y] + generator.normal(size=(rows, columns))).add_prefix("x")
    if blanks:
        X = X.mask(generator.random(X.shape) < blanks)
    if levels:
        X["level"] = pd.Categorical(
            (generator.permutation(rows) + y * (np.arange(rows) % 3 == 0)) % levels
        )
    return X, y


def measure(size):
    GMMClassifier().fit(*table(**USUAL | {"rows": 150}))  # loads the compiled code
    X, y = table(**USUAL | size)
    start = time.perf_counter()
    GMMClassifier().fit(X, y)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return USUAL | size | {"fit s": time.perf_counter() - start, "peak MiB": peak}


if __name__ == "__main__":
    print(hardware())
    for name in sys.argv[1:] or SIZES:
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
            results = pd.DataFrame(pool.map(measure, SIZES[name]))
        ratios = results["fit s"] / results["fit s"].shift()
        show(f"By {name}", results.assign(**{"over the last": ratios}), 1)
