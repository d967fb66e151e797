"""What unlabelled rows add when each class has very few labels."""

import numpy as np
import pandas as pd
from common import log_loss, read, show, splits

from gmmclf import GMMClassifier

TABLES = "banana banknote glass ionosphere iris penguins pima segment thyroid vehicle wdbc wine"


def keep_labels(y, count, seed):
    generator = np.random.default_rng(seed)
    kept = np.concatenate([generator.permutation(np.flatnonzero(y == c))[:count] for c in set(y)])
    return np.where(np.isin(np.arange(len(y)), kept), y, -1)


X, y, _ = read("penguins")
measured = X.select_dtypes("number").dropna()
y = y[measured.index]
accuracies = [
    GMMClassifier(unlabeled=-1).fit(measured, keep_labels(y, 1, seed)).score(measured, y)
    for seed in range(10)
]
print(f"Penguins' four measurements, one label a class: accuracy {np.mean(accuracies):.3f}")

rows = {}
for table in TABLES.split():
    X, y, X_test, y_test = next(splits(table))
    draws = []
    for seed in range(10):
        partly = keep_labels(y, 3, seed)
        both = GMMClassifier(unlabeled=-1).fit(X, partly).predict_proba(X_test)
        alone = GMMClassifier().fit(X[partly >= 0], y[partly >= 0]).predict_proba(X_test)
        draws.append([log_loss(y_test, both), log_loss(y_test, alone)])
    rows[table] = np.mean(draws, axis=0)
results = pd.DataFrame(rows, ["with unlabelled rows", "labels alone"]).T
show("Held-out log loss at 3 labels a class, mean of 10 draws", results)
