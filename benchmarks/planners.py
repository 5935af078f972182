"""A* and Dijkstra against the published length of every MovingAI scenario.

python benchmarks/planners.py
"""

import time

import numpy as np
from common import SHARED

import dejanav

if __name__ == "__main__":
    for planner in ("astar", "dijkstra"):
        errors, began = [], time.process_time()
        for path in sorted((SHARED / "data/movingai").glob("*.map")):
            rows = path.read_text().splitlines()[4:]
            cost = np.where(np.array([list(row) for row in rows]) == ".", 1, np.inf).astype("f4")
            for *cells, length in np.loadtxt(f"{path}.scen", skiprows=1, usecols=(5, 4, 7, 6, 8)):
                start, goal = np.reshape(cells, (2, 2)).astype(int)
                errors.append(abs(dejanav.plan(cost, start, [goal], planner).cost - length))
        each = (time.process_time() - began) / len(errors) * 1000
        print(
            f"{planner}: {len(errors)} scenarios, off by {max(errors):.4f} at most, {each:.1f} ms",
            flush=True,
        )
