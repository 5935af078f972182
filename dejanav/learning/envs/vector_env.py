"""A vector environment of robots with discrete actions."""

from functools import cache

import numpy as np

from dejanav.core.geometry.motion import step_motions
from dejanav.core.geometry.poses import Pose
from dejanav.core.types.arrays import Floats, Ints
from dejanav.core.types.body import Steps
from dejanav.learning.envs.scene_batch import SceneBatch
from dejanav.learning.networks.observation_encoding import senses
from dejanav.sim.noise import LocobotNoise

STEPS = Steps()
#: The distance in meters within which a robot has arrived; point goals allow a little more.
REACH = 0.21
#: The motion of each move.
MOTIONS = step_motions(STEPS)
#: The shares of odometry's error in x, y and yaw that `ans-pose` leaves, as its file records.
UNCORRECTED = np.array([0.25, 0.37, 0.05])
#: Errors are drawn from this many samples of the simulator's model, which is not vectorized.
_SAMPLES = 2048


@cache
def _errors() -> tuple[Floats, Floats]:
    """Samples of a LoCoBot's errors: in actuation for each move, and in corrected odometry."""
    noise, steps = LocobotNoise(np.random.default_rng(0)), [Pose(*row) for row in MOTIONS]
    made = [[noise.motion(step, whole_step=True) for step in steps] for _ in range(_SAMPLES)]
    reported = [noise.odometry(Pose(), whole_step=True) for _ in range(_SAMPLES)]
    return np.array(made) - MOTIONS, np.array(reported) * UNCORRECTED


class VectorEnv:
    """Moves are 0 (forward), 1 (left) and 2 (right). They collide as in the simulator."""

    def __init__(self, scenes: SceneBatch, count: int, rng: np.random.Generator) -> None:
        self.scenes, self.rng = scenes, rng
        self.houses = np.zeros(count, dtype=int)
        self.poses: Floats = np.zeros((count, 3))
        self.moves, self.collided = np.full(count, -1), np.zeros(count, dtype=bool)
        self.steps = np.zeros(count, dtype=int)
        #: Which robots have a LoCoBot's errors, and the poses that all have by dead reckoning.
        self.noisy, self.estimates = np.zeros(count, dtype=bool), self.poses.copy()

    def place(self, robot: int, house: int, pose: Floats, noisy: bool = False) -> None:
        """Begin an episode."""
        self.houses[robot], self.poses[robot] = house, pose
        self.noisy[robot], self.estimates[robot] = noisy, pose
        self.moves[robot], self.collided[robot], self.steps[robot] = -1, False, 0

    def sense(self, indexes: Ints) -> Floats:
        """The sensor features of some robots."""
        depth = self.scenes.depth_images(self.houses[indexes], self.poses[indexes])
        return senses(depth, self.moves[indexes], self.collided[indexes])

    def move(self, moves: Ints) -> None:
        """One step for all."""
        (actuation, odometry), noisy, before = _errors(), self.noisy[:, None], self.poses
        samples = self.rng.integers(_SAMPLES, size=(2, len(moves)))
        motions = MOTIONS[moves] + noisy * actuation[samples[0], moves]
        self.poses, blocked = self.scenes.collisions.move(before, motions)
        reported = _rotated(self.poses - before, -before[:, 2]) + noisy * odometry[samples[1]]
        self.estimates = self.estimates + _rotated(reported, self.estimates[:, 2])
        self.moves, self.collided, self.steps = moves.copy(), blocked & (moves == 0), self.steps + 1


def _rotated(motions: Floats, angles: Floats) -> Floats:
    shifts = (motions[:, 0] + 1j * motions[:, 1]) * np.exp(1j * angles)
    return np.column_stack([shifts.real, shifts.imag, motions[:, 2]])
