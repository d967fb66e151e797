"""What a clustering found in a table, and the page that reports it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from gmmclf.calibration import fuzzy_rand_index, purity
from gmmclf.drawing import MOST_LISTED, spell
from gmmclf.estimators.mixture import GaussianMixture
from gmmclf.estimators.mixture_summary import describe_model
from gmmclf.estimators.summary_text import profile_table
from gmmclf.report import tables
from gmmclf.report.cluster_verdict import SURE, judge_clusters
from gmmclf.report.model_tables import tint
from gmmclf.report.rendering import data_hash, write_page
from gmmclf.report.stability import Matches, resampled_stability
from gmmclf.report.verdict import Verdict
from gmmclf.scoring.text import as_text

_LISTED_ROWS, _LISTED_CELLS = 10, 4
# A row is listed as far if even one such row would be expected in only this share of tables.
_FAR = 0.05


@dataclass(frozen=True)
class Agreement:
    """How the clusters agree with known classes, on the rows that have a class."""

    rows: int
    table: pd.DataFrame  # the weight of each class (columns) in each cluster
    scores: dict[str, float]

    @property
    def largest_classes(self) -> list[Any]:
        return list(self.table.columns[tables.largest(self.table.sum().to_numpy())])


@dataclass(frozen=True, eq=False)
class ClusterFindings:
    model: GaussianMixture
    X: pd.DataFrame  # its index names the rows
    proba: np.ndarray
    typicality: np.ndarray
    weights: np.ndarray
    labels: np.ndarray | None = None  # None in a row whose class is not known

    @property
    def criterion(self) -> str:
        """The one that chose the model, whatever was set since. Older files did not save it."""
        return self.model._model.criterion or self.model.selection

    @cached_property
    def clusters(self) -> np.ndarray:
        return self.proba.argmax(axis=1)

    @cached_property
    def trusted(self) -> pd.DataFrame:
        """The table, with the cells that the search set aside blank."""
        cells, marks = self.model._model.set_aside, np.zeros(self.X.shape, bool)
        marks[cells.rows, np.array(self.model._model.schema.numeric, int)[cells.columns]] = True
        return self.X.mask(marks)

    @cached_property
    def strays(self) -> list[dict[str, Any]]:
        """The cells that the search set aside, each with its row's place in the file."""
        return [
            {"place": int(self.X.index[row]), "column": column, "value": as_text(value)}
            for row, column, value in self.model.set_aside_.itertuples(index=False)
        ]

    @cached_property
    def distinct_strays(self) -> list[dict[str, Any]]:
        """Each column's stray values, once each with a count, so that a code hides no error."""
        firsts: dict[tuple[str, str], dict[str, Any]] = {}
        for cell in self.strays:
            firsts.setdefault((cell["column"], cell["value"]), {**cell, "count": 0})["count"] += 1
        return list(firsts.values())

    @cached_property
    def stability(self) -> Matches | None:
        if self.model.n_components_ == 1:
            return None
        return resampled_stability(self.model, self.trusted, self.clusters, self.weights)

    @cached_property
    def agreement(self) -> Agreement | None:
        if self.labels is None or (known := pd.notna(self.labels) & (self.weights > 0)).sum() < 2:
            return None
        labels, proba, weights = self.labels[known], self.proba[known], self.weights[known]
        hard = np.eye(proba.shape[1])[self.clusters[known]]
        found = purity(labels, hard, sample_weight=weights)
        table = np.nan_to_num(found.table) * (weights @ hard)[:, None]
        rand_index = partial(fuzzy_rand_index, labels, sample_weight=weights)
        scores = {
            "purity": found.weighted,
            "rand_index": rand_index(hard),
            "adjusted_rand_index": rand_index(hard, adjusted=True),
            "fuzzy_rand_index": rand_index(proba),
        }
        return Agreement(len(labels), pd.DataFrame(table, columns=found.classes), scores)

    @cached_property
    def ranked_fits(self) -> pd.DataFrame:
        """The fits that could have been chosen, best first, each with its ``gap`` to the first."""
        model, results = self.model, self.model.search_results_.query("found")
        is_other = results["covariance_type"].ne(model.covariance_type_)
        is_other |= results["n_components"].ne(model.n_components_)
        gaps = results[self.criterion] - results[self.criterion][~is_other].iloc[0]
        return results.assign(gap=gaps, other=is_other).sort_values(["other", "gap"], kind="stable")

    @cached_property
    def sure_share(self) -> float:
        return float(np.average(self.proba.max(axis=1) >= SURE, weights=self.weights))

    @cached_property
    def sizes(self) -> pd.DataFrame:
        """For each cluster: its rows, their share of the weight, and their mean probability."""
        count, weights = self.model.n_components_, self.weights
        mass = np.bincount(self.clusters, weights, count)
        sureness = np.bincount(self.clusters, weights * self.proba.max(axis=1), count)
        return pd.DataFrame(
            {
                "rows": np.bincount(self.clusters, minlength=count),
                "share": mass / mass.sum(),
                "probability": sureness / np.where(mass > 0, mass, np.nan),
            }
        )

    @cached_property
    def far_rows(self) -> np.ndarray:
        """The positions of far rows that have no cell set aside, the least typical first."""
        far = np.flatnonzero(self.typicality < _FAR / len(self.typicality))
        far = np.setdiff1d(far, self.model.set_aside_["row"])
        return far[np.argsort(self.typicality[far], kind="stable")]

    def verdict(self) -> Verdict:
        stability = self.stability.of_cluster if self.stability else None
        fits, far, strays = self.ranked_fits, len(self.far_rows), len(self.strays)
        return judge_clusters(fits, self.criterion, self.sure_share, stability, far, strays)

    def summary(self) -> str:
        lines = [self.model.summary()]
        if self.stability:
            means = ", ".join(f"{value:.2f}" for value in self.stability.of_cluster)
            lines.append(f"Stability of each cluster under resampling, from 0 to 1: {means}.")
        if found := self.agreement:
            counts = found.table[found.largest_classes]
            lines += [
                "",
                counts.rename(index="Cluster {}".format).to_string(float_format="{:,.6g}".format),
                "Purity {:.3f}, Rand index {:.3f}, adjusted Rand index {:.3f}, fuzzy Rand index "
                "{:.3f}.".format(*found.scores.values()),
            ]
        return "\n".join([*lines, "", self.verdict().headline])

    def to_dict(self) -> dict[str, Any]:
        chosen = self.ranked_fits.iloc[0]
        results = {
            "covariance_type": self.model.covariance_type_,
            "n_components": self.model.n_components_,
            "rows": len(self.X),
            **{name: float(chosen[name]) for name in ("log_likelihood", "bic", "aic", "icl")},
            "sizes": self.sizes["rows"].tolist(),
            "stability": self.stability and self.stability.of_cluster.tolist(),
            "set_aside": self.strays,
            "verdict": self.verdict().headline,
        }
        if found := self.agreement:
            results |= {"class_table": found.table.to_dict("list"), **found.scores}
        return results


def write_cluster_report(
    path: str | os.PathLike[str], found: ClusterFindings, title: str, notes: Sequence[str] = ()
) -> None:
    model = found.model
    settings = {
        "Data SHA-256": data_hash(found.X, found.weights),
        "Settings": " ".join(repr(model).split()),
    }
    shifts = _shifts(model)
    leading = shifts.abs().max(axis=1).sort_values(ascending=False, kind="stable").index
    cells = profile_table(model._model.schema, model.components_)
    sureness = found.proba.max(axis=1)
    unsure = np.flatnonzero(sureness < SURE)
    write_page(
        path,
        "clusters.html",
        title=title,
        notes=notes,
        settings=settings,
        found=found,
        model=model,
        cluster_names=[f"Cluster {k}" for k in range(model.n_components_)],
        description=describe_model(model._model),
        fits=found.ranked_fits[:_LISTED_ROWS],
        profiles={
            name: zip(cells.loc[name], map(tint, shifts.loc[name]), strict=True)
            for name in leading[:MOST_LISTED]
        },
        unprofiled=max(len(leading) - MOST_LISTED, 0),
        unused=[name for name, kind in model.column_kinds_.items() if kind == "unused"],
        listed_columns=leading[:_LISTED_CELLS],
        unsure_count=len(unsure),
        unsure=_listed(found, unsure[np.argsort(sureness[unsure], kind="stable")], leading),
        far=_listed(found, found.far_rows, leading),
        strays=found.distinct_strays[:MOST_LISTED],
        SURE=SURE,
    )


def _shifts(model: GaussianMixture) -> pd.DataFrame:
    """Return how far each cluster is from the whole table in each column, in standard deviations.

    A column of levels gets twice the share of its rows that would have to change their level.
    """
    schema, mixture = model._model.schema, model._model.mixture
    offsets = mixture.means - mixture.weights @ mixture.means
    overall = np.sqrt(mixture.weights @ (offsets**2 + mixture.covariance.variances))
    gaps = np.abs(mixture.level_shares - mixture.weights @ mixture.level_shares)
    levels = [
        gaps[:, schema.level_columns == i].sum(axis=1) for i in range(len(schema.categorical))
    ]
    names = [schema.columns[j].name for j in schema.numeric + schema.categorical]
    return pd.DataFrame([*(offsets / overall).T, *levels], names)


def _listed(found: ClusterFindings, positions: np.ndarray, leading: pd.Index) -> list[dict]:
    """Describe the first of these rows by their two likeliest clusters and strangest column."""
    model, numbers = found.model, found.model._model.schema.numeric
    variances = np.broadcast_to(model._model.mixture.covariance.variances, model.means_.shape)
    listed = []
    for i in positions[:_LISTED_ROWS]:
        row, k = found.X.iloc[i], found.clusters[i]
        values = model._model.schema.encode(found.X.iloc[[i]]).numbers[0]
        scores = np.nan_to_num(np.abs(values - model.means_[k]) / np.sqrt(variances[k]))
        strangest = found.X.columns[numbers[scores.argmax()]] if numbers else None
        listed.append(
            {
                "place": found.X.index[i],
                "clusters": [(c, found.proba[i, c]) for c in np.argsort(-found.proba[i])[:2]],
                "cells": [_spelt(row[name]) for name in leading[:_LISTED_CELLS]],
                "strangest": strangest and (strangest, _spelt(row[strangest]), scores.max()),
            }
        )
    return listed


def _spelt(value: Any) -> str:
    return "" if pd.isna(value) else spell(value)
