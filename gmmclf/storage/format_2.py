"""Writing and reading format 2.

`_RECORDS` is the format. It gives each record's name and fields as the file has them, so code can
be renamed freely: where an attribute's name differs, the entry reads "field=attribute".
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from gmmclf.encoding.bounds import Bounds
from gmmclf.encoding.columns import Column
from gmmclf.encoding.derived import Cycle, Flag, WholeCodes
from gmmclf.encoding.encoder import Unchanged
from gmmclf.encoding.schema import Schema
from gmmclf.encoding.warp import Warp
from gmmclf.engine.binned import BinnedMixture, Bins
from gmmclf.engine.covariance import COVARIANCE_MODELS, CovarianceModel
from gmmclf.engine.covariance.diagonal import DiagonalCovariance
from gmmclf.engine.covariance.full import FullCovariance
from gmmclf.engine.covariance.low_rank import LowRankCovariance
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.predictive import GaussianPredictive
from gmmclf.model.average import Average
from gmmclf.model.baseline import Baseline, Histogram
from gmmclf.model.clustering import Clustering
from gmmclf.model.density import Density
from gmmclf.model.ensemble import Ensemble, History
from gmmclf.model.groups import Groups
from gmmclf.model.member import Member, Recipe
from gmmclf.model.profiles import Profiles
from gmmclf.model.set_aside import SetAside
from gmmclf.model.typicality import Typicality
from gmmclf.storage.saved import Saved
from gmmclf.storage.values import flatten, restore

_MIXTURE = "weights means covariance level_shares class_table=table"
_MEMBER = "encoder mixture groups recipe temperature smoothing weight"

_RECORDS: dict[str, tuple[type, str]] = {
    "estimator": (Saved, "model parameters column_count column_labels"),
    "classifier": (
        Ensemble,
        "schema classes bounds average density typicality profiles history set_aside baseline",
    ),
    "clustering": (
        Clustering,
        "schema mixture covariance_model floor seen objectives=history converged search_results",
    ),
    "schema": (Schema, "columns derived empty_rows_seen new_level_chances"),
    "flag": (Flag, "column codes blanks unseen_is_blank"),
    "cycle": (Cycle, "column period"),
    "whole codes": (WholeCodes, "column values"),
    "bounds": (Bounds, "edges limits flags"),
    "baseline": (Baseline, "histograms weights cases scores atypical"),
    "histogram": (Histogram, "cuts span masses"),
    "set aside": (SetAside, "rows columns"),
    "column": (Column, "name kind levels constant spelling"),
    "warp": (Warp, "bent origins units means scales"),
    "average": (Average, "members temperature priors levels"),
    "member": (Member, _MEMBER),
    "density": (Density, _MEMBER),
    "groups": (Groups, "bounds log_priors class_table=table"),
    "recipe": (Recipe, "learner covariance_model uses_unlabelled hard"),
    "mixture": (Mixture, _MIXTURE),
    "gaussian mixture": (GaussianPredictive, f"{_MIXTURE} tail_df"),
    "binned mixture": (BinnedMixture, "weights class_table=table bins log_factors"),
    "bins": (Bins, "knots starts mass shares directions"),
    "no encoder": (Unchanged, ""),
    "full covariance": (FullCovariance, "matrices"),
    "diagonal covariance": (DiagonalCovariance, "variances=matrices"),
    "low-rank covariance": (LowRankCovariance, "noise common scales loadings"),
    "typicality": (Typicality, "centres scales reference observed weights"),
    "profiles": (Profiles, "shares purity centres spreads levels other_levels"),
    "history": (History, "search_results objectives converged seen weight_unit"),
}
_NAMES = {kind: name for name, (kind, _) in _RECORDS.items()}


def write(saved: Saved) -> dict[str, Any]:
    numbers: dict[int, int] = {}

    def as_record(value: Any) -> dict[str, Any] | None:
        if isinstance(value, CovarianceModel):
            amounts = value.regularisation
            return {
                "type": "covariance model",
                "name": value.name,
                "shrinkage": amounts.shrinkage,
                "decorrelation": amounts.decorrelation,
                "ridge": amounts.ridge,
            }
        if (name := _NAMES.get(type(value))) is None:
            return None
        # Members share encoders, and the density may be a member's mixture. Each is written once.
        if id(value) in numbers:
            return {"type": "same", "id": numbers[id(value)]}
        numbers[id(value)] = len(numbers)
        fields = {field: getattr(value, attribute) for field, attribute in _fields(name).items()}
        return {"type": name, "id": numbers[id(value)], **fields}

    return flatten(saved, as_record)


def read(contents: dict[str, Any]) -> Saved:
    built: dict[int, Any] = {}

    def build(name: str, /, id: int, **fields: Any) -> Any:
        attributes = {attribute: fields[field] for field, attribute in _fields(name).items()}
        built[id] = _RECORDS[name][0](**attributes)
        return built[id]

    builders: dict[str, Callable[..., Any]] = {
        **{name: partial(build, name) for name in _RECORDS},
        "same": lambda id: built[id],
        "covariance model": lambda name, **amounts: COVARIANCE_MODELS[name].regularised(**amounts),
    }
    return restore(contents, builders)


def _fields(name: str) -> dict[str, str]:
    """From each field's name in the file to its attribute."""
    return {entry.split("=")[0]: entry.split("=")[-1] for entry in _RECORDS[name][1].split()}
