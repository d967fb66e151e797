"""The state of a search, and the rules by which learners spend its time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gmmclf.encoding.warp import fit_warp
from gmmclf.learning.configuration import Configuration
from gmmclf.learning.cross_validation import CrossValidator, mean_log_loss
from gmmclf.learning.learner import Candidate, Learner, Trial
from gmmclf.learning.training_set import SearchRows
from gmmclf.scoring.encoders import Encoder, unchanged

_MOST_COMPONENTS = 1024
# Entries in one mixture, and multiply-adds to score the rows with it. Past either, "auto" adds no
# more components.
_MOST_ENTRIES = 8_000_000
_MOST_WORK = 1e10
# A series of sizes ends once its latest loss is this many times its best.
_HOPELESS_SIZE = 1.1
# The share of the budget for mixtures of over so many components a class. They pay on narrow
# tables, where they are cheap.
_LARGE_SIZE = 64
_LARGE_ALLOWANCE = 0.05
# A costly candidate leads to another only if its loss is under this share of the one before; or,
# if it is hopeless, under the second.
_STILL_GAINING = 0.99
_CATCHING_UP = 0.9
# A costly candidate sees no other fold if, on the first, it is this many times worse than the best,
# beyond a standard error and one bad row.
_HOPELESS_FOLD = 1.3
# Up to this many number columns, a dense covariance is cheap whatever the rows.
_MOST_NARROW_COLUMNS = 80


@dataclass(frozen=True, eq=False)
class Search:
    configuration: Configuration
    validator: CrossValidator
    trials: list[Trial] = field(default_factory=list)
    # The encoders of candidates that take numbers as they are, and of Gaussian candidates
    plain: Encoder = unchanged
    warps: Sequence[Encoder] = ()
    retired: set[Trial] = field(default_factory=set)  # these may describe rows, but not vote

    @staticmethod
    def of(configuration: Configuration, validator: CrossValidator) -> "Search":
        """Start a search on all columns. A second warp in which none is bent is left out."""
        model, warps = configuration.covariance_model, {}
        for bend in reversed(configuration.warps):
            warp = fit_warp(validator.data.rows, bend, bool(model and model.keeps_units))
            warps[bool(warp.bent.any())] = warp
        return Search(configuration, validator, warps=[warps[key] for key in sorted(warps)])

    @property
    def data(self) -> SearchRows:
        """The rows, in the columns that its candidates use."""
        return (
            self.validator.data
            if self.plain is unchanged
            else self.validator.training_set(self.plain).whole
        )

    @property
    def is_wide(self) -> bool:
        """Whether classes have fewer rows than columns, or very many columns. Learners whose
        parameters are trained one by one then cost much and gain little."""
        return self.outgrows_dense(rows_a_column=1)

    def outgrows_dense(self, rows_a_column: int) -> bool:
        """Tell whether dense covariances would be costly, or classes lack these rows a column."""
        data = self.data
        n, d = data.rows.numbers.shape
        has_rows = n >= rows_a_column * d * data.class_count
        has_room = data.class_count * d * d <= self.configuration.sizes.dense_entries
        return d > _MOST_NARROW_COLUMNS and not (has_rows and has_room)

    @property
    def best(self) -> Trial:
        """The leading trial that is not retired."""
        active = (trial for trial in self.trials if trial not in self.retired)
        return min(active, key=lambda trial: trial.log_loss)

    def votes(self, trial: Trial) -> bool:
        """Tell whether its candidate may be a member."""
        return (
            trial.candidate.learner.name in self.configuration.voters and trial not in self.retired
        )

    def is_clearly_better(self, trial: Trial, other: Trial) -> bool:
        """Tell whether a trial's held-out loss is lower by a standard error and a nat.

        Where both are nearly always right, a steady gain may still be too small to mean anything.
        """
        weights = self.validator.data.rows.weights[self.validator.all_held_out]
        gains = weights * trial.gains_over(other)
        return bool(gains.sum() > 1 + gains.std() * np.sqrt(len(gains)))

    def affordable(self, learner: Learner, allowance: float = 1.0) -> bool:
        cost = learner.cost(self.data)
        small = cost.components <= _MOST_COMPONENTS and cost.entries <= _MOST_ENTRIES
        return small and cost.work <= _MOST_WORK * allowance

    def judge(self, candidates: Sequence[Candidate]) -> list[Trial]:
        trials = self.validator.judge(candidates)
        self.trials.extend(trials)
        return trials

    def grow(
        self,
        series: Sequence[Candidate],
        sizes: Sequence[tuple[int, ...]],
        variants: Callable[[Candidate], list[Candidate]],
        costly_from: int,
    ) -> None:
        """Try each series at doubling sizes until that stops paying or costs too much.

        Sizes above `costly_from` take most of the time, so only the best series goes on to them.
        """
        losses: dict[Candidate, list[float]] = {first: [] for first in series}
        going = list(series)
        for counts in sizes:
            candidates = {first: variants(resized(first, counts)) for first in going}
            trials = iter(self.judge([c for own in candidates.values() for c in own]))
            for first, own in candidates.items():
                losses[first].append(min(np.inf, *(next(trials).log_loss for _ in own)))
            doubled = tuple(2 * count for count in counts)
            allowance = _LARGE_ALLOWANCE if max(doubled) > _LARGE_SIZE * max(sizes[0]) else 1.0
            going = [
                first
                for first in going
                if still_paying(losses[first])
                and self.affordable(resized(first, doubled).learner, allowance)
            ]
            if max(counts) >= costly_from:
                going = sorted(going, key=lambda first: round(min(losses[first]), 8))[:1]

    def advance(self, series: Sequence[Candidate]) -> None:
        """Try ever more flexible candidates until one gains next to nothing.

        Those that are hopeless on the first fold are passed over, for as long as they catch up.
        """
        last: Trial | None = None
        for candidate in series:
            if any(map(self.votes, self.trials)) and self.validator.held_out:
                [trial] = self.validator.judge([candidate], folds=range(1))
                if not self._is_hopeful(trial):
                    if last and not trial.log_loss < _CATCHING_UP * self._first_fold_loss(last):
                        return
                    last = trial
                    continue
            [trial] = self.judge([candidate])
            is_comparable = last and len(last.truths) == len(trial.truths)
            if last and is_comparable and not trial.log_loss < _STILL_GAINING * last.log_loss:
                return
            last = trial

    def has_hope(self, candidates: Sequence[Candidate]) -> bool:
        """Tell whether one is not far behind the best trial so far, on the first fold."""
        return any(map(self._is_hopeful, self.validator.judge(candidates, folds=range(1))))

    def _is_hopeful(self, trial: Trial) -> bool:
        best = min(filter(self.votes, self.trials), key=lambda trial: trial.log_loss)
        gaps = trial.gains_over(best)
        doubt = (3 + gaps.std() * np.sqrt(len(gaps))) / len(gaps)
        return bool(trial.log_loss < _HOPELESS_FOLD * self._first_fold_loss(best) + doubt)

    def _first_fold_loss(self, trial: Trial) -> float:
        first = self.validator.held_out[0]
        return mean_log_loss(trial.truths[: len(first)], self.validator.data.rows.weights[first])


def resized(candidate: Candidate, counts: tuple[int, ...]) -> Candidate:
    return replace(candidate, learner=replace(candidate.learner, counts=counts))


def still_paying(losses: Sequence[float]) -> bool:
    """Tell whether one of the last two sizes is the best, and the last is not far behind."""
    # Near zero, ratios and gains are just noise. So each size is raised, by more than the last.
    raised = np.round(losses, 8) + 0.003 * 1.02 ** np.arange(len(losses))
    return bool(raised.argmin() >= len(raised) - 2 and raised[-1] < _HOPELESS_SIZE * raised.min())
