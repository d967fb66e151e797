"""Learning what each unknown cell does to the members, from held-out rows with cells hidden."""

from dataclasses import replace

import numpy as np
from scipy.optimize import Bounds, minimize

from gmmclf.encoding.schema import Schema
from gmmclf.learning.calibration import losses_and_slopes
from gmmclf.model.average import Average
from gmmclf.model.population import used_columns
from gmmclf.scoring.arrays import normalised
from gmmclf.scoring.gates import Trust
from gmmclf.scoring.rows import Rows

_MOST_COPIES = 6_000
_MOST_COPIES_A_COLUMN = 600
# A change must be asked for by this many standard errors, and is shrunk by as many. A row may lack
# many cells, and changes that only chance had made would then add up.
_DOUBT = 1.5
_LARGEST_CHANGE = 12.0
_STEPS = 40


def with_trust(
    average: Average, sturdy: np.ndarray, schema: Schema, held_out: list[tuple[Average, Rows]]
) -> Average:
    """Fit the average's `trust`, given rows, each with its members as fitted without them.

    An unknown cell may raise the weight of a `sturdy` member, and lower any other's.
    """
    if sturdy.all() or not used_columns(schema):
        return average
    share = 1 / len(held_out)
    parts = [(own, _with_a_cell_hidden(schema, rows, share)) for own, rows in held_out]
    rows = Rows.joined(rows for _, rows in parts)
    votes = np.concatenate([own.votes(some) for own, some in parts], axis=2) + 1e-300
    log_weights = np.hstack([np.log(own.shares(some) * np.ones(len(some))) for own, some in parts])
    unknown = rows.unknown.astype(float)
    rate = average.base_rate[:, None] + 1e-300
    temperatures = np.reshape(average.temperature, (-1, 1))

    def trusting(values: np.ndarray) -> Average:
        return replace(average, trust=Trust(values[:-1], values[-1]))

    def losses(values: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the loss, and each row's slopes in the members' log weights and the sharpness."""
        shares = normalised(log_weights + values[:-1] @ unknown.T)
        mean = np.einsum("mn,mcn->cn", shares, votes)
        own, errors = losses_and_slopes(
            trusting(values).calibrated(mean, rows.unknown), rows.labels
        )
        errors *= rows.weights * np.exp(unknown @ values[-1]) / temperatures
        of_weights = shares * (np.einsum("cn,mcn->mn", errors / mean, votes) - errors.sum(axis=0))
        slopes = np.vstack([of_weights, (errors * np.log(mean / rate)).sum(axis=0)])
        return rows.weights @ own, slopes

    # The parameters are sizes of changes, in units of their standard errors.
    errors = np.sqrt(losses(np.zeros((len(votes) + 1, unknown.shape[1])))[1] ** 2 @ unknown + 1e-2)
    units = np.where(np.append(sturdy, False), 1, -1)[:, None] / errors

    def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        loss, slopes = losses(scaled.reshape(units.shape) * units)
        return loss + _DOUBT * scaled.sum(), (slopes @ unknown * units).ravel() + _DOUBT

    limits, options = Bounds(0, _LARGEST_CHANGE * errors.ravel()), {"maxiter": _STEPS, "gtol": 0.02}
    best = minimize(objective, np.zeros(units.size), jac=True, bounds=limits, options=options).x
    return trusting(best.reshape(units.shape) * units) if best.any() else average


def _with_a_cell_hidden(schema: Schema, rows: Rows, share: float) -> Rows:
    """Return copies of the rows, each without one column, up to that `share` of the most."""
    used = used_columns(schema)
    count = min(share * min(_MOST_COPIES / len(used), _MOST_COPIES_A_COLUMN), len(rows))
    # The rows are in the order of their classes, so even steps take each class's share.
    starts = np.arange(len(used))[:, None] / len(used)
    picks = ((np.arange(max(int(count), 1)) + starts) * len(rows) / max(int(count), 1)).astype(int)
    hidden = np.repeat(used, picks.shape[1])[:, None] == np.arange(len(schema.columns))
    return schema.without_columns(rows[picks.ravel()], hidden)
