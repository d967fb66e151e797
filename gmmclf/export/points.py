"""A scorecard's table of points, found by asking its scorer about one cell at a time."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gmmclf.scoring.columns import MISSING, UNSEEN
from gmmclf.scoring.components import Binned
from gmmclf.scoring.rows import Rows
from gmmclf.scoring.scorer import Scorer
from gmmclf.scoring.steps import cuts_of, just_below
from gmmclf.scoring.text import as_text

_MOST_PRINTED_ROWS = 400


@dataclass(frozen=True)
class Scale:
    """A total of `score` means these `odds` on `good_class`, and `doubling` more, twice those."""

    good_class: str
    score: float = 600
    odds: float = 50
    doubling: float = 20

    @staticmethod
    def of(scorer: Scorer, good_class: Any = None, **numbers: float) -> "Scale":
        """Check the options. High scores are for the commoner class, unless another is named."""
        classes = [as_text(label) for label in scorer.classes_.tolist()]
        if good_class is None:
            good_class = classes[int(round(scorer.head.base_rate[1], 6) >= 0.5)]
        if as_text(good_class) not in classes:
            raise ValueError(f"good_class must be one of {classes}; got {good_class!r}.")
        for name, value in numbers.items():
            least, words = (-math.inf, "") if name == "score" else (0, " above 0")
            if not (isinstance(value, Real) and least < float(value) < math.inf):
                raise ValueError(f"{name} must be a finite number{words}; got {value!r}.")
        return Scale(as_text(good_class), **numbers)

    def __str__(self) -> str:
        return (
            f"Add the base and one row of each column. A total of {self.score:g} means odds of "
            f"{self.odds:g} to 1 on {self.good_class}, and {self.doubling:g} more double them."
        )


def is_scorecard(scorer: Scorer) -> bool:
    """Tell whether a model is two binned components that change only in steps."""
    member, *others = scorer.head.members
    mixture = member.mixture
    if others or np.any(member.smoothing) or not isinstance(mixture, Binned):
        return False
    bins, factors = mixture.bins, mixture.log_factors
    changes = (factors != np.roll(factors, 1, axis=0)).any(axis=1) & bins.is_rise
    ends = bins.knots[changes[bins.is_knot]]
    in_steps = np.isin(ends, np.concatenate([np.empty(0), *cuts_of(bins)])).all()
    return bool(in_steps and mixture.table.shape == (2, 2) and scorer.head.shift.all())


def points_table(scorer: Scorer, scale: Scale) -> pd.DataFrame:
    """Return the base and each column's rows. All is text but the points."""
    inputs, mixture = scorer.inputs, scorer.head.members[0].mixture
    assert isinstance(mixture, Binned)
    cuts = dict(zip(inputs.numeric, cuts_of(mixture.bins), strict=True))
    sign = 1 if as_text(scorer.classes_.tolist()[1]) == scale.good_class else -1
    [base] = _log_odds(scorer, -1, [np.nan])
    rows: list[tuple] = [("", "base", "", "", "", sign * base - math.log(scale.odds))]
    for j in sorted(inputs.numeric + inputs.categorical):
        bins, cells = zip(*_bins(scorer, j, cuts.get(j)), strict=True)
        terms = sign * (_log_odds(scorer, j, cells) - base)
        rows += [(inputs.columns[j].name, *it, term) for it, term in zip(bins, terms, strict=True)]
    table = pd.DataFrame(rows, columns=["column", "kind", "from", "below", "value", "points"])
    table["points"] *= scale.doubling / math.log(2)
    table.loc[0, "points"] += scale.score
    return table


def printed(scorer: Scorer) -> tuple[str, pd.DataFrame]:
    """Return a scorecard for reading: how to use it, and its rows in words, at the usual scale."""
    scale = Scale.of(scorer)
    table = points_table(scorer, scale)
    shown = table[:_MOST_PRINTED_ROWS]
    words = {
        "Column": shown["column"],
        "Cell": [_in_words(*row[1:5]) for row in shown.to_numpy()],
        "Points": shown["points"].map("{:z.1f}".format),
    }
    more = f" These are the first {len(shown)} of {len(table):,} rows." * (len(shown) < len(table))
    return f"{scale}{more} A .csv export has every digit.", pd.DataFrame(words)


def _in_words(kind: str, low: str, high: str, value: str) -> str:
    if kind != "range":
        return {"level": value, "code": f"{value} (code)"}.get(kind, f"({kind})")
    if low and high:
        return f"{low} to under {high}"
    return f"{low} and over" if low else f"under {high}" if high else "any value"


def _bins(scorer: Scorer, j: int, cuts: Any) -> list[tuple[tuple[str, ...], float]]:
    """List a column's rows: the kind, range and value of each, and an encoded cell in it."""
    inputs, column = scorer.inputs, scorer.inputs.columns[j]
    bins: list[tuple[tuple[str, ...], float]] = []
    is_level = column.kind == "level"
    blank, unseen = (MISSING, UNSEEN) if is_level else (np.nan, np.nan)
    if levels := column.texts:
        first = inputs.level_starts[inputs.categorical.index(j)] if is_level else 0
        bins = [(("level", "", "", it), code) for code, it in enumerate(levels, first)]
        return [*bins, (("blank", "", "", ""), blank), (("unseen", "", "", ""), unseen)]
    flag = inputs.flags.get(inputs.flag_position(j))
    codes = flag.codes if flag else ()
    spell = _as_date if column.kind == "date" else as_text
    ends = ["", *map(spell, cuts), ""]
    for at, cell in enumerate([just_below(cuts[0]) if len(cuts) else 0.0, *cuts]):
        is_code = flag and flag.is_code(cell)  # and so would not stand for its range
        inside = math.nextafter(cell, math.inf) if is_code else float(cell)
        bins.append((("range", ends[at], ends[at + 1], ""), inside))
    bins += [(("code", "", "", spell(code)), code) for code in codes]
    return [*bins, (("blank", "", "", ""), blank)]


def _as_date(seconds: float) -> str:
    return str(np.datetime_as_string(np.datetime64(round(seconds * 1e6), "us"), "auto"))


def _log_odds(scorer: Scorer, j: int, cells: Any) -> np.ndarray:
    """Return the second class's log-odds where only these cells of column j are known."""
    inputs, cells = scorer.inputs, np.array(cells, float)[:, None]
    numbers = np.where(np.equal(inputs.numeric, j), cells, np.nan)
    levels = np.where(np.equal(inputs.categorical, j), cells, MISSING)
    rows = scorer.bounds(inputs.with_derived(Rows.of(numbers, levels)))
    rows = inputs.without_columns(rows, np.arange(len(inputs.columns)) != j)
    return np.diff(np.log(scorer.head.probabilities(rows)))[:, 0]
