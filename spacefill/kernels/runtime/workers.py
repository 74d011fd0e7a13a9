"""Workers: serial functions that only compiled code calls.

Each is typed once in a process, and optimised only inside the kernels that use it.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from numba import types
from numba.core import compiler
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import lower_builtin

from .linking import piecewise_codegen
from .shortcuts import WorkerCompiler

F = TypeVar("F", bound=Callable[..., Any])


@functools.cache
def _compiled(function: Callable[..., Any], args: tuple[Any, ...], inlined: bool) -> Any:
    flags = compiler.Flags()  # Reference counting is off, so workers cannot allocate.
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model, flags.forceinline = "numpy", inlined
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = piecewise_codegen().create_library(function.__name__)
    return compiler.compile_extra(
        typing, target, function, args, None, flags, {}, library, WorkerCompiler
    )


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


def worker(function: F) -> F:
    return define(function, lambda *args: function)


def inline(function: F) -> F:
    return define(function, lambda *args: function, inlined=True)


def by_type(default: F) -> tuple[F, Callable[[type], Callable[[Any], Any]]]:
    """A worker that the class of its first argument, a named tuple, may replace, and the decorator
    that registers a replacement. Only the one that a call needs is compiled."""
    replacements: dict[type, Callable[..., Any]] = {}

    def choose(first: Any, *rest: Any) -> Callable[..., Any]:
        kinds = (kind for kind in first.instance_class.__mro__ if kind in replacements)
        return replacements.get(next(kinds, object), default)

    define(default, choose)
    return default, lambda kind: lambda function: replacements.setdefault(kind, function)
