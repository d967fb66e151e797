"""Estimating the classes' shares among unlabelled rows."""

import numpy as np

_MOST_STEPS = 1000


def likeliest_priors(probabilities: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """EM on (n, C) probabilities made under `priors` (Saerens, Latinne and Decaestecker, 2002).

    It assumes that each class looks as it did in training, and that only their shares have moved.
    """
    likelihoods = np.divide(
        probabilities, priors, out=np.zeros_like(probabilities), where=priors > 0
    )
    for _ in range(_MOST_STEPS):
        previous = priors
        priors = priors * ((1 / (likelihoods @ priors)) @ likelihoods) / len(likelihoods)
        if np.abs(priors - previous).max() < 1e-8:
            break
    return priors
