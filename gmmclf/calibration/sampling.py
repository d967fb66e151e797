"""How much independent evidence a set of rows holds, given their weights and groups."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from gmmclf.weights import effective_count


@dataclass(frozen=True)
class DesignEffect:
    """How many times the likeness of a group's rows multiplies a variance.

    Few groups give a rough ``estimate``, with few degrees of ``freedom``. The truth lies between
    1, for independent rows, and ``most``, where each group is worth a single row.
    """

    estimate: float = 1.0
    freedom: float = np.inf
    most: float = 1.0

    def at_level(self, level: float) -> float:
        """Return the effect to use in a normal interval, widened as Student's t would widen it."""
        widening = stdtrit(self.freedom, (1 + level) / 2) / ndtri((1 + level) / 2)
        return float(np.clip(max(self.estimate, 1) * widening**2, 1, self.most))

    def draw(self, rng: np.random.Generator, size: int) -> np.ndarray:
        """Draw plausible true effects, so that a simulation carries the estimate's doubt."""
        doubt = self.freedom / rng.chisquare(self.freedom, size).clip(1e-100)
        return np.clip(self.estimate * doubt, 1, self.most)


def design_effect(
    p: np.ndarray, happened: np.ndarray, weight: np.ndarray, groups: np.ndarray | None
) -> DesignEffect:
    """Compare how far the groups' residuals spread with how far independent rows would.

    A bias that all groups share is the fault under test and no noise, so residuals are taken
    from a line fitted to ``happened`` against ``p``. The fit absorbs a share of each group's
    noise, its leverage, which is given back as in Bell and McCaffrey's (2002) standard errors.
    """
    if groups is None:
        return DesignEffect()
    group = np.unique(groups, return_inverse=True)[1]
    share = weight / weight.sum()
    sizes = np.bincount(group, share)
    most = max(1.0, effective_count(weight) / effective_count(sizes))

    residual, leverage = happened - share @ happened, sizes
    centred = p - share @ p
    if (variance := share @ centred**2) > 1e-20:
        residual = residual - centred * (share @ (centred * residual)) / variance
        leverage = leverage + np.bincount(group, share * centred) ** 2 / (sizes * variance)
    freedom = float((1 - leverage) @ sizes * effective_count(sizes))
    independent = np.sum((share * residual) ** 2)
    if freedom < 0.5 or independent < 1e-24:
        # Nothing is left to measure the likeness with, so assume the most.
        return DesignEffect(most, 1e9, most)
    between = np.sum(np.bincount(group, share * residual) ** 2 / (1 - leverage).clip(0.01))
    return DesignEffect(float(between / independent), max(freedom, 1.0), most)


def hit_weight_factor(happened: np.ndarray, weight: np.ndarray, cell: np.ndarray) -> float:
    """Return how many times a hit outweighs a miss in the same cell; 1 unless that is clear.

    It is not 1 where one class was undersampled and its weights make up for that.
    """
    rows = np.bincount(cell)
    outcome, log_weight = (
        values - (np.bincount(cell, values) / rows)[cell] for values in (happened, np.log(weight))
    )
    variation, covariation = outcome @ outcome, outcome @ log_weight
    if variation == 0:
        return 1.0
    slope = covariation / variation
    noise = (log_weight @ log_weight - slope * covariation) / max(len(cell) - len(rows) - 1, 1)
    is_three_errors_from_zero = slope**2 * variation > 9 * noise
    return float(np.exp(slope)) if is_three_errors_from_zero else 1.0


def rows_by_value(codes: np.ndarray) -> list[np.ndarray]:
    """Return the positions of each of the whole numbers from 0 to the largest in ``codes``."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
