"""Typicality: how a row's density compares with those of held-out rows of known classes.

A row's *surprise* under a class is how far its log-density falls short of the best that a row with
the same cells could do. That removes the units, the warp and most of the effect of missing cells.
Surprises are put on each class's own scale, so that a rare or diffuse class is not rejected
wholesale, and a row is judged by the class that it surprises least.
"""

from dataclasses import dataclass, replace

import numpy as np

from gmmclf.engine.maximize import over_column
from gmmclf.engine.passes import log_densities
from gmmclf.model.density import Density
from gmmclf.scoring.checks import POSITIVE, require_numbers
from gmmclf.scoring.rows import Rows

# Held-out rows are also scored with cells hidden at random, as peers for incomplete rows.
_MOST_HIDDEN = 0.6
_MOST_HIDDEN_NUMBERS = 30  # a row costs the cube of this
_HIDDEN_SHARE = 0.4
_FEWEST_PEERS = 200


@dataclass(frozen=True, eq=False)
class Surprises:
    """Of held-out rows."""

    values: np.ndarray  # (n, C)
    observed: np.ndarray  # (n,) count of cells present
    labels: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class Typicality:
    centres: np.ndarray  # (C,)
    scales: np.ndarray  # (C,)
    reference: np.ndarray  # (n,) ascending: each held-out row's least scaled surprise
    observed: np.ndarray  # (n,)
    weights: np.ndarray  # (n,) with mean 1

    def p_values(self, density: Density, rows: Rows, level_columns: np.ndarray) -> np.ndarray:
        surprises, observed = _surprises(density, rows, level_columns)
        least = ((surprises - self.centres) / self.scales).min(axis=1)
        p = np.ones(len(least))
        for count in np.unique(observed[observed > 0]):
            gaps = np.abs(self.observed - count)
            peers = gaps <= np.sort(gaps)[: min(_FEWEST_PEERS, len(gaps) // 2 + 1)].max(initial=0)
            beyond = np.append(np.cumsum(self.weights[peers][::-1])[::-1], 0)
            own = observed == count
            ranks = np.searchsorted(self.reference[peers], least[own] - 1e-9)
            p[own] = (beyond[ranks] + 1) / (beyond[0] + 1)
        return p

    def check(self, classes: int) -> None:
        peers = len(self.reference)
        require_numbers("typicality's centres", self.centres, (classes,))
        require_numbers("typicality's scales", self.scales, (classes,), low=POSITIVE)
        require_numbers("typicality's reference", self.reference, (peers,))
        require_numbers("typicality's weights", [self.weights, self.observed], (2, peers), low=0)


def _surprises(
    density: Density, rows: Rows, level_columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (n, C) surprises, and (n,) counts of the cells present."""
    warped, mixture = density.encoder(rows), density.mixture
    groups = density.groups
    best = replace(
        mixture, level_shares=over_column(np.maximum, mixture.level_shares, level_columns)
    )
    actual = groups.class_log_densities(log_densities(mixture, warped, groups.starts)[0])
    peak = groups.class_log_densities(log_densities(best, warped, groups.starts, at_peak=True)[0])
    observed = rows.numbers.shape[1] - rows.missing_counts + (rows.levels >= 0).sum(axis=1)
    shortfall = np.where(np.isfinite(peak), peak, 0) - actual
    return np.log1p(2 * np.maximum(shortfall, 0) / np.maximum(observed, 1)).T, observed


def held_out_surprises(
    density: Density, rows: Rows, level_columns: np.ndarray, seed: int
) -> Surprises:
    generator = np.random.default_rng(seed)
    copies = rows[generator.random(len(rows)) < max(_HIDDEN_SHARE, 300 / len(rows))]
    most = min(_MOST_HIDDEN, _MOST_HIDDEN_NUMBERS / max(rows.numbers.shape[1], 1))
    rates = generator.random((len(copies), 1)) ** 1.5 * most
    numbers = np.where(generator.random(copies.numbers.shape) < rates, np.nan, copies.numbers)
    levels = np.where(generator.random(copies.levels.shape) < rates, -1, copies.levels)
    hidden = replace(copies, numbers=numbers, levels=levels)
    changed = (hidden.missing_counts > copies.missing_counts) | (levels != copies.levels).any(
        axis=1
    )
    rows = Rows.joined([rows, hidden[changed]])
    return Surprises(*_surprises(density, rows, level_columns), rows.labels, rows.weights)


def fit_typicality(parts: list[Surprises]) -> Typicality:
    informative = np.concatenate([part.observed for part in parts]) > 0
    values, observed, labels, weights = (
        np.concatenate([getattr(part, name) for part in parts])[informative]
        for name in ("values", "observed", "labels", "weights")
    )
    own = values[np.arange(len(labels)), labels]
    middle, high = np.quantile(own, [0.5, 0.9]) if len(own) else (0.0, 1.0)
    centres = np.full(values.shape[1], middle)
    scales = np.full(values.shape[1], high - middle + 0.01)
    for label in np.unique(labels):
        n = np.count_nonzero(labels == label)
        middle, high = np.quantile(own[labels == label], [0.5, 0.9])
        # A small class's own figures are noisy, its spread more so than its middle.
        centres[label] += (middle - centres[label]) * n / (n + 1)
        scales[label] += (high - middle + 0.01 - scales[label]) * n / (n + 20)
    least = ((values - centres) / scales).min(axis=1)
    order = np.argsort(least)
    return Typicality(
        centres,
        scales,
        least[order],
        observed[order],
        weights[order] * len(order) / max(weights.sum(), 1e-300),
    )
