"""Streams in awkward orders, against `fit` on the same rows.

python experiments/streams.py [rows] [case ...]
"""

import sys
import time
from unittest import mock

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import log_loss

from gmmclf import GMMClassifier
from gmmclf.learning.streams import searches

BATCHES = 100


def table(case, n, seed):
    """Rows in the order in which they arrive, their labels, and the true probabilities."""
    generator, order = np.random.default_rng(seed), np.arange(n) / n
    X = pd.DataFrame(generator.normal(size=(n, 3)), columns=["a", "b", "c"])
    odds = X.sum(axis=1).to_numpy()
    is_test = seed > 0
    if case == "regions":
        region = (10 * order).astype(int)
        X["region"] = pd.Categorical.from_codes(region, list("ABCDEFGHIJ"))
        odds = odds + np.array([0, 2, -2, 1, -3, 3, -1, 0.5, -2.5, 2.5])[region]
    elif case == "late column":
        late = generator.normal(size=n)
        X["late"], odds = np.where(is_test | (order >= 0.25), late, np.nan), odds + 2 * late
    elif case == "moving range":
        X["moving"] = 10 * order + generator.normal(size=n) / 2
        odds = odds + 0.6 * (X["moving"].to_numpy() - 5)
    elif case == "time stamp":
        X["time"] = order
    elif case == "reversed halfway":
        odds = np.where(is_test | (order >= 0.5), -odds, odds)
    elif case == "5,000 levels":
        shares = 1 / np.arange(1, 5001)
        shop = generator.choice(5000, n, p=shares / shares.sum())
        X["shop"] = pd.Categorical.from_codes(shop, [f"shop {i}" for i in range(5000)])
        odds = odds + np.random.default_rng(5).normal(size=5000)[shop]
    y = generator.random(n) < expit(odds)
    rows = np.argsort(y, kind="stable") if case == "sorted by class" else np.arange(n)
    return X.iloc[rows], y[rows], expit(odds)[rows]


def compare(case, n):
    (X, y, _), (X_test, y_test, chances) = table(case, n, 0), table(case, 50_000, 1)
    start = time.process_time()
    fitted = GMMClassifier(n_jobs=1).fit(X, y)
    middle, streamed = time.process_time(), GMMClassifier(n_jobs=1)
    with mock.patch.object(searches, "fit_classifier", wraps=searches.fit_classifier) as calls:
        for rows in np.array_split(np.arange(n), BATCHES):
            streamed.partial_fit(X.iloc[rows], y[rows])
    return {
        "best possible": log_loss(y_test, chances),
        "fit": log_loss(y_test, fitted.predict_proba(X_test)),
        "stream": log_loss(y_test, streamed.predict_proba(X_test)),
        "searches": calls.call_count,
        "time over fit's": (time.process_time() - middle) / (middle - start),
    }


if __name__ == "__main__":
    cases = sys.argv[2:] or [
        "sorted by class",
        "regions",
        "late column",
        "moving range",
        "time stamp",
        "reversed halfway",
        "5,000 levels",
    ]
    size = int(sys.argv[1]) if sys.argv[1:] else 200_000
    results = pd.DataFrame.from_dict({case: compare(case, size) for case in cases}, orient="index")
    print(results.round(3).to_string())
