"""What the experiments share: the tables, their scoring, and where results go."""

import platform
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_info

DATA = Path(__file__).parents[1] / "data"
RECORDS = DATA / "records"
OUTPUT = Path(__file__).parent / "output"

# Held-out rows of real tables have some.
warnings.filterwarnings("ignore", ".*seen in training")


def tables_in(folder=DATA):
    return sorted(path.name.removesuffix(".csv.gz") for path in folder.glob("*.csv.gz"))


def read(name, folder=DATA):
    """X, with text as categories; y, as class numbers; and each row's fold."""
    table = pd.read_csv(folder / f"{name}.csv.gz", dtype={"target": str})
    X = table.drop(columns=["target", "fold"])
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    return X, pd.factorize(table["target"], sort=True)[0], table["fold"].to_numpy()


def splits(name, folder=DATA):
    """Training and test rows: five folds up to 2,500 rows, and above that the first."""
    X, y, folds = read(name, folder)
    for fold in range(5 if len(X) <= 2500 else 1):
        test = folds == fold
        yield X[~test], y[~test], X[test], y[test]


def held_out(make_model, table_splits):
    """The test rows' classes and probabilities, over all the splits."""
    pairs = [
        (y_test, make_model().fit(X, y).predict_proba(X_test))
        for X, y, X_test, y_test in table_splits
    ]
    return tuple(map(np.concatenate, zip(*pairs, strict=True)))


def log_loss(y, proba):
    return -np.log(np.maximum(proba[np.arange(len(y)), y], 1e-6)).mean()


def brier(y, proba):
    return ((proba - np.eye(proba.shape[1])[y]) ** 2).sum(axis=1).mean()


def suite_score(losses):
    return np.exp(np.log(losses + 0.01).mean())


def show(title, table, digits=3):
    print(f"\n{title}\n{table.round(digits).to_string()}", flush=True)


def save(figure, name):
    OUTPUT.mkdir(exist_ok=True)
    figure.savefig(OUTPUT / f"{name}.png", dpi=110)
    print(f"Saved experiments/output/{name}.png")


def hardware():
    kernels = {pool.get("architecture") for pool in threadpool_info() if pool["user_api"] == "blas"}
    return f"{platform.machine()}, {joblib.cpu_count()} cores, BLAS kernels {sorted(kernels)}"
