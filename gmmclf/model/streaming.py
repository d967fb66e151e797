"""A classifier that learns batch by batch, in bounded memory.

Two bounded stores go with the model. The *reservoir* is a stratified sample of the rows so far. The
search runs on it again whenever a class is new or its rows there have doubled, so the model's form
grows with the stream. Between searches stepwise EM moves the members. The *window* holds the latest
rows' scores, each taken before the row was learnt, and keeps the calibration current.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gmmclf.engine.maximize import Prior
from gmmclf.engine.mixture import Mixture, diagonals
from gmmclf.engine.passes import label_log_priors, summarize
from gmmclf.engine.rows import Rows
from gmmclf.engine.stepwise import step
from gmmclf.model.averaging import final_temperature, member_weights
from gmmclf.model.blocks import SEARCH_ROWS, Block, Census, MemoryTable, take_census
from gmmclf.model.fitted import Model
from gmmclf.model.generating import sample
from gmmclf.model.limits import MOST_CLASSES, require_at_most
from gmmclf.model.member import Member
from gmmclf.model.novelty import Surprises, fit_novelty, held_out_surprises
from gmmclf.model.smoothing import soften
from gmmclf.model.temperature import HeldOut, fit_temperature

_WINDOW_ROWS = 6_000
# With fewer, the search's own calibration is the better estimate.
_FEWEST_WINDOW_ROWS = 1_000
_FLOOR_SHARE = 1e-3

Search = Callable[[Block, Census], Model]


class Stream:
    def __init__(self, seed: int, model: Model | None = None) -> None:
        """A `model` that came from `fit` or a file has no rows, so it makes up its reservoir."""
        self.generator = np.random.default_rng(seed)
        self.census = Census(np.empty(0), np.zeros(1), np.zeros(1))
        self.reservoir: Block | None = None
        self.keys = np.empty(0)
        self.searched: dict[Any, float] = {}
        self.window: dict[str, np.ndarray] = {}
        self.surprises: dict[str, np.ndarray] = {}
        if model:
            self._stand_in_for(model)

    def update(
        self,
        model: Model | None,
        batch: Block,
        classes: Iterable[Any],
        search: Search,
        *,
        calibrate: bool,
        threads: int,
    ) -> Model:
        """On an error the stream may be half changed, so callers update a copy."""
        self._count(take_census(MemoryTable(batch), [*self.census.classes, *classes]))
        if not self.census.rows[:-1].any():
            raise ValueError("The first batch needs at least one row with a label.")
        require_at_most(len(self.census.classes), MOST_CLASSES, "Too many classes", "")
        batch = batch[np.flatnonzero(batch.weights)]
        reservoir, kept = self._keep(batch)
        doubled = any(n and n >= 2 * self.searched.get(label, 0) for label, n in kept.items())
        if model is None or doubled or len(model.classes) < len(self.census.classes):
            self.searched, self.window, self.surprises = kept, {}, {}
            return search(self.census.reweighted(reservoir), self.census)
        rows = batch.rows(model.schema, model.classes)
        rows = replace(rows, weights=rows.weights / model.weight_unit)
        if (rows.labels >= 0).any():
            model = self._recalibrated(model, rows[rows.labels >= 0], calibrate)
        return _stepped(model, rows, threads)

    def _count(self, batch: Census) -> None:
        at = np.append(pd.Index(batch.classes, dtype=object).get_indexer(self.census.classes), -1)
        rows, weights = batch.rows.copy(), batch.weights.copy()
        rows[at] += self.census.rows
        weights[at] += self.census.weights
        self.census = Census(batch.classes, rows, weights)

    def _keep(self, batch: Block) -> tuple[Block, dict[Any, float]]:
        """Every row draws a key, and each class keeps its lowest: a uniform sample at any time."""
        classes = self.census.classes
        pool = Block.joined([self.reservoir, batch] if self.reservoir else [batch], classes)
        keys = np.append(self.keys, self.generator.random(len(batch)))
        kept = _lowest(keys, pool.codes(classes), self.census.quotas(SEARCH_ROWS))
        self.reservoir, self.keys = pool[kept], keys[kept]
        counts = np.bincount(self.reservoir.codes(classes) + 1, minlength=len(classes) + 1)
        return self.reservoir, dict(zip([None, *classes], counts, strict=True))

    def _stand_in_for(self, model: Model) -> None:
        rate = model.density.mixture.weights @ model.density.mixture.table
        rows = np.append(np.ceil(model.seen * rate), 0)
        self.census = Census(
            model.classes, rows, np.append(model.seen * model.weight_unit * rate, 0)
        )
        quotas = self.census.quotas(SEARCH_ROWS)[:-1]
        parts = []
        for label in np.flatnonzero(quotas):
            only = replace(model, priors=(np.arange(len(rate)) == label).astype(float))
            cells, labels = sample(only, int(np.ceil(quotas[label])), self.generator)
            weights = np.full(len(labels), model.weight_unit)
            parts.append(Block(cells, pd.Categorical(model.classes[labels]), weights))
        _, self.searched = self._keep(Block.joined(parts, model.classes))
        # Had all the rows drawn keys, these would be the lowest of them.
        assert self.reservoir is not None
        self.keys *= (quotas / np.maximum(rows[:-1], 1))[self.reservoir.codes(model.classes)]

    def _recalibrated(self, model: Model, rows: Rows, calibrate: bool) -> Model:
        quotas = np.minimum(self.census.quotas(_WINDOW_ROWS), self.census.rows)
        rows = rows[_latest(rows.labels, quotas)]
        fresh = {f"member {i}": m.scores(m.warp(rows)).T for i, m in enumerate(model.members)}
        self.window = _slid(
            self.window, {**fresh, "labels": rows.labels, "weights": rows.weights}, quotas
        )
        seed = int(self.generator.integers(2**31))
        surprises = held_out_surprises(model.density, rows, model.schema.level_columns, seed)
        self.surprises = _slid(self.surprises, vars(surprises), quotas)

        labels = self.window["labels"]
        counts = np.bincount(labels, minlength=len(quotas))[:-1]
        # A window that lacks a class, as in a stream sorted by class, would mislead.
        if len(labels) < _FEWEST_WINDOW_ROWS or (counts < quotas[:-1] // 10).any():
            return model
        held = Surprises(**self.surprises)
        held = replace(held, weights=_balanced(held.labels, held.weights, model.base_rate))
        model = replace(model, novelty=fit_novelty([held]))
        if not calibrate:
            return model
        weights = _balanced(labels, self.window["weights"], model.base_rate)
        parts = [
            HeldOut(
                member.groups, np.ascontiguousarray(self.window[f"member {i}"].T), labels, weights
            )
            for i, member in enumerate(model.members)
        ]
        return _calibrated(model, parts)


def _calibrated(model: Model, parts: list[HeldOut]) -> Model:
    labels, weights = parts[0].labels, parts[0].weights
    temperatures = [fit_temperature([part]) for part in parts]
    probabilities = np.array(
        [
            p.groups.table.T @ p.groups.posteriors(p.scores, t)
            for p, t in zip(parts, temperatures, strict=True)
        ]
    )
    shares = member_weights(probabilities[:, labels, np.arange(len(labels))], weights)
    members = zip(model.members, temperatures, shares, strict=True)
    model = replace(
        model, members=tuple(replace(m, temperature=t, weight=w) for m, t, w in members)
    )
    if model.members[0].shared or len(parts) == 1:
        return model
    average = np.tensordot(shares, probabilities, 1)
    return replace(model, temperature=final_temperature(average, model.base_rate, labels, weights))


def _stepped(model: Model, rows: Rows, threads: int) -> Model:
    # Unlabelled rows move the members only if the search chose them all for using such rows.
    results = model.search_results
    if not results["uses_unlabelled"][results["weight"] > 0].all():
        rows = rows[rows.labels >= 0]

    def stepped(member: Member) -> Member:
        mixture = _step(member, member.warp(rows), model, threads)
        return replace(member, mixture=mixture)

    members, density = tuple(map(stepped, model.members)), stepped(model.density)
    return replace(model, members=members, density=density, seen=model.seen + rows.weights.sum())


def _step(member: Member, warped: Rows, model: Model, threads: int) -> Mixture:
    mixture, shape, columns = member.mixture, member.shape, model.schema.level_columns
    stats = summarize(warped, mixture, label_log_priors(mixture, member.shared), threads=threads)
    # Undo the blur that is already in the covariances, to find what the batch's should be.
    variances = np.average(
        diagonals(mixture.covariances),
        axis=0,
        weights=None if shape.structure.shared else mixture.weights,
    )
    softened = soften(stats.scatter, stats.mass, variances / (1 + shape.blur), shape)
    stats = replace(stats, second=stats.second - stats.scatter + softened)
    is_plain = not (shape.shrinkage or shape.decorrelation)
    floor = (1e-9 if is_plain else _FLOOR_SHARE) * variances
    prior = Prior(shape.structure, floor, columns, np.full(len(columns), 1e-9))
    groups = np.zeros(len(mixture.weights), int) if member.shared else member.groups.of_component
    return step(mixture, model.seen, stats, prior, groups)


def _lowest(keys: np.ndarray, labels: np.ndarray, quotas: np.ndarray) -> np.ndarray:
    """The positions, ascending, of each label's lowest keys."""
    order = np.lexsort((keys, labels))
    ranks = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return np.sort(order[ranks < quotas[labels[order]]])


def _latest(labels: np.ndarray, quotas: np.ndarray) -> np.ndarray:
    return _lowest(-np.arange(len(labels)), labels, quotas)


def _slid(
    old: dict[str, np.ndarray], new: dict[str, np.ndarray], quotas: np.ndarray
) -> dict[str, np.ndarray]:
    joined = {
        name: np.concatenate([old[name], values]) if old else values for name, values in new.items()
    }
    kept = _latest(joined["labels"], quotas)
    return {name: values[kept] for name, values in joined.items()}


def _balanced(labels: np.ndarray, weights: np.ndarray, base_rate: np.ndarray) -> np.ndarray:
    """Weights with mean 1 under which the classes have their base rates."""
    weights = weights * base_rate[labels] / np.bincount(labels, weights)[labels]
    return weights / weights.mean()
