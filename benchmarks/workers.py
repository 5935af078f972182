"""How much faster two workers are than one, start-up and report included. It needs idle cores.

python benchmarks/workers.py [OUT]
"""

import subprocess
import sys
import time

from common import SHARED, scratch

if __name__ == "__main__":
    with scratch() as out:
        seconds, episodes = [], SHARED / "episodes/objectnav.jsonl"
        for workers in (1, 2):
            options = [f"--episodes={episodes}", f"--out={out}/{workers}", f"--workers={workers}"]
            began = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "dejanav", "run", "default", "--no-memory", *options],
                check=True,
            )
            seconds.append(time.perf_counter() - began)
    print(f"{seconds[0]:.0f} s and {seconds[1]:.0f} s: {seconds[0] / seconds[1]:.2f} times as fast")
