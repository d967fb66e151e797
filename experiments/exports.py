"""Time the credit model in Python, ONNX Runtime and DuckDB, beside an exported LightGBM.

Needs the `dev` extra and `pip install lightgbm onnxmltools`. Everything runs on one thread.
DuckDB's times include planning the query. LightGBM is given its levels already coded.
"""

import json
import tempfile
import timeit
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
from common import hardware, show, splits
from lightgbm import LGBMClassifier
from onnxmltools import convert_lightgbm
from onnxmltools.convert.common.data_types import FloatTensorType
from threadpoolctl import threadpool_limits

from gmmclf import GMMClassifier

BATCH = 1_000  # rows in a call to ONNX Runtime


def session(graph):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(graph, options)


def in_batches(runtime, inputs):
    starts = range(0, len(next(iter(inputs.values()))), BATCH)
    batches = [{name: it[at : at + BATCH] for name, it in inputs.items()} for at in starts]
    return lambda: [runtime.run(["probabilities"], batch) for batch in batches]


def as_inputs(rows):
    return {
        name: it.astype(object).fillna("").to_numpy()
        if it.dtype == "category"
        else it.to_numpy(float)
        for name, it in rows.items()
    }


def coded(rows):
    codes = {name: it.cat.codes for name, it in rows.select_dtypes("category").items()}
    return rows.assign(**codes).to_numpy(np.float32)


def in_duckdb(query, rows):
    database = duckdb.connect(config={"threads": 1})
    database.register("frame", rows)
    database.execute("CREATE TABLE new_rows AS FROM frame")
    return lambda: database.execute(query).fetchnumpy()


def milliseconds(work):
    timer = timeit.Timer(work)
    number, _ = timer.autorange()
    return 1000 * min(timer.repeat(3, number)) / number


def compare(folder):
    X, y, test, _ = next(splits("credit"))
    model, peer = GMMClassifier(n_jobs=1).fit(X, y), LGBMClassifier(n_jobs=1, verbose=-1)
    for name in ("credit.onnx", "credit.sql"):
        model.export(folder / name)
        print(f"{name} has {(folder / name).stat().st_size:,} bytes")
    types = [("rows", FloatTensorType([None, X.shape[1]]))]
    trees = convert_lightgbm(peer.fit(coded(X), y), initial_types=types, zipmap=False)
    ours, theirs = session(folder / "credit.onnx"), session(trees.SerializeToString())
    scorer, query = model.scorer(), (folder / "credit.sql").read_text(encoding="utf-8")
    times = {}
    for case, rows in {
        "a complete row": test.dropna()[:1],
        "a row with a blank": test[test["Income"].isna()][:1],
        "100,000 rows": test.sample(100_000, replace=True, random_state=0),
    }.items():
        given = json.loads(rows.to_json(orient="records")) if len(rows) == 1 else rows
        works = {
            "predict_proba": partial(model.predict_proba, rows),
            "scorer": partial(scorer.predict_proba, given),
            "ONNX Runtime": in_batches(ours, as_inputs(rows)),
            "DuckDB": in_duckdb(query, rows),
            "LightGBM in ONNX Runtime": in_batches(theirs, {"rows": coded(rows)}),
        }
        times[case] = {name: milliseconds(work) for name, work in works.items()}
    show("Milliseconds", pd.DataFrame(times))


if __name__ == "__main__":
    print(hardware())
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        compare(Path(scratch))
