"""Each safety stop, against a plugin that always asks for full speed ahead."""

import signal
import time

import numpy as np
import pytest
from geometry_msgs.msg import Twist
from peers import PLUGINS, SIM_TIME, Rover, until

from dejanav import Pose

RAMMER = ["frontier", f"--set=end_to_end={PLUGINS}:Rammer", "--set=environment.sensors=[laser]"]
RAMMER += ["--set=localization=odometry", "--set=mapping=none", "--set=metrics=[]"]


@pytest.fixture
def rover(peer):
    return Rover(peer)


@pytest.fixture
def node(launch, rover):
    process = launch("ros", *RAMMER, "--task", "explore")
    rover.moving()
    return process


def test_it_is_silent_until_it_has_a_goal_and_then_keeps_to_the_limits(launch, peer, rover):
    slow = "--set=environment.velocities.max_linear=0.2"
    launch("ros", *RAMMER, "--set=end_to_end.angular=-9", slow)
    peer.status(state="idle")
    assert not peer.cancel().success
    time.sleep(1)
    assert rover.commands == []
    peer.send("explore")
    until(lambda: len(rover.commands) > 10 and rover.velocity[0])
    _, linear, angular = np.transpose(rover.commands)
    assert (linear.max(), angular.min()) == (0.2, -1.0)


@pytest.mark.parametrize("linear", [9, -9])
def test_it_stops_before_an_obstacle(launch, peer, linear):
    rover = Rover(peer, walls=(-0.7, 0.7, -9, 9))
    launch("ros", *RAMMER, "--task=explore", f"--set=end_to_end.linear={linear}")
    peer.complaint("an obstacle is in the way")
    assert 0.18 < rover.nearest < 0.3
    assert rover.velocity == (0, 0)
    rover.walls = (-9, 9, -9, 9)
    until(lambda: rover.velocity[0] * linear > 0)


def test_stale_or_useless_sensors_stop_it_until_they_are_back(node, peer, rover):
    for topic in ("scan", "odom"):
        rover.mute = {topic}
        assert rover.stopped_after(time.monotonic()) < 0.5
        peer.complaint(f"/{topic} is silent")
        rover.mute = set()
        rover.moving()

    rover.frozen = peer.node.get_clock().now().to_msg()
    assert rover.stopped_after(time.monotonic() + 0.05) < 0.5
    peer.complaint("/scan is unusable: its stamps do not advance")
    rover.frozen = None

    for spoil in (np.nan, -np.inf, 0.12):
        rover.spoil = lambda ranges: ranges
        rover.moving()
        rover.spoil = lambda ranges, spoil=spoil: np.full_like(ranges, spoil)
        assert rover.stopped_after(time.monotonic()) < 0.5


def test_cancel_error_and_odometry_jump(node, peer, rover, tmp_path):
    asked = time.monotonic()
    assert peer.cancel().success
    assert rover.stopped_after(asked) < 0.5
    peer.status(number=1, outcome="cancelled")

    peer.send("explore")
    rover.moving()
    (tmp_path / "raise").touch()
    assert rover.stopped_after(time.monotonic()) < 0.5
    assert "as asked" in peer.status(number=2, outcome="error")["reason"]

    (tmp_path / "raise").unlink()
    peer.send("explore")
    rover.moving()
    rover.origin = Pose(-20, 7, 0)
    assert rover.stopped_after(time.monotonic()) < 0.5
    assert "odometry jumped" in peer.status(number=3, outcome="error")["reason"]

    peer.send("explore")
    rover.moving()
    peer.send("Stop!")
    assert rover.stopped_after(time.monotonic()) < 0.5


def test_a_jam_is_felt_and_a_hung_plugin_stops_it(node, rover, tmp_path):
    until(lambda: rover.pose.x > 0.4)
    assert not (tmp_path / "collided").exists()
    rover.jammed = True
    until((tmp_path / "collided").exists, 10)
    rover.moving()
    (tmp_path / "hang").touch()
    assert rover.stopped_after(time.monotonic() + 0.1) < 0.5


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signals(node, peer, rover, number):
    node.popen.send_signal(number)
    assert rover.stopped_after(time.monotonic()) < 0.5
    assert node.popen.wait(60) == 0
    assert "Traceback" not in node.output
    peer.status(outcome="cancelled")


def test_a_stuck_detector_does_not_stall_the_control_loop(launch, rover, tmp_path):
    launch("ros", *RAMMER, "--task=explore", f"--set=perception={PLUGINS}:Stuck")
    until((tmp_path / "detecting").exists)
    until(lambda: rover.pose.x > 0.5)
    assert not (tmp_path / "detected").exists()


def test_a_stopped_clock_stops_it(launch, peer):
    commands = peer.listen(Twist, "/cmd_vel")
    robot = launch("ros-sim", "--clock", "--set=environment.sensors=[laser]")
    launch("ros", *RAMMER, "--task=explore", "--set=end_to_end.angular=9", *SIM_TIME)
    until(lambda: commands and commands[-1].angular.z)
    robot.popen.kill()
    until(lambda: commands[-1] == Twist(), 1)
    peer.complaint("/clock is silent")
