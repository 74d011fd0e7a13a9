"""Workers: serial functions that only compiled code calls. They neither allocate nor raise."""

from collections.abc import Callable
from typing import Any, TypeVar

from .backend import define

F = TypeVar("F", bound=Callable[..., Any])


def worker(function: F) -> F:
    """Let compiled code call `function`."""
    return define(function, lambda *args: function)


def inline(function: F) -> F:
    """A worker that is always inlined."""
    return define(function, lambda *args: function, inlined=True)


def by_type(default: F) -> tuple[F, Callable[[type], Callable[[Any], Any]]]:
    """Make a worker that depends on the class of its first argument, a named tuple.

    Parameters
    ----------
    default : function
        What runs for a class with no replacement. Only the one that a call needs is compiled.

    Returns
    -------
    worker : function
        The name for compiled code to call.
    replacing : function
        `@replacing(kind)` registers the replacement for a class and its subclasses.
    """
    replacements: dict[type, Callable[..., Any]] = {}

    def choose(first: Any, *rest: Any) -> Callable[..., Any]:
        for kind in first.instance_class.__mro__:
            if kind in replacements:
                return replacements[kind]
        return default

    def replacing(kind: type) -> Callable[[Any], Any]:
        return lambda function: replacements.setdefault(kind, function)

    return define(default, choose), replacing
