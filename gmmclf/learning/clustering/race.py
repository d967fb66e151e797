"""Finding the likeliest sound fit of one model and count, among many starts."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gmmclf.engine.climb import Climb, begin_climb
from gmmclf.engine.covariance import CovarianceModel
from gmmclf.engine.mixture import Mixture, information_criteria
from gmmclf.engine.statistics import Stats
from gmmclf.learning.clustering.sample import Sample
from gmmclf.model.clustering import shares_and_scores

# Each heat's steps, and how many runs go on from it. The winner then runs to its end.
_HEATS = ((3, 2), (5, 1))
# In nats a row. A run stops at a step that gains less, and two runs that close are the same.
_TOL = 1e-4


@dataclass(frozen=True, eq=False)
class SampleFit:
    model: CovarianceModel
    mixture: Mixture
    shares: np.ndarray  # (K, n) responsibilities for the sample's rows
    scores: np.ndarray  # the log-likelihood, and the same with each row in its likeliest component
    objective: float  # EM's, for each row

    @staticmethod
    def of(
        sample: Sample, model: CovarianceModel, mixture: Mixture, objective: float = -np.inf
    ) -> "SampleFit":
        return SampleFit(model, mixture, *shares_and_scores(mixture, sample.rows), objective)

    @cached_property
    def sizes(self) -> bytes:
        """The clusters' sizes, which tell one partition from another well enough."""
        return np.sort(np.bincount(self.shares.argmax(axis=0))).tobytes()

    def with_common_levels(self, sample: Sample, charge: float) -> "SampleFit":
        """Pool the level columns whose own shares gain less than a `charge` for each parameter.

        A useless column of many levels would otherwise make every further cluster too dear.
        """
        columns, own = sample.level_columns, self.mixture.level_shares
        if len(own) == 1 or not len(columns):
            return self
        mass = sample.stats(self.shares, diagonal=True).level_mass
        pooled = replace(sample.prior(self.model, len(own)), common_levels=True).level_shares(mass)
        gains = np.bincount(columns, (mass * np.log(own / pooled)).sum(axis=0))
        is_common = (gains < charge * (len(own) - 1) * (np.bincount(columns) - 1))[columns]
        if not is_common.any():
            return self
        mixture = replace(self.mixture, level_shares=np.where(is_common, pooled, own))
        return SampleFit.of(sample, self.model, mixture)

    def bic(self, sample: Sample) -> float:
        parameters = self.mixture.parameter_count(self.model, sample.level_columns)
        return information_criteria(self.scores[0], parameters, sample.weight)["bic"]

    def has_collapsed(self, sample: Sample) -> bool:
        return sample.has_collapsed(self.model, self.mixture, self.shares)


def race(
    sample: Sample,
    model: CovarianceModel,
    starts: list[Stats],
    best: SampleFit | None,
    max_iter: int,
) -> SampleFit | None:
    """Return the best sound fit from these starts, or `best` if none is better."""
    prior = sample.prior(model, count := len(starts[0].mass))
    bar = best.objective + _TOL if best else -np.inf

    def is_sound(climb: Climb) -> bool:
        alone = len(climb.weights) == 1
        return alone or not sample.looks_collapsed(model, climb.weights, climb.variances)

    climbs = [begin_climb(sample.rows, s, prior) for s in starts if s.mass.min() > 0]
    for steps, places in _HEATS:
        for climb in climbs:
            climb.advance(min(steps, max_iter), _TOL)
        leaders: list[Climb] = []
        alive = (climb for climb in climbs if not np.isnan(climb.objective))
        for climb in sorted(alive, key=lambda climb: -climb.objective):
            is_new = not leaders or leaders[-1].objective - climb.objective > _TOL
            if len(leaders) < places and is_new and is_sound(climb):
                leaders.append(climb)
        climbs = leaders
    for climb in climbs:
        climb.advance(sample.affordable_steps(model, count, max_iter), _TOL)
        if climb.objective > bar:
            fit = SampleFit.of(sample, model, climb.mixture(), climb.objective)
            if not fit.has_collapsed(sample):
                return fit
    return best
