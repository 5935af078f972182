"""SLAM on drives around a ring of corridors, with one kind of fault at a time."""

import math
from functools import cache
from itertools import accumulate, pairwise

import numpy as np
import pytest
from helpers import flat, piece, ready, simulator, wall

from dejanav import Body, Camera, Laser, Mount, Observation, Pose, Scan, Velocity
from dejanav.plugins.localization.manhattan import ManhattanPrior
from dejanav.plugins.localization.motion_filter import MotionFilter
from dejanav.plugins.localization.pose_graph import PoseGraph
from dejanav.plugins.localization.scans import from_depth, from_laser
from dejanav.plugins.localization.slam import Slam

CORE = [(3, 2.5), (8, 2.5), (8, 5), (3, 5)]
RING = flat(
    *(piece("fridge", 0.5, 0.6), piece("shelf", 10.7, 3), piece("sofa", 6, 7, -1.57)),
    *(piece("dresser", 5, 0.3, 1.57), piece("wardrobe", 0.4, 5.5), piece("oven", 10.5, 7)),
    walls=[wall(CORE[k - 1], CORE[k]) for k in range(4)],
    size=(11, 7.5),
)
CORNERS = 1.7 + 1.4j, 9.4 + 1.4j, 9.4 + 5.9j, 1.7 + 5.9j
LASER, DEPTH = Body(camera=None, laser=Laser()), Body()
both = pytest.mark.parametrize("body", [LASER, DEPTH], ids=["laser", "depth"])


def path(*stops):
    """Poses 0.2 m or 0.3 rad apart, along straight lines."""
    poses = [Pose(stops[0].real, stops[0].imag, float(np.angle(stops[1] - stops[0])))]
    for start, end in pairwise(stops):
        turn = poses[-1].bearing((end.real, end.imag))
        for count, (way, angle) in (abs(turn) / 0.3, (0, turn)), (5 * abs(end - start), (1, 0)):
            for _ in range(count := round(count)):
                step = Pose(way * abs(end - start) / count, 0, angle / count)
                poses.append(poses[-1].compose(step))
    return poses


LAP = path(*CORNERS, CORNERS[0], 6 + 1.4j)


def sense(body, pose, house=RING):
    seen = simulator(house, pose, body).observe()
    return {"ranges": seen.ranges, "depth": seen.depth}


@cache
def readings(body):
    return [sense(body, pose) for pose in LAP]


def wheels(poses, noise=0.0, scale=1.0, veer=0.0):
    rng, odometry = np.random.default_rng(0), [Pose()]
    for before, after in pairwise(poses):
        x, y, yaw = rng.normal(before.to(after), noise).tolist()
        odometry.append(odometry[-1].compose(Pose(x * scale, y, yaw + veer * x)))
    return odometry


def drive(body, odometry, fault=lambda k, fields: {}, seen=None, period=0.2, **options):
    """The estimates. `fault` gives the fields of step k that are different."""
    slam, estimates = ready(Slam(**options), body), []
    for k, (pose, reading) in enumerate(zip(odometry, seen or readings(body), strict=True)):
        fields = {"time": k * period, "odometry": pose, **reading}
        estimates.append(slam.locate(Observation(**fields | fault(k, fields))))
    return estimates


def errors(estimates, poses=LAP):
    return np.array(
        [poses[0].to(p).distance(e.pose) for p, e in zip(poses, estimates, strict=True)]
    )


def statuses(estimates):
    return {estimate.status for estimate in estimates}


@both
def test_exact_odometry_comes_out_nearly_exact(body):
    estimates = drive(body, wheels(LAP))
    assert errors(estimates).max() < 0.015
    assert not any(estimate.corrections for estimate in estimates)


@both
def test_noisy_odometry_is_corrected_and_the_covariance_covers_the_error(body):
    estimates = drive(body, odometry := wheels(LAP, 0.015, 1.02, 0.02))
    unaided = np.mean([LAP[0].to(a).distance(b) for a, b in zip(LAP, odometry, strict=True)])
    assert errors(estimates).mean() < min(0.15, unaided / 3)
    assert statuses(estimates) == {"tracking"}
    sigmas = np.sqrt([estimate.covariance[:2, :2].trace() for estimate in estimates])
    assert np.mean(errors(estimates) / sigmas) < 2
    assert sigmas.max() < 0.4


def test_the_scale_of_odometry_is_learned_for_a_bare_corridor():
    body, hall = Body(camera=None, laser=Laser(max_range=5)), flat(size=(30, 2))
    poses = path(1 + 1j, 20 + 1j)
    seen = [sense(body, pose, hall) for pose in poses]
    estimates = drive(body, wheels(poses, 0.002, 1.04), seen=seen)
    assert errors(estimates, poses).max() < 0.15  # Uncorrected, the blind 15 m give 0.6.


LOST = np.eye(3) * 1e4
ODOMETRY_FAULTS = {
    "slip": lambda k, f: {"odometry": Pose(0.4 * (k > 20)).compose(f["odometry"])},
    "jump": lambda k, f: {"odometry": Pose(3, -2, 1).compose(f["odometry"])} if k > 50 else {},
    "lost": lambda k, f: {"odometry": Pose(), "odometry_covariance": LOST} if 50 < k < 56 else {},
    "nan": lambda k, f: {"odometry": Pose(math.nan)} if k == 30 else {},
    "absent": lambda k, f: {"odometry": Pose(), "odometry_covariance": LOST},
    "stuck": lambda k, f: {"odometry": Pose()},
}


@pytest.mark.parametrize("fault", ODOMETRY_FAULTS.values(), ids=ODOMETRY_FAULTS)
def test_failed_odometry_is_overruled(fault):
    estimates = drive(LASER, wheels(LAP, 0.003), fault)
    assert errors(estimates)[3:].max() < 0.05
    assert statuses(estimates) == {"tracking"}


def test_without_odometry_many_observations_may_come_between_two_scans():
    poses = [pose for pose in LAP[:40] for _ in range(8)]
    seen = [readings(LASER)[k // 8] if k % 8 == 0 else {} for k in range(len(poses))]
    estimates = drive(LASER, poses, ODOMETRY_FAULTS["absent"], seen, period=0.025)
    assert errors(estimates, poses)[::8].max() < 0.05


def test_a_skewed_scan_is_straightened():
    laser, velocity = Laser(time_increment=0.15 / 360), Velocity(linear=0.3, angular=1.0)
    room, ranges = flat(size=(4, 4)), np.empty(360, np.float32)
    for first in range(0, 360, 10):
        seconds = (first + 4.5) * laser.time_increment
        pose = Pose(2 + 0.3 * seconds, 2, seconds)
        ranges[first : first + 10] = sense(LASER, pose, room)["ranges"][first : first + 10]

    def off_the_walls(velocity):
        points = from_laser(ranges, laser, velocity, 0.18)[0].points
        return np.ptp(np.maximum(abs(points.real), abs(points.imag)))

    assert off_the_walls(velocity) < 0.03 < 0.2 < off_the_walls(None)


def test_two_lasers_take_turns_and_some_observations_have_no_scan():
    half = {"beams": 180, "first_angle": -math.pi / 2}
    lasers = [Laser(**half, mount=Mount(x=x, z=0.2, yaw=yaw)) for x, yaw in ((0.1, 0), (-0.1, 3))]
    bodies = [Body(camera=None, laser=laser) for laser in lasers]
    seen = [
        {**sense(bodies[k % 3], pose), "laser": lasers[k % 3]} if k % 3 < 2 else {}
        for k, pose in enumerate(LAP)
    ]
    assert errors(drive(bodies[0], wheels(LAP, 0.005, 1.03, 0.02), seen=seen)).max() < 0.06


def test_depth_takes_over_from_a_silent_laser():
    seen = [
        (laser if k < 30 else depth)
        for k, (laser, depth) in enumerate(zip(readings(LASER), readings(DEPTH), strict=True))
    ]
    assert errors(drive(Body(laser=Laser()), wheels(LAP, 0.01), seen=seen))[-1] < 0.05


@pytest.mark.parametrize(
    "angles", [{}, {"yaw": 0.8}, {"roll": math.pi / 2}, {"roll": 0.3, "pitch": 0.3, "yaw": -2}]
)
def test_a_camera_in_any_orientation_gives_points_on_the_walls(angles):
    camera, pose = Camera(mount=Mount(x=0.1, z=0.8, **angles)), Pose(2, 2, 0.3)
    depth = sense(Body(camera=camera), pose, flat(size=(4, 4)))["depth"]
    scan = from_depth(depth, camera)[0].moved(pose._replace(x=0, y=0))
    distances = -(scan.points * scan.normals.conj()).real
    assert len(scan) > 30
    assert np.quantile(np.abs(distances - np.median(distances)), 0.8) < 0.003
    assert np.median(distances) == pytest.approx(2, abs=0.06)


def with_people(ranges, *centers):
    """A scan with discs of 0.25 m at these spots in the body's frame."""
    ranges, directions = ranges.copy(), np.exp(1j * Laser().angles())
    for center in centers:
        local = center * directions.conj()
        hit = (local.real > 0) & (np.abs(local.imag) < 0.25)
        ranges[hit] = np.minimum(
            ranges[hit], local.real[hit] - np.sqrt(0.0625 - local.imag[hit] ** 2)
        )
    return ranges


@pytest.mark.parametrize("speed", [0.5, 1.0, 1.5])
def test_somebody_walking_ahead_in_a_bare_corridor_does_not_pull(speed):
    body, hall = Body(camera=None, laser=Laser(max_range=6)), flat(size=(30, 2))
    poses = path(2 + 1j, 14 + 1j)

    def walker(k, fields):
        return {
            "ranges": with_people(fields["ranges"], 1 + (speed - 1) * 0.2 * k + (speed < 1) * 6)
        }

    odometry, seen = wheels(poses, 0.003), [sense(body, pose, hall) for pose in poses]
    alone, led = drive(body, odometry, seen=seen), drive(body, odometry, walker, seen)
    assert alone[-1].pose.distance(led[-1].pose) < 0.1


def test_a_crowd_is_no_kidnap_and_does_not_stay_in_the_submaps():
    slam, clear = ready(Slam(), LASER), sense(LASER, (3, 2.5, 0), flat())["ranges"]
    for k in range(12):
        crowd = 0.9 * np.exp(1j * (np.arange(6) * math.tau / 6 + 0.2 * k)) * (0 < k < 11)
        ranges = with_people(clear, *crowd[crowd != 0])
        estimate = slam.locate(Observation(time=k, odometry=Pose(), ranges=ranges))
        assert (estimate.status, Pose().distance(estimate.pose) < 0.01) == ("tracking", True)
    assert np.abs(slam._map.submaps[0].points).min() > 1


@both
def test_a_blocked_sensor_is_no_kidnap(body):
    def block(k, fields):
        name = "depth" if body.camera else "ranges"
        return {name: np.full_like(fields[name], 0.6)} if k in (20, 21) else {}

    estimates = drive(body, wheels(LAP), block)
    assert "restarted" not in statuses(estimates)
    assert errors(estimates)[-1] < 0.05


@both
def test_a_kidnap_is_detected_and_tracking_begins_anew(body):
    spin = [Pose(9.6, 6, 0.4 * k) for k in range(16)]
    odometry = wheels(LAP[:15] + [LAP[14].compose(spin[0].to(pose)) for pose in spin], 0.005)
    seen = readings(body)[:15] + [sense(body, pose) for pose in spin]
    estimates = drive(body, odometry, seen=seen, period=1)
    found = [estimate.status for estimate in estimates]
    restart = found.index("restarted")
    assert set(found[:15] + found[restart + 1 :]) == {"tracking"}
    assert set(found[15:restart]) == {"doubtful"}
    assert estimates[restart].keyframe == (restart, estimates[restart].pose)


@pytest.mark.parametrize(("close_loops", "low", "high"), [(True, 0, 0.1), (False, 0.5, 9)])
def test_a_loop_closure_takes_out_drift_gathered_while_blind(close_loops, low, high):
    blind = [pose.y > 2.5 and k > 45 for k, pose in enumerate(LAP)]
    odometry = wheels(LAP, 0.02)
    odometry = [Pose(0.012 * sum(blind[:k])).compose(pose) for k, pose in enumerate(odometry)]
    estimates = drive(
        LASER, odometry, lambda k, f: {"ranges": None} if blind[k] else {}, close_loops=close_loops
    )
    assert low <= errors(estimates)[-1] < high
    assert any(estimate.corrections for estimate in estimates) is close_loops

    keyframes = {}
    for k, estimate in enumerate(estimates):
        assert not estimate.corrections or keyframes.keys() <= estimate.corrections.keys()
        keyframes |= estimate.corrections
        time, pose = estimate.keyframe
        assert keyframes.setdefault(time, pose) == pose, "only a correction moves a keyframe"
        assert time in np.arange(k + 1) * 0.2


@pytest.mark.parametrize(("angle", "squared"), [(0.08, True), (0.6, False)])
def test_after_a_blind_stretch_walls_that_are_nearly_square_give_the_heading(angle, squared):
    body, hall = Body(camera=None, laser=Laser(max_range=4)), flat(size=(30, 2))
    poses = path(2 + 1j, 16 + 1j)
    seen = [{} if 10 < k < 40 else sense(body, pose, hall) for k, pose in enumerate(poses)]
    # While blind, odometry declares a heading error of 0.01 rad a step, and makes one of `angle`.
    declared = {"odometry_covariance": np.diag([0, 0, 1e-4])}
    steps = [a.to(b)._replace(yaw=angle * (k == 25)) for k, (a, b) in enumerate(pairwise(poses))]
    odometry = list(accumulate(steps, Pose.compose, initial=Pose()))
    last = drive(body, odometry, lambda k, f: declared, seen)[-1]
    assert last.pose.yaw == pytest.approx(0 if squared else angle, abs=0.02)


def test_further_laps_add_no_nodes_and_no_points():
    slam, count, sizes = ready(Slam(), LASER), len(path(*CORNERS, CORNERS[0])) + 5, []
    assert LAP[count - 1] == pytest.approx(LAP[0])
    poses, rng = LAP[:count] * 6, np.random.default_rng(0)
    for k, odometry in enumerate(wheels(poses, 0.01, 1.02, 0.02)):
        ranges = rng.normal(readings(LASER)[k % count]["ranges"], 0.015).astype(np.float32)
        estimate = slam.locate(Observation(time=0.2 * k, odometry=odometry, ranges=ranges))
        if k % count == count - 1:
            sizes.append((len(slam._map.submaps), sum(map(len, slam._map.submaps))))
    assert sizes[-1][0] == sizes[1][0]
    assert sizes[-1][1] < 1.1 * sizes[2][1]
    assert Pose().distance(estimate.pose) < 0.02


def test_wrong_closures_do_not_bend_the_graph():
    rng, step, sigmas = np.random.default_rng(0), Pose(0.5, 0, math.tau / 40), (0.02, 0.02, 0.01)
    true, graph, covariance = [Pose()], PoseGraph(Pose()), np.diag(np.square(sigmas))
    for k in range(60):
        true.append(true[-1].compose(step))
        graph.extend(k, Pose(*rng.normal(step, sigmas)), covariance)
    for k in 0, 6, 12, 18:
        graph.connect(k, k + 40, Pose(), covariance)
    for k in 3, 25:
        graph.connect(k, k + 20, Pose(0.3), covariance)
    optimization = graph.optimize()
    next(optimization)
    late = graph.extend(60, step, covariance)
    list(optimization)
    assert np.abs(graph.poses[:late, :2] - np.array(true)[:, :2]).max() < 0.25
    assert graph.pose(60).to(graph.pose(late)) == pytest.approx(step)
    assert graph.edges["ends"][graph.edges["closure"], 0].tolist() == [0, 6, 12, 18]


def test_walls_that_are_nearly_square_by_chance_do_not_turn_the_map():
    def walls(angle):
        return Scan(np.arange(20) * 0.1j, np.full(20, np.exp(1j * angle)), np.full(20, 0.01))

    motion, prior = MotionFilter(), ManhattanPrior()
    prior.observe(0, walls(0), Pose())
    assert prior.correction(walls(0.04), 0, 0.02**2) == pytest.approx(-0.04)
    assert prior.correction(walls(0.5), 0, 0.02**2) is None
    assert prior.correction(walls(0.04), 0, 0) is None

    motion.advance(Pose(1, 0, 0), None)
    motion.predict()
    motion.update(None)
    motion.noise[:] = 1e-6  # Later scans show that odometry is nearly exact.
    drift, lost = motion.take_drift()
    assert (drift[2, 2] > 0.05**2, lost) == (True, pytest.approx(1e-6))
