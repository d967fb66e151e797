"""Read the columns that a fitted model needs, a chunk at a time."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from gmmclf.files.cells import MISSING_MARKS, Vocabulary, count, map_cells, quote
from gmmclf.files.opening import Source, open_table
from gmmclf.files.outcomes import Roles, read_outcomes
from gmmclf.files.reader import Kind, Reader
from gmmclf.files.table import Chunk, Format, Table, TableError
from gmmclf.files.training import TrainingTable, carried_kinds, read_carried

_KINDS: dict[str, Kind] = {"number": "number", "date": "date", "level": "text"}


class FeatureReader:
    """A table's rows as frames with a model's columns, whatever the file's order and spelling.

    `kinds` and `levels` are the model's `column_kinds_` and `levels_`. The cells of the `extra`
    columns come along unparsed.
    """

    def __init__(
        self,
        table: Table,
        kinds: Mapping[str, str],
        levels: Mapping[str, Sequence[str]],
        extra: Sequence[int] | Mapping[int, Kind] = (),
    ) -> None:
        used = needed_columns(kinds)
        self._table, self._names = table, list(kinds)
        self._positions = dict(zip(used, table.find_each(used), strict=True))
        self._require_own_columns()
        self._levels = {name: Vocabulary(levels[name]) for name in used if kinds[name] == "level"}
        read: dict[int, Kind] = dict.fromkeys(extra, "text")
        read |= extra if isinstance(extra, Mapping) else {}
        read |= {at: _KINDS[kinds[name]] for name, at in self._positions.items()}
        self._reader = Reader(table, read, (text for name in self._levels for text in levels[name]))
        self.rows = self._reader.rows

    def __iter__(self) -> Iterator[tuple[pd.DataFrame, Chunk]]:
        unseen: Counter[str] = Counter()
        examples: dict[str, str] = {}
        for chunk in self._reader.chunks():
            columns = {name: np.full(len(chunk), np.nan) for name in self._names}
            columns |= {
                name: self._reader.values(chunk, at) for name, at in self._positions.items()
            }
            for name, vocabulary in self._levels.items():
                texts = columns[name]
                columns[name] = map_cells(vocabulary.find, texts, object)
                is_new = pd.isna(columns[name]) & ~np.isin(texts, list(MISSING_MARKS))
                columns[name][is_new] = texts[is_new]
                if new := texts[is_new].tolist():
                    unseen[name] += len(new)
                    examples.setdefault(name, new[0])
            yield pd.DataFrame(columns), chunk
        for name, rows in unseen.items():
            self._table.note(
                f"{quote(name)} has a value that the model has not seen, such as "
                f"{quote(examples[name])}, in {count(rows, 'row')}; it counts as missing"
            )

    def _require_own_columns(self) -> None:
        """A model with both "t" and "T" must not read one column of the file for both."""
        owners: dict[int, str] = {}
        for name, at in self._positions.items():
            if owners.setdefault(at, name) != name:
                raise TableError(
                    f"the model needs both {quote(owners[at])} and {quote(name)}, "
                    f"but the table has only {quote(self._table.names[at])}"
                )


def needed_columns(kinds: Mapping[str, str]) -> list[str]:
    """Return the names of the columns that a model uses."""
    return [name for name, kind in kinds.items() if kind in _KINDS]


def read_for_model(
    source: Source,
    kinds: Mapping[str, str],
    levels: Mapping[str, Sequence[str]],
    format: Format,
    roles: Roles | None = None,
    carry: Sequence[str] = (),
) -> TrainingTable:
    """Read a whole table in a fitted model's columns, with the outcomes that `roles` names."""
    roles = roles or Roles(None)
    with open_table(source, needed_columns(kinds) + roles.names, format) as table:
        extra = carried_kinds(table, carry) | roles.kinds(table)
        table.require_fits_in_memory([*extra, *table.find_each(needed_columns(kinds))])
        reader = FeatureReader(table, kinds, levels, extra)
        rows = reader._reader.read_all()
        X = pd.concat([X for X, _ in reader], ignore_index=True)
    outcomes = read_outcomes(table, rows, roles)
    return TrainingTable(X, outcomes, table.notes, read_carried(table, rows, carry))
