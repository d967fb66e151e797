import numpy as np
import pandas as pd
import pytest

from gmmclf.calibration import calibration_test, decompose, reliability_curve

Y = ["bad", "good", "good", "bad"]
P = np.array([0.2, 0.9, 0.6, 0.4])
BRIER = np.mean([0.2**2, 0.1**2, 0.4**2, 0.4**2])


@pytest.mark.parametrize(
    ("y", "proba", "classes"),
    [
        (Y, P, None),
        (Y, 1 - P, ["good", "bad"]),
        (pd.Series(Y, dtype="category", index=[3, 2, 1, 0]), pd.Series(P), None),
        (pd.DataFrame({"y": Y}), np.column_stack([1 - P, P]).astype("f4"), None),
        ([False, True, True, False], P, None),
        ([-1, 1, 1, -1], P, None),
        (pd.array([0, 1, 1, 0], dtype="Int64"), P, None),
        (Y, pd.DataFrame({"good": P, "bad": 1 - P}), None),
        (Y, pd.DataFrame({"p_good": P, "p_bad": 1 - P}), None),
        (Y, pd.DataFrame({"good": P, "bad": 1 - P}), ["bad", "good"]),
    ],
)
def test_every_spelling_of_the_same_forecast_scores_the_same(y, proba, classes):
    assert decompose(y, proba, classes=classes).score == pytest.approx(BRIER)


def test_rounding_is_accepted_and_the_input_is_left_alone():
    assert decompose([0, 1], [-1e-17, 1 + 2e-16]).score == 0
    rounded = np.full((3, 3), 0.33)
    assert decompose([0, 1, 2], rounded).score == pytest.approx(2 / 3)
    assert (rounded == 0.33).all()


def test_a_class_may_be_absent_from_y():
    assert decompose([1, 1], [0.9, 0.9]).score == pytest.approx(0.01)
    assert decompose([0, 2], [[1, 0, 0], [0, 0, 1]]).score == 0
    assert decompose(["c"], [[0, 0.5, 0.5]], classes=["a", "b", "c"]).score == 0.5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"proba": [0.2, 1.2, 0.5, 0.5]}, "between 0 and 1; row 1 has 1.2"),
        ({"proba": [0.2, 0.2, np.nan, 0.5]}, "row 2 has nan"),
        ({"proba": [[0.5, 0.4]] * 4}, "row 0 sums to 0.9"),
        ({"proba": Y}, "only numbers"),
        ({"proba": []}, "must have shape"),
        ({"proba": P[:3]}, "one value for each of the 3 rows"),
        ({"y": ["bad", "good", np.nan, "bad"]}, "y is missing in row 2"),
        ({"y": ["bad"] * 4}, "pass classes="),
        ({"y": [1, 2, 2, 1], "proba": np.full((4, 3), 1 / 3)}, "pass classes="),
        ({"classes": ["bad", "fine"]}, "y has the label 'good'"),
        ({"classes": ["bad", "bad"]}, "twice"),
        ({"classes": ["bad", "good", "ugly"]}, "covers 2 classes"),
        ({"sample_weight": [1, -1, 1, 1]}, "row 1 has -1"),
        ({"sample_weight": [0, 0, 0, 0]}, "zero for every row"),
        ({"sample_weight": [1, 1]}, r"shape \(4,\)"),
        ({"groups": [1, None, 2, 2]}, "groups is missing in row 1"),
        ({"pos_label": "ugly"}, "pos_label has the label 'ugly'"),
        ({"pos_label": "bad", "top_label": True}, "not both"),
        ({"strategy": "kernel"}, "strategy must be"),
        ({"strategy": "isotonic", "n_bins": 5}, "for bins"),
        ({"n_bins": 0}, "n_bins must be"),
        ({"level": 95}, "level must lie"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, message):
    with pytest.raises(ValueError, match=message):
        reliability_curve(**{"y": Y, "proba": P, **change})


def test_bad_options_are_refused():
    with pytest.raises(ValueError, match="score must be"):
        decompose(Y, P, score="auc")
    with pytest.raises(ValueError, match="n_resamples"):
        calibration_test(Y, P, n_resamples=0)
