"""Binned members in the classifier, and the constraints and weights that go with them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

import gmmclf
from gmmclf import GMMClassifier
from gmmclf.learning.learners import LEARNERS
from gmmclf.learning.learners.binned.learner import BinnedLearner
from gmmclf.learning.learners.binned.updating import step
from gmmclf.learning.training_set import SearchRows, TrainingSet
from gmmclf.scoring.rows import Rows


def records(n, seed=0):
    """A threshold, a spike at zero, an interaction and a level; and the true log-odds."""
    r = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "score": r.normal(600, 50, n),
            "debt": r.exponential(size=n) * (r.random(n) < 0.5),
            "age": r.integers(18, 80, n),
            "region": r.choice(list("NSEW"), n),
        }
    )
    odds = 3 * (X.score < 580) + 3 * ((X.debt == 0) ^ (X.age > 50)) + (X.region == "N") - 3
    return X, r.logistic(size=n) < odds.to_numpy(), odds.to_numpy()


@pytest.fixture(scope="module")
def model():
    return GMMClassifier(binning=True).fit(*records(2000)[:2])


def test_thresholds_spikes_and_interactions_are_learnt(model):
    X, y, odds = records(5000, seed=1)
    assert set(model.components_["kind"]) == {"binned"}
    assert log_loss(y, model.predict_proba(X)) < log_loss(y, 1 / (1 + np.exp(-odds))) + 0.025


def test_a_column_of_many_levels_leaves_room_for_the_columns_that_interact():
    r = np.random.default_rng(0)
    numbers, towns = r.normal(size=(3000, 3)), r.integers(300, size=3000)
    odds = 2 * numbers[:, 0] * numbers[:, 1] + r.normal(size=300)[towns]
    rows = Rows.of(numbers, towns[:, None], labels=r.logistic(size=3000) < odds)
    data = TrainingSet(SearchRows(rows, rows.weights, 2, np.zeros(300, int), (0, 0, 0)))
    variances = BinnedLearner((8, 8), variance=0.8)._state(data).deviation_variances
    *interacting, useless, town = variances
    assert min(interacting) > max(town, 5 * useless)
    assert variances.mean() == pytest.approx(0.8)


def test_the_identity_holds_with_missing_cells_priors_and_after_saving(model, tmp_path):
    X = records(50, seed=1)[0]
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.3)
    X.loc[0] = np.nan
    model = model.with_priors([0.9, 0.1])
    proba = model.predict_proba(X)
    assert_allclose(proba, model.responsibilities(X) @ model.class_table_, atol=1e-12)
    assert_allclose(proba[0], [0.9, 0.1])
    model.save(tmp_path / "model")
    assert_array_equal(gmmclf.load(tmp_path / "model").predict_proba(X), proba)


def test_components_describe_the_rows_that_they_claim(model):
    X = records(2000)[0]
    claims, components = model.responsibilities(X), model.components_
    assert_allclose(components["weight"], claims.mean(axis=0), atol=0.003)
    for k in components["weight"].nlargest(5).index:
        low, middle, high = np.quantile(
            X.score, [0.159, 0.5, 0.841], weights=claims[:, k], method="inverted_cdf"
        )
        assert components.loc[k, "centre_score"] == pytest.approx(middle, abs=2)
        assert components.loc[k, "spread_score"] == pytest.approx((high - low) / 2, abs=2)
        assert (
            components.loc[k, "centre_region"]
            == pd.Series(claims[:, k]).groupby(X.region).sum().idxmax()
        )


@pytest.mark.parametrize("most", [1, 4])
def test_fold_models_count_as_members(most):
    model = GMMClassifier(2, binning=True, max_members=most).fit(*records(300)[:2])
    kept = model.search_results_.query("weight > 0")
    assert len(kept) == model.components_["member"].nunique() == most
    assert kept["total_components"].sum() == len(model.components_) == 4 * most


def test_a_large_table_is_learnt_whole(sized):
    model = sized(GMMClassifier(binning=True, max_members=1), search_rows=300, part_cells=30_000)
    model.fit(*records(12_000)[:2])
    X, y, odds = records(5000, seed=1)
    assert log_loss(y, model.predict_proba(X)) < log_loss(y, 1 / (1 + np.exp(-odds))) + 0.012


def test_a_stream_moves_binned_members_toward_the_truth():
    model = GMMClassifier(1, binning=True, max_members=1).fit(*records(100)[:2])._model
    [member] = model.average.members
    X, y, _ = records(8000, seed=1)
    rows = model.bounds(model.schema.encode(X))
    rows.labels[:] = y

    def loss(member):
        return log_loss(y[6000:], member.probabilities(rows[6000:]).T)

    before, learner = loss(member), LEARNERS["binned"].learner
    for start in range(0, 6000, 200):
        fit = learner.update(
            member, rows[start : start + 200], 100 + start, model.schema.level_columns
        )
        member = replace(member, mixture=fit.mixture, groups=fit.groups)
    assert loss(member) < before - 0.02


@settings(max_examples=3)
@given(st.integers(0, 10**6), st.sampled_from([-1, 1]))
def test_a_probability_never_moves_against_a_stated_direction(seed, direction):
    X, y, _ = records(400, seed)
    X.loc[:20, "score"], X.loc[30:60, "debt"] = -999, np.nan
    constraints = {"score": direction, "age": 1}
    model = GMMClassifier(monotonic_cst=constraints).fit(X[:300], y[:300])
    grid = np.r_[-1e300, -1000, np.linspace(0, 900, 200), 1e9]
    for _ in range(2):
        for name, sign in constraints.items():
            rows = X.iloc[np.repeat(range(25, 40), len(grid))].assign(**{name: np.tile(grid, 15)})
            assert (sign * np.diff(model.predict_proba(rows)[:, 1].reshape(15, -1))).min() > -1e-12
        model.partial_fit(X[300:], y[300:])


def test_a_direction_holds_with_no_row_to_hold_out():
    model = GMMClassifier(monotonic_cst=[1]).fit([[0.0], [1.0]], [0, 1])
    low, high = model.predict_proba([[0.0], [1.0]])[:, 1]
    assert low < 0.5 < high < 0.9
    assert np.isfinite(model.score_samples([[0.5]])).all()


def test_a_true_direction_costs_little(linear):
    model = GMMClassifier(monotonic_cst=[1, 1, 0]).fit(*linear(600))
    X, y = linear(3000, seed=1)
    assert log_loss(y, model.predict_proba(X)) < 0.525


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotonic_cst": {"region": 1}}, r"have levels: \['region'\]"),
        ({"monotonic_cst": {"height": 1}}, "height"),
        ({"monotonic_cst": [1, 2, 0, 0]}, "-1, 0 or 1 for each of the 4"),
        ({"monotonic_cst": {"age": 1}, "binning": False}, "need binned members"),
        ({"binning": True, "mixture": "shared"}, "need binned members"),
        ({"class_weight": {"bad": 2}}, "the classes are"),
    ],
)
def test_impossible_requests_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        GMMClassifier(**params).fit(*records(50)[:2])


def test_class_weights_multiply_sample_weights(linear):
    X, y = linear(80)
    weighted = GMMClassifier(1, class_weight={1: 5}).fit(X, y)
    assert_allclose(
        weighted.predict_proba(X), GMMClassifier(1).fit(X, y, 1 + 4 * y).predict_proba(X)
    )
    assert_allclose(GMMClassifier(1, class_weight="balanced").fit(X, X[:, 0] > 1).priors_, 0.5)


def test_one_streamed_row_does_not_make_a_rare_level_certain():
    r = np.random.default_rng(0)
    X = pd.DataFrame({"shop": ["rare", *r.choice(list("abc"), 999)], "x": r.normal(size=1000)})
    model = GMMClassifier(1, binning=True, max_members=1).fit(X, r.logistic(size=1000) < X["x"])
    mixture, row = model._model.average.members[0].mixture, X[:1].assign(x=0.0)
    batch = replace(model._model.schema.encode(row), labels=np.array([1]))
    moved = np.diff(step(mixture, batch, 1000).terms - mixture.terms)
    assert 0.2 < np.abs(moved).max() < 0.5  # a normal prior of unit variance would allow 0.4
