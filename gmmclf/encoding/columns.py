"""One column of a user's table: what kind it is, and its values as numbers or level codes."""

import datetime
import numbers
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gmmclf.encoding.kinds import Kind, infer_kind
from gmmclf.encoding.limits import MOST_LEVELS, require_at_most
from gmmclf.encoding.numbers import is_number, typed_numbers
from gmmclf.encoding.spelling import Spelling
from gmmclf.encoding.text import UnreadableCell, Vocabulary

# The codes of a blank cell, and of a level that the column did not have in training.
MISSING, UNSEEN = -1, -2

_PLAIN_TYPES = (str, bytes, numbers.Number, np.generic, datetime.date, datetime.timedelta)
# Text with this share of distinct values names its rows; it does not describe them.
_IDENTIFIER_SHARE = 0.8
_FEWEST_IDENTIFIERS = 20
_ADVICE = {
    "kind": "Correct it, make it a missing value, or name the column in categorical_features.",
    "decimal": "Convert the column to numbers first.",
    "dates": "Convert the column with pandas.to_datetime first.",
    None: "Correct it, or make it a missing value.",
}


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    constant: float | str = np.nan  # the one value of an unused column, if it had one
    # The decimal mark or the order of dates that the training text showed, if it showed one.
    spelling: str | None = None

    @cached_property
    def _codes(self) -> dict[str | None, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.levels)

    def as_codes(self, values: pd.Series) -> np.ndarray:
        """Indexes into `levels`, or `MISSING`, or `UNSEEN`."""
        codes, distinct = _factorize(values)
        return np.array([*map(self._code, distinct), MISSING])[codes]

    def as_numbers(self, values: pd.Series) -> np.ndarray:
        """float64, with dates and durations in seconds. NaN for a missing cell."""
        return self._read(values)[0]

    def fill(self, values: pd.Series, guesses: pd.Series | None) -> pd.Series:
        """The user's column with guesses in its gaps, in its own type where that can hold them."""
        is_read = self.kind in ("number", "date")  # where text such as "n/a" is a gap too
        gaps = np.isnan(self.as_numbers(values)) if is_read else values.isna().to_numpy()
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
            dates = pd.to_datetime(pd.Series(self.as_numbers(values), values.index), unit="s")
            if values.dtype.kind == "M":
                dates = pd.to_datetime(values, utc=True).dt.tz_localize(None)
            dates = dates.mask(gaps, guesses).dt.tz_localize("UTC")
            return dates.dt.tz_convert(getattr(values.dtype, "tz", None))
        if values.dtype.kind == "m" or "timedelta" in pd.api.types.infer_dtype(values.dropna()):
            return pd.to_timedelta(values).mask(gaps, pd.to_timedelta(guesses.round(), unit="s"))
        return guesses  # present numbers came through unchanged

    def _code(self, value: Any) -> int:
        text = level_text(value)
        level = text if text in self._codes else self._vocabulary.find(text)
        # New text may be a new level. A number among words means that the column was recoded.
        recoded = level is None and isinstance(value, numbers.Number | np.bool_)
        if recoded and not any(map(is_number, self.levels)):
            raise ValueError(
                f"Column {self.name!r} has the value {text}, but in training it held levels such "
                f"as {self.levels[0]!r}. Code it as it was in training."
            )
        return self._codes.get(level, UNSEEN)

    def _read(self, values: pd.Series) -> tuple[np.ndarray, str | None]:
        """Return the values as numbers, and the spelling of their text if they show one."""
        dates = self.kind == "date"
        if not dates and (typed := typed_numbers(values)) is not None:
            return typed, None
        _require_plain_values(self.name, values.dropna())
        spelling = Spelling(dates, self.spelling, percent=0.01)
        try:
            readings = spelling.survey(values)
            spelling.settle()
        except UnreadableCell as error:
            raise ValueError(
                f"Column {self.name!r} has {error.cell!r} in row {error.row}, which "
                f"{error.reason}. {_ADVICE[error.question]}"
            ) from None
        chosen, *others = spelling.allowed
        return readings[chosen] / (1e6 if dates else 1), None if others else chosen


def level_text(value: Any) -> str:
    """Levels match by their text, so that 1 still matches after a gap has made it 1.0."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def _factorize(values: pd.Series) -> tuple[np.ndarray, Iterable[Any]]:
    """Floats keep their type, since a float32 0.1 would become 0.10000000149 in Python."""
    codes, distinct = pd.factorize(values)
    return codes, distinct.to_numpy() if distinct.dtype.kind == "f" else distinct


def _as_number(text: str, kind: str) -> Any:
    if kind == "b":
        return text == "True"
    number = pd.to_numeric(text, errors="coerce")
    return text if np.isnan(number) else number


def infer_column(name: str, values: pd.Series, categorical: bool) -> Column:
    """Describe a column of a training table. `categorical` makes it levels whatever it holds."""
    present = values.dropna()
    if present.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: column {name!r}.")
    if not categorical:
        _require_plain_values(name, present)
    kind = "level" if categorical else infer_kind(name, present)
    if kind != "level":
        read, spelling = Column(name, kind)._read(present)
        read = read[~np.isnan(read)]
        if len(read) and (read.min() < read.max() or np.isinf(read[0])):
            return Column(name, kind, spelling=spelling)
        return Column(
            name, "unused", constant=read[0] if len(read) and kind == "number" else np.nan
        )
    levels = tuple(sorted({level_text(value) for value in _factorize(present)[1]}))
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
    kinds = set(map(type, present.to_numpy())) if present.dtype == object else ()
    if all(issubclass(kind, _PLAIN_TYPES) for kind in kinds):
        return
    row, value = next(item for item in present.items() if not isinstance(item[1], _PLAIN_TYPES))
    raise TypeError(
        f"Column {name!r} has a {type(value).__name__} in row {row}: each argument "
        "must be a string, a date or a number."
    )
