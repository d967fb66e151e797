"""Parquet files. Importing this module needs the optional pyarrow."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gmmclf.files.cells import as_cell
from gmmclf.files.table import Chunk, Format, Table, TableError

MAX_CELLS_HELD = 250_000_000


class ParquetTable(Table):
    """A Parquet file, of which only the columns in use are read."""

    def __init__(self, stream: IO[bytes], format: Format) -> None:
        with _damage_reported():
            # Without a buffer size pyarrow loads a whole row group, which can be the whole file.
            self._file = pq.ParquetFile(stream, buffer_size=2**16, pre_buffer=False)
            self._fields = self._file.schema_arrow.names
        super().__init__(self._fields, format)

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        fields = {at: self._fields[at] for at in columns}
        for at in columns:
            self.require_unique(self.matching(self.names[at]))
        start = 1
        with _damage_reported():
            for batch in self._file.iter_batches(
                self.chunk_rows, columns=list(fields.values()), use_threads=False
            ):
                cells = {at: _cells(batch.column(field)) for at, field in fields.items()}
                yield Chunk(np.arange(start, start + len(batch)), cells)
                start += len(batch)

    def require_fits_in_memory(self, columns: Sequence[int]) -> None:
        cells = self._file.metadata.num_rows * len(columns)
        if cells > MAX_CELLS_HELD:
            raise TableError(
                f"the table has {cells:,} cells, over the limit of {MAX_CELLS_HELD:,}; "
                "use a sample of its rows, or --drop columns"
            )


def _cells(column: pa.Array) -> np.ndarray:
    if pa.types.is_decimal(column.type) and column.type.scale > 0:
        column = column.cast(pa.string()).cast(pa.float64())
    # NumPy would turn integers with gaps into floats, and so round long identifiers.
    if pa.types.is_floating(column.type) or (
        pa.types.is_integer(column.type) and not column.null_count
    ):
        return column.to_numpy(zero_copy_only=False)
    return np.array([as_cell(value) for value in column.to_pylist()], dtype=object)


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise TableError(f"the Parquet file is damaged or cut short ({error})") from None
