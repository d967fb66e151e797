"""Figures of fitted estimators, in the style of scikit-learn's displays."""
