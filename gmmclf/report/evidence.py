"""Everything that is measured on one model's probabilities."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import rel_entr

from gmmclf.calibration.curves import ReliabilityCurve, isotonic_curve, mean_gap
from gmmclf.calibration.decomposition import Decomposition, decompose_forecast
from gmmclf.calibration.forecast import HUNDREDTHS, SMALLEST_PROBABILITY, TENTHS, Forecast
from gmmclf.calibration.intervals import LEVEL, Estimate, mean
from gmmclf.calibration.line import CalibrationLine, line_of
from gmmclf.calibration.noise import SamplingNoise
from gmmclf.calibration.significance import combine
from gmmclf.calibration.thresholds import Detection, NetBenefit, decision_curve, detection
from gmmclf.calibration.totals import Totals, band_totals, totals
from gmmclf.decisions import ReviewCurve, cheapest, forecast_review_curve
from gmmclf.drawing import SERIES_POINTS
from gmmclf.report.costs import Costing, costing
from gmmclf.report.ranking import RankScores, rank
from gmmclf.report.scores import scores, skills

# Ranges that a reader can name, narrow at the ends because 99% and 90% are different promises.
_RANGES = HUNDREDTHS[[0, 1, 10, 30, 50, 70, 90, 99, 100]]
_BANDS = np.array([0, 1, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 99, 100]) / 100
# The bands of a rare class follow the series 1, 2, 5.
_RARE = 0.1
_RARE_BANDS = np.outer([1, 10, 100, 1000, 10_000], [1, 2, 5]).ravel() / 100_000


@dataclass(frozen=True)
class CalibrationGap:
    """A range of probabilities, what they promised on average and what happened."""

    start: float
    stop: float
    count: int
    predicted: float
    observed: float


@dataclass(frozen=True)
class Reliability:
    """One curve with its test.

    ``rate`` is how often its event happened. ``mean_gap`` is the ECE over bins that also part a
    rare event's rows, and ``excess_loss`` is the log loss that the gaps cost beyond chance.
    """

    label: Any
    rate: float
    curve: ReliabilityCurve
    pvalue: float
    ece: float
    ece_by_chance: float
    mean_gap: float
    excess_loss: float
    worst_gap: CalibrationGap


@dataclass(frozen=True)
class Evidence:
    """One model's results.

    ``reliability`` has the main curve first, then any class curves, and ``totals`` has every
    class. ``bands`` and the fields after it are about the class on show.
    """

    scores: dict[str, Estimate]
    skill: dict[str, Estimate]
    extra_log_loss: Estimate
    pvalue: float
    reliability: list[Reliability]
    decomposition: dict[str, Decomposition]
    confusion: np.ndarray
    review: ReviewCurve
    totals: list[Totals]
    bands: dict[tuple[float, float], Totals]
    ranking: RankScores
    line: CalibrationLine
    detection: Detection
    net_benefit: NetBenefit
    costing: Costing | None


def gather(forecast: Forecast, subject: Forecast, shown: Any, costs: np.ndarray | None) -> Evidence:
    """Measure ``forecast``, and compare it with the report's ``subject``.

    ``shown`` is the class on show. With a matrix of ``costs``, decisions are the cheapest ones.
    """
    rng = np.random.default_rng(0)
    noises = [SamplingNoise(event, rng) for event in forecast.events]
    test = combine(noises)
    event = forecast.event(shown)
    if forecast.is_binary and event is not noises[0].event:
        # One class's curve mirrors the other's, so the test holds for both.
        noises = [SamplingNoise(event, rng)]
    pvalues = test.curve_pvalues.values()
    n_classes, column = len(forecast.classes), forecast.classes.index(shown)
    action = forecast.predicted if costs is None else cheapest(forecast.proba, costs)[0]
    pair = forecast.truth * n_classes + action
    edges = _band_edges(forecast.base_rates[column])
    return Evidence(
        scores=scores(forecast),
        skill=skills(forecast),
        extra_log_loss=mean(forecast.losses["log_loss"] - subject.losses["log_loss"], subject),
        pvalue=test.pvalue,
        reliability=[_reliability(*curve) for curve in zip(noises, pvalues, strict=True)],
        decomposition={name: decompose_forecast(forecast, name) for name in ("log_loss", "brier")},
        confusion=np.bincount(pair, forecast.weight, n_classes**2).reshape(n_classes, n_classes),
        review=_thinned(forecast_review_curve(forecast, costs)),
        totals=[totals(each, LEVEL) for each in forecast.class_events],
        bands=band_totals(event, edges, LEVEL),
        ranking=rank(event, forecast),
        line=line_of(event, forecast),
        detection=detection(event, action == column, forecast),
        net_benefit=decision_curve(event, _thresholds(forecast.base_rates[column])),
        costing=None if costs is None else costing(forecast, costs, column, edges[1:-1]),
    )


def _band_edges(rate: float) -> np.ndarray:
    if rate >= _RARE:
        return _BANDS
    return np.array([0, *_RARE_BANDS[rate / 10 <= _RARE_BANDS], 0.8, 1])


def _thresholds(rate: float) -> np.ndarray:
    """Return each hundredth, or for a rare class finer steps up to about ten times its rate."""
    return np.arange(1, 100) / 100 * min(np.ceil(rate * 100) / 10, 1)


def _reliability(noise: SamplingNoise, pvalue: float) -> Reliability:
    bins = noise.cells.pooled(_RANGES)
    predicted = bins.predicted.clip(SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY)
    surprise = rel_entr(bins.observed, predicted) + rel_entr(1 - bins.observed, 1 - predicted)
    worst = np.argmax(bins.weight * surprise)
    fields = (bins.start, bins.stop, bins.count, bins.predicted, bins.observed)
    rate = float(np.average(bins.observed, weights=bins.weight))
    # In tenths, a rare event's rows share one bin, where gaps of both signs would cancel.
    edges = np.union1d(TENTHS, [rate])
    return Reliability(
        label=noise.event.label,
        rate=rate,
        curve=isotonic_curve(noise, LEVEL),
        pvalue=pvalue,
        ece=mean_gap(noise.cells.pooled(TENTHS)),
        ece_by_chance=noise.expected_ece(),
        mean_gap=mean_gap(noise.cells.pooled(edges)),
        excess_loss=max(0.0, noise.statistic - float(noise.null_statistics.mean())),
        worst_gap=CalibrationGap(*(field[worst].item() for field in fields)),
    )


def _thinned(curve: ReviewCurve) -> ReviewCurve:
    shares = np.arange(SERIES_POINTS) / SERIES_POINTS
    kept = np.unique(np.searchsorted(curve.reviewed, shares - 1e-9))
    kept = kept[kept < len(curve.reviewed)]
    return ReviewCurve(**{name: values[kept] for name, values in vars(curve).items()})
