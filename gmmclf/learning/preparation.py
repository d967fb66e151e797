"""From a sample of a table to the rows that are searched."""

from dataclasses import dataclass, replace

import numpy as np

from gmmclf.encoding.bounds import Bounds, fit_bounds
from gmmclf.encoding.bulk import find_bulk
from gmmclf.encoding.deriving import with_derived
from gmmclf.encoding.folds import fold
from gmmclf.encoding.schema import Schema
from gmmclf.encoding.tables import Block
from gmmclf.engine.rows import labelled
from gmmclf.learning.configuration import Configuration
from gmmclf.learning.training_set import SearchRows


@dataclass(frozen=True, eq=False)
class Prepared:
    schema: Schema
    bounds: Bounds
    data: SearchRows
    folds: np.ndarray


def prepare(
    configuration: Configuration, schema: Schema, sample: Block, classes: np.ndarray
) -> Prepared:
    """Merge and fold the rows, then add derived columns to the schema and bound the cells."""
    folded = fold(sample.rows(schema, classes), sample.groups, configuration.seed)
    rows, cases = folded.rows, replace(folded.rows, weights=folded.cases)
    if configuration.em.thorough:  # a likelihood takes weights as counts
        rows = replace(
            rows, weights=rows.weights * max(sample.weights.sum() / rows.weights.sum(), 1)
        )

    monotone = np.flatnonzero(configuration.directions).tolist()
    if levels := [schema.columns[j].name for j in monotone if j in schema.categorical]:
        raise ValueError(
            f"monotonic_cst needs columns of numbers or dates; these have levels: {levels}."
        )
    bulks = (
        [find_bulk(column, cases) for column in rows.numbers.T] if configuration.guarded else None
    )
    schema = with_derived(schema, labelled(cases), bulks, monotone)
    bounds = (
        Bounds.none(len(schema.numeric))
        if bulks is None
        else fit_bounds(schema, bulks, cases, monotone)
    )
    data = SearchRows(
        bounds(schema.with_derived(rows)), folded.cases, len(classes), schema.level_columns
    )
    return Prepared(schema, bounds, data, folded.folds)
