"""Scoring and imputing rows under low-rank covariances, with no d x d matrix.

With rank r, a complete row costs d r. A row with a few missing cells also factorises their block
of the precision, and one with a few present cells their block of the covariance. Otherwise the
present cells are taken one at a time, at r r each.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from gmmclf.engine.covariance.full import factorised
from gmmclf.engine.covariance.low_rank import Factors, LowRankCovariance
from gmmclf.engine.kernels.factors import FARTHEST, filter_cells, find_chains
from gmmclf.engine.matrices import squared_lengths
from gmmclf.scoring.rows import for_kernels

# Rows are scored in pieces whose arrays have about this many entries.
_PIECE_ENTRIES = 500_000
_FEWEST_PIECE_ROWS = 8
# As timed, a walk costs (rank + the overhead)^2 for each present cell, and a block of m cells this
# many times m^2.
_WALK_OVERHEAD = 12
_BLOCK_COST = 64
# So many rows that miss the same cells, or that extend one another, are cheaper taken together.
_MANY_ROWS = 32

# Squared lengths and log determinants under I + W W', each (K, n) or broadcast to that.
_Answers = tuple[np.ndarray, np.ndarray]


class LowRankGaussians:
    """K components, with all that does not depend on the rows worked out in units of the noise."""

    def __init__(self, means: np.ndarray, covariance: LowRankCovariance) -> None:
        # A clustering's means may lie so far apart that one origin for all would lose every digit.
        if len(covariance.scales) == 1 and not covariance.common.size:
            parts = covariance.noise * covariance.scales, covariance.loadings
            covariance = LowRankCovariance.of(*(it.repeat(len(means), 0) for it in parts))
        self._means, self._covariance = means, covariance
        self._units, self._log_noise = np.sqrt(covariance.noise), np.log(covariance.noise)
        shared, d = self._units.shape
        self._origins = means if shared > 1 else means.mean(axis=0, keepdims=True)
        self._centres = (means - self._origins) / self._units
        self._inverse, self._log_determinants = covariance.inverse()
        common, own = self._inverse
        # Under the common factors the square is multiplied out, so a row is projected only once.
        centres = self._centres.reshape(shared, len(means) // shared, d)
        self._pulled = centres - centres @ common @ common.mT
        self._centre_lengths = (self._pulled * centres).sum(axis=2, keepdims=True)
        self._stacked = own.mT.reshape(shared, len(own) // shared * own.shape[2], d)
        self._centre_scores = own.mT @ self._centres[:, :, None]

    def distances(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the present cells' (K, n) squared Mahalanobis lengths and log determinants."""
        lengths, log_determinants = np.empty((2, len(self._means), len(numbers)))
        present, scales = ~np.isnan(numbers), self._covariance.scales[:, None]
        counts = present.sum(axis=1)
        for index, answers in self._by_cheapest_way(numbers, present, counts):
            lengths[:, index], log_determinants[:, index] = answers
        log_determinants += self._log_noise @ present.T + np.log(scales) * counts
        return np.maximum(lengths, 0) / scales, log_determinants

    def conditionals(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each component's (K, n, d) means and variances of missing cells; 0 elsewhere."""
        shifts, variances = np.zeros((2, len(self._means), *numbers.shape))
        missing, rank = np.isnan(numbers), self._covariance.rank
        counts = missing.sum(axis=1)
        for count in np.unique(counts[(counts > 0) & (counts <= rank)]):
            for index in self._pieces(counts == count, count):
                cells, _, blocks, pulls = self._missing_blocks(numbers[index])
                factors, at = factorised(blocks)[0], np.s_[:, index[:, None], cells]
                moves = factors.mT @ (factors @ pulls[..., None])
                shifts[at] = -self._centres[:, cells] - moves[..., 0]
                variances[at] = squared_lengths(factors.mT)
        # A block larger than the rank costs more than finding the factors from the present cells.
        for index in _alike(missing, counts > rank):
            gaps = missing[index[0]]
            seen, unseen = (self._factors.at(cells).joined() for cells in (~gaps, gaps))
            inner = factorised(np.eye(rank) + seen.mT @ seen)[0]
            deviations = self._standardised(numbers[index]) - self._centres[:, None]
            at, white = np.s_[:, index[:, None], np.flatnonzero(gaps)], unseen @ inner.mT
            shifts[at] = deviations[..., ~gaps] @ seen @ inner.mT @ white.mT
            variances[at] = 1 + squared_lengths(white)[:, None]
        units, scales = self._units[:, None], self._covariance.scales[:, None, None]
        return (self._means[:, None] + shifts * units) * missing, variances * units**2 * scales

    @cached_property
    def _factors(self) -> Factors:
        return self._covariance.factors()

    def _by_cheapest_way(
        self, numbers: np.ndarray, present: np.ndarray, counts: np.ndarray
    ) -> Iterator[tuple[np.ndarray, _Answers]]:
        """Yield some rows' indexes with their answers, until every row has had one."""
        gaps = numbers.shape[1] - counts
        for index in self._pieces(gaps == 0):
            yield index, self._complete(numbers[index])
        if not (waiting := gaps > 0).any():
            return
        for index in _alike(present, waiting):
            if len(index) >= _MANY_ROWS:
                waiting[index], kept = False, present[index[0]]
                marginal = LowRankGaussians(self._means[:, kept], self._covariance.of_columns(kept))
                for piece in self._pieces(np.ones(len(index), bool)):
                    yield index[piece], marginal._complete(numbers[np.ix_(index[piece], kept)])
        chains, rank = find_chains(numbers, counts), self._covariance.rank
        solved = np.minimum(gaps, counts)
        in_blocks = _BLOCK_COST * solved**2 <= counts * (rank + _WALK_OVERHEAD) ** 2
        in_blocks &= waiting & (solved > 0) & (np.bincount(chains)[chains] < _MANY_ROWS)
        for count in np.unique(counts[in_blocks]):
            gap = numbers.shape[1] - count
            way = self._by_present_block if gap > count else self._by_missing_block
            for index in self._pieces(in_blocks & (counts == count), min(gap, count)):
                yield index, way(numbers[index])
        if len(index := np.flatnonzero(waiting & ~in_blocks)):
            index = index[np.argsort(chains[index], kind="stable")]
            yield index, self._cell_by_cell(numbers[index], chains[index])

    def _pieces(self, chosen: np.ndarray, block: int = 0) -> list[np.ndarray]:
        """Split the chosen rows' indexes so finely that their arrays stay small."""
        index, (common, own) = np.flatnonzero(chosen), self._inverse
        scores = len(self._means) + own[:, :1].size + common[:, :1].size
        complete = self._units.size + scores
        entries = complete + block * (scores + len(own) * block)
        size = max(_PIECE_ENTRIES, _FEWEST_PIECE_ROWS * complete, entries) // entries
        return [index[start : start + size] for start in range(0, len(index), size)]

    def _standardised(self, numbers: np.ndarray) -> np.ndarray:
        """Return the (B, n, d) standardised cells, with zero where they are missing."""
        with np.errstate(over="ignore"):
            rows = numbers - self._origins[:, None]
            rows /= self._units[:, None]
        if not np.vdot(rows, rows) < FARTHEST**2:  # also if any cell is missing
            rows = np.clip(np.where(np.isnan(numbers), 0, rows), -FARTHEST, FARTHEST)
        return rows

    def _projected(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return (K, n) squared lengths, with zeros for missing cells; and the (B, n, r0) and
        (K, n, r1) coordinates along G."""
        rows, (common, own) = self._standardised(numbers), self._inverse
        common_scores = rows @ common
        own_scores = (self._stacked @ rows.mT).reshape(len(own), own.shape[2], len(numbers))
        own_scores = (own_scores - self._centre_scores).mT
        lengths = self._centre_lengths - 2 * (self._pulled @ rows.mT)
        lengths += (squared_lengths(rows) - squared_lengths(common_scores))[:, None]
        lengths = lengths.reshape(-1, len(numbers)) - squared_lengths(own_scores)
        return lengths, common_scores, own_scores

    def _complete(self, numbers: np.ndarray) -> _Answers:
        return self._projected(numbers)[0], self._log_determinants[:, None]

    def _missing_blocks(self, numbers: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return, for rows that each miss m cells: (n, m) which those are, (K, n) squared lengths
        with zeros there, their (S, n, m, m) blocks of the precision, and (K, n, m) half the
        lengths' gradients in them."""
        cells = np.nonzero(np.isnan(numbers))[1].reshape(len(numbers), -1)
        lengths, *scores = self._projected(numbers)
        at_cells = self._inverse.at(cells)
        pulls = -self._pulled.reshape(self._means.shape)[:, cells]
        for factors, along in zip(at_cells, scores, strict=True):
            pulls -= np.einsum("...mr,...r->...m", factors, along)
        return cells, lengths, np.eye(cells.shape[1]) - at_cells.products(), pulls

    def _by_missing_block(self, numbers: np.ndarray) -> _Answers:
        """Find the present cells' distance, as the least that any missing values would give."""
        _, lengths, blocks, pulls = self._missing_blocks(numbers)
        factors, log_determinants = factorised(blocks)
        saved = squared_lengths((factors @ pulls[..., None])[..., 0])
        return lengths - saved, self._log_determinants[:, None] + log_determinants

    def _by_present_block(self, numbers: np.ndarray) -> _Answers:
        """Factorise the covariance of the present cells, of which each row has as many."""
        at, cells = (it.reshape(len(numbers), -1) for it in np.nonzero(~np.isnan(numbers)))
        blocks = np.eye(cells.shape[1]) + self._factors.at(cells).products()
        factors, log_determinants = factorised(blocks)
        deviations = self._standardised(numbers)[:, at, cells] - self._centres[:, cells]
        return squared_lengths((factors @ deviations[..., None])[..., 0]), log_determinants

    def _cell_by_cell(self, numbers: np.ndarray, chains: np.ndarray) -> _Answers:
        (common, own), parts = self._factors, []
        for s, means in enumerate(np.split(self._means, len(own))):
            b = s % len(common)
            arrays = (means, self._units[b], np.hstack([common[b], own[s]]))
            parts.append(filter_cells(numbers, chains, *map(for_kernels, arrays)))
        lengths, log_determinants = map(np.vstack, zip(*parts, strict=True))
        return lengths, log_determinants


def _alike(masks: np.ndarray, among: np.ndarray) -> Iterator[np.ndarray]:
    """Return the indexes of each set of equal rows, `among` some."""
    groups: dict[bytes, list[int]] = {}
    for i, key in zip(np.flatnonzero(among), np.packbits(masks[among], axis=1), strict=True):
        groups.setdefault(key.tobytes(), []).append(int(i))
    return map(np.array, groups.values())
