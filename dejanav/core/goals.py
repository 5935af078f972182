"""What an agent is asked to do."""

from dejanav.core.arrays import Record


class ObjectGoal(Record):
    """Stop within `reach` of any instance's footprint, with no wall between."""

    category: str
    reach: float = 1.0


class PointGoal(Record):
    """Stop within `reach` of a point. The agent gets it relative to its start."""

    x: float
    y: float
    reach: float = 0.3


class AreaGoal(Record):
    """Stop inside any room of a type, such as "kitchen"."""

    room: str


class ExploreGoal(Record):
    """See as much as possible."""


Goal = ObjectGoal | PointGoal | AreaGoal | ExploreGoal
