"""How to read a file. The command builds these before it imports a numerical library."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Roles:
    """The names of the target, weight and group columns. A table to cluster needs no target."""

    target: str | None = None
    weight: str | None = None
    group: str | None = None

    @property
    def names(self) -> list[str]:
        return [name for name in (self.target, self.weight, self.group) if name is not None]


@dataclass(frozen=True)
class FileSizes:
    """How much of a file is read at once, and the sizes past which it is refused."""

    chunk_cells: int = 400_000
    usual_cell_characters: int = 12
    spooled_bytes: int = 2**24  # beyond which checked values wait on disk
    most_columns: int = 20_000
    most_line_characters: int = 4_000_000
    most_text_bytes: int = 2 * 2**30
    most_parquet_cells: int = 250_000_000
    most_unpacked_bytes: int = 2**30
    most_sheet_cells: int = 100_000_000


@dataclass(frozen=True)
class Format:
    """What the user says about a file. None leaves the question to the file's content."""

    decimal: str | None = None
    dates: str | None = None
    date_format: str | None = None
    percent: float | None = None
    encoding: str | None = None
    sheet: str | None = None
    header: bool | None = None
    lookalikes: Literal["merge", "distinct"] | None = None
    sizes: FileSizes = FileSizes()
