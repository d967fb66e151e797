"""The classifier's methods for printing a fitted model, and for reading its parameters."""

from typing import Any

import numpy as np

from gmmclf.encoding.tables import Block
from gmmclf.engine.rows import Rows
from gmmclf.estimators.base import MixtureEstimator
from gmmclf.estimators.classifier_summary import summarise
from gmmclf.model.ensemble import Ensemble
from gmmclf.model.gaussians import SoleGaussians


class DescribingClassifier(MixtureEstimator):
    _model: Ensemble
    unlabeled: Any

    @property
    def classes_(self) -> np.ndarray:
        return self._fitted().classes

    def summary(self) -> str:
        """Describe the model in a page of text: its classes, members and leading components.

        Returns
        -------
        str
        """
        return summarise(self._fitted())

    @property
    def weights_(self) -> np.ndarray:
        """(components,) Like `means_`, `covariances_` and `bic`, it needs one Gaussian member."""
        return self._gaussians("weights_").weights

    @property
    def means_(self) -> np.ndarray:
        """(components, number and date columns) in the units of X, with dates in seconds."""
        return self._gaussians("means_").means

    @property
    def covariances_(self) -> np.ndarray:
        """In the units of X, and in scikit-learn's shape for the member's covariance type.

        "spherical" has the shape of "diag", because its spheres are in standardised units.
        """
        return self._gaussians("covariances_").covariances

    def bic(self, X: Any, y: Any) -> float:
        """The Bayesian information criterion of a model with one Gaussian member. Lower is better.

        The likelihood is of the rows together with their labels. A shared mixture is fitted with
        the labels hidden, so its likelihood is of the rows alone.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)

        Returns
        -------
        float
        """
        gaussians, model = self._gaussians("bic"), self._model
        table = self._table(X, y, None, unlabeled=self.unlabeled, reset=False)

        def encoded(block: Block) -> Rows:
            labels = block.labels.remove_unused_categories().categories
            self._class_indexes(labels, len(labels), "y")
            return block.rows(model.schema, model.classes)

        return gaussians.bic(Rows.joined(table.map(encoded)))

    def _gaussians(self, name: str) -> SoleGaussians:
        if gaussians := SoleGaussians.of(self._fitted()):
            return gaussians
        count = len(self._model.average.members)
        raise AttributeError(
            f"{name} needs a model of one Gaussian mixture, and this one "
            f"{f'averages {count} mixtures' if count > 1 else 'is binned'}. Fit "
            "GMMClassifier(max_members=1, binning=False, warp=False) or GMMClassifier.textbook(), "
            "or read components_, which every model has."
        )

    def _class_indexes(self, labels: Any, count: int, name: str) -> np.ndarray:
        """From one label, or one for each of `count` rows."""
        labels = np.asarray(labels, dtype=object)
        if labels.shape not in ((), (count,)):
            raise ValueError(f"X has {count} rows, but {name} has shape {labels.shape}.")
        labels, classes = np.broadcast_to(labels, count), self.classes_.tolist()
        known = {label: index for index, label in enumerate(classes)}
        indexes = np.array([known.get(label, -1) for label in labels])
        if (indexes < 0).any():
            raise ValueError(
                f"{name} has {labels[indexes.argmin()]!r}, and the model's classes are {classes}."
            )
        return indexes
