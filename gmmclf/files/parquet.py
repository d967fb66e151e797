"""Parquet: one file, or a folder of them such as Spark writes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from gmmclf.files.settings import Format
from gmmclf.files.table import TableError, TableFile
from gmmclf.scoring.text import as_text


class ParquetTable(TableFile):
    """Parquet with its own types, of which only the columns in use are read."""

    def __init__(self, source: IO[bytes] | str, format: Format) -> None:
        with _damage_reported():
            # Each part comes with the columns that its folder's name holds, as in "year=2024".
            self._parts: list[tuple[IO[bytes] | str, dict]] = [(source, {})]
            if isinstance(source, str):
                folder = ds.dataset(source, format="parquet", partitioning="hive")
                if not folder.files:
                    raise TableError("the folder holds no Parquet files")
                self._schema, self._rows = folder.schema, folder.count_rows()
                self._parts = [
                    (part.path, ds.get_partition_keys(part.partition_expression))
                    for part in folder.get_fragments()
                ]
            else:
                file = _open(source)
                self._schema, self._rows = file.schema_arrow, file.metadata.num_rows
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
        fields, start = [self._schema.field(at) for at in columns], 1
        with _damage_reported():
            for part, keys in self._parts:
                file = _open(part)
                stored = [field.name for field in fields if field.name not in keys]
                if lacking := set(stored) - set(file.schema_arrow.names):
                    raise TableError(f"{part} has no column {min(lacking)!r}, as other parts do")
                for batch in file.iter_batches(self.chunk_rows, columns=stored, use_threads=False):
                    cells = {
                        at: _cells(batch, keys, f) for at, f in zip(columns, fields, strict=True)
                    }
                    yield pd.DataFrame(cells, range(start, start + len(batch)))
                    start += len(batch)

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


def _cells(batch: pa.RecordBatch, keys: dict, field: pa.Field) -> pd.api.extensions.ExtensionArray:
    if field.name in keys:
        column = pa.repeat(pa.scalar(keys[field.name], field.type), len(batch))
    else:
        column = batch.column(field.name)
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_nested(column.type) or pa.types.is_null(column.type):
        column = pa.array([as_text(cell) for cell in column.to_pylist()], pa.string())
    return pd.arrays.ArrowExtensionArray(column)


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise TableError(f"the Parquet file is damaged or cut short ({error})") from None
