"""Fixtures for tests that need rclpy. `test_live.py` runs them; by hand:

python tests/interpreters.py -m pytest --confcutdir tests/ros/live tests/ros/live/check_safety.py
"""

from contextlib import ExitStack, closing
from pathlib import Path

import pytest


@pytest.fixture
def stack():
    if len(Path("/proc/net/route").read_text().splitlines()) > 1:
        pytest.exit("these tests would drive any robot on the network; see tests/ros/test_live.py")
    with ExitStack() as resources:
        yield resources


@pytest.fixture
def peer(stack):
    """A node of the test's own, which is the node's client and may play its robot."""
    from peers import Peer

    return stack.enter_context(closing(Peer()))


@pytest.fixture
def launch(stack, tmp_path):
    """Starts the command line in a process of its own, with a data folder of its own."""
    from peers import Process

    return lambda *arguments: stack.enter_context(closing(Process(arguments, tmp_path)))
