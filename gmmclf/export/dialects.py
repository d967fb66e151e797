"""What differs between databases, besides the spelling that SQLGlot knows."""

from typing import Literal, NamedTuple


class Dialect(NamedTuple):
    # How the steps reach a row and stay out of the result: they join its columns and are dropped
    # by name, or they form a subquery on the row, or one that returns a JSON array.
    shape: Literal["except", "lateral", "json"]
    seconds: str  # since 1970 in UTC, of the date or timestamp {}
    # It keeps the planner from copying a step into each of its uses, which grows exponentially.
    fence: str = ""


DIALECTS = {
    "duckdb": Dialect("except", "EPOCH({})"),
    "postgres": Dialect("lateral", "DATE_PART('epoch', {})", " OFFSET 0"),
    # The fraction of a Julian day is inexact, and would put midnight in the wrong day.
    "sqlite": Dialect(
        "json", "ROUND((JULIANDAY({}) - 2440587.5) * 86400, 3)", " LIMIT -1 OFFSET 0"
    ),
    "bigquery": Dialect("except", "UNIX_MICROS(CAST({} AS TIMESTAMP)) / 1e6"),
    "snowflake": Dialect("except", "DATE_PART(EPOCH_MICROSECOND, {}::TIMESTAMP) / 1e6"),
    "spark": Dialect("except", "UNIX_MICROS(CAST({} AS TIMESTAMP)) / 1e6"),
}
