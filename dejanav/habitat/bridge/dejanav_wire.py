"""Calls into another interpreter. A message is JSON followed by its arrays' raw bytes."""

from __future__ import annotations

import contextlib
import json
import socket
import struct
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Sequence
from typing import Any

import numpy as np

#: The largest message, in bytes.
LIMIT = 2**30
_LENGTH = struct.Struct("<Q")
_TYPES = ("|b1", "|u1", "<u2", "<u4", "<i4", "<i8", "<f4", "<f8")


class Refusal(Exception):
    """The other side found a mistake in what the user supplied."""


class RemoteError(RuntimeError):
    """The other side raised, died or hung."""


def send(channel: socket.socket, message: Any) -> None:
    """Send plain data, which may hold arrays."""
    buffers = []

    def describe(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.str not in _TYPES:
            raise TypeError(f"{value!r:.60} cannot be sent")
        buffers.append(value.tobytes())
        return {"$array": value.dtype.str, "shape": value.shape}

    for part in [json.dumps(message, default=describe).encode(), *buffers]:
        channel.sendall(_LENGTH.pack(len(part)) + part)


def receive(channel: socket.socket) -> Any:
    """The next message. It raises `EOFError` once the other side has gone."""

    def restore(value: dict[str, Any]) -> Any:
        if "$array" not in value:
            return value
        if value["$array"] not in _TYPES:
            raise ValueError(f"arrays of {value['$array']} are not accepted")
        return np.frombuffer(_part(channel), value["$array"]).reshape(value["shape"])

    return json.loads(_part(channel), object_hook=restore)


def serve(service: object) -> None:
    """Answer calls of an object's methods, on the channel that `Remote` opened, until it closes."""
    with socket.socket(fileno=int(sys.argv[-1])) as channel, contextlib.suppress(EOFError, OSError):
        channel.setblocking(True)
        while True:
            method, arguments = receive(channel)
            try:
                reply = {"result": getattr(service, method)(**arguments)}
            except Refusal as error:
                reply = {"refusal": str(error)}
            except Exception:
                reply = {"error": traceback.format_exc()}
            send(channel, reply)


class Remote:
    """A process that runs `serve`. What it prints is kept, to explain its death."""

    def __init__(self, command: Sequence[str], timeout: float) -> None:
        self._name, self._timeout = command[0], timeout
        self._channel, theirs = socket.socketpair()
        self._channel.settimeout(timeout)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            try:
                self._process = subprocess.Popen(
                    [*command, str(theirs.fileno())],
                    pass_fds=[theirs.fileno()],
                    stdin=subprocess.DEVNULL,
                    stdout=self._log,
                    stderr=self._log,
                )
            except OSError as error:
                self._channel.close()
                self._log.close()
                raise Refusal(f"{command[0]}: cannot be run: {error.strerror}") from error

    @property
    def alive(self) -> bool:
        """Whether it can still be called."""
        return self._process.poll() is None

    def call(self, method: str, **arguments: Any) -> Any:
        """The result of one of the service's methods."""
        try:
            send(self._channel, [method, arguments])
            reply = receive(self._channel)
        except (EOFError, OSError, ValueError) as error:
            hung = isinstance(error, socket.timeout)
            self._end(0 if hung else 5)
            fate = f"ended with status {self._process.returncode}"
            fate = f"gave no answer in {self._timeout:g} s" if hung else fate
            raise RemoteError(f"{self._name} {fate}, in {method}(). {self._tail()}") from None
        if "refusal" in reply:
            raise Refusal(reply["refusal"])
        if "error" in reply:
            raise RemoteError(f"{self._name} failed in {method}():\n{reply['error']}")
        return reply["result"]

    def close(self) -> None:
        """End the process."""
        self._end(10)
        self._log.close()

    def _end(self, patience: float) -> None:
        self._channel.close()
        try:
            self._process.wait(patience)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _tail(self) -> str:
        self._log.seek(max(self._log.seek(0, 2) - 1000, 0))
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return f"Its last output: {' | '.join(lines[-6:])}" if lines else "It printed nothing."


def _part(channel: socket.socket) -> bytearray:
    (size,) = _LENGTH.unpack(_exactly(channel, _LENGTH.size))
    if size > LIMIT:
        raise ValueError(f"a message of {size} bytes is over the limit of {LIMIT}")
    return _exactly(channel, size)


def _exactly(channel: socket.socket, size: int) -> bytearray:
    data = bytearray(size)
    rest = memoryview(data)
    while rest:
        count = channel.recv_into(rest)
        if not count:
            raise EOFError
        rest = rest[count:]
    return data
