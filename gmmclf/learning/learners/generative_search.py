"""Which mixtures are fitted by EM, for each class or shared."""

from dataclasses import replace
from functools import partial

from gmmclf.engine.covariance import DIAG, FULL, SPHERICAL, TIED, TIED_LOW_RANK, CovarianceModel
from gmmclf.engine.covariance.factor_analysis import LOW_RANK
from gmmclf.learning.learner import Candidate
from gmmclf.learning.learners.collinearity import blunt_collinear
from gmmclf.learning.learners.criteria import compare_by_criterion
from gmmclf.learning.learners.generative import Generative
from gmmclf.learning.learners.shared import Shared
from gmmclf.learning.learners.spreads import try_own_spreads
from gmmclf.learning.learners.wide import SUBSPACE
from gmmclf.learning.search import Search, resized

_SIZES = (1, 2, 4, 8, 16, 32, 64, 128, 256)
_COSTLY_SIZE = 16
# Only far past the search's budget does the smallest mixture do without correlations.
_FIRST_SIZE_ALLOWANCE = 10
# A dense covariance repays its cost from this many rows of its class for each column.
_DENSE_ROWS_A_COLUMN = 10

# Shrinkage, decorrelation and ridge, for a covariance type that the user gives.
_DENSE = ((2.0, 1e-6, 0.0), (0.02, 0.05, 0.0), (0.2, 0.01, 0.3), (2.0, 0.6, 0.0))
_REGULARISATIONS = {
    TIED: ((0.0, 1e-6, 0.0), (0.0, 0.3, 0.0), (0.0, 0.01, 0.3)),
    TIED_LOW_RANK: tuple((0.0, *amounts[1:]) for amounts in _DENSE),
    DIAG: ((2.0, 0.0, 0.0), (0.1, 0.0, 0.0), (0.5, 0.0, 0.3)),
    SPHERICAL: ((2.0, 0.0, 0.0), (0.1, 0.0, 0.0)),
}
# Under "auto". The first is the most cautious, and is the one used when no row can be held out.
# The diagonal one does the work of the last dense one. The first two keep nearly all of their
# correlations, so that they can see a slight difference between two columns.
_AUTO_MODELS = (
    TIED.regularised(decorrelation=1e-6),
    *(FULL.regularised(*amounts) for amounts in _DENSE[:-1]),
    DIAG.regularised(2.0),
)
# The same for a wide table: the base alone, and then with each component's own factors.
_LOW_RANK_MODELS = tuple(
    SUBSPACE.regularised(*amounts)
    for amounts in ((0.0, 0.6), (0.0, 0.01), (0.02, 0.03), (0.2, 0.3), (0.5, 1.0))
)


def search_per_class(search: Search) -> None:
    # Fits that ignore any unlabelled rows stay in the search, in case those rows mislead.
    first = Generative((), em=search.configuration.em)
    _search(search, first, _COSTLY_SIZE, also_supervised=search.configuration.calibrate)


def search_shared(search: Search) -> None:
    first = Shared((), em=search.configuration.em, hard=search.configuration.hard)
    _search(search, first, _COSTLY_SIZE * search.data.class_count, also_supervised=False)


def _search(search: Search, learner: Generative, costly_from: int, also_supervised: bool) -> None:
    configuration, data = search.configuration, search.data
    if configuration.selection != "cv":
        return compare_by_criterion(search, learner)
    sizes = configuration.counts or learner.sizes(data, _SIZES)
    learner = replace(learner, counts=sizes[0])
    if _reads_low_rank(search):
        learner, costly_from = replace(learner, em_model=DIAG, model=SUBSPACE), 1
    else:
        affordable = FULL if search.affordable(learner, _FIRST_SIZE_ALLOWANCE) else DIAG
        learner = replace(learner, em_model=configuration.covariance_model or affordable)
    learners = [learner]
    if (data.rows.labels < 0).any():
        semi = replace(learner, uses_unlabelled=True)
        is_open = configuration.covariance_model is None and learner.em_model == FULL
        learners = [replace(semi, em_model=TIED)] * is_open + [semi] + learners * also_supervised
    series = [Candidate(warp, learner) for learner in learners for warp in search.warps]
    variants = partial(_variants, search)
    if configuration.counts is None:
        search.grow(series, sizes, variants, costly_from)
    for counts in configuration.counts or ():
        search.judge([variant for first in series for variant in variants(resized(first, counts))])
    blunt_collinear(search)
    try_own_spreads(search)


def _reads_low_rank(search: Search) -> bool:
    configuration, labels = search.configuration, search.data.rows.labels
    # Where the likelihood itself is the aim, EM must run with the model that is asked for.
    if (
        configuration.covariance_model not in (None, LOW_RANK)
        or configuration.em.maximum_likelihood
    ):
        return False
    # Without labels EM needs the correlations to place its components, so only cost rules them out.
    unguided = Shared.name in configuration.learners or (labels < 0).any()
    return search.outgrows_dense(0 if unguided else _DENSE_ROWS_A_COLUMN)


def _variants(search: Search, candidate: Candidate) -> list[Candidate]:
    """Return the candidates that are read off one run of EM."""
    learner, tails = candidate.learner, search.configuration.tail_dfs
    assert isinstance(learner, Generative)
    return [
        replace(
            candidate,
            learner=replace(learner, model=model, tail_df=df, lightest_tails=df == max(tails)),
        )
        for model in _models(search, learner.em_model)
        for df in tails
    ]


def _models(search: Search, em_model: CovarianceModel) -> list[CovarianceModel]:
    if _reads_low_rank(search):
        return _low_rank_models(search)
    is_open = search.configuration.covariance_model is None and em_model == FULL
    if (shrinkage := search.configuration.em.shrinkage) is not None:
        models = (FULL, TIED, DIAG, SPHERICAL) if is_open else (em_model,)
        return [model.regularised(shrinkage) for model in models]
    if is_open:
        return list(_AUTO_MODELS)
    usual = _REGULARISATIONS[DIAG] if em_model.diagonal else _DENSE
    return [em_model.regularised(*amounts) for amounts in _REGULARISATIONS.get(em_model, usual)]


def _low_rank_models(search: Search) -> list[CovarianceModel]:
    shrinkage = search.configuration.em.shrinkage
    models: list[CovarianceModel] = [*_LOW_RANK_MODELS]
    if search.configuration.covariance_model is None:
        models.append(DIAG.regularised(2.0))
    if shrinkage is None:
        return models
    given = (model.regularised(shrinkage, model.regularisation.decorrelation) for model in models)
    return list(dict.fromkeys(given))
