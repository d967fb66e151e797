"""The figures of the probabilities. They draw values computed elsewhere."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gmmclf import drawing
from gmmclf.calibration import ReliabilityCurve, ReliabilityDisplay
from gmmclf.drawing import WIDTH, new_axes
from gmmclf.report.evidence import Evidence


def reliability(
    curve: ReliabilityCurve,
    model_index: int = 0,
    small: bool = False,
    log_scale: bool | None = None,
) -> Figure:
    # Automatic layout would double the time of a page of 26 such figures.
    figure = drawing.new_figure(*((2.3, 2.3) if small else (WIDTH, 4.2)), layout=None)
    ax = figure.add_axes((0.19, 0.1, 0.76, 0.88) if small else (0.16, 0.11, 0.81, 0.87))
    if small:
        curve = replace(curve, histogram=curve.histogram.reshape(5, 2).sum(axis=1))
    display = ReliabilityDisplay(curve, log_scale=log_scale)
    display.plot(ax, color=drawing.colour(model_index), linewidth=1.5)
    if small:
        ax.set(xlabel="", ylabel="")
        ax.tick_params(labelsize="small", pad=2)
        if display.log_scale:
            ax.set_xticks(
                ax.get_xticks()[:0:-2], [t.get_text() for t in ax.get_xticklabels()[:0:-2]]
            )
            for count in ax.texts:
                count.set_visible(False)
    elif curve.label is not None:
        ax.set_xlabel(f"Probability given to {drawing.label(curve.label, 30)}", parse_math=False)
    return figure


def review(models: dict[str, Evidence]) -> Figure:
    figure, ax = new_axes(WIDTH, 3.3)
    curves = [model.review for model in models.values()]
    has_costs = any(model.costing for model in models.values())
    unit, loss = (1, "Cost per other row") if has_costs else (100, "Error on the other rows (%)")
    lines = _draw_curves(ax, [(100 * c.reviewed, unit * c.error) for c in curves], clip_on=False)
    promise = ax.plot(100 * curves[0].reviewed, unit * curves[0].expected, ":", color="0.35")
    ax.set(xlabel="Rows sent to review (%)", ylabel=loss, xlim=(0, 100))
    ax.set_ylim(bottom=min(0, *(curve.error.min() for curve in curves)))
    drawing.top_legend(figure, lines + promise, [*models, "as promised"])
    return figure


def roc(models: dict[str, Evidence]) -> Figure:
    figure, ax = new_axes(WIDTH, 3.9)
    ax.plot([0, 1], [0, 1], ":", color="0.45", linewidth=1)
    curves = [(m.ranking.false_positive_rate, m.ranking.recall) for m in models.values()]
    _draw_shares(figure, ax, [(np.append(0, x), np.append(0, y)) for x, y in curves], list(models))
    ax.set(xlabel="Other rows flagged (false positive rate)", ylabel="Recall")
    return figure


def precision_recall(models: dict[str, Evidence]) -> Figure:
    figure, ax = new_axes(WIDTH, 3.9)
    curves = [(model.ranking.recall, model.ranking.precision) for model in models.values()]
    ax.axhline(curves[0][1][-1], linestyle=":", color="0.45", linewidth=1)
    _draw_shares(figure, ax, curves, list(models))
    top = max(precision.max() for _, precision in curves)
    ax.set(xlabel="Recall", ylabel="Precision", ylim=(-0.02 * top, 1.02 * top))
    return figure


def net_benefit(models: dict[str, Evidence]) -> Figure:
    figure, ax = new_axes(WIDTH, 3.6)
    curves = [model.net_benefit for model in models.values()]
    percents, top = 100 * curves[0].thresholds, curves[0].treat_all[0]
    lines = _draw_curves(ax, [(percents, curve.model) for curve in curves])
    lines += ax.plot(percents, curves[0].treat_all, ":", color="0.35")
    ax.axhline(0, color="0.35", linewidth=0.8)
    top = max(top, *(curve.model.max() for curve in curves), 1e-6)
    ax.set(xlabel="Threshold (%)", ylabel="Net benefit", xlim=0, ylim=(-0.15 * top, 1.1 * top))
    drawing.top_legend(figure, lines, [*models, "act on all"])
    return figure


def _draw_shares(figure: Figure, ax: Axes, curves: list[tuple], names: list[str]) -> None:
    lines = _draw_curves(ax, curves)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    if len(lines) > 1:
        drawing.top_legend(figure, lines, names)


def _draw_curves(ax: Axes, curves: list[tuple], **style: Any) -> list:
    """Draw a line for each model, with marks if it has few points, and return the lines."""
    ax.grid(color="0.92")
    return [
        ax.plot(x, y, marker="o" if len(x) < 10 else "", **style, **drawing.line_style(index))[0]
        for index, (x, y) in enumerate(curves)
    ]
