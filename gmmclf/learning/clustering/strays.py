"""Keeping a table's stray cells out of a fit."""

from dataclasses import dataclass, field, fields, replace
from functools import partial

import numpy as np

from gmmclf.encoding.schema import Cells, Schema
from gmmclf.encoding.tables import Block, Table
from gmmclf.learning.clustering.cases import case_weight
from gmmclf.learning.clustering.codes import sketch_without_codes
from gmmclf.learning.clustering.far_groups import is_far, with_far_groups
from gmmclf.learning.clustering.sample import WORKING_ROWS
from gmmclf.learning.clustering.settings import Settings
from gmmclf.learning.clustering.sketch import Sketch, at_most
from gmmclf.model.clustering import NO_CLASSES
from gmmclf.model.set_aside import SetAside
from gmmclf.scoring.rows import Rows


def sketched(
    table: Table, schema: Schema, rows: Rows, unit: float, share: float, settings: Settings
) -> tuple[Sketch, Rows]:
    """Sketch a table from `rows`, which are that `share` of it; and give the rows to search.

    The table's weights are divided by `unit`, as those of `rows` have been.
    """
    most_clusters = settings.counts[-1]
    sketch = _whole_sketch(
        replace(rows, weights=rows.weights * share), settings.seed, most_clusters
    )
    rows = sketch.codes(rows)
    if share == 1:
        return sketch, rows
    # A sample has too few rows of a small far group to tell them from errors, so all are fetched.
    far = Rows.joined(table.map(partial(_far_rows, sketch, schema)))
    far = replace(far, weights=far.weights / unit)
    searched = Rows.joined([rows[~is_far(sketch, rows)], at_most(far, WORKING_ROWS)])
    return with_far_groups(sketch, far, most_clusters), searched


def sketch_of(block: Block, schema: Schema, seed: int, most_clusters: int) -> Sketch | None:
    """Sketch rows that are all in memory, if they have numbers."""
    if not schema.numeric:
        return None
    rows = block.rows(schema, NO_CLASSES)
    unit = case_weight(rows, rows.weights.mean())
    return _whole_sketch(replace(rows, weights=rows.weights / unit), seed, most_clusters)


def _whole_sketch(cases: Rows, seed: int, most_clusters: int) -> Sketch:
    sketch = sketch_without_codes(cases, seed)
    return with_far_groups(sketch, sketch.codes(cases), most_clusters)


def without_strays(sketch: Sketch | None, rows: Rows) -> Rows:
    if not sketch:
        return rows
    return replace(rows, numbers=np.where(sketch.strays(rows), np.nan, rows.numbers))


def listed_strays(sketch: Sketch | None, schema: Schema, table: Table) -> SetAside:
    if not sketch:
        return SetAside()
    return SetAside.joined(table.map(partial(SetAside.of, schema, partial(_marks, sketch, schema))))


@dataclass(frozen=True, eq=False)
class Blanking(Schema):
    """The schema of one table, which reads some listed cells as blank in every pass."""

    listed: SetAside = field(default_factory=SetAside)

    @staticmethod
    def of(schema: Schema, listed: SetAside) -> "Blanking":
        own = {it.name: getattr(schema, it.name) for it in fields(schema)}
        return Blanking(**own, listed=listed)

    def encode(self, cells: Cells, first_row: int = 0) -> Rows:
        rows = super().encode(cells, first_row)
        own = slice(*np.searchsorted(self.listed.rows, [first_row, first_row + len(rows)]))
        if own.start == own.stop:
            return rows
        numbers = rows.numbers.copy()
        numbers[self.listed.rows[own] - first_row, self.listed.columns[own]] = np.nan
        return replace(rows, numbers=numbers)


def _far_rows(sketch: Sketch, schema: Schema, block: Block) -> Rows:
    rows = sketch.codes(block.rows(schema, NO_CLASSES))
    return rows[is_far(sketch, rows)]


def _marks(sketch: Sketch, schema: Schema, rows: Rows) -> np.ndarray:
    marks = np.zeros((len(rows), len(schema.columns)), bool)
    marks[:, schema.numeric] = sketch.strays(rows)
    return marks
