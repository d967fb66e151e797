"""Text columns as class labels or as levels."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd

from gmmclf.encoding.association import independence_test
from gmmclf.encoding.cells import map_distinct
from gmmclf.files.cells import count, quote, quote_some
from gmmclf.files.table import TableError, TableFile
from gmmclf.scoring.numbers import is_number
from gmmclf.scoring.text import MISSING_MARKS, SPREADSHEET_ERRORS, fold

UNLABELLED = ""
_SIGNAL_LEVEL = 0.01  # spellings whose classes differ by more than this chance stay apart


def read_labels(table: TableFile, rows: pd.DataFrame, column: int) -> np.ndarray:
    """Return a target's labels as typed. Only an empty cell or a spreadsheet error is no label."""
    name = quote(table.names[column])
    texts = rows[column]
    counts = Counter(texts.tolist())
    for blank in SPREADSHEET_ERRORS | {UNLABELLED}:
        del counts[blank]
    if not counts:
        raise TableError(f"the target column {name} is empty")
    _require_classes(counts, name)
    if all(map(_is_whole_number, counts)):
        spellings = {text: fold(text) for text in counts}
    else:
        spellings = _usual_spellings(table, counts)
        changed = [text for text in counts if spellings[text] != text]
        if changed and table.format.lookalikes is None:
            raise table.cell_error(
                (texts == changed[0]).idxmax(),
                column,
                f"the labels {quote(changed[0])} and {quote(spellings[changed[0]])} differ only "
                "in letter case or form; give --lookalikes merge or --lookalikes distinct",
            )
    for mark in sorted(MISSING_MARKS.intersection(counts)):
        table.note(
            f"{quote(mark)} in {name} is read as a class ({count(counts[mark], 'row')}); "
            "only an empty cell means no label"
        )
    return map_distinct(lambda text: spellings.get(text, UNLABELLED), texts, object)


def read_levels(
    table: TableFile, rows: pd.DataFrame, column: int, labels: np.ndarray | None = None
) -> pd.Categorical:
    """Return a text column as levels, with one spelling for each and NaN for a missing one."""
    counts = Counter(rows[column].tolist())
    for mark in missing_marks(counts):
        del counts[mark]
    spellings = _usual_spellings(table, counts)
    changed = [text for text in counts if spellings[text] != text]
    if (
        changed
        and not table.format.lookalikes
        and _case_may_matter(rows[column], spellings, labels)
    ):
        table.note(
            f"in {quote(table.names[column])}, kept {quote(changed[0])} apart from "
            f"{quote(spellings[changed[0]])}; --lookalikes merge makes them one level"
        )
        spellings = {text: text for text in counts}
    elif changed:
        table.note(
            f"in {quote(table.names[column])}, read {quote_some(changed, 3)} as "
            f"{quote_some((spellings[text] for text in changed), 3)}; "
            "--lookalikes distinct keeps them apart"
        )
    return pd.Categorical(map_distinct(spellings.get, rows[column], object))


def missing_marks(levels: Iterable[str]) -> frozenset[str]:
    """Return the texts that mean a blank. Among codes such as EU and US, NA is North America."""
    codes = any(re.fullmatch("[A-Z]{2}", text) for text in levels if text != "NA")
    return MISSING_MARKS - {"NA"} if codes else MISSING_MARKS


def _case_may_matter(texts: pd.Series, usual: dict[str, str], labels: np.ndarray | None) -> bool:
    """Tell whether some lookalikes are codes such as Aa and mM, or differ in their classes."""
    for level in {usual[text] for text in usual if usual[text] != text}:
        family = [text for text in usual if usual[text] == level]
        is_word = sum(map(str.isalpha, level)) not in (1, 2) or fold(level) == "no"
        forms = (str.lower, str.upper, str.title, str.capitalize)
        if not is_word or any(all(text != form(text) for form in forms) for text in family):
            return True
        if labels is not None:
            own = texts.isin(family).to_numpy()
            counts = pd.crosstab(texts[own].to_numpy(), labels[own]).to_numpy()
            if independence_test(counts) < _SIGNAL_LEVEL:
                return True
    return False


def _usual_spellings(table: TableFile, counts: Counter[str]) -> dict[str, str]:
    """Map each text to the commonest of those that look like it."""
    if table.format.lookalikes == "distinct":
        return {text: text for text in counts}
    families = defaultdict(list)
    for text in sorted(counts, key=lambda text: (-counts[text], len(text), text)):
        families[fold(text)].append(text)
    return {text: family[0] for family in families.values() for text in family}


def _is_whole_number(text: str) -> bool:
    return fold(text).removeprefix("-").isdecimal()


def _require_classes(counts: Counter[str], name: str) -> None:
    if len(counts) <= 20:
        return
    mostly_distinct = len(counts) > counts.total() / 2
    whole = all(map(_is_whole_number, counts))
    if all(map(is_number, counts.keys() - MISSING_MARKS)) and (mostly_distinct or not whole):
        raise TableError(
            f"the target {name} looks continuous: it holds {len(counts):,} different numbers; "
            "choose a column of classes, or cut this one into ranges"
        )
    if len(counts) > 0.9 * counts.total():
        raise TableError(
            f"the target {name} has {len(counts):,} different values in "
            f"{count(counts.total(), 'row')}; choose a column of classes"
        )
