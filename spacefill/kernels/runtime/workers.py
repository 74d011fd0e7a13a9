"""Workers: serial functions that only compiled code calls.

`@njit` would optimise and emit each one together with copies of all that it calls, so a deep
chain of calls would be compiled many times over. Workers stop at LLVM's intermediate code and
are optimised inside the kernel that uses them, which shortens the first run's wait.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from numba import types
from numba.core import codegen, compiler
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import lower_builtin

F = TypeVar("F", bound=Callable[..., Any])


class _LinkOnlyLibrary(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@functools.cache
def _compiled(function: Callable[..., Any], args: tuple[Any, ...], inlined: bool) -> Any:
    flags = compiler.Flags()  # Reference counting is off, so workers cannot allocate.
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model, flags.forceinline = "numpy", inlined
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = _LinkOnlyLibrary(target.codegen(), function.__name__)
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


def worker(function: F) -> F:
    return define(function, lambda *args: function)


def inline(function: F) -> F:
    return define(function, lambda *args: function, inlined=True)
