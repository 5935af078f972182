"""The abstract-model memory."""

from pathlib import Path

from dejanav import Context, Estimate, Memory, Observation, Recollection, Store, World
from dejanav.memory.index import PlaceIndex
from dejanav.memory.visit import Visit


class AbstractModelMemory(Memory):
    """Keeps a scene graph of each floor in SQLite, and recognizes it from any starting spot."""

    _index: PlaceIndex | None = None

    def open(self, store: Path, writable: bool) -> None:
        self.close()
        self._index = index = PlaceIndex(Store(store, writable))
        with index.store.transaction():
            index.refresh()

    def reset(self, context: Context) -> None:
        super().reset(context)
        self._visit = Visit(self._opened())

    def recall(self, observation: Observation, estimate: Estimate, world: World) -> Recollection:
        return self._visit.recall(world, estimate.pose, corrected=bool(estimate.corrections))

    def commit(self, receipt: str) -> int | None:
        return self._visit.commit(receipt)

    def committed(self, receipt: str) -> int | None:
        return self._opened().store.model_of(receipt)

    def close(self) -> None:
        if self._index:
            self._index.store.close()
        self._index = None

    def _opened(self) -> PlaceIndex:
        if self._index is None:
            raise RuntimeError("call open() with a store before the first episode")
        return self._index
