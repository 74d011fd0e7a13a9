"""Turn what users pass into what kernels take, or say which argument is wrong and why.

A message that suggests an argument puts it in backticks, as `skip` or `header=False`. The command
line shows those as its own options.
"""

import importlib
import math
import numbers
import sys
import traceback
import warnings
from collections.abc import Collection
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .machine import address_space_left, memory_limit

T = TypeVar("T")
_FLOAT32 = np.dtype(np.float32)


def whole(name: str, value: Any, least: int = 1, most: int = 2**53) -> int:
    """`value` as an int from `least` to `most`. A bool is refused."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ValueError(f"{name} must be a whole number, got {value!r}")
    number = int(value)
    if number < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    if number > most:
        raise ValueError(f"{name} must be at most {most:,}, got {number:,}")
    return number


def real(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> float:
    """`value` as a finite float from `least` to `most`. A bool is refused."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, got {value!r}")
    number = float(value)
    if number < least:
        raise ValueError(f"{name} must be at least {least:g}, got {value}")
    if number > most:
        raise ValueError(f"{name} must be at most {most:g}, got {value}")
    return number


def choice(name: str, value: T, options: Collection[T]) -> T:
    if value not in list(options):
        raise ValueError(f"{name} must be one of {', '.join(map(str, options))}; got {value!r}")
    return value


def widths(layers: Any) -> tuple[int, ...]:
    """`layers` as a tuple of two or more positive widths."""
    if isinstance(layers, str | bytes) or not np.iterable(layers):
        raise ValueError(f"layers must be a sequence of widths, such as (1, 10, 2); got {layers!r}")
    result = tuple(whole("each width in layers", width, 1, 2**31) for width in layers)
    if len(result) < 2:
        raise ValueError(f"layers needs an input and an output width at least, got {result}")
    return result


def real_array(name: str, value: ArrayLike) -> NDArray[Any]:
    """`value` as a non-empty array of real numbers, in its own dtype and not copied."""
    if (
        type(value) is not np.ndarray
        and isinstance(value, np.ma.MaskedArray)
        and np.ma.is_masked(value)
    ):
        raise ValueError(f"{name} has masked entries; fill or drop them first")
    try:
        array = np.asarray(value)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold real numbers, got dtype {array.dtype}")
    if array.size == 0:
        raise ValueError(f"{name} is empty (shape {array.shape})")
    return array


def as_float32(name: str, array: NDArray[Any]) -> NDArray[np.float32]:
    """`array` in C order, copied only if it must be. NaN passes, but overflow is refused."""
    flags = array.flags
    if array.dtype == _FLOAT32 and flags.c_contiguous and flags.aligned:
        return array
    try:
        with np.errstate(over="raise"):
            return array.astype(np.float32, order="C")
    except FloatingPointError:
        raise ValueError(f"{name} has values too large for float32 (over 3.4e38)") from None


def finite_array(name: str, value: ArrayLike, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """`value` as a C-ordered array of finite numbers, copied only if it must be."""
    given = real_array(name, value)
    with np.errstate(over="ignore"):
        array = np.require(given, dtype, ["C", "A", "E"])
    finite = np.isfinite(array)
    if not finite.all():
        index = np.unravel_index(finite.argmin(), array.shape)
        fault = f"too large for {array.dtype}" if np.isfinite(given[index]) else "not finite"
        raise ValueError(f"{name}{[int(i) for i in index]} is {given[index]}, which is {fault}")
    return array


def finite_rows(
    name: str, value: ArrayLike, width: int | None = None, dtype: DTypeLike = np.float32
) -> NDArray[Any]:
    """`value` as finite rows. A flat array is one column, unless `width` says otherwise."""
    array = finite_array(name, value, dtype)
    rows = array[:, None] if array.ndim == 1 and width in (None, 1) else array
    if rows.ndim != 2 or width not in (None, rows.shape[1]):
        raise ValueError(f"{name} must have shape (rows, {width or 'columns'}), got {array.shape}")
    return rows


class TooLarge(ValueError, MemoryError):
    """A job that cannot fit in memory, refused before it starts."""


def fits_in_memory(what: str, size: float) -> None:
    """Raise `TooLarge` if `size` bytes are more than this process may have."""
    limit = min(memory_limit(), address_space_left())
    if size > limit:
        raise TooLarge(
            f"{what} needs about {size / 2**30:,.1f} GiB of memory, "
            f"and the limit here is {limit / 2**30:,.1f} GiB"
        )


class Notice(UserWarning):
    """Something that the user should know, such as rows left out. The job goes on."""


def notice(message: str) -> None:
    """Warn at the user's own line. The command line prints just the message."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    packages = (frame.f_globals.get("__name__", "").partition(".")[0] for frame in frames)
    outside = (depth for depth, package in enumerate(packages, 1) if package != "spacefill")
    warnings.warn(message, Notice, stacklevel=next(outside, 1))


def extra(module: str, name: str) -> ModuleType:
    """Import an optional dependency, or say how to install the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"this needs {package}: run `pip install {package}`, "
            f"or `pip install '.[{name}]'` in the spacefill checkout"
        ) from error
