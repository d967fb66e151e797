"""The largest inputs that a fit accepts. Each is checked before anything large is allocated."""

import numpy as np

MOST_COLUMNS = 2_000
MOST_CLASSES = 1_000
MOST_LEVELS = 10_000  # in one column
MOST_SPARSE_CELLS = 250_000_000  # with the zeros: 2 GB once they are filled in
MOST_PARAMETERS = 200_000_000  # in one mixture: 1.6 GB for each copy
# A clustering works in the table's own units, where squares and their products must fit a float.
LARGEST_NUMBER = 1e100
# A target with more values than this, and under two rows for each, is not a set of classes.
_FEWEST_MEASUREMENTS = 30


def require_at_most(count: int, limit: int, what: str, advice: str) -> None:
    if count > limit:
        raise ValueError(f"{what}: {count:,}, and the limit is {limit:,}. {advice}")


def require_classes(rows: np.ndarray, weights: np.ndarray, classes: np.ndarray) -> None:
    """Refuse labels that are too many or look continuous, given each class's rows and weight."""
    cases = max(rows.sum(), weights.sum())
    if len(classes) > max(_FEWEST_MEASUREMENTS, cases / 2):
        raise ValueError(
            f"y has {len(classes):,} distinct values in {rows.sum():,.0f} rows, so it looks "
            "continuous or like an identifier. A classifier needs class labels."
        )
    require_at_most(len(classes), MOST_CLASSES, "Too many classes", "Is the target continuous?")


def require_room(components: int, d: int, levels: int, diagonal: bool) -> None:
    require_at_most(
        components * ((d if diagonal else d * d) + levels),
        MOST_PARAMETERS,
        f"Too many parameters for {components:,} components of {d:,} columns",
        "Use fewer components, covariance_type='diag', or PCA first.",
    )


def require_ordinary_units(numbers: np.ndarray, names: list[str], strays: float = 0.0) -> None:
    """Refuse a column of vast or minute numbers. This share of its cells may be vast as strays."""
    sizes = np.abs(numbers)
    for name, own, largest in zip(names, sizes.T, np.fmax.reduce(sizes, initial=0), strict=True):
        is_vast = largest > LARGEST_NUMBER and np.mean(own[own > 0] > LARGEST_NUMBER) > strays
        if is_vast or 0 < largest < 1 / LARGEST_NUMBER:
            raise ValueError(
                f"Column {name!r} reaches {largest:.3g}, and the limits are {1 / LARGEST_NUMBER} "
                f"and {LARGEST_NUMBER}. Change its unit, or if those are codes, make them blank."
            )
