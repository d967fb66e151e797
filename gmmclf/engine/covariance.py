"""The four covariance types: the one file that knows their names."""

from dataclasses import dataclass

import numpy as np

from gmmclf.engine.mixture import diagonals, each


@dataclass(frozen=True)
class Structure:
    name: str
    diagonal: bool = False
    shared: bool = False
    isotropic: bool = False

    def estimate(self, scatter: np.ndarray, mass: np.ndarray) -> np.ndarray:
        """The likeliest covariances of this type, from each component's scatter."""
        if self.diagonal:
            scatter = diagonals(scatter)
        if self.shared:
            return scatter.sum(axis=0, keepdims=True) / mass.sum()
        if self.isotropic and scatter.size:
            scatter = np.broadcast_to(scatter.mean(axis=1, keepdims=True), scatter.shape)
        return scatter / each(mass, scatter)

    def parameter_count(self, components: int, d: int) -> int:
        entries = 1 if self.isotropic else d if self.diagonal else d * (d + 1) // 2
        return entries * (1 if self.shared else components)

    def shape(self, components: int, d: int) -> tuple[int, ...]:
        """Of the matrices in scikit-learn's form."""
        matrix = () if self.isotropic else (d,) if self.diagonal else (d, d)
        return matrix if self.shared else (components, *matrix)

    def compact(self, matrices: np.ndarray) -> np.ndarray:
        """From the engine's form to scikit-learn's."""
        return matrices[0] if self.shared else matrices[:, 0] if self.isotropic else matrices

    def expand(self, matrices: np.ndarray, d: int) -> np.ndarray:
        """From scikit-learn's form to the engine's."""
        if self.isotropic:
            return np.repeat(matrices[:, None], d, axis=1)
        return matrices[None] if self.shared else matrices


FULL = Structure("full")
TIED = Structure("tied", shared=True)
DIAG = Structure("diag", diagonal=True)
SPHERICAL = Structure("spherical", diagonal=True, isotropic=True)
STRUCTURES = {structure.name: structure for structure in (FULL, TIED, DIAG, SPHERICAL)}
