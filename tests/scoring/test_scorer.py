"""`Scorer`: the model's answers, from any form of rows, with nothing heavy imported."""

import datetime
import json
import pickle
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import array_api_strict as strict
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gmmclf
from gmmclf import GaussianMixture, GMMClassifier
from gmmclf.scoring.columns import ColumnRule
from gmmclf.scoring.covariances import Dense
from gmmclf.scoring.inputs import Inputs
from gmmclf.scoring.rows import FEW_ROWS

FIXTURES = Path(__file__).parents[1] / "storage" / "fixtures"
MODELS = [
    path.name
    for path in sorted(FIXTURES.glob("*.gmm"))
    if "1-classifier" not in path.name and "1-mixture" not in path.name
]
pytestmark = pytest.mark.filterwarnings("ignore:.* rows? ha(s|ve) ")


def records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


@pytest.fixture(scope="module")
def loans():
    """A model of every kind of column, and its table."""
    r, n = np.random.default_rng(0), 300
    X = pd.DataFrame(
        {
            "amount": np.where(r.random(n) < 0.1, np.nan, r.lognormal(size=n)),
            "home": r.choice(["rent", "own", None], n),
            "branch": pd.Categorical(r.integers(3, size=n)),
            "insured": r.random(n) < 0.5,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(r.integers(300, size=n), "D"),
            "wait": pd.to_timedelta(r.integers(90, size=n), "h"),
            "same": 1,
        }
    )
    risk = X.amount.fillna(3) + (X.home == "rent") + X.day.dt.month / 4 + r.logistic(size=n)
    return GMMClassifier().fit(X, np.where(risk > 3, "bad", "good")), X


@pytest.mark.parametrize("name", MODELS)
def test_every_saved_model_scores_as_its_estimator(name, tmp_path):
    model = gmmclf.load(FIXTURES / name)
    model.save(tmp_path / "again")
    table = "format-1-rows.csv" if name.startswith("format-1") else "format-2-far-rows.csv"
    rows = pd.read_csv(FIXTURES / table)
    if name.startswith("format-3"):
        rows = pd.read_parquet(FIXTURES / "format-3-rows.parquet")
    rows = rows[list(model.feature_names_in_)]
    expected = model.predict_proba(rows)
    for scorer in (model.scorer(), *map(gmmclf.load_scorer, (FIXTURES / name, tmp_path / "again"))):
        alone = np.vstack([scorer.predict_proba(row) for row in records(rows)])
        assert_allclose(alone, expected, atol=1e-10)
        assert_allclose(scorer.predict_proba(rows), expected, atol=1e-10)
    alone = np.vstack([model.predict_proba(rows[i : i + 1]) for i in range(len(rows))])
    assert_allclose(alone, expected, atol=1e-10)
    read = scorer._read(rows)
    others = read.with_cells(strict.asarray(read.numbers), strict.asarray(read.levels))
    assert_allclose(np.asarray(scorer.probabilities(others)), expected, atol=1e-10)


@pytest.mark.parametrize(
    "form",
    [
        records,
        lambda X: json.loads(json.dumps(records(X), default=str)),
        lambda X: X[X.columns[::-1]].assign(id=7),
        lambda X: X.convert_dtypes(),
        lambda X: X.assign(day=X.day.dt.tz_localize("UTC")),
        lambda X: X.to_numpy(),
        lambda X: X.to_numpy().tolist(),
        lambda X: pl.from_pandas(X.astype({"branch": int})),
        pa.Table.from_pandas,
    ],
    ids=["dicts", "json", "reordered", "nullable", "zone", "array", "lists", "polars", "arrow"],
)
def test_rows_may_come_in_any_form(loans, form):
    model, X = loans
    assert_allclose(model.scorer().predict_proba(form(X)), model.predict_proba(X), atol=1e-12)
    assert_array_equal(model.scorer().predict(form(X)), model.predict(X))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"amount": 1e9}, "1 row has a value far outside .* in 'amount'"),
        ({"home": "boat"}, "1 row has a level not seen in training, in 'home'"),
    ],
)
def test_a_lone_row_gets_its_batchs_answer_and_a_warning(loans, change, message):
    model, X = loans[0], loans[1].assign(**change)
    with pytest.warns(UserWarning, match=message):
        alone = model.predict_proba(X[:1])
    assert_allclose(alone, model.predict_proba(X)[:1], atol=1e-12)


@pytest.mark.parametrize("count", [2, FEW_ROWS, FEW_ROWS + 1])
@pytest.mark.parametrize("blanks", [{}, {"amount": np.nan, "wait": np.nan}])
def test_a_few_rows_get_the_answers_that_they_get_among_many(loans, count, blanks):
    model, X = loans[0], loans[1].assign(**blanks)
    assert_allclose(model.predict_proba(X[:count]), model.predict_proba(X)[:count], atol=1e-12)


def test_a_lone_rows_bad_cell_is_named_by_its_label(loans):
    with pytest.raises(ValueError, match="'amount' has 'lots' in row 7"):
        loans[0].predict_proba(loans[1][7:8].assign(amount="lots"))


def test_rows_are_read_in_row_order():
    """In any other, picking out each block copies them all, so the time grows with their square."""
    rules = [ColumnRule("x", "number"), ColumnRule("town", "level", ("a", "b"))]
    rows = Inputs(tuple(rules * 2)).read([[1, 2, 3]] * 2 + [["a", "b", "a"]] * 2, 3)
    assert rows.numbers.shape == rows.levels.shape == (3, 2)
    assert rows.numbers.flags.c_contiguous
    assert rows.levels.flags.c_contiguous


def test_no_rows_give_no_answers(loans):
    assert loans[0].scorer().predict_proba([]).shape == (0, 2)


def test_a_model_of_an_array_takes_arrays_and_numbered_names(blobs):
    model = GMMClassifier(1).fit(*blobs)
    expected, scorer = model.predict_proba([[4.0, 1.0]]), model.scorer()
    assert_allclose(scorer.predict_proba(np.array([[4, 1]])), expected)
    assert_allclose(scorer.predict_proba({"x0": 4, "x1": 1.0}), expected)


def test_a_clustering_gives_its_components_numbers(blobs):
    model = GaussianMixture(2).fit(blobs[0])
    assert_array_equal(model.scorer().predict(blobs[0]), model.predict(blobs[0]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"amount": "lots"}, "'amount' has 'lots' in row 1, which is not a number"),
        ({"amount": float("inf")}, "'amount' has inf in row 1, which is infinite"),
        ({"amount": "-Infinity"}, "'amount' .* is infinite"),
        ({"amount": 10**400}, "'amount' .* is infinite"),
        ({"amount": [1]}, "'amount' .* not a string, a date or a number"),
        ({"amount": "1,250"}, "'amount' .* could be 1250 or 1.25"),
        ({"home": 3}, "'home' has the value 3"),
        ({"day": "01/02/2024"}, "'day' .* could be 2024-01-02 or 2024-02-01"),
        ({"day": datetime.timedelta(1)}, "'day' .* not a date"),
    ],
)
def test_a_bad_cell_is_named(loans, change, message):
    row = records(loans[1])[0]
    with pytest.raises(ValueError, match=message):
        loans[0].scorer().predict_proba([row, row | change])


def test_a_missing_column_is_named_unless_it_is_unused(loans):
    scorer, X = loans[0].scorer(), loans[1].drop(columns="same")
    assert scorer.predict_proba(records(X)[0]).shape == (1, 2)
    for rows in (X.drop(columns="home"), records(X.drop(columns="home"))[0]):
        with pytest.raises(ValueError, match="has no 'home'"):
            scorer.predict_proba(rows)
    with pytest.raises(ValueError, match="an array with 7 columns"):
        scorer.predict_proba(X.to_numpy())


@pytest.mark.parametrize(
    ("name", "cell", "neighbour"),
    [("amount", "1.250", "800,5"), ("day", "01/02/2024", "13/02/2024")],
)
def test_a_cell_is_not_read_by_its_neighbours(loans, name, cell, neighbour):
    model, X = loans
    for asked in (model, model.scorer()):
        with pytest.raises(ValueError, match=f"Column '{name}'"):
            asked.predict_proba(X[:2].assign(**{name: [cell, neighbour]}))


def test_text_is_read_as_it_was_in_training(blobs):
    X, y = blobs
    text = pd.DataFrame({"a": [f"{value:.2f}".replace(".", ",") for value in X[:, 0]]})
    model = GMMClassifier.textbook(1).fit(text, y)
    expected = model.predict_proba(pd.DataFrame({"a": [4.125]}))
    assert_allclose(model.scorer().predict_proba({"a": "4,125"}), expected)
    assert_allclose(model.predict_proba(pd.DataFrame({"a": ["4,125"]})), expected)


def test_threads_may_share_a_new_scorer_and_it_pickles(loans):
    model, X = loans
    scorer = pickle.loads(pickle.dumps(model.scorer()))
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(scorer.predict_proba, records(X)))
    assert_allclose(np.vstack(answers), model.predict_proba(X), atol=1e-12)


def test_serving_imports_nothing_heavy(loans, tmp_path):
    model, X = loans
    model.save(tmp_path / "model")
    (tmp_path / "pickle").write_bytes(pickle.dumps(model.scorer()))
    script = f"""
import json, pickle, sys, gmmclf
row = json.loads({json.dumps(records(X)[0], default=str)!r})
gmmclf.load_scorer({str(FIXTURES / "format-2-flags.gmm")!r})
pickle.load(open({str(tmp_path / "pickle")!r}, "rb")).predict(row)
print(gmmclf.load_scorer({str(tmp_path / "model")!r}).predict_proba(row)[0, 0])
print(*{{"pandas", "scipy", "sklearn", "numba", "pyarrow"}} & sys.modules.keys())
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert [float(word) for word in printed] == pytest.approx(model.predict_proba(X[:1])[:, 0])


def test_the_file_keeps_its_parts_apart_and_names_the_release(loans, tmp_path):
    loans[0].save(tmp_path / "model")
    document = json.loads(zipfile.ZipFile(tmp_path / "model").read("model.json"))
    assert document["library"] == gmmclf.__version__
    sections = {name: json.dumps(part) for name, part in document["contents"].items()}
    assert list(sections) == ["scorer", "description", "training"]
    for record, section in {"average": "scorer", "typicality": "description"}.items():
        assert [name for name in sections if f'"type": "{record}"' in sections[name]] == [section]
    assert '"learner"' not in sections["scorer"]


@pytest.mark.parametrize("unit", [1e-9, 1e-6, 1e6, 1e9])
def test_blanks_are_integrated_out_in_any_units(unit):
    r = np.random.default_rng(0)
    X = r.normal(size=(300, 3)) @ r.normal(size=(3, 3)) + 3 * r.integers(2, size=(300, 1))
    X *= [unit, unit, 1]
    model, new = GaussianMixture(2).fit(X), np.where(r.random(X.shape) < 0.4, np.nan, X)
    assert_allclose(model.scorer().predict_proba(new), model.predict_proba(new), atol=1e-9)


def test_a_covariance_is_factorised_whatever_its_units():
    r = np.random.default_rng(0)
    rows, units = r.normal(size=(3, 32)), 10.0 ** r.integers(-12, 13, 32)
    matrix = rows.T @ rows + 1e-6 * np.eye(32)
    [factor] = Dense(matrix[None] * np.outer(units, units)).precision_cholesky * units
    assert_allclose(factor @ matrix @ factor.T, np.eye(32), atol=1e-6)
