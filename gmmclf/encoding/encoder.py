"""The step between a table's rows and a mixture."""

from typing import Protocol

from gmmclf.engine.rows import Rows


class Encoder(Protocol):
    """Takes rows to rows, and may add columns. Members that share an encoder share its work."""

    def __call__(self, rows: Rows) -> Rows: ...

    def __hash__(self) -> int: ...
