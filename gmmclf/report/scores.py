"""Scores with intervals that allow for weights and for groups of like rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtrit

from gmmclf.calibration.forecast import Event, Forecast
from gmmclf.calibration.totals import wilson_interval
from gmmclf.weights import effective_count

LEVEL = 0.95
# The rows of the rarer class at which their own spread counts as much as a typical one.
_AUC_PRIOR_ROWS = 30
SCORE_NAMES = {"log_loss": "Log loss", "brier": "Brier score", "accuracy": "Accuracy", "auc": "AUC"}


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval."""

    value: float
    lower: float
    upper: float


def scores(forecast: Forecast) -> dict[str, Estimate]:
    ones, right = np.ones(len(forecast.truth)), forecast.top_event.happened
    found = {name: _ratio(losses, ones, forecast) for name, losses in forecast.losses.items()}
    found["accuracy"] = _share(accuracy := forecast.mean(right), right - accuracy, forecast)
    if forecast.is_binary and forecast.base_rates.all():
        found["auc"] = auc(forecast.event(), forecast)
    return found


def base_rate_scores(forecast: Forecast) -> dict[str, float]:
    """Return the scores of giving every row the classes' overall frequencies."""
    losses = {name: forecast.mean(loss) for name, loss in _base_rate_losses(forecast).items()}
    return {**losses, "accuracy": float(forecast.base_rates.max()), "auc": 0.5}


def skills(forecast: Forecast) -> dict[str, Estimate]:
    """Return the share of the base rate's loss that the model removes."""
    base = _base_rate_losses(forecast)
    ratios = {name: _ratio(own, base[name], forecast) for name, own in forecast.losses.items()}
    return {name: Estimate(1 - r.value, 1 - r.upper, 1 - r.lower) for name, r in ratios.items()}


def mean(values: np.ndarray, forecast: Forecast) -> Estimate:
    """Return the weighted mean of a value for each row."""
    value = forecast.mean(values)
    margin = _margin(values - value, forecast)
    return Estimate(value, value - margin, value + margin)


def _base_rate_losses(forecast: Forecast) -> dict[str, np.ndarray]:
    rates = np.broadcast_to(forecast.base_rates, forecast.proba.shape)
    return replace(forecast, proba=rates).losses


def _unit_weights(forecast: Forecast) -> np.ndarray:
    """Return the weight of each independent unit: a row, or a group."""
    groups = forecast.groups
    return forecast.weight if groups is None else np.bincount(groups, forecast.weight)


def _variances(influence: np.ndarray, forecast: Forecast) -> tuple[float, float]:
    """Return a statistic's variance for independent rows, and given their groups."""
    parts = influence * (forecast.weight / forecast.weight.sum())
    by_group = parts if forecast.groups is None else np.bincount(forecast.groups, parts)
    # A few groups can agree by luck, which must not make them surer than independent rows.
    return float(parts @ parts), float(max(parts @ parts, by_group @ by_group))


def _margin(influence: np.ndarray, forecast: Forecast) -> float:
    """Return the half-width of the interval of a statistic that the rows so influence."""
    variance = _variances(influence, forecast)[1]
    freedom = max(effective_count(_unit_weights(forecast)) - 1, 1)
    return float(np.sqrt(variance * (freedom + 1) / freedom) * stdtrit(freedom, (1 + LEVEL) / 2))


def _ratio(top: np.ndarray, bottom: np.ndarray, forecast: Forecast) -> Estimate:
    scale = forecast.mean(bottom)
    value = forecast.mean(top) / scale
    if value == 0:
        return Estimate(0.0, 0.0, 0.0)
    margin = _margin((top - value * bottom) / scale, forecast)
    # A few rows carry most of a loss, so its interval is symmetric only on the log scale.
    factor = float(np.exp(margin / value))
    return Estimate(value, value / factor, value * factor)


def _share(value: float, influence: np.ndarray, forecast: Forecast) -> Estimate:
    value = min(value, 1.0)
    return _wilson(value, _rows_worth(value, influence, forecast))


def _rows_worth(share: float, influence: np.ndarray, forecast: Forecast) -> float:
    """Return the number of independent rows at which a share would have the same margin."""
    error = _margin(influence, forecast) / ndtri((1 + LEVEL) / 2)
    if error > 1e-12:
        return share * (1 - share) / error**2
    return effective_count(_unit_weights(forecast))


def _wilson(share: float, n_rows: float) -> Estimate:
    return Estimate(share, *map(float, wilson_interval(share, n_rows, LEVEL)))


def auc(event: Event, forecast: Forecast) -> Estimate:
    """Return the area under the ROC curve, with DeLong's standard error.

    A few rows of a class often lack the badly ranked ones that make up the variance. So it is
    raised toward that of typical scores (Hanley and McNeil's, in Newcombe's symmetric form).
    """
    rank = np.unique(event.p, return_inverse=True)[1]

    def share_below(side: np.ndarray) -> np.ndarray:
        weight = np.bincount(rank, event.weight * side)
        return ((np.cumsum(weight) - weight / 2) / weight.sum())[rank]

    wins = np.where(event.happened, share_below(~event.happened), 1 - share_below(event.happened))
    value = min(float(np.average(wins, weights=event.weight * event.happened)), 1.0)
    rate = forecast.mean(event.happened)
    influence = (wins - value) / np.where(event.happened, rate, 1 - rate)
    independent, grouped = _variances(influence, forecast)
    sides = forecast[event.happened], forecast[~event.happened]
    m, n = (
        max(effective_count(side.weight) * independent / grouped, 1)
        if grouped > 1e-24
        else effective_count(_unit_weights(side))
        for side in sides
    )
    overlap = (1 - value) / (2 - value) + value / (1 + value)
    typical = (1 + ((m + n) / 2 - 1) * overlap) / (m * n)
    own = 1 / _rows_worth(value, influence, forecast)
    pull = _AUC_PRIOR_ROWS / (_AUC_PRIOR_ROWS + min(m, n))
    return _wilson(value, 1 / (own + pull * max(typical - own, 0)))
