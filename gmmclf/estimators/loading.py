"""From a model file to a fitted estimator."""

import os
from typing import Any

import numpy as np

from gmmclf.estimators.classifier import GMMClassifier
from gmmclf.estimators.mixture import GaussianMixture
from gmmclf.model.ensemble import Ensemble
from gmmclf.storage.model_file import read_model


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model file. No code from the file is run.

    Parameters
    ----------
    path : str or path-like
        A file that `save` wrote, in this release or an earlier one.

    Returns
    -------
    GMMClassifier or GaussianMixture

    Raises
    ------
    ValueError
        If the file is foreign, damaged, too large, or newer than this release.
    """
    saved = read_model(path)
    estimator: Any = GMMClassifier() if isinstance(saved.model, Ensemble) else GaussianMixture()
    try:
        estimator.set_params(**saved.parameters)
    except ValueError as error:
        raise ValueError(f"{path} is a damaged gmmclf model: {error}") from error
    estimator.n_features_in_ = saved.column_count
    labels = estimator._column_labels = saved.column_labels
    if labels and all(isinstance(label, str) for label in labels):
        estimator.feature_names_in_ = np.array(labels, dtype=object)
    estimator._model = saved.model
    return estimator
