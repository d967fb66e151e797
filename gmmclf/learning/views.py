"""Searching among members that use all the columns, and members that use only the telling ones."""

from dataclasses import replace

import numpy as np

from gmmclf.learning.configuration import Configuration
from gmmclf.learning.cross_validation import CrossValidator
from gmmclf.learning.learners import LEARNERS
from gmmclf.learning.screening import telling_columns
from gmmclf.learning.search import Search
from gmmclf.learning.training_set import TrainingSet
from gmmclf.scoring.rows import labelled

# With more of the columns than this share, a second search would only repeat the first.
_NEARLY_ALL = 0.9
# Members trained on the labels find effects that screening misses. So they keep all columns, unless
# the useless outnumber the telling by more than this, or clearly do harm and cannot be silenced.
_MOST_SURPLUS = 10


def searched(configuration: Configuration, validator: CrossValidator) -> Search:
    """Run the learners' searches, on the telling columns unless held-out rows ask for all.

    In a Gaussian a useless column costs little on average, but much where it runs to its edge.
    """
    whole, (first, *trained) = Search.of(configuration, validator), configuration.learners
    views = [whole, narrow] if (narrow := _narrowed(whole)) else [whole]
    for view in views:
        LEARNERS[first].search(view)
    is_narrow = narrow and not whole.is_clearly_better(whole.best, narrow.best)
    retired = views[-1].retired | (set(whole.trials) if is_narrow else whole.retired)
    surplus = len(whole.data.directions) - 2 * len(views[-1].data.directions)
    do_harm = narrow and whole.is_clearly_better(narrow.best, whole.best)
    for learner, search in map(LEARNERS.__getitem__, trained):
        is_swamped = surplus > _MOST_SURPLUS or (do_harm and not learner.silences_columns)
        search(views[-1] if is_narrow and is_swamped else whole)
    return replace(whole, trials=[t for view in views for t in view.trials], retired=retired)


def _narrowed(whole: Search) -> Search | None:
    """Start a search on the telling columns. One mixture is there to be read, so it keeps all."""
    configuration, validator, data = whole.configuration, whole.validator, whole.data
    is_alone = configuration.max_members == 1 or configuration.em.thorough
    if is_alone or not (validator.held_out and data.directions):
        return None
    warped = validator.training_set(whole.warps[-1])
    cases = replace(warped.whole, rows=replace(warped.whole.rows, weights=data.cases))

    def telling(part: TrainingSet) -> np.ndarray:
        columns = telling_columns(labelled(replace(part, whole=cases).rows()))
        return np.union1d(columns, np.flatnonzero(data.directions))

    if len(telling(warped)) >= _NEARLY_ALL * len(data.directions):
        return None
    by_fold = validator.workers.map("Screening", telling, warped.folds)
    # A column that most folds left out has not been judged, and one such can ruin a mixture.
    judged, counts = np.unique(np.concatenate(by_fold), return_counts=True)
    columns = judged[counts >= min(len(by_fold) / 2, counts.max())]
    plain, *warps = (validator.narrowed(it, columns, by_fold) for it in (whole.plain, *whole.warps))
    return Search(configuration, validator, [], plain, warps)
