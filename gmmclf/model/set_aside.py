"""A record of the cells that were too far out to use."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gmmclf.encoding.columns import as_dates
from gmmclf.encoding.schema import Schema
from gmmclf.encoding.tables import Block
from gmmclf.scoring.rows import Rows


@dataclass(frozen=True, eq=False)
class SetAside:
    rows: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))  # positions in the table
    columns: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))  # among the numbers
    # A far cell could identify a person, so the values are not saved.
    values: np.ndarray | None = None

    @staticmethod
    def of(schema: Schema, marks: Callable[[Rows], np.ndarray], block: Block) -> "SetAside":
        """List the cells of a block that one of the functions in `unusual` marks."""
        encoded = schema.encode(block.cells, block.first_row)
        rows, columns = np.nonzero(marks(encoded)[:, schema.numeric] & (block.weights > 0)[:, None])
        values = schema.without_gaps(encoded.numbers)[rows, columns]
        return SetAside(block.first_row + rows, columns, values)

    @staticmethod
    def joined(parts: Iterable["SetAside"]) -> "SetAside":
        arrays = ((part.rows, part.columns, part._values()) for part in (SetAside(), *parts))
        return SetAside(*map(np.concatenate, zip(*arrays, strict=True)))

    def table(self, schema: Schema) -> pd.DataFrame:
        columns = [schema.columns[schema.numeric[i]] for i in self.columns]
        values = pd.Series(self._values())
        is_date = np.array([column.kind == "date" for column in columns], bool) & values.notna()
        if is_date.any():
            values = values.astype(object).mask(is_date, as_dates(values.fillna(0)).astype(object))
        names = pd.Series([column.name for column in columns], dtype=object)
        return pd.DataFrame({"row": self.rows, "column": names, "value": values})

    def _values(self) -> np.ndarray:
        return np.full(len(self.rows), np.nan) if self.values is None else self.values
