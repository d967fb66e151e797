"""The mixture that describes rows best: their density, their missing cells, and new rows."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtr

from gmmclf.encoding.schema import Schema
from gmmclf.engine.generating import draw_rows, imputed
from gmmclf.engine.predictive import GaussianPredictive, log_density
from gmmclf.model.member import Member
from gmmclf.scoring.encoders import Bounds, Warp
from gmmclf.scoring.groups import Groups
from gmmclf.scoring.rows import Rows


@dataclass(frozen=True, eq=False)
class Density(Member):
    """A Gaussian member that does not vote. The best at telling classes apart need not be this."""

    encoder: Warp
    mixture: GaussianPredictive

    @staticmethod
    def of(member: Member) -> "Density":
        """Make a density of a member, without hard votes, which would distort the classes'."""
        groups = Groups.by_component(member.mixture) if member.recipe.hard else member.groups
        return Density(
            **{**vars(member), "groups": groups, "recipe": replace(member.recipe, hard=False)}
        )

    def under(self, priors: np.ndarray | None) -> "Density":
        """Return the same classes in other shares."""
        if priors is None:
            return self
        joint = self.mixture.weights[:, None] * self.mixture.table
        joint = joint * priors / np.maximum(joint.sum(axis=0), 1e-300)
        weights = np.maximum(joint.sum(axis=1) / joint.sum(), 1e-300)
        table = joint / joint.sum() / weights[:, None]
        return replace(self, mixture=replace(self.mixture, weights=weights, table=table))

    def of_class(self, label: int) -> GaussianPredictive:
        """Return the mixture for p(row | class), of only the components that the class has."""
        groups = self.groups
        weights = (np.exp(groups.log_priors) * groups.table[:, label])[groups.of_component]
        weights *= np.exp(self.mixture.log_shares(groups.starts)) / weights.max()
        return replace(self.mixture, weights=weights).of_components(np.flatnonzero(weights))

    def log_density(self, rows: Rows) -> np.ndarray:
        """Return the log-density of the cells that are present, in the user's units."""
        warp = self.encoder
        return log_density(self.mixture, warp(rows)) + warp.log_jacobian(rows.numbers)

    def imputed(self, schema: Schema, bounds: Bounds, frame: pd.DataFrame) -> pd.DataFrame:
        """Return a copy of the frame with conditional means, or likeliest levels, in its gaps.

        A stray cell stays as it is, but says nothing about the others.
        """
        rows = schema.encode(frame)
        rows = replace(rows, numbers=np.where(bounds.strays(rows), np.nan, rows.numbers))
        expectation = partial(self._held_means, bounds)
        guesses = imputed(self.mixture, self.encoder(rows), schema.level_starts, expectation)
        return schema.fill(frame, guesses)

    def _held_means(
        self, bounds: Bounds, means: np.ndarray, variances: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        """Return the means, in the user's units, of normal variables in these columns.

        A bent column is held at its edges, since past them its tails grow exponentially.
        """
        found = self.encoder.of_columns(columns).invert(means)
        at = np.flatnonzero(self.encoder.bent[columns])
        warp, ends = self.encoder.of_columns(columns[at]), self.encoder(Rows.of(bounds.edges))
        values = np.vstack([means[at], ends.numbers[:, columns[at]]]) * warp.scales + warp.means
        held = _held_sinh(np.sqrt(variances[at]) * warp.scales, *values.clip(-100, 100))
        found[at] = np.clip(held * warp.units + warp.origins, *bounds.edges[:, columns[at]])
        return found

    def sample(
        self, schema: Schema, bounds: Bounds, count: int, generator: np.random.Generator
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """Draw rows, with numbered columns, and their class indexes."""
        mixture = self.mixture
        joint = mixture.weights[:, None] * mixture.table
        drawn = generator.choice(joint.size, count, p=joint.ravel() / joint.sum())
        components, labels = np.divmod(drawn, joint.shape[1])
        rows = draw_rows(mixture, components, schema.level_starts, generator, mixture.tail_df)
        numbers, bent = self.encoder.invert(rows.numbers), self.encoder.bent
        numbers[:, bent] = numbers[:, bent].clip(*bounds.edges[:, bent])
        return schema.made_up(replace(rows, numbers=numbers)), labels


def _held_sinh(
    spreads: np.ndarray, centres: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Return the mean sinh of normal variables that are held between `low` and `high`."""
    below, above = (low - centres) / spreads, (high - centres) / spreads
    # A sinh is two exponentials, and each has a lognormal's partial mean between the ends.
    rising, falling = (
        np.exp(np.minimum(centre + spreads**2 / 2, 700)) * (ndtr(b - spreads) - ndtr(a - spreads))
        for centre, a, b in ((centres, below, above), (-centres, -above, -below))
    )
    return (rising - falling) / 2 + np.sinh(low) * ndtr(below) + np.sinh(high) * ndtr(-above)
