"""Choosing the derived columns: each is added only if a test relates it to the class."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from gmmclf.encoding.association import g_test, tally
from gmmclf.encoding.bulk import Bulk
from gmmclf.encoding.derived import PERIODS, Cycle, Derived, Flag, WholeCodes
from gmmclf.encoding.limits import MOST_LEVELS
from gmmclf.encoding.schema import Schema
from gmmclf.engine.rows import Rows

# The chance, for each column, of taking blanks or a cycle as evidence when they are not.
_FLAG_LEVEL = 0.01
_CYCLE_LEVEL = 0.001
# With fewer values than this, binned members already give each its own effect.
_FEWEST_CODES = 12
_FEWEST_CASES_A_CODE = 2
# Standard deviations, and a ratio, by which neighbouring values must differ more than by chance.
_CODE_SCORE = 4.0
_CODE_RATIO = 1.5
_FEWEST_EMPTY_ROWS = 5


def with_derived(
    schema: Schema, rows: Rows, bulks: Sequence[Bulk] | None, monotone: Collection[int] = ()
) -> Schema:
    """From labelled rows whose weights count cases. Without `bulks`, only blanks are looked at.

    The value of a `monotone` column must act through its order alone, so it gives nothing either.
    """
    bulk_of = {} if bulks is None else dict(zip(schema.numeric, bulks, strict=True))
    derived: list[Derived] = []
    for j in sorted(schema.numeric + schema.categorical):
        values, bulk = schema.source(rows, j), None if j in monotone else bulk_of.get(j)
        blanks = bool((Flag(j).levels(values) == 1).any())
        flag = Flag(j, bulk.codes if bulk else (), blanks)
        if flag.size > 1 and g_test(tally(flag.levels(values), rows)) < _FLAG_LEVEL:
            derived.append(flag)
        if bulk:
            values = np.where((bulk.low <= values) & (values <= bulk.high), values, np.nan)
            find = _cycles if schema.columns[j].kind == "date" else _whole_codes
            derived += find(j, values, rows)
    return replace(
        schema,
        derived=tuple(derived),
        empty_rows_seen=bool(rows.weights[schema.is_empty(rows)].sum() >= _FEWEST_EMPTY_ROWS),
        new_level_chances=tuple(_new_level_chance(codes, rows) for codes in rows.levels.T),
    )


def _new_level_chance(codes: np.ndarray, rows: Rows) -> float:
    """Good and Turing's estimate: the share of cases whose level was seen only once."""
    cases = np.bincount(codes[codes >= 0], rows.weights[codes >= 0])
    return float(
        (np.count_nonzero((cases > 0) & (cases < 1.5)) + 1)
        / max(cases.sum() + 1, len(cases[cases > 0]) + 1)
    )


def _cycles(j: int, seconds: np.ndarray, rows: Rows) -> Iterator[Derived]:
    """Those that add to the date's trend, which is a moving average over whole periods."""
    order = np.argsort(seconds)[: np.count_nonzero(~np.isnan(seconds))]
    seconds, labels, weights = seconds[order], rows.labels[order], rows.weights[order]
    for period, (size, length) in PERIODS.items():
        # In under two periods, a cycle cannot be told from a trend.
        if not len(seconds) or np.ptp(seconds) < 1.9 * length:
            continue
        cycle = Cycle(j, period)
        levels, half = cycle.levels(seconds), length / 2 * np.ceil(np.ptp(seconds) / length / 20)
        first, last = np.searchsorted(seconds, [seconds - half, seconds + half])
        statistic, classes = 0.0, np.unique(labels)
        all_passed = np.append(0, np.cumsum(weights))
        for label in classes:
            own = weights * (labels == label)
            passed = np.append(0, np.cumsum(own))
            trend = (passed[last] - passed[first]) / (all_passed[last] - all_passed[first])
            seen, expected = (np.bincount(levels, w, size) for w in (own, weights * trend))
            statistic += np.sum((seen - expected) ** 2 / (expected + 1))
        freedom = (len(np.unique(levels)) - 1) * (len(classes) - 1)
        if freedom and chdtrc(freedom, statistic) < _CYCLE_LEVEL:
            yield cycle


def _whole_codes(j: int, values: np.ndarray, rows: Rows) -> Iterator[Derived]:
    """Neighbouring values of a measurement have like classes. Those of a code do not."""
    distinct = np.unique(values[~np.isnan(values)])
    most = min(MOST_LEVELS, rows.weights.sum() / _FEWEST_CASES_A_CODE)
    if not _FEWEST_CODES <= len(distinct) <= most or (distinct % 1).any():
        return
    codes = WholeCodes(j, distinct)
    counts = tally(codes.levels(values), rows)
    pairs = counts[: len(counts) // 2 * 2].reshape(-1, 2, counts.shape[1])
    both, sizes = pairs.sum(axis=1, keepdims=True), pairs.sum(axis=2, keepdims=True)
    total = sizes.sum(axis=1, keepdims=True)
    expected = both * sizes / total
    statistics = ((pairs - expected) ** 2 / np.maximum(expected, 1e-300)).sum(axis=(1, 2))
    total = total.ravel()
    by_chance = (np.count_nonzero(both, axis=(1, 2)) - 1) * total / np.maximum(total - 1, 1)
    # Each pair's say is capped, so that a measurement with a few sharp steps is no code.
    found, chance = np.minimum(statistics, 3 * by_chance + 4).sum(), by_chance.sum()
    if found > max(_CODE_RATIO * chance, chance + _CODE_SCORE * np.sqrt(2 * chance)):
        yield codes
