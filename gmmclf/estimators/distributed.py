"""Dask arrays and DataFrames as tables. Work goes to the partitions; only its results return."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np
import pandas as pd

from gmmclf.encoding.schema import Cells
from gmmclf.encoding.tables import Block, MemoryTable
from gmmclf.estimators.inputs import as_block

Result = TypeVar("Result")


class DaskTable:
    def __init__(self, X: Any, *companions: Any, unlabeled: Any = None) -> None:
        """`companions` are y, the weights and the groups: each Dask, in memory, or None."""
        parts = _partitions(X)
        lengths = _lengths(X)
        starts = np.cumsum([0, *lengths])
        columns = [_aligned(companion, lengths) for companion in companions]
        self.blocks = [
            dask.delayed(as_block)(*pieces, unlabeled=unlabeled, first_row=int(start))
            for *pieces, start, length in zip(parts, *columns, starts[:-1], lengths, strict=True)
            if length
        ]

    def map(self, work: Callable[[Block], Result]) -> Iterable[Result]:
        shipped = dask.delayed(partial(_in_pieces, work), pure=False, name=None)
        for results in dask.compute(*(shipped(block) for block in self.blocks)):
            yield from results


def header(X: Any) -> Cells:
    """One made-up row with X's columns."""
    if isinstance(X, da.Array):
        if X.ndim != 2:
            raise ValueError(f"X must have two dimensions, rows and columns; it has {X.ndim}.")
        return np.zeros((1, X.shape[1]))
    return pd.DataFrame(np.zeros((1, len(X.columns))), columns=X.columns)


def map_rows(
    X: Any,
    match: Callable[[Cells], Cells],
    answer: Callable[[Cells], np.ndarray],
    like: np.ndarray,
) -> da.Array:
    """A lazy array of the answers, partition for partition."""
    matched = match(header(X))
    if isinstance(matched, pd.DataFrame):
        X = X[list(matched.columns)]
    lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * X.npartitions
    work = dask.delayed(answer, pure=False)
    return da.concatenate(
        [
            da.from_delayed(work(part), (length, *like.shape[1:]), meta=like)
            for part, length in zip(_partitions(X), lengths, strict=True)
        ]
    )


def _in_pieces(work: Callable[[Block], Result], block: Block) -> list[Result]:
    """A partition can be large, and the work's scratch arrays should not be."""
    return list(MemoryTable(block).map(work))


def _partitions(X: Any) -> list[Any]:
    if not isinstance(X, da.Array):
        return X.to_delayed()
    whole_rows = X.rechunk({1: -1}) if X.numblocks[1:] > (1,) else X
    return list(whole_rows.to_delayed().ravel())


def _lengths(X: Any) -> tuple[int, ...]:
    if isinstance(X, da.Array) and not np.isnan(X.shape[0]):
        return X.chunks[0]
    return dask.compute(*(dask.delayed(len)(part) for part in _partitions(X)))


def _aligned(values: Any, lengths: tuple[int, ...]) -> list[Any]:
    """One piece of `values` for each partition of X."""
    if values is None:
        return [None] * len(lengths)
    if not dask.is_dask_collection(values):
        values = da.from_array(np.asarray(values), chunks=-1)
    own = _lengths(values)
    if sum(own) != sum(lengths):
        raise ValueError(f"X has {sum(lengths)} rows, but y or its weights have {sum(own)}.")
    parts = _partitions(values)
    if own == lengths:
        return parts
    pieces = [
        da.from_delayed(dask.delayed(np.asarray)(part), (length,), meta=np.empty(0))
        for part, length in zip(parts, own, strict=True)
    ]
    return _partitions(da.concatenate(pieces).rechunk((lengths,)))
