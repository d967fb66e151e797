"""A scorecard as a CSV table of points, checked by adding them up."""

import io
import json
import math
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from gmmclf.export.checking import Cells, made_up_cells, require_agreement
from gmmclf.export.points import Scale, is_scorecard, points_table
from gmmclf.files.output import write_columns
from gmmclf.scoring.scorer import Scorer
from gmmclf.scoring.text import as_text, tidy


def exported(scorer: Scorer, metadata: dict[str, Any], **options: Any) -> bytes:
    """Return the checked table. Its last rows, of the kind "about", hold the scale and metadata."""
    if not is_scorecard(scorer):
        raise ValueError(
            "Only a scorecard that gives both its classes a chance is a table of points. Fit one "
            "with GMMClassifier.scorecard() (gmmclf fit --scorecard), or export .onnx or .sql."
        )
    scale = Scale.of(scorer, **options)
    table = points_table(scorer, scale)
    # Enough decimals that the rounding of hundreds of columns stays within the tolerance.
    decimals = max(7 - math.floor(math.log10(scale.doubling)), 0)
    table["points"] = table["points"].map(f"{{:z.{decimals}f}}".format)
    about = [
        (key, "about", "", "", json.dumps(it) if isinstance(it, list | dict) else as_text(it), "")
        for key, it in (asdict(scale) | metadata).items()
    ]
    rows, stream = [table.columns, *table.to_numpy(), *about], io.BytesIO()
    write_columns(stream, list(np.array(rows, object).T))
    cells = made_up_cells(scorer)
    require_agreement(scorer, cells, _added_up(stream.getvalue(), cells), "a sum of its points")
    return stream.getvalue()


def _added_up(content: bytes, cells: Cells) -> np.ndarray:
    """Return the (n, 2) probabilities that a reader of the file would work out."""
    table = pd.read_csv(io.BytesIO(content), dtype=str, keep_default_na=False)
    # `tidy` takes off the apostrophe that keeps a text from being a formula.
    table[["column", "value"]] = table[["column", "value"]].map(tidy)
    is_about = table["kind"] == "about"
    about = table[is_about].set_index("column")["value"]
    card = table[~is_about].astype({"points": float})
    total = card["points"].iloc[0]
    for name, own in cells.items():
        total += _points(card[1:][card["column"][1:] == tidy(name)], own)
    score, odds, doubling = about[["score", "odds", "doubling"]].astype(float)
    log_odds = math.log(odds) + (total - score) / doubling * math.log(2)
    signs = [1 if tidy(it) == about["good_class"] else -1 for it in json.loads(about["classes"])]
    return expit(np.outer(log_odds, signs))


def _points(rows: pd.DataFrame, cells: np.ndarray) -> np.ndarray:
    """Look up each cell in its column's rows. Codes come after ranges, and so overrule them."""
    points, is_blank = np.full(len(cells), np.nan), pd.isna(cells)
    read = np.datetime64 if cells.dtype.kind == "M" else float
    texts = np.array([tidy(cell) for cell in cells] if cells.dtype == object else [], object)
    for _, kind, low, high, value, own in rows.to_numpy():
        if kind == "range":
            mask = ~is_blank & (not low or cells >= read(low)) & (not high or cells < read(high))
        elif kind in ("level", "code"):
            mask = texts == value if kind == "level" else cells == read(value)
        else:
            mask = is_blank if kind == "blank" else np.isnan(points)
        points[mask] = own
    return points
