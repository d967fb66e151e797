"""The calibration slope and intercept: a logistic line from log-odds to outcomes (Cox)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from gmmclf.calibration.forecast import SMALLEST_PROBABILITY, Event, Forecast
from gmmclf.calibration.intervals import CRITICAL_Z, Estimate, margin
from gmmclf.weights import effective_count

_MOST_STEPS = 100


@dataclass(frozen=True)
class CalibrationLine:
    """A calibrated model has a ``slope`` of 1 and an ``intercept`` of 0.

    A slope under 1 means overconfidence. It is None where no finite one fits best: if the
    probabilities part the classes perfectly, or are all equal. The intercept is fitted with the
    slope held at 1 (calibration in the large), and is negative if the probabilities are too high.
    """

    slope: Estimate | None
    intercept: Estimate


def calibration_line(
    y: ArrayLike,
    proba: ArrayLike,
    *,
    classes: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    pos_label: Any = None,
) -> CalibrationLine:
    """Fit the calibration slope and intercept of one class, with 95% intervals."""
    forecast = Forecast.check(y, proba, classes, sample_weight, groups)
    return line_of(forecast.class_event(pos_label), forecast)


def line_of(event: Event, forecast: Forecast) -> CalibrationLine:
    odds = logit(event.p.clip(SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY))
    hits, misses = odds[event.happened], odds[~event.happened]
    ones, slope = np.ones((len(odds), 1)), None
    if min(hits.max() - misses.min(), misses.max() - hits.min()) > 1e-9:
        columns = np.column_stack([odds - forecast.mean(odds), ones])
        slope = _first_coefficient(columns, 0.0, event, forecast)
    return CalibrationLine(slope, _first_coefficient(ones, odds, event, forecast))


def _first_coefficient(
    columns: np.ndarray, offset: np.ndarray | float, event: Event, forecast: Forecast
) -> Estimate:
    """Fit a logistic regression by Newton's method, halving any step that overshoots."""
    share, signs = event.weight / event.weight.sum(), np.where(event.happened, 1, -1)

    def loss(coefficients: np.ndarray) -> float:
        return share @ np.logaddexp(0, -signs * (columns @ coefficients + offset))

    found = np.zeros(columns.shape[1])
    for _ in range(_MOST_STEPS):
        wrong = expit(-signs * (columns @ found + offset))
        inverse = np.linalg.pinv(columns.T * (share * wrong * (1 - wrong)) @ columns)
        influence = (signs * wrong)[:, None] * columns @ inverse
        step, before = share @ influence, loss(found)
        while np.abs(step).max() > 1e-8 and loss(found + step) > before:
            step /= 2
        found += step
        if np.abs(step).max() <= 1e-8:
            break
    # The sandwich allows for weights and groups, but is too narrow when few rows are wrong.
    wald = CRITICAL_Z * np.sqrt(inverse[0, 0] / effective_count(share))
    value, reach = float(found[0]), float(max(margin(influence[:, 0], forecast), wald))
    return Estimate(value, value - reach, value + reach)
