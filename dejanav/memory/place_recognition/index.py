"""The FAISS index of all stored places, and the models behind them, loaded on demand."""

import heapq
import json
import logging
import os
import zlib
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any, BinaryIO, Generic, TypeVar

import faiss
import numpy as np

from dejanav.core.types.appearance import Embedding
from dejanav.core.types.arrays import Floats, Ints
from dejanav.core.types.objects import PLAUSIBLE
from dejanav.memory.place_recognition.alignment import MatchMap
from dejanav.memory.place_recognition.constellations import Landmarks
from dejanav.memory.place_recognition.descriptors import DIMENSIONS
from dejanav.memory.place_recognition.sparse_map import SparseMap
from dejanav.memory.scene_graph.layout import Layout
from dejanav.memory.storage.store import INDEX_NAME, Store

log = logging.getLogger(__name__)

#: Up to this many places, the search is exact and the index is built afresh by each process.
EXACT_PLACES = 50_000
#: Beyond that, places are kept in clusters, and a search reads about this many of them.
PLACES_SEARCHED = 60_000
#: It reads a share of the clusters between these, and at least this many. The least share holds
#: from 4 million places on, and keeps the recall at 10 million above 0.95.
MIN_PROBED, MAX_PROBED, MIN_PROBES = 0.015, 0.25, 8
#: Clusters are trained on this many places each. FAISS recommends 39 to 256.
PER_CLUSTER = 64
#: The index is saved once this share of its places are new, which bounds the work after a restart.
UNSAVED_SHARE = 0.05
#: So many more places are fetched than were asked for, so that ties at the end can be broken.
SPARE = 8
#: Models are read in batches of this many. The caches hold this many maps, those of four look-ups,
#: and this many models' positions and landmarks.
BATCH, CACHED_MAPS, CACHED_POSITIONS = 64, 48, 1024
#: A place's id in the index is its model's id times this, plus its number in the model.
_STRIDE = 2**24

_T = TypeVar("_T")


class _ModelCache(Generic[_T]):
    """What was read of the models last used. A model's new revision takes its old one's room."""

    def __init__(self, read: Callable[[int], _T], models: int) -> None:
        self._of_model = lru_cache(models)(lambda number: lru_cache(1)(lambda _: read(number)))

    def __call__(self, number: int, revision: Hashable) -> _T:
        return self._of_model(number)(revision)

    def clear(self) -> None:
        self._of_model.cache_clear()


class PlaceIndex:
    """A cache of a store. Search it and read its maps inside `current`.

    With a `space`, it is of the snapshots of that space and not of the places. With `first`, it
    is only of the models from that id on, and is never saved.
    """

    def __init__(
        self, store: Store, space: str = "", dimensions: int = DIMENSIONS, first: int = 0
    ) -> None:
        # One query gains nothing from threads, and a process forked after using them would hang.
        faiss.omp_set_num_threads(1)
        self.store, self._dimensions, self._first = store, dimensions, first
        self._read = partial(store.places, space=space, dimensions=dimensions)
        prefix = f"{zlib.crc32(f'{space} {dimensions}'.encode()):08x}." if space else ""
        self._path = store.folder / (prefix + INDEX_NAME) if store.folder and not first else None
        self._others = lru_cache(maxsize=4)(
            lambda space, size: PlaceIndex(store, space, size, first)
        )
        self._index: Any = None
        self._identity = ""
        self._revisions: dict[int, int] = {}
        self._state: int | None = None
        self._unsaved = 0
        self._maps = _ModelCache(self._read_map, CACHED_MAPS)
        self._landmarks = _ModelCache(self._read_landmarks, CACHED_POSITIONS)
        self._layouts = _ModelCache(store.layout, CACHED_POSITIONS)
        self._positions = _ModelCache(lambda number: self._read(number)[0], CACHED_POSITIONS)

    def refresh(self) -> None:
        """Take in what any process has changed."""
        if self.store.revision() == self._state:
            return
        with self.store.transaction():
            identity, state, self._state = self.store.generation(), self.store.revision(), None
            if identity != self._identity:
                self._identity = identity
                self._load()
            self._follow(revisions := self.store.revisions(self._first))
            if self._index.ntotal > self._capacity():
                self._cluster(revisions)
            if self._clustered and self._unsaved > UNSAVED_SHARE * self._index.ntotal:
                self._save()
            self._state = state

    @contextmanager
    def current(self) -> Iterator[None]:
        """In this block the index is up to date, and no other process changes what it holds."""
        with self.store.transaction():
            self.refresh()
            yield

    @property
    def size(self) -> int:
        """How many places it holds."""
        return int(self._index.ntotal)

    def has_models(self, without: Collection[int] = ()) -> bool:
        """Whether there is any model but these."""
        return len(self._revisions) > len(self._revisions.keys() & without)

    def holds(self, number: int) -> bool:
        """Whether a model was there at the last refresh."""
        return number in self._revisions

    def map_of(self, number: int, revision: int | None = None) -> MatchMap:
        """A model's map. Outside `current`, give the revision that the model has now."""
        return self._maps(number, self._revisions[number] if revision is None else revision)

    def landmarks(self, number: int) -> Landmarks:
        """Those of `map_of`, which are quicker to read and take little memory."""
        return self._landmarks(number, self._revisions[number])

    def layout(self, number: int) -> Layout:
        """`Store.layout`, which is read anew only if the store had changed at the last refresh."""
        return self._layouts(number, (self._identity, self._state))

    def release_maps(self) -> None:
        """Empty the cache of maps."""
        self._maps.clear()

    def of_snapshots(self, like: Embedding) -> "PlaceIndex":
        """The index of the store's snapshots that can be compared with this."""
        return self._others(like.space, len(like.vector))

    def search(self, descriptor: Floats, count: int, without: Collection[int] = ()) -> Ints:
        """The model and number of the places most alike by cosine, in all but some models."""
        _, models, numbers = self.search_all(descriptor[None], count, without)
        return np.column_stack([models[models > 0], numbers[models > 0]])

    def nearest(
        self, descriptor: Floats, count: int, without: Collection[int] = ()
    ) -> list[tuple[int, Floats]]:
        """As `search`, with each place's position."""
        found = self.search(descriptor, count, without).tolist()
        return [(n, self.positions(n)[k]) for n, k in found]

    def nearest_in(
        self, models: Collection[int], descriptor: Floats, count: int
    ) -> list[tuple[int, Floats]]:
        """As `nearest`, in a few models only."""
        found = [
            (score, number, position)
            for number in sorted(models)
            for positions, vectors in [self._read(number)]
            for score, position in zip(vectors @ descriptor, positions, strict=True)
        ]
        return [entry[1:] for entry in heapq.nlargest(count, found, key=lambda entry: entry[0])]

    def search_all(
        self, descriptors: Floats, count: int, without: Collection[int] = ()
    ) -> tuple[Floats, Ints, Ints]:
        """For each descriptor, a row of cosines, models and numbers. Model -1 fills a row up."""
        ranges = [_ids_of(number) for number in without]
        selectors = ranges[:1]
        for other in ranges[1:]:
            selectors.append(faiss.IDSelectorOr(selectors[-1], other))
        options = {"sel": faiss.IDSelectorNot(selectors[-1])} if selectors else {}
        if self._clustered:
            share = min(max(PLACES_SEARCHED / max(self._index.ntotal, 1), MIN_PROBED), MAX_PROBED)
            nprobe = max(round(share * self._index.nlist), MIN_PROBES)
            parameters = faiss.SearchParametersIVF(nprobe=nprobe, **options)
        else:
            parameters = faiss.SearchParameters(**options)
        scores, ids = self._index.search(descriptors, count + SPARE, params=parameters)
        # Ties are broken by id, so that the order in which models were loaded does not matter.
        order = np.lexsort([ids, -scores])[:, :count]
        models, numbers = np.divmod(np.take_along_axis(ids, order, 1), _STRIDE)
        return np.take_along_axis(scores, order, 1), models, numbers

    def positions(self, number: int) -> Floats:
        """Where a model's places are."""
        return self._positions(number, self._revisions[number])

    def _read_map(self, number: int) -> MatchMap:
        world = self.store.inferred_world(number)
        return SparseMap(world) if world.grid.is_large else MatchMap(world)

    def _read_landmarks(self, number: int) -> Landmarks:
        objects = self.store.inferred_objects(number)
        return Landmarks.of([item for item in objects if item.belief >= PLAUSIBLE])

    @property
    def _clustered(self) -> bool:
        return hasattr(self._index, "nlist")

    def _capacity(self) -> int:
        return 4 * self._index.nlist**2 if self._clustered else EXACT_PLACES

    def _follow(self, revisions: dict[int, int]) -> None:
        """Remove and add the models that have changed, until the index is over its capacity."""
        for number in [n for n, known in self._revisions.items() if revisions.get(n) != known]:
            self._index.remove_ids(_ids_of(number))
            del self._revisions[number]
        new = sorted(revisions.keys() - self._revisions.keys())
        for start in range(0, len(new), BATCH):
            if self._index.ntotal > self._capacity():
                return
            batch = {number: self._read(number)[1] for number in new[start : start + BATCH]}
            ids = np.concatenate([n * _STRIDE + np.arange(len(v)) for n, v in batch.items()])
            self._index.add_with_ids(np.concatenate(list(batch.values())), ids)
            self._revisions |= {number: revisions[number] for number in batch}
            self._unsaved += len(ids)

    def _cluster(self, revisions: dict[int, int]) -> None:
        """Build an inverted file (IVF) of 8-bit vectors, with √N clusters for N places."""
        rest = revisions.keys() - self._revisions.keys()
        total = self._index.ntotal + sum(len(self._read(number)[0]) for number in rest)
        clusters = round(total**0.5)
        every = max(total // (PER_CLUSTER * clusters), 1)
        sample = np.concatenate([self._read(n)[1][::every].copy() for n in sorted(revisions)])
        index = faiss.index_factory(
            self._dimensions, f"IVF{clusters},SQ8", faiss.METRIC_INNER_PRODUCT
        )
        index.cp.min_points_per_centroid = 1
        index.train(sample)
        self._index, self._revisions = index, {}
        self._follow(revisions)

    def _load(self) -> None:
        """Start from the index file if it is whole and this store's, and else from nothing."""
        self._index = faiss.IndexIDMap(faiss.IndexFlatIP(self._dimensions))
        self._revisions, self._unsaved = {}, 0
        if self._path is None:
            return
        try:
            with self._path.open("rb") as file:
                checksum, header, start = file.read(4), file.readline(), file.tell()
                if _checksum(file) != checksum:
                    raise ValueError("it is damaged")
                identity, revisions = json.loads(header)
                if identity == self._identity:
                    file.seek(start)
                    self._index = faiss.read_index(faiss.PyCallbackIOReader(file.read))
                    self._revisions = dict(revisions)
        except FileNotFoundError:
            pass
        except (OSError, ValueError, RuntimeError) as error:
            log.warning("%s: %s; building it again", self._path, error)

    def _save(self) -> None:
        self._unsaved = 0
        if not (self.store.writable and self._path):
            return
        header = json.dumps([self._identity, list(self._revisions.items())]).encode() + b"\n"
        draft = self._path.with_name(f".{self._path.name}.{os.getpid()}")
        try:
            with draft.open("w+b") as file:
                file.write(bytes(4) + header)
                faiss.write_index(self._index, faiss.PyCallbackIOWriter(file.write))
                checksum = _checksum(file)
                file.seek(0)
                file.write(checksum)
            draft.replace(self._path)
        except OSError as error:
            draft.unlink(missing_ok=True)
            log.warning("%s: the index was not saved: %s", self.store.folder, error)


def _checksum(file: BinaryIO) -> bytes:
    """The CRC-32 that an index file begins with. It is read in pieces, as it may be large."""
    checksum = 0
    file.seek(4)
    while piece := file.read(2**20):
        checksum = zlib.crc32(piece, checksum)
    return checksum.to_bytes(4, "big")


def _ids_of(number: int) -> Any:
    return faiss.IDSelectorRange(number * _STRIDE, (number + 1) * _STRIDE)
