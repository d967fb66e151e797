"""Keeping a streamed model calibrated, from its scores for rows that it had not yet learnt."""

from dataclasses import dataclass, field, replace

import numpy as np

from gmmclf.engine.rows import Rows
from gmmclf.model.averaging import final_temperature, member_weights
from gmmclf.model.blocks import Census, lowest_in_class
from gmmclf.model.fitted import Model
from gmmclf.model.novelty import Surprises, fit_novelty, held_out_surprises
from gmmclf.model.temperature import HeldOut, fit_temperature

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

    def slid(self, model: Model, rows: Rows, census: Census) -> "Window":
        quotas = census.quotas(_WINDOW_ROWS)
        rows = rows[_latest(rows.labels, quotas)]
        scores = {f"member {i}": m.scores(m.warp(rows)).T for i, m in enumerate(model.members)}
        scores |= {"labels": rows.labels, "weights": rows.weights}
        seed = int(census.rows.sum())
        surprises = held_out_surprises(model.density, rows, model.schema.level_columns, seed)
        return Window(
            _joined(self.scores, scores, quotas), _joined(self.surprises, vars(surprises), quotas)
        )

    def applied_to(self, model: Model, census: Census, calibrate: bool) -> Model:
        labels, quotas = self.scores["labels"], census.quotas(_WINDOW_ROWS)[:-1]
        # A window that lacks a class, as in a stream sorted by class, would mislead.
        lacking = np.bincount(labels, minlength=len(quotas)) < quotas / 10
        if len(labels) < _FEWEST_WINDOW_ROWS or lacking.any():
            return model
        held = Surprises(**self.surprises)
        held = replace(held, weights=_balanced(held.labels, held.weights, model.base_rate))
        model = replace(model, novelty=fit_novelty([held]))
        if not calibrate:
            return model
        weights = _balanced(labels, self.scores["weights"], model.base_rate)
        parts = [
            HeldOut(member.groups, self.scores[f"member {i}"].T.copy(), labels, weights)
            for i, member in enumerate(model.members)
        ]
        return _calibrated(model, parts)


def _calibrated(model: Model, parts: list[HeldOut]) -> Model:
    labels, weights = parts[0].labels, parts[0].weights
    temperatures = [fit_temperature([part]) for part in parts]
    probabilities = np.array(
        [
            p.groups.table.T @ p.groups.posteriors(p.scores, t)
            for p, t in zip(parts, temperatures, strict=True)
        ]
    )
    shares = member_weights(probabilities[:, labels, np.arange(len(labels))], weights)
    members = zip(model.members, temperatures, shares, strict=True)
    model = replace(
        model, members=tuple(replace(m, temperature=t, weight=w) for m, t, w in members)
    )
    if model.members[0].shared or len(parts) == 1:
        return model
    average = np.tensordot(shares, probabilities, 1)
    return replace(model, temperature=final_temperature(average, model.base_rate, labels, weights))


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
