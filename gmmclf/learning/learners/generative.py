"""A Gaussian mixture for each class, by EM.

EM runs once for each size and covariance model. Many candidates are then read off its statistics,
with other regularisation or other tails, at no cost in passes over the rows.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import Any, ClassVar, Self

import numpy as np

from gmmclf.encoding.all_rows import AllRows
from gmmclf.encoding.limits import require_room
from gmmclf.engine.covariance import FULL, Covariance, CovarianceModel
from gmmclf.engine.covariance.regularisation import CovariancePrior, pooled_covariance
from gmmclf.engine.em import Run, best_run, run_em
from gmmclf.engine.matrices import diagonals
from gmmclf.engine.maximize import Prior, maximize, shares_by_column
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.passes import label_log_priors, log_densities, solving_work, summarize
from gmmclf.engine.predictive import GaussianPredictive
from gmmclf.engine.stand_ins import Coverage
from gmmclf.engine.starts import SEED_TRIALS, class_seeds, cluster
from gmmclf.engine.statistics import Stats
from gmmclf.engine.stepwise import step
from gmmclf.learning import effort
from gmmclf.learning.configuration import EMSettings
from gmmclf.learning.learner import Cost, Fit, Learner
from gmmclf.learning.learners.few_labels import start_from_clusters
from gmmclf.learning.learners.level_smoothing import class_level_prior
from gmmclf.learning.learners.wide import Pooled, Subspace, has_shared_base, own_rank, step_subspace
from gmmclf.learning.training_set import SearchRows, TrainingSet
from gmmclf.model.member import Member, Recipe
from gmmclf.scoring.components import Components
from gmmclf.scoring.groups import Groups
from gmmclf.scoring.rows import Rows, labelled

ROWS_A_COMPONENT = 7
_ROWS_A_PARAMETER = 5
_FEWEST_CASES = 2.9  # in a component, which counts soft shares of them
# While EM runs: its shrinkage under "auto", and pseudo-observations of levels.
_SHRINKAGE = 0.5
_LEVEL_ROWS = 2.0
# This share of the variance within classes is the floor of a column's variance within components.
_FLOOR = 1e-4
_LEVEL_WORK = 8  # a level is looked up row by row, which is as slow as this many multiply-adds


@dataclass(frozen=True)
class Generative(Learner):
    name = "generative"
    blind: ClassVar[bool] = False  # whether EM is kept from seeing the labels

    em_model: CovarianceModel = FULL  # what EM runs with
    model: CovarianceModel = FULL  # what is read off its statistics
    tail_df: float = np.inf
    uses_unlabelled: bool = False
    em: EMSettings = field(default_factory=EMSettings)
    # Of the tails that a search tries, only the lightest is judged as a density.
    lightest_tails: bool = True
    replica: int = 0  # each starts from other seeds

    @classmethod
    def sizes(cls, data: SearchRows, per_class: Iterable[int]) -> list[tuple[int, ...]]:
        """List the distinct `counts` at these sizes, as far as each class has the rows for them."""
        # A component should have more cells than it has shares of levels.
        rows = max(ROWS_A_COMPONENT, len(data.level_columns) / max(data.rows.unknown.shape[1], 1))
        room = np.maximum((data.class_cases + 1e-6) // rows, data.class_cases > 0)
        return list(dict.fromkeys(cls._counts(data, room, size) for size in per_class))

    @classmethod
    def _counts(cls, data: SearchRows, room: np.ndarray, size: int) -> tuple[int, ...]:
        return tuple(np.minimum(room, size).astype(int).tolist())

    def replicated(self, replica: int) -> Learner:
        return replace(self, replica=replica) if max(self.counts) > 1 else self

    def fit(self, data: TrainingSet) -> Fit:
        return self._read_off(self.run(data)[0], data)

    def fit_all_rows(self, data: TrainingSet, all_rows: AllRows) -> Fit:
        run = data.once((self.em_run, "all rows"), lambda: self._run_on(data, all_rows))
        return self._read_off(run, data)

    def _run_on(self, data: TrainingSet, all_rows: AllRows) -> Run:
        """Take EM on from the sample's fit to all rows.

        Most of the gain is from the further steps. Unless the likelihood is the aim, a part of the
        table with enough rows for each parameter gives those, in memory, and one pass ends the fit.
        """
        (run, prior), sample = self.run(data), self._used(data.rows())
        used, tol = all_rows.through(self._used), effort.tol(self.em, self.uses_unlabelled, True)
        count = all_rows.part_count(all_rows.table_rows * sample.unknown.shape[1])
        parameters = run.mixture.parameter_count(self.em_model, data.whole.level_columns)
        is_enough = count == 1 or all_rows.table_rows > count * _ROWS_A_PARAMETER * parameters
        if not (is_enough and self.em.tol is None and tol == effort.LOOSE_TOL):
            return run_em(used.summarize, run.mixture, prior, self.em.max_iter, tol)
        # The sample's rows keep the components that are too rare for a random part to have.
        rows = used.part(0, 1) if count == 1 else Rows.joined([used.part(0, count), sample])
        in_memory = partial(summarize, rows, threads=all_rows.threads)
        run = run_em(in_memory, run.mixture, prior, self.em.max_iter, tol)
        if count == 1:
            return run
        return replace(run_em(used.summarize, run.mixture, prior, 1, 0), converged=run.converged)

    def _used(self, rows: Rows) -> Rows:
        """Keep the rows that EM learns from."""
        return rows if self.uses_unlabelled else labelled(rows)

    @classmethod
    def update(cls, member: Member, batch: Rows, seen: float, level_columns: np.ndarray) -> Fit:
        mixture, model = member.mixture, member.recipe.covariance_model
        assert isinstance(mixture, GaussianPredictive)
        assert model
        batch = batch if member.recipe.uses_unlabelled else labelled(batch)
        amounts = model.regularisation
        # The variances already hold the ridge, which is taken out to find the batch's.
        variances = (mixture.weights[:, None] * mixture.covariance.variances).sum(axis=0)
        variances /= 1 + amounts.ridge
        least = _FLOOR**2 if amounts.shrinkage or amounts.decorrelation else 1e-9
        floor = least * variances + amounts.ridge * variances.sum() / max(len(variances), 1)
        covariance = CovariancePrior(floor, decorrelation=amounts.decorrelation)
        level_mass, owners = np.full(len(level_columns), 1e-9), cls._owners(mixture.table)
        prior = Prior(model, covariance, level_columns, level_mass, cls.blind)
        if has_shared_base(mixture, model):
            stepped = step_subspace(mixture, seen, batch, prior, owners)
        else:
            stats = summarize(batch, mixture, label_log_priors(mixture, cls.blind))
            stepped = step(mixture, seen, stats, prior, owners)
        return Fit(
            GaussianPredictive.of(stepped, mixture.tail_df), cls.grouped(stepped, member.recipe)
        )

    def cost(self, data: SearchRows) -> Cost:
        rows, d = data.rows, data.rows.numbers.shape[1]
        count, row_work = sum(self.counts), d + _LEVEL_WORK * rows.levels.shape[1]
        entries, work = d, len(rows) * row_work
        if not self.em_model.diagonal:
            incomplete = np.count_nonzero(rows.missing_counts)
            # Whitening the rows, solving for their missing cells, and factorising once a fold
            entries = d * d
            work += (len(rows) / 2 + incomplete) * d * d + solving_work(rows) + 10 * d**3
        whitening = 0 if self.model.diagonal else d * d / 2 / (count if self.model.tied else 1)
        if isinstance(self.model, Subspace):
            entries = whitening = d * (1 + own_rank(len(rows), count, d))
            work += len(rows) * entries
        entries += len(data.level_columns)
        return Cost(count, count * entries, count * work, count * (row_work + whitening))

    @property
    def recipe(self) -> Recipe:
        return Recipe(self.name, self.model, self.uses_unlabelled)

    @property
    def settings(self) -> dict[str, Any]:
        amounts = self.model.regularisation
        return {
            "covariance_type": self.model.name,
            "shrinkage": amounts.shrinkage,
            "decorrelation": amounts.decorrelation,
            "blur": amounts.ridge,
            "tail_df": self.tail_df,
        }

    @property
    def describes_rows(self) -> bool:
        return self.lightest_tails

    @property
    def em_run(self) -> Hashable:
        """All that a run of EM depends on."""
        return self.blind, self.counts, self.em_model, self.uses_unlabelled, self.em, self.replica

    @property
    def shared_work(self) -> Hashable:
        return self.name, self.em_run

    @classmethod
    def score(
        cls, learners: Sequence[Self], data: TrainingSet, rows: Rows
    ) -> list[tuple[Groups, np.ndarray]]:
        """Fit and score the learners, with one pass over the rows for all the tails."""
        scored = []
        for _, alike in groupby(learners, lambda learner: learner.model):
            first, *others = alike
            fit, tails = first.fit(data), tuple(learner.tail_df for learner in (first, *others))
            assert isinstance(fit.mixture, Mixture)
            scored += [
                (fit.groups, s) for s in log_densities(fit.mixture, rows, fit.groups.starts, tails)
            ]
        return scored

    @classmethod
    def grouped(cls, mixture: Components, recipe: Recipe) -> Groups:
        return Groups.by_class(mixture)

    def run(self, data: TrainingSet) -> tuple[Run, Prior]:
        return data.once(self.em_run, lambda: self._run(data))

    def _run(self, data: TrainingSet) -> tuple[Run, Prior]:
        whole, rows = data.whole, self._used(data.rows())
        d, levels = rows.numbers.shape[1], len(whole.level_columns)
        require_room(sum(self.counts), d, levels, self.em_model.diagonal)
        level_mass = (1e-6 if self.em.maximum_likelihood else _LEVEL_ROWS) * whole.level_shares
        floor = CovariancePrior(self._floor(whole))
        prior = Prior(self.em_model, floor, whole.level_columns, level_mass, self.blind)

        has_choice = max(self.counts) > 1 or self.uses_unlabelled
        plan = effort.plan(
            self.em, rows, whole.class_count, max(self.counts), self.uses_unlabelled, data.final
        )
        starts = list(
            self._starts(rows, whole.class_count, prior, plan.starts if has_choice else 1)
        )
        prior = self._shrinking(prior, starts[0])
        if self.em.maximum_likelihood and rows.most_missing:
            shares = starts[0].mass / starts[0].mass.sum()
            prior = prior.for_blanks(rows, shares, Coverage.of(rows, rows.labels))
        if not (data.final or has_choice or rows.most_missing):
            return Run(maximize(starts[0], prior), starts[0], np.empty(0), True), prior

        def run_from(start: Stats) -> Run:
            return run_em(
                partial(summarize, rows), maximize(start, prior), prior, plan.steps, plan.tol
            )

        run = best_run(map(run_from, starts), partial(summarize, rows), prior)
        if data.final and not self.em.keep_small:
            cases = self._used(replace(whole.rows, weights=whole.cases))
            while not (kept := self._large_enough(run.mixture, cases)).all():
                run = run_from(run.stats[kept])
        return run, prior

    def _floor(self, data: SearchRows, variances: np.ndarray | float = 0.0) -> np.ndarray:
        """Return a share of the variance within classes, so a distant class widens no other.

        It fades as the `variances` within components pass it. Where it is not needed, it would
        hide a slight difference between two columns, such as a gross weight and its tare.
        """
        if self.em.maximum_likelihood:
            return 1e-9 * data.within_class_variances + 1e-12
        # A handful of rows says little about any spread, so their floor is near the whole variance.
        spare_rows = max(data.rows.weights.sum() - len(np.unique(data.rows.labels)), 0)
        share = _FLOOR * data.within_class_variances + 1e-9
        return share * share / (share + variances) + 1e-9 + np.exp(-spare_rows / 4)

    def _starts(self, rows: Rows, class_count: int, prior: Prior, count: int) -> Iterator[Stats]:
        generator = np.random.default_rng(self.em.seed + self.replica)
        for start in range(count):
            draws = generator.random((max(self.counts), SEED_TRIALS))
            if start and self.uses_unlabelled and len(draws) == 1 and not self.blind:
                yield from start_from_clusters(rows, class_count, prior, self._shrinking, generator)
            else:
                steps = effort.LLOYD_STEPS if len(draws) > 1 or self.uses_unlabelled else 0
                yield cluster(rows, self._seeds(rows, draws), class_count, prior, steps)

    def _seeds(self, rows: Rows, draws: np.ndarray) -> Rows:
        return class_seeds(rows, self.counts, draws)

    def _shrinking(self, prior: Prior, start: Stats) -> Prior:
        """Fix the prior at the start: one that followed the fit could let the objective fall."""
        if self.em.maximum_likelihood:
            return prior
        floor = prior.covariance.floor
        target = pooled_covariance(start.scatter, start.mass)
        diagonals(target)[:] = diagonals(target) * (1 + 1e-6) + floor
        count = (self.em.shrinkage or _SHRINKAGE) * max(len(floor), 1)
        covariance = CovariancePrior(floor, target, count)
        return replace(prior, covariance=covariance)

    @classmethod
    def _owners(cls, class_shares: np.ndarray) -> np.ndarray:
        """Give each component the number of the set that competes for the same rows."""
        return class_shares.argmax(axis=1)

    def _large_enough(self, mixture: Mixture, cases: Rows) -> np.ndarray:
        """Mark components of over a row or two. Others would carry rows into the saved model."""
        owners = self._owners(mixture.table)
        if len(np.unique(owners)) == len(owners):
            return np.ones(len(owners), bool)
        mass = summarize(cases, mixture, label_log_priors(mixture, self.blind)).mass
        largest = np.zeros(owners.max() + 1)
        np.maximum.at(largest, owners, mass)
        return mass >= np.minimum(_FEWEST_CASES, largest[owners])

    def _read_off(self, run: Run, data: TrainingSet) -> Fit:
        stats, whole, plain = run.stats, data.whole, self.em.maximum_likelihood
        weights, table = self._weights_and_table(stats)
        level_shares = data.once(
            (stats, "level shares"),
            lambda: shares_by_column(
                stats.level_mass
                + (1e-6 * whole.level_shares if plain else self._level_prior(stats, whole)),
                whole.level_columns,
            ),
        )
        mixture = GaussianPredictive(
            weights, stats.means, self._covariance(run, data), level_shares, table, self.tail_df
        )
        return Fit(mixture, self.grouped(mixture, self.recipe), run.history, run.converged)

    def _covariance(self, run: Run, data: TrainingSet) -> Covariance:
        stats, whole = run.stats, data.whole
        # A run for the likelihood has added its own.
        widening = 0.0 if self.em.maximum_likelihood else whole.widening
        if isinstance(self.model, Subspace):
            rows = self._used(data.rows())
            pool = partial(Pooled.of, rows, run.mixture, self.blind, self._floor(whole) + widening)
            return data.once((stats, "pooled"), pool).covariance(self.model.regularisation, rows)
        floor = self._floor(whole, pooled_covariance(diagonals(stats.scatter), stats.mass)[0])
        previous = run.mixture.covariance if self.model.name == self.em_model.name else None
        return self.model.estimate(stats, self.model.prior(stats, floor + widening), previous)

    def _weights_and_table(self, stats: Stats) -> tuple[np.ndarray, np.ndarray]:
        class_mass = stats.class_mass[:, :-1]
        return stats.mass / stats.mass.sum(), class_mass / class_mass.sum(axis=1, keepdims=True)

    def _level_prior(self, stats: Stats, data: SearchRows) -> np.ndarray:
        return class_level_prior(stats, data.level_shares, data.level_columns)
