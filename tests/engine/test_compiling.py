"""The cache of machine code, with a tiny kernel that is imported afresh as a new process would."""

import gc
import importlib
import sys
import weakref

import numba
import numpy as np
import pytest

from gmmclf.engine.kernels import arrays, compiling

FILES = {
    "__init__": "",
    "constants": "FACTOR = 2\n",
    "helpers": (
        "from gmmclf.engine.kernels.compiling import helper\n"
        "from tiny.constants import FACTOR\n"
        "scale = helper(lambda x: FACTOR * x)\n"
    ),
    "kernel": (
        "from gmmclf.engine.kernels.compiling import compiled\n"
        "from tiny import helpers\n"
        "@compiled\n"
        "def scaled(x):\n"
        "    return helpers.scale(x)\n"
    ),
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    (tmp_path / "tiny").mkdir()
    for name, text in FILES.items():
        (tmp_path / "tiny" / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    return tmp_path / "tiny"


def run():
    """The kernel's answer for 10, and whether its code came from the cache."""
    compiling._source_digest.cache_clear()
    try:
        kernel = importlib.import_module("tiny.kernel").scaled
        return kernel(10), bool(kernel.stats.cache_hits)
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "tiny"]:
            del sys.modules[name]


def test_code_is_reused_until_a_file_that_it_depends_on_changes(package):
    assert [run(), run()] == [(20, False), (20, True)]
    (package / "constants.py").write_text("FACTOR = 3\n")
    assert [run(), run()] == [(30, False), (30, True)]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_cache_is_replaced(package, suffix, kept):
    run()
    [path] = package.glob(f"__pycache__/*.{suffix}")
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    assert [run(), run()] == [(20, False), (20, True)]


def test_it_runs_with_nowhere_to_write(package, monkeypatch):
    # A file in place of each folder stops even a user whom permissions do not.
    (package / "__pycache__").touch()
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(package / "__pycache__"))
    assert [run(), run()] == [(20, False), (20, False)]


def test_a_failed_write_does_not_bring_old_code_back(package):
    run()
    (package / "constants.py").write_text("FACTOR = 3\n")

    def disk_is_full(*_):
        raise OSError(28, "No space left on device")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("numba.core.caching.IndexDataCacheFile._save_data", disk_is_full)
        assert run() == (30, False)
    assert run() == (30, False)


@pytest.mark.parametrize("read_only", ["InTreeCacheLocator", "_CacheLocator"])
def test_a_warm_cache_is_used_where_it_cannot_be_written(package, monkeypatch, read_only):
    def refuse(_):
        raise PermissionError

    run()
    monkeypatch.setenv("XDG_CACHE_HOME", str(package.parent / "home"))
    monkeypatch.setattr(f"numba.core.caching.{read_only}.ensure_cache_path", refuse)
    assert run() == (20, True)


def test_compiling_leaves_the_collector_as_it_was(package):
    run()
    assert gc.isenabled()
    (package / "constants.py").write_text("FACTOR = 3\n")
    gc.disable()
    try:
        assert run() == (30, False)
        assert not gc.isenabled()
    finally:
        gc.enable()


def test_arrays_are_zeros_that_start_on_a_cache_line():
    made = compiling.compiled(lambda n: (arrays.zeros((n, 3, 2)), arrays.positions((n,))))
    for n in range(1, 9):
        for array in (*made(n), arrays.aligned_zeros(n, 5)):
            assert array.flags.c_contiguous
            assert (len(array), array.ctypes.data % 64, array.any()) == (n, 0, False)
            array[:] = 1  # so that memory which is used again would show


def test_a_kernel_neither_keeps_nor_frees_the_arrays_that_it_borrows():
    @compiling.compiled
    def later_part(kept, swapped, times):
        for _ in range(times):
            swapped = swapped[1:]
        return kept[1:], swapped

    given = [np.arange(4.0), np.arange(5.0)]
    later_part(*given, 0)
    gc.collect()  # the compiler's frames may still hold them
    references, parts = list(map(weakref.ref, given)), later_part(*given, 2)
    del given
    assert all(it() is not None for it in references)
    assert [it.tolist() for it in parts] == [[1, 2, 3], [2, 3, 4]]
    del parts
    assert all(it() is None for it in references)
