"""The plane on which a mixture's components differ most."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from gmmclf.engine.generating import imputed
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.predictive import GaussianPredictive
from gmmclf.scoring.rows import Rows


@dataclass(frozen=True, eq=False)
class Discriminants:
    """Two directions, or one for one column, with unit variance within components."""

    mixture: Mixture
    directions: np.ndarray  # (d, 2) on the mixture's scale
    covariances: np.ndarray  # (K, 2, 2) the components'
    loadings: np.ndarray  # (d, 2) each column's correlation with each coordinate

    @staticmethod
    def of(mixture: Mixture) -> "Discriminants":
        """Find the directions in which the means differ most, against the spread within.

        Where the means differ along one line only, the second direction is that in which the
        covariances differ most (as in Scrucca, 2010), or failing that the widest.
        """
        weights, (count, d) = mixture.weights, mixture.means.shape
        means = mixture.means - weights @ mixture.means
        covariances = np.broadcast_to(mixture.covariance.marginal(np.arange(d)), (count, d, d))
        scales = np.sqrt(weights @ (covariances.diagonal(0, 1, 2) + means**2))
        means, covariances = means / scales, covariances / np.outer(scales, scales)
        # The ridge keeps a direction with next to no spread from looking like the most telling.
        within = np.tensordot(weights, covariances, 1) + 1e-4 * np.eye(d)
        between, gaps = means.T * weights @ means, covariances - within
        unlike = np.tensordot(weights, gaps @ np.linalg.inv(within) @ gaps, 1)
        directions = eigh(between + 1e-3 * unlike + 1e-5 * within @ within, within)[1][:, :-3:-1]
        total = within + between
        shared = total @ directions
        loadings = shared / np.sqrt(np.outer(total.diagonal(), (directions * shared).sum(axis=0)))
        signs = np.sign(loadings.max(axis=0) + loadings.min(axis=0) + 1e-12)
        directions = directions * signs
        own = directions.T @ covariances @ directions
        return Discriminants(mixture, directions / scales[:, None], own, loadings * signs)

    @property
    def means(self) -> np.ndarray:
        """(K, 2) the components'."""
        return self._placed(self.mixture.means)

    def coordinates(self, encoded: Rows) -> np.ndarray:
        """Place rows that are on the mixture's scale, with conditional means in their gaps."""
        guesses = imputed(GaussianPredictive.of(self.mixture), encoded, np.zeros(1, int))
        return self._placed(np.where(np.isnan(encoded.numbers), guesses.numbers, encoded.numbers))

    def _placed(self, numbers: np.ndarray) -> np.ndarray:
        return (numbers - self.mixture.weights @ self.mixture.means) @ self.directions
