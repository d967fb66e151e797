"""Open a path or standard input as a table, by its content and whatever its extension."""

import gzip
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO, cast

from gmmclf.files.delimited import DelimitedTable
from gmmclf.files.parquet import ParquetTable
from gmmclf.files.settings import Format
from gmmclf.files.statistics_packages import as_parquet
from gmmclf.files.table import TableError, TableFile
from gmmclf.files.workbook import WorkbookTable

Source = str | os.PathLike[str] | IO[bytes]


@contextmanager
def open_table(source: Source, wanted: Sequence[str], format: Format) -> Iterator[TableFile]:
    """Yield the table at a path, in a binary file, or on standard input for "-".

    `wanted` are column names that the caller expects. They tell the header from a title.
    """
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):
        yield ParquetTable(os.fspath(source), format)
        return
    with ExitStack() as stack:
        stream: IO[bytes]
        if source == "-":
            stream = sys.stdin.buffer
        elif isinstance(source, str | os.PathLike):
            stream = stack.enter_context(open(source, "rb"))
        else:
            stream = source
        if source == "-" or not stream.seekable():
            # A table is read more than once, and a copy on disk keeps memory flat.
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, copy)
            stream = copy
        try:
            if _signature(stream).startswith(b"\x1f\x8b"):
                stream = cast(IO[bytes], stack.enter_context(gzip.open(stream)))
            yield _table(stream, wanted, format)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise TableError(f"the compressed file is damaged or cut short ({error})") from None


def _table(stream: IO[bytes], wanted: Sequence[str], format: Format) -> TableFile:
    signature = _signature(stream)
    if signature.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return WorkbookTable(stream, wanted, format)
    if signature.startswith(b"PAR1\x15"):
        return ParquetTable(stream, format)
    if converted := as_parquet(stream, signature, format.encoding):
        return ParquetTable(converted, format)
    return DelimitedTable(stream, wanted, format)


def _signature(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    signature = stream.read(32)
    stream.seek(0)
    return signature
