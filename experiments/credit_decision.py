"""The cost of lending decisions, where a missed bad loan costs 5 and a refused good one 1."""

import numpy as np
import pandas as pd
from benchmark import on_plain_numbers
from common import held_out, read, show
from sklearn.linear_model import LogisticRegression

from gmmclf import GMMClassifier, decide

COSTS = np.array([[0, 5], [1, 0]])  # [true class, action], with bad before good

X, y, folds = read("credit")
all_folds = [(X[folds != f], y[folds != f], X[folds == f], y[folds == f]) for f in range(5)]
models = {"gmmclf": GMMClassifier, "logistic": lambda: on_plain_numbers(LogisticRegression())}
costs = {}
for name, make in models.items():
    truth, proba = held_out(make, all_folds)
    costs[name] = {
        "least expected cost": COSTS[truth, decide(proba, [0, 1], costs=COSTS).astype(int)].mean(),
        "likeliest class": COSTS[truth, proba.argmax(axis=1)].mean(),
    }
show("Cost for each applicant, over five folds", pd.DataFrame(costs).T)
