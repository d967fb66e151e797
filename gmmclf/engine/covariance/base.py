"""How covariances are represented, and how they are estimated."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from gmmclf.engine.covariance.regularisation import CovariancePrior, Regularisation
from gmmclf.engine.matrices import diagonals
from gmmclf.engine.statistics import Stats


class Covariance(ABC):
    """A mixture's S covariances in one representation. S is K, or 1 if the components share it.

    `matrices`, `precision_cholesky` and `precisions` are all (S, d, d), or all (S, d) diagonals.
    """

    matrices: np.ndarray

    @property
    def variances(self) -> np.ndarray:
        """(S, d)"""
        return diagonals(self.matrices)

    @property
    @abstractmethod
    def precision_cholesky(self) -> np.ndarray:
        """Lower triangles W with W C W' = I."""

    @property
    @abstractmethod
    def precisions(self) -> np.ndarray:
        """The inverses."""

    def of_components(self, kept: np.ndarray) -> Self:
        """Return the covariances of the components at these positions."""
        if len(self.matrices) == 1:
            return self
        return replace(self, matrices=self.matrices[kept])  # type: ignore[type-var]

    @abstractmethod
    def marginal(self, columns: np.ndarray) -> np.ndarray:
        """Return the (S, m, m) covariances of m columns."""

    @abstractmethod
    def draw(self, component: int, count: int, generator: np.random.Generator) -> np.ndarray:
        """Draw (count, d) normal deviations from a component's mean."""


@dataclass(frozen=True)
class CovarianceModel(ABC):
    """A constraint on a mixture's covariances, and the regularisation of their estimate."""

    name: str
    regularisation: Regularisation = Regularisation()  # noqa: RUF009 (it is frozen)

    # Whether the diagonals of the scatter matrices are enough to estimate it.
    diagonal: ClassVar[bool] = False
    # Whether all components have one covariance.
    tied: ClassVar[bool] = False
    # Whether the constraint is about the user's own units, so that columns must share one scale.
    keeps_units: ClassVar[bool] = False

    @abstractmethod
    def constrain(
        self, scatter: np.ndarray, mass: np.ndarray, previous: Covariance | None = None
    ) -> Covariance:
        """Return the likeliest covariances under the constraint, from each component's scatter.

        A model without a closed form starts from `previous` and must not end less likely.
        """

    @abstractmethod
    def parameter_count(self, components: int, d: int) -> int:
        """Count the free parameters in all the covariances."""

    def fitted_parameter_count(self, covariance: Covariance, components: int) -> int:
        """Count those of a fitted covariance, which may have chosen its own size."""
        return self.parameter_count(components, covariance.variances.shape[1])

    def regularised(
        self, shrinkage: float = 0.0, decorrelation: float = 0.0, ridge: float = 0.0
    ) -> Self:
        return replace(self, regularisation=Regularisation(shrinkage, decorrelation, ridge))

    def scatter(self, stats: Stats) -> np.ndarray:
        """Return the part of the scatter matrices that this model reads."""
        return diagonals(stats.scatter) if self.diagonal else stats.scatter

    def prior(self, stats: Stats, floor: np.ndarray) -> CovariancePrior:
        """Return the regularisation in the units of these statistics, above a (d,) floor."""
        return self.regularisation.prior(self.scatter(stats), stats.mass, floor, self.tied)

    def estimate(
        self, stats: Stats, prior: CovariancePrior, previous: Covariance | None = None
    ) -> Covariance:
        """Take the M step for the covariances."""
        scatter, mass = prior.applied(self.scatter(stats), stats.mass, self.tied)
        if prior.stand_ins and previous and len(previous.matrices) in (1, len(mass)):
            own = np.maximum(1 / diagonals(previous.precisions), prior.least_stand_in_variances)
            diagonals(scatter)[:] += prior.stand_ins * own
            mass = mass + prior.stand_ins
        return self.constrain(scatter, mass, previous)

    def shape(self, components: int, d: int) -> tuple[int, ...]:
        """Return the shape of the matrices in scikit-learn's form."""
        return (components, d) if self.diagonal else (components, d, d)

    def compact(self, matrices: np.ndarray) -> np.ndarray:
        """Convert from the engine's form to scikit-learn's."""
        return matrices

    def expand(self, matrices: np.ndarray, d: int) -> np.ndarray:
        """Convert from scikit-learn's form to the engine's."""
        return matrices
