"""Rows that stand in for those of a model from `fit` or a file, which keeps none."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gmmclf.encoding.columns import Column
from gmmclf.encoding.sampling import Census
from gmmclf.encoding.schema import Schema
from gmmclf.encoding.tables import Block
from gmmclf.engine.generating import draw_rows
from gmmclf.model.clustering import Clustering
from gmmclf.model.ensemble import Ensemble
from gmmclf.model.population import BLANK, Histogram, histograms_by_column
from gmmclf.scoring.derived import Flag, PastLimit
from gmmclf.scoring.rows import Rows

# The codes in a histogram's bin are taken to have this share of it, if it has amounts too.
_SHARED_BIN = 0.25


def rows_for_classifier(
    model: Ensemble, size: int, generator: np.random.Generator
) -> tuple[Block, Census]:
    """Make up a sample of a classifier's rows, and count the rows that it stands for.

    The density draws the rows and the members label them, so that both are remembered.
    """
    history = model.history
    # The population has the classes' weights from before `class_weight`, which format 1 lacked.
    if model.population:
        weights = model.population.weights[:-1]
    else:
        weights = history.seen * history.weight_unit * model.density.groups.base_rate
    counts = np.ceil(history.seen * weights / weights.sum() - 1e-6)
    census = Census(model.classes, np.append(counts, 0), np.append(weights, 0))
    quotas = np.ceil(census.quotas(size)[:-1]).astype(int)
    drawn = np.repeat(np.arange(len(quotas)), quotas)
    cells = cells_of_classes(model, drawn, generator)

    average = replace(model.average, priors=quotas / quotas.sum())
    chances = average.probabilities(model.bounds(model.schema.encode(cells)))
    labels = generator.multinomial(1, chances / chances.sum(axis=1, keepdims=True)).argmax(axis=1)
    # Each class keeps its first row, so that chance cannot leave it with none.
    labels = np.where(np.diff(drawn, prepend=-1) > 0, drawn, labels)
    classes = pd.Categorical.from_codes(labels, pd.Index(model.classes, dtype=object))
    return Block(cells, classes, np.full(len(labels), weights.sum() / counts.sum())), census


def rows_for_clustering(
    model: Clustering, row_weight: float, most: int, generator: np.random.Generator
) -> tuple[Block, Census]:
    """Make up a sample of a clustering's rows, and count the rows that it stands for."""
    census = Census(np.empty(0), np.array([model.seen / row_weight]), np.array([model.seen]))
    count, weights = int(np.clip(census.rows[0], 1, most)), model.mixture.weights
    components = generator.choice(len(weights), count, p=weights)
    rows = draw_rows(model.mixture, components, model.schema.level_starts, generator)
    no_labels = pd.Categorical.from_codes(np.full(count, -1), [])
    return Block(_cells(model.schema, rows), no_labels, np.full(count, row_weight)), census


def like_made_up(schema: Schema, batch: Block) -> Block:
    """Write a batch's values as made-up rows have them, so that the two can be joined."""
    frame = pd.DataFrame(batch.cells)
    columns = {j: _rewritten(column, frame.iloc[:, j]) for j, column in enumerate(schema.columns)}
    return replace(batch, cells=pd.DataFrame(columns).set_axis(frame.index))


def with_spellings(schema: Schema, made_up_in: Schema | None) -> Schema:
    """Restore how the user spells numbers and dates, which made-up rows do not show."""
    pairs = zip(schema.columns, (made_up_in or schema).columns, strict=True)
    columns = tuple(
        replace(new, spelling=new.spelling or old.spelling, clock=new.clock or old.clock)
        for new, old in pairs
    )
    return replace(schema, columns=columns)


def _rewritten(column: Column, values: pd.Series) -> pd.Series:
    if column.kind == "level":
        codes = column.as_codes(values)
        known = np.array(column.levels, object)[codes.clip(0)]
        return pd.Series(np.where(codes < 0, values.astype(object), known), dtype="category")
    if column.kind == "unused" and values.dtype.kind != "m":
        # Beside the blanks of made-up rows, an identifier's integers would turn into amounts.
        kept = values.convert_dtypes() if values.dtype.kind in "iu" else values
        return kept.reset_index(drop=True)
    return column.decoded(column.as_numbers(values))


def cells_of_classes(
    model: Ensemble, labels: np.ndarray, generator: np.random.Generator
) -> pd.DataFrame:
    """Draw a row of each of these classes, which are in order."""
    mixture = model.density.mixture
    joint = mixture.weights[:, None] * mixture.table
    components = [
        generator.choice(len(joint), count, p=joint[:, label] / joint[:, label].sum())
        for label, count in zip(*np.unique(labels, return_counts=True), strict=True)
    ]
    starts = model.schema.level_starts
    rows = draw_rows(mixture, np.concatenate(components), starts, generator, mixture.tail_df)
    numbers = np.clip(model.density.encoder.invert(rows.numbers), *model.bounds.edges)
    cells = _cells(model.schema, replace(rows, numbers=numbers))
    for j, histogram in histograms_by_column(model.schema, model.population).items():
        for value, share in _silent_values(model, j, histogram).items():
            cell = model.schema.columns[j].decoded(np.array([value]))[0]
            cells[j] = cells[j].mask(generator.random(len(cells)) < share, cell)
    return cells


def _silent_values(model: Ensemble, j: int, histogram: Histogram) -> dict[float, float]:
    """Return the shares of a column's blanks and codes that are no evidence, and so not drawn."""
    schema, masses = model.schema, histogram.masses.sum(axis=0) / histogram.masses.sum()
    flag = schema.flags.get(schema.flag_position(j), Flag(j, blanks=False))
    shares = {} if flag.blanks or not masses[BLANK] else {np.nan: masses[BLANK]}
    if flag.codes and not flag.codes_tell:
        bins = np.searchsorted(histogram.cuts, flag.codes)
        low, high = np.searchsorted(histogram.cuts, model.bounds.edges[:, schema.numeric.index(j)])
        parts = np.where((low <= bins) & (bins <= high), _SHARED_BIN, 1) / np.bincount(bins)[bins]
        shares |= zip(flag.codes, masses[bins] * parts, strict=True)
    return shares


def _cells(schema: Schema, rows: Rows) -> pd.DataFrame:
    """Decode rows to the user's columns, with the codes and blanks that derived ones call for."""
    frame = schema.made_up(rows)
    for past, levels in schema.derived_levels(rows):
        for low, high, level in past.spans if isinstance(past, PastLimit) else ():
            frame.loc[levels == level, past.column] = min(low, high, key=abs)
    for flag, levels in schema.derived_levels(rows):
        if isinstance(flag, Flag):
            values = np.array([np.nan] * (1 + flag.blanks) + [*flag.codes])[levels]
            cells = schema.columns[flag.column].decoded(values)
            frame[flag.column] = frame[flag.column].mask(levels > 0, cells)
    return frame.astype(dict.fromkeys(schema.categorical, "category"))
