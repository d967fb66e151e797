"""A sample of a stream's rows so far, of bounded size, that is uniform within each class.

A clustering's rows have no labels, and so are all one class.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gmmclf.encoding.sampling import Census, lowest_in_class
from gmmclf.encoding.schema import Schema
from gmmclf.encoding.tables import Block
from gmmclf.learning.streams.made_up import like_made_up

# A class may have this many times another's share of real rows, before a search could use that.
_TOLERATED_RATIO = 1.2


@dataclass(frozen=True, eq=False)
class Reservoir:
    """Every row draws a random key, and each class keeps the rows with its lowest keys."""

    seed: int
    block: Block
    keys: np.ndarray
    # Each row's log loss under a classifier that had not learnt it. NaN until that is known.
    losses: np.ndarray
    is_real: np.ndarray
    made_up_in: Schema | None = None  # if the stream began with made-up rows
    batches: int = 0

    @staticmethod
    def empty(seed: int) -> "Reservoir":
        nothing = np.empty(0)
        return Reservoir(
            seed, Block(nothing, pd.Categorical([]), nothing), nothing, nothing, nothing > 0
        )

    @staticmethod
    def made_up(
        seed: int, block: Block, census: Census, schema: Schema, generator: np.random.Generator
    ) -> "Reservoir":
        """Start from made-up rows, with the lowest keys that the census's rows would have drawn."""
        codes = block.codes(census.classes) % len(census.rows)
        shares = np.minimum(np.bincount(codes)[codes] / census.rows[codes], 1)
        keys = generator.random(len(block)) * shares
        return Reservoir(
            seed, block, keys, np.full(len(block), np.nan), np.zeros(len(block), bool), schema
        )

    def joined(self, batch: Block, classes: np.ndarray) -> "Reservoir":
        """Add all the rows of a batch."""
        batch = like_made_up(self.made_up_in, batch) if self.made_up_in else batch
        keys = np.random.default_rng([self.seed, self.batches + 1]).random(len(batch))
        return replace(
            self,
            block=Block.joined([self.block, batch], classes) if self.block else batch,
            keys=np.append(self.keys, keys),
            losses=np.append(self.losses, np.full(len(batch), np.nan)),
            is_real=np.append(self.is_real, np.ones(len(batch), bool)),
            batches=self.batches + 1,
        )

    def thinned(self, census: Census, size: float) -> "Reservoir":
        """Keep about `size` rows."""
        quotas = census.quotas(size)
        kept = lowest_in_class(self.keys, self.block.codes(census.classes), quotas)
        parts = ("block", "keys", "losses", "is_real")
        return replace(self, **{name: getattr(self, name)[kept] for name in parts})

    def faded(self, factor: float) -> "Reservoir":
        """Let new rows displace these, as if only that share of the rows so far had come."""
        return replace(self, keys=self.keys / factor)

    def surplus(self, classes: np.ndarray) -> np.ndarray:
        """Index each class's real rows beyond about the least share that any class has of them."""
        labels = self.block.codes(classes)
        own = [np.flatnonzero(labels == label) for label in np.unique(labels[labels >= 0])]
        share = _TOLERATED_RATIO * min(self.is_real[rows].mean() for rows in own)
        return np.concatenate([it[self.is_real[it]][round(share * len(it)) :] for it in own])

    def counts(self, classes: np.ndarray) -> dict[object, int]:
        """Count the rows that are worth a search, by label, with None for the unlabelled ones.

        A search sees only look-alikes of the surplus, which add little to a class's made-up rows.
        """
        labels = self.block.codes(classes)
        if self.made_up_in:
            surplus = self.surplus(classes)
            labels = np.delete(labels, surplus[np.isin(labels[surplus], labels[~self.is_real])])
        counts = np.bincount(labels + 1, minlength=len(classes) + 1)
        return dict(zip([None, *classes], counts.tolist(), strict=True))
