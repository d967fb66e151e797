"""Which candidates are tried when they are compared by held-out log loss."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from gmmclf.engine.covariance import DIAG, FULL, STRUCTURES, TIED, Structure
from gmmclf.model.plan import SHAPES, SHAPES_BY_STRUCTURE, Family, Shape
from gmmclf.model.trials import Bench, Trial, mean_log_loss

_LADDER = (1, 2, 4, 8, 16, 32, 64)
_ROWS_A_COMPONENT = 7
_MOST_COMPONENTS = 1024
# Covariance entries in one mixture, and multiply-adds to score the rows with it. Past either,
# "auto" adds no more components. Far past, it does without correlations.
_MOST_ENTRIES = 8_000_000
_MOST_WORK = 1e10
_FIRST_RUNG_ALLOWANCE = 10
_SHARED_WORK = 4
_LEVEL_WORK = 8  # a level is looked up row by row, which is as slow as this many
# The ladder is left once a rung's best loss is this many times the best so far.
_HOPELESS_RUNG = 1.1
# The rungs above this one cost most of the search, so only the leader climbs them.
_LONE_CLIMB = 16

# Components a class, and the shape that tuning starts from.
_TUNED = (
    (1, Shape(DIAG, 1.0, blur=0.1)),
    (16, Shape(DIAG, 1.0, blur=0.1)),
    (1, Shape(FULL, 2.0, 0.2, 0.1)),
    (4, Shape(FULL, 2.0, 0.2, 0.1)),
)
_MOST_TUNED_COMPONENTS = 64
_MOST_TUNED_ENTRIES = 10_000
_TUNED_ALLOWANCE = 0.05  # tuning makes some fifty passes
_FEWEST_TUNED_ROWS = 60
# A tuned candidate that is this many times worse on the first fold sees no other.
_HOPELESS_TUNED = 1.3


def search(bench: Bench) -> list[Trial]:
    trials = _climb(bench)
    return trials + _tuned(bench, trials)


def auto_counts(bench: Bench, sizes: Iterable[int]) -> Iterator[tuple[int, ...]]:
    """Components for each class at each size, as far as the class has the rows for them."""
    rows = bench.rows
    labelled = rows.labels >= 0
    class_rows = np.bincount(rows.labels[labelled], minlength=bench.class_count)
    class_weights = np.bincount(rows.labels[labelled], rows.weights[labelled], bench.class_count)
    # Heavy rows count in full only where they are separate cases, and weights then exceed rows.
    cases = class_weights if rows.weights.mean() > 1.001 else class_rows
    room = np.maximum((cases + 1e-6) // _ROWS_A_COMPONENT, class_rows > 0)
    previous = None
    for size in sizes:
        counts = tuple(np.minimum(room, size).astype(int).tolist())
        if bench.plan.shared:
            most = max(rows.weights.sum() // _ROWS_A_COMPONENT, np.count_nonzero(room))
            counts = (int(min(size * np.count_nonzero(room), most)),)
        if counts != previous:
            yield counts
        previous = counts


def affordable(
    bench: Bench, counts: tuple[int, ...], structure: Structure, allowance: float = 1.0
) -> bool:
    rows, d = bench.rows, bench.rows.numbers.shape[1]
    entries, work = d, len(rows) * (d + _LEVEL_WORK * rows.levels.shape[1])
    if not structure.diagonal:
        holes = rows.holes[rows.holes > 0].astype(float)
        # Whitening the rows, solving for their holes, and factorising once a fold
        entries = d * d
        work += len(rows) * d * d / 2 + np.sum(d * d + 3 * holes**3) + 10 * d**3
    entries += len(bench.level_columns)
    count = sum(counts)
    small = count <= _MOST_COMPONENTS and count * entries <= _MOST_ENTRIES
    # EM visits every component of a shared mixture, and only one class's share of the others.
    work *= _SHARED_WORK if bench.plan.shared else 1
    return small and count * work <= _MOST_WORK * allowance


def _climb(bench: Bench) -> list[Trial]:
    """Double the components until that has stopped paying, for each way of running EM."""
    plan = bench.plan
    rungs = list(plan.counts or auto_counts(bench, _LADDER))
    climbers = _first_rung(bench, rungs[0])
    trials: list[Trial] = []
    for counts in rungs:
        families = [replace(family, counts=counts) for family in climbers]
        judged = bench.judge([(f, _shapes(bench, f.structure)) for f in families], plan.tail_dfs)
        trials += judged
        if plan.counts is None:
            following = tuple(2 * count for count in counts)
            climbers = [
                family
                for family in families
                if affordable(bench, following, family.structure) and _promising(family, trials)
            ]
            if max(counts) >= _LONE_CLIMB * (bench.class_count if plan.shared else 1):
                climbers = sorted(climbers, key=lambda family: _losses(family, trials).min())[:1]
    return trials


def _first_rung(bench: Bench, counts: tuple[int, ...]) -> list[Family]:
    plan = bench.plan
    structure = plan.structure or (
        FULL if affordable(bench, counts, FULL, _FIRST_RUNG_ALLOWANCE) else DIAG
    )
    ways = [(structure, False)]
    if (bench.rows.labels < 0).any():
        # Fits that ignore the unlabelled rows stay in the search, in case those rows mislead.
        tied = [(TIED, True)] if plan.structure is None and structure == FULL else []
        ways = [*tied, (structure, True), *([] if plan.shared or not plan.calibrate else ways)]
    return [Family(counts, way[0], warped, way[1]) for way in ways for warped in bench.views]


def _promising(family: Family, trials: list[Trial]) -> bool:
    """Whether one of the last two rungs is the best, and the last is not far behind."""
    losses = _losses(family, trials)
    return bool(losses.argmin() >= len(losses) - 2 and losses[-1] < _HOPELESS_RUNG * losses.min())


def _losses(family: Family, trials: list[Trial]) -> np.ndarray:
    """The best at each rung so far, raised a little so that ratios near zero are not just noise."""
    losses: dict[tuple[int, ...], float] = {}
    for trial in trials:
        other = trial.candidate.family
        if replace(other, counts=family.counts) == family:
            losses[other.counts] = min(losses.get(other.counts, np.inf), trial.log_loss)
    return np.round(list(losses.values()), 8) + 0.003


def _shapes(bench: Bench, structure: Structure) -> tuple[Shape, ...]:
    plan = bench.plan
    is_open = plan.structure is None and structure == FULL
    if plan.shrinkage is not None:
        kinds = STRUCTURES.values() if is_open else [structure]
        return tuple(Shape(kind, plan.shrinkage) for kind in kinds)
    return SHAPES if is_open else SHAPES_BY_STRUCTURE[structure]


def _tuned(bench: Bench, trials: list[Trial]) -> list[Trial]:
    plan = bench.plan
    if not plan.tune or len(bench.all_held_out) < _FEWEST_TUNED_ROWS:
        return []
    best = min(trials, key=lambda trial: trial.log_loss)
    d = bench.rows.numbers.shape[1]
    entries = {}
    for size, shape in _TUNED:
        size = max(min(size, _MOST_TUNED_COMPONENTS // bench.class_count), 1)
        counts = best.candidate.family.counts if plan.counts else next(auto_counts(bench, [size]))
        small = shape.structure.diagonal or sum(counts) * d * d <= _MOST_TUNED_ENTRIES
        cheap = small and affordable(bench, counts, shape.structure, _TUNED_ALLOWANCE)
        if cheap and plan.structure in (None, shape.structure):
            entries[Family(counts, shape.structure, max(bench.views), False)] = (shape,)
    tails = plan.tail_dfs
    first = bench.held_out[0]
    to_beat = mean_log_loss(best.truths[: len(first)], bench.rows.weights[first])
    hopeful = {
        trial.candidate.family
        for trial in bench.judge(list(entries.items()), tails, tuned=True, folds=range(1))
        if trial.log_loss < _HOPELESS_TUNED * to_beat + 3 / len(first)
    }
    return bench.judge(
        [entry for entry in entries.items() if entry[0] in hopeful], tails, tuned=True
    )
