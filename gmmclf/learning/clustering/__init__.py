"""Fitting a mixture without labels: the mathematics of `GaussianMixture`."""
