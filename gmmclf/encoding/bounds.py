"""Finding the range within which each column's cells are held, and beyond which they are far."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from gmmclf.encoding.association import is_related
from gmmclf.encoding.bulk import Bulk
from gmmclf.encoding.schema import Schema
from gmmclf.scoring.encoders import Bounds
from gmmclf.scoring.rows import Rows

# The edge lies at most this share of the column's span beyond any class's second most extreme row.
_SLACK = 0.15
# Large classes have more stray rows, and pass over one more for each so many.
_ROWS_FOR_A_STRAY = 500
# A column that says nothing by itself has no trend to hold, and a model's fit at its edge is noise.
# So its cells are set aside from this share of its span beyond the range seen.
_UNRELATED_REACH = 0.25
_RELATED_LEVEL = 1e-3
# Dates move on. Those within this many seconds of the range seen (30 years) are not errors.
_DATE_REACH = 30 * 365 * 86_400.0


def fit_bounds(
    schema: Schema, bulks: Sequence[Bulk], rows: Rows, monotone: Collection[int] = ()
) -> Bounds:
    """The rows' weights count cases.

    A cell of a `monotone` column is never set aside, since that would break the order of answers.
    """
    edges, limits = np.empty((2, 2, len(bulks)))
    known = rows.labels >= 0
    labelled = replace(rows, numbers=rows.numbers[:, :0])[known]
    for i, (j, bulk) in enumerate(zip(schema.numeric, bulks, strict=True)):
        column = rows.numbers[:, i]
        column = np.where((bulk.low <= column) & (column <= bulk.high), column, np.nan)
        edges[:, i] = _edges(column, rows.labels, bulk)
        if j in monotone:
            reach = np.inf
        elif not is_related(column[known], labelled, _RELATED_LEVEL):
            reach = _UNRELATED_REACH * bulk.high - _UNRELATED_REACH * bulk.low
        else:
            reach = max(bulk.reach, _DATE_REACH * (schema.columns[j].kind == "date"))
        limits[:, i] = float(bulk.low) - float(reach), float(bulk.high) + float(reach)
    return Bounds(
        edges, limits, np.array([schema.flag_position(j) for j in schema.numeric], np.intp)
    )


def _edges(column: np.ndarray, labels: np.ndarray, bulk: Bulk) -> tuple[float, float]:
    """No single row can move them far. Each class has a say, so that a rare one keeps its range."""
    present = ~np.isnan(column)
    order = np.lexsort((column[present], labels[present]))
    values = column[present][order]
    _, starts, sizes = np.unique(labels[present][order], return_index=True, return_counts=True)
    if not len(values):
        return bulk.low, bulk.high
    passed = np.where(sizes > 2, 1 + sizes // _ROWS_FOR_A_STRAY, 0)
    low, high = values[starts + passed].min(), values[starts + sizes - 1 - passed].max()
    if low == high:  # nearly constant, and then the few other rows are all that it says
        return bulk.low, bulk.high
    slack = _SLACK * high - _SLACK * low
    return max(bulk.low, float(low) - float(slack)), min(bulk.high, float(high) + float(slack))
