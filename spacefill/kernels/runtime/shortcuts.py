"""Work that numba's front end repeats, or that workers never need."""

import contextlib
import gc
from collections.abc import Iterator
from typing import Any

from numba import types
from numba.core import compiler, typed_passes, untyped_passes

_CALL_TYPE = types.BaseFunction.get_call_type
_KNOWN: dict[Any, Any] = {}
# Workers have no closures, array expressions or `literal_unroll`, and ask numba to inline nothing.
_NEEDLESS = (
    untyped_passes.WithLifting, untyped_passes.InlineClosureLikes, untyped_passes.InlineInlinables,
    untyped_passes.LiteralUnroll, untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.InlineOverloads, typed_passes.NopythonRewrites,
)  # fmt: skip


class WorkerCompiler(compiler.Compiler):
    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [step for step in pipeline.passes if step[0] not in _NEEDLESS]
        pipeline.finalize()
        return [pipeline]


def _remembered_call_type(function: Any, context: Any, args: Any, kwargs: Any) -> Any:
    """numba tries dozens of templates afresh for every `+`. Code on arrays depends on flags."""
    if kwargs or any(isinstance(arg, types.Array) for arg in args):
        return _CALL_TYPE(function, context, args, kwargs)
    if (key := (function, context, tuple(args))) not in _KNOWN:
        _KNOWN[key] = _CALL_TYPE(function, context, args, kwargs)
    return _KNOWN[key]


@contextlib.contextmanager
def hurried() -> Iterator[None]:
    """For the time of a compilation, under numba's lock, so that no other code is affected."""
    collecting, usual = gc.isenabled(), types.BaseFunction.get_call_type
    gc.disable()  # The compiler makes many objects, and frees few.
    types.BaseFunction.get_call_type = _remembered_call_type
    try:
        yield
    finally:
        types.BaseFunction.get_call_type = usual
        _KNOWN.clear()
        if collecting:
            gc.enable()
