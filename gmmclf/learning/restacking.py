"""Weighing and calibrating fitted members again, on rows that they have not seen."""

from dataclasses import replace

import numpy as np

from gmmclf.engine.rows import Rows
from gmmclf.learning.calibration import HeldOut, fit_calibration, fit_temperature
from gmmclf.learning.stacking import member_weights
from gmmclf.model.average import Average, known_shares


def restacked_on(average: Average, rows: Rows) -> Average:
    """On labelled rows, with weights that count cases."""
    parts = [
        HeldOut(m.groups, m.scores(m.encoder(rows)), rows.labels, rows.weights)
        for m in average.members
    ]
    labels, weights, known = rows.labels, rows.weights, known_shares(rows)
    members = [
        replace(member, temperature=fit_temperature([part]))
        for member, part in zip(average.members, parts, strict=True)
    ]
    probabilities = np.array(
        [m.groups.votes(m.posteriors(p.scores)) for m, p in zip(members, parts, strict=True)]
    )
    shares = member_weights(probabilities[:, labels, np.arange(len(labels))], weights)
    members = [replace(m, weight=share) for m, share in zip(members, shares, strict=True)]
    average = replace(average, members=tuple(members))
    if not average.by_class:
        return average
    return fit_calibration(average, np.tensordot(shares, probabilities, 1), known, labels, weights)
