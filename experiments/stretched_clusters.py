"""A mixture against k-means, as clusters are stretched until round boundaries cut through them."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import save, show
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from gmmclf import GaussianMixture

truth = np.repeat([0, 1, 2], 300)
noise = np.random.default_rng(0).normal(size=(900, 2))
turn = np.array([[1, 1], [-1, 1]]) / np.sqrt(2)
models = {"k-means": KMeans(3, n_init=10, random_state=0), "mixture": GaussianMixture(3)}

scores = {}
for stretch in (1, 2, 4, 6):
    X = (noise * [stretch, 1] + np.outer(truth, [0, 6])) @ turn
    found = {name: model.fit_predict(X) for name, model in models.items()}
    scores[stretch] = {name: adjusted_rand_score(truth, labels) for name, labels in found.items()}
show("Adjusted Rand index, by stretch", pd.DataFrame(scores).T)

figure, axes = plt.subplots(1, 2, figsize=(10, 5), layout="constrained")
for ax, (name, labels) in zip(axes, found.items(), strict=True):
    ax.scatter(*X.T, c=labels, s=8, cmap="viridis")
    ax.set(title=f"{name}: adjusted Rand index {scores[stretch][name]:.2f}", aspect="equal")
save(figure, "stretched_clusters")
