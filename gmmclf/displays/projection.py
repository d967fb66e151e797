"""A fitted mixture's own Gaussians, on chosen columns or on the plane that parts them best."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import eigh

from gmmclf.displays.plane import Plane
from gmmclf.encoding.schema import Schema
from gmmclf.engine.covariance import as_covariance
from gmmclf.engine.generating import imputed
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.predictive import GaussianPredictive, log_joints
from gmmclf.scoring.arrays import normalised
from gmmclf.scoring.encoders import Warp
from gmmclf.scoring.rows import Rows

_DAY = 86_400  # dates are modelled in seconds and drawn in days


@dataclass(frozen=True)
class Gaussians:
    """A mixture, and the warp between its scale and the user's, if it has one."""

    schema: Schema
    mixture: Mixture
    warp: Warp | None = None

    @property
    def names(self) -> list[str]:
        return [self.schema.columns[j].name for j in self.schema.numeric]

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
        """Project on the directions in which the means differ most, against the spread within.

        Where the means differ along one line only, the second direction is that in which the
        covariances differ most (as in Scrucca, 2010), or failing that the widest.
        """
        mixture, weights = self.mixture, self.mixture.weights
        covariances, centre = self._covariances(np.arange(len(self.names))), weights @ mixture.means
        scales = np.sqrt(weights @ (covariances.diagonal(0, 1, 2) + (mixture.means - centre) ** 2))
        means = (mixture.means - centre) / scales
        covariances = covariances / np.outer(scales, scales)
        # The ridge keeps a direction with next to no spread from looking like the most telling.
        within = np.tensordot(weights, covariances, 1) + 1e-4 * np.eye(len(scales))
        between, gaps = means.T * weights @ means, covariances - within
        unlike = np.tensordot(weights, gaps @ np.linalg.inv(within) @ gaps, 1)
        total = within + between
        directions = eigh(between + 1e-3 * unlike + 1e-5 * within @ within, within)[1][:, [-1, -2]]
        closeness = total @ directions / np.sqrt(total.diagonal())[:, None]
        leading = np.argsort(-np.abs(closeness), axis=0)
        directions *= np.sign(closeness[leading[0], [0, 1]])
        return Plane(
            (self._filled(rows) - centre) / scales @ directions,
            means @ directions,
            directions.T @ covariances @ directions,
            tuple([self.names[i] for i in own[:3]] for own in leading.T),
            False,
        )

    def _filled(self, rows: Rows) -> np.ndarray:
        """Return the numbers on the mixture's scale, with conditional means in the gaps."""
        rows = self.warp(rows) if self.warp else rows
        guesses = imputed(GaussianPredictive.of(self.mixture), rows, np.zeros(1, int))
        return np.where(np.isnan(rows.numbers), guesses.numbers, rows.numbers)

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
