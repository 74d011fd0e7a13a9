"""Workers that are typed once in a process, and optimised only inside the kernels that use them."""

import copy
import functools
from collections.abc import Callable
from typing import Any, TypeVar

from numba import types
from numba.core import compiler
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import lower_builtin

from .linking import piecewise_codegen

F = TypeVar("F", bound=Callable[..., Any])


@functools.cache
def _typing_context() -> Any:
    """The workers' own, which remembers calls: numba tries dozens of templates for every `+`."""
    resolve = cpu_target.typing_context.resolve_function_type
    remembered = functools.cache(lambda function, args: resolve(function, args, {}))

    def resolve_once(function: Any, args: Any, kwargs: Any) -> Any:
        # Code on arrays depends on whether references are counted, so numba must choose it anew.
        if kwargs or any(isinstance(arg, types.Array) for arg in args):
            return resolve(function, args, kwargs)
        return remembered(function, tuple(args))

    context = copy.copy(cpu_target.typing_context)
    context.resolve_function_type = resolve_once
    return context


@functools.cache
def _compiled(function: Callable[..., Any], args: tuple[Any, ...], inlined: bool) -> Any:
    flags = compiler.Flags()  # Reference counting is off, so workers cannot allocate.
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model, flags.forceinline = "numpy", inlined
    typing, target = _typing_context(), cpu_target.target_context
    library = piecewise_codegen().create_library(function.__name__)
    return compiler.compile_extra(typing, target, function, args, None, flags, {}, library)


def define(name: F, choose: Callable[..., Callable[..., Any]], *, inlined: bool = False) -> F:
    """Make calls to `name` run the function that `choose` picks from the argument types."""

    class Template(templates.AbstractTemplate):
        key = name

        def generic(self, args: Any, kwargs: Any) -> Any:
            args = tuple(types.unliteral(arg) for arg in args)
            return _compiled(choose(*args), args, inlined).signature

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        compiled = _compiled(choose(*signature.args), signature.args, inlined)
        context.add_linking_libs([compiled.library])
        # Workers cannot raise, so there is no status to check.
        return context.call_internal_no_propagate(builder, compiled.fndesc, signature, values)[1]

    templates.infer_global(name, types.Function(Template))
    lower_builtin(name, types.VarArg(types.Any))(call)
    return name
