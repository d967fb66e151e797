"""The columns of `predict --reasons`: what speaks most for each row's decision."""

import numpy as np
import pandas as pd

from gmmclf import GMMClassifier
from gmmclf.encoding.cells import map_distinct
from gmmclf.scoring.text import tidy

_NO_EVIDENCE = 1e-9  # in log-odds; a column that says nothing can differ from 0 by rounding


def reason_columns(
    model: GMMClassifier,
    labels: list[str],
    X: pd.DataFrame,
    typed: pd.DataFrame,
    actions: np.ndarray,
    proba: np.ndarray,
    most: int,
) -> list[np.ndarray]:
    """Return `most` columns of texts such as "income = 1,200", the strongest reason first.

    `typed` holds the cells of the columns in use as the file has them, under the model's names.
    A column that speaks against the decision is never a reason, so a row may have fewer. A row
    sent to review has no decision: it gets the strongest columns on either side.
    """
    decided = pd.Index(labels).get_indexer(actions)
    in_review = decided < 0
    targets = np.where(in_review, proba.argmax(axis=1), decided)
    contributions = model.explain(X, target_class=model.classes_[targets]).contributions
    evidence = contributions.set_axis(list(model.column_kinds_), axis=1)[list(typed)].to_numpy()
    strength = np.where(in_review[:, None], np.abs(evidence), evidence)

    reasons = np.full((most, len(X)), "", dtype=object)
    for texts, ranked in zip(reasons, np.argsort(-strength, kind="stable").T, strict=False):
        for column in np.unique(ranked):
            rows = np.flatnonzero((ranked == column) & (strength[:, column] > _NO_EVIDENCE))
            cells = map_distinct(tidy, typed.iloc[rows, column], object)
            for row, cell in zip(rows, cells, strict=True):
                texts[row] = f"{typed.columns[column]} = {cell or '(blank)'}"
                if in_review[row]:
                    side = "for" if evidence[row, column] > 0 else "against"
                    texts[row] += f" ({side} {labels[targets[row]]})"
    return list(reasons)
