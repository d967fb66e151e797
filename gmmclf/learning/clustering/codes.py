"""Telling a code for "unknown", such as 999, from a cluster that has one value in a column."""

from dataclasses import replace

import numpy as np

from gmmclf.encoding.bulk import Bulk, find_bulks
from gmmclf.learning.clustering.sketch import DISTRUSTED, Sketch
from gmmclf.learning.clustering.spikes import FEWEST_VALUES
from gmmclf.scoring.encoders import Bounds
from gmmclf.scoring.rows import Rows


def sketch_without_codes(rows: Rows, seed: int) -> Sketch:
    """Sketch rows whose weights count cases, taking codes and any cell beyond one as unknown.

    A code may be most of its column. It is a frequent value apart from the others, in rows that are
    otherwise like those without it.
    """

    def sketch_within(bulks: list[Bulk]) -> Sketch:
        limits = np.transpose([_limits(bulk) for bulk in bulks])
        codes = replace(Bounds.none(len(bulks)), limits=limits)
        return replace(Sketch.of(codes(rows), seed), codes=codes)

    found = find_bulks(rows, [()] * rows.numbers.shape[1])
    suspects = list(map(_plausible, found, rows.numbers.T))
    sketch = sketch_within(suspects)
    if not any(bulk.codes for bulk in suspects):
        return sketch
    confirmed = _confirmed(suspects, sketch, rows)
    return sketch if confirmed == suspects else sketch_within(confirmed)


def _plausible(bulk: Bulk, column: np.ndarray) -> Bulk:
    """Drop the codes that are likelier to be real values."""
    column = column[~np.isnan(column)]

    def is_plausible(code: float) -> bool:
        if code == 0:  # where it is commoner than errors are, it is an amount
            return bool(np.mean(column == 0) <= DISTRUSTED)
        # Among a few settings, such as voltages, any may lie apart. Only nines are suspect there.
        is_coarse = len(np.unique(column)) <= FEWEST_VALUES + len(bulk.codes)
        return not is_coarse or np.log10(abs(code) + 1) % 1 == 0

    return replace(bulk, codes=tuple(filter(is_plausible, bulk.codes)))


def _limits(bulk: Bulk) -> tuple[float, float]:
    """Return where the nearest codes begin, below and above the bulk."""
    ranges = bulk.code_ranges
    below = [stop for _, stop in ranges if stop < bulk.low]
    above = [start for start, _ in ranges if start > bulk.high]
    return max(below, default=-np.inf), min(above, default=np.inf)


def _confirmed(suspects: list[Bulk], sketch: Sketch, rows: Rows) -> list[Bulk]:
    """Keep the codes whose rows mingle with others, in a sketch of the rest of the cells."""
    rest = sketch.codes(rows)
    nearest = sketch.nearest(rest)
    sizes = np.bincount(nearest, rows.weights)
    is_apart = sketch.strays(rest).any(axis=1) | np.isnan(rest.numbers).all(axis=1)

    def mingles(has_it: np.ndarray) -> bool:
        # Rows from all over the table have their overall share of each component, and a cluster's
        # rows have all of theirs.
        own = nearest[has_it]
        counts = np.bincount(own, rows.weights[has_it])
        shares = np.where(is_apart[has_it], 1, counts[own] / sizes[own])
        return np.median(shares) < (counts.sum() / sizes.sum() + 1) / 2

    return [
        replace(bulk, codes=tuple(code for code in bulk.codes if mingles(column == code)))
        for bulk, column in zip(suspects, rows.numbers.T, strict=True)
    ]
