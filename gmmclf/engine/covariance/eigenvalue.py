"""The 14 models that constrain the covariances' volumes, shapes and orientations.

A covariance is `volume * axes' @ diag(shape) @ axes`, where the shape's product is 1. A model's
three letters say whether each part is Equal across components, Varies, or is the Identity
(Celeux and Govaert, 1995).
"""

import numpy as np

from gmmclf.engine.covariance.base import Covariance, CovarianceModel
from gmmclf.engine.covariance.diagonal import DiagonalCovariance
from gmmclf.engine.covariance.full import FullCovariance
from gmmclf.engine.kernels import eigenvalue as kernels
from gmmclf.engine.matrices import diagonals
from gmmclf.scoring.rows import for_kernels

# The most rounds of an M step that has no closed form, and of one that goes on from the last.
_ROUNDS, _FURTHER_ROUNDS = 100, 10
_SCIKIT_LEARN_LETTERS = {"full": "VVV", "tied": "EEE", "diag": "VVI", "spherical": "VII"}


class Oriented(CovarianceModel):
    """Whatever the letters, users see a whole matrix for each component."""

    keeps_units = True

    def constrain(
        self, scatter: np.ndarray, mass: np.ndarray, previous: Covariance | None = None
    ) -> Covariance:
        kind = DiagonalCovariance if self.diagonal else FullCovariance
        if not scatter.size:
            return kind(scatter)
        stacked = for_kernels(scatter.reshape(len(mass), -1, scatter.shape[-1]))
        constraint = starting_constraint(self.name, stacked, previous)
        rounds = _FURTHER_ROUNDS if previous else _ROUNDS
        return kind(kernels.constrain(stacked, mass, constraint, rounds).reshape(scatter.shape))

    def parameter_count(self, components: int, d: int) -> int:
        volumes, shapes, axes = ({"I": 0, "E": 1, "V": components}[part] for part in self.name)
        return volumes + shapes * (d - 1) + axes * d * (d - 1) // 2 if d else 0

    def shape(self, components: int, d: int) -> tuple[int, ...]:
        return (components, d, d)


class AxisAligned(Oriented):
    diagonal = True

    def compact(self, matrices: np.ndarray) -> np.ndarray:
        return matrices[:, :, None] * np.eye(matrices.shape[1])

    def expand(self, matrices: np.ndarray, d: int) -> np.ndarray:
        return diagonals(matrices).copy()


# From the fewest parameters to the most, so that the simpler of two equal fits comes first.
EIGENVALUE_MODELS: tuple[CovarianceModel, ...] = (
    *map(AxisAligned, ("EII", "VII", "EEI", "VEI", "EVI", "VVI")),
    *map(Oriented, ("EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV")),
)


def letters_of(model: CovarianceModel) -> str:
    """Return the model's name among the 14, or "" if it is none of them."""
    return model.name if isinstance(model, Oriented) else _SCIKIT_LEARN_LETTERS.get(model.name, "")


def in_words(letters: str) -> str:
    """Spell out a model, as in "equal volume, varying shape, axes along the columns"."""
    words = {"E": "equal", "V": "varying"}
    volume, shape, orientation = list(letters)
    parts = [f"{words[volume]} volume", "spherical" if shape == "I" else f"{words[shape]} shape"]
    if shape != "I":
        aligned = orientation == "I"
        parts.append("axes along the columns" if aligned else f"{words[orientation]} orientation")
    return ", ".join(parts)


def starting_constraint(
    letters: str, scatter: np.ndarray, previous: Covariance | None = None
) -> kernels.Constraint:
    """Begin the rounds at `previous`, so that they cannot end less likely than it."""
    volume, shape, orientation = map("IEV".index, letters)
    volumes = np.ones(len(scatter))
    axes: np.ndarray = np.empty((0, 0, 0))
    if letters[:2] == "VE" and previous and len(previous.matrices) == len(scatter):
        volumes = np.exp(-2 * np.log(diagonals(previous.precision_cholesky)).mean(axis=1))
    if shape != orientation != kernels.IDENTITY:
        if orientation == kernels.EQUAL:
            # Any sum of matrices with the same axes has those axes.
            scatter = (previous.matrices if previous else scatter).sum(axis=0, keepdims=True)
        axes = np.linalg.eigh(scatter)[1].mT[:, ::-1].copy()
        kernels.principal_axes(scatter, axes)
    return kernels.Constraint(volume, shape, orientation, volumes, axes)
