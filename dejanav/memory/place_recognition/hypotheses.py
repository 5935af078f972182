"""Pose hypotheses: that the live map lies in a stored model, and how sure that is."""

import math
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Literal, NamedTuple

import numpy as np

from dejanav.core.geometry.poses import Pose
from dejanav.memory.place_recognition.alignment import MatchMap
from dejanav.memory.place_recognition.deformation import Warp, fit_warp
from dejanav.memory.place_recognition.verification import PRIOR, Evidence, compare

#: The log odds at which a pose is kept in mind, stays acted on, is first acted on, and
#: is written to the store.
CONSIDER, KEEP, ACT, STORE = -3.0, 0.0, 4.0, 7.0
#: `STORE` holds from this many places on, those of 1,000 houses, and falls by the second with each
#: tenth of them, down to one house's. Wrong matches are ten times rarer only some 4 higher, so they
#: stay far less likely in a small store than in a large one.
LARGE_STORE, PER_DECADE, ONE_HOUSE = 100_000, 0.6, 100
#: From this many changed pieces of furniture on, it may as well be the flat next door. Within
#: one home, one or two go to another room now and then.
MAX_CHANGES = 3.0
#: A person who says where the robot is errs by up to these meters and radians.
TOLD_ERROR = 0.75, 0.5
#: Another pose than the one that was told must fit the outline better by these log odds.
TOLD_LEAD = 1.0
#: From this many meters of agreeing outline on, about a room's, drift may have bent a map.
MIN_BENT = 12.0
#: Poses within these meters and radians lie in one basin of the scan matcher.
BASIN = 0.5, 0.2


class Told(IntEnum):
    """What a person has said in favor of a match."""

    NOTHING = 0
    BUILDING = 1
    POSE = 2


class Expectation(NamedTuple):
    """That a pose in the live map is about one in a model, as a person said or as stairs lead."""

    robot: Pose
    pose: Pose
    #: Before any of the map is compared.
    log_odds: float = ACT


@dataclass(frozen=True)
class Match:
    """The hypothesis that `warp` takes the live map into a stored model."""

    model: int
    stored: MatchMap
    warp: Warp
    evidence: Evidence
    told: Told = Told.NOTHING
    expected: Expectation | None = None
    #: Whether another storey of the same building fits as well, or better.
    standing: Literal["chosen", "contested", "lost"] = "chosen"
    #: The pieces of furniture that have changed on the building's other storeys.
    changes_elsewhere: float = 0.0
    #: The log odds from which it is written to the store.
    enough: float = STORE

    @property
    def log_odds(self) -> float:
        """That it is true."""
        if self.expected:
            return self.evidence.log_odds_in_building + PRIOR + self.expected.log_odds
        return self.evidence.log_odds_in_building if self.told else self.evidence.log_odds

    @property
    def unaided(self) -> float:
        """The log odds without what the other storeys say."""
        led = self.expected and self.told is not Told.POSE
        return self.evidence.log_odds if led else self.log_odds

    @property
    def changes(self) -> float:
        """The pieces of furniture that have changed, on all the storeys that were visited."""
        return self.evidence.changes + self.changes_elsewhere

    @property
    def ambiguous(self) -> bool:
        """Whether it may be another flat, or another storey, with the same walls."""
        opposite = self.evidence.opposite_stairs and not self.expected
        return not self.told and (self.changes >= MAX_CHANGES or opposite)

    @property
    def mergeable(self) -> bool:
        """Whether it is sure enough to change the stored model."""
        sure = self.log_odds >= self.enough and self.standing == "chosen"
        return sure and self.evidence.outline > 0 and not self.ambiguous

    def retested(self, live: MatchMap) -> "Match":
        """Aligned and weighed again, on the map as it is now."""
        candidate = Candidate(self.model, self.stored, self.told, self.expected, self.enough)
        if self.expected and self.evidence.outline < STORE:
            match = candidate.placed(live)
        else:
            match = candidate.tested(live, self.stored.refine(live.scan, self.warp.pose))
        return replace(match, standing=self.standing, changes_elsewhere=self.changes_elsewhere)


@dataclass(frozen=True)
class Candidate:
    """A stored model that the robot may be in."""

    model: int
    stored: MatchMap
    told: Told = Told.NOTHING
    expected: Expectation | None = None
    enough: float = STORE

    def tested(self, live: MatchMap, pose: Pose) -> Match:
        """The rigid match or, if it is promising and drift may be hiding its worth, a bent one."""
        warp, stored = Warp(pose), self.stored
        evidence = compare(live, stored, warp)
        if evidence.agreeing >= MIN_BENT and evidence.matched >= evidence.missing:
            warp = fit_warp(live.surface, pose, stored.around(live, warp).grid)
            evidence = evidence if warp.shifts is None else compare(live, stored, warp)
        return Match(
            self.model, stored, warp, evidence, self.told, self.expected, enough=self.enough
        )

    def placed(self, live: MatchMap) -> Match:
        """The best match near the one that is expected."""
        assert self.expected is not None
        robot, pose, _ = self.expected
        nearby, query = live.near(robot), live.query(robot, pose.yaw, *TOLD_ERROR)
        found = self.stored.search(query, np.array(pose[:2]))
        given, *others = (
            self.tested(live, self.stored.refine(nearby, rough.compose(robot.inverse())))
            for rough in (pose, *(rough for _, rough in found))
        )
        # Along a bare wall every pose fits, and what the person said is the best guess.
        least = given.evidence.outline + TOLD_LEAD
        return next((match for match in others if match.evidence.outline > least), given)


def enough_among(places: int) -> float:
    """The log odds from which a match is written. Among fewer places, fewer fit by chance."""
    return STORE - PER_DECADE * math.log10(max(LARGE_STORE / (places + ONE_HOUSE), 1))


def alike(first: Pose, second: Pose) -> bool:
    """Whether refining both poses would lead to one."""
    return first.distance(second) < BASIN[0] and abs(first.to(second).yaw) < BASIN[1]
