"""From a table and its sample to the rows that a fit learns from."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gmmclf.encoding.all_levels import with_all_levels
from gmmclf.encoding.all_rows import AllRows
from gmmclf.encoding.bounds import fit_bounds
from gmmclf.encoding.bulk import find_bulk
from gmmclf.encoding.deriving import with_derived
from gmmclf.encoding.folds import Folded, fold
from gmmclf.encoding.sampling import Census
from gmmclf.encoding.schema import Schema, infer_schema
from gmmclf.encoding.tables import Block, Table
from gmmclf.learning.configuration import Configuration
from gmmclf.learning.training_set import SearchRows
from gmmclf.learning.whole_table import class_weighted, reserved_share
from gmmclf.scoring.encoders import Bounds
from gmmclf.scoring.rows import labelled


@dataclass(frozen=True, eq=False)
class Prepared:
    schema: Schema
    bounds: Bounds
    data: SearchRows
    folds: np.ndarray
    all_rows: AllRows | None  # if the sample is only part of a table
    class_weights: np.ndarray  # (C + 1,) the last is for unlabelled rows
    seen: float  # the cases that the whole table is worth
    weight_unit: float  # the user's weight for one case


def prepare(
    configuration: Configuration, sample: Block, census: Census, table: Table | None
) -> Prepared:
    """Merge and fold the sample's rows, add derived columns to the schema, and bound the cells."""
    schema = infer_schema(sample.cells, configuration.column_names, configuration.categorical)
    class_weights = np.append(configuration.class_weights or np.ones(len(census.classes)), 1)
    given = class_weighted(class_weights, sample.rows(schema, census.classes))
    folded = fold(given, sample.groups, configuration.seed)
    schema, bounds = _with_bounds(configuration, schema, folded)
    rows = bounds(schema.with_derived(folded.rows))
    if configuration.em.thorough:  # a likelihood takes weights as counts
        rows = replace(
            rows, weights=rows.weights * max(given.weights.sum() / rows.weights.sum(), 1)
        )

    # The whole table is worth as many cases, row for row, as its sample.
    seen = float(rows.weights.sum() * census.rows.sum() / len(sample))
    weight_unit, all_rows = float(census.weights @ class_weights / seen), None
    if table and len(sample) < census.rows.sum():
        schema, rows = with_all_levels(table, schema, rows)
        independent = sample.groups is None and folded.cases.sum() > 0.95 * len(labelled(given))
        # Where the likelihood is the aim, every row must count toward it.
        may_reserve = independent and configuration.calibrate and not configuration.em.thorough
        all_rows = replace(
            AllRows.of(table, schema, census.classes, weight_unit),
            encoders=(bounds, partial(class_weighted, class_weights)),
            reserved_share=reserved_share(census.rows[:-1], len(sample), may_reserve),
        )
    directions = tuple(configuration.directions.get(j, 0) for j in schema.numeric)
    data = SearchRows(rows, folded.cases, len(census.classes), schema.level_columns, directions)
    return Prepared(schema, bounds, data, folded.folds, all_rows, class_weights, seen, weight_unit)


def _with_bounds(
    configuration: Configuration, schema: Schema, folded: Folded
) -> tuple[Schema, Bounds]:
    """The schema with its derived columns, and the bounds on its numbers."""
    cases, monotone = replace(folded.rows, weights=folded.cases), configuration.directions
    if levels := [schema.columns[j].name for j in monotone if j in schema.categorical]:
        raise ValueError(
            f"monotonic_cst needs columns of numbers or dates; these have levels: {levels}."
        )
    if not configuration.guarded:
        return with_derived(schema, labelled(cases), None), Bounds.none(len(schema.numeric))
    bulks = [find_bulk(column, cases) for column in cases.numbers.T]
    schema = with_derived(schema, labelled(cases), bulks, monotone)
    return schema, fit_bounds(schema, bulks, cases, monotone)
