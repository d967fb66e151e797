"""The search over 14 covariance models and 1 to 9 components, against R's mclust.

With `--alone`, each cell of the grid is also fitted by itself. With `--strays`, each table is
searched again with three cells a hundred times too large. If Rscript and mclust are installed
(Debian's r-cran-mclust), mclust is timed in the same run. Times are CPU seconds on one thread.
"""

import argparse
import os
import shutil
import subprocess
import time

import numpy as np
import pandas as pd
from common import DATA, hardware, show
from sklearn.metrics import adjusted_rand_score

from gmmclf import GaussianMixture

FOLDER = DATA / "clusters"
GRID = pd.read_csv(FOLDER / "mclust_grid.csv", index_col=[0, 1, 2])["bic"].sort_index()
BEST = pd.read_csv(FOLDER / "mclust_best.csv", index_col=0)
TIME_MCLUST = """
suppressMessages(library(mclust))
X <- read.csv(file("stdin"))
cat(sum(system.time(Mclust(X, verbose = FALSE))[1:2]))
"""


def measurements(name):
    """The number columns of the complete rows, as mclust was given them, and the known classes."""
    table = pd.read_csv((FOLDER if name == "crabs" else DATA) / f"{name}.csv.gz")
    X = table.drop(columns=["target", "fold"], errors="ignore").select_dtypes("number").dropna()
    return X, table["target"][X.index]


def mclust_seconds(X):
    if not shutil.which("Rscript"):
        return float("nan")
    one_thread = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        ["Rscript", "-e", TIME_MCLUST],
        input=X.to_csv(index=False),
        capture_output=True,
        text=True,
        env=one_thread,
    )
    return float("nan" if done.returncode else done.stdout)


def search(X, seed, selection="bic"):
    model = GaussianMixture("auto", covariance_type="auto", selection=selection, n_jobs=1)
    return model.set_params(random_state=seed).fit(X)


def compare(name, options):
    X, y = measurements(name)
    started = time.process_time()
    model = search(X, options.seed)
    seconds = time.process_time() - started
    theirs = GRID[name].loc[:, 2:6]
    ours = model.search_results_.set_index(["covariance_type", "n_components"])["bic"]
    row = {
        "chosen": f"{model.covariance_type_} {model.n_components_}",
        "mclust's": f"{BEST['model'][name]} {BEST['components'][name]}",
        "BIC - mclust's": model.bic(X) - BEST["bic"][name],
        "ARI": adjusted_rand_score(y, model.predict(X)),
        "mclust's ARI": BEST["ari"][name],
        "ARI by ICL": adjusted_rand_score(y, search(X, options.seed, "icl").predict(X)),
        "cells": len(theirs),
        "worse by 2": int((ours[theirs.index] - theirs > 2).sum()),
        "better by 2": int((ours[theirs.index] - theirs < -2).sum()),
        "seconds": seconds,
    }
    if not options.no_r:
        row["time / mclust's"] = seconds / mclust_seconds(X)
    if options.strays:
        spoilt, generator = X.to_numpy(float, copy=True), np.random.default_rng(options.seed)
        rows = generator.choice(len(X), 3, replace=False)
        spoilt[rows, generator.integers(X.shape[1], size=3)] *= 100
        again = search(spoilt, options.seed)
        row["ARI with strays"] = adjusted_rand_score(y, again.predict(spoilt))
        row["strays named"] = np.isin(rows, again.set_aside_["row"]).sum()
    if options.alone:
        row["worse alone"] = sum(
            GaussianMixture(k, covariance_type=kind, random_state=options.seed).fit(X).bic(X)
            > bic + 2
            for (kind, k), bic in theirs.items()
        )
    return row


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--alone", action="store_true")
parser.add_argument("--strays", action="store_true")
parser.add_argument("--no-r", action="store_true", help="do not time mclust")
options = parser.parse_args()

search(measurements("iris")[0][::5], 0)  # compiles or loads the kernels
table = pd.DataFrame([compare(name, options) for name in BEST.index], BEST.index)
show(f"The chosen models ({hardware()})", table, 2)
for column in table.filter(regex="^(worse|better)"):
    print(f"Cells {column}: {table[column].sum() / table['cells'].sum():.1%}")
for column in table.filter(like="ARI"):
    print(f"Mean {column}: {table[column].mean():.3f}")
