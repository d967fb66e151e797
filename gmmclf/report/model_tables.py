"""Choose, spell and shade the rows of the tables about a fitted model."""

from typing import Any

import numpy as np
import pandas as pd

from gmmclf.drawing import spell
from gmmclf.export.points import is_scorecard, printed
from gmmclf.report.mixture import MixtureView
from gmmclf.report.tables import largest
from gmmclf.report.wording import amount

_FEW = 5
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


def far_cells(cells: pd.DataFrame) -> list[str]:
    """Return the first few of a column's cells that were set aside, each with its row."""
    return [f"{spell(cell.value)} in row {cell.row + 1:,}" for cell in cells[:_FEW].itertuples()]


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


def _value_cells(profile: pd.DataFrame, kind: str) -> list[tuple[str, str, str]]:
    rows = list(profile[["centre", "spread", "shift"]].itertuples(index=False))
    if kind == "level":
        return [(str(level), f"{1 - doubt:.0%}", "") for level, doubt, _ in rows]
    if kind == "date":
        day = np.timedelta64(1, "D")
        return [(f"{c:%Y-%m-%d}", f"± {amount(s.asm8 / day)} days", tint(z)) for c, s, z in rows]
    # One precision down the column, enough for two digits of a typical spread.
    decimals = int(np.clip(1 - np.floor(np.log10(profile["spread"].median() or 1)), 0, 7))
    style = f"z,.{decimals}f" if decimals < 7 and profile["spread"].max() < 1e12 else ".3g"
    return [(f"{c:{style}}", f"± {s:{style}}", tint(z)) for c, s, z in rows]


def profiles(view: MixtureView) -> list[tuple]:
    """Return each listed component's cell for each profiled column: centre, spread and style."""
    columns = []
    for name, profile in view.profiles.items():
        cells = zip(_value_cells(profile, view.column_kinds[name]), profile["blank"], strict=True)
        columns.append([("blank", f"{gap:.0%}", "") if gap > 0.5 else cell for cell, gap in cells])
    return list(zip(*columns, strict=True))


def tint(shift: float) -> str:
    """Return the style of a cell ``shift`` deviations from the mean: orange above, blue below."""
    colour = "230,140,0" if shift > 0 else "60,150,220"
    return f"background:rgba({colour},{min(abs(shift), 2) * 0.3:.2f})"
