"""Counting the training population for `drift`, in a fit and along a stream."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gmmclf.encoding.schema import Schema
from gmmclf.encoding.tables import Block, MemoryTable
from gmmclf.learning.class_densities import with_class_densities
from gmmclf.learning.panels import Panel
from gmmclf.learning.preparation import Prepared
from gmmclf.model.drift import answer_masses, column_masses
from gmmclf.model.ensemble import Ensemble
from gmmclf.model.grouping import Grouping, with_unmeasured
from gmmclf.model.population import (
    ABOVE,
    SCORED_ROWS,
    Histogram,
    Population,
    histograms_by_column,
    is_special_code,
    score_masses,
    underived,
    used_columns,
)
from gmmclf.scoring.rows import Rows
from gmmclf.weights import effective_counts

_BINS = 10
_FEWEST_BIN_ROWS = 5


def with_population(model: Ensemble, sample: Block, panel: Panel, prepared: Prepared) -> Ensemble:
    """Count the population. `sample` has the user's weights, and `panel` the held-out scores."""
    schema, size = model.schema, len(model.classes) + 1
    rows = sample.rows(underived(schema), model.classes)
    far = dict(zip(schema.numeric, model.bounds.strays(rows).T, strict=True))
    histograms = tuple(
        _of_numbers(schema, j, rows, far[j], size)
        if j in far
        else _of_levels(schema, j, rows, size)
        for j in used_columns(schema)
    )
    weights, searched = _class_sizes(rows, size)[0], panel.validator.data
    # A table of counts is worth more cases than it has rows, and one of copies or families fewer.
    each, labels = searched.rows.weights / searched.cases, searched.rows.labels % size
    cases = effective_counts(each, labels, size, searched.cases)
    # The search allows for the root of the families' design effect, and a histogram needs it all.
    cases *= searched.cases.sum() / prepared.data.cases.sum()

    own, atypical = _answer_shares(model, histograms, rows)
    scores = np.array([_held_out_scores(model, panel, own, prepared.class_weights), own])
    scores /= scores.sum(axis=1, keepdims=True)
    population = Population(histograms, weights, cases, scores, atypical)
    population = _with_likeness(population, model, sample, rows)
    return replace(with_class_densities(model, panel), population=population)


def _with_likeness(
    population: Population, model: Ensemble, sample: Block, rows: Rows
) -> Population:
    """Add how alike the rows of a group are, if the sample has groups to measure that on."""
    if sample.groups is None:
        return population
    grouping = Grouping.of(MemoryTable(sample))
    counted = population.histograms, rows, grouping.batches(sample), grouping.batch_count
    masses = [*column_masses(model.schema, *counted), *answer_masses(model, *counted)]
    likeness = np.array([grouping.likeness(it) for it in masses])
    if np.isnan(likeness).all():
        return population
    return replace(population, group_size=grouping.size, likeness=with_unmeasured(likeness))


def followed(before: Ensemble, after: Ensemble, batch: Block) -> Ensemble:
    """Give `after` the population of `before` and one more batch, which `before` has not seen.

    If `after` is a new fit, its own population serves only where the old one has nothing to say.
    """
    old, fresh = before.population, after.population
    if old is None or fresh is None:
        return replace(after, population=None)
    schema, size = before.schema, len(after.classes) + 1
    places = [*pd.Index(after.classes, dtype=object).get_indexer(before.classes), -1]

    def widened(values: np.ndarray) -> np.ndarray:
        wide = np.zeros((size, *values.shape[1:]))
        wide[places] = values
        return wide

    rows = batch.rows(underived(schema), after.classes)
    histograms = histograms_by_column(after.schema, fresh)
    for j, histogram in histograms_by_column(schema, old).items():
        was, now = schema.columns[j], after.schema.columns[j]
        if (was.kind, was.levels) == (now.kind, now.levels):
            histogram = replace(histogram, masses=widened(histogram.masses))
            added = histogram.counted(histogram.bins(schema, j, rows), rows)
            histograms[j] = replace(histogram, masses=histogram.masses + added)

    sizes = np.array([(widened(old.weights), widened(old.cases)), _class_sizes(rows, size)])
    weights = sizes[:, 0].sum(axis=0)
    counts, both = np.maximum(sizes[:, 1], 1).ravel(), np.tile(np.arange(size), 2)
    cases = effective_counts(sizes[:, 0].ravel() / counts, both, size, counts)

    part = rows.weights.sum() / weights.sum()
    own, atypical = _answer_shares(before, old.histograms, rows)
    scores = fresh.scores
    if len(before.classes) == len(after.classes):
        scores = (1 - part) * old.scores + part * own
        if fresh is not old:
            scores[1] = fresh.scores[1]
    atypical = (1 - part) * old.atypical + part * atypical
    population = Population(tuple(histograms.values()), weights, cases, scores, float(atypical))
    if used_columns(schema) == used_columns(after.schema):
        population = replace(population, group_size=old.group_size, likeness=old.likeness)
    return replace(after, population=population)


def _answer_shares(
    model: Ensemble, histograms: tuple[Histogram, ...], rows: Rows
) -> tuple[np.ndarray, float]:
    """Return the score's histogram and the share of atypical rows, from some of the rows."""
    some = rows[np.random.default_rng(0).permutation(len(rows))[:SCORED_ROWS]]
    (scores,), (atypical,) = answer_masses(model, histograms, some, np.zeros(len(some), int), 1)
    return scores / scores.sum(), float(atypical[1] / atypical.sum())


def _of_numbers(schema: Schema, j: int, rows: Rows, far: np.ndarray, size: int) -> Histogram:
    values = schema.source(rows, j)
    is_code, is_usual = is_special_code(schema, j, values), ~np.isnan(values) & ~far
    cuts = quantile_cuts(values[is_usual | is_code], rows.weights[is_usual | is_code])
    histogram = Histogram(cuts, _span(values[is_usual & ~is_code]), np.empty((size, len(cuts) + 4)))
    return replace(histogram, masses=histogram.counted(histogram.bins(schema, j, rows), rows))


def quantile_cuts(values: np.ndarray, weights: np.ndarray, bins: int = _BINS) -> np.ndarray:
    """Cut midway between distinct values, so that tied values share a bin and no cut is a cell.

    A common value, such as 0, counts as no more than one bin, which leaves the rest to the others.
    """
    distinct, inverse = np.unique(values, return_inverse=True)
    if len(distinct) < 2:
        return np.empty(0)
    masses = np.bincount(inverse, weights)
    heaviest = np.append(0, np.sort(masses)[::-1][: bins - 1])
    shares_of_rest = (masses.sum() - heaviest.cumsum()) / (bins - np.arange(len(heaviest)))
    bin_mass = max(shares_of_rest.min(), _FEWEST_BIN_ROWS * weights.mean())
    below = np.minimum(masses, bin_mass).cumsum()
    count = max(int(np.ceil(below[-1] / bin_mass - 1e-6)), 2)
    gaps = np.unique([np.abs(below[:-1] / below[-1] - k / count).argmin() for k in range(1, count)])
    return distinct[gaps] / 2 + distinct[gaps + 1] / 2


def _span(values: np.ndarray) -> np.ndarray:
    """Return the range, rounded outward, because an extreme cell could identify a person.

    It reaches half the usual gap between values further, so a slight error in one stays inside.
    """
    halves = np.unique(values if len(values) else 0.0) / 2
    margin = float(np.median(np.diff(halves))) if len(halves) > 1 else 0.0
    low, high = np.nan_to_num([2 * float(halves[0]) - margin, 2 * float(halves[-1]) + margin])
    step = 10 ** (np.floor(np.log10(max(high / 2 - low / 2, abs(high) * 1e-12, 1e-300))) - 1)
    with np.errstate(over="ignore"):
        rounded = min(np.floor(low / step) * step, low), max(np.ceil(high / step) * step, high)
    return np.nan_to_num(rounded)


def _of_levels(schema: Schema, j: int, rows: Rows, size: int) -> Histogram:
    count = len(schema.columns[j].levels)
    histogram = Histogram(np.empty(0), np.empty(0), np.empty((size, count + 3)))
    bins = histogram.bins(schema, j, rows)
    sizes = np.bincount(bins, minlength=count + 3)
    # The only row of its level would be new to a model of the other rows, so such rows show how
    # many new levels to expect (Good, 1953). Not so if the levels came from more rows than these.
    if sizes[:count].all():
        bins[(bins < count) & (sizes[bins] == 1)] = ABOVE % len(sizes)
    return replace(histogram, masses=histogram.counted(bins, rows))


def _held_out_scores(
    model: Ensemble,
    panel: Panel,
    own: np.ndarray,
    class_weights: np.ndarray,
) -> np.ndarray:
    """Return the histogram of held-out scores, which trials determine only for two classes."""
    if len(model.classes) != 2:
        return model.average.base_rate if np.ptp(class_weights) == 0 else own
    validator = panel.validator
    if not len(validator.all_held_out):
        return own
    rows, truths = validator.data.rows, panel.truths
    labels, weights = rows.labels[validator.all_held_out], rows.weights[validator.all_held_out]
    return score_masses(
        np.where(labels == [[0], [1]], truths, 1 - truths), weights / class_weights[labels]
    )


def _class_sizes(rows: Rows, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each class's weight, and the number of equal weights that it is worth."""
    labels = rows.labels % size
    return np.bincount(labels, rows.weights, size), effective_counts(rows.weights, labels, size)
