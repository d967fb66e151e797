"""Write a file so that a reader sees the old content or the new, and never a part."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` only if the block ends without an error.

    A symbolic link stays a link, and the file that it points to is replaced. An existing file
    keeps its permissions. A pipe, a device or standard output cannot be replaced, so it is
    written in place.
    """
    try:
        existing = os.stat(path)
    except FileNotFoundError:
        existing = None

    if existing is not None:
        descriptor = _standard_descriptor(existing)
        if descriptor is not None or not stat.S_ISREG(existing.st_mode):
            # Opening /dev/stdout afresh would truncate a file that the shell appends to.
            with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:
                yield stream
            return
        if not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))

    target = Path(os.path.realpath(path))
    draft = target.with_name(f".gmmclf-{secrets.token_hex(6)}.tmp")
    try:
        with open(draft, "xb") as stream:
            if existing is not None:
                draft.chmod(stat.S_IMODE(existing.st_mode))
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.filename == str(draft):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


def _standard_descriptor(status: os.stat_result) -> int | None:
    """Return 1 or 2 if `status` describes this process's standard output or error."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(status, os.fstat(descriptor)):
                return descriptor
    return None
