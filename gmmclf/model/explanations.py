"""The reasons for a prediction."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gmmclf.engine.rows import Rows
from gmmclf.model.ensemble import Ensemble

_LEADING_COMPONENTS = 3
# Odds beyond a million to one are not known to be calibrated, so changes out there are no evidence.
_SUREST = 1e-6


@dataclass(frozen=True, eq=False)
class Explanation:
    """Why a model predicts what it does for some rows."""

    prediction: np.ndarray
    """(n,) the predicted classes."""
    components: pd.DataFrame
    """Each row's leading components: `row`, `component` (in `components_`), `class` and
    `responsibility`."""
    evidence: pd.DataFrame
    """(n, columns) how far the predicted class's log-odds fall when a column is integrated out."""

    @property
    def importance(self) -> pd.Series:
        """Each column's mean evidence, largest first. Noise pushes both ways, and cancels."""
        return self.evidence.mean().sort_values(ascending=False, kind="stable")


def record_width(model: Ensemble) -> int:
    return (
        1 + 2 * min(_LEADING_COMPONENTS, len(model.average.class_table)) + len(model.schema.columns)
    )


def reasons(model: Ensemble, rows: Rows) -> np.ndarray:
    """A record a row: its class, leading components, their responsibilities, and the evidence."""
    probabilities = model.probabilities(rows)
    predicted = probabilities.argmax(axis=1)
    shares = model.responsibilities(rows)
    leading = np.argsort(-shares, axis=1, kind="stable")[:, :_LEADING_COMPONENTS]

    def log_odds(probabilities: np.ndarray) -> np.ndarray:
        own = probabilities[np.arange(len(rows)), predicted]
        return np.log((own + _SUREST) / (1 - own + _SUREST))

    schema = model.schema
    evidence = np.zeros((len(rows), len(schema.columns)))
    for j in schema.numeric + schema.categorical:
        without = model.probabilities(
            schema.without_columns(rows, np.arange(len(schema.columns)) == j)
        )
        evidence[:, j] = log_odds(probabilities) - log_odds(without)
    return np.column_stack([predicted, leading, np.take_along_axis(shares, leading, 1), evidence])


def explanation(model: Ensemble, records: np.ndarray, index: pd.Index) -> Explanation:
    names = [column.name for column in model.schema.columns]
    leading, shares = np.split(records[:, 1 : -len(names)], 2, axis=1)
    component = leading.astype(int).ravel()
    components = {
        "row": index.repeat(leading.shape[1]),
        "component": component,
        "class": model.classes[model.average.class_table.argmax(axis=1)[component]],
        "responsibility": shares.ravel(),
    }
    evidence = pd.DataFrame(records[:, -len(names) :], index, names)
    return Explanation(model.classes[records[:, 0].astype(int)], pd.DataFrame(components), evidence)
