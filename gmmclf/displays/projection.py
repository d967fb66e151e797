"""A fitted mixture's own Gaussians, on chosen columns or on the plane that parts them best."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gmmclf.displays.plane import Plane
from gmmclf.encoding.schema import Schema
from gmmclf.engine.covariance import as_covariance
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.predictive import GaussianPredictive, log_joints
from gmmclf.model.discriminants import Discriminants
from gmmclf.scoring.arrays import normalised
from gmmclf.scoring.encoders import Warp
from gmmclf.scoring.rows import Rows

_DAY = 86_400  # dates are modelled in seconds and drawn in days


@dataclass(frozen=True)
class DrawnGaussians:
    """A mixture, and the warp between its scale and the user's, if it has one."""

    schema: Schema
    mixture: Mixture
    warp: Warp | None = None

    @property
    def names(self) -> list[str]:
        return self.schema.number_names

    def on_columns(self, rows: Rows, columns: Sequence[int]) -> Plane:
        """Return the marginal Gaussians of one or two of the number columns."""
        chosen, units = np.array(columns), self._drawn_units(columns)

        def in_users_units(points: np.ndarray) -> np.ndarray:
            numbers = np.zeros((len(points), len(self.names)))
            numbers[:, chosen] = points
            return (self.warp.invert(numbers) if self.warp else numbers)[:, chosen] / units

        means, covariances = self.mixture.means[:, chosen], self._covariances(chosen)
        axes = tuple([self.names[i]] for i in columns)
        plane = Plane(rows.numbers[:, chosen] / units, means, covariances, axes, True, units > 1)
        if self.warp and self.warp.bent[chosen].any():
            return replace(plane, unbend=in_users_units)
        slopes = np.diff(in_users_units(np.repeat([[0.0], [1.0]], len(chosen), axis=1)), axis=0)
        return replace(
            plane, means=in_users_units(means), covariances=covariances * slopes * slopes.T
        )

    def rows_at(self, points: np.ndarray, columns: Sequence[int]) -> Rows:
        """Return rows of which nothing is known but these drawn values of the columns."""
        numbers = np.full((len(points), len(self.names)), np.nan)
        numbers[:, columns] = points * self._drawn_units(columns)
        return Rows.of(numbers, np.full((len(points), len(self.schema.level_sources)), -1))

    def on_best_plane(self, rows: Rows) -> Plane:
        """Project on the discriminant directions."""
        found = Discriminants.of(self.mixture)
        points = found.coordinates(self.warp(rows) if self.warp else rows)
        leading = np.argsort(-np.abs(found.loadings), axis=0)[:3]
        axes = tuple([self.names[i] for i in own] for own in leading.T)
        loadings = np.take_along_axis(found.loadings, leading, axis=0).T
        return Plane(points, found.means, found.covariances, axes, False, loadings=loadings)

    def _covariances(self, columns: np.ndarray) -> np.ndarray:
        shape = (len(self.mixture.weights), len(columns), len(columns))
        return np.broadcast_to(self.mixture.covariance.marginal(columns), shape)

    def _drawn_units(self, columns: Sequence[int]) -> np.ndarray:
        kinds = [self.schema.columns[self.schema.numeric[i]].kind for i in columns]
        return np.where(np.equal(kinds, "date"), _DAY, 1)


def responsibilities_on(plane: Plane, weights: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return (m, K) responsibilities under the plane's Gaussians, ignoring other directions."""
    empty = np.empty((len(weights), 0))
    flat = GaussianPredictive(weights, plane.means, as_covariance(plane.covariances), empty, empty)
    return normalised(log_joints(flat, Rows.of(points))).T
