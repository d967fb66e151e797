from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gmmclf.encoding.cells import read_dates, read_numbers, to_datetimes
from gmmclf.scoring.dates import is_date
from gmmclf.scoring.text import UnreadableCell, Vocabulary

seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def cells(*values):
    return pd.Series(values, dtype=pd.ArrowDtype(pa.string()))


@pytest.mark.parametrize(
    ("text", "decimal", "value"),
    [
        (" 1.5e3 ", ".", 1500),
        ("1,234,567.5", ".", 1234567.5),
        ("1'234.5", ".", 1234.5),
        ("1.234,5", ",", 1234.5),
        ("1\u202f234,5", ",", 1234.5),
        ("\u22122,5", ",", -2.5),
        ("\uff11\uff12\uff0e\uff15", ".", 12.5),
        ("(20.25)", ".", -20.25),
        ("20.25-", ".", -20.25),
        ("-$1,200", ".", -1200),
        ("($1,200)", ".", -1200),
        ("12,50 €", ",", 12.5),
        ("45 %", ".", 0.45),
        *[(mark, ".", np.nan) for mark in ["", " NA ", "?", "n/a", "NaN", "#DIV/0!"]],
    ],
)
def test_number_spellings(text, decimal, value):
    np.testing.assert_equal(read_numbers(cells(text), decimal, percent=0.01), [value])


@pytest.mark.parametrize(
    "text",
    [
        "1,5",
        "0,500",
        "1_000",
        "10²",
        "<",
        "-",
        "(-3)",
        "2-1",
        "4-2024",
        "5k",
        "45%",
        "inf",
        "1e999",
    ],
)
def test_what_is_no_number_is_refused_with_its_index(text):
    with pytest.raises(UnreadableCell) as caught:
        read_numbers(cells("1", "1", text), ".")
    assert caught.value.row == 2


@seeded
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=4))
def test_numbers_survive_either_decimal_mark(values):
    for layout in ("{!r}", "{:,}"):
        point = [layout.format(value) for value in values]
        comma = [text.translate(str.maketrans(".,", ",.")) for text in point]
        assert read_numbers(cells(*point), ".").tolist() == values
        assert read_numbers(cells(*comma), ",").tolist() == values


@pytest.mark.parametrize(
    ("text", "order", "moment"),
    [
        ("2024/1/2", "day-first", "2024-01-02"),
        ("02.01.2024", "day-first", "2024-01-02"),
        ("1/2/24 5:30 PM", "month-first", "2024-01-02T17:30"),
        ("1/2/85 12:05 am", "day-first", "1985-02-01T00:05"),
        ("2-Jan-24", "month-first", "2024-01-02"),
        ("Tuesday, January 2nd, 2024", "day-first", "2024-01-02"),
        ("2024年1月2日", "day-first", "2024-01-02"),
        ("2024-01-02T10:00:00.25+02:00", "day-first", "2024-01-02T08:00:00.25"),
        ("20240102", "day-first", "2024-01-02"),
        ("45293.5", "day-first", "2024-01-02T12:00"),
        ("NA", "day-first", "NaT"),
    ],
)
def test_date_spellings(text, order, moment):
    assert str(to_datetimes(read_dates(cells(text), order))[0]) == str(np.datetime64(moment, "us"))


@pytest.mark.parametrize("text", ["1.2.10", "May", "12:30", "31/31/2024", "2023-02-29", "3-5"])
def test_what_is_no_date(text):
    assert not is_date(text)


@seeded
@given(st.datetimes(datetime(1800, 1, 1), datetime(2100, 1, 1)))
def test_dates_agree_with_strftime(moment):
    for layout, order in [
        ("%d/%m/%Y %H:%M:%S.%f", "day-first"),
        ("%m-%d-%Y %I:%M:%S.%f %p", "month-first"),
        ("%a %d %B %Y %H:%M:%S.%f", "month-first"),
    ]:
        assert to_datetimes(read_dates(cells(moment.strftime(layout)), order)).item() == moment


@pytest.mark.parametrize(
    ("known", "text", "found"),
    [
        (["a", "A"], "A", "A"),
        (["Zürich"], "ZU\u0308RICH", "Zürich"),
        (["01", "02"], "1", "01"),
        (["01", "1"], "1", "1"),
        (["01", "001"], "1", None),
        (["1.5"], "1,5", "1.5"),
        (["True", "False"], "0", "False"),
        (["F", "M"], "0", None),
        (["1", "2", "3"], "yes", None),
        (["90071992547409931"], "90071992547409932", None),
    ],
)
def test_the_closest_known_text_is_found(known, text, found):
    assert Vocabulary(known).find(text) == found
