"""Options that give numbers to classes: `--costs bad=5` and `--priors bad=0.1,good=0.9`."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from gmmclf.encoding.text import Vocabulary
from gmmclf.files.cells import quote, quote_some

# A label may itself hold commas and equals signs, as in "<=50K", so only a number ends a pair.
_PAIR = re.compile(r"(.+?)=\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*(?:,|$)")


def parse_costs(texts: Sequence[str], labels: list[str]) -> dict[str | tuple[str, str], float]:
    """Return costs by missed class, or by true and predicted class."""
    known = Vocabulary(labels)
    costs: dict[str | tuple[str, str], float] = {}
    for name, cost in _pairs("--costs", texts):
        keys: list[str | tuple[str, str] | None] = [known.find(name)]
        for colon in re.finditer(":", name):
            true, predicted = known.find(name[: colon.start()]), known.find(name[colon.end() :])
            keys.append((true, predicted) if true and predicted else None)
        key = next(filter(None, keys), None)
        if key is None:
            raise _no_such_class("--costs", name, labels)
        if costs.setdefault(key, cost) != cost:
            raise ValueError(f"--costs gives {quote(name)} twice")
    return costs


def parse_priors(texts: Sequence[str], labels: list[str], trained: np.ndarray) -> np.ndarray:
    """Return a share for each class. Classes left out divide the rest as `trained` does."""
    known = Vocabulary(labels)
    priors = np.full(len(labels), np.nan)
    for name, share in _pairs("--priors", texts):
        if (label := known.find(name)) is None:
            raise _no_such_class("--priors", name, labels)
        if not np.isnan(priors[labels.index(label)]):
            raise ValueError(f"--priors gives {quote(name)} twice")
        if not 0 <= share <= 1:
            raise ValueError(f"--priors takes shares from 0 to 1, but {quote(name)} has {share:g}")
        priors[labels.index(label)] = share
    rest, given = np.isnan(priors), np.nansum(priors)
    if given < 1 and trained[rest].any():
        priors[rest] = trained[rest] / trained[rest].sum() * (1 - given)
    elif abs(given - 1) > 0.011:  # thirds may be typed as 0.33
        raise ValueError(f"--priors must add up to 1, but they add up to {given:g}")
    return np.nan_to_num(priors) / np.nansum(priors)


def _pairs(option: str, texts: Sequence[str]) -> Iterator[tuple[str, float]]:
    for text in texts:
        if not text or _PAIR.sub("", text):
            raise ValueError(f"{option} takes CLASS=NUMBER, such as bad=0.5, not {quote(text)}")
        yield from ((name, float(number)) for name, number in _PAIR.findall(text))


def _no_such_class(option: str, name: str, labels: list[str]) -> ValueError:
    return ValueError(f"{option} names {quote(name)}, but the classes are {quote_some(labels)}")
