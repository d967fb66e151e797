"""The axes and the legend of a display that has one panel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gmmclf import drawing

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    # pyplot picks a backend on import, which only a caller without axes needs.
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(6.4, 4.4), layout="constrained")[1]


def side_legend(ax: Axes, handles: Sequence, labels: Sequence) -> None:
    """A legend to the right of the axes, where it hides nothing. Labels show as typed."""
    legend = ax.legend(
        handles,
        ["label"] * len(handles),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize="small",
        handletextpad=0.4,
        labelspacing=0.35,
        borderaxespad=0.2,
    )
    for entry, label in zip(legend.get_texts(), labels, strict=True):
        entry.set(text=drawing.label(label, 18), parse_math=False)
