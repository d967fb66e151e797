"""What `monitor` and `recalibrate` share: a table of later rows, read for a saved model."""

from dataclasses import replace
from typing import Any

import pandas as pd

from gmmclf import GMMClassifier
from gmmclf.cli.scoring import class_labels, model_input
from gmmclf.encoding.cells import map_distinct
from gmmclf.files.cells import count, quote, quote_some
from gmmclf.files.features import read_for_model
from gmmclf.files.labels import UNLABELLED
from gmmclf.files.outcomes import Roles
from gmmclf.files.table import Format
from gmmclf.files.training import TrainingTable
from gmmclf.scoring.text import Vocabulary


def read_new_rows(
    model: GMMClassifier, table: str, roles: Roles, format: dict[str, Any]
) -> TrainingTable:
    """Return the table in the model's columns, with labels spelt as `class_labels` has them."""
    data = read_for_model(table, model.column_kinds_, model.levels_, Format(**format), roles)
    if not len(data.X):
        raise ValueError("the table has no rows")
    classes = class_labels(model)
    known = Vocabulary(classes)

    def as_class(label: str) -> str:
        found = label if label == UNLABELLED else known.find(label)
        if found is None:
            raise ValueError(
                f"the target {quote(str(roles.target))} has {quote(label)}, "
                f"but the model's classes are {quote_some(classes)}"
            )
        return found

    y = map_distinct(as_class, pd.Series(data.outcomes.y), object)
    notes = list(data.notes)
    if roles.target is not None and (blank := int((y == UNLABELLED).sum())):
        notes.append(f"the target is empty in {count(blank, 'row')}, so no loss is counted there")
    outcomes = replace(data.outcomes, y=y)
    return replace(data, X=model_input(model, data.X), outcomes=outcomes, notes=notes)
