"""The training population as histograms, which later rows are compared with. It holds no row."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaincc
from scipy.stats import binom

from gmmclf.encoding.schema import Schema
from gmmclf.model.stability import Stability, stability
from gmmclf.scoring.checks import require, require_numbers, require_shares
from gmmclf.scoring.columns import MISSING, UNSEEN
from gmmclf.scoring.derived import Flag
from gmmclf.scoring.rows import Rows

# A histogram ends in three bins for cells that are not ordinary. A new level counts as ABOVE.
BLANK, BELOW, ABOVE = -3, -2, -1
# With two classes, the score is counted at these log-odds of the second.
SCORE_KNOTS = np.linspace(-12, 12, 49)
# The model's own scores and typicality are counted on at most this many rows of a table.
SCORED_ROWS = 2_000
# A cell counts as at most 20 times as far out as training reached, so that the size of a
# typing error does not decide.
_MOST_OVERSHOOT = 3.0


@dataclass(frozen=True, eq=False)
class Histogram:
    """One column, by class. A level column has a bin for each level, and no cuts or span."""

    cuts: np.ndarray  # ascending, between the ordinary bins
    span: np.ndarray  # (2,) the range of ordinary numbers
    masses: np.ndarray  # (C + 1, bins) the rows' weight; the last row is for unlabelled rows

    def bins(self, schema: Schema, j: int, cells: Rows) -> np.ndarray:
        """Return the bin of each row's cell in column j."""
        values = schema.source(cells, j)
        if schema.columns[j].kind == "level":
            own = values - schema.level_starts[schema.categorical.index(j)]
            bins = np.select([values == MISSING, values == UNSEEN], [BLANK, ABOVE], own)
        else:
            ordinary = np.searchsorted(self.cuts, values)
            unusual = [np.isnan(values), values < self.span[0], values > self.span[1]]
            bins = np.select(unusual, [BLANK, BELOW, ABOVE], ordinary)
            bins = np.where(is_special_code(schema, j, values), ordinary, bins)
        return bins % self.masses.shape[1]

    def overshoots(self, schema: Schema, j: int, cells: Rows) -> np.ndarray:
        """Return the logarithm of how many times further out than training each number lies."""
        if schema.columns[j].kind != "number":
            return np.zeros(len(cells))
        values, masses = schema.source(cells, j), self.masses[:, :BLANK].sum(axis=0)
        starts = np.append(self.span[0], self.cuts)
        middle = starts[np.searchsorted(masses.cumsum(), masses.sum() / 2)].clip(*self.span)
        with np.errstate(all="ignore"):
            logs = np.log(np.abs(values - middle) / np.abs(self.span - middle).max())
        return np.nan_to_num(logs).clip(0, _MOST_OVERSHOOT) * ~is_special_code(schema, j, values)

    def runaway_p_value(self, overshoot: float, sizes: tuple[float, float]) -> float:
        """Return the chance of so large a mean overshoot, if the tails are as heavy as Cauchy's.

        Overshoots are then exponential, and their count is negative binomial. Training's own
        strays are taken to have overshot by the most.
        """
        strays = round(sizes[0] * self.masses[:, BELOW:].sum() / self.masses.sum())
        unit, new = (1 + _MOST_OVERSHOOT * strays) / (1 + strays), sizes[1] / sum(sizes)
        terms, total = np.arange(1, strays + 2), overshoot * sizes[1] / unit
        chances = binom.pmf(terms, strays + 1, new)
        return float(chances @ gammaincc(terms, (1 - new) * total)) if total else 1.0

    def compare(
        self, expected: np.ndarray, observed: np.ndarray, sizes: tuple[float, float]
    ) -> Stability:
        """Compare these bins' shares in training and in new rows, given the cases behind each."""
        # Where rare levels come and go, training's shares have up to twice the usual variance.
        is_sparse = not len(self.span) and self.masses[:, ABOVE].any()
        return stability(expected, observed, (sizes[0] / (1 + is_sparse), sizes[1]), unpooled=3)

    def counted(self, bins: np.ndarray, rows: Rows, labels: int | None = None) -> np.ndarray:
        """Return the rows' masses by label and bin, by default in the shape of `masses`."""
        labels, width = labels or len(self.masses), self.masses.shape[1]
        cells = rows.labels % labels * width + bins
        return np.bincount(cells, rows.weights, labels * width).reshape(labels, width)


@dataclass(frozen=True, eq=False)
class Population:
    """Its masses are in the user's weights, so that a stream can add to them."""

    histograms: tuple[Histogram, ...]  # one for each of `used_columns`
    weights: np.ndarray  # (C + 1,) of each class, and of the unlabelled rows
    cases: np.ndarray  # (C + 1,) how many rows of equal weight each is worth
    # (2, bins) shares. Held-out scores come from models of fewer rows, and the model's own scores
    # flatter it, so an unchanged population scores like either, or in between.
    scores: np.ndarray
    # The share of atypical rows. It is above the test's level if training had cells far out.
    atypical: float
    # If the fit had groups: their size, and their rows' likeness in each histogram, in the score
    # and in being atypical.
    group_size: float = 1.0
    likeness: np.ndarray | None = None

    def cases_under(self, shares: np.ndarray) -> float:
        """Count the plain rows that are as precise as the classes' histograms in these shares."""
        return float(1 / (shares**2 @ (1 / np.maximum(self.cases, 1))))

    def check(self, schema: Schema, classes: int) -> None:
        what = "the training population's histograms"
        require_numbers(what, [self.weights, self.cases], (2, classes + 1), low=0)
        require_numbers(what, self.atypical, low=0, high=1 + 1e-6)
        require_shares(what, self.scores, (2, len(SCORE_KNOTS) if classes == 2 else classes))
        require_numbers(what, self.group_size, low=1)
        if self.likeness is not None:
            require_numbers(what, self.likeness, (len(self.histograms) + 2,), 0, 1)
        require(len(self.histograms) == len(used_columns(schema)), what)
        for j, it in zip(used_columns(schema), self.histograms, strict=True):
            levels, cuts = len(schema.columns[j].levels), it.cuts
            require_numbers(what, cuts, (len(cuts),))
            require_numbers(what, it.span, (0 if levels else 2,))
            require_numbers(what, it.masses, (classes + 1, (levels or len(cuts) + 1) + 3), low=0)
            require(it.masses.any() and (cuts[1:] >= cuts[:-1]).all(), what)


def added(first: list[np.ndarray], second: list[np.ndarray]) -> list[np.ndarray]:
    """Add the masses of two blocks of rows."""
    return list(map(np.add, first, second))


def underived(schema: Schema) -> Schema:
    """Return a schema that encodes the user's own cells, and leaves special codes in place."""
    return replace(schema, derived=())


def used_columns(schema: Schema) -> list[int]:
    return sorted(schema.numeric + schema.categorical)


def histograms_by_column(schema: Schema, population: Population | None) -> dict[int, Histogram]:
    """Return each used column's histogram. A model of format 1 has none."""
    return dict(zip(used_columns(schema), population.histograms, strict=True)) if population else {}


def is_special_code(schema: Schema, j: int, values: np.ndarray) -> np.ndarray:
    flag = schema.flags.get(schema.flag_position(j))
    return (flag or Flag(j)).is_code(values)


def score_masses(probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Bin (C, n) uncalibrated probabilities, which no priors or recalibration move.

    With two classes, a row is divided between the two knots around it, so that a slight change to
    the model changes the histogram slightly. With more, it is divided among the classes.
    """
    if len(probabilities) != 2:
        return probabilities @ weights
    first, second = np.log(np.maximum(probabilities, 1e-300))
    count = len(SCORE_KNOTS)
    place = np.interp(second - first, SCORE_KNOTS, np.arange(count))
    lower = np.minimum(place.astype(int), count - 2)
    raised = weights * (place - lower)
    return np.bincount(lower, weights - raised, count) + np.bincount(lower + 1, raised, count)
