"""How far log loss rises when a table is spoilt in ways that keep its information.

python experiments/spoilt.py [seed] [table ...]

A model that is not misled scores 1. Each figure is (log loss + 0.05) over that of a reference: the
clean table, or one that has lost as much information.
"""

import sys

import numpy as np
import pandas as pd
from common import log_loss, read, show
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from gmmclf import GMMClassifier

TABLES = ["banknote", "pima", "credit", "penguins", "phoneme", "vehicle", "thyroid", "banana"]
MOST_ROWS = 4000
REFERENCES = {"codes": "blanks", "copies with slips": "wrong labels"}


def spoilings(X, y, test, generator):
    """Each way's name, and what it changes of the training rows, labels, weights and test rows."""
    measured = [name for name in X.select_dtypes("number") if X[name].nunique() > 10]
    n = len(X)

    def with_extra(then, now):
        return {"X": X.assign(extra=then), "test": test.assign(extra=now)}

    def with_gaps(rows, value, seed):
        gaps = np.random.default_rng(seed).random((len(rows), len(measured))) < 0.05
        return rows.assign(**rows[measured].mask(gaps, value))

    def dates(count, year):
        return pd.Timestamp(year, 1, 1) + pd.to_timedelta(generator.integers(0, 365, count), "D")

    yield "clean", {}
    for deviations in (60, 1_000, 10_000_000):
        spoilt, far = X.copy(), X[measured].mean() - deviations * X[measured].std()
        spoilt.loc[X.index[generator.integers(n)], measured] = far.round().to_numpy()
        yield f"a row {deviations:,} deviations out", {"X": spoilt}
    spoilt = X.copy()
    for row in generator.choice(n, max(n // 100, 2), replace=False):
        spoilt.loc[X.index[row], generator.choice(measured)] *= 1000
    yield "slips of unit", {"X": spoilt}
    for name, value in (("blanks", np.nan), ("codes", -9999999.0)):
        yield name, {"X": with_gaps(X, value, 1), "test": with_gaps(test, value, 2)}
    yield "a code at predict", with_extra(generator.normal(size=n), 9999999.0)
    yield "later dates", with_extra(dates(n, 2021), dates(len(test), 2025))
    yield "a later year", with_extra(generator.integers(2019, 2022, n), 2026)
    is_blank = (y == y[0]) & (generator.random(n) < 0.15)
    branches = np.where(is_blank, None, generator.choice(list("NSEW"), n))
    yield "a new level", with_extra(pd.Categorical(branches), pd.Categorical(["X"] * len(test)))
    yield "survey weights", {"weights": generator.lognormal(7, 0.3, n)}
    copies = np.repeat(np.arange(n), 3)
    labels, slips = y[copies], generator.random(3 * n) < 0.04
    labels[slips] = generator.choice(y, slips.sum())
    yield "wrong labels", {"y": labels[::3]}
    yield "copies with slips", {"X": X.iloc[copies], "y": labels}


def gmmclf(X, y, weights):
    return GMMClassifier().fit(X, y, weights)


def boosting(X, y, weights):
    def without_dates(rows):
        return rows.astype(dict.fromkeys(rows.select_dtypes("datetime"), "int64"))

    model = make_pipeline(FunctionTransformer(without_dates), HistGradientBoostingClassifier())
    return model.fit(X, y, histgradientboostingclassifier__sample_weight=weights)


def rises(fit, table, seed):
    X, y, folds = read(table)
    kept = np.random.default_rng(0).permutation(len(y))[:MOST_ROWS]
    X = X.astype(dict.fromkeys(X.select_dtypes("number"), float))
    train, test = kept[folds[kept] > 1], kept[folds[kept] <= 1]
    clean = {"X": X.iloc[train], "y": y[train], "weights": None, "test": X.iloc[test]}
    losses = {}
    for name, changes in spoilings(
        clean["X"], clean["y"], clean["test"], np.random.default_rng(seed)
    ):
        case = clean | changes
        proba = fit(case["X"], case["y"], case["weights"]).predict_proba(case["test"])
        losses[name] = log_loss(y[test], proba) + 0.05
    ratios = {name: loss / losses[REFERENCES.get(name, "clean")] for name, loss in losses.items()}
    return pd.Series(ratios).drop(["clean", *REFERENCES.values()])


if __name__ == "__main__":
    seed, tables = int(sys.argv[1]) if sys.argv[1:] else 0, sys.argv[2:] or TABLES
    for fit in (gmmclf, boosting):
        table = pd.DataFrame({name: rises(fit, name, seed) for name in tables})
        mean, worst = np.exp(np.log(table).stack().mean()), table.stack().max()
        show(f"{fit.__name__}: geometric mean {mean:.3f}, worst {worst:.2f}", table, 2)
