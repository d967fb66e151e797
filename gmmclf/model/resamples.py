"""A model's members as refitted to resampled cases, and the intervals that they give."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from gmmclf.encoding.schema import Schema
from gmmclf.model.average import Average
from gmmclf.model.member import Member
from gmmclf.scoring.checks import POSITIVE, require, require_numbers
from gmmclf.scoring.rows import Rows


@dataclass(frozen=True, eq=False)
class Resamples:
    members: tuple[tuple[Member, ...], ...]  # for each resample, in the order of the model's
    cases: float  # how many independent cases or groups were resampled

    def interval(self, average: Average, rows: Rows, level: float) -> list[np.ndarray]:
        """Return (n, C) lower and upper limits around an average's answers for bounded rows.

        It is Student's interval for the angle whose squared sine is the probability. On that scale
        a share of n cases has the variance 1 / 4n whatever its size, and limits can reach 0 and 1.
        """
        own = average.probabilities(rows)
        # Each refitted member speaks for itself, so the spread holds both the luck of the cases
        # and the members' disagreement, which shows the error in the model's form.
        shares, spread = average.shares(rows)[..., None], 0.0
        for refit in self._averages(average):
            votes = np.array([refit.calibrated(vote, rows.unknown).T for vote in refit.votes(rows)])
            spread += (shares * (_angles(votes) - _angles(own)) ** 2).sum(axis=0)
        # Refits agree on a nearly certain row, yet n cases cannot show an error rate under 1 / n.
        variance = spread / len(self.members) + 1 / (4 * self.cases)
        reach = stdtrit(len(self.members), (1 + level) / 2) * np.sqrt(variance)
        reach *= average.shift > 0
        lower, upper = np.sin(np.clip(_angles(own) + np.array([-reach, reach]), 0, np.pi / 2)) ** 2
        return [np.minimum(lower, own), np.maximum(upper, own)]

    def _averages(self, average: Average) -> list[Average]:
        """Put each resample's mixtures under the average's present weights and calibration."""
        return [
            replace(
                average,
                members=tuple(
                    member.refitted(refit.mixture, refit.groups)
                    for member, refit in zip(average.members, refits, strict=True)
                ),
            )
            for refits in self.members
        ]

    def check(self, average: Average, schema: Schema, classes: int) -> None:
        require(len(self.members) > 1, "the count of resamples")
        require_numbers("the resampled cases", self.cases, low=POSITIVE)
        for member in (member for it in self._averages(average) for member in it.members):
            member.check(len(schema.numeric), schema.level_starts, classes)


def _angles(probabilities: np.ndarray) -> np.ndarray:
    return np.arcsin(np.sqrt(np.minimum(probabilities, 1)))
