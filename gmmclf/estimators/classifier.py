"""`GMMClassifier`."""

import copy
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning

from gmmclf.encoding.columns import UNSEEN
from gmmclf.encoding.limits import require_classes
from gmmclf.encoding.sampling import draw_sample, take_census
from gmmclf.encoding.tables import Block, MemoryTable
from gmmclf.engine.rows import Rows
from gmmclf.estimators import inputs
from gmmclf.estimators.answering import answer, answer_rows
from gmmclf.estimators.base import require_weight
from gmmclf.estimators.interpreting import InterpretingClassifier
from gmmclf.estimators.parameters import configure, whole_number
from gmmclf.learning.classifier import fit_classifier
from gmmclf.learning.configuration import EMSettings
from gmmclf.learning.streams.stream import Stream
from gmmclf.model.ensemble import Ensemble
from gmmclf.model.set_aside import SetAside


class GMMClassifier(ClassifierMixin, InterpretingClassifier):
    """A calibrated average of Gaussian mixtures, for tables as they come.

    Every "auto" is searched, and a value that you give is used as it is.

    Parameters
    ----------
    n_components : "auto", int, {class: int}, or a sequence of int to search
        Components for each class, or in all if `mixture="shared"`. Capped by the distinct rows.
    covariance_type : "auto", "full", "tied", "diag" or "spherical"
    mixture : "per_class" or "shared"
        One mixture for each class, or one for all rows, fitted with the labels hidden.
    selection : "cv", "bic" or "aic"
        Held-out log loss, which averages members, or a criterion, which keeps one.
    shrinkage : "auto" or float
        Imagined rows, for each column, that pull a covariance toward the pooled one.
        0 is maximum likelihood.
    warp : "auto" or bool
        Bend skewed and heavy-tailed columns toward a normal shape.
    tail_df : "auto", float or None
        Degrees of freedom of Student-t predictive tails. None is Gaussian.
    max_members : int
        The most mixtures that are averaged.
    calibrate : bool
        Fit temperatures on held-out rows, and try discriminatively tuned candidates.
    assignment : "soft" or "hard"
        With "hard", each component votes only for its majority class.
    priors : array, {class: share} or None
        The classes' shares where the model will be used. None takes them from `y`.
    categorical_features : "auto", or column names, positions or a mask
        Columns to take as levels, besides the text, categorical and boolean ones.
    unlabeled : label or None
        The value in `y` that marks a row without a label. NaN marks every missing value.
    n_init, max_iter, tol
        Starts of EM, its most iterations, and the gain in nats a row that it may leave. "auto"
        is thorough where the likelihood matters (`shrinkage=0`, BIC, AIC) and quick elsewhere.
    n_jobs : int or None
        Threads. None takes all cores, or a joblib worker's share. Results do not depend on it.
    random_state : int, RandomState or None
    verbose : bool
        Show a progress bar on standard error once a fit has taken two seconds.
    """

    def __init__(
        self,
        n_components: Any = "auto",
        covariance_type: str = "auto",
        *,
        mixture: str = "per_class",
        selection: str = "cv",
        shrinkage: float | str = "auto",
        warp: bool | str = "auto",
        tail_df: float | str | None = "auto",
        binning: bool | str = "auto",
        monotonic_cst: Any = None,
        max_members: int = 8,
        calibrate: bool = True,
        assignment: str = "soft",
        priors: Any = None,
        class_weight: Any = None,
        categorical_features: Any = "auto",
        unlabeled: Any = None,
        n_init: int | str = "auto",
        max_iter: int = 500,
        tol: float | str = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.mixture = mixture
        self.selection = selection
        self.shrinkage = shrinkage
        self.warp = warp
        self.tail_df = tail_df
        self.binning = binning
        self.monotonic_cst = monotonic_cst
        self.max_members = max_members
        self.calibrate = calibrate
        self.assignment = assignment
        self.priors = priors
        self.class_weight = class_weight
        self.categorical_features = categorical_features
        self.unlabeled = unlabeled
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @classmethod
    def textbook(cls, n_components: Any = 1, **params: Any) -> Self:
        """Plain EM: full covariances, one member, and no prior, warp, tails or calibration."""
        plain = {"covariance_type": "full", "shrinkage": 0, "warp": False, "tail_df": None}
        return cls(n_components, **{**plain, "max_members": 1, "calibrate": False, **params})

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to an array, a DataFrame, or a Dask collection of either.

        Rows with the same value in `groups`, such as one subject's, are held out together.
        """
        self._require_labels(y)
        with self._fitting():
            table = self._table(X, y, sample_weight, groups, self.unlabeled)
            census = take_census(table)
            require_weight(census.weights)
            if len(census.classes) < 2:
                raise ValueError(
                    f"y has {len(census.classes)} class with rows to learn from "
                    f"({census.classes.tolist()}), and a classifier needs at least two."
                )
            require_classes(census.rows[:-1], census.weights[:-1], census.classes)
            configuration = configure(self, census)
            sample = draw_sample(table, census, configuration.seed)
            self._model, _ = fit_classifier(configuration, sample, census, table)
            self._warn_if_unconverged(configuration.em)
            self.__dict__.pop("_stream", None)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch. `classes` may name classes that have yet to appear."""
        self._require_labels(y)
        with self._fitting():
            batch = inputs.as_block(self._batch(X), y, sample_weight, unlabeled=self.unlabeled)
            require_weight(batch.weights)
            model = getattr(self, "_model", None)
            known = getattr(self, "_stream", None)
            stream = (
                copy.copy(known) if known else Stream(inputs.seed_from(self.random_state), model)
            )
            census = stream.count(batch, [] if classes is None else np.asarray(classes).tolist())
            self._model = stream.update(model, batch, configure(self, census))
            self._stream = stream
        return self

    def _require_labels(self, y: Any) -> None:
        if y is None:
            raise ValueError("GMMClassifier requires y to be passed, but the target y is None.")

    def _warn_if_unconverged(self, em: EMSettings) -> None:
        if em.thorough and em.tol != 0 and not self.converged_:
            message = f"EM did not converge in max_iter={em.max_iter} iterations."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def predict_proba(self, X: Any) -> np.ndarray:
        """(n, classes), equal to `responsibilities(X) @ class_table_`. Lazy for Dask input."""
        return self._predict(X, self._fitted().probabilities, np.empty((0, len(self.classes_))))

    def predict(self, X: Any) -> np.ndarray:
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
        """The accuracy of `predict`, over the rows that have a label."""
        model = self._fitted()
        table = self._table(X, y, sample_weight, unlabeled=self.unlabeled, reset=False)
        right, total = np.sum(list(table.map(partial(_weight_right, model))), axis=0)
        if not total:
            raise ValueError("No row has both a label and a weight, so there is nothing to score.")
        return float(right / total)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return self._predict(
            X, partial(_log_probabilities, self._fitted()), np.empty((0, len(self.classes_)))
        )

    def decision_function(self, X: Any) -> np.ndarray:
        """The second class's log-odds if there are two, and otherwise the log-probabilities."""
        model = self._fitted()
        if len(model.classes) != 2:
            return self.predict_log_proba(X)
        return self._answer(X, lambda rows: np.diff(_log_probabilities(model, rows))[:, 0])

    def responsibilities(self, X: Any) -> np.ndarray:
        """(n, components) over all members, in the order of `components_`."""
        return self._answer(X, self._fitted().responsibilities, len(self.class_table_))

    def score_samples(self, X: Any) -> np.ndarray:
        """The log-density of each row's present cells, in the units of X."""
        return self._answer(X, self._fitted().log_density)

    def typicality(self, X: Any) -> np.ndarray:
        """A p-value for "this row looks like a known class". Small means novel."""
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
        """A copy of X with conditional means, or likeliest levels, in its missing cells."""
        model, cells = self._fitted(), inputs.as_cells(X)
        matched = inputs.match_columns(self, cells)
        frame = model.density_under_priors.impute(model.schema, pd.DataFrame(matched))
        return frame[cells.columns] if isinstance(cells, pd.DataFrame) else frame.to_numpy()

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[Any, np.ndarray]:
        """New rows in the original units, and their classes. The seed defaults to the model's."""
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
    right = answer_rows(model.probabilities, rows).argmax(axis=1) == rows.labels
    return block.weights @ right, block.weights @ (block.labels.codes >= 0)
