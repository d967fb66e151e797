import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binom

from gmmclf.calibration import calibration_test


def draw(rng, proba):
    return (rng.random((len(proba), 1)) > proba.cumsum(axis=1)[:, :-1]).sum(axis=1)


def calibrated(rng, n_classes, design, n_rows=100):
    proba = softmax(1.5 * rng.normal(size=(n_rows, n_classes)), axis=1)
    options = {"y": draw(rng, proba), "proba": proba, "classes": range(n_classes)}
    if design == "weights":
        options["sample_weight"] = rng.lognormal(size=n_rows)
    if design == "class weights":
        # Class 1 is sampled at a tenth of its rate, and its weight makes up for that.
        factor = np.where(np.arange(n_classes) == 1, 10, 1)
        y = draw(rng, softmax(np.log(proba / factor), axis=1))
        options |= {"y": y, "sample_weight": factor[y]}
    if design == "groups":
        rows = np.arange(n_rows).repeat(8)
        options |= {"y": options["y"][rows], "proba": proba[rows], "groups": rows}
    return options


@pytest.mark.parametrize(
    ("n_classes", "design"),
    [(2, "plain"), (2, "weights"), (2, "class weights"), (2, "groups"), (3, "weights")],
)
def test_false_alarms_stay_within_the_level(n_classes, design):
    rng = np.random.default_rng(0)
    pvalues = np.array(
        [
            calibration_test(
                **calibrated(rng, n_classes, design), n_resamples=200, random_state=rng
            ).pvalue
            for _ in range(100)
        ]
    )
    for level in (0.05, 0.25):
        assert (pvalues <= level).sum() <= binom.ppf(0.995, 100, level)
    assert (pvalues <= 0.25).sum() >= 10


def test_pvalue_of_a_constant_forecast_is_the_exact_binomial_one():
    y = np.arange(20) < 14
    exact = 2 * binom.cdf(6, 20, 0.5)
    assert calibration_test(y, np.full(20, 0.5)).pvalue == pytest.approx(exact, abs=0.035)


@pytest.mark.parametrize("design", ["plain", "weights", "groups"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_overconfidence_is_caught(n_classes, design):
    options = calibrated(np.random.default_rng(0), n_classes, design, n_rows=600)
    options["proba"] = softmax(2.5 * np.log(options["proba"]), axis=1)
    assert calibration_test(**options, n_resamples=500).pvalue < 0.01


def test_a_fault_that_the_top_label_hides_is_caught_and_placed():
    rng = np.random.default_rng(0)
    truth = np.r_[0.5, 0.04, np.zeros(1), np.full(23, 0.02)]
    claimed = np.r_[0.5, np.full(25, 0.02)]
    y = rng.choice(26, size=3000, p=truth)
    result = calibration_test(y, np.tile(claimed, (3000, 1)), classes=range(26))
    assert result.pvalue < 0.01
    assert {label for label, p in result.curve_pvalues.items() if p <= 0.05} == {1, 2}


def test_certainty_is_fine_until_it_is_wrong():
    y = np.arange(100) % 2
    assert calibration_test(y, y).pvalue == 1
    assert calibration_test(np.r_[1, y[1:]], y).pvalue < 0.001


def test_row_order_and_the_scale_of_weights_change_nothing():
    options = calibrated(np.random.default_rng(0), 3, "weights")
    y, proba, weight = (options[key][::-1] for key in ("y", "proba", "sample_weight"))
    again = calibration_test(y, proba, sample_weight=weight * 1e-6)
    assert again.curve_pvalues == calibration_test(**options).curve_pvalues
