"""Moving a binned or projected mixture toward one batch of a stream."""

import numpy as np

from gmmclf.engine.slotted import SlottedMixture
from gmmclf.scoring.arrays import normalised
from gmmclf.scoring.rows import Rows

# The past's information about a factor is at least this, which stands for the prior.
_LEAST_INFORMATION = 2.0
_STEP_SIZES = (1.0, 0.5, 0.25, 0.1, 0.0)


def step(mixture: SlottedMixture, batch: Rows, seen: float) -> SlottedMixture:
    """Take a Newton step on the batch's loss, held back by the information in the rows `seen`."""
    bins, design = mixture.bins, mixture.bins.design(batch)
    is_own = mixture.table[:, batch.labels] > 0
    sums = (design @ mixture.terms).T

    def posteriors(sums: np.ndarray) -> np.ndarray:
        return normalised(mixture.scores_at(sums, batch) + np.log(mixture.weights)[:, None])

    def loss(sums: np.ndarray) -> float:
        return -float(np.log((posteriors(sums) * is_own).sum(axis=0)) @ batch.weights)

    anywhere = posteriors(sums)
    errors = (anywhere * is_own / (anywhere * is_own).sum(axis=0) - anywhere) * batch.weights
    errors = mixture.slopes_at(sums, errors)
    pulls = design.T @ errors.T
    # A batch's mix of classes moves the weights. Only what differs within a column moves factors.
    pulls -= bins.mass[:, None] * np.add.reduceat(pulls, bins.starts[:-1])[bins.columns]
    # One typical row joins the batch's estimate of the information in a row, in case it is short.
    typical = mixture.typical_information
    each_row = ((errors**2 / batch.weights).sum(axis=1) + 10 * typical) / (batch.weights.sum() + 10)
    past = np.outer(seen * bins.mass, each_row) + _LEAST_INFORMATION
    move = pulls / (past + np.outer(design.T @ batch.weights, each_row))
    move -= np.add.reduceat(move * bins.mass[:, None], bins.starts[:-1])[bins.columns]

    change, cost = (design @ move).T, np.vdot(move * past, move) / 2
    size = min(_STEP_SIZES, key=lambda size: loss(sums + size * change) + size**2 * cost)
    return mixture.with_terms(mixture.terms + size * move)
