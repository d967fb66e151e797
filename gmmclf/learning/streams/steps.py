"""Moving a model toward a batch."""

from dataclasses import replace

import numpy as np

from gmmclf.learning.learners import LEARNERS
from gmmclf.model.density import Density
from gmmclf.model.ensemble import Ensemble
from gmmclf.model.member import Member, with_counted_classes
from gmmclf.scoring.groups import Groups
from gmmclf.scoring.rows import Rows, labelled

_JUDGED_ROWS = 1_000


def stepped(model: Ensemble, rows: Rows, fresh: np.ndarray) -> Ensemble:
    """Learn some bounded rows. Those that are not `fresh` are copies of earlier ones."""
    seen, cases = model.history.seen, labelled(rows[fresh])
    has_trained = any(member.recipe.kind != "gaussian" for member in model.average.members)
    counts_only = has_trained and len(cases) > 0 and _is_chosen_by_label(model, cases)

    def updated(member: Member) -> Member:
        is_trained = member.recipe.kind != "gaussian"
        if is_trained and counts_only:
            weights = with_counted_classes(member, cases, seen)
            mixture = replace(member.mixture, weights=weights)  # type: ignore[type-var]
            return replace(member, mixture=mixture, groups=Groups.by_class(mixture))
        # Copies leave a mean where it is, but training on labels would learn them by heart.
        own = member.encoder(cases if is_trained else rows)
        fit = LEARNERS[member.recipe.learner].learner.update(
            member, own, seen, model.schema.level_columns
        )
        return replace(member, mixture=fit.mixture, groups=fit.groups)

    return replace(
        model,
        average=replace(model.average, members=tuple(map(updated, model.average.members))),
        density=Density.of(updated(model.density)),
        history=replace(model.history, seen=seen + rows.weights.sum()),
    )


def _is_chosen_by_label(model: Ensemble, rows: Rows) -> bool:
    """Tell whether nearly all errors go one way, as in a stream that is sorted by class.

    Such rows say how common the classes are. Training on them would only push the borders aside.
    """
    rows = rows[np.arange(0, len(rows), 1 + len(rows) // _JUDGED_ROWS)]
    probabilities = model.average.uncalibrated(rows)
    errors = (np.arange(len(probabilities))[:, None] == rows.labels) - probabilities
    net, gross = np.abs(errors @ rows.weights), np.abs(errors) @ rows.weights
    noise = np.sqrt((probabilities * (1 - probabilities) + errors**2) @ rows.weights**2 / 2)
    return bool(net.sum() > gross.sum() / 2 and (net > 4 * noise).any())
