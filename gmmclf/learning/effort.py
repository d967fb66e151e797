"""How many starts and steps EM is given where the user leaves that to "auto"."""

from typing import NamedTuple

import numpy as np

from gmmclf.learning.configuration import EMSettings
from gmmclf.scoring.rows import Rows

LLOYD_STEPS = 3
# Nats a row. Class probabilities settle long before the likelihood does.
LOOSE_TOL = 0.1
MEDIUM_TOL = 1e-3
_TIGHT_TOL = 1e-6
_TRIAL_STEPS = 3
THOROUGH_TRIAL_STEPS = 30
_RESTARTS = 5
_FEW_LABELS = 20  # for each class


class Effort(NamedTuple):
    starts: int
    steps: int  # at most, from each start
    tol: float


def plan(
    em: EMSettings, rows: Rows, class_count: int, size: int, uses_unlabelled: bool, final: bool
) -> Effort:
    # With so few labels, EM has to find the classes among the unlabelled rows.
    finds_classes = (
        uses_unlabelled and np.count_nonzero(rows.labels >= 0) < _FEW_LABELS * class_count
    )
    thorough = em.thorough or finds_classes
    starts, steps = em.n_init or (_RESTARTS if thorough else 1), em.max_iter
    if not final:
        starts = starts if finds_classes and size == 1 else 1
        steps = min(steps, THOROUGH_TRIAL_STEPS if thorough else _TRIAL_STEPS)
    return Effort(starts, steps, tol(em, uses_unlabelled, final))


def tol(em: EMSettings, uses_unlabelled: bool, final: bool) -> float:
    if em.tol is not None:
        return em.tol
    if em.thorough:
        return _TIGHT_TOL if final else MEDIUM_TOL
    return MEDIUM_TOL if uses_unlabelled else LOOSE_TOL
