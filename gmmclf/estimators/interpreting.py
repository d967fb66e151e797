"""The classifier's methods for reading a fitted model and adjusting it."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from gmmclf.engine.rows import Rows
from gmmclf.estimators import inputs
from gmmclf.estimators.answering import answer
from gmmclf.estimators.base import MixtureEstimator
from gmmclf.estimators.parameters import class_priors
from gmmclf.model import explanations
from gmmclf.model.ensemble import Ensemble
from gmmclf.model.prior_shift import likeliest_priors


class InterpretingClassifier(MixtureEstimator):
    _model: Ensemble

    def explain(self, X: Any) -> explanations.Explanation:
        """The components behind each prediction, and each column's evidence for it."""
        model, cells = self._fitted(), inputs.as_cells(X)
        width = explanations.record_width(model)
        records = self._answer(cells, lambda rows: explanations.reasons(model, rows), width)
        return explanations.explanation(model, records, pd.DataFrame(cells).index)

    def estimate_priors(self, X: Any) -> np.ndarray:
        """The classes' shares among these unlabelled rows, in the order of `classes_`."""
        unshifted = self.with_priors(None)
        return likeliest_priors(np.asarray(unshifted.predict_proba(X)), unshifted.priors_)

    def with_priors(self, priors: Any) -> Self:
        """A copy that predicts for classes with these shares. Nothing is refitted."""
        adjusted = copy.copy(self).set_params(priors=priors)
        average = replace(self._fitted().average, priors=class_priors(priors, self.classes_))
        adjusted._model = replace(self._model, average=average)
        return adjusted

    def _answer(self, X: Any, ask: Callable[[Rows], np.ndarray], *width: int) -> Any:
        return answer(self, self._model.schema, X, ask, np.empty((0, *width)))

    @property
    def classes_(self) -> np.ndarray:
        return self._fitted().classes
