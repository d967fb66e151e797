import csv
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gmmclf.files.output import csv_field, write_columns
from gmmclf.scoring.text import tidy


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+A1", "@SUM(A1)", " =1", "\t=1", "-", "-x"])
def test_text_never_becomes_a_formula(text):
    assert csv_field(text) == "'" + text.strip()


@pytest.mark.parametrize("cell", ["-1", "+1", "-2.5e-3", "01", -1, -0.5])
def test_numbers_stay_numbers(cell):
    assert csv_field(cell) == str(cell)


@given(st.text("=+-@\"',;\t\r\n a1é"))
def test_written_text_reads_back(text):
    ((field, _),) = csv.reader(io.StringIO(csv_field(text) + ",x\n", newline=""))
    assert tidy(field) == tidy(text)


def test_results_are_rounded_and_copied_cells_are_not():
    copied = pd.Series([0.1 + 0.2, None])
    write_columns(stream := io.BytesIO(), [["a,b", "100%"], np.array([1 / 3, 1e-20]), copied])
    assert stream.getvalue() == b'"a,b",0.3333333333,0.30000000000000004\n100%,1e-20,\n'


@given(st.lists(st.none() | st.text('=-",\n a1.', max_size=3), min_size=1, max_size=3))
def test_text_from_a_file_is_escaped_like_any_other(texts):
    write_columns(stream := io.BytesIO(), [pd.Series(texts, dtype=pd.ArrowDtype(pa.string()))])
    assert stream.getvalue().decode() == "".join(csv_field(text) + "\n" for text in texts)


def test_a_final_line_break_is_quoted():
    write_columns(stream := io.BytesIO(), [pd.Series(["a\n"], dtype=pd.ArrowDtype(pa.string()))])
    assert stream.getvalue() == b'"a\n"\n'
