"""Options that name classes or columns, such as `--costs bad=5` and `--monotonic debt=bad`."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gmmclf.files.cells import quote, quote_some
from gmmclf.files.table import name_key
from gmmclf.scoring.text import Vocabulary, fold

# A label may itself hold commas and equals signs, as in "<=50K", so only a number ends a pair.
_PAIR = re.compile(r"(.+?)=\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*(?:,|$)")
_DIRECTIONS = {"up": 1, "+1": 1, "1": 1, "down": -1, "-1": -1}


def find_class(option: str, name: str, labels: list[str]) -> str:
    """Return the class that an option names, as `labels` spell it."""
    if (label := Vocabulary(labels).find(name)) is None:
        raise ValueError(f"{option} names {quote(name)}, but the classes are {quote_some(labels)}")
    return label


def parse_costs(texts: Sequence[str], labels: list[str]) -> dict[str | tuple[str, str], float]:
    """Return costs by missed class, or by true and predicted class."""
    known = Vocabulary(labels)

    def find_mistake(option: str, name: str, labels: list[str]) -> str | tuple[str, str]:
        for colon in re.finditer(":", name):
            true, predicted = known.find(name[: colon.start()]), known.find(name[colon.end() :])
            if true and predicted and not known.find(name):
                return true, predicted
        return find_class(option, name, labels)

    return _numbers("--costs", texts, labels, find_mistake)


def parse_priors(texts: Sequence[str], labels: list[str], trained: np.ndarray) -> np.ndarray:
    """Return a share for each class. Classes left out divide the rest as `trained` does."""
    shares = _numbers("--priors", texts, labels)
    for name, share in shares.items():
        if not 0 <= share <= 1:
            raise ValueError(f"--priors takes shares from 0 to 1, but {quote(name)} has {share:g}")
    priors = np.array([shares.get(label, np.nan) for label in labels])
    rest, given = np.isnan(priors), np.nansum(priors)
    if given < 1 and trained[rest].any():
        priors[rest] = trained[rest] / trained[rest].sum() * (1 - given)
    elif abs(given - 1) > 0.011:  # thirds may be typed as 0.33
        raise ValueError(f"--priors must add up to 1, but they add up to {given:g}")
    return np.nan_to_num(priors) / np.nansum(priors)


def parse_class_weight(texts: Sequence[str], labels: list[str]) -> str | dict[str, float]:
    """Return "balanced", or the weights of the classes that are named."""
    return "balanced" if [*texts] == ["balanced"] else _numbers("--class-weight", texts, labels)


def parse_monotonic(texts: Sequence[str], columns: list[str], labels: list[str]) -> dict[str, int]:
    """Return the way, +1 or -1, that each named column moves the second class's probability."""
    if len(labels) != 2:
        raise ValueError(f"--monotonic needs two classes, but there are {quote_some(labels)}")
    # A class's own name comes first, even if that is "1" or "down".
    signs = _DIRECTIONS | {fold(labels[0]): -1, fold(labels[1]): 1} | {labels[0]: -1, labels[1]: 1}
    directions: dict[str, int] = {}
    for text in texts:
        for pair in text.split(",") if text.count("=") > 1 else [text]:
            # A label may itself hold an equals sign, as in "<=50K".
            name, _, way = pair.partition("=")
            if (sign := signs.get(way) or signs.get(fold(way))) is None:
                raise ValueError(
                    f"--monotonic takes COLUMN=CLASS, with one of {quote_some(labels)}, or "
                    f"COLUMN=up or COLUMN=down, not {quote(pair)}"
                )
            column = _find_column("--monotonic", name, columns, "features")
            if directions.setdefault(column, sign) != sign:
                raise ValueError(f"--monotonic gives {quote(name)} both ways")
    return directions


def parse_codes(texts: Sequence[str], numbers: pd.DataFrame) -> dict[str, list[float]]:
    """Return the special codes of each column. One that names no column is for all that have it."""
    codes: dict[str, list[float]] = {}
    for text in texts:
        name, _, listed = text.rpartition("=")
        try:
            values = list(map(float, listed.split(",")))
        except ValueError:
            values = []
        if not (values and np.isfinite(values).all()):
            raise ValueError(f"--codes takes COLUMN=VALUE,... or VALUE,..., not {quote(text)}")
        if name:
            column = _find_column("--codes", name, list(numbers), "columns of numbers")
            codes.setdefault(column, []).extend(values)
        for column in [] if name else numbers:
            codes.setdefault(column, []).extend(np.intersect1d(values, numbers[column]).tolist())
    return {column: own for column, own in codes.items() if own}


def _find_column(option: str, name: str, columns: list[str], what: str) -> str:
    by_key = {name_key(own): own for own in columns}
    if (column := name if name in columns else by_key.get(name_key(name))) is None:
        raise ValueError(f"{option} names {quote(name)}, but the {what} are {quote_some(columns)}")
    return column


def _numbers(
    option: str, texts: Sequence[str], labels: list[str], find: Callable = find_class
) -> dict[Any, float]:
    """Return the numbers of NAME=NUMBER pairs, under the keys that `find` gives their names."""
    numbers: dict[Any, float] = {}
    for text in texts:
        if not text or _PAIR.sub("", text):
            raise ValueError(f"{option} takes CLASS=NUMBER, such as bad=0.5, not {quote(text)}")
        for name, number in _PAIR.findall(text):
            if numbers.setdefault(find(option, name, labels), float(number)) != float(number):
                raise ValueError(f"{option} gives {quote(name)} twice")
    return numbers
