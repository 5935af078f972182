"""Runs programs that probe the network where they can reach nothing but loopback."""

import os
import shutil
import subprocess

import pytest

_PREFIX = [
    "unshare",
    "--net",
    *(["--map-root-user"] if os.name == "posix" and os.geteuid() else []),
]
_ENVIRONMENT = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "RAY_USAGE_STATS_ENABLED": "0"}


def isolated(*command):
    """The command, to be run in a new network namespace. Skips the test if there can be none."""
    usable = shutil.which("unshare") and shutil.which("ip")
    if not usable or subprocess.run([*_PREFIX, "true"], capture_output=True).returncode:
        reason = "this needs Linux network namespaces, unshare and ip"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    variables = [f"{name}={value}" for name, value in _ENVIRONMENT.items()]
    script = 'ip link set lo up && exec env "$@"'
    return [*_PREFIX, "sh", "-c", script, "sh", *variables, *map(str, command)]
