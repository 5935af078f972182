"""Plugins that misbehave. A file in the working folder sets each fault off."""

import time
from pathlib import Path

from dejanav import EndToEnd, Percept, Perception, Velocity


class Rammer(EndToEnd):
    class Options(EndToEnd.Options):
        linear: float = 9.0
        angular: float = 0.0

    def act(self, situation):
        if situation.observation.collided:
            Path("collided").touch()
        if Path("raise").exists():
            raise ZeroDivisionError("as asked")
        while Path("hang").exists():
            time.sleep(0.01)
        return Velocity(**self.options.model_dump())


class Stuck(Perception):
    def detect(self, observation):
        Path("detecting").touch()
        while not Path("release").exists():
            time.sleep(0.01)
        Path("detected").touch()
        return Percept(time=observation.time)
