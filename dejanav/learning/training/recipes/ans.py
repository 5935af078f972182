"""Active Neural SLAM: mappers, pose estimator, local policy and global policy."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dejanav.core.geometry.poses import Pose
from dejanav.core.types.arrays import Floats, Ints
from dejanav.learning.envs.exploration_env import ExplorationEnv, ExplorationEnvs, area_seen
from dejanav.learning.envs.tasks import PointGoals
from dejanav.learning.envs.views import Views, draw_views
from dejanav.learning.networks.egocentric import NeuralMapper, PoseEstimator
from dejanav.learning.networks.global_policy import GlobalPolicy
from dejanav.learning.networks.policies import WAYPOINTS, Recurrent
from dejanav.learning.training.algorithms import RolloutConfig, dagger, ppo
from dejanav.learning.training.metrics import iou
from dejanav.learning.training.rollouts import evaluate
from dejanav.learning.training.session import Session, gradient_step
from dejanav.sim.noise import LocobotNoise

#: Within 3.5 m, a unit of error in heading has caused this many units of error in position.
HEADING_WEIGHT = 3.0
#: Drift adds up as squared errors, but with a power of 2 a few blind pairs rule the gradient.
LOSS_POWER = 1.5
#: From color, the depth is trained alone for this share of the stage, and then the map with it.
DEPTH_FIRST = 0.7
#: Obstacle cells are rare, so they count this many times in the map's loss; and this many times
#: more in that of the heights.
OBSTACLE_WEIGHT, OBSTACLE_HEIGHT_WEIGHT = 2.0, 3


@lru_cache(maxsize=2)
def views_of(session: Session, held_out: bool = False) -> Views:
    """The views to train or to validate on, drawn once."""
    rng = np.random.default_rng([session.settings.seed, session.rank, held_out])
    if held_out:
        return draw_views(session.held_out, min(session.scaled(300, 40), 300), rng)
    return draw_views(session.scenes, min(session.scaled(7000, 100), 50_000), rng)


def mapper(session: Session, part: str, color: bool) -> None:
    """Learn the geometric projection. From color, the depth on the way is supervised too."""
    network = session.build(NeuralMapper, width=session.size(16, 64), color=color)
    optimizer = session.optimizer(network, 3e-3 if color else 1e-2)
    for done in session.stage(part, 4000 if color else 1800, network, optimizer):
        views = views_of(session)
        batch = session.rng.integers(len(views.depth), size=16)
        depth = network.tensor(views.depth[batch])
        windows = network.tensor(views.windows[batch]) / 255
        loss = depth.new_zeros(())
        if color:
            estimated = network.depth_from(network.tensor(views.color[batch]))
            loss = functional.smooth_l1_loss(estimated.clamp(max=5.5).log(), depth.log(), beta=0.02)
            session.log(depth_error=loss)
            depth = estimated.detach()
        if not color or done > DEPTH_FIRST:
            logits = network.project(depth)
            weight = logits.new_tensor([OBSTACLE_WEIGHT, 1.0])[:, None, None]
            cell_loss = functional.binary_cross_entropy_with_logits(
                logits[:, :2], windows[:, :2], pos_weight=weight
            )
            counts = windows[:, 1] + OBSTACLE_HEIGHT_WEIGHT * windows[:, 0]
            heights = (logits[:, 2].sigmoid() - windows[:, 2]).abs() * counts
            loss = loss + cell_loss + heights.mean()
            session.log(loss=cell_loss)
        gradient_step(optimizer, loss)
    views = views_of(session, held_out=True)
    predicted = _probabilities(network, views) > 127
    true = torch.as_tensor(views.windows[:, :2] > 127)
    scores = {
        "obstacle_iou": iou(predicted[:, 0], true[:, 0]),
        "explored_iou": iou(predicted[:, 1], true[:, 1]),
    }
    session.export(part, network, **scores)


@torch.no_grad()
def _probabilities(network: NeuralMapper, views: Views) -> Tensor:
    """Of obstacle and explored, from 0 to 255."""
    images = torch.as_tensor(views.color if network.ranger else views.depth)
    return torch.cat(
        [
            (network(network.tensor(b))[:, :2].sigmoid() * 255).byte().cpu()
            for b in torch.split(images, 32)
        ]
    )


def pose_estimator(session: Session, part: str) -> None:
    """Learn odometry's error, which is drawn afresh each time that a pair of views is used."""
    network = session.build(PoseEstimator, width=session.size(16, 64), depth=True)
    optimizer = session.optimizer(network, 6e-3)
    probabilities = lru_cache(
        lambda views: _probabilities(session.trained(NeuralMapper, "ans-mapper"), views)
    )

    def errors(views: Views, pairs: Ints, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Of odometry, and after each stage of its correction."""
        noise, made = LocobotNoise(rng), [Pose(*step) for step in views.made[pairs].tolist()]
        odometry = [noise.odometry(step, whole_step=True) for step in made]
        wanted: Floats = (
            np.array([a.to(b) for a, b in zip(odometry, made, strict=True)]) / network.SCALE
        )
        both = np.stack([2 * pairs, 2 * pairs + 1])
        maps = probabilities(views)[both] / 255
        inputs = maps, views.inverse_depth[both], odometry, views.commanded[pairs]
        predicted = network(*map(network.tensor, inputs))
        return network.tensor(wanted), network.tensor(wanted) - predicted

    for _ in session.stage(part, 2000, network, optimizer):
        views = views_of(session)
        left = errors(views, session.rng.integers(len(views.made), size=24), session.rng)[1]
        harm = (left * left.new_tensor([1, 1, HEADING_WEIGHT])).norm(dim=-1)
        gradient_step(optimizer, loss := harm.pow(LOSS_POWER).mean())
        session.log(loss=loss)
    views = views_of(session, held_out=True)
    with torch.no_grad():
        before, after = errors(views, np.arange(len(views.made)), np.random.default_rng(0))
    shares = (after.square().mean(1) / before.square().mean(0)).sqrt().tolist()
    by_maps, *_, by_both = np.round(shares, 3).tolist()
    session.export(part, network, error_left_in_x_y_yaw=by_both, by_maps_alone=by_maps)


def local_policy(session: Session, part: str) -> None:
    """Clone the planner, from depth and two waypoints."""
    policy = session.build(Recurrent, width=session.size(96, 512), pointers=len(WAYPOINTS))
    task = partial(PointGoals, count=64, radius=6.0, waypoints=WAYPOINTS)
    config = RolloutConfig(lambda rng: task(session.scenes, rng=rng))
    dagger(session, part, policy, config, length=600, rate=3e-3)
    steps = session.scaled(200, least=60)
    scores = evaluate(policy, lambda rng: task(session.held_out, rng=rng), steps, temperature=0.3)
    session.export(part, policy, **scores)


def global_policy(
    session: Session,
    part: str,
    mapped_area: Callable[[list[ExplorationEnv]], Floats] = area_seen,
    length: int = 100,
    evaluation_steps: int = 90,
) -> None:
    """Clone the next best view, and then maximize `mapped_area` by `length` iterations of PPO."""
    policy = session.build(GlobalPolicy, width=session.size(32, 256), semantic=False)
    config = RolloutConfig(
        lambda rng: ExplorationEnvs(session.scenes, 16, rng), steps=8, discount=0.9
    )
    dagger(session, f"{part}-cloning", policy, config, length=40, rate=4e-3)
    rewarded = partial(ExplorationEnvs, count=16, mapped_area=mapped_area)
    config = replace(config, environments=lambda rng: rewarded(session.scenes, rng=rng))
    ppo(session, part, policy, config, length, rate=3e-4)
    steps = session.scaled(evaluation_steps, least=10)
    scores = evaluate(policy, lambda rng: rewarded(session.held_out, rng=rng), steps, temperature=0)
    session.export(part, policy, **scores)


PARTS = {
    "ans-mapper": partial(mapper, color=False),
    "ans-pose": pose_estimator,
    "ans-local": local_policy,
    "ans-global": global_policy,
    "ans-mapper-rgb": partial(mapper, color=True),
}
