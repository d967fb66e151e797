"""Sorting rows by their content, so that equal ones lie together."""

import numpy as np


def sorted_runs(keys: np.ndarray, *tie_breaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the order that sorts rows of keys, and a mask of where each run of equals starts.

    The (n, columns) keys have no NaN. Equal rows are sorted by the (n,) `tie_breaks`.
    """
    order, starts = np.argsort(keys[:, 0], kind="stable"), np.ones(len(keys), bool)
    starts[1:] = keys[order[1:], 0] != keys[order[:-1], 0]
    # `lexsort` sorts by every column, so it gets only the rows that the first one leaves tied.
    places = np.flatnonzero(~(starts & np.roll(starts, -1)))
    tied, own = order[places], keys[order[places]]
    among = np.lexsort((*(it[tied] for it in tie_breaks[::-1]), *own.T[::-1]))
    order[places], own = tied[among], own[among]
    starts[places[1:]] = (own[1:] != own[:-1]).any(axis=1)
    return order, starts
