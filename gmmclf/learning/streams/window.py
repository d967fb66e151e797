"""Keeping a streamed model calibrated, and finding drift, from its scores for rows not yet learnt.

A stream may be sorted by class or by a column, so a window's classes can have any shares. Its
answers are first shifted to those shares, and only then is their sharpness judged.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from gmmclf.encoding.sampling import Census, lowest_in_class
from gmmclf.learning.calibration import Free, Scored, calibrate
from gmmclf.learning.cross_validation import mean_log_loss
from gmmclf.model.average import Average
from gmmclf.model.ensemble import Ensemble
from gmmclf.model.member import Member
from gmmclf.model.typicality import Surprises, fit_typicality, held_out_surprises
from gmmclf.scoring.rows import Rows
from gmmclf.weights import effective_count

_MOST_ROWS = 2_500
_TYPICALITY_ROWS = 6_000
# A window is judged once it has this many rows, and this many outside its commonest class.
_FEWEST_ROWS = 1_000
_FEWEST_OTHER_ROWS = 20
# It is surprising if its own calibration lowers its loss by this share, and by this many nats.
_SURPRISING_SHARE = 0.03
_SURPRISING_NATS = 10.0

# Named arrays with a row of the window in each row. One of them is "labels".
Records = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Calibration:
    """For each member, one over its temperature, and its weight."""

    sharpness: np.ndarray
    weights: np.ndarray

    @staticmethod
    def of(average: Average) -> "Calibration":
        return Calibration(*np.array([(1 / m.temperature, m.weight) for m in average.members]).T)

    def toward(self, other: "Calibration", share: float) -> "Calibration":
        return Calibration(
            self.sharpness + share * (other.sharpness - self.sharpness),
            self.weights + share * (other.weights - self.weights),
        )

    def applied_to(self, members: tuple[Member, ...]) -> tuple[Member, ...]:
        return tuple(
            replace(member, temperature=float(1 / sharpness), weight=float(weight))
            for member, sharpness, weight in zip(members, self.sharpness, self.weights, strict=True)
        )


@dataclass(frozen=True, eq=False)
class Window:
    """The rows since the last judgement, up to a number for each class."""

    settled: Calibration  # suits all the rows so far
    recent: Calibration | None = None  # the last window's own
    surprising: int = 0  # windows in a row
    regret: float = 0.0  # the loss since the search that shifting each window would have saved
    weight: float = 0.0  # of all the rows since the last judgement, kept or not
    scores: Records = field(default_factory=dict)
    # For typicality. These are the latest rows, whenever they came.
    surprises: Records = field(default_factory=dict)

    @property
    def drifting(self) -> bool:
        """One surprising window may be one bad batch."""
        return self.surprising >= 2

    @property
    def is_full(self) -> bool:
        counts = np.bincount(self.scores["labels"]) if self.scores else np.zeros(1)
        return counts.sum() >= max(_FEWEST_ROWS, counts.max() + _FEWEST_OTHER_ROWS)

    def slid(self, model: Ensemble, rows: Rows, census: Census) -> "Window":
        """Add more labelled and bounded rows."""
        quotas, weight = census.quotas(_MOST_ROWS), self.weight + rows.weights.sum()
        rows = rows[_latest(rows.labels, quotas)]
        scores = {
            f"member {i}": m.scores(m.encoder(rows)).T for i, m in enumerate(model.average.members)
        }
        scores |= {"labels": rows.labels, "weights": rows.weights}
        seed = int(census.rows.sum())
        surprises = held_out_surprises(model.density, rows, model.schema.level_columns, seed)
        return replace(
            self,
            weight=weight,
            scores=_joined(self.scores, scores, quotas),
            surprises=_joined(self.surprises, vars(surprises), census.quotas(_TYPICALITY_ROWS)),
        )

    def judged(self, model: Ensemble) -> "Window":
        """Return an empty window, with what this one has shown."""
        usual, weights = self.settled, self.scores["weights"] / self.scores["weights"].sum()
        labels, weights = self.scores["labels"], weights * effective_count(weights)
        scores = tuple(self.scores[f"member {i}"].T for i in range(len(usual.weights)))
        scored = Scored(labels, weights, np.zeros((len(labels), 0), bool), scores)
        averages = [Average(usual.applied_to(model.average.members))]
        for free in (Free.PRIORS, Free.MEMBERS):
            averages.append(calibrate(averages[-1], scored, free, strength=1.0))
        unshifted, before, after = (mean_log_loss(scored.truths(it), weights) for it in averages)
        recent, by_chance = (
            Calibration.of(averages[-1]),
            (len(model.classes) - 1) / 2 / weights.sum(),
        )
        regret = self.regret + self.weight * (unshifted - before - by_chance)
        empty = Window(usual, recent, regret=regret, surprises=self.surprises)
        if before - after > max(_SURPRISING_SHARE * before, _SURPRISING_NATS / weights.sum()):
            return replace(empty, surprising=self.surprising + 1)
        share = self.weight / (self.weight + model.history.seen)
        return replace(empty, settled=usual.toward(recent, share))

    def calibrated(self, model: Ensemble) -> Ensemble:
        """Calibrate the model for all the rows so far, or under drift for the latest."""
        calibration = self.recent if self.drifting else self.settled
        assert calibration
        members = calibration.applied_to(model.average.members)
        return replace(model, average=replace(model.average, members=members))

    def with_typicality(self, model: Ensemble, census: Census) -> Ensemble:
        held, quotas = Surprises(**self.surprises), census.quotas(_TYPICALITY_ROWS)[:-1]
        # A reference that lacks a class, as in a stream sorted by class, would mislead.
        if (np.bincount(held.labels, minlength=len(quotas)) < quotas / 10).any():
            return model
        totals = np.bincount(held.labels, held.weights)
        weights = held.weights * model.average.base_rate[held.labels] / totals[held.labels]
        return replace(model, typicality=fit_typicality([replace(held, weights=weights)]))


def _latest(labels: np.ndarray, quotas: np.ndarray) -> np.ndarray:
    return lowest_in_class(-np.arange(len(labels)), labels, quotas)


def _joined(old: Records, new: Records, quotas: np.ndarray) -> Records:
    joined = {
        name: np.concatenate([old[name], values]) if old else values for name, values in new.items()
    }
    kept = _latest(joined["labels"], quotas)
    return {name: values[kept] for name, values in joined.items()}
