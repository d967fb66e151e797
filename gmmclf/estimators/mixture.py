"""`GaussianMixture`."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning

from gmmclf.encoding.all_rows import AllRows
from gmmclf.encoding.limits import require_ordinary_units
from gmmclf.encoding.sampling import draw_sample, take_census
from gmmclf.encoding.tables import Block, MemoryTable, Table
from gmmclf.engine.device_rows import DeviceRows
from gmmclf.engine.devices import adopted, on_host
from gmmclf.engine.em import has_converged
from gmmclf.engine.matrices import transposed
from gmmclf.estimators import inputs
from gmmclf.estimators.base import MixtureEstimator, require_weight
from gmmclf.estimators.mixture_parameters import (
    cluster_schema,
    cluster_settings,
    counts_of,
    searches,
)
from gmmclf.estimators.mixture_summary import summarise
from gmmclf.estimators.on_device import DeviceTable, beside
from gmmclf.estimators.parameters import whole_number
from gmmclf.learning.clustering.cases import case_weight
from gmmclf.learning.clustering.fitting import fit_clustering
from gmmclf.learning.clustering.strays import Blanking, listed_strays, sketched, without_strays
from gmmclf.learning.clustering.stream import ClusterStream
from gmmclf.learning.progress import Workers, progress_bar
from gmmclf.model.clustering import NO_CLASSES, Clustering, criteria, row_scores
from gmmclf.model.passes import in_passes
from gmmclf.scoring.arrays import Array, namespace, normalised


class GaussianMixture(DensityMixin, MixtureEstimator):
    """scikit-learn's `GaussianMixture`, which can also choose its own size and covariance model.

    It takes weights, missing cells, text columns and streams. A search sets aside cells that are
    far from every cluster, and `set_aside_` lists them.

    Parameters
    ----------
    n_components : int, "auto", or a sequence of int to choose from
        "auto" tries 1 to 9, and goes on to 30 with the models that could yet be best. A given count
        is capped by the distinct rows, and a component that loses all its rows is dropped.
    covariance_type : str, "auto", or a sequence of str to choose from
        "full", "tied", "diag", "spherical", "low_rank", "tied_low_rank", or one of the 14 volume,
        shape and orientation models from "EII" to "VVV". "auto" tries the 14; on a wide table also
        the two of low rank, and on a very wide one fewer of the 14.
    tol : float
        EM stops when the gain still to come, in nats a row, is estimated to be less than this.
    reg_covar : float
        Added to the covariances' diagonals, as a share of each column's variance.
    max_iter : int
        The most iterations in a run of EM. With 0, the model is its start.
    n_init : int
        How many times the starts are drawn. The likeliest fit is kept.
    init_params : "auto", "kmeans", "k-means++", "random" or "random_from_data"
        "auto" races starts of several kinds. The others are scikit-learn's.
    weights_init, means_init, precisions_init : arrays or None
        Starting values, in the shapes of `weights_`, `means_` and `precisions_`.
    selection : "bic", "aic" or "icl"
        What chooses among several counts or covariance types. ICL also charges for overlap.
    random_state : int, RandomState or None
    warm_start : bool
        Start the next `fit` from the present parameters.
    verbose, verbose_interval : int
        Show a progress bar on long fits, and redraw it at most every so many steps.
    n_jobs : int or None
        Threads. None takes all cores, or a joblib worker's share. Results do not depend on it.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> model = GaussianMixture("auto", covariance_type="auto").fit(load_iris().data)
    >>> model.covariance_type_, model.n_components_
    ('VEV', 2)
    """

    _model: Clustering
    _stream: ClusterStream
    _like: Array = None  # a small array on the device of the last fit, where the parameters go too

    def __init__(
        self,
        n_components: Any = 1,
        *,
        covariance_type: Any = "full",
        tol: float = 1e-6,
        reg_covar: float = 1e-6,
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: str = "auto",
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

    def __getstate__(self) -> dict[str, Any]:
        """Leave the device out, so that a pickle opens on a machine without it."""
        return {name: it for name, it in super().__getstate__().items() if name != "_like"}

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to a table.

        Parameters
        ----------
        X : array, DataFrame, or a Dask collection of either
            An array of PyTorch, CuPy or another array-API library may be on a GPU.
        y : ignored
        sample_weight : array or None
            How many times each row counts. Survey weights are scaled down for a search.

        Returns
        -------
        self
        """
        with self._fitting():
            previous = getattr(self, "_model", None) if self.warm_start else None
            device = DeviceTable.of(X, self._obstacle, self._sizes.device_entries)
            table = self._table(device.positions if device else X, None, sample_weight)
            self._model = self._cluster(table, previous, device)
            self._like = beside(device.cells, np.empty(0)) if device else None
            self._judge_convergence(continued=previous is not None)
            self.__dict__.pop("_stream", None)
        if not self.converged_ and self.tol > 0 and self.max_iter > 0:
            message = f"EM did not converge in max_iter={self.max_iter} iterations."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch, in any order. The arguments are those of `fit`."""
        with self._fitting():
            batch = inputs.as_block(self._batch(X), None, sample_weight)
            require_weight(batch.weights)
            model, threads = getattr(self, "_model", None), inputs.thread_count(self.n_jobs)
            if not (stream := getattr(self, "_stream", None)):
                seed = inputs.seed_from(self.random_state)
                stream = ClusterStream.of(model, batch.weights.mean(), seed)
            self._stream, self._model = stream.update(
                model,
                batch,
                partial(cluster_schema, self),
                lambda block: self._cluster(MemoryTable(block, threads), None),
                counts_of(self.n_components)[-1],
                searches(self),
                threads,
            )
        return self

    def _obstacle(self, table: DeviceTable) -> str:
        """Name what a device cannot fit, if there is anything."""
        if searches(self):
            return "A search over n_components or covariance_type"
        if self.warm_start and hasattr(self, "_model") and self._model.schema.categorical:
            return "A warm start from a model with levels"
        return table.fit_obstacle

    def _cluster(
        self, table: Table, previous: Clustering | None, device: DeviceTable | None = None
    ) -> Clustering:
        """Fit to a table, or to the rows on a `device` whose positions the table holds."""
        census = take_census(table)
        require_weight(census.weights)
        seed = inputs.seed_from(self.random_state)
        sample = draw_sample(table, census, seed, self._sizes.search_rows)
        if device:
            assert isinstance(table, MemoryTable)
            whole = table.whole
            sample = device.fetched(sample, whole, census)
        schema = previous.schema if previous else cluster_schema(self, sample.cells)
        settings = cluster_settings(self, schema, previous, seed)
        weight, count = float(census.weights.sum()), float(census.rows.sum())
        rows, share = sample.rows(schema, NO_CLASSES), len(sample) / count
        unit = min(weight / count, 1)  # small weights do not make a small sample
        if settings.has_choice:
            unit = case_weight(rows, weight / count, settings.counts)
        rows, sketch = replace(rows, weights=rows.weights / unit), None
        names = schema.number_names
        if searches(self) and names:
            require_ordinary_units(rows.numbers, names, strays=0.5)
            sketch, rows = sketched(table, schema, rows, unit, share, settings)
        rows = without_strays(sketch, rows)
        require_ordinary_units(rows.numbers, names)
        set_aside = listed_strays(sketch, schema, table)
        all_rows: AllRows | DeviceRows
        if device:
            all_rows = device.all_rows(schema, whole.codes(NO_CLASSES), whole.weights / unit)
        else:
            all_rows = AllRows.of(table, Blanking.of(schema, set_aside), NO_CLASSES, unit)
        with progress_bar(bool(self.verbose), self._sizes, "EM", self.verbose_interval) as bar:
            fitted = fit_clustering(
                settings,
                schema,
                rows,
                all_rows,
                weight / unit,
                share,
                sketch,
                Workers(inputs.thread_count(self.n_jobs), bar),
            )
        bounds = sketch.bounds() if sketch else None
        return replace(
            fitted, seen=weight, set_aside=set_aside, criterion=self.selection, bounds=bounds
        )

    def _judge_convergence(self, continued: bool) -> None:
        """Judge convergence over warm starts, each of which may be only one step long."""
        earlier = self.__dict__.get("_last_objectives", []) if continued else []
        self._last_objectives: list[float] = [*earlier, *self._model.history][-4:]
        same_rows = (np.diff(self._last_objectives) > -1e-9).all()  # or EM could not have fallen
        if earlier and same_rows and has_converged(self._last_objectives, self.tol):
            self._model = replace(self._model, converged=True)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def predict(self, X: Any) -> np.ndarray:
        """Give each row's likeliest component."""
        model = self._fitted()
        if table := self._on_device(X):
            return self._of_joints(table, partial(namespace(table.cells).argmax, axis=0))
        return self._answer(X, lambda rows: model.log_joints(rows).argmax(axis=0), np.empty(0, int))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give (rows, components) responsibilities."""
        if table := self._on_device(X):
            return self._of_joints(table, lambda joints: normalised(joints).T)
        return self._answer(X, self._fitted().responsibilities, np.empty((0, self.n_components_)))

    def _of_joints(self, table: DeviceTable, ask: Callable[[Array], Array]) -> Array:
        """Answer on a device, from each block's (K, n) log joints."""
        formula, entries = table.joints(self._model.mixture, self._model.bounds)
        return table.answer(self._model.schema, lambda rows: ask(formula(rows)), entries)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Give the mean log-density."""
        return float(self._mean_scores(X, sample_weight)[0][0])

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """Give the Bayesian information criterion. Lower is better; mclust's has the other sign."""
        return self._criteria(X, sample_weight)["bic"]

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Give Akaike's information criterion. Lower is better."""
        return self._criteria(X, sample_weight)["aic"]

    def icl(self, X: Any, sample_weight: Any = None) -> float:
        """Give the integrated complete likelihood, which is BIC plus a charge for overlap."""
        return self._criteria(X, sample_weight)["icl"]

    def _criteria(self, X: Any, sample_weight: Any) -> dict[str, float]:
        scores, n = self._mean_scores(X, sample_weight)
        return criteria(scores, self.n_parameters_, n)

    def _mean_scores(self, X: Any, sample_weight: Any) -> tuple[np.ndarray, float]:
        """Return the weighted means of `row_scores`, and the count of rows that they stand for."""
        model = self._fitted()
        if device := self._on_device(X):
            weights = inputs.as_block(device.positions, None, on_host(sample_weight)).weights
            require_weight(weights)
            rows = device.all_rows(model.schema, np.full(len(weights), -1), weights)
            sums = rows.summed_scores(model.mixture)
            return sums / weights.sum(), float(max(weights.sum(), np.count_nonzero(weights)))
        table = self._table(X, None, sample_weight, reset=False)
        totals = np.sum(list(table.map(partial(_block_sums, model))), axis=0)
        require_weight(totals[2:])
        return totals[:2] / totals[2], float(totals[2:].max())

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray | pd.DataFrame, np.ndarray]:
        """Draw new rows, sorted by component, and give the component of each.

        The rows are an array if every column is a number, and otherwise a DataFrame.
        """
        model, seed = self._fitted(), inputs.seed_from(self.random_state)
        rows, components = model.sample(
            whole_number("n_samples", n_samples), np.random.default_rng(seed)
        )
        all_numbers = set(self.column_kinds_.values()) == {"number"}
        if all_numbers:
            return self._placed(rows.numbers), self._placed(components)
        return self._as_given(model.schema.made_up(rows)), components

    def _placed(self, values: np.ndarray) -> Array:
        """Put an array on the device that the model was fitted on, as scikit-learn does."""
        return values if self._like is None else beside(adopted(self._like), values)

    def summary(self) -> str:
        """Describe the model: its covariance type, criteria, rivals, and each cluster's profile."""
        return summarise(self._fitted(), self._model.criterion or self.selection)

    @property
    def components_(self) -> pd.DataFrame:
        """A row for each component, with its weight, and its centre and spread in each column."""
        return self._fitted().profiles()

    @property
    def set_aside_(self) -> pd.DataFrame:
        """The stray cells that a search took as unknown: each one's row, column and value."""
        return self._fitted().set_aside.table(self._model.schema)

    @property
    def covariance_type_(self) -> str:
        """The covariance type that was chosen, or given."""
        return self._fitted().covariance_model.name

    @property
    def converged_(self) -> bool:
        """Whether EM ended because it had less than `tol` left to gain."""
        return self._fitted().converged

    @property
    def n_components_(self) -> int:
        return len(self._fitted().mixture.weights)

    @property
    def n_parameters_(self) -> int:
        """The count of free parameters."""
        return self._fitted().parameter_count

    @property
    def weights_(self) -> np.ndarray:
        return self._placed(self._fitted().mixture.weights)

    @property
    def means_(self) -> np.ndarray:
        return self._placed(self._fitted().mixture.means)

    @property
    def covariances_(self) -> np.ndarray:
        return self._compact(self._fitted().mixture.covariance.matrices)

    @property
    def precisions_(self) -> np.ndarray:
        return self._compact(self._fitted().mixture.covariance.precisions)

    @property
    def precisions_cholesky_(self) -> np.ndarray:
        return self._compact(transposed(self._fitted().mixture.covariance.precision_cholesky))

    def _compact(self, matrices: np.ndarray) -> np.ndarray:
        return self._placed(self._model.covariance_model.compact(matrices))

    @property
    def lower_bounds_(self) -> list[float]:
        """EM's objective for each row, at each iteration."""
        return self._fitted().history.tolist()

    @property
    def lower_bound_(self) -> float:
        return self.lower_bounds_[-1] if self.n_iter_ else -np.inf

    @property
    def n_iter_(self) -> int:
        return len(self.lower_bounds_)


def _block_sums(model: Clustering, block: Block) -> np.ndarray:
    """Return the weighted sums of `row_scores`, the weight, and the count of weighted rows."""
    rows = block.rows(model.schema, NO_CLASSES)
    if not len(rows):
        return np.zeros(4)
    scores = in_passes(lambda own: row_scores(model.mixture, own)[1].T, rows)
    return np.array([*rows.weights @ scores, rows.weights.sum(), np.count_nonzero(rows.weights)])
