"""A*, Dijkstra and fast marching behind one interface."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dejanav.core.arrays import Floats, Ints, kernel
from dejanav.core.errors import Failure, NavigationError
from dejanav.core.marching import descend, march

Planner = Literal["astar", "dijkstra", "fmm"]


@dataclass(frozen=True)
class Plan:
    """A path of rows and columns from the start to a goal, and its cost."""

    path: Ints
    cost: float
    #: The cost to go from each cell that the search settled; inf elsewhere.
    remaining: Floats


def plan(
    cost: Floats, start: Ints, goals: Ints, planner: Planner = "fmm", beyond: float = 0.0
) -> Plan:
    """The cheapest path to any of `goals`, given each cell's cost to cross (inf: impassable).

    A* and Dijkstra move to the 8 neighbors and cut no corner; fast marching moves in any
    direction. The search goes on for `beyond` past the start. Failures are `NavigationError`s.
    """
    start, goals = np.asarray(start), np.asarray(goals, dtype=np.int64).reshape(-1, 2)
    if not len(goals):
        raise NavigationError(Failure.NO_GOAL)
    if (start < 0).any() or (start >= cost.shape).any() or not cost[tuple(start)] < np.inf:
        raise NavigationError(Failure.START_BLOCKED)
    goals = goals[((goals >= 0) & (goals < cost.shape)).all(axis=1)]
    if not len(goals := goals[cost[tuple(goals.T)] < np.inf]):
        raise NavigationError(Failure.GOAL_BLOCKED)

    if planner == "fmm":
        remaining = march(cost, goals, until=start, beyond=beyond)
        path = descend(remaining, start)
    else:
        remaining, path = _search_graph(cost, start, goals, planner == "astar", beyond)
    if not remaining[tuple(start)] < np.inf:
        raise NavigationError(Failure.UNREACHABLE)
    return Plan(path, float(remaining[tuple(start)]), remaining)


def _search_graph(
    cost: Floats, start: Ints, goals: Ints, guided: bool, beyond: float
) -> tuple[Floats, Ints]:
    """Searches from the goals, so that each settled cell knows its cost to go."""
    padded = np.pad(cost.astype(np.float32, copy=False), 1, constant_values=np.inf)
    width = padded.shape[1]
    seeds = np.unique((goals[:, 0] + 1) * width + goals[:, 1] + 1)
    last = (int(start[0]) + 1) * width + int(start[1]) + 1
    total, path = np.full(padded.size, np.inf), np.empty(padded.size, dtype=np.int32)
    rate = float(padded.min()) if guided else 0.0
    length = _best_first(padded.ravel(), width, seeds, last, rate, float(beyond), total, path)
    cells = np.column_stack(np.divmod(path[:length].astype(np.int64), width)) - 1
    return np.ascontiguousarray(total.reshape(padded.shape)[1:-1, 1:-1]), cells


@kernel
def _best_first(
    cost: Floats,
    width: int,
    seeds: Ints,
    last: int,
    rate: float,
    beyond: float,
    total: Floats,
    path: Ints,
) -> int:
    # A binary heap of open cells, keyed by cost so far plus `rate` times the octile distance left.
    count, root2 = len(cost), math.sqrt(2)
    keys, cells = np.empty(count), np.empty(count, dtype=np.int32)
    so_far, parent = np.empty(count), np.empty(count, dtype=np.int32)
    place = np.zeros(count, dtype=np.int32)
    last_row, last_column = last // width, last % width
    size, limit = 0, np.inf
    for seed in seeds:
        size += 1
        keys[size], cells[size], place[seed], so_far[seed], parent[seed] = 0.0, seed, size, 0.0, -1
    while size > 0 and keys[1] <= limit:
        cell = cells[1]
        total[cell] = so_far[cell]
        if cell == last:
            if beyond == 0:
                break
            limit = keys[1] + beyond
        key, moved = keys[size], cells[size]
        size -= 1
        slot = 1
        while 2 * slot <= size:
            child = 2 * slot + (2 * slot < size and keys[2 * slot + 1] < keys[2 * slot])
            if keys[child] >= key:
                break
            keys[slot], cells[slot], place[cells[child]] = keys[child], cells[child], slot
            slot = child
        keys[slot], cells[slot], place[moved] = key, moved, slot

        row, column = cell // width - last_row, cell % width - last_column
        for i in range(-1, 2):
            for j in range(-1, 2):
                near = cell + i * width + j
                if (
                    total[near] < np.inf
                    or max(cost[near], cost[cell + j], cost[near - j]) == np.inf
                ):
                    continue
                value = total[cell] + (cost[cell] + cost[near]) * (root2 / 2 if i and j else 0.5)
                slot = place[near]
                if slot == 0:
                    size += 1
                    slot = size
                elif value >= so_far[near]:
                    continue
                so_far[near], parent[near] = value, cell
                a, b = abs(row + i), abs(column + j)
                # The slight excess prefers, among equal paths, the one that is furthest along.
                key = value + rate * (1 + 1e-9) * (max(a, b) + (root2 - 1) * min(a, b))
                while slot > 1 and keys[slot // 2] > key:
                    above = slot // 2
                    keys[slot], cells[slot], place[cells[above]] = keys[above], cells[above], slot
                    slot = above
                keys[slot], cells[slot], place[near] = key, near, slot

    length, step = 0, last if total[last] < np.inf else -1
    while step >= 0:
        path[length], step = step, parent[step]
        length += 1
    return length
