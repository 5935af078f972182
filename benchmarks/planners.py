"""A* and Dijkstra against the published length of every MovingAI scenario.

python benchmarks/planners.py [PLANNER [EVERY]]

With EVERY, only one in that many scenarios is solved.
"""

import sys
import time

import numpy as np
from common import SHARED

import dejanav

if __name__ == "__main__":
    every = int(sys.argv[2]) if sys.argv[2:] else 1
    for planner in sys.argv[1:2] or ("astar", "dijkstra"):
        errors, began = [], time.process_time()
        for path in sorted((SHARED / "data/movingai").glob("*.map")):
            rows = path.read_text().splitlines()[4:]
            cost = np.where(np.array([list(row) for row in rows]) == ".", 1, np.inf).astype("f4")
            scenarios = np.loadtxt(f"{path}.scen", skiprows=1, usecols=(5, 4, 7, 6, 8))
            for *cells, length in scenarios[::every]:
                start, goal = np.reshape(cells, (2, 2)).astype(int)
                errors.append(abs(dejanav.plan(cost, start, [goal], planner).cost - length))
        each = (time.process_time() - began) / len(errors) * 1000
        print(
            f"{planner}: {len(errors)} scenarios, off by {max(errors):.4f} at most, {each:.1f} ms",
            flush=True,
        )
