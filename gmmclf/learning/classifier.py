"""A classifier's fit from end to end."""

from dataclasses import replace
from functools import partial

import numpy as np

from gmmclf.encoding.all_levels import with_all_levels
from gmmclf.encoding.all_rows import AllRows
from gmmclf.encoding.sampling import Census
from gmmclf.encoding.schema import infer_schema
from gmmclf.encoding.tables import Block, Table
from gmmclf.engine.rows import labelled
from gmmclf.learning import summaries
from gmmclf.learning.baseline import with_baseline
from gmmclf.learning.configuration import Configuration
from gmmclf.learning.cross_validation import CrossValidator, mean_log_loss
from gmmclf.learning.final_fit import fit_finally
from gmmclf.learning.learners import LEARNERS
from gmmclf.learning.preparation import prepare
from gmmclf.learning.progress import Workers, progress_bar
from gmmclf.learning.restacking import restacked_on
from gmmclf.learning.search import Search
from gmmclf.learning.stacking import stack
from gmmclf.learning.whole_table import class_weighted, reserved_share
from gmmclf.model.average import Average
from gmmclf.model.density import Density
from gmmclf.model.ensemble import Ensemble, History
from gmmclf.model.set_aside import SetAside

# Below this many cells a fit is mostly Python, and threads only queue for its lock.
_FEWEST_THREADED_CELLS = 8_000
_LONG_TABLE_ROWS = 100_000


def fit_classifier(
    configuration: Configuration, sample: Block, census: Census, table: Table | None = None
) -> tuple[Ensemble, float]:
    """Search on the sample. If it is only part of a `table`, finish on all of that.

    Gives the model, and its members' joint log loss on held-out rows, or NaN if there were none.
    """
    schema = infer_schema(sample.cells, configuration.column_names, configuration.categorical)
    factors = np.append(configuration.class_weights or np.ones(len(census.classes)), 1)
    weighted = replace(sample, weights=sample.weights * factors[sample.codes(census.classes)])
    prepared = prepare(configuration, schema, weighted, census.classes)
    directions = tuple(
        configuration.directions[j] for j in schema.numeric if configuration.directions
    )
    configuration = replace(configuration, directions=directions)
    schema, bounds, data = prepared.schema, prepared.bounds, prepared.data
    if table and len(sample) < census.rows.sum():
        schema, rows = with_all_levels(table, schema, data.rows)
        data = replace(data, rows=rows, level_columns=schema.level_columns)
    # The whole table is worth as many cases, row for row, as its sample.
    seen = data.rows.weights.sum() * census.rows.sum() / len(sample)
    weight_unit = census.weights @ factors / seen
    all_rows, far_cells = None, SetAside()
    if table and configuration.guarded:
        far_cells = SetAside.joined(table.map(partial(SetAside.of, schema, bounds)))
    if table and len(sample) < census.rows.sum():
        all_rows = AllRows.of(table, schema, census.classes, weight_unit)
        independent = (
            sample.groups is None and data.cases.sum() > 0.95 * (sample.labels.codes >= 0).sum()
        )
        # Where the likelihood is the aim, every row must count toward it.
        may_reserve = independent and configuration.calibrate and not configuration.em.thorough
        share = reserved_share(census.rows[:-1], len(sample), may_reserve)
        all_rows = replace(all_rows, reserved_share=share).through(
            bounds, partial(class_weighted, factors)
        )

    cells = data.rows.numbers.size + data.rows.levels.size
    with progress_bar(configuration.verbose) as bar:
        workers = Workers(configuration.threads if cells >= _FEWEST_THREADED_CELLS else 1, bar)
        validator = CrossValidator(data, prepared.folds, configuration.calibrate, workers)
        search = Search(configuration, validator)
        for name in configuration.learners:
            LEARNERS[name].search(search)

        stacked = stack(search, is_long=census.rows.sum() > _LONG_TABLE_ROWS)
        kept = sorted((pair for pair in stacked if pair[1]), key=lambda pair: -round(pair[1], 6))
        chosen = [trial for trial, _ in kept]
        described = [trial for trial in search.trials if not np.isnan(trial.log_density)] or chosen
        densest = max(described, key=lambda trial: round(trial.log_density, 6))

        *fits, density_fit = fit_finally(
            validator, [*chosen, densest], all_rows and all_rows.unreserved(), configuration.guarded
        )
        members = tuple(
            replace(validator.member(trial, fit), weight=weight)
            for (trial, weight), fit in zip(kept, fits, strict=True)
        )
        if all_rows and all_rows.reserved_share:
            average = restacked_on(
                Average(members), all_rows.reserved().through(labelled).part(0, 1)
            )
            final = {trial: m.weight for trial, m in zip(chosen, average.members, strict=True)}
            stacked = [(trial, final.get(trial, 0.0)) for trial, _ in stacked]
        else:
            average = summaries.calibrated(validator, chosen, Average(members))
        density = Density.of(validator.member(densest, density_fit))
        priors = None if configuration.priors is None else np.array(configuration.priors)
        model = Ensemble(
            schema,
            census.classes,
            bounds,
            replace(average, priors=priors),
            density,
            summaries.typicality(validator, densest, density),
            summaries.profiles(validator, schema, average.members, not configuration.guarded),
            History(
                summaries.search_results(stacked),
                tuple(fit.objectives for fit in fits),
                all(fit.converged for fit in fits),
                float(seen),
                float(weight_unit),
            ),
            far_cells,
        )
        model = with_baseline(model, sample, validator, chosen, factors)
    held_out = data.rows.weights[validator.all_held_out]
    truths = sum(weight * trial.truths for trial, weight in kept)
    return model, mean_log_loss(truths, held_out) if len(held_out) else np.nan
