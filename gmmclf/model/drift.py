"""How far new rows have moved from the population that a model was fitted to."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from gmmclf.calibration.sampling import rows_by_value
from gmmclf.encoding.columns import Column
from gmmclf.encoding.schema import Schema
from gmmclf.encoding.tables import Block, Table
from gmmclf.model.ensemble import Ensemble
from gmmclf.model.grouping import Grouping, with_unmeasured
from gmmclf.model.passes import in_passes
from gmmclf.model.population import (
    ABOVE,
    BELOW,
    BLANK,
    SCORE_KNOTS,
    SCORED_ROWS,
    Histogram,
    Population,
    added,
    score_masses,
    underived,
    used_columns,
)
from gmmclf.model.stability import Stability, is_beyond_chance, stability
from gmmclf.scoring.rows import Rows

# By custom an index under 0.1 is no change worth acting on, and one over 0.25 a large one.
SHIFTED, FAR_SHIFTED = 0.1, 0.25
ATYPICAL = 0.01
# Two classes' scores are compared in bands of this share of the rows.
_SCORE_BAND = 0.1
# A date column has simply moved on once this share of its rows is later than any in training.
_LATER_SHARE = 0.02
_ONE_GROUP = (
    "The rows are all in one group, and the model was fitted without groups, so nothing shows how "
    "much groups differ and no shift can be proved. Give several groups, or give groups to fit."
)


@dataclass(frozen=True, eq=False)
class Shift:
    """One histogram, in training and now, as shares."""

    expected: np.ndarray
    observed: np.ndarray
    stability: Stability
    alarm: bool

    def record(self) -> dict[str, Any]:
        return {"psi": self.stability.psi, "alarm": self.alarm, **asdict(self.stability)}


@dataclass(frozen=True, eq=False)
class ColumnShift(Shift):
    column: Column
    cuts: np.ndarray  # between a number's or date's ordinary bins
    moved_on: bool  # a date column whose rows are later than training's, which is no alarm
    runaway: bool  # more of its cells lie further out than chance explains, however few they are

    def record(self) -> dict[str, Any]:
        outside = float(self.observed[BELOW:].sum())
        return {
            **super().record(),
            "kind": self.column.kind,
            "blank": float(self.observed[BLANK]),
            "blank_before": float(self.expected[BLANK]),
            "new_levels": outside * (self.column.kind == "level"),
            "out_of_range": outside * (self.column.kind != "level"),
            "runaway": self.runaway,
        }


@dataclass(frozen=True, eq=False)
class Drift:
    columns: list[ColumnShift]  # one for each of `used_columns`
    score: Shift  # over `SCORE_KNOTS`, or for more than two classes over the classes
    atypical: Shift  # the other rows, and those with a typicality under `ATYPICAL`
    # With two classes, their (2, knots) probabilities for a complete row at each knot of the score
    knot_probabilities: np.ndarray | None

    @property
    def alarm(self) -> bool:
        return any(shift.alarm for shift in (*self.columns, self.score, self.atypical))

    def overall(self) -> dict[str, Any]:
        atypical = {
            "share": float(self.atypical.observed[1]),
            "share_before": float(self.atypical.expected[1]),
            "alarm": self.atypical.alarm,
        }
        return {"alarm": self.alarm, "score": self.score.record(), "atypical": atypical}

    def table(self) -> pd.DataFrame:
        """Return what the classifier's `drift` gives."""
        names = pd.Index([shift.column.name for shift in self.columns], name="column")
        records = [shift.record() for shift in self.columns]
        table = pd.DataFrame(records, names, None if records else ["psi", "alarm"])
        table.attrs.update(self.overall())
        return table


def measure_drift(model: Ensemble, table: Table) -> Drift:
    population = model.population
    if population is None:
        raise ValueError(
            "This model was saved by gmmclf 0.1 (format 1), which kept no record of the training "
            "population to compare rows with. Refit it with this release."
        )
    grouping, tests = Grouping.of(table), len(population.histograms) + 2
    *masses, overshoots = table.total(partial(_count, model, population, grouping), added)
    *observed, scores, atypical = (it.sum(axis=0) / it.sum() for it in masses)
    *sizes, scored_sizes, atypical_sizes = _sizes(population, grouping, masses)
    columns = zip(
        used_columns(model.schema),
        population.histograms,
        observed,
        overshoots / masses[-1].sum(),
        sizes,
        strict=True,
    )
    at_knots = expit([-SCORE_KNOTS, SCORE_KNOTS])
    return Drift(
        [_column(model.schema, *column, tests) for column in columns],
        _score(model, population, scores, scored_sizes, tests),
        _atypical(population, atypical, atypical_sizes, tests),
        model.average.calibrated(at_knots, np.zeros((1, 0), bool))
        if len(model.classes) == 2
        else None,
    )


def _sizes(
    population: Population, grouping: Grouping, masses: list[np.ndarray]
) -> list[tuple[float, float]]:
    """Return the independent rows that training and the new rows are worth, for each test."""
    cases = population.cases_under(population.weights / population.weights.sum())
    likeness, size = population.likeness, population.group_size
    # Training's likeness comes first, as a shift in some of the new groups would inflate theirs.
    if likeness is None:
        likeness = with_unmeasured(np.array([grouping.likeness(it) for it in masses]))
        size = grouping.size
        if grouping.batch_count == 1 and size > 1:
            warnings.warn(_ONE_GROUP, stacklevel=5)
    trained = np.maximum(cases / (1 + (size - 1) * likeness), 1)
    trained[-2:] = np.minimum(trained[-2:], SCORED_ROWS)
    return list(zip(trained, grouping.rows / (1 + (grouping.size - 1) * likeness), strict=True))


def column_masses(
    schema: Schema, histograms: Sequence[Histogram], cells: Rows, batches: np.ndarray, count: int
) -> list[np.ndarray]:
    """Return each histogram's (batches, bins) masses, for rows from `underived(schema)`."""
    return [
        it.counted(it.bins(schema, j, cells), replace(cells, labels=batches), count)
        for j, it in zip(used_columns(schema), histograms, strict=True)
    ]


def answer_masses(
    model: Ensemble, histograms: Sequence[Histogram], cells: Rows, batches: np.ndarray, count: int
) -> list[np.ndarray]:
    """Return the same for the score, and for typical and atypical rows."""
    schema, rows = model.schema, model.schema.with_derived(cells)
    # Time passing must not make every row atypical.
    is_later = np.zeros((len(rows), len(schema.columns)), bool)
    for j, histogram in zip(used_columns(schema), histograms, strict=True):
        if schema.columns[j].kind == "date":
            is_later[:, j] = schema.source(cells, j) > histogram.span[1]
    p = in_passes(model.p_values, schema.without_columns(rows, is_later))
    answers = in_passes(lambda some: model.average.uncalibrated(model.bounds(some)).T, rows)
    scores = np.zeros((count, len(SCORE_KNOTS) if len(model.classes) == 2 else len(model.classes)))
    for batch, own in enumerate(rows_by_value(batches)):
        scores[batch] = score_masses(answers[own].T, rows.weights[own])
    atypical = np.bincount(2 * batches + (p < ATYPICAL), rows.weights, 2 * count)
    return [scores, atypical.reshape(count, 2)]


def _count(
    model: Ensemble, population: Population, grouping: Grouping, block: Block
) -> list[np.ndarray]:
    """Return a block's masses for each test, followed by the columns' summed overshoots."""
    schema, cells = model.schema, block.rows(underived(model.schema), model.classes)
    counted = population.histograms, cells, grouping.batches(block), grouping.batch_count
    columns = zip(used_columns(schema), population.histograms, strict=True)
    overshoots = np.array([cells.weights @ it.overshoots(schema, j, cells) for j, it in columns])
    return [*column_masses(schema, *counted), *answer_masses(model, *counted), overshoots]


def _column(
    schema: Schema,
    j: int,
    histogram: Histogram,
    observed: np.ndarray,
    overshoot: float,
    sizes: tuple[float, float],
    tests: int,
) -> ColumnShift:
    column, expected = schema.columns[j], histogram.masses.sum(axis=0) / histogram.masses.sum()
    found = judged = histogram.compare(expected, observed, sizes)
    moved_on = column.kind == "date" and _has_moved_on(expected, observed)
    if moved_on:  # then only its blanks, and dates before training's, can be judged
        parts = (shares[[BLANK, BELOW]] for shares in (expected, observed))
        was, now = (np.append(max(1 - part.sum(), 0), part) for part in parts)
        judged = stability(was, now, sizes, unpooled=2)
    runaway = is_beyond_chance(histogram.runaway_p_value(overshoot, sizes), tests)
    alarm = judged.exceeds(SHIFTED, tests) or runaway
    return ColumnShift(expected, observed, found, alarm, column, histogram.cuts, moved_on, runaway)


def _has_moved_on(expected: np.ndarray, observed: np.ndarray) -> bool:
    """Tell whether dates are later. The first days after training fall in the span's last bin."""
    was_last, is_last = (
        shares[BLANK - 1] > shares[:BLANK].sum() / 2 for shares in (expected, observed)
    )
    return bool(observed[ABOVE] > _LATER_SHARE or (is_last and not was_last))


def _score(
    model: Ensemble,
    population: Population,
    observed: np.ndarray,
    sizes: tuple[float, float],
    tests: int,
) -> Shift:
    """Compare the scores with the nearest of the held-out ones, the model's, and their mean."""
    least_share = _SCORE_BAND * (len(model.classes) == 2)
    shifts = []
    for expected in (population.scores.mean(axis=0), *population.scores):
        found = stability(expected, observed, sizes, least_share=least_share)
        shifts.append(Shift(expected, observed, found, found.exceeds(SHIFTED, tests)))
    return min(shifts, key=lambda shift: (shift.alarm, shift.stability.psi))


def _atypical(
    population: Population, observed: np.ndarray, sizes: tuple[float, float], tests: int
) -> Shift:
    # A model finds its own rows more typical than others.
    share = max(population.atypical, ATYPICAL)
    expected = np.array([1 - share, share])
    found = stability(expected, observed, sizes, unpooled=2)
    return Shift(
        expected, observed, found, bool(observed[1] > share) and found.exceeds(SHIFTED, tests)
    )
