"""What `summary()` returns."""

import pandas as pd

from gmmclf.encoding.schema import Schema


class SummaryText(str):
    """Text that a notebook or the interpreter shows as it is, without quotes or escapes."""

    def __repr__(self) -> str:
        return str(self)


def profile_table(schema: Schema, profiles: pd.DataFrame) -> pd.DataFrame:
    """Text cells from `components_`: a row for each used column, a column for each component."""
    rows = {}
    for column in schema.columns:
        if column.kind != "unused":
            centres, spreads = (profiles[f"{part}_{column.name}"] for part in ("centre", "spread"))
            rows[column.name] = [
                _profile_cell(column.kind, *pair) for pair in zip(centres, spreads, strict=True)
            ]
    return pd.DataFrame.from_dict(rows, orient="index", columns=profiles.index)


def _profile_cell(kind: str, centre: object, spread: float | pd.Timedelta) -> str:
    if pd.isna(centre) or pd.isna(spread):
        return ""
    if isinstance(spread, pd.Timedelta):
        days = spread.total_seconds() / 86_400
        return f"{centre:%Y-%m-%d} ± {days:,.{0 if days >= 10 else 1}f} days"
    if kind == "level":
        return f"{centre} ({1 - spread:.0%})"
    # Both end at the spread's second digit. Any more digits of the centre would be noise.
    decimals = max(1 - int(f"{spread:e}".partition("e")[2]), 0)
    style = f",.{decimals}f" if decimals <= 6 and spread < 1e9 else ".4g"
    return f"{centre:{style}} ± {spread:{style}}"
