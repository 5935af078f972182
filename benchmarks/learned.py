"""The learned methods on the benchmark episodes, with the shipped weights.

python benchmarks/learned.py OUT [semexp] [memory] [noisy] [navigability] [curiosity] [untrained]
    [default]

thesis.py has ANS, OccAnt and GDAE against the classical stack. Give both the same OUT, and runs
that they have in common are made once.
"""

from common import SHARED, WORKERS, first_houses, print_tables, run_parts, tabulate
from thesis import BY_DEPTH, NOISE

import dejanav

OBJECTS, POINTS, EXPLORE = (
    SHARED / f"episodes/{n}.jsonl" for n in ("objectnav", "pointnav", "explore")
)
#: The houses of the memory table, and of the comparisons with untrained parts.
MEMORY_HOUSES, FEW_HOUSES = 4, 6


def semexp(out):
    tabulate(out / "objectnav", OBJECTS, {"frontier": ("frontier",), "semexp": ("semexp",)})


def default(out):
    """Whether the learned explorer improves the default pipeline where it has no memory yet."""
    tabulate(out / "objectnav", OBJECTS, {"default": ("default",), "semexp": ("semexp",)})


def memory(out, names=("ans", "semexp")):
    """Campari's table. Fixed memory is made by exploring each house once, for 500 steps."""
    episodes = first_houses("objectnav", MEMORY_HOUSES)
    surveys = [episode for episode in first_houses("explore", MEMORY_HOUSES) if episode.visit == 1]
    for name in names:
        folder = out / "memory" / name
        dejanav.run(name, surveys, out=folder / "survey")
        stores = {"off": None, "fixed": folder / "survey/memory", "incremental": None}
        runs = {
            f"{name}, {mode}": dejanav.run(
                name, episodes, out=folder / mode, memory=mode, store=store, workers=WORKERS
            )
            for mode, store in stores.items()
        }
        print_tables(runs)


def noisy(out):
    """The pipelines that drive by a learned policy, under a LoCoBot's noise."""
    arms = {"ans": ("ans", *BY_DEPTH), "occant": ("occant", *BY_DEPTH), "mole": ("mole",)}
    arms = {f"{name}-noisy": (*arm, NOISE) for name, arm in arms.items()}
    tabulate(out / "pointnav", POINTS, arms, ["results", "outcomes"])


def navigability(out):
    variants = ("cloning", "ppo", "input", "hidden", "wide")
    arms = {f"mole-{variant}": ("mole", f"end_to_end.variant={variant}") for variant in variants}
    tabulate(out / "pointnav", POINTS, arms)
    tabulate(
        out / "pointnav",
        POINTS,
        {f"{n}-noisy": (*arm, NOISE) for n, arm in arms.items()},
        ["results"],
    )


def curiosity(out):
    arms = {
        "random-walk": ("cbet", "end_to_end=random"),
        "cbet": ("cbet",),
        "cbet-untrained": ("cbet", "end_to_end.untrained=true"),
    }
    tabulate(out / "explore", EXPLORE, arms)
    variants = ("scratch", "transfer", "curious")
    arms = {f"cbet-{variant}": ("cbet", f"end_to_end.variant={variant}") for variant in variants}
    tabulate(out / "pointnav", POINTS, arms)


def untrained(out):
    """Each part against itself before training, on a task that it bears on."""
    first_visits = [e for e in first_houses("explore", FEW_HOUSES) if e.visit == 1]
    points = [e for e in first_houses("pointnav", FEW_HOUSES) if e.visit <= 2]
    objects = [e for e in first_houses("objectnav", FEW_HOUSES) if e.visit <= 3]
    short = "max_steps=250"
    color = ("perception=none", "mapping.sensor=color")
    trials = {
        "ans": (points, ("ans", *BY_DEPTH), ["mapping", "navigation"]),
        "ans-rgb": (points, ("ans", *color), ["mapping"]),
        "ans-noisy": (
            first_houses("pointnav", FEW_HOUSES),
            ("ans", *BY_DEPTH, NOISE),
            ["localization"],
        ),
        "ans-explore": (first_visits, ("ans", *BY_DEPTH, short), ["exploration"]),
        "occant-explore": (first_visits, ("occant", *BY_DEPTH, short), ["mapping", "exploration"]),
        "semexp": (objects, ("semexp",), ["exploration"]),
        "gdae": (points, ("gdae", *BY_DEPTH), ["navigation"]),
        "mole": (points, ("mole",), ["end_to_end"]),
        "cbet": (points, ("cbet",), ["end_to_end"]),
    }
    for name, (episodes, arm, kinds) in trials.items():
        arms = {name: arm} | {
            f"{name}-no-{kind}": (*arm, f"{kind}.untrained=true") for kind in kinds
        }
        tabulate(
            out / "untrained", episodes, arms, ["results", "differences", "metric_differences"]
        )


if __name__ == "__main__":
    run_parts([semexp, memory, noisy, navigability, curiosity, untrained, default])
