"""Checks on an output path, made before any long work begins."""

import errno
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

_TABLE_SUFFIXES = {".csv", ".tsv", ".gz", ".xlsx", ".xls", ".ods", ".parquet"}


def check_output(output: str, inputs: list[str], content: str) -> None:
    """Refuse an output that would destroy an input, cannot be written, or is misnamed.

    `content` says what will be written. Only CSV may go to standard output, as "-".
    """
    if output == "-" and content != "CSV":
        raise ValueError(f"the output is {content} and needs a file name, not -")
    written = _status(output, sys.stdout)
    if written is not None and stat.S_ISREG(written.st_mode):
        for path in inputs:
            read = _status(path, sys.stdin)
            if read is not None and os.path.samestat(read, written):
                name = "standard input" if path == "-" else path
                raise ValueError(f"the output would replace its own input, {name}; choose another")
    if output == "-":
        return
    suffix = Path(output).suffix.lower()
    if suffix in _TABLE_SUFFIXES and (content, suffix) != ("CSV", ".csv"):
        raise ValueError(f"the output is {content}, so its name must not end in {suffix}")
    if os.path.isdir(output) or not os.path.basename(output):
        raise IsADirectoryError(errno.EISDIR, "the output must be a file, not a folder", output)
    folder = os.path.dirname(os.path.realpath(output))
    if written is None and not os.path.isdir(folder):
        raise FileNotFoundError(errno.ENOENT, "the folder does not exist", output)
    if not os.access(folder if written is None else output, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), output)


def _status(path: str, standard: IO[Any]) -> os.stat_result | None:
    with suppress(OSError):
        return os.fstat(standard.fileno()) if path == "-" else os.stat(path)
    return None
