"""`GMMClassifier.textbook` for a table on a device."""

from functools import partial
from typing import Any

import numpy as np

from gmmclf.encoding.sampling import Census
from gmmclf.encoding.tables import Block, MemoryTable, Table
from gmmclf.engine.covariance import COVARIANCE_MODELS, LOW_RANK
from gmmclf.engine.covariance.eigenvalue import letters_of
from gmmclf.engine.devices import on_host
from gmmclf.estimators.on_device import DeviceTable
from gmmclf.learning.classifier import fit_classifier
from gmmclf.learning.configuration import Configuration
from gmmclf.learning.finishing import finished
from gmmclf.model.ensemble import Ensemble
from gmmclf.scoring.arrays import Array, namespace
from gmmclf.scoring.rows import Rows
from gmmclf.scoring.scorer import Scorer

# On a device these must be as `textbook` leaves them.
_FIXED = (
    *("shrinkage", "max_members", "calibrate", "warp", "mixture", "binning"),
    *("monotonic_cst", "special_codes", "categorical_features", "unlabeled"),
)


def obstacle(classifier: Any, table: DeviceTable) -> str:
    """Name what a device cannot fit, if there is anything."""
    plain, kind = classifier.textbook(), classifier.covariance_type
    for name in _FIXED:
        value = getattr(classifier, name)
        if not (np.isscalar(value) or value is None) or value != getattr(plain, name):
            return f"{name}={value!r}, which differs from GMMClassifier.textbook(),"
    if not letters_of(COVARIANCE_MODELS.get(str(kind), LOW_RANK)):
        return f"covariance_type={kind!r}"
    return table.fit_obstacle


def fit(
    device: DeviceTable, configuration: Configuration, sample: Block, census: Census, table: Table
) -> tuple[Ensemble, float]:
    """Fit as `fit_classifier` does, where the sample and the table hold the device's positions."""
    assert isinstance(table, MemoryTable)
    whole = table.whole
    model, loss = fit_classifier(configuration, device.fetched(sample, whole, census), census)
    if len(sample) == census.rows.sum() or not model.schema.numeric:
        return model, loss
    codes = whole.codes(census.classes)
    weights = whole.weights * configuration.class_factors(len(census.classes))[codes]
    rows_for = partial(device.all_rows, model.schema, codes, weights)
    return finished(model, configuration.em, rows_for), loss


def probabilities(device: DeviceTable, scorer: Scorer, likeliest: bool = False) -> Array:
    """Return each row's probabilities, or only the index of its `likeliest` class."""

    def ask(rows: Rows) -> Array:
        own = scorer.probabilities(rows)
        return namespace(own).argmax(own, axis=1) if likeliest else own

    entries = scorer.head.scratch_size(device.most_blanks + 1, len(scorer.inputs.derived))
    return device.answer(scorer.inputs, ask, entries)


def labels(classes: np.ndarray, indexes: Array) -> Array:
    """Return the classes at these indexes: on their device, unless the classes are text."""
    xp = namespace(indexes)
    if classes.dtype.kind not in "biuf":
        return classes[on_host(indexes)]
    return xp.take(xp.asarray(classes), indexes)
