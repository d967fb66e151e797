"""What the two estimators share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gmmclf.encoding.tables import MemoryTable, Table
from gmmclf.engine.threads import single_blas_thread
from gmmclf.estimators import inputs
from gmmclf.storage.model_file import write_model
from gmmclf.storage.saved import Saved


class MixtureEstimator(BaseEstimator):
    """Everything that a fit learns is in one frozen value, `_model`. Attributes are read off it."""

    n_jobs: int | None
    _model: Any
    _column_labels: list[Any] | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        # scikit-learn's own mixtures refuse sparse input, and its checks expect that of ours.
        tags.input_tags.sparse = isinstance(self, ClassifierMixin)
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _fitted(self) -> Any:
        if not hasattr(self, "_model"):
            check_is_fitted(self)
        return self._model

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model as arrays and JSON, for `gmmclf.load`.

        Parameters
        ----------
        path : str or path-like
            The file to write. It is replaced only once the new one is complete.
        """
        model, parameters = self._fitted(), self.get_params(deep=False)
        if isinstance(parameters["random_state"], np.random.RandomState):
            parameters["random_state"] = None
        write_model(path, Saved(model, parameters, self.n_features_in_, self._column_labels))

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """A fit that fails or is interrupted leaves the estimator as it was."""
        before = dict(self.__dict__)
        try:
            with single_blas_thread():
                yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def _table(
        self,
        X: Any,
        y: Any,
        weights: Any,
        groups: Any = None,
        unlabeled: Any = None,
        *,
        reset: bool = True,
    ) -> Table:
        """With `reset`, X's columns become the estimator's. Without, they are matched to those."""
        check_columns = inputs.learn_columns if reset else inputs.match_columns
        if inputs.is_dask(X):
            from gmmclf.estimators.distributed import DaskTable, header, in_order

            X = in_order(X, check_columns(self, header(X)))
            return DaskTable(X, y, weights, groups, unlabeled=unlabeled)
        cells = check_columns(self, self._cells(X))
        block = inputs.as_block(cells, y, weights, groups, unlabeled=unlabeled)
        return MemoryTable(block, inputs.thread_count(self.n_jobs))

    def _batch(self, X: Any) -> np.ndarray | pd.DataFrame:
        if inputs.is_dask(X):
            raise TypeError("partial_fit takes a batch in memory; give a Dask table to fit.")
        check_columns = inputs.match_columns if hasattr(self, "_model") else inputs.learn_columns
        return check_columns(self, self._cells(X))

    def _cells(self, X: Any) -> np.ndarray | pd.DataFrame:
        if issparse(X) and not self.__sklearn_tags__().input_tags.sparse:
            raise TypeError(f"{type(self).__name__} does not fit sparse input: pass X.toarray().")
        return inputs.as_cells(X)


def require_weight(weights: np.ndarray) -> None:
    if not weights.any():
        raise ValueError("Every sample weight is zero, so there is nothing to fit.")
