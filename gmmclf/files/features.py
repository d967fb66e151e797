"""Read the columns that a fitted model needs, a chunk at a time or whole."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from gmmclf.encoding.cells import map_distinct
from gmmclf.files.cells import count, quote
from gmmclf.files.labels import missing_marks
from gmmclf.files.opening import Source, open_table
from gmmclf.files.outcomes import outcome_kinds, read_outcomes
from gmmclf.files.reader import Reader
from gmmclf.files.settings import Format, Roles
from gmmclf.files.table import TableError, TableFile
from gmmclf.files.training import TrainingTable, infer_kinds, read_carried
from gmmclf.scoring.columns import ColumnRule, Kind
from gmmclf.scoring.text import Vocabulary


class FeatureReader(Reader):
    """A table's rows as frames with a model's columns, whatever the file's order and spelling.

    `kinds` and `levels` are the model's `column_kinds_` and `levels_`, and `rules` have the rest of
    its readings. The `extra` columns are read too, and the cells of the `verbatim` columns are kept
    as the file has them.
    """

    def __init__(
        self,
        table: TableFile,
        kinds: Mapping[str, Any],
        levels: Mapping[str, Sequence[str]],
        extra: Mapping[int, Kind] | None = None,
        verbatim: Sequence[int] = (),
        rules: Mapping[str, ColumnRule] | None = None,
    ) -> None:
        # The model turns ordered levels into their ranks itself.
        orders = {name: rule.order for name, rule in (rules or {}).items() if rule.order}
        kinds, levels = {**kinds, **dict.fromkeys(orders, "level")}, {**levels, **orders}
        used = needed_columns(kinds)
        self._names = list(kinds)
        self.positions = dict(zip(used, table.find_each(used), strict=True))
        # A model with both "t" and "T" must not read one column of the file for both.
        owners: dict[int, str] = {}
        for name, at in self.positions.items():
            if owners.setdefault(at, name) != name:
                raise TableError(
                    f"the model needs both {quote(owners[at])} and {quote(name)}, "
                    f"but the table has only {quote(table.names[at])}"
                )
        known = {name: levels[name] for name in used if kinds[name] == "level"}
        self._spell = {
            name: partial(_as_level, Vocabulary(texts), missing_marks(texts))
            for name, texts in known.items()
        }
        self._known = {name: [*texts, None] for name, texts in known.items()}
        read = {**(extra or {}), **{at: kinds[name] for name, at in self.positions.items()}}
        own = {at: rules[name] for name, at in self.positions.items()} if rules else None
        super().__init__(table, read, chain(*known.values()), verbatim=verbatim, rules=own)

    def __iter__(self) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """Yield the model's columns and the verbatim cells, both labelled by line or row."""
        unseen = 0
        examples: dict[str, str] = {}
        for values, cells in self.chunks():
            columns: dict[str, Any] = dict.fromkeys(self._names, np.nan)
            columns |= {name: values[at] for name, at in self.positions.items()}
            has_new = np.zeros(len(values), bool)
            for name, spell in self._spell.items():
                texts = columns[name] = map_distinct(spell, columns[name], object)
                has_new |= (is_new := ~pd.Index(texts, dtype=object).isin(self._known[name]))
                if is_new.any():
                    examples.setdefault(name, f"{quote(texts[is_new][0])} in {quote(name)}")
            unseen += int(has_new.sum())
            yield pd.DataFrame(columns, cells.index), cells
        if unseen:
            self.table.note(
                f"a level that the model has not seen gives no evidence in {count(unseen, 'row')}, "
                f"such as {', '.join(examples.values())}"
            )


def needed_columns(kinds: Mapping[str, str]) -> list[str]:
    """Return the names of the columns that a model uses."""
    return [name for name, kind in kinds.items() if kind != "unused"]


def read_for_model(
    source: Source,
    kinds: Mapping[str, Any],
    levels: Mapping[str, Sequence[str]],
    format: Format,
    roles: Roles,
    carry: Sequence[str] = (),
    rules: Mapping[str, ColumnRule] | None = None,
) -> TrainingTable:
    """Read a whole table in a fitted model's columns, with the outcomes that `roles` names."""
    with open_table(source, wanted := needed_columns(kinds) + roles.names, format) as table:
        table.require_fits_in_memory(table.find_each(wanted))
        extra = infer_kinds(table, [], table.find_each(carry)) | outcome_kinds(table, roles)
        reader = FeatureReader(table, kinds, levels, extra, rules=rules)
        rows = reader.read_all()
        X = pd.concat([X for X, _ in reader], ignore_index=True)
    outcomes = read_outcomes(table, rows, roles)
    return TrainingTable(X, outcomes, table.notes, read_carried(table, rows, carry), rows.index)


def _as_level(known: Vocabulary, marks: frozenset[str], text: str) -> str | None:
    """Return the model's spelling of a level, None for a blank, and a new level as it is."""
    level = known.find(text)
    return text if level is None and text not in marks else level
