"""Compiling through numba's public decorators alone, for the versions that are not yet tested.

Nothing here can guard a launch from inside compiled code. So Python decides before each call
whether threads are safe, and compiled callers always get the serial twin.
"""

import contextlib
import functools
import pickle
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from llvmlite import binding, ir
from numba import config, types
from numba.extending import intrinsic, overload

from .ahead import wait_for
from .base import OPTIONS, BaseKernel, prange_only, renamed
from .folders import entry_name, files_in, log, writable_folder
from .threads import POOL, POOL_SYMBOL

F = TypeVar("F", bound=Callable[..., Any])
_WORKQUEUE = threading.Lock()  # That threading layer aborts if two loops launch at once.


@intrinsic
def pool_threads(typing: Any) -> Any:
    """The most threads that a loop may have. A team with more members than threads still works."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pool = builder.module.globals.get(POOL_SYMBOL)
        return builder.load(pool or ir.GlobalVariable(builder.module, ir.IntType(64), POOL_SYMBOL))

    return types.int64(), codegen


def define(name: F, choose: Callable[..., Callable[..., Any]], *, inlined: bool = False) -> F:
    """Make calls to `name` run the function that `choose` picks from the argument types."""
    options = {"error_model": "numpy", "forceinline": inlined}
    overload(name, jit_options=options, strict=False)(choose)
    return name


class Kernel(BaseKernel):
    """Stands before a dispatcher for each signature."""

    def __init__(self, function: Callable[..., Any], *, parallel: bool) -> None:
        super().__init__(function, parallel=parallel)
        functools.update_wrapper(self, function)
        self._dispatchers: dict[Any, Any] = {}
        # Finding arguments' numba types is slow, so their Python classes give a first guess.
        self._by_classes: dict[Any, Any] = {}
        overload(self, jit_options={"forceinline": True}, strict=False)(self._for_compiled_caller)

    def converts(self, actual: Any, declared: Any) -> bool:
        if isinstance(declared, types.Array):
            return actual in (declared, declared.copy(readonly=False))
        return isinstance(actual, types.Integer | types.Float | types.Boolean)

    def _entry_name(self, signature: Any) -> str:
        name = config.CPU_NAME or binding.get_host_cpu_features().flatten()
        return entry_name(self.py_func.__qualname__, signature, (name, config.CPU_FEATURES))

    def is_cached(self, signature: Any) -> bool:
        folder = writable_folder()
        return bool(folder and files_in(folder, f"*{self._entry_name(signature)}*.nbc"))

    def compile(self, signature: Any) -> Any:
        if signature not in self._dispatchers:
            wait_for(self, signature)
            POOL.refresh()
            self._dispatchers[signature] = self._load_or_compile(signature)
        return self._dispatchers[signature]

    def _load_or_compile(self, signature: Any) -> Any:
        def jit(cache: bool) -> Any:
            parallel = prange_only() if self.parallel else False
            return numba.njit(signature, cache=cache, parallel=parallel, **OPTIONS)(function)

        # numba's cache notices edits to the function's own file alone, so the name has the rest.
        name = self._entry_name(signature)
        function, folder = renamed(self.py_func, name), writable_folder()
        if folder is None:
            return jit(cache=False)
        if not self.is_cached(signature):
            log.info("compiling %s", self.__name__)
        try:
            # It stores the code beside that file, which must not be inside the package.
            source = folder / "plain"
            source.open("a").close()
            function.__code__ = function.__code__.replace(co_filename=str(source))
            return jit(cache=True)
        except (OSError, EOFError, pickle.UnpicklingError):  # A full disk, or a damaged entry.
            for path in files_in(folder, f"*{name}*"):
                with contextlib.suppress(OSError):
                    path.unlink()
            return jit(cache=False)

    def _for_compiled_caller(self, *args: Any, **kwargs: Any) -> Callable[..., Any]:
        signature = self.checked_signature(self.in_order(args, kwargs))
        scope = {"dispatcher": self.serial.compile(signature)}
        # numba matches keywords only to parameters that are spelt out.
        names = ", ".join(self._annotations)
        exec(f"def {self.__name__}({names}): return dispatcher({names})", scope)
        return scope[self.__name__]

    def _run(self, values: tuple[Any, ...]) -> Any:
        classes = tuple(map(type, values))
        if classes in self._by_classes:
            with contextlib.suppress(TypeError):
                return self._by_classes[classes](*values)
        signature = self.checked_signature(map(numba.typeof, values))
        dispatcher = self._by_classes[classes] = self.compile(signature)
        return dispatcher(*values)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        values = self.in_order(args, kwargs) if kwargs else args
        if time.monotonic() > POOL.next_refresh:
            POOL.refresh()
        if not self.parallel or POOL.cores == 1:
            return self.serial._run(values)
        with contextlib.ExitStack() as undo:
            if numba.threading_layer() == "workqueue":
                if not _WORKQUEUE.acquire(blocking=False):
                    return self.serial._run(values)
                undo.callback(_WORKQUEUE.release)
            wanted = numba.get_num_threads()
            undo.callback(numba.set_num_threads, wanted)
            numba.set_num_threads(min(wanted, POOL.threads))
            return self._run(values)
