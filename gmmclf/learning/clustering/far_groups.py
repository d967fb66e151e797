"""Telling a real group of far rows from scattered errors."""

import numpy as np
from scipy.cluster.hierarchy import linkage

from gmmclf.encoding.folds import merge_copies
from gmmclf.learning.clustering.sample import FEWEST_ROWS, column_steps
from gmmclf.learning.clustering.settings import MOST_COMPONENTS
from gmmclf.learning.clustering.sketch import CHARGE, DISTRUSTED, Sketch, at_most
from gmmclf.scoring.rows import Rows

# A table is expected to have about this many stray rows, so many more are likelier to be a group.
_EXPECTED_STRAYS = 10
_MOST_ROWS = 300


def is_far(sketch: Sketch, rows: Rows) -> np.ndarray:
    """Tell for each row whether it has weight, and a stray cell."""
    return sketch.strays(rows).any(axis=1) & (rows.weights > 0)


def with_far_groups(sketch: Sketch, rows: Rows, most_clusters: int) -> Sketch:
    """Add a component for each group among the far rows that is likelier than errors are.

    Each costs a pass, and columns of a few rare values can make hundreds. So it stops at as many as
    an open search, or one for `most_clusters`, could take for clusters.
    """
    far = rows[is_far(sketch, rows)]
    far = merge_copies(far)[0] if len(far) else far
    for _ in range(max(most_clusters, MOST_COMPONENTS)):
        if len(far) < 2 or not (group := _best_group(sketch, at_most(far, _MOST_ROWS))):
            break
        grown = sketch.with_group(group)
        if (remain := is_far(grown, far)).all():
            break
        sketch, far = grown, far[remain]
    return sketch


def _best_group(sketch: Sketch, far: Rows) -> Rows | None:
    """Choose among the branches of a tree of the rows, or give None if all are likelier errors."""
    numbers, nearest, strays = far.squarable, sketch.nearest(far), sketch.strays(far)
    costs = np.minimum(sketch.background_costs(numbers), sketch.costs(numbers, nearest))
    points = np.nan_to_num(np.arcsinh((numbers - sketch.centres) / sketch.scales))
    branches, best, most = [[i] for i in range(len(far))], None, 0.0
    for left, right, *_ in linkage(points, "ward"):
        branches.append(own := branches[int(left)] + branches[int(right)])
        if (size := far.weights[own].sum()) > FEWEST_ROWS - 0.5:
            gain = _gain(sketch, far[np.array(own)], nearest[own], costs[own], strays[own])
            # Once there is a group, each row that it takes in is spared the charge for an error.
            if gain > 0 and gain + CHARGE * size > most:
                best, most = far[np.array(own)], gain + CHARGE * size
    return best


def _gain(
    sketch: Sketch, group: Rows, nearest: np.ndarray, costs: np.ndarray, strays: np.ndarray
) -> float:
    """Return the nats that a component would save on the cells' `costs`, charged as by BIC."""
    n, size = sketch.weights.sum(), group.weights.sum()
    own_costs = sketch.with_group(group).costs(group.squarable, -1)
    saved = group.weights @ np.nan_to_num(costs - own_costs) - np.log(n)
    # A column without strays may speak for the group, but not against it.
    counted = strays.any(axis=0) | (saved > 0)
    # One far value in rows from all over the table is a code for "unknown", and no evidence.
    # It is the group's own if they are most of their components' rows.
    shares = np.bincount(nearest, group.weights)[nearest] / sketch.weights[nearest]
    counted &= (column_steps(group) < np.inf) | (np.median(shares) > 0.5)
    crowding = size * (np.log(size / min(_EXPECTED_STRAYS, DISTRUSTED * n)) - 1)
    return saved[counted].sum() + crowding - np.log(n) / 2 if counted.any() else 0.0
