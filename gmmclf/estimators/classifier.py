"""`GMMClassifier`: its parameters, and fitting it."""

import copy
import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gmmclf.encoding.limits import require_classes
from gmmclf.encoding.sampling import draw_sample, take_census
from gmmclf.estimators import inputs
from gmmclf.estimators.base import require_weight
from gmmclf.estimators.parameters import configure
from gmmclf.estimators.predicting import PredictingClassifier
from gmmclf.learning.classifier import fit_classifier
from gmmclf.learning.configuration import EMSettings
from gmmclf.learning.streams.stream import Stream


class GMMClassifier(PredictingClassifier):
    """A calibrated average of Gaussian mixtures, for tables as they come.

    Every "auto" is searched, and a value that you give is used as it is.

    Parameters
    ----------
    n_components : "auto", int, dict or sequence of int, default="auto"
        Components for each class, or in all if `mixture="shared"`. A dict gives each class its own
        count, and a sequence is searched. Capped by the distinct rows.
    covariance_type : str, default="auto"
        "full", "tied", "diag", "spherical", "low_rank", or one of the 14 models "EII" to "VVV".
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
    binning : "auto" or bool, default="auto"
        Whether members have a free-form density for each column. "auto" tries them beside the
        Gaussians, unless `covariance_type`, `shrinkage`, `warp` or `tail_df` is given.
    monotonic_cst : array-like of int or dict, default=None
        1 or -1 for a column in which the second class's probability may only rise or only fall,
        and otherwise 0. A dict names the columns. For two classes; all members are then binned.
    max_members : int, default=8
        The most mixtures that are averaged.
    calibrate : bool, default=True
        Fit temperatures and class levels on held-out rows, and try members trained on the labels.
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
