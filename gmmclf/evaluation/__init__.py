"""Held-out probabilities from a classifier, and from logistic regression to compare it with."""

from gmmclf.evaluation.logistic import fit_logistic_regression
from gmmclf.evaluation.schemes import (
    Evaluation,
    as_cases,
    cross_validate,
    validate_forward,
    validate_on,
)

__all__ = [
    "Evaluation",
    "as_cases",
    "cross_validate",
    "fit_logistic_regression",
    "validate_forward",
    "validate_on",
]
