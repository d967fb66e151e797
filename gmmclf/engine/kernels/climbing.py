"""What a search over many starts needs besides the E step, with no Python in between."""

import math

import numpy as np

from gmmclf.engine.kernels.arrays import zeros
from gmmclf.engine.kernels.cholesky import inverse_factors
from gmmclf.engine.kernels.compiling import compiled
from gmmclf.engine.kernels.eigenvalue import Constraint, constrain
from gmmclf.engine.kernels.gaussian import Sums
from gmmclf.engine.kernels.lanes import maximum, minimum
from gmmclf.engine.kernels.strips import Densities

# A row with less than this share in a component is left out of that component's start.
_NO_SHARE = 1e-6


@compiled
def maximize_in_place(
    sums: Sums,
    floor: np.ndarray,
    stand_ins: float,
    least_variances: np.ndarray,
    level_prior: np.ndarray,
    level_columns: np.ndarray,
    constraint: Constraint,
    rounds: int,
    densities: Densities,
    log_priors: np.ndarray,
    weights: np.ndarray,
    covariances: np.ndarray,
) -> float:
    """Take the M step, from `sums`, which it empties, into the last four arguments.

    Returns the log-density of the prior, or NaN if a component has no rows left.
    """
    count, height, d = sums.second.shape
    scatter, mass, whole = zeros(sums.second.shape), zeros((count,)), 0.0
    for k in range(count):
        mass[k], sums.mass[k, 0] = sums.mass[k, 0], 0.0
        whole += mass[k]
    for k in range(count):
        weights[k] = mass[k] / whole
        if not weights[k] > 1e-9:
            return np.nan
        for i in range(d):
            shift, row = sums.first[k, i] / mass[k], minimum(i, height - 1)
            densities.means[k, i] += shift
            for j in range(0 if densities.diagonal else i):
                scatter[k, i, j] = sums.second[k, i, j] - shift * sums.first[k, j]
                scatter[k, j, i], sums.second[k, i, j] = scatter[k, i, j], 0.0
            own = maximum(sums.second[k, row, i] - shift * sums.first[k, i], 0.0)
            scatter[k, row, i], sums.second[k, row, i] = own + mass[k] * floor[i], 0.0
        for i in range(d):
            sums.first[k, i] = 0.0
        if stand_ins and densities.matrices[k, 0, 0]:  # the first step has no precisions yet
            mass[k] += stand_ins
            for i in range(d):
                row = minimum(i, height - 1)
                own = maximum(1 / densities.matrices[k, row, i], least_variances[i])
                scatter[k, row, i] += stand_ins * own

    fitted = constrain(scatter, mass, constraint, rounds) if d else scatter
    factors = fitted if densities.diagonal else inverse_factors(fitted)
    log_prior = 0.0
    for k in range(count):
        log_priors[0, k] = math.log(weights[k])
        for i in range(height):
            for j in range(d):
                covariances[k, i, j] = fitted[k, i, j]
                factor = 1 / math.sqrt(factors[k, i, j]) if densities.diagonal else factors[k, i, j]
                densities.precision_cholesky[k, i, j] = factor
                log_priors[0, k] -= factor * factor * floor[j] / 2  # as in `Prior.jitter_cost`
        factor_k = densities.precision_cholesky[k]
        for j in range(d):
            densities.log_scales[k, j] = math.log(factor_k[minimum(j, height - 1), j])
        for i in range(height if len(densities.matrices) else 0):
            precisions = densities.matrices[k, i]
            for j in range(d):
                precisions[j] = factor_k[0, j] ** 2 if densities.diagonal else 0.0
            for a in range(i, 0 if densities.diagonal else d):
                entry = factor_k[a, i]
                for j in range(a + 1):
                    precisions[j] += entry * factor_k[a, j]
        for j in range(d if stand_ins else 0):
            precision = densities.matrices[k, minimum(j, height - 1), j]
            narrowness = maximum(precision * least_variances[j], 1.0)
            misfit = math.log(precision / narrowness) - 2 * densities.log_scales[k, j]
            log_prior -= stand_ins / 2 * (misfit + narrowness - 1)

    for k in range(count if len(level_prior) else 0):
        totals = zeros((len(level_prior),))
        for level in range(len(level_prior)):
            totals[level_columns[level]] += sums.level_mass[k, level] + level_prior[level]
        for level in range(len(level_prior)):
            share = (sums.level_mass[k, level] + level_prior[level]) / totals[level_columns[level]]
            densities.log_levels[k, level], sums.level_mass[k, level] = math.log(share), 0.0
            log_prior += level_prior[level] * densities.log_levels[k, level]
    return log_prior


@compiled
def add_shared_rows(
    numbers: np.ndarray,
    levels: np.ndarray,
    weights: np.ndarray,
    shares: np.ndarray,
    means: np.ndarray,
    sums: Sums,
) -> None:
    """Find each component's means, and its sums about them, for (K, n) shares of the rows.

    `means` comes in with the values to keep where a component has no cell. A missing cell stands
    at its component's mean, and adds the variance of the cells that are present.
    """
    n, d = numbers.shape
    second, height = sums.second, sums.second.shape[1]
    for k in range(len(shares)):
        present, total, deviations = zeros((d,)), zeros((d,)), zeros((d,))
        for row in range(n):
            if shares[k, row] > _NO_SHARE:
                weight = shares[k, row] * weights[row]
                sums.mass[k, 0] += weight
                for j in range(d):
                    if not math.isnan(numbers[row, j]):
                        present[j] += weight
                        total[j] += weight * (numbers[row, j] - means[k, j])
                for j in range(levels.shape[1]):
                    if levels[row, j] >= 0:
                        sums.level_mass[k, levels[row, j]] += weight
        for j in range(d):
            present[j] = maximum(present[j], 1e-300)
            means[k, j] += total[j] / present[j]
        for row in range(n):
            if shares[k, row] > _NO_SHARE:
                for i in range(d):
                    deviation = numbers[row, i] - means[k, i]
                    deviations[i] = 0.0 if math.isnan(deviation) else deviation
                    weighted = shares[k, row] * weights[row] * deviations[i]
                    sums.second[k, minimum(i, height - 1), i] += weighted * deviations[i]
                    # This is vectorised only if it starts at zero and takes nothing from a tuple.
                    for j in range(i if height == d else 0):
                        second[k, i, j] += weighted * deviations[j]
        for i in range(d):
            row = minimum(i, height - 1)
            sums.second[k, row, i] = sums.second[k, row, i] / present[i] * sums.mass[k, 0]
            for j in range(row):
                sums.second[k, j, i] = sums.second[k, i, j]
