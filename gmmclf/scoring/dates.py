"""Dates as people write them: 2024-01-31, 31/01/2024, 1/31/24 5:30 PM and 31 Jan 2024.

General date parsers guess cell by cell, and so read 01/02/2024 and 13/02/2024 in different
orders. Here the caller gives the order, and a cell that contradicts it is unreadable.
"""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from gmmclf.scoring.text import MISSING_MARKS, UnreadableCell, tidy

DATE_ORDERS = ("day-first", "month-first")

# Written out because the names in `calendar` follow the locale.
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTHS = {"sept": 9} | {
    spelling: number for number, name in enumerate(_MONTH_NAMES, 1) for spelling in (name, name[:3])
}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_TIME = (
    r"(?:(?:t|,? )(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>am|pm)?"
    r" ?(?:z|utc|gmt|(?P<offset>[+-]\d\d(?::?\d\d)?))?)?"
)
_LAYOUTS = [
    re.compile(_WEEKDAY + date + _TIME)
    for date in (
        r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
        # The look-ahead leaves version numbers such as 1.2.10 alone.
        rf"(?!\d\.\d\d?\.\d\d\b|\d\d\.\d\.\d\d\b)(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.]{_YEAR}",
        rf"{_DAY}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}",
        rf"{_MONTH}[-/ ]{_DAY},?[-/ ]{_YEAR}",
        r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
    )
]
_SERIAL = re.compile(r"\d{5}(?:[.,]\d+)?")
_SERIAL_ZERO = datetime(1899, 12, 30, tzinfo=UTC)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def is_date(cell: Any) -> bool:
    """Tell whether a cell is a date in either order."""
    for order in DATE_ORDERS:
        with suppress(UnreadableCell):
            return not math.isnan(read_date(cell, order))
    return False


def read_date(cell: Any, order: str | None) -> float:
    """Return a cell as microseconds since 1970 in UTC, or NaN if it is missing.

    Where no `order` is known, a cell that could be read in both is refused.
    """
    text = tidy(cell)
    if text in MISSING_MARKS:
        return math.nan
    if _SERIAL.fullmatch(text):
        days = float(text.replace(",", "."))
        return (_SERIAL_ZERO + timedelta(seconds=round(days * 86_400)) - _EPOCH) / _MICROSECOND
    if match := next(filter(None, (layout.fullmatch(text.lower()) for layout in _LAYOUTS)), None):
        moments = set()
        for own in [order] if order else DATE_ORDERS[: 1 if means_day_first(text) else 2]:
            with suppress(ValueError):
                moments.add(_moment(match.groupdict(), own))
        if len(moments) > 1:
            raise UnreadableCell("could be {:%F} or {:%F}".format(*sorted(moments)), "dates")
        if moments:
            return (moments.pop() - _EPOCH) / _MICROSECOND
    raise UnreadableCell("is not a date such as 2024-01-31", "kind")


def means_day_first(text: str) -> bool:
    """Tell whether nearly everyone who writes this puts the day first, as in 01.02.2024."""
    return "." in text.strip()[:3]


def _moment(parts: dict[str, str], order: str) -> datetime:
    if "first" in parts:
        day, month = (parts["first"], parts["second"])[:: 1 if order == "day-first" else -1]
    else:
        day, month = parts["day"], parts["month"]
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 2000 if year < 50 else 1900
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"] == "pm" else 0)
    return datetime.fromisoformat(
        f"{year:04}-{_MONTHS.get(month) or int(month):02}-{int(day):02}"
        f"T{hour:02}{parts['rest'] or ':00'}{parts['offset'] or 'Z'}"
    )
