"""Draw what a search tried, and what it chose."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from gmmclf import drawing

_TITLES = {"bic": "BIC", "aic": "AIC", "icl": "ICL", "log_loss": "Held-out log loss"}


class SelectionDisplay:
    """A criterion against the count of components, with a line for each covariance model.

    Lower is better, and a ring marks what was chosen. The legend runs from the best model to the
    worst. Fits so poor that they would flatten the other lines are above the top edge.

    Parameters
    ----------
    curves : DataFrame
        The criterion, with a row for each count and a column for each model.
    chosen : list of (count, value)
    criterion : "bic", "aic", "icl" or "log_loss"

    Attributes
    ----------
    ax_ : Axes
    figure_ : Figure
    lines_ : dict
        From each model to its line.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gmmclf import GaussianMixture
    >>> model = GaussianMixture([1, 2, 3], covariance_type=["EEE", "VEV"]).fit(load_iris().data)
    >>> list(SelectionDisplay.from_estimator(model).lines_)
    ['VEV', 'EEE']
    """

    def __init__(
        self, curves: pd.DataFrame, chosen: list[tuple[int, float]], criterion: str
    ) -> None:
        self.curves, self.chosen, self.criterion = curves, chosen, criterion

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, criterion: str | None = None, ax: Axes | None = None
    ) -> SelectionDisplay:
        """Draw the ``search_results_`` of a fitted ``GaussianMixture`` or ``GMMClassifier``.

        Parameters
        ----------
        estimator : GaussianMixture or GMMClassifier
        criterion : "bic", "aic", "icl" or "log_loss", optional
            By default, the one that made the choice.
        ax : Axes, optional

        Returns
        -------
        SelectionDisplay
        """
        check_is_fitted(estimator)
        results = estimator.search_results_
        criterion = criterion or getattr(estimator._model, "criterion", None)
        criterion = criterion or {"cv": "log_loss"}.get(estimator.selection, estimator.selection)
        known = [name for name in _TITLES if name in results and np.isfinite(results[name]).any()]
        if criterion not in known:
            raise ValueError(f"This model's search has no {criterion!r}; it has {known or 'none'}.")
        if is_classifier(estimator):
            is_gaussian, is_chosen = results["kind"] == "gaussian", results["weight"] > 0
            models = results["covariance_type"].where(is_gaussian, results["kind"])
        else:
            # A file from release 0.1 has one covariance type, and no column for it.
            results = pd.DataFrame(
                {"covariance_type": estimator.covariance_type_, "found": True, **results}
            )
            results[criterion] = results[criterion].where(results["found"])
            models = results["covariance_type"]
            is_chosen = models == estimator.covariance_type_
            is_chosen &= results["n_components"] == estimator.n_components_
        values = results[criterion].where(np.isfinite(results[criterion]))
        curves = values.groupby([results["n_components"], models]).min().unstack()
        chosen = list(zip(results["n_components"][is_chosen], values[is_chosen], strict=True))
        return cls(curves.dropna(axis=1, how="all"), chosen, criterion).plot(ax)

    def plot(self, ax: Axes | None = None) -> SelectionDisplay:
        """Draw on ``ax``, or on a new figure."""
        self.ax_ = ax = drawing.axes_or_new(ax)
        self.figure_, self.lines_ = ax.figure, {}
        least = self.curves.min().sort_values(kind="stable")
        for rank, name in enumerate(least.index):
            curve = self.curves[name].dropna()
            style = drawing.point_style(rank)
            style.update(linestyle="-" if rank < len(drawing.COLOURS) else "--", markersize=4.5)
            style.update(linewidth=1.8 if rank == 0 else 0.9, zorder=3 - rank / len(least))
            (self.lines_[name],) = ax.plot(curve.index, curve, **style)
        x, y = np.reshape(self.chosen, (-1, 2)).T
        ring = ax.scatter(x, y, s=130, c="none", edgecolors="black", zorder=4)

        # All of the best model's line is shown, and the lowest point of at least half of the rest.
        ends = [self.curves[least.index[0]].max(), least.median(), *(v for _, v in self.chosen)]
        low, top = least.iloc[0], np.nanmax(ends)
        if self.criterion == "log_loss":  # it has a true zero, so up to thrice the best is near
            top = max(top, least[least <= 3 * low].max())
        if low < top and self.curves.max(axis=None) > low + 2 * (top - low):
            ax.set_ylim(low - 0.07 * (top - low), low + 1.5 * (top - low))
        counts = self.curves.index.to_numpy()
        if counts[-1] > 3 * len(counts) > 3:
            ax.set_xscale("log")
            ax.minorticks_off()
        ax.set_xticks(ticks := counts[:: -(-len(counts) // 12)], [str(count) for count in ticks])
        ax.set(xlabel="Components", ylabel=f"{_TITLES[self.criterion]} (lower is better)")
        ax.ticklabel_format(axis="y", useOffset=False)
        ax.grid(axis="y", color="0.92")
        labels = [f"{name} ↑" if v > ax.get_ylim()[1] else name for name, v in least.items()]
        drawing.side_legend(ax, [*self.lines_.values(), ring], [*labels, "chosen"])
        return self
