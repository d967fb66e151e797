"""Which row of a file or sheet is the header."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple

from gmmclf.files.settings import FileSizes
from gmmclf.files.table import name_key
from gmmclf.scoring.dates import is_date
from gmmclf.scoring.numbers import is_number
from gmmclf.scoring.text import MISSING_MARKS, tidy

HEADER_SEARCH_ROWS = 100

Record = tuple[int, Sequence[Any]]  # the line or row number, and the cells


class Header(NamedTuple):
    """The likeliest header. Of several readings of a file, the greatest is the best."""

    found: int = 0  # how many of the wanted names it holds
    fits: bool = False  # whether it is as wide as most rows, and those have several cells
    words: int = 0
    earliness: int = 0
    cells: Sequence[Any] = ()

    @property
    def place(self) -> int:
        return -self.earliness


def find_header(head: list[Record], wanted: Sequence[str]) -> Header:
    """Return the row that holds most of the `wanted` names.

    A title can mention a name and a label can equal one, so among equals the header is the first
    of the rows with the most words.
    """
    keys = set(map(name_key, wanted))
    widths = Counter(len(cells) for _, cells in reversed(head) if cells)
    usual = max(widths, key=widths.__getitem__, default=0)
    best = Header()
    for place, cells in head:
        texts = [tidy(cell) for cell in cells[: FileSizes.most_columns + 1]]
        found = len(keys.intersection(map(name_key, texts)))
        if any(texts) and found >= best.found:
            # The corner above row names is often left empty, and counts as a word.
            words = sum(map(_is_word, set(texts))) + (not texts[0])
            header = Header(found, usual > 1 and abs(len(cells) - usual) <= 1, words, -place, cells)
            best = max(best, header) if best.cells else header
            if found == len(keys) and words > 50:
                break  # no title is this wide, and rows this wide are slow to search
    return best


def looks_like_data(header: Sequence[Any], rows: list[Record], wanted: Sequence[str]) -> bool:
    """Tell whether a supposed header is only a row like the other `rows`."""
    names = [tidy(cell) for cell in header]
    others = [cells for _, cells in rows if cells != header]
    keys, alike, recurs = set(map(name_key, wanted)), 0, False
    for name, column in zip(names, zip_longest(*others, fillvalue=""), strict=False):
        texts = set(map(tidy, column))
        if _is_word(name) and name not in texts:
            if name_key(name) in keys or not any(map(_is_word, texts)):
                return False
        else:
            alike, recurs = alike + 1, recurs or name in texts
    if keys and not recurs:
        return False  # a row of data would share at least its class with another
    # Columns may be named by numbers, such as 0, 1, 2 or years, but those come in order.
    numbers = [float(name) for name in names if name.replace(".", "", 1).isdecimal()]
    steps = {after - before for before, after in pairwise(numbers)}
    ordered = steps == {1} or (len(numbers) > 4 and (min(steps) > 0 or max(steps) < 0))
    return alike > len(names) / 2 and not ordered


def is_second_header(rows: list[Record]) -> bool:
    """Tell whether the first of `rows` has words, such as units, wherever the rest have numbers."""
    above = [
        tidy(first)
        for first, *rest in zip(*(cells for _, cells in rows[:6]), strict=False)
        if sum(map(is_number, rest)) > max(1, len(rest) / 2)
    ]
    return len(set(filter(_is_word, above))) > 1 and not any(map(is_number, above))


def _is_word(text: str) -> bool:
    return text not in MISSING_MARKS and not is_number(text) and not is_date(text)
