"""Draw rows with the ellipses of a mixture's components."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse, Polygon
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from scipy.special import ndtr
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from gmmclf import drawing
from gmmclf.displays.plane import DEVIATIONS, Plane, project
from gmmclf.displays.projection import DrawnGaussians, responsibilities_on
from gmmclf.encoding.schema import Schema

_MOST_IN_LEGEND = 20


class NothingToDraw(ValueError):
    """The rows have too few values, or vary in too few ways, to make a picture."""


class MixtureDisplay:
    """Rows in two dimensions, with an outline two standard deviations around each component.

    Parameters
    ----------
    plane : Plane
        The rows' ``points``, and the components' ``means`` and ``covariances`` among them.
    groups : array of shape (n,)
        Each row's position in ``names``, or -1 for a row in none.
    names : list
        The clusters or classes.
    outlines : dict
        From each component that is outlined to its position in ``names``, or -1 for black.
    tags : dict, optional
        A short text for some of those components.
    weights : array of shape (components,), optional
        The components' weights. A plane of one column needs them, for its density curves.
    uncertainty : array of shape (n,), optional
        From 0 to 1. The more uncertain a row is, the larger it is drawn.
    regions : function, optional
        From (m, 2) points to positions in ``names``. The background takes their colours.

    Attributes
    ----------
    ax_ : Axes
    figure_ : Figure
    ellipses_ : list of Patch
        One for each outline. It is a curve where a classifier has bent a skewed column.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gmmclf import GaussianMixture
    >>> X = load_iris().data
    >>> display = MixtureDisplay.from_estimator(GaussianMixture(3).fit(X), X, features=[2, 3])
    >>> len(display.ellipses_)
    3
    """

    def __init__(
        self,
        plane: Plane,
        groups: np.ndarray,
        names: Sequence,
        outlines: dict[int, int],
        *,
        tags: dict[int, str] | None = None,
        weights: np.ndarray | None = None,
        uncertainty: np.ndarray | None = None,
        regions: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> None:
        self.plane, self.groups, self.names, self.outlines = plane, groups, list(names), outlines
        self.tags, self.weights = tags or {}, weights
        self.uncertainty, self.regions = uncertainty, regions

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike | None = None,
        *,
        features: str | int | Sequence[str | int] | None = None,
        uncertainty: bool = False,
        regions: bool = False,
        ax: Axes | None = None,
    ) -> MixtureDisplay:
        """Draw a fitted ``GaussianMixture``, or the mixture by which a classifier describes rows.

        Parameters
        ----------
        estimator : GaussianMixture or GMMClassifier
        X : array or DataFrame
            Of a long table, 3,000 rows are drawn.
        y : array of shape (n,), optional
            Known classes to colour the rows by. By default they take their predictions.
        features : one or two number columns, by name or position, optional
            By default, the plane on which the components differ most. One column gives a
            histogram with the components' densities.
        uncertainty : bool
            Draw a row larger, the lower the probability of its likeliest cluster or class.
        regions : bool
            Shade each place by the likeliest cluster or class, given only the two values drawn.
        ax : Axes, optional

        Returns
        -------
        MixtureDisplay
        """
        check_is_fitted(estimator)
        model, cells = estimator._model, estimator._matched(X)
        if y is not None and np.shape(y) != (len(cells),):
            raise ValueError(f"X has {len(cells)} rows, but y has shape {np.shape(y)}.")
        shown = np.sort(np.random.default_rng(0).permutation(len(cells))[: drawing.MOST_MARKS])
        frame = pd.DataFrame(cells).iloc[shown]
        rows = model.schema.encode(frame)
        if classifies := is_classifier(estimator):
            gaussians = DrawnGaussians(model.schema, model.density.mixture, model.density.encoder)
            proba, names = model.probabilities(rows), estimator.classes_.tolist()
            table = gaussians.mixture.table
        else:
            gaussians = DrawnGaussians(model.schema, model.mixture)
            proba = model.responsibilities(rows)
            names, table = [f"Cluster {k}" for k in range(proba.shape[1])], np.eye(proba.shape[1])

        groups, outlines = proba.argmax(axis=1), dict(enumerate(table.argmax(axis=1).tolist()))
        weights, columns = gaussians.mixture.weights, _columns(features, gaussians)
        if columns:
            plane = gaussians.on_columns(rows, columns)
        elif gaussians.names:
            plane = gaussians.on_best_plane(rows)
        else:  # only levels, so an outline can only be the spread of the rows that it holds
            plane = _plane_of_levels(frame, model.schema, proba)
            regions, outlines = False, {k: k for k in range(len(names))}

        def likeliest(points: np.ndarray) -> np.ndarray:
            if classifies and columns:
                return model.probabilities(gaussians.rows_at(points, columns)).argmax(axis=1)
            votes = table * model.average.shift if classifies else table
            return (responsibilities_on(plane, weights, points) @ votes).argmax(axis=1)

        tags = {} if classifies else {k: str(k) for k in outlines}
        if y is not None and classifies:
            groups = pd.Index(names).get_indexer(np.asarray(y)[shown])
        elif y is not None:  # the colours go to the classes, and the clusters have only numbers
            if regions:
                raise ValueError("regions are coloured by cluster, so they cannot go with y.")
            groups, known = pd.factorize(np.asarray(y)[shown], sort=True)
            names, outlines = list(known), dict.fromkeys(outlines, -1)
        return cls(
            plane,
            groups,
            names,
            outlines,
            tags=tags,
            weights=weights,
            uncertainty=1 - proba.max(axis=1) if uncertainty else None,
            regions=likeliest if regions else None,
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> MixtureDisplay:
        """Draw on ``ax``, or on a new figure."""
        self.ax_ = ax = drawing.axes_or_new(ax)
        self.figure_, plane = ax.figure, self.plane
        self.ellipses_: list[Any] = []
        low, high = _frame(plane.points)
        handles = self._histogram(low, high) if len(low) == 1 else self._scatter(low, high)
        if far := int(((plane.points < low) | (plane.points > high)).any(axis=1).sum()):
            note = f"{far:,} far row{'s' * (far > 1)} not shown"
            ax.set_title(note, loc="right", fontsize="small", color="0.35")
        for i, axis in enumerate((ax.xaxis, ax.yaxis)[: len(plane.axes)]):
            axis.set_label_text(_axis_title(plane, i), parse_math=False)
            if not plane.is_exact and plane.loadings is None:
                axis.set_ticks([])
            elif plane.are_dates is not None and plane.are_dates[i]:
                axis.set_major_locator(locator := AutoDateLocator(maxticks=7))
                axis.set_major_formatter(ConciseDateFormatter(locator))
        if len(handles) <= _MOST_IN_LEGEND:
            drawing.side_legend(ax, handles, self.names)
        return self

    def _scatter(self, low: np.ndarray, high: np.ndarray) -> list:
        ax, points = self.ax_, self.plane.points
        sizes = np.full(len(points), 18.0 if len(points) < 500 else 7.0)
        if self.uncertainty is not None:
            sizes = sizes * 0.6 + 180 * self.uncertainty
        for group in np.unique(self.groups):
            own, marker = self.groups == group, drawing.point_style(group)["marker"]
            style = {"color": _ink(group, "0.6"), "marker": marker, "alpha": 0.65, "linewidths": 0}
            x, y = points[own].T
            ax.scatter(x, y, s=sizes[own], rasterized=len(points) >= 500, **style)
        ax.update_datalim([low, high])
        drawn = [k for k in self.outlines if np.isfinite(self.plane.means[k]).all()]
        for k in drawn:
            self._outline(k)
        # Outlines may reach a little past the rows, but a very wide one must not squeeze them.
        reach, (least, most) = 0.15 * (high - low), ax.dataLim.get_points()
        low = np.maximum(least - reach / 8, low - reach)
        high = np.minimum(most + reach / 8, high + reach)
        self._tag(drawn, low, high)
        if self.regions:
            self._shade(self.regions, low, high)
        ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
        return [Line2D([], [], **drawing.point_style(group)) for group in range(len(self.names))]

    def _outline(self, k: int) -> None:
        colour = _ink(self.outlines[k])
        style: dict[str, Any] = {"fill": False, "edgecolor": colour, "linewidth": 1.3, "zorder": 2}
        if self.plane.unbend:
            patch: Any = Polygon(self.plane.outline(k), **style)
        else:
            variances, directions = np.linalg.eigh(self.plane.covariances[k])
            height, width = 2 * DEVIATIONS * np.sqrt(variances.clip(0))
            angle = np.degrees(np.arctan2(directions[1, 1], directions[0, 1]))
            patch = Ellipse(tuple(self.plane.means[k]), width, height, angle=angle, **style)
        self.ellipses_.append(self.ax_.add_patch(patch))

    def _tag(self, drawn: list[int], low: np.ndarray, high: np.ndarray) -> None:
        """Put each tag on its outline, in the visible place that is furthest from the others."""
        outlines = {k: (self.plane.outline(k) - low) / (high - low) for k in drawn}
        for k in self.tags.keys() & outlines:
            own, others = outlines[k], [outlines[other] for other in drawn if other != k]
            room = cdist(own, np.vstack([(0.5, 0.5), *others])).min(axis=1)
            place = own[np.argmax(room - 9 * (np.abs(own - 0.5) > 0.47).any(axis=1))]
            box = {"boxstyle": "round,pad=0.2", "fc": "white", "ec": _ink(self.outlines[k])}
            text: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": "small"}
            x, y = low + place * (high - low)
            self.ax_.text(x, y, self.tags[k], bbox=box, parse_math=False, clip_on=True, **text)

    def _shade(self, regions: Callable, low: np.ndarray, high: np.ndarray) -> None:
        x, y = np.meshgrid(*np.linspace(low, high, drawing.SERIES_POINTS).T)
        found = regions(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
        tints = to_rgba_array([drawing.colour(i) for i in range(len(self.names))], alpha=0.13)
        extent = (low[0], high[0], low[1], high[1])
        self.ax_.imshow(tints[found], extent=extent, origin="lower", aspect="auto", zorder=0)

    def _histogram(self, low: np.ndarray, high: np.ndarray) -> list:
        """Draw stacked bars of the groups, under each component's share of the density."""
        ax, plane, values = self.ax_, self.plane, self.plane.points[:, 0]
        if self.weights is None:
            raise ValueError("A plane of one column needs the components' weights.")
        edges = np.linspace(low[0], high[0], 1 + int(np.clip(2 * np.sqrt(len(values)), 10, 60)))
        width, below, handles = edges[1] - edges[0], np.zeros(len(edges) - 1), []
        for group in range(len(self.names)):
            counts = np.histogram(values[self.groups == group], edges)[0]
            top = below + counts / width / np.isfinite(values).sum()
            style: dict[str, Any] = {"color": drawing.colour(group), "alpha": 0.4, "linewidth": 0}
            handles.append(ax.stairs(top, edges, baseline=below, fill=True, **style))
            below = top
        scores = np.linspace(-4, 4, 161)
        for k, group in self.outlines.items():
            places = plane.means[k] + scores[:, None] * np.sqrt(plane.covariances[k, 0])
            x = (plane.unbend(places) if plane.unbend else places)[:, 0]
            # A density has no height where the places stop moving, as at a column's edge.
            steps = np.gradient(x)
            density = np.gradient(ndtr(scores)) / np.where(steps > 0, steps, np.nan)
            ax.plot(x, self.weights[k] * density, color=_ink(group))
        ax.set(xlim=(low[0] - 2 * width, high[0] + 2 * width), ylabel="Density")
        ax.set_ylim(0, min(ax.get_ylim()[1], 2 * below.max()) or 1)
        return handles


def _axis_title(plane: Plane, i: int) -> str:
    names = [drawing.label(name, 40 if plane.is_exact else 20) for name in plane.axes[i][:2]]
    if plane.loadings is None:
        return "Mostly " * (not plane.is_exact) + ", ".join(names)
    loadings = (f"{name} {r:+.2f}" for name, r in zip(names, plane.loadings[i], strict=False))
    return "\n".join([f"Discriminant {i + 1}", *loadings])


def _columns(features: Any, gaussians: DrawnGaussians) -> list[int]:
    """Return positions among the number columns. With none, the best plane is drawn."""
    numbers = gaussians.names
    if features is None:
        return list(range(len(numbers))) if len(numbers) <= 2 else []
    every = [column.name for column in gaussians.schema.columns]
    by_position = dict(zip(range(-len(every), len(every)), every * 2, strict=True))
    names = [by_position.get(each, each) for each in np.ravel(np.array(features, object))]
    if len(set(names)) != len(names) or len(names) not in (1, 2) or set(names) - set(numbers):
        raise ValueError(f"features must be one or two of the columns {numbers}; got {features!r}.")
    return [numbers.index(name) for name in names]


def _plane_of_levels(frame: pd.DataFrame, schema: Schema, proba: np.ndarray) -> Plane:
    named = frame.set_axis([column.name for column in schema.columns], axis=1)
    levels, groups = named.iloc[:, schema.categorical], proba.argmax(axis=1)
    if (plane := project(levels, groups, proba, np.ones(len(frame)))) is None:
        raise NothingToDraw("The rows vary in too few ways to be drawn on a plane.")
    return plane


def _frame(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return corners around the rows, without the few so far out as to squeeze the rest."""
    points = points[np.isfinite(points).all(axis=1)]
    if not len(points):
        raise NothingToDraw("No row has values in the columns that are to be drawn.")
    spare = len(points) // 50
    low, high = np.sort(points, axis=0)[[spare, -1 - spare]]
    reach = np.where(high > low, 3 * (high - low), np.inf)
    near = points[((points >= low - reach) & (points <= high + reach)).all(axis=1)]
    low, high = near.min(axis=0), near.max(axis=0)
    rounding = 1e-12 * np.abs(low)
    margin = (high - low <= rounding) * np.maximum(1, 1000 * rounding)
    return low - margin, high + margin


def _ink(group: int, of_none: str = "black") -> str:
    return drawing.colour(group) if group >= 0 else of_none
