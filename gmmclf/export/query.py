"""A graph of steps as one SELECT. A step that is used twice becomes a column of a stage."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

from sqlglot import exp

from gmmclf.export.dialects import DIALECTS
from gmmclf.export.expressions import Node, TooLarge
from gmmclf.export.spelling import ROW, Sql, number, spelt

# A step's nesting counts 1 for each term of a sum and this much otherwise, as parsers count it.
_NESTED, _DEEPEST = 10, 150
_MOST_COLUMNS = 1_600  # PostgreSQL's limit, which is the lowest
MOST_BYTES = 1_000_000  # BigQuery takes no longer query
_REPEATING = ("case", "flushed", "held")  # their SQL has their first argument several times


class _Stage(NamedTuple):
    made: dict[str, str]  # its new columns' SQL, by their names
    dropped: list[str]  # the earlier columns that no later stage reads


class _Term(NamedTuple):
    sql: Sql
    stage: int  # the first that can compute it
    depth: int
    columns: tuple[str, ...]  # those that it reads


def query(outputs: dict[str, Node], table: list[str], dialect: str) -> str:
    """Return a SELECT of the table's columns, and of the outputs by their names."""
    shape, _, fence = DIALECTS[dialect]
    stages, columns = _stages(list(outputs.values()), dialect)
    source = ".".join(_quoted(part, dialect) for part in table) + f" AS {ROW}"
    ctes, carried = [], list[str]()
    for i, (made, dropped) in enumerate(stages):
        carried = [name for name in carried if name not in dropped]
        if len(carried) + len(made) > _MOST_COLUMNS:
            raise TooLarge
        kept = _star(dropped, dialect) if shape == "except" else ", ".join(carried)
        items = ",\n  ".join(
            filter(None, [kept, *(f"{it} AS {name}" for name, it in made.items())])
        )
        origin = f"FROM _s{i - 1}" if i else f"FROM {source}" * (shape == "except")
        ctes.append(f"_s{i} AS (SELECT\n  {items}\n{origin}{fence})")
        carried += made
    steps, last = "WITH " + ",\n".join(ctes), f"_s{len(stages) - 1}"
    names = [_quoted(name, dialect) for name in outputs]
    if shape == "json":
        picks = (f"JSON_EXTRACT(_p.value, '$[{i}]') AS {name}" for i, name in enumerate(names))
        array = f"{steps}\nSELECT JSON_ARRAY(JSON_ARRAY({', '.join(columns)})) FROM {last}"
        return f"SELECT {ROW}.*, {', '.join(picks)}\nFROM {source}, JSON_EACH((\n{array}\n)) AS _p"
    added = ", ".join(f"{it} AS {name}" for it, name in zip(columns, names, strict=True))
    if shape == "lateral":
        inner = f"{steps}\nSELECT {added} FROM {last}"
        return f"SELECT {ROW}.*, _p.*\nFROM {source}, LATERAL (\n{inner}\n) AS _p"
    return f"{steps}\nSELECT {_star(carried, dialect)}, {added}\nFROM {last}"


def _stages(outputs: list[Node], dialect: str) -> tuple[list[_Stage], list[str]]:
    """Put each step in the first stage that can hold it. Also return the outputs' columns."""
    stages: dict[int, _Stage] = defaultdict(lambda: _Stage({}, []))
    named: dict[Node, tuple[str, int]] = {}
    inlined: dict[Node, _Term] = {}
    last_uses: dict[str, int] = {}

    def term(it: Any) -> _Term:
        if not isinstance(it, Node):
            return _Term(number(it) if isinstance(it, float | int) else it, 0, 0, ())
        if it in inlined:
            return inlined.pop(it)
        name, stage = named[it]
        return _Term(exp.Var(this=name), stage + 1, 0, (name,))

    uses = _uses(outputs)
    # Spelling is slow, so a model with too many levels is refused before it.
    arms = sum(len(node.arguments[2]) for node in uses if node.name == "case")
    if arms * len(" WHEN 0e0 THEN 0e0") > MOST_BYTES:
        raise TooLarge
    for node, count in reversed(uses.items()):
        parts, earliest, depths, read = zip(*map(term, node.arguments), strict=True)
        sql, stage, columns = spelt(node, [*parts], dialect), max(earliest), sum(read, ())
        is_run = (
            node.name in ("add", "logical_or")
            and getattr(node.arguments[0], "name", "") == node.name
        )
        depth = max([depths[0] + (1 if is_run else _NESTED), *(it + _NESTED for it in depths[1:])])
        # Only the first stage can see the user's table.
        if count == 1 and depth < _DEEPEST and node.name not in ("number", "date", "level"):
            inlined[node] = _Term(sql, stage, depth, columns)
        else:
            named[node] = f"_v{len(named)}", stage
            stages[stage].made[named[node][0]] = sql.sql(dialect, copy=False)
            last_uses |= {name: max(stage, last_uses.get(name, 0)) for name in columns}
    results = [named[node][0] for node in outputs]
    for name, stage in last_uses.items():
        if name not in results:
            stages[stage].dropped.append(name)
    return [stages[i] for i in range(len(stages))], results


def _uses(outputs: list[Node]) -> dict[Node, int]:
    """Count the uses of each node that the outputs need. A node comes before its arguments."""
    counts, needed = Counter(outputs * 2), {}  # twice, so that each gets a column
    for node in reversed(outputs[0].graph.values()):
        if node in counts:
            needed[node] = counts[node]
            arguments = node.arguments + node.arguments[:1] * (node.name in _REPEATING)
            counts.update(it for it in arguments if isinstance(it, Node))
    return needed


def _star(dropped: list[str], dialect: str) -> str:
    return exp.Star(except_=[exp.column(name) for name in dropped]).sql(dialect)


def _quoted(name: str, dialect: str) -> str:
    return exp.to_identifier(name, quoted=True).sql(dialect)
