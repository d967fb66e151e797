import gzip
import io
from datetime import date, datetime, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gmmclf.files.settings import FileSizes, Format, Roles
from gmmclf.files.table import TableError
from gmmclf.files.training import read_training_table

CLEAN = """\
city,amount,count,day,target
Zürich,1234.5,3,2024-01-15,good
Köln,-20.25,12000,2024-02-03,bad
São Paulo,0.125,7,2023-12-25,good
Zürich,15000.75,,2024-03-04,bad
"""
EXPECTED = pd.DataFrame(
    {
        "city": pd.Categorical(["Zürich", "Köln", "São Paulo", "Zürich"]),
        "amount": [1234.5, -20.25, 0.125, 15000.75],
        "count": [3, 12000, 7, np.nan],
        "day": np.array(["2024-01-15", "2024-02-03", "2023-12-25", "2024-03-04"], "M8[us]"),
    }
)
LABELS = ["good", "bad", "good", "bad"]
TYPED_ROWS = [
    ["city", "amount", "count", "day", "target"],
    ["Zürich", 1234.5, 3, date(2024, 1, 15), "good"],
    ["Köln", -20.25, 12000, date(2024, 2, 3), "bad"],
    ["São Paulo", 0.125, 7, date(2023, 12, 25), "good"],
    ["Zürich", 15000.75, None, date(2024, 3, 4), "bad"],
]
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture(params=[1, 10_000], ids=["row by row", "one chunk"])
def sizes(request):
    """Every reading and every message must be the same however the file is cut into chunks."""
    return FileSizes(chunk_cells=request.param, usual_cell_characters=1)


def read(content, roles=None, drop=(), categorical=(), include=(), **format):
    stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
    return read_training_table(
        stream,
        roles or Roles("target"),
        Format(**format),
        drop=drop,
        categorical=categorical,
        include=include,
    )


def csv_of(separator=",", **columns):
    rows = len(next(iter(columns.values())))
    columns.setdefault("target", ["ab"[row % 2] for row in range(rows)])
    return pd.DataFrame(columns).to_csv(index=False, sep=separator)


def xlsx_of(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def with_dates(layout):
    text = CLEAN
    for day in EXPECTED["day"]:
        text = text.replace(
            f"{day:%Y-%m-%d}", layout(day) if callable(layout) else f"{day:{layout}}"
        )
    return text


VARIANTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("12000", "12.000").replace("1234,5", "1.234,5"),
    "thousands commas": CLEAN.replace("12000", '"12,000"'),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned by spaces": "".join(
        "".join(f'  "{cell}"' if " " in cell else f"{cell or 'NA':>12}" for cell in row) + " \n"
        for row in (line.split(",") for line in CLEAN.splitlines())
    ),
    "quotes after spaces": CLEAN.replace(",good", ', "good"'),
    "a cell of two lines": CLEAN.replace("São Paulo", '"São\nPaulo"'),
    "a name of two lines": CLEAN.replace("amount", '"amount\n"'),
    "codes above the names": "X1,X2,X3,X4,Y\n" + CLEAN,
    "spaces after separators": CLEAN.replace(",", ", "),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    **{name: CLEAN.encode(name) for name in ["utf-8-sig", "utf-16", "cp1252"]},
    "decomposed accent": CLEAN.replace("ü", "u\u0308", 1),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode("utf-16"), mtime=0),
    "empty rows": HEADER + ROWS[0] + "\n  \n,,,,\n" + "".join(ROWS[1:]) + ",,,,\n\n",
    "padded titles": "Loans, 2024,,,\n,,,,\n" + CLEAN,
    "titles that name the target": "target\nTarget,good\n" + CLEAN,
    "commas in a title": "Loans, by city, by day, by amount, in full, 2024\n" + SEMICOLONS,
    "sep line": "sep=;\n" + SEMICOLONS,
    "repeated header": HEADER + ROWS[0] + HEADER + "".join(ROWS[1:]),
    "header case and spaces": CLEAN.replace("target", " TARGET ").replace("city", "city "),
    "spaces around a label": CLEAN.replace("good", " good ", 1),
    "level in another case": CLEAN.replace("Zürich", "zürich", 1),
    "NA": CLEAN.replace(",,", ",NA,"),
    "question mark": CLEAN.replace(",,", ",?,"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "separator after the header": CLEAN.replace("\n", ",\n", 1),
    "separator after the rows": HEADER + "".join(ROWS).replace("\n", ",\n"),
    "totals": CLEAN + "Total,16215.125,12010,,\n",
    "totals and averages": CLEAN + "\nSum:,16215.1,,,\nAverage,4053.8,,,\n",
    "totals named in the target": CLEAN + ",16215.125,12010,,TOTAL\n",
    "totals named in a number column": CLEAN + ",Total,12010,,\n",
    "averages": CLEAN + "Mean,4053.8,4003,,\n",
    "totals without a name": CLEAN + ",16215.125,12010,,\n",
    "day first": with_dates("%d/%m/%Y"),
    "month first": with_dates("%m/%d/%y"),
    "month names": with_dates("%d %b %Y"),
    "serial dates": with_dates(lambda day: str((day - pd.Timestamp("1899-12-30")).days)),
    "xlsx": xlsx_of(data=TYPED_ROWS),
    "xlsx with titles and notes": xlsx_of(
        empty=[],
        legend=[["target", "what became of the loan"]],
        data=[[], [None, "Loans"], *([None, *row] for row in TYPED_ROWS), [None, "Total", 16215]],
    ),
    "parquet": EXPECTED.assign(target=LABELS).astype({"count": "Int64"}).to_parquet(),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_reads_like_the_clean_file(name, sizes):
    data = read(VARIANTS[name], sizes=sizes)
    pd.testing.assert_frame_equal(data.X, EXPECTED)
    assert data.outcomes.y.tolist() == LABELS


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("totals", "skipped line 6: it holds totals"),
        ("cp1252", "as Windows-1252"),
        ("empty rows", "skipped 3 empty rows"),
        ("padded titles", "skipped 1 line above the header"),
        ("repeated header", "skipped 1 repeat of the header"),
        ("level in another case", "read 'zürich' as 'Zürich'"),
    ],
)
def test_nothing_is_skipped_or_changed_silently(name, note, sizes):
    (said,) = read(VARIANTS[name], sizes=sizes).notes
    assert note in said


REFUSALS = {
    "the table is empty": "",
    "line 2 .* looks like a second header": HEADER + ",EUR,pieces,,\n" + "".join(ROWS),
    "Weka's ARFF": "@relation loans\n@attribute target {a,b}\n@data\na\nb\n",
    "no column 'target'.*give --encoding": "大小,类别\n1,违约\n".encode("gbk"),
    "cell B3 has a formula with no stored": xlsx_of(s=[["target", "x"], ["a", 1], ["b", "=B2"]]),
    "header but no rows": HEADER,
    r"no column 'target' \(did you mean 'targets'\?\)": SEMICOLONS.replace("target", "targets"),
    "line 3, column 'amount': 'oops' is not a number": CLEAN.replace("-20.25", "oops"),
    "line 3, column 'amount': '-inf' is infinite": CLEAN.replace("-20.25", "-inf"),
    "line 2, column 'amount': 'inf' is infinite": CLEAN.replace("1234.5", "inf"),
    "'2024-05-07' is a date in a column of numbers": CLEAN.replace("-20.25", "2024-05-07"),
    "line 3, column 'day': 'soon' is not a date": CLEAN.replace("2024-02-03", "soon"),
    "row 5, column 'count': 'few' is not": xlsx_of(
        data=[[], *TYPED_ROWS[:3], ["Ulm", 1, "few", None, "bad"]]
    ),
    "line 4, column 'amount': 'x'": CLEAN.replace("Zürich", '"two\nlines"', 1).replace(
        "-20.25", "x"
    ),
    "line 3 .* has 6 cells, but the header has 5": CLEAN.replace("12000", "12,000"),
    "line 3 .* has 4 cells, but the header has 5": CLEAN.replace("12000,", ""),
    "line 2 .* has 3 cells, but the header has 2": "x,target\n0.5,1,a\n2.5,0,b\n",
    "line 3 .* has 4 cells, but line 2 has 3": "target,x,y\na,1,2\nb,12,500,\n",
    "line 3 is not valid CSV.*quote": CLEAN.replace("bad", '"bad', 1),
    "columns 2 and 3 are both called 'amount'": CLEAN.replace("count", "amount"),
    "columns 1 and 5 are both called 'Target'": CLEAN.replace("city", "Target"),
    "'GOOD' differ only in letter case|'GOOD' and 'good' differ": CLEAN.replace("good", "GOOD", 1),
    "line 3.*'12,500' could be 12500 or 12.5; give --decimal": csv_of(x=["7", "12,500"]),
    "'1.250' could be 1.25 or 1250": csv_of(";", x=["7", "1.250"]),
    "line 3.*'2.5' has another decimal mark": csv_of(x=["1,5", "2.5"]),
    "could be 2024-02-01 or 2024-01-02; give --dates": csv_of(x=["01/02/2024", "03/04/2024"]),
    "line 3.*other way round": csv_of(x=["13/02/2024", "02/13/2024"]),
    "'45%' is a percentage.*--percent": csv_of(x=["45%", "7%"]),
    r"line 3.*'€2' is not in \$": csv_of(x=["$1", "€2"]),
    "move any unit to the header": csv_of(x=[f"{n}.5 kg" for n in range(20)]),
    "line 6 says 'Total', but its numbers are not the sums": CLEAN + "Total,5,5,,\n",
    "remove subtotals": "target,x\na,1\na,2\na Total,3\nb,5\nb Total,5\nGrand Total,8\n",
    "looks continuous": csv_of(x=[1.5] * 30, target=np.arange(30) / 7),
    "30 different values in 30 rows": csv_of(x=[1.5] * 30, target=[f"n{n}" for n in range(30)]),
    "'target' is empty": csv_of(x=[1, 2], target=["", ""]),
    "no column to learn from": "target\na\nb\n",
    "'train', 'test' could each be meant": xlsx_of(train=TYPED_ROWS, test=TYPED_ROWS),
    "not a readable workbook": VARIANTS["xlsx"][:900],
    "Parquet file is damaged": VARIANTS["parquet"][:900],
    "compressed file is damaged": VARIANTS["gzip"][:-30],
    "byte-order mark": CLEAN.encode("utf-16-le"),
    "give --encoding": bytes(range(256)) * 3 + b"\x81",
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_doubtful_file_is_refused_with_the_cause(message, sizes):
    with pytest.raises(TableError, match=message):
        read(REFUSALS[message], sizes=sizes)


@pytest.mark.parametrize(
    ("content", "format", "values"),
    [
        (csv_of(x=["7", "12,500"]), {"decimal": "."}, [7, 12500]),
        (csv_of(x=["7", "12,500"]), {"decimal": ","}, [7, 12.5]),
        (csv_of(x=["12,500"] * 9 + ["1,5"]), {}, [12.5] * 9 + [1.5]),
        (csv_of(x=["12,500"] * 9 + ["1.5"]), {}, [12500] * 9 + [1.5]),
        (csv_of(x=["1.250", "7"]), {}, [1.25, 7]),
        (csv_of(x=["45%", "7%"]), {"percent": 1}, [45, 7]),
        (csv_of(x=[""] * 30 + ["2", "2"]), {}, [np.nan] * 30 + [2, 2]),
        (xlsx_of(s=[["x", "target"], [1.234, "a"], ["1,5", "b"]]), {}, [1.234, 1.5]),
        (xlsx_of(a=TYPED_ROWS, b=[["x", "target"], [2, "a"]]), {"sheet": "B"}, [2]),
        ("x,target\n1,да\n".encode("cp1251"), {"encoding": "cp1251"}, [1]),
    ],
    ids=range(10),
)
def test_evidence_or_an_option_settles_a_number(content, format, values, sizes):
    np.testing.assert_equal(read(content, sizes=sizes, **format).X["x"].to_numpy(), values)


@pytest.mark.parametrize(
    ("content", "format", "first"),
    [
        (csv_of(x=["01/02/2024"]), {"dates": "month-first"}, "2024-01-02"),
        (csv_of(x=["01.02.2024"]), {}, "2024-02-01"),
        (csv_of(x=["01/02/2024"] * 9 + ["01/13/2024"]), {}, "2024-01-02"),
        (csv_of(x=["01/02/2024"], y=["13/02/2024"]), {}, "2024-02-01"),
    ],
    ids=range(4),
)
def test_evidence_or_an_option_settles_a_date(content, format, first, sizes):
    assert read(content, sizes=sizes, **format).X["x"][0] == pd.Timestamp(first)


@pytest.mark.parametrize(
    "labels",
    [
        ["None", "NA"],
        ["01", "1"],
        ["yes", "no"],
        ["1.0", "1.1"],
        ["1,000", "5,000"],
        ["target", "total"],
    ],
)
def test_labels_stay_as_typed(labels):
    assert read(csv_of(x=[1, 7, 2, 4], target=labels * 2)).outcomes.y.tolist() == labels * 2


def test_whole_labels_lose_the_point_that_a_gap_gave_them():
    frame = pd.DataFrame({"x": [1, 5, 2], "target": [1, np.nan, 0]})
    for content in frame.to_csv(index=False), frame.to_parquet():
        assert read(content).outcomes.y.tolist() == ["1", "", "0"]


@pytest.mark.parametrize(("lookalikes", "labels"), [("merge", "aaab"), ("distinct", "aAab")])
def test_the_user_decides_on_labels_that_look_alike(lookalikes, labels):
    data = read(csv_of(x=[1, 7, 2, 4], target=list("aAab")), lookalikes=lookalikes)
    assert "".join(data.outcomes.y) == labels


def test_a_last_row_called_max_is_a_row(sizes):
    text = csv_of(name=["Al", "Bo", "Cy", "Max"], x=[1, 5, 2, 9], target=[0, 1] * 2)
    assert len(read(text, sizes=sizes).X) == 4


def test_hidden_sheets_and_charts_are_passed_over():
    book = openpyxl.load_workbook(io.BytesIO(xlsx_of(data=TYPED_ROWS, old=TYPED_ROWS[:2])))
    book["old"].sheet_state = "hidden"
    book.create_chartsheet("chart").add_chart(openpyxl.chart.BarChart())
    book.save(stream := io.BytesIO())
    assert read(stream.getvalue()).notes == ["read the sheet 'data'"]


def test_na_is_a_level_only_among_codes():
    X = read(csv_of(region=["EU", "NA"], sex=["male", "NA"], pain=["None", "?"])).X
    assert X.isna().to_numpy().tolist() == [[False] * 3, [False, True, True]]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n", np.arange(30)),
        ("n", np.arange(1000, 1060, 2)),
        ("n", np.random.default_rng(0).permutation(30)),
        ("customer_id", np.arange(30) ** 3),
        ("customer_id", np.arange(30) % 24),
        ("", np.arange(30) ** 3),
    ],
)
def test_row_numbers_are_left_out(name, values):
    content = csv_of(**{name: values}, income=np.arange(30) ** 2, paid=np.arange(30) ** 2)
    data = read(content)
    assert list(data.X) == ["income", "paid"]
    assert "only numbers the rows" in data.notes[0]
    assert read(content, include=[name or "column_1"]).X.shape == (30, 3)


@pytest.mark.parametrize(
    ("name", "values"), [("store_id", np.arange(30) % 23), ("NO", np.arange(30) ** 2)]
)
def test_codes_that_repeat_and_nitric_oxide_are_no_row_numbers(name, values):
    assert list(read(csv_of(**{name: values})).X) == [name]


def test_columns_can_be_dropped_or_made_levels():
    content = CLEAN.replace("-20.25", "oops")
    X = read(content, drop=["AMOUNT, day"], categorical=["count"]).X
    assert list(X) == ["city", "count"]
    assert set(X["count"].dropna()) == {"3", "7", "12000"}
    with pytest.raises(TableError, match="no column 'nope'"):
        read(content, drop=["nope"])


def test_weights_and_groups_are_no_features():
    roles = Roles("target", weight="w", group="who")
    data = read(csv_of(x=[1, 2, 3], w=["0", "2,5", "1"], who=["p1", "p2", "P1"]), roles)
    assert list(data.X) == ["x"]
    assert data.outcomes.weights.tolist() == [0, 2.5, 1]
    assert data.outcomes.groups.tolist() == [0, 1, 0]
    with pytest.raises(TableError, match="line 3, column 'w': a weight must be 0 or more"):
        read(csv_of(x=[1, 2], w=[1, -1], who=["a", "b"]), roles)
    with pytest.raises(TableError, match="line 2, column 'who': every row needs a group"):
        read(csv_of(x=[1, 2], w=[1, 1], who=["", "b"]), roles)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
@pytest.mark.parametrize("label", ["€2", "±½", "ÉLEVÉ", "µg"])
def test_short_and_unwordlike_text_is_decoded(encoding, label):
    assert read(f"x,target\n1,{label}\n".encode(encoding)).outcomes.y.tolist() == [label]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
@pytest.mark.parametrize("named", ["windows-1252", "utf-8", "utf-16"])
def test_a_cell_that_names_an_encoding_does_not_choose_it(encoding, named):
    text = csv_of(header=[f"text/html; charset={named}", "none"], target=["Genève", "Köln"])
    assert read(text.encode(encoding)).outcomes.y.tolist() == ["Genève", "Köln"]


@pytest.mark.parametrize(
    ("limit", "variant"),
    [
        ("most_columns", "clean"),
        ("most_line_characters", "clean"),
        ("most_text_bytes", "clean"),
        ("most_text_bytes", "gzip"),
        ("most_unpacked_bytes", "xlsx"),
        ("most_sheet_cells", "xlsx"),
        ("most_parquet_cells", "parquet"),
    ],
)
def test_a_table_past_a_limit_is_refused(limit, variant):
    with pytest.raises(TableError, match="limit"):
        read(VARIANTS[variant], sizes=FileSizes(**{limit: 4}))


def test_a_table_needs_no_target():
    data = read(CLEAN, Roles(None))
    assert list(data.X) == [*EXPECTED, "target"]
    assert not data.outcomes.labelled.any()


def test_a_carried_column_may_be_a_feature_or_not():
    stream = io.BytesIO(CLEAN.encode())
    data = read_training_table(
        stream, Roles("target"), Format(), drop=["day"], carry=["Day", "city"]
    )
    assert list(data.X) == ["city", "amount", "count"]
    assert data.carried["Day"].tolist() == EXPECTED["day"].tolist()
    assert data.carried["city"].tolist() == EXPECTED["city"].tolist()


@pytest.mark.parametrize("name", ["clean", "semicolons and decimal commas", "padded titles"])
def test_the_header_is_found_without_a_name_to_look_for(name):
    pd.testing.assert_frame_equal(read(VARIANTS[name], Roles(None)).X.iloc[:, :4], EXPECTED)


@pytest.mark.parametrize("target", ["3", "1", "0.99", None])
def test_a_row_of_data_is_never_taken_for_the_header(target):
    content = "8,0.99,1\n2,1.79,1\n3,1.84,0\n8,0.54,0\n"
    with pytest.raises(TableError, match=r"no header.*--no-header"):
        read(content, Roles(target))
    data = read(content, Roles("3"), header=False)
    assert data.X.to_dict("list") == {"1": [8, 2, 3, 8], "2": [0.99, 1.79, 1.84, 0.54]}
    assert data.outcomes.y.tolist() == ["1", "1", "0", "0"]


def test_a_label_is_not_the_name_of_its_column():
    with pytest.raises(TableError, match="no header"):
        read("p1,8,0.99,bad\np2,2,1.79,good\np3,3,1.84,bad\n", Roles("bad"))


@pytest.mark.parametrize("header", ["0,1,2", "2022,2023,2024", "2019,2022,2023", "400.5,380,y"])
def test_columns_may_be_named_by_numbers(header):
    *names, target = header.split(",")
    X = read(f"{header}\n0,1,2\n0,5,0\n7,1,2\n", Roles(target)).X
    assert (list(X), len(X)) == (names, 3)


def test_row_names_from_r_are_no_feature():
    rows = "".join(f'"{n + 1}",{n * n / 2},"{"ab"[n % 2]}"\n' for n in range(6))
    data = read('"x","target"\n' + rows)
    assert data.X.to_dict("list") == {"x": [0, 0.5, 2, 4.5, 8, 12.5]}
    assert "".join(data.outcomes.y) == "ababab"


def edited_xlsx(rows, edit):
    book = openpyxl.load_workbook(io.BytesIO(xlsx_of(data=rows)))
    edit(book["data"])
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def test_a_merged_cell_holds_for_its_whole_range():
    def merge(sheet):
        for cells in ("B1:D1", "B3:B4", "B5:B6"):
            sheet.merge_cells(cells)

    rows = [["Sites"], ["site", "x", "target"], ["N", 1, "a"], [None, None, "b"], ["S", 7, "a"]]
    X = read(edited_xlsx([[None, *row] for row in [*rows, [None, 2, "b"]]], merge)).X
    assert X["site"].tolist() == ["N", "N", "S", "S"]
    np.testing.assert_equal(X["x"].to_numpy(), [1, np.nan, 7, 2])


@pytest.mark.parametrize("layout", ["0%", "0.0%"])
@pytest.mark.parametrize("percent", [1, 0.01])
def test_a_percentage_has_one_value_in_every_format(layout, percent):
    def show_as_percent(sheet):
        for share, label in zip(sheet["A"], sheet["B"], strict=True):
            share.number_format, label.number_format = layout, '0" %"'

    rows = [["x", "y", "target"], [0.76, 76, "a"], [0.075, 7.5, "b"], [None, 1, "a"]]
    book = edited_xlsx(rows, show_as_percent)
    text = csv_of(x=["76%", "7.5%", ""], y=[76, 7.5, 1])
    pd.testing.assert_frame_equal(read(book, percent=percent).X, read(text, percent=percent).X)
    with pytest.raises(TableError, match="'76%' is a percentage"):
        read(book)


def test_a_formula_without_a_value_matters_only_in_a_column_that_is_used():
    book = xlsx_of(s=[["target", "x", "twice"], ["a", 1, "=2*B2"], ["b", 5, "=2*B3"]])
    assert list(read(book, drop=["twice"]).X) == ["x"]


def test_a_duration_is_in_seconds_in_every_format():
    waits = [timedelta(minutes=90), timedelta(days=2, seconds=1)]
    frame = pd.DataFrame({"wait": waits, "target": ["a", "b"]})
    book = xlsx_of(s=[list(frame), *zip(waits, "ab", strict=True)])
    for content in frame.to_parquet(), frame.to_csv(index=False), book:
        assert read(content).X["wait"].tolist() == [5400, 172_801]


def test_parquet_keeps_its_own_types():
    frame = pd.DataFrame(
        {
            "text": pd.Categorical(["10", "20", "10"]),
            "codes": pd.Categorical([10, 20, 10]),
            "zip": ["01", "02", "01"],
            "target": ["a", "b", "a"],
        },
        index=[0, 7, 0],
    )
    data = read(frame.to_parquet())
    assert data.X.to_dict("list") == frame.drop(columns="target").astype(str).to_dict("list")
    assert "it holds row names" in data.notes[0]


def test_sparks_last_date_does_not_overflow():
    table = pa.table({"until": [datetime(9999, 12, 31), None], "target": ["a", "b"]})
    pq.write_table(table, stream := io.BytesIO(), use_deprecated_int96_timestamps=True)
    assert read(stream.getvalue()).X["until"].astype(str)[0] == "9999-12-31"


def test_a_partitioned_folder_is_one_table(tmp_path):
    EXPECTED.assign(target=LABELS).to_parquet(tmp_path, partition_cols=["target", "city"])
    (tmp_path / "_SUCCESS").touch()
    data = read_training_table(tmp_path, Roles("target"), Format())
    order = [1, 3, 2, 0]
    pd.testing.assert_frame_equal(
        data.X[list(EXPECTED)], EXPECTED.iloc[order].reset_index(drop=True)
    )
    assert data.outcomes.y.tolist() == ["bad", "bad", "good", "good"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_accents_far_into_a_file(encoding):
    labels = ["plain" * 2000] * 20 + ["très élevé"]
    assert read(csv_of(x=[1.5] * 21, target=labels).encode(encoding)).outcomes.y.tolist() == labels
