"""Memory for the layers of large maps, which goes back to the system when it is not needed."""

import ctypes
import mmap
import platform
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

#: A layer of this many bytes gets pages of its own. Those that are never written take no memory.
OWN_PAGES = 2**24
#: A map of this many cells, 145 m square, is worth the time that it takes to save memory.
LARGE_MAP = 2**23


def zeros(rows: int, columns: int, dtype: DTypeLike) -> NDArray[Any]:
    """A blank layer."""
    if (size := rows * columns * np.dtype(dtype).itemsize) < OWN_PAGES:
        return np.zeros((rows, columns), dtype)
    if size >= LARGE_MAP:
        release_free_memory()
    return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), dtype).reshape(rows, columns)


def release_free_memory() -> None:
    """glibc keeps the large arrays of plans and checkpoints after they are freed, unless told."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
