"""Shapley plans, on games whose values are known."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from gmmclf.model.shapley import shapley_values


def shares(game, d, orderings=None, at_once=1):
    def from_zero(known):
        return (game(known) - game(np.zeros((1, d), bool)))[:, None]

    return shapley_values(from_zero, d, orderings, at_once)[0]


@given(st.integers(1, 5), st.integers(0, 1000))
def test_few_columns_get_the_mean_gain_over_all_orderings(d, seed):
    worth = np.random.default_rng(seed).normal(size=2**d)
    gains = []
    for ordering in permutations(range(d)):
        prefixes = np.cumsum([0, *(2**j for j in ordering)])
        gains.append(np.diff(worth[prefixes])[np.argsort(ordering)])
    assert_allclose(shares(lambda known: worth[known @ 2 ** np.arange(d)], d), np.mean(gains, 0))


@given(st.integers(11, 400), st.integers(0, 1000), st.integers(1, 25))
def test_sampled_orderings_are_exact_for_interactions_of_two(d, seed, at_once):
    pairs = np.random.default_rng(seed).normal(size=(d, d))
    found = shares(lambda known: ((known @ pairs) * known).sum(axis=1), d, at_once=at_once)
    assert_allclose(found, (pairs.sum(axis=0) + pairs.sum(axis=1)) / 2, atol=1e-8)


def test_more_orderings_approach_the_security_councils_published_values():
    # Shapley and Shubik's index: a motion needs all five permanent members and four of the ten.
    def passes(known):
        return 1.0 * (known[:, :5].all(axis=1) & (known.sum(axis=1) >= 9))

    published = np.repeat([421 / 2145, 4 / 2145], [5, 10])
    assert_allclose(shares(passes, 15, 600), published, atol=0.02)
    assert_allclose(shares(passes, 15, 3000), published)  # enough to enumerate


@pytest.mark.parametrize("d", [10, 11, 102, 103, 384])
def test_the_default_scores_two_thousand_coalitions_at_most(d):
    asked = []
    shapley_values(lambda known: asked.append(len(known)) or np.ones((len(known), 1)), d, None)
    assert d < sum(asked) <= 2048
