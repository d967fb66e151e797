"""Choosing the derived columns: each is added only if a test relates it to the class."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from gmmclf.encoding.association import g_statistic, independence_test, quantile_bins, tally
from gmmclf.encoding.bulk import Bulk
from gmmclf.encoding.clocks import changes_of
from gmmclf.encoding.limits import MOST_LEVELS
from gmmclf.encoding.schema import Schema
from gmmclf.scoring.dates import Clock
from gmmclf.scoring.derived import PERIODS, Cycle, Derived, Flag, Gap, PastLimit, WholeCodes
from gmmclf.scoring.numbers import limit_sides
from gmmclf.scoring.rows import ENDLESS, Rows

# The chance, for each column, of taking blanks or a cycle as evidence when they are not.
_FLAG_LEVEL = 0.01
_CYCLE_LEVEL = 0.001
# A whole column may go blank later, so a few blanks are first diluted by this many ordinary cases.
_DOUBTED_BLANKS = 8
_FEWEST_CASES_A_CODE = 2
# Neighbouring values must differ by this many standard deviations more than by chance, and by this
# share of what values a few places apart do.
_CODE_SCORE = 4.0
_CODE_RATIO = 0.5
_FEW_PLACES = 4
_FEWEST_EMPTY_ROWS = 5
# A date counts from another only if that one is known in this share of its rows.
_KNOWN_ORIGINS = 0.9


def with_derived(
    schema: Schema,
    rows: Rows,
    bulks: Sequence[Bulk],
    plain: Collection[int],
    declared: Collection[int],
) -> Schema:
    """Add derived columns, judged on labelled rows whose weights count cases.

    A `plain` column, such as a monotone one, gets only a flag. The codes of a `declared` column are
    evidence without a test. In both, a code stands only for itself.
    """
    bulk_of = dict(zip(schema.numeric, bulks, strict=True))
    derived: list[Derived] = []
    dates = {}
    for j in sorted(schema.numeric + schema.categorical):
        values, bulk = schema.source(rows, j), bulk_of.get(j)
        flag = _flag(j, values, bulk.codes if bulk else (), rows, j in declared)
        if bulk and flag.codes and j not in plain and j not in declared:
            flag = replace(flag, ranges=bulk.code_ranges)
        if flag.blanks or flag.codes:
            derived.append(flag)
        if bulk and j not in plain:
            values = np.where(np.isin(values, bulk.codes), np.nan, values)
            values = np.where((bulk.low <= values) & (values <= bulk.high), values, np.nan)
            if schema.columns[j].kind == "date":
                dates[j] = values
                derived += _cycles(j, values, rows, schema.columns[j].clock)
            else:
                derived += [*_whole_codes(j, values, rows), *_limits(j, values, rows)]
    return replace(
        schema,
        derived=(*derived, *_gaps(dates, rows)),
        empty_rows_seen=bool(rows.weights[schema.is_empty(rows)].sum() >= _FEWEST_EMPTY_ROWS),
        new_level_chances=tuple(_new_level_chance(codes, rows) for codes in rows.levels.T),
    )


def _flag(j: int, values: np.ndarray, codes: tuple[float, ...], rows: Rows, trusted: bool) -> Flag:
    """Make a flag in which blanks, and codes, are evidence if they are related to the class."""
    levels = Flag(j, codes).levels(values)
    if not levels.any():
        return Flag(j, codes, blanks=False, codes_tell=False)
    counts = np.zeros((2 + len(codes), rows.labels.max() + 1))
    counts[: levels.max() + 1] = tally(levels, rows)
    doubt = _DOUBTED_BLANKS * counts.sum(axis=0) / counts.sum()
    blanks = counts[1].any() and _tells(np.array([counts[0], counts[1] + doubt]))
    codes_tell = trusted or _tells(np.delete(counts, 1, axis=0))
    return Flag(j, codes, bool(blanks), codes_tell=codes_tell)


def _tells(counts: np.ndarray) -> bool:
    return independence_test(counts) < _FLAG_LEVEL


def _new_level_chance(codes: np.ndarray, rows: Rows) -> float:
    """Return Good and Turing's estimate: the share of cases whose level was seen only once."""
    cases = np.bincount(codes[codes >= 0], rows.weights[codes >= 0])
    return float(
        (np.count_nonzero((cases > 0) & (cases < 1.5)) + 1)
        / max(cases.sum() + 1, len(cases[cases > 0]) + 1)
    )


def _limits(j: int, values: np.ndarray, rows: Rows) -> Iterator[Derived]:
    """Yield a flag for cells such as <0.5. If nothing lay beyond one, it holds out there too."""
    distinct = np.unique(values[~np.isnan(values)])
    sides = limit_sides(distinct)
    level_of = {side: level for level, side in enumerate(np.unique(sides[sides != 0]), 1)}
    spans = tuple(
        (
            -ENDLESS if side < 0 and value == distinct[0] else float(value),
            ENDLESS if side > 0 and value == distinct[-1] else float(value),
            level_of[side],
        )
        for value, side in zip(distinct[sides != 0], sides[sides != 0], strict=True)
    )
    if spans and _tells(tally((flag := PastLimit(j, spans)).levels(values), rows)):
        yield flag


def _gaps(dates: dict[int, np.ndarray], rows: Rows) -> Iterator[Derived]:
    """Count a date from the nearest other one, if the gap is much steadier or says more.

    Later rows' dates are all held at the edges of training, where their gap would be lost.
    """

    def spread(values: np.ndarray) -> float:
        return float(np.nanmean(np.abs(values - np.nanmedian(values))))

    def evidence(values: np.ndarray) -> float:
        return g_statistic(tally(quantile_bins(values, 8), rows))

    known = {j: np.isfinite(it).sum() for j, it in dates.items() if np.isfinite(it).any()}
    order = sorted(known, key=lambda j: (-known[j], spread(dates[j])))
    for at, j in enumerate(order):
        gaps = {origin: dates[j] - dates[origin] for origin in order[:at]}
        usable = [i for i in gaps if np.isfinite(gaps[i]).sum() >= _KNOWN_ORIGINS * known[j]]
        for origin in sorted(usable, key=lambda i: spread(gaps[i]))[:1]:
            is_steady = 0 < spread(gaps[origin]) < spread(dates[j]) / 2
            if is_steady or evidence(gaps[origin]) > evidence(dates[j]):
                yield Gap(j, origin)


def _cycles(j: int, seconds: np.ndarray, rows: Rows, clock: Clock) -> Iterator[Derived]:
    """Yield the cycles that add to the date's trend, a moving average over whole periods."""
    order = np.argsort(seconds)[: np.count_nonzero(~np.isnan(seconds))]
    seconds, labels, weights = seconds[order], rows.labels[order], rows.weights[order]
    for period, (size, length) in PERIODS.items():
        # In under two periods, a cycle cannot be told from a trend.
        if not len(seconds) or np.ptp(seconds) < 1.9 * length:
            continue
        cycle = Cycle(j, period, *changes_of(clock))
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
    """Yield whole numbers as levels if, unlike a measurement's, neighbours differ in class."""
    distinct = np.unique(values[~np.isnan(values)])
    most = min(MOST_LEVELS, rows.weights.sum() / _FEWEST_CASES_A_CODE)
    if not _FEW_PLACES < len(distinct) <= most or (distinct % 1).any():
        return
    codes = WholeCodes(j, distinct)
    counts = tally(codes.levels(values), rows)
    near, chance, contrast = _differences(counts, 1)
    *_, contrast_apart = _differences(counts, _FEW_PLACES)
    # Each pair's say is capped, so that a measurement with a few sharp steps is no code.
    excess = (np.minimum(near, 3 * chance + 4) - chance).sum()
    is_rough = contrast > _CODE_RATIO * contrast_apart
    # Pairs overlap, which adds about a half to the variance of their sum.
    if is_rough and excess > _CODE_SCORE * np.sqrt(3 * chance.sum()):
        yield codes


def _differences(counts: np.ndarray, lag: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Return Pearson's statistic between each row of counts and a later one, its mean by chance,
    and the contrast: the excess over that mean for each case, in all the pairs together.

    Distant pairs reach into a measurement's thin tails, so only contrasts compare across lags.
    """
    pairs = np.stack([counts[:-lag], counts[lag:]])
    both, sizes = pairs.sum(axis=0), pairs.sum(axis=2, keepdims=True)
    total = both.sum(axis=1)
    expected = both * sizes / total[:, None]
    statistics = ((pairs - expected) ** 2 / np.maximum(expected, 1e-300)).sum(axis=(0, 2))
    chance = (np.count_nonzero(both, axis=1) - 1) * total / np.maximum(total - 1, 1)
    cases = sizes.prod(axis=0).ravel() / total
    return statistics, chance, float((statistics - chance).sum() / cases.sum())
