"""Expected against observed: how often an event was promised in some rows, and how often seen."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betainc, ndtri, stdtr

from gmmclf.calibration.forecast import SMALLEST_PROBABILITY, Event
from gmmclf.calibration.sampling import rows_by_value


@dataclass(frozen=True)
class Totals:
    """``expected`` and ``observed`` are shares of ``weight``, which is ``count`` if unweighted.

    ``lower`` and ``upper`` bound the observed share. ``pvalue`` tests the difference.
    """

    label: Any
    count: int
    weight: float
    expected: float
    observed: float
    lower: float
    upper: float
    pvalue: float


def totals(event: Event, level: float = 0.95) -> Totals:
    share = event.weight / event.weight.sum()
    expected, observed = (min(float(share @ values), 1.0) for values in (event.p, event.happened))
    variance = event.hit_factor * np.sum((event.miss_weight / event.weight.sum()) ** 2)
    n_rows = 1 / (variance * event.design_effect.at_level(level))
    lower, upper = map(float, wilson_interval(observed, n_rows, level))
    size = len(share), float(event.weight.sum())
    return Totals(event.label, *size, expected, observed, lower, upper, _pvalue(event))


def band_totals(event: Event, edges: np.ndarray, level: float) -> dict[tuple[float, float], Totals]:
    """Return the totals of each band that has rows, by its edges. A band is closed above."""
    bins, index = event.binned(edges)
    bands = zip(bins.start.tolist(), bins.stop.tolist(), rows_by_value(index), strict=True)
    return {(start, stop): totals(event[rows], level) for start, stop, rows in bands}


def wilson_interval(share: Any, n_rows: Any, level: float) -> tuple[Any, Any]:
    pull = ndtri((1 + level) / 2) ** 2 / n_rows
    centre = (share + pull / 2) / (1 + pull)
    half = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return np.clip(centre - half, 0, share), np.clip(centre + half, share, 1)


def _pvalue(event: Event) -> float:
    """Twice the nearer tail of the binomial that has the total's mean and variance.

    A normal tail would raise false alarms where only a few events are expected. Class
    weights are undone first, since the chance lies in the rows as they were sampled.
    """
    chance = event.sampled_chance(event.p).clip(SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY)
    share = event.miss_weight / event.miss_weight.sum()
    expected = min(float(share @ chance), 1 - SMALLEST_PROBABILITY)
    observed = min(float(share @ event.happened), 1.0)
    n_rows = expected * (1 - expected) / (share**2 @ (chance * (1 - chance)))
    n_rows = min(n_rows, 1e9)  # only certain rows give more, and older SciPy fails on them

    def tail(n: float) -> float:
        hits, misses = n * observed, n * (1 - observed)
        at_least = betainc(hits, misses + 1, expected) if hits else 1.0
        at_most = betainc(misses, hits + 1, 1 - expected) if misses else 1.0
        return float(min(at_least, at_most, 0.5))

    effect = event.design_effect
    estimated = tail(n_rows / np.clip(effect.estimate, 1, effect.most))
    if effect.most == 1:
        return 2 * estimated
    # Student's t allows for the doubt about the effect, which cannot pass its upper bound.
    return 2 * min(float(stdtr(effect.freedom, ndtri(estimated))), tail(n_rows / effect.most))
