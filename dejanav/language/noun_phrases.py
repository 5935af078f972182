"""The grammar of descriptions, such as "the red chair by the table that is not in the kitchen".

    phrase   = determiner* premodifier* noun ("or" noun)* modifier*
    modifier = ("," | "and" | "but")? "that"? "not"? relation phrase (("and" | "or") phrase)*

It is a recursive descent parser. A modifier attaches to the nearest noun that it makes sense for,
and to the subject if it is negated, is a superlative, or follows a comma or a conjunction.
"""

from dataclasses import dataclass, replace

from dejanav.core.errors import InputError
from dejanav.core.types.goals import HERE
from dejanav.language.cursor import Cursor
from dejanav.language.lexicon import FURNITURE, SURFACES
from dejanav.language.phrase_table import Token
from dejanav.language.referents import BY_DISTANCE, Referent

#: Meters of gap from which a thing is "far from" another: across a usual room.
FAR = 3.0
#: Meters in each unit of length. A step is a person's.
METERS = {"meter": 1.0, "centimeter": 0.01, "foot": 0.3048, "step": 0.75}
#: Phrases may be nested this deeply.
MAX_DEPTH = 8

# The patterns below are over the tags of `lexicon`, in the notation of `Cursor`.
NOUN = "(THING|ROOM|DOOR|NAME)"
_DETERMINER = "(THE|A|OTHER|THIS|THAT|MY|ITS|BOUND ONE (?!UNIT))"
_ADJECTIVE = f"(LOOK (COMMA|AND)?|RANK (ONE? OF (THE|A)*)?|STOREY (?=(LOOK|RANK)* {NOUN}))"
PHRASE = f"""(({_DETERMINER}+ NEAR?)? {_ADJECTIVE}* (NOT (?=ROOM (THING|ONE)))? ({NOUN}|ONE)
    |IT|THIS)"""
LENGTH = "((NUMBER|ONE|A) UNIT)"
#: A superlative with no noun of its own, as in "the chair that is nearest".
_RANKED = f"RANK (?!RANK* LOOK* ({NOUN}|ONE))"
RELATION = f"""(IN|OUTSIDE|ON|UNDER|AT|NEAR|FAR|SAME|APART|WITH|WITHOUT|WHOSE_ROOM|BETWEEN|HERE
    |STOREY|ELSEWHERE|{_RANKED}|BOUND? {LENGTH} (FROM|FAR))"""
_JOINT = "(COMMA* (AND|BUT)?)"
#: What may lead up to a relation: "that is also the one that you find ...".
_LEAD = f"(THAT? IT? (FIND? (THE|A)? ONE THAT?)? (FIND|GO)? (THE (?={_RANKED}))?)"
#: "The chair that is red", or "a chair, the red one".
_LOOKS = f"{_JOINT} {_LEAD} IN? LOOK+ (?!LOOK|{NOUN}) ONE?|COMMA (THE|A) LOOK+ ONE"
#: "The room the sofa is in."
_STRANDED = f"THAT? ((THE|A) {NOUN}+|IT) GO? (IN|ON|UNDER|NEAR) (?!{PHRASE})"
#: "The chair the bed is closest to."
_STRANDED_RANK = f"THAT? (THE|A) {NOUN}+ THE? RANK (TO|FROM) (?!{PHRASE})"


def meters(tokens: list[Token]) -> float:
    """The length that `LENGTH` matched."""
    return float(tokens[0].value or 1) * METERS[tokens[1].value]


@dataclass(frozen=True)
class _Scope:
    """Where a phrase stands: under which subject, how deep, and what "it" would mean there."""

    subject: Referent
    antecedent: Referent | None
    depth: int = 0


class NounPhrases:
    """Reads descriptions, and resolves their pronouns by what was said before."""

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        #: What "it" and "there" mean: the subject of the last statement.
        self.focus: Referent | None = None
        #: All that was mentioned; and the part of it that a later "the chair" would mean again.
        self.mentioned: list[Referent] = []
        self.given: list[Referent] = []

    def subject(self) -> Referent:
        """A description, which becomes the focus."""
        referent = self._head(self.focus)
        self.modify(referent)
        self.focus = referent
        if self._cursor.take(f"HAS (?={PHRASE})"):  # "The kitchen has a chair" is about the chair.
            self.focus = self._possession(referent, _Scope(referent, referent), False)
        return self.focus

    def modify(self, referent: Referent) -> None:
        """Read all the modifiers that follow."""
        antecedent = None if self.focus is referent else self.focus
        while self._modifier(referent, _Scope(referent, antecedent)):
            pass

    def _phrase(self, scope: _Scope, like: Referent | None = None) -> Referent:
        if scope.depth >= MAX_DEPTH:
            raise InputError(f"its descriptions are nested more than {MAX_DEPTH} deep")
        referent = self._head(scope.antecedent, like)
        while self._modifier(referent, replace(scope, depth=scope.depth + 1)):
            pass
        return referent

    def _head(self, antecedent: Referent | None, like: Referent | None = None) -> Referent:
        """A noun with all that stands before it. "One" is another of the sort of `like`."""
        cursor = self._cursor
        if not cursor.sees(PHRASE):
            raise cursor.refusal()
        if like and cursor.take(f"THIS (?={RELATION}|THAT)"):
            return Referent(like.kind, like.categories)
        if cursor.take(f"IT|THIS (?!{PHRASE})"):
            return self._known(antecedent)
        if (bound := cursor.take("BOUND")) and bound[0].text != "at least":
            raise InputError("it cannot count things")
        determiners = {token.tag for token in cursor.take(f"{_DETERMINER}*")}
        adjectives = cursor.take(f"NEAR? {_ADJECTIVE}*")
        cursor.take(f"ONE (?={NOUN})")
        negated = bool(cursor.take("NOT"))
        referent = self._noun(determiners, like or antecedent, fresh=like is not None)
        while cursor.sees(f"(POSSESSIVE NEAR?)? (LOOK|RANK)* ({NOUN}|ONE (?!UNIT))"):
            between = cursor.take("(POSSESSIVE NEAR?)? (LOOK|RANK)*")
            adjectives += [token for token in between if token.value not in BY_DISTANCE]
            by = next((token.value for token in between if token.value in BY_DISTANCE), None)
            again = like is None and cursor.sees("ONE")  # "The sink, the bathroom one."
            second = self._noun(set(), like or antecedent, fresh=not again)
            referent = self._compound(referent, second, negated, by)
        cursor.take("POSSESSIVE")
        while cursor.sees(f"(COMMA? OR|COMMA (?={NOUN} COMMA? OR)) (THE|A)? {NOUN}"):
            cursor.take("COMMA? OR? (THE|A)?")
            self._either(referent, self._noun(set(), None))
        referent.looks += [token.text for token in adjectives if token.tag == "LOOK"]
        for token in adjectives:
            referent.rank = (token.value, None) if token.tag == "RANK" else referent.rank
            referent.storey = token.value if token.tag == "STOREY" else referent.storey
        if adjectives and adjectives[0].tag == "NEAR":
            self._nearby(referent, antecedent)
        if "ITS" in determiners:
            self._belongs(referent, self._known(antecedent))
        if "MY" in determiners and not referent.name:
            referent.claimed = f"my {' or '.join(referent.categories) or 'room'}".replace("_", " ")
        return referent

    def _noun(self, determiners: set[str], like: Referent | None, fresh: bool = False) -> Referent:
        """A new referent, or the earlier one that the noun means. `fresh` favors a new one."""
        (token,) = self._cursor.take(f"{NOUN}|ONE")
        categories = tuple(token.value.split())
        if token.tag == "ONE":
            if like and like in self.given and not fresh and "OTHER" not in determiners:
                return like
            referent = Referent(like.kind, like.categories) if like else Referent()
        elif token.tag == "NAME":
            referent = Referent(None, name=token.value)
        elif token.tag == "THING":
            referent = Referent("object", categories)
        else:
            referent = Referent("room" if token.tag == "ROOM" else "door", categories)
        pointed = bool(determiners & {"THIS", "THAT"})
        earlier = self.mentioned if pointed and self.focus else [] if fresh else self.given
        for old in reversed([] if "OTHER" in determiners or referent.name else earlier):
            if old.kind == referent.kind and referent.categories in ((), old.categories):
                return old
        described = self._cursor.sees(f"{_STRANDED}|THE THING|THAT? (WITH|HAS)")
        if "THIS" in determiners and _any_room(referent) and not (self.focus or described):
            return Referent("room", fixed=HERE)
        if pointed and referent.kind == "room" and self.focus:
            self.focus.relate("in", referent)
        elif "OTHER" in determiners and like and like.categories == referent.categories:
            referent.exclude(like)
        self.mentioned.append(referent)
        return referent

    def _compound(
        self, first: Referent, second: Referent, negated: bool, by: str | None
    ) -> Referent:
        """The noun after another: "kitchen chair", "the sofa's room", or a terse "tv bedroom".

        `by` is a superlative of distance between them, as in "the sofa's nearest plant".
        """
        if by:
            second.rank = by, first if first.kind == "object" else None
            if first.kind == "object":
                return second
        if first.kind == "room" and _any_room(second):
            return first
        if first.kind == "object" and second.kind == "room" and second.categories:
            first, second = second, first
        self._belongs(second, first, negated)
        return second

    def _belongs(self, part: Referent, whole: Referent, negated: bool = False) -> None:
        if part.kind == "room":
            part.relate("adjoins" if whole.kind == "room" else "has", whole, negated)
        elif whole.kind == "object":
            part.relate("near", whole, negated)
        else:
            part.relate("adjoins" if part.kind == "door" else "in", whole, negated)

    def _nearby(self, referent: Referent, antecedent: Referent | None) -> None:
        if antecedent:
            self._locate(referent, "NEAR", antecedent, False, None)
        else:
            referent.rank = "nearest", None

    def _either(self, first: Referent, second: Referent) -> None:
        if first.kind != second.kind or not second.categories or second.links or second.looks:
            raise InputError("'or' can only join plain categories, or types of room")
        first.categories += second.categories

    def _known(self, antecedent: Referent | None) -> Referent:
        if antecedent is None:
            raise InputError("it refers to something that it has not named")
        return antecedent

    def _modifier(self, owner: Referent, scope: _Scope) -> bool:
        """Read one modifier, if one follows that belongs to this noun."""
        cursor, top = self._cursor, scope.depth == 0
        joint = _JOINT if top else ""
        if but := cursor.take(f"{joint} (THAT IT?)? (EXCEPT|NOT|BUT) (?!IT) (?={PHRASE})"):
            other = self._phrase(scope, like=owner)
            unlike = other.kind == "object" and other.categories != scope.subject.categories
            if unlike and but[-1].text == "besides":  # People write it for "beside".
                owner.relate("near", other)
            else:
                scope.subject.exclude(other)
        elif top and (looks := cursor.take(_LOOKS)):
            owner.looks += [token.text for token in looks if token.tag == "LOOK"]
        elif cursor.sees(_STRANDED_RANK):
            cursor.take("THAT?")
            anchor = self._head(None)
            owner.rank = cursor.take("THE? RANK (TO|FROM)")[-2].value, anchor
        elif cursor.sees(_STRANDED) or (
            _any_room(owner) and not owner.links and cursor.sees("THE THING")
        ):
            cursor.take("THAT?")
            if scope.antecedent and cursor.take("IT IN"):
                scope.antecedent.relate("in", owner)
            else:
                self._possession(owner, scope, False)
        elif top and cursor.take(f"AND (?=(THE|A) {NOUN}+ THAT? (SAME|NEAR) (?!{PHRASE}))"):
            self._possession(owner, scope, False)  # "The chair and the sofa share a room."
        elif top and owner.kind == "object" and cursor.take("COMMA (?=ROOM COMMA? END)"):
            self._belongs(owner, self._head(None))  # "Take me to the chair (kitchen)."
        elif top and scope.antecedent and cursor.take("THERE"):
            self._shares_room(owner, scope.antecedent, False)
        elif not (top or scope.antecedent) and cursor.take(f"IN (?!{PHRASE}|{LENGTH})"):
            pass  # "In the same room that the sofa is in."
        elif owner.rank and not owner.rank[1] and cursor.take(f"(TO|FROM|FAR) (?={PHRASE})"):
            owner.rank = owner.rank[0], self._phrase(scope)
        elif _any_room(owner) and cursor.take("(THAT|COMMA|THE|A) (?=(THE|A)? ROOM (?!THING))"):
            owner.absorb(self._phrase(scope))
        elif cursor.take(f"(OF|FROM) (?={PHRASE})" if owner.kind != "room" else f"OF (?={PHRASE})"):
            self._partitive(owner, self._phrase(scope))
        elif owner.kind == "door" and cursor.take(f"THAT? TO (?={PHRASE})"):
            self._belongs(owner, self._phrase(scope))
        elif self._attaches(owner, top):
            lead = cursor.take(f"{_JOINT} {_LEAD} (NOT|EXCEPT)? {_LEAD} (?={RELATION}|HAS)")
            self._relation(owner, scope, any(token.tag in ("NOT", "EXCEPT") for token in lead))
        else:
            return False
        return True

    def _attaches(self, owner: Referent, top: bool) -> bool:
        """Whether a relation follows that modifies this noun. `top` says that it is the subject."""
        cursor, denial = self._cursor, f"(NOT|EXCEPT)? {_LEAD}"
        has = f"(THAT NOT? HAS|{_LEAD} NOT? (WITH|WITHOUT))"
        if cursor.sees(f"(COMMA|AND|BUT)+ (GO|FIND)|COMMA* (AND|COMMA) AT|WITH {PHRASE} SIDE"):
            return False
        if cursor.sees(f"(COMMA|AND)+ {RELATION} IT"):  # "Find the kitchen, and in it a chair."
            return False
        if top:
            return cursor.sees(f"{_JOINT} ({has}|{_LEAD} {denial} {RELATION})")
        if owner.kind == "room":
            has += "|NOT? HAS" * (_any_room(owner) and not owner.links)
            return cursor.sees(f"{has}|{_LEAD} (STOREY|NEAR {_DETERMINER}* ROOM (?!THING))")
        return cursor.sees(f"{has}|{_LEAD} (?!RANK) {RELATION}")

    def _relation(self, owner: Referent, scope: _Scope, negated: bool) -> None:
        cursor, within = self._cursor, None
        if length := cursor.take(f"(IN|BOUND)? {LENGTH} (OF|FROM|FAR)"):
            tag, value, within = "NEAR", "", meters(length[-3:])
            negated ^= length[0].value == "lower"
        else:
            ((tag, value, _),) = cursor.take(f"{RELATION}|HAS")
        negated ^= tag in ("OUTSIDE", "FAR", "APART", "WITHOUT", "ELSEWHERE")
        negated ^= tag == "IN" and bool(cursor.take("A NOT"))  # "In a non-kitchen room."
        negated ^= tag in ("IN", "NEAR", "ON") and bool(cursor.take("NOT (?=THE|A)"))  # "Neither".
        if tag == "SAME":
            cursor.take("THAT HAS")
        if tag == "RANK":
            self._rank(owner, scope, value, negated)
        elif tag == "STOREY":
            if negated:
                raise InputError("say which storey it is on, and not which it is not on")
            owner.storey = value
        elif tag in ("HERE", "ELSEWHERE"):
            self._away(owner, scope.antecedent if tag == "ELSEWHERE" else None, negated)
        elif tag == "WHOSE_ROOM":
            owner.relate("in", room := Referent("room"))
            denied = bool(cursor.take("NOT"))
            if cursor.take("HAS"):
                self._possession(room, scope, denied)
            else:
                self._shares_room(owner, self._phrase(scope), denied)
        elif tag in ("WITH", "HAS", "WITHOUT"):
            self._possession(owner, scope, negated)
        elif tag == "BETWEEN":
            first = self._phrase(scope)
            cursor.take("AND")
            owner.relate("between", first, negated, other=self._phrase(scope))
        elif tag == "IN" and cursor.take(
            f"A? OTHER ROOM (?!COMMA? (EXCEPT|NOT|BUT|THAT)|{RELATION})"
        ):
            self._away(owner, scope.antecedent, not negated)
        elif value == "robot" and not negated and not cursor.sees(PHRASE):
            self._nearby(owner, scope.antecedent)
        else:
            within = FAR if tag == "FAR" and negated else within
            for anchor in self._anchors(tag, scope, negated):
                self._locate(owner, tag, anchor, negated, within)

    def _anchors(self, tag: str, scope: _Scope, negated: bool) -> list[Referent]:
        """What a relation is to. Without a phrase, as in "with a sofa nearby", the antecedent."""
        cursor = self._cursor
        if not cursor.sees(PHRASE):
            return [self._known(scope.antecedent)]
        if cursor.sees("IT") and not scope.antecedent:
            scope = replace(scope, antecedent=_landmark(scope.subject))
        anchors = [self._phrase(scope)]
        while True:
            if cursor.take(f"COMMA? OR {tag}? (?={PHRASE})"):
                if negated:
                    anchors.append(self._phrase(scope))
                else:
                    self._either(anchors[-1], self._phrase(scope))
            elif (negated or tag != "IN") and self._takes_and(anchors[-1]):
                anchors.append(self._phrase(scope))
            else:
                return anchors

    def _takes_and(self, last: Referent) -> bool:
        """Take an "and" that adds another noun of the same kind."""
        noun = "ROOM (?!THING)" if last.kind == "room" else "(THING|NAME)"
        return bool(self._cursor.take(f"AND (?=NO? (THE|A)? LOOK* {noun})"))

    def _locate(
        self, owner: Referent, tag: str, anchor: Referent, negated: bool, within: float | None
    ) -> None:
        """Link the two by the relation that a preposition means for things of their kinds."""
        rooms = (owner.kind == "room") + (anchor.kind == "room")
        if tag in ("SAME", "APART"):
            self._shares_room(owner, anchor, negated)
        elif tag in ("ON", "UNDER") and not rooms:
            owner.relate(tag.lower(), anchor, negated)
        elif tag in ("IN", "OUTSIDE", "AT", "ON") and owner.kind != "room":
            # "Whichever room has the sofa, find a chair in it."
            holders = [link.owner for link in anchor.links if link.owner.kind == "room"]
            self._belongs(owner, holders[0] if holders and tag == "IN" else anchor, negated)
        elif rooms == 2 or ("door" in (owner.kind, anchor.kind) and rooms):
            owner.relate("adjoins", anchor, negated)
        elif negated and anchor.kind == "room":
            owner.relate("in", anchor, negated)
        elif rooms:
            owner.rank = "farthest" if negated else "nearest", anchor
        else:
            owner.relate("near", anchor, negated, within=within)

    def _shares_room(self, owner: Referent, anchor: Referent, negated: bool) -> None:
        if "room" in (owner.kind, anchor.kind):
            self._belongs(owner, anchor, negated)
        else:
            owner.relate("same_room", anchor, negated)

    def _away(self, owner: Referent, other: Referent | None, negated: bool) -> None:
        """In another room than the last thing mentioned, or than the robot; or else in that one."""
        if other and other.categories == owner.categories and negated:
            owner.exclude(other)
        elif not (negated and any(link.negated for link in owner.links)):  # It has said where not.
            self._shares_room(owner, other or Referent("room", fixed=HERE), negated)

    def _rank(self, owner: Referent, scope: _Scope, by: str, negated: bool) -> None:
        if negated:
            raise InputError("a superlative cannot be negated")
        self._cursor.take("(TO|FROM|FAR|NEAR) HERE?|THERE")
        owner.rank = by, self._phrase(scope) if self._cursor.sees(PHRASE) else None

    def _partitive(self, owner: Referent, whole: Referent) -> None:
        """After "of": "the chair of the kitchen", or "the nearest one of the chairs"."""
        if owner.kind == whole.kind and not owner.categories:
            owner.absorb(whole)
        else:
            self._belongs(owner, whole)

    def _possession(self, owner: Referent, scope: _Scope, negated: bool) -> Referent:
        """What follows "with" or "has". It may say how: "with a lamp next to it"."""
        cursor = self._cursor
        while True:
            denied = negated != bool(cursor.take("NO|NOT"))
            cursor.take("FIND")
            held = self._phrase(replace(scope, antecedent=owner))
            cursor.take(f"GO (?!TO|{PHRASE}|{RELATION}|WAY|PASS|NUMBER|THERE)")
            if said := [link for link in held.links if link.to is owner]:
                held.links.remove(said[0])
                owner.links.remove(said[0])
                link = said[0].seen_from(owner)
                owner.relate(link.kind, held, denied, within=link.within)
            elif owner.kind == "object" and not _carries(owner, held):
                self._shares_room(owner, held, denied)
            else:
                owner.relate("has", held, denied)
            if not (cursor.take("COMMA? BUT (?=NO)") or self._takes_and(held)):
                return held


def _landmark(referent: Referent) -> Referent | None:
    """What it was last related to, as the bed in "in the room of the bed, but not next to it"."""
    return next((link.to for link in reversed(referent.links) if link.to is not referent), None)


def _any_room(referent: Referent) -> bool:
    return referent.kind == "room" and not (referent.categories or referent.fixed)


def _carries(owner: Referent, held: Referent) -> bool:
    """Whether "the owner with the held thing" means that the thing stands on it."""
    portable = not FURNITURE.intersection(held.categories) - {"floor_lamp"}  # "Lamp" includes it.
    return portable and not SURFACES.isdisjoint(owner.categories)
