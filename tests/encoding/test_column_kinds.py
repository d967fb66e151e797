import io
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gmmclf.encoding.columns import Column, infer_column
from gmmclf.files.settings import Format, Roles
from gmmclf.files.training import read_training_table
from gmmclf.scoring.columns import MISSING, UNSEEN

AGES = [str(age) for age in range(20, 60)]
TEXTS = {
    "plain": (["1.5", "2", "-3e2"], "number"),
    "money": (["$5,123.40", "($20.00)", "$7"], "number"),
    "whole dollars": (["$12,500", "$900"], "number"),
    "decimal commas": (["1.234,5", "7"], "number"),
    "question marks": (["1", "2", "?", "?"], "number"),
    "ISO dates": (["2024-01-31", "2024-02-01T10:00:00+02:00"], "date"),
    "day first": (["01/02/2024", "13/02/2024"], "date"),
    "an open last step": (["1", "2", "3", "4", "5+"], "level"),
    "a word for a step": (["2", "4", "more", "2", "4", "more"], "level"),
    "order codes": ([*AGES, "KB 349443", "Z/4 304838", "MN.T. 84637"] * 2, "level"),
    "diagnoses": ([f"{age}.01" for age in AGES] * 2 + ["V45", "V58.1", "E878"], "level"),
    "seats": ([age + "A" for age in AGES] * 2, "level"),
    "words": (["low", "high", "1"], "level"),
}
MISTAKES = {
    "lost": ["1.5", "2.5", "lost"],
    "oops": ["1", "2", "1", "oops"],
    "-": ["1", "2", "-", "3", "-", "5"],
    "unknown": [*AGES, "unknown", "unknown"],
    "n.d.": [f"{age}.5" for age in AGES] + ["<0.5", ">99", "n.d."],
    "20 kg": [f"{age} kg" for age in AGES],
    "soon": ["2024-01-31", "2024-02-01", "soon"],
    "12,500": ["12,500", "7"],
    "01/02/2024": ["01/02/2024", "03/04/2024"],
}


def csv_of(texts):
    return pd.DataFrame({"it": texts, "target": "a"}).to_csv(index=False).encode()


def by_the_command(texts):
    return read_training_table(io.BytesIO(csv_of(texts)), Roles("target"), Format()).X["it"]


def by_pandas(texts):
    return pd.read_csv(io.BytesIO(csv_of(texts)))["it"]


@pytest.mark.parametrize(("texts", "kind"), TEXTS.values(), ids=TEXTS)
def test_pandas_and_the_command_give_the_same_column(texts, kind):
    read = []
    for values in by_pandas(texts), by_pandas(texts).astype(object), by_the_command(texts):
        column = infer_column("it", values, False)
        assert column.kind == kind
        read.append(column.as_codes(values) if kind == "level" else column.as_numbers(values))
    assert_array_equal(read[0], read[1])
    assert_array_equal(read[0], read[2])


@pytest.mark.parametrize("cell", MISTAKES)
def test_pandas_and_the_command_refuse_the_same_cell(cell):
    for read in by_pandas, by_the_command:
        with pytest.raises(ValueError, match=f"'it'.* '{cell}'"):
            infer_column("it", read(MISTAKES[cell]), False)


def test_whole_numbers_that_a_frame_holds_as_text_are_codes():
    assert infer_column("zip", pd.Series(["01", "02", "10"]), False).levels == ("01", "02", "10")


@given(st.lists(st.integers(-(10**9), 10**9), min_size=2, max_size=5, unique=True))
def test_money_is_read_to_the_cent(cents):
    texts = pd.Series([f"{'-' * (c < 0)}${abs(c) / 100:,.2f}" for c in cents])
    assert infer_column("it", texts, False).as_numbers(texts).tolist() == [c / 100 for c in cents]


@pytest.mark.parametrize(
    ("trained", "later", "value"),
    [
        (["1,5", "2.000,25"], "1.250", 1250),
        (["1.5", "2,000.25"], "1,250", 1250),
        (["01/13/1970", "01/14/1970"], "01/02/1970", 86_400),
        (["5%", "7.5%"], "50%", 0.5),
    ],
)
def test_one_later_row_is_spelled_as_the_training_rows_were(trained, later, value):
    assert infer_column("it", pd.Series(trained), False).as_numbers(pd.Series([later])) == [value]


WAITS = [timedelta(seconds=90), None, timedelta(days=1)]


@pytest.mark.parametrize(
    "values",
    [
        pd.Series(WAITS),
        pd.Series(WAITS, dtype=object),
        pd.Series(WAITS, dtype="duration[s][pyarrow]"),
        pd.Series([np.timedelta64(90, "s"), np.nan, np.timedelta64(1, "D")], dtype=object),
        pd.Series([90.0, pd.NaT, pd.Timedelta(days=1)], dtype=object),  # batches of both types
        pd.Series([Decimal(90), None, Decimal(86_400)]),
        pd.Series([90, pd.NA, 86_400], dtype=object),
    ],
    ids=range(7),
)
def test_durations_are_seconds_however_they_arrive(values):
    column = infer_column("wait", values, False)
    assert column.kind == "number"
    assert_array_equal(column.as_numbers(values), [90, np.nan, 86_400])


@pytest.mark.parametrize("dtype", ["date32[pyarrow]", "timestamp[s, tz=UTC][pyarrow]", "M8[ns]"])
def test_dates_are_seconds_and_can_be_filled(dtype):
    values = pd.Series(pd.to_datetime(["1970-01-02", None, "1970-01-03"])).astype(dtype)
    column = infer_column("day", values, False)
    assert_array_equal(column.as_numbers(values), [86_400, np.nan, 172_800])
    filled = column.fill(values, pd.Series(pd.to_datetime(["1970-01-01"] * 3)))
    assert_allclose(column.as_numbers(filled), [86_400, 0, 172_800])


@pytest.mark.parametrize(
    ("trained", "later"),
    [
        ([False, True], [0, 1]),
        ([False, True], [0.0, 1.0]),
        ([False, True], ["FALSE", "TRUE"]),
        ([0, 1], [False, True]),
        (["N", "Y"], [False, True]),
        (["01", "02"], [1, 2]),
        ([1, 2], ["1.0", "2.0"]),
        (["2024-01-01", "2024-01-02"], pd.to_datetime(["2024-01-01", "2024-01-02"])),
        (np.float32([0.1, 0.2]), np.float32([0.1, 0.2])),
    ],
)
def test_a_level_that_changes_type_keeps_its_code(trained, later):
    column = infer_column("it", pd.Series(trained), True)
    assert column.as_codes(pd.Series(later)).tolist() == [0, 1]


def test_words_that_were_recoded_as_numbers_are_refused():
    column = Column("sex", "level", ("F", "M"))
    assert column.as_codes(pd.Series(["M", None, "X"])).tolist() == [1, MISSING, UNSEEN]
    with pytest.raises(ValueError, match="'sex' has the value 0"):
        column.as_codes(pd.Series([0, 1]))
