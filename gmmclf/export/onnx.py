"""A model as an ONNX graph, traced by ndonnx and checked in ONNX Runtime."""

import json
from typing import Any

import ndonnx as ndx
import numpy as np
import onnxruntime

from gmmclf.export.cells import traced
from gmmclf.export.checking import Cells, in_seconds, made_up_cells, require_agreement
from gmmclf.export.tensors import Tensor
from gmmclf.scoring.columns import MISSING, UNSEEN, ColumnRule
from gmmclf.scoring.scorer import Scorer

OUTPUT = "probabilities"


def exported(scorer: Scorer, metadata: dict[str, Any]) -> bytes:
    """Return the checked graph, with one input for each used column."""
    if unfit := {"", OUTPUT} & metadata["columns"].keys():
        raise ValueError(f"An ONNX input cannot be named {unfit.pop()!r}. Rename it, and refit.")
    inputs = {
        name: ndx.argument(shape=("N",), dtype=ndx.utf8 if kind == "level" else ndx.float64)
        for name, kind in metadata["columns"].items()
    }

    def level(column: ColumnRule, codes: dict[str, int]) -> Tensor:
        return Tensor(ndx.extensions.static_map(inputs[column.name], codes | {"": MISSING}, UNSEEN))

    probabilities = traced(scorer, lambda column: Tensor(inputs[column.name]), level)
    graph = ndx.build(inputs, {OUTPUT: probabilities.array})
    rows, classes = graph.graph.output[0].type.tensor_type.shape.dim
    rows.dim_param, classes.dim_value = "N", len(scorer.classes_)
    for key, value in metadata.items():
        graph.metadata_props.add(key=key, value=value if type(value) is str else json.dumps(value))
    content = graph.SerializeToString()
    _check(scorer, content)
    return content


def feed(cells: Cells) -> dict[str, np.ndarray]:
    """Return cells as the graph takes them: dates as seconds, and a blank level as empty text."""
    return {
        name: np.where(own.astype(bool), own, "") if own.dtype == object else in_seconds(own)
        for name, own in cells.items()
    }


def _check(scorer: Scorer, content: bytes) -> None:
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    cells = made_up_cells(scorer)
    for own in cells.values():  # empty text is a blank here, even if it was a level
        if own.dtype == object:
            own[own == ""] = None
    # Small batches take every branch, and need little memory.
    batches = zip(*(np.array_split(own, 50) for own in feed(cells).values()), strict=True)
    answers = [session.run(None, dict(zip(cells, batch, strict=True)))[0] for batch in batches]
    require_agreement(scorer, cells, np.vstack(answers), "ONNX Runtime")
