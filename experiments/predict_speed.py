"""Time `gmmclf predict` on a large CSV file, against pandas reading it and writing four columns.

    python experiments/predict_speed.py [--rows 600000] [--repeats 3]

Each run is a fresh process, so start-up counts on both sides. Peak memory is also measured on a
fifth of the rows, and on Parquet: it should not depend on the number of rows.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

COLUMNS = 16

# A child's peak memory starts from its parent's, so the tables are made in a child too.
PREPARE = f"""
import sys
import numpy as np, pandas as pd
from gmmclf import GMMClassifier

rows, random = int(sys.argv[1]), np.random.default_rng(0)
cluster = random.integers(6, size=rows)
values = random.normal(size=(6, {COLUMNS}))[cluster] * 0.6 + random.normal(size=(rows, {COLUMNS}))
X = pd.DataFrame(values.round(6)).add_prefix("x")
GMMClassifier().fit(X[:5000], np.where(cluster[:5000] % 2, "bad", "good")).save("model.gmm")
for name, part in {{"large": X, "small": X[: rows // 5]}}.items():
    part.to_csv(name + ".csv", index=False)
    part.to_parquet(name + ".parquet")
"""
PANDAS = "import pandas as pd; pd.read_csv('large.csv').iloc[:, :4].to_csv('out.csv', index=False)"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mib: float


def run(folder: str, *arguments: str) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *arguments], cwd=folder, stderr=subprocess.PIPE
    ) as child:
        messages = child.stderr.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(messages)
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return Cost(
        time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / unit
    )


def predict(folder: str, table: str) -> Cost:
    return run(folder, "-m", "gmmclf", "predict", "model.gmm", table, "-o", "out.csv")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=600_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        run(folder, "-c", PREPARE, str(options.rows))
        predict(folder, "small.csv")  # fills Numba's cache
        pairs = [
            (run(folder, "-c", PANDAS), predict(folder, "large.csv"))
            for _ in range(options.repeats)
        ]
        theirs, ours = map(min, zip(*pairs, strict=True))
        megabytes = Path(folder, "large.csv").stat().st_size / 1e6
        print(f"{options.rows:,} rows of {COLUMNS} numbers, {megabytes:.0f} MB")
        for name, cost in {"pandas": theirs, "gmmclf": ours}.items():
            print(f"{name}: {cost.seconds:.2f} s, {cost.cpu_seconds:.2f} s of CPU")
        ratios = ours.seconds / theirs.seconds, ours.cpu_seconds / theirs.cpu_seconds
        print("ratio: {:.2f} by the clock, {:.2f} by CPU (target: 2 at most)".format(*ratios))
        for suffix in ("csv", "parquet"):
            small, large = (predict(folder, f"{size}.{suffix}") for size in ("small", "large"))
            print(
                f"peak memory, {suffix}: {small.peak_mib:.0f} MiB on {options.rows // 5:,} rows, "
                f"{large.peak_mib:.0f} MiB on {options.rows:,}"
            )


if __name__ == "__main__":
    main()
