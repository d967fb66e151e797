"""Answering for the rows of X, block by block."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gmmclf.encoding.schema import Cells, Schema
from gmmclf.encoding.tables import block_rows, take_rows
from gmmclf.engine.rows import Rows
from gmmclf.engine.threads import in_threads
from gmmclf.estimators.inputs import as_cells, is_dask, match_columns, thread_count

# Rows scored at once: few enough that their scores stay in the cache.
_ANSWER_ROWS = 4096


def answer(
    estimator: Any, schema: Schema, X: Any, ask: Callable[[Rows], np.ndarray], like: np.ndarray
) -> Any:
    """`ask` of every row of X. `like` is an answer for no rows, which a lazy Dask result needs."""
    threads = thread_count(estimator.n_jobs)

    def answer_cells(cells: Cells, threads: int = 1) -> np.ndarray:
        def answer_block(start: int) -> np.ndarray:
            rows = schema.encode(take_rows(cells, slice(start, start + size)), start)
            starts = range(0, len(rows), _ANSWER_ROWS)
            return np.concatenate([ask(rows[i : i + _ANSWER_ROWS]) for i in starts])

        size = block_rows(cells)
        return np.concatenate(
            [like, *in_threads(answer_block, range(0, len(cells), size), threads)]
        )

    if is_dask(X):
        # Dask is optional, so it is imported only once a Dask table has shown that it is there.
        from gmmclf.estimators.distributed import map_rows

        return map_rows(X, lambda cells: match_columns(estimator, cells), answer_cells, like)
    return answer_cells(match_columns(estimator, as_cells(X)), threads)
