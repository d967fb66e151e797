"""A model as one SELECT, traced on symbolic arrays and checked in a database."""

import json
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import datetime
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from gmmclf.export.cells import traced
from gmmclf.export.checking import Cells, made_up_cells, require_agreement
from gmmclf.export.dialects import DIALECTS
from gmmclf.export.expressions import Node, TooLarge, source
from gmmclf.export.query import MOST_BYTES, query
from gmmclf.export.symbolic import Symbolic
from gmmclf.scoring.columns import MISSING, UNSEEN, ColumnRule
from gmmclf.scoring.rows import NEAREST
from gmmclf.scoring.scorer import Scorer
from gmmclf.scoring.text import is_blank

_TYPES = {"f": "DOUBLE PRECISION", "M": "TIMESTAMP", "O": "TEXT"}


def exported(
    scorer: Scorer, metadata: dict[str, Any], dialect: str = "duckdb", table: str = "new_rows"
) -> bytes:
    """Return the checked query, under comments that hold the metadata."""
    if dialect not in DIALECTS:
        raise ValueError(f"dialect must be one of {', '.join(DIALECTS)}; got {dialect!r}.")
    if not all(parts := table.split(".")):
        raise ValueError(f"table must be a name such as applicants or loans.new; got {table!r}.")
    names = [f"p_{label}" for label in metadata["classes"]]
    [(name, count)] = Counter(it.lower() for it in (*names, *metadata["columns"])).most_common(1)
    if count > 1:
        raise ValueError(
            f"The query would have {count} columns named {name!r}, since SQL may ignore case. "
            "Rename a column or a class, and refit."
        )
    # JSON escapes every line break, so no name can end its comment.
    comments = "".join(f"-- {key}: {json.dumps(value)}\n" for key, value in metadata.items())
    try:
        outputs = dict(zip(names, _probabilities(scorer), strict=True))
        content = f"{comments}{query(outputs, parts, dialect)}\n".encode()
        if len(content) > MOST_BYTES:
            raise TooLarge
    except TooLarge:
        raise ValueError(
            "The model is too large for one query. Export it as ONNX, or refit it with "
            "covariance_type='diag' (--covariance diag), and if need be also with n_components=1 "
            "and max_members=1 (--components 1 --max-members 1), or on fewer columns."
        ) from None
    if b"\0" in content:
        raise ValueError("A name or a level has a NUL character, which SQL cannot hold.")
    _check(scorer, outputs, dialect)
    return content


def load_cells(database: Any, cells: Cells, table: str) -> None:
    """Make a temporary table of a column of row numbers, and then the cells."""
    quoted = (name.replace('"', '""') for name in cells)
    types = (
        f'"{name}" {_TYPES[it.dtype.kind]}' for name, it in zip(quoted, cells.values(), strict=True)
    )
    database.execute(f"CREATE TEMPORARY TABLE {table} (_number INTEGER, {', '.join(types)})")
    columns = [list(map(_parameter, own.tolist())) for own in cells.values()]
    rows = [(n, *row) for n, row in enumerate(zip(*columns, strict=True))]
    sign = "?" if isinstance(database, sqlite3.Connection | sqlite3.Cursor) else "$"
    marks = ", ".join(f"{sign}{i + 1}" for i in range(len(cells) + 1))
    database.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)


def _parameter(cell: Any) -> Any:
    return None if is_blank(cell) else str(cell) if isinstance(cell, datetime) else cell


def _probabilities(scorer: Scorer) -> list[Node]:
    graph: dict[tuple, Node] = {}

    def number(column: ColumnRule) -> Symbolic:
        cell = source(graph, column.kind, column.name)
        return Symbolic([source(graph, "held", cell, blanks=None, least=NEAREST)], float)

    def level(column: ColumnRule, codes: dict[str, int]) -> Symbolic:
        values = frozenset(map(float, [*codes.values(), MISSING, UNSEEN]))
        return Symbolic(
            [source(graph, "level", column.name, (*codes.items(),), values=values)], int
        )

    with np.errstate(all="ignore"):
        answers = traced(scorer, number, level).entries[0]
    return [it if isinstance(it, Node) else source(graph, "constant", it) for it in answers]


def _check(scorer: Scorer, outputs: dict[str, Node], dialect: str) -> None:
    """Run the steps in DuckDB if they are for it and it is installed, and otherwise in SQLite."""
    runtime = "DuckDB" if dialect == "duckdb" and find_spec("duckdb") else "SQLite"
    driver = import_module("duckdb") if runtime == "DuckDB" else sqlite3
    cells = made_up_cells(scorer)
    try:
        with closing(driver.connect(":memory:")) as database:
            load_cells(database, cells, "made_up")
            rows = database.execute(query(outputs, ["made_up"], runtime.lower())).fetchall()
    except driver.Error as error:
        cause = str(error).splitlines()[0]
        raise ValueError(
            f"In {runtime} the export failed, so nothing was written: {cause}"
        ) from None
    answers = np.array([row[-len(outputs) :] for row in sorted(rows)], float)
    require_agreement(scorer, cells, answers, runtime)
