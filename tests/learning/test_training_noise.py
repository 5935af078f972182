"""Robots in training err as the simulator's do."""

import numpy as np
import pytest

from dejanav import Pose
from dejanav.learning.envs.scene_batch import SceneBatch
from dejanav.learning.envs.tasks import PointGoals
from dejanav.learning.envs.vector_env import MOTIONS, UNCORRECTED
from dejanav.learning.networks.observation_encoding import pointer
from dejanav.learning.networks.weights import SHIPPED, read_tensors
from dejanav.sim.noise import LocobotNoise


@pytest.fixture(scope="module")
def scenes():
    return SceneBatch([0])


def test_most_episodes_are_noisy_and_their_goals_are_told_by_odometry(scenes):
    task = PointGoals(scenes, 32, np.random.default_rng(0), radius=3.0)
    for _ in range(10):
        task.step(task.expert_actions().argmax(axis=1))
    robots = task.robots
    told, true = task.observe()["pointers"], pointer(robots.poses, task.expert.goals)
    assert 0.5 < robots.noisy.mean() < 1
    assert np.array_equal(np.abs(told - true).max(axis=1) > 1e-5, robots.noisy & (robots.steps > 0))


def test_turns_scatter_as_in_the_simulator(scenes):
    robots, turns = PointGoals(scenes, 1, rng := np.random.default_rng(0)).robots, []
    start, noise = robots.poses[0] * (1, 1, 0), LocobotNoise(rng)
    for _ in range(1000):
        robots.place(0, 0, start, noisy=True)
        robots.move(np.array([1]))
        turns.append(robots.poses[0, 2])
    simulated = [noise.motion(Pose(*MOTIONS[1]), whole_step=True).yaw for _ in turns]
    assert np.percentile(turns, [10, 50, 90]) == pytest.approx(
        np.percentile(simulated, [10, 50, 90]), abs=0.012
    )


def test_odometry_errs_by_what_the_shipped_pose_estimator_leaves():
    left = read_tensors(SHIPPED / "ans-pose.safetensors")[1]["held_out"]["error_left_in_x_y_yaw"]
    assert left == pytest.approx(UNCORRECTED, abs=0.01)
