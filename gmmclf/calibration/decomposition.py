"""The CORP decomposition of a score (Dimitriadis, Gneiting and Jordan, 2021)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr

from gmmclf.calibration.forecast import Forecast


@dataclass(frozen=True)
class Decomposition:
    """The parts of ``score = miscalibration - discrimination + uncertainty``, none negative.

    ``uncertainty`` is the score of the base rate, ``discrimination`` what the recalibrated
    probabilities gain over it, and ``miscalibration`` what the given ones lose of that gain.
    """

    score: float
    miscalibration: float
    discrimination: float
    uncertainty: float


def decompose(
    y: ArrayLike,
    proba: ArrayLike,
    *,
    classes: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    score: str = "brier",
) -> Decomposition:
    """Split the ``"brier"`` score or the ``"log_loss"`` by isotonic recalibration of each class.

    The Brier score is summed over the classes, but for two it is the usual one of one column.
    """
    return decompose_forecast(Forecast.check(y, proba, classes, sample_weight), score)


def decompose_forecast(forecast: Forecast, score: str) -> Decomposition:
    if score not in ("brier", "log_loss"):
        raise ValueError(f"score must be 'brier' or 'log_loss', got {score!r}")

    def calibrated_loss(frequency: np.ndarray) -> np.ndarray:
        """Return one class's share of the score where it is given its true frequency."""
        # Log loss is a sum over classes of Poisson deviances, which the isotonic fit also
        # minimises, so the recalibrated columns need no renormalising.
        if score == "log_loss":
            return entr(frequency)
        return frequency * (1 - frequency) / (2 if forecast.is_binary else 1)

    total = forecast.mean(forecast.losses[score])
    uncertainty = float(calibrated_loss(forecast.base_rates).sum())
    recalibrated = sum(
        float(np.average(calibrated_loss(event.isotonic.observed), weights=event.isotonic.weight))
        for event in forecast.class_events
    )
    # Only rounding, or the clip on a zero probability, can put it above the other two.
    recalibrated = min(recalibrated, total, uncertainty)
    return Decomposition(total, total - recalibrated, uncertainty - recalibrated, uncertainty)
