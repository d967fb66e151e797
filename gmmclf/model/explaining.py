"""Reading a model: its components in the user's units, and the reasons for a prediction."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gmmclf.encoding.schema import Schema
from gmmclf.engine.mixture import diagonals
from gmmclf.engine.rows import Rows
from gmmclf.model.fitted import Model
from gmmclf.model.member import Member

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


def record_width(model: Model) -> int:
    return 1 + 2 * min(_LEADING_COMPONENTS, len(model.purity)) + len(model.schema.columns)


def reasons(model: Model, rows: Rows) -> np.ndarray:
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
        without = model.probabilities(schema.without_column(rows, j))
        evidence[:, j] = log_odds(probabilities) - log_odds(without)
    return np.column_stack([predicted, leading, np.take_along_axis(shares, leading, 1), evidence])


def explanation(model: Model, records: np.ndarray, index: pd.Index) -> Explanation:
    names = [column.name for column in model.schema.columns]
    leading, shares = np.split(records[:, 1 : -len(names)], 2, axis=1)
    component = leading.astype(int).ravel()
    components = {
        "row": index.repeat(leading.shape[1]),
        "component": component,
        "class": model.classes[model.class_table.argmax(axis=1)[component]],
        "responsibility": shares.ravel(),
    }
    evidence = pd.DataFrame(records[:, -len(names) :], index, names)
    return Explanation(model.classes[records[:, 0].astype(int)], pd.DataFrame(components), evidence)


def describe_components(model: Model) -> pd.DataFrame:
    sizes = [len(member.mixture.weights) for member in model.members]
    own = np.concatenate([member.mixture.table.argmax(axis=1) for member in model.members])
    fitted_rate = model.members[0].mixture.weights @ model.members[0].mixture.table
    summary = {
        "member": np.repeat(np.arange(len(sizes)), sizes),
        "weight": model.component_weights,
        "class": model.classes[own],
        "purity": model.purity,
        "lift": model.purity / fitted_rate[own],
        **{f"p_{label}": p for label, p in zip(model.classes, model.class_table.T, strict=True)},
    }
    profiles = [_profile(model.schema, member) for member in model.members]
    return pd.concat([pd.DataFrame(summary), pd.concat(profiles, ignore_index=True)], axis=1)


def _profile(schema: Schema, member: Member) -> pd.DataFrame:
    """Centres are medians. Spreads are half the central 68%: standard deviations, if unwarped."""
    mixture, starts = member.mixture, schema.level_starts
    deviations = np.sqrt(diagonals(mixture.covariances))
    low, high = (member.warp.invert(mixture.means + side * deviations) for side in (-1, 1))
    spreads = dict(zip(schema.numeric, (high - low).T / 2, strict=True))
    levels = np.empty((len(mixture.weights), len(schema.categorical)), int)
    for i, j in enumerate(schema.categorical):
        shares = mixture.level_shares[:, starts[i] : starts[i + 1]]
        levels[:, i], spreads[j] = starts[i] + shares.argmax(axis=1), 1 - shares.max(axis=1)
    profile = {}
    for j, centres in schema.decode(member.warp.invert(mixture.means), levels).items():
        column = schema.columns[j]
        is_date = column.kind == "date"
        profile[f"centre_{column.name}"] = centres
        profile[f"spread_{column.name}"] = spreads[j].astype("m8[s]") if is_date else spreads[j]
    return pd.DataFrame(profile, index=range(len(levels)))
