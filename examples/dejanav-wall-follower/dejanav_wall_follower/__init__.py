"""Offers an explorer and a metric, and observes episodes."""

import logging
from collections.abc import Mapping
from typing import Any

from dejanav import Offer, hookimpl

log = logging.getLogger(__name__)


@hookimpl
def dejanav_plugins() -> list[Offer]:
    return [
        Offer("exploration", "wall-follower", f"{__name__}.explorer:WallFollower"),
        Offer("metric", "revisits", f"{__name__}.metric:Revisits"),
    ]


@hookimpl
def dejanav_episode_finished(result: Mapping[str, Any]) -> None:
    log.info("%s ended as %s", result["id"], result["outcome"])
