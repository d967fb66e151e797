"""The figures of a fitted model. They draw values computed elsewhere."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gmmclf import drawing
from gmmclf.displays.effect import EffectDisplay
from gmmclf.displays.mixture import MixtureDisplay, NothingToDraw
from gmmclf.displays.plane import Plane
from gmmclf.displays.selection import SelectionDisplay
from gmmclf.drawing import WIDTH, new_axes
from gmmclf.report.columns import ColumnsView
from gmmclf.report.mixture import MixtureView, sample_by_class

MOST_COLOURED = len(drawing.COLOURS)
_MOST_POINTS = 1500
_MOST_PANELS = 30
_MOST_HEAT_ROWS, MOST_HEAT_COLUMNS = 400, 60


def effects(columns: ColumnsView) -> list[Figure]:
    """Draw a figure for each leading column, so that the page can reflow them."""
    panels = [drawing.new_figure(3.1, 2.7) for _ in columns.effects]
    display = EffectDisplay(columns.effects, target_class=columns.target_class)
    display.plot([panel.subplots() for panel in panels])
    return panels


def responsibilities(view: MixtureView) -> Figure:
    figure, ax = new_axes(WIDTH, WIDTH - 0.4)
    shares, truth = view.responsibilities, view.truth
    positions = view.components["position"].to_numpy()
    is_pooled = len(positions) > MOST_HEAT_COLUMNS and len(view.classes) > MOST_COLOURED
    if is_pooled:
        positions, starts = np.unique(positions, return_index=True)
        shares = np.add.reduceat(shares, starts, axis=1)
    else:
        kept = view.components["rank"].to_numpy() < MOST_HEAT_COLUMNS
        positions, shares = positions[kept], shares[:, kept]
    order = np.lexsort((shares @ np.arange(len(positions)), shares.argmax(axis=1), truth))
    order = order[np.isin(order, sample_by_class(truth, np.ones(len(truth)), _MOST_HEAT_ROWS))]
    image = ax.imshow(shares[order], cmap="Blues", vmin=0, aspect="auto")
    image.set_interpolation("none")
    row_borders, row_middles, row_labels = _class_blocks(truth[order], view.classes)
    borders, middles, labels = _class_blocks(positions, view.classes)
    style: dict[str, Any] = {"parse_math": False, "fontsize": "small"}
    ax.set_yticks(row_middles, row_labels, **style)
    if len("".join(labels)) > 36:
        style |= {"rotation": 90, "rotation_mode": "anchor", "ha": "right", "va": "center"}
    ax.set_xticks(middles, labels, **style)
    ax.hlines(row_borders, -0.5, shares.shape[1] - 0.5, color="0.75", linewidth=0.4)
    ax.vlines(borders, -0.5, len(order) - 0.5, color="0.75", linewidth=0.4)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(True)
    ax.set_xlabel("Components, summed by class" if is_pooled else "Components, by their class")
    ax.set_ylabel("Rows, by true class")
    figure.colorbar(image, ax=ax, shrink=0.6, label="Responsibility")
    return figure


def plane(view: MixtureView, found: Plane) -> Figure:
    if len(view.classes) > MOST_COLOURED:
        return _plane_by_class(view, found)
    figure, ax = new_axes(WIDTH, WIDTH - 0.4)
    drawn = sample_by_class(view.truth, np.ones(len(view.truth)), _MOST_POINTS)
    # Every outline of a large mixture at once would hide the rows.
    listed = np.flatnonzero(view.components.index.isin(view.listed.index)).tolist()
    MixtureDisplay(
        replace(found, points=found.points[drawn]),
        view.truth[drawn],
        view.classes,
        {k: view.components["position"].iloc[k] for k in listed},
        tags={k: f"#{view.components.index[k]}" for k in listed},
    ).plot(ax)
    return figure


def clusters(model: Any, X: pd.DataFrame) -> Figure | None:
    figure, ax = new_axes(5.0, 3.9)
    try:
        MixtureDisplay.from_estimator(model, X, uncertainty=True, ax=ax)
    except NothingToDraw:
        return None
    return figure


def search(model: Any, width: float = WIDTH, height: float = 3.3) -> Figure:
    figure, ax = new_axes(width, height)
    SelectionDisplay.from_estimator(model, ax=ax)
    return figure


def convergence(history: list) -> Figure:
    figure, ax = new_axes(WIDTH, 3.3)
    # Binned members are not fitted by EM, and have no history.
    fitted = {f"member {i}": np.asarray(steps) for i, steps in enumerate(history) if len(steps)}
    lines = [
        ax.plot(np.arange(len(steps)) + 1, steps - steps[0], marker=".", **drawing.line_style(i))[0]
        for i, steps in enumerate(fitted.values())
    ]
    ax.set(xlabel="EM iteration", ylabel="Gain in the objective, per row")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    if len(lines) > 1:
        drawing.top_legend(figure, lines, list(fitted))
    return figure


def _class_blocks(positions: np.ndarray, classes: list) -> tuple[np.ndarray, list, list[str]]:
    """Return the borders of runs of one class, and a middle and a label for those with room."""
    present, starts, sizes = np.unique(positions, return_index=True, return_counts=True)
    middles: list[float] = []
    labels = []
    for position, middle in zip(present, starts + (sizes - 1) / 2, strict=True):
        if not middles or middle - middles[-1] > len(positions) / 40:
            middles.append(middle)
            labels.append(drawing.label(classes[position], 14))
    return starts[1:] - 0.5, middles, labels


def _plane_by_class(view: MixtureView, found: Plane) -> Figure:
    """Draw a small panel for each class, where colours could not tell so many apart."""
    largest = np.argsort(-np.bincount(view.truth), kind="stable")[:_MOST_PANELS]
    shown = np.intersect1d(largest, view.truth)
    across = 4 if len(shown) <= 16 else 5
    down = -(-len(shown) // across)
    figure = drawing.new_figure(WIDTH, WIDTH / across * down * 1.05, layout=None)
    # Panels are offsets within one axes, which draws ten times faster than an axes each.
    ax = figure.add_axes((0, 0, 1, 1), xlim=(0, across), ylim=(1 - down, 1))
    ax.set_axis_off()
    ax.set_rasterization_zorder(2.5)
    low, high = np.quantile(found.points, [0.001, 0.999], axis=0)
    span = np.where(high > low, high - low, 1)

    def placed(points: np.ndarray, corner: np.ndarray) -> np.ndarray:
        unit = (points - low) / span * 0.9 + 0.05
        unit[((unit < 0) | (unit > 1)).any(axis=1)] = np.nan
        return (corner + 0.02 + unit * (0.96, 0.8)).T

    backdrop = found.points[:: -(-len(found.points) // 700)]
    for panel, position in enumerate(shown):
        corner = np.array([panel % across, -(panel // across)])
        ax.plot(*placed(backdrop, corner), "o", color="0.91", markersize=2.5, markeredgewidth=0)
        own = placed(found.points[view.truth == position], corner)
        ax.plot(*own, "o", color="#56B4E9", markersize=2, markeredgewidth=0)
        for k in np.flatnonzero(view.components["position"] == position)[:4].tolist():
            ax.plot(*placed(found.outline(k), corner), color="#12263a", linewidth=0.5)
        name = drawing.label(view.classes[position], 60 // across)
        x, y = corner + np.array([0.5, 0.84])
        ax.text(x, y, name, ha="center", fontsize="small", parse_math=False)
    return figure
