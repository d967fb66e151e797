import io
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import log_loss

import gmmclf
from gmmclf.cli import main, options
from gmmclf.cli.class_values import parse_costs, parse_monotonic, parse_priors
from gmmclf.engine.covariance import COVARIANCE_MODELS
from gmmclf.files.settings import FileSizes

ROOT = Path(__file__).parents[2]
QUICK = "--components 1 --covariance diag --max-members 1"


def run(line, stdin=None, status=0, sizes=None):
    result = CliRunner().invoke(
        main, shlex.split(line), input=stdin, obj=sizes, catch_exceptions=False
    )
    assert result.exit_code == status, result.stderr
    return result


def predictions(line, stdin=None, sizes=None):
    text = run(f"predict {line}", stdin, sizes=sizes).stdout
    return pd.read_csv(io.StringIO(text), keep_default_na=False, dtype={"prediction": str})


def save_variant(frame, path, step=-1):
    """Save a table as a German spreadsheet would, with a title and the columns rearranged."""
    frame = frame.assign(city=frame["city"].str.upper()).rename(columns=str.title)
    text = frame.iloc[:, ::step].to_csv(sep=";", decimal=",", date_format="%d.%m.%Y", index=False)
    Path(path).write_bytes(("Kredite;;\n\n" + text).replace("\n", "\r\n").encode("cp1252"))


@pytest.fixture(scope="module")
def loans():
    random = np.random.default_rng(0)
    bad = np.arange(120) < 40
    return pd.DataFrame(
        {
            "id": np.arange(120) - 1,
            "income": np.where(random.random(120) < 0.1, np.nan, random.normal(-1.5 * bad)).round(
                2
            ),
            "city": np.where(random.random(120) < 0.3 + 0.4 * bad, "Köln", "Genève"),
            "since": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(random.integers(0, 300, 120) + 80 * bad, unit="D"),
            "status": np.where(bad, "bad", "good"),
        }
    )


@pytest.fixture(scope="module")
def fitted(tmp_path_factory, loans):
    path = tmp_path_factory.mktemp("model") / "loans.gmm"
    result = run(f"fit - --target status -o '{path}' {QUICK}", loans.to_csv(index=False))
    return path, result


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_table_and_its_model(tmp_path, monkeypatch, loans, fitted):
    monkeypatch.chdir(tmp_path)
    loans.to_csv("loans.csv", index=False)
    Path("loans.gmm").write_bytes(fitted[0].read_bytes())


@pytest.fixture
def without_drawing(monkeypatch):
    """Assess as the report does, but spend no time on its figures."""
    from gmmclf.report import assess

    def assess_only(path, y, proba, *, classes, sample_weight, groups, **page):
        return assess(y, proba, classes=classes, sample_weight=sample_weight, groups=groups)

    monkeypatch.setattr("gmmclf.report.write_report", assess_only)


def test_fit_says_what_it_learned_from(fitted):
    result = fitted[1]
    assert result.stdout.splitlines() == [
        "Fitted to 120 rows.",
        "Classes: 'bad', 'good'",
        "Number columns: 'income'",
        "Date columns: 'since'",
        "Level columns: 'city'",
    ]
    assert "note: left out 'id': it only numbers the rows" in result.stderr


def test_predict_agrees_with_the_library_in_every_chunk(loans):
    sizes = FileSizes(chunk_cells=250)
    out = predictions("loans.gmm loans.csv --keep id", sizes=sizes)
    model, X = gmmclf.load("loans.gmm"), loans[["income", "city", "since"]]
    assert list(out) == ["prediction", "p_bad", "p_good", "typicality", "flags", "id"]
    assert out["id"].tolist() == loans["id"].tolist()
    assert out["prediction"].tolist() == model.predict(X).tolist()
    np.testing.assert_allclose(out[["p_bad", "p_good"]], model.predict_proba(X), rtol=1e-9)
    np.testing.assert_allclose(out["typicality"], model.typicality(X), rtol=1e-9)


def test_clean_and_variant_files_are_interchangeable(loans):
    expected = predictions("loans.gmm loans.csv")
    save_variant(loans, "variant.csv")
    loans.to_excel("loans.xlsx", index=False, startrow=2, startcol=1)
    loans.to_parquet("loans.parquet")
    for name in "variant.csv", "loans.xlsx", "loans.parquet":
        pd.testing.assert_frame_equal(predictions(f"loans.gmm {name}"), expected)
        save_variant(loans, "variant.csv", step=1)  # a fit follows the columns' order
        run(f"fit {name} --target status -o other.gmm {QUICK}")
        pd.testing.assert_frame_equal(predictions("other.gmm loans.csv"), expected, atol=1e-5)


def test_costs_change_the_prediction_only():
    plain = predictions("loans.gmm loans.csv")
    out = predictions("loans.gmm loans.csv --costs bad=5 --review-cost 0.7")
    risks = np.column_stack([out["p_good"], 5 * out["p_bad"], np.full(len(out), 0.7)])
    expected = np.array(["bad", "good", "review"])[risks.argmin(axis=1)]
    assert out["prediction"].tolist() == expected.tolist()
    assert len(set(expected)) == 3
    assert out["p_bad"].equals(plain["p_bad"])


def test_priors_are_what_a_row_without_evidence_gets():
    row = "income,city,since\nNA,,\n"
    given = gmmclf.load("loans.gmm").with_priors({"bad": 0.1, "good": 0.9})
    nothing = pd.DataFrame({"income": [np.nan], "city": [None], "since": [pd.NaT]})
    out = predictions("loans.gmm - --priors BAD=0.1", row)
    assert out["p_bad"][0] == pytest.approx(given.predict_proba(nothing)[0, 0])


def test_priors_can_be_estimated(loans):
    mostly_bad = loans[:45].to_csv(index=False)
    plain = predictions("loans.gmm -", mostly_bad)["p_bad"]
    result = run("predict loans.gmm - --priors estimate", mostly_bad)
    assert pd.read_csv(io.StringIO(result.stdout))["p_bad"].mean() > plain.mean() + 0.1
    _, low, high = map(float, re.search(r"bad=(\S+) \((\S+) to (\S+)\)", result.stderr).groups())
    assert 0.4 < low < 40 / 45 < high


def test_reasons_speak_for_the_decision_taken(loans):
    X, model = loans[["city", "income", "since"]], gmmclf.load("loans.gmm")
    typed = loans.assign(income=loans["income"].map("${:.2f}".format, na_action="ignore"))
    out = predictions("loans.gmm - --costs bad=9 --reasons 4", typed.to_csv(index=False))
    assert ((out["prediction"] == "bad") & (out["p_bad"] < 0.5)).sum() > 10
    toward = model.explain(X, target_class=out["prediction"]).contributions
    for row, reasons in out.filter(like="reason_").iterrows():
        names = toward.loc[row].sort_values(ascending=False).loc[lambda value: value > 1e-9].index
        shown = typed.loc[row].fillna("(blank)").map(str).str.removesuffix(" 00:00:00")
        expected = [f"{name} = {shown[name]}" for name in names]
        assert reasons.tolist() == expected + [""] * (4 - len(names))


def test_a_row_in_review_is_told_what_pulls_each_way():
    row = "income,city,since\n-2.0,Genève,\n"
    out = predictions("loans.gmm - --review-cost 0 --reasons 2", row).iloc[0]
    assert out["prediction"] == "review"
    assert out["reason_1"] == "income = -2.0 (for bad)"
    assert out["reason_2"] == "city = Genève (against bad)"


def test_far_cells_and_new_levels_get_one_note_each(loans):
    sizes = FileSizes(chunk_cells=100)
    spoiled = loans.copy()
    spoiled.loc[[3, 110], "income"] = [-9999, 88888]
    far = "set aside 2 cells far outside the usual values, as unknown: "
    far += "-9999 in 'income' (line 5), 88888 in 'income' (line 112)"
    fitting = run(
        f"fit - --target status -o m.gmm {QUICK}", spoiled.to_csv(index=False), sizes=sizes
    )
    assert far in fitting.stderr
    spoiled.loc[[0, 60, 119], "city"] = "Ulm"
    predicting = run("predict loans.gmm -", spoiled.to_csv(index=False), sizes=sizes)
    assert predicting.stderr.splitlines() == [
        "note: a level that the model has not seen gives no evidence in 3 rows, "
        "such as 'Ulm' in 'city'",
        "note: found 2 cells far outside the usual values: " + far.partition("unknown: ")[2],
    ]


def test_flags_name_each_rows_unusual_cells(loans):
    spoiled = loans[:4].assign(income=[0, 500, np.nan, -999], city=["Köln", "Ulm", None, "Köln"])
    flags = predictions("loans.gmm -", spoiled.to_csv(index=False))["flags"]
    # Training had blank incomes, and no blank city.
    assert flags.tolist() == ["", "far: income; new level: city", "blank: city", "far: income"]


@pytest.mark.parametrize("codes", ["Income=-7,-8", "-7,-8,-9"])
def test_codes_may_be_declared_for_one_column_or_for_all(loans, codes):
    loans.assign(income=np.r_[-7, -8, loans["income"][2:]]).to_csv("coded.csv", index=False)
    fitting = run(f"fit coded.csv --target status -o m.gmm --codes {codes} {QUICK}")
    assert gmmclf.load("m.gmm").special_codes_ == {"income": (-8, -7)}
    assert "in 'income', read -8, -7 as a special code" in fitting.stderr


@pytest.mark.parametrize("codes", ["city=1", "income=none", "income=", "nan"])
def test_wrong_codes_are_refused(codes):
    assert "--codes" in run(f"fit loans.csv --target status -o m --codes {codes}", status=1).stderr


@pytest.mark.parametrize("stamped", [False, True])
def test_copies_of_noise_have_no_skill_on_new_cases(stamped):
    r = np.random.default_rng(0)
    table = pd.DataFrame(r.normal(size=(150, 3)).repeat(5, axis=0), columns=list("abc"))
    table = table.assign(stamp=r.random(750)) if stamped else table + r.normal(0, 1e-3, (750, 3))
    table["status"] = r.choice(["bad", "good"], 150).repeat(5)
    result = run("evaluate - --target status --folds 3 --json", table.to_csv(index=False))
    found = json.loads(result.stdout)
    assert not found["verdict"]["has_skill"]
    assert found["log_loss_on_relatives"] < 0.5
    assert "--group" in result.stderr


def test_oversampled_noise_has_no_skill_on_its_real_rows(smote):
    X, y = smote(np.random.default_rng(0).normal(size=(400, 6)), np.repeat([0, 1], [350, 50]))
    table = pd.DataFrame(X).add_prefix("x").assign(status=y).sample(frac=1, random_state=0)
    command = "evaluate - --target status --folds 3 --repeats 1 --json"
    found = json.loads(run(command, table.to_csv(index=False)).stdout)
    assert not found["verdict"]["has_skill"]
    assert "did not score 300 rows that oversampling invented" in " ".join(found["notes"])


def test_a_header_alone_gives_a_header():
    out = run("predict loans.gmm -", "income,city,since\n").stdout
    assert out == "prediction,p_bad,p_good,typicality,flags\n"


def test_a_model_from_python_with_an_array_and_integer_classes():
    X, y = np.random.default_rng(0).normal(size=(40, 2)), np.repeat([-1, 1], 20)
    model = gmmclf.GMMClassifier.textbook(1).fit(X, y)
    model.save("array.gmm")
    result = run("predict array.gmm -", pd.DataFrame({"x1": X[:, 1], "x0": X[:, 0]}).to_csv())
    out = pd.read_csv(io.StringIO(result.stdout))
    assert out["prediction"].tolist() == model.predict(X).tolist()
    np.testing.assert_allclose(out["p_-1"], model.predict_proba(X)[:, 0])
    assert not result.stderr


@pytest.mark.usefixtures("without_drawing")
@pytest.mark.parametrize("labels", [("=1+1", "-"), ("NA", "None"), ("01", "-1"), ('a,"b"', "良")])
def test_report_reads_what_predict_wrote(loans, labels):
    y = np.where(loans["status"] == "bad", *labels)
    loans.assign(status=y).to_csv("odd.csv", index=False)
    run(f"fit odd.csv --target status -o odd.gmm {QUICK}")
    written = run("predict odd.gmm odd.csv --keep status").stdout
    assert not re.search(r"(^|,)(=|-(?!1))", written, re.MULTILINE)
    result = json.loads(run("report - --target status --json", written).stdout)
    proba = pd.read_csv(io.StringIO(written)).filter(like="p_")
    assert result["classes"] == sorted(labels)
    assert result["scores"]["log_loss"]["value"] == pytest.approx(log_loss(y, proba))


@pytest.mark.usefixtures("without_drawing")
def test_evaluate_with_every_kind_of_role(loans):
    status = loans["status"].where(loans["id"] % 10 > 0)
    # Models of under 50 rows vary much from split to split, so one column makes the skill plain.
    loans = loans.assign(
        arrears=4 * (loans["status"] == "bad") + np.random.default_rng(0).normal(size=120)
    )
    table = loans.assign(status=status, n=loans["id"] % 3, who=loans["id"] % 17).to_csv(index=False)
    line = f"evaluate - --target Status --weight n --group who --folds 3 --json {QUICK}"
    result = run(line, table)
    scores = json.loads(result.stdout)
    assert (scores["folds"], scores["n_groups"]) == (3, 17)
    assert scores["scores"]["log_loss"]["value"] < scores["base_rate"]["log_loss"] / 2
    assert list(scores["others"]) == ["logistic regression"]
    assert "note: left out 40 rows with a weight of 0" in result.stderr
    assert "note: used 8 rows with an empty target as unlabelled" in result.stderr


@pytest.mark.parametrize(
    ("name", "rows", "label"),
    [("wine", 178, "class_0"), ("wdbc", 569, "benign"), ("digits", 1797, "0")],
)
def test_built_in_tables(name, rows, label):
    out = run(f"fit {name} -o built_in.gmm {QUICK} --selection bic --no-calibrate").stdout
    assert out.startswith(f"Fitted to {rows:,} rows.\nClasses: '{label}'")


def test_model_options_reach_the_model():
    run(
        "fit loans.csv --target status -o m.gmm --components 2,3 --covariance tied "
        "--mixture shared --selection aic --max-members 1 --no-calibrate --seed 7 --jobs 1"
    )
    parameters = gmmclf.load("m.gmm").get_params()
    assert list(parameters["n_components"]) == [2, 3]
    names = ["covariance_type", "mixture", "selection", "calibrate", "random_state"]
    assert [parameters[name] for name in names] == ["tied", "shared", "aic", False, 7]


@pytest.mark.parametrize(("way", "sign"), [("BAD", -1), ("down", -1), ("+1", 1)])
def test_a_direction_is_named_by_its_class_or_by_the_second(way, sign):
    assert parse_monotonic([f"Income={way},age=up"], ["age", "income"], ["bad", "good"]) == {
        "income": sign,
        "age": 1,
    }


def test_constraints_and_class_weights_reach_the_model():
    given = "--monotonic income=bad --class-weight BAD=2 --binning --components 1 --max-members 1"
    result = run(f"fit loans.csv --target status -o m.gmm {given}")
    assert "a higher 'income' never makes 'bad' less likely" in result.stderr
    model = gmmclf.load("m.gmm")
    assert (model.class_weight, model.binning) == ({"bad": 2}, True)
    # The rows say the opposite, so only the constraint can keep the curve from falling.
    p_bad = predictions("m.gmm -", "income,city,since\n-2,Köln,\n0,Köln,\n1,Köln,\n")["p_bad"]
    assert (np.diff(p_bad) >= -1e-9).all()


def test_every_covariance_model_can_be_named():
    assert set(options.COVARIANCE_TYPES.split()) == set(COVARIANCE_MODELS)


def test_a_clustering_is_applied_like_a_classifier(loans):
    X = loans[["income"]].dropna()
    model = gmmclf.GaussianMixture(2, random_state=0).fit(X)
    model.save("clusters.gmm")
    out = predictions("clusters.gmm - --keep id", loans.dropna().to_csv(index=False))
    assert list(out) == ["cluster", "p_0", "p_1", "typicality", "id"]
    assert out["cluster"].tolist() == model.predict(X).tolist()
    assert "need classes" in run("predict clusters.gmm loans.csv --reasons 1", status=1).stderr


def test_a_library_warning_takes_one_line(loans):
    table = loans.assign(name=[f"person {n}" for n in range(120)]).drop(columns="id")
    result = run(f"fit - --target status -o m.gmm {QUICK}", table.to_csv(index=False))
    warning, wrote = result.stderr.splitlines()
    assert re.match("warning: .*name", warning)
    assert wrote == "wrote m.gmm"
    assert len(predictions("m.gmm loans.csv")) == 120


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("evaluate loans.csv", 2, "Missing option '--target'"),
        ("evaluate iris --components 0", 2, "not a count"),
        ("evaluate iris --encoding rot13", 2, "not a text encoding"),
        ("evaluate absent.csv --target y", 1, "absent.csv: No such file"),
        ("evaluate loans.csv --target state", 1, "no column 'state'"),
        ("evaluate loans.csv --target income", 1, "looks continuous"),
        ("evaluate loans.csv --target status --drop status", 1, "cannot be dropped"),
        ("evaluate loans.csv --target status --group status", 1, "must be different columns"),
        ("evaluate iris -o nowhere/report.html", 1, "the folder does not exist"),
        ("evaluate iris -o .", 1, "not a folder"),
        ("evaluate iris -o -", 1, "needs a file name"),
        ("evaluate iris -o loans.csv", 1, "must not end in .csv"),
        ("evaluate loans.csv --target status -o ./loans.csv", 1, "replace its own input"),
        ("fit iris -o m --monotonic x=up", 1, "needs two classes"),
        (
            "fit loans.csv --target status --drop id -o m --monotonic pay=up",
            1,
            "names 'pay', but the",
        ),
        (
            "fit loans.csv --target status --drop id -o m --monotonic income",
            1,
            "takes COLUMN=CLASS",
        ),
        (
            "fit loans.csv --target status --drop id -o m --class-weight worse=2",
            1,
            "the classes are",
        ),
        ("fit loans.csv --target status -o link", 1, "replace its own input"),
        ("report link --target status -o loans.csv", 1, "replace its own input"),
        ("predict loans.gmm loans.csv -o loans.gmm", 1, "replace its own input"),
        ("predict loans.gmm loans.csv -o out.xlsx", 1, "the output is CSV"),
        ("predict loans.csv loans.gmm", 1, "loans.csv"),
        ("predict loans.gmm loans.csv --keep nope", 1, "no column 'nope'"),
        ("predict loans.gmm loans.csv --costs worse=5", 1, "the classes are 'bad', 'good'"),
        ("predict loans.gmm loans.csv --costs 5", 1, "takes CLASS=NUMBER"),
        ("predict loans.gmm loans.csv --review-cost nan", 1, "must be a number"),
        ("predict loans.gmm loans.csv --priors bad=.5,good=.2", 1, "add up to 0.7"),
        ("predict loans.gmm loans.csv --priors bad=30", 1, "from 0 to 1"),
        ("report loans.csv --target status", 1, "no p_<class> columns"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(line, status, message):
    Path("link").symlink_to("loans.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(line, status=status)
    (error,) = result.stderr.splitlines()
    assert error.startswith("error: ")
    assert message in error
    assert not result.stdout
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_fault_in_the_last_row_comes_before_any_output(loans):
    sizes = FileSizes(chunk_cells=50)
    result = run(
        "predict loans.gmm -",
        loans.to_csv(index=False) + "7,lots,Köln,,bad\n",
        status=1,
        sizes=sizes,
    )
    assert "line 122, column 'income': 'lots' is not a number" in result.stderr
    assert not result.stdout


def test_ctrl_c_keeps_the_previous_output(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(gmmclf.GMMClassifier, "typicality", interrupt)
    Path("out.csv").write_text("previous")
    result = run("predict loans.gmm loans.csv -o out.csv", status=130)
    assert result.stderr == "interrupted\n"
    assert Path("out.csv").read_text() == "previous"


def test_labels_in_options_may_hold_the_separators():
    labels = ["<=50K", "a,b", "1:2"]
    costs = parse_costs(["<=50K=5,a,b=2", "1:2=3, 1:2:a,b=4"], labels)
    assert costs == {"<=50K": 5, "a,b": 2, "1:2": 3, ("1:2", "a,b"): 4}
    priors = parse_priors(["<=50K=0.2"], labels, np.array([0.6, 0.1, 0.3]))
    np.testing.assert_allclose(priors, [0.2, 0.2, 0.6])


def test_the_examples_in_the_manual_run():
    Path("data").symlink_to(ROOT / "data")
    manual = (ROOT / "docs" / "command.md").read_text(encoding="utf-8")
    for block in re.findall(r"```sh\n(.*?)```", manual, re.DOTALL):
        for line in block.splitlines():
            assert "warning" not in run(line.removeprefix("gmmclf ")).stderr
    assert len(pd.read_csv("scores.csv")) == 344


@pytest.mark.parametrize(("option", "is_used"), [("", False), ("--include Id", True)])
def test_an_included_row_number_reaches_the_model(option, is_used, tmp_path):
    table = pd.DataFrame({"Id": range(40), "x": np.arange(40) % 7, "y": np.arange(40) // 20})
    table.to_parquet(tmp_path / "table.parquet")
    run(f"fit {tmp_path}/table.parquet --target y -o {tmp_path}/m.gmm {QUICK} {option}")
    assert (gmmclf.load(tmp_path / "m.gmm").column_kinds_.get("Id") == "number") == is_used
