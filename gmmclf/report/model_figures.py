"""The figures of a fitted model. They draw values computed elsewhere."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gmmclf import drawing
from gmmclf.displays.effect import EffectDisplay
from gmmclf.report.columns import ColumnsView
from gmmclf.report.figures import WIDTH, single_axes
from gmmclf.report.mixture import MixtureView, sample_by_class
from gmmclf.report.plane import Plane

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_COLOURED = len(drawing.COLOURS)
_MOST_POINTS = 1500
_MOST_PANELS = 30
_MOST_HEAT_ROWS, MOST_HEAT_COLUMNS = 400, 60


def effects(columns: ColumnsView) -> list[Figure]:
    """A figure for each leading column, so that the page can reflow them."""
    panels = [drawing.new_figure(3.1, 2.7) for _ in columns.effects]
    display = EffectDisplay(columns.effects, target_class=columns.target_class)
    display.plot([panel.subplots() for panel in panels])
    return panels


def responsibilities(view: MixtureView) -> Figure:
    figure, ax = single_axes(WIDTH - 0.4)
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
    figure, ax = single_axes(WIDTH - 0.4)
    step = -(-len(view.truth) // _MOST_POINTS)
    handles = []
    for index in range(len(view.classes)):
        points = found.points[view.truth == index][::step]
        size = 4 if len(view.truth) < 500 else 2.6
        style = drawing.point_style(index)
        handles += ax.plot(*points.T, markersize=size, alpha=0.6, rasterized=True, **style)
    positions = view.components["position"].to_numpy()
    # Every outline of a large mixture at once would hide the rows.
    for k in np.flatnonzero(view.components.index.isin(view.listed.index)).tolist():
        outline = _outline(found, k)
        ax.plot(*outline.T, linewidth=1.2, **drawing.line_style(positions[k]))
        if np.isfinite(found.means[k]).all():
            box = {"boxstyle": "round,pad=0.2", "fc": "white", "ec": drawing.colour(positions[k])}
            # Components often share a centre, so each number takes its own place on the outline.
            (x, y), name = outline[19 * k % len(outline)], f"#{view.components.index[k]}"
            ax.text(x, y, name, ha="center", va="center", bbox=box, fontsize="small")
    for axis, names in zip((ax.xaxis, ax.yaxis), found.axes, strict=True):
        text = ", ".join(drawing.label(name, 40 if found.is_exact else 20) for name in names[:2])
        axis.set_label_text(text if found.is_exact else f"Mostly {text}", parse_math=False)
        if not found.is_exact:
            axis.set_ticks([])
    drawing.add_legend(figure, handles, view.classes)
    return figure


def search(results: pd.DataFrame) -> Figure:
    figure, ax = single_axes(3.3)
    criteria = [name for name in ("bic", "aic") if results[name].notna().any()] or ["log_loss"]
    handles, labels = [], []
    for index, name in enumerate(criteria):
        best = results.groupby("n_components")[name].min().dropna()
        handles += ax.plot(best.index, best, marker=".", **drawing.line_style(index))
        labels.append("best of each size" if name == "log_loss" else name.upper())
    measure = criteria[0]
    kept = results[results["weight"] > 0]
    handles += ax.plot(kept["n_components"], kept[measure], "o", color="black", fillstyle="none")
    labels.append("kept")
    if measure == "log_loss":
        # Hopeless candidates would squeeze the ones that matter into a line.
        near = results[results[measure] <= max(3 * results[measure].min(), kept[measure].max())]
        handles += ax.plot(near["n_components"], near[measure], "_", color="0.6", zorder=1)
        labels.append("tried")
    sizes = np.unique(results["n_components"])
    if sizes[-1] > 2 * len(sizes):
        ax.set_xscale("log")
        ax.minorticks_off()
    ax.set_xticks(ticks := sizes[:: -(-len(sizes) // 12)], [str(size) for size in ticks])
    ax.set_xlabel("Size: components a class, or in all if shared")
    ax.set_ylabel("Log loss on inner folds" if measure == "log_loss" else "Lower is better")
    drawing.add_legend(figure, handles, labels)
    return figure


def convergence(history: list[np.ndarray]) -> Figure:
    figure, ax = single_axes(3.3)
    # Binned members are not fitted by EM, and have no history.
    fitted = {f"member {i}": steps for i, steps in enumerate(history) if len(steps)}
    lines = [
        ax.plot(np.arange(len(steps)) + 1, steps - steps[0], marker=".", **drawing.line_style(i))[0]
        for i, steps in enumerate(fitted.values())
    ]
    ax.set(xlabel="EM iteration", ylabel="Gain in the objective, per row")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    if len(lines) > 1:
        drawing.add_legend(figure, lines, list(fitted))
    return figure


def _class_blocks(positions: np.ndarray, classes: list) -> tuple[np.ndarray, list, list[str]]:
    """The borders of runs of one class, and a middle and a label for those that have room."""
    present, starts, sizes = np.unique(positions, return_index=True, return_counts=True)
    middles: list[float] = []
    labels = []
    for position, middle in zip(present, starts + (sizes - 1) / 2, strict=True):
        if not middles or middle - middles[-1] > len(positions) / 40:
            middles.append(middle)
            labels.append(drawing.label(classes[position], 14))
    return starts[1:] - 0.5, middles, labels


def _outline(found: Plane, component: int) -> np.ndarray:
    """The ellipse two standard deviations from a component's mean."""
    variances, directions = np.linalg.eigh(np.nan_to_num(found.covariances[component]))
    angles = np.linspace(0, 2 * np.pi, 49)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return found.means[component] + 2 * circle * np.sqrt(variances.clip(0)) @ directions.T


def _plane_by_class(view: MixtureView, found: Plane) -> Figure:
    """A small panel for each class, where colours could not tell so many apart."""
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
            ax.plot(*placed(_outline(found, k), corner), color="#12263a", linewidth=0.5)
        name = drawing.label(view.classes[position], 60 // across)
        x, y = corner + np.array([0.5, 0.84])
        ax.text(x, y, name, ha="center", fontsize="small", parse_math=False)
    return figure
