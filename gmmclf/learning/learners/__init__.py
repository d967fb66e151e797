"""The ways of learning a mixture, one a file, and their registry.

Each file has a `Learner`, and a function that adds that learner's candidates to a search.
"""

from collections.abc import Callable
from typing import NamedTuple

from gmmclf.learning.learner import Learner
from gmmclf.learning.learners.binned.learner import BinnedLearner, search_binned
from gmmclf.learning.learners.binned.scorecard import ScorecardLearner, search_scorecard
from gmmclf.learning.learners.discriminative import Discriminative, search_discriminative
from gmmclf.learning.learners.generative import Generative
from gmmclf.learning.learners.generative_search import search_per_class, search_shared
from gmmclf.learning.learners.projected import ProjectedLearner, search_projected
from gmmclf.learning.learners.shared import Shared
from gmmclf.learning.search import Search


class Entry(NamedTuple):
    learner: type[Learner]
    search: Callable[[Search], None]


LEARNERS = {
    entry.learner.name: entry
    for entry in (
        Entry(Generative, search_per_class),
        Entry(Shared, search_shared),
        Entry(BinnedLearner, search_binned),
        Entry(ScorecardLearner, search_scorecard),
        Entry(ProjectedLearner, search_projected),
        Entry(Discriminative, search_discriminative),
    )
}
