"""Options that several explorers have."""

from typing import Annotated

from pydantic import Field

GlanceArea = Annotated[
    float, Field(gt=0, description="Turn on the spot for at least this many unknown m²")
]
PriorWeight = Annotated[
    float, Field(ge=0, description="Meters of detour for a spot e times as likely to have the goal")
]
