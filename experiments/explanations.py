"""The cost and the error of `explain`, and how often `drift` raises an alarm.

python experiments/explanations.py [explain] [wide] [drift] [priors]
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from common import hardware, read, show
from scipy.special import expit

from gmmclf import GMMClassifier


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def linear(n, d, seed):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(n, d))
    return X, (generator.random(n) < expit(X[:, :3].sum(axis=1))).astype(int)


def explain():
    """The error is the root mean square gap to 400 orderings, over the contributions' own size."""
    results = {}
    for name in ("linear, 20", "credit", "wdbc"):
        X, y = linear(3000, 20, 0) if name.startswith("linear") else read(name)[:2]
        X = pd.DataFrame(X)
        model = GMMClassifier(n_jobs=1).fit(X, y)
        some, many = X.sample(100, random_state=0), X.sample(20_000, replace=True, random_state=0)
        model.explain(some[:1]).importance  # noqa: B018 (it loads the kernels)
        sampled, closer = (model.explain(some[:5], orderings=n).contributions for n in (None, 400))
        cost = seconds(lambda: model.explain(some).contributions) / len(some)  # noqa: B023
        prediction = seconds(lambda: model.predict_proba(many)) / len(many)  # noqa: B023
        results[name] = {
            "columns": X.shape[1],
            "CPU seconds for 1,000 rows": 1000 * cost,
            "times predict_proba": cost / prediction,
            "error": np.linalg.norm(sampled - closer) / np.linalg.norm(closer),
        }
    show("Shapley contributions", pd.DataFrame(results).T)


def wide():
    """Made-up embeddings: 20 classes, 384 columns and 30 factors."""
    generator, y = np.random.default_rng(0), np.arange(1200) % 20
    factors = generator.normal(size=(20, 30))[y] * 0.7 + generator.normal(size=(1200, 30))
    X = factors @ generator.normal(size=(30, 384)) + 4 * generator.normal(size=(1200, 384))
    model, row = GMMClassifier(n_jobs=1).fit(X, y), X[:1]
    sampled, closer = (model.explain(row, orderings=n).contributions for n in (None, 40))
    results = {
        "CPU seconds, prediction": seconds(lambda: model.predict_proba(row)),
        "CPU seconds, evidence": seconds(lambda: model.explain(row).evidence),
        "CPU seconds, contributions": seconds(lambda: model.explain(row).contributions),
        "error against 40 orderings": np.linalg.norm(sampled - closer) / np.linalg.norm(closer),
    }
    show("One row of 384 columns", pd.Series(results))


def drift(repeats=10):
    """Real tables, split at random. A shift adds half a deviation to the most varied column."""
    results = []
    for name in ("credit", "hpc", "spam", "vehicle", "pima"):
        X, y, _ = read(name)
        column = X.select_dtypes("number").nunique().idxmax()
        for seed, trained in enumerate((100, len(X) // 2)):
            order = np.random.default_rng(seed).permutation(len(X))
            model = GMMClassifier(1, n_jobs=1).fit(X.iloc[order[:trained]], y[order[:trained]])
            rest = X.iloc[order[trained:]]
            for size in (20, 100, 350):
                for repeat in range(repeats):
                    new = rest.sample(size, random_state=repeat)
                    moved = new.assign(**{column: new[column] + X[column].std() / 2})
                    alarms = (model.drift(rows).attrs["alarm"] for rows in (new, moved))
                    results.append((("100", "half")[seed], size, *alarms))
    table = pd.DataFrame(results, columns=["trained on", "new rows", "unchanged", "shifted"])
    show("Share of tables with an alarm", table.groupby(["trained on", "new rows"]).mean())


def priors(repeats=8):
    """Real tables, with the first class's share set to 10%, 50% or 90% by resampling."""
    results = []
    for name in ("credit", "spam", "phoneme", "pima"):
        X, y, _ = read(name)
        for seed in range(repeats):
            generator = np.random.default_rng(seed)
            train = generator.random(len(X)) < min(0.5, 1000 / len(X))
            model = GMMClassifier(1, max_members=2, n_jobs=1).fit(X[train], y[train])
            first, others = (
                generator.permutation(np.flatnonzero(~train & (y == c))) for c in (0, 1)
            )
            for share in (0.1, 0.5, 0.9):
                size = min(len(first) / share, len(others) / (1 - share))
                rows = X.iloc[[*first[: int(size * share)], *others[: int(size * (1 - share))]]]
                try:
                    _, ((low, high), _) = model.estimate_priors(rows, return_interval=True)
                    results.append((name, False, low <= share <= high, high - low))
                except ValueError:
                    results.append((name, True, np.nan, np.nan))
    table = pd.DataFrame(results, columns=["table", "refused", "covered", "width"])
    show(
        "estimate_priors under a true shift",
        table.astype({"covered": float}).groupby("table").mean(),
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    print(hardware())
    parts = {"explain": explain, "wide": wide, "drift": drift, "priors": priors}
    for part in sys.argv[1:] or parts:
        parts[part]()
