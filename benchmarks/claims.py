"""The claims of the navigability and C-BET papers, tested by training every arm with several seeds.

[SCALE=1] [SEEDS=3] python benchmarks/claims.py OUT [navigability] [curiosity]

SCALE multiplies the length of every training. Each seed has its own pre-training, and its arms
share their initial weights and houses. A finished seed is kept, so the same command resumes.
"""

import copy
import itertools
import json
import os
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from common import run_parts
from scipy import stats

from dejanav.experiments.analysis.statistics import Interval
from dejanav.experiments.analysis.tables import Table
from dejanav.learning.envs.scene_batch import SceneBatch
from dejanav.learning.envs.tasks import BASE_STEPS, STEPS_PER_METER, FreeExploration, PointGoals
from dejanav.learning.envs.vector_env import REACH, VectorEnv
from dejanav.learning.networks.observation_encoding import pointer
from dejanav.learning.networks.policies import Mole, Recurrent, Transfer
from dejanav.learning.training.algorithms import RolloutConfig, dagger, ppo
from dejanav.learning.training.recipes import cbet, mole
from dejanav.learning.training.session import HELD_OUT_HOUSES, TRAINING_HOUSES, Session, Settings

SCALE, SEEDS = float(os.environ.get("SCALE", 1)), int(os.environ.get("SEEDS", 3))
#: Many robots and short rollouts are the cheapest way to an iteration of 2,048 steps.
WIDTH, ROBOTS, STEPS = 64, 128, 16
#: A learning curve has so many points, each of which spans an episode's time limit or more.
POINTS = 5
#: The expert's demonstrations: robots, steps of each, and the share of moves that are random.
TAPE_ROBOTS, TAPE_STEPS, RANDOM_SHARE = 64, 4096, 0.2
#: A goal takes a detour if the way there costs this many times the straight line.
DETOUR, DETOURS = 1.5, 300
#: The least and the greatest cost, in meters, of the way to each of C-BET's goals.
DISTANCES = {"near": (5.0, 7.0), "far": (10.0, 12.0)}


@cache
def houses(first, count):
    return SceneBatch(range(first, first + count))


def learning_curve(session, name, policy, task, length, **settings):
    """Train by PPO. Gives the share of episodes that succeed in each part of the training."""
    outcomes, step = [], task.step

    def tallied(actions):
        outcomes.append((result := step(actions)).metrics["success"])
        return result

    task.step = tallied
    ppo(session, name, policy, RolloutConfig(lambda _: task, STEPS), length, **settings)
    parts = np.array_split([(ends.sum(), len(ends)) for ends in outcomes], POINTS)
    return [part[:, 0].sum() / max(part[:, 1].sum(), 1) for part in parts]


def compare(out, trial, comparisons):
    """Print the means over seeds, and differences paired by seed with Student's 95% intervals."""
    out.mkdir(parents=True, exist_ok=True)
    files = [out / f"{trial.__name__}-scale-{SCALE:g}-seed-{seed}.json" for seed in range(SEEDS)]
    for seed, file in enumerate(files):
        if not file.exists():
            with tempfile.TemporaryDirectory() as folder:
                settings, cpu = Settings("claims", seed, SCALE), torch.device("cpu")
                session = Session(settings, Path(folder), cpu, lambda *_: None)
                session.scenes = houses(TRAINING_HOUSES, 100)
                file.write_text(json.dumps(trial(session)))
    seeds = [json.loads(file.read_text()) for file in files]
    values = {arm: np.array([[*seed[arm].values()] for seed in seeds]) for arm in seeds[0]}
    values |= {f"{a} less {b}": values[a] - values[b] for a, b in comparisons}
    rows = [
        [arm, *map(Interval, table.mean(0), *stats.ttest_1samp(table, 0).confidence_interval())]
        for arm, table in values.items()
    ]
    measures = next(iter(seeds[0].values()))
    print(Table("claims", f"{SEEDS} seeds at scale {SCALE:g}", ["", *measures], rows).markdown())


@cache
def demonstrations(scenes):
    """For each step: the inputs, the expert's moves, and what came of those that were made."""
    task, tape = PointGoals(scenes, TAPE_ROBOTS, rng := np.random.default_rng(0)), []
    for _ in range(TAPE_STEPS):
        best, astray = task.expert_actions(), rng.random(TAPE_ROBOTS) < RANDOM_SHARE
        moves = np.where(astray, rng.integers(3, size=TAPE_ROBOTS), best.argmax(axis=1))
        tape.append((task.observe(), best, task.step(moves)))
    return tape


class Replay:
    """Environments that play the demonstrations, whatever the policy does, at no cost."""

    def __init__(self, scenes, start):
        self._tape, self._time = demonstrations(scenes), start

    def observe(self):
        return self._tape[self._time % TAPE_STEPS][0]

    def expert_actions(self):
        return self._tape[self._time % TAPE_STEPS][1]

    def step(self, actions):
        self._time += 1
        return self._tape[(self._time - 1) % TAPE_STEPS][2]


#: The blind agents' paths by their waypoints, which recur in every pass over the demonstrations.
PATHS = {}


class ReplayedLoss(mole.NavigabilityLoss):
    def expert_rollouts(self, houses, poses):
        keys = [(k % mole.BLIND, *pose) for k, pose in enumerate(poses.tolist())]
        if not all(key in PATHS for key in keys):
            new = super().expert_rollouts(houses, poses)
            PATHS.update({key: [a[:, k] for a in new] for k, key in enumerate(keys)})
        return [np.stack(column, axis=1) for column in zip(*map(PATHS.get, keys), strict=True)]


@cache
def detours():
    """Houses to test in; and for each goal its house, start and position, and the way's cost."""
    scenes, rng, rows = houses(HELD_OUT_HOUSES, 20), np.random.default_rng(0), []
    while len(rows) < DETOURS:
        task = PointGoals(scenes, ROBOTS, rng)
        starts, goals = task.robots.poses, task.expert.goals
        drawn = zip(task.robots.houses, starts, goals, task.expert.cost_at(starts), strict=True)
        rows += [row for row in drawn if row[3] > DETOUR * np.hypot(*(row[2] - row[1][:2]))]
    return scenes, *map(np.array, zip(*rows[:DETOURS], strict=True))


@torch.no_grad()
def success(policy):
    """The share of the detours that a policy finds in time, with noise."""
    scenes, homes, starts, goals, costs = detours()
    robots = VectorEnv(scenes, DETOURS, rng := np.random.default_rng(0))
    robots.place(slice(None), homes, starts, noisy=True)
    state, arrived = torch.zeros(DETOURS, policy.memory), np.zeros(DETOURS, dtype=bool)
    limits, moves = BASE_STEPS + STEPS_PER_METER * costs, np.zeros(DETOURS, dtype=int)
    while len(going := np.flatnonzero(~arrived & (robots.steps < limits))):
        pointers = pointer(robots.estimates[going], goals[going])
        inputs = {"senses": robots.sense(going), "pointers": pointers}
        inputs = {name: policy.tensor(value)[None] for name, value in inputs.items()}
        logits, _, state[going] = policy(inputs, state[going], torch.zeros(1, len(going)))
        moves[going] = (logits[0].numpy() + rng.gumbel(size=(len(going), 3))).argmax(axis=1)
        robots.move(moves)
        arrived[going] = np.hypot(*(goals - robots.poses[:, :2])[going].T) <= REACH
    return arrived.mean()


def representations(session):
    """A new main policy on each of three frozen encoders, as in the recipe of `mole-input`."""
    seed, scores = session.settings.seed, {}
    start = RolloutConfig.steps * np.random.default_rng(seed).integers(TAPE_STEPS)
    replay = RolloutConfig(lambda _: Replay(session.scenes, start), batches=2)
    for arm in ("navigability", "cloning", "untrained"):
        first, policy = (session.build(Mole, width=WIDTH, passing="input") for _ in range(2))
        if arm != "untrained":
            extra = ReplayedLoss(session, first) if arm == "navigability" else None
            dagger(session, f"{arm}-encoder", first, replay, 250, rate=3e-3, extra=extra)
        policy.encoder = copy.deepcopy(first.encoder).requires_grad_(False)
        dagger(session, f"{arm}-main", policy, replay, 80, rate=3e-3)
        cloned = success(policy)
        task = PointGoals(session.scenes, ROBOTS, np.random.default_rng(seed))
        curve = learning_curve(session, arm, policy, task, 60, rate=6e-4)
        scores[arm] = {
            "after cloning": cloned,
            "during PPO": np.mean(curve),
            "after PPO": success(policy),
        }
    return scores


class FixedGoal(PointGoals):
    """The paper's task: one start and one goal in a new house, and a reward only there."""

    def __init__(self, seed, least, most, curiosity):
        scenes, rng = houses(HELD_OUT_HOUSES + seed, 1), np.random.default_rng(seed)
        drawn = PointGoals(scenes, ROBOTS, rng)
        costs = drawn.expert.cost_at(drawn.robots.poses)
        k = np.flatnonzero((costs > least) & (costs < most))[0]
        self._start, self._goal, self._cost = drawn.robots.poses[k], drawn.expert.goals[k], costs[k]
        super().__init__(scenes, ROBOTS, rng, curiosity=curiosity)

    def _begin(self, robot):
        self.expert.goals[robot] = self._goal
        self._place(robot, 0, self._start)

    def _score(self):
        arrived = self.expert.arrived()
        timed_out = self.robots.steps >= BASE_STEPS + STEPS_PER_METER * self._cost
        return arrived * 1.0, arrived, timed_out, {"success": arrived[arrived | timed_out]}


def transfers(session):
    """An explorer, and then task policies with and without it."""
    explorer, scores = session.build(Recurrent, width=WIDTH, pointers=0), {}
    roaming = partial(FreeExploration, session.scenes, ROBOTS)
    ppo(session, "explorer", explorer, RolloutConfig(roaming, STEPS, entropy_weight=0.02), 120)
    for goal, arm in itertools.product(DISTANCES, ("scratch", "transfer", "curious")):
        policy = session.build(Transfer, width=WIDTH, guided=arm != "scratch")
        if policy.explorer:
            policy.explorer.load_state_dict(explorer.state_dict())
        weight = cbet.KEPT_CURIOSITY * (arm == "curious")
        task = FixedGoal(session.settings.seed, *DISTANCES[goal], weight)
        curve = learning_curve(session, f"{goal}-{arm}", policy, task, 75)
        scores[f"{goal} {arm}"] = {
            "first fifth": curve[0],
            "throughout": np.mean(curve),
            "last fifth": curve[-1],
        }
    return scores


def navigability(out):
    """Whether the blind agents make a representation more useful for finding detours."""
    compare(out, representations, [("navigability", "cloning"), ("navigability", "untrained")])


def curiosity(out):
    """Whether the explorer makes a task with a sparse reward quicker to learn."""
    guided = itertools.product(DISTANCES, ("transfer", "curious"))
    compare(out, transfers, [(f"{goal} {arm}", f"{goal} scratch") for goal, arm in guided])


if __name__ == "__main__":
    torch.set_flush_denormal(True)
    run_parts([navigability, curiosity])
