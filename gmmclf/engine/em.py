"""The EM loop. It sees rows only through the function that summarises them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from gmmclf.engine.maximize import Prior, maximize, without_starved
from gmmclf.engine.mixture import Mixture, Stats
from gmmclf.engine.passes import label_log_priors

# `passes.summarize` with its rows bound, wherever they are.
Summarize = Callable[[Mixture, np.ndarray], Stats]


@dataclass(frozen=True, eq=False)
class Run:
    mixture: Mixture
    stats: Stats  # what `mixture` was estimated from
    history: np.ndarray  # the objective before each M step
    converged: bool


def expect(summarize: Summarize, mixture: Mixture, prior: Prior) -> Stats:
    return summarize(mixture, label_log_priors(mixture, prior.blind) - prior.jitter_cost(mixture))


def run_em(summarize: Summarize, mixture: Mixture, prior: Prior, max_iter: int, tol: float) -> Run:
    history: list[float] = []
    while True:
        stats = expect(summarize, mixture, prior)
        history.append(prior.objective(mixture, stats))
        stats = without_starved(stats)
        mixture = maximize(stats, prior)
        converged = has_converged(history, tol)
        if converged or len(history) >= max_iter:
            return Run(mixture, stats, np.array(history), converged)


def best_run(runs: Iterable[Run], summarize: Summarize, prior: Prior) -> Run:
    """The run whose final parameters score best; the first of any that differ only by rounding."""
    best, *others = runs
    if not others:
        return best

    def final(run: Run) -> float:
        return prior.objective(run.mixture, expect(summarize, run.mixture, prior))

    highest = final(best)
    for run in others:
        if (objective := final(run)) > highest + 1e-9:
            best, highest = run, objective
    return best


def has_converged(history: list[float], tol: float) -> bool:
    """Whether all that is left to gain, and not merely the last step's gain, is under `tol`.

    EM's gains shrink geometrically, and on a plateau they shrink so slowly that small ones add up.
    """
    if len(history) < 2 or tol == 0:
        return False
    gain = history[-1] - history[-2]
    if gain < min(tol, 1e-12):
        return True
    if len(history) < 4:
        return False
    gains = np.diff(history[-4:])
    rate = max(gains[1:] / np.maximum(gains[:-1], 1e-300))
    return bool(gain < tol * (1 - rate))
