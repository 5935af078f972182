"""Lists the kernels that the demo compiles, for spare cores to share its first run.

python benchmarks/demo_kernels.py

Those of the first visit are listed backward, so that the other processes work toward the demo's.
A kernel with several signatures is left out: two processes may give them one file in the cache.
"""

import os
import tempfile
from collections import Counter
from pathlib import Path


def compiled_by_the_demo(out):
    """The kernels and their arguments' types: of the first visit, and of the rest."""
    from dejanav.experiments.demo import run_demo  # isort: skip
    from numba.core import event

    first_visit = []
    with event.install_recorder("numba:compile") as recorder:

        def progress(done, _):
            if done == 1:
                first_visit.extend(recorder.buffer)

        run_demo(out, progress)
    for events in (first_visit, recorder.buffer[len(first_visit) :]):
        started = [each.data for _, each in events if each.is_start]
        yield [(d["dispatcher"], d["args"]) for d in started if d["dispatcher"].stats.cache_path]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NUMBA_CACHE_DIR"] = folder
        first, later = compiled_by_the_demo(Path(folder) / "demo")
    from dejanav.experiments.demo import KERNELS

    counts = Counter(kernel for kernel, _ in first + later)
    lines = [
        f"{kernel.__module__} {kernel.__name__} {tuple(arguments)!r}\n"
        for kernel, arguments in first[::-1] + later
        if counts[kernel] == 1
    ]
    KERNELS.write_text("".join(lines))
    print(f"{len(lines)} kernels are listed in {KERNELS}")
