"""Recording how the true classes of held-out rows stood, for prediction sets."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from gmmclf.encoding.sampling import lowest_in_class
from gmmclf.learning.calibration import Scored
from gmmclf.learning.panels import Panel
from gmmclf.learning.summaries import SUMMARY_ROWS
from gmmclf.model.average import Average
from gmmclf.model.passes import in_passes
from gmmclf.model.sets import Standings
from gmmclf.scoring.rows import Rows
from gmmclf.weights import effective_count, effective_counts

_LEAST_QUOTA = 200  # of a class's rows, where there are many classes


class HeldOutRows(NamedTuple):
    """Bounded rows, and the scores that they got from members that had not seen them."""

    rows: Rows
    scored: Scored
    cases: np.ndarray  # how many each row is worth

    def standings(self, average: Average, most: np.ndarray) -> Standings:
        answers = self.scored.probabilities(average)
        final = in_passes(average.probabilities, self.rows).T
        return standings(average, (answers, final), self.scored, self.cases, most)


def held_out_scores(panel: Panel) -> HeldOutRows | None:
    """Score some held-out rows of each class."""
    validator, data = panel.validator, panel.validator.data
    if not len(index := validator.all_held_out):
        return None
    quotas = np.full(data.class_count, max(SUMMARY_ROWS // data.class_count, _LEAST_QUOTA))
    keys = np.random.default_rng(0).random(len(index))
    kept = index[lowest_in_class(keys, data.rows.labels[index], quotas)]

    def mean(fold: int) -> np.ndarray:
        own = data.rows[kept[np.isin(kept, validator.held_out[fold])]]
        return panel.fitted_without(fold).uncalibrated(own)

    folds = [i for i, own in enumerate(validator.held_out) if np.isin(own, kept).any()]
    means, rows = validator.workers.map("Calibrating", mean, folds), data.rows[kept]
    scored = Scored(rows.labels, rows.weights, rows.unknown, mean=np.hstack(means))
    return HeldOutRows(rows, scored, data.cases[kept])


def standings(
    average: Average,
    probabilities: tuple[np.ndarray, np.ndarray],
    scored: Scored,
    cases: np.ndarray,
    most: np.ndarray,
) -> Standings:
    """Keep the lower standings of the rows' held-out and final (C, n) probabilities.

    Where many rows get nearly one answer, the folds scatter it to both sides of a threshold, but
    the final model may put them all below. Each class's rows are worth at `most` so many cases.
    """
    labels, weights = scored.labels, scored.weights
    counts = np.minimum(effective_counts(weights / cases, labels, len(most), cases), most)
    held_out, final = (
        Standings.of(it.T, labels, weights, counts, average.class_shares) for it in probabilities
    )
    return replace(held_out, quantiles=np.minimum(held_out.quantiles, final.quantiles))


def group_counts(
    groups: np.ndarray | None, labels: np.ndarray, weights: np.ndarray, classes: int
) -> np.ndarray:
    """Count the equal groups that each class's rows are worth. Without groups there is no limit."""
    if groups is None:
        return np.full(classes, np.inf)
    subjects = pd.factorize(groups, use_na_sentinel=False)[0]
    masses = (np.bincount(subjects, weights * (labels == label)) for label in range(classes))
    return np.array(list(map(effective_count, masses)))
