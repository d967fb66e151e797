"""From settings and a table to a fitted clustering."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gmmclf.encoding.all_rows import AllRows
from gmmclf.encoding.folds import merge_copies
from gmmclf.encoding.limits import require_room
from gmmclf.encoding.schema import Schema
from gmmclf.engine import products
from gmmclf.engine.covariance import COVARIANCE_MODELS, CovarianceModel
from gmmclf.engine.covariance.eigenvalue import letters_of
from gmmclf.engine.device_rows import DeviceRows
from gmmclf.engine.em import Summarize, best_run, run_em
from gmmclf.engine.maximize import Prior, maximize
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.stand_ins import Coverage
from gmmclf.engine.statistics import Stats
from gmmclf.learning.clustering.best_fits import BestFits
from gmmclf.learning.clustering.factor_start import FactorStarts
from gmmclf.learning.clustering.race import SampleFit
from gmmclf.learning.clustering.restarts import restarts
from gmmclf.learning.clustering.sample import COSTLY_WORK, Sample, resolutions
from gmmclf.learning.clustering.search import ladder, result_row, run_on, search
from gmmclf.learning.clustering.settings import Settings
from gmmclf.learning.clustering.sketch import Sketch
from gmmclf.learning.clustering.ties import tie_floors, tied_in_a_cluster
from gmmclf.learning.progress import Workers
from gmmclf.model.clustering import Clustering, shares_and_scores
from gmmclf.scoring.rows import Rows

# Where all the smaller counts are cheap too, `n_init` stands for this many turns of starts.
_TURNS = 3
_SETTLING_STEPS = 20


def fit_clustering(
    settings: Settings,
    schema: Schema,
    rows: Rows,
    all_rows: AllRows | DeviceRows,
    n: float,
    share: float,
    sketch: Sketch | None,
    workers: Workers,
) -> Clustering:
    """Choose a model on `rows`, and fit it to `all_rows`.

    `rows` are that `share` of the table. Their weights sum to n, as those of `all_rows` do.
    A search's `sketch` sets the floors of the variances, which a far group then cannot raise.
    """
    diagonal = all(model.diagonal for model in settings.models)
    require_room(settings.counts[-1], len(schema.numeric), len(schema.level_columns), diagonal)
    if not settings.given.keys() >= {"weights", "means", "covariance"}:
        rows = merge_copies(rows)[0]
    sample = Sample.of(rows, schema.level_columns, settings.reg_covar)
    if rows.most_missing:
        groups = (sketch or Sketch.of(rows, settings.seed, steps=0)).guess(rows)
        sample = replace(sample, coverage=Coverage.of(rows, groups))
    fit = partial(_fit, settings, schema, all_rows, n, share, workers)
    if not sketch:
        return fit(sample)
    floor, ties = settings.reg_covar * sketch.fine_scales**2, tie_floors(sketch, rows)
    # The sketch cuts clusters into pieces, which may be narrower than a coarse column's step. So
    # a floor that is mostly resolution waits until a whole cluster shows that it is needed.
    is_sure = ties > 2 * resolutions(rows)
    # Past its column's variance, a floor would hide the clusters that the column does tell apart.
    spikes = np.minimum(sketch.spikes, sketch.scales**2)
    first = np.maximum(ties * is_sure, spikes)
    fitted = fit(sample.with_floors(floor, first))
    if (ties > first).any():
        needed = np.maximum(ties * tied_in_a_cluster(fitted.mixture, rows, sketch), first)
        if (needed > first).any():
            return fit(sample.with_floors(floor, needed))
    return fitted


def _fit(
    settings: Settings,
    schema: Schema,
    all_rows: AllRows | DeviceRows,
    n: float,
    share: float,
    workers: Workers,
    sample: Sample,
) -> Clustering:
    """Choose a model on the sample, and fit it to all rows under the sample's floors."""

    summarize: Summarize = (
        partial(products.summarize, all_rows.label_totals, sample.floor)
        if isinstance(all_rows, DeviceRows)
        else products.quickest_step(all_rows.total, sample.floor)
    )

    def summarize_all(mixture: Mixture, log_priors: np.ndarray) -> Stats:
        workers.bar.update()
        return summarize(mixture, log_priors)

    def finish(prior: Prior, starts: Iterable[Mixture]) -> Clustering:
        if settings.max_iter:
            runs = (
                run_em(summarize_all, s, prior, settings.max_iter, settings.tol) for s in starts
            )
            run = best_run(runs, summarize_all, prior)
            mixture, history, converged = run.mixture, run.history, run.converged
        else:
            mixture, history, converged = next(iter(starts)), np.empty(0), False
        return Clustering(schema, mixture, prior.model, sample.floor, n, history, converged, {})

    def finish_alone(own: Settings) -> tuple[Clustering, dict[str, Any]]:
        fitted = finish(sample.prior(own.models[0], own.counts[0]), _starts(own, sample, workers))
        scores = _summed_scores(all_rows, fitted.mixture) / n
        cell = (fitted.covariance_model, len(fitted.mixture.weights))
        return fitted, {**result_row(cell, scores, fitted.parameter_count, n), "found": True}

    if not settings.has_choice:
        fitted, row = finish_alone(settings)
        return _with_results(fitted, [row])

    leaderboard, cells = search(
        replace(settings, max_iter=settings.max_iter or 1), sample, n * share, workers
    )
    while order := leaderboard.best_first(cells):
        (model, count), mixture = order[0], leaderboard.mixtures[order[0]]
        fitted = finish(sample.prior_from(model, mixture), [_in_order(mixture, model)])
        # A fit to all rows of a longer table cannot be ranked among fits to its sample.
        outgrown = share < 1 and len(fitted.mixture.weights) == count
        if outgrown or leaderboard.add_if_sound(order[0], fitted.mixture):
            return _with_results(fitted, [leaderboard.row(cell) for cell in cells])
    # Every fit that was asked for collapses, so the fewest components are the least wrong.
    fewest = (replace(settings, counts=settings.counts[:1], models=(m,)) for m in settings.models)
    fits = [finish_alone(own) for own in fewest]
    fitted = min(fits, key=lambda fit: fit[1][settings.criterion])[0]
    return _with_results(fitted, [row for _, row in fits])


def _starts(settings: Settings, sample: Sample, workers: Workers) -> Iterable[Mixture]:
    """Find starts for one model and count. "auto" gives the best of a race with k-means in it."""
    (model,), (count,) = settings.models, settings.counts
    if settings.given or count == 1 or not settings.max_iter:
        return restarts(settings, model, count, sample)
    if settings.method != "auto":
        return _unraced_starts(settings, sample, [])
    raced = sample.thinned(settings.seed)
    if raced.step_work(count, model.diagonal) > COSTLY_WORK:
        factors, generator = FactorStarts(settings, raced), np.random.default_rng(settings.seed)
        rivals = [] if model.diagonal else factors.drawn(count, generator)
        return _unraced_starts(settings, sample, rivals)

    if raced.d and not np.any(raced.tie_floor):
        # The floors only let a cluster with one value in a column win. The final fit has none.
        ties = tie_floors(Sketch.of(raced.rows, settings.seed), raced.rows)
        raced = raced.with_floors(raced.floor, ties) if ties.any() else raced

    # With one covariance for all components there are fewer peaks, so that fit is a good start.
    helper = COVARIANCE_MODELS["EEI" if model.diagonal else "tied"]
    models = tuple(dict.fromkeys((helper, model)))
    best_fits, counts = (
        BestFits(replace(settings, models=models), raced, workers),
        ladder(settings, raced),
    )
    turns = _TURNS if len(counts) == count else 1
    for turn in range(settings.n_init * turns):
        for size in counts[:-1] if turn % turns == 0 else ():
            best_fits.ascend([model], size, turn // turns)
        best_fits.ascend(models if turn % turns == 0 else [model], count, turn)
    for each in models if turns == 1 else ():
        best_fits.exchange(each, count)
    best_fits.revisit(models, count)

    start = next(restarts(settings, model, count, raced))
    best = run_on(raced, model, start, settings.max_iter, settings.tol)
    if sound := best_fits.by_cell.get((model, count)):
        # A far handful of rows that k-means sets apart is there to see, and the user who named the
        # count may have counted it. A collapse that EM only drifts into is an accident.
        fit = SampleFit.of(raced, model, best)
        if not fit.bic(raced) < sound.bic(raced) or (
            fit.has_collapsed(raced) and not SampleFit.of(raced, model, start).has_collapsed(raced)
        ):
            best = sound.mixture
    if raced is not sample:
        best = run_on(sample, model, best, settings.max_iter, settings.tol)
    return [_in_order(best, model)]


def _unraced_starts(settings: Settings, sample: Sample, rivals: list[Stats]) -> Iterable[Mixture]:
    """Make the named method's starts.

    Where they have `rivals`, or a rank to choose, the best after some steps is the only start.
    """
    (model,), (count,) = settings.models, settings.counts
    starts: Iterable[Mixture] = restarts(settings, model, count, sample)
    if not rivals and (letters_of(model) or not sample.d):
        return starts
    steps = min(_SETTLING_STEPS, settings.max_iter)
    starts = (*starts, *(maximize(stats, sample.prior(model)) for stats in rivals))
    fits = (SampleFit.of(sample, model, run_on(sample, model, it, steps)) for it in starts)
    best = min(fits, key=lambda fit: (sample.flat_directions(model, fit.shares), fit.bic(sample)))
    return [best.mixture]


def _summed_scores(all_rows: AllRows | DeviceRows, mixture: Mixture) -> np.ndarray:
    if isinstance(all_rows, DeviceRows):
        return all_rows.summed_scores(mixture)
    return all_rows.total(partial(_block_scores, mixture))


def _block_scores(mixture: Mixture, rows: Rows) -> np.ndarray:
    return shares_and_scores(mixture, rows)[1]


def _in_order(mixture: Mixture, model: CovarianceModel) -> Mixture:
    """Sort components by their first column's mean, so that the start does not number them."""
    if not letters_of(model):
        return mixture
    return mixture.of_components(np.lexsort((-mixture.weights, *mixture.means.T[:1])))


def _with_results(fitted: Clustering, rows: list[dict[str, Any]]) -> Clustering:
    results = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    results["covariance_type"] = results["covariance_type"].astype(object)
    return replace(fitted, search_results=results)
