import io
import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score, rand_score

from gmmclf import GaussianMixture
from gmmclf.cli import main, options
from gmmclf.engine.covariance import COVARIANCE_MODELS
from gmmclf.report.clusters import ClusterFindings, write_cluster_report

QUICK = ["--components", "1,2,3", "--covariance", "eee,VVI"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def table(blobs):
    X, y = (part[::4] for part in blobs)
    frame = pd.DataFrame(X, columns=["<b>length</b>", "width"])
    frame["tag"], frame["kind"] = [f"{7 * i:04d}" for i in range(100)], np.array(["a", "<i>"])[y]
    frame.loc[:9, "kind"] = frame.loc[20, "width"] = None
    frame["flag"] = y.astype(float)
    frame.to_csv("table.csv", index=False)
    return frame


def run(*arguments, **settings):
    return CliRunner().invoke(main, ["cluster", *arguments], catch_exceptions=False, **settings)


def test_rows_report_and_model_agree(table, tmp_path):
    saving = ["-o", "out.csv", "--model", "m.gmm", "--json"]
    result = run("table.csv", "--keep", "tag", "--labels", "kind", *saving, *QUICK)
    rows, found = pd.read_csv("out.csv", dtype={"tag": str}), json.loads(result.stdout)
    assert list(rows) == ["cluster", "p_0", "p_1", "typicality", "tag"]
    assert rows["tag"].tolist() == table["tag"].tolist()
    assert rows["cluster"].tolist() == [0] * 50 + [1] * 50
    assert found["class_table"] == {"<i>": [0, 50], "a": [40, 0]}
    assert found["stability"] == [1, 1]
    page = (tmp_path / "clusters.html").read_text(encoding="utf-8")
    assert "The model finds 2 clusters. They are well separated, and stable" in page
    assert "&lt;b&gt;length" in page
    assert "<b>" not in page
    assert "<i>" not in page
    again = CliRunner().invoke(main, ["predict", "m.gmm", "table.csv", "--keep", "tag"])
    assert again.stdout == (tmp_path / "out.csv").read_text()


def test_the_indices_are_scikit_learns(whole):
    result = run("iris", "--components", "3", "--covariance", "VEV", "-o", "out.csv", "--json")
    found, clusters = json.loads(result.stdout), pd.read_csv("out.csv")["cluster"]
    y = whole("iris")[1]
    expected = [adjusted_rand_score(y, clusters), rand_score(y, clusters), 145 / 150, 562.55]
    names = ["adjusted_rand_index", "rand_index", "purity", "bic"]
    assert_allclose([found[name] for name in names], expected, rtol=1e-5)


def test_noise_is_one_group_and_a_forced_split_is_unstable():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3))).add_prefix("x")
    result = run("-", *QUICK, input=noise.to_csv(index=False))
    assert pd.read_csv(io.StringIO(result.stdout))["cluster"].tolist() == [0] * 80
    assert "one group" in result.stderr
    forced = run("-", "--components", "4", "--covariance", "EII", input=noise.to_csv(index=False))
    assert "overlapping, and not all stable when the rows are resampled" in forced.stderr


@pytest.mark.parametrize("columns", [["x"], ["answer"], ["answer", "colour"], ["x", "day"]])
def test_any_kinds_of_column_get_a_report(columns, tmp_path):
    side = np.arange(60) % 2
    x = np.random.default_rng(0).normal(size=60) + 9 * side
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(60) + 300 * side, "D")
    frame = pd.DataFrame({"x": x, "day": days, "answer": np.array(["yes", "no"])[side]})
    frame["colour"], frame["w"] = np.array(["red", "blue"])[side], np.arange(60) % 3
    frame[[*columns, "w"]].to_csv("table.csv", index=False)
    result = run("table.csv", "--weight", "w", *QUICK)
    clusters = pd.read_csv(io.StringIO(result.stdout))["cluster"]
    assert adjusted_rand_score(side, clusters) == (columns != ["answer"])
    assert columns[-1] in (tmp_path / "clusters.html").read_text(encoding="utf-8")


def test_a_typing_error_is_listed_by_its_line(table, tmp_path):
    table.loc[30, "width"] = 4321
    table.iloc[:, :2].to_csv("table.csv", index=False)
    result = run("table.csv", "-o", "out.csv", "--json", *QUICK)
    assert (
        "set aside 1 cell far from every cluster, as unknown: 4321 in 'width' (line 32)"
        in result.stderr
    )
    found = json.loads(result.stdout)
    assert found["set_aside"] == [{"place": 32, "column": "width", "value": "4321"}]
    assert found["n_components"] == 2
    assert min(found["stability"]) > 0.95
    far = (tmp_path / "clusters.html").read_text(encoding="utf-8").partition('id="far"')[2]
    assert '<th scope="row">32</th>' in far
    assert "4321" in far


def test_a_common_code_is_listed_once_and_hides_no_error(table, tmp_path):
    table.loc[::2, "width"], table.loc[99, "width"] = -999, 4321
    table.iloc[:, :2].to_csv("table.csv", index=False)
    run("table.csv", "-o", "out.csv", *QUICK)
    far = (tmp_path / "clusters.html").read_text(encoding="utf-8").partition('id="far"')[2]
    assert far.count("-999") == 1
    assert "<td>-999</td><td>49</td>" in far
    assert "<td>4321</td><td>0</td>" in far


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "table.csv"], "would replace its own input"),
        (["--model", "clusters.html"], "cannot be both a report and a model file"),
        (["--covariance", "round"], "'round' is not one of"),
        (["--labels", "species"], "species"),
        (["--json"], "--json needs -o"),
    ],
)
def test_mistakes_are_named_and_write_nothing(table, tmp_path, arguments, message):
    result = run("table.csv", *arguments)
    assert result.exit_code
    assert message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["table.csv"]


def test_the_command_knows_every_covariance_model():
    assert set(options.COVARIANCE_TYPES.split()) == set(COVARIANCE_MODELS)


def test_a_far_group_and_a_constant_column_are_stable():
    truth = np.minimum(np.arange(160) // 50, 3)
    X = np.random.default_rng(0).normal(size=(160, 3)) + 9 * np.eye(4, 3, k=-1)[truth]
    X[truth == 0, 2] = 0
    X[truth == 3, :2] += 99999
    text = pd.DataFrame(X).add_prefix("x").to_csv(index=False)
    choices = ["--components", "2,3,4,5", "--covariance", "EII,VVI", "-o", "out.csv", "--json"]
    found = json.loads(run("-", *choices, input=text).stdout)
    assert (sorted(found["sizes"]), found["set_aside"]) == ([10, 50, 50, 50], [])
    assert min(found["stability"]) > 0.75


def test_the_report_names_the_criterion_that_chose_the_model(table, tmp_path):
    X = table[["<b>length</b>", "width"]]
    model = GaussianMixture([1, 2], selection="aic").fit(X).set_params(selection="icl")
    found = ClusterFindings(model, X, model.predict_proba(X), model.typicality(X), np.ones(100))
    write_cluster_report(tmp_path / "r.html", found, "")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert '<th scope="col">AIC</th>' in page
    aic = found.ranked_fits["aic"]
    assert f"AIC that is {aic.iloc[1] - aic.iloc[0]:,.1f} higher" in page


@pytest.mark.parametrize("classes", [7, 8, 45])
def test_the_report_takes_any_count_of_known_classes(table, tmp_path, classes):
    table.assign(kind=[f"kind {i % classes}" for i in range(100)]).to_csv("table.csv", index=False)
    assert run("table.csv", "--keep", "tag", "--labels", "kind", *QUICK).exit_code == 0
    page = (tmp_path / "clusters.html").read_text(encoding="utf-8")
    assert ('class="upright"' in page) == (classes > 7)
