"""One column of a user's table: what kind it is, and its values as numbers or level codes."""

import datetime
import numbers
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

from gmmclf.encoding.limits import MOST_LEVELS, require_at_most

Kind = Literal["number", "date", "level", "unused"]

# The codes of a blank cell, and of a level that the column did not have in training.
MISSING, UNSEEN = -1, -2

_EPOCH = pd.Timestamp(0, unit="s", tz="UTC")
_SECOND = pd.Timedelta(1, "s").as_unit("s")
_NUMBER_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_DATE_OBJECTS = {"datetime", "datetime64", "date"}
# Text with this share of distinct values names its rows; it does not describe them.
_IDENTIFIER_SHARE = 0.8
_FEWEST_IDENTIFIERS = 20


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    # Whether a cell is missing says something about the class, so it is a feature too.
    flagged: bool = False
    constant: float | str = np.nan  # the one value of an unused column, if it had one

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    def as_codes(self, values: pd.Series) -> np.ndarray:
        """Indexes into `levels`, or `MISSING`, or `UNSEEN`."""
        codes, distinct = pd.factorize(values)
        known = (self._codes.get(level_text(value), UNSEEN) for value in distinct)
        return np.array([*known, MISSING])[codes]

    def as_numbers(self, values: pd.Series) -> np.ndarray:
        """float64, with dates and durations in seconds. NaN for a missing cell."""
        if self.kind == "date":
            return self._seconds(values)
        if values.dtype.kind == "m":
            values = values / _SECOND
        if values.dtype.kind not in "fiub":
            parsed = pd.to_numeric(values.astype(object), errors="coerce")
            self._require_all_read(values, parsed, "a number")
            values = parsed
        return values.to_numpy(np.float64, na_value=np.nan)

    def fill(self, values: pd.Series, guesses: pd.Series | None) -> pd.Series:
        """The user's column with guesses in its gaps, in its own type where that can hold them."""
        gaps = values.isna().to_numpy()
        if guesses is None:
            return values.astype(object).mask(gaps, self.constant).infer_objects()
        guesses = guesses.set_axis(values.index)
        if self.kind == "level":
            own = {level_text(value): value for value in values.dropna().unique()}
            if values.dtype.kind in "fiub":
                own = {text: _as_number(text, values.dtype.kind) for text in guesses.unique()}
            filled = values.astype(object).mask(gaps, guesses.map(lambda text: own.get(text, text)))
            is_category = isinstance(values.dtype, pd.CategoricalDtype)
            return filled.astype("category") if is_category else filled.infer_objects()
        if self.kind == "date":
            zone = getattr(values.dtype, "tz", None)
            dates = pd.to_datetime(values, utc=True).mask(gaps, guesses.dt.tz_localize("UTC"))
            return dates.dt.tz_convert(zone)
        if values.dtype.kind == "m":
            return values.mask(gaps, guesses.round() * _SECOND)
        return guesses  # present numbers came through unchanged

    def _seconds(self, values: pd.Series) -> np.ndarray:
        if values.dtype.kind != "M":
            # Text is taken only as year-month-day, where the day and month cannot be swapped.
            dates = pd.to_datetime(values.astype(str), errors="coerce", utc=True, format="ISO8601")
            self._require_all_read(values, dates, "a date")
            values = dates
        seconds = (pd.to_datetime(values, utc=True) - _EPOCH) / _SECOND
        return seconds.to_numpy(np.float64, na_value=np.nan)

    def _require_all_read(self, values: pd.Series, parsed: pd.Series, what: str) -> None:
        unread = values[(parsed.isna() & values.notna()).to_numpy()]
        if len(unread):
            _require_plain_values(self.name, unread)
            raise ValueError(
                f"Column {self.name!r} has {unread.iloc[0]!r} in row {unread.index[0]}, which is "
                f"not {what}. Correct it, or make it a missing value."
            )


def level_text(value: Any) -> str:
    """Levels match by their text, so that 1 still matches after a gap has made it 1.0."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def _as_number(text: str, kind: str) -> Any:
    if kind == "b":
        return text == "True"
    number = pd.to_numeric(text, errors="coerce")
    return text if np.isnan(number) else number


def infer_column(name: str, values: pd.Series, categorical: bool) -> Column:
    present = values.dropna()
    kind = "level" if categorical else _kind(name, present)
    if kind != "level":
        read = Column(name, kind).as_numbers(present)
        varies = len(read) and (read.min() < read.max() or np.isinf(read[0]))
        if varies:
            return Column(name, kind)
        return Column(
            name, "unused", constant=read[0] if len(read) and kind == "number" else np.nan
        )
    levels = tuple(sorted({level_text(value) for value in present.unique()}))
    if not categorical and len(levels) >= max(
        _FEWEST_IDENTIFIERS, _IDENTIFIER_SHARE * len(present)
    ):
        warnings.warn(
            f"Column {name!r} is left out: its text is nearly all distinct "
            f"({len(levels):,} values in {len(present):,} rows), like an identifier.",
            stacklevel=2,
        )
        return Column(name, "unused")
    require_at_most(
        len(levels), MOST_LEVELS, f"Too many levels in column {name!r}", "Group the rare ones."
    )
    if len(levels) > 1:
        return Column(name, "level", levels)
    return Column(name, "unused", constant=levels[0] if levels else np.nan)


def _require_plain_values(name: str, present: pd.Series) -> None:
    for row, value in present.items():
        if not isinstance(value, str | bytes | numbers.Number | np.bool_ | datetime.date):
            raise TypeError(
                f"Column {name!r} has a {type(value).__name__} in row {row}: each argument "
                "must be a string, a date or a number."
            )


def _kind(name: str, present: pd.Series) -> Kind:
    if present.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: column {name!r}.")
    if isinstance(present.dtype, pd.CategoricalDtype) or present.dtype.kind == "b":
        return "level"
    if present.dtype.kind in "fium":
        return "number"
    contents = types.infer_dtype(present)
    if present.dtype.kind == "M" or contents in _DATE_OBJECTS:
        return "date"
    if contents in _NUMBER_OBJECTS:
        return "number"
    if contents not in ("string", "boolean"):
        _require_plain_values(name, present)
    # Measurements that one stray word has turned into text must not become levels. Whole numbers
    # alone could be codes, so they count only if they are many and something has strayed in.
    parsed = pd.to_numeric(present.astype(str), errors="coerce").astype(float)
    read = parsed.dropna()
    strays = present[parsed.isna().to_numpy()].nunique()
    measured = (read % 1 != 0).any() or (strays == 1 and read.nunique() >= _FEWEST_IDENTIFIERS)
    return "number" if measured and len(read) >= 0.9 * len(present) else "level"
