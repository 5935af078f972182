"""The FAISS index of all stored places, and the models behind them, loaded on demand."""

from collections.abc import Collection
from functools import lru_cache

import faiss
import numpy as np

from dejanav.core.arrays import Floats, Ints
from dejanav.memory.alignment import Chart
from dejanav.memory.descriptors import DIMENSIONS
from dejanav.memory.store import Store

#: A place's id in the index is its model's id times this, plus its position in the model.
_STRIDE = 2**24


class PlaceIndex:
    """A cache of a store, built from it when first needed and kept in step by `refresh`."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._index = faiss.IndexIDMap(faiss.IndexFlatIP(DIMENSIONS))
        self._revisions: dict[int, int] = {}
        self._positions: dict[int, Floats] = {}
        self._charts = lru_cache(maxsize=48)(lambda number, _: Chart(store.world(number)))

    def refresh(self) -> None:
        """Take in what any process has changed. Call it inside a transaction of the store."""
        revisions = self.store.revisions()
        for number, revision in self._revisions.items():
            if revisions.get(number) != revision:
                self._index.remove_ids(_ids_of(number))
                del self._positions[number]
        self._revisions = {n: r for n, r in self._revisions.items() if n in self._positions}
        for number in sorted(revisions.keys() - self._revisions.keys()):
            positions, descriptors = self.store.places(number)
            self._index.add_with_ids(descriptors, number * _STRIDE + np.arange(len(positions)))
            self._positions[number], self._revisions[number] = positions, revisions[number]

    def chart(self, number: int) -> Chart:
        """A model's map."""
        return self._charts(number, self._revisions[number])

    def nearest(
        self, descriptor: Floats, count: int, without: Collection[int] = ()
    ) -> list[tuple[int, Floats]]:
        """The model and position of the places most alike by cosine, in all but some models."""
        skipped = sum(len(self._positions.get(number, ())) for number in without)
        if self._index.ntotal <= skipped:
            return []
        # Ties are broken by id, so that the order in which models were loaded does not matter.
        scores, ids = self._index.search(descriptor[None], count + skipped + 8)
        ranked: Ints = ids[0][np.lexsort([ids[0], -scores[0]])]
        places = [divmod(place, _STRIDE) for place in ranked.tolist() if place >= 0]
        return [(n, self._positions[n][k]) for n, k in places if n not in without][:count]


def _ids_of(number: int) -> object:
    return faiss.IDSelectorRange(number * _STRIDE, (number + 1) * _STRIDE)
