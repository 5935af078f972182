"""SLAM and relocalization on the laser logs of real robots.

python benchmarks/logs.py [OUT]
"""

import numpy as np
from common import SHARED, scratch
from rosbags.rosbag2 import Reader, Writer

import dejanav

LOGS = SHARED / "data/laser"


def paired(trajectory, name):
    """Our positions and the reference's, as complex numbers, at the same scans."""
    ours, reference = np.loadtxt(trajectory), np.loadtxt(LOGS / f"{name}.reference.tum")
    nearest = np.abs(ours[:, :1] - reference[:, 0]).argmin(axis=1)
    return ours[:, 1:3] @ (1, 1j), reference[nearest, 1:3] @ (1, 1j)


def rigid_fit(ours, reference):
    """The rigid motion that best takes our positions to the reference's."""
    turn = np.vdot(ours - ours.mean(), reference - reference.mean())
    return lambda points: (points - ours.mean()) * turn / abs(turn) + reference.mean()


def rmse(errors):
    return np.sqrt(np.mean(np.abs(errors) ** 2))


def write_half(name, path, second):
    with Reader(LOGS / name) as reader, Writer(path, version=8) as writer:
        copies = {
            c.id: writer.add_connection(c.topic, c.msgtype, msgdef=c.msgdef.data, rihs01=c.digest)
            for c in reader.connections
        }
        messages = list(reader.messages())
        middle = len(messages) // 4 * 2
        for connection, time, data in messages[middle:] if second else messages[:middle]:
            writer.write(copies[connection.id], time, data)
    return path


def accuracy(out):
    for name in ("intel", "csail"):
        summary = dejanav.replay(LOGS / name, out / name)
        ours, reference = paired(out / name / "trajectory.tum", name)
        error = rmse(rigid_fit(ours, reference)(ours) - reference)
        speed = summary["recorded_seconds"] / summary["replay_seconds"]
        print(f"{name}: RMSE {error:.3f} m, {speed:.0f} times as fast as recorded", flush=True)


def relocalization(out):
    store = out / "csail/memory"
    first = dejanav.replay(write_half("intel", out / "a", False), out / "first", store=store)
    second = dejanav.replay(write_half("intel", out / "b", True), out / "second", store=store)
    # The alignment comes from the first half alone, so it cannot hide an error of the second.
    to_reference = rigid_fit(*paired(out / "first/trajectory.tum", "intel"))
    ours, reference = paired(out / "second/trajectory.tum", "intel")
    errors = np.abs(to_reference(ours) - reference)
    print(
        f"intel's first half is model {first['model']}; its second half recognized model "
        f"{second['recognized']} at scan {second['relocalized_at']}, "
        f"with RMSE {rmse(errors):.3f} m and at most {errors.max():.3f} m"
    )


if __name__ == "__main__":
    with scratch() as folder:
        accuracy(folder)
        relocalization(folder)
