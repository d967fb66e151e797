"""Numbers as the verdict, the summary and the page all spell them."""

from numbers import Real
from typing import Any

import pandas as pd

from gmmclf.report.scores import Estimate


def number(value: float) -> str:
    """Three decimals, or two significant digits where those would show nothing."""
    if abs(value) < 5e-7:
        return "0"
    decimals = 3 + sum(abs(value) < limit for limit in (1e-2, 1e-3, 1e-4))
    return f"{value:.{decimals}f}"


def percent(share: float) -> str:
    """One decimal, and never 0% or 100% for a share that is only nearly so."""
    if pd.isna(share):
        return "n/a"
    if 1e-12 < share < 0.0005:
        return "<0.1%"
    if 0.9995 <= share < 1 - 1e-12:
        return ">99.9%"
    return f"{share:z,.1%}".replace(".0%", "%")


def amount(value: float) -> str:
    """A count, a weight or a measurement in the user's units."""
    if value == 0 or 100 <= abs(value) < 1e9:
        return f"{value:z,.0f}"
    return f"{value:.3g}"


def measurement(value: Any) -> str:
    """A centre or spread of a number or date column."""
    if isinstance(value, pd.Timestamp):
        return f"{value:%Y-%m-%d}"
    if isinstance(value, pd.Timedelta):
        return f"{amount(value / pd.Timedelta(days=1))} days"
    return amount(value) if isinstance(value, Real) else str(value)


def tails(degrees: float | None) -> str:
    return "normal" if pd.isna(degrees) or degrees == float("inf") else f"t, {degrees:g} df"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def pvalue(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.{3 if value < 0.1 else 2}f}"


def score(value: float, name: str) -> str:
    return percent(value) if name in ("accuracy", "skill") else number(value)


def interval(estimate: Estimate, name: str) -> str:
    return f"{score(estimate.lower, name)} to {score(estimate.upper, name)}"


def quoted(label: Any) -> str:
    return f'"{label}"'
