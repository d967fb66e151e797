import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gmmclf.decisions import decide, review_curve

CLASSES = ["bad", "good"]


@pytest.mark.parametrize(
    "costs",
    [
        [[0, 5], [1, 0]],
        {"bad": 5},
        pd.Series({"good": 1, "bad": 5}),
        {("bad", "good"): 5},
        {("bad", "good"): 5, "bad": 100},
        pd.DataFrame({"good": [0, 5], "bad": [1, 0]}, index=["good", "bad"]),
    ],
)
def test_a_miss_that_costs_five_moves_the_threshold_to_a_sixth(costs):
    p_bad = np.array([0.16, 0.17, 0.9])
    assert decide(1 - p_bad, CLASSES, costs).tolist() == ["good", "bad", "bad"]


def test_review_takes_only_rows_whose_risk_exceeds_its_cost():
    actions = decide([0.05, 0.2, 0.5, 0.8, 0.79], [0, 1], review_cost=0.2)
    assert actions.tolist() == [0, 0, "review", 1, "review"]


def test_a_prohibitive_cost_does_not_blur_the_others():
    costs = {(true, "a"): 1e30 for true in "abc"}
    assert decide([[0.9, 0.04, 0.06]], list("abc"), costs).tolist() == ["c"]


def test_labels_keep_their_type_and_frames_are_matched_by_name():
    assert decide([[0.2, 0.8]], np.array([3, 7])).dtype.kind == "i"
    assert decide([[0.8, 0.2], [0.2, 0.8]], [1, "other"]).tolist() == [1, "other"]
    assert decide(pd.DataFrame({"p_good": [0.9], "p_bad": [0.1]}), CLASSES).tolist() == ["good"]


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 10**6), st.integers(2, 5), st.floats(-1, 3))
def test_no_action_is_cheaper_than_the_one_decided(seed, n_classes, review_cost):
    rng = np.random.default_rng(seed)
    proba = rng.dirichlet(np.ones(n_classes), 10)
    costs = rng.uniform(-1, 5, (n_classes, n_classes))
    for row, action in zip(proba, decide(proba, range(n_classes), costs, review_cost), strict=True):
        prices = {a: sum(row * costs[:, a]) for a in range(n_classes)} | {"review": review_cost}
        assert action == min(prices, key=prices.get)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"costs": {"Bad": 5}}, "costs has the label 'Bad'"),
        ({"costs": {("bad", "approve"): 5}}, "'approve'"),
        ({"costs": [1, 5]}, r"shape \(2, 2\)"),
        ({"costs": {"bad": np.inf}}, "finite"),
        ({"costs": {"bad": np.nan}}, "finite"),
        ({"review_cost": np.nan}, "review_cost"),
        ({"classes": ["pass", "review"], "review_cost": 0.1}, "rename the class"),
        ({"classes": ["a", "b", "c"]}, "covers 2 classes"),
    ],
)
def test_bad_costs_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        decide(**{"proba": [0.3], "classes": CLASSES, **change})


def test_review_curve_by_hand_keeps_ties_together():
    curve = review_curve([1, 0, 1, 0], [0.9, 0.6, 0.6, 0.1], sample_weight=[1, 1, 2, 4])
    assert curve.reviewed == pytest.approx([0, 3 / 8])
    assert curve.error == pytest.approx([1 / 8, 0])
    assert curve.expected == pytest.approx([(3 * 0.4 + 5 * 0.1) / 8, 0.1])


def test_each_point_of_the_review_curve_is_what_decide_does():
    rng = np.random.default_rng(0)
    proba, y = rng.dirichlet(np.ones(3), 50), rng.integers(3, size=50)
    costs = rng.uniform(0, 4, (3, 3))
    curve = review_curve(y, proba, costs=costs)
    assert len(curve.reviewed) == 50
    for share, error, price in zip(curve.reviewed, curve.error, curve.review_cost, strict=True):
        actions = decide(proba, range(3), costs, price)
        kept = actions != "review"
        assert 1 - kept.mean() == pytest.approx(share)
        assert costs[y[kept], actions[kept].astype(int)].mean() == pytest.approx(error)


def test_a_polars_frame_is_matched_by_name_without_pyarrow(monkeypatch):
    polars = pytest.importorskip("polars")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    proba = polars.DataFrame({"p_b": [0.9, 0.2], "p_a": [0.1, 0.8]})
    assert decide(proba, ["a", "b"]).tolist() == ["b", "a"]
