"""One column of a user's table: what kind it is, and its values as numbers or level codes."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gmmclf.encoding.cells import read_dates, read_numbers, typed_numbers
from gmmclf.encoding.clocks import clock_of, shifts, zoned
from gmmclf.encoding.kinds import IDENTIFIER_NAME, infer_kind
from gmmclf.encoding.limits import MOST_LEVELS, require_at_most
from gmmclf.encoding.spelling import Spelling
from gmmclf.scoring.columns import MISSING, PERCENT, PLAIN_TYPES, UNSEEN, ColumnRule, level_text
from gmmclf.scoring.text import truth_order

# With this share of distinct values, text or an "id" names its rows; it does not describe them.
IDENTIFIER_SHARE = 0.8
_FEWEST_IDENTIFIERS = 20


@dataclass(frozen=True, eq=False)
class Column(ColumnRule):
    """A column's rule, applied to a whole pandas column at once."""

    def as_codes(self, values: pd.Series) -> np.ndarray:
        """Return indexes into `levels`, or `MISSING`, or `UNSEEN`."""
        codes, distinct = _factorize(values)
        return np.array([*map(self.code, distinct), MISSING])[codes]

    def as_numbers(self, values: pd.Series) -> np.ndarray:
        """Read cells as float64, with dates and durations in seconds, and NaN where missing."""
        if self.order:
            if ((ranks := self.as_codes(values)) == UNSEEN).any():
                message = f"Column {self.name!r} has a level not seen in training, read as a blank."
                warnings.warn(message, stacklevel=2)
            return np.where(ranks < 0, np.nan, ranks)
        if self.kind != "date" and (typed := typed_numbers(values)) is not None:
            return typed
        _require_plain_values(self.name, values.dropna())
        with self.naming():
            if self.kind == "date":
                seconds = read_dates(values, self.spelling) / 1e6
                seconds[~np.isnan(seconds)] += shifts(values[~np.isnan(seconds)], self.clock)
                return seconds
            return read_numbers(values, self.spelling, PERCENT)

    def decoded(self, numbers: np.ndarray) -> pd.Series:
        """Undo `as_numbers`, to the nearest second or rank."""
        if self.order:
            ranks = np.nan_to_num(numbers.round().clip(0, len(self.order) - 1), nan=-1)
            return pd.Series(pd.Categorical.from_codes(ranks.astype(int), self.order, True))
        if self.kind == "date":
            dates = as_dates(pd.Series(np.nan_to_num(numbers))).mask(np.isnan(numbers))
            return zoned(dates, self.clock)
        return pd.Series(numbers)

    def ranked(self, values: pd.Series, is_constrained: bool) -> "Column":
        """Return ordered levels as numbers. Two levels gain from an order only if constrained."""
        is_ordered = getattr(values.dtype, "ordered", False)
        order = (
            tuple(map(level_text, values.cat.categories))
            if is_ordered
            else truth_order(self.levels)
        )
        is_useful = self.kind == "level" and len(order) > (0 if is_constrained else 2)
        return Column(self.name, "number", order=order) if is_useful else self

    def fill(self, values: pd.Series, guesses: pd.Series | None) -> pd.Series:
        """Put guesses in the user's column's gaps, in its own type where that can hold them."""
        # Among numbers and dates, text such as "n/a" is a gap too.
        is_read = self.kind in ("number", "date") and not self.order
        gaps = np.isnan(self.as_numbers(values)) if is_read else values.isna().to_numpy()
        if guesses is None:
            return values.astype(object).mask(gaps, self.constant).infer_objects()
        guesses = guesses.set_axis(values.index)
        if self.order and isinstance(values.dtype, pd.CategoricalDtype):
            own = {level_text(value): value for value in values.cat.categories}
            return values.mask(gaps, guesses.astype(object).map(own))
        if not is_read:
            guesses = guesses.astype(object)
            own = {level_text(value): value for value in values.dropna().unique()}
            if values.dtype.kind in "fiub":
                own = {text: _as_number(text, values.dtype.kind) for text in guesses.unique()}
            filled = values.astype(object).mask(gaps, guesses.map(lambda text: own.get(text, text)))
            is_category = isinstance(values.dtype, pd.CategoricalDtype)
            return filled.astype("category") if is_category else filled.infer_objects()
        if self.kind == "date":
            if values.dtype.kind != "M":
                return guesses
            dates, zone = pd.to_datetime(values, utc=True), getattr(values.dtype, "tz", None)
            if not isinstance(self.clock, str):  # the guesses are on the cells' own clock
                guesses = guesses.dt.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
            guesses = pd.to_datetime(guesses, utc=True)
            if dates.dt.unit == "ns":  # which can hold only these years
                guesses = guesses.clip(*pd.to_datetime(["1678", "2262"], utc=True))
            return dates.mask(gaps, guesses).dt.tz_convert(zone)
        if values.dtype.kind == "m" or "timedelta" in pd.api.types.infer_dtype(values.dropna()):
            return pd.to_timedelta(values).mask(gaps, pd.to_timedelta(guesses.round(), unit="s"))
        return guesses  # present numbers came through unchanged

    def spelt_as(self, present: pd.Series) -> "Column":
        """Return the column with the spelling and the clock that these cells show."""
        if self.kind != "date" and typed_numbers(present) is not None:
            return self
        spelling = Spelling(self.kind == "date", percent=PERCENT)
        with self.naming():
            spelling.survey(present)
            spelling.settle()
        clock = clock_of(present) if self.kind == "date" else "UTC"
        return replace(self, spelling=spelling.chosen, clock="UTC" if clock == (0,) else clock)


def as_dates(seconds: pd.Series) -> pd.Series:
    """Return dates to the second, and held within the years 1 to 9999."""
    whole = seconds.clip(-62_135_596_800, 253_402_300_799).round().to_numpy()
    return pd.Series(whole.astype(np.int64).astype("datetime64[s]"))


def _factorize(values: pd.Series) -> tuple[np.ndarray, Collection[Any]]:
    """Number the values. Floats keep their type, or a float32 0.1 would become 0.10000000149."""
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
    # Floats are always used. That is how a user, or the command's --include, keeps such a column.
    is_named_so = present.dtype.kind in "iu" and IDENTIFIER_NAME.fullmatch(name)
    distinct = _factorize(present)[1] if kind == "level" or is_named_so else ()
    if not categorical and len(distinct) >= max(
        _FEWEST_IDENTIFIERS, IDENTIFIER_SHARE * len(present)
    ):
        _warn_of_identifier(name, present, len(distinct))
        return Column(name, "unused")
    if kind != "level":
        column = Column(name, kind).spelt_as(present)
        read = column.as_numbers(present)
        read = read[~np.isnan(read)]
        if len(read) and (read.min() < read.max() or np.isinf(read[0])):
            return column
        return Column(
            name, "unused", constant=read[0] if len(read) and kind == "number" else np.nan
        )
    levels = tuple(sorted({level_text(value) for value in distinct}))
    require_at_most(
        len(levels), MOST_LEVELS, f"Too many levels in column {name!r}", "Group the rare ones."
    )
    if len(levels) > 1:
        return Column(name, "level", levels)
    return Column(name, "unused", constant=levels[0] if levels else np.nan)


def _warn_of_identifier(name: str, present: pd.Series, count: int) -> None:
    advice = " To use it, make it floats." if present.dtype.kind in "iu" else ""
    warnings.warn(
        f"Column {name!r} is left out: its cells are nearly all distinct "
        f"({count:,} values in {len(present):,} rows), like an identifier.{advice}",
        stacklevel=3,
    )


def _require_plain_values(name: str, present: pd.Series) -> None:
    kinds = set(map(type, present.to_numpy())) if present.dtype == object else ()
    if all(issubclass(kind, PLAIN_TYPES) for kind in kinds):
        return
    row, value = next(item for item in present.items() if not isinstance(item[1], PLAIN_TYPES))
    raise TypeError(
        f"Column {name!r} has a {type(value).__name__} in row {row}: each argument "
        "must be a string, a date or a number."
    )
