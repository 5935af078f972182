"""An episode as a unit of work that any process can do, and can safely do again."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dejanav.core.config.documents import Document
from dejanav.core.files import write_text
from dejanav.core.garbage import seldom_collected
from dejanav.core.interfaces import Memory
from dejanav.core.pipeline import Pipeline
from dejanav.core.stores import Location
from dejanav.core.types.episode import Episode
from dejanav.experiments.analysis.scoring import Result
from dejanav.experiments.execution.rollout import Player
from dejanav.experiments.execution.spectator import Spectator


@dataclass(frozen=True)
class Setup:
    """All that a process needs to play a run's episodes."""

    run_id: str
    name: str
    settings: dict[str, Any]
    seed: int
    store: Location | None
    #: If the store is written to: the file that holds a result while its episode is committed.
    pending: Path | None
    #: The local files that the pipeline reads.
    files: tuple[Path, ...] = ()
    building: str | None = None

    def receipt(self, episode: str) -> str:
        """What an episode is stored under."""
        return f"{self.run_id}/{episode}"

    def open(self, memory: Memory) -> None:
        """Give a robot's memory the run's store, if it has one."""
        if self.store:
            memory.realtime = False
            memory.open(self.store, writable=self.pending is not None)
            memory.building = self.building


@dataclass(frozen=True)
class Job:
    """One episode of a run, and the files that its scene and goal are read from."""

    setup: Setup
    episode: Episode
    files: tuple[Path, ...] = ()
    #: The file to record the episode to, and the address of a live viewer.
    recording: Path | None = None
    viewer: str | None = None


class JobRunner:
    """Does jobs in this process, keeping the last run's pipeline open."""

    def __init__(self, observers: Iterable[object] = ()) -> None:
        self._spectator = Spectator()
        self._observers = [*observers, self._spectator]
        self._open: tuple[Setup, Player] | None = None

    def run(self, job: Job) -> Result:
        """Play an episode and commit it to memory, unless that was done before an interruption."""
        setup, episode = job.setup, job.episode
        player = self._player(setup)
        memory, receipt = player.pipeline.memory, setup.receipt(episode.id)
        if memory and setup.pending and setup.pending.exists():
            result: Result = json.loads(setup.pending.read_text(encoding="utf-8"))
            if result["id"] == episode.id and (model := memory.committed(receipt)) is not None:
                return result | {"model": model}

        def save_pending(result: Result) -> None:
            if setup.pending:
                write_text(setup.pending, json.dumps(self._spectator.finish(result)))

        with seldom_collected(), self._spectator.watching(episode, job.recording, job.viewer):
            result = player.play(episode, receipt, save_pending)
            player.announce(episode, result)
            return self._spectator.finish(result)

    def close(self) -> None:
        """Close the open pipeline."""
        if self._open:
            self._open[1].close()
        self._open = None

    def _player(self, setup: Setup) -> Player:
        if self._open is None or self._open[0] != setup:
            self.close()
            pipeline = Pipeline(Document(setup.settings), setup.name)
            pipeline.prepare()
            if pipeline.memory:
                setup.open(pipeline.memory)
            self._open = setup, Player(pipeline, setup.seed, self._observers, setup.open)
        return self._open[1]
