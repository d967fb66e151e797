"""Keeping a streamed model calibrated, and finding drift, from its scores for rows not yet learnt.

A stream may be sorted by class or by a column, so a window's classes can have any shares. Its
answers are first shifted to those shares, and only then is their sharpness judged.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from gmmclf.encoding.sampling import Census, lowest_in_class
from gmmclf.engine.kernels.tempering import SLIP
from gmmclf.learning.calibration import Free, Scored, calibrate
from gmmclf.model.average import Average
from gmmclf.model.ensemble import Ensemble
from gmmclf.model.member import Member
from gmmclf.model.typicality import Surprises, fit_typicality, held_out_surprises
from gmmclf.scoring.rows import Rows
from gmmclf.weights import effective_count

_MOST_ROWS = 6_000
# A window is judged once it has this many rows, of two classes or more.
_FEWEST_ROWS = 1_000
# It is surprising if its own calibration lowers its loss by this many standard errors, which a few
# far rows cannot do.
_SURPRISING_ERRORS = 3.0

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

    @staticmethod
    def suited_to(model: Ensemble, rows: Rows) -> "Calibration":
        """Find the calibration that a model which has none would get from some labelled rows."""
        scored = Scored.of(model.average, model.bounds(rows), Free.MEMBERS)
        return Calibration.of(_calibrations(model.average, scored)[1])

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

    settled: Calibration | None = None  # suits all the rows so far
    recent: Calibration | None = None  # the last window's own
    surprising: int = 0  # windows in a row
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
        return bool(counts.sum() >= _FEWEST_ROWS and np.count_nonzero(counts) > 1)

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
            surprises=_joined(self.surprises, vars(surprises), quotas),
        )

    def judged(self, model: Ensemble, usual: Calibration) -> "Window":
        """Return an empty window, with what this one has shown against the `usual` calibration."""
        labels, weights = self.scores["labels"], self.scores["weights"]
        scores = tuple(self.scores[f"member {i}"].T for i in range(len(usual.weights)))
        scored = Scored(labels, weights, np.zeros((len(labels), 0), bool), scores)
        before, after = _calibrations(Average(usual.applied_to(model.average.members)), scored)
        old, new = (-np.log(scored.truths(it) + SLIP) for it in (before, after))
        gain, recent = weights @ (old - new), Calibration.of(after)
        noise = np.linalg.norm(weights * (old - new - gain / weights.sum()))
        empty = Window(usual, recent, surprises=self.surprises)
        if gain > _SURPRISING_ERRORS * noise:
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
        held, quotas = Surprises(**self.surprises), census.quotas(_MOST_ROWS)[:-1]
        # A reference that lacks a class, as in a stream sorted by class, would mislead.
        if (np.bincount(held.labels, minlength=len(quotas)) < quotas / 10).any():
            return model
        totals = np.bincount(held.labels, held.weights)
        weights = held.weights * model.average.base_rate[held.labels] / totals[held.labels]
        return replace(model, typicality=fit_typicality(replace(held, weights=weights)))


def _calibrations(average: Average, scored: Scored) -> tuple[Average, Average]:
    """Shift an average to the class shares of some rows, and then fit its members to them too."""
    shares = scored.weights / scored.weights.sum()
    scored = replace(scored, weights=shares * effective_count(shares))
    shifted = calibrate(average, scored, Free.PRIORS, strength=1.0)
    return shifted, calibrate(shifted, scored, Free.MEMBERS, strength=1.0)


def _latest(labels: np.ndarray, quotas: np.ndarray) -> np.ndarray:
    return lowest_in_class(-np.arange(len(labels)), labels, quotas)


def _joined(old: Records, new: Records, quotas: np.ndarray) -> Records:
    joined = {
        name: np.concatenate([old[name], values]) if old else values for name, values in new.items()
    }
    kept = _latest(joined["labels"], quotas)
    return {name: values[kept] for name, values in joined.items()}
