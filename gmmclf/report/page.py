"""``write_report``: compute the values, then fill the templates."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gmmclf.calibration import inputs
from gmmclf.calibration.forecast import Forecast
from gmmclf.diagnosis.result import MOST_DRAWN_CLASSES
from gmmclf.report import figures, tables, verdict
from gmmclf.report.assessment import Assessment, Probabilities, assess
from gmmclf.report.mixture import view_mixture
from gmmclf.report.rendering import write_page
from gmmclf.report.scores import SCORE_NAMES


def write_report(
    path: str | os.PathLike[str],
    y: ArrayLike,
    proba: Probabilities,
    *,
    classes: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    title: str | None = None,
    model: Any = None,
    X: Any = None,
    train_proba: ArrayLike | None = None,
    notes: Sequence[str] = (),
) -> Assessment:
    """Write one self-contained HTML page on how far held-out probabilities can be trusted.

    Parameters
    ----------
    path : the file to write. It is replaced only once the page is complete.
    y, classes, sample_weight, groups : as in ``gmmclf.calibration``.
    proba : out-of-fold or test-set probabilities, or a dict of them by model name, all for
        the same rows. The first model is the report's subject.
    model, X : a fitted ``GMMClassifier`` and the rows that ``y`` labels, which add the
        sections on the mixture. ``classes`` then defaults to ``model.classes_``.
    train_proba : probabilities for the same rows from a model that was fitted on them, to
        show the gap to the held-out scores. By default, those of ``model``.
    notes : sentences to show under the title, such as how the rows were held out.
    """
    if (model is None) != (X is None):
        raise ValueError("model and X go together: pass both for the mixture sections, or neither")
    view = None
    is_own_prediction = False
    if model is not None:
        if not hasattr(model, "class_table_"):
            raise TypeError(
                f"model must be a fitted GMMClassifier, got {type(model).__name__} without "
                "class_table_; for any other model pass only its probabilities"
            )
        if len(X) != np.shape(y)[0]:
            raise ValueError(f"X has {len(X)} rows but y has {np.shape(y)[0]}")
        fitted = Forecast.check(y, model.predict_proba(X), model.classes_)
        classes = fitted.classes if classes is None else classes
        if train_proba is None:
            order = inputs.check_classes(classes, len(fitted.classes))
            own = fitted.proba[:, [inputs.position(c, fitted.classes, "classes") for c in order]]
            # A test set comes with the model's own probabilities, and has no gap to show.
            given = next(iter(proba.values()), own) if isinstance(proba, Mapping) else proba
            is_own_prediction = np.allclose(Forecast.check(y, given, order).proba, own)
            train_proba = None if is_own_prediction else own
        view = view_mixture(model, X, fitted.truth, inputs.check_weights(sample_weight, len(X)))

    assessment = assess(
        y,
        proba,
        classes=classes,
        sample_weight=sample_weight,
        groups=groups,
        train_proba=train_proba,
    )
    write_page(
        path,
        "reliability.html",
        a=assessment,
        view=view,
        title=title or "Reliability report",
        notes=[notes] if isinstance(notes, str) else notes,
        is_own_prediction=is_own_prediction,
        figures=figures,
        tables=tables,
        score_names=SCORE_NAMES,
        suspect=verdict.SUSPECT,
        drawn_classes=MOST_DRAWN_CLASSES,
    )
    return assessment
