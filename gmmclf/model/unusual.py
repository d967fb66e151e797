"""The cells of new rows that are unlike any in training. Each mask is (n, the user's columns)."""

import numpy as np

from gmmclf.encoding.schema import Schema
from gmmclf.model.population import BLANK, Population, used_columns
from gmmclf.scoring.columns import MISSING, UNSEEN
from gmmclf.scoring.encoders import Bounds
from gmmclf.scoring.rows import Rows


def stray_cells(schema: Schema, bounds: Bounds, rows: Rows) -> np.ndarray:
    """Mark the cells that a fit would set aside."""
    return _spread(schema, schema.numeric, bounds.strays(rows))


def far_cells(schema: Schema, bounds: Bounds, rows: Rows) -> np.ndarray:
    """Mark the strays, and the numbers that are past an edge by half their column's span.

    Dates move on, so a later one is not far unless it is a stray.
    """
    low, high = bounds.edges / 2
    is_past = np.abs(rows.numbers / 2 - np.clip(rows.numbers / 2, low, high)) > high / 2 - low / 2
    is_past[:, schema.is_date] = False
    return _spread(schema, schema.numeric, is_past | bounds.strays(rows))


def new_levels(schema: Schema, rows: Rows) -> np.ndarray:
    return _spread(schema, schema.categorical, rows.levels[:, : len(schema.categorical)] == UNSEEN)


def unexpected_blanks(schema: Schema, population: Population | None, cells: Rows) -> np.ndarray:
    """Mark the blanks in columns that had none in training, for rows from `underived(schema)`."""
    blanks = _spread(schema, schema.numeric, np.isnan(cells.numbers))
    blanks |= _spread(schema, schema.categorical, cells.levels == MISSING)
    if population is None:  # format 1 does not say which columns had blanks
        return np.zeros_like(blanks)
    for j, histogram in zip(used_columns(schema), population.histograms, strict=True):
        blanks[:, j] &= not histogram.masses[:, BLANK].any()
    return blanks


def _spread(schema: Schema, columns: list[int], marks: np.ndarray) -> np.ndarray:
    spread = np.zeros((len(marks), len(schema.columns)), bool)
    spread[:, columns] = marks
    return spread
