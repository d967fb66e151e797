"""Read any model's probabilities, with the classes that came true."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gmmclf.encoding.cells import map_distinct
from gmmclf.files.cells import count, quote, quote_some
from gmmclf.files.opening import Source, open_table
from gmmclf.files.outcomes import Outcomes, outcome_kinds, read_outcomes
from gmmclf.files.reader import Reader
from gmmclf.files.settings import Format, Roles
from gmmclf.files.table import TableError, TableFile
from gmmclf.files.training import infer_kinds, read_carried
from gmmclf.scoring.text import Vocabulary, fold

PROBABILITY_PREFIX = "p_"

_YES_AND_NO = [("1", "0"), ("1", "-1"), ("+1", "-1"), ("true", "false"), ("yes", "no"), ("y", "n")]


@dataclass(frozen=True)
class Forecasts:
    """The labelled rows of a table, with a column of `proba` for each of `classes`."""

    proba: np.ndarray
    classes: list[str]
    outcomes: Outcomes
    notes: Sequence[str]
    carried: dict[str, pd.Series]


def read_forecasts(
    source: Source,
    roles: Roles,
    format: Format,
    *,
    probability: str | None = None,
    positive: str | None = None,
    drop: Sequence[str] = (),
    carry: Sequence[str] = (),
) -> Forecasts:
    """Read the `p_<class>` columns, or the one `probability` column of the `positive` class."""
    assert roles.target is not None
    wanted = roles.names + ([probability] if probability else [])
    # As a probability, 45% can only mean 0.45.
    with open_table(source, wanted, replace(format, percent=0.01)) as table:
        kinds = outcome_kinds(table, roles)
        if probability is not None:
            columns = [table.find(probability)]
        else:
            columns = _prefixed_columns(table, {*kinds, *table.find_listed([*drop, *carry])})
        if not kinds.keys().isdisjoint(columns):
            raise TableError("the probability column cannot be the target, weight or group too")
        kinds |= dict.fromkeys(columns, "number")
        table.require_fits_in_memory(list(kinds))
        kinds = infer_kinds(table, [], table.find_each(carry)) | kinds
        rows = Reader(table, kinds).read_all()

    names = [_class_name(table.names[at]) for at in columns]
    if len(set(map(fold, names))) < len(names):
        table.format = replace(table.format, lookalikes="distinct")
    outcomes = read_outcomes(table, rows, roles)
    if unlabelled := outcomes.n_unlabelled:
        table.note(f"left out {count(unlabelled, 'row')} with an empty target")
    rows, outcomes = rows[outcomes.labelled], outcomes[outcomes.labelled]
    proba = np.column_stack([_probabilities(table, rows, at) for at in columns])
    carried = read_carried(table, rows, carry)

    if len(columns) == 1:
        classes = _two_classes(outcomes.classes, table.names[columns[0]], positive)
        table.note(
            f"read {quote(table.names[columns[0]])} as the probability of {quote(classes[1])}"
        )
        proba = np.column_stack([1 - proba, proba])
        return Forecasts(proba, classes, outcomes, table.notes, carried)
    y = map_distinct(Vocabulary(names).find, pd.Series(outcomes.y), object)
    table.require_all(
        y.astype(bool),
        rows.index,
        table.find(roles.target),
        lambda row: (
            f"the class {quote(outcomes.y[row])} has no column "
            f"{quote(PROBABILITY_PREFIX + outcomes.y[row])}"
        ),
    )
    proba = _normalised(table, rows, columns, proba)
    return Forecasts(proba, names, replace(outcomes, y=y), table.notes, carried)


def _class_name(column: str) -> str:
    prefixed = column.lower().startswith((PROBABILITY_PREFIX, "p "))
    return column[len(PROBABILITY_PREFIX) :].strip() if prefixed else column


def _prefixed_columns(table: TableFile, taken: set[int]) -> list[int]:
    names = [
        name
        for at, name in enumerate(table.names)
        if at not in taken and _class_name(name) not in (name, "")
    ]
    if not names:
        raise TableError(
            "the table has no p_<class> columns; name a column of probabilities with "
            f"--probability (its columns are {quote_some(table.names)})"
        )
    # "P Bad" is p_bad typed in words, but beside p_bad, "P value" is something else.
    return table.find_each([name for name in names if name[1] == "_"] or names)


def _probabilities(table: TableFile, rows: pd.DataFrame, column: int) -> np.ndarray:
    values = rows[column].to_numpy()
    table.require_all(~np.isnan(values), rows.index, column, "the probability is missing")
    table.require_all(
        np.abs(values - 0.5) <= 0.5 + 1e-9,
        rows.index,
        column,
        lambda row: f"{values[row]:g} is not a probability from 0 to 1",
    )
    return values.clip(0, 1)


def _normalised(
    table: TableFile, rows: pd.DataFrame, columns: list[int], proba: np.ndarray
) -> np.ndarray:
    sums = proba.sum(axis=1)
    rounding = min(0.005 * len(columns), 0.1) + 1e-9  # as if each were written to two decimals
    if (wrong := np.abs(sums - 1) > rounding).any():
        row = wrong.argmax()
        raise TableError(
            f"{table.place_name} {rows.index[row]}: the probabilities in "
            f"{quote_some(table.names[at] for at in columns)} add up to {sums[row]:.4g}, not 1; "
            "add the column of any class that lacks one, and --drop any that is no class"
        )
    return proba / sums[:, None]


def _two_classes(labels: list[str], column: str, positive: str | None) -> list[str]:
    """Return the other class, then the class whose probability the column holds."""
    if len(labels) != 2:
        raise TableError(
            f"one probability column needs a target with two classes, but it has "
            f"{quote_some(labels)}; give a p_<class> column for each class"
        )
    known = Vocabulary(labels)
    if positive is not None:
        found = known.find(positive)
        if found is None:
            raise TableError(f"--positive {quote(positive)} is neither of {quote_some(labels)}")
    else:
        # The "0" of "prob_0" names the class as well as that of "p_0" does.
        ending = column.replace("_", " ").replace(".", " ").split(" ")[-1]
        found = known.find(_class_name(column)) or known.find(ending)
        for yes, no in _YES_AND_NO:
            if found is None and set(map(fold, labels)) == {yes, no}:
                found = known.find(yes)
        if found is None:
            raise TableError(
                f"{quote(column)} could be the probability of {quote(labels[0])} or of "
                f"{quote(labels[1])}; say which with --positive"
            )
    return sorted(labels, key=lambda label: label == found)
