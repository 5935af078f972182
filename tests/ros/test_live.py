"""Runs the tests in ``live`` with real rclpy, each file in a network of its own."""

import os
import subprocess
from pathlib import Path

import pytest
from interpreters import ROOT, with_ros

LIVE = Path(__file__).parent / "live"


@pytest.mark.parametrize("file", sorted(path.name for path in LIVE.glob("check_*.py")))
def test_with_real_ros(file):
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", f"--confcutdir={LIVE}"]
    command = with_ros("-m", "pytest", *options, LIVE / file)
    variables = {name: value for name, value in os.environ.items() if "PYTEST" not in name}
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout.splitlines()[-1]
