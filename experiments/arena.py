"""The default classifier's place among TabArena's published results.

    python experiments/arena.py FOLDER

The folder has the tables, each with `target` and `fold`, and `published.csv`, with `table`,
`method` and `error`. The error is 1 - AUC for two classes and log loss for more, on fold 0.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import hardware, log_loss, read, show
from sklearn.metrics import roc_auc_score

from gmmclf import GMMClassifier

REFERENCE = "CAT (default)"


def measure(name, folder, seed):
    X, y, folds = read(name, folder)
    test, start = folds == 0, time.process_time()
    model = GMMClassifier(random_state=seed).fit(X[~test], y[~test])
    seconds, proba = time.process_time() - start, model.predict_proba(X[test])
    is_binary = proba.shape[1] == 2
    error = 1 - roc_auc_score(y[test], proba[:, 1]) if is_binary else log_loss(y[test], proba)
    return {"error": error, "fit, CPU s": seconds}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    folder, seed = arguments.folder, arguments.seed
    print(hardware())
    published = pd.read_csv(folder / "published.csv")
    errors = published.pivot(index="table", columns="method", values="error")
    own = pd.DataFrame({name: measure(name, folder, seed) for name in errors.index}).T
    errors["gmmclf"] = own["error"]
    ratios = errors.div(errors[REFERENCE], axis=0)
    show("Each table", own.assign(**{"over CatBoost's": ratios["gmmclf"]}))
    board = {"mean rank": errors.rank(axis=1).mean(), "ratio": np.exp(np.log(ratios).mean())}
    show("Each method", pd.DataFrame(board).sort_values("mean rank").reset_index())
