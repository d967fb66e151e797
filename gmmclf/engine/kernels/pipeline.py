"""Numba's compiler without the work that our kernels do not need, since a first fit waits for it.

Left alone, Numba optimises every helper and makes machine code of it, and then does both again in
each kernel that the helper is linked into.
"""

import gc
from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _KernelCode(JITCodeLibrary):
    def _optimize_functions(self, ll_module: Any) -> None:
        """Leave each function as it is. The passes over the whole module do the same work."""
        ll_module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Optimise once. Loops are not unrolled, as `Lanes` already fill the registers."""
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization, options.loop_unrolling = True, False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)


class _HelperCode(_KernelCode):
    def _optimize_final_module(self) -> None:
        """Keep a copy for the callers to link, and let this one give no machine code."""
        self._shared_module = self._final_module.clone()
        for module, linkage in (
            (self._shared_module, "linkonce_odr"),
            (self._final_module, "available_externally"),
        ):
            for function in module.functions:
                if not function.is_declaration:
                    function.linkage = linkage


class Pipeline(Compiler):
    """Compiles a function as a helper if Python has no way to call it."""

    def compile_extra(self, func: Any) -> Any:
        state = self.state
        kind = _HelperCode if state.flags.no_cpython_wrapper else _KernelCode
        state.library = kind(state.targetctx.codegen(), func.__qualname__)
        state.library.enable_object_caching()
        # The compiler makes many objects that last, so collections would be frequent and idle.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(func)
        finally:
            if was_collecting:
                gc.enable()
