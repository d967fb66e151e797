"""`GaussianMixture`."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning

from gmmclf.encoding.all_rows import AllRows
from gmmclf.encoding.columns import Column
from gmmclf.encoding.sampling import draw_sample, take_census
from gmmclf.encoding.schema import Schema
from gmmclf.encoding.tables import Block, MemoryTable, Table
from gmmclf.engine.covariance import COVARIANCE_MODELS, CovarianceModel, as_covariance
from gmmclf.engine.generating import draw_rows
from gmmclf.engine.matrices import transposed
from gmmclf.engine.mixture import Mixture, information_criteria
from gmmclf.engine.rows import Rows
from gmmclf.engine.statistics import Stats
from gmmclf.estimators import inputs
from gmmclf.estimators.answering import answer
from gmmclf.estimators.base import MixtureEstimator, require_weight
from gmmclf.estimators.parameters import choice, non_negative, sizes, whole_number
from gmmclf.learning.clustering import START_METHODS, Settings, fit_clustering, update_clustering
from gmmclf.learning.progress import progress_bar
from gmmclf.model.clustering import Clustering

_NO_CLASSES = np.empty(0)
# `partial_fit` starts afresh on all rows so far until it has this many for each component.
_WARM_UP_ROWS = 50


class GaussianMixture(DensityMixin, MixtureEstimator):
    """scikit-learn's `GaussianMixture`, with weights, missing cells, streams and a choice of K.

    Parameters
    ----------
    n_components : int, or a sequence of int to choose from
        Capped by the distinct rows. A component that loses all its rows is dropped.
    covariance_type : "full", "tied", "diag" or "spherical"
    tol : float
        EM stops when the gain still to come, in nats a row, is estimated to be less than this.
    reg_covar : float
        Added to the covariances' diagonals, as a share of each column's variance.
    max_iter, n_init : int
        The most iterations of EM, and its starts. The start that ends likeliest is kept.
    init_params : "kmeans", "k-means++", "random" or "random_from_data"
    weights_init, means_init, precisions_init : arrays or None
        Starting values, in scikit-learn's shapes.
    selection : "bic" or "aic"
        What chooses among several `n_components`.
    random_state : int, RandomState or None
    warm_start : bool
        Start the next `fit` from the present parameters.
    verbose, verbose_interval : int
        Show a progress bar on long fits, and redraw it at most every so many iterations.
    n_jobs : int or None
        Threads. None takes all cores, or a joblib worker's share. Results do not depend on it.
    """

    _model: Clustering

    def __init__(
        self,
        n_components: Any = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-6,
        reg_covar: float = 1e-6,
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        selection: str = "bic",
        random_state: Any = 0,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.selection = selection
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to an array or DataFrame of numbers, or a Dask collection of either."""
        with self._fitting():
            self._model = self._cluster(self._table(X, None, sample_weight), self.warm_start)
            self.__dict__.pop("_early_rows", None)
        if not self.converged_ and self.tol > 0:
            message = f"EM did not converge in max_iter={self.max_iter} iterations."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch, by stepwise EM."""
        with self._fitting():
            batch = inputs.as_block(self._batch(X), None, sample_weight)
            require_weight(batch.weights)
            early = self.__dict__.pop("_early_rows", None)
            if hasattr(self, "_model") and early is None:
                rows = batch.rows(self._schema(), _NO_CLASSES)
                self._model = update_clustering(self._model, rows, inputs.thread_count(self.n_jobs))
                return self
            batch = Block.joined([early, batch] if early else [batch], _NO_CLASSES)
            self._model = self._cluster(MemoryTable(batch, inputs.thread_count(self.n_jobs)), False)
            if len(batch) < _WARM_UP_ROWS * max(sizes(self.n_components)):
                self._early_rows = batch
        return self

    def _cluster(self, table: Table, warm: bool) -> Clustering:
        settings, schema = self._settings(warm), self._schema()
        census = take_census(table)
        require_weight(census.weights)
        sample = draw_sample(table, census, settings.seed).rows(schema, _NO_CLASSES)
        summarize_all = AllRows.of(table, schema, _NO_CLASSES).summarize
        with progress_bar(bool(self.verbose), "EM", self.verbose_interval) as bar:

            def counted(mixture: Mixture, log_priors: np.ndarray) -> Stats:
                bar.update()
                return summarize_all(mixture, log_priors)

            return fit_clustering(
                settings, sample, counted, census.weights.sum(), census.rows.sum()
            )

    def _settings(self, warm: bool) -> Settings:
        model = COVARIANCE_MODELS[
            choice("covariance_type", self.covariance_type, COVARIANCE_MODELS)
        ]
        counts = sizes(self.n_components)
        if warm and hasattr(self, "_model"):
            mixture = self._model.mixture
            if (self._model.covariance_model, mixture.means.shape[1]) != (
                model,
                self.n_features_in_,
            ):
                raise ValueError("warm_start needs the same columns and covariance_type as before.")
            counts = (len(mixture.weights),)
            given = {name: getattr(mixture, name) for name in ("weights", "means", "covariance")}
        else:
            given = self._starting_values(counts, model)
        return Settings(
            counts=counts,
            model=model,
            reg_covar=non_negative("reg_covar", self.reg_covar),
            method=choice("init_params", self.init_params, START_METHODS),
            given=given,
            criterion=choice("selection", self.selection, ("bic", "aic")),
            n_init=whole_number("n_init", self.n_init),
            max_iter=whole_number("max_iter", self.max_iter),
            tol=non_negative("tol", self.tol),
            seed=inputs.seed_from(self.random_state),
        )

    def _starting_values(self, counts: tuple[int, ...], model: CovarianceModel) -> dict[str, Any]:
        count, d = counts[0], self.n_features_in_
        shapes = {"weights": (count,), "means": (count, d), "precisions": model.shape(count, d)}
        given: dict[str, Any] = {}
        for name, shape in shapes.items():
            if (values := getattr(self, f"{name}_init")) is not None:
                given[name] = values = np.array(values, np.float64)
                if len(counts) > 1 or values.shape != shape or not np.isfinite(values).all():
                    raise ValueError(
                        f"{name}_init must be finite, with shape {shape} for a single "
                        f"n_components; got shape {values.shape}."
                    )
        if "weights" in given and (
            given["weights"].min() < 0 or abs(given["weights"].sum() - 1) > 1e-6
        ):
            raise ValueError("weights_init must be shares that sum to 1.")
        if "precisions" in given:
            precisions = model.expand(given.pop("precisions"), d)
            diagonal = model.diagonal
            symmetric = diagonal or np.allclose(precisions, precisions.swapaxes(1, 2))
            if (
                not symmetric
                or (precisions if diagonal else np.linalg.eigvalsh(precisions)).min() <= 0
            ):
                raise ValueError("precisions_init must be symmetric and positive-definite.")
            given["covariance"] = as_covariance(
                1 / precisions if diagonal else np.linalg.inv(precisions)
            )
        return given

    def _schema(self) -> Schema:
        return Schema(tuple(Column(name, "number") for name in inputs.column_names(self)))

    def _answer(self, X: Any, ask: Callable[[Rows], np.ndarray], like: np.ndarray) -> Any:
        return answer(self, self._schema(), X, ask, like)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's likeliest component."""
        model = self._fitted()
        return self._answer(X, lambda rows: model.log_joint(rows).argmax(axis=0), np.empty(0, int))

    def predict_proba(self, X: Any) -> np.ndarray:
        """(n, components) responsibilities."""
        return self._answer(X, self._fitted().responsibilities, np.empty((0, self.n_components_)))

    def score_samples(self, X: Any) -> np.ndarray:
        """The log-density of each row's present cells."""
        return self._answer(X, self._fitted().log_density, np.empty(0))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-density."""
        return float(np.average(np.asarray(self.score_samples(X)), weights=sample_weight))

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion. Lower is better."""
        return self._criteria(X, sample_weight)["bic"]

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Akaike's information criterion. Lower is better."""
        return self._criteria(X, sample_weight)["aic"]

    def _criteria(self, X: Any, sample_weight: Any) -> dict[str, float]:
        densities = np.asarray(self.score_samples(X))
        weights = inputs.as_block(densities, None, sample_weight).weights
        n = float(max(weights.sum(), np.count_nonzero(weights)))
        return information_criteria(
            n * float(np.average(densities, weights=weights)), self.n_parameters_, n
        )

    def impute(self, X: Any) -> np.ndarray | pd.DataFrame:
        """A copy of X with conditional means in its missing cells."""
        model = self._fitted()
        values = self._answer(X, model.impute, np.empty((0, self.n_features_in_)))
        if not isinstance(X, pd.DataFrame):
            return values
        return pd.DataFrame(values, X.index, self._column_labels or X.columns)[X.columns]

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """New rows, and the component of each."""
        mixture = self._fitted().mixture
        generator = np.random.default_rng(inputs.seed_from(self.random_state))
        count = whole_number("n_samples", n_samples)
        components = generator.choice(len(mixture.weights), count, p=mixture.weights)
        return draw_rows(mixture, components, np.zeros(1, int), generator).numbers, components

    @property
    def search_results_(self) -> pd.DataFrame:
        """A row for each candidate that was tried."""
        return pd.DataFrame(self._fitted().search_results)

    @property
    def converged_(self) -> bool:
        """Whether EM ended because it had less than `tol` left to gain."""
        return self._fitted().converged

    @property
    def n_components_(self) -> int:
        return len(self.weights_)

    @property
    def n_parameters_(self) -> int:
        """The count of free parameters."""
        return self._fitted().mixture.parameter_count(self._model.covariance_model, np.empty(0))

    @property
    def weights_(self) -> np.ndarray:
        return self._fitted().mixture.weights

    @property
    def means_(self) -> np.ndarray:
        return self._fitted().mixture.means

    @property
    def covariances_(self) -> np.ndarray:
        return self._fitted().covariance_model.compact(self._model.mixture.covariance.matrices)

    @property
    def precisions_(self) -> np.ndarray:
        return self._fitted().covariance_model.compact(self._model.mixture.covariance.precisions)

    @property
    def precisions_cholesky_(self) -> np.ndarray:
        upper = transposed(self._fitted().mixture.covariance.precision_cholesky)
        return self._model.covariance_model.compact(upper)

    @property
    def lower_bounds_(self) -> list[float]:
        """EM's objective for each row, at each iteration."""
        return self._fitted().history.tolist()

    @property
    def lower_bound_(self) -> float:
        return self.lower_bounds_[-1]

    @property
    def n_iter_(self) -> int:
        return len(self.lower_bounds_)
