"""What a report shows of a fitted classifier, read through its public attributes and methods."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gmmclf.diagnosis import Diagnosis, diagnose
from gmmclf.diagnosis.frames import number_columns
from gmmclf.report.plane import Plane, project

_VIEW_ROWS, _DIAGNOSED_ROWS = 4000, 100_000
_BLOCK_ROWS = 500
_MOST_LISTED, _MOST_PROFILED = 30, 6


@dataclass(frozen=True)
class MixtureView:
    """A fitted model at a size that fits a page.

    ``components`` has those of all members, ordered by the class that they vote for. ``listed``
    has the ones that matter: those that claim most of the rows when labels are hidden. Both add
    to ``components_`` the share ``claimed`` of the given rows, and a ``rank`` by it.
    """

    classes: list
    members: pd.DataFrame  # The weight, size and kind of each.
    purity: float
    components: pd.DataFrame
    listed: pd.DataFrame
    claims: np.ndarray  # (listed, classes) each class's share of the rows that they claim.
    unlisted: pd.DataFrame  # (classes, classes) what each class's other components claim.
    profiles: dict[str, pd.DataFrame]  # By column: centre, spread, shift and share of blanks.
    column_kinds: dict[str, str]
    truth: np.ndarray  # Of the sampled rows, in rising order.
    responsibilities: np.ndarray  # Of the sampled rows, for ``components``.
    plane: Plane | None
    search: pd.DataFrame
    history: list[np.ndarray]
    converged: bool
    diagnosis: Diagnosis


def view_mixture(
    model: Any, frame: pd.DataFrame, truth: np.ndarray, weight: np.ndarray, leading: list[str]
) -> MixtureView:
    """``truth`` holds each row's position in ``model.classes_``; ``leading`` ranks the columns."""
    classes = pd.Index(model.classes_).tolist()
    kinds = dict(model.column_kinds_)
    rows = _sample_by_class(truth, weight, _VIEW_ROWS)
    blocks = np.array_split(rows, -(-len(rows) // _BLOCK_ROWS))
    shares = np.vstack([model.responsibilities(frame.iloc[block]) for block in blocks])
    # The sample favours small classes, and these weights undo that.
    stands_for = weight[rows] * np.bincount(truth, weight)[truth[rows]] / weight.sum()
    stands_for /= np.bincount(truth[rows], weight[rows])[truth[rows]]
    claimed = (shares.T * stands_for) @ np.eye(len(classes))[truth[rows]]

    table = model.components_.reset_index(drop=True)
    components = table.assign(
        claimed=claimed.sum(axis=1), position=[classes.index(label) for label in table["class"]]
    ).sort_values(["position", "claimed"], ascending=[True, False])
    # Every class gets its largest component listed before any gets a second.
    turn = components.assign(turn=components.groupby("position").cumcount())
    chosen = turn.sort_values(["turn", "claimed"], ascending=[True, False]).index
    components["rank"] = pd.Series(range(len(chosen)), chosen)
    listed = components[components["rank"] < np.clip(len(classes), 12, _MOST_LISTED)]
    rest = components.drop(listed.index)
    unlisted = pd.DataFrame(claimed[rest.index]).groupby(rest["position"].to_numpy()).sum()
    members = _members(table)
    shares = shares[:, components.index]
    # Each member shares out every row, so its components are outlined as if it stood alone.
    alone = shares / members["weight"][components["member"]].to_numpy().clip(1e-300)

    unused = [name for name, kind in kinds.items() if kind == "unused"]
    sampled = _as_modelled(frame.iloc[rows], kinds).drop(columns=unused)
    claims = shares * stands_for[:, None]
    blanks = sampled.isna().T @ (claims / claims.sum(axis=0).clip(1e-300))
    profiled = [name for name in leading if f"centre_{name}" in table][:_MOST_PROFILED]
    profiles = {
        name: _profile(components, name, kinds[name]).assign(blank=blanks.loc[name].to_numpy())
        for name in profiled
    }
    diagnosed = _sample_by_class(truth, weight, _DIAGNOSED_ROWS)
    labels = np.array(classes, dtype=object)
    return MixtureView(
        classes=classes,
        members=members,
        purity=_mean_purity(table),
        components=components,
        listed=listed,
        claims=claimed[listed.index] / listed[["claimed"]].to_numpy().clip(1e-300),
        unlisted=unlisted[unlisted.any(axis=1)],
        profiles={name: profile.loc[listed.index] for name, profile in profiles.items()},
        column_kinds=kinds,
        truth=truth[rows],
        responsibilities=shares,
        plane=project(sampled, truth[rows], alone, stands_for),
        search=model.search_results_,
        history=[np.asarray(steps) for steps in model.history_],
        converged=bool(np.all(model.converged_)),
        diagnosis=diagnose(_as_modelled(frame.iloc[diagnosed], kinds), labels[truth[diagnosed]]),
    )


def _members(table: pd.DataFrame) -> pd.DataFrame:
    members = table.groupby("member")
    return members.agg(weight=("weight", "sum"), size=("weight", "size"), kind=("kind", "first"))


def _mean_purity(components: pd.DataFrame) -> float:
    known = components.dropna(subset="purity")
    return float(np.average(known["purity"], weights=known["weight"]))


def _profile(components: pd.DataFrame, name: str, kind: str) -> pd.DataFrame:
    """``shift`` is the centre's distance from the overall mean, in standard deviations."""
    profile = components[[f"centre_{name}", f"spread_{name}"]].set_axis(
        ["centre", "spread"], axis=1
    )
    if kind == "level":
        return profile.assign(shift=0.0)
    centre, spread = number_columns(profile.infer_objects()).to_numpy().T
    offset = centre - np.average(centre, weights=components["weight"])
    overall = np.hypot.reduce(np.hypot(offset, spread) * np.sqrt(components["weight"].to_numpy()))
    return profile.assign(shift=np.nan_to_num(offset / (overall or 1)))


def _sample_by_class(truth: np.ndarray, weight: np.ndarray, size: int) -> np.ndarray:
    """About ``size`` rows of positive weight, ordered by class, with rare classes kept whole."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(weight))
    rows = rows[np.argsort(truth[rows], kind="stable")]
    place_in_class = np.arange(len(rows)) - np.searchsorted(truth[rows], truth[rows])
    return rows[place_in_class <= np.sort(place_in_class)[:size][-1]]


def _as_modelled(frame: pd.DataFrame, kinds: dict[str, str]) -> pd.DataFrame:
    """The rows under the model's names for the columns, with its level columns as categories."""
    named = frame if set(frame.columns) == set(kinds) else frame.set_axis(list(kinds), axis=1)
    levels = [name for name, kind in kinds.items() if kind == "level"]
    return named.infer_objects().astype(dict.fromkeys(levels, "category"))
