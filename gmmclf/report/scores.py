"""Scores with intervals that allow for weights and for groups of like rows."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from gmmclf.calibration.curves import wilson_interval
from gmmclf.calibration.forecast import Forecast

LEVEL = 0.95
SCORE_NAMES = {"log_loss": "Log loss", "brier": "Brier score", "accuracy": "Accuracy", "auc": "AUC"}


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval."""

    value: float
    lower: float
    upper: float


def scores(forecast: Forecast) -> dict[str, Estimate]:
    ones = np.ones(len(forecast.truth))
    right = forecast.top_event.happened
    accuracy = _mean(right, forecast)
    found = {
        "log_loss": _ratio(forecast.log_losses(), ones, forecast),
        "brier": _ratio(forecast.brier_losses(), ones, forecast),
        "accuracy": _share(accuracy, right - accuracy, forecast),
    }
    if forecast.is_binary:
        found["auc"] = _auc(forecast)
    return found


def base_rate_scores(forecast: Forecast) -> dict[str, float]:
    """The scores of giving every row the classes' overall frequencies."""
    losses = {name: _mean(loss, forecast) for name, loss in _base_rate_losses(forecast).items()}
    return {**losses, "accuracy": float(forecast.base_rates.max()), "auc": 0.5}


def skills(forecast: Forecast) -> dict[str, Estimate]:
    """The share of the base rate's loss that the model removes."""
    own = {"log_loss": forecast.log_losses(), "brier": forecast.brier_losses()}
    ratios = {
        name: _ratio(own[name], base, forecast)
        for name, base in _base_rate_losses(forecast).items()
    }
    return {name: Estimate(1 - r.value, 1 - r.upper, 1 - r.lower) for name, r in ratios.items()}


def extra_log_loss(other: Forecast, subject: Forecast) -> Estimate:
    """How much higher the log loss of ``other`` is, paired row by row."""
    extra = other.log_losses() - subject.log_losses()
    value = _mean(extra, subject)
    error, multiplier = _standard_error(extra - value, subject)
    return Estimate(value, value - multiplier * error, value + multiplier * error)


def _base_rate_losses(forecast: Forecast) -> dict[str, np.ndarray]:
    rates = forecast.base_rates
    own_rate = rates[forecast.truth]
    brier = (rates @ rates - 2 * own_rate + 1) / (2 if forecast.is_binary else 1)
    return {"log_loss": -np.log(own_rate), "brier": brier}


def _mean(values: np.ndarray, forecast: Forecast) -> float:
    return float(np.average(values, weights=forecast.weight))


def _by_subject(values: np.ndarray, forecast: Forecast) -> np.ndarray:
    """Each independent unit's part in the weighted mean of ``values``."""
    parts = values * forecast.weight / forecast.weight.sum()
    if forecast.groups is None:
        return parts
    return np.bincount(forecast.groups, parts)[np.bincount(forecast.groups) > 0]


def _standard_error(influence: np.ndarray, forecast: Forecast) -> tuple[float, float]:
    """The standard error from each row's influence, and Student's multiplier for it."""
    parts = _by_subject(influence, forecast)
    freedom = len(parts) - 1
    error = np.sqrt(parts @ parts * len(parts) / freedom)
    return float(error), float(stdtrit(freedom, (1 + LEVEL) / 2))


def _ratio(top: np.ndarray, bottom: np.ndarray, forecast: Forecast) -> Estimate:
    scale = _mean(bottom, forecast)
    value = _mean(top, forecast) / scale
    if value == 0:
        return Estimate(0.0, 0.0, 0.0)
    error, multiplier = _standard_error((top - value * bottom) / scale, forecast)
    # A few rows carry most of a loss, so its interval is symmetric only on the log scale.
    factor = float(np.exp(multiplier * error / value))
    return Estimate(value, value / factor, value * factor)


def _share(value: float, influence: np.ndarray, forecast: Forecast) -> Estimate:
    """Wilson's interval, for the number of independent rows that has this standard error."""
    error, _ = _standard_error(influence, forecast)
    value = min(value, 1.0)
    if error > 1e-12:
        n_rows = value * (1 - value) / error**2
    else:
        n_rows = 1 / np.sum(_by_subject(np.ones(len(influence)), forecast) ** 2)
    lower, upper = wilson_interval(value, n_rows, LEVEL)
    return Estimate(value, float(lower), float(upper))


def _auc(forecast: Forecast) -> Estimate:
    """The area under the ROC curve, with DeLong's standard error."""
    event = forecast.event()
    rank = np.unique(event.p, return_inverse=True)[1]

    def share_below(side: np.ndarray) -> np.ndarray:
        weight = np.bincount(rank, event.weight * side)
        return ((np.cumsum(weight) - weight / 2) / weight.sum())[rank]

    wins = np.where(event.happened, share_below(~event.happened), 1 - share_below(event.happened))
    value = float(np.average(wins, weights=event.weight * event.happened))
    return _share(value, (wins - value) / forecast.base_rates[forecast.truth], forecast)
