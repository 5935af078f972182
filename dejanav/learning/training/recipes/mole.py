"""Navigability (Mole), its baselines at the same number of steps, and the occupancy probe."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dejanav.core.types.arrays import Floats, Ints
from dejanav.learning.envs.expert import ExpertPlanner
from dejanav.learning.envs.scene_batch import SceneBatch
from dejanav.learning.envs.tasks import PointGoals
from dejanav.learning.envs.vector_env import VectorEnv
from dejanav.learning.networks.mlp import mlp
from dejanav.learning.networks.observation_encoding import GOAL_FEATURES, pointer
from dejanav.learning.networks.policies import Mole, Passing, RecurrentCore
from dejanav.learning.training.algorithms import RolloutConfig, dagger, ppo
from dejanav.learning.training.metrics import mean_iou
from dejanav.learning.training.rollouts import Rollout, RolloutCollector, evaluate
from dejanav.learning.training.session import Session, gradient_step

#: Every agent gets this many iterations of 64 robots × 32 steps in all.
BUDGET = 800
#: The pipeline's own policy then gets this many more.
FINE_TUNING = 1000
#: Blind agents: how many set out from each waypoint, and the steps that each takes.
BLIND, BLIND_STEPS = 3, 14
#: A subgoal is the first of so many draws, between these meters away, where the robot can stand.
SUBGOAL_DRAWS, SUBGOAL_DISTANCES = 12, (1, 2.5)
#: Its plan reaches this many meters further, and one whose way costs more meters is dropped.
SUBGOAL_MARGIN, MAX_SUBGOAL_COST = 0.6, 8
#: The weight of the blind agents' loss beside the main policy's.
BLIND_WEIGHT = 2
#: The probe decodes this many cells a side, of this size, around the robot.
PROBE_SIDE, PROBE_CELL = 16, 0.25


def config_of(session: Session) -> RolloutConfig:
    """Point goals all over the house."""
    return RolloutConfig(lambda rng: PointGoals(session.scenes, 64, rng))


class NavigabilityLoss(nn.Module):
    """Hands the representation to blind agents, whose imitation loss trains the encoder."""

    def __init__(self, session: Session, policy: Mole) -> None:
        super().__init__()
        width = policy.configuration["width"]
        self.policy, self._session = policy, session
        self.blind, self.head = RecurrentCore(GOAL_FEATURES + 3, width), nn.Linear(width, 3)
        self._blind_envs: dict[int, tuple[VectorEnv, ExpertPlanner]] = {}

    def forward(self, rollout: Rollout, agents: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The main policy's logits and values, and the loss of blind agents from its last pose."""
        arguments = rollout.of(agents)
        representation = self.policy.represent(*arguments)
        logits, values, _ = self.policy.decide(*arguments, representation)
        indexes = np.repeat(np.arange(len(agents)), BLIND)
        houses, poses = (arguments[0][k][-1, indexes].cpu().numpy() for k in ("houses", "poses"))
        inputs, moves, going = map(
            self.policy.tensor, self.expert_rollouts(houses.astype(int), poses)
        )
        states, _ = self.blind(inputs, representation[-1, indexes], torch.zeros_like(going))
        losses = functional.cross_entropy(
            self.head(states).permute(0, 2, 1), moves.long(), reduction="none"
        )
        loss = (losses * going).sum() / going.sum().clamp(min=1)
        self._session.log(blind_loss=loss)
        return logits, values, BLIND_WEIGHT * loss

    def expert_rollouts(self, houses: Ints, poses: Floats) -> tuple[Floats, Floats, Floats]:
        """The planner's path to a subgoal near each pose: inputs, moves, and whether under way."""
        scenes, rng, count = self._session.scenes, self._session.rng, len(houses)
        if count not in self._blind_envs:
            robots = VectorEnv(scenes, count, rng)
            self._blind_envs[count] = robots, ExpertPlanner(robots)
        robots, expert = self._blind_envs[count]
        distances = rng.uniform(*SUBGOAL_DISTANCES, (count, SUBGOAL_DRAWS))
        offsets = distances * np.exp(1j * rng.uniform(-3.15, 3.15, distances.shape))
        spots = poses[:, None, :2] + np.stack([offsets.real, offsets.imag], axis=-1)
        usable = scenes.can_stand(spots) & (scenes.house_at(spots) == houses[:, None])
        for robot, choice in enumerate(usable.argmax(axis=1)):
            robots.place(robot, houses[robot], poses[robot])
            goal = spots[robot, choice] if usable[robot, choice] else poses[robot, :2]
            expert.set_goal(
                robot, houses[robot], goal, abs(offsets[robot, choice]) + SUBGOAL_MARGIN
            )
        going, rows = expert.cost_at(robots.poses) < MAX_SUBGOAL_COST, []
        for _ in range(BLIND_STEPS):
            going = going & ~expert.arrived()
            told = [pointer(robots.poses, expert.goals), robots.moves[:, None] == np.arange(3)]
            rows.append((np.hstack(told), moves := expert.actions(), going))
            robots.move(moves)
        inputs, expert_actions, under_way = map(np.array, zip(*rows, strict=True))
        return inputs, expert_actions, under_way


def _new(session: Session, passing: Passing = "input") -> Mole:
    return session.build(Mole, width=session.size(96, 512), passing=passing)


def encoder(session: Session, part: str) -> None:
    """The first half of the budget: cloning, with the navigability loss."""
    policy = _new(session)
    extra = NavigabilityLoss(session, policy).to(session.device)
    dagger(session, part, policy, config_of(session), BUDGET // 2, extra=extra)
    _finish(session, part, policy, probed=True)


def main_policy(session: Session, part: str, passing: Passing) -> None:
    """The second half: a new main policy on the frozen representation, by cloning, then PPO."""
    policy = _new(session, passing)
    policy.encoder.load_state_dict(session.trained(Mole, "mole-encoder").encoder.state_dict())
    policy.encoder.requires_grad_(False)
    dagger(session, f"{part}-cloning", policy, config_of(session), BUDGET // 8)
    ppo(session, part, policy, config_of(session), 3 * BUDGET // 8, rate=6e-4)
    _finish(session, part, policy)


def fine_tuned(session: Session, part: str) -> None:
    """More PPO for `mole-input`, beyond the budget at which the variants are compared."""
    policy = _new(session)
    policy.load_state_dict(session.trained(Mole, "mole-input").state_dict())
    policy.encoder.requires_grad_(False)
    config = replace(config_of(session), discount=0.99, entropy_weight=0.005)
    ppo(session, part, policy, config, FINE_TUNING, rate=4e-4)
    _finish(session, part, policy)


def baseline(session: Session, part: str, by_ppo: bool) -> None:
    """The same networks, trained whole by one method."""
    policy = _new(session)
    (ppo if by_ppo else dagger)(session, part, policy, config_of(session), BUDGET)
    _finish(session, part, policy, probed=True)


def _finish(session: Session, part: str, policy: Mole, probed: bool = False) -> None:
    scores = evaluate(policy, partial(PointGoals, session.held_out, 64), session.scaled(500, 20))
    if probed:
        scores["probe_iou"] = probe(session, f"{part}-probe", policy)
    session.export(part, policy, **scores)


def probe(session: Session, name: str, policy: Mole) -> float:
    """Learn to decode where the robot could stand; the mean IoU of both classes in other houses."""
    width = policy.configuration["width"]
    decoder = mlp(width, 256, PROBE_SIDE**2)
    optimizer = session.optimizer(decoder.to(session.device), 3e-3)

    @torch.no_grad()
    def samples(scenes: SceneBatch, steps: int) -> tuple[Tensor, Tensor]:
        """Along the planner's paths, which are the same for every representation."""
        rng = np.random.default_rng(0)
        collector = RolloutCollector(policy, PointGoals(scenes, 64, rng), rng, lambda **_: None)
        inputs, *rest = collector.collect(steps, expert_share=1.0).of(slice(None))
        poses = inputs["poses"].flatten(0, 1).cpu().numpy().astype(float)
        ramp = (np.arange(PROBE_SIDE) + 0.5 - PROBE_SIDE / 2) * PROBE_CELL
        cells = (ramp + 1j * ramp[:, None]).ravel() * np.exp(1j * poses[:, 2:])
        free = scenes.can_stand(poses[:, None, :2] + np.stack([cells.real, cells.imag], axis=-1))
        return policy.represent(inputs, *rest).flatten(0, 1), policy.tensor(free)

    representation = free = None
    for _ in session.stage(name, 1500, decoder, optimizer):
        if representation is None or free is None:
            representation, free = samples(session.scenes, min(session.scaled(600, 10), 2000))
        batch = session.rng.integers(len(representation), size=128)
        loss = functional.binary_cross_entropy_with_logits(
            decoder(representation[batch]), free[batch]
        )
        gradient_step(optimizer, loss)
        session.log(loss=loss)
    representation, free = samples(session.held_out, min(session.scaled(150, 10), 150))
    return mean_iou(decoder(representation) > 0, free > 0)


PARTS = {
    "mole-encoder": encoder,
    **{f"mole-{way}": partial(main_policy, passing=way) for way in ("input", "hidden", "wide")},
    "mole-tuned": fine_tuned,
    "mole-cloning": partial(baseline, by_ppo=False),
    "mole-ppo": partial(baseline, by_ppo=True),
}
