"""Time the scorer beside CatBoost: one row, a batch, and the first answer of a new process.

Needs `pip install catboost`. Ratios under 1 mean that gmmclf is quicker.
"""

import json
import subprocess
import sys
import tempfile
import timeit
from functools import partial

import pandas as pd
from catboost import CatBoostClassifier
from common import DATA, RECORDS, hardware, show, splits

from gmmclf import GMMClassifier

OURS = "import gmmclf; gmmclf.load_scorer('model.gmm').predict_proba({row!r})"
THEIRS = (
    "import catboost; "
    "catboost.CatBoostClassifier().load_model('model.cbm').predict_proba([{cells!r}])"
)


def seconds(work, number):
    return min(timeit.repeat(work, number=number, repeat=7)) / number


def compare(name, folder, scratch):
    X, y, test, _ = next(splits(name, folder))
    levels = list(X.select_dtypes("category"))

    def as_text(frame):
        return frame.assign(**{c: frame[c].astype(object).fillna("") for c in levels})

    model = GMMClassifier().fit(X, y)
    peer = CatBoostClassifier(cat_features=levels, verbose=0, allow_writing_files=False)
    peer.fit(as_text(X), y).save_model(f"{scratch}/model.cbm")
    model.save(f"{scratch}/model.gmm")
    scorer, rows, texts = model.scorer(), json.loads(test.to_json(orient="records")), as_text(test)
    frames = [texts[i : i + 1] for i in range(100)]
    scripts = (
        OURS.format(row=rows[0]),
        THEIRS.format(cells=json.loads(texts.to_json(orient="values"))[0]),
    )
    starts = [
        partial(subprocess.check_call, [sys.executable, "-c", s], cwd=scratch) for s in scripts
    ]
    times = {
        "one row": [
            seconds(lambda: list(map(scorer.predict_proba, rows[:100])), 3) / 100,
            seconds(lambda: list(map(peer.predict_proba, frames)), 3) / 100,
        ],
        "the test rows": [
            seconds(lambda: scorer.predict_proba(test), 1),
            seconds(lambda: peer.predict_proba(texts), 1),
        ],
        "a new process": [seconds(start, 1) for start in starts],
    }
    table = 1000 * pd.DataFrame(times, ["scorer, ms", "CatBoost, ms"]).T
    show(name, table.assign(ratio=table.iloc[:, 0] / table.iloc[:, 1]))


if __name__ == "__main__":
    print(hardware())
    with tempfile.TemporaryDirectory() as scratch:
        for name, folder in {"credit": DATA, "bank": RECORDS, "vehicle": DATA}.items():
            compare(name, folder, scratch)
