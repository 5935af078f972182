"""The end-to-end agents: Mole and C-BET. They keep no map, and see only depth and the goal."""

from abc import abstractmethod
from collections.abc import Set
from typing import Literal

import numpy as np
from pydantic import Field

from dejanav import Action, Context, EndToEnd, ExploreGoal, Goal, PointGoal, Pose, Situation, Stop
from dejanav.learning.networks.observation_encoding import pointer, sensed
from dejanav.learning.networks.policies import MOVES, Actor, Mole, Policy, Recurrent, Transfer
from dejanav.learning.networks.weights import read_tensors
from dejanav.plugins.learned import Weights

#: The agent stops within this share of the goal's reach, which leaves room for its pose error.
STOP_SHARE = 0.75


class _Learned(EndToEnd):
    """The network chooses the moves. The agent stops once its pose is near enough to the goal."""

    class Options(EndToEnd.Options, Weights):
        temperature: float = Field(1.0, ge=0, description="0 takes the best move; 1 draws one")

    options: Options

    def needs(self) -> Set[str]:
        return {"depth", "steps"}

    @abstractmethod
    def policy(self, goal: Goal) -> Policy:
        """The network for a goal."""

    def reset(self, context: Context) -> None:
        super().reset(context)
        self._actor, self._before = Actor(self.policy(context.goal), context.rng), Pose()

    def act(self, situation: Situation) -> Action:
        goal, camera, pose = self.context.goal, self.context.body.camera, situation.pose
        assert camera is not None
        point = (goal.x, goal.y) if isinstance(goal, PointGoal) else pose[:2]
        if isinstance(goal, PointGoal) and pose.distance(point) <= STOP_SHARE * goal.reach:
            return Stop.ARRIVED
        inputs = {
            "senses": sensed(situation.observation, self._before, camera),
            "pointers": pointer(np.array([pose]), np.array([point])),
        }
        self._before = situation.observation.odometry
        return MOVES[self._actor.choose(inputs, self.options.temperature)]


class MoleAgent(_Learned):
    """A recurrent point-goal agent, on a representation trained for navigability."""

    class Options(_Learned.Options):
        variant: Literal["tuned", "input", "hidden", "wide", "cloning", "ppo"] = Field(
            "tuned",
            description="The representation's use, or a baseline. `tuned` is `input` with more PPO",
        )

    options: Options

    def takes(self, goal: Goal) -> bool:
        return isinstance(goal, PointGoal)

    def prepare(self) -> None:
        self.policy(ExploreGoal())

    def policy(self, goal: Goal) -> Policy:
        return self.options.network(Mole, f"mole-{self.options.variant}")


class CbetAgent(_Learned):
    """An explorer trained on curiosity alone; for point goals, a task policy on top of it."""

    class Options(_Learned.Options):
        variant: Literal["transfer", "curious", "scratch"] = Field(
            "transfer", description="For point goals: with curiosity kept, or with no explorer"
        )

    options: Options

    def takes(self, goal: Goal) -> bool:
        if isinstance(goal, PointGoal):
            return not self._given_explorer()
        return isinstance(goal, ExploreGoal) and (
            not self.options.weights or self._given_explorer()
        )

    def prepare(self) -> None:
        self.policy(ExploreGoal() if self._given_explorer() else PointGoal(x=0, y=0))

    def policy(self, goal: Goal) -> Policy:
        if isinstance(goal, PointGoal):
            return self.options.network(Transfer, f"cbet-{self.options.variant}")
        explorer = self.options.network(Recurrent, "cbet-explorer")
        explorer.require(pointers=0)
        return explorer

    def _given_explorer(self) -> bool:
        given = self.options.weights
        return given is not None and read_tensors(given)[1].get("network") == Recurrent.__name__
