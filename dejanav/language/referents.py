"""Referents: the things that a text speaks of, linked by relations, and their typed queries.

Links can be read from either end. "The sofa has a plant beside it" therefore describes the plant as
well as the sofa, whichever the text goes on to ask for.
"""

from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter

from dejanav.core.errors import InputError
from dejanav.core.types.query import Floor, Kind, Query, Rank, Relation

#: The superlatives that are measured from somewhere.
BY_DISTANCE = "nearest", "farthest"
_FLOOR: TypeAdapter[Floor | None] = TypeAdapter(Floor | None)
_INVERSE = {"in": "has", "on": "has", "under": "on"}
#: As a landmark, a table may be of any sort.
_TABLES = ("table", "side_table", "coffee_table")


@dataclass(eq=False)
class Link:
    """`owner` stands in a relation to `to`. The other fields are those of `Relation`."""

    owner: "Referent"
    kind: str
    to: "Referent"
    negated: bool = False
    within: float | None = None
    other: "Referent | None" = None

    def seen_from(self, end: "Referent") -> "Link":
        """The same fact, with one of its ends as the owner."""
        if end is self.owner:
            return self
        if self.negated or self.other:
            raise InputError("it asks for a thing that it only names as a landmark")
        held = "in" if self.owner.kind == "room" else "on"
        kind = held if self.kind == "has" else _INVERSE.get(self.kind, self.kind)
        return Link(end, kind, self.owner, within=self.within)


@dataclass(eq=False)
class Referent:
    """An object, room, door or named thing. The fields are those of `Query`."""

    kind: Kind | None = "object"
    categories: tuple[str, ...] = ()
    name: str | None = None
    looks: list[str] = field(default_factory=list)
    rank: tuple[str, "Referent | None"] | None = None
    storey: str | None = None
    links: list[Link] = field(default_factory=list)
    #: Its query, if nothing more can be said of it.
    fixed: Query | None = None
    #: The words that claimed it as somebody's own, such as "my desk", if it has no such name.
    claimed: str | None = None

    @property
    def unnamed(self) -> bool:
        """Whether it is an object of no stated sort, such as "the one"."""
        return self.kind == "object" and not self.categories

    def relate(self, kind: str, to: "Referent", negated: bool = False, **details: Any) -> None:
        """Add a link, which both ends know."""
        if to is self:
            raise InputError("it relates a thing to itself")
        link = Link(self, kind, to, negated, **details)
        self.links.append(link)
        to.links.append(link)

    def connected(self) -> set["Referent"]:
        """Itself, and all that its description mentions."""
        found, frontier = set(), [self]
        while frontier:
            found.add(referent := frontier.pop())
            ends = [end for link in referent.links for end in (link.owner, link.to, link.other)]
            ends.append(referent.rank[1] if referent.rank else None)
            frontier += {end for end in ends if end} - found
        return found

    def absorb(self, other: "Referent") -> None:
        """Take over all that was said of a stand-in, such as "the one in the kitchen"."""
        self.categories, self.rank = self.categories or other.categories, self.rank or other.rank
        self.storey = self.storey or other.storey
        for link in other.links:
            link.owner, link.to = (self if end is other else end for end in (link.owner, link.to))
        self.links, self.looks = other.links + self.links, other.looks + self.looks

    def exclude(self, other: "Referent") -> None:
        """It is not the other, as in "not the one by the bed"; or not in it, if that is a room."""
        if other.kind != self.kind and other.kind != "object":
            self.relate("in", other, negated=True)
        elif not other.categories or other.categories == self.categories:
            if len(other.links) != 1 or other.looks or other.rank:
                raise InputError("what it rules out must be told by one relation, such as its room")
            link = other.links[0].seen_from(other)
            anchor = Referent(link.to.kind, fixed=link.to.query((other,)))
            self.relate(link.kind, anchor, not link.negated, within=link.within, other=link.other)
        elif not self.categories:
            raise InputError("it says what not to go to, but not what to go to")

    def query(self, path: tuple["Referent", ...] = ()) -> Query:
        """All that the text says of it. `path` has those whose description this is a part of."""
        if self.fixed:
            return self.fixed
        inner, relations, storey = (*path, self), [], self.storey
        for link in self.links:
            if link.owner in path or link.to in path:
                continue
            link = link.seen_from(self)
            end = link.to.query(inner)
            if not link.negated and storey is None and end.storey is not None:
                # What is in a room upstairs is upstairs.
                storey, end = str(end.storey), end.model_copy(update={"storey": None})
            fields = {"kind": link.kind, "to": end, "negated": link.negated}
            fields |= {"other": link.other.query(inner)} if link.other else {}
            fields |= {"within": link.within} if link.within else {}
            # Everything is in some room, as in "in a room other than the kitchen".
            if link.kind != "in" or link.negated or fields["to"] != Query(kind="room"):
                relations.append(Relation.model_validate(fields))
        by, to = self.rank or (None, None)
        if to in inner:
            raise InputError("it measures a thing from itself")
        return Query(
            kind=self.kind,
            categories=_TABLES if path and self.categories == ("table",) else self.categories,
            name=self.name,
            looks=" ".join(self.looks) or None,
            relations=tuple(dict.fromkeys(relations)),
            rank=Rank.model_validate({"by": by, "to": to and to.query(inner)}) if by else None,
            storey=_FLOOR.validate_python(storey),
        )
