"""`model.export` and `gmmclf export`, as a user meets them."""

import hashlib
import json
import sys
from contextlib import closing

import duckdb
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import sqlglot
from click.testing import CliRunner
from numpy.testing import assert_allclose

import gmmclf
from gmmclf import GaussianMixture, GMMClassifier
from gmmclf.cli import main
from gmmclf.export import spelling, tensors
from gmmclf.export.checking import made_up_cells, scorers_answers
from gmmclf.export.dialects import DIALECTS

ODD = "a \"b\" `c` 'd' \\' \n-- */ ? %s {} é"
pytestmark = pytest.mark.filterwarnings("ignore:.* rows? ha(s|ve) ")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def model():
    r, n = np.random.default_rng(0), 200
    X = pd.DataFrame(
        {
            "select": r.lognormal(size=n),
            ODD: r.choice(["own", ODD, "\\"], n),
            "insured": r.random(n) < 0.5,
            "rooms": pd.Categorical(r.integers(1, 4, n)),
            "same": 1,
        }
    )
    risk = X["select"] + (X[ODD] == ODD) + X.insured + (X.rooms == 2) + r.logistic(size=n) / 2
    model = GMMClassifier(1, "diag", warp=True, max_members=1)
    return model.fit(X, np.where(risk > 2.5, ODD, "good"))


def run(*arguments):
    return CliRunner().invoke(main, ["export", "model.gmm", *arguments])


def test_onnx_has_the_columns_and_says_what_it_is(model, folder):
    model.save("model.gmm")
    model.export("model.onnx")
    onnx.checker.check_model("model.onnx", full_check=True)
    session = onnxruntime.InferenceSession("model.onnx")
    assert [(it.name, it.type, it.shape) for it in session.get_inputs()[:2]] == [
        ("select", "tensor(double)", ["N"]),
        (ODD, "tensor(string)", ["N"]),
    ]
    assert [(it.name, it.shape) for it in session.get_outputs()] == [("probabilities", ["N", 2])]
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == [ODD, "good"]
    assert list(json.loads(metadata["columns"])) == ["select", ODD, "insured", "rooms"]
    assert metadata["gmmclf_version"] == gmmclf.__version__
    saved = (folder / "model.gmm").read_bytes()
    assert metadata["model_sha256"] == hashlib.sha256(saved).hexdigest()


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgres"])
def test_sql_reads_native_types_and_adds_only_the_classes(model, runtimes, dialect, folder):
    model.export("model.sql", dialect=dialect, table='new "rows"; --')
    table, name = '"new ""rows""; --"', ODD.replace('"', '""')
    with closing(runtimes.connect(dialect)) as database:
        database.execute(
            f'CREATE TEMPORARY TABLE {table} ("select" INTEGER, "{name}" TEXT, '
            "insured BOOLEAN, rooms DOUBLE PRECISION, id INTEGER)"
        )
        database.execute(
            f"INSERT INTO {table} VALUES (1, '\\', TRUE, 2, 7), (NULL, 'new', FALSE, NULL, 8)"
        )
        result = database.execute((folder / "model.sql").read_text(encoding="utf-8"))
        names, rows = [column[0] for column in result.description], result.fetchall()
    assert names == ["select", ODD, "insured", "rooms", "id", f"p_{ODD}", "p_good"]
    expected = model.scorer().predict_proba([[1, "\\", True, 2, 1], [None, "new", False, None, 1]])
    assert_allclose([row[-2:] for row in rows], expected)


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake", "spark"])
def test_a_warehouses_query_runs_once_it_is_translated_back(model, dialect, folder):
    model.export("model.sql", dialect=dialect, table="new_rows")
    [query] = sqlglot.parse((folder / "model.sql").read_text(encoding="utf-8"), dialect)
    cells = made_up_cells(model.scorer())
    with duckdb.connect() as database:
        database.register("new_rows", pd.DataFrame(cells))
        answers = database.execute(query.sql("duckdb", comments=False)).df()
    assert_allclose(answers.iloc[:, -2:], scorers_answers(model.scorer(), cells))


@pytest.mark.parametrize("runtime", ["onnx", "sqlite"])
def test_models_of_levels_alone_and_of_one_cluster(runtimes, runtime, questionnaire, blobs):
    for model in (
        GMMClassifier.textbook().fit(*questionnaire(100)),
        GaussianMixture(1).fit(blobs[0]),
    ):
        cells = made_up_cells(scorer := model.scorer())
        assert_allclose(runtimes.answers(runtime, scorer, cells), scorers_answers(scorer, cells))


def test_the_made_up_rows_are_of_every_kind(model):
    cells = pd.DataFrame(made_up_cells(model.scorer()))
    assert cells.notna().all(axis=1).sum() > 50
    assert cells.isna().all(axis=1).any()
    assert (cells["select"].abs() > 50).any()
    assert set(cells[ODD].dropna()) > {"own", ODD, "\\"}


@pytest.mark.parametrize("name", ["model.onnx", "model.sql"])
def test_a_wrong_answer_leaves_the_old_file(model, name, folder, monkeypatch):
    monkeypatch.setattr(tensors._NAMESPACE, "asinh", lambda values: values)
    monkeypatch.setitem(spelling._FORMS, "asinh", lambda values: spelling.double(values))
    (folder / name).write_text("old")
    with pytest.raises(ValueError, match=r"differ from the model's .* nothing was written"):
        model.export(name)
    assert [path.read_text() for path in folder.iterdir()] == ["old"]


def test_a_large_model_is_refused_with_options_that_work(linear, folder):
    X, y = linear(200, 60)
    with pytest.raises(ValueError, match=r"too large .* covariance_type='diag' \(--covariance"):
        GMMClassifier.textbook().fit(X, y).export("model.sql")
    assert not list(folder.iterdir())
    GMMClassifier(1, "diag", max_members=1).fit(X, y).export("model.sql", dialect="sqlite")


@pytest.mark.parametrize(
    ("names", "path", "message"),
    [
        (["Size", "size"], "model.sql", "2 columns named 'size'"),
        (["size", "p_1"], "model.sql", "2 columns named 'p_1'"),
        (["size", "probabilities"], "model.onnx", "cannot be named 'probabilities'"),
    ],
)
def test_names_that_would_clash_are_refused(blobs, names, path, message):
    model = GMMClassifier.textbook().fit(pd.DataFrame(blobs[0], columns=names), blobs[1])
    with pytest.raises(ValueError, match=message):
        model.export(path)


def test_the_command_writes_what_the_method_does(model, folder):
    model.save("model.gmm")
    for dialect in DIALECTS:
        model.export("method.sql", dialect=dialect, table="loans.new")
        result = run("-o", "command.sql", "--dialect", dialect, "--table", "loans.new")
        assert result.stderr == "wrote command.sql\n"
        assert (folder / "command.sql").read_bytes() == (folder / "method.sql").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o model.pmml", "must end in one of .onnx, .sql, .csv"),
        ("-o model.onnx --dialect sqlite", "A .onnx file takes no dialect"),
        ("-o model.sql --dialect oracle", "'oracle' is not one of"),
        ("-o model.sql --table loans.", "table must be a name"),
        ("-o nowhere/model.sql", "the folder does not exist"),
        ("-o model.onnx", "needs ndonnx: install gmmclf with its [onnx] extra"),
    ],
)
def test_a_mistake_gets_one_line(model, arguments, message, folder, monkeypatch):
    monkeypatch.delitem(sys.modules, "gmmclf.export.onnx")
    monkeypatch.setitem(sys.modules, "ndonnx", None)
    model.save("model.gmm")
    result = run(*arguments.split())
    assert result.exit_code
    [line] = result.stderr.splitlines()
    assert message in line
    assert [path.name for path in folder.iterdir()] == ["model.gmm"]
