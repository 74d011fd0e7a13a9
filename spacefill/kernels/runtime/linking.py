"""What LLVM does with a kernel: optimise all of it once, and launch its loops through the pool.

numba optimises and emits every function together with copies of all that it calls, and a `prange`
loop's body twice more. Here the pieces stop at LLVM's intermediate code until the kernel is whole.
"""

import copy
import functools
from typing import Any

from llvmlite import binding
from numba.core import codegen, compiler
from numba.core.registry import cpu_target

from .threads import LAUNCHER


class _Piece(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """This piece and all that it calls, each linked in once."""
        module, waiting, seen = self._final_module.clone(), [self], {self}
        while waiting:
            for library in waiting.pop()._linking_libraries:
                if library in seen:
                    continue
                seen.add(library)
                if isinstance(library, _Piece):
                    waiting.append(library)
                    module.link_in(library._final_module, preserve=True)
                else:
                    module.link_in(library._get_module_for_linking(), preserve=True)
        for function in module.functions:
            if not function.is_declaration and function.linkage == binding.Linkage.external:
                function.linkage = "linkonce_odr"
        return module


class _Whole(codegen.JITCodeLibrary):
    _optimize_functions = _Piece._optimize_functions

    def _optimize_final_module(self) -> None:
        module = self._final_module
        for function in module.functions:
            if function.name == "numba_parallel_for":
                function.name = "spacefill_launch"
        module.link_in(binding.parse_assembly(LAUNCHER))
        for function in module.functions:
            # LLVM may change such a function's arguments, so no other code must find it by name.
            if function.linkage == binding.Linkage.linkonce_odr:
                function.linkage = "private"
        # The arithmetic is blocked by hand, so unrolling would only make more code.
        tuning = binding.create_pipeline_tuning_options(2)
        tuning.loop_unrolling = tuning.loop_interleaving = False
        builder = binding.create_pass_builder(self._codegen._tm, tuning)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(module, builder)


@functools.cache
def piecewise_codegen() -> Any:
    """numba's code generator, with libraries that are only ever linked into others."""
    pieces = copy.copy(cpu_target.target_context.codegen())
    pieces._library_class = _Piece
    return pieces


class KernelCompiler(compiler.Compiler):
    def define_pipelines(self) -> Any:
        state = self.state
        state.library = _Whole(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        usual = state.targetctx

        def executable(library: Any, *rest: Any) -> Any:
            return usual.get_executable(library, *rest) if library is state.library else object()

        state.targetctx = usual.subtarget(
            _internal_codegen=piecewise_codegen(), get_executable=executable
        )
        return super().define_pipelines()
