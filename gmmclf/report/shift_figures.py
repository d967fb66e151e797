"""Histograms in training and now, as pairs of bars."""

from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gmmclf import drawing
from gmmclf.drawing import MOST_LEVELS
from gmmclf.encoding.columns import as_dates
from gmmclf.model.drift import ColumnShift, Drift
from gmmclf.model.population import BLANK
from gmmclf.report.wording import percent

# The score's tails are pooled until they hold this share of the rows.
_TAIL = 0.01


def column(shift: ColumnShift) -> Figure:
    shares = np.array([shift.expected, shift.observed])
    if shift.column.kind == "level":
        names, ordinary = _most_changed(list(shift.column.levels), shares[:, :BLANK])
        unusual = ["(blank)", "", "(new level)"]
    else:
        names, ordinary = _ranges(shift.cuts, shift.column.kind == "date"), shares[:, :BLANK]
        unusual = ["(blank)", "(below range)", "(above range)"]
    held = np.flatnonzero(shares[:, BLANK:].any(axis=0))
    names += [unusual[at] for at in held]
    return _paired_bars(names, np.hstack([ordinary, shares[:, BLANK:][:, held]]), 3.4)


def score(drift: Drift, classes: list[str], shown: int) -> Figure:
    shares = np.array([drift.score.expected, drift.score.observed])
    if drift.knot_probabilities is None:
        return _paired_bars(*_most_changed(classes, shares))
    order = slice(None, None, 1 if shown else -1)
    shares, points = shares[:, order], drift.knot_probabilities[shown, order]
    first, last = np.searchsorted(shares.mean(axis=0).cumsum(), [_TAIL, 1 - _TAIL])
    step = 1 + (last - first) // 14
    starts = np.append(0, np.arange(first + 1, last + 1, step))
    cuts = [percent(cut) for cut in (points[starts[1:] - 1] + points[starts[1:]]) / 2]
    return _paired_bars(_between(cuts), np.add.reduceat(shares, starts, axis=1))


def _most_changed(names: list[str], shares: np.ndarray) -> tuple[list[str], np.ndarray]:
    if len(names) <= MOST_LEVELS:
        return names, shares
    order = np.argsort(-np.abs(shares[1] - shares[0]), kind="stable")
    kept, rest = np.sort(order[: MOST_LEVELS - 1]), order[MOST_LEVELS - 1 :]
    pooled = np.column_stack([shares[:, kept], shares[:, rest].sum(axis=1)])
    return [*(names[at] for at in kept), f"({len(rest):,} others)"], pooled


def _ranges(cuts: np.ndarray, is_date: bool) -> list[str]:
    if is_date:
        style = "%Y-%m-%d" if (np.diff(cuts) > 86_400).all() else "%m-%d %H:%M"
        ends = as_dates(pd.Series(cuts)).dt.strftime(style)
        return [*(f"to {end}" for end in ends), "later"]
    for digits in range(3, 17):  # as few as tell the cuts apart
        texts = [f"{float(f'{cut:.{digits}g}'):,.15g}" for cut in cuts]
        if len(set(texts)) == len(texts):
            break
    return _between(texts)


def _between(cuts: list[str]) -> list[str]:
    if not cuts:
        return ["any value"]
    return [f"under {cuts[0]}", *(f"{a} to {b}" for a, b in pairwise(cuts)), f"over {cuts[-1]}"]


def _paired_bars(names: list[str], shares: np.ndarray, width: float = drawing.WIDTH) -> Figure:
    figure, ax = drawing.new_axes(width, 0.85 + 0.23 * len(names))
    places = np.arange(len(names))
    before = ax.barh(places - 0.19, shares[0], 0.38, color="0.72")
    now = ax.barh(places + 0.19, shares[1], 0.38, color=drawing.colour(0))
    ax.set_yticks(places, [drawing.label(name) for name in names], parse_math=False, size="small")
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=4, steps=[1, 2, 5, 10])
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    ax.grid(axis="x", color="0.92")
    ax.set_axisbelow(True)
    drawing.top_legend(figure, [before, now], ["training", "now"])
    return figure
