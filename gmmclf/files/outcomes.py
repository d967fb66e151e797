"""The columns that say what became of each row: its class, its weight and its subject."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gmmclf.encoding.cells import map_distinct
from gmmclf.files.cells import quote
from gmmclf.files.labels import UNLABELLED, read_labels
from gmmclf.files.settings import Roles
from gmmclf.files.table import TableError, TableFile
from gmmclf.scoring.columns import Kind
from gmmclf.scoring.text import fold


@dataclass(frozen=True)
class Outcomes:
    """Each row's label (`UNLABELLED` if it has none), and its weight and group if given."""

    y: np.ndarray
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None

    @property
    def labelled(self) -> np.ndarray:
        return self.y != UNLABELLED

    @property
    def n_unlabelled(self) -> int:
        return int((~self.labelled).sum())

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.y[self.labelled]))

    def __getitem__(self, rows: np.ndarray) -> "Outcomes":
        weights = None if self.weights is None else self.weights[rows]
        return Outcomes(self.y[rows], weights, None if self.groups is None else self.groups[rows])


def outcome_kinds(table: TableFile, roles: Roles) -> dict[int, Kind]:
    """Return the positions of the columns that have a role, each with the way to read it."""
    columns = table.find_each(roles.names)
    if len(set(columns)) < len(columns):
        raise TableError("the target, the weight and the group must be different columns")
    kinds: dict[int, Kind] = dict.fromkeys(columns, "level")
    if roles.weight is not None:
        kinds[table.find(roles.weight)] = "number"
    return kinds


def read_outcomes(table: TableFile, rows: pd.DataFrame, roles: Roles) -> Outcomes:
    """Return the checked outcomes of a table's rows."""
    if roles.target is None:
        y = np.full(len(rows), UNLABELLED, dtype=object)
    else:
        y = read_labels(table, rows, table.find(roles.target))
    weights = groups = None
    if roles.weight is not None:
        column = table.find(roles.weight)
        weights = rows[column].to_numpy()
        table.require_all(weights >= 0, rows.index, column, "a weight must be 0 or more")
        if not weights[(y != UNLABELLED) | (roles.target is None)].any():
            raise TableError(f"every labelled row has a weight of 0 in {quote(roles.weight)}")
    if roles.group is not None:
        column = table.find(roles.group)
        subjects = rows[column].to_numpy()
        table.require_all(subjects != "", rows.index, column, "every row needs a group")
        if table.format.lookalikes != "distinct":
            subjects = map_distinct(fold, rows[column], object)
        groups = pd.factorize(subjects, sort=True)[0]
    return Outcomes(y, weights, groups)
