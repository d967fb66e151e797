"""A classifier's fit from end to end."""

from dataclasses import replace

import numpy as np

from gmmclf.encoding.all_rows import AllRows
from gmmclf.encoding.folds import deal_folds, merge_copies, repeats_by_nature, split_repeats
from gmmclf.encoding.sampling import Census
from gmmclf.encoding.schema import Schema, infer_schema
from gmmclf.encoding.tables import Block, Table
from gmmclf.learning import summaries
from gmmclf.learning.configuration import Configuration
from gmmclf.learning.cross_validation import CrossValidator
from gmmclf.learning.final_fit import fit_finally
from gmmclf.learning.learners import LEARNERS
from gmmclf.learning.progress import Workers, progress_bar
from gmmclf.learning.search import Search
from gmmclf.learning.stacking import stack
from gmmclf.learning.training_set import SearchRows
from gmmclf.model.average import Average
from gmmclf.model.density import Density
from gmmclf.model.ensemble import Ensemble, History

_FEWEST_ROWS_FOR_THREE_FOLDS = 1_500
# Below this many cells a fit is mostly Python, and threads only queue for its lock.
_FEWEST_THREADED_CELLS = 8_000


def fit_classifier(
    configuration: Configuration, sample: Block, census: Census, table: Table | None = None
) -> Ensemble:
    """Search on the sample. If it is only part of a `table`, finish on all of that."""
    is_part = len(sample) < census.rows.sum()
    schema, data, folds = _prepare(configuration, sample, census.classes, is_part)
    seen = census.rows.sum() if is_part else data.rows.weights.sum()
    weight_unit = census.weights.sum() / seen
    all_rows = AllRows.of(table, schema, census.classes, weight_unit) if is_part and table else None

    cells = data.rows.numbers.size + data.rows.levels.size
    with progress_bar(configuration.verbose) as bar:
        workers = Workers(configuration.threads if cells >= _FEWEST_THREADED_CELLS else 1, bar)
        validator = CrossValidator(data, folds, configuration.calibrate, workers)
        search = Search(configuration, validator)
        for name in configuration.learners:
            LEARNERS[name].search(search)

        weights = stack(search)
        kept = [i for i in np.argsort(-weights.round(6), kind="stable") if weights[i]]
        chosen = [search.trials[i] for i in kept]
        described = [trial for trial in search.trials if not np.isnan(trial.log_density)] or chosen
        densest = max(described, key=lambda trial: round(trial.log_density, 6))

        *fits, density_fit = fit_finally(validator, [*chosen, densest], all_rows)
        members = tuple(
            replace(validator.member(trial, fit), weight=weight)
            for trial, fit, weight in zip(chosen, fits, weights[kept], strict=True)
        )
        average = summaries.calibrated(validator, chosen, Average(members))
        density = Density.of(validator.member(densest, density_fit))
        priors = None if configuration.priors is None else np.array(configuration.priors)
        return Ensemble(
            schema,
            census.classes,
            replace(average, priors=priors),
            density,
            summaries.typicality(validator, densest, density),
            summaries.profiles(validator, schema, members),
            History(
                summaries.search_results(search.trials, weights),
                tuple(fit.objectives for fit in fits),
                all(fit.converged for fit in fits),
                float(seen),
                float(weight_unit),
            ),
        )


def _prepare(
    configuration: Configuration, sample: Block, classes: np.ndarray, is_part: bool
) -> tuple[Schema, SearchRows, np.ndarray]:
    schema = infer_schema(sample.cells, configuration.column_names, configuration.categorical)
    rows, originals = merge_copies(sample.rows(schema, classes))
    fold_count = 3 if len(rows) >= _FEWEST_ROWS_FOR_THREE_FOLDS else 5
    natural = repeats_by_nature(rows)
    if is_part:
        rows = replace(rows, weights=rows.weights * len(sample) / rows.weights.sum())
    # Copies and large weights add no knowledge, and small weights take none away.
    if rows.weights.mean() < 1 or not (natural or configuration.em.thorough):
        rows = replace(rows, weights=rows.weights / rows.weights.mean())
    if natural and sample.groups is None:
        rows = split_repeats(rows, fold_count)
    groups = None if sample.groups is None else sample.groups[originals]
    folds = deal_folds(rows, fold_count, configuration.seed, groups)
    schema = schema.flagging(rows)
    return schema, SearchRows(schema.with_flags(rows), len(classes), schema.level_columns), folds
