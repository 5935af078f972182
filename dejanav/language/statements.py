"""The grammar of whole texts: statements, in order, as the clauses of a goal.

A statement orders a motion ("turn left at the sofa"), gives a fact ("there is a chair in the
kitchen") or rules something out ("skip the bedroom"). Several may describe one goal together.
"""

import itertools
import math
from dataclasses import dataclass

from dejanav.core.errors import InputError
from dejanav.core.types.goals import Clause, Manner
from dejanav.core.types.vocabulary import ROOM_SIGNS
from dejanav.language.cursor import Cursor
from dejanav.language.noun_phrases import LENGTH, NOUN, PHRASE, RELATION, NounPhrases, meters
from dejanav.language.phrase_table import Token
from dejanav.language.referents import BY_DISTANCE, Referent

#: Radians, counter-clockwise.
TURNS = {"left": math.pi / 2, "right": -math.pi / 2, "ahead": 0.0, "back": math.pi}
TURNS |= {"half_left": math.pi / 4, "half_right": -math.pi / 4}

_ANGLE = "(NEAR? NUMBER DEGREES)"
_DISTANCE = f"(FOR? {LENGTH})"
#: "Skip the bedroom", and "the one in the bedroom does not count".
_DENIAL = f"(AVOID|EXCEPT|NO|NOT (GO|FIND|STOP|TO|FOR)* IN?) (?={PHRASE})"
_UNWANTED = f"(?={PHRASE}) (THE|A|MY|THAT|THIS|ONE|LOOK|POSSESSIVE|{NOUN}|{RELATION})+ UNWANTED"
#: "Show me where the sofa is", unlike "where the sofa is, find a chair".
_WHERE = f"WITH (?={PHRASE}) (?!{PHRASE} COMMA FIND? {PHRASE})"
#: "From the fridge, the nearest chair."
_ORIGIN = f"(FROM|TO) {PHRASE} COMMA THE? RANK {NOUN} END"
#: Words that only lead in, as in "out of the plants, the nearest".
_IDLE = "FOR|OF|HAS (?=GO|FIND|PASS|LEAVE|TURN)|OUTSIDE (?=THE THING COMMA)"


@dataclass(eq=False)
class _Step:
    """A clause in the making, with the verb that ordered it and whether "then" came before."""

    manner: Manner
    referent: Referent | None = None
    amount: float = 0.0
    verb: str | None = None
    later: bool = False


class Statements:
    """Reads one text."""

    def __init__(self, tokens: list[Token]) -> None:
        self._cursor = Cursor(tokens)
        self._phrases = NounPhrases(self._cursor)
        self._steps: list[_Step] = []
        self._excluded: list[Referent] = []
        #: Modifiers that came before their noun, as in "in the kitchen, find a chair".
        self._fronted: Referent | None = None
        #: Of the current statement: its verb, its first step, and where its next step goes.
        self._verb: str | None = None
        self._first = self._slot = 0
        #: Whether "then" was said since the last step; and how many steps "before" has put off.
        self._later, self._postponed, self._postponing = False, 0, False

    @property
    def claimed(self) -> list[str]:
        """Phrases such as "my desk" that are nobody's name for anything."""
        return [referent.claimed for referent in self._phrases.mentioned if referent.claimed]

    def clauses(self) -> tuple[Clause, ...]:
        """The goal's clauses, or `InputError`."""
        has_origin = self._cursor.sees(_ORIGIN)
        while self._cursor:
            if not (self._connective() or self._motion() or self._description()):
                raise self._cursor.refusal()
        self._flush()
        if has_origin:
            self._steps = _with_origin_passed_on(self._steps)
        self._steps = _with_storeys_passed_on(self._steps)
        steps = self._merged([step for step in self._steps if not self._only_describes(step)])
        if not steps:
            raise InputError("it names nothing to go to")
        steps = _with_doors_crossed(steps)
        for other in self._excluded:
            if len(steps) > 1 or not steps[0].referent:
                raise InputError("a route cannot rule things out; a keep-out zone can")
            steps[0].referent.exclude(other)
        return tuple(
            Clause(manner=s.manner, query=s.referent and s.referent.query(), amount=s.amount)
            for s in steps
        )

    def _connective(self) -> bool:
        """Read punctuation, a conjunction or a bare verb, if one comes next."""
        cursor = self._cursor
        if self._steps and cursor.take("AND (?=THE ROOM END)"):  # "Go to the sofa and the kitchen."
            self._later = self._verb is not None
        elif cursor.take("END|COMMA|AND|BUT|THAT (?=(GO|FIND|TO|FOR)* END)"):
            self._begin()
        elif cursor.take("THEN"):
            self._begin()
            self._later, self._phrases.given = bool(self._steps), []
        elif cursor.take("BEFORE"):
            self._postponing, self._later = self._slot == self._first, True
        elif cursor.take("AFTER"):
            self._slot = self._first
            if cursor.sees(PHRASE):
                self._add("pass", self._phrases.subject())
        elif verb := cursor.take("GO|FIND|STOP"):
            self._verb = verb[0].tag
            # "Go there." After a terse "chair; kitchen", that is not meant of the room.
            if self._steps and _kind(self._steps[-1]) != "room" and cursor.sees("(TO|THERE)* END"):
                self._steps[-1].verb = self._steps[-1].verb or self._verb
        elif cursor.take("TO|THERE"):
            self._verb = self._verb or "GO"
        else:
            return bool(cursor.take(_IDLE))
        return True

    def _begin(self) -> None:
        """A new statement begins."""
        if self._postponing:
            self._postponed = self._slot - self._first
        elif self._slot > self._first:
            self._postponed = 0
        self._verb, self._postponing = None, False
        self._first = self._slot = len(self._steps) - self._postponed

    def _motion(self) -> bool:
        """Read an order to leave, pass, turn or go some distance, if one comes next."""
        cursor, phrases = self._cursor, self._phrases
        if cursor.take("LEAVE (OF|FROM|OUTSIDE)?" + ("|OUTSIDE" if self._verb == "GO" else "")):
            left = phrases.subject() if cursor.sees(PHRASE) else None
            self._add("leave" if not left or left.kind == "room" else "pass", left)
        elif counted := cursor.take("PASS? THE? NTH (DOOR|ROOM) SIDE?"):
            values = {token.tag: token.value for token in counted}
            if "SIDE" in values:
                self._add("turn", amount=TURNS[values["SIDE"]])
            self._add("pass", Referent("door"), float(values["NTH"]))
        elif cursor.take("NTH (?=COMMA|GO|FIND)"):
            self._later = True
        elif cursor.take(f"FROM (HERE|(?={PHRASE}))"):
            if cursor.sees(PHRASE):
                self._slot = self._first
                self._add("pass", phrases.subject())
                self._slot = len(self._steps)
        elif cursor.take(f"PASS+|(WITH|TURN) (?={PHRASE} SIDE)"):
            if cursor.sees(PHRASE):
                passed = phrases.subject()
                if (side := cursor.take("SIDE")) and passed.kind != "object":
                    self._add("turn", amount=TURNS[side[0].value], before="go")
                self._add("pass", passed, before="go")
        elif tokens := cursor.take(
            f"""(TURN? A? {_ANGLE}? {_DISTANCE}? (WAY|SIDE)+ TURN? {_ANGLE}? {_DISTANCE}?
            |TURN {_ANGLE}|{_DISTANCE})"""
        ):
            self._steer(tokens)
        else:
            return bool(cursor.take(f"TURN (?=TO|GO|PASS|{PHRASE})"))
        return True

    def _steer(self, tokens: list[Token]) -> None:
        """A turn, a distance, or both."""
        tags, cursor = [token.tag for token in tokens], self._cursor
        ways = [token.value for token in tokens if token.tag in ("WAY", "SIDE")]
        angle = TURNS[ways[-1]] if ways else 0.0
        if "DEGREES" in tags:
            degrees = float(tokens[tags.index("DEGREES") - 1].value)
            if not ways and degrees != 180:
                raise InputError("it does not say which way to turn")
            angle = math.copysign(math.radians(degrees), angle)
        if angle and cursor.take(f"(AT|NEAR|AFTER PASS?) (?={PHRASE})"):
            self._add("pass", self._phrases.subject())
        if angle or "UNIT" not in tags:
            self._add("turn", amount=angle, before="go" if tags[0] == "SIDE" else None)
        if "UNIT" in tags:
            self._add("forward", amount=meters(tokens[tags.index("UNIT") - 1 :]))

    def _description(self) -> bool:
        """Read a thing to go to or to rule out, or a modifier before its noun, if one is next."""
        cursor, phrases = self._cursor, self._phrases
        if cursor.take(_DENIAL) or cursor.sees(_UNWANTED):
            focus, phrases.given = phrases.focus, []
            self._excluded.append(phrases.subject())
            cursor.take("UNWANTED")
            phrases.focus = focus or phrases.focus
        elif self._verb == "GO" and not cursor.sees(PHRASE) and (named := cursor.take("STOREY")):
            self._add("go", Referent("room", storey=named[0].value))
        elif (
            (self._verb in ("GO", "STOP") and cursor.take(f"(IN|AT|NEAR|ON) (?={PHRASE})"))
            or cursor.take(_WHERE)
            or cursor.sees(PHRASE)
        ):
            self._go_to_subject()
        elif self._steps and cursor.take("HERE (?=END|COMMA)"):
            pass  # "And stop here."
        elif cursor.sees(f"THAT? (NOT|EXCEPT)? {RELATION}"):
            if self._verb in ("GO", "STOP") and cursor.sees("BETWEEN"):
                raise InputError("it can go to a thing, but not to the space between two")
            self._fronted, position = self._fronted or Referent(), cursor.position
            phrases.modify(self._fronted)
            return cursor.position > position
        else:
            return False
        return True

    def _go_to_subject(self) -> None:
        phrases, known = self._phrases, len(self._phrases.mentioned)
        if self._cursor.sees(f"{PHRASE} THAT? FIND"):  # "The tv that I want is ..."
            self._verb = self._verb or "FIND"
        if self._verb is None and not self._later:  # It may be a fact about what was asked for.
            phrases.given += [step.referent for step in self._steps[-1:] if step.referent]
        subject = phrases.subject()
        if self._verb is None:
            phrases.given += phrases.mentioned[known:]
        if self._fronted and (subject.kind != "room" or not self._fronted.links):
            subject.absorb(self._fronted)
            self._fronted = None
        last = self._steps[-1] if self._steps else None
        if last and last.referent is subject and last.manner == "go":
            last.verb = self._verb or last.verb
        elif last and (one := last.referent) and one.unnamed and not (last.verb or self._later):
            subject.absorb(one)  # "The one in the kitchen is the chair that I want."
            last.referent = subject
        else:
            self._add("go", subject)

    def _flush(self) -> None:
        """Modifiers that no noun has followed: an afterthought, or "at the sofa, turn left"."""
        fronted, self._fronted = self._fronted, None
        last = self._steps[-1].referent if self._steps else None
        if fronted and last and not self._cursor:
            last.absorb(fronted)
        elif fronted and fronted.storey and not fronted.links:
            self._add("go", Referent("room", storey=fronted.storey))
        elif fronted:
            if len(fronted.links) != 1 or (link := fronted.links[0]).negated or link.other:
                raise InputError("it says where something is, but not what")
            link.to.links.remove(link)
            self._add("go", link.to)

    def _add(
        self,
        manner: Manner,
        referent: Referent | None = None,
        amount: float = 0.0,
        before: Manner | None = None,
    ) -> None:
        """Add a step. It precedes this statement's last one if that is of the manner `before`."""
        self._flush()
        early = self._slot > self._first and self._steps[self._slot - 1].manner == before
        self._steps.insert(
            self._slot - early, _Step(manner, referent, amount, self._verb, self._later)
        )
        self._slot, self._later = self._slot + 1, False

    def _only_describes(self, step: _Step) -> bool:
        """Whether it only brings up a landmark of the goal: "find the bed, then its lamp"."""
        *earlier, last = self._steps
        if step.manner != "go" or not (step.referent and last.referent):
            return False
        linked = last.referent.connected()
        # "Find a chair. There is a sofa next to it."
        afterthought = not (last.verb or last.later) and any(
            other.verb and _kind(other) == "object" and other.referent in linked
            for other in earlier
        )
        if afterthought or step is last:
            return afterthought and step is last
        if step.verb:
            return step is earlier[0] and step.referent in linked
        same = step.referent.categories == last.referent.categories
        return step.referent in linked or (same and not last.later)

    def _merged(self, steps: list[_Step]) -> list[_Step]:
        """A room and then an object are one goal, as in "go to the kitchen and find a chair"."""
        if len(steps) != 2 or not all(step.referent for step in steps):
            return steps
        first, second = steps
        if not (second.verb or second.later) and _kind(second) == "room":
            first, second = second, first  # A terse "chair, kitchen".
        room, thing = first.referent, second.referent
        if not (
            room and thing and (room.kind, thing.kind, second.manner) == ("room", "object", "go")
        ):
            return steps
        if any(link.kind == "in" and not link.negated for link in thing.links):
            return steps
        if first.manner == "leave" and second.verb == "FIND" and room.categories:
            thing.relate("in", room, negated=True)
            return [second]
        homes = {kind for kind, signs in ROOM_SIGNS.items() if {*signs} & {*thing.categories}}
        elsewhere = homes and room.categories and not homes & {*room.categories}
        if first.manner != "go" or (second.later and (elsewhere or second.verb in ("GO", None))):
            return steps
        thing.relate("in", room)
        return [second]


def _with_origin_passed_on(steps: list[_Step]) -> list[_Step]:
    """The first step is no place to go, if the second is the nearest or the farthest from it."""
    origin, goal = steps[0].referent, steps[1].referent if steps[1:] else None
    if not (goal and goal.rank and goal.rank[0] in BY_DISTANCE):
        return steps
    goal.rank = goal.rank[0], origin
    return steps[1:]


def _with_storeys_passed_on(steps: list[_Step]) -> list[_Step]:
    """A storey and then a thing are one goal, as in "go upstairs and find the bed"."""
    kept = []
    for step, after in itertools.pairwise(steps):
        floor, goal = step.referent, after.referent
        bare = floor and floor.kind == "room" and not (floor.categories or floor.links)
        if floor and bare and floor.storey and goal and after.manner == "go" and not goal.storey:
            goal.storey = floor.storey
        else:
            kept.append(step)
    return kept + steps[-1:]


def _with_doors_crossed(steps: list[_Step]) -> list[_Step]:
    """A door on the way is gone through, and only once, also in "leave by the door"."""
    kept = []
    for step, after in itertools.pairwise(steps):
        if _kind(step) == "door":
            step.manner = "pass"
        if _kind(after) == "door" and after.manner == "pass":
            if step.referent is after.referent or (step.manner == "leave" and not step.referent):
                continue
            step.manner = "go" if step.manner == "leave" else step.manner
        kept.append(step)
    return [*kept, steps[-1]]


def _kind(step: _Step) -> str | None:
    return step.referent.kind if step.referent else None
