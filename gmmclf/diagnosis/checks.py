"""Faults of a table that matter to a Gaussian mixture, each with what to do about it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

COLLINEAR = 0.95
_ILL_CONDITIONED = 1000
_MOST_NAMED = 6


@dataclass(frozen=True)
class Finding:
    """``columns`` lists every column concerned, even where ``message`` names only a few."""

    kind: str
    columns: tuple
    message: str
    advice: str


def constant(columns: list) -> Iterator[Finding]:
    if columns:
        yield Finding(
            "constant",
            tuple(columns),
            f"Constant or empty: {_some(columns)}.",
            "Such a column says nothing. Drop it, or check how the table was exported.",
        )


def infinite(counts: pd.Series) -> Iterator[Finding]:
    if columns := list(counts.index[counts > 0]):
        yield Finding(
            "infinite",
            tuple(columns),
            f"Infinite cells in {_some(columns)}; they count as missing here.",
            "Fitting refuses them. Replace them with real values or with NaN.",
        )


def missing(counts: pd.Series) -> Iterator[Finding]:
    counts = counts[counts > 0].sort_values(ascending=False, kind="stable")
    if len(counts):
        named = [f"{name} ({count:,})" for name, count in counts.items()]
        yield Finding(
            "missing",
            tuple(counts.index),
            f"Missing cells in {_some(named)}.",
            "Leave them empty: GMMClassifier integrates them out, which filling would prevent.",
        )


def identifiers(text: pd.DataFrame) -> Iterator[Finding]:
    if columns := [name for name in text if text[name].nunique() > max(20, text[name].count() / 2)]:
        yield Finding(
            "identifier",
            tuple(columns),
            f"Text that is mostly distinct values: {_some(columns)}.",
            "Drop it if it is a name or an identifier. If it holds numbers, convert it.",
        )


def collinear(pairs: list[tuple]) -> Iterator[Finding]:
    if pairs:
        named = [f"{first} and {second} (r = {r:.3f})" for first, second, r in pairs]
        yield Finding(
            "collinear",
            tuple(dict.fromkeys(name for pair in pairs for name in pair[:2])),
            f"Collinear: {_some(named, '; ')}.",
            "Drop one column of a pair that measures the same thing twice, or put PCA first in a "
            "Pipeline. Otherwise keep shrinkage on.",
        )


def ill_conditioned(condition_number: float, loadings: pd.Series) -> Iterator[Finding]:
    if condition_number > _ILL_CONDITIONED:
        sizes = loadings.abs().sort_values(ascending=False)
        columns = list(sizes.index[sizes > 0.2 * sizes.max()])
        size = "infinite" if np.isinf(condition_number) else f"{condition_number:,.0f}"
        yield Finding(
            "ill_conditioned",
            tuple(columns),
            f"The condition number is {size}: a combination of {_some(columns)} hardly varies.",
            "Plain full covariances will be unstable. Keep shrinkage on, or drop one of them.",
        )


def too_few_rows(class_counts: pd.Series, n_numbers: int) -> Iterator[Finding]:
    n_parameters = n_numbers * (n_numbers + 3) // 2
    small = class_counts[class_counts < n_parameters].sort_values(kind="stable")
    if len(small):
        named = [f"{label} ({count:,})" for label, count in small.items()]
        yield Finding(
            "too_few_rows",
            (),
            f"Too few rows for the {n_parameters:,} parameters of one full-covariance component: "
            f"{_some(named)}.",
            'Keep shrinkage on, or use covariance_type="tied" or "diag", or fewer columns.',
        )


def constant_in_class(columns: list) -> Iterator[Finding]:
    if columns:
        yield Finding(
            "constant_in_class",
            tuple(columns),
            f"Constant within a class: {_some(columns)}.",
            "Check that the column is known before the class is, and keep shrinkage on.",
        )


def few_values(columns: list) -> Iterator[Finding]:
    if columns:
        yield Finding(
            "few_values",
            tuple(columns),
            f"Numbers with five values or fewer: {_some(columns)}.",
            "If they are codes and not amounts, name them in categorical_features.",
        )


def not_normal(normality: pd.DataFrame) -> Iterator[Finding]:
    # Many rows make any departure significant, so it must be large as well.
    significant = normality["shapiro_p"] * len(normality) < 0.05
    large = (normality["skew"].abs() > 1) | ~normality["kurtosis"].between(-1, 3)
    worst = normality[significant & large].sort_values("shapiro_w").drop_duplicates("column")
    if len(worst):
        named = [
            f"{row.column} (skew {row.skew:.1f}, kurtosis {row.kurtosis:.1f})"
            for row in worst.itertuples()
        ]
        yield Finding(
            "not_normal",
            tuple(worst["column"]),
            f"Far from normal in at least one class: {_some(named)}.",
            "Keep warp, tail_df and n_components automatic, which fit skew, heavy tails and "
            "several peaks. Check extreme values for typing errors.",
        )


def _some(items: list, separator: str = ", ") -> str:
    named = separator.join(map(str, items[:_MOST_NAMED]))
    rest = len(items) - _MOST_NAMED
    return f"{named}{separator}and {rest:,} more" if rest > 0 else named
