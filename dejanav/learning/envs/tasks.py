"""Training tasks: point-goal navigation, and exploration by intrinsic reward."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from dejanav.core.types.arrays import Floats, Ints, Mask
from dejanav.learning.envs.curiosity import Curiosity
from dejanav.learning.envs.expert import ExpertPlanner
from dejanav.learning.envs.interface import StepResult
from dejanav.learning.envs.scene_batch import SceneBatch
from dejanav.learning.envs.vector_env import VectorEnv
from dejanav.learning.networks.observation_encoding import pointer

#: A plan is costly, so each goal serves this many episodes.
STARTS = 4
#: Starts are drawn this many at a time, until one is at a usable distance.
DRAWS = 4
#: The least distance to a goal in meters.
MIN_DISTANCE = 0.6
#: The share of episodes with noisy actuation and odometry. A policy must also drive without.
NOISY_SHARE = 0.8
#: An episode's time limit, which is about three times what the expert needs.
BASE_STEPS, STEPS_PER_METER = 60, 14
#: Beside 1 for arriving: the reward for a meter of progress, and the costs of a bump and a step.
PER_PROGRESS, PER_BUMP, PER_STEP = 0.4, 0.02, 0.005
#: A little over one step, in meters. The cost to go changes by more only close to obstacles.
MAX_PROGRESS = 0.3


class _Task(ABC):
    """Steps the robots, adds `curiosity` times C-BET's reward, and restarts ended episodes."""

    def __init__(self, robots: VectorEnv, curiosity: float) -> None:
        self.robots, self._everyone = robots, np.arange(len(robots.poses))
        self._curiosity, self._weight = Curiosity(robots) if curiosity else None, curiosity
        for robot in self._everyone.tolist():
            self._begin(robot)
        self._inputs = self._encode(self._everyone)

    def observe(self) -> dict[str, Floats]:
        """The policy's inputs."""
        return self._inputs

    def step(self, actions: Ints) -> StepResult:
        """Take one action in each episode."""
        before = self._curiosity.panorama() if self._curiosity else 0.0
        self.robots.move(actions)
        self._inputs = inputs = self._encode(self._everyone)
        rewards, terminated, timed_out, metrics = self._score()
        if self._curiosity:
            bonus = self._curiosity.reward(inputs["senses"], self._curiosity.panorama() - before)
            rewards, metrics["curiosity"] = rewards + self._weight * bonus, bonus.mean()
        ended, truncated = terminated | timed_out, timed_out & ~terminated
        final = {name: values[truncated] for name, values in inputs.items()}
        if len(restarted := np.flatnonzero(ended)):
            for robot in restarted.tolist():
                self._begin(robot)
            for name, values in self._encode(restarted).items():
                inputs[name][restarted] = values
        return StepResult(rewards, ended, truncated, final, metrics)

    def _encode(self, indexes: Ints) -> dict[str, Floats]:
        return {"senses": self.robots.sense(indexes)}

    def _place(self, robot: int, house: int, pose: Floats) -> None:
        self.robots.place(robot, house, pose, noisy=self.robots.rng.random() < NOISY_SHARE)

    @abstractmethod
    def _score(self) -> tuple[Floats, Mask, Mask, dict[str, Any]]:
        """The last move's rewards, who is in a terminal state, who is out of time, and metrics."""

    @abstractmethod
    def _begin(self, robot: int) -> None:
        """Start an episode."""


class PointGoals(_Task):
    """Goals within `radius`. With `waypoints`, robots are told points along the path instead."""

    def __init__(
        self,
        scenes: SceneBatch,
        count: int,
        rng: np.random.Generator,
        radius: float = 16.0,
        waypoints: tuple[float, ...] = (),
        curiosity: float = 0.0,
    ) -> None:
        robots = VectorEnv(scenes, count, rng)
        self.expert, self._radius, self._waypoints = ExpertPlanner(robots), radius, waypoints
        self._episodes, self._limits = np.zeros(count, dtype=int), np.zeros(count)
        self._cost_to_go: Floats = np.zeros(count)
        super().__init__(robots, curiosity)

    def expert_actions(self) -> Floats:
        """The planner's move."""
        return np.eye(3)[self.expert.actions()]

    def _encode(self, indexes: Ints) -> dict[str, Floats]:
        """`houses` and the true `poses` are for trainers; no policy reads them."""
        expert, estimates = self.expert, self.robots.estimates[indexes]
        aims = [expert.goals[indexes]]
        if self._waypoints:
            aims = list(expert.waypoints(self._waypoints, indexes))
        return super()._encode(indexes) | {
            "pointers": np.hstack([pointer(estimates, points) for points in aims]),
            "houses": self.robots.houses[indexes].astype(float),
            "poses": self.robots.poses[indexes],
        }

    def _score(self) -> tuple[Floats, Mask, Mask, dict[str, Any]]:
        robots, arrived = self.robots, self.expert.arrived()
        before, self._cost_to_go = self._cost_to_go, self.expert.cost_at(robots.poses)
        progress = (before - self._cost_to_go).clip(-MAX_PROGRESS, MAX_PROGRESS)
        rewards = arrived + PER_PROGRESS * progress - PER_BUMP * robots.collided - PER_STEP
        timed_out = robots.steps >= self._limits
        metrics = {"success": arrived[arrived | timed_out], "bumps": robots.collided.mean()}
        return rewards, arrived, timed_out, metrics

    def _begin(self, robot: int) -> None:
        robots, expert, rng = self.robots, self.expert, self.robots.rng
        scenes, usable = robots.scenes, np.empty(0, dtype=int)
        while not len(usable):
            if self._episodes[robot] % STARTS == 0:
                house = robots.houses[robot] = rng.integers(len(scenes.slots))
                goal = scenes.spots(np.array([house]), rng)[0, :2]
                expert.set_goal(robot, int(house), goal, self._radius)
            self._episodes[robot] += 1
            poses = scenes.spots(np.full(DRAWS, robots.houses[robot]), rng)
            costs = expert.cost_at(poses, np.full(DRAWS, robot))
            usable = np.flatnonzero((costs > MIN_DISTANCE) & (costs < 2 * self._radius))
        self._place(robot, robots.houses[robot], poses[usable[0]])
        self._cost_to_go[robot] = costs[usable[0]]
        self._limits[robot] = BASE_STEPS + STEPS_PER_METER * self._cost_to_go[robot]


class FreeExploration(_Task):
    """No task: only curiosity is rewarded. It measures the floor that is driven over."""

    #: The steps of an episode, and the factor that brings its returns to about 1.
    LENGTH, REWARD_SCALE = 300, 0.1

    def __init__(self, scenes: SceneBatch, count: int, rng: np.random.Generator) -> None:
        self._visited: list[set[tuple[int, ...]]] = [set() for _ in range(count)]
        super().__init__(VectorEnv(scenes, count, rng), self.REWARD_SCALE)

    def expert_actions(self) -> Floats:
        """With no task, every move is as good as another."""
        return np.full((len(self._visited), 3), 1 / 3)

    def _score(self) -> tuple[Floats, Mask, Mask, dict[str, Any]]:
        squares = self.robots.poses[:, :2].astype(int).tolist()
        for visited, square in zip(self._visited, squares, strict=True):
            visited.add(tuple(square))
        timed_out = self.robots.steps >= self.LENGTH
        areas = [len(self._visited[robot]) for robot in np.flatnonzero(timed_out)]
        never = np.zeros_like(timed_out)
        return np.zeros(len(squares)), never, timed_out, {"square_meters_visited": areas}

    def _begin(self, robot: int) -> None:
        robots = self.robots
        house = robots.rng.integers(len(robots.scenes.slots), size=1)
        self._place(robot, house[0], robots.scenes.spots(house, robots.rng)[0])
        self._visited[robot].clear()
