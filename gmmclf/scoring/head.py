"""From the components' scores to the classes' probabilities: pooling, tempering and averaging."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gmmclf.scoring.arrays import Array, known_shares, may_have, namespace, normalised
from gmmclf.scoring.checks import POSITIVE, require_numbers, require_shares
from gmmclf.scoring.components import Components
from gmmclf.scoring.encoders import Encoder
from gmmclf.scoring.gates import Familiarity, Trust
from gmmclf.scoring.groups import Groups, tempered
from gmmclf.scoring.rows import ENDLESS, Rows


@dataclass(frozen=True, eq=False)
class Voter:
    """One mixture, and how its scores count toward the answer."""

    encoder: Encoder
    mixture: Components
    groups: Groups
    temperature: float = 1.0
    # The share of every group's posterior that is its prior: one number, or (G,).
    smoothing: float | np.ndarray = 0.0
    weight: float = 1.0
    is_cautious: bool = False  # whether it was chosen for rows that are strangers to the model

    def check(self, d: int, level_starts: np.ndarray, classes: int) -> None:
        self.mixture.check(self.encoder.check(d), level_starts, classes)
        self.groups.check(len(self.mixture.weights))
        shape = self.groups.log_priors.shape
        require_numbers("a temperature", self.temperature, low=POSITIVE)
        require_numbers("a member's smoothing", np.broadcast_to(self.smoothing, shape), shape, 0, 1)


class _Stack(NamedTuple):
    """All M members side by side, padded to G groups of L components, so each step is one call."""

    formulas: dict[Encoder, list[Callable[[Rows], Array]]]
    components: np.ndarray  # (M, G, L) their places among all the formulas' scores
    log_shares: np.ndarray  # (M, G, L, 1) of their group's weight
    log_priors: np.ndarray  # (M, G, 1)
    temperatures: np.ndarray  # (M, 1, 1)
    smoothing: np.ndarray  # (M, G, 1)
    votes: np.ndarray  # (C, M G) each group's class shares

    @staticmethod
    def of(members: tuple[Voter, ...]) -> "_Stack":
        sizes = [np.diff(member.groups.starts) for member in members]
        shape = len(members), max(map(len, sizes)), max(map(max, sizes))
        components, log_shares = np.zeros(shape, np.int64), np.full(shape, -ENDLESS)
        log_priors, smoothing = np.full(shape[:2], -ENDLESS), np.zeros(shape[:2])
        votes = np.zeros((members[0].groups.table.shape[1], *shape[:2]))
        formulas, firsts = _formulas(members)
        for m, member in enumerate(members):
            groups, count = member.groups, len(sizes[m])
            components[m], own_shares = firsts[member], member.mixture.log_shares(groups.starts)
            for g, (start, stop) in enumerate(pairwise(groups.starts)):
                components[m, g, : stop - start] += np.arange(start, stop)
                components[m, g, stop - start :] += start
                log_shares[m, g, : stop - start] = own_shares[start:stop]
            log_priors[m, :count], smoothing[m, :count] = groups.log_priors, member.smoothing
            votes[:, m, :count] = groups.table.T
        return _Stack(
            formulas,
            components,
            log_shares[..., None],
            log_priors[..., None],
            np.array([member.temperature for member in members], float)[:, None, None],
            smoothing[..., None],
            votes.reshape(len(votes), -1),
        )


def _formulas(members: tuple[Voter, ...]) -> tuple[dict[Encoder, list[Callable]], dict[Voter, int]]:
    """Return a formula for each set of like members, and where each member's scores start."""
    alike: dict[Encoder, dict[tuple, list[Voter]]] = defaultdict(lambda: defaultdict(list))
    for member in members:
        alike[member.encoder][type(member.mixture), member.mixture.likeness].append(member)
    formulas, firsts, first = defaultdict(list), {}, 0
    for encoder, sets in alike.items():
        for own in sets.values():
            formulas[encoder].append(own[0].mixture.formula([it.mixture for it in own]))
            for member in own:
                firsts[member], first = first, first + len(member.mixture.weights)
    return formulas, firsts


@dataclass(frozen=True, eq=False)
class Head:
    """A calibrated average of members."""

    members: tuple[Voter, ...]
    temperature: float | np.ndarray = 1.0  # one, or (C,) for each class's evidence
    priors: np.ndarray | None = None  # (C,) if they are not to be the base rate
    # (C,) added to the classes' log-odds, in proportion to the share of known cells in a row
    intercepts: np.ndarray | None = None
    trust: Trust | None = None
    familiarity: Familiarity | None = None  # if the training rows came in families

    @cached_property
    def base_rate(self) -> np.ndarray:
        """(C,) the members' answer for a row with no evidence."""
        return np.sum([m.weight * m.groups.base_rate for m in self.members], axis=0)

    @cached_property
    def shift(self) -> np.ndarray:
        """(C,) Bayes' rule moves probabilities to other priors by this factor."""
        rate = self.base_rate
        target = rate if self.priors is None else self.priors
        return np.divide(target, rate, out=np.zeros_like(rate), where=rate > 0)

    @cached_property
    def _stack(self) -> _Stack:
        return _Stack.of(self.members)

    @cached_property
    def _by_class(self) -> np.ndarray:
        """(5, C, 1) base rates, temperatures, intercepts, log priors, and whether possible."""
        possible, intercepts = self.shift > 0, 0 if self.intercepts is None else self.intercepts
        rate = np.where(possible, self.base_rate, 1)
        log_priors = np.log(rate * self.shift, out=np.full(len(rate), -ENDLESS), where=possible)
        parts = np.broadcast_arrays(rate, self.temperature, intercepts, log_priors, possible)
        return np.array(parts, float)[:, :, None]

    @cached_property
    def weights(self) -> np.ndarray:
        return np.array([member.weight for member in self.members])

    @cached_property
    def panel_weights(self) -> np.ndarray:
        """(2, M) the members' weights among the sharp ones, and among the cautious ones."""
        panels = np.equal.outer([False, True], [member.is_cautious for member in self.members])
        return panels * self.weights / np.maximum(panels @ self.weights, 1e-300)[:, None]

    def shares(self, rows: Rows) -> Array:
        """Return the members' (M, n) weights for these rows, or (M, 1) if they are all alike."""
        xp = namespace(rows.numbers)
        shares = xp.asarray(self.weights[:, None])
        if self.familiarity:
            odds = self.familiarity.log_odds(rows)
            shares = xp.asarray(self.panel_weights.T) @ normalised(xp.stack([odds, 0 * odds]))
        if self.trust and rows.has_unknown:
            changes = xp.asarray(self.trust.log_weights) @ xp.astype(rows.unknown, xp.float64).T
            shares = normalised(xp.log(xp.maximum(shares, 1e-300)) + changes)
        return shares

    def probabilities(self, rows: Rows) -> Array:
        """Return (n, C) probabilities for bounded rows."""
        return self.calibrated(self.uncalibrated(rows), rows.unknown).T

    def uncalibrated(self, rows: Rows) -> Array:
        """Return the (C, n) weighted mean of the members' probabilities."""
        xp = namespace(rows.numbers)
        components, log_shares, *tempering, votes = map(xp.asarray, self._stack[1:])
        parts = []
        for encoder, formulas in self._stack.formulas.items():
            encoded = encoder(rows)
            parts += [formula(encoded) for formula in formulas]
        scores = xp.take(xp.concat(parts), xp.reshape(components, (-1,)), axis=0)
        joints = xp.reshape(scores, (*components.shape, -1)) + log_shares
        tops = xp.max(joints, axis=2)
        scores = tops + xp.log(xp.sum(xp.exp(joints - tops[:, :, None, :]), axis=2))
        weighted = tempered(scores, *tempering) * self.shares(rows)[:, None, :]
        return votes @ xp.reshape(weighted, (votes.shape[1], -1))

    def calibrated(self, average: Array, unknown: Array) -> Array:
        """Temper a (C, n) average's evidence, given `Rows.unknown`, and add the priors."""
        xp = namespace(average)
        rate, temperatures, intercepts, log_priors, possible = map(xp.asarray, self._by_class)
        evidence = xp.log(xp.maximum(average, 1e-300) / rate) / temperatures
        if may_have(unknown):
            intercepts = intercepts * known_shares(unknown)
            if self.trust:
                changes = xp.astype(unknown, xp.float64) @ xp.asarray(self.trust.log_sharpness)
                evidence = evidence * xp.exp(changes)
        return normalised(evidence + intercepts + log_priors) * possible

    def scratch_size(self, missing: int, level_columns: int) -> int:
        """Count the entries in the largest array that a row with so many missing numbers needs."""
        prototypes = len(self.familiarity.prototypes) if self.familiarity else 0
        own = sum(m.mixture.scratch_size(missing) for m in self.members)
        return max(self._stack.components.size * max(level_columns, 1), prototypes, own)

    def check(self, d: int, level_columns: int, classes: int) -> None:
        weights, shape = self.weights, (classes,)
        require_shares("the members' weights", weights, (len(weights),))
        require_numbers("the base rate", self.base_rate, shape)
        require_numbers(
            "the temperature", np.broadcast_to(self.temperature, shape), shape, POSITIVE
        )
        if self.intercepts is not None:
            require_numbers("the classes' intercepts", self.intercepts, shape)
        if self.priors is not None:
            require_shares("the priors", self.priors, shape)
        if self.trust:
            self.trust.check(len(weights), d + level_columns)
        if self.familiarity:
            self.familiarity.check(d, level_columns)
            require_shares("the members' weights", self.panel_weights, (2, len(weights)))
