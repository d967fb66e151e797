"""`typicality`: how often known rows are flagged, and how well an unseen class stands out."""

import numpy as np
import pandas as pd
from common import show, splits, tables_in
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

from gmmclf import GMMClassifier

generator, flagged = np.random.default_rng(0), {}
for table in tables_in():
    whole, gapped = [], []
    for X, y, X_test, _ in splits(table):
        model = GMMClassifier().fit(X, y)
        whole.extend(model.typicality(X_test) < 0.05)
        gapped.extend(model.typicality(X_test.mask(generator.random(X_test.shape) < 0.2)) < 0.05)
    flagged[table] = {"as they are": np.mean(whole), "20% of cells removed": np.mean(gapped)}
summary = pd.DataFrame(flagged).T.agg(["min", "median", "max"])
show("Share of held-out known rows under 0.05, over the tables", summary)

for table in ("segment", "letter"):
    X, y, X_test, y_test = next(splits(table))
    areas = []
    for left_out in np.unique(y):
        known = y != left_out
        scores = {
            "typicality": GMMClassifier().fit(X[known], y[known]).typicality(X_test),
            "IsolationForest": IsolationForest(random_state=0).fit(X[known]).score_samples(X_test),
        }
        areas.append({name: roc_auc_score(y_test != left_out, s) for name, s in scores.items()})
    areas = pd.DataFrame(areas)
    ahead = (areas["typicality"] > areas["IsolationForest"]).sum()
    title = f"AUC on {table}, leaving out each class in turn; ahead on {ahead} of {len(areas)}"
    show(title, areas.agg(["mean", "min"]))
