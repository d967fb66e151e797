"""Iris, step by step: choosing K, responsibilities, hard and soft tables, and reliability."""

import matplotlib.pyplot as plt
import pandas as pd
from common import held_out, log_loss, read, save, show, splits

from gmmclf import GaussianMixture, GMMClassifier, calibration

SPECIES = ["setosa", "versicolor", "virginica"]

X, y, _ = read("iris")
figure, axes = plt.subplots(2, 3, figsize=(13, 8), layout="constrained")

criteria = GaussianMixture(range(1, 7)).fit(X).search_results_.set_index("n_components")
criteria = criteria[["bic", "aic"]]
show("Full covariances", criteria, 1)
criteria.rename(columns=str.upper).plot(ax=axes[0, 0], style=["o-", "s--"], xlabel="Components")
axes[0, 0].set_title("Information criteria (lower is better)")

shares = GMMClassifier.textbook(3, mixture="shared").fit(X, y).responsibilities(X)
print(f"\nWeighted purity {calibration.purity(y, shares).weighted:.3f}")
print(f"Fuzzy Rand index {calibration.fuzzy_rand_index(y, shares):.3f}")
image = axes[0, 1].imshow(shares, aspect="auto", interpolation="nearest", cmap="Blues")
axes[0, 1].set(title="Responsibilities", xlabel="Component", xticks=range(3))
axes[0, 1].set_yticks([25, 75, 125], SPECIES)
figure.colorbar(image)

models = {
    "soft": lambda: GMMClassifier.textbook(3, mixture="shared"),
    "hard": lambda: GMMClassifier.textbook(3, mixture="shared", assignment="hard"),
    "default": GMMClassifier,
}
for ax, name in zip(axes[1], ("soft", "hard"), strict=False):
    table = pd.DataFrame(models[name]().fit(X, y).class_table_, columns=SPECIES)
    show(f"The {name} class table", table)
    table.plot.barh(ax=ax, stacked=True, title=f"The {name} class table", legend=False)
    ax.set(xlabel="p(class | component)", ylabel="Component", xlim=(0, 1))
figure.legend(*axes[1, 0].get_legend_handles_labels(), loc="outside lower left", ncols=3)

results = {name: held_out(make, splits("iris")) for name, make in models.items()}
show("Held out", pd.DataFrame({"log loss": {name: log_loss(*r) for name, r in results.items()}}))
for ax, name in zip(axes[:, 2], ("soft", "default"), strict=True):
    calibration.ReliabilityDisplay.from_predictions(*results[name], name=name, ax=ax)
    ax.set_title(f"Held-out reliability: {name}")
save(figure, "iris_walkthrough")
