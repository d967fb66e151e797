"""The scorecard's learner: one binned component a class, whose factors are a few steps.

It trains on the numbers of the rows' bins, with a knot at each, and then moves those factors to
knots on both sides of each cut. So training, constraints and streams are the binned learner's.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gmmclf.encoding.all_rows import AllRows
from gmmclf.engine.slotted import BinnedMixture
from gmmclf.learning.learner import Candidate, Fit
from gmmclf.learning.learners.binned.cuts import fit_cuts
from gmmclf.learning.learners.binned.learner import BinnedLearner, as_fit
from gmmclf.learning.search import Search
from gmmclf.learning.training_set import TrainingSet
from gmmclf.model.member import Member
from gmmclf.scoring.rows import Rows, labelled
from gmmclf.scoring.steps import cuts_of, just_below

Cuts = list[np.ndarray]  # for each number column


@dataclass(frozen=True)
class ScorecardLearner(BinnedLearner):
    name = "scorecard"
    must_add_up = True
    most_members = 1

    def fit(self, data: TrainingSet) -> Fit:
        cuts = self._cuts(data)
        state, _ = self._one_a_class(_numbered(cuts, labelled(data.rows())), data)
        return _in_steps(cuts, as_fit(state))

    def fit_all_rows(self, data: TrainingSet, all_rows: AllRows) -> Fit:
        cuts = self._cuts(data)
        numbered = all_rows.through(partial(_numbered, cuts))
        return _in_steps(cuts, super().fit_all_rows(data, numbered))

    @classmethod
    def update(cls, member: Member, batch: Rows, seen: float, level_columns: np.ndarray) -> Fit:
        assert isinstance(member.mixture, BinnedMixture)
        cuts = cuts_of(member.mixture.bins)
        knots = [np.arange(max(len(own), 1) + 1.0) for own in cuts]
        places = [np.append(-np.inf, own if len(own) else np.inf) for own in cuts]
        member = replace(member, mixture=_moved(member.mixture, knots, places))
        return _in_steps(cuts, super().update(member, _numbered(cuts, batch), seen, level_columns))

    def _cuts(self, data: TrainingSet) -> Cuts:
        return fit_cuts(self._state(data).mixture(), labelled(data.rows()), data.whole.dates)


def search_scorecard(search: Search) -> None:
    """Judge the one scorecard, which gives it a temperature."""
    data = search.data
    if data.rows.unknown.shape[1]:
        counts = tuple((data.class_cases > 0).astype(int).tolist())
        search.judge([Candidate(search.plain, ScorecardLearner(counts, search.configuration.seed))])


def _numbered(cuts: Cuts, rows: Rows) -> Rows:
    """Replace each number by that of its bin."""
    numbers = np.empty(rows.numbers.shape)
    for i, own in enumerate(cuts):
        numbers[:, i] = np.searchsorted(own, rows.numbers[:, i], "right")
    return rows.with_cells(np.where(np.isnan(rows.numbers), np.nan, numbers), rows.levels)


def _in_steps(cuts: Cuts, fit: Fit) -> Fit:
    """Turn a fit to the bins' numbers into one to the user's. A column with no cut is level."""
    assert isinstance(fit.mixture, BinnedMixture)
    knots = [np.union1d(just_below(own), own) if len(own) else np.arange(2.0) for own in cuts]
    places = [np.searchsorted(*pair, "right") for pair in zip(cuts, knots, strict=True)]
    return replace(fit, mixture=_moved(fit.mixture, knots, places))


def _moved(
    mixture: BinnedMixture, knots: list[np.ndarray], places: list[np.ndarray]
) -> BinnedMixture:
    """Give a mixture new knots, each with the factors of the old knot at or before its place.

    Where two come from one old knot, the first takes its mass.
    """
    bins, count = mixture.bins, len(mixture.bins.knots)
    sources = [
        start + (np.searchsorted(bins.knots[start:end], own, "right") - 1).clip(0)
        for own, start, end in zip(places, bins.starts, bins.starts[1:], strict=False)
    ]
    slots = np.concatenate([*sources, np.arange(count, bins.starts[-1])])
    sizes = [*map(len, knots), *np.diff(bins.starts[len(knots) :])]
    bins = replace(
        bins,
        knots=np.concatenate([np.empty(0), *knots]),
        starts=np.cumsum([0, *sizes]),
        mass=bins.mass[slots] * (np.diff(slots, prepend=-1) > 0),
    )
    return replace(mixture, bins=bins, log_factors=mixture.log_factors[slots])
