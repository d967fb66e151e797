"""Refitting a model's members under a Bayesian bootstrap (Rubin, 1981), with no new search.

The members are rebuilt from what a model file holds, so a loaded model can be resampled too.
"""

from dataclasses import replace

import numpy as np

from gmmclf.encoding.cases import find_cases
from gmmclf.encoding.folds import NEVER_HELD_OUT
from gmmclf.encoding.tables import Block
from gmmclf.engine.covariance import DIAG
from gmmclf.engine.predictive import GaussianPredictive
from gmmclf.learning.configuration import Configuration
from gmmclf.learning.cross_validation import CrossValidator
from gmmclf.learning.learner import Learner
from gmmclf.learning.learners import LEARNERS
from gmmclf.learning.learners.binned.learner import BinnedLearner
from gmmclf.learning.learners.generative import Generative
from gmmclf.learning.learners.projected import ProjectedLearner
from gmmclf.learning.learners.shared import Shared
from gmmclf.learning.learners.wide import SUBSPACE, has_shared_base
from gmmclf.learning.neighbourhoods import likely_families
from gmmclf.learning.progress import Workers, progress_bar
from gmmclf.learning.training_set import SearchRows
from gmmclf.learning.whole_table import class_weighted
from gmmclf.model.ensemble import Ensemble
from gmmclf.model.member import Member
from gmmclf.model.resamples import Resamples
from gmmclf.weights import effective_count


def resample(
    model: Ensemble, configuration: Configuration, sample: Block, share: float, count: int
) -> Resamples:
    """Refit the members `count` times to a sample, which is that `share` of the training rows."""
    schema, members = model.schema, model.average.members
    factors = configuration.class_factors(len(model.classes))
    rows = class_weighted(factors, sample.rows(schema, model.classes))
    cells, groups = np.hstack([rows.numbers, rows.levels]), sample.groups
    rows = model.bounds.for_training(rows)
    if groups is None and any(member.is_cautious for member in members):
        groups = likely_families(rows, schema.level_columns, configuration.sizes, by_closeness=True)
    cases = find_cases(cells, rows.labels, rows.weights, groups)
    masses = np.bincount(cases.units, rows.weights)
    # A row of a table of counts is many cases, and the mean of their weights varies less.
    is_divisible = cases.separate and groups is None
    sizes = np.bincount(cases.units, cases.counts) if is_divisible else np.ones(len(masses))
    sizes = sizes / share
    directions = tuple(configuration.directions.get(j, 0) for j in schema.numeric)

    def refit(number: int) -> tuple[Member, ...]:
        generator = np.random.default_rng([configuration.seed, number])
        weights = rows.weights * (generator.gamma(sizes) / sizes + 1e-9)[cases.units]
        own = replace(rows, weights=weights / weights.sum() * model.history.seen * share)
        data = SearchRows(own, cases.counts, len(model.classes), schema.level_columns, directions)
        validator = CrossValidator(data, np.full(len(own), NEVER_HELD_OUT), False, workers)
        refits = []
        for member in members:
            seed = int(generator.integers(2**31))
            learner = _enlarged(_learner(model, member, configuration, seed), model, data)
            fit = learner.fit(validator.training_set(member.encoder))
            refits.append(member.refitted(fit.mixture, fit.groups))
        return tuple(refits)

    with progress_bar(configuration.verbose, configuration.sizes) as bar:
        workers = Workers(configuration.threads, bar, False)
        refitted = workers.map("Resampling", refit, range(count))
    return Resamples(tuple(refitted), float(effective_count(masses / sizes, sizes)))


def _enlarged(learner: Learner, model: Ensemble, data: SearchRows) -> Learner:
    """Give a Gaussian learner one more component a class, if the search tried so many.

    On few rows the search prefers sizes too small for the truth. Refits of those sizes would all
    miss the same structure, and agree on a wrong answer.
    """
    size = max(learner.counts) + 1
    if (
        not isinstance(learner, Generative)
        or size > model.history.search_results["n_components"].max()
    ):
        return learner
    return replace(learner, counts=tuple(map(max, learner.counts, *learner.sizes(data, [size]))))


def _learner(model: Ensemble, member: Member, configuration: Configuration, seed: int) -> Learner:
    """Rebuild the learner of a member, with another seed."""
    mixture, recipe, results = member.mixture, member.recipe, model.history.search_results
    owners = np.bincount(mixture.table.argmax(axis=1), minlength=len(model.classes))
    counts = tuple(owners.tolist())
    kind, constraint = LEARNERS[recipe.learner].learner, recipe.covariance_model
    if issubclass(kind, BinnedLearner):
        hides = "hides_cells" in results and bool(results["hides_cells"][recipe.trial])
        variance = results["deviation_variance"][recipe.trial]
        return kind(counts, seed, variance=variance, hides_cells=hides)
    if recipe.learner == ProjectedLearner.name:
        return ProjectedLearner(counts, seed, steps=int(results["steps"][recipe.trial]))
    assert issubclass(kind, Generative)
    assert isinstance(mixture, GaussianPredictive)
    assert constraint
    em_model = constraint.regularised()
    if has_shared_base(mixture, constraint):
        em_model, constraint = DIAG, replace(SUBSPACE, regularisation=constraint.regularisation)
    em = replace(configuration.em, seed=seed, keep_small=True)
    settings = em_model, constraint, mixture.tail_df, recipe.uses_unlabelled, em
    if recipe.learner == Shared.name:
        return Shared((sum(counts),), *settings, hard=recipe.hard)
    return kind(counts, *settings)
