"""Print how often the calibration tests reject at 5%, for the tables in docs/calibration.md."""

import numpy as np
from scipy.special import softmax

from gmmclf.calibration import calibration_test
from gmmclf.calibration.forecast import Forecast
from gmmclf.report.subgroups import compare_subgroups


def simulate(rng, n_classes, design, n_rows):
    """Labels, their true probabilities, and the design's arguments for the test."""
    scores = 1.5 * rng.normal(size=(n_rows, n_classes))
    scores[:, 1] -= 6.5 * (design == "rare")
    proba = truth = softmax(scores, axis=1)
    sites = rng.integers(5, size=n_rows)
    if design == "biased sites":
        # Each site has a bias of its own, and the biases cancel over all possible sites.
        bias = rng.uniform(-0.5, 0.5, 5)[sites] * proba.prod(axis=1)
        truth = proba + np.outer(bias, [-1, 1])
    # Under "class weights", class 1 is sampled at a tenth of its rate and weighted to make up.
    factor = np.where((np.arange(n_classes) == 1) & (design == "class weights"), 10, 1)
    y = rng.multinomial(1, softmax(np.log(truth / factor), axis=1)).argmax(axis=1)
    rows = np.arange(n_rows).repeat(8 if design == "copies" else 1)
    extras = {
        "weights": {"sample_weight": 2000 * rng.lognormal(size=n_rows)},
        "class weights": {"sample_weight": factor[y]},
        "copies": {"groups": rows},
        "sites": {"groups": sites},
        "biased sites": {"groups": sites},
    }
    return {
        "y": y[rows],
        "proba": proba[rows],
        "classes": range(n_classes),
        **extras.get(design, {}),
    }


def overall_pvalue(options, rng):
    return calibration_test(**options, random_state=rng).pvalue


def least_subgroup_pvalue(options, rng):
    by = {"tenth": (rng.integers(10, size=len(options["y"])), list("0123456789"))}
    return min(found.pvalue for found in compare_subgroups(Forecast.check(**options), by, 1))


def rejection_rate(test, case, n_tables, sharpening=1, shift=0):
    rng = np.random.default_rng(0)
    rejected = 0
    for _ in range(n_tables):
        options = simulate(rng, *case)
        scores = sharpening * np.log(options["proba"])
        scores[:, 1] += shift
        rejected += test(options | {"proba": softmax(scores, axis=1)}, rng) <= 0.05
    return rejected / n_tables


if __name__ == "__main__":
    print("classes, design, rows: calibrated, overconfident, shifted; any of ten subgroups")
    for case in [
        (2, "plain", 100),
        (2, "plain", 1000),
        (2, "rare", 5000),
        (2, "weights", 1000),
        (2, "class weights", 1000),
        (2, "copies", 1000),
        (2, "sites", 5000),
        (2, "biased sites", 5000),
        (3, "plain", 500),
        (3, "weights", 500),
        (26, "plain", 500),
    ]:
        rates = [
            rejection_rate(overall_pvalue, case, 1000 if case[0] == 2 else 400),
            rejection_rate(overall_pvalue, case, 100, sharpening=1.3),
            rejection_rate(overall_pvalue, case, 100, shift=0.3),
            rejection_rate(least_subgroup_pvalue, case, 400),
        ]
        print(f"{case}: {', '.join(f'{rate:.1%}' for rate in rates)}", flush=True)
