"""Passes over rows. Blocks have a fixed size and add in order, so threads change no result."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from operator import add
from weakref import WeakKeyDictionary

import numpy as np

from gmmclf.engine.covariance.full import FullCovariance
from gmmclf.engine.covariance.low_rank import LowRankCovariance
from gmmclf.engine.kernels import gaussian as kernels
from gmmclf.engine.kernels.strips import Densities
from gmmclf.engine.matrices import diagonals
from gmmclf.engine.maximize import over_column
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.statistics import Stats
from gmmclf.engine.threads import in_threads, single_blas_thread
from gmmclf.engine.woodbury import LowRankGaussians
from gmmclf.scoring.formulas import log_norms
from gmmclf.scoring.rows import ENDLESS, Rows, for_kernels

# Multiply-adds in a block: a few milliseconds, so Ctrl-C is prompt and Python's share is small.
_BLOCK_WORK = 40_000_000
_FEWEST_BLOCK_ROWS = 1024
# Components that lie further apart share no work on a row, or digits would cancel.
MOST_SHARED_DEVIATIONS = 1e4
# So many rows repay factorising the covariances again, in another order of the columns.
FEWEST_MONOTONE_ROWS = 256

# Setting these up costs as much as scoring many rows, so each is kept as long as its mixture.
_prepared: WeakKeyDictionary[Mixture, LowRankGaussians] = WeakKeyDictionary()


def summarize(
    rows: Rows,
    mixture: Mixture,
    log_priors: np.ndarray,
    *,
    sharpness: float = 1.0,
    threads: int = 1,
) -> Stats:
    """Take the E step. A `sharpness` over 1 pushes responsibilities to 0 and 1, as in k-means."""
    count, d = mixture.means.shape

    def summarize_block(densities: Densities, order: np.ndarray) -> Stats:
        mass = np.zeros((count, len(log_priors)))
        first = np.zeros((count, d))
        second = np.zeros((count, 1 if densities.diagonal else d, d))
        level_mass = np.zeros(mixture.level_shares.shape)
        sums = kernels.Sums(mass, first, second, level_mass)
        log_likelihood = _sweep(rows, order, densities, log_priors, sharpness, sums)
        second = second[:, 0] if densities.diagonal else second
        return Stats(mass, mixture.means, first, second, level_mass, log_likelihood)

    visited = np.isfinite(log_priors[rows.labels[:1]]).sum()
    parts = []
    for densities, order in _by_solved_block(mixture, rows, rows.by_label):
        blocks = _blocks(order, mixture, visited)
        stats = reduce(add, in_threads(partial(summarize_block, densities), blocks, threads))
        if not densities.diagonal:  # the kernel fills only the lower triangles
            stats = replace(stats, second=stats.second + stats.second.mT)
            diagonals(stats.second)[:] /= 2
        parts.append(_spread_to_all_cells(stats, densities) if densities.by_present else stats)
    return reduce(add, parts)


def _spread_to_all_cells(stats: Stats, densities: Densities) -> Stats:
    """Turn the sums of rows that were solved by their present cells into those of all cells.

    With covariance S, a row's expected deviation is S z, and its square is S + S (zz' - A) S.
    """
    covariances = densities.matrices
    second = stats.mass[:, None, None] * covariances + covariances @ stats.second @ covariances
    first = (covariances @ stats.first[:, :, None])[:, :, 0]
    return replace(stats, first=first, second=(second + second.mT) / 2)


def label_log_priors(mixture: Mixture, blind: bool = False) -> np.ndarray:
    """Return (C + 1, K) log p(component, label), without the table for label -1 or if `blind`."""
    joint = np.repeat(mixture.weights[None], mixture.table.shape[1] + 1, axis=0)
    if not blind:
        joint[:-1] *= mixture.table.T
    return np.log(joint, out=np.full(joint.shape, -np.inf), where=joint > 0)


def log_densities(
    mixture: Mixture, rows: Rows, starts: np.ndarray, tail_dfs: tuple[float, ...] = (np.inf,)
) -> np.ndarray:
    """Return (tails, groups, n) log p(row | group), for groups that begin at `starts`."""
    log_weights = mixture.log_shares(starts)
    if isinstance(mixture.covariance, LowRankCovariance):
        joints = _low_rank_joints(mixture, rows, log_weights, tail_dfs)
        return np.array([np.logaddexp.reduceat(own, starts[:-1]) for own in joints])
    out = np.empty((len(tail_dfs), len(starts) - 1, len(rows)))
    norms = np.array([log_norms(df, mixture.means.shape[1]) for df in tail_dfs])
    scores = kernels.Scores(out, starts, np.array(tail_dfs, float), norms)
    log_priors = np.maximum(log_weights, -ENDLESS)[None]
    for own, densities, order in _by_method(mixture, rows):
        # Complete rows get blocks of their own, so that incomplete ones change none of their bits.
        parts = np.split(order, [np.count_nonzero(rows.missing_counts[order] == 0)])
        blocks = [b for it in parts if len(it) for b in _blocks(it, mixture, len(log_weights))]
        # Callers thread over larger pieces. The blocks are where an interrupted fit stops.
        score = partial(_sweep, own, densities=densities, log_priors=log_priors, scores=scores)
        list(in_threads(score, blocks, threads=1))
    return out


def peak_log_densities(
    mixture: Mixture, rows: Rows, starts: np.ndarray, level_columns: np.ndarray
) -> np.ndarray:
    """Return the (groups, n) scores of rows whose known cells lie at every component's peak.

    Only a row's pattern of blanks then matters, so each pattern is scored once.
    """
    firsts, patterns = rows.patterns
    commonest = over_column(np.maximum, mixture.level_shares, level_columns)
    centred = replace(mixture, means=np.zeros_like(mixture.means), level_shares=commonest)
    some = rows[firsts]
    peaks = log_densities(centred, replace(some, numbers=np.clip(some.numbers, 0, 0)), starts)
    return peaks[0][:, patterns]


def _sweep(
    rows: Rows,
    order: np.ndarray,
    densities: Densities,
    log_priors: np.ndarray,
    sharpness: float = 1.0,
    sums: kernels.Sums = kernels.NO_SUMS,
    scores: kernels.Scores = kernels.NO_SCORES,
) -> float:
    table = (*rows.row_major, rows.weights, rows.labels, order)
    most = _most_solved(densities, rows, order)
    return kernels.sweep(*table, most, densities, log_priors, sharpness, sums, scores)


def _low_rank_joints(
    mixture: Mixture, rows: Rows, log_weights: np.ndarray, tail_dfs: tuple[float, ...]
) -> Iterator[np.ndarray]:
    """Yield the components' weighted (K, n) log densities under each of the tails."""
    with single_blas_thread():
        distances, log_determinants = _low_rank(mixture).distances(rows.row_major[0])
    offsets = log_weights[:, None] - log_determinants / 2
    for levels in rows.levels.T:
        offsets += np.where(levels < 0, 0, np.log(mixture.level_shares[:, levels]))
    d = rows.numbers.shape[1]
    observed = d - rows.missing_counts
    for df in tail_dfs:
        misfits = distances if df == np.inf else (df + observed) * np.log1p(distances / df)
        yield offsets - misfits / 2 + log_norms(df, d)[observed]


def conditionals(mixture: Mixture, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Return each component's (K, n, d) means and variances of the missing cells; 0 elsewhere."""
    if isinstance(mixture.covariance, LowRankCovariance):
        with single_blas_thread():
            return _low_rank(mixture).conditionals(rows.row_major[0])
    means, variances = np.zeros((2, len(mixture.weights), *rows.numbers.shape))
    densities = _densities(mixture, rows)
    kernels.condition(
        *rows.row_major,
        rows.by_missing,
        _most_solved(densities, rows, rows.by_missing),
        densities,
        means,
        variances,
    )
    return means, variances


def _low_rank(mixture: Mixture) -> LowRankGaussians:
    assert isinstance(mixture.covariance, LowRankCovariance)
    if mixture not in _prepared:
        _prepared[mixture] = LowRankGaussians(mixture.means, mixture.covariance)
    return _prepared[mixture]


def solving_work(rows: Rows) -> float:
    """Estimate the multiply-adds that a dense component's E step spends on missing cells."""
    solved = np.minimum(rows.missing_counts, rows.numbers.shape[1] - rows.missing_counts)
    return 3 * float(np.sum(solved.astype(float) ** 3))


def _by_method(mixture: Mixture, rows: Rows) -> list[tuple[Rows, Densities, np.ndarray]]:
    """Part the rows for scoring. Those with monotone blanks are scored with reordered columns."""
    order, parts = rows.by_missing, []
    is_dense = isinstance(mixture.covariance, FullCovariance)
    if is_dense and _repay_reordering(rows.missing_counts):
        columns, is_monotone = rows.monotone
        if _repay_reordering(rows.missing_counts * is_monotone):
            covariance = FullCovariance(mixture.covariance.marginal(columns))
            own = replace(mixture, means=mixture.means[:, columns], covariance=covariance)
            reordered = rows.with_cells(rows.row_major[0].take(columns, axis=1), rows.row_major[1])
            parts = [(reordered, _densities(own, rows, monotone=True), order[is_monotone[order]])]
            order = order[~is_monotone[order]]
    return parts + [(rows, *part) for part in _by_solved_block(mixture, rows, order)]


def _repay_reordering(blanks: np.ndarray) -> bool:
    """Tell whether solving for rows' (n,) blanks costs more than a copy and a factorisation."""
    return bool(np.count_nonzero(blanks) >= FEWEST_MONOTONE_ROWS and blanks.sum() >= len(blanks))


def _by_solved_block(
    mixture: Mixture, rows: Rows, order: np.ndarray
) -> list[tuple[Densities, np.ndarray]]:
    """Part the rows in `order` by which block is smaller: their missing or their present cells."""
    densities, half = _densities(mixture, rows), rows.numbers.shape[1] // 2
    if densities.diagonal or rows.most_missing <= half:
        return [(densities, order)]
    # A variance of 0 is lifted as far as it is in the precisions.
    covariances = for_kernels(mixture.covariance.matrices + 1e-200 * np.eye(rows.numbers.shape[1]))
    by_present = densities._replace(matrices=covariances, by_present=True)
    is_sparse = rows.missing_counts[order] > half
    return [(densities, order[~is_sparse]), (by_present, order[is_sparse])]


def _most_solved(densities: Densities, rows: Rows, order: np.ndarray) -> int:
    """Count the most cells that a kernel must solve for together, in one of these rows."""
    if densities.diagonal or densities.monotone or not rows.most_missing:
        return 0
    missing = rows.missing_counts[order]
    counts = rows.numbers.shape[1] - missing if densities.by_present else missing
    return int(counts.max(initial=1))


def _blocks(order: np.ndarray, mixture: Mixture, visited: int) -> list[np.ndarray]:
    row_work = (visited + 1) * (mixture.covariance.precision_cholesky[0].size + 64)
    size = max(_FEWEST_BLOCK_ROWS, _BLOCK_WORK // row_work // 64 * 64)
    return [order[start : start + size] for start in range(0, max(len(order), 1), size)]


def _densities(mixture: Mixture, rows: Rows, monotone: bool = False) -> Densities:
    covariance = mixture.covariance
    diagonal, solves = covariance.precision_cholesky.ndim == 2, rows.most_missing and not monotone

    def stacked(matrices: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(matrices[:, None] if diagonal else matrices)

    densities = Densities(
        for_kernels(mixture.means),
        stacked(covariance.precision_cholesky),
        stacked(covariance.precisions) if solves else np.empty((0, 0, 0)),
        np.log(diagonals(covariance.precision_cholesky), order="C"),
        np.log(mixture.level_shares, order="C"),
        diagonal,
        monotone=monotone,
    )
    if diagonal or len(densities.log_scales) == len(mixture.means):
        return densities
    with np.errstate(over="ignore", invalid="ignore"):
        gaps = mixture.means - mixture.means[0]
        white = np.einsum("kj,ij->ki", gaps, densities.precision_cholesky[0], order="C")
    is_near = np.abs(white).max(initial=0) < MOST_SHARED_DEVIATIONS
    return densities._replace(whitened_means=white) if is_near else densities
