"""A stream's searches: when it has outgrown one, and whether the next one's model is better."""

from dataclasses import dataclass, replace

import numpy as np

from gmmclf.encoding.sampling import Census, take_census
from gmmclf.encoding.tables import Block, MemoryTable
from gmmclf.engine.slotted import BinnedMixture
from gmmclf.learning.classifier import fit_classifier
from gmmclf.learning.configuration import Configuration
from gmmclf.learning.streams.disguise import disguised
from gmmclf.learning.streams.losses import loss_on, recorded_loss
from gmmclf.learning.streams.made_up import with_spellings
from gmmclf.learning.streams.reservoir import Reservoir
from gmmclf.model.ensemble import Ensemble


@dataclass(frozen=True)
class Growth:
    """How large a stream was at a search."""

    counts: dict[object, int]  # the reservoir's rows of each class
    remembered: float = 1.0  # the share of its rows that drift has left

    def has_new_class(self, counts: dict[object, int]) -> bool:
        """Tell whether a class has been announced since, or has had its first rows."""
        return any(
            label not in self.counts or (n and not self.counts[label])
            for label, n in counts.items()
            if label is not None
        )

    def is_outgrown(self, counts: dict[object, int]) -> bool:
        doubled = any(n and n >= 2 * self.counts[label] for label, n in counts.items())
        return doubled or self.remembered < 0.5


@dataclass(frozen=True, eq=False)
class Proposal:
    """The model that a search found."""

    model: Ensemble
    loss: float  # on held-out rows
    is_whole: bool  # whether it has learnt from all the stream's rows
    has_counts: bool  # whether the weights were taken for counts of cases

    def replaces(self, present: Ensemble, reservoir: Reservoir, census: Census) -> bool:
        """Compare it with the present model, which may have learnt from many more rows."""
        # That model's record on rows not yet learnt would not show harm that later steps have done.
        loss = max(recorded_loss(reservoir, census), loss_on(reservoir, census, present))
        return self.is_whole or not self.loss > loss


def has_other_constraints(model: Ensemble, configuration: Configuration) -> bool:
    """Tell whether the monotonic constraints, or the special codes, are new since the search."""
    member, schema = model.average.members[0], model.schema
    signs = member.mixture.bins.directions if isinstance(member.mixture, BinnedMixture) else ()
    columns = np.array(schema.numeric)[getattr(member.encoder, "columns", slice(None))]
    held = {j: sign for j, sign in zip(columns, signs, strict=False) if sign}
    asked = {
        j: it for j, it in configuration.directions.items() if schema.columns[j].kind != "unused"
    }
    known = {(flag.column, code) for flag in schema.flags.values() for code in flag.codes}
    codes = {(j, it) for j in schema.numeric for it in configuration.special_codes.get(j, ())}
    return held != asked or not codes <= known


def propose(
    configuration: Configuration,
    present: Ensemble | None,
    reservoir: Reservoir,
    pool: Block,
    census: Census,
    has_counts: bool,
) -> Proposal:
    """Search on the reservoir. Finish on the `pool` that it came from, if that has every row."""
    is_whole = len(pool) == census.rows.sum() and not reservoir.made_up_in
    table = MemoryTable(pool, configuration.threads) if is_whole else None
    sample = census.reweighted(disguised(reservoir, present, census.classes, configuration))
    if has_counts:  # tables of counts add up to one, and only then are taken for one
        sample, table = sample.merged(), None
        census = take_census(MemoryTable(sample), census.classes)
    model, loss = fit_classifier(configuration, sample, census, table)
    model = replace(model, schema=with_spellings(model.schema, reservoir.made_up_in))
    return Proposal(model, loss, is_whole, model.history.seen > 2 * census.rows.sum())
