"""Numba's compiler without the work that our kernels do not need, since a first fit waits for it.

Left alone, Numba optimises every helper and makes machine code of it, and then does both again in
each kernel that the helper is linked into.
"""

import gc
from copy import copy
from typing import Any

import llvmlite.binding as llvm
from numba.core import typed_passes as typed
from numba.core import untyped_passes as untyped
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.lowering import Lower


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


class _Lower(Lower):
    """Borrows arguments from the caller, where Numba would keep counted copies in memory.

    It would also copy a whole tuple of arrays from there, to read one of them.
    """

    def init(self) -> None:
        super().init()
        self._borrowed: dict[str, Any] = {}

    def storevar(self, value: Any, name: str, argidx: int | None = None) -> None:
        if argidx is not None and len(self.func_ir._definitions[name]) == 1:
            self._borrowed[name] = value
            self.decref(self.typeof(name), value)
        else:
            super().storevar(value, name, argidx)

    def loadvar(self, name: str) -> Any:
        return self._borrowed[name] if name in self._borrowed else super().loadvar(name)

    def delvar(self, name: str) -> None:
        if self.context.enable_nrt and name not in self._borrowed:
            super().delvar(name)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed.NativeLowering):
    _name = "gmmclf_lowering"
    lowering_class = _Lower


def _remembering(typing: Any) -> Any:
    """Copy a typing context so that it resolves a call once, and not in each round of inference."""
    own, resolved = copy(typing), {}

    def resolve(function: Any, given: Any, named: Any) -> Any:
        key = function, *given, *dict(named).items()
        if key not in resolved:
            resolved[key] = typing.resolve_function_type(function, given, named)
        return resolved[key]

    own.resolve_function_type = resolve
    return own


class Pipeline(CompilerBase):
    """Compiles a function as a helper if Python has no way to call it."""

    def define_pipelines(self) -> list[PassManager]:
        """Leave out the passes for closures, `with`, `raise` and literals, which no kernel has."""
        steps = PassManager("kernel")
        for step in (
            untyped.TranslateByteCode,
            untyped.FixupArgs,
            untyped.IRProcessing,
            untyped.ReconstructSSA,
            typed.NopythonTypeInference,
            typed.PreLowerStripPhis,
            typed.IRLegalization,
            typed.AnnotateTypes,
            _Lowering,
            typed.NoPythonBackend,
        ):
            steps.add_pass(step)
        steps.finalize()
        return [steps]

    def compile_extra(self, func: Any) -> Any:
        state = self.state
        kind = _HelperCode if state.flags.no_cpython_wrapper else _KernelCode
        state.library = kind(state.targetctx.codegen(), func.__qualname__)
        state.library.enable_object_caching()
        state.typingctx = _remembering(state.typingctx)
        # The compiler makes many objects that last, so collections would be frequent and idle.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(func)
        finally:
            if was_collecting:
                gc.enable()
