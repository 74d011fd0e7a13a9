"""What LLVM does with a kernel: optimise all of it once, and launch its loops through the pool.

numba optimises and emits every function together with copies of all that it calls, and a `prange`
loop's body twice more. Here the pieces stop at LLVM's intermediate code until the kernel is whole.
"""

import copy
import functools
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, codegen, compiler
from numba.core.registry import cpu_target
from numba.extending import intrinsic

# Stands between a kernel's `prange` and numba's pool. A loop that gets one thread is a plain call,
# which is safe after a fork and beside other launches, and needs no second compilation.
LAUNCHER = """
@spacefill_pool = external global [3 x i64]
declare void @numba_parallel_for(ptr, ptr, ptr, ptr, ptr, i64, i64, i64)
declare i64 @llvm.smin.i64(i64, i64)
declare i64 @get_num_threads()
define linkonce_odr i64 @spacefill_threads() {
  %wanted = call i64 @get_num_threads()
  %most = load volatile i64, ptr @spacefill_pool
  %threads = call i64 @llvm.smin.i64(i64 %wanted, i64 %most)
  ret i64 %threads
}
define linkonce_odr void @spacefill_launch(
    ptr %body, ptr %args, ptr %sizes, ptr %steps, ptr %data, i64 %axes, i64 %arrays, i64 %wanted
) {
  %running = getelementptr i64, ptr @spacefill_pool, i64 2
  %limit = getelementptr i64, ptr @spacefill_pool, i64 1
  %threads = call i64 @spacefill_threads()
  %several = icmp sgt i64 %threads, 1
  br i1 %several, label %enter, label %alone
enter:
  %others = atomicrmw add ptr %running, i64 1 acquire
  %loops = load i64, ptr %limit
  %free = icmp slt i64 %others, %loops
  br i1 %free, label %pool, label %leave
pool:
  call void @numba_parallel_for(
      ptr %body, ptr %args, ptr %sizes, ptr %steps, ptr %data, i64 %axes, i64 %arrays, i64 %threads
  )
  br label %leave
leave:
  %left = atomicrmw sub ptr %running, i64 1 release
  br i1 %free, label %done, label %alone
alone:
  call void %body(ptr %args, ptr %sizes, ptr %steps, ptr %data)
  br label %done
done:
  ret void
}
"""


@intrinsic
def pool_threads(typing: Any) -> Any:
    """The threads that a loop launched from this thread would get."""

    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        declared = ir.FunctionType(ir.IntType(64), [])
        function = cgutils.get_or_insert_function(builder.module, declared, "spacefill_threads")
        return builder.call(function, [])

    return types.int64(), call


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
