"""An ablation of geometric verification, in generated houses.

    python benchmarks/verification.py [OUT]

Each house is explored twice, from random starts. The right pose is the true one between the two
maps, if they overlap by 10 m². The wrong ones are all that a look-up tries in the other houses.
"""

import math
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np
from common import scratch
from visits import draw_poses, floor_of, rearranged, visit

import dejanav
from dejanav import ExploreGoal, Store
from dejanav.core.types.objects import around
from dejanav.memory.place_recognition.alignment import SPACING, MatchMap
from dejanav.memory.place_recognition.hypotheses import ACT, Candidate
from dejanav.memory.place_recognition.index import PlaceIndex
from dejanav.memory.place_recognition.relocalization import Recognizer
from dejanav.memory.place_recognition.verification import GROUP, OF_WALL
from dejanav.memory.scene_graph.abstraction import abstract
from dejanav.memory.update.commit import as_of_now
from dejanav.sim.noise import noise_model
from dejanav.sim.scene.generator import generate_house

LASER = ["environment.sensors=[laser]", "perception=none"]
#: Overrides, noise, whether the furniture is rearranged between the visits, and how many houses.
CONDITIONS = {
    "ideal": ([], "none", False, 60),
    "realistic": (["perception.errors=detector"], "realistic", False, 30),
    "rearranged": ([], "none", True, 30),
    "laser, rearranged": (LASER, "none", True, 30),
}
STEPS, HARD = (60, 30), 25


def none_of(_, points):
    return np.zeros(len(points), dtype=bool)


def ungrouped(objects, box, gap):
    return [None] if gap == GROUP else around(objects, box, gap)


ABLATIONS = {
    "Nothing": {},
    "The direction of outline": {"verification._support": lambda points: SPACING * len(points)},
    "Small obstacles can be moved": {"verification.movable": none_of},
    "Objects can be moved": {"verification.covered": lambda points, *_: none_of(None, points)},
    "Unlabeled outline may be furniture": {"verification.OF_ANYTHING": OF_WALL},
    "Objects that are missing": {"verification.vacated": lambda *_: []},
    "Twins": {"verification.PEAK": 0.0, "verification.BARE_WALLS": math.inf},
    "Groups of objects": {"verification.around": ungrouped},
    "The bound on bare walls": {"verification.BARE_WALLS": math.inf},
    "The bend": {"hypotheses.MIN_BENT": math.inf},
}


def explored(overrides, noise, changed, count):
    """For each house and visit: the start, and the map."""
    pipeline = dejanav.load_pipeline("default", [*overrides, "memory=none"])
    for seed in range(7000, 7000 + count):
        rng, house, visits = np.random.default_rng(seed), generate_house(seed, 3 + seed % 3), []
        first = floor_of(house, pipeline.body)
        second = floor_of(rearranged(house, rng), pipeline.body) if changed else first
        for space, steps in zip((first, second), STEPS, strict=True):
            (start,), errors = draw_poses(space, rng, 1), noise_model(noise, rng)
            _, agent = visit(pipeline, space, start, ExploreGoal(), None, steps, errors)
            visits.append((start, as_of_now(agent.situation.world)))
        yield visits


def poses(houses, folder):
    """The right and the wrong ones, each with its two maps."""
    right, wrong = [], []

    def note(candidate, live, pose, tested=Candidate.tested):
        wrong.append((live, candidate.stored, pose))
        return tested(candidate, live, pose)

    with Store(folder, writable=True) as store:
        numbers = [store.save(abstract(first)) for (_, first), _ in houses]
        index = PlaceIndex(store)
        for number, ((origin, first), (start, second)) in zip(numbers, houses, strict=True):
            live, stored, pose = MatchMap(second), MatchMap(first), origin.to(start)
            floor = pose.apply(second.grid.points(np.argwhere(second.grid.free)))
            shared = (first.grid.sample(first.grid.evidence, floor) < 0).sum()
            if shared * second.grid.resolution**2 >= 10:
                right.append((live, stored, stored.refine(live.scan, pose)))
            with mock.patch.object(Candidate, "tested", note), patched({"guesses.MIN_SCORE": 0}):
                for world in (first, second):
                    Recognizer(index).look_up_all(world, np.zeros(2), [number], last=True)
    return right, wrong


@contextmanager
def patched(changes):
    with ExitStack() as stack:
        for name, value in changes.items():
            stack.enter_context(mock.patch(f"dejanav.memory.place_recognition.{name}", value))
        yield


def log_odds(cases, changes):
    with patched(changes):
        return np.array(
            [Candidate(0, stored).tested(live, at).log_odds for live, stored, at in cases]
        )


def margin(right, wrong, changes):
    """By how much the lowest fifth of the right poses outweigh the five highest wrong ones."""
    low, high = np.sort(log_odds(right, changes)), np.sort(log_odds(wrong, changes))
    return low[: len(low) // 5].mean() - high[-5:].mean()


def main(out):
    columns = []
    for name, condition in CONDITIONS.items():
        right, wrong = poses(list(explored(*condition)), out / name)
        true, false = log_odds(right, {}), log_odds(wrong, {})
        print(
            f"{name}: {(true >= ACT).sum()} of {len(true)} right poses are acted on, "
            f"and {(false >= ACT).sum()} of {len(false)} wrong ones"
        )
        # Only those that are among the highest, with or without what is missing, can matter.
        lenient = log_odds(wrong, ABLATIONS["Objects that are missing"])
        hard = [wrong[k] for k in {*np.argsort(-false)[:HARD], *np.argsort(-lenient)[:HARD]}]
        columns.append([margin(right, hard, changes) for changes in ABLATIONS.values()])
    print("| Left out |", " | ".join(CONDITIONS), "|")
    for name, *margins in zip(ABLATIONS, *columns, strict=True):
        print(f"| {name} |", " | ".join(f"{value:.1f}" for value in margins), "|")


if __name__ == "__main__":
    with scratch() as folder:
        main(folder)
