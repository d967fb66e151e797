"""What a report shows of a fitted classifier, read through its public attributes and methods."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gmmclf.diagnosis import Diagnosis, diagnose
from gmmclf.diagnosis.result import as_frame, number_columns
from gmmclf.report.plane import Plane, project

_VIEW_ROWS, _EXPLAINED_ROWS, _DIAGNOSED_ROWS = 4000, 300, 100_000
_BLOCK_ROWS = 500
_MOST_LISTED, _MOST_PROFILED = 30, 6


@dataclass(frozen=True)
class MixtureView:
    """A fitted model at a size that fits a page.

    Members model the same rows over again, so only the heaviest is drawn: ``components`` has
    its rows of ``components_``, ordered by class, with weights that sum to 1.
    """

    classes: list
    members: pd.DataFrame
    purity: float
    components: pd.DataFrame
    listed: pd.DataFrame
    class_table: np.ndarray  # Of the listed components.
    profiles: dict[str, pd.DataFrame]  # By column: centre, spread and shift of those listed.
    column_kinds: dict[str, str]
    truth: np.ndarray  # Of the sampled rows, in rising order.
    responsibilities: np.ndarray  # Of the sampled rows, for ``components``.
    plane: Plane | None
    importance: pd.Series
    n_explained: int
    search: pd.DataFrame
    history: list[np.ndarray]
    converged: bool
    diagnosis: Diagnosis


def view_mixture(model: Any, X: Any, truth: np.ndarray, weight: np.ndarray) -> MixtureView:
    """``truth`` holds each row's position in ``model.classes_``."""
    classes = pd.Index(model.classes_).tolist()
    kinds = dict(model.column_kinds_)
    table = model.components_.reset_index(drop=True)
    members = _members(table)
    components = table[table["member"] == members["weight"].idxmax()].assign(
        weight=lambda rows: rows["weight"] / rows["weight"].sum(),
        position=lambda rows: [classes.index(label) for label in rows["class"]],
    )
    components = components.sort_values(["position", "weight"], ascending=[True, False])
    # Every class gets its largest component listed before any gets a second.
    turn = components.assign(turn=components.groupby("position").cumcount())
    chosen = turn.sort_values(["turn", "weight"], ascending=[True, False]).index
    listed = components[components.index.isin(chosen[: np.clip(len(classes), 16, _MOST_LISTED)])]

    rows = _sample_by_class(truth, weight, _VIEW_ROWS)
    blocks = np.array_split(rows, -(-len(rows) // _BLOCK_ROWS))
    shares = np.vstack([model.responsibilities(_take(X, b))[:, components.index] for b in blocks])
    shares /= shares.sum(axis=1, keepdims=True).clip(np.finfo(float).tiny)
    # The sample favours small classes; this undoes that in the components' outlines.
    stands_for = np.bincount(truth, weight)[truth[rows]]
    stands_for /= np.bincount(truth[rows], weight[rows])[truth[rows]]
    unused = [name for name, kind in kinds.items() if kind == "unused"]
    sampled = _as_modelled(X, rows, kinds).drop(columns=unused, errors="ignore")

    explained = _sample_by_class(truth, weight, _EXPLAINED_ROWS)
    importance = model.explain(_take(X, explained)).importance
    profiled = [name for name in importance.index if f"centre_{name}" in table][:_MOST_PROFILED]
    diagnosed = _sample_by_class(truth, weight, _DIAGNOSED_ROWS)
    labels = np.array(classes, dtype=object)
    return MixtureView(
        classes=classes,
        members=members,
        purity=_mean_purity(table),
        components=components,
        listed=listed,
        class_table=np.asarray(model.class_table_)[listed.index],
        profiles={n: _profile(components, n, kinds[n]).loc[listed.index] for n in profiled},
        column_kinds=kinds,
        truth=truth[rows],
        responsibilities=shares,
        plane=project(sampled, truth[rows], shares, weight[rows] * stands_for),
        importance=importance,
        n_explained=len(explained),
        search=model.search_results_,
        history=[np.asarray(steps) for steps in model.history_],
        converged=bool(np.all(model.converged_)),
        diagnosis=diagnose(_as_modelled(X, diagnosed, kinds), labels[truth[diagnosed]]),
    )


def _members(table: pd.DataFrame) -> pd.DataFrame:
    summaries = {
        member: (rows["weight"].sum(), len(rows), _mean_purity(rows))
        for member, rows in table.groupby("member")
    }
    return pd.DataFrame.from_dict(summaries, orient="index", columns=["weight", "size", "purity"])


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


def _take(X: Any, rows: np.ndarray) -> Any:
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else np.asarray(X)[rows]


def _as_modelled(X: Any, rows: np.ndarray, kinds: dict[str, str]) -> pd.DataFrame:
    """The rows as a frame in which the model's level columns are categories."""
    frame = as_frame(_take(X, rows))
    return frame.astype({name: "category" for name in frame if kinds.get(name) == "level"})
