"""The columns that `predict` writes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gmmclf import GMMClassifier, decide, load
from gmmclf.cli.console import say_notes
from gmmclf.encoding.text import as_text
from gmmclf.files.cells import quote
from gmmclf.files.features import FeatureReader
from gmmclf.files.forecasts import PROBABILITY_PREFIX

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
    priors = model.estimate_priors(_model_input(model, sample))
    pairs = (
        f"{label}={prior:.3g}" for label, prior in zip(class_labels(model), priors, strict=True)
    )
    say_notes([f"estimated priors: {', '.join(pairs)}"])
    return model.with_priors(priors)


def header(model: GMMClassifier, kept: Sequence[str]) -> Sequence[str]:
    """Return the output's column names."""
    names = ["prediction", *(PROBABILITY_PREFIX + c for c in class_labels(model)), "typicality"]
    for name in kept:
        if name in names:
            raise ValueError(f"--keep would write two columns called {quote(name)}; rename one")
        names.append(name)
    return names


def columns(model: GMMClassifier, X: pd.DataFrame, **decision: Any) -> list[np.ndarray]:
    """Return the output's columns. `decision` holds the costs for `decide`."""
    features = _model_input(model, X)
    proba = model.predict_proba(features)
    return [decide(proba, class_labels(model), **decision), *proba.T, model.typicality(features)]


def _model_input(model: GMMClassifier, X: pd.DataFrame) -> pd.DataFrame:
    """A model fitted to an array takes its columns by position, and is warned of any names."""
    return X if hasattr(model, "feature_names_in_") else X.set_axis(range(X.shape[1]), axis=1)
