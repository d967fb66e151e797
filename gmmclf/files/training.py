"""Read a table to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from gmmclf.encoding.columns import IDENTIFIER_SHARE
from gmmclf.encoding.kinds import IDENTIFIER_NAME, infer_kind
from gmmclf.files.cells import quote, quote_some
from gmmclf.files.labels import read_levels
from gmmclf.files.opening import Source, open_table
from gmmclf.files.outcomes import Outcomes, outcome_kinds, read_outcomes
from gmmclf.files.reader import Reader
from gmmclf.files.settings import Format, Roles
from gmmclf.files.table import TableError, TableFile
from gmmclf.scoring.columns import Kind
from gmmclf.scoring.text import tidy


@dataclass(frozen=True)
class TrainingTable:
    """Features as floats, dates and categories; outcomes; and notes on how the file was read.

    `carried` holds the columns that were asked for beside the features, under the names asked by.
    `places` are the rows' numbers in the file, and are named "line" or "row".
    `kept` holds cells as the file has them, for copying to an output.
    `readings` say how the file wrote each feature, which a model should keep.
    """

    X: pd.DataFrame
    outcomes: Outcomes
    notes: Sequence[str]
    carried: dict[str, pd.Series]
    places: pd.Index
    kept: dict[str, pd.Series] = field(default_factory=dict)
    readings: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __getitem__(self, rows: np.ndarray) -> "TrainingTable":
        """Return the rows at some positions, which may repeat, or those under a mask."""
        X = self.X.iloc[rows].reset_index(drop=True)
        carried = {name: own.iloc[rows].set_axis(X.index) for name, own in self.carried.items()}
        kept = {name: cells.iloc[rows] for name, cells in self.kept.items()}
        outcomes, places = self.outcomes[rows], self.places[rows]
        return replace(self, X=X, outcomes=outcomes, carried=carried, places=places, kept=kept)

    def noting(self, note: str) -> "TrainingTable":
        """Return the table with one more note."""
        return replace(self, notes=[*self.notes, note])


def read_training_table(
    source: Source,
    roles: Roles,
    format: Format,
    *,
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    include: Sequence[str] = (),
    carry: Sequence[str] = (),
    keep: Sequence[str] = (),
) -> TrainingTable:
    """Read every column that has no role and is not dropped as a feature.

    `categorical` columns are levels whatever they hold. `include` columns are kept even if they
    seem to number the rows. `carry` columns come along whether or not they are features.
    `keep` columns are copied as they are, and are features only if they are included too.
    """
    with open_table(source, roles.names, format) as table:
        kinds = outcome_kinds(table, roles)
        dropped, as_levels, included = map(table.find_listed, (drop, categorical, include))
        copied = table.find_listed(keep)
        dropped += [at for at in copied if at not in {*kinds, *included}]
        if roles.target is not None:
            if table.find(roles.target) in dropped:
                raise TableError(f"{quote(roles.target)} is the target, so it cannot be dropped")
            # A second copy of the target would be the best feature of all.
            table.require_unique([at for at in table.similar(roles.target) if at not in dropped])
        if index := [at for at in sorted(table.index) if at not in {*kinds, *included, *dropped}]:
            names = quote_some(table.names[at] for at in index)
            table.note(f"left out {names}: it holds row names (--include keeps it)")
        taken = {*kinds, *dropped, *index}
        features = [at for at in range(len(table.names)) if at not in taken]
        table.find_each([table.names[at] for at in features])
        table.require_fits_in_memory([*kinds, *features])

        inferred = infer_kinds(table, features, table.find_each(carry))
        inferred |= {at: "level" for at in as_levels if inferred.get(at, "unused") != "unused"}
        reader = Reader(table, inferred | kinds, inferred=features, verbatim=copied)
        rows = reader.read_all()
        cells = pd.concat(own for _, own in reader.chunks()) if copied else rows
        kept = {table.names[at]: cells[at] for at in copied}

    outcomes = read_outcomes(table, rows, roles)
    empty = [at for at in features if inferred[at] == "unused"]
    if named := [table.names[at] for at in empty if at not in table.unnamed]:
        table.note(f"left out {quote_some(named)}: no values")
    columns = {}
    for at in features:
        name = table.names[at]
        if inferred[at] == "number" and at not in included and _numbers_the_rows(table, rows, at):
            table.note(f"left out {quote(name)}: it only numbers the rows (--include keeps it)")
        elif at not in empty:
            order = None if at in as_levels else table.orders.get(at)
            columns[name] = _column(table, rows, at, outcomes.y, order)
    if not columns:
        raise TableError("; ".join(["the table has no column to learn from", *table.notes]))
    X, carried = pd.DataFrame(columns, copy=False), read_carried(table, rows, carry)
    readings = {table.names[at]: reader.reading(at) for at in features}
    if format.date_format and "date" not in inferred.values():
        table.note(f"no column has dates in the format {format.date_format}")
    return TrainingTable(X, outcomes, table.notes, carried, rows.index, kept, readings)


def infer_kinds(
    table: TableFile, features: Sequence[int], carried: Sequence[int]
) -> dict[int, Kind]:
    """Return the kind of each column, judged by all of its cells. A carried one may be the time."""
    columns, date_format = list({*features, *carried}), table.format.date_format
    chunks = list(table.chunks(columns)) if columns else []
    cells = pd.concat(chunks) if chunks else pd.DataFrame(columns=columns)
    kinds = {
        at: infer_kind(table.names[at], cells[at], table.typed, date_format, at in carried)
        for at in columns
    }
    return kinds | dict.fromkeys(table.categorical.intersection(columns), "level")


def read_carried(
    table: TableFile, rows: pd.DataFrame, names: Sequence[str]
) -> dict[str, pd.Series]:
    """Return the columns to carry along as floats, categories, or dates in UTC."""
    places = {name: table.find(name) for name in names}
    return {name: _column(table, rows, ~at if ~at in rows else at) for name, at in places.items()}


def _column(
    table: TableFile,
    rows: pd.DataFrame,
    at: int,
    labels: np.ndarray | None = None,
    order: Sequence[str] | None = None,
) -> pd.Series:
    if rows[at].dtype.kind in "fM":
        return rows[at].reset_index(drop=True).rename(None)
    if order and set(rows[at]) <= {"", *(order := list(dict.fromkeys(map(tidy, order))))}:
        return pd.Series(pd.Categorical(rows[at].mask(rows[at] == ""), order, ordered=True))
    return pd.Series(read_levels(table, rows, at, labels))


def _numbers_the_rows(table: TableFile, rows: pd.DataFrame, at: int) -> bool:
    """Tell whether a column of numbers is a row number or an identifier, and no measurement."""
    filled = rows[at].dropna().to_numpy()
    if len(filled) < max(5, 0.9 * len(rows)) or (filled != np.round(filled)).any():
        return False
    distinct = len(np.unique(filled)) / len(filled)
    if IDENTIFIER_NAME.fullmatch(table.names[at]):
        return distinct >= IDENTIFIER_SHARE
    if distinct < 1:
        return False
    if at in table.unnamed:
        return True
    # Sorting a table shuffles its row numbers, and deleting rows leaves gaps in them.
    span, steps = np.ptp(filled) + 1, np.diff(filled)
    if (steps > 0).all() or (steps < 0).all():
        return span == len(filled) or (len(filled) >= 20 and span <= 3 * len(filled))
    return len(filled) >= 20 and span <= 1.5 * len(filled)
