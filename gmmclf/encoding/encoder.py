"""The step between a table's rows and a mixture."""

from dataclasses import dataclass
from typing import Protocol

from gmmclf.engine.rows import Rows


class Encoder(Protocol):
    """Takes rows to rows, and may add columns. Members that share an encoder share its work."""

    def __call__(self, rows: Rows) -> Rows: ...

    def __hash__(self) -> int: ...


@dataclass(frozen=True)
class Unchanged:
    """For a mixture that takes rows as they are."""

    def __call__(self, rows: Rows) -> Rows:
        return rows


unchanged = Unchanged()
