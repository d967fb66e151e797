"""The classifier's methods for reading a fitted model and adjusting it."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from gmmclf.engine.rows import Rows
from gmmclf.estimators import inputs
from gmmclf.estimators.answering import answer
from gmmclf.estimators.base import MixtureEstimator
from gmmclf.estimators.parameters import class_priors, whole_number
from gmmclf.model.ensemble import Ensemble
from gmmclf.model.explanations import Explanation
from gmmclf.model.prior_shift import likeliest_priors


class InterpretingClassifier(MixtureEstimator):
    _model: Ensemble
    priors_: Any

    def explain(
        self, X: Any, target_class: Any = None, *, orderings: int | None = None
    ) -> Explanation:
        """Share each row's log-odds among its columns, by Shapley values.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
        target_class : label, or array-like of shape (n_samples,), optional
            The class that a positive contribution speaks for: one for all rows, or one for each,
            such as the decisions taken. By default, each row's predicted class.
        orderings : int, optional
            Up to ten columns the values are exact. With more, this many orderings of the columns
            are sampled, at one prediction a column each. The default is 20, falling to 2 on the
            widest tables.

        Returns
        -------
        Explanation
            With `contributions`, `importance`, `prediction`, `evidence` and `components`.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from gmmclf import GMMClassifier
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> GMMClassifier(1).fit(X, y).explain(X, target_class=2).contributions.shape
        (150, 4)
        """
        model, cells = self._fitted(), inputs.match_columns(self, inputs.as_cells(X))
        # The tables are computed later, by when the caller may have changed X.
        rows = copy.deepcopy(model.schema.encode(cells))
        probabilities = self._answer(cells, model.probabilities, len(model.classes))
        targets = probabilities.argmax(axis=1)
        if target_class is not None:
            targets = self._class_indexes(target_class, len(rows), "target_class")
        return Explanation(
            model,
            rows,
            cells.index if isinstance(cells, pd.DataFrame) else pd.RangeIndex(len(rows)),
            self.priors_,
            probabilities,
            targets,
            None if orderings is None else whole_number("orderings", orderings),
            inputs.thread_count(self.n_jobs),
        )

    def estimate_priors(self, X: Any) -> np.ndarray:
        """The classes' shares among these unlabelled rows, in the order of `classes_`."""
        unshifted = self.with_priors(None)
        return likeliest_priors(np.asarray(unshifted.predict_proba(X)), unshifted.priors_)

    def with_priors(self, priors: Any) -> Self:
        """A copy that predicts for classes with these shares. Nothing is refitted."""
        adjusted = copy.copy(self).set_params(priors=priors)
        average = replace(self._fitted().average, priors=class_priors(priors, self.classes_))
        adjusted._model = replace(self._model, average=average)
        return adjusted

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

    def _answer(self, X: Any, ask: Callable[[Rows], np.ndarray], *width: int) -> Any:
        return answer(self, self._model.schema, X, ask, np.empty((0, *width)))

    @property
    def classes_(self) -> np.ndarray:
        return self._fitted().classes
