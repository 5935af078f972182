"""Hours of errands among people on the Willow Garage map, by a realistic 7 Hz laser robot.

    python benchmarks/endurance.py OUT [HOURS]

Each goal is a random point 5 to 25 m away. A step's time is CPU time, checkpoints included. Memory
is the resident set with the simulator's, read each simulated second; and at the hour's end, less
what is free. Wall thickness is the number of static obstacle cells for each one that borders on
free floor, among the walls that the first hour mapped.
"""

import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
from common import SHARED
from scipy import ndimage
from scipy.spatial import cKDTree

import dejanav
from dejanav import Pose, Stop
from dejanav.core.grid.pages import release_free_memory

SETTINGS = {
    "perception": "none",
    "environment.sensors": ["laser"],
    "environment.motion": "continuous",
    "environment.velocities": {"period": 1 / 7, "max_linear": 0.3, "max_angular": 1.0},
    "environment.noise": "realistic",
    "environment.people": 10,
}
SECONDS_PER_GOAL = 900
#: An obstacle within this many meters of one of the first hour is part of the same wall.
SAME_WALL = 0.25


def goal_spots(truth):
    """Points on roomy floor that a robot can drive to from where it is."""
    parts = ndimage.label(truth.grid.free & (truth.grid.clearance > 0.3))[0]
    own = parts == np.bincount(parts[parts > 0]).argmax()
    return truth.grid.points(np.argwhere(own & (truth.grid.clearance > 0.45)))


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) / 256


def thickness(grid, walls):
    """In cells, of the obstacles near the points in the tree `walls`."""
    cells = np.argwhere(grid.occupied)
    cells = cells[walls.query(grid.points(cells))[0] < SAME_WALL]
    return 1 / ndimage.binary_dilation(grid.free)[tuple(cells.T)].mean()


def report(hour, grid, walls, seconds, megabytes, outcomes, contacts):
    mean, p99, most = 1e3 * np.array([seconds.mean(), np.quantile(seconds, 0.99), seconds.max()])
    release_free_memory()
    print(
        f"hour {hour:g}: {megabytes.mean():.0f} MB, max {megabytes.max():.0f}, "
        f"in use {resident_megabytes():.0f}; "
        f"step {mean:.1f} ms, p99 {p99:.0f}, max {most:.0f}; "
        f"{grid.known_area:.0f} m² known, walls {thickness(grid, walls):.3f} cells; "
        f"{dict(outcomes)}; {contacts} contacts with people",
        flush=True,
    )


def main(out, hours):
    scene = SHARED / "data/ros-maps/willow/willow-2010-02-18-0.10.yaml"
    (episode,) = dejanav.draw_episodes([scene], 1, task="explore")
    pipeline, rng = dejanav.load_pipeline("default", SETTINGS), np.random.default_rng(0)
    world = pipeline.environment
    seen = world.start(episode, np.random.default_rng(1), pipeline.vocabulary)
    spots, deadline, span, walls = goal_spots(world.truth), 0.0, min(hours, 1), None
    with dejanav.Session(pipeline, dejanav.ExploreGoal(), out / "store") as agent:
        for hour in np.arange(1, hours / span + 1) * span:
            seconds, outcomes = np.zeros(round(span * 3600 * 7)), Counter()
            megabytes = np.zeros(len(seconds[::7]))
            for k in range(len(seconds)):
                if seen.time >= deadline:
                    gaps = np.hypot(*(spots - world.truth.pose[:2]).T)
                    spot = Pose(*rng.choice(spots[(gaps > 5) & (gaps < 25)]))
                    x, y, _ = agent.estimate.pose.compose(world.truth.pose.to(spot))
                    agent.pursue(dejanav.PointGoal(x=x, y=y))
                    deadline = seen.time + SECONDS_PER_GOAL
                began = time.process_time()
                action = agent.step(seen)
                seconds[k] = time.process_time() - began
                if k % 7 == 0:
                    megabytes[k // 7] = resident_megabytes()
                if isinstance(action, Stop):
                    off = action is Stop.ARRIVED and world.truth.pose.distance(spot) > 0.6
                    outcomes["off by over 0.6 m" if off else action.value] += 1
                    action, deadline = dejanav.Velocity(), 0.0
                seen = world.step(action)
                outcomes.update(["timeout"] * (0 < deadline <= seen.time))
            grid = agent.situation.world.static.grid
            walls = walls or cKDTree(grid.points(np.argwhere(grid.occupied)))
            report(hour, grid, walls, seconds, megabytes, outcomes, world.truth.person_contacts)
    return agent


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else 8)
