"""Low-rank covariances for wide tables, read off a run of EM that was itself diagonal.

That run places the components and finds their means, at a cost that is linear in the columns.
Each row then goes to its likeliest component, and the factors come from the rows' deviations.
"""

from dataclasses import dataclass, replace

import numpy as np

from gmmclf.engine.covariance.diagonal import DIAG, CovarianceModel, DiagonalCovariance
from gmmclf.engine.covariance.factor_analysis import LOW_RANK, FactorAnalysis
from gmmclf.engine.covariance.low_rank import LowRankCovariance
from gmmclf.engine.covariance.regularisation import Regularisation
from gmmclf.engine.covariance.subspace import base_covariance, leading_factors, own_factors
from gmmclf.engine.maximize import Prior
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.passes import label_log_priors, log_densities, summarize
from gmmclf.engine.stepwise import step
from gmmclf.scoring.rows import Rows, column_moments

# Where the base is every component's covariance, its factors grow with the rows. Where components
# add their own it has few, because more would fit these very rows and leave them nothing to find.
_ROWS_A_COMMON_FACTOR = 8
_COMMON_FACTORS = (32, 256)  # at least, and at most
_FEW_COMMON_FACTORS = 8
_ROWS_AN_OWN_FACTOR = 4
_MOST_OWN_FACTORS = 32
# Less shrinkage does not damp the factors that are only noise, so those are taken out.
_DAMPING_SHRINKAGE = 0.1
# Missing cells are filled from this many factors, which are then found again, this many times.
_FILLING_FACTORS = 16
_FILLING_ROUNDS = 3
_LEAST_DECORRELATION = 1e-4


class Subspace(FactorAnalysis):
    """Low rank about one base, which is the pooled covariance after decorrelation.

    With a shrinkage, components add factors of their own. Without, they all have the base itself.
    """


SUBSPACE = Subspace(LOW_RANK.name)


def own_rank(rows: int, components: int, d: int) -> int:
    return int(np.clip(rows // (_ROWS_AN_OWN_FACTOR * components), 1, min(_MOST_OWN_FACTORS, d)))


@dataclass(frozen=True, eq=False)
class Pooled:
    """What all the covariances that are read off one run share. The rows are not kept."""

    owners: np.ndarray  # (n,) each row's component
    means: np.ndarray  # (K, d)
    fills: np.ndarray  # the deviations of the missing cells, row by row
    variances: np.ndarray  # (d,) within components
    loadings: np.ndarray  # (d, r) within components, largest first

    @staticmethod
    def of(rows: Rows, mixture: Mixture, blind: bool, floor: np.ndarray) -> "Pooled":
        owners = _likeliest(mixture, rows, blind)
        deviations = rows.numbers - mixture.means[owners]
        missing = np.isnan(deviations)
        shifts, variances = column_moments(replace(rows, numbers=deviations))
        variances += shifts**2 + floor
        units = np.sqrt(variances)
        weights = np.sqrt(rows.weights / rows.weights.sum())[:, None]

        def factors(filled: np.ndarray, rank: int) -> np.ndarray:
            return units[:, None] * leading_factors(weights * filled / units, rank)

        filled = np.where(missing, 0, deviations)
        for _ in range(_FILLING_ROUNDS if missing.any() else 0):
            filled = _filled(_base(factors(filled, _FILLING_FACTORS), variances), deviations)
        loadings = factors(filled, np.clip(len(rows) // _ROWS_A_COMMON_FACTOR, *_COMMON_FACTORS))
        return Pooled(owners, mixture.means, filled[missing], variances, loadings)

    def covariance(self, amounts: Regularisation, rows: Rows) -> LowRankCovariance:
        if not amounts.shrinkage:
            return _base(self.loadings, self.variances, amounts.decorrelation)
        count, d = self.means.shape
        base = _base(self.loadings[:, :_FEW_COMMON_FACTORS], self.variances, amounts.decorrelation)
        deviations = rows.numbers - self.means[self.owners]
        deviations[np.isnan(deviations)] = self.fills
        # Pseudo-observations of the base are a past in which no component had factors of its own.
        past = replace(base, scales=np.ones(count), loadings=np.zeros((count, d, 0)))
        mass, rank = np.full(count, amounts.shrinkage * d), own_rank(len(rows), count, d)
        denoised = amounts.shrinkage < _DAMPING_SHRINKAGE
        return _with_rows(past, mass, deviations, rows.weights, self.owners, rank, denoised)


def has_shared_base(mixture: Mixture, model: CovarianceModel) -> bool:
    """Tell whether a member is a `Subspace`, which a model file knows only as "low_rank"."""
    if model.tied or not isinstance(mixture.covariance, LowRankCovariance):
        return False
    return len(mixture.covariance.noise) < len(mixture.means)


def step_subspace(
    mixture: Mixture, seen: float, batch: Rows, prior: Prior, groups: np.ndarray
) -> Mixture:
    """Step as `stepwise.step` does. The base stays as it is, until a stream searches again."""
    covariance, (count, d) = mixture.covariance, mixture.means.shape
    assert isinstance(covariance, LowRankCovariance)
    owners = _likeliest(mixture, batch, prior.blind)
    diagonal = replace(mixture, covariance=DiagonalCovariance(np.ones((count, d))))
    only_own = np.where(np.eye(count, dtype=bool), 0, -np.inf)
    stats = summarize(replace(batch, labels=owners), diagonal, only_own)
    class_mass = np.zeros((count, mixture.table.shape[1] + 1))
    np.add.at(class_mass, (owners, batch.labels), batch.weights)
    stats = replace(stats, class_mass=class_mass)
    stepped = step(diagonal, seen, stats, replace(prior, model=DIAG), groups)
    if rank := covariance.loadings.shape[2]:
        base = base_covariance(covariance.common, covariance.noise[0])
        deviations = _filled(base, batch.numbers - stepped.means[owners])
        mass = seen * mixture.weights + prior.model.regularisation.shrinkage * d
        covariance = _with_rows(covariance, mass, deviations, batch.weights, owners, rank)
    return replace(stepped, covariance=covariance)


def _with_rows(
    past: LowRankCovariance,
    mass: np.ndarray,
    deviations: np.ndarray,
    weights: np.ndarray,
    owners: np.ndarray,
    rank: int,
    denoised: bool = False,
) -> LowRankCovariance:
    """Fit covariances to these deviations together with a `mass` of rows that follow the past."""
    weighted = deviations * np.sqrt(weights)[:, None]
    rows = [
        np.vstack([np.sqrt(mass[k]) * loadings.T, weighted[owners == k]])
        for k, loadings in enumerate(past.loadings)
    ]
    multiples, loadings = own_factors(past, rows, rank, denoised)
    total = mass + np.bincount(owners, weights, len(mass))
    scales = (mass * past.scales + multiples) / total
    return replace(past, scales=scales, loadings=loadings / np.sqrt(total)[:, None, None])


def _base(
    loadings: np.ndarray, variances: np.ndarray, decorrelation: float = _LEAST_DECORRELATION
) -> LowRankCovariance:
    common = loadings * np.sqrt(1 - decorrelation) if decorrelation < 1 else loadings[:, :0]
    noise = np.maximum(variances - (common**2).sum(axis=1), decorrelation * variances)
    return base_covariance(common, noise)


def _filled(base: LowRankCovariance, deviations: np.ndarray) -> np.ndarray:
    """Put conditional means in the missing cells, under a base with few factors."""
    missing, (d, rank) = np.isnan(deviations), base.common.shape
    filled, at = np.where(missing, 0, deviations), np.flatnonzero(missing.any(axis=1))
    scaled = base.common / base.noise.T
    # The factors' precision in each row, which its present cells add to
    gains = ~missing[at] @ (scaled[:, :, None] * base.common[:, None]).reshape(d, rank * rank)
    precisions = np.eye(rank) + gains.reshape(len(at), rank, rank)
    scores = np.linalg.solve(precisions, (filled[at] @ scaled)[:, :, None])[:, :, 0]
    filled[at] += missing[at] * (scores @ base.common.T)
    return filled


def _likeliest(mixture: Mixture, rows: Rows, blind: bool) -> np.ndarray:
    """Return each row's likeliest component."""
    joints = label_log_priors(mixture, blind)[rows.labels]
    if (np.isfinite(joints).sum(axis=1) > 1).any():
        joints += log_densities(mixture, rows, np.arange(len(mixture.weights) + 1))[0].T
    return joints.argmax(axis=1)
