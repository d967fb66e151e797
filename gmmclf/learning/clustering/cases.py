"""How many cases a table's rows are worth, where a criterion chooses among clusterings.

If each case counted many times, every bump would be a cluster. That happens with survey weights,
with copies of rows, and with repeated measurements of each subject.
"""

from dataclasses import replace

import numpy as np

from gmmclf.encoding.folds import merge_copies
from gmmclf.encoding.warp import fit_warp
from gmmclf.learning.clustering.sample import FEWEST_ROWS, column_steps
from gmmclf.learning.clustering.settings import MOST_COMPONENTS, USUAL_COUNTS
from gmmclf.learning.neighbourhoods import clump_sizes
from gmmclf.scoring.rows import Rows, column_moments

# Rows that typically weigh more than this are counts only if they fill this share of a grid.
_HEAVY, _FILLED_SHARE = 1.5, 0.1


def case_weight(rows: Rows, mean_weight: float, counts: tuple[int, ...] = USUAL_COUNTS) -> float:
    """Return the weight that counts as one case, given a sample of a table's rows.

    Heavy rows, and copies, are separate cases only if the values are so coarse that different cases
    would often be equal. Tight clumps are one case each if they cannot be the clusters, of
    which there are to be one of these `counts`.
    """
    rows = replace(rows, numbers=rows.squarable)
    distinct = merge_copies(replace(rows, weights=np.ones(len(rows))))[0]
    size = _clump_size(distinct, counts)
    if (usual := size * mean_weight * float(np.median(distinct.weights))) > _HEAVY:
        places = np.maximum(4 * np.sqrt(column_moments(rows)[1]) / column_steps(rows), 1)
        levels = [len(np.unique(column)) for column in rows.levels.T]
        if np.log([*places, *levels]).sum() > np.log(len(distinct) / _FILLED_SHARE):
            return usual
    return size * min(mean_weight, 1)


def _clump_size(distinct: Rows, counts: tuple[int, ...]) -> float:
    """Return the mean size of the rows' tight clumps, or 1 if each of those could be a cluster."""
    if len(distinct) < 2 * FEWEST_ROWS or not distinct.numbers.size:
        return 1.0
    sizes = clump_sizes(np.nan_to_num(fit_warp(distinct, bend=True)(distinct).numbers))
    usual = np.median(sizes)
    clumps = len(distinct) / usual
    may_be_clusters = usual >= FEWEST_ROWS and clumps <= max(counts[-1], MOST_COMPONENTS)
    if usual < 2 or may_be_clusters or clumps < FEWEST_ROWS * counts[0]:
        return 1.0
    return float(1 / np.mean(1 / sizes))
