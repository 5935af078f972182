"""The Brier score of the detectors' fusion, at its weights and a step to either side of each.

python benchmarks/fusion.py

It is taken on the COCO photos with their mirror images, and on views of generated houses. The
classifier is left out, so that each model runs only once on an image.
"""

import json
from unittest import mock

import numpy as np
from calibrate import COLOR, DEPTH, things_in, walks
from PIL import Image
from real_images import CATEGORIES, PHOTOS, WORDS, matched
from scipy import ndimage
from showrooms import showroom

from dejanav.plugins.perception import ensemble
from dejanav.plugins.perception.detector import Detector
from dejanav.plugins.perception.household import KINDS
from dejanav.plugins.perception.models import load_detector
from dejanav.sim.render.camera import Frame
from dejanav.sim.scene.catalog import open_catalog

SEEDS = range(500, 524)
NAMES = list(map(WORDS, KINDS))


def photos():
    """Each image, with the name and the corners of its true boxes."""
    for file, entry in json.loads((PHOTOS / "boxes.json").read_text()).items():
        color, boxes = np.array(Image.open(PHOTOS / file).convert("RGB")), entry["boxes"]
        yield color, boxes
        yield color[:, ::-1], [(name, 1 - c, b, 1 - a, d) for name, a, b, c, d in boxes]


def renders():
    catalog, size = open_catalog(None), np.array([DEPTH.width, DEPTH.height] * 2)
    for seed in SEEDS:
        house, scene = showroom(seed, catalog)
        for _, (pose, *_) in walks(house, scene, np.random.default_rng(seed)):
            things, numbers = things_in(Frame(scene, DEPTH, pose), pose, house)
            boxes = [
                (thing["name"], *(x.start, y.start, x.stop, y.stop) / size)
                for thing, (y, x) in zip(things, ndimage.find_objects(numbers + 1), strict=True)
            ]
            yield Frame(scene, COLOR, pose).color(), boxes


def recorded(color):
    """An ensemble whose models repeat what they found in an image."""
    options = Detector.Options()
    names = options.model, options.open_vocabulary
    closed, opened = (load_detector(name, options.device, options.precision) for name in names)
    models = [mock.Mock(closed, columns=closed.columns), mock.Mock(opened)]
    models[0].find.return_value = closed.find(color, 1)
    models[1].find.return_value = opened.find(color, NAMES, 1)
    return ensemble.Ensemble(models, NAMES, WORDS)


def brier(views):
    """For each true object. One that is missed counts as a chance of zero."""
    loss = total = 0
    for models, truth in views:
        boxes = models.find(None, 1)
        chances = ensemble.chances_of(boxes.scores)
        found = [
            (NAMES[row.argmax()], row.max(), box)
            for row, box in zip(chances, boxes.corners, strict=True)
            if NAMES[row.argmax()] in CATEGORIES
        ]
        outcomes, count = matched(found, truth)
        loss += count + sum((chance - right) ** 2 - right for chance, right in outcomes)
        total += count
    return loss / total


def trials():
    """The constants to change, each to one other value."""
    both, (least, most) = ensemble.BOTH, ensemble.CLOSED_RANGE
    yield "BOTH", both
    for sign in (-1, 1):
        for field, step in (("closed", 0.15), ("open", 0.15), ("offset", 0.3)):
            yield "BOTH", both._replace(**{field: round(getattr(both, field) + sign * step, 2)})
        yield "RIVALRY", round(ensemble.RIVALRY + sign * 0.3, 2)
        yield "CLOSED_RANGE", (least * 2**sign, most)


if __name__ == "__main__":
    sets = [[(recorded(color), truth) for color, truth in views()] for views in (photos, renders)]
    print("| | Photos | Renders |\n|---|---|---|")
    for name, value in trials():
        with mock.patch.object(ensemble, name, value):
            print(f"| {name} = {value} | {brier(sets[0]):.3f} | {brier(sets[1]):.3f} |", flush=True)
