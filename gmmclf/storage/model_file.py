"""Writing a model in the latest format, and reading one in any."""

import os

from gmmclf.storage import format_1, format_2
from gmmclf.storage.archive import read_archive, write_archive
from gmmclf.storage.checks import check
from gmmclf.storage.saved import Saved

_READERS = {1: format_1.read, 2: format_2.read}


def write_model(path: str | os.PathLike[str], saved: Saved) -> None:
    write_archive(path, 2, format_2.write(saved))


def read_model(path: str | os.PathLike[str]) -> Saved:
    version, contents = read_archive(path, latest=max(_READERS))
    try:
        saved = _READERS[version](contents)
        check(saved)
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(f"{path} is a damaged gmmclf model: {error}.") from error
    return saved
