"""Shared against per-class mixtures, and the four covariance types, with all else searched."""

from functools import partial

import matplotlib.pyplot as plt
import pandas as pd
from common import held_out, log_loss, save, show, splits

from gmmclf import GMMClassifier

TABLES = ("iris", "wine", "thyroid", "wdbc", "ionosphere", "vehicle", "pima", "banana")
CHOICES = {
    "mixture": ("per_class", "shared"),
    "covariance_type": ("full", "tied", "diag", "spherical"),
}

for parameter, values in CHOICES.items():
    losses = pd.DataFrame(
        {
            value: {
                table: log_loss(
                    *held_out(partial(GMMClassifier, **{parameter: value}), splits(table))
                )
                for table in TABLES
            }
            for value in values
        }
    )
    show(f"Held-out log loss by {parameter}", losses)
    figure, ax = plt.subplots(figsize=(9, 4), layout="constrained")
    losses.plot.bar(ax=ax, rot=0, ylabel="Held-out log loss (lower is better)", title=parameter)
    save(figure, parameter)
