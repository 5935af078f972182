"""The stored map of a large building, which takes memory only for what is known and compared."""

import copy

from dejanav.core.grid.blocks import Blocks
from dejanav.core.grid.occupancy import Grid
from dejanav.core.types.world import World
from dejanav.memory.place_recognition.alignment import MatchMap
from dejanav.memory.place_recognition.deformation import Warp

#: Meters of the map that are kept around what is compared, beside the largest object.
MARGIN = 2.0


class SparseMap(MatchMap):
    """Its grid is kept in blocks, and `around` gives the part that a comparison reads."""

    def __init__(self, world: World) -> None:
        self._blocks, dense = Blocks(world.grid), MatchMap(world)
        super().__init__(world.replace(grid=Grid.unknown(world.grid.resolution)))
        self.corners = world.grid.corners
        self.scan, self.field = dense.scan, dense.field
        self.surface = dense.surface[dense.surface[:, 0].argsort(kind="stable")]
        self._xs = self.surface[:, 0].copy()
        self._margin = MARGIN + max((item.size for item in world.objects), default=0.0)

    def unabridged(self) -> World:
        return self.whole.replace(grid=self._blocks.part(self.corners))

    def around(self, other: MatchMap, warp: Warp) -> MatchMap:
        part, margin = copy.copy(self), self._margin + warp.most_bend
        part.grid = self._blocks.part(warp.apply(other.corners), margin)
        (left, bottom), _, (right, top), _ = part.grid.corners
        strip = self.surface[slice(*self._xs.searchsorted([left, right]))]
        part.surface = strip[(bottom <= strip[:, 1]) & (strip[:, 1] < top)]
        return part
