"""Dask arrays and DataFrames as tables. Work goes to the partitions; only its results return.

After a shuffle (`merge`, `set_index`, `sort_values`), Dask may order a partition's rows differently
each time that it computes them. So X and y travel in one frame, and answers stay with their rows.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from operator import add
from typing import Any, TypeVar

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.dask_expr._expr import are_co_aligned
from dask.dataframe.dask_expr._merge import Merge
from dask.dataframe.dask_expr._shuffle import ShuffleBase
from dask.utils import key_split

from gmmclf.encoding.schema import Cells
from gmmclf.encoding.tables import Block, Combine, MemoryTable, take_rows
from gmmclf.estimators.inputs import as_block, as_cells, as_column

Result = TypeVar("Result")

_FAN_IN = 8  # results that one task combines
# An array keeps no plan of its own, so only its tasks' names show that a frame was shuffled for it.
_SHUFFLED_ARRAY = re.compile(r"shuffle|hashjoin|broadcastjoin")


class DaskTable:
    def __init__(self, X: Any, *companions: Any, unlabeled: Any, block_cells: int) -> None:
        """Join X and its `companions`: y, weights and groups, each Dask, in memory, or None."""
        self.block_cells = block_cells
        is_fixed, width = _has_fixed_order(X), X.shape[1]
        own = {f"gmmclf {i}": it for i, it in enumerate(companions) if _is_column_of(X, it)}
        parts = _partitions(X.assign(**own) if own else X)
        starts = np.cumsum([0, *(lengths := _lengths(X, parts))])
        columns = [
            [part[f"gmmclf {i}"] for part in parts]
            if f"gmmclf {i}" in own
            else _aligned(_require_fixed_order(is_fixed, companion), starts)
            for i, companion in enumerate(companions)
        ]
        cells = [part.iloc[:, :width] for part in parts] if own else parts
        read = dask.delayed(_block if is_fixed else _sorted_block)
        self.blocks = [
            read(*pieces, unlabeled=unlabeled, first_row=int(start))
            for *pieces, start, length in zip(cells, *columns, starts[:-1], lengths, strict=True)
            if length
        ]
        if not self.blocks:
            raise ValueError("The table is empty: it has 0 rows.")

    def map(self, work: Callable[[Block], Result]) -> Iterable[Result]:
        shipped = dask.delayed(partial(_in_pieces, self.block_cells, work), pure=False, name=None)
        for results in dask.compute(*(shipped(block) for block in self.blocks)):
            yield from results

    def total(self, work: Callable[[Block], Result], combine: Combine = add) -> Result:
        in_pieces = partial(_total_of_pieces, self.block_cells, work, combine)
        shipped = dask.delayed(in_pieces, pure=False, name=None)
        combined = dask.delayed(partial(reduce, combine), pure=False, name=None)
        parts = [shipped(block) for block in self.blocks]
        while len(parts) > 1:
            parts = [combined(parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)]
        return parts[0].compute()


class LazyMatrix(dd.DataFrame):
    """Answers for a frame, which stay with its rows and are read like a matrix."""

    def __getitem__(self, key: Any) -> Any:
        return self.iloc[key] if isinstance(key, tuple) else super().__getitem__(key)

    def compute(self, **options: Any) -> np.ndarray:
        return super().compute(**options).to_numpy()


class LazyColumn(dd.Series):
    """One answer for each row of a frame whose order is fixed, computed as an array."""

    def compute(self, **options: Any) -> np.ndarray:
        return super().compute(**options).to_numpy()


def header(X: Any) -> Cells:
    """Make up one row with X's columns."""
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, rows and columns; it has {X.ndim}.")
    if isinstance(X, da.Array):
        return np.zeros((1, X.shape[1]))
    return pd.DataFrame(np.zeros((1, len(X.columns))), columns=X.columns)


def in_order(X: Any, matched: Cells) -> Any:
    """X with its columns in the order of its `matched` header."""
    return X[list(matched.columns)] if isinstance(matched, pd.DataFrame) else X


def map_rows(X: Any, answer: Callable[[Cells], np.ndarray], like: np.ndarray) -> Any:
    """Lazy answers, partition for partition. `like` is an answer for no rows."""
    if isinstance(X, da.Array):
        work = dask.delayed(answer, pure=False)
        return da.concatenate(
            [
                da.from_delayed(work(part), (length, *like.shape[1:]), meta=like)
                for part, length in zip(_partitions(X), X.chunks[0], strict=True)
            ]
        )
    # X's columns come along. Otherwise Dask would read them once for the answers and once for
    # the frame that they are assigned to, cut into other partitions.
    meta = _beside(lambda _: like, X._meta)
    both = X.map_partitions(partial(_beside, answer), meta=meta, enforce_metadata=False)
    names = list(meta.columns[len(X.columns) :])
    if like.ndim == 2:
        numbered = both[names].map_partitions(pd.DataFrame.set_axis, range(len(names)), axis=1)
        return LazyMatrix(numbered.expr)
    return both[names[0]] if _moves_rows(X) else LazyColumn(both[names[0]].expr)


def _beside(answer: Callable[[Cells], np.ndarray], part: pd.DataFrame) -> pd.DataFrame:
    answers = pd.DataFrame(values := answer(part), part.index, dtype=values.dtype)
    return pd.concat([part, answers.add_prefix("gmmclf ")], axis=1)


def _block(part: Any, *companions: Any, **options: Any) -> Block:
    return as_block(as_cells(part), *companions, **options)


def _sorted_block(*pieces: Any, **options: Any) -> Block:
    """Make a block in the order of its rows' contents, so that every pass draws the same."""
    block = _block(*pieces, **options)
    hashes = pd.util.hash_pandas_object(pd.DataFrame(block.cells), index=False).to_numpy()
    order = np.lexsort((block.weights, pd.util.hash_array(block.labels), hashes))
    return replace(block[order], first_row=block.first_row)


def _in_pieces(cells: int, work: Callable[[Block], Result], block: Block) -> list[Result]:
    """Work through a partition in pieces, so that the scratch arrays stay small."""
    return list(MemoryTable(block, 1, cells).map(work))


def _total_of_pieces(
    cells: int, work: Callable[[Block], Result], combine: Combine, block: Block
) -> Result:
    return MemoryTable(block, 1, cells).total(work, combine)


def _is_column_of(X: Any, values: Any) -> bool:
    is_pair = isinstance(X, dd.DataFrame) and isinstance(values, dd.Series)
    return is_pair and are_co_aligned(X.expr, values.expr)


def _moves_rows(values: Any) -> bool:
    """Tell whether the order of the rows may depend on how Dask plans and runs their tasks."""
    if isinstance(values, da.Array):
        return any(_SHUFFLED_ARRAY.search(key_split(key)) for key in values.__dask_graph__())
    if not isinstance(values, dd.DataFrame | dd.Series):
        return False
    return any(
        # Looking values up in one small partition leaves the rows where they are.
        step.how not in ("left", "inner") or step.right.npartitions > 1
        if isinstance(step, Merge)
        else isinstance(step, ShuffleBase)
        for step in values.expr.lower_completely().walk()
    )


def _require_fixed_order(is_fixed: bool, companion: Any) -> Any:
    """Return values that are held apart from X, if their rows can be matched by position."""
    if companion is None or np.isscalar(companion) or (is_fixed and _has_fixed_order(companion)):
        return companion
    raise ValueError(
        "X's rows cannot be matched with y, the weights or the groups: after a merge, a sort "
        "or set_index, Dask orders rows differently each time that it computes them. Pass "
        "columns of one Dask frame, as in fit(frame[columns], frame['y']), or call "
        "frame.persist() before you split it."
    )


def _has_fixed_order(values: Any) -> bool:
    if not _moves_rows(values):
        return True
    is_sorted = getattr(values, "known_divisions", False)  # and then only ties can move
    return is_sorted and all(dask.compute(*(it.index.is_unique for it in _partitions(values))))


def _partitions(X: Any) -> list[Any]:
    if isinstance(X, da.Array):
        return list((X.rechunk({1: -1}) if X.numblocks[1:] > (1,) else X).to_delayed().ravel())
    # A full optimisation would join small files, and shuffle, for each set of columns apart.
    plan = X if _moves_rows(X) else X.simplify()
    return plan.to_delayed(optimize_graph=False)


def _lengths(X: Any, parts: list[Any]) -> tuple[int, ...]:
    if isinstance(X, da.Array) and not np.isnan(X.shape[0]):
        return X.chunks[0]
    return dask.compute(*(part.shape[0] for part in parts))


def _aligned(values: Any, starts: np.ndarray) -> list[Any]:
    """Cut `values` into a piece for each partition of X, given the rows at which those start."""
    if values is None or np.isscalar(values):
        return [values] * (len(starts) - 1)
    if dask.is_dask_collection(values):
        parts = _partitions(values)
        own = np.cumsum([0, *_lengths(values, parts)])
    else:
        whole = as_column(values)
        parts = [dask.delayed(take_rows(whole, slice(*ends))) for ends in pairwise(starts)]
        own = np.append(starts[:-1], len(whole))
    if own[-1] != starts[-1]:
        raise ValueError(f"X has {starts[-1]} rows, but y or its weights have {own[-1]}.")
    if np.array_equal(own, starts):
        return parts
    firsts = np.searchsorted(own, starts[:-1], side="right") - 1
    ends = np.searchsorted(own, starts[1:])
    return [
        dask.delayed(_between)(parts[first:end], start - own[first], stop - own[first])
        for first, end, start, stop in zip(firsts, ends, starts[:-1], starts[1:], strict=True)
    ]


def _between(parts: list[Any], start: int, stop: int) -> Any:
    joined = np.concatenate(parts) if isinstance(parts[0], np.ndarray) else pd.concat(parts)
    return take_rows(joined, slice(start, stop))
