"""From a table and its sample to the rows that a fit learns from."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gmmclf.encoding.all_levels import with_all_levels
from gmmclf.encoding.all_rows import AllRows
from gmmclf.encoding.bounds import fit_bounds
from gmmclf.encoding.bulk import Bulk, find_bulk, find_bulks
from gmmclf.encoding.deriving import with_derived
from gmmclf.encoding.folds import Folded, fold
from gmmclf.encoding.pairs import telling_pairs
from gmmclf.encoding.sampling import Census
from gmmclf.encoding.schema import Schema, infer_schema
from gmmclf.encoding.tables import Block, Table
from gmmclf.learning.configuration import Configuration
from gmmclf.learning.training_set import SearchRows
from gmmclf.learning.whole_table import class_weighted, reserved_share
from gmmclf.scoring.encoders import Bounds
from gmmclf.scoring.rows import labelled

_GIANT_SHARE = 0.8


@dataclass(frozen=True, eq=False)
class Prepared:
    schema: Schema
    bounds: Bounds
    data: SearchRows
    folds: np.ndarray
    positions: np.ndarray  # of the rows in the sample, which keeps the table's order
    may_have_families: bool  # which the folds know nothing of
    all_rows: AllRows | None  # if the sample is only part of a table
    class_weights: np.ndarray  # (C + 1,) the last is for unlabelled rows
    seen: float  # the cases that the whole table is worth
    weight_unit: float  # the user's weight for one case


def prepare(
    configuration: Configuration, sample: Block, census: Census, table: Table | None
) -> Prepared:
    """Merge and fold the sample's rows, add derived columns to the schema, and bound the cells."""
    schema = infer_schema(
        sample.cells,
        configuration.column_names,
        configuration.categorical,
        configuration.directions,
    )
    class_weights = configuration.class_factors(len(census.classes))
    given = class_weighted(class_weights, sample.rows(schema, census.classes))
    groups = _usable(sample.groups)
    folded = fold(given, groups, configuration.seed)
    schema, bounds = _with_bounds(configuration, schema, folded)
    if configuration.scorecard:  # a blank has its points, whatever else is blank
        schema = replace(schema, empty_rows_seen=True)
    rows = bounds.for_training(schema.with_derived(folded.rows))
    if configuration.em.thorough:  # a likelihood takes weights as counts
        rows = replace(
            rows, weights=rows.weights * max(given.weights.sum() / rows.weights.sum(), 1)
        )

    # The whole table is worth as many cases, row for row, as its sample.
    seen = float(rows.weights.sum() * census.rows.sum() / len(sample))
    weight_unit, all_rows = float(census.weights @ class_weights / seen), None
    if table and len(sample) < census.rows.sum():
        schema, rows = with_all_levels(table, schema, rows)
        independent = groups is None and folded.cases.sum() > 0.95 * len(labelled(given))
        # Where the likelihood is the aim, every row must count toward it.
        may_reserve = independent and configuration.calibrate and not configuration.em.thorough
        may_reserve &= not configuration.scorecard
        all_rows = replace(
            AllRows.of(table, schema, census.classes, weight_unit),
            encoders=(bounds.for_training, partial(class_weighted, class_weights)),
            reserved_share=reserved_share(census.rows[:-1], len(sample), may_reserve),
            part_cells=configuration.sizes.part_cells,
            table_rows=census.rows.sum(),
            threads=configuration.threads,
        )
    directions = tuple(configuration.directions.get(j, 0) for j in schema.numeric)
    dates = tuple(i for i, j in enumerate(schema.numeric) if schema.columns[j].kind == "date")
    data = SearchRows(
        rows, folded.cases, len(census.classes), schema.level_columns, directions, dates
    )
    # In a coarse table strangers meet by chance, so there closeness proves nothing.
    may_have_families = groups is None and not folded.is_coarse and bool(schema.numeric)
    return Prepared(
        schema,
        bounds,
        data,
        folded.folds,
        folded.positions,
        may_have_families,
        all_rows,
        class_weights,
        seen,
        weight_unit,
    )


def _usable(groups: np.ndarray | None) -> np.ndarray | None:
    """Give up groups of which one has nearly all the rows, as holding it out would leave too few.

    The search then looks for families by itself.
    """
    if groups is None or np.unique(groups, return_counts=True)[1].max() > _GIANT_SHARE * len(
        groups
    ):
        return None
    return groups


def _with_bounds(
    configuration: Configuration, schema: Schema, folded: Folded
) -> tuple[Schema, Bounds]:
    """Return the schema with its derived columns, and the bounds on its numbers."""
    cases, monotone = replace(folded.rows, weights=folded.cases), configuration.directions
    if levels := [schema.columns[j].name for j in monotone if j in schema.categorical]:
        raise ValueError(
            f"monotonic_cst needs numbers, dates, booleans or ordered categories; "
            f"these have levels: {levels}."
        )
    declared = configuration.special_codes
    if others := [schema.columns[j].name for j in declared if j in schema.categorical]:
        raise ValueError(f"special_codes needs columns of numbers; these have levels: {others}.")
    codes = [declared.get(j, ()) for j in schema.numeric]
    if not configuration.guarded:
        endless = [Bulk(-np.inf, np.inf, np.inf, own) for own in codes]
        schema = with_derived(schema, labelled(cases), endless, schema.numeric, declared)
        return schema, Bounds.none(len(schema.numeric))
    bulks = find_bulks(cases, codes)
    # These columns get no cycles or gaps, and none of their far cells is taken as unknown.
    plain = schema.numeric if configuration.scorecard else list(monotone)
    schema = with_derived(schema, labelled(cases), bulks, plain, declared)
    if "binned" in configuration.voters and not configuration.counts:
        schema = replace(schema, derived=(*schema.derived, *telling_pairs(schema, labelled(cases))))
    if schema.gaps:  # it is the gaps that are held within bounds
        cases = schema.with_derived(cases)
        for i in schema.gaps:
            bulks[i] = find_bulk(cases.numbers[:, i], cases)
    return schema, fit_bounds(schema, bulks, cases, plain)
