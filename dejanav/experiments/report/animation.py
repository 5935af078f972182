"""The demo's animation: the camera's view beside the agent's map, as a GIF."""

import io
from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw

from dejanav.core.geometry.poses import Pose
from dejanav.core.hooks import hookimpl
from dejanav.core.types.actions import Action, Stop
from dejanav.core.types.episode import Episode, Truth
from dejanav.core.types.world import Situation
from dejanav.viz.pictures import MapPainter, font

#: In pixels: the size of the camera's view and of the map, and the height of the caption.
VIEW, MAP, CAPTION = (400, 300), (400, 300), 30
#: A frame is taken every so many steps. A step and the last frame last these milliseconds.
STEPS_PER_FRAME, STEP, LAST_FRAME = 3, 50, 1800
#: The meters of margin round the map; and the meters and radians of the default camera's view cone.
MARGIN, CONE, HALF_FOV = 0.4, 0.9, 0.69
INK = "#0f172a"


class Animation:
    """An observer that draws the episodes whose ids are given, each with its caption."""

    def __init__(self, captions: Mapping[str, str]) -> None:
        self._blanks = {name: _blank(caption) for name, caption in captions.items()}
        self._frames: list[Image.Image] = []
        self._durations: list[int] = []

    @hookimpl
    def dejanav_episode_started(self, truth: Truth) -> None:
        """The map is drawn in the scene's frame, so that visits can be compared."""
        self._start, self._path = truth.pose, [truth.pose]
        self._corners = truth.grid.corners[0] - MARGIN, truth.grid.corners[2] + MARGIN

    @hookimpl
    def dejanav_step(self, episode: Episode, situation: Situation, action: Action) -> None:
        """Add a frame."""
        if episode.id not in self._blanks:
            return
        self._path.append(pose := self._start.compose(situation.pose))
        last = isinstance(action, Stop)
        if len(self._path) % STEPS_PER_FRAME and not last:
            return
        frame = self._blanks[episode.id].copy()
        if (color := situation.observation.color) is not None:
            frame.paste(Image.fromarray(color).resize(VIEW, Image.Resampling.NEAREST), (0, CAPTION))
        frame.paste(self._map(situation, pose, str(episode.goal)), (VIEW[0], CAPTION))
        draw = ImageDraw.Draw(frame)
        driven = np.linalg.norm(np.diff(np.array(self._path)[:, :2], axis=0), axis=1).sum()
        draw.text((frame.width - 10, CAPTION / 2), f"{driven:.1f} m", "white", font(15), "rm")
        self._frames.append(frame.quantize(96, Image.Quantize.FASTOCTREE))
        self._durations.append(LAST_FRAME if last else STEPS_PER_FRAME * STEP)

    def gif(self) -> bytes:
        """All that was filmed, as an animation that loops."""
        file, (first, *rest) = io.BytesIO(), self._frames
        first.save(file, "gif", save_all=True, append_images=rest, duration=self._durations, loop=0)
        return file.getvalue()

    def _map(self, situation: Situation, pose: Pose, goal: str) -> Image.Image:
        grid = situation.world.grid
        painter = MapPainter(grid.moved(self._start, grid.resolution), *self._corners, MAP)
        painter.objects([item.moved(self._start) for item in situation.world.objects], goal)
        painter.line(self._path, "#2563eb", 3)
        painter.line([pose.ahead(CONE, HALF_FOV), pose[:2], pose.ahead(CONE, -HALF_FOV)], INK, 1)
        painter.dots(pose[:2], INK, 5)
        return painter.image


def _blank(caption: str) -> Image.Image:
    """A frame with only its caption, which takes longer to draw than all the rest."""
    frame = Image.new("RGB", (VIEW[0] + MAP[0], VIEW[1] + CAPTION), INK)
    ImageDraw.Draw(frame).text((10, CAPTION / 2), caption, "white", font(15), "lm")
    return frame
