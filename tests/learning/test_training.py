"""Each recipe, briefly: it learns, resumes, repeats and scales out."""

import csv
import subprocess
import sys
import time
from collections import defaultdict
from functools import partial

import numpy as np
import pytest
import torch
from helpers import simulator
from isolation import isolated

import dejanav
from dejanav import Camera, Mount, Observation, Pose
from dejanav.learning.envs import exploration_env
from dejanav.learning.envs.curiosity import Curiosity
from dejanav.learning.envs.interface import StepResult
from dejanav.learning.envs.scene_batch import SceneBatch
from dejanav.learning.envs.tasks import FreeExploration, PointGoals
from dejanav.learning.envs.vector_env import VectorEnv
from dejanav.learning.networks.observation_encoding import (
    CAMERA,
    DEPTH_SIDE,
    SENSOR_FEATURES,
    resampled,
    sensed,
)
from dejanav.learning.networks.policies import MOVES, Recurrent
from dejanav.learning.networks.weights import load_network, read_tensors
from dejanav.learning.training.algorithms import RolloutConfig, ppo
from dejanav.learning.training.rollouts import evaluate
from dejanav.learning.training.session import Session, Settings
from dejanav.sim.render.camera import Frame

ANTICIPATOR = ["train", "occant", "--part=occant-anticipator", "--out=o"]


@pytest.fixture(scope="module")
def scenes():
    return SceneBatch(range(2))


def curves(folder, stage):
    found = defaultdict(list)
    with (folder / f"curves/{stage}.csv").open() as file:
        for row in csv.DictReader(file):
            found[row["measure"]].append(float(row["value"]))
    return found


def change(values):
    """From the first quarter of a curve to the last."""
    quarter = max(len(values) // 4, 1)
    return np.mean(values[-quarter:]) - np.mean(values[:quarter])


@pytest.mark.parametrize(
    ("part", "scale", "stage", "measure", "least"),
    [
        ("ans-mapper", 0.02, "", "loss", -0.1),
        ("ans-pose", 0.04, "", "loss", -0.3),
        ("ans-local", 0.035, "", "loss", -0.2),
        ("ans-global", 0.06, "-cloning", "loss", -0.1),
        ("occant-anticipator", 0.015, "", "loss", -0.1),
        ("semexp", 0.02, "-cloning", "loss", -0.1),
        ("mole-encoder", 0.02, "", "blind_loss", -0.1),
    ],
)
def test_it_learns(tmp_path, part, scale, stage, measure, least):
    (file,) = dejanav.train(part.split("-")[0], tmp_path, scale=scale, parts=[part])
    assert change(curves(tmp_path, part + stage)[measure]) / least > 1
    assert read_tensors(file)[1]["recipe"]["scale"] == scale


def test_td3_learns(tmp_path):
    before, after = (
        read_tensors(*dejanav.train("gdae", tmp_path / str(scale), scale=scale))[1]["held_out"]
        for scale in (1e-4, 0.1)
    )
    assert after["success"] > before["success"] + 0.25
    assert np.finfo(float).tiny / 2 > 0, "training leaves the caller's arithmetic as it was"


def test_curiosity_teaches_the_explorer_to_get_around(tmp_path, scenes):
    (file,) = dejanav.train("cbet", tmp_path, scale=0.06, parts=["cbet-explorer"])
    before, after = (
        evaluate(
            load_network(Recurrent, file, untrained), partial(FreeExploration, scenes, 16), 300
        )
        for untrained in (True, False)
    )
    assert after["curiosity"] > 1.1 * before["curiosity"]
    assert after["square_meters_visited"] > 1.1 * before["square_meters_visited"]


def test_own_weights_run_in_a_pipeline_and_a_seed_repeats_them(cli, tmp_path):
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        arguments = ["--part=cbet-transfer", "--scale=0.002", f"--seed={seed}", f"--out={name}"]
        assert "cbet-transfer.safetensors" in cli("train", "CBET", *arguments)
    a, b, c = (read_tensors(tmp_path / n / "cbet-transfer.safetensors")[0] for n in "abc")
    assert all(torch.equal(a[name], b[name]) for name in a)
    assert not torch.equal(a["task.heads.weight"], c["task.heads.weight"])
    assert torch.equal(a["explorer.heads.weight"], c["explorer.heads.weight"])
    cli("episodes", "generated:1:3", "--task=point", "--count=1", "--out=e.jsonl")
    settings = ["--set=end_to_end.weights=a/cbet-transfer.safetensors", "--set=max_steps=5"]
    assert "timeout" in cli("run", "cbet", "--episodes=e.jsonl", *settings, "--out=r")
    assert "differs in seed" in cli("train", "cbet", "--scale=0.002", "--out=a", status=2)
    assert "Did you mean 'semexp'" in cli("train", "semex", status=2)


def test_a_killed_run_goes_on_from_its_checkpoint(tmp_path):
    code = (
        "import dejanav.learning.training.session as s; s.CHECKPOINT_SECONDS = 0; "
        "from dejanav.cli import main; main()"
    )
    process = subprocess.Popen(
        [sys.executable, "-c", code, *ANTICIPATOR, "--scale=0.015"], cwd=tmp_path
    )
    checkpoint = tmp_path / "o/checkpoints/occant-anticipator.safetensors"
    while process.poll() is None and not (
        checkpoint.exists() and read_tensors(checkpoint)[1]["done"] > 9
    ):
        time.sleep(0.02)
    process.kill()
    process.wait()
    done, steps = read_tensors(checkpoint)[1]["done"], []
    arguments = {"scale": 0.015, "parts": ["occant-anticipator"]}
    dejanav.train("occant", tmp_path / "o", progress=lambda _, k, __: steps.append(k), **arguments)
    assert steps == list(range(done + 1, 54))
    assert read_tensors(checkpoint)[0]["0/0/step"] == 53
    assert len(curves(tmp_path / "o", "occant-anticipator")["loss"]) == 27


def test_two_processes_under_torchrun_keep_one_network(tmp_path):
    (tmp_path / "train.py").write_text(
        "import os\n"
        "from dejanav.learning.training.session import Session\n"
        "from dejanav.cli import main\n"
        "export = Session.export\n"
        "def report(self, part, network, **results):\n"
        "    total = sum(p.double().sum().item() for p in network.parameters())\n"
        "    open(os.environ['RANK'], 'w').write(f'{total} {self.scenes.slots[0].cost.shape}')\n"
        "    export(self, part, network, **results)\n"
        "Session.export = report\n"
        "main()\n"
    )
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
    ]
    command = isolated("GLOO_SOCKET_IFNAME=lo", *torchrun, "train.py", *ANTICIPATOR, "--scale=0.01")
    subprocess.run(command, cwd=tmp_path, check=True, timeout=1200)
    (weights, houses), (other_weights, other_houses) = (
        (tmp_path / k).read_text().split(" ", 1) for k in "01"
    )
    assert weights == other_weights
    assert houses != other_houses
    assert (
        read_tensors(tmp_path / "o/occant-anticipator.safetensors")[1]["recipe"]["processes"] == 2
    )
    assert change(curves(tmp_path / "o", "occant-anticipator")["loss"]) < 0


class Cue:
    """The first of three steps shows which move will be paid at the last."""

    def __init__(self, rng):
        self.rng, self.time, self.cues = rng, 0, rng.integers(3, size=64)

    def observe(self):
        return {"senses": 3 * np.eye(SENSOR_FEATURES)[self.cues] * (self.time == 0)}

    def step(self, actions):
        self.time = (self.time + 1) % 3
        paid, ended = (actions == self.cues) * (self.time == 0), np.full(64, self.time == 0)
        self.cues = np.where(ended, self.rng.integers(3, size=64), self.cues)
        return StepResult(paid * 1.0, ended, np.zeros(64, dtype=bool), {}, {"success": paid[ended]})


def test_ppo_learns_what_takes_memory(tmp_path):
    session = Session(Settings("test"), tmp_path, torch.device("cpu"), lambda *_: None)
    policy = session.build(Recurrent, width=16, pointers=0)
    assert evaluate(policy, Cue, 30)["success"] < 0.45
    ppo(session, "cue", policy, RolloutConfig(Cue, steps=6), 40, rate=1e-2)
    assert evaluate(policy, Cue, 30)["success"] > 0.9


class Wage:
    """Every step pays 1. An episode ends after its second, by a time limit or for good."""

    def __init__(self, time_limit, rng):
        self.time_limit, self.time = time_limit, 0

    def observe(self):
        return {"senses": np.zeros((16, SENSOR_FEATURES))}

    def step(self, actions):
        self.time += 1
        ended = np.full(16, self.time % 2 == 0)
        truncated = ended & self.time_limit
        final = {"senses": self.observe()["senses"][truncated]}
        return StepResult(np.ones(16), ended, truncated, final, {})


@pytest.mark.parametrize(("time_limit", "expected"), [(True, 1 / (1 - 0.7)), (False, 1 + 0.7)])
def test_ppo_bootstraps_at_a_time_limit_only(tmp_path, time_limit, expected):
    session = Session(Settings("test"), tmp_path, torch.device("cpu"), lambda *_: None)
    policy = session.build(Recurrent, width=8, pointers=0)
    config = RolloutConfig(partial(Wage, time_limit), steps=4, batches=2, discount=0.7)
    ppo(session, "wage", policy, config, 50, rate=1e-2)
    inputs = {"senses": torch.zeros(1, 1, SENSOR_FEATURES)}
    value = policy(inputs, torch.zeros(1, 8), torch.ones(1, 1))[1].item()
    assert value == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("task", [PointGoals, FreeExploration])
def test_a_time_limit_gives_the_inputs_from_before_the_restart(scenes, task):
    """A robot that only turns left sees the same again after every twelve turns."""
    envs, seen = task(scenes, 1, np.random.default_rng(0)), []
    envs.robots.noisy[:] = False
    while not (result := envs.step(np.array([1]))).ended[0]:
        seen.append(envs.observe()["senses"])
    assert result.truncated[0]
    assert result.final_inputs["senses"] == pytest.approx(seen[-12], abs=1e-3)
    assert envs.observe()["senses"] != pytest.approx(seen[-12], abs=1e-3)


def test_exploration_is_truncated_by_distance_and_terminated_by_the_goal(scenes, monkeypatch):
    monkeypatch.setattr(exploration_env, "LENGTH", 8.0)
    envs = exploration_env.ExplorationEnvs(scenes, 16, np.random.default_rng(0), seeking=True)
    results = [envs.step(envs.expert_actions().argmax(axis=1)) for _ in range(6)]
    ended, truncated = (
        sum(getattr(r, key).sum() for r in results) for key in ("ended", "truncated")
    )
    assert 0 < truncated < ended
    assert truncated == sum(len(r.final_inputs.get("goal", ())) for r in results)


def test_training_collides_as_the_simulator_does(scenes):
    rng, bumps = np.random.default_rng(0), 0
    robots, start = VectorEnv(scenes, 1, rng), scenes.slots[1].spot(rng)
    robots.place(0, 1, np.add(start, [*scenes.offsets[1], 0]))
    twin = simulator(scenes.slots[1].house, start)
    for move in rng.choice(3, 300, p=[0.8, 0.15, 0.05]):
        robots.move(np.array([move]))
        twin.move(MOVES[move])
        bumps += robots.collided[0]
    assert bumps > 20
    assert robots.poses[0, :2] - scenes.offsets[1] == pytest.approx(twin.truth.pose[:2])


def test_training_sees_what_the_simulator_shows(scenes):
    houses = np.array([0, 1] * 5)
    poses = scenes.spots(houses, np.random.default_rng(0))
    for house, pose, image in zip(houses, poses, scenes.depth_images(houses, poses), strict=True):
        own = Pose(*(pose[:2] - scenes.offsets[house]), pose[2])
        depth = Frame(scenes.slots[house].free_space.scene, CAMERA, own).depth()
        assert np.median(np.abs(resampled(depth, CAMERA, DEPTH_SIDE) / image - 1)) < 0.01


def test_encoding_uses_the_observations_own_camera(scenes):
    tilted = Camera(mount=Mount(z=0.88, pitch=0.1))
    scene, pose = scenes.slots[0].free_space.scene, scenes.slots[0].spot(np.random.default_rng(0))
    level, seen = (
        Observation(time=0, odometry=Pose(), depth=Frame(scene, camera, pose).depth())
        for camera in (CAMERA, tilted)
    )
    wrong, right = (
        np.abs(sensed(each, Pose(), CAMERA) - sensed(level, Pose(), CAMERA)).mean()
        for each in (seen, seen.model_copy(update={"camera": tilted}))
    )
    assert right < wrong / 3


def test_the_expert_reaches_its_goals(scenes):
    task, arrivals = PointGoals(scenes, 16, np.random.default_rng(0)), []
    for _ in range(200):
        arrivals += task.step(task.expert_actions().argmax(axis=1)).metrics["success"].tolist()
    assert len(arrivals) > 20
    assert np.mean(arrivals) > 0.95


def test_curiosity_fades_with_repetition_and_ignores_turns(scenes):
    robots = VectorEnv(scenes, 1, np.random.default_rng(0))
    robots.place(0, 0, scenes.spots(np.array([0]), robots.rng)[0])
    curiosity, senses = Curiosity(robots), robots.sense(np.array([0]))
    rewards = [curiosity.reward(senses, np.ones((1, 16)))[0] for _ in range(3)]
    assert rewards == [1 / 2, 1 / 4, 1 / 6]
    before = curiosity.panorama()
    robots.move(np.array([1]))
    assert np.array_equal(curiosity.panorama(), before)
