"""Numbers as the verdict, the summary and the page all spell them."""

from typing import Any

import pandas as pd

from gmmclf.calibration.intervals import Estimate
from gmmclf.calibration.totals import Totals


def number(value: float) -> str:
    """Spell a score to three decimals, and more where those would show little."""
    if abs(value) < 5e-7:
        return "0"
    decimals = 3 + sum(abs(value) < limit for limit in (1e-2, 2e-4, 2e-5))
    return f"{value:.{decimals}f}"


def percent(share: float | None) -> str:
    """Spell a share with decimals unless whole, and never as 0% or 100% if only nearly so."""
    if share is None or pd.isna(share):
        return "n/a"
    if abs(share - round(share, 2)) < 1e-12:
        return f"{share:z,.0%}"
    # A rare event needs two digits to be compared with another.
    for decimals in (1, 2, 3)[int(abs(share) < 0.00995) :]:
        if round(share, decimals + 2) not in (0, 1):
            return f"{share:,.{decimals}%}"
    return "nearly 100%" if share > 0.5 else "nearly 0%"


def amount(value: float) -> str:
    """Spell a count, a weight or a measurement in the user's units."""
    if value == 0 or 100 <= abs(value) < 1e9:
        return f"{value:z,.0f}"
    return f"{value:.3g}"


def cost(value: float) -> str:
    """Spell an amount with its trailing zeros, to line up with others."""
    return f"{value:#.3g}".rstrip(".") if 0 < abs(value) < 100 else amount(value)


def setting(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.3g}".replace("inf", "∞") if isinstance(value, float) else str(value)


def pvalue(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.{3 if value < 0.1 else 2}f}"


def score(value: float, name: str) -> str:
    if name == "cost":
        return cost(value)
    return percent(value) if name in ("accuracy", "skill", "share") else number(value)


def interval(estimate: Estimate | Totals, name: str) -> str:
    return f"{score(estimate.lower, name)} to {score(estimate.upper, name)}"


def quoted(label: Any) -> str:
    return f'"{label}"'
