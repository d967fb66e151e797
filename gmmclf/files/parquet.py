"""Parquet: one file, or a folder of them such as Spark writes."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from gmmclf.encoding.clocks import LAST_SECOND
from gmmclf.files.cells import quote
from gmmclf.files.settings import Format
from gmmclf.files.table import TableError, TableFile
from gmmclf.scoring.text import as_text

# These keep replaced and deleted rows in their folder, and only their log says which they are.
_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
_PLAIN_TYPES = {"string_view": pa.string(), "binary_view": pa.binary(), "halffloat": pa.float32()}


class ParquetTable(TableFile):
    """Parquet with its own types, of which only the columns in use are read."""

    def __init__(self, source: IO[bytes] | str, format: Format) -> None:
        pa.array(pd.array([], "period[M]"))  # this makes pandas tell Arrow of its own types
        with _damage_reported():
            self._parts = _parts(source) if isinstance(source, str) else [source]
            self._keys = _keys(source, self._parts) if isinstance(source, str) else pa.table({})
            stored = [(f.schema_arrow, f.metadata.num_rows) for f in map(_open, self._parts)]
        self._schema, self._rows = stored[0][0], sum(rows for _, rows in stored)
        if isinstance(source, str):
            self._schema = _united([schema for schema, _ in stored], self._keys.schema)
        super().__init__(self._schema.names, format)
        saved = self._schema.pandas_metadata or {}
        described = saved.get("columns", [])
        categories = [c.get("field_name") for c in described if c["pandas_type"] == "categorical"]
        for at, field in enumerate(self._schema):
            if field.name in saved.get("index_columns", []):
                self.index.add(at)
            if field.name in categories or pa.types.is_dictionary(field.type):
                self.categorical.add(at)

    def chunks(self, columns: Sequence[int]) -> Iterator[pd.DataFrame]:
        for at in columns:
            self.require_unique(self.matching(self.names[at]))
        names, start = [self._schema.names[at] for at in columns], 1
        with _damage_reported():
            for number, file in enumerate(map(_open, self._parts)):
                stored = [name for name in names if name in file.schema_arrow.names]
                for batch in file.iter_batches(self.chunk_rows, columns=stored, use_threads=False):
                    cells = {at: self._cells(batch, number, at) for at in columns}
                    yield pd.DataFrame(cells, range(start, start + len(batch)))
                    start += len(batch)

    def _cells(self, batch: pa.RecordBatch, part: int, at: int) -> pd.arrays.ArrowExtensionArray:
        field = self._schema.field(at)
        if field.name in batch.schema.names:
            column = batch.column(field.name)
        elif field.name in self._keys.schema.names:
            column = pa.repeat(self._keys[field.name][part], len(batch))
        else:
            column = pa.nulls(len(batch), field.type)
            self.note(f"some parts have no column {quote(field.name)}, so it is blank there")
        if getattr(column.type, "ordered", False):
            self.orders.setdefault(at, list(map(as_text, column.dictionary.to_pylist())))
        return pd.arrays.ArrowExtensionArray(_plain(column.cast(field.type)))

    def require_fits_in_memory(self, columns: Sequence[int]) -> None:
        if (cells := self._rows * len(columns)) > (most := self.format.sizes.most_parquet_cells):
            raise TableError(
                f"the table has {cells:,} cells, over the limit of {most:,}; "
                "use a sample of its rows, or --drop columns"
            )


def _open(source: IO[bytes] | str) -> pq.ParquetFile:
    # Without a buffer size pyarrow loads a whole row group, which can be the whole file. In
    # nanoseconds, Spark's 9999-12-31 would overflow.
    return pq.ParquetFile(
        source, buffer_size=2**16, pre_buffer=False, coerce_int96_timestamp_unit="us"
    )


def _parts(folder: str) -> list:
    """List a folder's files, with part 2 before part 10."""
    # A partition's log is in the folder of its whole table.
    whole = Path(re.sub(r"(/[^/]+=[^/]*)+$", "", Path(folder).resolve().as_posix()))
    for log, name in _LOGS.items():
        if any(whole.glob(log)):
            raise TableError(
                f"the folder is a table of {name}, whose files hold replaced rows too; "
                "export its current rows as Parquet"
            )
    if not (paths := ds.dataset(folder, pa.schema([]), format="parquet").files):
        raise TableError("the folder holds no Parquet files")
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda it: it[0].zfill(20), path))


def _keys(folder: str, paths: list) -> pa.Table:
    """Return each part's values in names such as "year=2024". 001 stays text."""
    names = (Path(path).parent.relative_to(folder).as_posix() for path in paths)
    pairs = (re.findall("([^/=]+)=([^/]*)", name) for name in names)
    keys = pd.DataFrame({unquote(key): unquote(text) for key, text in own} for own in pairs)
    columns = {}
    for name, texts in keys.mask(keys == "__HIVE_DEFAULT_PARTITION__").items():
        is_whole = texts.dropna().str.fullmatch(r"0|-?[1-9]\d{0,17}").all()
        columns[name] = pa.array(texts, pa.string()).cast(pa.int64() if is_whole else pa.string())
    return pa.table(columns)


def _united(schemas: list[pa.Schema], keys: pa.Schema) -> pa.Schema:
    """Return every column that some part has, in a type that holds all of its values."""
    try:
        schema = pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise TableError(f"the folder's parts are not one table ({error})") from None
    return pa.schema(
        [*schema, *(it for it in keys if it.name not in schema.names)], schema.metadata
    )


def _plain(column: pa.Array) -> pa.Array:
    """Return a column in a type that pandas can work on, which is text if no other is."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    if getattr(kind, "tz", None) not in (None, "UTC") and kind.unit != "ns":
        last = pa.scalar(LAST_SECOND, pa.timestamp("s", kind.tz)).cast(kind)
        return pc.if_else(pc.greater(column, last), last, column)
    if isinstance(kind, pa.BaseExtensionType) or pa.types.is_nested(kind) or pa.types.is_null(kind):
        cells = column.to_pandas() if "<pandas." in str(kind) else column.to_pylist()
        return pa.array(map(as_text, cells), pa.string())
    return column.cast(_PLAIN_TYPES.get(str(kind), kind))


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise TableError(f"the Parquet file is damaged or cut short ({error})") from None
