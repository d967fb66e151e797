"""Print how often the calibration test rejects at 5%, for the table in docs/calibration.md."""

import numpy as np
from scipy.special import softmax
from test_calibration_significance import calibrated

from gmmclf.calibration import calibration_test


def rejection_rate(n_classes, design, n_rows, n_tables, sharpening):
    rng = np.random.default_rng(0)
    rejected = 0
    for _ in range(n_tables):
        options = calibrated(rng, n_classes, design, n_rows)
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
