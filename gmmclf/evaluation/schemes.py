"""Three ways to hold rows out: random folds, later periods, and a separate table."""

import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from gmmclf.calibration.counts import expand, is_table_of_counts
from gmmclf.drawing import spell
from gmmclf.encoding.blends import without_blends
from gmmclf.encoding.cases import Cases, find_cases
from gmmclf.encoding.folds import deal_folds
from gmmclf.estimators.inputs import as_block
from gmmclf.files.cells import count, quote, quote_some
from gmmclf.files.labels import UNLABELLED
from gmmclf.files.outcomes import Outcomes
from gmmclf.files.training import TrainingTable
from gmmclf.report.slicing import bands

# Fits a new classifier to some rows, of which a few may be unlabelled.
Fitter = Callable[[pd.DataFrame, Outcomes], Any]
# Is shown each fit of the first model, with the table and the mask of the rows held out from it.
Observer = Callable[[Any, pd.DataFrame, np.ndarray], None]
# Small tables are cross-validated again until about this many rows have been scored.
_REPEATED_ROWS, _MOST_REPEATS = 1_000, 5
_DAY = pd.Timedelta(days=1).as_unit("s")
_DAYS_IN = {"s": 1 / 86_400, "min": 1 / 1_440, "h": 1 / 24, "d": 1, "w": 7}


@dataclass(frozen=True)
class Lesson:
    """What the largest fits of an evaluation learnt from, so that smaller ones can be compared."""

    pool: np.ndarray  # marks the rows of the training table that they drew on
    units: np.ndarray  # numbers that table's independent cases
    rows: int  # how many labelled rows each had
    judged: np.ndarray  # marks, among the scored rows, those that they scored


@dataclass(frozen=True)
class Evaluation:
    """Each model's probabilities for the `scored` rows, from fits that did not see the row.

    `groups` marks the rows that are not independent evidence, or is None if hardly any are.
    `periods` names each row's period, if the rows were held out by time. `repeats` are like
    `proba`, from other deals of the folds.
    """

    classes: np.ndarray
    proba: dict[str, np.ndarray]
    scored: np.ndarray
    groups: np.ndarray | None
    folds: int
    notes: list[str]
    lesson: Lesson
    periods: pd.Categorical | None = None
    repeats: list[dict[str, np.ndarray]] = field(default_factory=list)


def cross_validate(
    fitters: Mapping[str, Fitter],
    X: pd.DataFrame,
    outcomes: Outcomes,
    *,
    folds: int = 5,
    seed: int = 0,
    progress: bool = False,
    families: np.ndarray | None = None,
    repeats: int = 1,
    observe: Observer | None = None,
) -> Evaluation:
    """Predict each fold from the others, with the same folds for every model.

    `families` numbers rows that must share a fold. The fits are not told of them.
    """
    labelled = outcomes.labelled
    cases, notes = cases_of(X, outcomes), []
    units = cases.units
    if families is not None:  # a copy joins the family of the first row like it
        _, firsts, own = np.unique(units, return_index=True, return_inverse=True)
        units = families[firsts[own]]
    copies = int(pd.MultiIndex.from_arrays([cases.cells, cases.units]).duplicated().sum())
    if copies and not cases.separate:
        notes.append(f"found {count(copies, 'repeated row')}; copies share a fold")
    deals = _deals(units, label_numbers(outcomes), folds, seed, repeats)
    used = int(deals[0].max()) + 1
    if used < folds:
        notes.append(f"used {used} folds, since there are only that many separate groups of rows")
    classes = np.unique(outcomes.y[labelled])
    taught = [np.unique(outcomes.y[labelled & (deals[0] != fold)]) for fold in range(used)]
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
    proba, *others = (
        predict_splits(fitters, X, outcomes, splits, classes, progress, observe)
        for splits in ([(it != k, labelled & (it == k)) for k in range(used)] for it in deals)
    )
    groups = _groups(units, outcomes, labelled)
    every = np.ones(len(X), bool)
    lesson = Lesson(every, units, round(labelled.sum() * (1 - 1 / used)), every[labelled])
    return Evaluation(classes, proba, labelled, groups, used, notes, lesson, repeats=others)


def default_repeats(rows: int) -> int:
    return min(max(round(_REPEATED_ROWS / rows), 1), _MOST_REPEATS)


def _deals(
    units: np.ndarray, labels: np.ndarray, folds: int, seed: int, repeats: int
) -> list[np.ndarray]:
    """Return each row's fold in up to so many different deals."""
    first = deal_folds(units, labels, folds, seed)
    deals, generator = {pd.factorize(first)[0].tobytes(): first}, np.random.default_rng(seed)
    # Units are dealt largest first, so if their sizes all differ no seed moves them. Later deals
    # therefore see only one row of each unit, of its rarest class.
    known = np.flatnonzero(labels >= 0)
    known = known[np.argsort(np.bincount(labels[known])[labels[known]], kind="stable")]
    chosen, kept = known[np.unique(units[known], return_index=True)[1]], np.full(len(labels), -1)
    kept[chosen] = labels[chosen]
    for _ in range(repeats - 1):
        dealt = deal_folds(units, kept, folds, int(generator.integers(2**31)))
        if all(len(np.unique(labels[known][dealt[known] != k])) > 1 for k in range(folds)):
            deals.setdefault(pd.factorize(dealt)[0].tobytes(), dealt)
    return list(deals.values())


def validate_forward(
    fitters: Mapping[str, Fitter],
    X: pd.DataFrame,
    outcomes: Outcomes,
    time: pd.Series,
    *,
    folds: int = 5,
    progress: bool = False,
    gap: str | None = None,
    observe: Observer | None = None,
) -> Evaluation:
    """Cut the rows into `folds` + 1 periods, and predict each from the periods before it.

    Rows of one time share a period. A subject's earlier rows are kept from the fit that scores
    its later ones, and so are the rows within `gap` of the period's start.
    """
    labelled, groups, notes = outcomes.labelled, outcomes.groups, []
    period, names = periods_of(time, folds + 1)
    if (period < 0).any():
        notes.append(f"left out {count(int((period < 0).sum()), 'row')} with no time")
    splits, skipped = [], []
    clock, reach = _clock(time, gap)
    for later in range(1, len(names)):
        train, test = (period >= 0) & (period < later), labelled & (period == later)
        train &= clock < clock[period == later].min() - reach
        if groups is not None:
            train &= ~np.isin(groups, groups[test])
        if len(np.unique(outcomes.y[train & labelled])) < 2:
            skipped.append(names[later])
        elif test.any():
            splits.append((train, test))
    if len(names) < 2:
        raise ValueError("--time needs a column with at least two different values")
    cause = (
        "the earlier rows"
        + " of other groups" * (groups is not None)
        + " before the gap" * bool(gap)
    )
    if not splits:
        raise ValueError(f"no period can be scored: {cause} never hold two classes")
    if skipped:
        notes.append(f"did not score {quote_some(skipped)}: {cause} do not hold two classes")

    classes = np.unique(outcomes.y[labelled])
    scored = np.any([test for _, test in splits], axis=0)
    # Rows of different times are different cases, whatever else they share.
    units = cases_of(pd.concat([X, time], axis=1, ignore_index=True), outcomes).units
    proba = predict_splits(fitters, X, outcomes, splits, classes, progress, observe)
    periods = pd.Categorical.from_codes(period[scored], names, ordered=True)
    dependent = _groups(units, outcomes, scored)
    train, test = splits[-1]
    lesson = Lesson(train, units, int((train & labelled).sum()), test[scored])
    return Evaluation(classes, proba, scored, dependent, len(splits), notes, lesson, periods)


def validate_on(
    models: Mapping[str, Any],
    taught: TrainingTable,
    test: TrainingTable,
    used: list[str],
    time: str | None = None,
    *,
    folds: int = 5,
) -> Evaluation:
    """Score `test` with models that were fitted to `taught`, by period of a carried `time`.

    Rows that are equal in the `used` columns may be copies.
    """
    scored, notes = test.outcomes.labelled, []
    if not scored.all():
        notes.append(f"left out {count(int((~scored).sum()), 'test row')} with an empty target")
    known = np.unique(taught.outcomes.y[taught.outcomes.labelled])
    classes = np.union1d(known, test.outcomes.y[scored])
    if new := [label for label in classes if label not in known]:
        notes.append(f"the training table has no row of {quote_some(new)}")
    X = test.X
    both = pd.concat([taught.X[used], X[used][scored]])
    cases = cases_of(both, Outcomes(np.append(taught.outcomes.y, test.outcomes.y[scored])))
    seen = int(np.isin(cases.units[len(taught.X) :], cases.units[: len(taught.X)]).sum())
    if seen and not cases.separate:
        notes.append(
            f"the training table has copies of {count(seen, 'test row')}, which flatter the scores"
        )
    periods = None
    if time is not None:
        period, names = periods_of(test.carried[time], folds)
        periods = pd.Categorical.from_codes(period[scored], names, ordered=True)
        last, first = _in_order(taught.carried[time]).max(), _in_order(test.carried[time]).min()
        if type(last) is not type(first) or not last <= first:
            raise ValueError(
                f"with --time, training rows must not be later than test rows, but {quote(time)} "
                f"runs to {spell(last)} in training and starts at {spell(first)} in the test table"
            )
    n_taught = int(taught.outcomes.labelled.sum())
    proba = {
        name: predict_classes(model, X[scored], classes, n_taught) for name, model in models.items()
    }
    groups = _groups(cases_of(X[used], test.outcomes).units, test.outcomes, scored)
    units = cases_of(taught.X[used], taught.outcomes).units
    lesson = Lesson(np.ones(len(units), bool), units, n_taught, scored[scored])
    return Evaluation(classes, proba, scored, groups, 1, notes, lesson, periods)


def as_cases(table: TrainingTable, used: list[str]) -> TrainingTable:
    """Return the table with a row for each real case: counts are written out, and blends left out.

    Holding out a whole row of counts would leave only the other classes to learn its cell from.
    A blend that is held out would be scored by a fit to the rows that it was made from.
    """
    outcomes = table.outcomes
    real, blends = without_blends(
        as_block(table.X[used], outcomes.y, outcomes.weights, unlabeled=UNLABELLED)
    )
    if blends:
        kept = replace(table, outcomes=replace(outcomes, weights=real.weights))[real.weights > 0]
        return kept.noting(
            f"did not score {count(blends, 'row')} that oversampling invented; the real rows of "
            "their class have their weight"
        )
    if outcomes.weights is None or outcomes.groups is not None:
        return table
    carried = table.carried.values()
    cases = cases_of(pd.concat([table.X[used], *carried], axis=1, ignore_index=True), outcomes)
    labels = label_numbers(outcomes) + 1
    if not (cases.separate and is_table_of_counts(cases.cells, labels, outcomes.weights)):
        return table
    rows, weights = expand(outcomes.weights)
    expanded = replace(table[rows], outcomes=Outcomes(outcomes.y[rows], weights))
    return expanded.noting(f"read the weights as counts of {weights.sum():,.0f} separate cases")


def periods_of(time: pd.Series, most: int) -> tuple[np.ndarray, list[str]]:
    """Return each row's period, or -1 if it has no time, and the periods' names."""
    is_known = time.notna().to_numpy()
    period = np.full(len(time), -1)
    period[is_known], names = bands(_in_order(time), most)
    return period, names


def _clock(time: pd.Series, gap: str | None) -> tuple[np.ndarray, float]:
    """Return each row's time and the gap in one unit: days, the column's own, or periods."""
    known, clock = _in_order(time), np.full(len(time), np.nan)
    is_date = known.dtype.kind == "M"
    if gap is None or known.dtype.kind not in "fiuM":
        known = pd.Series(pd.factorize(known, sort=True)[0])
    elif is_date:
        known = (known - known.min()) / _DAY
    clock[time.notna().to_numpy()] = known
    reach = float(pd.to_numeric(gap or 0, errors="coerce"))
    if np.isnan(reach) and is_date and (span := re.fullmatch(r"(\d+\.?\d*) *([a-z]+)", gap or "")):
        reach = float(span[1]) * _DAYS_IN.get(span[2], np.nan)
    if not reach >= 0:
        raise ValueError(
            f"--gap takes a number that is not negative, not {quote(str(gap))}; for dates that is "
            f"days, or it ends in one of {', '.join(_DAYS_IN)}"
        )
    # A row at the very start of the gap is within it, whatever the rounding.
    return clock, reach * (1 + 1e-9)


def _in_order(time: pd.Series) -> pd.Series:
    """Return the times that are given, as values that sort from early to late."""
    known = time.dropna()
    if known.empty:
        raise ValueError("the column of --time is empty")
    if known.dtype.kind in "fiuM":
        return known
    texts = known.astype(str)
    if (numbers := pd.to_numeric(texts, errors="coerce")).notna().all():
        return numbers.astype(float)
    # Text sorts by time only if it starts with the year and keeps one form, as 2024-Q1 does.
    if texts.str.match(r"\d{4}").all() and texts.str.replace(r"\d", "0", regex=True).nunique() == 1:
        return texts
    raise ValueError(
        f"--time needs dates, numbers or periods such as 2024-Q1, not {quote_some(texts.unique())}"
    )


def predict_splits(
    fitters: Mapping[str, Fitter],
    X: pd.DataFrame,
    outcomes: Outcomes,
    splits: list[tuple[np.ndarray, np.ndarray]],
    classes: np.ndarray,
    progress: bool,
    observe: Observer | None = None,
) -> dict[str, np.ndarray]:
    """Return each model's probabilities for the test rows of all `splits`, in the table's order."""
    proba = {name: np.zeros((len(X), len(classes))) for name in fitters}
    for train, test in tqdm(splits, "Validating", unit="fit", disable=not progress, leave=False):
        n_taught = int((train & outcomes.labelled).sum())
        for name, fit in fitters.items():
            # The fit on all rows gives these warnings once.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                model = fit(X[train], outcomes[train])
                proba[name][test] = predict_classes(model, X[test], classes, n_taught)
            if observe and name == next(iter(fitters)):
                observe(model, X, test)
    scored = np.any([test for _, test in splits], axis=0)
    return {name: values[scored] for name, values in proba.items()}


def predict_classes(model: Any, X: pd.DataFrame, classes: np.ndarray, n_taught: int) -> np.ndarray:
    """Predict all classes. One never seen gets the chance that the next row is the first of it."""
    unseen = 1 / (n_taught + len(classes))
    proba = np.full((len(X), len(classes)), unseen)
    known_share = 1 - unseen * (len(classes) - len(model.classes_))
    proba[:, np.searchsorted(classes, model.classes_)] = model.predict_proba(X) * known_share
    return proba


def label_numbers(outcomes: Outcomes) -> np.ndarray:
    """Number the rows' classes in sorted order, with -1 for an unlabelled row."""
    return pd.factorize(pd.Series(outcomes.y).where(outcomes.labelled), sort=True)[0]


def cases_of(X: pd.DataFrame, outcomes: Outcomes) -> Cases:
    return find_cases(X, label_numbers(outcomes), outcomes.weights, outcomes.groups)


def _groups(units: np.ndarray, outcomes: Outcomes, scored: np.ndarray) -> np.ndarray | None:
    is_dependent = outcomes.groups is not None or len(np.unique(units)) < 0.95 * len(units)
    return units[scored] if is_dependent else None
