"""Array types, the base of all immutable records, and the decorator for compiled kernels."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import BaseModel, ConfigDict, PlainValidator

from dejanav.core.compilation import jit

Floats = NDArray[np.floating[Any]]
Complex = NDArray[np.complex128]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Record(BaseModel):
    """An immutable, validated value that passes between plugins."""

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)


def shaped(dtype: DTypeLike, *shape: int | None) -> PlainValidator:
    """A field validator for an array's dtype and shape (None: any length). It never copies."""
    wanted = np.dtype(dtype)
    pattern = "×".join("N" if size is None else str(size) for size in shape)
    fixed = [(axis, size) for axis, size in enumerate(shape) if size is not None]

    def check(value: object) -> object:
        if not isinstance(value, np.ndarray):
            raise ValueError(f"expected a {pattern} {wanted} array, got {type(value).__name__}")
        fits = value.dtype == wanted and value.ndim == len(shape)
        for axis, size in fixed:
            fits = fits and value.shape[axis] == size
        if not fits:
            raise ValueError(
                f"expected a {pattern} {wanted} array, got {value.shape} {value.dtype}"
            )
        return value

    return PlainValidator(check)


def kernel(function: _Function) -> _Function:
    """Compile a numeric function with numba on first use, and cache the result on disk.

    Where no folder can be written, as in a read-only container, each process compiles it anew.
    """
    try:
        return cast(_Function, jit(function, nogil=True, cache=True))
    except RuntimeError:
        _warn_of_no_cache()
        return cast(_Function, jit(function, nogil=True))


def inlined(function: _Function) -> _Function:
    """A part of kernels, compiled into each that calls it. It must be in their file."""
    # numba takes the function for its compiled form, which then needs no interface to Python.
    compiled = jit(function, forceinline=True, no_cpython_wrapper=True)
    vars(function).update(compiled=compiled, _numba_type_=compiled._numba_type_)
    return function


@cache
def _warn_of_no_cache() -> None:
    logging.getLogger(__name__).warning(
        "compiled code cannot be cached, so every start is slow; "
        "set NUMBA_CACHE_DIR to a folder that can be written"
    )
