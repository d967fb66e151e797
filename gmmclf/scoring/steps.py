"""Steps in a binned component's factors. Each is a ramp from the number just below a cut to it."""

import numpy as np

from gmmclf.scoring.components import Slots

# The gap to the next float would vanish when halved, and SQL could not hold it.
_GAP_AT_ZERO = 1e-100


def just_below(cuts: np.ndarray) -> np.ndarray:
    return np.where(cuts == 0, -_GAP_AT_ZERO, np.nextafter(cuts, -np.inf))


def cuts_of(bins: Slots) -> list[np.ndarray]:
    """Return the knots at which a step ends, for each number column."""
    columns = np.split(bins.knots, bins.starts[bins.starts <= len(bins.knots)])[1:-1]
    return [knots[1:][knots[:-1] == just_below(knots[1:])] for knots in columns]
