"""An environment plugin: a robot, simulated or real."""

from collections.abc import Set
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import Field

from dejanav import (
    Body,
    Environment,
    Episode,
    Motion,
    Move,
    Observation,
    Truth,
    Vocabulary,
    load_pipeline,
)


class MyPlugin(Environment):
    """The embedded simulator on a slippery floor. Replace `_inner` with your own robot."""

    class Options(Environment.Options):
        slip: float = Field(0.05, ge=0, le=1, description="The chance that a motion does nothing")

    options: Options

    @cached_property
    def _inner(self) -> Environment:
        return load_pipeline("default").environment

    def gives(self) -> Set[str]:
        return self._inner.gives()

    @property
    def body(self) -> Body:
        return self._inner.body

    @property
    def truth(self) -> Truth:
        return self._inner.truth

    def start(
        self, episode: Episode, rng: np.random.Generator, vocabulary: Vocabulary
    ) -> Observation:
        self._rng = rng
        return self._inner.start(episode, rng, vocabulary)

    def step(self, motion: Motion) -> Observation:
        return self._inner.step(Move.WAIT if self._rng.random() < self.options.slip else motion)

    def files(self, scene: str) -> list[Path]:
        return self._inner.files(scene)
