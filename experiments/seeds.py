"""How many loan decisions change with the seed, where a missed bad loan costs five good ones.

python experiments/seeds.py [TABLE TARGET BAD_CLASS]
"""

import sys
from itertools import combinations

import numpy as np
import pandas as pd
from common import DATA

from gmmclf import GMMClassifier

if __name__ == "__main__":
    path, target, bad = sys.argv[1:] or (DATA / "credit.csv.gz", "target", "bad")
    table = pd.read_csv(path, dtype={target: str}).drop(columns="fold", errors="ignore")
    X, y = table.drop(columns=target), (table[target] == bad).to_numpy()
    test = np.random.default_rng(0).random(len(y)) < 0.4
    risks = [
        GMMClassifier(random_state=seed).fit(X[~test], y[~test]).predict_proba(X[test])[:, 1]
        for seed in range(4)
    ]
    flips = np.mean([(a > 1 / 6) != (b > 1 / 6) for a, b in combinations(risks, 2)])
    print(f"Between two seeds, {flips:.1%} of {test.sum():,} decisions differ.")
    print(f"Mean risk {np.mean(risks):.1%}, against {y[test].mean():.1%} observed.")
