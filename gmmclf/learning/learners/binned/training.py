"""Training a binned mixture by minibatch steps on the likelihood of the labels.

A scorecard comes first: one component a class, which is a convex problem. A mixture then gives each
class several components, each the scorecard's factors plus a deviation that starts at random.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gmmclf.engine.kernels import binned as kernels
from gmmclf.engine.kernels.arrays import aligned_zeros
from gmmclf.engine.kernels.descending import Batchable
from gmmclf.engine.slotted import BinnedMixture, in_blocks
from gmmclf.learning.learners.binned.feeding import batches
from gmmclf.learning.learners.binned.knots import without_blank_slots
from gmmclf.learning.learners.binned.prior import ColumnPrior

_FIRST_VARIANCE = 0.3
# Steps are this share of a parameter's prior deviation, which is held within these limits.
_SCORECARD_RATE = 0.6
_MIXTURE_RATE = 0.17
_STRIDES = 0.03, 1.0
_LAST_ROUND_RATE = 0.4
# A round is a run of steps under one prior. The last round's mean is the result.
_SCORECARD_STEPS = (36, 36, 36, 72)
_MIXTURE_STEPS, _MIXTURE_ROUNDS = 100, 4
_ROWS_FOR_ALL_STEPS = 4_000  # fewer rows need fewer of a mixture's steps, down to half
_BATCH_ROWS = 256, 2048  # at least, and at most
# Deviations start with this standard deviation in a row's score.
_FIRST_DEVIATION = 1.5
_INTERCEPT_VARIANCE = 100.0
# Each round hides this share of a column's cells, in at most this share of the rows.
_HIDDEN_CELLS, _HIDING_ROWS = 0.04, 0.5


class Feed(NamedTuple):
    """The rows to train on. A large table comes in parts, a new one for each round."""

    rounds: Iterator[Batchable]
    parts: int = 1


@dataclass(frozen=True, eq=False)
class State:
    """A mixture in training. Its arrays have a row for each slot and one for the intercepts."""

    prior: ColumnPrior
    base_rate: np.ndarray  # (C,)
    counts: np.ndarray  # (C,) components
    parameters: np.ndarray  # (slots + 1, K + C), for the components and then the classes
    column_variances: np.ndarray  # (columns,) of the classes' parameters
    deviation_variances: np.ndarray | None = None  # the same for a mixture's components

    @property
    def plan(self) -> kernels.BinnedPlan:
        classes = np.repeat(np.arange(len(self.counts)), self.counts)
        log_weights = np.log(self.base_rate[classes] / self.counts[classes])
        starts = np.cumsum([0, *self.counts])
        return kernels.BinnedPlan(self.prior.bins.layout, classes, log_weights, starts)

    def padded(self, values: np.ndarray) -> np.ndarray:
        """Pad the components' columns and the classes', as the kernels need them."""
        out = aligned_zeros(len(values), in_blocks(self.places[-1] + 1))
        out[:, self.places] = values
        return out

    @property
    def places(self) -> np.ndarray:
        """Where the parameters' columns are among the padded ones."""
        count = self.counts.sum()
        return np.r_[:count, in_blocks(count) + np.arange(len(self.counts))]

    def mixture(self) -> BinnedMixture:
        plan, count = self.plan, self.counts.sum()
        factors = np.zeros((len(self.parameters) + 1, in_blocks(count)))
        kernels.fill_factors(plan, self.padded(self.parameters), factors)
        table = np.eye(len(self.counts))[plan.classes]
        bins, log_factors = self.prior.bins, factors[:-2, :count].copy()
        if self.prior.hides_cells:
            bins, log_factors = without_blank_slots(bins, log_factors)
        return BinnedMixture(np.exp(plan.log_weights), table, bins, log_factors)


def train_scorecard(
    prior: ColumnPrior,
    class_weights: np.ndarray,
    feed: Feed,
    generator: np.random.Generator,
) -> State:
    """Train one component a class. `class_weights` count the cases of each class."""
    cases, counts = class_weights.sum(), (class_weights > 0).astype(int)
    variances = np.full(len(prior.bins.shares), _FIRST_VARIANCE)
    parameters = np.zeros((len(prior.units) + 1, counts.sum() + len(counts)))
    state = State(prior, class_weights / cases, counts, parameters, variances)
    descent = _Descent(state, cases, feed, generator)
    for steps in _SCORECARD_STEPS[:-1]:
        state, loss = descent.run(state, steps, _SCORECARD_RATE)
        own = state.parameters[:, -len(counts) :][:, counts > 0]
        variances = _likeliest_variances(state, variances, own, cases, loss)
        state = replace(state, column_variances=variances)
    return descent.settle(state, _SCORECARD_STEPS[-1], _SCORECARD_RATE)


def train_mixture(
    scorecard: State,
    counts: np.ndarray,
    variance: float,
    cases: float,
    feed: Feed,
    generator: np.random.Generator,
) -> State:
    """Train several components a class. The larger their deviations' `variance`, the sharper.

    That is its mean over the columns, and those that take part in interactions get more of it.
    """
    prior, counts = scorecard.prior, counts * scorecard.counts
    # A column that says nothing by itself may still interact, so half is shared out evenly.
    effects = np.sqrt(scorecard.column_variances)
    variances = variance * (1 + effects / effects.mean()) / 2
    # Classes draw in an order that their rows decide, so that their names do not matter.
    sizes = np.abs(scorecard.parameters[:, -len(counts) :] - 0.1).sum(axis=0)
    draws = [np.empty((len(prior.units) + 1, 0))] * len(counts)
    for label in np.argsort(sizes):
        draws[label] = generator.standard_normal((len(prior.units) + 1, counts[label]))
    by_slot = prior.by_slot(variances)
    spreads = _FIRST_DEVIATION * np.sqrt(by_slot / (by_slot @ prior.leverages + 1e-300))
    deviations = np.hstack(draws) * np.append(spreads, 0)[:, None]
    state = replace(
        scorecard,
        counts=counts,
        parameters=np.hstack([deviations, scorecard.parameters[:, -len(counts) :]]),
        deviation_variances=variances,
    )
    descent = _Descent(state, cases, feed, generator)
    for _ in range(_MIXTURE_ROUNDS):
        state, loss = descent.run(state, _MIXTURE_STEPS, _MIXTURE_RATE)
        own = state.parameters[:, : counts.sum()]
        variances = _likeliest_variances(state, variances, own, cases, loss)
        variances *= variance / variances.mean()
        state = replace(state, deviation_variances=variances)
    return descent.settle(state, _MIXTURE_STEPS, _MIXTURE_RATE)


def _likeliest_variances(
    state: State, variances: np.ndarray, parameters: np.ndarray, cases: float, loss: float
) -> np.ndarray:
    """Step the (columns,) variances of the classes' parameters, or of the components'."""
    prior, count = state.prior, parameters.shape[1]
    freedom = max(count - 1, 1)
    squares = parameters[:-1].var(axis=1) * count / freedom
    # The mean of p (1 - p), summed over classes, is about this share of the log loss.
    information = cases * min(0.62 * loss, 1 - state.base_rate @ state.base_rate) / freedom
    return prior.likeliest(variances, squares / prior.units, information, freedom**-0.5)


def train_further(
    state: State, class_weights: np.ndarray, feed: Feed, generator: np.random.Generator
) -> State:
    """Go on with more rows, under the same prior."""
    state = replace(state, base_rate=class_weights / class_weights.sum())
    descent = _Descent(state, class_weights.sum(), feed, generator)
    rate = _SCORECARD_RATE if state.deviation_variances is None else _MIXTURE_RATE
    steps = 2 * _MIXTURE_STEPS
    return descent.settle(descent.run(state, steps, rate)[0], steps, rate)


class _Descent:
    """Adam's running values, which carry over from round to round."""

    def __init__(
        self, state: State, cases: float, feed: Feed, generator: np.random.Generator
    ) -> None:
        self.cases, self.feed, self.generator, self.done = cases, feed, generator, 0
        self.plan, bins = state.plan, state.prior.bins
        # The second class's odds move in a direction if its factors do and the first's do not.
        sides = np.append(self.plan.classes, np.arange(len(state.counts))) * 2.0 - 1
        directions = np.append(bins.directions[bins.columns], 0.0)
        signs = np.outer(directions, sides)
        start = state.padded(np.where(signs == 0, state.parameters, abs(state.parameters) * signs))
        running, settings = aligned_zeros(3, *start.shape), np.zeros((2, len(start), 2))
        self.adam = kernels.Adam(start, *running, *settings, directions, state.padded(sides[None]))  # type: ignore[call-arg]

    def _with_cells_hidden(self, rows: Batchable) -> Batchable:
        """Hide one cell in some of the rows, so that the mixture learns to do without each."""
        (n, columns), slots, fractions = rows.slots.shape, rows.slots.copy(), rows.fractions.copy()
        at = self.generator.permutation(n)[: int(n * min(_HIDDEN_CELLS * columns, _HIDING_ROWS))]
        hidden = np.arange(len(at)) % columns
        is_number = hidden < fractions.shape[1]
        slots[at, hidden] = self.plan.layout.starts[-2] + hidden
        fractions[at[is_number], hidden[is_number]] = 0
        return rows._replace(slots=slots, fractions=fractions)

    def settle(self, state: State, steps: int, rate: float) -> State:
        """Run the last round: shorter steps, averaged over all the rows."""
        rate *= _LAST_ROUND_RATE
        ends = [self.run(state, steps, rate)[0] for _ in range(self.feed.parts)]
        return replace(state, parameters=np.mean([end.parameters for end in ends], axis=0))

    def run(self, state: State, steps: int, rate: float) -> tuple[State, float]:
        """Take some steps under the state's prior, and return their mean parameters and loss."""
        adam, rows = self.adam, next(self.feed.rounds)
        rows = self._with_cells_hidden(rows) if state.prior.hides_cells else rows
        own, variances = state.prior.by_slot(state.column_variances), np.ones_like(adam.precisions)
        variances[:, 1] = np.append(own, _INTERCEPT_VARIANCE)
        if state.deviation_variances is not None:
            variances[:-1, 0] = state.prior.by_slot(state.deviation_variances)
        adam.precisions[:] = 1 / (variances * self.cases)
        adam.strides[:], adam.means[:] = np.clip(np.sqrt(variances), *_STRIDES), 0
        adam.strides[:, 0] *= state.deviation_variances is not None

        n = len(rows.labels)
        if state.deviation_variances is not None:
            steps = round(steps * np.clip(np.sqrt(n / _ROWS_FOR_ALL_STEPS), 0.5, 1))
        # Each step visits every parameter, so a model with many takes fewer and larger ones.
        sizes = np.clip([6 * np.sqrt(n), len(variances) / 4], *_BATCH_ROWS).clip(max=n)
        size = int(sizes.max())
        steps = round(steps * np.sqrt(sizes[0] / size))
        order = batches(n, steps, size, self.generator)
        loss = kernels.descend(self.plan, rows, order, rate, adam, self.done)
        self.done += steps
        return replace(state, parameters=adam.means[:, state.places]), loss / order.size
