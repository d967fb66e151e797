"""How kernels are compiled, and how their machine code is kept between runs."""

import ast
import hashlib
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from numba import njit
from numba.core.caching import (
    CompileResultCacheImpl,
    FunctionCache,
    IndexDataCacheFile,
    InTreeCacheLocator,
)

from gmmclf.engine.kernels.pipeline import Pipeline

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
    "pipeline_class": Pipeline,
}
# These have no entry point from Python, which cannot pass `Lanes` and would slow the compiler.
_INNER: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
allocating = njit(**_INNER)
# A function that allocates nothing can do without Numba's atomic reference counts.
_UNCOUNTED: dict[str, Any] = {**_INNER, "_nrt": False}
helper = njit(**_UNCOUNTED)
inlined = njit(**_UNCOUNTED, forceinline=True)


def compiled(function: Kernel) -> Kernel:
    """Make a kernel that Python calls. Where no cache can be kept, each process compiles it."""
    kernel: Any = njit(nogil=True, **_OPTIONS)(function)
    # Numba and `inspect` raise these where there is no source file.
    with suppress(RuntimeError, OSError):
        kernel._cache = _KernelCache(function)
    return kernel


class _ReadOnlyLocator(InTreeCacheLocator):
    """The package's own folder, for when no folder is writable."""

    def ensure_cache_path(self) -> None:
        pass


class _Storage(CompileResultCacheImpl):
    _locator_classes = (*CompileResultCacheImpl._locator_classes, _ReadOnlyLocator)  # type: ignore[assignment]


class _KernelCache(FunctionCache):
    """Numba's cache, which also watches the files that a kernel imports, and never fails a call."""

    _impl_class = _Storage

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = stamp = _source_digest(function.__module__)
        # Numba passes over a folder that it cannot write, even if an image was built with it warm.
        folder = InTreeCacheLocator(function, inspect.getfile(function)).get_cache_path()
        self._installed = IndexDataCacheFile(folder, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            if (found := super().load_overload(sig, target_context)) is not None:
                return found
        except Exception:  # a damaged pickle can raise almost anything
            self._forget()
        with suppress(Exception):
            data = self._installed.load(self._index_key(sig, target_context.codegen()))
            return data and self._impl.rebuild(target_context, data)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception:  # a full disk, or a damaged index that could not be replaced
            self._forget()

    def _forget(self) -> None:
        with suppress(OSError):
            self.flush()


@cache
def _source_digest(name: str) -> bytes:
    """Hash a module's source, and that of every module of its own package that it imports from."""
    source = inspect.getsource(sys.modules[name])
    digest, package = hashlib.sha256(source.encode()), name.partition(".")[0]
    for node in ast.parse(source).body:
        if isinstance(node, ast.ImportFrom) and str(node.module).partition(".")[0] == package:
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                digest.update(
                    _source_digest(submodule if submodule in sys.modules else node.module)
                )
    return digest.digest()
