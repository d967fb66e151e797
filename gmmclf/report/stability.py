"""How often each cluster is found again when the rows are resampled (Hennig, 2007)."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from gmmclf.estimators.mixture import GaussianMixture
from gmmclf.learning.progress import progress_bar

_MOST_RESAMPLES, _FEWEST_RESAMPLES = 20, 8
_MOST_ROWS = 5000
# Rows x components x columns squared, over all resamples, beyond which there are fewer of them.
_MOST_WORK = 2e8
# Hennig's marks for the mean Jaccard similarity: a cluster is stable, or has dissolved.
STABLE, DISSOLVED = 0.75, 0.5


@dataclass(frozen=True)
class Matches:
    """How the clusters of each resample match those of the whole table."""

    jaccard: np.ndarray  # (resamples, clusters), with NaN where a resample has no row of a cluster
    adjusted_rand: np.ndarray  # (resamples,) between the clusters and the resample's
    rows: int  # in each resample

    @property
    def of_cluster(self) -> np.ndarray:
        """The mean similarity. It is 0 for a cluster that is no row's likeliest."""
        counts = np.isfinite(self.jaccard).sum(axis=0)
        return np.nansum(self.jaccard, axis=0) / np.maximum(counts, 1)


def resampled_stability(
    model: GaussianMixture, X: pd.DataFrame, clusters: np.ndarray, weights: np.ndarray
) -> Matches:
    """Fit the chosen model from fresh starts to bootstrap samples, and match their clusters."""
    count, rows = model.n_components_, min(int(np.count_nonzero(weights)), _MOST_ROWS)
    kinds = model.column_kinds_
    used = [name for name, kind in kinds.items() if kind != "unused"]
    X = X[used].astype({name: "category" for name in used if kinds[name] == "level"})
    affordable = _MOST_WORK / (rows * count * len(used) ** 2)
    resamples = int(np.clip(affordable, _FEWEST_RESAMPLES, _MOST_RESAMPLES))
    fixed = clone(model).set_params(
        n_components=count,
        covariance_type=model.covariance_type_,
        reg_covar=_floor_share(model),
        tol=1e-4,
        verbose=0,
    )
    generator, jaccard, adjusted_rand = np.random.default_rng(0), [], []
    with (
        warnings.catch_warnings(),
        progress_bar(bool(model.verbose), model._sizes, "Resampling") as bar,
    ):
        warnings.simplefilter("ignore", ConvergenceWarning)
        for seed in range(resamples):
            drawn, copies = np.unique(
                generator.choice(np.flatnonzero(weights), rows), return_counts=True
            )
            fixed.set_params(random_state=seed)
            again = fixed.fit_predict(X.iloc[drawn], sample_weight=weights[drawn] * copies)
            both = np.zeros((count, count))
            np.add.at(both, (clusters[drawn], again), weights[drawn])
            sizes = both.sum(axis=1, keepdims=True)
            either = np.where(sizes > 0, sizes + both.sum(axis=0) - both, np.nan)
            jaccard.append((both / either).max(axis=1))
            adjusted_rand.append(adjusted_rand_score(clusters[drawn], again))
            bar.update()
    return Matches(np.array(jaccard), np.array(adjusted_rand), rows)


def _floor_share(model: GaussianMixture) -> float:
    """Return a `reg_covar` that gives no higher floors than the search's, despite a far group."""
    mixture = model._model.mixture
    offsets = mixture.means - mixture.weights @ mixture.means
    variances = mixture.weights @ (offsets**2 + mixture.covariance.variances)
    return float((model._model.floor / variances).min(initial=model.reg_covar))
