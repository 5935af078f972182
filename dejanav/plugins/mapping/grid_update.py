"""The occupancy update: one sweep's hits and misses, written into a grid's log-odds."""

import math
from typing import NamedTuple

import numpy as np

from dejanav import Box, Floats, Grid, Ints, Mask, Pose, inlined, kernel
from dejanav.plugins.mapping.sweep import BACKDROP, FLOOR, HIT, PERSON, STEP, UNSEEN, Sweep

#: Log-odds, in steps of about half a nat: what a hit adds, and a look through all of a cell takes.
HIT_GAIN, MISS_LOSS = 4, 4
#: Their bounds, which let two looks overturn any cell. A look through only part of a cell makes it
#: `GLIMPSED`. It takes one through all of it to make it `FREE`.
OCCUPIED, GLIMPSED, FREE = 7, -1, -2
#: Marks outside those bounds: an obstacle on a cell that was `FREE`; one that has stayed there;
#: and a cell whose transient obstacle expired while nobody looked.
TRANSIENT, MOVABLE, EXPIRED = Grid.MOVABLE + 1, Grid.MOVABLE, FREE - 1
#: Rays that are further apart than this, in meters, may pass on both sides of a post. What they
#: show is also out of place by as much, so they add to the map but do not renew it.
MAX_RAY_GAP = 0.08
#: A ray that ends this many cells behind a sure obstacle does so by range noise.
NOISE_CELLS = 3
#: In cells, a little over half a diagonal. A miss takes rays this far to each side of a cell's
#: center, which go on for twice as far.
HALF_DIAGONAL = 0.75


class Footprint(NamedTuple):
    """A sweep in the map frame."""

    #: The sensor's pose, and the outline of the free space from there on.
    sensor: Pose
    rim: Floats
    points: Floats
    #: The box around both.
    box: Box


def footprint_of(pose: Pose, sweep: Sweep) -> Footprint:
    """Of a sweep that was taken at a pose."""
    rim, sensor = np.empty((2 * len(sweep.reach) + 1, 2)), pose.compose(sweep.origin)
    points = pose.apply(sweep.points)
    return Footprint(
        sensor, rim, points, _outline(sweep.reach, sweep.spacing, *sensor, points, rim)
    )


def apply_sweep(
    grid: Grid,
    touched: Mask,
    sweep: Sweep,
    footprint: Footprint,
    roof: float,
    laser_level: int,
) -> Ints:
    """Update a grid that holds the footprint, in place, and note the cells that were `touched`.

    `roof` is the robot's height. `laser_level` is the laser's if there is a camera too, and else
    -1. Returns the hits that are transient: row, column, level before, and whether on a person.
    """
    sensor, rim, points, _ = footprint
    # For the kernels: the grid's corner x, y; the sensor's x, y and heading; and a cell's side.
    place = np.array([*grid.origin, *sensor, grid.resolution])
    view = np.array([sweep.spacing, sweep.eye, sweep.rise, roof, laser_level, sweep.clear.min()])
    layers = grid.evidence, grid.height, touched
    by_laser = sweep.eye == math.inf
    hits = _note_hits(grid.evidence, grid.height, points, place, sweep.spacing, by_laser)
    _clear(*layers, rim, place, view, sweep.reach, sweep.measured, sweep.clear)
    return _mark(*layers, hits, by_laser, laser_level)


@kernel
def _outline(
    reach: Floats, spacing: float, x: float, y: float, yaw: float, points: Floats, rim: Floats
) -> Box:
    rim[0, 0], rim[0, 1] = x, y
    for edge in range(len(reach) + 1):
        cos, sin = math.cos(yaw + edge * spacing), math.sin(yaw + edge * spacing)
        for sector in range(max(edge - 1, 0), min(edge + 1, len(reach))):
            k = sector + edge + 1
            rim[k, 0], rim[k, 1] = x + reach[sector] * cos, y + reach[sector] * sin
    left, bottom, right, top = x, y, x, y
    for part in (rim, points):
        for k in range(len(part)):
            left, right = min(left, part[k, 0]), max(right, part[k, 0])
            bottom, top = min(bottom, part[k, 1]), max(top, part[k, 1])
    return left, bottom, right, top


@inlined
def _in_shadow(evidence: Ints, height: Ints, spot: complex, sensor: complex, level: int) -> bool:
    # Whether a sure obstacle of this height stands just before a spot. Both points are in cells.
    back, found = sensor - spot, False
    back *= 0.5 / max(math.sqrt(back.real**2 + back.imag**2), 1.0)
    for k in range(1, 2 * NOISE_CELLS + 1):
        cell = np.uint32(spot.imag + k * back.imag), np.uint32(spot.real + k * back.real)
        found |= evidence[cell] == OCCUPIED and height[cell] >= level > FLOOR
    return found


@inlined
def _beside_obstacle(evidence: Ints, row: int, column: int) -> bool:
    # Such a cell holds that obstacle's edge, which some rays pass and others hit.
    found = False
    for k in range(9):
        found |= evidence[row - 1 + k // 3, column - 1 + k % 3] == OCCUPIED
    return found


@kernel
def _note_hits(
    evidence: Ints, height: Ints, points: Floats, place: Floats, spacing: float, by_laser: bool
) -> Ints:
    # Each point's row, column, top and kind, and its cell's evidence and height before this sweep.
    # Range noise is left out, so that walls do not grow thicker with time. A laser's long rays
    # have often glimpsed the cells behind a wall before it was sure.
    hits, count, size = np.empty((len(points), 6), dtype=np.int32), 0, place[5]
    sensor = complex(place[2] - place[0], place[3] - place[1]) / size
    for k in range(len(points)):
        x, y = (points[k, 0] - place[0]) / size, (points[k, 1] - place[1]) / size
        row, column, top = int(y), int(x), min(int(points[k, 2] * 100 + 0.5), 255)
        now, gap = evidence[row, column], abs(complex(x, y) - sensor) * size * spacing
        if (
            gap > MAX_RAY_GAP
            and now in (FREE, OCCUPIED)
            and _beside_obstacle(evidence, row, column)
        ):
            continue
        unsure = now == 0 or (by_laser and now == GLIMPSED)
        if not (unsure and _in_shadow(evidence, height, complex(x, y), sensor, top)):
            hits[count, 0], hits[count, 1], hits[count, 2] = row, column, top
            hits[count, 3], hits[count, 4] = points[k, 3], now
            hits[count, 5], count = height[row, column], count + 1
    return hits[:count]


@inlined
def _angle(x: float, y: float) -> float:
    # atan2 within [0, 2 pi), to 0.002 radians, which is a small part of a sector.
    ratio = min(abs(x), abs(y)) / max(abs(x), abs(y), 1e-12)
    angle = ratio * (math.pi / 4 + (1 - ratio) * (0.2447 + 0.0663 * ratio))
    angle = math.pi / 2 - angle if abs(y) > abs(x) else angle
    angle = math.pi - angle if x < 0 else angle
    return 2 * math.pi - angle if y < 0 else angle


@inlined
def _polar(first: int, dy: float, place: Floats, distances: Floats, angles: Floats) -> None:
    # Where a row's cells lie from the sensor, from one column on. The loop runs as SIMD.
    x, size, cos, sin = place[2] - place[0], place[5], math.cos(place[4]), math.sin(place[4])
    for k in range(len(distances)):
        dx = (np.int32(first + k) + 0.5) * size - x
        distances[k] = math.sqrt(dx * dx + dy * dy)
        angles[k] = _angle(cos * dx + sin * dy, cos * dy - sin * dx)


@inlined
def _row_spans(rim: Floats, place: Floats, rows: int) -> Floats:
    # In each row, only the cells between the outline's first and last crossing can be in view.
    spans, size = np.empty((rows, 2)), place[5]
    spans[:, 0], spans[:, 1] = np.inf, -np.inf
    for k in range(len(rim)):
        ax, ay = (rim[k - 1, 0] - place[0]) / size, (rim[k - 1, 1] - place[1]) / size
        bx, by = (rim[k, 0] - place[0]) / size, (rim[k, 1] - place[1]) / size
        slope = 1 / (by - ay + 1e-12)
        for row in range(int(min(ay, by)), int(max(ay, by)) + 1):
            for edge in (row, row + 1):
                cross = ax + (bx - ax) * min(max((edge - ay) * slope, 0.0), 1.0)
                spans[row, 0], spans[row, 1] = min(spans[row, 0], cross), max(spans[row, 1], cross)
    return spans


@kernel
def _clear(
    evidence: Ints,
    height: Ints,
    touched: Mask,
    rim: Floats,
    place: Floats,
    view: Floats,
    reach: Floats,
    measured: Mask,
    clear: Ints,
) -> None:
    y, size = place[3] - place[1], place[5]
    sensor = complex(place[2] - place[0], y) / size
    spacing, eye, rise, roof, laser_level, best = view
    sectors, last = clear.shape[0], clear.shape[1] - 1
    closed, spans = (
        sectors * spacing > math.tau - spacing / 2,
        _row_spans(rim, place, len(evidence)),
    )
    distances, angles = np.empty(evidence.shape[1]), np.empty(evidence.shape[1])
    for row in range(len(spans)):
        if spans[row, 0] > spans[row, 1]:
            continue
        first, count = int(spans[row, 0]), int(spans[row, 1]) + 1 - int(spans[row, 0])
        _polar(first, (row + 0.5) * size - y, place, distances[:count], angles)
        for n in range(count):
            column = np.uint32(first + n)
            now, top = evidence[row, column], height[row, column]
            if now == FREE and top <= best and touched[row, column]:
                continue
            distance, angle = distances[n], angles[n]
            sector, gap = np.uint32(angle / spacing), distance * spacing
            sparse = gap > MAX_RAY_GAP and EXPIRED < now < MOVABLE
            if (sparse and now < 0) or sector >= sectors or distance >= reach[sector]:
                continue
            level = clear[sector, min(int(distance / STEP), last) if last else 0]
            if level == UNSEEN:
                continue
            if now == 0 and eye == np.inf and distance + NOISE_CELLS * size > reach[sector]:
                spot = complex(column + 0.5, row + 0.5)
                if _in_shadow(evidence, height, spot, sensor, int(level)):
                    continue
            if now <= 0:
                height[row, column], touched[row, column] = min(level, top) if now else level, True
                evidence[row, column] = min(now, GLIMPSED)
            elif min(top / 100, roof) > eye + rise * distance:
                continue  # It may be above the view.
            elif eye == np.inf and laser_level >= 0 and top != laser_level:
                continue  # The camera saw it, and the laser may pass under it.
            if now == FREE or (sparse and now <= 0) or not measured[sector]:
                continue

            # A miss takes rays through all of the cell and past it, lower than what stands there.
            # That spares thin walls. For what stands on known floor, the middle ray is enough.
            reserve = HALF_DIAGONAL * size + (gap if sparse and now == OCCUPIED else 0.0)
            half, behind, worst = reserve / max(distance, size), distance + 2 * reserve, level
            half *= EXPIRED < now < MOVABLE
            for k in range(math.floor((angle - half) / spacing), int((angle + half) / spacing) + 1):
                near = k % sectors
                if not (closed or k == near) or 0 < reach[near] < behind:
                    worst = np.uint8(UNSEEN)
                elif measured[near]:
                    worst = max(worst, clear[near, min(int(behind / STEP), last)])
            if worst == UNSEEN or (now > 0 and worst > top):
                continue
            touched[row, column] = True
            if MISS_LOSS < now <= OCCUPIED:
                evidence[row, column] = now - MISS_LOSS
            else:
                evidence[row, column] = GLIMPSED if sparse else FREE
                height[row, column] = level if now > 0 else height[row, column]


@kernel
def _mark(
    evidence: Ints, height: Ints, touched: Mask, hits: Ints, by_laser: bool, laser_level: int
) -> Ints:
    transient, count = np.empty((len(hits), 4), dtype=np.int64), 0
    for k in range(len(hits)):
        cell, top, kind = (hits[k, 0], hits[k, 1]), hits[k, 2], hits[k, 3]
        was, level, now = hits[k, 4], hits[k, 5], evidence[cell]
        if kind > PERSON and min(was, now) < 0 and (kind == BACKDROP or level <= FLOOR):
            continue
        # What only the laser saw empty may hold a table. A drop never counts as transient.
        appeared = (
            was == FREE and max(level, FLOOR + 1) <= top and (by_laser or level != laser_level)
        )
        appeared = appeared and not _beside_obstacle(evidence, *cell)
        if was == TRANSIENT or (kind == HIT and appeared) or (kind == PERSON and was <= 0):
            evidence[cell] = TRANSIENT
            transient[count, 0], transient[count, 1] = cell
            transient[count, 2], transient[count, 3] = level, kind == PERSON
            count += 1
        elif was in (MOVABLE, EXPIRED):
            evidence[cell] = MOVABLE
        elif now != TRANSIENT:
            evidence[cell] = min(max(was, 0) + HIT_GAIN, OCCUPIED)
        before = max(level * (was > 0), height[cell] * (now > 0))
        # A transient obstacle that the laser sees stays at its level, so that it can clear it too.
        if evidence[cell] == TRANSIENT and (by_laser or before == laser_level):
            height[cell] = top if by_laser else before
        else:
            height[cell] = max(before, top)
        touched[cell] = True
    return transient[:count]
