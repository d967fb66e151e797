from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from sklearn.neighbors import NearestNeighbors

from gmmclf.encoding.sizes import Sizes

# Seeded, and without a deadline because the first example may wait for the compiler.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")

DATA = Path(__file__).parents[1] / "data"


@cache
def _read(name):
    return pd.read_csv(DATA / f"{name}.csv.gz", dtype={"target": str})


@pytest.fixture(scope="session")
def whole():
    """name -> X, y of a benchmark table."""
    return lambda name: (_read(name).drop(columns=["target", "fold"]), _read(name)["target"].copy())


@pytest.fixture(scope="session")
def split(whole):
    """name -> X, y to train on, then X, y of one fold to test on."""

    def split_table(name, fold=0):
        (X, y), test = whole(name), _read(name)["fold"] == fold
        return X[~test].copy(), y[~test], X[test].copy(), y[test]

    return split_table


@pytest.fixture(scope="session")
def sized():
    """estimator, **sizes -> the estimator, which then takes a small table for a large one."""

    def with_sizes(estimator, **sizes):
        estimator._sizes = Sizes(**sizes)
        return estimator

    return with_sizes


@pytest.fixture
def blobs():
    """Two classes, eight deviations apart in the first of two columns."""
    y = np.repeat([0, 1], 200)
    X = np.random.default_rng(0).normal(size=(400, 2))
    X[:, 0] += 8 * y
    return X, y


@pytest.fixture(scope="session")
def clusters():
    """n, seed -> X, y: three overlapping classes of two clusters, the same whatever the seed."""
    centres = np.random.default_rng(0).normal(size=(6, 4)) * 1.6

    def draw(n, seed=0):
        generator = np.random.default_rng([1, seed])
        cluster = generator.integers(6, size=n)
        return centres[cluster] + generator.normal(size=(n, 4)), cluster % 3

    return draw


@pytest.fixture(scope="session")
def linear():
    """n, d, seed -> X, y: normal columns whose first three add up to the log-odds."""

    def draw(n, d=3, seed=0):
        generator = np.random.default_rng([2, seed])
        X = generator.normal(size=(n, d))
        return X, (generator.logistic(size=n) < X[:, :3].sum(axis=1)).astype(int)

    return draw


@pytest.fixture(scope="session")
def questionnaire():
    """n, seed -> X, y: questions of four levels, and labels that are noise at a rate of 1/3."""

    def draw(n, seed=0, questions=5):
        generator = np.random.default_rng([3, seed])
        X = pd.DataFrame(generator.choice(list("abcd"), (n, questions))).add_prefix("q")
        return X, (generator.random(n) < 1 / 3).astype(int)

    return draw


@pytest.fixture(scope="session")
def smote():
    """X, y, seed -> X, y with each class filled up to the largest (Chawla and others, 2002)."""

    def oversample(X, y, seed=0):
        r, parts = np.random.default_rng(seed), [(X, y)]
        for label, count in enumerate(np.bincount(y).max() - np.bincount(y)):
            own = X[y == label]
            neighbours = NearestNeighbors(n_neighbors=5).fit(own).kneighbors()[1]
            starts = r.integers(len(own), size=count)
            ends = neighbours[starts, r.integers(5, size=count)]
            blends = own[starts] + r.random((count, 1)) * (own[ends] - own[starts])
            parts.append((blends, np.full(count, label)))
        return tuple(map(np.concatenate, zip(*parts, strict=True)))

    return oversample
