"""Contributions, evidence and leading components."""

import pickle
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit, logsumexp
from scipy.stats import multivariate_normal

from gmmclf import GMMClassifier


def linear(n, d, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(n, d))
    return X, (generator.random(n) < expit(X[:, :3].sum(axis=1) - 1)).astype(int)


@pytest.fixture(scope="module")
def loans(whole):
    """13 columns, with levels and with blanks that tell."""
    X, y = whole("credit")
    return GMMClassifier(1, max_members=2).fit(X[:1500], y[:1500]), X[1500:1560]


def test_contributions_are_the_shapley_values_of_scipys_marginals(whole):
    X, y = whole("iris")
    row = X.iloc[[70]]

    def log_odds(known):
        parts = [part.to_numpy()[:, known] for _, part in X.groupby(y)]
        logs = [
            multivariate_normal(part.mean(axis=0), np.cov(part.T, ddof=0)).logpdf(
                row.iloc[0, known]
            )
            for part in parts
        ]
        return logs[2] - logsumexp(logs[:2])

    gains = [
        np.diff([logit(1 / 3), *(log_odds(list(order[:k])) for k in (1, 2, 3, 4))])[
            np.argsort(order)
        ]
        for order in permutations(range(4))
    ]
    explained = GMMClassifier.textbook(1).fit(X, y).explain(row, target_class=max(y))
    assert_allclose(explained.contributions.iloc[0], np.mean(gains, axis=0), atol=1e-3)


@pytest.mark.parametrize("priors", [None, [0.05, 0.95]])
def test_contributions_add_up_to_the_log_odds_less_the_base_rates(loans, priors):
    model, X = loans[0].with_priors(priors), loans[1]
    explained = model.explain(X, "bad")
    expected = logit(model.predict_proba(X)[:, 0]) - logit(model.priors_[0])
    assert_allclose(explained.contributions.sum(axis=1), expected, atol=1e-9)
    assert_allclose(explained.log_odds - explained.base_log_odds, expected, atol=1e-9)
    assert explained.contributions.index.equals(X.index)
    assert list(explained.contributions) == list(X)


def test_signs_follow_the_class_asked_for(loans):
    model, X = loans
    toward_bad = model.explain(X, "bad").contributions
    decisions = np.resize(["bad", "good", "good"], len(X))
    for target, classes in [(None, model.predict(X)), (decisions, decisions)]:
        explained = model.explain(X, target)
        assert_array_equal(explained.target, classes)
        signs = np.where(classes == "bad", 1, -1)[:, None]
        assert_allclose(explained.contributions, toward_bad * signs, atol=1e-9)
        assert_array_equal(explained.prediction, model.predict(X))


def test_a_rows_result_depends_on_nothing_else_in_the_call(loans):
    model, X = loans
    together = model.explain(X).contributions
    alone = model.explain(X.iloc[[41], ::-1]).contributions
    assert_allclose(alone, together.iloc[[41]], atol=1e-9)


@pytest.mark.parametrize("covariance", ["full", "tied"])
def test_many_rows_are_explained_as_each_is_alone_even_with_a_repeated_column(covariance):
    X, y = linear(600, 14)
    X[:, 3], X[5, 6] = X[:, 0], np.nan
    model = GMMClassifier(2, covariance, max_members=1).fit(X, y)
    for ask in (lambda rows: model.explain(rows).contributions, model.explain_typicality):
        assert_allclose(ask(X[:200])[4:6], ask(X[4:6]), atol=1e-8)


@pytest.mark.parametrize("rows", [50, 200, 700])
def test_threads_change_no_contribution(rows):
    X, y = linear(700, 14)
    model = GMMClassifier(2, "full", max_members=1).fit(X, y)
    alone, shared = (
        [
            model.set_params(n_jobs=n).explain(X[:rows]).contributions,
            model.explain_typicality(X[:rows]),
        ]
        for n in (1, 2)
    )
    assert np.array_equal(alone, shared)


def test_sampled_contributions_are_near_the_exact_ones(loans):
    model, X = loans
    sampled = model.explain(X[:8]).contributions.to_numpy()
    exact = model.explain(X[:8], orderings=1000).contributions.to_numpy()
    assert 0 < np.linalg.norm(sampled - exact) < 0.1 * np.linalg.norm(exact)


@pytest.mark.parametrize("d", [4, 14])
def test_repeated_columns_share_the_credit(d):
    X, y = linear(1500, d)
    X[:, 3] = X[:, 0]
    explained = GMMClassifier(1, "tied", max_members=1).fit(X, y).explain(X[:100], 1)
    importance = explained.importance
    assert set(importance.index[:4]) == {"x0", "x1", "x2", "x3"}
    assert importance["x0"] == pytest.approx(importance["x3"], rel=0.05)
    assert importance["x0"] + importance["x3"] == pytest.approx(importance["x1"], rel=0.3)


def test_a_blank_that_tells_nothing_and_a_constant_column_get_nothing():
    X, y = linear(300, 12)
    X[:, 5] = 7
    model = GMMClassifier.textbook(1).fit(X, y)
    X[:, 1] = np.nan
    contributions = model.explain(X[:5]).contributions
    assert_allclose(contributions[["x1", "x5"]], 0, atol=1e-12)
    assert contributions["x0"].abs().min() > 1e-3


def test_evidence_is_the_change_in_log_odds():
    corners = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1.0]])
    X = np.vstack([corners, corners + np.array([2, 1])])
    explained = GMMClassifier.textbook(1).fit(X, np.repeat([0, 1], 4)).explain([[2, 0]])
    # Unit variances and no correlation: a column adds shift * (x - shift / 2).
    assert_allclose(explained.evidence, [[2, -0.5]], atol=1e-4)
    assert_allclose(explained.contributions, [[2, -0.5]], atol=1e-4)
    assert explained.prediction.tolist() == [1]
    assert explained.components["responsibility"].iloc[0] == pytest.approx(expit(1.5))


@pytest.mark.parametrize("name", ["iris", "thyroid"])
def test_a_noise_column_ranks_last_however_wide(whole, name):
    X, y = whole(name)
    X["noise"] = np.random.default_rng(0).normal(0, 1000, len(X))
    assert GMMClassifier(1).fit(X, y).explain(X).importance.index[-1] == "noise"


def test_an_explanation_outlives_changes_to_the_table(blobs):
    X, y = blobs
    model = GMMClassifier.textbook(1).fit(X, y)
    expected, explained = model.explain(X).contributions, model.explain(X)
    X[:] = 0
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(explained)).contributions, expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target_class": "Bad"}, r"'Bad', and the model's classes are \['bad', 'good'\]"),
        ({"target_class": ["bad", "good"]}, "60 rows, but target_class has shape"),
        ({"orderings": 0}, "orderings"),
    ],
)
def test_mistakes_are_named(loans, arguments, message):
    with pytest.raises(ValueError, match=message):
        loans[0].explain(loans[1], **arguments)
