"""What each component stands for, in the user's units."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gmmclf.encoding.schema import Schema
from gmmclf.engine.mixture import Mixture
from gmmclf.model.average import Average
from gmmclf.scoring.checks import require, require_numbers
from gmmclf.scoring.encoders import Warp
from gmmclf.scoring.groups import Groups


@dataclass(frozen=True, eq=False)
class Profiles:
    """A row for each of the members' K components, over d number and q level columns."""

    shares: np.ndarray  # (K,) of its group's weight
    purity: np.ndarray  # (K,) its class's share of the rows that it claims
    centres: np.ndarray  # (K, d) medians
    spreads: np.ndarray  # (K, d) half the central 68%, which for a normal is its deviation
    levels: np.ndarray  # (K, q) the likeliest, numbered as in `Rows.levels`
    other_levels: np.ndarray  # (K, q) the chance of another

    @staticmethod
    def joined(parts: list["Profiles"]) -> "Profiles":
        arrays = (vars(part).values() for part in parts)
        return Profiles(*map(np.concatenate, zip(*arrays, strict=True)))

    @staticmethod
    def of_parameters(
        schema: Schema, warp: Warp, mixture: Mixture, groups: Groups, purity: np.ndarray
    ) -> "Profiles":
        """Describe Gaussian components by their own parameters."""
        deviations = np.sqrt(mixture.covariance.variances)
        low, centres, high = (warp.invert(mixture.means + side * deviations) for side in (-1, 0, 1))
        return Profiles(
            mixture.weights / np.exp(groups.log_priors)[groups.of_component],
            purity,
            centres,
            (high - low) / 2,
            *likeliest_levels(schema, mixture.level_shares),
        )

    def table(self, schema: Schema, classes: np.ndarray, average: Average) -> pd.DataFrame:
        """Return the classifier's `components_`."""
        mixtures = [member.mixture for member in average.members]
        sizes = [len(mixture.weights) for mixture in mixtures]
        own = np.concatenate([mixture.table.argmax(axis=1) for mixture in mixtures])
        fitted_rate = mixtures[0].weights @ mixtures[0].table
        columns = {
            "member": np.repeat(range(len(mixtures)), sizes),
            "kind": np.repeat([m.recipe.kind for m in average.members], sizes),
            "weight": average.component_weights(self.shares),
            "class": classes[own],
            "purity": self.purity,
            "lift": self.purity / fitted_rate[own],
            **{f"p_{label}": p for label, p in zip(classes, average.class_table.T, strict=True)},
        }
        return pd.DataFrame(columns | self.centres_and_spreads(schema))

    def centres_and_spreads(self, schema: Schema) -> dict[str, Any]:
        """Return two columns of `components_` for each column that the model uses."""
        spreads, columns = np.hstack([self.spreads, self.other_levels]).T, {}
        spread_of = dict(zip(schema.numeric + schema.categorical, spreads, strict=True))
        for j, centres in schema.decode(self.centres, self.levels).items():
            name, is_date = schema.columns[j].name, schema.columns[j].kind == "date"
            if schema.columns[j].order:  # its spread is in ranks, so its centre is too
                centres = self.centres[:, schema.numeric.index(j)]
            columns[f"centre_{name}"] = centres
            columns[f"spread_{name}"] = spread_of[j].astype("m8[s]" if is_date else float)
        return columns

    def check(self, schema: Schema, count: int) -> None:
        shape, levels = (count, len(schema.categorical)), len(schema.level_columns)
        require_numbers("the purities", self.purity, (count,), 0, 1 + 1e-6)
        require(self.centres.shape == (count, len(schema.numeric)), "the components' centres")
        require_numbers("the components' levels", self.levels, shape, 0, levels)


def likeliest_levels(schema: Schema, level_shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shape, starts = (len(level_shares), len(schema.categorical)), schema.level_starts
    levels, others = np.empty(shape, int), np.empty(shape)
    for i in range(shape[1]):
        shares = level_shares[:, starts[i] : starts[i + 1]]
        levels[:, i], others[:, i] = starts[i] + shares.argmax(axis=1), 1 - shares.max(axis=1)
    return levels, others
