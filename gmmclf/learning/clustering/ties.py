"""Floors for the variances of columns that have one value throughout a cluster."""

from dataclasses import replace

import numpy as np

from gmmclf.engine.covariance import as_covariance
from gmmclf.engine.mixture import Mixture
from gmmclf.learning.clustering.sample import FEWEST_ROWS, resolutions
from gmmclf.learning.clustering.sketch import DISTRUSTED, Sketch, value_weights
from gmmclf.model.clustering import shares_and_scores
from gmmclf.scoring.rows import Rows, column_moments

# Values this close, as a share of their column's standard deviation, are one value.
_SAME = 1e-4
# A column is rounded to its least gap if it has that gap so many times.
_FEWEST_STEPS = 3
_SLIGHT_SHARE = 0.01  # of a variance


def tie_floors(sketch: Sketch, rows: Rows) -> np.ndarray:
    """Return (d,) floors for the columns in which a component has one value, and 0 for the rest.

    A floor is the column's resolution, and what a few rows of the tightest other component add.
    """
    members = rows.by_group(sketch.guess(rows))
    tied = np.array([_tied_columns(own, sketch) for own in members])
    variances = np.array([column_moments(own)[1] for own in members])
    tightest = np.where(tied | (variances == 0), np.inf, variances).min(axis=0)
    added = np.nan_to_num(tightest, posinf=0) * FEWEST_ROWS / sketch.weights.mean()
    return np.where(tied.any(axis=0), resolutions(rows) + added, 0)


def tied_in_a_cluster(mixture: Mixture, rows: Rows, sketch: Sketch) -> np.ndarray:
    """Tell for each column whether the rows of some component of a mixture have one value in it."""
    members = rows.by_group(shares_and_scores(mixture, rows)[0].argmax(axis=0))
    return np.any([_tied_columns(own, sketch) for own in members], axis=0)


def without_floor(mixture: Mixture, floor: np.ndarray) -> Mixture:
    """Take the floor out of the variances, so that drawn rows have the ties too."""
    covariance = mixture.covariance
    if (shares := floor / covariance.variances).max(initial=0) < _SLIGHT_SHARE:
        return mixture
    factors = np.sqrt(np.maximum(1 - (1 + _SLIGHT_SHARE) * shares, 1e-18))
    factors = factors**2 if covariance.matrices.ndim == 2 else factors[:, None] * factors[..., None]
    return replace(mixture, covariance=as_covariance(covariance.matrices * factors))


def rounded_like(drawn: np.ndarray, real: np.ndarray, floor: float) -> np.ndarray:
    """Round a column's drawn values as its real ones are, or it would seem finer than it is.

    A value within the floor's spread of a real one is that one.
    """
    if not len(real := np.unique(real[~np.isnan(real)])):
        return drawn
    gaps, reach = np.diff(real), np.sqrt(floor)
    nearest = real[np.searchsorted(real[:-1] + gaps / 2, drawn)]
    step = gaps.min(initial=np.inf)
    if np.count_nonzero(gaps < (1 + _SAME) * step) >= _FEWEST_STEPS:
        drawn, reach = real[0] + np.round((drawn - real[0]) / step) * step, max(reach, step / 2)
    return np.where(np.abs(drawn - nearest) <= reach, nearest, drawn)


def _tied_columns(rows: Rows, sketch: Sketch) -> list[bool]:
    """Tell for each column whether all but a distrusted few of the cells have one value."""
    rounded = np.round(rows.numbers / sketch.fine_scales / _SAME)
    tallies = (value_weights(column, rows.weights)[1] for column in rounded.T)
    return [it.max(initial=0) >= max((1 - DISTRUSTED) * it.sum(), FEWEST_ROWS) for it in tallies]
