"""A classifier's fit from end to end."""

from dataclasses import replace
from functools import partial

import numpy as np

from gmmclf.encoding.all_rows import AllRows
from gmmclf.encoding.sampling import Census
from gmmclf.encoding.tables import Block, Table
from gmmclf.learning import summaries
from gmmclf.learning.calibration import Free, Scored, calibrate
from gmmclf.learning.configuration import Configuration
from gmmclf.learning.cross_validation import CrossValidator, mean_log_loss
from gmmclf.learning.final_fit import fit_finally
from gmmclf.learning.learner import Trial
from gmmclf.learning.learners import LEARNERS
from gmmclf.learning.population import with_population
from gmmclf.learning.preparation import prepare
from gmmclf.learning.progress import Workers, progress_bar
from gmmclf.learning.search import Search
from gmmclf.learning.stacking import stack
from gmmclf.model.average import Average
from gmmclf.model.density import Density
from gmmclf.model.ensemble import Ensemble, History
from gmmclf.model.set_aside import SetAside
from gmmclf.scoring.rows import labelled

_FEWEST_THREADED_CELLS = 8_000
_LONG_TABLE_ROWS = 100_000


def fit_classifier(
    configuration: Configuration, sample: Block, census: Census, table: Table | None = None
) -> tuple[Ensemble, float]:
    """Search on the sample. If it is only part of a `table`, finish on all of that.

    Gives the model, and its members' joint log loss on held-out rows, or NaN if there were none.
    """
    prepared = prepare(configuration, sample, census, table)
    schema, bounds, rows = prepared.schema, prepared.bounds, prepared.data.rows
    is_small = rows.numbers.size + rows.levels.size < _FEWEST_THREADED_CELLS
    with progress_bar(configuration.verbose) as bar:
        workers = Workers(configuration.threads, bar, is_small)
        validator = CrossValidator(prepared.data, prepared.folds, configuration.calibrate, workers)
        search = Search(configuration, validator)
        for name in configuration.learners:
            LEARNERS[name].search(search)

        weights = stack(search, is_long=census.rows.sum() > _LONG_TABLE_ROWS)
        chosen = sorted(filter(weights.get, weights), key=lambda trial: -round(weights[trial], 6))
        densest = _densest(search.trials, chosen)
        all_rows = prepared.all_rows and prepared.all_rows.unreserved()
        *fits, last = fit_finally(validator, [*chosen, densest], all_rows, configuration.guarded)

        members = tuple(
            replace(
                validator.member(trial, fit),
                weight=weights[trial],
                temperature=trial.final_temperature,
                recipe=replace(trial.candidate.learner.recipe, trial=list(weights).index(trial)),
            )
            for trial, fit in zip(chosen, fits, strict=True)
        )
        average = _calibrated(Average(members), validator, chosen, prepared.all_rows)
        density = Density.of(validator.member(densest, last))
        priors = None if configuration.priors is None else np.array(configuration.priors)
        far_cells = (
            table.map(partial(SetAside.of, schema, bounds))
            if table and configuration.guarded
            else []
        )
        model = Ensemble(
            schema,
            census.classes,
            bounds,
            replace(average, priors=priors),
            density,
            summaries.typicality(validator, densest, density),
            summaries.profiles(validator, schema, average.members, not configuration.guarded),
            History(
                summaries.search_results(weights),
                tuple(fit.objectives for fit in fits),
                all(fit.converged for fit in fits),
                prepared.seen,
                prepared.weight_unit,
            ),
            SetAside.joined(far_cells),
        )
        model = with_population(model, sample, validator, chosen, prepared.class_weights)
    truths = np.array([m.weight for m in average.members]) @ [trial.truths for trial in chosen]
    return model, mean_log_loss(truths, rows.weights[validator.all_held_out]) if len(
        truths
    ) else np.nan


def _densest(trials: list[Trial], chosen: list[Trial]) -> Trial:
    """If no density could be judged, the first Gaussian member stands in, or the first trial."""
    described = [trial for trial in trials if not np.isnan(trial.log_density)]
    if described:
        return max(described, key=lambda trial: round(trial.log_density, 6))
    return next((t for t in chosen if t.candidate.learner.recipe.covariance_model), trials[0])


def _calibrated(
    average: Average, validator: CrossValidator, chosen: list[Trial], all_rows: AllRows | None
) -> Average:
    if all_rows and all_rows.reserved_share:
        rows, free = all_rows.reserved().through(labelled).part(0, 1), Free.MEMBERS | Free.MEAN
        return calibrate(average, Scored.of(average, rows, free), free)
    return summaries.calibrated(validator, chosen, average)
