"""Out-of-fold probabilities from a classifier, and from logistic regression as a baseline."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, OneHotEncoder, StandardScaler
from tqdm import tqdm

from gmmclf.files.cells import count, quote_some
from gmmclf.files.outcomes import Outcomes

# Fits a new classifier to some rows, of which a few may be unlabelled.
Fitter = Callable[[pd.DataFrame, Outcomes], Any]


@dataclass(frozen=True)
class Evaluation:
    """Each model's probabilities for the labelled rows, from fits that did not see the row.

    `groups` marks the rows that are not independent evidence, or is None if hardly any are.
    """

    classes: np.ndarray
    proba: dict[str, np.ndarray]
    groups: np.ndarray | None
    folds: int
    notes: list[str]


def cross_validate(
    fitters: Mapping[str, Fitter],
    X: pd.DataFrame,
    outcomes: Outcomes,
    *,
    folds: int = 5,
    seed: int = 0,
    progress: bool = False,
) -> Evaluation:
    """Predict each fold from the others, with the same folds for every model."""
    labelled = outcomes.labelled
    units, notes = find_units(X, outcomes.groups)
    fold_of = assign_folds(units, outcomes, folds, seed)
    used = int(fold_of.max()) + 1
    if used < folds:
        notes.append(f"used {used} folds, since there are only that many separate groups of rows")
    classes = np.unique(outcomes.y[labelled])
    taught = [np.unique(outcomes.y[labelled & (fold_of != fold)]) for fold in range(used)]
    rare = [label for label in classes if not all(label in known for known in taught)]
    if min(map(len, taught)) < 2:
        raise ValueError(
            "too few rows to cross-validate: at least two classes must each have two different "
            f"rows or groups, and {quote_some(rare or classes)} would leave a fold with one class"
        )
    if rare:
        notes.append(
            f"all the rows of {quote_some(rare)} fall in one fold, so they are scored by models "
            "that never saw their class"
        )

    proba = {name: np.zeros((len(X), len(classes))) for name in fitters}
    for fold in tqdm(
        range(used), "Cross-validating", unit="fold", disable=not progress, leave=False
    ):
        test, train = labelled & (fold_of == fold), fold_of != fold
        # A class that a model never saw is as likely as the next row is to be the first of it.
        unseen = 1 / (np.count_nonzero(train & labelled) + len(classes))
        for name, fit in fitters.items():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # the fit on all rows gives them once
                model = fit(X[train], outcomes[train])
                predicted = model.predict_proba(X[test])
            block = np.full((len(predicted), len(classes)), unseen)
            known_share = 1 - unseen * (len(classes) - len(model.classes_))
            block[:, np.searchsorted(classes, model.classes_)] = predicted * known_share
            proba[name][test] = block
    scored = {name: values[labelled] for name, values in proba.items()}
    dependent = outcomes.groups is not None or len(np.unique(units)) < 0.95 * len(units)
    return Evaluation(classes, scored, units[labelled] if dependent else None, used, notes)


def find_units(X: pd.DataFrame, groups: np.ndarray | None) -> tuple[np.ndarray, list[str]]:
    """Number the sets of rows that must share a fold: a row's copies, and a subject's rows.

    The numbers follow the rows' content, so the folds do not depend on the order of the rows.
    """
    ranks = np.zeros(len(X), dtype=np.int64)
    combinations, finely_measured = 1, False
    for name in X:
        codes, values = pd.factorize(X[name], sort=True, use_na_sentinel=False)
        ranks = np.unique(ranks * len(values) + codes, return_inverse=True)[1]
        combinations *= len(values)
        finely_measured |= len(values) > 50 and X[name].dtype.kind in "fM"
    distinct = int(ranks.max()) + 1

    # Where the columns allow few combinations, different cases have equal rows by chance, and
    # new cases will too. Holding out all the copies would test a task that nobody faces.
    if not finely_measured and 10 * distinct >= combinations:
        return (ranks.argsort(kind="stable").argsort() if groups is None else groups), []
    notes = []
    if distinct < len(X):
        notes.append(f"found {count(len(X) - distinct, 'repeated row')}; copies share a fold")
    if groups is None:
        return ranks, notes
    nodes = distinct + int(groups.max()) + 1
    links = coo_array((np.ones(len(X)), (ranks, distinct + groups)), shape=(nodes, nodes))
    joined = connected_components(links.tocsr(), directed=False)[1][ranks]
    # A row that is common among subjects would chain most of them into one fold.
    if np.bincount(joined).max() > max(len(X) / 5, np.bincount(groups).max()):
        return groups, []
    return joined, notes


def assign_folds(units: np.ndarray, outcomes: Outcomes, folds: int, seed: int) -> np.ndarray:
    """Return each row's fold, stratified by class, or -1 for a row that is never held out.

    Units are dealt to the folds in turn, class by class and largest first. A unit with several
    classes counts under its rarest. scikit-learn's grouped splitter takes a Python step for each
    group and fold, which is too slow when nearly every row is its own group.
    """
    labelled = outcomes.labelled
    classes, _ = pd.factorize(outcomes.y[labelled], sort=True)
    rarity = np.bincount(classes).argsort(kind="stable").argsort()
    sizes = np.bincount(units[labelled], minlength=units.max() + 1)
    strata = np.full(len(sizes), len(rarity))
    np.minimum.at(strata, units[labelled], rarity[classes])
    order = np.lexsort((np.random.default_rng(seed).random(len(sizes)), -sizes, strata))
    order = order[: np.count_nonzero(sizes)]
    fold_of = np.full(len(sizes), -1)
    fold_of[order] = np.arange(len(order)) % folds
    return fold_of[units]


def fit_logistic_regression(X: pd.DataFrame, outcomes: Outcomes) -> Pipeline:
    """Fit the baseline: standardised numbers with median filling, and one-hot levels."""
    numbers = make_pipeline(
        FunctionTransformer(_as_floats),
        SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True),
        MaxAbsScaler(),  # so that no variance overflows
        StandardScaler(),
    )
    levels = make_pipeline(
        FunctionTransformer(_level_codes),
        OneHotEncoder(handle_unknown="ignore", max_categories=200),
    )
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_exclude="category")),
        (levels, make_column_selector(dtype_include="category")),
    )
    X, outcomes = X[outcomes.labelled], outcomes[outcomes.labelled]
    weights = outcomes.weights
    if weights is not None:
        # As in the mixture, weights that sum to less than the rows are not a tiny sample.
        weights = weights / min(1.0, weights.mean())
    return make_pipeline(columns, LogisticRegression(max_iter=1000)).fit(
        X, outcomes.y, logisticregression__sample_weight=weights
    )


def _as_floats(X: pd.DataFrame) -> np.ndarray:
    def days(dates: pd.Series) -> pd.Series:
        return (dates - pd.Timestamp(0).as_unit("s")) / pd.Timedelta(days=1).as_unit("s")

    return np.column_stack([days(X[name]) if X[name].dtype.kind == "M" else X[name] for name in X])


def _level_codes(X: pd.DataFrame) -> np.ndarray:
    return np.column_stack([X[name].cat.codes for name in X])
