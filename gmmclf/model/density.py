"""The mixture that describes rows best: their density, their missing cells, and new rows."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from gmmclf.encoding.schema import Schema
from gmmclf.engine.generating import draw_rows, imputed
from gmmclf.engine.predictive import GaussianPredictive, log_joints
from gmmclf.model.member import Member
from gmmclf.scoring.encoders import Warp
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

    def log_density(self, rows: Rows) -> np.ndarray:
        """Return the log-density of the cells that are present, in the user's units."""
        joints = log_joints(self.mixture, self.encoder(rows))
        return logsumexp(joints, axis=0) + self.encoder.log_jacobian(rows.numbers)

    def imputed(self, schema: Schema, frame: pd.DataFrame) -> pd.DataFrame:
        """Return a copy of the frame with conditional means, or likeliest levels, in its gaps."""
        rows = self.encoder(schema.encode(frame))
        return schema.fill(
            frame, imputed(self.mixture, rows, schema.level_starts, self.encoder.invert)
        )

    def sample(
        self, schema: Schema, count: int, generator: np.random.Generator
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """Draw rows, with numbered columns, and their class indexes."""
        mixture = self.mixture
        joint = mixture.weights[:, None] * mixture.table
        drawn = generator.choice(joint.size, count, p=joint.ravel() / joint.sum())
        components, labels = np.divmod(drawn, joint.shape[1])
        return self.drawn(schema, components, generator), labels

    def drawn(
        self, schema: Schema, components: np.ndarray, generator: np.random.Generator
    ) -> pd.DataFrame:
        """Draw a row from each of these components, with numbered columns."""
        mixture = self.mixture
        rows = draw_rows(mixture, components, schema.level_starts, generator, mixture.tail_df)
        used = schema.decode(self.encoder.invert(rows.numbers), rows.levels)
        columns = {j: used.get(j, column.constant) for j, column in enumerate(schema.columns)}
        return pd.DataFrame(columns, range(len(components)))
