"""Visits to generated houses that have been changed, for the benchmarks of memory."""

from dataclasses import replace

import numpy as np

import dejanav
from dejanav import ExploreGoal, PointGoal, Pose, Stop
from dejanav.sim.free_space import FreeSpace
from dejanav.sim.noise import Noise
from dejanav.sim.scene.house import Wall
from dejanav.sim.simulator import Simulator


def rearranged(house, rng):
    """A fifth of the furniture is gone, and another fifth is pushed by up to 0.6 m."""
    pieces = []
    for piece, luck in zip(house.furniture, rng.random(len(house.furniture)), strict=True):
        push = Pose(rng.uniform(0.1, 0.6), rng.uniform(-0.6, 0.6)) if luck < 0.2 else Pose()
        if luck < 0.8:
            pieces.append(replace(piece, pose=piece.pose.compose(push)))
    return replace(house, furniture=tuple(pieces))


def with_a_door_shut(house, rng):
    shut = rng.choice([k for k, wall in enumerate(house.walls) if wall.openings])
    walls = list(house.walls)
    walls[shut] = replace(walls[shut], openings=walls[shut].openings[1:])
    return replace(house, walls=tuple(walls))


def with_a_partition(house, rng):
    """A wall across the middle of a room, with a gap of 1.2 m at its end."""
    corners = np.array(house.rooms[rng.integers(len(house.rooms))].outline)
    (left, bottom), (right, top) = corners.min(axis=0), corners.max(axis=0)
    wall = Wall(((left + right) / 2, bottom), ((left + right) / 2, top - 1.2), 2.6)
    return replace(house, walls=(*house.walls, wall))


def floor_of(house, body):
    return FreeSpace(house.scene(), body)


def draw_poses(space, rng, count):
    """Poses that can all be reached from each other."""
    largest = space.islands == 1 + np.bincount(space.islands.ravel())[1:].argmax()
    spots = space.grid.points(rng.choice(np.argwhere(largest), count))
    return [Pose(x, y, rng.uniform(-3, 3)) for x, y in spots.tolist()]


def visit(pipeline, space, start, goal, store, steps=500, noise=None, **session):
    """Pursue a goal given in the house's frame. Returns whether it succeeded, and the agent."""
    sensors = set(pipeline.environment.options.sensors)
    robot, given = Simulator(space, start, sensors, noise or Noise(), pipeline.vocabulary), goal
    if isinstance(goal, PointGoal):
        x, y, _ = start.to(Pose(goal.x, goal.y))
        given = PointGoal(x=x, y=y)
    with dejanav.Session(pipeline, given, store, checkpoint_seconds=np.inf, **session) as agent:
        for _ in range(steps):
            if isinstance(action := agent.step(robot.observe()), Stop):
                break
            robot.move(action)
    if isinstance(goal, ExploreGoal):
        return action is Stop.EXPLORED and robot.truth.coverage >= 0.9, agent
    return action is Stop.ARRIVED and robot.truth.reached(goal), agent
