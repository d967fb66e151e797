"""The reasons for a prediction, from scoring copies of a row with some columns integrated out."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from gmmclf.model.coalitions import Coalitions
from gmmclf.model.ensemble import Ensemble
from gmmclf.model.passes import in_blocks
from gmmclf.scoring.rows import Rows

_LEADING_COMPONENTS = 3
# `evidence` ignores changes beyond odds of a million to one, which are not known to be calibrated.
_SUREST = 1e-6
_TINY = np.finfo(float).tiny


@dataclass(frozen=True, eq=False)
class Explanation:
    """Why a model predicts what it does for some rows. Each table is computed on first use.

    Attributes
    ----------
    prediction : ndarray of shape (n_samples,)
        The likeliest classes.
    target : ndarray of shape (n_samples,)
        The class that each row's contributions are signed toward.
    log_odds, base_log_odds : ndarray of shape (n_samples,)
        That class's log-odds for the row, and for a row of which nothing is known.
    contributions : DataFrame of shape (n_samples, n_features)
        Shapley values. A row's add up to `log_odds - base_log_odds`.
    importance : Series
        Each column's mean absolute contribution, largest first.
    evidence : DataFrame of shape (n_samples, n_features)
        How far the predicted class's log-odds fall when that one column is integrated out.
    components : DataFrame
        Each row's leading components: `row`, `component` (in `components_`), `class` and
        `responsibility`.
    """

    _model: Ensemble = field(repr=False)
    _rows: Rows = field(repr=False)
    _index: pd.Index = field(repr=False)
    _probabilities: np.ndarray = field(repr=False)  # (n, C)
    _targets: np.ndarray = field(repr=False)  # (n,) class indexes
    _orderings: int | None = field(repr=False)
    _threads: int = field(repr=False)

    def __repr__(self) -> str:
        return f"<Explanation of {len(self._rows):,} rows: see .contributions and .importance>"

    @property
    def prediction(self) -> np.ndarray:
        return self._model.classes[self._probabilities.argmax(axis=1)]

    @property
    def target(self) -> np.ndarray:
        return self._model.classes[self._targets]

    @property
    def log_odds(self) -> np.ndarray:
        return _log_odds(self._probabilities, self._targets)

    @property
    def base_log_odds(self) -> np.ndarray:
        priors = self._model.average.class_shares
        return _log_odds(np.broadcast_to(priors, self._probabilities.shape), self._targets)

    @cached_property
    def contributions(self) -> pd.DataFrame:
        coalitions = self._coalitions(self._targets, self.base_log_odds, 0.0)
        return self._table(coalitions.shapley_values(self._orderings))

    @property
    def importance(self) -> pd.Series:
        return self.contributions.abs().mean().sort_values(ascending=False, kind="stable")

    @cached_property
    def evidence(self) -> pd.DataFrame:
        predicted = self._probabilities.argmax(axis=1)
        whole = _log_odds(self._probabilities, predicted, _SUREST)
        return self._table(0.0 - self._coalitions(predicted, whole, _SUREST).without_each())

    @cached_property
    def components(self) -> pd.DataFrame:
        def leading(at: np.ndarray) -> np.ndarray:
            shares = self._model.responsibilities(self._rows[at])
            order = np.argsort(-shares, axis=1, kind="stable")[:, :_LEADING_COMPONENTS]
            return np.stack([order, np.take_along_axis(shares, order, 1)], axis=-1)

        records = in_blocks(leading, len(self._rows), 1, self._threads)
        component = records[..., 0].astype(int).ravel()
        classes = self._model.classes[self._model.average.class_table.argmax(axis=1)]
        return pd.DataFrame(
            {
                "row": self._index.repeat(records.shape[1]),
                "component": component,
                "class": classes[component],
                "responsibility": records[..., 1].ravel(),
            }
        )

    def _coalitions(self, classes: np.ndarray, origins: np.ndarray, floor: float) -> Coalitions:
        """Score copies by how far the log-odds of their rows' classes exceed the origins."""

        def score(copies: Rows, at: np.ndarray) -> np.ndarray:
            return _log_odds(self._model.probabilities(copies), classes[at], floor) - origins[at]

        return Coalitions(self._model.schema, self._rows, score, self._threads)

    def _table(self, values: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(values, self._index, [it.name for it in self._model.schema.columns])


def _log_odds(probabilities: np.ndarray, classes: np.ndarray, floor: float = 0.0) -> np.ndarray:
    """Return the classes' log-odds, adding up the others since 1 - p loses digits near 1."""
    is_own = classes[:, None] == np.arange(probabilities.shape[1])
    own, others = probabilities[is_own], np.where(is_own, 0, probabilities).sum(axis=1)
    return np.log(own + floor + _TINY) - np.log(others + floor + _TINY)
