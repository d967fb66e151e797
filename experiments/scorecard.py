"""The scorecard's log loss beside optbinning's, on the first fold of each two-class table.

    python experiments/scorecard.py [FOLDER] [--model gmmclf | optbinning]

Each model needs only its own package, so the two may run in different environments.
"""

import argparse
import time
from pathlib import Path

import pandas as pd
from common import RECORDS, hardware, log_loss, show, splits, suite_score, tables_in


def ours(X, y):
    from gmmclf import GMMClassifier
    from gmmclf.export.points import Scale, points_table

    model = GMMClassifier.scorecard().fit(X, y)
    kinds = points_table(model.scorer(), Scale.of(model.scorer()))["kind"]
    return model, kinds.isin(["range", "level"]).sum()


def optbinning(X, y):
    """Its defaults, except that blanks get their own weight of evidence."""
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    levels = list(X.select_dtypes(exclude="number"))
    process = BinningProcess(list(X), categorical_variables=levels)
    model = Scorecard(process, LogisticRegression(max_iter=1000))
    model.fit(X, y, metric_missing="empirical")
    return model, (~model.table()["Bin"].astype(str).isin(["Special", "Missing"])).sum()


def measure(fit, folder):
    results = {}
    for name in tables_in(folder):
        X, y, X_test, y_test = next(splits(name, folder))
        if y.max() == 1:
            start = time.process_time()
            model, bins = fit(X, y)
            seconds, loss = (
                time.process_time() - start,
                log_loss(y_test, model.predict_proba(X_test)),
            )
            results[name] = {"log loss": loss, "bins": bins, "seconds": seconds}
    return pd.DataFrame(results).T


if __name__ == "__main__":
    models = {"gmmclf": ours, "optbinning": optbinning}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=RECORDS)
    parser.add_argument("--model", choices=models)
    arguments = parser.parse_args()
    print(hardware())
    for model in [arguments.model] if arguments.model else models:
        table = measure(models[model], arguments.folder)
        show(f"{model}: suite score {suite_score(table['log loss']):.4f}", table, 4)
