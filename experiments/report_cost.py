"""Print the size of a report and the time to write it, for the table in docs/report.md."""

import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.special import softmax

from gmmclf import GMMClassifier, write_report
from gmmclf.calibration import calibration_test


def measure(n_rows, n_classes, path):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    centres = 0.6 * rng.normal(size=(n_classes, 16))
    X = centres[y] + rng.normal(size=(n_rows, 16))
    proba = softmax(X @ centres.T - (centres**2).sum(axis=1) / 2, axis=1)
    model = GMMClassifier(4, "full", max_members=1, n_jobs=1).fit(X[:10_000], y[:10_000])
    for name, job in {
        "calibration_test": lambda: calibration_test(y, proba),
        "write_report": lambda: write_report(path, y, proba),
        "with a model": lambda: write_report(path, y, proba, model=model, X=X),
    }.items():
        start = time.process_time()
        job()
        print(f"{n_rows} rows, {n_classes} classes, {name}: {time.process_time() - start:.1f} s")
    print(f"  {path.stat().st_size / 1e6:.1f} MB with the model", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for shape in [(10_000, 2), (10_000, 26), (1_000_000, 2), (1_000_000, 26)]:
            measure(*shape, Path(folder) / "report.html")
