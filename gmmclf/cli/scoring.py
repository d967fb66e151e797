"""The columns that `predict` writes."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from gmmclf import GaussianMixture, GMMClassifier, decide, load
from gmmclf.cli.class_values import parse_costs, parse_priors
from gmmclf.cli.cluster_columns import cluster_columns, cluster_header
from gmmclf.cli.console import say_notes
from gmmclf.cli.reasons import reason_columns
from gmmclf.cli.set_aside import SetAsideNote
from gmmclf.files.features import FeatureReader
from gmmclf.files.forecasts import PROBABILITY_PREFIX
from gmmclf.scoring.text import as_text

_PRIOR_SAMPLE_CELLS = 2_000_000


def load_classifier(path: str) -> GMMClassifier:
    """Load a model file, which must hold a classifier."""
    model = load(path)
    if not isinstance(model, GMMClassifier):
        raise ValueError(f"{path} holds a {type(model).__name__}, which has no classes to predict")
    return model


def class_labels(model: GMMClassifier) -> list[str]:
    """Return the classes as text. A model fitted in Python may have numbers or truth values."""
    return [as_text(label) for label in model.classes_.tolist()]


def with_estimated_priors(model: GMMClassifier, reader: FeatureReader) -> GMMClassifier:
    """Adjust a model to the class shares in a table, or in a random sample of a large one."""
    share = _PRIOR_SAMPLE_CELLS / (reader.rows * len(model.column_kinds_))
    random = np.random.default_rng(0)
    sample = pd.concat(X[random.random(len(X)) < share] for X, _ in reader)
    priors, bounds = model.estimate_priors(model_input(model, sample), return_interval=True)
    shares = (
        f"{label}={prior:.3g} ({low:.3g} to {high:.3g})"
        for label, prior, (low, high) in zip(class_labels(model), priors, bounds, strict=True)
    )
    say_notes([f"estimated priors, with 95% intervals: {', '.join(shares)}"])
    return model.with_priors(priors)


class ClassScorer:
    """A classifier's results for a table, a chunk at a time."""

    def __init__(
        self,
        model: GMMClassifier,
        costs: Sequence[str],
        review_cost: float | None,
        priors: Sequence[str],
        reasons: int,
    ) -> None:
        self._labels = class_labels(model)
        self._costs, self._review_cost = parse_costs(costs, self._labels), review_cost
        self._estimates_priors, self._reasons = tuple(priors) == ("estimate",), reasons
        if priors and not self._estimates_priors:
            model = model.with_priors(parse_priors(priors, self._labels, model.priors_))
        self._model, self._set_aside = model, SetAsideNote()
        self.kinds, self.levels = model.column_kinds_, model.levels_
        self.header = [
            "prediction",
            *(PROBABILITY_PREFIX + label for label in self._labels),
            "typicality",
            *(f"reason_{rank + 1}" for rank in range(reasons)),
        ]

    def results(self, reader: FeatureReader) -> Iterator[tuple[list[np.ndarray], pd.DataFrame]]:
        """Yield the columns under `header` for each chunk, with the chunk's verbatim cells."""
        model = self._model
        if self._estimates_priors and reader.rows:
            model = with_estimated_priors(model, reader)
        for X, cells in reader:
            X = model_input(model, X)
            proba = model.predict_proba(X)
            actions = decide(proba, self._labels, self._costs, self._review_cost)
            columns = [actions, *proba.T, model.typicality(X)]
            if self._reasons:
                typed = pd.DataFrame({name: cells[at] for name, at in reader.positions.items()})
                columns += reason_columns(
                    model, self._labels, X, typed, actions, proba, self._reasons
                )
            self._set_aside.add(model.set_aside(X), X.index)
            yield columns, cells
        for note in self._set_aside.notes:
            reader.table.note(note)


class ClusterScorer:
    """A clustering's results for a table, a chunk at a time."""

    def __init__(self, model: GaussianMixture) -> None:
        self._model, self.header = model, cluster_header(model)
        self.kinds, self.levels = model.column_kinds_, model.levels_

    def results(self, reader: FeatureReader) -> Iterator[tuple[list[np.ndarray], pd.DataFrame]]:
        """Yield the columns under `header` for each chunk, with the chunk's verbatim cells."""
        for X, cells in reader:
            yield [*cluster_columns(self._model, model_input(self._model, X)).values()], cells


def load_scorer(
    path: str, costs: Sequence[str], review_cost: float | None, priors: Sequence[str], reasons: int
) -> ClassScorer | ClusterScorer:
    """Open a model file of either kind, with `predict`'s options."""
    model = load(path)
    if isinstance(model, GMMClassifier):
        return ClassScorer(model, costs, review_cost, priors, reasons)
    if costs or review_cost is not None or priors or reasons:
        raise ValueError(
            f"{path} holds clusters; --costs, --review-cost, --priors and --reasons need classes"
        )
    return ClusterScorer(model)


def model_input(model: GMMClassifier | GaussianMixture, X: pd.DataFrame) -> pd.DataFrame:
    """Return X for a model. One that was fitted to an array takes its columns by position."""
    return X if hasattr(model, "feature_names_in_") else X.set_axis(range(X.shape[1]), axis=1)
