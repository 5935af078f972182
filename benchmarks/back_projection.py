"""How well a box is turned into its object's points, on rendered views of generated houses.

python benchmarks/back_projection.py

The boxes are the true ones with noise on each side, so no detector is needed. Each rule is then
taken out in turn.
"""

from unittest import mock

import numpy as np
import shapely
from scipy import ndimage

import dejanav
from dejanav.core.sensors.preprocessing import Preprocessor
from dejanav.plugins.perception import back_projection
from dejanav.plugins.perception.back_projection import BackProjector
from dejanav.plugins.perception.household import kind_of

HOUSES, VIEWS = range(600, 612), 40
#: The deviation of a box's side, as a share of its size; and the least pixels of an object.
BOX_NOISE, MIN_PIXELS = 0.07, 120
#: A point this many meters from the object's footprint is not the object's.
STRAY = 0.2
#: Each rule, and the constants that turn it off.
WITHOUT = {
    "what rises past the box": {"NOISE": 0, "NOISE_GROWTH": 0},
    "flat things": {"FLAT": 0},
    "what runs out of the box": {"CONTAINED": 0},
    "the least fill": {"MIN_FILL": 1e-6},
    "what stands in front": {"FRONT": 0},
    "trimming": {"COMPACT": 0},
}


def boxes(overrides):
    """For each object in view: the depth image, camera, box, category, footprint and pixels."""
    rng = np.random.default_rng(0)
    episodes = dejanav.draw_episodes([f"generated:{k}:6" for k in HOUSES], VIEWS, task="explore")
    with dejanav.load_pipeline("default", ["environment.furniture=models", *overrides]) as pipeline:
        for episode in sorted(episodes, key=lambda episode: episode.scene):
            seen = pipeline.environment.start(episode, rng, pipeline.vocabulary)
            seen, truth = Preprocessor(pipeline.body)(seen), pipeline.environment.truth
            optics = dejanav.projection(seen.camera)
            valid = optics.valid(seen.depth)
            points = optics.points(seen.depth, valid)
            for item in truth.plan.objects:
                if item.name not in seen.labels.names:
                    continue
                footprint = shapely.Polygon(truth.pose.inverse().apply(np.array(item.outline)))
                mask = np.zeros_like(valid)
                mask[valid] = shapely.contains_xy(footprint.buffer(STRAY), points[:, :2])
                mask &= seen.labels.image == seen.labels.names.index(item.name)
                if mask.sum() >= MIN_PIXELS:
                    ((rows, columns),) = ndimage.find_objects(mask.astype(int))
                    box = np.array([columns.start, rows.start, columns.stop, rows.stop], float)
                    box += rng.normal(0, BOX_NOISE, 4) * np.tile(box[2:] - box[:2], 2)
                    box /= mask.shape[::-1] * 2
                    yield seen.depth, seen.camera, box, item.name, footprint, mask


def measure(cases):
    """The shares of boxes with no, any stray and mostly stray points; and the pixels' mean IoU."""
    strays, ious = [], []
    for depth, camera, box, category, footprint, mask in cases:
        solid = BackProjector(depth, camera).solid(box)
        solid = solid and solid.trimmed(kind_of(category))
        points = solid.surface.points if solid else np.empty((0, 3))
        ious.append((solid.mask & mask).sum() / (solid.mask | mask).sum() if solid else 0)
        gaps = shapely.distance(footprint, shapely.points(points[:, :2]))
        strays.append(np.mean(gaps > STRAY) if len(gaps) else np.nan)
    strays = np.array(strays)
    return (
        f"{len(strays)} boxes: no points {np.isnan(strays).mean():.3f}, "
        f"some stray {(strays > 0).mean():.3f}, mostly stray {(strays > 0.5).mean():.3f}, "
        f"IoU {np.mean(ious):.3f}"
    )


if __name__ == "__main__":
    print("exact depth:", measure(boxes([])))
    cases = list(boxes(["environment.noise=realistic", "environment.people=2"]))
    print("realistic:", measure(cases))
    for rule, constants in WITHOUT.items():
        with mock.patch.multiple(back_projection, **constants):
            print(f"  without {rule}:", measure(cases))
