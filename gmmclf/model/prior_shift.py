"""Estimating the classes' shares among unlabelled rows.

It assumes that each class looks as it did in training, and that only their shares have moved.
Where the rows clearly contradict that, an estimate would be worse than none, so it is refused.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import rel_entr

from gmmclf.calibration.intervals import CRITICAL_Z
from gmmclf.drawing import some_of
from gmmclf.encoding.schema import Schema
from gmmclf.encoding.tables import Block, Table
from gmmclf.model.drift import column_masses
from gmmclf.model.ensemble import Ensemble
from gmmclf.model.passes import in_passes
from gmmclf.model.population import BELOW, Histogram, Population, added, underived, used_columns

_MOST_STEPS = 1000
_PRIOR_ROWS = 2  # for each class
# A shift of a seventh of a deviation. A weak model mistakes even that for a large change of shares.
_MISFIT_PSI = 0.02
# Columns that fit no mix may move a share by this much of itself, or by this many points.
_TOLERATED_SHARE, _TOLERATED_POINTS = 0.2, 0.01


def estimate_priors(model: Ensemble, table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Return the (C,) shares, and their (C, 2) 95% intervals."""
    model = replace(model, average=replace(model.average, priors=None))
    schema, seen = model.schema, model.average.base_rate > 0
    rate = model.average.base_rate[seen]

    def likelihoods_without(columns: list[int]) -> np.ndarray:
        hidden = np.isin(np.arange(len(schema.columns)), columns)
        return np.vstack(list(table.map(partial(_probabilities, model, hidden))))[:, seen] / rate

    likelihoods = likelihoods_without([])
    weights = np.ones(len(likelihoods))
    shares = _likeliest(likelihoods, weights, rate)
    interval = _interval(likelihoods, shares, model.history.seen * rate)
    misfits, their_part = _misfits(model, table)
    if misfits:
        # They do no harm if they say little of the class, and the estimate stands without them.
        moved = np.abs(_likeliest(likelihoods_without(misfits), weights, rate) - shares)
        tolerated = np.maximum(_TOLERATED_SHARE * np.minimum(shares, 1 - shares), _TOLERATED_POINTS)
        if their_part > 0.5 or (moved > np.maximum(tolerated, np.ptp(interval, axis=1) / 4)).any():
            names = some_of([repr(schema.columns[j].name) for j in misfits])
            raise ValueError(
                "The classes' shares cannot be estimated, because these rows fit no mix of the "
                f"classes as they were in training: {names} moved in a way that new shares "
                "do not explain. Give the shares yourself, or recalibrate on labelled rows."
            )
    # Where the rows say next to nothing, the likeliest share is 0 or 1 by luck alone.
    shares = _likeliest(
        likelihoods, weights, rate, _prior_rows(likelihoods, rate, model.history.seen)
    )
    shares = shares + np.ptp(interval, axis=1) ** 4 * (rate - shares)
    shares, found = shares / shares.sum(), np.zeros((len(seen), 3))
    ends = np.minimum(interval[:, 0], shares), np.maximum(interval[:, 1], shares)
    found[seen] = np.column_stack([shares, *ends])
    return found[:, 0], found[:, 1:]


def _probabilities(model: Ensemble, hidden: np.ndarray, block: Block) -> np.ndarray:
    rows = block.rows(model.schema, model.classes)
    return in_passes(model.probabilities, model.schema.without_columns(rows, hidden))


def _likeliest(
    likelihoods: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray,
    pseudo_rows: np.ndarray | float = 0.0,
) -> np.ndarray:
    """EM on (n, C) likelihoods (Saerens, Latinne and Decaestecker, 2002)."""
    shares = start
    for _ in range(_MOST_STEPS):
        previous = shares
        shares = shares * ((weights / (likelihoods @ shares)) @ likelihoods) + pseudo_rows
        shares /= shares.sum()
        if np.abs(shares - previous).max() < 1e-8:
            break
    return shares


def _prior_rows(likelihoods: np.ndarray, rate: np.ndarray, trained: float) -> np.ndarray:
    """Return (C,) pseudo-rows in the training shares, which hold classes that look alike there.

    Separate classes can be counted, and get none. More new rows than `trained` ones cannot outweigh
    the prior, since they do not lessen the model's own error.
    """
    answers = likelihoods * rate
    overlap = min((answers * (1 - answers)).sum(axis=1).mean() / max(1 - rate @ rate, 1e-12), 1)
    return _PRIOR_ROWS * len(rate) * max(overlap, 0) * (1 + len(answers) / trained) * rate


def _interval(likelihoods: np.ndarray, shares: np.ndarray, trained: np.ndarray) -> np.ndarray:
    """Return (C, 2) sandwich limits, for the luck of these rows and of the `trained` ones.

    As in Agresti and Coull's interval, a row is added for each class, so that a share near 0 does
    not look certain. With many classes and few rows, each is less than a whole row.
    """
    n, count = likelihoods.shape
    added = min(1, max(2, n / 20) / count)
    centre = _likeliest(likelihoods, np.ones(n), (shares + 1e-3) / (1 + count * 1e-3), added)
    slopes = np.vstack([likelihoods / (likelihoods @ centre)[:, None], np.diag(1 / centre)])
    weights = np.append(np.ones(n), np.full(count, added)) / (n + added * count)
    # Row k of the information is also the mean of the slopes within class k.
    information = slopes.T @ (weights[:, None] * slopes)
    luck = centre**2 / np.maximum(trained, 1)
    of_training = slopes.T @ ((weights * (slopes @ luck))[:, None] * slopes)
    of_training -= information @ (luck[:, None] * information)
    spread = (information - 1) / (n + added * count) + of_training
    inverse = np.linalg.inv(information)
    variances = np.diag(inverse @ spread @ inverse)
    reach = CRITICAL_Z * np.sqrt(np.maximum(variances, _blur(likelihoods, centre, trained)))
    return np.column_stack([centre - reach, centre + reach]).clip(0, 1)


def _blur(likelihoods: np.ndarray, shares: np.ndarray, trained: np.ndarray) -> np.ndarray:
    """Return the (C,) variances that each class's overlap with the rest gives its share.

    The sandwich misses this where a weak model's estimate has run to 0 or 1. As in Fieller's
    interval, it has no limit unless the training rows prove that the class differs from the rest.
    """
    total = trained.sum()
    rate, rest = trained / total, np.maximum(total - trained, 1)
    answers = likelihoods * rate
    noise, signal = (answers * (1 - answers)).mean(axis=0), ((answers - rate) ** 2).mean(axis=0)
    luck = 1 / len(answers) + shares**2 / np.maximum(trained, 1) + (1 - shares) ** 2 / rest
    proven = np.maximum(signal - CRITICAL_Z**2 * noise / total, 1e-12)
    return noise * rate * (1 - rate) * luck / proven


def _misfits(model: Ensemble, table: Table) -> tuple[list[int], float]:
    """List the columns that the best mix of the classes' histograms does not fit, worst first.

    Also their part of all that single columns say about the class.
    """
    population = model.population
    if population is None or not population.histograms:
        return [], 0.0
    counts = table.total(partial(_count, model.schema, population), added)
    histograms, seen = population.histograms, np.flatnonzero(population.weights[:-1])
    by_class = [_shares(histogram.masses[seen]) for histogram in histograms]
    observed = [_shares(masses) for masses in counts]
    # Cells out of range belong to no class, so they have no say in the mix.
    likelihoods = np.hstack([shares[:, :BELOW] for shares in by_class]).T + 1e-9
    weights = np.concatenate([shares[:BELOW] for shares in observed]) + 1e-12
    mix = np.zeros(len(population.cases))
    mix[seen] = _likeliest(likelihoods, weights, _shares(population.weights[seen]))
    sizes = population.cases_under(mix), counts[0].sum()
    fits = [
        histogram.compare(mix[seen] @ shares, now, sizes)
        for histogram, shares, now in zip(histograms, by_class, observed, strict=True)
    ]
    order = np.argsort([-fit.psi for fit in fits], kind="stable")
    misfits = [i for i in order if fits[i].exceeds(_MISFIT_PSI, len(fits))]
    told = np.array([_information(h, population.cases[:-1].sum()) for h in histograms])
    columns = used_columns(model.schema)
    return [columns[i] for i in misfits], told[misfits].sum() / max(told.sum(), 1e-300)


def _count(schema: Schema, population: Population, block: Block) -> list[np.ndarray]:
    cells = underived(schema).encode(block.cells, block.first_row)
    masses = column_masses(schema, population.histograms, cells, np.zeros(len(cells), int), 1)
    return [own for (own,) in masses]


def _information(histogram: Histogram, cases: float) -> float:
    """Return the mutual information of a column and the class, less what chance would show."""
    joint = histogram.masses[:-1] / histogram.masses[:-1].sum()
    classes, bins = joint.sum(axis=1), joint.sum(axis=0)
    freedom = (np.count_nonzero(classes) - 1) * (np.count_nonzero(bins) - 1)
    return max(rel_entr(joint, np.outer(classes, bins)).sum() - freedom / (2 * cases), 0)


def _shares(masses: np.ndarray) -> np.ndarray:
    return masses / np.maximum(masses.sum(axis=-1, keepdims=True), 1e-300)
