"""Choosing the members, and their weights."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from gmmclf.engine.kernels.tempering import SLIP
from gmmclf.learning.calibration import member_weights
from gmmclf.learning.cross_validation import mean_log_loss
from gmmclf.learning.learner import Trial
from gmmclf.learning.search import Search
from gmmclf.model.average import Average

# A member with less weight costs time and changes little.
_LEAST_WEIGHT = 0.02
# A candidate must save this share of the loss for each multiply-add that it takes to predict a row.
# That only parts near ties: 1% of the loss buys 20 full covariances of 60 columns.
_PRICE = 3e-7
# On a long table, a costly member must save this share of the loss of the best few Gaussians.
# Less than that comes of averaging out the sample's noise, which the other rows remove anyway.
_LEAST_GAIN, _COMPARED_GAUSSIANS = 0.005, 4


def stack(search: Search, is_long: bool, most: int) -> dict[Trial, float]:
    """Give each trial its weight, or 0. One that gives several members is listed for each.

    With a table that `is_long` behind it a model varies little and costs much, so a learner whose
    fits would otherwise be averaged gives only one.
    """
    configuration, data, trials = search.configuration, search.validator.data, search.trials
    held_out = search.validator.all_held_out
    voters = np.flatnonzero([search.votes(trial) for trial in trials])
    # A table with no usable column gives nothing to bin, and any mixture gives the base rate.
    voters = voters if len(voters) else np.arange(len(trials))
    weights, members = np.zeros(len(trials)), np.ones(len(trials), int)
    if configuration.selection != "cv":
        weights[np.argmin([getattr(trial, configuration.selection) for trial in trials])] = 1
    elif len(held_out):
        row_weights = data.rows.weights[held_out]
        voters = _affordable(trials, voters, row_weights) if is_long else voters
        weights[voters], members[voters] = _weighed(
            search, [trials[i] for i in voters], row_weights, is_long, most
        )
    else:
        # With one label a class, take the first and most cautious model, with the heaviest tails.
        # Nothing can show whether unlabelled rows help, so a fit without them keeps a share.
        learners = {i: trials[i].candidate.learner for i in voters}
        for uses_unlabelled, share in ((True, 3.0), (False, 1.0)):
            own = [i for i in voters if learners[i].recipe.uses_unlabelled == uses_unlabelled]
            if own and np.count_nonzero(weights) < most:
                weights[min(own, key=lambda i: learners[i].settings.get("tail_df", 0))] = share

    stacked = {}
    earlier: Counter[Hashable] = Counter()
    for trial, weight, count in zip(trials, weights / weights.sum(), members, strict=True):
        learner = trial.candidate.learner
        first = 0 if is_long or not weight else earlier[learner.shared_work]
        earlier[learner.shared_work] += count if weight else 0
        for replica in range(first, first + count):
            candidate = replace(trial.candidate, learner=learner.replicated(replica))
            stacked[replace(trial, candidate=candidate, replicas=count)] = weight / count
    return stacked


def worth_keeping(average: Average) -> np.ndarray:
    """Return the positions of the members that have weight enough, or the most of their kind.

    However light, one of each kind may be needed for rows that lack what the others lean on.
    """
    lightest_first = np.argsort(average.weights, kind="stable")
    heaviest = {average.members[i].recipe.kind: i for i in lightest_first}
    return np.union1d(np.flatnonzero(average.weights >= _LEAST_WEIGHT), list(heaviest.values()))


def _affordable(trials: list[Trial], voters: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """Keep the voters that are worth fitting to a long table.

    Training by small steps takes far longer than EM there, so only the best trial of each such
    learner stays, and only if it adds to what the Gaussians can do.
    """
    ranked = sorted(voters, key=lambda i: round(trials[i].log_loss, 8))
    cheap = [i for i in ranked if trials[i].candidate.learner.recipe.kind == "gaussian"]
    costly = {trials[i].candidate.learner.name: i for i in ranked[::-1] if i not in cheap}

    def loss(some: list[int]) -> float:
        truths = np.array([trials[i].truths for i in some])
        return mean_log_loss(member_weights(truths, row_weights) @ truths, row_weights)

    if cheap:
        bar = loss(best := cheap[:_COMPARED_GAUSSIANS]) * (1 - _LEAST_GAIN)
        costly = {name: i for name, i in costly.items() if loss([*best, i]) < bar}
    return np.sort([*cheap, *costly.values()])


def _weighed(
    search: Search, trials: list[Trial], row_weights: np.ndarray, is_long: bool, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Give each trial a weight and a count of members."""
    learners = [trial.candidate.learner for trial in trials]
    wanted = [1 if is_long else learner.most_members for learner in learners]
    # The best sturdy one of each kind keeps a place, for rows that lack what others lean on.
    worst_first = sorted(range(len(trials)), key=lambda i: -round(trials[i].log_loss, 8))
    sturdy = {learners[i].name: i for i in worst_first if learners[i].is_sturdy}
    needed = [] if learners[worst_first[-1]].is_sturdy else list(sturdy.values())
    truths = np.array([trial.truths for trial in trials])
    rows = (search.validator.training_set(trial.candidate.encoder).whole for trial in trials)
    work = [it.cost(own).row_work for it, own in zip(learners, rows, strict=True)]
    return choose_members(truths, row_weights, most, wanted, needed, np.array(work))


def choose_members(
    truths: np.ndarray,
    row_weights: np.ndarray,
    most: int,
    wanted: Sequence[int],
    needed: Sequence[int] = (),
    work: np.ndarray | float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Give each candidate a weight and a count of members, from its true classes' probabilities.

    Candidates join one at a time, each the one that most helps an even average, less a price on
    its `work` for a row. None joins twice: on a small table the best score is partly luck, and
    averaging different candidates dilutes it.
    Places that are left, or that are held by less weight, go to those that want several members.
    The `needed` candidates get a place whatever their weight, as long as they are the minority.
    """
    chosen: list[int] = []
    total = np.full(truths.shape[1], SLIP)
    for _ in range(min(most, len(truths))):
        gains = np.array([np.log(total + truth) @ row_weights for truth in truths])
        loss = row_weights.sum() * np.log(len(chosen) + 1) - gains.max()
        gains -= _PRICE * work * loss
        gains[chosen] = -np.inf
        chosen.append(int(np.argmax(gains > gains.max() - 1e-6)))
        total += truths[chosen[-1]] + SLIP
    shares = member_weights(truths[chosen], row_weights)
    # Each further member of a candidate makes a smaller claim, as in the allocation of seats.
    claims = [
        (round(share / (1 + earlier), 6), i)
        for i, share in zip(chosen, shares, strict=True)
        for earlier in range(wanted[i])
    ]
    claims = sorted(claims, reverse=True)[:most]
    places = [i for claim, i in claims if claim >= min(_LEAST_WEIGHT, claims[0][0])]
    for i in needed[: (most - 1) // 2]:
        if i not in places:
            spare = [at for at, own in enumerate(places) if own not in needed or own in places[:at]]
            places = [
                own for at, own in enumerate(places) if len(places) < most or at != spare[-1]
            ] + [i]
    members, weights = np.bincount(places, minlength=len(truths)), np.zeros(len(truths))
    weights[members > 0] = member_weights(truths[members > 0], row_weights)
    return weights, np.maximum(members, 1)
