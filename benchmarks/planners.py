"""A* and Dijkstra against the published length of every MovingAI scenario.

python benchmarks/planners.py [PLANNER [EVERY]]

With EVERY, only one in that many scenarios is solved.
"""

import sys
import time

from common import movingai

import dejanav

if __name__ == "__main__":
    every = int(sys.argv[2]) if sys.argv[2:] else 1
    for planner in sys.argv[1:2] or ("astar", "dijkstra"):
        errors, began = [], time.process_time()
        for _, cost, scenarios in movingai(every):
            for start, goal, length in scenarios:
                errors.append(abs(dejanav.plan(cost, start, [goal], planner).cost - length))
        each = (time.process_time() - began) / len(errors) * 1000
        print(
            f"{planner}: {len(errors)} scenarios, off by {max(errors):.4f} at most, {each:.1f} ms",
            flush=True,
        )
