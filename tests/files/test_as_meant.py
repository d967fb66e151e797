"""Files that a careless reader would misread without a word."""

import io
import sys
import uuid
import zipfile
from datetime import UTC, date, datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import gmmclf
from gmmclf.cli import main
from gmmclf.cli.saved_model import read_new_rows
from gmmclf.estimators.inputs import keep_readings
from gmmclf.files.settings import Format, Roles
from gmmclf.files.table import TableError
from gmmclf.files.training import read_training_table

DAYS = pd.Series(pd.date_range("2021-01-01", periods=90, freq="11D", unit="us"))
MONTHS = DAYS.dt.to_period("M").dt.to_timestamp()
QUICK = ["--components", "1", "--covariance", "diag", "--max-members", "1"]


def read(content, carry=(), keep=(), **format):
    content = content.encode() if isinstance(content, str) else content
    source = io.BytesIO(content) if isinstance(content, bytes) else content
    return read_training_table(source, Roles("y"), Format(**format), carry=carry, keep=keep)


def csv_of(**columns):
    rows = len(next(iter(columns.values())))
    return pd.DataFrame({"y": np.arange(rows) % 2} | columns).to_csv(index=False)


def run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, color=True)
    assert result.exit_code == 0, result.output
    return result


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        *[(it, MONTHS) for it in ("%m.%Y", "%m/%Y", "%b-%Y", "%B %Y", "%Y-%m", "%Y/%m")],
        *[(it, DAYS) for it in ("%d%m%Y", "%m%d%Y", "%Y%m%d", "%d/%m/%y", "%d.%m.%y", "%d%m%y")],
    ],
)
def test_a_column_of_time_is_in_time_order(layout, expected):
    data = read(csv_of(issued=DAYS.dt.strftime(layout)), carry=["issued"])
    assert data.carried["issued"].tolist() == expected.tolist()


@pytest.mark.parametrize("layout", ["%y/%m/%d", "%y.%m.%d", "%y-%m-01", "%y%m%d"])
def test_a_year_that_may_come_first_is_asked_about(layout):
    content = csv_of(issued=DAYS.dt.strftime(layout))
    with pytest.raises(TableError, match=r"could be .*year-first, or --date-format"):
        read(content, carry=["issued"])
    for format in {"dates": "year-first"}, {"date_format": layout}:
        dates = read(content, carry=["issued"], **format).carried["issued"]
        assert dates.tolist() == (DAYS if "%d" in layout else MONTHS).tolist()


def test_a_format_holds_for_every_cell_of_the_columns_that_have_it():
    content = csv_of(a=DAYS.dt.strftime("%b-%y"), b=DAYS.dt.strftime("%d/%m/%Y"), c=DAYS.dt.day)
    X = read(content, date_format="%b-%y").X
    assert (X.a.tolist(), X.b.tolist(), X.c.dtype) == (MONTHS.tolist(), DAYS.tolist(), float)
    with pytest.raises(TableError, match="'13/01/2023' is not a date in the format %b-%y"):
        read(content + "0,13/01/2023,,\n", date_format="%b-%y")


@pytest.mark.parametrize("name", ["sales_per_day", "day_rate", "sales_to_date", "PaidToDate"])
def test_amounts_are_not_dates(name):
    assert read(csv_of(**{name: [12_000, 45_306, 50_000]})).X[name].dtype == float


def test_later_files_are_read_as_the_training_file_was(tmp_path):
    data = read(csv_of(on=DAYS.dt.strftime("%y/%m/%d")), date_format="%y/%m/%d")
    model = gmmclf.GMMClassifier.textbook(1).fit(data.X, data.outcomes.y)
    keep_readings(model, data.readings)
    (tmp_path / "new.csv").write_text("on\n22/11/21\n")
    later = read_new_rows(model, str(tmp_path / "new.csv"), Roles(), Format()).X
    assert later.on.tolist() == [pd.Timestamp("2022-11-21")]
    assert_allclose(model.scorer().predict_proba({"on": "22/11/21"}), model.predict_proba(later))


def test_features_follow_their_clock_and_time_keeps_its_order():
    times = pd.Series(pd.date_range("2024-10-27 01:00", periods=6, freq="30min", tz="Europe/Paris"))
    for content in csv_of(at=times), pd.DataFrame({"y": 0, "at": times}).to_parquet():
        data = read(content, carry=["at"])
        assert data.X["at"].dt.hour.tolist() == [1, 1, 2, 2, 2, 2]
        assert data.carried["at"].is_monotonic_increasing


@pytest.mark.parametrize(
    "levels", [["AA", "Aa", "aa"], ["mM", "MM"], ["AABB", "AaBb", "aabb"], ["URGENT", "urgent"]]
)
def test_letter_case_that_may_be_the_signal_is_kept(levels):
    content = csv_of(it=levels * 20)
    data = read(content)
    assert sorted(data.X.it.cat.categories) == sorted(levels)
    assert "--lookalikes merge" in data.notes[0]
    assert read(content, lookalikes="merge").X.it.nunique() == 1


def test_words_whose_case_says_nothing_are_merged():
    assert read(csv_of(it=["Yes", "YES", "no", "No", "no"] * 20)).X.it.nunique() == 2


@pytest.mark.parametrize("ragged", [0, 1, 150])
def test_doubled_tabs_line_columns_up(ragged):
    lines = ["\t\t"[: 1 + (row == ragged)].join([f"{row % 7}.5", "3", "a"]) for row in range(200)]
    stream = io.BytesIO("\n".join(lines).encode())
    X = read_training_table(stream, Roles("3"), Format(header=False)).X
    assert (X.shape, set(X["2"])) == ((200, 2), {3})


def test_an_empty_cell_between_tabs_is_a_blank():
    assert read("y\ta\tb\n0\t\t2\n1\t5\t\n").X.isna().to_numpy().tolist() == [[1, 0], [0, 1]]


def workbook_with_results(results):
    book = openpyxl.Workbook()  # it asks to be computed on load
    for row in ["y", "x"], ["a", "=1+1"], ["b", "=1+2"]:
        book.active.append(row)
    book.save(saved := io.BytesIO())
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(stream := io.BytesIO(), "w") as new:
        for name in old.namelist():
            text = old.read(name).decode().replace("<v />", "<v></v>").replace("<v/>", "<v></v>")
            for result in results:
                text = text.replace("<v></v>", f"<v>{result}</v>", 1)
            new.writestr(name, text)
    return stream.getvalue()


def test_zeros_that_stand_for_uncomputed_formulas_are_refused():
    with pytest.raises(TableError, match="cell B2 has a formula with no stored value"):
        read(workbook_with_results([0, 0]))
    assert read(workbook_with_results([0, 3])).X.x.tolist() == [0, 3]


def test_arrows_rarer_types_are_read():
    ids, last = [uuid.UUID(int=1), uuid.UUID(int=2)], datetime(9999, 12, 31, 23, 59, tzinfo=UTC)
    months = pd.period_range("2024-01", periods=2, freq="M")
    grades = pd.Categorical(["low", "high"], ["low", "mid", "high"], ordered=True)
    table = pa.table(pd.DataFrame({"y": [0, 1], "month": months, "grade": grades}))
    for name, column in {
        "id": pa.array([it.bytes for it in ids], pa.uuid()),
        "view": pa.array(["a", "b"], pa.string_view()),
        "json": pa.array(["{}", "[]"], pa.json_()),
        "half": pa.array(np.float16([0.5, 2])),
        "until": pa.array([last, None], pa.timestamp("us", "Asia/Tokyo")),
        "end": pa.array([last, None], pa.timestamp("us", "UTC")),
    }.items():
        table = table.append_column(name, column)
    pq.write_table(table, stream := io.BytesIO())
    X, kept = read(stream).X, read(stream, keep=["id,month,until"]).kept
    assert (X.view.tolist(), X.json.tolist(), X.half.tolist()) == (
        ["a", "b"],
        ["{}", "[]"],
        [0.5, 2],
    )
    assert (X.until[0].date(), X.month[1]) == (date(9999, 12, 31), pd.Timestamp("2024-02-01"))
    assert X.end[0] == last.replace(tzinfo=None)
    assert X.grade.dtype == grades.dtype
    assert kept["id"].tolist() == list(map(str, ids))
    assert kept["month"].tolist() == ["2024-01", "2024-02"]


def test_a_folders_parts_come_in_order_with_all_their_columns(tmp_path):
    (folder := tmp_path / "branch=001" / "year=2024").mkdir(parents=True)
    for part in range(12):
        later = {"late": [1.5]} if part > 9 else {}
        columns = {"y": [part % 2], "x": [part**2 if part < 5 else float(part**2)], **later}
        pd.DataFrame(columns).to_parquet(folder / f"part.{part}.parquet")
    data = read(tmp_path)
    assert data.X.x.tolist() == [part**2 for part in range(12)]
    assert (set(data.X.branch), set(data.X.year), data.X.late.count()) == ({"001"}, {2024}, 2)
    assert data.notes == ["some parts have no column 'late', so it is blank there"]

    (tmp_path / "_delta_log").mkdir()
    for source in tmp_path, folder:
        with pytest.raises(TableError, match="Delta"):
            read(source)


@pytest.mark.parametrize("kind", ["sav", "dta", "xport"])
def test_statistics_packages(kind, tmp_path, monkeypatch):
    pyreadstat = pytest.importorskip("pyreadstat")
    frame = pd.DataFrame({"y": [0, 1, 1], "job": [2, 1, 3], "age": [30, 99, 41.5]})
    labels = {"y": {0: "good", 1: "bad"}, "job": {1: "x", 2: "b", 3: "c"}, "age": {99: "refused"}}
    options = {
        "sav": {"missing_ranges": {"age": [99]}, "variable_measure": {"job": "ordinal"}},
        "dta": {},
    }
    given = {"variable_value_labels": labels, **options[kind]} if kind in options else {}
    getattr(pyreadstat, f"write_{kind}")(frame, path := str(tmp_path / "table"), **given)
    data = read(tmp_path / "table")
    assert data.outcomes.y.tolist() == (["good", "bad", "bad"] if given else ["0", "1", "1"])
    assert data.X.job.tolist() == (["b", "x", "c"] if given else [2, 1, 3])
    assert_allclose(data.X.age, [30, np.nan if kind == "sav" else 99, 41.5])
    assert kind != "sav" or data.X.job.cat.codes.tolist() == [1, 0, 2]

    with pytest.raises(TableError, match="cannot be read"):
        read((tmp_path / "table").read_bytes()[:150])
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with (
        pytest.raises(TableError, match=r"pip install 'gmmclf\[stats\]'"),
        open(path, "rb") as file,
    ):
        read(file)


def test_the_command_fits_pythons_model_and_names_a_constant(whole, tmp_path):
    X, y = whole("iris")
    X = X.assign(constant=1.0)
    X.assign(y=y).to_csv(tmp_path / "iris.csv", index=False)
    said = run("fit", tmp_path / "iris.csv", "--target", "y", "-o", tmp_path / "m", *QUICK).stderr
    assert "note: left out 'constant': only one value" in said
    model, own = gmmclf.load(tmp_path / "m"), gmmclf.GMMClassifier(1, "diag", max_members=1)
    assert list(model.feature_names_in_) == list(X)
    assert_allclose(model.predict_proba(X), own.fit(X, y).predict_proba(X))


def test_control_characters_do_not_reach_the_terminal(tmp_path):
    levels = ["\x1b]0;title\x07", "\x9b2J\u202e"] * 20
    gmmclf.GMMClassifier.textbook(1).fit(pd.DataFrame({"it": levels}), levels).save(tmp_path / "m")
    shown = run("show", tmp_path / "m").output
    assert "\\x1b]0;title\\x07" in shown
    assert shown.replace("\n", "").isprintable()


@pytest.mark.parametrize("save", ["to_csv", "to_parquet"])
def test_the_commands_keep_a_clock_a_format_and_an_order(save, tmp_path):
    def table(start, days):
        at = pd.Series(pd.date_range(start, periods=24 * days, freq="h", tz="Europe/Berlin"))
        grade = pd.Categorical.from_codes(at.index % 5, list("edcba"), ordered=True)
        y = (at.dt.hour == 8) ^ (at.index % 50 == 0)
        frame = pd.DataFrame({"at": at, "on": at.dt.strftime("%y/%m/%d"), "grade": grade, "y": y})
        getattr(frame, save)(tmp_path / start, index=False)
        return tmp_path / start

    winter, summer = table("2024-01-01", 20), table("2024-07-01", 1)
    given = [winter, "--target", "y", "--date-format", "%y/%m/%d", *QUICK]
    run("fit", *given, "-o", tmp_path / "m")
    scores = pd.read_csv(io.StringIO(run("predict", tmp_path / "m", summer).stdout))
    assert scores["p_True"].idxmax() == 8
    run("evaluate", *given, "--test", summer, "--time", "at", "-o", tmp_path / "report.html")


def test_labels_that_were_renumbered_past_the_unlabelled_mark_get_a_warning(blobs):
    X, y = blobs
    with pytest.warns(UserWarning, match="No label equals unlabeled=-1"):
        gmmclf.GMMClassifier.textbook(1, unlabeled=-1).fit(
            X, np.where(np.arange(400) % 4, y + 1, 0)
        )
