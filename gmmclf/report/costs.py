"""What acting on the probabilities costs, and what other cut-offs would cost."""

from dataclasses import dataclass

import numpy as np

from gmmclf.calibration.forecast import Forecast
from gmmclf.calibration.intervals import Estimate, mean
from gmmclf.decisions import cheapest


@dataclass(frozen=True)
class Cutoff:
    """Acting on one class wherever its probability reaches ``cutoff``.

    ``flagged`` is the share of all rows, and ``precision`` is None if there are none.
    ``is_implied`` marks the cut-off that the costs imply, for two classes.
    """

    cutoff: float
    flagged: float
    recall: float
    precision: float | None
    cost: float
    is_implied: bool


@dataclass(frozen=True)
class Costing:
    """Mean costs for each row.

    ``per_row`` is paid by deciding at the least expected cost, and ``expected`` is what the
    probabilities promise for that. ``likeliest_class`` is paid by ignoring the costs, and
    ``one_action`` by ignoring the model; ``saving`` is how far ``per_row`` lies under that.
    """

    per_row: Estimate
    expected: float
    likeliest_class: float
    one_action: float
    saving: Estimate
    cutoffs: list[Cutoff]


def costing(forecast: Forecast, matrix: np.ndarray, shown: int, cutoffs: np.ndarray) -> Costing:
    """Cost the decisions by ``matrix`` [true class, action], and cut-offs on column ``shown``."""
    action, risk = cheapest(forecast.proba, matrix)
    paid = matrix[forecast.truth, action]
    without_model = matrix[forecast.truth, (forecast.base_rates @ matrix).argmin()]

    others = np.delete(matrix, shown, axis=1)
    otherwise = others[forecast.truth, cheapest(forecast.proba, others)[0]]
    is_hit = forecast.truth == shown

    def at(cutoff: float, is_flagged: np.ndarray, is_implied: bool = False) -> Cutoff:
        flagged, found = forecast.mean(is_flagged), forecast.mean(is_flagged & is_hit)
        cost = forecast.mean(np.where(is_flagged, matrix[forecast.truth, shown], otherwise))
        recall, precision = found / forecast.mean(is_hit), found / flagged if flagged else None
        return Cutoff(cutoff, flagged, recall, precision, cost, is_implied)

    table = {round(c, 12): at(c, forecast.proba[:, shown] >= c) for c in cutoffs.tolist()}
    # Cut-offs that flag no row, or every row, are all alike.
    table = {key: row for key, row in table.items() if 0 < row.flagged < 1 - 1e-12}
    if forecast.is_binary:
        # The extra cost of the wrong action, for a row of each class.
        regret = matrix[[0, 1], [1, 0]] - matrix.diagonal()
        if (regret > 0).all():
            implied = float(regret[1 - shown] / regret.sum())
            table[round(implied, 12)] = at(implied, action == shown, is_implied=True)
    return Costing(
        per_row=mean(paid, forecast),
        expected=forecast.mean(risk),
        likeliest_class=forecast.mean(matrix[forecast.truth, forecast.predicted]),
        one_action=forecast.mean(without_model),
        saving=mean(without_model - paid, forecast),
        cutoffs=[table[cutoff] for cutoff in sorted(table)],
    )
