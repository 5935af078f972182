"""Compiles kernels on spare cores, into numba's cache, before a first run gets to them.

A listing has one kernel a line: its module, its name and the types of its arguments. A line that is
out of date costs only time, as the run compiles whatever it does not find in the cache.
"""

import importlib
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dejanav.core.compilation import watching

#: Each takes about 300 MB, and with more the slowest kernel decides how long it takes.
MAX_COMPILERS = 4


@contextmanager
def precompiling(listing: Path) -> Iterator[None]:
    """Once this process has to compile a kernel, have others share the listed ones."""
    count, compilers = min(_cores() - 1, MAX_COMPILERS), list[subprocess.Popen[bytes]]()

    def start() -> None:
        for share in range(len(compilers), count):
            command = [sys.executable, "-m", __name__, str(listing), str(share), str(count)]
            with suppress(OSError):
                compilers.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))

    try:
        with watching(start):
            yield
    except BaseException:
        for compiler in compilers:
            compiler.terminate()
        raise
    finally:
        for compiler in compilers:
            compiler.wait()


def compile_listed(lines: list[str]) -> None:
    """Compile into the cache, or load from it, the kernels of some lines of a listing."""
    for line in lines:
        module, name, arguments = line.split(maxsplit=2)
        with suppress(Exception):  # The kernel has changed, or another numba types it otherwise.
            kernel = getattr(importlib.import_module(module), name)
            from numba.core.sigutils import normalize_signature

            if kernel.stats.cache_path:
                kernel.compile(normalize_signature(arguments)[0])


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


if __name__ == "__main__":
    path, first, stride = sys.argv[1:]
    compile_listed(Path(path).read_text("utf-8").splitlines()[int(first) :: int(stride)])
