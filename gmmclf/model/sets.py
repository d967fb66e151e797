"""Prediction sets: the classes that held-out rows do not let a model rule out.

This is cross-conformal prediction (Vovk, 2015). A class's *standing* in a row is its probability,
or 1 if it is the likeliest. A set has the classes that stand as high as true classes usually did.
"""

from dataclasses import dataclass

import numpy as np

from gmmclf.scoring.checks import require_numbers, require_shares

_QUANTILES = 200
# Many rows may share one probability, whose last digits differ between batches and processors.
_TIED = 1 - 1e-9


@dataclass(frozen=True, eq=False)
class Standings:
    """How each class stood in its own held-out rows."""

    quantiles: np.ndarray  # (C, Q) the lowest standing in each of Q equal shares of the rows
    cases: np.ndarray  # (C,) how many independent cases those rows are worth
    priors: np.ndarray  # (C,) of the model that scored them

    @staticmethod
    def of(
        probabilities: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        cases: np.ndarray,
        priors: np.ndarray,
    ) -> "Standings":
        """Summarise the (n, C) probabilities of labelled rows that the model has not seen."""
        truths = _standings(probabilities)[np.arange(len(labels)), labels]
        quantiles, levels = np.zeros((len(priors), _QUANTILES)), np.arange(_QUANTILES) / _QUANTILES
        for label in np.unique(labels):
            quantiles[label] = _quantile(truths[labels == label], weights[labels == label], levels)
        return Standings(quantiles, cases, priors)

    def sets(
        self, probabilities: np.ndarray, priors: np.ndarray, coverage: float, by_class: bool
    ) -> np.ndarray:
        """Return (n, C) booleans, from probabilities under `priors`.

        Other priors change how the classes' rows mix, and not how each class's rows are scored. So
        the standings are taken under the old priors, and their quantiles are mixed by the new.
        """
        mixes = np.eye(len(priors)) if by_class else priors[None]
        lowest = np.array([self._lowest(shares, coverage) for shares in mixes])
        before = probabilities * (self.priors / np.where(priors > 0, priors, 1))
        before /= np.maximum(before.sum(axis=1, keepdims=True), 1e-300)
        is_admitted = (_standings(before) >= _TIED * lowest) & (priors > 0)
        return is_admitted | (_standings(probabilities) == 1)

    def _lowest(self, shares: np.ndarray, coverage: float) -> float:
        """Return the lowest standing that a set admits, for rows with classes in these shares."""
        used = np.flatnonzero(shares)
        cases = 1 / (shares**2 / np.maximum(self.cases, 1)).sum()
        # The new row is one case more, and may be the worst of all.
        missed = ((1 - coverage) * (cases + 1) - 1) / cases
        weights = np.repeat(shares[used], self.quantiles.shape[1])
        return float(_quantile(self.quantiles[used].ravel(), weights, missed)) * (missed > -1e-9)

    def check(self, classes: int) -> None:
        what = "the held-out standings"
        require_numbers(what, self.quantiles, (classes, max(self.quantiles.shape[1], 1)), 0, 1)
        require_numbers(what, self.cases, (classes,), low=0)
        require_shares(what, self.priors, (classes,))


def _standings(probabilities: np.ndarray) -> np.ndarray:
    is_likeliest = probabilities >= _TIED * probabilities.max(axis=1, keepdims=True)
    return np.where(is_likeliest, 1, probabilities)


def _quantile(values: np.ndarray, weights: np.ndarray, levels: np.ndarray | float) -> np.ndarray:
    """Return the highest values that have no more than these shares of the weight below them."""
    return np.quantile(values, np.clip(levels + 1e-9, 0, 1), weights=weights, method="inverted_cdf")
