"""Judging candidates on rows that they were not fitted to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from gmmclf.encoding.warp import Warp, fit_warp
from gmmclf.engine.mixture import Mixture, Stats
from gmmclf.engine.passes import log_densities
from gmmclf.engine.rows import Rows
from gmmclf.engine.threads import in_threads
from gmmclf.model.member import Groups, Member
from gmmclf.model.plan import Candidate, Family, Plan, Shape
from gmmclf.model.progress import announce
from gmmclf.model.smoothing import smooth
from gmmclf.model.temperature import SLIP, HeldOut, fit_temperature
from gmmclf.model.training import Trainer, make_trainer
from gmmclf.model.tuning import tune

Item = TypeVar("Item")
Result = TypeVar("Result")

# Below this many cells a fit is mostly Python, and threads only queue for its lock.
_FEWEST_THREADED_CELLS = 8_000
# With one row a class nothing can be held out, and a model of so few rows is far too sure.
_UNJUDGED_TEMPERATURE = 2.0


@dataclass(frozen=True, eq=False)
class Trial:
    candidate: Candidate
    temperature: float = 1.0
    # The true class's probability for each held-out row, fold by fold
    truths: np.ndarray = field(default_factory=lambda: np.empty(0))
    log_loss: float = np.nan
    log_density: float = np.nan  # of a row given its class, in the user's units
    bic: float = np.nan
    aic: float = np.nan


@dataclass(frozen=True, eq=False)
class View:
    """The search's rows under one warp."""

    warp: Warp
    rows: Rows
    trainer: Trainer
    log_jacobian: float  # for a row, on average


class Bench:
    """The rows of a search, their folds, and what has been fitted to each fold so far."""

    def __init__(
        self,
        plan: Plan,
        rows: Rows,
        folds: np.ndarray,
        class_count: int,
        level_columns: np.ndarray,
        bar: tqdm,
    ) -> None:
        self.plan, self.rows, self.folds, self.bar = plan, rows, folds, bar
        self.class_count, self.level_columns = class_count, level_columns
        self.views: dict[bool, View] = {}
        for bend in plan.warps:
            warp = fit_warp(rows, bend)
            is_bent = bool(warp.bent.any())
            if is_bent in self.views:  # no column took a bend, so this is the straight view again
                continue
            warped = warp(rows)
            trainer = make_trainer(plan, warped, class_count, level_columns)
            jacobian = np.average(warp.log_jacobian(rows.numbers), weights=rows.weights)
            self.views[is_bent] = View(warp, warped, trainer, jacobian)
        self.held_out = [np.flatnonzero(folds == fold) for fold in np.unique(folds[folds >= 0])]
        self.all_held_out = np.concatenate([*self.held_out, np.empty(0, int)])
        # Laplace's rule of succession: n labels cannot show an error rate much under 1 / n.
        self.doubt = 1 / (rows.weights[rows.labels >= 0].sum() + 2) if plan.calibrate else 0.0
        self._stats: dict[tuple[Family, int], Stats] = {}
        self._tuned: dict[tuple[Family, int], Mixture] = {}

    def map(
        self, stage: str, work: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        announce(self.bar, stage, len(items))
        cells = self.rows.numbers.size + self.rows.levels.size
        threads = self.plan.threads if cells >= _FEWEST_THREADED_CELLS else 1
        results = []
        for result in in_threads(work, items, threads):
            results.append(result)
            self.bar.update()
        return results

    def judge(
        self,
        entries: Sequence[tuple[Family, tuple[Shape, ...]]],
        tail_dfs: tuple[float, ...],
        tuned: bool = False,
        folds: range | None = None,
    ) -> list[Trial]:
        """A trial for each family, each of its shapes and each tail, on all folds or some."""
        folds = folds or range(len(self.held_out))
        scored = self.map(
            "Tuning" if tuned else "Searching",
            lambda task: self._score(*task[0], tail_dfs, tuned, task[1]),
            list(product(entries, folds)),
        )
        tasks = []
        for e, (family, shapes) in enumerate(entries):
            by_fold = scored[e * len(folds) : (e + 1) * len(folds)]
            for c, (shape, df) in enumerate(product(shapes, tail_dfs)):
                tasks.append((Candidate(family, shape, df, tuned), [fold[c] for fold in by_fold]))
        return self.map("Calibrating", lambda task: self._trial(*task), tasks)

    def member(self, trial: Trial, mixture: Mixture, tuned: Mixture | None = None) -> Member:
        candidate, plan = trial.candidate, self.plan
        warp = self.views[candidate.family.warped].warp
        return Member(
            mixture,
            tuned,
            warp,
            candidate.shape,
            candidate.tail_df,
            plan.shared,
            plan.hard,
            trial.temperature,
            self.doubt,
        )

    def fold_member(self, trial: Trial, fold: int) -> Member:
        """The trial's candidate as it was fitted without that fold."""
        candidate = trial.candidate
        [mixture] = self._mixtures(candidate.family, (candidate.shape,), candidate.tuned, fold)
        return self.member(trial, mixture)

    def _mixtures(
        self, family: Family, shapes: tuple[Shape, ...], tuned: bool, fold: int
    ) -> list[Mixture]:
        view, key = self.views[family.warped], (family, fold)
        if tuned and key in self._tuned:
            return [self._tuned[key]]
        training = self.folds != self.folds[self.held_out[fold][0]]
        if key not in self._stats:
            self._stats[key] = view.trainer.fit(family, view.rows[training], final=False)[0].stats
        mixtures = smooth(self._stats[key], shapes, view.trainer)
        if tuned:
            labelled = view.rows[training & (view.rows.labels >= 0)]
            self._tuned[key] = tune(mixtures[0], labelled, view.trainer.level_columns)
            return [self._tuned[key]]
        return mixtures

    def _score(
        self,
        family: Family,
        shapes: tuple[Shape, ...],
        tail_dfs: tuple[float, ...],
        tuned: bool,
        fold: int,
    ) -> list[HeldOut]:
        rows = self.views[family.warped].rows[self.held_out[fold]]
        mixtures = self._mixtures(family, shapes, tuned, fold)
        groups = Groups.of(mixtures[0], self.plan.shared, self.plan.hard)
        return [
            HeldOut(groups, scores, rows.labels, rows.weights)
            for mixture in mixtures
            for scores in log_densities(mixture, rows, groups.bounds, tail_dfs)
        ]

    def _trial(self, candidate: Candidate, parts: list[HeldOut]) -> Trial:
        if not parts:
            return Trial(candidate, _UNJUDGED_TEMPERATURE if self.plan.calibrate else 1.0)
        temperature = fit_temperature(parts) if self.plan.calibrate else 1.0
        truths = np.concatenate([part.judge(temperature)[0] for part in parts])
        weights = np.concatenate([part.weights for part in parts])
        trial = Trial(candidate, temperature, truths, mean_log_loss(truths, weights))
        if candidate.tuned or candidate.tail_df != max(self.plan.tail_dfs):
            return trial
        densities = np.concatenate([part.own_log_densities() for part in parts])
        # One wild row must not decide which density is best.
        densities = np.maximum(
            densities, np.median(densities) - 20 * (1 + self.rows.numbers.shape[1])
        )
        jacobian = self.views[candidate.family.warped].log_jacobian
        return replace(trial, log_density=densities @ weights / weights.sum() + jacobian)


def mean_log_loss(truths: np.ndarray, weights: np.ndarray) -> float:
    return float(-np.log(np.minimum(truths + SLIP, 1)) @ weights / weights.sum())
