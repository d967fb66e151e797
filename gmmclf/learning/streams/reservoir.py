"""A sample of a stream's rows so far, of bounded size, that is uniform within each class."""

from dataclasses import dataclass, replace

import numpy as np

from gmmclf.encoding import sampling
from gmmclf.encoding.sampling import Census, lowest_in_class
from gmmclf.encoding.tables import Block


@dataclass(frozen=True, eq=False)
class Reservoir:
    """Every row draws a random key, and each class keeps the rows with its lowest keys."""

    block: Block
    keys: np.ndarray
    # Each row's log loss under a model that had not learnt it. NaN until that is known.
    losses: np.ndarray

    @staticmethod
    def of(block: Block, generator: np.random.Generator) -> "Reservoir":
        return Reservoir(block, generator.random(len(block)), np.full(len(block), np.nan))

    def __getitem__(self, index: np.ndarray) -> "Reservoir":
        return Reservoir(self.block[index], self.keys[index], self.losses[index])

    def joined(self, later: "Reservoir", classes: np.ndarray) -> "Reservoir":
        return Reservoir(
            Block.joined([self.block, later.block], classes),
            np.append(self.keys, later.keys),
            np.append(self.losses, later.losses),
        )

    def thinned(self, census: Census, size: float | None = None) -> "Reservoir":
        """About `size` rows, or as many as a search takes."""
        quotas = census.quotas(size or sampling.SEARCH_ROWS)
        return self[lowest_in_class(self.keys, self.block.codes(census.classes), quotas)]

    def faded(self, factor: float) -> "Reservoir":
        """As if only that share of the rows so far had come, so that new ones displace these."""
        return replace(self, keys=self.keys / factor)

    def counts(self, classes: np.ndarray) -> dict[object, int]:
        """By label, with None for the unlabelled rows."""
        counts = np.bincount(self.block.codes(classes) + 1, minlength=len(classes) + 1)
        return dict(zip([None, *classes], counts.tolist(), strict=True))

    def mean_loss(self, census: Census) -> float:
        """An estimate, for all the rows so far, of the log loss on rows not yet learnt."""
        weights = census.reweighted(self.block).weights * np.isfinite(self.losses)
        if not weights.any():
            return np.inf
        return float(np.average(np.nan_to_num(self.losses), weights=weights))
