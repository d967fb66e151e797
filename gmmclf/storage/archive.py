"""A zip of one JSON document and the arrays that it points to. No pickle."""

import io
import json
import math
import os
import zipfile
from typing import Any

import numpy as np

from gmmclf.files.atomic import atomic_write

MOST_BYTES = 2 * 1024**3
_MOST_DOCUMENT_BYTES = 256 * 1024**2
_DOCUMENT = "model.json"
_FORMAT = "gmmclf model"


def write_archive(path: str | os.PathLike[str], version: int, contents: dict[str, Any]) -> None:
    """`contents` is JSON's types, and arrays of numbers or text."""
    arrays: dict[int, tuple[int, np.ndarray]] = {}

    def pointer(array: np.ndarray) -> dict[str, int]:
        return {"array": arrays.setdefault(id(array), (len(arrays), array))[0]}

    document = {"format": _FORMAT, "version": version, "contents": contents}
    text = json.dumps(document, default=pointer, allow_nan=False).encode()
    _require_small(path, len(text), sum(array.nbytes + 256 for _, array in arrays.values()))
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        # A bare ZipInfo has a fixed date, so the same model always gives the same bytes.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)
        for number, array in arrays.values():
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w") as entry:
                np.lib.format.write_array(entry, array, version=(1, 0), allow_pickle=False)


def read_archive(path: str | os.PathLike[str], latest: int) -> tuple[int, dict[str, Any]]:
    """The format's version, and the contents."""
    _require_small(path, 0, os.path.getsize(path))
    unreadable = f"{path} is not a gmmclf model file, or it is cut short or damaged"
    # A file that cannot be opened keeps its own error. Past here, an `OSError` is a bad offset.
    file = open(path, "rb")  # noqa: SIM115
    try:
        with file, zipfile.ZipFile(file) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
            _require_small(path, archive.getinfo(_DOCUMENT).file_size, size)
            text = archive.read(_DOCUMENT)
            header = json.loads(text)
            if header["format"] != _FORMAT:
                raise KeyError(_FORMAT)
            if header["version"] > latest:
                raise _Refusal(
                    f"{path} is in model format {header['version']}, and this gmmclf reads up to "
                    f"{latest}. Upgrade gmmclf."
                )
            names = (name for name in archive.namelist() if name != _DOCUMENT)
            arrays = {name: _read_array(archive.read(name)) for name in names}
            return header["version"], json.loads(
                text,
                object_hook=lambda node: (
                    arrays[f"{node['array']}.npy"] if "array" in node else node
                ),
            )["contents"]
    except _Refusal:
        raise
    except Exception as error:  # each decompressor and parser has errors of its own
        raise ValueError(f"{unreadable} ({error}).") from error


class _Refusal(ValueError):
    """A sound file that this version will not read."""


def _require_small(path: str | os.PathLike[str], document_bytes: int, all_bytes: int) -> None:
    if document_bytes > _MOST_DOCUMENT_BYTES or all_bytes > MOST_BYTES:
        raise _Refusal(f"{path} is too large for a model file: the limit is 2 GiB, unpacked.")


def _read_array(data: bytes) -> np.ndarray:
    """NumPy allocates what the header claims, so the claim is checked against the bytes first."""
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    if math.prod(shape) * dtype.itemsize != len(data) - stream.tell():
        raise ValueError("an array is not the size that it claims")
    return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
