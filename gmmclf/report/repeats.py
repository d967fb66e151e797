"""One model's results from several deals of the folds, as one."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from gmmclf.calibration.intervals import CRITICAL_Z, Estimate


def pooled(repeats: list[Any], shown: int) -> Any:
    """Return the repeat on show, with every `Estimate` in its fields and dicts made of them all."""
    own = repeats[shown]
    if len(repeats) == 1 or own is None or any(it is None for it in repeats):
        return own
    if isinstance(own, Estimate):
        return _estimate(repeats)
    if isinstance(own, dict):
        return {key: pooled([it.get(key) for it in repeats], shown) for key in own}
    if is_dataclass(own) and not isinstance(own, type):
        parts = {
            f.name: pooled([getattr(it, f.name) for it in repeats], shown) for f in fields(own)
        }
        return replace(own, **parts)
    return own


def _estimate(repeats: list[Estimate]) -> Estimate:
    """Take the mean, and add the variance between the deals to that of sampling rows.

    The repeats score the same rows, so they must not narrow the interval.
    """
    values, lowers, uppers = np.array([(it.value, it.lower, it.upper) for it in repeats]).T
    value, luck = values.mean(), CRITICAL_Z * values.std(ddof=1)
    # No end passes the furthest of the repeats' own, which keeps a share between 0 and 1.
    lower = max(value - np.hypot(value - lowers.mean(), luck), lowers.min())
    upper = min(value + np.hypot(uppers.mean() - value, luck), uppers.max())
    return Estimate(float(value), float(lower), float(upper))
