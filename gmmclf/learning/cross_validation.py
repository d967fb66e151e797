"""Judging candidates on rows that they were not fitted to."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from gmmclf.engine.kernels.tempering import SLIP
from gmmclf.learning.calibration import HeldOut, fit_temperature
from gmmclf.learning.learner import Candidate, Fit, Trial
from gmmclf.learning.progress import Workers
from gmmclf.learning.training_set import SearchRows, TrainingSet
from gmmclf.model.member import Member
from gmmclf.scoring.encoders import Encoder, Narrowed, Warp
from gmmclf.scoring.groups import Groups

# With one row a class nothing can be held out, and a model of so few rows is far too sure. Its
# noise grows with the root of the columns, so the temperature does too, from this least value.
_UNJUDGED_TEMPERATURE = 2.0
_MOST_SCORES = 1_500_000


class CrossValidator:
    """The folds of a search's rows, and the out-of-fold scores of candidates."""

    def __init__(
        self,
        data: SearchRows,
        folds: np.ndarray,
        calibrate: bool,
        workers: Workers,
        is_apart: bool = False,
    ) -> None:
        self.is_apart = is_apart  # whether the folds are made of whole neighbourhoods
        self.data, self.calibrate, self.workers = data, calibrate, workers
        self._folds = [np.flatnonzero(folds == fold) for fold in np.unique(folds[folds >= 0])]
        # Scores are rows times classes, so with many classes only some rows of a fold are scored.
        stride = -(-np.count_nonzero(folds >= 0) // max(_MOST_SCORES // data.class_count, 1))
        labels = data.rows.labels
        self.held_out = [
            np.sort(
                own[np.argsort(labels[own], kind="stable")][
                    i * stride // len(self._folds) % len(own) :: stride
                ]
            )
            for i, own in enumerate(self._folds)
        ]
        self.all_held_out = np.concatenate([*self.held_out, np.empty(0, int)])
        self._training_sets: dict[Encoder, TrainingSet] = {}
        self._stand_ins: dict[Encoder, list[Encoder]] = {}
        self._log_jacobians: dict[Encoder, float] = {}

    def training_set(self, encoder: Encoder, fold: int | None = None) -> TrainingSet:
        """Return the encoded rows without that fold, or all of them."""
        encoder = encoder if fold is None else self._for_fold(encoder, fold)
        if encoder not in self._training_sets:
            directions = np.array(self.data.directions, int)[
                getattr(encoder, "columns", slice(None))
            ]
            whole = replace(
                self.data, rows=encoder(self.data.rows), directions=tuple(directions.tolist())
            )
            folds = tuple(TrainingSet(whole, held_out) for held_out in self._folds)
            self._training_sets[encoder] = TrainingSet(whole, folds=folds)
        data = self._training_sets[encoder]
        return data if fold is None else data.folds[fold]

    def narrowed(self, inner: Encoder, columns: np.ndarray, by_fold: list[np.ndarray]) -> Encoder:
        """Make an encoder of some columns, which is judged by those chosen without each fold.

        Columns that were chosen with a fold's labels in view would flatter it on that fold.
        """
        whole = Narrowed(columns, inner)
        self._stand_ins[whole] = [
            whole if np.array_equal(own, columns) else Narrowed(own, inner) for own in by_fold
        ]
        return whole

    def _for_fold(self, encoder: Encoder, fold: int) -> Encoder:
        return self._stand_ins[encoder][fold] if encoder in self._stand_ins else encoder

    def log_jacobian(self, encoder: Encoder) -> float:
        """Return what takes a row's log-density to the user's units, on average."""
        if encoder not in self._log_jacobians and isinstance(encoder, Warp):
            rows = self.data.rows
            jacobians = encoder.log_jacobian(rows.numbers)
            self._log_jacobians[encoder] = float(np.average(jacobians, weights=rows.weights))
        return self._log_jacobians[encoder]

    def judge(self, candidates: Sequence[Candidate], folds: range | None = None) -> list[Trial]:
        """Return a trial for each candidate, on all folds or on some."""
        tasks = list(product(self.batches(candidates), folds or range(len(self.held_out))))
        parts: dict[Candidate, list[HeldOut]] = {candidate: [] for candidate in candidates}
        is_compiled = all(candidate.learner.is_compiled for candidate in candidates)
        scored = self.workers.map("Searching", lambda task: self._score(*task), tasks, is_compiled)
        for (batch, _), results in zip(tasks, scored, strict=True):
            for candidate, part in zip(batch, results, strict=True):
                parts[candidate].append(part)
        return self.workers.map("Calibrating", lambda c: self._trial(c, parts[c]), candidates)

    def batches(self, candidates: Sequence[Candidate]) -> list[list[Candidate]]:
        """Sort candidates into lists that share their work, and encode their rows, once."""
        batches: dict[object, list[Candidate]] = {}
        for candidate in candidates:
            for fold in (None, *range(len(self._folds))):
                self.training_set(candidate.encoder, fold)
            key = candidate.encoder, candidate.learner.shared_work
            batches.setdefault(key, []).append(candidate)
        return list(batches.values())

    def member(self, trial: Trial, fit: Fit) -> Member:
        candidate, smoothing = trial.candidate, self._smoothing(fit.groups)
        recipe = candidate.learner.recipe
        return Member(
            candidate.encoder,
            fit.mixture,
            fit.groups,
            trial.temperature,
            smoothing,
            1.0,
            trial.is_cautious,
            recipe,
        )

    def _smoothing(self, groups: Groups) -> float | np.ndarray:
        """Return the share of each group's posterior that stays at its prior.

        By Laplace's rule of succession, n labels cannot show an error rate much under 1 / n.
        Beside larger classes, one of a row or two is hardly judged, and keeps more of its prior.
        """
        if not self.calibrate:
            return 0.0
        cases = self.data.class_cases
        own = groups.table @ cases
        return np.maximum(1 / (cases.sum() + 2), (1 - own / cases.max()) / (own**2 + 1))

    def fold_member(self, trial: Trial, fold: int) -> Member:
        """Return the trial's candidate as it was fitted without that fold, and keep that fit."""
        candidate, data = trial.candidate, self.training_set(trial.candidate.encoder, fold)
        fit = data.once(candidate, lambda: candidate.learner.fit(data))
        return replace(self.member(trial, fit), encoder=self._for_fold(candidate.encoder, fold))

    def _score(self, batch: list[Candidate], fold: int) -> list[HeldOut]:
        data = self.training_set(batch[0].encoder, fold)
        rows = data.whole.rows[self.held_out[fold]]
        scored = batch[0].learner.score([candidate.learner for candidate in batch], data, rows)
        return [HeldOut(groups, scores, rows.labels, rows.weights) for groups, scores in scored]

    def _trial(self, candidate: Candidate, parts: list[HeldOut]) -> Trial:
        if not parts:
            cautious = max(_UNJUDGED_TEMPERATURE, self.data.rows.numbers.shape[1] ** 0.5)
            return Trial(candidate, cautious if self.calibrate else 1.0)
        temperature = fit_temperature(parts) if self.calibrate else 1.0
        truths = np.concatenate([part.judge(temperature)[0] for part in parts])
        weights = np.concatenate([part.weights for part in parts])
        trial = Trial(candidate, temperature, truths, mean_log_loss(truths, weights))
        trial = replace(trial, is_cautious=self.is_apart)
        if not (candidate.learner.describes_rows and isinstance(candidate.encoder, Warp)):
            return trial
        densities = np.concatenate([part.own_log_densities() for part in parts])
        # One wild row must not decide which density is best.
        lowest = np.median(densities) - 20 * (1 + self.data.rows.numbers.shape[1])
        density = np.maximum(densities, lowest) @ weights / weights.sum()
        return replace(trial, log_density=density + self.log_jacobian(candidate.encoder))


def mean_log_loss(truths: np.ndarray, weights: np.ndarray) -> float:
    return float(-np.log(np.minimum(truths + SLIP, 1)) @ weights / weights.sum())
