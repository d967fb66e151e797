"""Finding the range within which each column's cells are held, and beyond which they are far."""

from collections.abc import Collection, Sequence

import numpy as np

from gmmclf.encoding.bulk import Bulk
from gmmclf.encoding.schema import Schema
from gmmclf.scoring.encoders import Bounds
from gmmclf.scoring.rows import Rows

# The edge lies at most this share of the column's span beyond any class's second most extreme row.
_SLACK = 0.15
# A cell is far, and users are warned of it, from this share of the way to being a stray.
_FAR_SHARE = 0.4
# Dates move on. Those within this many seconds of the range seen (30 years) are not errors.
_DATE_REACH = 30 * 365 * 86_400.0
# Far from a column's values, these mean "unknown" whether or not training had them.
_CUSTOMARY_CODES = 1 - 10.0 ** np.arange(2, 10)  # -99, -999 and so on


def fit_bounds(
    schema: Schema, bulks: Sequence[Bulk], rows: Rows, monotone: Collection[int] = ()
) -> Bounds:
    """Find the bounds of rows whose weights count cases.

    A cell of a `monotone` column is never set aside, since that would break the order of answers.
    """
    edges, limits, usual = np.empty((3, 2, len(bulks)))
    for i, (j, bulk) in enumerate(zip(schema.numeric, bulks, strict=True)):
        column = rows.numbers[:, i]
        is_usual = (bulk.low <= column) & (column <= bulk.high) & ~np.isin(column, bulk.codes)
        column = np.where(is_usual, column, np.nan)
        edges[:, i] = _edges(column, rows.labels, bulk)
        least = _DATE_REACH * (schema.columns[j].kind == "date")
        reaches = np.inf if j in monotone else bulk.reach, _FAR_SHARE * bulk.reach
        for ends, reach in zip(
            (limits, usual), (float(max(it, least)) for it in reaches), strict=True
        ):
            ends[:, i] = float(bulk.low) - reach, float(bulk.high) + reach
    flags = np.array([schema.flag_position(j) for j in schema.numeric], np.intp)
    codes = np.concatenate([_CUSTOMARY_CODES, *(bulk.codes for bulk in bulks)])
    return Bounds(edges, limits, flags, np.unique(codes), usual)


def _edges(column: np.ndarray, labels: np.ndarray, bulk: Bulk) -> tuple[float, float]:
    """Find edges that no single row moves far. Each class has a say, however rare it is."""
    present = ~np.isnan(column)
    order = np.lexsort((column[present], labels[present]))
    values = column[present][order]
    _, starts, sizes = np.unique(labels[present][order], return_index=True, return_counts=True)
    if not len(values):
        return bulk.low, bulk.high
    passed = sizes > 2
    low, high = values[starts + passed].min(), values[starts + sizes - 1 - passed].max()
    if low == high:  # nearly constant, and then the few other rows are all that it says
        return bulk.low, bulk.high
    slack = _SLACK * high - _SLACK * low
    return max(bulk.low, float(low) - float(slack)), min(bulk.high, float(high) + float(slack))
