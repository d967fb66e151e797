"""Choosing a count of components and a covariance model."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gmmclf.engine.covariance import CovarianceModel
from gmmclf.engine.covariance.eigenvalue import letters_of
from gmmclf.engine.em import run_em
from gmmclf.engine.maximize import maximize
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.products import quickest_step
from gmmclf.learning.clustering.best_fits import BestFits, Cell
from gmmclf.learning.clustering.race import SampleFit
from gmmclf.learning.clustering.sample import COSTLY_WORK, Sample
from gmmclf.learning.clustering.settings import MOST_COMPONENTS, MOST_UNFACTORED_COLUMNS, Settings
from gmmclf.learning.progress import Workers
from gmmclf.model.clustering import criteria

# A fit from the working rows then takes this many steps on all of the sample.
_CATCH_UP_STEPS = 8
# This many of the best models go on to larger counts, and this many fits are run to their end.
_LEADERS = 3
_CONTENDER_TOL = 1e-5


@dataclass(frozen=True, eq=False)
class Leaderboard:
    """Fits to a sample, each with its criteria."""

    sample: Sample
    n: float  # the count of rows that the criteria charge for
    criterion: str
    mixtures: dict[Cell, Mixture] = field(default_factory=dict)
    scores: dict[Cell, np.ndarray] = field(default_factory=dict)  # the means of `row_scores`
    values: dict[Cell, float] = field(default_factory=dict)  # of the criterion

    def add(self, cell: Cell, fit: SampleFit) -> None:
        charge = criteria(np.zeros(2), 1, self.n)[self.criterion] / 2 * self.sample.weight / self.n
        fit = fit.with_common_levels(self.sample, charge)
        self.mixtures[cell], self.scores[cell] = fit.mixture, fit.scores / self.sample.weight
        parameters = fit.mixture.parameter_count(cell[0], self.sample.level_columns)
        self.values[cell] = criteria(self.scores[cell], parameters, self.n)[self.criterion]

    def add_if_sound(self, cell: Cell, mixture: Mixture) -> bool:
        """Replace the cell's fit by one that EM has taken further, or drop it if that collapsed.

        Tell whether the cell is left with a fit that beats those with fewer components.
        """
        fit = SampleFit.of(self.sample, cell[0], mixture)
        if len(mixture.weights) < cell[1] or fit.has_collapsed(self.sample):
            del self.mixtures[cell], self.scores[cell], self.values[cell]
            return False
        self.add(cell, fit)
        return self.likeliest_within(cell) == cell

    def likeliest_within(self, cell: Cell) -> Cell:
        """Find the model's likeliest fit up to that count and rank, which halving would match."""
        within = [(cell[0], k) for k in range(1, cell[1] + 1) if (cell[0], k) in self.scores]
        sizes = {it: it[0].fitted_parameter_count(self.mixtures[it].covariance, 1) for it in within}
        within = [it for it in within if sizes[it] <= sizes.get(cell, np.inf)]
        return max(within, key=lambda own: self.scores[own][0], default=cell)

    def row(self, cell: Cell) -> dict[str, Any]:
        """Return a row of `search_results_`."""
        (model, count), source = cell, self.likeliest_within(cell)
        parameters = self.mixtures[source].parameter_count(model, self.sample.level_columns, count)
        return {
            **result_row(cell, self.scores[source], parameters, self.n),
            "found": source == cell,
        }

    def best_first(self, cells: list[Cell]) -> list[Cell]:
        """Sort the cells that have a fit of their own. Of equal fits, the earlier comes first."""
        found = [
            cell for cell in cells if cell in self.values and self.likeliest_within(cell) == cell
        ]
        # Several models are one and the same with one component, and differ only by rounding.
        least = min((self.values[cell] for cell in found), default=0)
        return sorted(found, key=lambda cell: max(self.values[cell], least + 1e-6 * self.n))

    def promising(self, order: list[Cell], count: int) -> list[CovarianceModel]:
        """List the models that could yet be best from this count on, the present leader first.

        Where clusters are many, a flexible model leads at first by covering several with each
        component, while a plainer one gains steadily. So each is taken to go on at the pace of its
        last two counts, discounted as far as that has fallen below its mean pace.
        """
        hopes = {}
        for model in dict.fromkeys(cell[0] for cell in order):
            own = [self.values.get((model, k), np.inf) for k in range(1, count)]
            first, *_, before, _, now = np.minimum.accumulate(own)
            if now < before < np.inf:
                pace, mean_pace = (before - now) / 2, (first - now) / (count - 2)
                hopes[model] = now - pace * min(pace / mean_pace, 1) * (MOST_COMPONENTS + 1 - count)
        hopeful = (model for model, hope in hopes.items() if hope < self.values[order[0]])
        return sorted(hopeful, key=lambda model: (model != order[0][0], hopes[model]))


def result_row(cell: Cell, scores: np.ndarray, parameters: int, n: float) -> dict[str, Any]:
    return {
        "covariance_type": cell[0].name,
        "n_components": cell[1],
        **criteria(scores, parameters, n),
        "log_likelihood": n * float(scores[0]),
        "parameters": parameters,
        "rows": n,
    }


def ladder(settings: Settings, sample: Sample) -> list[int]:
    """List the counts to fit: those asked for, and those below them while they are cheap."""
    diagonal, top = all(model.diagonal for model in settings.models), settings.counts[-1]
    cheap = top * sample.step_work(top, diagonal) < COSTLY_WORK
    return sorted({1, *settings.counts, *(range(1, top) if cheap else ())})


def search(
    settings: Settings, sample: Sample, n: float, workers: Workers
) -> tuple[Leaderboard, list[Cell]]:
    """Find sound fits to a sample that counts as n rows, and the cells to choose from."""
    # With no more rows than columns, even one dense covariance is singular. A row counts as far as
    # it has both columns of a pair.
    plain = [m for m in settings.models if m.diagonal or not letters_of(m)]
    if plain and np.sum((1 - sample.rows.missing_counts / max(sample.d, 1)) ** 2) <= sample.d + 1:
        settings = replace(settings, models=tuple(plain))
    raced = sample.thinned(settings.seed)
    best_fits, counts = BestFits(settings, raced, workers), ladder(settings, raced)
    cells = [(model, count) for model in settings.models for count in settings.counts]

    so_far = Leaderboard(raced, n * len(raced.rows) / len(sample.rows), settings.criterion)
    added: dict[Cell, SampleFit] = {}

    def ranked(among: list[Cell]) -> list[Cell]:
        for cell, fit in best_fits.by_cell.items() - added.items():
            so_far.add(cell, fit)
        added.update(best_fits.by_cell)
        return so_far.best_first(among)

    def is_worth_growing(model: CovarianceModel, count: int) -> bool:
        """Leave a costly model, or a wide one under "auto", once it has twice failed to improve."""
        recent = [k for k in counts if k < count][-2:]
        is_wide = settings.open_ended and raced.d > MOST_UNFACTORED_COLUMNS and not model.diagonal
        is_cheap = raced.step_work(count, model.diagonal) < COSTLY_WORK and not is_wide
        if len(recent) < 2 or is_cheap:
            return True
        return ranked([(model, k) for k in counts])[0][1] in (*recent, count)

    for turn in range(settings.n_init):
        for count in counts:
            best_fits.ascend(
                [m for m in settings.models if is_worth_growing(m, count)], count, turn
            )
        for count in reversed(counts):
            best_fits.revisit([m for m in settings.models if is_worth_growing(m, count)], count)

    for count in range(counts[-1] + 1, MOST_COMPONENTS + 1) if settings.open_ended else ():
        if not (leaders := so_far.promising(ranked(cells), count)[:_LEADERS]):
            break
        best_fits.ascend(leaders, count)
        cells += [(model, count) for model in leaders]

    def catch_up(cell: Cell) -> SampleFit:
        fit = best_fits.by_cell[cell]
        if raced is sample:
            return fit
        mixture = run_on(sample, cell[0], fit.mixture, min(_CATCH_UP_STEPS, settings.max_iter))
        return SampleFit.of(sample, cell[0], mixture)

    leaderboard, fitted = Leaderboard(sample, n, settings.criterion), list(best_fits.by_cell)
    for cell, fit in zip(fitted, workers.map("All rows", catch_up, fitted), strict=True):
        leaderboard.add(cell, fit)
    _settle_contenders(leaderboard, cells, settings.max_iter)
    return leaderboard, cells


def _settle_contenders(leaderboard: Leaderboard, cells: list[Cell], steps: int) -> None:
    """Run on the fits that could win, since a race ends early and may have seen only some rows."""
    settled: set[Cell] = set()
    while order := leaderboard.best_first(cells):
        pending = [cell for cell in order[:_LEADERS] if cell not in settled]
        if not pending:
            return
        for cell in pending:
            leaderboard.add_if_sound(
                cell, run_on(leaderboard.sample, cell[0], leaderboard.mixtures[cell], steps)
            )
        settled.update(pending)


def run_on(
    sample: Sample, model: CovarianceModel, mixture: Mixture, steps: int, final_tol: float = 0.0
) -> Mixture:
    """Take up to that many steps of EM, to a loose tolerance, or the final fit's if that is looser.

    A rank is then chosen again, as the start's may count the gaps between clusters as factors.
    """
    prior = sample.prior_from(model, mixture)
    steps = sample.affordable_steps(model, len(mixture.weights), steps)
    summarize = quickest_step(lambda work: work(sample.rows), sample.floor)
    run = run_em(summarize, mixture, prior, steps, max(final_tol, _CONTENDER_TOL))
    return run.mixture if letters_of(model) else maximize(run.stats, prior)
