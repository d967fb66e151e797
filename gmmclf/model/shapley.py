"""Shapley values: which coalitions of columns to score, and how their scores become shares.

A column's Shapley value is what the score gains when it joins the columns before it, averaged over
all orderings of the columns. Nothing here knows what is being scored.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import comb

from gmmclf.engine.threads import in_threads

MOST_EXACT_COLUMNS = 10
# An ordering costs a coalition for each column, so wide tables get fewer orderings.
_MOST_COALITIONS = 2048
_MOST_ORDERINGS = 20

# Gives the (M, n) scores of (M, d) coalitions for n rows. The empty coalition would score 0.
Game = Callable[[np.ndarray], np.ndarray]


def is_exact(d: int, orderings: int | None) -> bool:
    """Tell whether the columns are few, or all coalitions no dearer than the `orderings`."""
    return d <= MOST_EXACT_COLUMNS or 2**d <= (orderings or 0) * d


def shapley_values(
    game: Game, d: int, orderings: int | None, at_once: int = 1, threads: int = 1
) -> np.ndarray:
    """Return (n, d) values, which sum to the score of all the columns.

    Unless they are exact, the game is asked for the coalitions of `at_once` orderings at a time.
    """
    if is_exact(d, orderings):
        return _over_all_coalitions(game, d)
    orderings = orderings or int(np.clip(_MOST_COALITIONS // d // 2 * 2, 2, _MOST_ORDERINGS))
    ranks = np.argsort(_balanced_orderings(d, orderings), axis=1)
    prefixes = (ranks[:, None, :] <= np.arange(d)[:, None]).reshape(-1, d)
    # Orderings share their last prefix, and some others. Each is scored where it first comes.
    _, firsts, numbers = np.unique(
        np.packbits(prefixes, axis=1), return_index=True, return_inverse=True, axis=0
    )
    new = np.sort(firsts)
    batches = np.split(prefixes[new], np.flatnonzero(np.diff(new // (at_once * d))) + 1)
    scores = np.concatenate(list(in_threads(game, batches, threads)))
    chains = scores[np.searchsorted(new, firsts)[numbers].reshape(orderings, d)]
    gains = np.diff(chains, axis=1, prepend=0)
    return np.take_along_axis(gains, ranks[:, :, None], axis=1).mean(axis=0).T


def _over_all_coalitions(game: Game, d: int) -> np.ndarray:
    coalitions = (np.arange(2**d)[:, None] >> np.arange(d) & 1).astype(bool)
    scores = np.pad(game(coalitions[1:]), ((1, 0), (0, 0)))
    # Those without any one column have the same sizes, in the same order.
    weights = 1 / (d * comb(d - 1, coalitions[: 2 ** (d - 1)].sum(axis=1)))
    return np.column_stack([weights @ (scores[has] - scores[~has]) for has in coalitions.T])


def _balanced_orderings(d: int, count: int) -> np.ndarray:
    """Draw (count, d) orderings, from a fixed seed.

    Each ordering is followed by its reverse, so that of any two columns each comes first half the
    time: interactions of two columns are then shared exactly. The others are rows of random Latin
    squares, so that no column takes one position twice before all have had it.
    """
    generator = np.random.default_rng(0)
    forward = []
    for i in range(-(-count // 2)):
        if i % d == 0:
            columns, places = generator.permutation(d), generator.permutation(d)
        forward.append(columns[(places + i) % d])
    return np.stack([forward, np.flip(forward, axis=1)], axis=1).reshape(-1, d)[:count]
