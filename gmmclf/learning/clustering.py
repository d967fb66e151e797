"""Fitting a mixture without labels: the mathematics of `GaussianMixture`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from gmmclf.encoding.folds import merge_copies
from gmmclf.encoding.limits import require_room
from gmmclf.engine.covariance import CovarianceModel
from gmmclf.engine.covariance.regularisation import CovariancePrior
from gmmclf.engine.em import Run, Summarize, best_run, expect, flat_directions, run_em
from gmmclf.engine.maximize import Prior, maximize
from gmmclf.engine.mixture import Mixture, information_criteria, normalised
from gmmclf.engine.passes import summarize
from gmmclf.engine.rows import Rows, column_moments
from gmmclf.engine.starts import SEED_TRIALS, choose_seeds, cluster, filled
from gmmclf.engine.statistics import Stats
from gmmclf.engine.stepwise import step
from gmmclf.model.clustering import Clustering

START_METHODS = ("kmeans", "k-means++", "random", "random_from_data")
_LLOYD_STEPS = 50
_SPARE_TRIES = 3


@dataclass(frozen=True, eq=False)
class Settings:
    counts: tuple[int, ...]
    model: CovarianceModel
    reg_covar: float
    method: str
    given: dict[str, Any]  # starting values, by the name of `Mixture`'s field
    criterion: str
    n_init: int
    max_iter: int
    tol: float
    seed: int


def fit_clustering(
    settings: Settings, sample: Rows, summarize_all: Summarize, weight: float, count: float
) -> Clustering:
    """Starts come from the sample. EM runs on all `count` rows, which have that `weight` in all."""
    n = max(weight, count)  # small weights do not make a small sample
    d = sample.numbers.shape[1]
    require_room(max(settings.counts), d, 0, settings.model.diagonal)
    if not settings.given.keys() >= {"weights", "means", "covariance"}:
        sample = merge_copies(sample)[0]
    variances = column_moments(sample)[1]
    # A constant column has no scale of its own, and its variance is only rounding.
    constant = np.fmax.reduce(sample.numbers) == np.fmin.reduce(sample.numbers)
    variances = np.where(constant | (variances == 0), 1.0, variances)
    prior = Prior(settings.model, CovariancePrior(settings.reg_covar * variances))

    def fit(size: int, seed: int) -> Run:
        starts = _starts(replace(settings, seed=seed), size, sample, prior, np.sqrt(variances))
        fits = (run_em(summarize_all, s, prior, settings.max_iter, settings.tol) for s in starts)
        return best_run(fits, summarize_all, prior)

    runs = [fit(size, settings.seed) for size in settings.counts]
    # A collapsed fit would win any comparison of sizes, so it gets more tries at a sound one.
    least = min(flat_directions(run.stats, prior) for run in runs)
    for (i, size), attempt in product(enumerate(settings.counts), range(1, _SPARE_TRIES + 1)):
        if flat_directions(runs[i].stats, prior) > least:
            runs[i] = best_run([runs[i], fit(size, settings.seed + attempt)], summarize_all, prior)
    results = {"n_components": np.array([len(run.mixture.weights) for run in runs])}
    best = runs[0]
    if len(runs) > 1:
        criteria = [
            information_criteria(
                n / weight * _log_likelihood(summarize_all, run.mixture),
                run.mixture.parameter_count(settings.model, prior.level_columns),
                n,
            )
            for run in runs
        ]
        results |= {name: np.array([own[name] for own in criteria]) for name in criteria[0]}
        best = runs[results[settings.criterion].argmin()]
    return Clustering(
        best.mixture,
        settings.model,
        prior.covariance.floor,
        float(weight),
        best.history,
        best.converged,
        results,
    )


def update_clustering(model: Clustering, rows: Rows, threads: int) -> Clustering:
    """One step of stepwise EM."""
    prior = Prior(model.covariance_model, CovariancePrior(model.floor))
    stats, objective = expect(partial(summarize, rows, threads=threads), model.mixture, prior)
    one_group = np.zeros(len(model.mixture.weights), int)
    return replace(
        model,
        mixture=step(model.mixture, model.seen, stats, prior, one_group),
        seen=model.seen + rows.weights.sum(),
        history=np.array([objective]),
        converged=False,
    )


def _log_likelihood(summarize_all: Summarize, mixture: Mixture) -> float:
    return summarize_all(mixture, np.log(mixture.weights)[None]).log_likelihood


def _starts(
    settings: Settings, count: int, rows: Rows, prior: Prior, scales: np.ndarray
) -> Iterator[Mixture]:
    generator = np.random.default_rng(settings.seed)
    given = settings.given
    empty = np.empty((count, 0))
    if len(given) == 3:
        yield Mixture(given["weights"], given["means"], given["covariance"], empty, empty)
        return
    for _ in range(1 if "means" in given or count == 1 else settings.n_init):
        if "means" in given:
            stats = cluster(rows, Rows.of(given["means"]), 0, prior, 0, scales)
        else:
            stats = _first_stats(settings.method, count, rows, prior, scales, generator)
        if given and len(stats.mass) < count:  # a given mean with no row near it
            stats = _randomly_shared(count, rows, prior, scales, generator)
        yield replace(maximize(stats, prior), **given)


def _first_stats(
    method: str,
    count: int,
    rows: Rows,
    prior: Prior,
    scales: np.ndarray,
    generator: np.random.Generator,
) -> Stats:
    distinct = min(count, len(rows))
    if method == "random":
        return _randomly_shared(distinct, rows, prior, scales, generator)
    if method == "random_from_data":
        odds = rows.weights / rows.weights.sum()
        seeds = filled(rows)[generator.choice(len(rows), distinct, replace=False, p=odds)]
    else:
        seeds = choose_seeds(rows, generator.random((count, SEED_TRIALS)), scales)
    return cluster(rows, seeds, 0, prior, _LLOYD_STEPS if method == "kmeans" else 0, scales)


def _randomly_shared(
    count: int, rows: Rows, prior: Prior, scales: np.ndarray, generator: np.random.Generator
) -> Stats:
    """Statistics under responsibilities that lean in random directions.

    Drawn row by row they would give every component the same moments, a saddle that EM stalls on.
    """
    complete = filled(rows)
    standard = (complete.numbers - complete.numbers.mean(axis=0)) / scales
    leanings = generator.standard_normal((count, len(scales))) @ standard.T / np.sqrt(len(scales))
    shares, seed = normalised(np.clip(leanings, -5, 5)), complete[:1]
    parts = [
        cluster(replace(rows, weights=rows.weights * own), seed, 0, prior, 0, scales)
        for own in shares
    ]
    names = ("class_mass", "centres", "first", "second", "level_mass")
    sums = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    return Stats(**sums, log_likelihood=0.0)
