"""How far log loss rises on rows that are unlike the training rows.

    python experiments/unlike.py [--seed 0] [--subjects FOLDER] [--only MEASURE ...] [table ...]

Each figure but `runaway` is (log loss + 0.05) over that of a fit that knew what was coming, so a
model that is not misled scores 1. `runaway` is the mean change in probability as a value goes from
just past the highest seen to far beyond it. A table of subjects has `target`, `subject`, and a
`fold` that keeps each subject whole.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, RECORDS, log_loss, read, show, tables_in
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier

from gmmclf import GMMClassifier

TABLES = ["pima", "credit", "penguins", "vehicle", "wdbc", "phoneme", "diamonds", "taiwan"]
MOST_ROWS, REPEATED_CASES = 4000, 600


def loss(model, X, y):
    return log_loss(y, model.predict_proba(X)) + 0.05


class Problem:
    """One table, split, with a model of its clean training rows."""

    def __init__(self, name, make_model, seed):
        X, y, folds = read(name, DATA if name in tables_in(DATA) else RECORDS)
        self.measured = [c for c in X.select_dtypes("number") if X[c].nunique() > 10]
        X = X.astype(dict.fromkeys(self.measured, float))
        kept = np.random.default_rng(0).permutation(len(y))[:MOST_ROWS]
        train, test = kept[folds[kept] > 1], kept[folds[kept] <= 1]
        self.X, self.y, self.test, self.truth = X.iloc[train], y[train], X.iloc[test], y[test]
        self.make_model, self.generator = make_model, np.random.default_rng(seed)
        self.model = make_model().fit(self.X, self.y)

    def most_telling(self):
        cells = self.X[self.measured]
        forest = ExtraTreesClassifier(100, min_samples_leaf=3, random_state=0)
        forest.fit(cells.fillna(cells.median()), self.y)
        return cells.columns[np.argsort(-forest.feature_importances_)]

    def repeats(self, counts=(5, 5)):
        """Measure each case with 1% of noise, so many times in the first class and the others."""
        y = self.y[:REPEATED_CASES]
        cases = np.repeat(np.arange(len(y)), np.where(y == y[0], *counts))
        cells = self.X[self.measured]
        noise = self.generator.normal(0, 0.01 * cells.std(), (len(cases), cells.shape[1]))
        X = self.X.iloc[cases].reset_index(drop=True)
        X[self.measured] += noise
        unaware, aware = (self.make_model().fit(X, y[cases], groups=it) for it in (None, cases))
        return loss(unaware, self.test, self.truth) / loss(aware, self.test, self.truth)

    def uneven_repeats(self):
        return self.repeats((8, 2))

    def lost_column(self):
        """The worst of the three most telling columns, when it is blank in every new row."""
        order = self.most_telling()
        ratios = []
        for name in [c for c in order if self.X[c].notna().all()][:3] or order[:1]:
            refit = self.make_model().fit(self.X.drop(columns=name), self.y)
            blank = loss(self.model, self.test.assign(**{name: np.nan}), self.truth)
            ratios.append(blank / loss(refit, self.test.drop(columns=name), self.truth))
        return max(ratios)

    def useless(self, count):
        def widened(X):
            noise = pd.DataFrame(self.generator.normal(size=(len(X), count)), X.index)
            return X.join(noise.add_prefix("noise"))

        model = self.make_model().fit(widened(self.X), self.y)
        return loss(model, widened(self.test), self.truth) / loss(self.model, self.test, self.truth)

    def runaway(self):
        name = self.most_telling()[0]
        low, high = self.X[name].min(), self.X[name].max()
        near, far = (
            self.model.predict_proba(self.test.assign(**{name: high + spans * (high - low)}))
            for spans in (0.2, 30)
        )
        return np.abs(near - far).sum(axis=1).mean() / 2


WITH_GROUPS = {"repeats": Problem.repeats, "uneven_repeats": Problem.uneven_repeats}
MEASURES = {
    "lost_column": Problem.lost_column,
    **{f"useless_{n}": lambda problem, n=n: problem.useless(n) for n in (3, 30, 200)},
    "runaway": Problem.runaway,
}


def subjects(path):
    """Fit without the subjects, and score new ones, and further rows of the known ones."""
    X, y, folds = read(path.name.removesuffix(".csv.gz"), path.parent)
    groups, is_spare = X.pop("subject"), np.random.default_rng(0).random(len(y)) < 0.2
    losses = []
    for fold in range(1 if len(y) > 2500 else 4):
        train = (folds != fold) & ~is_spare
        models = [
            GMMClassifier().fit(X[train], y[train], groups=it) for it in (None, groups[train])
        ]
        tests = folds == fold, (folds != fold) & is_spare
        losses.append([[loss(model, X[rows], y[rows]) for model in models] for rows in tests])
    unaware, aware = np.mean(losses, axis=0).T
    return pd.Series(unaware / aware, ["new_subjects", "known_subjects"])


def with_means(table):
    means = np.exp(np.log(table.clip(1e-12)).mean(axis=1))
    return table.assign(mean=means.mask(table.index == "runaway", table.mean(axis=1)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--subjects", type=Path, help="a folder of tables with subjects")
    parser.add_argument("--only", nargs="*", default=[*WITH_GROUPS, *MEASURES, "boosting"])
    options = parser.parse_args()
    peers = {GMMClassifier: WITH_GROUPS | MEASURES}
    if "boosting" in options.only:  # it takes no groups
        peers[HistGradientBoostingClassifier] = MEASURES
    for peer, measures in peers.items():
        chosen = {name: measure for name, measure in measures.items() if name in options.only}
        figures = {}
        for table in options.tables if chosen else ():
            problem = Problem(table, peer, options.seed)
            figures[table] = {name: measure(problem) for name, measure in chosen.items()}
        show(peer.__name__, with_means(pd.DataFrame(figures)))
    if options.subjects:
        paths = sorted(options.subjects.glob("*.csv.gz"))
        show(
            "Subjects", with_means(pd.DataFrame({p.name.split(".")[0]: subjects(p) for p in paths}))
        )
