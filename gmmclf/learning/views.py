"""Searching among members that use all the columns, and members that use only the telling ones."""

from dataclasses import replace

import numpy as np

from gmmclf.learning.configuration import Configuration
from gmmclf.learning.cross_validation import CrossValidator
from gmmclf.learning.learners import LEARNERS
from gmmclf.learning.screening import telling_columns
from gmmclf.learning.search import Search
from gmmclf.scoring.rows import labelled

# With more of the columns than this share, a second search would only repeat the first.
_NEARLY_ALL = 0.9
# Members trained on the labels can silence useless columns, as long as those are not the majority.
_MINORITY = 0.5


def searched(configuration: Configuration, validator: CrossValidator) -> Search:
    """Run the learners' searches. Stacking later decides whether leaving columns out has paid."""
    whole, (first, *trained) = Search(configuration, validator), configuration.learners
    columns, d = _telling(whole), len(validator.data.directions)
    narrow = replace(whole, trials=[], columns=columns)
    views = [whole, narrow] if len(columns) < _NEARLY_ALL * d else [whole]
    for view in views:
        LEARNERS[first].search(view)
    for name in trained:
        LEARNERS[name].search(narrow if len(columns) < _MINORITY * d else whole)
    return replace(whole, trials=[trial for view in views for trial in view.trials])


def _telling(search: Search) -> np.ndarray:
    """Return the columns worth keeping. One mixture is there to be read, and so keeps them all."""
    configuration, data = search.configuration, search.data
    is_alone = configuration.max_members == 1 or configuration.em.thorough
    if is_alone or not (search.validator.held_out and data.directions):
        return np.arange(len(data.directions))
    rows = search.validator.training_set(search.warps[-1]).whole.rows
    columns = telling_columns(labelled(replace(rows, weights=data.cases)))
    return np.union1d(columns, np.flatnonzero(data.directions))
