"""Choose, spell and shade the rows of the tables about a fitted model."""

from typing import Any

import numpy as np
import pandas as pd

from gmmclf.drawing import some_of, spell
from gmmclf.export.points import is_scorecard, printed
from gmmclf.report.mixture import MixtureView
from gmmclf.report.tables import largest

_SETTINGS = {
    "weight": "Weight",
    "kind": "Kind",
    "n_components": "Size",
    "covariance_type": "Shape",
    "shrinkage": "Shrinkage",
    "decorrelation": "Decorrelation",
    "blur": "Blur",
    "warp": "Warp",
    "tail_df": "Tail df",
    "temperature": "Temperature",
    "log_loss": "Log loss",
}


def class_table(view: MixtureView) -> tuple[list, np.ndarray]:
    """Return the classes that the listed components claim most, and those columns of the table."""
    kept = largest(view.claims.sum(axis=0))
    return [view.classes[c] for c in kept], view.claims[:, kept]


def named_strays(cells: pd.DataFrame) -> str:
    """Name the first few of a column's cells that were set aside, each with its row."""
    return some_of([f"{spell(it.value)} in row {it.row + 1:,}" for it in cells.itertuples()], "; ")


def scorecard(model: Any) -> tuple[str, pd.DataFrame] | None:
    """Return how to use a scorecard, and its rows; or None for any other model."""
    return printed(scorer) if is_scorecard(scorer := model.scorer()) else None


def kept_candidates(search: pd.DataFrame) -> pd.DataFrame:
    """Return each kept candidate's weight, then every setting and score that any of them has."""
    kept = search[search["weight"] > 0].sort_values("weight", ascending=False)
    used = kept.columns[(kept.notna() & kept.astype(bool)).any()]
    return kept[[name for name in _SETTINGS if name in used]].rename(columns=_SETTINGS)


def least_normal(view: MixtureView) -> pd.DataFrame:
    """Return each column in the class where it is least normal, the worst first."""
    ranked = view.diagnosis.normality.dropna().sort_values("shapiro_w")
    return ranked.drop_duplicates("column").head(8)


def tint(shift: float) -> str:
    """Return the style of a cell ``shift`` deviations from the mean: orange above, blue below."""
    colour = "230,140,0" if shift > 0 else "60,150,220"
    return f"background:rgba({colour},{min(abs(shift), 2) * 0.3:.2f})"
