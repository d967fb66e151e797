"""Giving drawn rows the values that many real rows share, such as a flag's 0 and 1.

A density blurs such a value, and no two densities blur it alike. A search would tell their rows
apart by the blur, which says nothing about a real row.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gmmclf.encoding.tables import Block
from gmmclf.model.ensemble import Ensemble
from gmmclf.model.population import BLANK, histograms_by_column

# A bin stands for one value if this share of its real rows have it, and at least this many.
_TIED_SHARE, _FEWEST_TIES = 0.8, 5


@dataclass(frozen=True, eq=False)
class _TiedBins:
    """The bins of one number column's histogram, between its edges."""

    ends: np.ndarray  # (bins + 1,)
    ties: np.ndarray  # (bins,) the one value in each, or NaN

    @staticmethod
    def of(cuts: np.ndarray, edges: np.ndarray, real: np.ndarray) -> "_TiedBins":
        ends = np.concatenate([edges[:1], cuts.clip(*edges), edges[1:]])
        values, counts = np.unique(real[_between(real, ends)], return_counts=True)
        bins, ties = np.searchsorted(cuts, values), np.full(len(cuts) + 1, np.nan)
        is_tie = counts >= np.maximum(_TIED_SHARE * np.bincount(bins, counts)[bins], _FEWEST_TIES)
        ties[bins[is_tie]] = values[is_tie]
        return _TiedBins(ends, ties)

    def dealt(self, values: np.ndarray, masses: np.ndarray) -> np.ndarray:
        """Move values, in their order, into bins of these masses, and onto a bin's tie."""
        at, masses = np.flatnonzero(_between(values, self.ends)), masses * (np.diff(self.ends) > 0)
        if not masses.any():
            return values
        at, values = at[np.argsort(values[at], kind="stable")], values.copy()
        bins = np.searchsorted(masses.cumsum() / masses.sum(), (np.arange(len(at)) + 0.5) / len(at))
        held = values[at].clip(self.ends[bins], self.ends[bins + 1])
        values[at] = np.where(np.isnan(self.ties[bins]), held, self.ties[bins])
        return values


def with_ties(model: Ensemble, made_up: Block, alike: Block, real: Block) -> list[Block]:
    """Return the model's `made_up` rows, and the look-alikes of `real` ones, with the real ties."""
    schema, real_cells = model.schema, pd.DataFrame(real.cells)
    old_cells, new_cells = (pd.DataFrame(block.cells).copy() for block in (made_up, alike))
    old_labels, new_labels = made_up.codes(model.classes), real.labels.codes
    for j, histogram in histograms_by_column(schema, model.population).items():
        if (column := schema.columns[j]).kind != "number" or column.order:
            continue
        values = column.as_numbers(real_cells[j])
        bins = _TiedBins.of(histogram.cuts, model.bounds.edges[:, schema.numeric.index(j)], values)
        if np.isnan(bins.ties).all():
            continue
        old, new = (column.as_numbers(cells[j]).copy() for cells in (old_cells, new_cells))
        for label in np.unique(old_labels):
            own = old_labels == label
            old[own] = bins.dealt(old[own], histogram.masses[label, :BLANK])
        places, is_inside = np.searchsorted(histogram.cuts, values), _between(values, bins.ends)
        for label in np.unique(new_labels):
            own = new_labels == label
            masses = np.bincount(places[own & is_inside], minlength=len(bins.ties))
            new[own] = bins.dealt(new[own], masses)
        old_cells[j], new_cells[j] = old, new
    return [replace(made_up, cells=old_cells), replace(alike, cells=new_cells)]


def _between(values: np.ndarray, ends: np.ndarray) -> np.ndarray:
    return (ends[0] <= values) & (values <= ends[-1])
