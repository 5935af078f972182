"""The time of whole commands: the first demo, which compiles, a second, and the quick ones.

python benchmarks/startup.py [OUT]

The first demo compiles on all cores, so the demos are timed by the clock too, which needs an idle
machine. The quick commands take the least CPU time of three runs.
Plugins of other packages slow the first two down.
"""

import os
import subprocess
import sys
import time

from common import scratch

QUICK = ("plugins", "schema", "--help", "memory list one/memory", "memory where one/memory oven")


def cpu_seconds(command, folder):
    """Of one command, with a cache of kernels in `folder`."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder.resolve() / "kernels")}
    before = os.times()
    arguments = [sys.executable, "-m", "dejanav", *command.split()]
    subprocess.run(arguments, cwd=folder, env=environment, capture_output=True, check=True)
    after = os.times()
    return (
        after.children_user + after.children_system - before.children_user - before.children_system
    )


if __name__ == "__main__":
    with scratch() as out:
        times = []
        for name in ("one", "two"):
            began = time.monotonic()
            times.append((cpu_seconds(f"demo --out {name}", out), time.monotonic() - began))
        for name, first, second in zip(("CPU", "clock"), *times, strict=True):
            print(f"demo, {name}: {first:.1f} s, then {second:.1f} s; {first / second:.1f}×")
        for command in QUICK:
            print(f"{command}: {min(cpu_seconds(command, out) for _ in range(3)):.2f} s")
