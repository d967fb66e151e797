"""The mixture that describes rows best: their density, their missing cells, and new rows."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from gmmclf.encoding.schema import Schema
from gmmclf.encoding.warp import Warp
from gmmclf.engine.generating import draw_rows, imputed
from gmmclf.engine.mixture import normalised
from gmmclf.engine.predictive import GaussianPredictive, log_joints
from gmmclf.engine.rows import Rows
from gmmclf.model.groups import Groups
from gmmclf.model.member import Member


@dataclass(frozen=True, eq=False)
class Density(Member):
    """A Gaussian member that does not vote. The best at telling classes apart need not be this."""

    encoder: Warp
    mixture: GaussianPredictive

    @staticmethod
    def of(member: Member) -> "Density":
        """Typicality needs each class's density, which hard votes would distort."""
        groups = Groups.by_component(member.mixture) if member.recipe.hard else member.groups
        return Density(
            **{**vars(member), "groups": groups, "recipe": replace(member.recipe, hard=False)}
        )

    def under(self, priors: np.ndarray | None) -> "Density":
        """The same classes in other shares."""
        if priors is None:
            return self
        joint = self.mixture.weights[:, None] * self.mixture.table
        joint = joint * priors / np.maximum(joint.sum(axis=0), 1e-300)
        weights = np.maximum(joint.sum(axis=1) / joint.sum(), 1e-300)
        table = joint / joint.sum() / weights[:, None]
        return replace(self, mixture=replace(self.mixture, weights=weights, table=table))

    def log_density(self, rows: Rows) -> np.ndarray:
        """(n,) of the cells that are present, in the user's units."""
        joints = log_joints(self.mixture, self.encoder(rows))
        return logsumexp(joints, axis=0) + self.encoder.log_jacobian(rows.numbers)

    def impute(self, schema: Schema, frame: pd.DataFrame) -> pd.DataFrame:
        """A copy of the frame with conditional means, or likeliest levels, in its gaps."""
        filled = imputed(
            self.mixture,
            self.encoder(schema.encode(frame)),
            lambda warped: normalised(log_joints(self.mixture, warped)),
            schema.level_starts,
            self.encoder.invert,
        )
        return schema.fill(frame, filled)

    def sample(
        self, schema: Schema, count: int, generator: np.random.Generator
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """New rows, with numbered columns, and their class indexes."""
        mixture = self.mixture
        joint = mixture.weights[:, None] * mixture.table
        drawn = generator.choice(joint.size, count, p=joint.ravel() / joint.sum())
        components, labels = np.divmod(drawn, joint.shape[1])
        rows = draw_rows(mixture, components, schema.level_starts, generator, mixture.tail_df)
        used = schema.decode(self.encoder.invert(rows.numbers), rows.levels)
        columns = {j: used.get(j, column.constant) for j, column in enumerate(schema.columns)}
        return pd.DataFrame(columns, range(count)), labels
