"""The records of a whole estimator: the scorer's, as their fitted types, and all the others."""

from typing import Any

from gmmclf.encoding.columns import Column
from gmmclf.encoding.schema import Schema
from gmmclf.engine.bins import Bins
from gmmclf.engine.covariance import COVARIANCE_MODELS, CovarianceModel
from gmmclf.engine.covariance.diagonal import DiagonalCovariance
from gmmclf.engine.covariance.full import FullCovariance
from gmmclf.engine.covariance.low_rank import LowRankCovariance
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.predictive import GaussianPredictive
from gmmclf.engine.slotted import BinnedMixture, ProjectedMixture
from gmmclf.model.average import Average
from gmmclf.model.clustering import Clustering
from gmmclf.model.density import Density
from gmmclf.model.ensemble import Ensemble, History
from gmmclf.model.member import Member, Recipe
from gmmclf.model.population import Histogram, Population
from gmmclf.model.profiles import Profiles
from gmmclf.model.resamples import Resamples
from gmmclf.model.set_aside import SetAside
from gmmclf.model.sets import Standings
from gmmclf.model.typicality import ClassPeers, Typicality
from gmmclf.storage import records
from gmmclf.storage.records import SCORER_RECORDS, Records
from gmmclf.storage.saved import Saved

# The fitted types that extend a scorer's, each with its further fields.
_EXTENDED: Records = {
    "schema": (Schema, "new_level_chances"),
    "column": (Column, ""),
    "average": (Average, ""),
    "member": (Member, "recipe"),
    "mixture": (Mixture, ""),
    "gaussian mixture": (GaussianPredictive, ""),
    "full covariance": (FullCovariance, ""),
    "diagonal covariance": (DiagonalCovariance, ""),
    "low-rank covariance": (LowRankCovariance, ""),
    "binned mixture": (BinnedMixture, ""),
    "projected mixture": (ProjectedMixture, ""),
    "bins": (Bins, "mass shares directions"),
}
_RECORDS: Records = {
    **SCORER_RECORDS,
    **{name: (it, f"{SCORER_RECORDS[name][1]} {more}") for name, (it, more) in _EXTENDED.items()},
    "density": (Density, "encoder mixture groups temperature smoothing weight recipe"),
    "recipe": (Recipe, "learner covariance_model uses_unlabelled hard trial?"),
    "typicality": (Typicality, "centres scales reference observed weights by_class?"),
    "class peers": (ClassPeers, "reference observed weights density"),
    "profiles": (Profiles, "shares purity centres spreads levels other_levels"),
    "set aside": (SetAside, "rows columns"),
    "baseline": (Population, "histograms weights cases scores atypical group_size? likeness?"),
    "histogram": (Histogram, "cuts span masses"),
    "standings": (Standings, "quantiles cases priors"),
    "resamples": (Resamples, "members cases"),
    "history": (History, "search_results objectives converged seen weight_unit"),
    # Format 3 has sections in place of these three.
    "estimator": (Saved, "model parameters column_count column_labels"),
    "classifier": (
        Ensemble,
        "schema classes bounds average density typicality profiles history set_aside "
        "baseline=population",
    ),
    "clustering": (
        Clustering,
        "schema mixture covariance_model floor seen objectives=history converged search_results",
    ),
}


def written(value: Any) -> Any:
    return records.written(value, _RECORDS, _covariance_model_record)


def read(node: Any) -> Any:
    return records.read(node, _RECORDS, {"covariance model": _covariance_model})


def _covariance_model_record(value: Any) -> dict[str, Any] | None:
    if not isinstance(value, CovarianceModel):
        return None
    return {"type": "covariance model", "name": value.name, **vars(value.regularisation)}


def _covariance_model(name: str, **amounts: float) -> CovarianceModel:
    return COVARIANCE_MODELS[name].regularised(**amounts)
