"""`typicality(X, of_class="normal")` against Hotelling's T², and `drift` on rows in time order.

Usage: python experiments/process_monitoring.py plant.csv.gz

The table has sensor columns in time order; `target`, with the class "normal" and some faults;
`subject`, which numbers blocks of consecutive rows; and `fold`, which is 0 for separate test runs.
"""

import sys

import numpy as np
import pandas as pd
from common import show
from scipy import stats

from gmmclf import GMMClassifier

LEVEL = 0.01

table = pd.read_csv(sys.argv[1])
X, y, blocks = table.drop(columns=["target", "subject", "fold"]), table["target"], table["subject"]
test, normal = table["fold"] == 0, y == "normal"
faults = y[~normal].unique()

steady = X[~test & normal]
(n, d), centred = steady.shape, (X - steady.mean()).to_numpy()
t_squared = np.sum(centred * np.linalg.solve(steady.cov(), centred.T).T, axis=1)
hotelling = stats.f.sf(t_squared * n * (n - d) / (d * (n * n - 1)), d, n - d)

found, leading = {}, {}
for fault in faults:
    train, new = ~test & (y != fault), test & (y == fault)
    model = GMMClassifier().fit(X[train], y[train], groups=blocks[train])
    own = model.typicality(X, of_class="normal")
    for name, p in {"any class": model.typicality(X), "normal": own}.items():
        found[name, fault] = np.mean(p[test & normal] <= LEVEL), np.mean(p[new] <= LEVEL)
    # T² is given the limit at which it raises as many false alarms on the test run.
    false_alarms = found["normal", fault][0]
    for name, limit in {
        "T², own limit": LEVEL,
        "T², matched": np.quantile(hotelling[test & normal], false_alarms),
    }.items():
        found[name, fault] = [np.mean(hotelling[it] <= limit) for it in (test & normal, new)]
    shares = model.explain_typicality(X[new][::20], of_class="normal").mean()
    leading[fault] = ", ".join(f"{k} {v:.0f}" for k, v in shares.nlargest(3).items())
found = pd.DataFrame(found, ["false alarms", "found"]).T.unstack(sort=False)
show(f"Share of rows flagged at {LEVEL}, with each fault left out of training", found)
show("The columns that explain_typicality names", pd.Series(leading))

# Only the columns are watched, so any label serves for a model of the normal run.
labels = np.random.default_rng(0).random(n) < 0.5
alarms = {}
for name, trained, given in [
    ("no groups", None, None),
    ("groups", blocks[steady.index], np.zeros(100)),
]:
    model = GMMClassifier().fit(steady, labels, groups=trained)
    alarms[name] = {
        label: sum(
            model.drift(rows[start : start + 100], groups=given).attrs["alarm"]
            for start in np.linspace(0, len(rows) - 100, 20).astype(int)
        )
        for label, rows in X[test].groupby(y)
    }
show("Alarms from drift in 20 overlapping windows of 100 rows", pd.DataFrame(alarms).T)
