"""Means and shares, with intervals that allow for weights and for groups of like rows."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from gmmclf.calibration.forecast import Forecast
from gmmclf.calibration.totals import wilson_interval
from gmmclf.weights import effective_count

LEVEL = 0.95
CRITICAL_Z = ndtri((1 + LEVEL) / 2)


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval."""

    value: float
    lower: float
    upper: float


def mean(values: np.ndarray, forecast: Forecast) -> Estimate:
    """Return the weighted mean of a value for each row."""
    value = forecast.mean(values)
    reach = margin(values - value, forecast)
    return Estimate(value, value - reach, value + reach)


def share(is_hit: np.ndarray, forecast: Forecast) -> Estimate:
    """Return the weighted share of some rows, with Wilson's interval."""
    value = min(forecast.mean(is_hit), 1.0)
    return wilson(value, rows_worth(value, is_hit - value, forecast))


def rows_worth(value: float, influence: np.ndarray, forecast: Forecast) -> float:
    """Return the number of independent rows at which a share would have the same margin."""
    error = margin(influence, forecast) / CRITICAL_Z
    if error > 1e-12:
        return value * (1 - value) / error**2
    return effective_count(unit_weights(forecast))


def wilson(value: float, n_rows: float) -> Estimate:
    return Estimate(value, *map(float, wilson_interval(value, n_rows, LEVEL)))


def unit_weights(forecast: Forecast) -> np.ndarray:
    """Return the weight of each independent unit: a row, or a group."""
    groups = forecast.groups
    return forecast.weight if groups is None else np.bincount(groups, forecast.weight)


def variances(influence: np.ndarray, forecast: Forecast) -> tuple[float, float]:
    """Return a statistic's variance for independent rows, and given their groups."""
    parts = influence * (forecast.weight / forecast.weight.sum())
    by_group = parts if forecast.groups is None else np.bincount(forecast.groups, parts)
    # A few groups can agree by luck, which must not make them surer than independent rows.
    return float(parts @ parts), float(max(parts @ parts, by_group @ by_group))


def margin(influence: np.ndarray, forecast: Forecast) -> float:
    """Return the half-width of the interval of a statistic that the rows so influence."""
    variance = variances(influence, forecast)[1]
    freedom = max(effective_count(unit_weights(forecast)) - 1, 1)
    return float(np.sqrt(variance * (freedom + 1) / freedom) * stdtrit(freedom, (1 + LEVEL) / 2))
