"""Held-out probabilities from a classifier, and from logistic regression to compare it with."""
