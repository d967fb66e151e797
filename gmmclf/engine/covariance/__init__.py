"""Covariance models, one file a family, and the one registry of their names."""

import numpy as np

from gmmclf.engine.covariance.base import Covariance, CovarianceModel
from gmmclf.engine.covariance.diagonal import DIAG, SPHERICAL, DiagonalCovariance
from gmmclf.engine.covariance.eigenvalue import EIGENVALUE_MODELS
from gmmclf.engine.covariance.factor_analysis import LOW_RANK, TIED_LOW_RANK
from gmmclf.engine.covariance.full import FULL, TIED, FullCovariance

__all__ = [
    "COVARIANCE_MODELS",
    "DIAG",
    "EIGENVALUE_MODELS",
    "FULL",
    "LOW_RANK",
    "SPHERICAL",
    "TIED",
    "TIED_LOW_RANK",
    "Covariance",
    "CovarianceModel",
]

COVARIANCE_MODELS: dict[str, CovarianceModel] = {
    model.name: model
    for model in (
        FULL,
        TIED,
        DIAG,
        SPHERICAL,
        TIED_LOW_RANK,
        LOW_RANK,
        *EIGENVALUE_MODELS,
    )
}


def as_covariance(matrices: np.ndarray) -> Covariance:
    """Wrap (S, d, d) matrices or (S, d) diagonals."""
    return DiagonalCovariance(matrices) if matrices.ndim == 2 else FullCovariance(matrices)
