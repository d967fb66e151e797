import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve
from sklearn.datasets import load_iris
from sklearn.isotonic import IsotonicRegression
from sklearn.naive_bayes import GaussianNB

from gmmclf.calibration import ReliabilityDisplay, expected_calibration_error, reliability_curve


def calibrated(n, seed=0):
    rng = np.random.default_rng(seed)
    p = rng.random(n)
    return (rng.random(n) < p).astype(int), p


def test_sparse_bins_keep_their_counts_and_wilson_intervals():
    curve = reliability_curve([0, 0, 1, 1, 1], [0.05, 0.05, 0.55, 0.95, 0.95], n_bins=10)
    assert curve.count.tolist() == [2, 1, 2]
    assert (curve.lower[1], curve.upper[1]) == pytest.approx((0.207, 1), abs=5e-4)
    assert curve.start == pytest.approx([0, 0.5, 0.9])


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
def test_bins_match_scikit_learn_and_intervals_match_scipy(strategy):
    y, p = calibrated(500)
    curve = reliability_curve(y, p, strategy=strategy, level=0.9)
    observed, predicted = calibration_curve(y, p, n_bins=10, strategy=strategy)
    assert curve.observed == pytest.approx(observed)
    assert curve.predicted == pytest.approx(predicted)
    wilson = binomtest(round(observed[3] * curve.count[3]), int(curve.count[3])).proportion_ci(
        0.9, "wilson"
    )
    assert (curve.lower[3], curve.upper[3]) == pytest.approx(wilson)


def test_isotonic_curve_matches_scikit_learn_with_ties_and_weights():
    y, p = calibrated(400)
    p, weight = p.round(1), np.random.default_rng(1).lognormal(size=400)
    curve = reliability_curve(y, p, sample_weight=weight)
    fit = IsotonicRegression().fit(p, y, sample_weight=weight)
    assert curve.observed == pytest.approx(fit.predict(curve.start))
    assert curve.observed == pytest.approx(fit.predict(curve.stop))
    assert curve.count.sum() == curve.histogram.sum() == 400


def test_band_holds_calibrated_curves_as_often_as_its_level():
    rng = np.random.default_rng(0)
    y, p = calibrated(300)
    band = reliability_curve(y, p, level=0.8).band
    middle = (band.predicted > 0.2) & (band.predicted < 0.8)
    curves = np.array(
        [
            IsotonicRegression().fit(p, rng.random(300) < p).predict(band.predicted[middle])
            for _ in range(150)
        ]
    )
    inside = (curves >= band.lower[middle]) & (curves <= band.upper[middle])
    assert inside.mean() == pytest.approx(0.8, abs=0.04)


def test_copies_of_a_subject_do_not_narrow_the_intervals():
    y, p = calibrated(200)
    subject = np.arange(200).repeat(9)
    once = reliability_curve(y, p, n_bins=4)
    copied = reliability_curve(y[subject], p[subject], n_bins=4, groups=subject)
    assert copied.lower == pytest.approx(once.lower)


def test_top_label_and_class_curves_by_hand():
    y = ["a", "b", "b", "c"]
    proba = [[0.7, 0.2, 0.1], [0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8]]
    top = reliability_curve(y, proba, n_bins=4)
    assert (top.label, top.observed.tolist()) == (None, [0.5, 1])
    assert expected_calibration_error(y, proba) == pytest.approx(0.2)
    one = reliability_curve(y, proba, pos_label="b", n_bins=2)
    assert one.label == "b"
    assert one.observed == pytest.approx([1 / 3, 1])
    assert expected_calibration_error([0, 1], [0.2, 0.8], top_label=True) == pytest.approx(0.2)


def test_ece_is_zero_for_one_or_two_columns():
    y, p = [0, 0, 0, 1, 0, 1, 1, 1], np.repeat([0.25, 0.75], 4)
    for proba in (p, p[:, None], np.column_stack([1 - p, p])):
        assert expected_calibration_error(y, proba) == 0


def test_a_calibrated_model_on_100_rows_has_an_ece_near_a_tenth():
    errors = [expected_calibration_error(*calibrated(100, seed)) for seed in range(50)]
    assert np.mean(errors) == pytest.approx(0.1, abs=0.01)


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 10**6), st.sampled_from(["isotonic", "uniform", "quantile"]))
def test_weights_equal_repeated_rows_in_any_order(seed, strategy):
    rng = np.random.default_rng(seed)
    y, p = calibrated(40, seed)
    p, weight = p.round(2), rng.integers(0, 4, 40)
    rows = rng.permutation(np.arange(40).repeat(weight))
    weighted = reliability_curve(y, p, sample_weight=weight, strategy=strategy)
    repeated = reliability_curve(y[rows], p[rows], strategy=strategy)
    assert weighted.observed == pytest.approx(repeated.observed)
    assert weighted.predicted == pytest.approx(repeated.predicted)


def test_display_draws_the_curve_of_an_estimator_and_overlays_another():
    X, y = load_iris(return_X_y=True)
    labels = np.array(["_a", r"$\bad$", "c"])[y]
    model = GaussianNB().fit(X, labels)
    ax = Figure().subplots()
    first = ReliabilityDisplay.from_estimator(model, X, labels, ax=ax, pos_label=r"$\bad$")
    second = ReliabilityDisplay.from_predictions(
        labels, model.predict_proba(X), ax=ax, n_bins=5, name=r"$\bins$", line_kw={"color": "k"}
    )
    assert first.line_.get_ydata()[::2] == pytest.approx(first.curve.observed)
    assert second.line_.get_xdata() == pytest.approx(second.curve.predicted)
    assert second.line_.get_color() == "k"
    assert [t.get_text() for t in ax.get_legend().get_texts()] == ["GaussianNB", r"$\bins$"]
    assert sum(int(text.get_text()) for text in ax.texts) == 150
    second.figure_.draw_without_rendering()  # Fails if a label is read as mathematics.


def test_display_makes_its_own_figure():
    import matplotlib.pyplot as plt

    display = ReliabilityDisplay.from_predictions(*calibrated(50))
    assert plt.fignum_exists(display.figure_.number)
    plt.close(display.figure_)
