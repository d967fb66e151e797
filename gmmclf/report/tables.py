"""Choose and shade the rows of the page's tables, so that a large model still fits a page."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gmmclf.report.assessment import Assessment
from gmmclf.report.evidence import Reliability
from gmmclf.report.mixture import MixtureView
from gmmclf.report.wording import amount

MOST_CLASSES = 30
_SETTINGS = {
    "weight": "Weight",
    "n_components": "Size",
    "covariance_type": "Shape",
    "shrinkage": "Shrinkage",
    "decorrelation": "Decorrelation",
    "blur": "Blur",
    "warp": "Warp",
    "tail_df": "Tail df",
    "tuned": "Tuned",
    "temperature": "Temperature",
    "log_loss": "Log loss",
}


@dataclass(frozen=True)
class Confusion:
    """``shares`` are of the true class's rows. A share of no rows is NaN."""

    classes: list
    counts: np.ndarray
    shares: np.ndarray
    precision: np.ndarray


def confusion(assessment: Assessment) -> Confusion:
    """The confusion matrix of the classes that take part in most mistakes."""
    counts = assessment.subject.confusion
    mistakes = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    kept = _largest(mistakes)
    with np.errstate(invalid="ignore"):
        shares = counts / counts.sum(axis=1, keepdims=True)
        precision = counts.diagonal() / counts.sum(axis=0)
    block = np.ix_(kept, kept)
    labels = [assessment.classes[c] for c in kept]
    return Confusion(labels, counts[block], shares[block], precision[kept])


def class_curves(assessment: Assessment) -> list[tuple[Reliability, int]]:
    """The curves of the least calibrated classes, each with its class's number of rows."""
    curves = assessment.subject.reliability[1:]
    kept = _largest(np.array([curve.excess_loss for curve in curves]))
    return [(curves[c], assessment.class_counts[c]) for c in kept]


def review_steps(assessment: Assessment) -> list[dict[str, float]]:
    """The points of the review curve nearest to a few round shares."""
    curve = assessment.subject.review
    points = {np.abs(curve.reviewed - share).argmin() for share in (0, 0.05, 0.1, 0.2, 0.3, 0.5)}
    return [{name: values[i] for name, values in vars(curve).items()} for i in sorted(points)]


def class_table(view: MixtureView) -> tuple[list, np.ndarray]:
    """The classes that the listed components speak for most, and those columns of the table."""
    kept = _largest(view.class_table.sum(axis=0))
    return [view.classes[c] for c in kept], view.class_table[:, kept]


def kept_candidates(view: MixtureView) -> pd.DataFrame:
    """The weight of each, then every setting and score that at least one of them has."""
    kept = view.search[view.search["weight"] > 0].sort_values("weight", ascending=False)
    used = kept.columns[(kept.notna() & kept.astype(bool)).any()]
    return kept[[name for name in _SETTINGS if name in used]].rename(columns=_SETTINGS)


def least_normal(view: MixtureView) -> pd.DataFrame:
    """Each column in the class where it is least normal, the worst first."""
    ranked = view.diagnosis.normality.dropna().sort_values("shapiro_w")
    return ranked.drop_duplicates("column").head(8)


def _profile_cells(profile: pd.DataFrame, kind: str) -> list[tuple[str, str, str]]:
    """The centre, the spread and the style of each component's cell for one column."""
    rows = list(profile.itertuples(index=False))
    if kind == "level":
        return [(str(level), f"{1 - doubt:.0%}", "") for level, doubt, _ in rows]
    if kind == "date":
        day = np.timedelta64(1, "D")
        return [(f"{c:%Y-%m-%d}", f"± {amount(s.asm8 / day)} days", _tint(z)) for c, s, z in rows]
    # One precision down the column, enough for two digits of a typical spread.
    decimals = int(np.clip(1 - np.floor(np.log10(profile["spread"].median() or 1)), 0, 7))
    style = f"z,.{decimals}f" if decimals < 7 and profile["spread"].max() < 1e12 else ".3g"
    return [(f"{c:{style}}", f"± {s:{style}}", _tint(z)) for c, s, z in rows]


def profiles(view: MixtureView) -> list[tuple]:
    """For each listed component, a cell for each profiled column."""
    columns = [_profile_cells(rows, view.column_kinds[n]) for n, rows in view.profiles.items()]
    return list(zip(*columns, strict=True))


def heat(share: float) -> str:
    """The style of a cell that holds ``share``; the square root keeps small ones visible."""
    if not share > 0:
        return ""
    depth = np.sqrt(share)
    # No text colour is readable on a middling blue, so the scale steps over it.
    if depth > 0.7:
        return f"background:rgba(0,90,150,{0.55 + 0.45 * depth:.2f});color:#fff"
    return f"background:rgba(0,114,178,{0.75 * depth:.2f})"


def _tint(shift: float) -> str:
    """The style of a cell ``shift`` standard deviations from the mean: orange above, blue below."""
    colour = "230,140,0" if shift > 0 else "60,150,220"
    return f"background:rgba({colour},{min(abs(shift), 2) * 0.3:.2f})"


def _largest(values: np.ndarray) -> np.ndarray:
    return np.sort(np.argsort(-values, kind="stable")[:MOST_CLASSES])
