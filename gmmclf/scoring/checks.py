"""The checks from which each part of a loaded model builds its own.

The kernels check no bounds, so every shape is checked. A value out of its range, such as a negative
temperature, would give wrong answers without a word, so values are checked too.
"""

from typing import Any

import numpy as np

POSITIVE = np.finfo(float).smallest_subnormal


def require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"it has a wrong shape or an impossible value in {what}")


def require_numbers(
    what: str, values: Any, shape: tuple[int, ...] = (), low: float = -np.inf, high: float = np.inf
) -> None:
    values = np.asarray(values)
    require(values.shape == shape and values.dtype in (np.float64, np.intp, np.int16), what)
    require(np.all(np.isfinite(values) & (low <= values) & (values <= high)), what)


def require_shares(what: str, values: Any, shape: tuple[int, ...]) -> None:
    require_numbers(what, values, shape, low=0)
    require(np.allclose(np.sum(values, axis=-1), 1), what)
