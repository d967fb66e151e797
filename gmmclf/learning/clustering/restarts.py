"""Starts as scikit-learn makes them: by one named method, or from the user's own values."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gmmclf.engine.covariance import DIAG, FULL, CovarianceModel
from gmmclf.engine.maximize import maximize
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.starts import SEED_TRIALS, choose_seeds, cluster, filled
from gmmclf.engine.statistics import Stats
from gmmclf.learning.clustering.sample import Sample
from gmmclf.learning.clustering.settings import Settings
from gmmclf.scoring.arrays import normalised
from gmmclf.scoring.rows import Rows

_LLOYD_STEPS = 50


def restarts(
    settings: Settings, model: CovarianceModel, count: int, sample: Sample
) -> Iterator[Mixture]:
    """Make `n_init` starts, or one if they could not differ."""
    generator, given = np.random.default_rng(settings.seed), settings.given
    prior = sample.prior(model)
    if given.keys() >= {"weights", "means", "covariance"}:
        overall = np.tile(sample.level_shares, (count, 1))
        yield Mixture(**{"level_shares": overall, "table": np.empty((count, 0)), **given})
        return
    for _ in range(1 if "means" in given or count == 1 else settings.n_init):
        if "means" in given:
            seeds = Rows.of(given["means"], np.full((count, sample.rows.levels.shape[1]), -1))
            stats = cluster(sample.rows, seeds, 0, prior, 0, sample.scales)
        else:
            stats = first_stats(settings.method, count, sample, model.diagonal, generator)
        if given and len(stats.mass) < count:  # a given mean with no row near it
            stats = _randomly_shared(count, sample, model.diagonal, generator)
        yield replace(maximize(stats, prior), **given)


def first_stats(
    method: str, count: int, sample: Sample, diagonal: bool, generator: np.random.Generator
) -> Stats:
    """Summarise up to `count` starting clusters. Here the method "auto" is k-means."""
    rows, distinct = sample.rows, min(count, len(sample.rows))
    if method == "random":
        return _randomly_shared(distinct, sample, diagonal, generator)
    if method == "random_from_data":
        odds = rows.weights / rows.weights.sum()
        seeds = filled(rows)[generator.choice(len(rows), distinct, replace=False, p=odds)]
    else:
        seeds = choose_seeds(rows, generator.random((count, SEED_TRIALS)), sample.scales)
    steps = _LLOYD_STEPS if method in ("auto", "kmeans") else 0
    stats = cluster(rows, seeds, 0, sample.prior(DIAG if diagonal else FULL), steps, sample.scales)
    return stats.about(stats.means)


def _randomly_shared(
    count: int, sample: Sample, diagonal: bool, generator: np.random.Generator
) -> Stats:
    """Summarise the rows under responsibilities that lean in random directions.

    Drawn row by row they would give every component the same moments, a saddle that EM stalls on.
    """
    rows = filled(sample.rows)
    standard = (rows.numbers - rows.numbers.mean(axis=0)) / sample.scales
    leanings = generator.standard_normal((count, sample.d)) @ standard.T / np.sqrt(max(sample.d, 1))
    by_level = generator.standard_normal((count, len(sample.level_columns) + 1))
    leanings += by_level[:, rows.levels].sum(axis=2)
    return sample.stats(normalised(np.clip(leanings, -5, 5)), diagonal)
