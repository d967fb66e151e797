"""Draw a reliability curve, in the style of scikit-learn's displays."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gmmclf.calibration.curves import LOG_EDGES, ReliabilityCurve, reliability_curve
from gmmclf.drawing import axes_or_new, short_count

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The strip of row counts takes this share of the axes' height, below the diagram.
_STRIP = 0.16
# With this share of the rows in the first tenth, linear axes would hide them in a corner.
_CROWDED = 0.8


class ReliabilityDisplay:
    """A reliability diagram: the curve, its band or intervals, and a strip of row counts.

    After ``plot`` it has ``line_``, ``ax_`` and ``figure_``. To compare models, draw them on
    one ``ax``; the counts are those of the first. ``log_scale`` gives logarithmic axes, which by
    default are used for a rare class: where four rows in five have a probability under 0.1.
    """

    def __init__(
        self, curve: ReliabilityCurve, *, name: str | None = None, log_scale: bool | None = None
    ) -> None:
        self.curve = curve
        self.name = name
        is_crowded = curve.histogram[0] >= _CROWDED * curve.histogram.sum()
        self.log_scale = bool(is_crowded) if log_scale is None else log_scale

    @classmethod
    def from_predictions(
        cls,
        y: ArrayLike,
        proba: ArrayLike,
        *,
        name: str | None = None,
        ax: Axes | None = None,
        line_kw: dict[str, Any] | None = None,
        log_scale: bool | None = None,
        **options: Any,
    ) -> ReliabilityDisplay:
        """Compute and draw a curve. ``options`` are those of ``reliability_curve``."""
        curve = reliability_curve(y, proba, **options)
        return cls(curve, name=name, log_scale=log_scale).plot(ax, **(line_kw or {}))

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
        ax, curve = axes_or_new(ax, 5, 5.4), self.curve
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
        edges, ticks = np.linspace(0, 1, len(counts) + 1), np.linspace(0, 1, 5)
        if self.log_scale:
            edges, counts, ticks = self._log_axes(ax)
        scale = ax.yaxis.get_transform()
        span = scale.transform([1.0])[0]
        low, high, bottom, strip, top = scale.inverted().transform(
            span * np.array([-0.02, 1.02, -0.2, -0.15, 1.03])
        )
        ax.set(xlim=(low, high), ylim=(bottom, top), ylabel="Observed frequency")
        labels = [f"{100 * tick:g}%" if self.log_scale else f"{tick:g}" for tick in ticks]
        ax.set_xticks(ticks, labels)
        ax.set_yticks([strip, *ticks], ["rows", *labels])

        # On a linear scale the bin at zero would flatten all the others.
        heights = np.log1p(counts) / np.log1p(counts.max()) * _STRIP * 0.5
        style: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False}
        ax.stairs(heights, edges, fill=True, color="0.8", **style)
        places = scale.transform(edges)
        middles = scale.inverted().transform((places[1:] + places[:-1]) / 2)
        style |= {"color": "0.35", "fontsize": "small", "ha": "center", "va": "bottom"}
        for bar in np.flatnonzero(counts):
            ax.text(middles[bar], heights[bar] + 0.007, short_count(counts[bar]), **style)
        subject = "the likeliest class" if self.curve.label is None else self.curve.label
        ax.set_xlabel(f"Probability given to {subject}", parse_math=False)

    def _log_axes(self, ax: Axes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Set log scales; return the edges and counts of the strip's bars, and the ticks."""
        # They start at about a tenth of the mean probability, and are linear below to show 0.
        mean = np.average(self.curve.predicted, weights=self.curve.count)
        decades = int(np.clip(np.round(-np.log10(max(mean, 1e-9) / 10)), 2, 5))
        edges = np.append(0, LOG_EDGES[-2 * decades - 1 :])
        for set_scale in (ax.set_xscale, ax.set_yscale):
            set_scale("symlog", linthresh=edges[1], linscale=0.6)
        ax.minorticks_off()
        counts = self.curve.log_histogram
        counts = np.append(counts[: -2 * decades].sum(), counts[-2 * decades :])
        return edges, counts, np.append(0, edges[1::2])
