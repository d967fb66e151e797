"""The classifier's answers for rows, and its fitted attributes."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from gmmclf.encoding.columns import UNSEEN
from gmmclf.encoding.tables import Block, MemoryTable
from gmmclf.engine.rows import Rows
from gmmclf.estimators import inputs
from gmmclf.estimators.answering import answer
from gmmclf.estimators.interpreting import InterpretingClassifier
from gmmclf.estimators.parameters import whole_number
from gmmclf.model.ensemble import Ensemble
from gmmclf.model.passes import in_passes
from gmmclf.model.set_aside import SetAside


class PredictingClassifier(ClassifierMixin, InterpretingClassifier):
    random_state: Any
    unlabeled: Any

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability, which equals `responsibilities(X) @ class_table_`.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Lazy, like the other answers, if X is a Dask collection.
        """
        return self._predict(X, self._fitted().probabilities, np.empty((0, len(self.classes_))))

    def predict(self, X: Any) -> np.ndarray:
        """Each row's likeliest class.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        model = self._fitted()

        def likeliest(rows: Rows) -> np.ndarray:
            return model.classes[model.probabilities(rows).argmax(axis=1)]

        return self._predict(X, likeliest, model.classes[:0])

    def _predict(self, X: Any, ask: Callable[[Rows], np.ndarray], like: np.ndarray) -> Any:
        """Answer, and warn of the rows that have a level which the model has not seen."""
        schema, unseen = self._model.schema, []

        def counting(rows: Rows) -> np.ndarray:
            marks = rows.levels[:, : len(schema.categorical)] == UNSEEN
            unseen.append(np.append(marks.sum(axis=0), marks.any(axis=1).sum()))
            return ask(rows)

        answers = answer(self, schema, X, counting, like)
        *by_column, count = sum(unseen, np.zeros(len(schema.categorical) + 1, int))
        if count:
            names = [
                schema.columns[j].name
                for j, n in zip(schema.categorical, by_column, strict=True)
                if n
            ]
            warnings.warn(
                f"{count:,} {'row has' if count == 1 else 'rows have'} a level not seen in "
                f"training, in {', '.join(map(repr, names))}. Such a cell gives no evidence.",
                stacklevel=3,
            )
        return answers

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`, over the rows that have a label.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        float
        """
        model = self._fitted()
        table = self._table(X, y, sample_weight, unlabeled=self.unlabeled, reset=False)
        right, total = np.sum(list(table.map(partial(_weight_right, model))), axis=0)
        if not total:
            raise ValueError("No row has both a label and a weight, so there is nothing to score.")
        return float(right / total)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._predict(
            X, partial(_log_probabilities, self._fitted()), np.empty((0, len(self.classes_)))
        )

    def decision_function(self, X: Any) -> np.ndarray:
        """The second class's log-odds if there are two, and otherwise the log-probabilities.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
        """
        model = self._fitted()
        if len(model.classes) != 2:
            return self.predict_log_proba(X)
        return self._predict(
            X, lambda rows: np.diff(_log_probabilities(model, rows))[:, 0], np.empty(0)
        )

    def responsibilities(self, X: Any) -> np.ndarray:
        """Each component's share of each row, over all members.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            In the order of `components_`.
        """
        return self._answer(X, self._fitted().responsibilities, len(self.class_table_))

    def score_samples(self, X: Any) -> np.ndarray:
        """The log-density of each row's present cells, in the units of X.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._answer(X, self._fitted().log_density)

    def typicality(self, X: Any) -> np.ndarray:
        """A p-value for the hypothesis that a row is from a known class.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
            Small for a novel row, a far cell or an unseen level.
        """
        return self._answer(X, self._fitted().p_values)

    def set_aside(self, X: Any) -> pd.DataFrame:
        """The cells that are too far out to use, and that predictions take as unknown.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)

        Returns
        -------
        DataFrame
            Each cell's `row` (its position in X), `column` and `value`.
        """
        model = self._fitted()
        block = inputs.as_block(inputs.match_columns(self, inputs.as_cells(X)))
        parts = MemoryTable(block).map(partial(SetAside.of, model.schema, model.bounds))
        return SetAside.joined(parts).table(model.schema)

    def impute(self, X: Any) -> np.ndarray | pd.DataFrame:
        """Fill missing cells with conditional means, or with the likeliest levels.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)

        Returns
        -------
        ndarray or DataFrame
            A copy of X.
        """
        model, cells = self._fitted(), inputs.as_cells(X)
        matched = inputs.match_columns(self, cells)
        frame = model.density_under_priors.impute(model.schema, pd.DataFrame(matched))
        return frame[cells.columns] if isinstance(cells, pd.DataFrame) else frame.to_numpy()

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[Any, np.ndarray]:
        """Draw new rows from the model's density.

        Parameters
        ----------
        n_samples : int, default=1
        random_state : int or RandomState, default=None
            None takes the model's.

        Returns
        -------
        X : ndarray or DataFrame
            In the original units.
        y : ndarray of shape (n_samples,)
        """
        model = self._fitted()
        seed = inputs.seed_from(self.random_state if random_state is None else random_state)
        count = whole_number("n_samples", n_samples)
        frame, labels = model.density_under_priors.sample(
            model.schema, count, np.random.default_rng(seed)
        )
        if self._column_labels:
            return frame.set_axis(self._column_labels, axis=1), model.classes[labels]
        return frame.to_numpy(), model.classes[labels]

    @property
    def priors_(self) -> np.ndarray:
        """(classes,) the probabilities of a row with no evidence."""
        return self._fitted().average.base_rate * self._model.average.shift

    @property
    def class_table_(self) -> np.ndarray:
        """(components, classes) p(class | component)."""
        return self._fitted().average.class_table

    @property
    def purity_(self) -> np.ndarray:
        """(components,) the share of each one's class among the training rows that it claims."""
        return self._fitted().profiles.purity

    @property
    def components_(self) -> pd.DataFrame:
        """A row for each component, with its centre and spread in the units of X."""
        return self._fitted().profiles.table(self._model.schema, self.classes_, self._model.average)

    @property
    def column_kinds_(self) -> dict[str, str]:
        """How each column is read: "number", "date", "level" or "unused"."""
        return {column.name: column.kind for column in self._fitted().schema.columns}

    @property
    def set_aside_(self) -> pd.DataFrame:
        """The training cells that were too far out to use, as `set_aside` lists them."""
        return self._fitted().set_aside.table(self._model.schema)

    @property
    def special_codes_(self) -> dict[str, tuple[float, ...]]:
        """Far, frequent values, such as -999, that say something about the class."""
        schema = self._fitted().schema
        return {schema.columns[f.column].name: f.codes for f in schema.flags.values() if f.codes}

    @property
    def levels_(self) -> dict[str, tuple[str, ...]]:
        return {c.name: c.levels for c in self._fitted().schema.columns if c.kind == "level"}

    @property
    def search_results_(self) -> pd.DataFrame:
        """A row for each candidate that was tried."""
        return pd.DataFrame(self._fitted().history.search_results)

    @property
    def converged_(self) -> bool:
        """Whether every member's EM ended because it had less than `tol` left to gain."""
        return self._fitted().history.converged

    @property
    def history_(self) -> list[np.ndarray]:
        """For each member, EM's objective for each row at each iteration."""
        return list(self._fitted().history.objectives)

    @property
    def n_iter_(self) -> int:
        return max(map(len, self._fitted().history.objectives))


def _log_probabilities(model: Ensemble, rows: Rows) -> np.ndarray:
    return np.log(np.maximum(model.probabilities(rows), np.finfo(float).tiny))


def _weight_right(model: Ensemble, block: Block) -> tuple[float, float]:
    """The weight of the rows whose label is predicted, and of all rows with a label."""
    labels = [*block.labels.categories, *model.classes]
    if len({isinstance(label, str) for label in labels}) > 1:
        raise ValueError(f"y has labels like {labels[0]!r}, and the model like {labels[-1]!r}.")
    rows = block.rows(model.schema, model.classes)
    right = in_passes(model.probabilities, rows).argmax(axis=1) == rows.labels
    return block.weights @ right, block.weights @ (block.labels.codes >= 0)
