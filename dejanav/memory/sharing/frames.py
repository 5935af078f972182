"""Bringing other robots' maps into this robot's frame."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

from dejanav.core.geometry.poses import Pose
from dejanav.core.types.arrays import Floats
from dejanav.core.types.world import World
from dejanav.memory.place_recognition.deformation import Warp
from dejanav.memory.update.merging import Overlay


@dataclass(frozen=True)
class WarpChain:
    """A `Transform` by one warp after another, as into a stored model and out of it again."""

    warps: tuple[Warp, ...]

    def apply(self, points: Floats) -> Floats:
        """Move points."""
        return reduce(lambda moved, warp: warp.apply(moved), self.warps, points)

    def carry(self, pose: Pose) -> Pose:
        """Move a pose."""
        return reduce(lambda moved, warp: warp.carry(moved), self.warps, pose)

    def objects(self, world: World) -> World:
        """A map with its objects moved, and its grid as it was."""
        objects = reduce(lambda moved, warp: warp.instances(moved), self.warps, world.objects)
        return world.replace(objects=objects)

    def world(self, world: World, resolution: float) -> World:
        """A whole map, resampled."""
        return reduce(lambda moved, warp: warp.world(moved, resolution), self.warps, world)


def overlaid(maps: Iterable[tuple[World, WarpChain]], resolution: float) -> World | None:
    """Some maps as one in this robot's frame, each over those before it; None if there are none."""
    merged = None
    for world, chain in maps:
        moved = chain.world(world, resolution)
        merged = Overlay(merged).under(moved) if merged else moved
    return merged
