"""An E step for complete rows of numbers that is a few matrix products, on any array library.

A component's log-density is a quadratic in a row's deviations from any centre. With one centre for
all components, a diagonal or a shared covariance needs no array of rows by components by columns.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from gmmclf.engine import passes
from gmmclf.engine.em import Summarize
from gmmclf.engine.matrices import diagonals, each
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.statistics import Stats
from gmmclf.scoring.arrays import Array, namespace
from gmmclf.scoring.covariances import Diagonal
from gmmclf.scoring.formulas import log_norms
from gmmclf.scoring.rows import FARTHEST, UNLABELLED, Rows

# One product over all of a block's rows has so small a result that few cores could share it. So
# strips of this many rows are multiplied side by side, and then added.
STRIP_ROWS = 1024
# On the host, the products cost what the kernels would for this many components, and on top of that
# what this many columns would in each of the mixture's own.
_SETUP_COMPONENTS, _COMPONENT_COLUMNS = 5, 16

# Adds up the results for some rows' blocks.
Total = Callable[["Expansion"], np.ndarray]


def quickest_step(total: Callable[[Callable], Any], floor: np.ndarray) -> Summarize:
    """Return an E step, by products or by the kernels, for NumPy's blocks of unlabelled rows."""
    need_kernels = cache(lambda: total(_need_kernels))

    def step(mixture: Mixture, log_priors: np.ndarray) -> Stats:
        if _outruns_kernels(mixture) and not need_kernels():
            return summarize({UNLABELLED: total}, floor, mixture, log_priors)
        return total(partial(passes.summarize, mixture=mixture, log_priors=log_priors))

    return step


def _need_kernels(rows: Rows) -> bool:
    """Tell whether rows have levels, blanks, or numbers whose squares could overflow."""
    return bool(rows.levels.size or not np.vdot(rows.numbers, rows.numbers) < FARTHEST**2)


def _outruns_kernels(mixture: Mixture) -> bool:
    (count, d), roots = mixture.means.shape, mixture.covariance.precision_cholesky
    is_large = count * d > _SETUP_COMPONENTS * d + _COMPONENT_COLUMNS * count
    return is_large and (roots.ndim == 2 or len(roots) == 1)


def summarize(
    by_label: Mapping[int, Total], floor: np.ndarray, mixture: Mixture, log_priors: np.ndarray
) -> Stats:
    """Take the E step, for an M step that adds a (d,) `floor` to the variances.

    Components with one dense covariance may get shares of their pooled scatter, which is all that
    its estimate needs.
    """
    centres = _centres(mixture)
    stats = _summarize_about(centres, by_label, mixture, log_priors)
    if centres is mixture.means:
        return stats
    # One step can make a component far narrower than it was.
    variances = diagonals(stats.scatter) / np.maximum(stats.mass, 1e-300)[:, None]
    if _keeps_digits(stats.means - centres, Diagonal(variances + floor).precision_cholesky):
        return stats
    return _summarize_about(mixture.means, by_label, mixture, log_priors)


def expanded(mixture: Mixture) -> "Expansion":
    """Expand the log joints of all a mixture's components."""
    everyone, log_weights = np.arange(len(mixture.weights)), np.log(mixture.weights)
    return Expansion.of(mixture, _centres(mixture), everyone, log_weights, is_pooled=False)


def _centres(mixture: Mixture) -> np.ndarray:
    """Return one centre for all components, or their own means if digits would cancel."""
    centre, roots = (mixture.weights @ mixture.means)[None], mixture.covariance.precision_cholesky
    return centre if _keeps_digits(mixture.means - centre, roots) else mixture.means


def _keeps_digits(gaps: np.ndarray, precision_cholesky: np.ndarray) -> bool:
    """Tell whether components that lie (K, d) from a centre can take their sums about it."""
    gaps, scales = np.abs(gaps), np.abs(precision_cholesky)
    deviations = gaps * scales if scales.ndim == 2 else scales @ gaps[:, :, None]
    return bool(deviations.max(initial=0) < passes.MOST_SHARED_DEVIATIONS)


def _summarize_about(
    centres: np.ndarray, by_label: Mapping[int, Total], mixture: Mixture, log_priors: np.ndarray
) -> Stats:
    """Take the sums about one centre, or one for each component. A label visits only its own."""
    (count, d), roots = mixture.means.shape, mixture.covariance.precision_cholesky
    is_pooled = roots.ndim == 3 and len(roots) == len(centres) == 1
    class_mass, first = np.zeros((count, len(log_priors))), np.zeros((count, d))
    second, log_likelihood = np.zeros((1 if is_pooled else count, *roots.shape[1:])), 0.0
    for label, total in by_label.items():
        own = np.flatnonzero(np.isfinite(log_priors[label]))
        sums = total(Expansion.of(mixture, centres, own, log_priors[label, own], is_pooled))
        likelihood, mass, firsts, seconds = np.split(sums, np.cumsum([1, len(own), len(own) * d]))
        log_likelihood += likelihood.item()
        class_mass[own, label] = mass
        first[own] += firsts.reshape(first[own].shape)
        second[[0] if is_pooled else own] += seconds.reshape(-1, *second.shape[1:])
    second = second if second.ndim == 2 else (second + second.mT) / 2
    centres = np.broadcast_to(centres, first.shape)
    if is_pooled:
        log_likelihood -= float(np.vdot(mixture.covariance.precisions, second)) / 2
        mass = class_mass.sum(axis=1)
        moves = first / np.maximum(mass, 1e-300)[:, None]
        second = each(mass / mass.sum(), second) * (second - first.T @ moves)
        centres, first = centres + moves, np.zeros_like(first)
    return Stats(class_mass, centres, first, second, np.zeros((count, 0)), log_likelihood)


@dataclass(frozen=True, eq=False)
class Expansion:
    """K components' log joints, as quadratics about G centres; G is 1 or K."""

    quadratic: Callable  # `_diagonal`, `_dense` or `_pooled`
    centres: Array  # (G, 1, d)
    offsets: Array  # (K, 1)
    slopes: Array  # (G, K / G, d)
    curvatures: Array  # (G or 1, any, d) halved precisions: their diagonals, or their roots' rows

    @staticmethod
    def of(
        mixture: Mixture,
        centres: np.ndarray,
        own: np.ndarray,
        log_priors: np.ndarray,
        is_pooled: bool,
    ) -> "Expansion":
        """Expand the log joints of a mixture's `own` components."""
        parts = centres, mixture.covariance.precision_cholesky, mixture.covariance.precisions
        centres, roots, precisions = (it[own] if len(it) > 1 else it for it in parts)
        gaps, d, diagonal = mixture.means[own] - centres, centres.shape[1], roots.ndim == 2
        slopes = precisions * gaps if diagonal else (precisions @ gaps[:, :, None])[:, :, 0]
        heights = np.log(diagonals(roots)).sum(axis=1) + log_norms(np.inf, d)[d]
        curvatures = precisions / 2 if diagonal else roots[:, : 0 if is_pooled else d] / np.sqrt(2)
        return Expansion(
            _diagonal if diagonal else _pooled if is_pooled else _dense,
            centres[:, None],
            (log_priors + heights - np.vecdot(slopes, gaps) / 2)[:, None],
            slopes.reshape(len(centres), -1, d),
            curvatures.reshape(min(len(centres), len(roots)), -1, d),
        )

    def beside(self, array: Array) -> "Expansion":
        """Put the parameters on the device of an array."""
        arrays = self.centres, self.offsets, self.slopes, self.curvatures
        return Expansion(self.quadratic, *map(namespace(array).asarray, arrays))

    @property
    def row_entries(self) -> int:
        """The entries that each row adds to the largest array."""
        groups, count, d = self.slopes.shape
        return groups * max(count, d, self.curvatures.shape[1])

    def log_joints(self, rows: Rows) -> Array:
        """Return (K, n) log p(row, component)."""
        return self._evaluated(rows.numbers - self.centres, rows.weights)[0]

    def _evaluated(self, deviations: Array, weights: Array) -> tuple[Array, Callable]:
        """Return the log joints, and a function from shares to their second moments."""
        xp, n = namespace(deviations), deviations.shape[1]
        misfits, second_moments = self.quadratic(self.curvatures, deviations, weights)
        # A GPU's time goes on moving arrays, so the steps on the joints work in place.
        joints = xp.reshape(self.slopes @ deviations.mT, (-1, n))
        joints -= misfits
        joints += self.offsets
        return joints, second_moments

    def __call__(self, rows: Rows) -> Array:
        """Return a block's log-likelihood and the components' moments, in one flat array."""
        xp, n = namespace(rows.numbers), rows.numbers.shape[0]
        deviations = rows.numbers - self.centres
        joints, second_moments = self._evaluated(deviations, rows.weights)
        joints -= (tops := xp.max(joints, axis=0))
        shares = xp.exp(joints)
        totals = xp.sum(shares, axis=0)
        shares *= rows.weights / totals
        likelihood = xp.sum(rows.weights * (tops + xp.log(totals)), keepdims=True)
        shares = xp.reshape(shares, (deviations.shape[0], -1, n))
        moments = xp.sum(shares, axis=2), _product(shares, deviations), second_moments(shares)
        return xp.concat([xp.reshape(it, (-1,)) for it in (likelihood, *moments)])


def _diagonal(curvatures: Array, deviations: Array, weights: Array) -> tuple[Array, Callable]:
    """Return the (K, n) quadratic terms, and a function from shares to their second moments."""
    xp, squares = namespace(deviations), deviations * deviations
    misfits = xp.reshape(curvatures @ squares.mT, (-1, squares.shape[1]))
    return misfits, lambda shares: _product(shares, squares)


def _dense(curvatures: Array, deviations: Array, weights: Array) -> tuple[Array, Callable]:
    """As `_diagonal`, for components that do not share both a covariance and a centre."""
    xp, (groups, n, d) = namespace(deviations), deviations.shape
    # Flattening copies it column by column, which the large arrays below then follow.
    columns = xp.reshape(xp.reshape(deviations.mT, (-1,)), (groups, d, n))
    white = xp.reshape(curvatures @ columns, (-1, d, n))
    white *= white

    def second_moments(shares: Array) -> Array:
        weighted = shares[:, :, None, :] * columns[:, None, ...]
        return _product(xp.reshape(weighted, (groups, -1, n)), deviations)

    return xp.sum(white, axis=1), second_moments


def _pooled(curvatures: Array, deviations: Array, weights: Array) -> tuple[Array, Callable]:
    """As `_diagonal`, but for the total of all components' second moments.

    The quadratic term is the same in each, so it moves no share. Its sum follows from that total.
    """
    scaled = deviations * namespace(weights).sqrt(weights)[:, None]
    return 0.0, lambda shares: _product(scaled.mT, scaled)


def _product(left: Array, right: Array) -> Array:
    """Multiply (G, a, n) by (G, n, b), in strips if the rows make whole ones."""
    xp, (groups, n, _) = namespace(left), right.shape
    length = n if n % STRIP_ROWS else STRIP_ROWS
    left, right = (xp.reshape(it, (groups, n // length, length, -1)) for it in (left.mT, right))
    return xp.sum(left.mT @ right, axis=1)
