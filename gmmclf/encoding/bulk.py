"""Where a number column's values lie, and which far ones are errors, codes or real."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betainc

from gmmclf.scoring.rows import Rows

# A far value is a code if this many cases have it, and the few values near it are codes too.
_FEWEST_CODE_CASES = 2.5
_MOST_NEARBY_CODES = 5
# Another column's code must lie this many usual gaps from a column's own values.
_CODE_GAPS = 3
# A new value stands for a code within this share of the bulk's width, and of its distance.
_NEAR_CODE = 0.1
# Far rows are real if they are this share of the column, or are enough cases to learn from, or if
# one class has more of them than chance would give this often.
_REAL_SHARE = 0.1
_FEWEST_GROUP_CASES = 20
_CHANCE = 0.02


@dataclass(frozen=True)
class Bulk:
    low: float
    high: float
    reach: float  # a value farther than this from both ends is far
    codes: tuple[float, ...]  # values that are no measurements: frequent far ones, and the user's

    @property
    def code_ranges(self) -> tuple[tuple[float, float], ...]:
        """The numbers about each code that stand for it.

        Held at the bulk's edge, a value just beside a code would get a quite different answer.
        """
        codes, low, high = np.array(self.codes) / 2, self.low / 2, self.high / 2  # none overflows
        distances = np.abs(codes - codes.clip(low, high))
        reaches, halves = _NEAR_CODE * np.minimum(distances, high - low), np.diff(codes) / 2
        # Two codes that are close beside their distance from the bulk share all that lies between.
        meet, middles = halves <= _NEAR_CODE * distances[1:], codes[:-1] + halves
        starts, stops = codes - reaches, codes + reaches
        starts[1:] = np.where(meet, middles, np.maximum(starts[1:], middles))
        stops[:-1] = np.where(meet, middles, np.minimum(stops[:-1], middles))
        return tuple(zip((2 * starts).tolist(), (2 * stops).tolist(), strict=True))


def find_bulks(rows: Rows, declared: Sequence[Sequence[float]]) -> list[Bulk]:
    """Find each number column's bulk, without the codes that the user has `declared` for it.

    Among many columns that are mostly zero, such as word frequencies, a few have their other values
    far from zero by chance. So zero is an amount in all such columns, if most of those that have it
    as a code only borrowed it.
    """
    alone, together = _alone_and_together(rows, declared, np.zeros(rows.numbers.shape[1], bool))
    if not any(0 in bulk.codes for bulk in together):
        return together
    is_sparse = 2 * rows.weights @ (rows.numbers == 0) > rows.weights.sum()
    finders, holders = (is_sparse[[0 in it.codes for it in own]].sum() for own in (alone, together))
    return together if 2 * finders >= holders else _alone_and_together(rows, declared, is_sparse)[1]


def _alone_and_together(
    rows: Rows, declared: Sequence[Sequence[float]], keeps_zero: np.ndarray
) -> tuple[list[Bulk], list[Bulk]]:
    """Return the columns' bulks before and after they borrow one another's codes.

    A code of one column is a code in another too, if it lies apart from all the other values there.
    """

    def without(i: int, codes: Sequence[float]) -> Bulk:
        column = rows.numbers[:, i]
        bulk = find_bulk(np.where(np.isin(column, codes), np.nan, column), rows, keeps_zero[i])
        return replace(bulk, codes=tuple(sorted({*bulk.codes, *codes})))

    alone = [
        without(i, [*codes, *_negative_codes(column, rows.weights)])
        for i, (column, codes) in enumerate(zip(rows.numbers.T, declared, strict=True))
    ]
    bulks, found = list(alone), sorted({code for bulk in alone for code in bulk.codes})
    for i, column in enumerate(rows.numbers.T if found else ()):
        values = np.unique(column[(bulks[i].low <= column) & (column <= bulks[i].high)])
        others = np.setdiff1d(values, found) / 4
        if len(others) > 1:
            margin = _CODE_GAPS * np.median(np.diff(others))
            own = np.intersect1d(column[column != 0] if keeps_zero[i] else column, found)
            apart = own[(own / 4 < others[0] - margin) | (own / 4 > others[-1] + margin)]
            bulks[i] = without(i, [*bulks[i].codes, *apart.tolist()])
    return alone, bulks


def _negative_codes(column: np.ndarray, weights: np.ndarray) -> list[float]:
    """Return a few frequent whole numbers below a gap, in a column that is otherwise not negative.

    Codes such as -9 for "no record" lie near a count's values, and so inside its bulk.
    """
    codes, index = np.unique(column[column < 0], return_inverse=True)
    if not 0 < len(codes) <= _MOST_NEARBY_CODES or (codes % 1).any():
        return []
    amounts = np.unique(column[column >= 0]) / 4
    if len(amounts) <= 2 * _MOST_NEARBY_CODES:
        return []
    is_apart = amounts[0] - codes[-1] / 4 > _CODE_GAPS * np.median(np.diff(amounts))
    is_frequent = np.bincount(index, weights[column < 0]).min() >= _FEWEST_CODE_CASES
    return codes.tolist() if is_apart and is_frequent else []


def find_bulk(column: np.ndarray, rows: Rows, keeps_zero: bool = False) -> Bulk:
    """Find a column's bulk. Weights count cases, and labels tell a rare class from errors.

    The bulk starts as the narrowest half of the distinct values, and takes in the next value on
    either side for as long as the gap to it is small beside the span so far. In a column that
    `keeps_zero`, zero is never a code.
    """
    present = ~np.isnan(column)
    # Halved twice, so that no difference overflows.
    values, index = np.unique(column[present] / 4, return_inverse=True)
    if len(values) < 2:
        return Bulk(4 * values.sum(), 4 * values.sum(), 0.0, ())
    weights, labels = rows.weights[present], rows.labels[present]
    cases = np.bincount(index, weights)
    half = (len(values) + 1) // 2 if len(values) > 2 else 2
    widths = values[half - 1 :] - values[: len(values) - half + 1]
    low = int(np.argmax(widths <= widths.min() * (1 + 1e-6)))
    high = low + half - 1
    # A few values say little about the gaps that are natural between them.
    factor = 2 + 20 / len(values)
    while True:
        low, high = _grown(values, low, high, factor)
        span, position = values[high] - values[low], np.arange(len(values))
        is_code = _codes(values, cases, (position < low) | (position > high), span)
        is_code &= (values != 0) | (not keeps_zero)
        for far in ((position < low) & ~is_code, (position > high) & ~is_code):
            if far.any() and _are_real(far[index], weights, labels):
                # Of two middle values the nearer, since the other may be an error.
                middle = np.flatnonzero(far)[(far.sum() - (position[far][0] > high)) // 2]
                low, high = min(low, middle), max(high, middle)
                break
        else:
            reach = min(4 * float(factor) * float(span), np.finfo(float).max)
            return Bulk(
                4 * values[low], 4 * values[high], reach, tuple((4 * values[is_code]).tolist())
            )


def _grown(values: np.ndarray, low: int, high: int, factor: float) -> tuple[int, int]:
    gaps = np.diff(values) / factor
    while True:
        above = np.append(gaps[high:] > values[high:-1] - values[low], True)
        top = high + int(above.argmax())
        below = np.append((gaps[:low] > values[top] - values[1 : low + 1])[::-1], True)
        if not below.argmax():
            return low, top
        low, high = low - int(below.argmax()), top


def _codes(values: np.ndarray, cases: np.ndarray, far: np.ndarray, span: float) -> np.ndarray:
    frequent = far & (cases >= _FEWEST_CODE_CASES)
    first, last = (
        np.searchsorted(values, values - span),
        np.searchsorted(values, values + span, "right"),
    )
    passed = np.append(0, np.cumsum(frequent))
    return (
        frequent
        & (last - first <= _MOST_NEARBY_CODES)
        & (passed[last] - passed[first] == last - first)
    )


def _are_real(far: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> bool:
    """Tell whether the rows that are `far` on one side are a group of their own, and not errors."""
    least = np.clip(_REAL_SHARE * weights.sum(), _FEWEST_CODE_CASES, _FEWEST_GROUP_CASES)
    if weights[far].sum() >= least:
        return True
    known = labels >= 0
    totals = np.bincount(labels[known], weights[known])
    own = np.bincount(labels[known & far], weights[known & far], len(totals))
    # One row proves nothing, unless it is all that there is of its class.
    judged = (own > 1.5) | ((own > 0) & (own >= totals - 1e-9))
    if not judged.any():
        return False
    chances = betainc(own[judged], own.sum() - own[judged] + 1, totals[judged] / totals.sum())
    return bool(chances.min() * len(totals) < _CHANCE or (own >= totals - 1e-9)[judged].any())
