"""Typicality: how a row's density compares with those of held-out rows of known classes.

A row's *surprise* under a class is how far its log-density falls short of the best that a row with
the same cells could do. That removes the units, the warp and most of the effect of missing cells.
Surprises are put on each class's own scale, so that a rare or diffuse class is not rejected
wholesale, and a row is judged by the class that it surprises least, unless one is named.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from gmmclf.encoding.schema import Schema
from gmmclf.engine.passes import log_densities, peak_log_densities
from gmmclf.engine.predictive import GaussianPredictive, log_density
from gmmclf.model.coalitions import Coalitions
from gmmclf.model.density import Density
from gmmclf.scoring.checks import POSITIVE, require, require_numbers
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

    @staticmethod
    def joined(parts: Iterable["Surprises"]) -> "Surprises":
        arrays = (vars(part).values() for part in parts)
        return Surprises(*map(np.concatenate, zip(*arrays, strict=True)))


@dataclass(frozen=True, eq=False)
class Peers:
    """The held-out rows among which a new row is ranked."""

    reference: np.ndarray  # (n,) their surprises, ascending
    observed: np.ndarray  # (n,)
    weights: np.ndarray  # (n,) with mean 1

    @staticmethod
    def of(values: np.ndarray, observed: np.ndarray, weights: np.ndarray) -> "Peers":
        order = np.argsort(values)
        weights = weights * len(order) / max(weights.sum(), 1e-300)
        return Peers(values[order], observed[order], weights[order])

    def ranked(self, values: np.ndarray, observed: np.ndarray) -> np.ndarray:
        """Return the share of peers with about as many cells that are at least as surprising."""
        p = np.ones(len(values))
        for count in np.unique(observed[observed > 0]):
            gaps = np.abs(self.observed - count)
            peers = gaps <= np.sort(gaps)[: min(_FEWEST_PEERS, len(gaps) // 2 + 1)].max(initial=0)
            beyond = np.append(np.cumsum(self.weights[peers][::-1])[::-1], 0)
            own = observed == count
            ranks = np.searchsorted(self.reference[peers], values[own] - 1e-9)
            p[own] = (beyond[ranks] + 1) / (beyond[0] + 1)
        return p

    def check_peers(self) -> None:
        peers = len(self.reference)
        require_numbers("typicality's reference", self.reference, (peers,))
        require_numbers("typicality's weights", [self.weights, self.observed], (2, peers), low=0)


@dataclass(frozen=True, eq=False)
class ClassPeers(Peers):
    """One class's own rows."""

    density: Density | None = None  # one that describes this class better than the model's does


@dataclass(frozen=True, eq=False)
class Typicality:
    centres: np.ndarray  # (C,)
    scales: np.ndarray  # (C,)
    reference: np.ndarray  # as in `Peers`, of each held-out row's least scaled surprise
    observed: np.ndarray
    weights: np.ndarray
    # None for a class with no held-out row. Formats 1 and 2 have no entry at all.
    by_class: tuple[ClassPeers | None, ...] = ()

    def p_values(
        self, density: Density, rows: Rows, level_columns: np.ndarray, of_class: int | None = None
    ) -> np.ndarray:
        surprises, observed = _surprises(self._density(density, of_class), rows, level_columns)
        if of_class is not None and self.by_class and (peers := self.by_class[of_class]):
            return peers.ranked(surprises[:, of_class], observed)
        scaled = (surprises - self.centres) / self.scales
        return self._all.ranked(
            scaled.min(axis=1) if of_class is None else scaled[:, of_class], observed
        )

    def contributions(
        self, density: Density, schema: Schema, rows: Rows, of_class: int | None, threads: int
    ) -> np.ndarray:
        """Share each row's deviance among the (n, columns) of the schema, by Shapley values."""
        density, columns = self._density(density, of_class), schema.level_columns
        scaled = (_surprises(density, rows, columns)[0] - self.centres) / self.scales
        classes = scaled.argmin(axis=1) if of_class is None else np.full(len(rows), of_class)
        shares = np.empty((len(rows), len(schema.columns)))
        for label in np.unique(classes):
            own = np.flatnonzero(classes == label)
            encoded = density.encoder(rows[own])
            shares[own] = _shared_deviances(density.of_class(label), schema, encoded, threads)
        return shares

    @property
    def _all(self) -> Peers:
        return Peers(self.reference, self.observed, self.weights)

    def _density(self, usual: Density, of_class: int | None) -> Density:
        peers = None if of_class is None or not self.by_class else self.by_class[of_class]
        return peers.density if peers and peers.density else usual

    def check(self, schema: Schema, classes: int) -> None:
        require_numbers("typicality's centres", self.centres, (classes,))
        require_numbers("typicality's scales", self.scales, (classes,), low=POSITIVE)
        require(len(self.by_class) in (0, classes), "typicality's classes")
        for peers in filter(None, (self._all, *self.by_class)):
            peers.check_peers()
        for density in {peers.density for peers in self.by_class if peers}:
            if density:
                density.check(len(schema.numeric), schema.level_starts, classes)


def _deviances(density: Density, rows: Rows, level_columns: np.ndarray) -> np.ndarray:
    """Return twice the (C, n) shortfalls in log-density: for one Gaussian, Hotelling's T²."""
    groups = density.groups
    scored = density.mixture, density.encoder(rows), groups.starts
    actual = groups.class_log_densities(log_densities(*scored)[0])
    peak = groups.class_log_densities(peak_log_densities(*scored, level_columns))
    return 2 * np.maximum(np.where(np.isfinite(peak), peak, 0) - actual, 0)


def _shared_deviances(
    mixture: GaussianPredictive, schema: Schema, rows: Rows, threads: int
) -> np.ndarray:
    """Return the (n, columns) Shapley values of rows' deviances under one class's mixture.

    Shapley values add, and a row's peak depends only on its blanks. So the peaks' shares are found
    once for each pattern of blanks.
    """
    starts, (firsts, patterns) = np.array([0, len(mixture.weights)]), rows.patterns

    def actual(copies: Rows, at: np.ndarray) -> np.ndarray:
        return log_density(mixture, copies)

    def peak(copies: Rows, at: np.ndarray) -> np.ndarray:
        return peak_log_densities(mixture, copies, starts, schema.level_columns)[0]

    peaks = Coalitions(schema, rows[firsts], peak, threads).shapley_values()
    return 2 * (peaks[patterns] - Coalitions(schema, rows, actual, threads).shapley_values())


def _surprises(
    density: Density, rows: Rows, level_columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (n, C) surprises, and (n,) counts of the cells present."""
    observed = rows.numbers.shape[1] - rows.missing_counts + (rows.levels >= 0).sum(axis=1)
    return np.log1p(_deviances(density, rows, level_columns) / np.maximum(observed, 1)).T, observed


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
    changed = hidden.missing_counts > copies.missing_counts
    changed |= (levels != copies.levels).any(axis=1)
    rows = Rows.joined([rows, hidden[changed]])
    return Surprises(*_surprises(density, rows, level_columns), rows.labels, rows.weights)


def fit_typicality(held: Surprises) -> Typicality:
    values, observed, labels, weights = (it[held.observed > 0] for it in vars(held).values())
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
    every = Peers.of(((values - centres) / scales).min(axis=1), observed, weights)
    by_class = tuple(
        ClassPeers(**vars(Peers.of(own[its], observed[its], weights[its]))) if its.any() else None
        for its in labels == np.arange(len(centres))[:, None]
    )
    return Typicality(centres, scales, **vars(every), by_class=by_class)
