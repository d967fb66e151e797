"""Keeping a streamed model calibrated, from its scores for rows that it had not yet learnt."""

from dataclasses import dataclass, field, replace

import numpy as np

from gmmclf.encoding.sampling import Census, lowest_in_class
from gmmclf.engine.rows import Rows
from gmmclf.learning.calibration import HeldOut, fit_calibration, fit_temperature
from gmmclf.learning.stacking import member_weights
from gmmclf.model.average import Average, known_shares
from gmmclf.model.ensemble import Ensemble
from gmmclf.model.typicality import Surprises, fit_typicality, held_out_surprises

_WINDOW_ROWS = 6_000
# With fewer, the search's own calibration is the better estimate.
_FEWEST_WINDOW_ROWS = 1_000

# Named arrays with a row of the window in each row. One of them is "labels".
Records = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Window:
    """The latest rows of each class."""

    scores: Records = field(default_factory=dict)
    surprises: Records = field(default_factory=dict)

    def slid(self, model: Ensemble, rows: Rows, census: Census) -> "Window":
        quotas = census.quotas(_WINDOW_ROWS)
        rows = rows[_latest(rows.labels, quotas)]
        scores = {
            f"member {i}": m.scores(m.encoder(rows)).T for i, m in enumerate(model.average.members)
        }
        scores |= {"labels": rows.labels, "weights": rows.weights, "known": known_shares(rows)}
        seed = int(census.rows.sum())
        surprises = held_out_surprises(model.density, rows, model.schema.level_columns, seed)
        return Window(
            _joined(self.scores, scores, quotas), _joined(self.surprises, vars(surprises), quotas)
        )

    def applied_to(self, model: Ensemble, census: Census, calibrate: bool) -> Ensemble:
        labels, quotas = self.scores["labels"], census.quotas(_WINDOW_ROWS)[:-1]
        # A window that lacks a class, as in a stream sorted by class, would mislead.
        lacking = np.bincount(labels, minlength=len(quotas)) < quotas / 10
        if len(labels) < _FEWEST_WINDOW_ROWS or lacking.any():
            return model
        held = Surprises(**self.surprises)
        held = replace(held, weights=_balanced(held.labels, held.weights, model.average.base_rate))
        model = replace(model, typicality=fit_typicality([held]))
        if not calibrate:
            return model
        weights = _balanced(labels, self.scores["weights"], model.average.base_rate)
        parts = [
            HeldOut(member.groups, self.scores[f"member {i}"].T.copy(), labels, weights)
            for i, member in enumerate(model.average.members)
        ]
        return replace(model, average=_calibrated(model.average, parts, self.scores["known"]))


def _calibrated(average: Average, parts: list[HeldOut], known: np.ndarray) -> Average:
    labels, weights = parts[0].labels, parts[0].weights
    members = [
        replace(member, temperature=fit_temperature([part]))
        for member, part in zip(average.members, parts, strict=True)
    ]
    probabilities = np.array(
        [m.groups.votes(m.posteriors(p.scores)) for m, p in zip(members, parts, strict=True)]
    )
    shares = member_weights(probabilities[:, labels, np.arange(len(labels))], weights)
    members = [replace(m, weight=share) for m, share in zip(members, shares, strict=True)]
    average = replace(average, members=tuple(members))
    if not average.by_class:
        return average
    return fit_calibration(average, np.tensordot(shares, probabilities, 1), known, labels, weights)


def _latest(labels: np.ndarray, quotas: np.ndarray) -> np.ndarray:
    return lowest_in_class(-np.arange(len(labels)), labels, quotas)


def _joined(old: Records, new: Records, quotas: np.ndarray) -> Records:
    joined = {
        name: np.concatenate([old[name], values]) if old else values for name, values in new.items()
    }
    kept = _latest(joined["labels"], quotas)
    return {name: values[kept] for name, values in joined.items()}


def _balanced(labels: np.ndarray, weights: np.ndarray, base_rate: np.ndarray) -> np.ndarray:
    """Weights with mean 1 under which the classes have their base rates."""
    weights = weights * base_rate[labels] / np.bincount(labels, weights)[labels]
    return weights / weights.mean()
