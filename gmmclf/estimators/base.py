"""What the two estimators share."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gmmclf.encoding.frames import is_dask
from gmmclf.encoding.sizes import Sizes
from gmmclf.encoding.tables import MemoryTable, Table
from gmmclf.engine.devices import on_host
from gmmclf.engine.threads import single_blas_thread
from gmmclf.estimators import inputs
from gmmclf.estimators.answering import answer
from gmmclf.estimators.on_device import DeviceTable, for_numpy, log_densities
from gmmclf.export.forms import export_file
from gmmclf.model.density import Density
from gmmclf.scoring.rows import Rows
from gmmclf.scoring.scorer import Scorer
from gmmclf.storage.model_file import plain_scorer, write_model
from gmmclf.storage.saved import Saved


class MixtureEstimator(BaseEstimator):
    """Everything that a fit learns is in one frozen value, `_model`. Attributes are read off it."""

    n_jobs: int | None
    _sizes = Sizes()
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
        write_model(path, self._saved())

    def scorer(self) -> Scorer:
        """Give the model as plain data, which answers one row quickly and needs only NumPy."""
        return plain_scorer(self._saved())

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        dialect: str | None = None,
        table: str | None = None,
        score: float | None = None,
        odds: float | None = None,
        doubling: float | None = None,
        good_class: Any = None,
    ) -> None:
        """Write the model in a form that runs without Python, once that gives the same answers.

        Parameters
        ----------
        path : str or path-like
            Its suffix chooses the form: ".onnx", ".sql", or ".csv" for a scorecard's points.
        dialect : {"duckdb", "postgres", "sqlite", "bigquery", "snowflake", "spark"}, default=None
            For SQL. None is "duckdb".
        table : str, default=None
            The table or view that the SQL reads, such as "loans.applicants". None is "new_rows".
        score, odds, doubling : float, default=None
            For a scorecard. A total of `score` means `odds` to 1 on `good_class`, and `doubling`
            more points double the odds. None is 600, 50 and 20.
        good_class : label, default=None
            For a scorecard, the class that high scores speak for. None is the commoner in training.

        Raises
        ------
        ValueError
            If the form cannot hold the model, or its answers differ. Nothing is written then.
        ImportError
            If the form's extra, `onnx` or `sql`, is not installed.
        """
        scale = {"score": score, "odds": odds, "doubling": doubling, "good_class": good_class}
        # The export carries the hash of the model's file.
        with TemporaryDirectory() as folder:
            self.save(model_file := os.path.join(folder, "model.gmm"))
            export_file(model_file, path, dialect=dialect, table=table, **scale)

    def score_samples(self, X: Any) -> np.ndarray:
        """Give the log-density of each row's present cells, in the units of X."""
        model, density = self._fitted(), self._density
        is_plain = not (model.schema.derived or density.encoder.bent.any())
        if table := self._on_device(X, "" if is_plain else "A warped or derived column's density"):
            return log_densities(table, model.schema, density)
        return self._answer(X, model.log_density, np.empty(0))

    def typicality(self, X: Any) -> np.ndarray:
        """Give a p-value for "this row is from a known class or cluster". Small means novel."""
        return self._answer(X, self._fitted().p_values, np.empty(0))

    def impute(self, X: Any) -> np.ndarray | pd.DataFrame:
        """Give a copy of X with conditional means, or likeliest levels, in its missing cells."""
        model, cells = self._fitted(), inputs.as_cells(for_numpy(X))
        frame = pd.DataFrame(inputs.match_columns(self, cells))
        with single_blas_thread():
            frame = self._density.imputed(model.schema, model.density_bounds, frame)
        return frame[cells.columns] if isinstance(cells, pd.DataFrame) else frame.to_numpy()

    @property
    def column_kinds_(self) -> dict[str, str]:
        """How each column is read: "number", "date", "level" or "unused"."""
        return {column.name: column.kind for column in self._fitted().schema.columns}

    @property
    def levels_(self) -> dict[str, tuple[str, ...]]:
        return {c.name: c.levels for c in self._fitted().schema.columns if c.kind == "level"}

    @property
    def search_results_(self) -> pd.DataFrame:
        """A row for each candidate that was tried."""
        return pd.DataFrame(self._fitted().search_results)

    @property
    def _density(self) -> Density:
        return self._fitted().density

    def _saved(self) -> Saved:
        model = self._fitted()
        parameters = {name: on_host(it) for name, it in self.get_params(deep=False).items()}
        if isinstance(parameters["random_state"], np.random.RandomState):
            parameters["random_state"] = None
        return Saved(model, parameters, self.n_features_in_, self._column_labels)

    def _answer(self, X: Any, ask: Callable[[Rows], np.ndarray], like: np.ndarray) -> Any:
        return answer(self, self._model.schema, for_numpy(X), ask, like)

    def _matched(self, X: Any) -> np.ndarray | pd.DataFrame:
        """Return the cells of X, in memory and in the order of the model's columns."""
        return inputs.match_columns(self, inputs.as_cells(for_numpy(X)))

    def _on_device(self, X: Any, obstacle: str = "") -> DeviceTable | None:
        """Give X as a table to answer for where it lies, or None if it is for NumPy."""

        def found(table: DeviceTable) -> str:
            inputs.match_columns(self, table.positions)
            others = (
                it for it in self._model.schema.columns if it.kind in ("level", "date") or it.order
            )
            return next((f"The column {it.name!r}, of levels or dates," for it in others), obstacle)

        self._fitted()
        return DeviceTable.of(X, found, self._sizes.device_entries)

    def _as_given(self, frame: pd.DataFrame) -> np.ndarray | pd.DataFrame:
        """Return made-up rows in the form of the training table."""
        return (
            frame.set_axis(self._column_labels, axis=1) if self._column_labels else frame.to_numpy()
        )

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Leave the estimator as it was if a fit fails or is interrupted."""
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
        """Make a table. With `reset` X's columns become the estimator's; else they are matched."""
        check_columns = inputs.learn_columns if reset else inputs.match_columns
        y, weights, groups = map(on_host, (y, weights, groups))
        if is_dask(X):
            from gmmclf.estimators.distributed import DaskTable, header, in_order

            X = in_order(X, check_columns(self, header(X)))
            size = self._sizes.block_cells
            return DaskTable(X, y, weights, groups, unlabeled=unlabeled, block_cells=size)
        cells = check_columns(self, self._cells(X))
        block = inputs.as_block(cells, y, weights, groups, unlabeled=unlabeled)
        return MemoryTable(block, inputs.thread_count(self.n_jobs), self._sizes.block_cells)

    def _batch(self, X: Any) -> np.ndarray | pd.DataFrame:
        if is_dask(X):
            raise TypeError("partial_fit takes a batch in memory; give a Dask table to fit.")
        check_columns = inputs.match_columns if hasattr(self, "_model") else inputs.learn_columns
        return check_columns(self, self._cells(for_numpy(X, "partial_fit")))

    def _cells(self, X: Any) -> np.ndarray | pd.DataFrame:
        if issparse(X) and not self.__sklearn_tags__().input_tags.sparse:
            raise TypeError(f"{type(self).__name__} does not fit sparse input: pass X.toarray().")
        return inputs.as_cells(for_numpy(X))


def require_weight(weights: np.ndarray) -> None:
    if not weights.any():
        raise ValueError("Every sample weight is zero, so there is nothing to fit.")
