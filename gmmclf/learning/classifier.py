"""A classifier's fit from end to end."""

from dataclasses import replace
from functools import partial

import numpy as np

from gmmclf.encoding.all_rows import AllRows
from gmmclf.encoding.sampling import Census
from gmmclf.encoding.schema import Schema
from gmmclf.encoding.tables import Block, Table
from gmmclf.learning import summaries
from gmmclf.learning.calibration import Free, Scored, calibrate
from gmmclf.learning.configuration import Configuration
from gmmclf.learning.cross_validation import CrossValidator
from gmmclf.learning.families import Suspects, find_families, fit_familiarity
from gmmclf.learning.final_fit import fit_finally
from gmmclf.learning.learner import Fit, Trial
from gmmclf.learning.panels import Panel
from gmmclf.learning.population import with_population
from gmmclf.learning.preparation import Prepared, prepare
from gmmclf.learning.progress import Workers, progress_bar
from gmmclf.learning.rehearsal import rehearsed
from gmmclf.learning.stacking import stack, worth_keeping
from gmmclf.learning.standings import HeldOutRows, group_counts, held_out_scores
from gmmclf.learning.trust import with_trust
from gmmclf.learning.views import searched
from gmmclf.model.average import Average
from gmmclf.model.density import Density
from gmmclf.model.ensemble import Ensemble, History
from gmmclf.model.set_aside import SetAside
from gmmclf.model.unusual import stray_cells
from gmmclf.scoring.gates import Familiarity
from gmmclf.scoring.rows import labelled

_FEWEST_THREADED_CELLS = 8_000
_LONG_TABLE_ROWS = 100_000


def fit_classifier(
    configuration: Configuration, sample: Block, census: Census, table: Table | None = None
) -> tuple[Ensemble, float]:
    """Search on the sample. If it is only part of a `table`, finish on all of that.

    Gives the model, and its log loss on rows held out at random, or NaN if there were none.
    """
    prepared = prepare(configuration, sample, census, table)
    schema, bounds, rows = prepared.schema, prepared.bounds, prepared.data.rows
    is_small = rows.numbers.size + rows.levels.size < _FEWEST_THREADED_CELLS
    with progress_bar(configuration.verbose, configuration.sizes) as bar:
        workers = Workers(configuration.threads, bar, is_small)
        is_long = census.rows.sum() > _LONG_TABLE_ROWS
        panels, familiarity = _choose(configuration, prepared, workers, is_long)
        all_rows, last = prepared.all_rows, panels[-1]
        if all_rows and last.validator.is_apart:  # relatives would flatter it on reserved rows
            all_rows = replace(all_rows, reserved_share=0.0)
        trials = [trial for panel in panels for trial in panel.weights]
        finish = partial(fit_finally, all_rows=all_rows, checked=configuration.guarded)
        fits = finish(last.validator, [*last.chosen, last.densest])
        average, held_out = _calibrated(_average(last, fits, trials), schema, last, all_rows)
        density = Density.of(last.validator.member(last.densest, fits[last.densest]))
        priors = None if configuration.priors is None else np.array(configuration.priors)
        average, stood = replace(average, priors=priors), None
        if held_out:  # with two panels they are the cautious one's, so sets hold for strangers
            labels = sample.codes(census.classes)
            most = group_counts(sample.groups, labels, sample.weights, len(census.classes))
            stood = held_out.standings(average, most)
        if familiarity:
            fits |= finish(panels[0].validator, panels[0].chosen)
            average = _beside(_average(panels[0], fits, trials), average, familiarity)
        runs = [fits[trials[member.recipe.trial]] for member in average.members]
        strays = partial(SetAside.of, schema, partial(stray_cells, schema, bounds))
        model = Ensemble(
            schema,
            census.classes,
            bounds,
            average,
            density,
            summaries.typicality(last.validator, last.densest, density),
            summaries.profiles(last.validator, schema, average.members, not configuration.guarded),
            History(
                summaries.search_results(trials, average.members),
                tuple(run.objectives for run in runs),
                all(run.converged for run in runs),
                prepared.seen,
                prepared.weight_unit,
            ),
            SetAside.joined(table.map(strays) if table and configuration.guarded else []),
            standings=stood,
        )
        return with_population(model, sample, last, prepared), panels[0].log_loss


def _choose(
    configuration: Configuration, prepared: Prepared, workers: Workers, is_long: bool
) -> tuple[list[Panel], Familiarity | None]:
    """Choose one panel of members; or a sharp and a cautious one, and the gate between them."""
    validator = CrossValidator(prepared.data, prepared.folds, configuration.calibrate, workers)
    is_judged = configuration.calibrate and not configuration.em.thorough and validator.held_out
    suspects = None
    if is_judged and prepared.may_have_families:
        suspects = workers.meanwhile(partial(Suspects.of, validator, prepared.positions))
    search, most = searched(configuration, validator), configuration.max_members
    sharp = Panel(validator, stack(search, is_long, most))
    if not (suspects and (families := find_families(sharp, suspects()))):
        return [sharp], None
    apart = families.apart
    cautious = searched(configuration, apart)
    # Weights that change with a row's values would break a monotonic order.
    if most == 1 or configuration.directions:
        return [Panel(apart, stack(cautious, is_long, most))], None
    fewer = -(-most // 3)  # cautious members are simple, and gain less from being averaged
    panels = [
        Panel(validator, stack(search, is_long, most - fewer)),
        Panel(apart, stack(cautious, is_long, fewer)),
    ]
    return panels, fit_familiarity(families, *panels)


def _average(panel: Panel, fits: dict[Trial, Fit], trials: list[Trial]) -> Average:
    """Make members of a panel's final fits. `trials` are in the order of `search_results_`."""
    members = []
    for trial in panel.chosen:
        member, weight = panel.validator.member(trial, fits[trial]), panel.weights[trial]
        recipe = replace(member.recipe, trial=trials.index(trial))
        temperature = max(trial.final_temperature, fits[trial].least_temperature)
        members.append(replace(member, weight=weight, temperature=temperature, recipe=recipe))
    return Average(tuple(members))


def _beside(sharp: Average, cautious: Average, familiarity: Familiarity) -> Average:
    """Join the two panels' members. Neither panel's last calibration would suit their mix.

    What the cautious ones' mean needed of softening goes into their own temperatures.
    """
    softening = max(float(np.exp(np.log(cautious.temperature).mean())), 1.0)
    softened = tuple(replace(m, temperature=m.temperature * softening) for m in cautious.members)
    members = tuple(replace(m, weight=m.weight / 2) for m in sharp.members + softened)
    if trust := cautious.trust:
        trust = replace(
            trust, log_weights=np.pad(trust.log_weights, ((len(sharp.members), 0), (0, 0)))
        )
    return Average(members, priors=cautious.priors, trust=trust, familiarity=familiarity)


def _calibrated(
    average: Average, schema: Schema, panel: Panel, all_rows: AllRows | None
) -> tuple[Average, HeldOutRows | None]:
    """Calibrate an average. Also give held-out rows with their scores."""
    if not (all_rows and all_rows.reserved_share):
        return rehearsed(average, schema, panel), held_out_scores(panel)
    rows = all_rows.reserved().through(labelled).part(0, 1)
    average = calibrate(average, scored := Scored.of(average, rows, Free.MEMBERS), Free.MEMBERS)
    # Some kinds of member gain far more from the further rows, and leave the others idle.
    kept = worth_keeping(average)
    scored = replace(scored, scores=tuple(scored.scores[i] for i in kept), gates=scored.gates[kept])
    members, total = (average.members[i] for i in kept), average.weights[kept].sum()
    average = Average(tuple(replace(it, weight=it.weight / total) for it in members))
    average = calibrate(average, scored, Free.MEAN)
    average = with_trust(average, panel.sturdy[kept], schema, [(average, rows)])
    return average, HeldOutRows(rows, scored, np.ones(len(rows)))
