"""The `vision` pipeline on real images: COCO photos of homes, and a walk with a HoloLens.

python benchmarks/real_images.py OUT [photos] [walk]
"""

import json
import shutil
import subprocess
import sys

import numpy as np
from common import SHARED, run_parts

import dejanav
from dejanav.plugins.perception.boxes import areas, overlaps

PHOTOS, WALK = SHARED / "data/real/coco-household", SHARED / "data/real/hololens-kitchen"
CATEGORIES = {"bed", "chair", "fridge", "microwave", "oven", "plant", "sink", "sofa", "table"}
CATEGORIES |= {"toilet", "tv"}
OPTION, WORDS = "--set=perception.objects", dejanav.Vocabulary()
#: Boxes count from this share of the image, and match from this intersection over union.
LEAST_AREA, LEAST_IOU = 0.01, 0.35
#: The walk's large furniture, model-labelled: the names that are right, and x, y from the start.
FURNITURE = {
    "the sofa": ({"sofa"}, 5.2, 4.1),
    "the long table": ({"table"}, 1.5, 5.2),
    "the round table": ({"table"}, 3.1, 6.2),
    "the football table": ({"table"}, 3.6, 8.2),
    "the sideboard": ({"cabinet", "dresser"}, 1.4, -0.1),
    "the kitchen counter": ({"cabinet", "counter"}, -0.6, 4.2),
    "the plant by the sofa": ({"plant"}, 6.1, 4.8),
    "the plant by the far door": ({"plant"}, 5.5, 6.9),
    "the two plants by the window": ({"plant"}, 2.0, 7.5),
}
#: An object stands for a piece within these meters, and is large from this diagonal on.
NEAR, LARGE = 1.0, 1.2


def matched(found, truth):
    """The score of each detection that counts, with whether it is right; and the true objects.

    Detections are a name, a score and a box, the likeliest first. A small true box is neither
    missed, nor makes its detection wrong.
    """
    outcomes, total = [], 0
    for name in CATEGORIES:
        true = np.array([box for n, *box in truth if WORDS(n) == name]).reshape(-1, 4)
        total += (areas(true) > LEAST_AREA).sum()
        for chance, box in ((chance, np.array(box)) for n, chance, box in found if n == name):
            (ious,), _ = overlaps(box[None], true)
            if right := ious.max(initial=0) >= LEAST_IOU:
                box, true = true[ious.argmax()], np.delete(true, ious.argmax(), axis=0)
            if areas(box) > LEAST_AREA:
                outcomes.append((chance, int(right)))
    return outcomes, total


def score(found):
    """Recall and precision."""
    rights, total = [], 0
    for file, entry in json.loads((PHOTOS / "boxes.json").read_text()).items():
        own = [(o["category"], o["score"], o["box"]) for o in found if o["file"].endswith(file)]
        outcomes, count = matched(own, entry["boxes"])
        rights, total = rights + [right for _, right in outcomes], total + count
    return f"recall {sum(rights) / total:.2f}, precision {np.mean(rights):.2f}, of {total} objects"


def photos(out):
    command = [sys.executable, "-m", "dejanav", "detect", *sorted(PHOTOS.glob("*.jpg")), "--json"]
    for title, options in [
        ("all models", ["--out", out / "photos"]),
        ("without the classifier", [f"{OPTION}.classifier=null"]),
        ("DETR alone", [f"{OPTION}.classifier=null", f"{OPTION}.open_vocabulary=null"]),
    ]:
        print(f"{title}: {score(json.loads(subprocess.check_output(command + options)))}")


def part_of_walk(folder, frames):
    for name in ("images", "depth"):
        (folder / name).mkdir(parents=True)
        for file in sorted((WALK / name).iterdir())[frames]:
            shutil.copy(file, folder / name)
    np.savetxt(folder / "poses.txt", np.loadtxt(WALK / "poses.txt")[frames])
    shutil.copy(WALK / "K.txt", folder)
    return folder


def walk(out):
    dejanav.replay(WALK, out / "whole", pipeline="vision")
    with dejanav.Store(out / "whole/memory") as store:
        left = list(store.world(1).believed)
    for title, (names, x, y) in FURNITURE.items():
        own = [i for i in left if i.category in names and np.hypot(*i.position[:2] - (x, y)) < NEAR]
        left = [item for item in left if item.id not in {one.id for one in own}]
        print(f"{title}: {[item.category for item in own]}")
    print("other large objects:", [item.category for item in left if item.size >= LARGE])

    first, last = (
        part_of_walk(out / name, s) for name, s in [("a", np.s_[:190]), ("b", np.s_[190:])]
    )
    dejanav.replay(first, out / "first", pipeline="vision")
    for title, stored in [("the whole walk", "whole"), ("its first half", "first")]:
        store = out / stored / "memory"
        summary = dejanav.replay(last, out / f"after-{stored}", store=store, pipeline="vision")
        print(f"the second half after {title}: recognized at frame {summary['relocalized_at']}")


if __name__ == "__main__":
    run_parts([photos, walk])
