"""Draw a reliability curve, in the style of scikit-learn's displays."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gmmclf.calibration.curves import ReliabilityCurve, reliability_curve
from gmmclf.drawing import short_count

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The strip of row counts hangs this far below the diagram.
_STRIP = 0.2


class ReliabilityDisplay:
    """A reliability diagram: the curve, its band or intervals, and the rows in each tenth.

    After ``plot`` it has ``line_``, ``ax_`` and ``figure_``. To compare models, draw them on
    one ``ax``; the counts are those of the first.
    """

    def __init__(self, curve: ReliabilityCurve, *, name: str | None = None) -> None:
        self.curve = curve
        self.name = name

    @classmethod
    def from_predictions(
        cls,
        y: ArrayLike,
        proba: ArrayLike,
        *,
        name: str | None = None,
        ax: Axes | None = None,
        line_kw: dict[str, Any] | None = None,
        **options: Any,
    ) -> ReliabilityDisplay:
        """Compute and draw a curve. ``options`` are those of ``reliability_curve``."""
        return cls(reliability_curve(y, proba, **options), name=name).plot(ax, **(line_kw or {}))

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: ArrayLike, *, name: str | None = None, **options: Any
    ) -> ReliabilityDisplay:
        """Draw a fitted classifier's curve on held-out rows; see ``from_predictions``."""
        return cls.from_predictions(
            y,
            estimator.predict_proba(X),
            classes=estimator.classes_,
            name=type(estimator).__name__ if name is None else name,
            **options,
        )

    def plot(self, ax: Axes | None = None, **line_kw: Any) -> ReliabilityDisplay:
        """Draw on ``ax``, or a new figure. ``line_kw`` styles the curve."""
        if ax is None:
            # pyplot picks a backend on import, which only a caller without axes needs.
            import matplotlib.pyplot as plt

            ax = plt.subplots(figsize=(5, 5.4), layout="constrained")[1]
        curve = self.curve
        if not any(line.get_gid() == "diagonal" for line in ax.lines):
            self._draw_frame(ax)

        if curve.band is None:
            x, y = curve.predicted, curve.observed
            style: dict[str, Any] = {"marker": "o"}
        else:
            x, y = np.column_stack([curve.start, curve.stop]).ravel(), curve.observed.repeat(2)
            # A step of no width, as of a constant forecast, would not show without a marker.
            is_point = (curve.start == curve.stop).repeat(2)
            style = {"marker": "o", "markersize": 3, "markevery": list(is_point)}
        (self.line_,) = ax.plot(x, y, **{"label": self.name, **style, **line_kw})
        colour = self.line_.get_color()
        if curve.band is not None:
            ax.fill_between(*curve.band, color=colour, alpha=0.18, linewidth=0)
        if curve.lower is not None and curve.upper is not None:
            ax.vlines(x, curve.lower, curve.upper, color=colour, linewidth=1)
        if self.name is not None:
            for text in ax.legend(loc="upper left").get_texts():
                text.set_parse_math(False)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _draw_frame(self, ax: Axes) -> None:
        ax.plot([0, 1], [0, 1], color="0.45", linestyle=":", linewidth=1, gid="diagonal")
        counts = self.curve.histogram
        # On a linear scale the bin at zero would flatten all the others.
        heights = np.log1p(counts) / np.log1p(counts.max()) * _STRIP * 0.5
        edges = np.linspace(0, 1, len(counts) + 1)
        ax.stairs(heights - _STRIP, edges, baseline=-_STRIP, fill=True, color="0.8")
        for bar in np.flatnonzero(counts):
            ax.text(
                (bar + 0.5) / len(counts),
                heights[bar] - _STRIP + 0.008,
                short_count(counts[bar]),
                color="0.35",
                fontsize="small",
                ha="center",
                va="bottom",
            )
        ax.set(xlim=(-0.02, 1.02), ylim=(-_STRIP, 1.03), ylabel="Observed frequency")
        ticks = ["0", "0.25", "0.5", "0.75", "1"]
        ax.set_yticks([-0.75 * _STRIP, *map(float, ticks)], ["rows", *ticks])
        ax.set_xticks([*map(float, ticks)], ticks)
        subject = "the likeliest class" if self.curve.label is None else self.curve.label
        ax.set_xlabel(f"Probability given to {subject}", parse_math=False)
