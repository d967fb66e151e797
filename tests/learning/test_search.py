"""The search's stopping rules, on candidates whose losses are given."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

from gmmclf.learning.configuration import Configuration
from gmmclf.learning.learner import Candidate, Cost, Trial
from gmmclf.learning.search import Search, still_paying
from gmmclf.learning.stacking import choose_members


@dataclass(frozen=True)
class Scripted:
    """A learner whose loss with 1, 2, 4 ... components is known."""

    name = "generative"
    losses: tuple
    counts: tuple = (1,)

    def cost(self, data):
        return Cost(self.counts[0], 1, self.counts[0] * data.work, 1)


class Validator:
    def __init__(self, work=1):
        self.held_out = [np.arange(1000), np.arange(1000, 2000)]
        self.data = SimpleNamespace(rows=SimpleNamespace(weights=np.ones(2000)), work=work)

    def judge(self, candidates, folds=range(2)):
        losses = [c.learner.losses[int(np.log2(c.learner.counts[0]))] for c in candidates]
        return [
            Trial(candidate, 1, np.full(1000 * len(folds), np.exp(-loss)), loss)
            for candidate, loss in zip(candidates, losses, strict=True)
        ]


def sizes_tried(*series, work=1, costly_from=99):
    search = Search(Configuration(), Validator(work))
    firsts = [Candidate(None, Scripted(losses)) for losses in series]
    search.grow(firsts, [(1,), (2,), (4,), (8,), (16,)], lambda candidate: [candidate], costly_from)
    learners = [trial.candidate.learner for trial in search.trials]
    return [max(it.counts[0] for it in learners if it.losses == losses) for losses in series]


@pytest.mark.parametrize(
    ("losses", "goes_on"),
    [
        ([0.5, 0.4], True),
        ([0.4, 0.41], True),
        ([0.4, 0.41, 0.405], False),
        ([0.4, 0.45], False),
        ([1e-4, 2e-4], True),
        ([3e-5, 2e-5, 1e-5], False),
        ([0.6931, 0.693, 0.6929], True),
    ],
)
def test_a_series_survives_one_slightly_worse_size(losses, goes_on):
    assert still_paying(losses) == goes_on


def test_growth_stops_for_each_series_by_itself():
    assert sizes_tried((0.5, 0.4, 0.3, 0.2, 0.1), (0.5, 0.51, 0.52, 0.1, 0.1)) == [16, 4]


def test_growth_stops_at_the_budget():
    assert sizes_tried((0.5, 0.4, 0.3, 0.2, 0.1), work=2e9) == [4]


def test_only_the_best_series_goes_on_to_costly_sizes():
    series = (0.6, 0.5, 0.4, 0.3, 0.2), (0.5, 0.4, 0.3, 0.2, 0.1)
    assert sizes_tried(*series, costly_from=4) == [4, 16]


@pytest.mark.parametrize(
    ("losses", "judged"),
    [
        ([0.35, 0.3, 0.31, 0.1], [0.35, 0.3, 0.31]),
        ([0.9, 0.6, 0.3, 0.2], [0.3, 0.2]),
        ([0.9, 0.95, 0.3], []),
    ],
    ids=["until worse", "hopeless but improving", "hopeless"],
)
def test_costly_candidates_are_screened_on_one_fold(losses, judged):
    search = Search(Configuration(), Validator())
    search.judge([Candidate(None, Scripted((0.3,)))])
    search.advance([Candidate(None, Scripted((loss,))) for loss in losses])
    assert [trial.log_loss for trial in search.trials[1:]] == judged


@pytest.mark.parametrize(("bad_rows", "is_judged"), [(1, True), (100, False)])
def test_a_few_bad_rows_do_not_make_a_candidate_hopeless(bad_rows, is_judged):
    search = Search(Configuration(), Validator())
    search.judge([Candidate(None, Scripted((0.01,)))])
    truths = np.where(np.arange(1000) < bad_rows, np.exp(-12 / bad_rows), np.exp(-0.01))
    search.validator.judge = lambda _, folds: [Trial("unlucky", 1, truths, -np.log(truths).mean())]
    assert search.has_hope(["unlucky"]) == is_judged


@pytest.mark.parametrize(("saved", "winner"), [(0.005, 0), (0.1, 1)])
def test_a_member_that_is_slow_to_predict_must_be_clearly_better(saved, winner):
    truths = np.exp(-0.3 * np.outer([1, 1 - saved], np.ones(1000)))
    weights, _ = choose_members(truths, np.ones(1000), 1, [1, 1], work=np.array([100, 100_000]))
    assert weights.argmax() == winner


def test_places_go_to_the_further_members_of_a_heavy_candidate():
    truths = np.repeat([[0.99, 0.2, 0.2], [0.2, 0.99, 0.2], [0.2, 0.2, 0.99]], [550, 280, 170], 1)
    weights, members = choose_members(truths, np.ones(1000), 4, [3, 1, 1])
    assert (members * (weights > 0)).tolist() == [3, 1, 0]
