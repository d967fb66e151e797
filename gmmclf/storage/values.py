"""Between Python's values and the JSON and arrays of an archive. Every format spells them alike."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gmmclf.scoring.text import is_blank

_PLAIN: dict[str, Callable[..., Any]] = {
    "dict": lambda items: dict(items),
    "objects": lambda items: np.array(items, dtype=object),
    "tuple": lambda items: tuple(items),
    "float": lambda value: float(value),
}


def flatten(value: Any, as_record: Callable[[Any], dict[str, Any] | None]) -> Any:
    """Turn a value into JSON and arrays. `as_record` gives a record's `type` and fields."""

    def each(items: Any) -> list[Any]:
        return [flatten(item, as_record) for item in items]

    if (record := as_record(value)) is not None:
        return dict(zip(record, each(record.values()), strict=True))
    # pandas' Series, Index and NA are known by what they do, so that serving need not import it.
    if hasattr(value, "items"):
        return {"type": "dict", "items": [each(pair) for pair in value.items()]}
    if getattr(value, "ndim", 0):
        array = np.asarray(value)
        return {"type": "objects", "items": each(array)} if array.dtype == object else array
    if isinstance(value, tuple | range):
        return {"type": "tuple", "items": each(value)}
    if isinstance(value, list | set):
        return each(value)
    value = np.nan if value is not None and is_blank(value) else value
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not np.isfinite(value):
        return {"type": "float", "value": str(value)}
    if not isinstance(value, str | int | float | None):
        raise TypeError(
            f"A model file cannot hold {value!r}: name classes and columns by text or numbers."
        )
    return value


def as_dict(nodes: dict[str, Any]) -> dict[str, Any]:
    """Spell a dict whose values are flattened already."""
    return {"type": "dict", "items": [list(pair) for pair in nodes.items()]}


def restore(node: Any, builders: Mapping[str, Callable[..., Any]]) -> Any:
    """Undo `flatten`. `builders` has the only record types that a file can name."""
    if isinstance(node, list):
        return [restore(item, builders) for item in node]
    if not isinstance(node, dict):
        return node
    build = _PLAIN.get(node["type"]) or builders[node["type"]]
    return build(**{name: restore(part, builders) for name, part in node.items() if name != "type"})
