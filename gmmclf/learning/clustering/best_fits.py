"""The best fit of each covariance model with each count of components.

Fits start one another: by a split of the fit with one component fewer, by a removal from the fit
with one more, and from the other models' fits with as many.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from gmmclf.engine.covariance import CovarianceModel
from gmmclf.engine.statistics import Stats
from gmmclf.learning.clustering.factor_start import FactorStarts
from gmmclf.learning.clustering.partitions import Views, removals
from gmmclf.learning.clustering.race import SampleFit, race
from gmmclf.learning.clustering.restarts import first_stats
from gmmclf.learning.clustering.sample import COSTLY_WORK, Sample
from gmmclf.learning.clustering.settings import Settings
from gmmclf.learning.progress import Workers

Cell = tuple[CovarianceModel, int]

# The most starts of each kind in one race.
_MOST_STARTS = 3
# Below this many multiply-adds in a step, threads would only queue for the interpreter.
_THREADED_WORK = 5e5


class BestFits:
    def __init__(self, settings: Settings, sample: Sample, workers: Workers) -> None:
        self.by_cell: dict[Cell, SampleFit] = {}
        self._settings, self._sample, self._workers = settings, sample, workers
        self._diagonal = all(model.diagonal for model in settings.models)
        self._views, self._factors = Views(sample), FactorStarts(settings, sample)
        self._generator = np.random.default_rng(settings.seed)
        self._tried: dict[Cell, set[bytes]] = defaultdict(set)

    def ascend(self, models: Sequence[CovarianceModel], count: int, turn: int = 0) -> None:
        """Fit these models with that many components. Each `turn` draws other starts."""
        models = [model for model in models if self._has_room(model, count)]
        diagonal = all(model.diagonal for model in models)
        fresh = self._fresh(count, turn, diagonal) if models else []
        self._race(count, {model: fresh + self._splits(model, count) for model in models})

    def revisit(self, models: Sequence[CovarianceModel], count: int) -> None:
        """Try these cells again, from the fits that have been found around them since."""
        models = [model for model in models if count > 1 and self._has_room(model, count)]
        self._race(
            count, {m: self._removals(m, count) + self._neighbours(m, count) for m in models}
        )

    def exchange(self, model: CovarianceModel, count: int) -> None:
        """Split a component and remove another, while that helps.

        Among many clusters, k-means usually leaves two in one component and cuts another in two.
        """
        before = None
        while (best := self.by_cell.get((model, count))) is not before:
            before = best
            self.by_cell.pop((model, count + 1), None)
            self._race(count + 1, {model: self._splits(model, count + 1)})
            self._race(count, {model: self._removals(model, count)})

    def _has_room(self, model: CovarianceModel, count: int) -> bool:
        sample = self._sample
        enough = count * sample.fewest_rows(model) <= sample.cases.sum()
        return count == 1 or (enough and count <= len(sample.rows))

    def _race(self, count: int, starts: dict[CovarianceModel, list[Stats]]) -> None:
        def run(model: CovarianceModel) -> SampleFit | None:
            best = self.by_cell.get((model, count))
            return race(self._sample, model, starts[model], best, self._settings.max_iter)

        models = [model for model, own in starts.items() if own]
        worthwhile = self._sample.step_work(count, self._diagonal) > _THREADED_WORK
        workers = self._workers if worthwhile else Workers(1, self._workers.bar)
        for model, fit in zip(models, workers.map(f"{count} components", run, models), strict=True):
            if fit:
                self.by_cell[model, count] = fit
                self._tried[model, count].add(fit.sizes)

    def _allowed(self, count: int, diagonal: bool) -> int:
        """Count the starts of one kind that can be afforded."""
        return int(min(_MOST_STARTS, 1 + COSTLY_WORK / self._sample.step_work(count, diagonal)))

    def _as_starts(self, partitions: list[np.ndarray], diagonal: bool) -> list[Stats]:
        return [self._sample.stats(shares, diagonal) for shares in partitions]

    def _fresh(self, count: int, turn: int, diagonal: bool) -> list[Stats]:
        sample, method = self._sample, self._settings.method
        if count == 1:
            return [] if turn else self._as_starts([np.ones((1, len(sample.rows)))], diagonal)
        if method != "auto":
            stats = first_stats(method, count, sample, diagonal, self._generator)
            return [stats] if len(stats.mass) == count else []
        partitions = self._views.k_means(count, self._generator)
        starts = self._as_starts(partitions[: self._allowed(count, self._diagonal)], diagonal)
        return starts if diagonal else starts + self._factors.drawn(count, self._generator)

    def _splits(self, model: CovarianceModel, count: int) -> list[Stats]:
        if not (smaller := self.by_cell.get((model, count - 1))):
            return []
        heaviest_first = smaller.shares[np.argsort(-smaller.mixture.weights, kind="stable")]
        most = self._allowed(count, model.diagonal)
        splits = self._views.splits(heaviest_first, most, self._generator)
        return self._as_starts(splits, model.diagonal)

    def _removals(self, model: CovarianceModel, count: int) -> list[Stats]:
        if not (larger := self.by_cell.get((model, count + 1))):
            return []
        lightest_first = larger.shares[np.argsort(larger.mixture.weights, kind="stable")]
        most = self._allowed(count, model.diagonal)
        return self._as_starts(removals(lightest_first, most), model.diagonal)

    def _neighbours(self, model: CovarianceModel, count: int) -> list[Stats]:
        """Return other models' fits that this cell has not started from, nearest names first."""
        others = [
            self.by_cell[m, count] for m in self._settings.models if (m, count) in self.by_cell
        ]
        others.sort(key=lambda fit: sum(map(str.__ne__, fit.model.name, model.name)))
        tried, most = self._tried[model, count], self._allowed(count, model.diagonal)
        starts: list[np.ndarray] = []
        for fit in others:
            if fit.sizes not in tried and len(starts) < most:
                tried.add(fit.sizes)
                starts.append(fit.shares)
        return self._as_starts(starts, model.diagonal)
