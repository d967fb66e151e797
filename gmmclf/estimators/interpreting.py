"""The classifier's methods for reading a fitted model and adjusting it."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from gmmclf.encoding.sampling import draw_sample, take_census
from gmmclf.engine.rows import Rows
from gmmclf.estimators import inputs
from gmmclf.estimators.answering import answer
from gmmclf.estimators.describing import DescribingClassifier
from gmmclf.estimators.parameters import class_priors, whole_number
from gmmclf.learning.recalibration import Recalibration, recalibrate
from gmmclf.model.average import Average
from gmmclf.model.drift import Drift, measure_drift
from gmmclf.model.explanations import Explanation
from gmmclf.model.prior_shift import estimate_priors


class InterpretingClassifier(DescribingClassifier):
    _recalibration: tuple[Average, Recalibration]
    random_state: Any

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
            probabilities,
            targets,
            None if orderings is None else whole_number("orderings", orderings),
            inputs.thread_count(self.n_jobs),
        )

    def drift(self, X: Any, sample_weight: Any = None) -> pd.DataFrame:
        """Compare rows with the population that the model was fitted to. No labels are needed.

        Parameters
        ----------
        X : array-like, DataFrame or Dask collection of shape (n_samples, n_features)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        DataFrame
            A row for each column that the model uses. `psi` is the population stability index less
            what chance adds at these sizes, and `raw_psi` the plain index. `alarm` marks a `psi` of
            0.1 or more that `p_value` puts beyond chance. `blank`, `blank_before`, `new_levels`
            and `out_of_range` are shares of the rows. Its `attrs` hold the same for the `"score"`,
            the share of `"atypical"` rows, and `"alarm"`, which is true if anything raised one.

        Raises
        ------
        ValueError
            If the model was saved by release 0.1, which kept no record of its population.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from gmmclf import GMMClassifier
        >>> X, y = load_iris(return_X_y=True)
        >>> GMMClassifier(1).fit(X, y).drift(X * [1, 2, 1, 1])["alarm"].tolist()
        [False, True, False, False]
        """
        return drift_of(self, X, sample_weight).table()

    def estimate_priors(self, X: Any, *, return_interval: bool = False) -> Any:
        """Estimate the classes' shares among unlabelled rows, if only the shares have changed.

        Parameters
        ----------
        X : array-like, DataFrame or Dask collection of shape (n_samples, n_features)
        return_interval : bool, default=False

        Returns
        -------
        shares : ndarray of shape (n_classes,)
            In the order of `classes_`.
        interval : ndarray of shape (n_classes, 2)
            Each share's 95% interval. Only with `return_interval`.

        Raises
        ------
        ValueError
            If the rows clearly fit no mix of the classes as they were in training.
        """
        found = estimate_priors(self._fitted(), self._table(X, None, None, reset=False))
        return found if return_interval else found[0]

    def with_priors(self, priors: Any) -> Self:
        """Make a copy that predicts for classes with other shares. Nothing is refitted.

        Parameters
        ----------
        priors : array-like of shape (n_classes,), {class: share} or None
            None restores the shares of the training rows.

        Returns
        -------
        GMMClassifier
        """
        adjusted = copy.copy(self).set_params(priors=priors)
        average = replace(self._fitted().average, priors=class_priors(priors, self.classes_))
        adjusted._model = replace(self._model, average=average)
        return adjusted

    def recalibrated(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Make a copy whose probabilities suit new labelled rows. Nothing is refitted.

        The copy's evidence is sharpened or softened, and each class's log-odds are moved. Its
        `recalibration_` has the held-out `loss_before` and `loss_after`.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Rows that the model was not fitted to, with the classes in the shares that it will meet.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
        groups : array-like of shape (n_samples,), optional
            Rows with the same value are held out together.

        Returns
        -------
        GMMClassifier
        """
        model = self._fitted()
        if y is None:
            raise ValueError("Recalibration needs the rows' labels, but y is None.")
        table = self._table(X, y, sample_weight, groups, self.unlabeled, reset=False)
        census = take_census(table)
        self._require_known(census.classes)
        seed = inputs.seed_from(self.random_state)
        # A few numbers are fitted, so the sample that suits a search is ample.
        sample = draw_sample(table, census, seed)
        sample = sample[np.flatnonzero(sample.labels.notna())]
        adjusted, rows = copy.copy(self), sample.rows(model.schema, model.classes)
        adjusted._model, found = recalibrate(model, rows, sample.groups, seed)
        adjusted._recalibration = adjusted._model.average, found
        return adjusted

    @property
    def recalibration_(self) -> Recalibration:
        """What `recalibrated` did to make this model. It is not saved."""
        average, found = getattr(self, "_recalibration", (None, None))
        if found is None or average is not self._fitted().average:
            raise AttributeError("Only a model straight from recalibrated() has recalibration_.")
        return found

    def _require_known(self, labels: np.ndarray) -> None:
        """The distinct labels of rows to recalibrate on."""
        possible = self._model.average.shift[self._class_indexes(labels, len(labels), "y")] > 0
        if not possible.all():
            raise ValueError(
                f"y has {labels[~possible].tolist()}, which the model gives no probability. "
                "Recalibration cannot add a class; refit the model."
            )
        if len(labels) < 2:
            raise ValueError(
                f"Recalibration needs rows of at least two classes, and y has {labels.tolist()}."
            )

    def _answer(self, X: Any, ask: Callable[[Rows], np.ndarray], *width: int) -> Any:
        return answer(self, self._model.schema, X, ask, np.empty((0, *width)))


def drift_of(classifier: InterpretingClassifier, X: Any, sample_weight: Any = None) -> Drift:
    """All that `drift` finds, with the histograms that a report draws."""
    return measure_drift(
        classifier._fitted(), classifier._table(X, None, sample_weight, reset=False)
    )
