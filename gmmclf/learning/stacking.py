"""Choosing the members, and their weights."""

import numpy as np

from gmmclf.engine.kernels.tempering import SLIP
from gmmclf.learning.search import Search

# A member with less weight costs time and changes little.
_LEAST_WEIGHT = 0.02


def stack(search: Search) -> np.ndarray:
    """A weight for each of the search's trials, which is 0 for those that are not kept."""
    configuration, trials = search.configuration, search.trials
    held_out, weights = search.validator.all_held_out, np.zeros(len(trials))
    if configuration.selection != "cv":
        weights[np.argmin([getattr(trial, configuration.selection) for trial in trials])] = 1
    elif len(held_out):
        truths = np.array([trial.truths for trial in trials])
        row_weights = search.validator.data.rows.weights[held_out]
        weights = choose_members(truths, row_weights, configuration.max_members)
    else:
        # With one label a class, take the first and most cautious model, with the heaviest tails.
        # Nothing can show whether unlabelled rows help, so a fit without them keeps a share.
        learners = [trial.candidate.learner for trial in trials]
        for uses_unlabelled, share in ((True, 3.0), (False, 1.0)):
            own = [
                i for i, it in enumerate(learners) if it.recipe.uses_unlabelled == uses_unlabelled
            ]
            if own and np.count_nonzero(weights) < configuration.max_members:
                weights[min(own, key=lambda i: learners[i].settings["tail_df"])] = share
    return weights / weights.sum()


def choose_members(truths: np.ndarray, row_weights: np.ndarray, most: int) -> np.ndarray:
    """A weight for each candidate, from its (candidates, n) probabilities of the true class.

    Candidates join one at a time, each the one that most helps an even average. None joins twice:
    on a small table the best score is partly luck, and averaging different candidates dilutes it.
    """
    chosen: list[int] = []
    total = np.full(truths.shape[1], SLIP)
    for _ in range(min(most, len(truths))):
        gains = np.array([np.log(total + truth) @ row_weights for truth in truths])
        gains[chosen] = -np.inf
        chosen.append(int(np.argmax(gains > gains.max() - 1e-6)))
        total += truths[chosen[-1]] + SLIP
    shares = member_weights(truths[chosen], row_weights)
    kept = np.array(chosen)[shares >= min(_LEAST_WEIGHT, shares.max())]
    weights = np.zeros(len(truths))
    weights[kept] = member_weights(truths[kept], row_weights)
    return weights


def member_weights(truths: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """The likeliest weights by EM, with one pseudo-observation for each member."""
    truths = truths + SLIP
    weights = np.full(len(truths), 1 / len(truths))
    for _ in range(50):
        weights = weights * (truths @ (row_weights / (weights @ truths))) + 1
        weights /= weights.sum()
    return weights
