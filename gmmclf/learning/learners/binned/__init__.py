"""Binned members: mixtures of free-form densities, trained on p(class | row)."""
