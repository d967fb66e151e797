"""Everything that is measured on one model's probabilities."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import rel_entr

from gmmclf.calibration.curves import ReliabilityCurve, isotonic_curve, mean_gap
from gmmclf.calibration.decomposition import Decomposition, decompose_forecast
from gmmclf.calibration.forecast import HUNDREDTHS, SMALLEST_PROBABILITY, TENTHS, Forecast
from gmmclf.calibration.noise import SamplingNoise
from gmmclf.calibration.significance import combine
from gmmclf.decisions import ReviewCurve, forecast_review_curve
from gmmclf.report.scores import LEVEL, Estimate, extra_log_loss, scores, skills

# Ranges that a reader can name, narrow at the ends because 99% and 90% are different promises.
_RANGES = HUNDREDTHS[[0, 1, 10, 30, 50, 70, 90, 99, 100]]
_REVIEW_POINTS = 200


@dataclass(frozen=True)
class Gap:
    """A range of probabilities, what they promised on average and what happened."""

    start: float
    stop: float
    count: int
    predicted: float
    observed: float


@dataclass(frozen=True)
class Reliability:
    """One curve with its test. ``excess_loss`` is the log loss that its gaps cost beyond chance."""

    label: Any
    curve: ReliabilityCurve
    pvalue: float
    ece: float
    ece_by_chance: float
    excess_loss: float
    worst_gap: Gap


@dataclass(frozen=True)
class Evidence:
    """One model's results. ``reliability`` has the main curve first, then any class curves."""

    scores: dict[str, Estimate]
    skill: dict[str, Estimate]
    extra_log_loss: Estimate
    pvalue: float
    reliability: list[Reliability]
    decomposition: dict[str, Decomposition]
    confusion: np.ndarray
    review: ReviewCurve


def gather(forecast: Forecast, subject: Forecast) -> Evidence:
    """Measure ``forecast``, and compare it with the report's ``subject``."""
    rng = np.random.default_rng(0)
    noises = [SamplingNoise(event, rng) for event in forecast.events]
    test = combine(noises)
    n_classes = len(forecast.classes)
    pair = forecast.truth * n_classes + forecast.predicted
    return Evidence(
        scores=scores(forecast),
        skill=skills(forecast),
        extra_log_loss=extra_log_loss(forecast, subject),
        pvalue=test.pvalue,
        reliability=[_reliability(n, test.curve_pvalues[n.event.label]) for n in noises],
        decomposition={name: decompose_forecast(forecast, name) for name in ("log_loss", "brier")},
        confusion=np.bincount(pair, forecast.weight, n_classes**2).reshape(n_classes, n_classes),
        review=_thinned(forecast_review_curve(forecast)),
    )


def _reliability(noise: SamplingNoise, pvalue: float) -> Reliability:
    bins = noise.cells.pooled(_RANGES)
    predicted = bins.predicted.clip(SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY)
    surprise = rel_entr(bins.observed, predicted) + rel_entr(1 - bins.observed, 1 - predicted)
    worst = np.argmax(bins.weight * surprise)
    fields = (bins.start, bins.stop, bins.count, bins.predicted, bins.observed)
    return Reliability(
        label=noise.event.label,
        curve=isotonic_curve(noise, LEVEL),
        pvalue=pvalue,
        ece=mean_gap(noise.cells.pooled(TENTHS)),
        ece_by_chance=noise.expected_ece(),
        excess_loss=max(0.0, noise.statistic - float(noise.null_statistics.mean())),
        worst_gap=Gap(*(field[worst].item() for field in fields)),
    )


def _thinned(curve: ReviewCurve) -> ReviewCurve:
    shares = np.arange(_REVIEW_POINTS) / _REVIEW_POINTS
    kept = np.unique(np.searchsorted(curve.reviewed, shares - 1e-9))
    kept = kept[kept < len(curve.reviewed)]
    return ReviewCurve(**{name: values[kept] for name, values in vars(curve).items()})
