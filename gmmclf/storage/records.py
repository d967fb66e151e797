"""The records of formats 2 and 3 that a scorer is made of, and how any record is read and written.

A table of records gives each one's name and fields as the file has them, so code can be renamed
freely: where an attribute's name differs, the entry reads "field=attribute". A field that ends in
"?" is not in format 2, and takes its default there.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gmmclf.scoring.columns import ColumnRule
from gmmclf.scoring.components import Binned, Gaussians, Projected, Slots
from gmmclf.scoring.covariances import Dense, Diagonal, LowRank
from gmmclf.scoring.derived import Cycle, Flag, Gap, Pair, PastLimit, WholeCodes
from gmmclf.scoring.encoders import Bounds, Narrowed, Unchanged, Warp, unchanged
from gmmclf.scoring.gates import Familiarity, Space, Trust
from gmmclf.scoring.groups import Groups
from gmmclf.scoring.head import Head, Voter
from gmmclf.scoring.inputs import Inputs
from gmmclf.scoring.scorer import Scorer
from gmmclf.storage.values import flatten, restore

Records = dict[str, tuple[Any, str]]

# What a scorer is built from. A classifier has no `mixture`, and a clustering has little else.
SCORER_FIELDS = ("schema", "classes", "bounds", "average", "mixture", "column_labels")
_MIXTURE = "weights means covariance level_shares class_table=table"
SCORER_RECORDS: Records = {
    "schema": (Inputs, "columns derived empty_rows_seen"),
    "column": (ColumnRule, "name kind levels constant spelling clock? order?"),
    "flag": (Flag, "column codes blanks unseen_is_blank codes_tell? ranges?"),
    "cycle": (Cycle, "column period changes? offsets?"),
    "past limit": (PastLimit, "column spans"),
    "pair": (Pair, "column other starts counts"),
    "gap": (Gap, "column origin"),
    "whole codes": (WholeCodes, "column values"),
    "bounds": (Bounds, "edges limits flags codes? usual?"),
    "average": (Head, "members temperature priors levels=intercepts trust? familiarity?"),
    "member": (Voter, "encoder mixture groups temperature smoothing weight is_cautious?"),
    "trust": (Trust, "log_weights log_sharpness"),
    "familiarity": (Familiarity, "space prototypes intercept slope"),
    "space": (Space, "warp levels scales"),
    "warp": (Warp, "bent origins units means scales"),
    "narrowed": (Narrowed, "columns inner"),
    "no encoder": (Unchanged, ""),
    "groups": (Groups, "bounds=starts log_priors class_table=table"),
    "mixture": (Gaussians, _MIXTURE),
    "gaussian mixture": (Gaussians, f"{_MIXTURE} tail_df"),
    "full covariance": (Dense, "matrices"),
    "diagonal covariance": (Diagonal, "variances=matrices"),
    "low-rank covariance": (LowRank, "noise common scales loadings"),
    "binned mixture": (Binned, "weights class_table=table bins log_factors"),
    "projected mixture": (
        Projected,
        "weights class_table=table bins coordinates means precisions log_heights tail_df",
    ),
    "bins": (Slots, "knots starts"),
}


def written(value: Any, records: Records, special: Callable[[Any], dict[str, Any] | None]) -> Any:
    """Flatten a value. `special` gives the record of one whose fields are not its attributes."""
    names = {kind: name for name, (kind, _) in records.items()}
    numbers: dict[int, int] = {}

    def as_record(value: Any) -> dict[str, Any] | None:
        if (name := names.get(type(value))) is None:
            return special(value)
        # Members share encoders, and the density may be a member's mixture. Each is written once.
        if id(value) in numbers:
            return {"type": "same", "id": numbers[id(value)]}
        numbers[id(value)] = len(numbers)
        fields = {
            field: getattr(value, attribute) for field, attribute, _ in _fields(records, name)
        }
        return {"type": name, "id": numbers[id(value)], **fields}

    return flatten(value, as_record)


def read(node: Any, records: Records, special: dict[str, Callable[..., Any]]) -> Any:
    """Restore a value. Fields and records that are not in the table are passed over."""
    built: dict[int, Any] = {}

    def build(name: str, /, id: int, **given: Any) -> Any:
        attributes = {
            attribute: given[field]
            for field, attribute, is_optional in _fields(records, name)
            if field in given or not is_optional
        }
        built[id] = records[name][0](**attributes)
        return built[id]

    builders = {name: partial(build, name) for name in records}
    others = {"same": lambda id: built.get(id), **special}
    return restore(node, defaultdict(lambda: lambda **_: None, builders | others))


def _fields(records: Records, name: str) -> list[tuple[str, str, bool]]:
    """List each field's name in the file, its attribute, and whether it may be absent."""
    entries = [
        (entry.rstrip("?").split("="), entry[-1] == "?") for entry in records[name][1].split()
    ]
    return [(names[0], names[-1], is_optional) for names, is_optional in entries]


def read_scorer(section: Any) -> Scorer:
    return scorer_of(read(section, SCORER_RECORDS, {}))


def scorer_of(fields: dict[str, Any]) -> Scorer:
    """Build a scorer from `SCORER_FIELDS`. Each of a clustering's components is a class."""
    inputs, labels = fields["schema"], fields["column_labels"]
    if (mixture := fields.get("mixture")) is None:
        return Scorer(inputs, fields["bounds"], fields["average"], fields["classes"], labels)
    count = len(mixture.weights)
    groups = Groups(
        np.arange(count + 1), np.log(np.maximum(mixture.weights, 1e-300)), np.eye(count)
    )
    head = Head((Voter(unchanged, mixture, groups),))
    bounds = fields.get("bounds") or Bounds.none(len(inputs.numeric))
    return Scorer(inputs, bounds, head, np.arange(count), labels)
