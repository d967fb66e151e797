"""`GMMClassifier`: it checks what users pass, and hands it to `learning` and `model`."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning

from gmmclf.encoding.blends import without_blends
from gmmclf.encoding.limits import require_classes
from gmmclf.encoding.sampling import Census, draw_sample, take_census
from gmmclf.encoding.tables import Block, MemoryTable, Table
from gmmclf.engine.devices import on_host
from gmmclf.estimators import inputs, textbook
from gmmclf.estimators.base import MixtureEstimator, require_weight
from gmmclf.estimators.classifier_summary import summarise
from gmmclf.estimators.formula_text import formula_text
from gmmclf.estimators.on_device import DeviceTable
from gmmclf.estimators.parameters import class_priors, configure, whole_number
from gmmclf.estimators.summary_text import SummaryText
from gmmclf.learning.classifier import fit_classifier
from gmmclf.learning.configuration import EMSettings
from gmmclf.learning.neighbourhoods import likely_families
from gmmclf.learning.recalibration import Recalibration, recalibrate
from gmmclf.learning.resampling import resample
from gmmclf.learning.streams.stream import Stream
from gmmclf.model.average import Average
from gmmclf.model.density import Density
from gmmclf.model.discriminants import Discriminants
from gmmclf.model.drift import Drift, measure_drift
from gmmclf.model.ensemble import Ensemble
from gmmclf.model.explanations import Explanation
from gmmclf.model.gaussians import SoleGaussians
from gmmclf.model.passes import in_passes
from gmmclf.model.population import underived
from gmmclf.model.prior_shift import estimate_priors
from gmmclf.model.set_aside import SetAside
from gmmclf.model.unusual import far_cells, flags, new_levels
from gmmclf.scoring.rows import Rows

_WARNINGS = (
    "{} a value far outside those seen in training, in {}. Such a cell is held at the edge of "
    "that range, or taken as unknown if it is a code such as -999.",
    "{} a level not seen in training, in {}. Such a cell gives no evidence.",
)


class GMMClassifier(ClassifierMixin, MixtureEstimator):
    """A calibrated average of Gaussian mixtures, for tables as they come.

    Every "auto" is searched, and a value that you give is used as it is. Every method takes `X` as
    `fit` does, and matches a frame's columns by name. Predictions for a Dask collection are lazy.

    Parameters
    ----------
    n_components : "auto", int, dict or sequence of int, default="auto"
        Components for each class, or in all if `mixture="shared"`. A dict gives each class its own
        count, and a sequence is searched. Capped by the distinct rows.
    covariance_type : str or list of str, default="auto"
        "full", "tied", "diag", "spherical", "low_rank", "tied_low_rank", or one of the 14 models
        "EII" to "VVV". BIC or AIC chooses among a list of them, or under "auto" among the 14.
    mixture : {"per_class", "shared"}, default="per_class"
        One mixture for each class, or one for all rows, fitted with the labels hidden.
    selection : {"cv", "bic", "aic"}, default="cv"
        Held-out log loss, which averages members, or a criterion, which keeps one.
    shrinkage : "auto" or float, default="auto"
        Pseudo-observations, for each column, that pull a covariance toward the pooled one.
        0 is plain maximum likelihood, without bounds on cells.
    warp : "auto" or bool, default="auto"
        Transform skewed and heavy-tailed columns toward a normal shape.
    tail_df : "auto", float or None, default="auto"
        Degrees of freedom of Student-t predictive tails. None is Gaussian.
    binning : "auto", bool or "scorecard", default="auto"
        Whether members have a free-form density for each column. "auto" tries them beside the
        Gaussians, unless `covariance_type`, `shrinkage`, `warp` or `tail_df` is given.
        "scorecard" is what `GMMClassifier.scorecard` sets.
    monotonic_cst : array-like of int or dict, default=None
        1 or -1 for a column in which the second class's probability may only rise or only fall,
        and otherwise 0. A dict names the columns. For two classes; all members are then binned.
    special_codes : dict, default=None
        For a column's name or position, the values that are no measurements, such as -9 for "no
        record". Each gets an effect of its own, outside any monotonic order.
    max_members : int, default=8
        The most mixtures that are averaged.
    calibrate : bool, default=True
        Fit temperatures and intercepts on held-out rows, and try members trained on the labels.
    assignment : {"soft", "hard"}, default="soft"
        With "hard", each component votes only for its majority class.
    priors : array-like or dict, default=None
        The classes' shares where the model will be used. None takes them from `y`.
    class_weight : dict or "balanced", default=None
        Multiplies each row's weight by its class's. The probabilities then describe that
        reweighted population, and not the one in `y`.
    categorical_features : "auto", or column names, positions or a mask, default="auto"
        Columns to take as levels, besides the text, categorical and boolean ones.
    unlabeled : label, default=None
        The value in `y` that marks a row without a label. NaN marks every missing value.
    n_init : "auto" or int, default="auto"
        Starts of EM.
    max_iter : int, default=500
        The most iterations of EM.
    tol : "auto" or float, default="auto"
        The gain, in nats a row, that EM may leave. Like `n_init`, "auto" is thorough where the
        likelihood matters (`shrinkage=0`, BIC, AIC) and quick elsewhere.
    n_jobs : int, default=None
        Threads. None takes all cores, or a joblib worker's share. Results do not depend on it.
    random_state : int, RandomState or None, default=0
        Seeds the folds and the starts.
    verbose : bool, default=False
        Show a progress bar on standard error once a fit has taken two seconds.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    priors_ : ndarray of shape (n_classes,)
        The probabilities of a row with no evidence.
    class_table_ : ndarray of shape (n_components, n_classes)
    components_ : DataFrame
        Each component, described by the training rows that it claims.
    search_results_ : DataFrame
        Each candidate's settings, held-out scores and weight.
    set_aside_ : DataFrame
        The training cells that were too far out to use.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gmmclf import GMMClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> GMMClassifier().fit(X, y).predict_proba(X[:1]).round(1)
    array([[1., 0., 0.]])
    """

    _model: Ensemble
    _recalibration: tuple[Average, Recalibration]

    def __init__(
        self,
        n_components: Any = "auto",
        covariance_type: Any = "auto",
        *,
        mixture: str = "per_class",
        selection: str = "cv",
        shrinkage: float | str = "auto",
        warp: bool | str = "auto",
        tail_df: float | str | None = "auto",
        binning: bool | str = "auto",
        monotonic_cst: Any = None,
        special_codes: Any = None,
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
        self.special_codes = special_codes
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
        """Plain EM: full covariances, one member, and no prior, bounds, warp or calibration.

        Parameters
        ----------
        n_components : int, dict or sequence of int, default=1
        **params
            Any other parameters of the class.

        Returns
        -------
        GMMClassifier
        """
        plain = {"covariance_type": "full", "shrinkage": 0, "warp": False, "tail_df": None}
        return cls(n_components, **{**plain, "max_members": 1, "calibrate": False, **params})

    @classmethod
    def scorecard(cls, **params: Any) -> Self:
        """Make a table of points for two classes: one binned component a class, with round cuts.

        Its log-odds are a sum over the columns. `summary()` prints the table, and
        `export("card.csv")` writes it.

        Parameters
        ----------
        **params
            Any other parameters of the class, such as `monotonic_cst` and `special_codes`.

        Returns
        -------
        GMMClassifier
        """
        return cls(binning="scorecard", **params)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search for the members, fit them, and calibrate their average.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            It may have text, dates and missing cells, and may be a Dask collection.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
        groups : array-like of shape (n_samples,), default=None
            Rows with the same value, such as one subject's, are held out together.

        Returns
        -------
        self
        """
        self._require_labels(y)
        with self._fitting():
            device = DeviceTable.of(X, partial(textbook.obstacle, self), self._sizes.device_entries)
            X = device.positions if device else X
            table = self._table(X, y, sample_weight, groups, self.unlabeled)
            census = take_census(table)
            require_weight(census.weights)
            if len(census.classes) < 2:
                raise ValueError(
                    f"y has {len(census.classes)} class with rows to learn from "
                    f"({census.classes.tolist()}), and a classifier needs at least two."
                )
            require_classes(census.rows[:-1], census.weights[:-1], census.classes)
            inputs.warn_if_renumbered(self.unlabeled, census)
            configuration = configure(self, census)
            if configuration.guarded:
                table, census = _real_rows(table, census)
            sample = draw_sample(table, census, configuration.seed, self._sizes.search_rows)
            fit = partial(textbook.fit, device) if device else fit_classifier
            self._model, _ = fit(configuration, sample, census, table)
            self._warn_if_unconverged(configuration.em)
            self.__dict__.pop("_stream", None)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        classes : array-like, default=None
            May name classes that have yet to appear.
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        self._require_labels(y)
        with self._fitting():
            batch = inputs.as_block(self._batch(X), y, sample_weight, unlabeled=self.unlabeled)
            require_weight(batch.weights)
            model = getattr(self, "_model", None)
            if known := getattr(self, "_stream", None):
                stream = copy.copy(known)
            else:
                stream = Stream(inputs.seed_from(self.random_state), self._sizes.search_rows, model)
            census = stream.count(batch, [] if classes is None else np.asarray(classes).tolist())
            self._model = stream.update(model, batch, configure(self, census))
            self._stream = stream
        return self

    @property
    def _density(self) -> Density:
        return self._model.density_under_priors

    def _require_labels(self, y: Any) -> None:
        if y is None:
            raise ValueError("GMMClassifier requires y to be passed, but the target y is None.")

    def _warn_if_unconverged(self, em: EMSettings) -> None:
        if em.thorough and em.tol != 0 and not self.converged_:
            message = f"EM did not converge in max_iter={em.max_iter} iterations."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give each class's probability, which equals `responsibilities(X) @ class_table_`."""
        if table := self._on_device(X):
            return textbook.probabilities(table, self.scorer())
        return self._predict(X, self._fitted().probabilities, np.empty((0, len(self.classes_))))

    def predict(self, X: Any) -> np.ndarray:
        """Give each row's likeliest class."""
        model = self._fitted()
        if table := self._on_device(X):
            indexes = textbook.probabilities(table, self.scorer(), likeliest=True)
            return textbook.labels(model.classes, indexes)

        def likeliest(rows: Rows) -> np.ndarray:
            return model.classes[model.probabilities(rows).argmax(axis=1)]

        return self._predict(X, likeliest, model.classes[:0])

    def predict_set(self, X: Any, coverage: float = 0.9, *, by_class: bool = False) -> np.ndarray:
        """Mark the classes that cannot be ruled out. The predicted class is always among them.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
        coverage : float, default=0.9
            The least share of new rows whose set should hold their true class.
        by_class : bool, default=False
            Hold that share among the rows of each class, however rare, and not only overall.

        Returns
        -------
        ndarray of bool, of shape (n_samples, n_classes)

        Raises
        ------
        ValueError
            If the model has no held-out scores, as after `partial_fit`.
        """
        model, coverage = self._fitted(), _share("coverage", coverage)
        if (standings := model.standings) is None:
            raise ValueError(
                "Prediction sets need held-out scores, and this model has none: it learnt by "
                "partial_fit, had too few rows, or was saved by an earlier release. Fit it again, "
                "or recalibrate it on new labelled rows."
            )

        def sets(rows: Rows) -> np.ndarray:
            priors = model.average.class_shares
            return standings.sets(model.probabilities(rows), priors, coverage, by_class)

        return self._predict(X, sets, np.empty((0, len(model.classes)), bool))

    def bootstrapped(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        n_resamples: int = 20,
    ) -> Self:
        """Make a copy that has `predict_interval`, by refitting the members to reweighted cases.

        There is no new search, and the copy's probabilities are the same.

        Parameters
        ----------
        X, y, sample_weight, groups
            What the model was fitted to. A group's rows are reweighted together.
        n_resamples : int, default=20
            Each adds a copy of the members to the model and its file.

        Returns
        -------
        GMMClassifier
        """
        model = self._fitted()
        self._require_labels(y)
        if whole_number("n_resamples", n_resamples) < 2:
            raise ValueError("n_resamples must be 2 or more, or the refits would have no spread.")
        table = self._table(X, y, sample_weight, groups, self.unlabeled, reset=False)
        census, fitted = take_census(table), model.classes[model.average.base_rate > 0].tolist()
        if census.classes.tolist() != fitted:
            raise ValueError(
                f"Give the rows that the model was fitted to: y has {census.classes.tolist()}, "
                f"and those had {fitted}."
            )
        # A stream may have been told of classes that never came.
        census = Census(model.classes, *np.zeros((2, len(model.classes) + 1))).plus(census)
        configuration, resampled = configure(self, census), copy.copy(self)
        with resampled._fitting():
            if configuration.guarded:
                table, census = _real_rows(table, census)
            sample = draw_sample(table, census, configuration.seed, self._sizes.search_rows)
            share = len(sample) / census.rows.sum()
            resamples = resample(model, configuration, sample, share, n_resamples)
        resampled._model = replace(model, resamples=resamples)
        return resampled

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Give an interval around each of `predict_proba`'s values. Call `bootstrapped` first.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
        level : float, default=0.9

        Returns
        -------
        lower, upper : ndarray of shape (n_samples, n_classes)
        """
        model, level = self._fitted(), _share("level", level)
        if (resamples := model.resamples) is None:
            raise ValueError(
                "Intervals need resamples, and this model has none. Use the copy that "
                "bootstrapped(X, y) returns, or the command's fit --resamples."
            )

        def limits(rows: Rows) -> np.ndarray:
            return np.hstack(resamples.interval(model.average, model.bounds(rows), level))

        count = len(model.classes)
        both = self._predict(X, limits, np.empty((0, 2 * count)))
        return both[:, :count], both[:, count:]

    def _predict(self, X: Any, ask: Callable[[Rows], np.ndarray], like: np.ndarray) -> Any:
        """Answer, and warn of the rows that have a far cell or a new level."""
        model = self._model
        tallies: list[list[tuple[int, np.ndarray]]] = [[] for _ in _WARNINGS]

        def counting(rows: Rows) -> np.ndarray:
            found = far_cells(model.schema, model.bounds, rows), new_levels(model.schema, rows)
            for tally, marks in zip(tallies, found, strict=True):
                if marks.any():
                    at, columns = np.divmod(np.flatnonzero(marks), marks.shape[1])
                    tally.append((len(np.unique(at)), np.unique(columns)))
            return ask(rows)

        answers = self._answer(X, counting, like)
        for tally, text in zip(tallies, _WARNINGS, strict=True):
            if count := sum(own for own, _ in tally):
                columns = sorted({j for _, own in tally for j in own})
                names = ", ".join(repr(model.schema.columns[j].name) for j in columns)
                rows = f"{count:,} {'row has' if count == 1 else 'rows have'}"
                warnings.warn(text.format(rows, names), stacklevel=3)
        return answers

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy of `predict`, over the rows that have a label."""
        model = self._fitted()
        predict: Callable[[Block], np.ndarray] = partial(_likeliest, model)
        if device := self._on_device(X):
            found = on_host(textbook.probabilities(device, self.scorer(), likeliest=True))
            X, predict = device.positions, lambda block: found[block.cells[:, 0]]
        table = self._table(X, y, sample_weight, unlabeled=self.unlabeled, reset=False)
        right, total = np.sum(list(table.map(partial(_weight_right, model, predict))), axis=0)
        if not total:
            raise ValueError("No row has both a label and a weight, so there is nothing to score.")
        return float(right / total)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Give the logarithm of `predict_proba`."""
        return self._predict(
            X, partial(_log_probabilities, self._fitted()), np.empty((0, len(self.classes_)))
        )

    def decision_function(self, X: Any) -> np.ndarray:
        """Give the second class's log-odds if there are two, and otherwise log-probabilities."""
        model = self._fitted()
        if len(model.classes) != 2:
            return self.predict_log_proba(X)
        return self._predict(
            X, lambda rows: np.diff(_log_probabilities(model, rows))[:, 0], np.empty(0)
        )

    def responsibilities(self, X: Any) -> np.ndarray:
        """Give each component's share of each row, with columns in the order of `components_`."""
        return self._answer(
            X, self._fitted().responsibilities, np.empty((0, len(self.class_table_)))
        )

    def discriminants(self, X: Any) -> np.ndarray:
        """Give each row's two coordinates on the plane that parts the components best.

        `MixtureDisplay` draws these. Their unit is the standard deviation within components, and
        with one component a class they are Fisher's linear discriminants. One column gives one.
        """
        found, warp = self._discriminants(), self._model.density.encoder
        return self._answer(X, lambda rows: found.coordinates(warp(rows)), found.means[:0])

    @property
    def discriminant_loadings_(self) -> pd.DataFrame:
        """Each number column's correlation with each of `discriminants`, under the model."""
        schema = self._fitted().schema
        if not schema.numeric:
            raise AttributeError("discriminant_loadings_ needs a column of numbers or dates.")
        names = schema.number_names
        return pd.DataFrame(self._discriminants().loadings, names)

    def _discriminants(self) -> Discriminants:
        if not self._fitted().schema.numeric:
            raise ValueError("Discriminants need a column of numbers or dates.")
        return Discriminants.of(self._model.density.mixture)

    def familiarity(self, X: Any) -> np.ndarray:
        """Give each row's share of the sharp answer, from 0 for a stranger to 1.

        Where training rows come in families, a row like those gets a sharp answer, and any other a
        cautious one. Where they don't, or `groups` were given, every row has 1.
        """
        return self._answer(X, self._fitted().familiarity, np.empty(0))

    def typicality(self, X: Any, of_class: Any = None) -> np.ndarray:
        """Give a p-value for "this row is from a known class". Small means novel.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
        of_class : label, optional
            Test for this class alone, such as a plant's normal operation.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        ask = partial(self._fitted().p_values, of_class=self._class_index(of_class))
        return self._answer(X, ask, np.empty(0))

    def explain_typicality(self, X: Any, of_class: Any = None) -> pd.DataFrame:
        """Say which columns make each row unusual.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
        of_class : label, optional
            By default, the class in which each row is most typical.

        Returns
        -------
        DataFrame of shape (n_samples, n_features)
            Each cell's Shapley share of its row's squared distance from the class. An ordinary
            cell has about 1, and an unrelated one that is z deviations out has z squared.
        """
        model, cells = self._fitted(), self._matched(X)
        threads = inputs.thread_count(self.n_jobs)
        ask = partial(model.oddities, of_class=self._class_index(of_class), threads=threads)
        names = [column.name for column in model.schema.columns]
        shares = self._answer(cells, ask, np.empty((0, len(names))))
        return pd.DataFrame(shares, getattr(cells, "index", None), names)

    def _class_index(self, label: Any) -> int | None:
        if label is None:
            return None
        if np.ndim(label):
            raise ValueError(f"of_class must be one label, not {label!r}.")
        index = int(self._class_indexes(label, 1, "of_class")[0])
        if not self._model.density.groups.base_rate[index]:
            raise ValueError(f"of_class is {label!r}, and the model has seen no row of it yet.")
        return index

    def set_aside(self, X: Any) -> pd.DataFrame:
        """List the `row` (a position in X), `column` and `value` of each cell that is far out."""
        model = self._fitted()
        block = inputs.as_block(self._matched(X))
        far = partial(far_cells, model.schema, model.bounds)
        parts = MemoryTable(block).map(partial(SetAside.of, model.schema, far))
        return SetAside.joined(parts).table(model.schema)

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
        generator = np.random.default_rng(seed)
        frame, labels = self._density.sample(model.schema, model.density_bounds, count, generator)
        return self._as_given(frame), model.classes[labels]

    @property
    def priors_(self) -> np.ndarray:
        """(classes,) the probabilities of a row with no evidence."""
        return self._fitted().average.class_shares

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
    def set_aside_(self) -> pd.DataFrame:
        """The training cells that were too far out to use, as `set_aside` lists them."""
        return self._fitted().set_aside.table(self._model.schema)

    @property
    def special_codes_(self) -> dict[str, tuple[float, ...]]:
        """The values that are no measurements: those given, and far, frequent ones."""
        schema = self._fitted().schema
        return {schema.columns[f.column].name: f.codes for f in schema.flags.values() if f.codes}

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
        model, cells = self._fitted(), self._matched(X)
        # The tables are computed later, by when the caller may have changed X.
        rows = copy.deepcopy(model.schema.encode(cells))
        probabilities = self._answer(cells, model.probabilities, np.empty((0, len(model.classes))))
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

    def drift(self, X: Any, sample_weight: Any = None, groups: Any = None) -> pd.DataFrame:
        """Compare rows with the population that the model was fitted to. No labels are needed.

        Parameters
        ----------
        X : array-like, DataFrame or Dask collection of shape (n_samples, n_features)
        sample_weight : array-like of shape (n_samples,), optional
        groups : array-like of shape (n_samples,), optional
            Rows with the same value, such as one subject's or one day's, may be alike, and so
            count for less. Give `fit` groups of the same kind.

        Returns
        -------
        DataFrame
            A row for each column that the model uses. `psi` is the population stability index less
            what chance adds at these sizes, and `raw_psi` the plain index. `alarm` marks a `psi` of
            0.1 or more that `p_value` puts beyond chance, or `runaway` cells far outside the range.
            `blank`, `blank_before`, `new_levels` and `out_of_range` are shares of the rows. Its
            `attrs` hold the same for the `"score"`, the share of `"atypical"` rows, and `"alarm"`,
            which is true if anything raised one.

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
        return drift_of(self, X, sample_weight, groups).table()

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
        sample = draw_sample(table, census, seed, self._sizes.search_rows)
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
        """Refuse the distinct labels of rows that the model cannot be recalibrated on."""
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

    @property
    def classes_(self) -> np.ndarray:
        return self._fitted().classes

    def summary(self) -> str:
        """Describe the model in a page of text: its classes, members and leading components.

        A small model of one Gaussian member also gets its formula, with all its numbers.
        """
        parts = summarise(self._fitted()), formula_text(self._model)
        return SummaryText("\n\n".join(filter(None, parts)))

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
        """Give the Bayesian information criterion of one Gaussian member. Lower is better.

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
        """Return `count` class indexes, from one label or from one for each row."""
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


def _share(name: str, value: Any) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise ValueError(f"{name} must be a number between 0 and 1, such as 0.9; got {value!r}.")
    return float(value)


def _log_probabilities(model: Ensemble, rows: Rows) -> np.ndarray:
    return np.log(np.maximum(model.probabilities(rows), np.finfo(float).tiny))


def _real_rows(table: Table, census: Census) -> tuple[Table, Census]:
    """Leave out the rows that oversampling has invented, with a warning."""
    if not isinstance(table, MemoryTable):
        return table, census
    whole, blends = without_blends(table.whole)
    if not blends:
        return table, census
    warnings.warn(
        f"{blends:,} rows lie between two others of their class, as those that SMOTE invents do. "
        "They are left out, and their class keeps their weight, so its probabilities stay raised. "
        "For the real rows' probabilities, fit without oversampling.",
        stacklevel=3,
    )
    table = replace(table, whole=whole)
    return table, take_census(table, census.classes)


def _likeliest(model: Ensemble, block: Block) -> np.ndarray:
    return in_passes(model.probabilities, block.rows(model.schema, model.classes)).argmax(axis=1)


def _weight_right(
    model: Ensemble, predict: Callable[[Block], np.ndarray], block: Block
) -> tuple[float, float]:
    """Return the weight of the rows whose label is predicted, and of all rows with a label."""
    labels = [*block.labels.categories, *model.classes]
    if len({isinstance(label, str) for label in labels}) > 1:
        raise ValueError(f"y has labels like {labels[0]!r}, and the model like {labels[-1]!r}.")
    right = predict(block) == block.codes(model.classes)
    return block.weights @ right, block.weights @ (block.labels.codes >= 0)


def drift_of(
    classifier: GMMClassifier, X: Any, sample_weight: Any = None, groups: Any = None
) -> Drift:
    """Return all that `drift` finds, with the histograms that a report draws."""
    return measure_drift(
        classifier._fitted(), classifier._table(X, None, sample_weight, groups, reset=False)
    )


def log_losses_without(classifier: GMMClassifier, X: Any, y: Any, hidden: np.ndarray) -> np.ndarray:
    """Return the (n, masks) log losses of rows when each (columns,) mask of `hidden` is unknown."""
    model = classifier._fitted()
    rows = model.schema.encode(classifier._matched(X))
    truths = np.arange(len(rows)), classifier._class_indexes(y, len(rows), "y")
    ask, parts = (
        partial(_log_probabilities, model),
        map(partial(model.schema.without_columns, rows), hidden),
    )
    return np.column_stack([-in_passes(ask, part)[truths] for part in parts])


def flags_of(classifier: GMMClassifier, X: Any) -> np.ndarray:
    """Name each row's far cells, new levels and unexpected blanks, as in "far: age; blank: job"."""
    model = classifier._fitted()
    cells = underived(model.schema).encode(classifier._matched(X))
    return flags(model.schema, model.bounds, model.population, cells)


def families_in(
    classifier: GMMClassifier, X: Any, labels: np.ndarray, by_closeness: bool
) -> np.ndarray | None:
    """Number the `likely_families` among a classifier's training rows, given their classes."""
    model = classifier._fitted()
    if not model.schema.numeric:
        return None
    rows = model.bounds(model.schema.encode(classifier._matched(X)))
    rows = replace(rows, labels=labels)
    return likely_families(rows, model.schema.level_columns, classifier._sizes, by_closeness)
