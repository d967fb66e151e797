"""A start for a wide table, found among its factors alone.

There k-means cuts across the strongest factors, and EM then takes the gaps between the true
clusters for further factors. So one factor analysis of the whole table holds those gaps, in far
fewer dimensions, where many starts can be afforded.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gmmclf.engine.covariance import LOW_RANK, TIED
from gmmclf.engine.covariance.low_rank import LowRankCovariance
from gmmclf.engine.maximize import maximize
from gmmclf.engine.starts import filled
from gmmclf.engine.statistics import Stats
from gmmclf.learning.clustering.partitions import k_means
from gmmclf.learning.clustering.race import race
from gmmclf.learning.clustering.sample import Sample
from gmmclf.learning.clustering.settings import MOST_UNFACTORED_COLUMNS, Settings
from gmmclf.scoring.rows import Rows, column_moments

_DRAWS = 20


@dataclass(frozen=True, eq=False)
class FactorStarts:
    settings: Settings
    sample: Sample

    def drawn(self, count: int, generator: np.random.Generator) -> list[Stats]:
        """Return the winner of a race among the factors' scores, if the table is wide."""
        if self.sample.d <= MOST_UNFACTORED_COLUMNS or not (scores := self._scores):
            return []
        points, weights = scores.rows.numbers, scores.rows.weights
        partitions = (k_means(points, weights, count, generator) for _ in range(_DRAWS))
        starts = [scores.stats(shares, diagonal=False) for shares in partitions]
        best = race(scores, TIED, starts, None, self.settings.max_iter)
        return [self.sample.stats(best.shares, diagonal=False)] if best else []

    @cached_property
    def _scores(self) -> Sample | None:
        """The rows' scores on the factors, each with a variance of 1."""
        sample, rows = self.sample, self.sample.rows
        whole = maximize(sample.stats(np.ones((1, len(rows))), False), sample.prior(LOW_RANK))
        factors = whole.covariance
        assert isinstance(factors, LowRankCovariance)
        points = (filled(rows).numbers - whole.means) / factors.noise @ factors.loadings[0]
        spreads = np.sqrt(column_moments(Rows.of(points, weights=rows.weights))[1])
        if not spreads.any():
            return None
        scores = Rows.of(points[:, spreads > 0] / spreads[spreads > 0], weights=rows.weights)
        own = Sample.of(scores, np.empty(0, np.intp), self.settings.reg_covar)
        return replace(own, cases=sample.cases)
