"""Running EM for one family on one set of rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment

from gmmclf.encoding.limits import require_room
from gmmclf.encoding.warp import column_moments
from gmmclf.engine.em import Run, best_run, run_em
from gmmclf.engine.maximize import Prior, maximize, pooled_covariance, shares_by_column
from gmmclf.engine.mixture import Stats, diagonals
from gmmclf.engine.passes import log_densities, summarize
from gmmclf.engine.rows import Rows
from gmmclf.engine.seeding import SEED_TRIALS, choose_seeds, cluster, filled
from gmmclf.model.plan import Family, Plan

_LLOYD_STEPS = 3
# Nats a row. Class probabilities settle long before the likelihood does.
_LOOSE_TOL = 0.1
_TIGHT_TOL = 1e-6
_MEDIUM_TOL = 1e-3
_TRIAL_STEPS = 3
_THOROUGH_TRIAL_STEPS = 30
_RESTARTS = 5
_FEWEST_ROWS = 1.9  # in a component, which counts soft shares of rows
_FEW_LABELS = 20  # for each class
_SHRINKAGE = 0.5
_RIDGE = 0.02
_LEVEL_ROWS = 2.0


@dataclass(frozen=True, eq=False)
class Trainer:
    """Fits families to rows that are warped and standardised."""

    plan: Plan
    class_count: int
    level_columns: np.ndarray
    level_shares: np.ndarray  # (L,) over all rows
    floor: np.ndarray  # (d,)

    def fit(self, family: Family, rows: Rows, final: bool) -> tuple[Run, Prior]:
        """A fit that is not `final` is one of many in a search, and is cut short."""
        plan = self.plan
        d = rows.numbers.shape[1]
        require_room(sum(family.counts), d, len(self.level_columns), family.structure.diagonal)
        rows = family.rows_used(rows)
        level_mass = (1e-6 if plan.shrinkage == 0 else _LEVEL_ROWS) * self.level_shares
        prior = Prior(
            family.structure, self.floor, self.level_columns, level_mass, blind=plan.shared
        )

        has_choice = max(family.counts) > 1 or family.uses_unlabelled
        restarts, steps = self._effort(family, rows, final)
        starts = list(self._starts(family, rows, prior, restarts if has_choice else 1))
        prior = self._shrinking(prior, starts[0])
        summarize_rows = partial(summarize, rows)
        if not (final or has_choice or rows.most_holes):
            return Run(maximize(starts[0], prior), starts[0], np.empty(0), True), prior

        def run_from(start: Stats) -> Run:
            tol = self.tol(family, final)
            mixture = maximize(self._without_loners(start, rows), prior)
            return run_em(summarize_rows, mixture, prior, steps, tol)

        run = best_run(map(run_from, starts), summarize_rows, prior)
        while final and self._without_loners(run.stats, rows) is not run.stats:
            run = run_from(run.stats)
        return run, prior

    def _without_loners(self, stats: Stats, rows: Rows) -> Stats:
        """A component of one row would carry that row into the saved model. Given counts stand."""
        if self.plan.counts:
            return stats
        owners = stats.class_mass[:, :-1].argmax(axis=1) * (not self.plan.shared)
        kept = np.ones(len(owners), bool)
        for owner in np.unique(owners):
            own = owners == owner
            weights = rows.weights if self.plan.shared else rows.weights[rows.labels == owner]
            least = min(_FEWEST_ROWS * min(weights.mean(), 1), 0.99 * stats.mass[own].max())
            kept[own] = stats.mass[own] >= least
        return stats if kept.all() else stats[kept]

    def _effort(self, family: Family, rows: Rows, final: bool) -> tuple[int, int]:
        """The number of starts, and the most steps from each."""
        plan = self.plan
        few_labels = np.count_nonzero(rows.labels >= 0) < _FEW_LABELS * self.class_count
        # With so few labels, EM has to find the classes among the unlabelled rows.
        finds_classes = family.uses_unlabelled and few_labels
        thorough = plan.wants_likeliest or finds_classes
        restarts = plan.n_init or (_RESTARTS if thorough else 1)
        if final:
            return restarts, plan.max_iter
        steps = min(plan.max_iter, _THOROUGH_TRIAL_STEPS if thorough else _TRIAL_STEPS)
        return restarts if finds_classes and max(family.counts) == 1 else 1, steps

    def tol(self, family: Family, final: bool) -> float:
        if self.plan.tol is not None:
            return self.plan.tol
        if self.plan.wants_likeliest:
            return _TIGHT_TOL if final else _MEDIUM_TOL
        return _MEDIUM_TOL if family.uses_unlabelled else _LOOSE_TOL

    def _starts(self, family: Family, rows: Rows, prior: Prior, count: int) -> Iterator[Stats]:
        generator = np.random.default_rng(self.plan.seed)
        for start in range(count):
            # Every class takes the same draws, so that the order of the classes does not matter.
            draws = generator.random((max(family.counts), SEED_TRIALS))
            if self.plan.shared:
                seeds = choose_seeds(rows, draws)
            elif start and family.uses_unlabelled and max(family.counts) == 1:
                yield from self._start_from_clusters(rows, prior, generator)
                continue
            else:
                seeds = self._class_seeds(family, rows, draws)
            steps = _LLOYD_STEPS if len(draws) > 1 or family.uses_unlabelled else 0
            yield cluster(rows, seeds, self.class_count, prior, steps)

    def _class_seeds(self, family: Family, rows: Rows, draws: np.ndarray) -> Rows:
        classes = (
            (rows[rows.labels == label], count)
            for label, count in enumerate(family.counts)
            if count
        )
        return Rows.joined(
            choose_seeds(own, draws[:count]) if count > 1 else _centre(own)
            for own, count in classes
        )

    def _start_from_clusters(
        self, rows: Rows, prior: Prior, generator: np.random.Generator
    ) -> Iterator[Stats]:
        """Cluster blindly, then pair clusters with classes: a label may be far from its centre."""
        labelled = rows[rows.labels >= 0]
        classes = np.unique(labelled.labels)
        seeds = choose_seeds(rows, generator.random((len(classes), SEED_TRIALS)))
        blind = replace(prior, blind=True)
        start = cluster(rows, seeds, self.class_count, blind, _LLOYD_STEPS)
        blind = self._shrinking(blind, start)
        run = run_em(
            partial(summarize, rows),
            maximize(start, blind),
            blind,
            _THOROUGH_TRIAL_STEPS,
            _MEDIUM_TOL,
        )
        if len(run.stats.mass) == len(classes):
            scores = log_densities(run.mixture, labelled, np.arange(len(classes) + 1))[0]
            fits = (labelled.labels == classes[:, None]) * labelled.weights @ scores.T
            stats = run.stats[linear_sum_assignment(fits, maximize=True)[1]]
            class_mass = np.zeros_like(stats.class_mass)
            class_mass[np.arange(len(classes)), classes] = stats.mass
            yield replace(stats, class_mass=class_mass)

    def _shrinking(self, prior: Prior, start: Stats) -> Prior:
        """Fixed at the start: a prior that followed the fit could let the objective fall."""
        shrinkage = self.plan.shrinkage
        if shrinkage == 0:
            return prior
        spread = pooled_covariance(start)
        diagonals(spread)[:] = np.maximum(diagonals(spread), 0) * (1 + 1e-6) + prior.floor
        ridge = _RIDGE if shrinkage is None and self.plan.selection == "cv" else 0
        return replace(
            prior,
            floor=prior.floor + ridge * diagonals(spread)[0],
            spread=spread,
            spread_rows=(shrinkage or _SHRINKAGE) * max(len(prior.floor), 1),
        )


def make_trainer(plan: Plan, rows: Rows, class_count: int, level_columns: np.ndarray) -> Trainer:
    present = rows.levels >= 0
    weights = np.broadcast_to(rows.weights[:, None], rows.levels.shape)[present]
    level_mass = np.bincount(rows.levels[present], weights, len(level_columns)) + 1e-9
    shares = shares_by_column(level_mass, level_columns)
    return Trainer(plan, class_count, level_columns, shares, _floor(plan, rows))


def _floor(plan: Plan, rows: Rows) -> np.ndarray:
    """A share of the variance within classes, so that one distant class does not blur the rest."""
    labels = np.unique(rows.labels)
    parts = [rows[rows.labels == label] for label in labels]
    within = (
        sum(part.weights.sum() * column_moments(part)[1] for part in parts) / rows.weights.sum()
    )
    if plan.shrinkage == 0:
        return 1e-9 * within + 1e-12
    # A handful of rows says little about any spread, so they get a floor near the whole variance.
    spare_rows = max(rows.weights.sum() - len(labels), 0)
    return 1e-4 * within + 1e-9 + np.exp(-spare_rows / 4)


def _centre(rows: Rows) -> Rows:
    """One seed at the rows' mean."""
    mean = np.average(filled(rows).numbers, axis=0, weights=rows.weights)
    return replace(rows[:1], numbers=mean[None])
