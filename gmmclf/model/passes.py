"""Scoring many rows in bounded memory."""

from collections.abc import Callable

import numpy as np

from gmmclf.engine.threads import in_threads, single_blas_thread
from gmmclf.scoring.rows import FEW_ROWS, Rows

# Rows scored at once: few enough that their scores stay in the cache. With a power of two, a row's
# cells would all compete for one place there.
PASS_ROWS = 4008


def in_passes(ask: Callable[[Rows], np.ndarray], rows: Rows) -> np.ndarray:
    """Apply `ask`, which answers along its first axis, to so few rows at a time as suit memory."""
    if len(rows) <= FEW_ROWS:
        return ask(rows)
    starts = range(0, len(rows), PASS_ROWS)
    with np.errstate(), single_blas_thread():
        # To broadcast along a line that is shorter than its buffer, NumPy would copy the line.
        np.setbufsize(1024)
        return np.concatenate([ask(rows[start : start + PASS_ROWS]) for start in starts])


def in_blocks(
    ask: Callable[[np.ndarray], np.ndarray], count: int, copies: int, threads: int
) -> np.ndarray:
    """Apply `ask` to the positions of `count` rows, in blocks that suit so many copies of each."""
    size = max(PASS_ROWS // copies, 1)
    blocks = np.split(np.arange(count), range(size, count, size))
    with single_blas_thread():
        return np.concatenate(list(in_threads(ask, blocks, threads)))
