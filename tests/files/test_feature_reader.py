import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from gmmclf.files.features import FeatureReader, read_for_model, used_names
from gmmclf.files.opening import open_table
from gmmclf.files.settings import FileSizes, Format, Roles
from gmmclf.files.table import TableError
from gmmclf.scoring.columns import ColumnRule

KINDS = {"grade": "level", "x": "number", "name": "unused", "since": "date"}


def rules(kinds):
    levels = {"grade": ("average", "01")}
    return {name: ColumnRule(name, kind, levels.get(name, ())) for name, kind in kinds.items()}


def read(text, kinds=KINDS):
    with open_table(io.BytesIO(text.encode()), used_names(rules(kinds)), Format()) as table:
        return pd.concat(X for X, _ in FeatureReader(table, rules(kinds))), table.notes


def test_columns_and_levels_come_in_the_models_spelling():
    X, notes = read(
        "Since,other,other,X,GRADE\n45293,,,2,Average\n2 Jan 2024,,,,1\n,,,3,new\n,,,4,NA\n"
    )
    assert list(X) == list(KINDS)
    assert X["grade"].fillna("").tolist() == ["average", "01", "new", ""]
    np.testing.assert_equal(X["x"].to_numpy(), [2, np.nan, 3, 4])
    assert X["since"].dropna().tolist() == [pd.Timestamp("2024-01-02")] * 2
    assert X["name"].isna().all()
    assert notes == [
        "a level that the model has not seen gives no evidence in 1 row, such as 'new' in 'grade'"
    ]


def test_every_missing_column_is_named():
    with pytest.raises(TableError, match="no column 'grade', 'since'"):
        read("x,y\n1,2\n")


def test_one_column_never_stands_for_two():
    with pytest.raises(TableError, match="needs both 't' and 'T'"):
        read("t\n1\n", {"t": "number", "T": "number"})


def test_a_known_level_is_no_footer():
    rows = "grade,x,since\n01,1,\n01,2,\n01,4,\n"
    assert len(read(rows + "average,2.3,\n")[0]) == 4
    assert len(read(rows + "Total,7,\n")[0]) == 3


@pytest.mark.parametrize("save", [pd.DataFrame.to_csv, pd.DataFrame.to_parquet])
def test_memory_does_not_grow_with_the_file(tmp_path, save):
    format = Format(sizes=FileSizes(chunk_cells=2000, spooled_bytes=1000))

    def peak(rows):
        save(pd.DataFrame({"x": np.arange(rows) / 7}), tmp_path / "table")
        with open_table(tmp_path / "table", ["x"], format) as table:
            tracemalloc.start()
            seen = sum(len(X) for X, _ in FeatureReader(table, rules({"x": "number"})))
            most = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert seen == rows
        return most

    assert peak(24_000) - peak(6_000) < 8 * 18_000 / 2  # half of what the added floats take


def test_a_whole_table_comes_with_its_outcomes():
    stream = io.BytesIO(b"y,w,grade,x,since,site\na,2,1,5,,N\n,3,new,6,,S\n")
    data = read_for_model(stream, rules(KINDS), Format(), Roles("y", "w"), carry=["site", "x"])
    assert data.X["grade"].tolist() == ["01", "new"]
    assert (data.outcomes.y.tolist(), data.outcomes.weights.tolist()) == (["a", ""], [2, 3])
    assert (data.carried["site"].tolist(), data.carried["x"].tolist()) == (["N", "S"], [5, 6])
