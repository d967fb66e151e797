"""Read a table to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gmmclf.files.cells import quote, quote_some
from gmmclf.files.kinds import infer_kinds, numbers_the_rows
from gmmclf.files.labels import read_levels
from gmmclf.files.opening import Source, open_table
from gmmclf.files.outcomes import Outcomes, Roles, read_outcomes
from gmmclf.files.reader import Kind, Reader
from gmmclf.files.table import Chunk, Format, Table, TableError

_ADVICE = ", or name the column in --categorical or --drop"


@dataclass(frozen=True)
class TrainingTable:
    """Features as floats, dates and categories; outcomes; and notes on how the file was read.

    `carried` holds the columns that were asked for beside the features, under the names asked by.
    """

    X: pd.DataFrame
    outcomes: Outcomes
    notes: Sequence[str] = ()
    carried: dict[str, pd.Series] = field(default_factory=dict)

    def __getitem__(self, rows: np.ndarray) -> "TrainingTable":
        carried = {name: values[rows] for name, values in self.carried.items()}
        return TrainingTable(self.X[rows], self.outcomes[rows], self.notes, carried)


def read_training_table(
    source: Source,
    roles: Roles,
    format: Format,
    *,
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    include: Sequence[str] = (),
    carry: Sequence[str] = (),
) -> TrainingTable:
    """Read every column that has no role and is not dropped as a feature.

    `categorical` columns are levels whatever they hold. `include` columns are kept even if they
    seem to number the rows. `carry` columns come along whether or not they are features.
    """
    with open_table(source, roles.names, format) as table:
        kinds = roles.kinds(table)
        dropped, as_levels, included = map(table.find_listed, (drop, categorical, include))
        if roles.target is not None:
            if table.find(roles.target) in dropped:
                raise TableError(f"{quote(roles.target)} is the target, so it cannot be dropped")
            # A second copy of the target would be the best feature of all.
            table.require_unique([at for at in table.similar(roles.target) if at not in dropped])
        features = [at for at in range(len(table.names)) if at not in kinds and at not in dropped]
        table.find_each([table.names[at] for at in features])
        table.require_fits_in_memory([*kinds, *features])

        inferred = infer_kinds(table, features)
        kinds |= {at: "text" if at in as_levels else kind for at, kind in inferred.items()}
        kinds = carried_kinds(table, carry) | kinds
        rows = Reader(table, kinds, advice=dict.fromkeys(features, _ADVICE)).read_all()

    outcomes = read_outcomes(table, rows, roles)
    if empty := [at for at in features if at not in inferred and at not in table.unnamed]:
        table.note(f"left out {quote_some(table.names[at] for at in empty)}: no values")
    columns = {}
    for at in inferred:
        name, values = table.names[at], rows.cells[at]
        if kinds[at] == "number" and at not in included and numbers_the_rows(table, at, values):
            table.note(f"left out {quote(name)}: it only numbers the rows (--include keeps it)")
        else:
            columns[name] = read_levels(table, rows, at) if kinds[at] == "text" else values
    if not columns:
        raise TableError("; ".join(["the table has no column to learn from", *table.notes]))
    carried = read_carried(table, rows, carry)
    return TrainingTable(pd.DataFrame(columns, copy=False), outcomes, table.notes, carried)


def carried_kinds(table: Table, names: Sequence[str]) -> dict[int, Kind]:
    """Return the positions of the columns to carry along, each with the way to read it."""
    columns = table.find_each(names)
    empty: dict[int, Kind] = dict.fromkeys(columns, "text")
    return empty | infer_kinds(table, columns)


def read_carried(table: Table, rows: Chunk, names: Sequence[str]) -> dict[str, pd.Series]:
    """Return the columns to carry along as floats, dates or categories."""
    return {
        name: pd.Series(
            read_levels(table, rows, at) if rows.cells[at].dtype == object else rows.cells[at]
        )
        for name, at in zip(names, table.find_each(names), strict=True)
    }
