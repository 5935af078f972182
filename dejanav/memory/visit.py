"""One visit's use of the store: place recognition, recall, and the final commit."""

import itertools
import logging
import operator
import time
import uuid
from collections import deque
from dataclasses import replace
from typing import Literal

from dejanav.core.errors import InputError
from dejanav.core.geometry.poses import Pose
from dejanav.core.types.body import Body
from dejanav.core.types.layers import PointsLayer
from dejanav.core.types.observation import Estimate, Observation
from dejanav.core.types.world import Recollection, World
from dejanav.memory.place_recognition.deformation import Warp
from dejanav.memory.place_recognition.hypotheses import Expectation, Match, Told
from dejanav.memory.place_recognition.index import PlaceIndex
from dejanav.memory.place_recognition.storeys import expectations, settle
from dejanav.memory.scene_graph.layout import Tie, numbered
from dejanav.memory.sharing.link import Sharing
from dejanav.memory.storey_visit import StoreyVisit
from dejanav.memory.update.commit import as_of_now, blank_record, count_visit, record_of
from dejanav.memory.update.merging import merged_passages

log = logging.getLogger(__name__)

#: A visit that differs a little from each of this many models is merged into the likest. That is
#: one place whose furniture keeps changing, and its store must not grow with every visit.
MAX_LOOKALIKES = 8

_Work = Literal["retest", "show", "search"]


class Visit:
    """The episode's own maps, one for each storey, stay apart from stored ones until `commit`.

    A match that later evidence contradicts is therefore undone by dropping it.
    """

    def __init__(self, index: PlaceIndex, body: Body, sharing: Sharing) -> None:
        self._index, self._store, self._body = index, index.store, body
        self._sharing, self._building = sharing, sharing.building
        self._receipt: str | None = None
        self._told: tuple[list[int], Pose] | None = None
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._storeys: dict[int, StoreyVisit] = {}
        self._here: StoreyVisit | None = None
        #: By the pairs of storeys that the robot passed between. Their rises are yet to be set.
        self._ties: dict[tuple[int, int], Tie] = {}
        #: The storeys that the robot has left since the last checkpoint.
        self._unsaved: set[int] = set()
        #: For each storey that the robot has left: an overlay, and its map on that.
        self._left: dict[int, tuple[object, World]] = {}
        self._others: tuple[World, ...] = ()
        self._pending: deque[_Work] = deque()
        self._sharing.maps, self._news = {}, self._sharing.news()

    @property
    def hypotheses(self) -> PointsLayer:
        """Those for the storey of the last step."""
        assert self._here is not None
        return self._here.hypotheses

    def recall(self, observation: Observation, estimate: Estimate, world: World) -> Recollection:
        """Take in the live map, and return it with what is remembered around it."""
        if estimate.status == "restarted":
            if self._store.writable and self._here:
                self._merge(self._receipt or uuid.uuid4().hex, finished=False)
            self._start_afresh()
        before, here = self._here, self._enter(world, estimate.pose)
        due = here.advance(world, estimate.pose)
        urgent = before not in (None, here) or bool(estimate.corrections or self._told)
        if urgent or (due and not self._pending):
            self._pending = deque(["retest", "show", "search"])
        # Once the robot knows where it is, a look-up is spread over three steps to keep them short.
        count = len(self._pending) if urgent or not here.recall.overlay else 1
        work = [self._pending.popleft() for _ in range(min(count, len(self._pending)))]
        changed = self._look_up(here, work)
        news, heard = self._sharing.news(), self._news
        if recalled_anew := here.recall.outdated() or changed or "show" in work:
            for storey in self._storeys.values():
                storey.recall.outdated()
                storey.show()
        if recalled_anew or news != heard:
            self._news = news
            self._gather_others(here)
        recalled = here.recollect(observation, estimate)
        return recalled.model_copy(update={"storeys": self._others}) if self._others else recalled

    def relocate(self, pose: Pose, model: int | None, storey: int | None = None) -> None:
        """From the next step on, take the robot to be at about this pose in a building.

        Without the number of a `storey`, the map has to show which one it is.
        """
        if model is None and self._here:
            model = self._here.recall.building
        if model is None:
            named = self._store.models_of(self._building) if self._building else []
            known = self._store.homes(
                set(named or self._store.revisions()) - {*self._open_drafts()}
            )
            if len(known) != 1:
                raise InputError(f"say which model the pose is in; the store has {len(known)}")
            (model,) = known
        numbers = numbered(self._store.layout(self._store.find(model)))
        if not (models := [n for n, number in numbers.items() if storey in (None, number)]):
            raise InputError(f"model {model} has no storey {storey}")
        self._told = models, pose

    def checkpoint(self, receipt: str) -> None:
        """Store the live maps so far as a building of its own, which `commit` will replace."""
        self._receipt = self._sharing.receipt = receipt
        if not (self._store.writable and self._here):
            return
        with self._store.transaction(write=True):
            for number in sorted({*self._unsaved, self._here.world.storey}):
                world, ties = as_of_now(self._storeys[number].world), self._ties_of(number)
                self._store.save_draft(world, receipt, self._building, ties)
        self._unsaved.clear()

    def commit(self, receipt: str) -> tuple[int | None, int | None, Pose | None]:
        """Merge the visit. Returns the building that it ended in, and the storey and pose there."""
        if (here := self._here) is None:
            return None, None, None
        if not self._store.writable:
            return here.recall.building, here.recall.storey, here.recall.placed(here.pose)
        if (number := self._merge(receipt, finished=True)) is None:
            return None, None, None
        pose = here.pose
        with self._store.transaction():
            for match in here.recognizer.best():
                if (current := self._store.current(match.model)) and current[0] == number:
                    pose = current[1].compose(match.warp.carry(here.pose))
            layout = self._store.layout(number)
        return min(layout), numbered(layout)[number], layout[number].frame.compose(pose)

    def _enter(self, world: World, pose: Pose) -> StoreyVisit:
        """The storey of this step. If the last was on another, the two are tied."""
        left, here = self._here, self._storeys.get(world.storey)
        if left and here is left:
            return left
        is_new = here is None
        here = here or StoreyVisit(self._index, self._body, self._sharing, world)
        self._here = self._storeys[world.storey] = here
        self._left.pop(world.storey, None)
        if left:
            self._unsaved.add(left.world.storey)
            here.pose, here.landing, left.landing = pose, pose, left.pose
            back = [passage for passage in world.passages if passage.to == left.world.storey]
            # The map that was left is from before the robot knew where the passage led.
            taken = [passage.reversed(world.storey) for passage in back]
            left.world = left.world.replace(passages=merged_passages(taken, left.world.passages))
            way = next((passage for passage in back if passage.kind != "carry"), None)
            if way and is_new:
                here.section = left.section
            # Both ends name the foot of the passage, whichever way it was taken.
            x, y = way.path[0 if way.rise > 0 else -1].tolist() if way else pose[:2]
            key = f"{time.time_ns():016x}{uuid.uuid4().hex[:8]}"
            first, second = sorted((world.storey, left.world.storey))
            aligned = way is not None and here.section == left.section
            self._ties.setdefault((first, second), Tie(key, x, y, 0.0, 0.0, aligned))
        return here

    def _look_up(self, here: StoreyVisit, work: list[_Work]) -> bool:
        """Do some parts of a look-up, and return whether other models match than before."""
        if not {"retest", "search"}.intersection(work):
            return False
        before = [match.model for match in here.recognizer.standing]
        self._index.refresh()
        if self._told:
            here.recognizer.assume(here.world, here.pose, *self._told)
        else:
            here.look_up(self._open_drafts(), retest="retest" in work, search="search" in work)
        self._told = None
        self._settle()
        return before != [match.model for match in here.recognizer.standing]

    def _ties_of(self, number: int) -> list[Tie]:
        heights = {n: storey.world.elevation for n, storey in self._storeys.items()}
        return [
            tie._replace(rise=heights[sum(pair) - number] - heights[number])
            for pair, tie in self._ties.items()
            if number in pair
        ]

    def _settle(self) -> None:
        """Follow the passages from every match, and pair the visit's storeys with stored ones."""
        storeys, layout_of = self._storeys.values(), self._index.layout
        expected: dict[StoreyVisit, dict[int, Expectation]] = {storey: {} for storey in storeys}
        for source, target in itertools.permutations(storeys, 2):
            rise, own = target.world.elevation - source.world.elevation, expected[target]
            for match in source.recognizer.matches if source.section == target.section else ():
                for number, led in expectations(
                    match, layout_of(match.model), rise, target.landing
                ):
                    if number not in own or led.log_odds > own[number].log_odds:
                        own[number] = led
        for storey in storeys if len(storeys) > 1 else ():
            storey.recognizer.expect(storey.world, expected[storey])
        settle([(storey.world.elevation, storey.recognizer) for storey in storeys], layout_of)

    def _gather_others(self, here: StoreyVisit) -> None:
        """The other storeys: those that were visited and recognized, and those only remembered."""
        visited, remembered, shown = [], dict[int, tuple[World, Warp]](), set[int]()
        for number, storey in self._storeys.items():
            if overlay := storey.recall.overlay if storey is here else storey.as_left():
                shown.update(match.model for match in storey.recognizer.standing)
                remembered = remembered | storey.recall.others
                if storey is not here:
                    if number not in self._left or self._left[number][0] is not overlay:
                        self._left[number] = overlay, overlay.under(storey.world)
                    visited.append(self._left[number][1])
        remembered |= here.recall.others
        unvisited = {n: storey for n, storey in remembered.items() if n not in shown}
        others = (*visited, *self._sharing.amended(unvisited, self._body))
        if len(others) != len(self._others) or not all(map(operator.is_, others, self._others)):
            self._others = others

    def _open_drafts(self) -> list[int]:
        """Those of this visit and of other running robots. Each commits its own map."""
        receipts = filter(None, (self._receipt, *self._sharing.running))
        return [draft for receipt in receipts for draft in self._store.drafts_of(receipt)]

    def _merge(self, receipt: str, finished: bool) -> int | None:
        """Store the visit, and return the model of the storey that it is on."""
        here, drafts = self._here, self._open_drafts()
        assert here is not None
        for storey in self._storeys.values():
            storey.finish(drafts)
        self._settle()
        best = {storey: _sure_of(storey, drafts) for storey in self._storeys.values()}
        if not any(match.mergeable for matches in best.values() for match in matches):
            undecided = all(any(m.standing == "contested" for m in ms) for ms in best.values())
            if undecided:
                return count_visit(self._store, best[here][0].model, receipt, finished)
            if len(best) == 1 and here.is_glimpse() and (host := self._host(here, drafts)):
                if best[here] or self._building:
                    return count_visit(self._store, host, receipt, finished)
                # `Store.model_of` must not know it, yet a repeated episode must not count twice.
                if self._store.model_of(unplaced := f"unplaced/{receipt}") is None:
                    count_visit(self._store, host, unplaced, finished)
                return None
        blank = replace(blank_record(self._store, receipt), building=self._building)
        records = {
            storey: replace(
                record_of(storey.world, best[storey], storey.changes.beliefs, blank),
                ties=tuple(self._ties_of(number)),
                finished=finished and storey is here,
            )
            for number, storey in self._storeys.items()
        }
        ended = self._store.commit(*records.values())
        if lookalikes := [m.model for matches in best.values() for m in matches if m.ambiguous]:
            log.warning(
                "this looks like model %d with furniture changed, and is stored apart as "
                "model %d; name the building to have such a visit merged",
                *(min(self._store.layout(number)) for number in (lookalikes[0], ended)),
            )
        return ended

    def _host(self, storey: StoreyVisit, drafts: list[int]) -> int | None:
        """The model to count a glimpse for."""
        store, found = self._store, [match.model for match in storey.recognizer.all]
        models = store.models_of(self._building) if self._building else store.revisions()
        return next(
            (n for n in (*found, *reversed(models)) if n in models and n not in drafts), None
        )


def _sure_of(storey: StoreyVisit, drafts: list[int]) -> list[Match]:
    """The matches of a storey that its commit goes by."""
    best = [match for match in storey.recognizer.best() if match.model not in drafts]
    if sum(match.ambiguous for match in storey.recognizer.standing) >= MAX_LOOKALIKES:
        return [replace(match, told=max(match.told, Told.BUILDING)) for match in best]
    return best
