"""An open table of any format: its column names, and its cells a chunk of rows at a time."""

import difflib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gmmclf.files.cells import quote, quote_some
from gmmclf.files.settings import Format
from gmmclf.scoring.text import fold, tidy


class TableError(ValueError):
    """A table that cannot be read, or that could be read in more than one way."""


class TableFile:
    """The columns of a file, found by name. Each format supplies the rows."""

    place_name = "row"
    separator: str | None = None
    typed = True  # whether the format says which columns are numbers, and which are text
    caveat = ""  # a reason why a name might not be found

    def __init__(self, header: Sequence[Any], format: Format) -> None:
        if len(header) > (most := format.sizes.most_columns):
            raise TableError(f"the table has {len(header):,} columns; the limit is {most:,}")
        self.format = format
        self.names = [tidy(cell) or f"column_{at + 1}" for at, cell in enumerate(header)]
        self.unnamed = {at for at, cell in enumerate(header) if not tidy(cell)}
        self.notes: list[str] = []
        # The columns that the file itself marks as labels of the rows, and as levels.
        self.index: set[int] = set()
        self.categorical: set[int] = set()
        self.orders: dict[int, list[str]] = {}  # of ordered levels, once they have been read
        # Each column of a chunk has a fixed cost, so a wide table must not get too few rows.
        self.chunk_rows = max(1, format.sizes.chunk_cells // int(np.clip(len(header), 4, 400)))
        self._positions: dict[str, list[int]] = defaultdict(list)
        for at, name in enumerate(self.names):
            self._positions[name_key(name)].append(at)

    def chunks(self, columns: Sequence[int]) -> Iterator[pd.DataFrame]:
        """Yield the cells from the start, labelled by line or row number and by column position."""
        raise NotImplementedError

    def require_fits_in_memory(self, columns: Sequence[int]) -> None:
        """Refuse a file that is too large to be held whole."""

    def note(self, message: str) -> None:
        """Record something that the user should know, once however often the file is read."""
        if message not in self.notes:
            self.notes.append(message)

    def similar(self, name: str) -> list[int]:
        """Return the positions of the columns called `name`, give or take case and spaces."""
        return self._positions.get(name_key(name), [])

    def matching(self, name: str) -> list[int]:
        """Return the columns called exactly `name`, or else the similar ones."""
        similar = self.similar(name)
        return [at for at in similar if self.names[at] == tidy(name)] or similar

    def find(self, name: str) -> int:
        """Return the position of the one column called `name`."""
        return self.find_each([name])[0]

    def find_each(self, names: Sequence[str]) -> list[int]:
        """Return a position for each name. The error lists all the names that are missing."""
        self._require_present(names)
        for name in names:
            self.require_unique(self.matching(name))
        return [self.matching(name)[0] for name in names]

    def find_listed(self, lists: Iterable[str]) -> list[int]:
        """Return the columns that options name, one each or separated by commas."""
        names = [
            name for text in lists for name in ([text] if self.matching(text) else text.split(","))
        ]
        self._require_present(names)
        return list(dict.fromkeys(at for name in names for at in self.matching(name)))

    def require_unique(self, columns: Sequence[int]) -> None:
        """Refuse if more than one column answers to a name."""
        if len(columns) > 1:
            first, second = columns[:2]
            raise TableError(
                f"duplicate header: columns {first + 1} and {second + 1} are both called "
                f"{quote(self.names[first])}; rename or remove one"
            )

    def cell_error(self, place: int, column: int, problem: str) -> TableError:
        """Return an error that says where a cell is and what is wrong with it."""
        where = f"{self.place_name} {place}, column {quote(self.names[column])}"
        return TableError(f"{where}: {problem}")

    def require_all(
        self, good: np.ndarray, places: pd.Index, column: int, problem: str | Callable[[int], str]
    ) -> None:
        """Refuse the first cell of a column that is not `good`."""
        if not good.all():
            row = int(good.argmin())
            text = problem if isinstance(problem, str) else problem(row)
            raise self.cell_error(places[row], column, text)

    def _require_present(self, wanted: Sequence[str]) -> None:
        if not (names := [name for name in wanted if not self.matching(name)]):
            return
        message = f"the table has no column {quote_some(names)}"
        close = difflib.get_close_matches(name_key(names[0]), self._positions, 1, cutoff=0.75)
        if close and len(names) == 1:
            message += f" (did you mean {quote(self.names[self._positions[close[0]][0]])}?)"
        caveat = f" ({self.caveat})" if self.caveat else ""
        raise TableError(f"{message}; its columns are {quote_some(self.names)}{caveat}")


def name_key(name: str) -> str:
    """Return a key shared by column names that differ only in case, spaces or underscores."""
    return fold(name).replace(" ", "").replace("_", "")
