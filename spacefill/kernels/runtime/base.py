"""What both ways of compiling share: a kernel's options, its signature and its serial twin."""

import functools
import importlib
import inspect
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any, get_type_hints

from numba import types

# No fastmath: NaN must survive, and results must not depend on what LLVM chooses to fuse.
OPTIONS = {"error_model": "numpy", "nogil": True}
_IMPLICIT_LOOPS = "comprehension", "reduction", "inplace_binop", "setitem", "numpy", "stencil"
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}


def prange_only() -> dict[str, bool]:
    """A value for numba's `parallel` option. It is new each time, because numba empties it."""
    return dict.fromkeys((*_IMPLICIT_LOOPS, "fusion"), False)


def renamed(function: Any, name: str) -> Any:
    """A copy of `function`, under the name that compiled code and the cache will know it by."""
    copy = FunctionType(function.__code__, function.__globals__)
    functools.update_wrapper(copy, function)
    copy.__qualname__ = name
    return copy


def _is_named_tuple(annotation: Any) -> bool:
    return hasattr(annotation, "_fields")


def _numba_type(annotation: Any) -> Any:
    """The type that an annotation fixes, or None if it is left to the caller's value."""
    if _is_named_tuple(annotation):
        fields = get_type_hints(annotation, include_extras=True).values()
        return types.BaseTuple.from_types([_numba_type(field) for field in fields], annotation)
    if hasattr(annotation, "__metadata__"):
        return annotation.__metadata__[0]
    return _SCALARS.get(annotation)


def _find(module: str, name: str, serial: bool) -> "BaseKernel":
    found = getattr(importlib.import_module(module), name)
    return found.serial if serial else found


class BaseKernel:
    """A function that is compiled for the signature in its annotations, and pickles by name."""

    __name__: str

    def __init__(self, function: Callable[..., Any], *, parallel: bool) -> None:
        self.py_func, self.parallel = function, parallel
        self._python_signature = inspect.signature(function)
        parameters = self._python_signature.parameters.values()
        self._annotations = {parameter.name: parameter.annotation for parameter in parameters}

    def converts(self, actual: Any, declared: Any) -> bool:
        """Whether numba can pass a value of one type as the other."""
        raise NotImplementedError

    def signature_for(self, *open_types: type) -> tuple[Any, ...]:
        """The signature with these named tuples for the arguments that have no fixed type."""
        given = map(_numba_type, open_types)
        return tuple(_numba_type(kind) or next(given) for kind in self._annotations.values())

    def checked_signature(self, given: Iterable[Any]) -> tuple[Any, ...]:
        """The signature that serves arguments of these types, or a TypeError that names one."""
        signature = []
        for (name, annotation), actual in zip(self._annotations.items(), given, strict=True):
            # numba converts nothing inside a named tuple.
            declared = None if _is_named_tuple(annotation) else _numba_type(annotation)
            if declared and not self.converts(actual, declared):
                raise TypeError(f"{self.__name__}: {name} must be {declared}, got {actual}")
            signature.append(declared or actual)
        return tuple(signature)

    def in_order(self, args: Any, kwargs: Any) -> tuple[Any, ...]:
        """A call's arguments, all by position."""
        return self._python_signature.bind(*args, **kwargs).args

    @functools.cached_property
    def serial(self) -> Any:
        """The same source, compiled with `prange` as a plain loop."""
        if not self.parallel:
            return self
        twin = renamed(self.py_func, f"{self.py_func.__qualname__}_serial")
        return type(self)(twin, parallel=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return _find, (self.__module__, self.__name__, not self.parallel)
