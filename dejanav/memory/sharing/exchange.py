"""The background's side of sharing a map: report it, and bring the others' into its frame."""

import itertools
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from dejanav.core.geometry.poses import Pose
from dejanav.core.grid.occupancy import Grid
from dejanav.core.types.objects import Instance
from dejanav.core.types.vocabulary import Vocabulary
from dejanav.core.types.world import World
from dejanav.memory.place_recognition.deformation import Warp
from dejanav.memory.place_recognition.hypotheses import Told
from dejanav.memory.place_recognition.live_matching import LiveMap, LiveMatcher
from dejanav.memory.recalled_model import MARGIN, remembered
from dejanav.memory.sharing.frames import WarpChain, overlaid
from dejanav.memory.sharing.pace import Pace
from dejanav.memory.sharing.reports import Miss, Report
from dejanav.memory.sharing.shared_map import Latest, News, SharedMap
from dejanav.memory.storage import encoding
from dejanav.memory.storage.store import Store
from dejanav.memory.storage.synchronization import PROVISIONAL
from dejanav.memory.storage.translation import Translation
from dejanav.memory.update.journal import Placement, resolved
from dejanav.memory.update.merging import rounded, whole_objects

#: For each kind of work: its share of a core, and its shortest and longest rest in seconds.
#: Reports set the delay from one robot to another, so theirs is short.
REPORTING, MATCHING, RESAMPLING = (0.05, 0.8, 2.0), (0.1, 0.4, 3.0), (0.05, 1.8, 30.0)
#: A report has at most this many misses, the latest.
MAX_MISSES = 256
#: Of a larger grid, a report has the square of this side around the robot, in meters. That keeps
#: its cost under that of a few steps.
MAX_SIDE = 80.0

#: Reported objects are named as if they were of models from this id on.
_REPORTED = 2 * PROVISIONAL

#: A robot, and the topic of one of its maps.
Source = tuple[str, str]


@dataclass
class _Peer:
    """Another robot's map."""

    number: int
    matcher: LiveMatcher = field(default_factory=lambda: LiveMatcher(Told.NOTHING))
    #: The own step and the other's report that were last matched, when, and what was found.
    compared: tuple[int | None, Report] | None = None
    compared_at: float = -math.inf
    matched: WarpChain | None = None
    #: From its frame to this map's, if that is known.
    chain: WarpChain | None = None


class MapExchange:
    """Two maps have a common frame if both lie in one stored model, or else if they match."""

    def __init__(self, shared: SharedMap, vocabulary: Vocabulary) -> None:
        self.shared, self._vocabulary = shared, vocabulary
        #: The last report, as it is posted.
        self.post: bytes | None = None
        #: Where the map surely lies in stored models.
        self.placements: list[Placement] = []
        self._reported: int | None = None
        self._peers: dict[Source, _Peer] = {}
        self._numbers = itertools.count(_REPORTED)
        self._reporting, self._matching = Pace(*REPORTING), Pace(*MATCHING)
        self._resampling = Pace(*RESAMPLING)
        #: What the news and its grid were made of.
        self._basis: object = ([], [])
        self._grid_basis: list[tuple[Report, list[Pose]]] = []
        self._grid: Grid | None = None

    def report(self, store: Callable[[], Store], offset: float) -> None:
        """Renew `post` and `placements`, if the robot has taken a step."""
        latest = self.shared.latest
        if latest is None or latest.number == self._reported or not self._reporting.due:
            return
        with self._reporting.turn():
            world = _own_map(latest)
            matches = [m if m.mergeable else m.retested(LiveMap(world)) for m in latest.matches]
            self.placements = [
                Placement(match.model, match.warp)
                for match in matches
                if match.mergeable and not _is_draft(store(), match.model)
            ]
            public = tuple(each for each in self.placements if each.model < PROVISIONAL)
            misses = tuple(sorted(set(latest.misses), key=lambda miss: miss.time)[-MAX_MISSES:])
            self.post = Report(world, misses, public).encode(offset, self._vocabulary.extra)
            self._reported = latest.number

    def hear(
        self, reports: Mapping[Source, Report], store: Callable[[], Store], offset: float
    ) -> None:
        """Give the agent the news in some reports, and in visits that have ended meanwhile."""
        self._peers = {key: self._peers.get(key) or _Peer(next(self._numbers)) for key in reports}
        ours, departed, strangers = {}, [], []
        if self.placements:
            with store().transaction():
                ours = dict(resolved(store().tables, self.placements))
                for model, warp in ours.items():
                    departed += self._departures(store(), model, warp, offset)
        for key, peer in self._peers.items():
            if ours and (theirs := reports[key].placements):
                with store().transaction():
                    common = resolved(store().tables, theirs)
                chains = (WarpChain((w, ours[n].inverse())) for n, w in common if n in ours)
                peer.chain = next(chains, None)
            else:
                strangers.append((peer, reports[key]))
        self._match(strangers)
        heard = [(p.number, reports[key], p.chain) for key, p in self._peers.items() if p.chain]
        self._announce(heard, departed, offset)

    def chain_from(self, source: Source) -> WarpChain | None:
        """From another robot's map into this one's frame, if they have a common one."""
        return self._peers[source].chain if source in self._peers else None

    def _match(self, strangers: Sequence[tuple[_Peer, Report]]) -> None:
        """Try the map that has waited longest."""
        latest, step = self.shared.latest, self._reported
        changed = [(peer, report) for peer, report in strangers if peer.compared != (step, report)]
        if changed and latest and self._matching.due:
            peer, report = min(changed, key=lambda pair: pair[0].compared_at)
            with self._matching.turn():
                maps = LiveMap(_own_map(latest)), LiveMap(report.world)
                match = peer.matcher.update(*maps, np.array(latest.pose[:2]))
            peer.compared, peer.compared_at = (step, report), time.monotonic()
            peer.matched = WarpChain((match.warp.inverse(),)) if match and match.mergeable else None
        for peer, _ in strangers:
            peer.chain = peer.matched

    def _departures(self, store: Store, model: int, warp: Warp, offset: float) -> list[Miss]:
        """The misses of the visits that ended during this one."""
        misses = []
        for old in encoding.decode_history(store.tables.part(model, "history")):
            if self.shared.began < (when := old.missed - offset) <= time.monotonic():
                words = Translation(store.tables.about(model).vocabulary, self._vocabulary)
                category, extent = words.meanings(old.category)[0], old.extent or (0, 0)
                misses.append(Miss.of(category, (old.x, old.y), extent, when))
        return [miss.moved(warp.inverse()) for miss in misses]

    def _announce(
        self, heard: list[tuple[int, Report, WarpChain]], departed: list[Miss], offset: float
    ) -> None:
        maps = [(report, [warp.pose for warp in chain.warps]) for _, report, chain in heard]
        if maps != self._grid_basis and (self._resampling.due or self._grid is None):
            with self._resampling.turn():
                grids = ((World(grid=report.world.grid), chain) for _, report, chain in heard)
                world = overlaid(grids, self.shared.resolution)
                self._grid = world.grid.covering(world.grid.corners, MARGIN) if world else None
            self._basis, self._grid_basis = None, maps
        if (basis := (maps, [miss[:3] for miss in departed])) == self._basis:
            return
        sightings: list[tuple[Instance, float]] = []
        for number, report, chain in heard:
            objects, now = chain.objects(report.world).objects, time.monotonic()
            times = [item.last_seen for item in objects]
            sightings += zip(remembered(objects, Warp(Pose()), number, now), times, strict=True)
            departed = [*departed, *(miss.moved(chain) for miss in report.misses)]
        self._basis = basis
        self.shared.news = News(self._grid if heard else None, sightings, departed, offset)


def _own_map(latest: Latest) -> World:
    """A copy of the static map, with its objects' times by the monotonic clock."""
    grid = latest.world.grid
    if grid.evidence.size * grid.resolution**2 > MAX_SIDE**2:
        grid = grid.part(np.reshape(latest.pose.square(MAX_SIDE / 2), (2, 2)))
    whole = whole_objects(latest.world.believed)
    objects = tuple(item.replace(last_seen=latest.seen[item.id][1]) for item in whole)
    return rounded(World(grid=grid.cropped().cleared(latest.world.transient), objects=objects))


def _is_draft(store: Store, model: int) -> bool:
    """A draft is no common frame: it is replaced, and other robots may not have it."""
    with store.transaction():
        return (row := store.tables.row(model)) is not None and row.draft_of is not None
