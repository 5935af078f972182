"""Relocalization by multiple hypotheses, which are all weighed again as the live map grows."""

import itertools
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dejanav.core.geometry.poses import Pose
from dejanav.core.grid.occupancy import TILE
from dejanav.core.types.arrays import Floats
from dejanav.core.types.storeys import same_level
from dejanav.core.types.vocabulary import folded
from dejanav.core.types.world import World
from dejanav.memory.place_recognition.alignment import MatchMap
from dejanav.memory.place_recognition.constellations import Fit
from dejanav.memory.place_recognition.deformation import Warp
from dejanav.memory.place_recognition.descriptors import describe
from dejanav.memory.place_recognition.guesses import (
    NEARBY_OBJECTS,
    Guess,
    Verifier,
    by_landmarks,
    by_places,
    is_hopeless,
    paired,
)
from dejanav.memory.place_recognition.hypotheses import (
    ACT,
    CONSIDER,
    KEEP,
    MAX_CHANGES,
    STORE,
    Candidate,
    Expectation,
    Match,
    Told,
    alike,
    enough_among,
)
from dejanav.memory.place_recognition.index import PlaceIndex
from dejanav.memory.place_recognition.verification import PRIOR, Evidence, compare
from dejanav.memory.place_recognition.voting import CANDIDATES, Votes
from dejanav.memory.scene_graph.abstraction import PLACE_CLEARANCE, lay_places
from dejanav.memory.scene_graph.layout import seen_from

#: Further stored places tried for each snapshot taken at the spot.
PER_SNAPSHOT = 3
#: A snapshot is of the spot within this many meters, two steps. The last so many of those are used.
SNAPSHOT_RADIUS, SNAPSHOTS = 0.6, 4
#: Each further model has to be loaded, so a look-up tries at most this many.
MAX_MODELS = 12
#: The hypotheses that are kept in mind without being acted on.
KEPT = 3
#: By how much a match must outweigh another pose in the same model.
LEAD = 3.0
#: In a look-up, spots a meter apart vote within this many meters: what the robot has just seen.
VIEW = 6
_LATTICE = np.mgrid[-VIEW : VIEW + 1, -VIEW : VIEW + 1].reshape(2, -1).T
#: Each model that a whole map votes for is tried at this many places.
VOTED_PLACES = 4


class Effort(NamedTuple):
    """What a look-up tries. Twice as much recognized under 5% more in generated houses."""

    #: The places that vote. The best so many models are searched around the places voted for.
    voters: int
    models: int
    #: The best so many models are searched for constellations, and so many fits are tried.
    among: int
    fits: int
    verified: int


#: Around the robot; of a whole map; and at the end, where a miss leaves a model of its own.
NEARBY, WHOLE, LAST = Effort(12, 2, 16, 4, 2), Effort(64, 3, 16, 4, 2), Effort(64, 6, 256, 24, 6)
#: A look-up around the robot searches at this many places if it has landmarks. Without any, it
#: searches at `CANDIDATES` places in `MAX_MODELS` models.
PLACES = 8
#: Each look-up of a visit may read the landmarks of this many more models than the one before.
NEW_MODELS = 4


class HypothesisTracker:
    """The poses at which a live map may lie in other maps."""

    def __init__(self) -> None:
        #: The hypotheses that are acted on, one to a model, and those that are not yet.
        self.matches: list[Match] = []
        self._rivals: list[Match] = []

    @property
    def all(self) -> list[Match]:
        """Every hypothesis, whether acted on or not."""
        return self.matches + self._rivals

    @property
    def firm(self) -> set[int]:
        """The models in which no other pose is looked for any more."""
        return {m.model for m in self.matches if m.expected or m.log_odds >= STORE + LEAD}

    def drop(self, models: Collection[int]) -> None:
        """Forget the hypotheses for some models."""
        self.matches = [match for match in self.matches if match.model not in models]
        self._rivals = [match for match in self._rivals if match.model not in models]

    def retest(self, live: MatchMap) -> None:
        """Align and weigh every hypothesis on the map as it is now, and drop those that fail."""
        retested = [self._retested(match, live) for match in self.matches]
        self.matches = [match for match in retested if match.log_odds >= KEEP]
        demoted = [match for match in retested if match.log_odds < KEEP]
        rivals = [*(self._retested(match, live) for match in self._rivals), *demoted]
        self._rivals = [match for match in rivals if match.log_odds >= CONSIDER]

    def weigh(self, found: list[Match], here: Pose) -> None:
        """Add hypotheses, and accept those that stand out. A match that is not firm must, too."""
        accepted, firm = {match.model: match for match in self.matches}, self.firm
        rivals: list[Match] = []
        for match in sorted(self.all + found, key=lambda match: -match.log_odds):
            repeated = any(
                other.model == match.model and alike(other.warp.carry(here), match.warp.carry(here))
                for other in rivals
            )
            if match.model not in firm and match.log_odds >= CONSIDER and not repeated:
                rivals.append(match)
        for model in dict.fromkeys(match.model for match in rivals):
            best, *rest = (match for match in rivals if match.model == model)
            least = KEEP if model in accepted else ACT
            if best.log_odds >= max([least, *(match.log_odds + LEAD for match in rest)]):
                accepted[model] = best
            else:
                accepted.pop(model, None)
        self.matches = list(accepted.values())
        self._rivals = [match for match in rivals if accepted.get(match.model) is not match][:KEPT]

    def _retested(self, match: Match, live: MatchMap) -> Match:
        return match.retested(live)


class Recognizer(HypothesisTracker):
    """Finds the live map in the store. With a `building`, models of other names are left out."""

    def __init__(self, index: PlaceIndex, building: str | None = None) -> None:
        super().__init__()
        self._index, self._building = index, building and folded(building)
        self._has_stairs = False
        self._different: dict[tuple[int, int], bool] = {}
        self._verifier, self._lookups = Verifier(), 0

    @property
    def standing(self) -> list[Match]:
        """The matches, less those that have lost to another storey of their building."""
        return [match for match in self.matches if match.standing != "lost"]

    def best(self) -> list[Match]:
        """The matches that are parts of one building. The others are buildings that look like it.

        Of two such, the one with fewer changes wins, and then the one that was seen last.
        """
        chosen: list[Match] = []
        for match in sorted(self.standing, key=_rank):
            if not any(self._differ(match, other) for other in chosen):
                chosen.append(match)
        return [match for match in self.matches if any(match is other for other in chosen)]

    def relevant(self, world: World, spot: Floats) -> MatchMap:
        """The static map; of a large one, only what is near a spot or lies on a hypothesis."""
        self._has_stairs = bool(world.passages)
        if world.grid.is_large:
            parts = [match.warp.inverse().apply(match.stored.corners) for match in self.all]
            points = np.vstack([spot - TILE / 2, spot + TILE / 2, *parts])
            low, high = points.min(axis=0), points.max(axis=0)
            # A stored map may reach far beyond the live one, where there is nothing to compare.
            first, _, last, _ = world.grid.corners
            low += TILE * ((first - low) // TILE).clip(min=0)
            high = np.minimum(high, np.maximum(last, spot + TILE / 2))
            world = world.replace(grid=world.grid.excerpt((*low.tolist(), *high.tolist())))
        return MatchMap(world.static)

    def assume(self, world: World, robot: Pose, storeys: Collection[int], pose: Pose) -> None:
        """Start over from the word of a person, that a pose in the live map is one in a building.

        It is on one of some `storeys`, by their models' ids.
        """
        live, self._rivals, self.matches = self.relevant(world, np.array(robot[:2])), [], []
        with self._index.current():
            for number in filter(self._index.holds, storeys):
                frame = self._index.store.layout(number)[number].frame
                stored = self._index.map_of(number)
                expected = Expectation(robot, frame.to(pose))
                self.matches.append(Candidate(number, stored, Told.POSE, expected).placed(live))

    def expect(self, world: World, expected: Mapping[int, Expectation]) -> None:
        """Take up the models that passages from other storeys lead to, in place of the last."""
        matches = {}
        for match in self.matches:
            if match.expected and match.told is not Told.POSE:
                now = expected.get(match.model)
                match = replace(match, expected=now, told=match.told if now else Told.NOTHING)
            matches[match.model] = match
        new = [n for n in expected if n not in matches or not matches[n].expected]
        for number, candidate in self._candidates(new, expected).items():
            (robot, pose, _), old = expected[number], matches.get(number)
            if old and alike(old.warp.carry(robot), pose):
                matches[number] = replace(old, expected=candidate.expected, told=candidate.told)
            else:
                led = candidate.placed(self.relevant(world, np.array(robot[:2])))
                matches[number] = old if old and old.log_odds > led.log_odds else led
        self.matches = [match for match in matches.values() if match.log_odds >= KEEP]
        self._rivals = [match for match in self._rivals if not match.expected]

    def try_other_storeys(self, live: MatchMap, here: Pose) -> None:
        """A storey with the same plan fits at the same spot of the building as one that matched."""
        poses = {
            number: level.frame.to(match.warp.pose)
            for match in self.standing
            for number, level in seen_from(self._index.layout(match.model), match.model).items()
        }
        others = self._candidates(poses.keys() - {match.model for match in self.matches})
        found = [
            candidate.tested(live, pose)
            for number, candidate in others.items()
            for pose in [candidate.stored.refine(live.scan, poses[number])]
            if not is_hopeless(live, candidate.stored, Warp(pose))
        ]
        if found:
            self.weigh(found, here)

    def look_up(self, live: MatchMap, spot: Floats, without: Collection[int] = ()) -> None:
        """Add the hypotheses for a spot's surroundings, and accept those that stand out."""
        index, here, self._lookups = self._index, Pose(*spot), self._lookups + 1
        without = {*without, *self.firm}
        places, grid = spot + _LATTICE, live.grid
        places = places[grid.sample(grid.evidence, places) < 0]
        places = places[grid.clearance_at(places) >= PLACE_CLEARANCE]
        spots = np.vstack([spot, _some(places, NEARBY.voters, self._lookups)])
        landmarks = live.landmarks.around(here, NEARBY_OBJECTS)
        models, count = (
            (NEARBY.models, PLACES) if _has_landmarks(live) else (MAX_MODELS, CANDIDATES)
        )
        with index.current():
            votes = Votes(index, live.world, spots, without)
            pairs = [(n, spot, place) for n, place in self._hinted(live, spot, without)]
            pairs += votes.pairs(votes.ranking[:models], count)
            among = min(NEW_MODELS * self._lookups, NEARBY.among)
            guesses = self._guesses(live, pairs, votes.fitting(landmarks, among, NEARBY.fits))
        self.weigh(self._verifier.matches(live, guesses, NEARBY.verified), here)

    def look_up_all(
        self, world: World, spot: Floats, without: Collection[int] = (), last: bool = False
    ) -> None:
        """Find the models that a map overlaps anywhere, for as long as that turns up any.

        The `last` look-up tries harder if nothing has matched, as a miss then leaves a new model.
        """
        index, before, self._has_stairs = self._index, -1, bool(world.passages)
        whole = None if world.grid.is_large else self.relevant(world, spot)
        seen = world.replace(objects=world.believed)
        spots: Floats = np.empty((0, 2))
        while before < len(self.matches):
            before = len(self.matches)
            effort = LAST if last and not before else WHOLE
            with index.current():
                if not index.has_models(known := [*without, *(m.model for m in self.matches)]):
                    break
                spots = spots if len(spots) else _some(lay_places(world.grid), effort.voters)
                votes, found = Votes(index, seen, spots, known), []
                labelled = whole and _has_landmarks(whole)
                voted = votes.consistent(
                    MAX_MODELS if effort is LAST and not labelled else effort.models
                )
                candidates = self._candidates(voted)
                if whole:
                    fitting = votes.fitting(whole.landmarks, effort.among, effort.fits)
                    found = Verifier().matches(
                        whole, self._guesses(whole, [], fitting), effort.verified
                    )
            for number, candidate in candidates.items():
                for spot, position in voted[number][:VOTED_PLACES]:
                    new = paired(whole or self.relevant(world, spot), candidate, spot, position)
                    found += new
                    if any(match.log_odds >= STORE + LEAD for match in new):
                        break
            self.weigh(found, Pose(*spot))
        if last and world.grid.is_large:  # It is stored next, which takes much memory.
            index.release_maps()

    def _retested(self, match: Match, live: MatchMap) -> Match:
        if match.told is Told.BUILDING and self._has_stairs and not match.expected:
            match = replace(match, told=Told.NOTHING)
        return match.retested(live)

    def _guesses(
        self, live: MatchMap, pairs: list[tuple[int, Floats, Floats]], fits: list[tuple[int, Fit]]
    ) -> list[Guess]:
        """Those from pairs of a spot and a place in some models, and from constellations."""
        found = self._candidates(dict.fromkeys([n for n, _ in fits] + [n for n, _, _ in pairs]))
        return [
            *by_places(live, [(found[n], spot, place) for n, spot, place in pairs if n in found]),
            *by_landmarks(live, [(found[n], fit) for n, fit in fits if n in found]),
        ]

    def _hinted(self, live: MatchMap, spot: Floats, without: set[int]) -> list[tuple[int, Floats]]:
        """The named building's places that are most like a spot, and those that look like it."""
        index, found = self._index, []
        if own := set(index.store.models_of(self._building) if self._building else ()) - without:
            found = index.nearest_in(own, describe(live.world, spot[None])[0], CANDIDATES)
        shots = [s for s in live.world.snapshots if s.pose.distance(spot) < SNAPSHOT_RADIUS]
        for shot in shots[-SNAPSHOTS:]:
            views = index.of_snapshots(shot.embedding)
            views.refresh()
            found += views.nearest(shot.embedding.vector, PER_SNAPSHOT, without)
        return found

    def _candidates(
        self, numbers: Iterable[int], expected: Mapping[int, Expectation] | None = None
    ) -> dict[int, Candidate]:
        """The first of some models that are not named as another building.

        Where there are stairs, a building's name does not say which storey this is.
        """
        index, numbers, candidates = self._index, list(numbers), {}
        if not numbers:
            return {}
        with index.current():
            names = index.store.buildings() if self._building else {}
            allowed = (n for n in numbers if n not in names or folded(names[n]) == self._building)
            for number in itertools.islice(filter(index.holds, allowed), MAX_MODELS):
                stored, led = index.map_of(number), expected[number] if expected else None
                has_stairs = stored.world.passages or self._has_stairs
                told = Told(number in names and bool(led or not has_stairs))
                candidates[number] = Candidate(number, stored, told, led, enough_among(index.size))
        return candidates

    def _differ(self, first: Match, second: Match) -> bool:
        """Whether two models cannot be one: by the word of people, or by what any storeys show."""
        if (pair := (first.model, second.model)) not in self._different:
            index, pose = self._index, second.warp.pose.compose(first.warp.pose.inverse())
            ours, theirs = (seen_from(index.store.layout(n), n) for n in pair)
            compared = [_compared(first.stored, second.stored, pose)]
            for a, b in itertools.product(ours.keys() - theirs.keys(), theirs):
                level = (a, b) != pair and same_level(ours[a].elevation, theirs[b].elevation)
                if level and len(maps := self._maps_of(a, b)) == 2:
                    between = theirs[b].frame.to(pose.compose(ours[a].frame))
                    compared.append(_compared(maps[0], maps[1], between))
            unlike = sum(evidence.changes for evidence in compared) >= MAX_CHANGES
            unlike |= compared[0].outline < -PRIOR
            unlike &= not (first.told and second.told)
            self._different[pair] = unlike or not index.store.may_join(*pair)
        return self._different[pair]

    def _maps_of(self, *numbers: int) -> list[MatchMap]:
        """Those of some models that are still there."""
        with self._index.current():
            return [self._index.map_of(n) for n in numbers if self._index.holds(n)]


def _some(places: Floats, count: int, turn: int = 0) -> Floats:
    """At most `count` places, spread evenly; other ones in the next turn."""
    stride = len(places) // count + 1
    return places[turn % stride :: stride]


def _has_landmarks(live: MatchMap) -> bool:
    return len(live.world.objects) > 1


def _compared(first: MatchMap, second: MatchMap, pose: Pose) -> Evidence:
    return compare(first, second, Warp(second.refine(first.scan, pose)))


def _rank(match: Match) -> tuple[int, float, float]:
    return -match.told, match.changes, -match.stored.last_seen
