"""What a density can make up: the cells that a row lacks, and whole new rows."""

import numpy as np
import pandas as pd

from gmmclf.engine.mixture import Mixture
from gmmclf.engine.passes import conditionals
from gmmclf.engine.rows import Rows
from gmmclf.model.fitted import Model
from gmmclf.model.member import normalised

_MOST_CONDITIONALS = 2_000_000


def impute(model: Model, frame: pd.DataFrame, rows: Rows) -> pd.DataFrame:
    """A copy of the frame, whose encoding is `rows`, with its gaps filled."""
    frame = frame.copy()
    guesses = _guesses(model, rows)
    for j, column in enumerate(model.schema.columns):
        values = frame.iloc[:, j]
        if values.hasnans:
            frame.isetitem(j, column.fill(values, guesses.get(j)))
    return frame


def _guesses(model: Model, rows: Rows) -> dict[int, pd.Series]:
    """Each cell's conditional mean, or likeliest level, given the rest of the row."""
    member, starts = model.density, model.schema.level_starts
    mixture = member.mixture
    numbers, levels = rows.numbers.copy(), rows.levels.copy()
    for index in incomplete_batches(mixture, rows):
        warped = member.warp(rows[index])
        shares = normalised(model.density_scores(warped))
        means = np.einsum("kn,knd->nd", shares, member.warp.invert(*conditionals(mixture, warped)))
        numbers[index] = np.where(np.isnan(numbers[index]), means, numbers[index])
        for i in range(len(model.schema.categorical)):
            odds = shares.T @ mixture.level_shares[:, starts[i] : starts[i + 1]]
            levels[index, i] = np.where(
                levels[index, i] < 0, starts[i] + odds.argmax(axis=1), levels[index, i]
            )
    return model.schema.decode(numbers, levels)


def incomplete_batches(mixture: Mixture, rows: Rows) -> list[np.ndarray]:
    """The rows that lack a cell, in batches whose conditionals fit in a few megabytes."""
    index = np.flatnonzero((rows.holes > 0) | (rows.levels < 0).any(axis=1))
    size = max(_MOST_CONDITIONALS // (mixture.means.size + len(mixture.means)), 64)
    return [index[start : start + size] for start in range(0, len(index), size)]


def sample(
    model: Model, count: int, generator: np.random.Generator
) -> tuple[pd.DataFrame, np.ndarray]:
    """New rows, with numbered columns, and their class indexes."""
    member, starts = model.density, model.schema.level_starts
    mixture, joint = member.mixture, model.density_joint
    drawn = generator.choice(joint.size, count, p=joint.ravel())
    components, labels = np.divmod(drawn, joint.shape[1])
    values = draw_numbers(mixture, components, generator, member.tail_df)
    levels = np.empty((count, len(model.schema.categorical)), int)
    for k in np.unique(components):
        own = components == k
        for i in range(levels.shape[1]):
            shares = mixture.level_shares[k, starts[i] : starts[i + 1]]
            levels[own, i] = starts[i] + generator.choice(len(shares), own.sum(), p=shares)
    used = model.schema.decode(member.warp.invert(values), levels)
    columns = {j: used.get(j, column.constant) for j, column in enumerate(model.schema.columns)}
    return pd.DataFrame(columns, range(count)), labels


def draw_numbers(
    mixture: Mixture,
    components: np.ndarray,
    generator: np.random.Generator,
    tail_df: float = np.inf,
) -> np.ndarray:
    values = generator.standard_normal((len(components), mixture.means.shape[1]))
    if tail_df != np.inf:
        values /= np.sqrt(generator.chisquare(tail_df, (len(values), 1)) / tail_df)
    for k in np.unique(components):
        own, whitener = components == k, mixture.whiteners[min(k, len(mixture.whiteners) - 1)]
        white = values[own]
        values[own] = white / whitener if mixture.diagonal else np.linalg.solve(whitener, white.T).T
    return values + mixture.means[components]
