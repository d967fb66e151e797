"""The note on cells that are far outside their column's usual values."""

import pandas as pd

from gmmclf.files.cells import count, quote
from gmmclf.scoring.text import as_text

_MOST_SHOWN = 5


class SetAsideNote:
    """A count of such cells, and the first few by their places in the file."""

    def __init__(self, wording: str) -> None:
        self._wording, self._count = wording, 0
        self._shown: list[str] = []

    def add(self, cells: pd.DataFrame, places: pd.Index) -> "SetAsideNote":
        """Count the cells that the model lists for some rows, which stand at `places`."""
        self._count += len(cells)
        first = cells.sort_values("row", kind="stable").head(_MOST_SHOWN - len(self._shown))
        for row, column, value in zip(first["row"], first["column"], first["value"], strict=True):
            self._shown.append(f"{as_text(value)} in {quote(column)} ({places.name} {places[row]})")
        return self

    @property
    def notes(self) -> list[str]:
        """The note, or nothing if there is no such cell."""
        if not self._count:
            return []
        rest = self._count - len(self._shown)
        return [
            self._wording.format(count(self._count, "cell"))
            + ": "
            + ", ".join(self._shown)
            + (f" and {rest:,} more" if rest else "")
        ]
