"""Print how often the calibration test rejects at 5%, for the table in docs/calibration.md."""

import numpy as np
from scipy.special import softmax

from gmmclf.calibration import calibration_test


def simulate(rng, n_classes, design, n_rows):
    """Labels, their true probabilities, and the design's arguments for the test."""
    proba = softmax(1.5 * rng.normal(size=(n_rows, n_classes)), axis=1)
    # Under "class weights", class 1 is sampled at a tenth of its rate and weighted to make up.
    factor = np.where((np.arange(n_classes) == 1) & (design == "class weights"), 10, 1)
    y = rng.multinomial(1, softmax(np.log(proba / factor), axis=1)).argmax(axis=1)
    rows = np.arange(n_rows).repeat(8 if design == "groups" else 1)
    extras = {
        "weights": {"sample_weight": rng.lognormal(size=n_rows)},
        "class weights": {"sample_weight": factor[y]},
        "groups": {"groups": rows},
    }
    return {
        "y": y[rows],
        "proba": proba[rows],
        "classes": range(n_classes),
        **extras.get(design, {}),
    }


def rejection_rate(n_classes, design, n_rows, n_tables, sharpening):
    rng = np.random.default_rng(0)
    rejected = 0
    for _ in range(n_tables):
        options = simulate(rng, n_classes, design, n_rows)
        options["proba"] = softmax(sharpening * np.log(options["proba"]), axis=1)
        rejected += calibration_test(**options, random_state=rng).pvalue <= 0.05
    return rejected / n_tables


if __name__ == "__main__":
    print("classes, design, rows, tables: false alarms, power on 100 tables")
    for case in [
        (2, "plain", 100, 2000),
        (2, "plain", 1000, 1000),
        (2, "weights", 1000, 1000),
        (2, "class weights", 1000, 1000),
        (2, "groups", 1000, 1000),
        (3, "plain", 500, 1000),
        (3, "weights", 500, 1000),
        (26, "plain", 500, 1000),
    ]:
        false_alarms, power = rejection_rate(*case, 1), rejection_rate(*case[:3], 100, 1.3)
        print(f"{case}: {false_alarms:.1%}, {power:.0%}", flush=True)
