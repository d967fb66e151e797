"""Wide tables: quality, fit time against logistic regression, and what a fitted model costs.

python experiments/wide.py [suite | model | limit ...]

Times are CPU seconds on one thread. With an earlier release on PYTHONPATH, `model` gives its
figures for comparison.
"""

import resource
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, hardware, log_loss, show, splits, suite_score, tables_in
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from gmmclf import GMMClassifier

WIDE = DATA / "wide"
MODELS = {
    "gmmclf": lambda: GMMClassifier(n_jobs=1),
    "logistic": lambda: make_pipeline(
        StandardScaler(), LogisticRegressionCV(Cs=7, cv=3, scoring="neg_log_loss", max_iter=1000)
    ),
}


def cpu_seconds(action, *arguments, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        action(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def compare(table_splits):
    """Each model's held-out log loss, and its mean time for one fit."""
    results = {}
    for name, make_model in MODELS.items():
        times, answers = [], []
        for X, y, X_test, y_test in table_splits:
            model = make_model()
            times.append(cpu_seconds(model.fit, X, y))
            answers.append((y_test, model.predict_proba(X_test)))
        results[f"{name} loss"] = log_loss(*map(np.concatenate, zip(*answers, strict=True)))
        results[f"{name} s"] = np.mean(times)
    return results


def suite():
    table = pd.DataFrame({name: compare(list(splits(name, WIDE))) for name in tables_in(WIDE)}).T
    table.loc["suite"] = [
        suite_score(values) if name.endswith("loss") else values.sum()
        for name, values in table.items()
    ]
    show("Wide tables", table.assign(ratio=table["gmmclf s"] / table["logistic s"]))


def model():
    X, y, X_test, _ = next(splits("intents", WIDE))
    fitted, row = GMMClassifier(n_jobs=1).fit(X, y), X_test[:1]
    with tempfile.TemporaryDirectory() as folder:
        fitted.save(path := Path(folder) / "intents.gmm")
        costs = {"file, MB": path.stat().st_size / 1e6}
    costs["one row's prediction, ms"] = 1000 * cpu_seconds(fitted.predict_proba, row, repeats=10)
    costs["its evidence, ms"] = 1000 * cpu_seconds(lambda: fitted.explain(row).evidence)
    costs["its importance, ms"] = 1000 * cpu_seconds(lambda: fitted.explain(row).importance)
    show("A model of intents", pd.Series(costs).to_frame("cost"), 1)


def limit():
    """Just under the limit on columns: ten classes that differ in a few latent factors."""
    generator, n, d = np.random.default_rng(0), 2500, 1999
    y = generator.integers(10, size=n)
    latent = generator.normal(size=(n, 30)) + 0.5 * generator.normal(size=(10, 30))[y]
    X = latent @ generator.normal(size=(30, d)) + 5 * generator.normal(size=(n, d))
    results = compare([(X[500:], y[500:], X[:500], y[:500])])
    results["process peak, MB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    show(f"{n - 500:,} x {d:,}, 10 classes", pd.Series(results).to_frame("result"))


if __name__ == "__main__":
    print(hardware())
    warnings.simplefilter("ignore", FutureWarning)
    with threadpool_limits(1):
        # Compiling is a cost of the first run after an install, and not of a fit.
        X, y, *_ = next(splits("meats", WIDE))
        GMMClassifier().fit(X, y).explain(X[:1]).importance  # noqa: B018
        parts = {part.__name__: part for part in (suite, model, limit)}
        for name in sys.argv[1:] or parts:
            parts[name]()
