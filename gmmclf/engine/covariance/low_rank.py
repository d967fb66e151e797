"""Covariances that are a diagonal plus a few factors, scored by Woodbury's identity.

In units of the noise a covariance is I + W W' for (d, r) factors W, and its inverse is I - G G'.
So a row costs d r, and no d x d matrix is formed. A row with a few missing cells also factorises
their block of that inverse. With many, its present cells are taken one at a time, at r r each.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from gmmclf.engine.covariance.base import Covariance
from gmmclf.engine.covariance.full import FullCovariance
from gmmclf.engine.kernels.factors import FARTHEST, filter_cells, find_chains
from gmmclf.engine.matrices import diagonals
from gmmclf.engine.rows import KERNEL_LAYOUT

# Rows are scored in pieces whose arrays have about this many entries.
_PIECE_ENTRIES = 1_000_000
# Whatever the rank, a block of this many missing cells is cheaper than a walk over all the others.
_SMALL_BLOCK = 48
# So many rows that miss the same cells, or that extend one another, are cheaper taken together.
_MANY_ROWS = 32


class _Factors(NamedTuple):
    """In units of the noise. B is 1 if the components share their noise, or S."""

    common: np.ndarray  # (B, d, r0)
    own: np.ndarray  # (S, d, r1)

    def at(self, cells: np.ndarray) -> "_Factors":
        return _Factors(self.common[:, cells], self.own[:, cells])

    def products(self) -> np.ndarray:
        return self.own @ self.own.mT + self.common @ self.common.mT

    def joined(self) -> np.ndarray:
        common = np.broadcast_to(self.common, (len(self.own), *self.common.shape[1:]))
        return np.concatenate([common, self.own], axis=-1)


@dataclass(frozen=True, eq=False)
class LowRankCovariance(Covariance):
    """Covariance s is scales[s] * (diag(noise[s]) + F F') + L[s] L[s]', with common loadings F."""

    noise: np.ndarray  # (S, d), or (1, d) for all; positive
    common: np.ndarray  # (d, r0), which is F
    scales: np.ndarray  # (S,)
    loadings: np.ndarray  # (S, d, r1), which is L

    @staticmethod
    def of(noise: np.ndarray, loadings: np.ndarray) -> "LowRankCovariance":
        """With no common factors."""
        common = np.empty((noise.shape[1], 0))
        return LowRankCovariance(noise, common, np.ones(len(loadings)), loadings)

    @property
    def rank(self) -> int:
        return self.common.shape[1] + self.loadings.shape[2]

    @property
    def variances(self) -> np.ndarray:
        shared = self.noise + _squared_lengths(self.common)
        return self.scales[:, None] * shared + _squared_lengths(self.loadings)

    @property
    def matrices(self) -> np.ndarray:  # type: ignore[override]
        return self.marginal(np.arange(self.noise.shape[1]))

    @cached_property
    def precision_cholesky(self) -> np.ndarray:
        return FullCovariance(self.matrices).precision_cholesky

    @cached_property
    def precisions(self) -> np.ndarray:
        units = np.sqrt(self.noise * self.scales[:, None])
        precisions = np.eye(units.shape[1]) - self._inverse[0].products()
        return precisions / units[:, :, None] / units[:, None, :]

    def marginal(self, columns: np.ndarray) -> np.ndarray:
        common, own = self.common[columns], self.loadings[:, columns]
        matrices = own @ own.mT + self.scales[:, None, None] * (common @ common.T)
        diagonals(matrices)[:] += self.scales[:, None] * self.noise[:, columns]
        return matrices

    def draw(self, component: int, count: int, generator: np.random.Generator) -> np.ndarray:
        s = min(component, len(self.scales) - 1)
        noise, common, own = self.noise[s % len(self.noise)], self.common, self.loadings[s]
        shared = generator.standard_normal((count, len(noise))) * np.sqrt(noise)
        shared += generator.standard_normal((count, common.shape[1])) @ common.T
        own_part = generator.standard_normal((count, own.shape[1])) @ own.T
        return np.sqrt(self.scales[s]) * shared + own_part

    def distances(self, means: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(K, n) squared Mahalanobis lengths and log determinants, over the present cells."""
        lengths, log_determinants = np.empty((2, len(means), len(numbers)))
        for index, answers in self._unscaled_distances(means, numbers):
            lengths[:, index], log_determinants[:, index] = answers
        noise = self.noise * self.scales[:, None]
        log_determinants += np.log(noise) @ ~np.isnan(numbers).T
        return np.maximum(lengths, 0) / self.scales[:, None], log_determinants

    def conditionals(self, means: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(K, n, d) means and variances of the missing cells under each component; 0 elsewhere."""
        shifts, variances = np.zeros((2, len(means), *numbers.shape))
        missing = np.isnan(numbers)
        counts = missing.sum(axis=1)
        in_blocks = counts <= self.rank
        for count in np.unique(counts[in_blocks & (counts > 0)]):
            for index in self._pieces(np.flatnonzero(counts == count), len(means), count):
                rows, centres = self._standardised(means, numbers[index])
                cells = _positions(missing[index])
                _, blocks, pulls = self._as_if_complete(rows, centres, cells)
                factors = _inverse_factors(blocks)[0]
                spreads = factors.mT @ factors
                at = np.s_[:, index[:, None], cells]
                shifts[at] = -centres[:, cells] - (spreads @ pulls[..., None])[..., 0]
                variances[at] = np.einsum("...ii->...i", spreads)
        for index in _alike(missing, ~in_blocks):
            gaps = missing[index[0]]
            rows, centres = self._standardised(means, numbers[index])
            seen, unseen = (self._factors.at(cells).joined() for cells in (~gaps, gaps))
            slopes = np.linalg.solve(np.eye(self.rank) + seen.mT @ seen, unseen.mT)
            at = np.s_[:, index[:, None], np.flatnonzero(gaps)]
            shifts[at] = (rows - centres[:, None])[..., ~gaps] @ seen @ slopes
            variances[at] = 1 + np.einsum("smr,srm->sm", unseen, slopes)[:, None]
        noise = self.noise[:, None]
        filled = (means[:, None] + shifts * np.sqrt(noise)) * missing
        return filled, variances * noise * self.scales[:, None, None]

    @cached_property
    def _factors(self) -> _Factors:
        """W, for the covariances over their scales."""
        units = np.sqrt(self.noise)[:, :, None]
        own = self.loadings / (units * np.sqrt(self.scales)[:, None, None])
        return _Factors(self.common / units, own)

    @cached_property
    def _inverse(self) -> tuple[_Factors, np.ndarray]:
        """G, and the (S,) log determinants of I + W W'. The common factors are eliminated first."""
        common, own = self._factors
        common, common_part = _eliminated(common, common)
        own, own_part = _eliminated(own, own - common @ (common.mT @ own))
        return _Factors(common, own), common_part + own_part

    def _unscaled_distances(
        self, means: np.ndarray, numbers: np.ndarray
    ) -> Iterator[tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]]:
        """Some rows' indexes with their answers under I + W W', each by the cheapest way."""
        present, d = ~np.isnan(numbers), numbers.shape[1]
        counts = present.sum(axis=1)
        waiting = counts < d
        for index in self._pieces(np.flatnonzero(~waiting), len(means), 0):
            yield index, self._by_missing_block(means, numbers[index])
        if not waiting.any():
            return
        for alike in _alike(present, waiting):
            if len(alike) >= _MANY_ROWS:
                waiting[alike], kept = False, present[alike[0]]
                marginal = LowRankCovariance(
                    self.noise[:, kept], self.common[kept], self.scales, self.loadings[:, kept]
                )
                for index in marginal._pieces(alike, len(means), 0):
                    yield index, marginal._by_missing_block(means[:, kept], numbers[index][:, kept])
        chains = find_chains(numbers, counts)
        in_blocks = d - counts <= np.minimum(counts, max(self.rank, _SMALL_BLOCK))
        in_blocks &= waiting & (np.bincount(chains)[chains] < _MANY_ROWS)
        for count in np.unique(counts[in_blocks]):
            own = np.flatnonzero(in_blocks & (counts == count))
            for index in self._pieces(own, len(means), d - count):
                yield index, self._by_missing_block(means, numbers[index])
        if len(index := np.flatnonzero(waiting & ~in_blocks)):
            index = index[np.argsort(chains[index], kind="stable")]
            yield index, self._cell_by_cell(means, numbers[index], chains[index])

    def _pieces(self, index: np.ndarray, components: int, block: int) -> list[np.ndarray]:
        entries = components * (block + 1) * (block + self.loadings.shape[2]) + self.noise.size
        entries += (components + block * len(self.noise)) * self.rank
        size = max(_PIECE_ENTRIES // max(entries, 1), 4)
        return [index[start : start + size] for start in range(0, len(index), size)]

    def _standardised(
        self, means: np.ndarray, numbers: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """(B, n, d) rows, zero where missing, and (K, d) means, in units of the noise."""
        origin, units = means.mean(axis=0), np.sqrt(self.noise)
        with np.errstate(over="ignore"):
            rows = (numbers - origin) / units[:, None]
        rows[:, np.isnan(numbers)] = 0
        return np.clip(rows, -FARTHEST, FARTHEST, out=rows), (means - origin) / units

    def _cell_by_cell(
        self, means: np.ndarray, numbers: np.ndarray, chains: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        common, own = self._factors
        units, parts = np.sqrt(self.noise), []
        for s, sharing in enumerate(np.split(means, len(own))):
            b = s % len(units)
            arrays = (sharing, units[b], np.hstack([common[b], own[s]]))
            laid_out = (np.require(array, np.float64, KERNEL_LAYOUT) for array in arrays)
            parts.append(filter_cells(numbers, chains, *laid_out))
        lengths, log_determinants = map(np.vstack, zip(*parts, strict=True))
        return lengths, log_determinants

    def _by_missing_block(
        self, means: np.ndarray, numbers: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The present cells' distance is the least that any values of the missing cells give."""
        cells = _positions(np.isnan(numbers))
        lengths, blocks, pulls = self._as_if_complete(*self._standardised(means, numbers), cells)
        factors, log_determinants = _inverse_factors(blocks)
        saved = _squared_lengths((factors @ pulls[..., None])[..., 0])
        return lengths - saved, self._inverse[1][:, None] + log_determinants

    def _as_if_complete(
        self, rows: np.ndarray, centres: np.ndarray, cells: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(K, n) squared lengths with zeros in the (n, m) missing cells; those cells' blocks of
        the precision, (S, n, m, m); and half the lengths' gradients in them, (K, n, m)."""
        inverse = self._inverse[0]
        by_noise = zip(np.split(centres, len(rows)), rows, strict=True)
        lengths = np.vstack([cdist(*pair, "sqeuclidean") for pair in by_noise])
        pulls, at_cells = -centres[:, cells], inverse.at(cells)
        for factors, of_cells in zip(inverse, at_cells, strict=True):
            scores = rows @ factors - centres[:, None] @ factors
            lengths -= _squared_lengths(scores)
            pulls -= (of_cells @ scores[..., None])[..., 0]
        return lengths, np.eye(cells.shape[1]) - at_cells.products(), pulls


def _squared_lengths(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...r,...r->...", vectors, vectors)


def _eliminated(factors: np.ndarray, solved: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Given W and P W: G with (P^-1 + W W')^-1 = P - G G', and the gain in log determinant."""
    inner, log_determinants = _inverse_factors(np.eye(factors.shape[2]) + factors.mT @ solved)
    return solved @ inner.mT, log_determinants


def _inverse_factors(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Inverse Cholesky factors and log determinants, for any number of leading axes."""
    *leading, size, _ = matrices.shape
    factors = FullCovariance(matrices.reshape(math.prod(leading), size, size)).precision_cholesky
    log_determinants = -2 * np.log(diagonals(factors)).sum(axis=1)
    return factors.reshape(matrices.shape), log_determinants.reshape(leading)


def _positions(mask: np.ndarray) -> np.ndarray:
    """(n, m) the columns of a mask that has m in each row."""
    return np.nonzero(mask)[1].reshape(len(mask), -1)


def _alike(masks: np.ndarray, among: np.ndarray) -> Iterator[np.ndarray]:
    """The indexes of each set of equal rows, `among` some."""
    groups: dict[bytes, list[int]] = {}
    for i, key in zip(np.flatnonzero(among), np.packbits(masks[among], axis=1), strict=True):
        groups.setdefault(key.tobytes(), []).append(i)
    return map(np.array, groups.values())
