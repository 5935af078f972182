"""The comparison tables of Premi's thesis, remade on the benchmark episodes.

python benchmarks/thesis.py [OUT]

Each table's folder also gets CSV files, paired differences and a report.
"""

import os

from common import SHARED, scratch

import dejanav

NOISE = "environment: {noise: locobot}\n"
ARMS = {
    "pointnav": {
        "fmm": "",
        "astar": "navigation: astar",
        "dijkstra": "navigation: dijkstra",
        "fmm-noisy": NOISE,
        "fmm-noisy-odometry": NOISE + "localization: odometry",
    },
    "explore": {
        "frontier": "",
        "random": "exploration: {choice: random}",
        "next-best-view": "exploration: {choice: next-best-view}",
        "bayesian": "exploration: bayesian",
        "poi": "exploration: poi",
        "frontier-noisy": NOISE,
    },
}

if __name__ == "__main__":
    with scratch() as out:
        for task, arms in ARMS.items():
            for name, settings in arms.items():
                (out / f"{name}.yaml").write_text(f"extends: frontier\n{settings}\n")
            tables = dejanav.compare(
                [out / f"{name}.yaml" for name in arms],
                SHARED / f"episodes/{task}.jsonl",
                out=out / task,
                # Neither task needs objects.
                overrides=["perception=none", "environment.sensors=[depth]"],
                workers=int(os.environ.get("WORKERS", 1)),
            ).tables
            for name in ("results", "differences", "metrics", "coverage", "outcomes"):
                print(tables[name].markdown(), flush=True)
