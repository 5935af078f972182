"""The comparison tables of Premi's thesis, remade on the benchmark episodes.

python benchmarks/thesis.py OUT [planners] [explorers] [point_goals] [map_building]

The first two compare classical parts; the others, the classical stack and the learned ones.
"""

from common import SHARED, first_houses, run_parts, tabulate

NOISE = "environment.noise=locobot"
#: Neither task needs objects.
BY_DEPTH = ("perception=none", "environment.sensors=[depth]")
CLASSICAL = ("frontier", *BY_DEPTH)
MAP_TABLES = ("results", "differences", "metrics", "metric_differences", "coverage", "outcomes")


def planners(out):
    arms = {
        "classical": CLASSICAL,
        "astar": (*CLASSICAL, "navigation=astar"),
        "dijkstra": (*CLASSICAL, "navigation=dijkstra"),
        "classical-noisy": (*CLASSICAL, NOISE),
        "odometry-noisy": (*CLASSICAL, NOISE, "localization=odometry"),
    }
    tabulate(out / "pointnav", SHARED / "episodes/pointnav.jsonl", arms)


def explorers(out):
    arms = {
        "classical": CLASSICAL,
        "random": (*CLASSICAL, "exploration.choice=random"),
        "next-best-view": (*CLASSICAL, "exploration.choice=next-best-view"),
        "bayesian": (*CLASSICAL, "exploration=bayesian"),
        "poi": (*CLASSICAL, "exploration=poi"),
        "classical-noisy": (*CLASSICAL, NOISE),
    }
    tabulate(out / "explore", SHARED / "episodes/explore.jsonl", arms, MAP_TABLES)


def _against_learned(out, episodes, *tables):
    stacks = {"classical": CLASSICAL} | {m: (m, *BY_DEPTH) for m in ("ans", "occant", "gdae")}
    tabulate(out, episodes, stacks, *tables)
    tabulate(out, episodes, {f"{n}-noisy": (*arm, NOISE) for n, arm in stacks.items()}, *tables)


def point_goals(out):
    _against_learned(out / "pointnav", SHARED / "episodes/pointnav.jsonl")


def map_building(out):
    episodes = [episode for episode in first_houses("explore", 16) if episode.visit == 1]
    _against_learned(out / "explore-once", episodes, MAP_TABLES)


if __name__ == "__main__":
    run_parts([planners, explorers, point_goals, map_building])
