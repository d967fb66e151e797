"""Dask arrays and DataFrames as tables. Work goes to the partitions; only its results return.

After a shuffle (`merge`, `set_index`, `sort_values`), Dask may order a partition's rows differently
each time that it computes them. So everything that is matched by position comes from one run.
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

from gmmclf.encoding.schema import Cells
from gmmclf.encoding.tables import Block, Combine, MemoryTable, take_rows
from gmmclf.estimators.inputs import as_block, as_cells, as_column

Result = TypeVar("Result")

_FAN_IN = 8  # results that one task combines
# The tasks that give out a shuffle's partitions. A name ends in a hash of all that led to it.
_SHUFFLE = re.compile(r"(disk|p2p|task|simple)shuffle-|hashjoinp2p-")


class DaskTable:
    def __init__(self, X: Any, *companions: Any, unlabeled: Any = None) -> None:
        """`companions` are y, the weights and the groups: each Dask, in memory, or None."""
        is_fixed = _has_fixed_order(X)
        for companion in companions:
            _require_same_order(X, is_fixed, companion)
        parts = _partitions(X)
        lengths = _lengths(X, parts)
        starts = np.cumsum([0, *lengths])
        columns = [_aligned(companion, starts) for companion in companions]
        read = dask.delayed(_block if is_fixed else _sorted_block)
        self.blocks = [
            read(*pieces, unlabeled=unlabeled, first_row=int(start))
            for *pieces, start, length in zip(parts, *columns, starts[:-1], lengths, strict=True)
            if length
        ]
        if not self.blocks:
            raise ValueError("The table is empty: it has 0 rows.")

    def map(self, work: Callable[[Block], Result]) -> Iterable[Result]:
        shipped = dask.delayed(partial(_in_pieces, work), pure=False, name=None)
        for results in dask.compute(*(shipped(block) for block in self.blocks)):
            yield from results

    def total(self, work: Callable[[Block], Result], combine: Combine = add) -> Result:
        shipped = dask.delayed(partial(_total_of_pieces, work, combine), pure=False, name=None)
        combined = dask.delayed(partial(reduce, combine), pure=False, name=None)
        parts = [shipped(block) for block in self.blocks]
        while len(parts) > 1:
            parts = [combined(parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)]
        return parts[0].compute()


class ShuffledAnswers(dd.DataFrame):
    """Answers for a shuffled frame, which stay with its rows and are read like a matrix."""

    def __getitem__(self, key: Any) -> Any:
        return self.iloc[key] if isinstance(key, tuple) else super().__getitem__(key)

    def compute(self, **options: Any) -> np.ndarray:
        return super().compute(**options).to_numpy()


def header(X: Any) -> Cells:
    """One made-up row with X's columns."""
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
    if not isinstance(X, da.Array) and _shuffles(X):
        # An array would run the shuffle again for itself. A frame shares the run with its source.
        meta = _indexed(lambda _: like, X._meta)
        lazy = X.map_partitions(partial(_indexed, answer), meta=meta, enforce_metadata=False)
        return ShuffledAnswers(lazy.expr) if like.ndim == 2 else lazy
    parts = _partitions(X)
    lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(parts)
    work = dask.delayed(answer, pure=False)
    return da.concatenate(
        [
            da.from_delayed(work(part), (length, *like.shape[1:]), meta=like)
            for part, length in zip(parts, lengths, strict=True)
        ]
    )


def _indexed(answer: Callable[[Cells], np.ndarray], part: pd.DataFrame) -> Any:
    values = answer(part)
    return (pd.Series if values.ndim == 1 else pd.DataFrame)(values, part.index, dtype=values.dtype)


def _block(part: Any, *companions: Any, **options: Any) -> Block:
    return as_block(as_cells(part), *companions, **options)


def _sorted_block(*pieces: Any, **options: Any) -> Block:
    """In an order given by the rows' contents, so that every pass and every fit draws the same."""
    block = _block(*pieces, **options)
    hashes = pd.util.hash_pandas_object(pd.DataFrame(block.cells), index=False).to_numpy()
    order = np.lexsort((block.weights, pd.util.hash_array(block.labels), hashes))
    return replace(block[order], first_row=block.first_row)


def _in_pieces(work: Callable[[Block], Result], block: Block) -> list[Result]:
    """A partition can be large, and the work's scratch arrays should not be."""
    return list(MemoryTable(block).map(work))


def _total_of_pieces(work: Callable[[Block], Result], combine: Combine, block: Block) -> Result:
    return MemoryTable(block).total(work, combine)


def _shuffles(values: Any) -> set[str]:
    """The names of the shuffles that computing these values would run."""
    if not dask.is_dask_collection(values):
        return set()
    names = {key[0] for key in values.__dask_graph__() if isinstance(key, tuple)}
    return set(filter(_SHUFFLE.match, names))


def _require_same_order(X: Any, is_fixed: bool, companion: Any) -> None:
    if companion is None or np.isscalar(companion) or _shuffles(X) == _shuffles(companion):
        return
    if not (is_fixed and _has_fixed_order(companion)):
        raise ValueError(
            "X's rows cannot be matched with y, the weights or the groups: after a merge, a sort "
            "or set_index, Dask orders rows differently each time that it computes them. Pass "
            "columns of one Dask frame, as in fit(frame[columns], frame['y']), or call "
            "frame.persist() before you split it."
        )


def _has_fixed_order(values: Any) -> bool:
    shuffles = _shuffles(values)
    if shuffles and getattr(values, "known_divisions", False):  # sorted, so only ties can move
        return all(dask.compute(*(part.index.is_unique for part in _partitions(values))))
    # A shuffle through the disk keeps rows in the order in which its tasks happened to end.
    return not any(name.startswith("disk") for name in shuffles)


def _partitions(X: Any) -> list[Any]:
    if isinstance(X, da.Array):
        X = X.rechunk({1: -1}) if X.numblocks[1:] > (1,) else X
    # Optimised one at a time, X and y would each get a shuffle of their own columns.
    parts = X.to_delayed(optimize_graph=not _shuffles(X))
    return list(parts.ravel()) if isinstance(X, da.Array) else parts


def _lengths(X: Any, parts: list[Any]) -> tuple[int, ...]:
    if isinstance(X, da.Array) and not np.isnan(X.shape[0]):
        return X.chunks[0]
    return dask.compute(*(part.shape[0] for part in parts))


def _aligned(values: Any, starts: np.ndarray) -> list[Any]:
    """One piece of `values` for each partition of X, given the rows at which those start."""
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
