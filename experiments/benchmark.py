"""Log loss and Brier score of the default classifier and its peers, on the tables in data/.

Peers that a folder's peers.csv records are read from it, and the others are run.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import (
    DATA,
    RECORDS,
    brier,
    hardware,
    held_out,
    log_loss,
    show,
    splits,
    suite_score,
    tables_in,
)
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from gmmclf import GMMClassifier, calibration


def on_plain_numbers(model):
    columns = make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    return make_pipeline(columns, model)


def catboost(X):
    from catboost import CatBoostClassifier

    levels = list(X.select_dtypes("category"))
    as_text = FunctionTransformer(lambda X: X.assign(**{c: X[c].cat.codes for c in levels}))
    options = {"cat_features": levels, "verbose": 0, "allow_writing_files": False}
    return make_pipeline(as_text, CatBoostClassifier(**options))


def compare(folder, live_catboost, seed):
    models = {
        "gmmclf": lambda X: GMMClassifier(random_state=seed),
        "hist_boosting": lambda X: on_plain_numbers(HistGradientBoostingClassifier(random_state=0)),
        "random_forest": lambda X: on_plain_numbers(RandomForestClassifier(random_state=0)),
        "logistic": lambda X: on_plain_numbers(LogisticRegression(max_iter=1000)),
        **({"catboost": catboost} if live_catboost else {}),
    }
    recorded = pd.DataFrame(columns=["peer"])
    if (folder / "peers.csv").exists():
        recorded = pd.read_csv(folder / "peers.csv")
        models = {name: models[name] for name in models.keys() & {"gmmclf", "catboost"}}
    records, extras = [], {}
    for table in tables_in(folder):
        folds = list(splits(table, folder))
        for peer, make in models.items():
            start = time.perf_counter()
            y, proba = held_out(lambda make=make, X=folds[0][0]: make(X), folds)
            seconds = (time.perf_counter() - start) / len(folds)
            assert np.isfinite(proba).all(), (table, peer)
            records.append((table, peer, log_loss(y, proba), brier(y, proba)))
            if peer == "gmmclf":
                p = calibration.calibration_test(y, proba).pvalue
                extras[table] = {"calibration p": p, "fit and predict s": seconds}
    results = pd.DataFrame(records, columns=["table", "peer", "log_loss", "brier"])
    if len(recorded):
        results = pd.concat([results, recorded[~recorded["peer"].isin(models)]])

    losses, briers = (
        results.pivot(index="table", columns="peer", values=score)
        for score in ("log_loss", "brier")
    )
    shown = losses[list(dict.fromkeys([*models, *losses.filter(["catboost", "hist_boosting"])]))]
    show("Log loss", shown.join(pd.DataFrame(extras).T), 4)
    suite = {
        "log loss": losses.apply(suite_score),
        "Brier": briers.apply(suite_score),
        "tables that gmmclf wins": losses.gt(losses["gmmclf"], axis=0).sum(),
    }
    show("Suite", pd.DataFrame(suite).sort_values("log loss"), 4)


def steps(folder):
    """What the suite loses when a step of the recipe is left out."""

    def suite(**params):
        pairs = [
            held_out(lambda: GMMClassifier(**params), splits(table, folder))
            for table in tables_in(folder)
        ]
        return {
            score.__name__: suite_score(np.array([score(*pair) for pair in pairs]))
            for score in (log_loss, brier)
        }

    without = {
        "nothing": {},
        "binned members": {"binning": False},
        "the average": {"max_members": 1},
        "a mixture for each class": {"mixture": "shared"},
    }
    rows = {step: suite(**params) for step, params in without.items()}
    show("The default, without", pd.DataFrame(rows).T)


def missing_cells():
    models = {
        "gmmclf": GMMClassifier,
        "after median filling": lambda: make_pipeline(
            SimpleImputer(strategy="median"), GMMClassifier()
        ),
        "hist_boosting": HistGradientBoostingClassifier,
    }
    generator, rows = np.random.default_rng(0), {}
    for table in ("wine", "wdbc", "vehicle"):
        folds = [
            (X.mask(generator.random(X.shape) < 0.2), y, Z.mask(generator.random(Z.shape) < 0.2), z)
            for X, y, Z, z in splits(table)
        ]
        rows[table] = {name: log_loss(*held_out(make, folds)) for name, make in models.items()}
    show("Log loss with 20% of cells removed", pd.DataFrame(rows).T)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--catboost", action="store_true", help="run it too (pip install catboost)")
    parser.add_argument("--steps", action="store_true", help="score each step of the recipe")
    parser.add_argument("--missing", action="store_true", help="score tables with cells removed")
    parser.add_argument("--folder", type=Path, help="one folder of tables, and not both suites")
    parser.add_argument("--seed", type=int, default=0, help="of the default classifier")
    arguments = parser.parse_args()
    print(hardware())
    if arguments.missing:
        missing_cells()
    else:
        for folder in [arguments.folder] if arguments.folder else [DATA, RECORDS]:
            if arguments.steps:
                steps(folder)
            else:
                compare(folder, arguments.catboost, arguments.seed)
