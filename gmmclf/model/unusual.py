"""The cells of new rows that are unlike any in training. A mask is (n, the user's columns)."""

import numpy as np

from gmmclf.encoding.schema import Schema
from gmmclf.model.population import BLANK, Population, histograms_by_column
from gmmclf.scoring.columns import MISSING, UNSEEN
from gmmclf.scoring.encoders import Bounds
from gmmclf.scoring.rows import Rows


def flags(schema: Schema, bounds: Bounds, population: Population | None, cells: Rows) -> np.ndarray:
    """Return a text for each row from `underived(schema)`, which names its unusual cells."""
    kinds = {
        "far": far_cells(schema, bounds, schema.with_derived(cells)),
        "new level": new_levels(schema, cells),
        "blank": _unexpected_blanks(schema, population, cells),
    }
    names, texts = np.array([it.name for it in schema.columns]), np.full(len(cells), "", object)
    for kind, marks in kinds.items():
        at = np.flatnonzero(marks.any(axis=1))
        patterns, which = np.unique(marks[at], axis=0, return_inverse=True)
        own = np.array([f"{kind}: {', '.join(names[it])}" for it in patterns], object)[which]
        texts[at] = np.where(texts[at] == "", own, texts[at] + "; " + own)
    return texts


def stray_cells(schema: Schema, bounds: Bounds, rows: Rows) -> np.ndarray:
    """Mark the cells that a fit would set aside."""
    return _spread(schema, schema.numeric, bounds.strays(rows))


def far_cells(schema: Schema, bounds: Bounds, rows: Rows) -> np.ndarray:
    """Mark the numbers that are far outside the range seen in training."""
    low, high = bounds.limits if bounds.usual is None else bounds.usual
    return _spread(schema, schema.numeric, (rows.numbers < low) | (rows.numbers > high))


def new_levels(schema: Schema, rows: Rows) -> np.ndarray:
    return _spread(schema, schema.categorical, rows.levels[:, : len(schema.categorical)] == UNSEEN)


def _unexpected_blanks(schema: Schema, population: Population | None, cells: Rows) -> np.ndarray:
    """Mark the blanks in columns that had none in training, for rows from `underived(schema)`."""
    blanks = _spread(schema, schema.numeric, np.isnan(cells.numbers))
    blanks |= _spread(schema, schema.categorical, cells.levels == MISSING)
    if population is None:  # format 1 does not say which columns had blanks
        return np.zeros_like(blanks)
    for j, histogram in histograms_by_column(schema, population).items():
        blanks[:, j] &= not histogram.masses[:, BLANK].any()
    return blanks


def _spread(schema: Schema, columns: list[int], marks: np.ndarray) -> np.ndarray:
    spread = np.zeros((len(marks), len(schema.columns)), bool)
    if marks.any():
        spread[:, columns] = marks
    return spread
