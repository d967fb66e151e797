"""The EM loop. It sees rows only through the function that summarises them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from gmmclf.engine.matrices import diagonals
from gmmclf.engine.maximize import Prior, maximize, without_starved
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.passes import label_log_priors
from gmmclf.engine.statistics import Stats

# `passes.summarize` with its rows bound, wherever they are.
Summarize = Callable[[Mixture, np.ndarray], Stats]

# A run that is still climbing after this many steps is on a slow ridge, and starts to leap.
_PLAIN_STEPS = 25
# Once it leaps, its gains are too uneven to project, and are summed over this many steps.
_LEAPING_WINDOW = 12
# A variance below this share of the pooled one is none: the rows lie exactly in a plane.
_FLAT = 1e-10
# Below this share it is none if it is under the floor too, as for copies of a row and two more.
_NEARLY_FLAT = 1e-6


@dataclass(frozen=True, eq=False)
class Run:
    mixture: Mixture
    stats: Stats  # what `mixture` was estimated from
    history: np.ndarray  # the objective before each M step
    converged: bool


def expect(summarize: Summarize, mixture: Mixture, prior: Prior) -> tuple[Stats, float]:
    """Return the E step's statistics, and the objective."""
    stats = summarize(mixture, label_log_priors(mixture, prior.blind) - prior.jitter_cost(mixture))
    return stats, prior.objective(mixture, stats)


def run_em(summarize: Summarize, mixture: Mixture, prior: Prior, max_iter: int, tol: float) -> Run:
    """Run EM to convergence or, with `tol=0`, for exactly `max_iter` plain steps."""
    history: list[float] = []
    trail: list[Stats] = []
    reach = 4.0
    while True:
        objective = -np.inf
        if tol and len(history) >= _PLAIN_STEPS and len(trail) == 3:
            if leap := _extrapolate(trail, reach):
                # A leap may land on an impossible covariance, whose objective then refuses it.
                with np.errstate(all="ignore"):
                    landing = maximize(leap, prior, mixture)
                    stats, objective = expect(summarize, landing, prior)
                # An M step without a closed form must start from where its statistics were taken.
                mixture = landing if objective >= history[-1] else mixture
            reach = reach * 2 if objective >= history[-1] else max(reach / 4, 2)
            trail = []
        if not history or not objective >= history[-1]:
            stats, objective = expect(summarize, mixture, prior)
        history.append(objective)
        stats = without_starved(stats)
        trail = [*(s for s in trail[-2:] if len(s.mass) == len(stats.mass)), stats]
        mixture = maximize(stats, prior, mixture)
        converged = has_converged(history, tol)
        if converged or len(history) >= max_iter:
            return Run(mixture, stats, np.array(history), converged)


def _extrapolate(trail: list[Stats], reach: float) -> Stats | None:
    """Find where three successive steps are heading, by SQUAREM (Varadhan and Roland, 2008)."""
    latest = trail[-1]
    spreads = np.sqrt(np.maximum(diagonals(latest.scatter).sum(axis=0), 1e-300) / latest.mass.sum())
    a, b, c = (stats.about(latest.centres) for stats in trail)
    points = np.array([np.append(s.first / spreads, [s.mass]) for s in (a, b, c)])
    speed, bend = np.linalg.norm(points[1] - points[0]), np.linalg.norm(np.diff(points, 2, axis=0))
    step = min(float(speed / (bend + 1e-300)), reach)
    leap = a * (1 - step) ** 2 + b * (2 * step * (1 - step)) + c * step**2
    sound = leap.mass.min() > 0 and min(leap.class_mass.min(), leap.level_mass.min(initial=0)) >= 0
    return leap if sound and step > 1 else None


def has_converged(history: list[float], tol: float) -> bool:
    """Tell whether all that is left to gain, and not merely the last step's gain, is under `tol`.

    EM's gains shrink geometrically, and on a plateau they shrink so slowly that small ones add up.
    """
    if len(history) < 2 or tol == 0:
        return False
    gain = history[-1] - history[-2]
    if gain < min(tol, 1e-12):
        return True
    if len(history) > _PLAIN_STEPS:
        recent = history[max(len(history) - _LEAPING_WINDOW, _PLAIN_STEPS - 1) :]
        return len(recent) == _LEAPING_WINDOW and recent[-1] - recent[0] < tol
    if len(history) < 4:
        return False
    gains = np.diff(history[-4:])
    rate = max(gains[1:] / np.maximum(gains[:-1], 1e-300))
    return bool(gain < tol * (1 - rate))


def best_run(runs: Iterable[Run], summarize: Summarize, prior: Prior) -> Run:
    """Return the run whose final parameters score best, among those that have collapsed least.

    A component on tied or too few rows is as likely as the floor lets it be, which means nothing.
    """
    best, *others = runs
    if not others:
        return best

    def rank(run: Run) -> tuple[int, float]:
        return -flat_directions(run.stats, prior), expect(summarize, run.mixture, prior)[1]

    highest = rank(best)
    for run in others:
        # The first of any that differ only by rounding, which changes with the units.
        if (own := rank(run)) > (highest[0], highest[1] + 1e-9):
            best, highest = run, own
    return best


def flat_directions(stats: Stats, prior: Prior) -> int:
    """Return the most directions in which one component has no spread of its own."""
    if prior.covariance.pseudo_observations:
        return 0
    covariances = prior.model.constrain(prior.model.scatter(stats), stats.mass).matrices
    own, floor = np.abs(diagonals(covariances)), prior.covariance.floor
    # Without the cap, one far and wide component would make all the others look flat.
    pooled = np.minimum(own.mean(axis=0), np.where(floor, floor / _NEARLY_FLAT, np.inf))
    units = np.sqrt(np.maximum(own, pooled) + floor + 1e-300)
    if covariances.ndim == 2:
        variances = covariances / units**2
    else:
        variances = np.linalg.eigvalsh(covariances / (units[:, None] * units[..., None]))
    least = np.clip((floor / units**2).min(initial=1), _FLAT, _NEARLY_FLAT)
    return int((variances < least).sum(axis=1).max())
