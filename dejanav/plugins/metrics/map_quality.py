"""How much of the true map the agent saw, and how much of it it got right."""

from collections.abc import Mapping

import numpy as np
from pydantic import Field, JsonValue
from scipy import ndimage

from dejanav import Grid, Metric, Trace


class MapQuality(Metric):
    """Map accuracy and the areas seen, in square meters."""

    class Options(Metric.Options):
        tolerance: int = Field(1, ge=0, le=10, description="Cells that a boundary may be off by")

    options: Options

    def measure(self, trace: Trace) -> Mapping[str, JsonValue]:
        true = trace.truth.grid
        own = trace.world.grid if trace.world else Grid.unknown(true.resolution)
        true = true.covering(trace.trajectory[0].apply(own.cropped().corners))
        belief = own.sample(own.evidence, true.centers(trace.trajectory[0].inverse()))

        side = 2 * self.options.tolerance + 1
        near_free = ndimage.maximum_filter(true.free, side)
        near_occupied = ndimage.maximum_filter(true.occupied, side)
        right = int((((belief < 0) & near_free) | ((belief > 0) & near_occupied)).sum())
        mapped = np.count_nonzero(belief)

        cell, seen, original = true.resolution**2, trace.truth.seen, trace.truth.grid
        return {
            "map_accuracy": right * cell,
            "accuracy_over_area_seen": right / int(mapped) if mapped else None,
            "area_seen": int((seen & (original.evidence != 0)).sum()) * cell,
            "free_space_seen": int((seen & original.free).sum()) * cell,
            "occupied_space_seen": int((seen & original.occupied).sum()) * cell,
            "area_seen_over_time": float(np.mean(trace.coverage)),
        }
