"""Boxes in an image: their overlap, and non-maximum suppression."""

from typing import NamedTuple

import numpy as np

from dejanav import Floats

#: Boxes of one category show one object from this intersection over union, or if this share of the
#: smaller one lies in the other. Boxes of two categories do from the third, their IoU.
SAME_IOU, PART, SAME_OUTLINE = 0.5, 0.8, 0.7
#: From this chance on, a suppressed outline still counts. Weaker ones span several objects.
SURE_OUTLINE = 0.9


class Boxes(NamedTuple):
    """One row for each box."""

    #: Left, top, right and bottom, as shares of the image.
    corners: Floats
    #: For each category that was asked for.
    scores: Floats
    #: Embeddings. There are no columns if the model gives none, and zeros where a box has none.
    vectors: Floats

    def only(self, rows: list[int]) -> "Boxes":
        """Some of them."""
        return Boxes(*(part[rows] for part in self))


def overlaps(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """For each pair of boxes: intersection over union, and the first's share in the second."""
    low = np.maximum(first[:, None, :2], second[:, :2])
    common = (np.minimum(first[:, None, 2:], second[:, 2:]) - low).clip(min=0).prod(axis=-1)
    ours, theirs = areas(first)[:, None] + 1e-9, areas(second)
    return common / (ours + theirs - common), common / ours


def areas(corners: Floats) -> Floats:
    """As shares of the image."""
    return np.asarray((corners[..., 2:] - corners[..., :2]).prod(axis=-1))


def distinct(corners: Floats, chances: Floats) -> list[int]:
    """Non-maximum suppression: the likeliest box of each object, the likeliest first.

    A sure second outline suppresses its own parts too, as a whole toilet does its tank.
    """
    (iou, inside), names = overlaps(corners, corners), chances.argmax(axis=1)
    nested = np.maximum(inside, inside.T) > PART
    same = (names[:, None] == names) & ((iou > SAME_IOU) | nested) | (iou > SAME_OUTLINE)
    parts = (names[:, None] == names) & (inside > PART)
    kept, outlines = list[int](), list[int]()
    for k in np.argsort(-chances.max(axis=1), kind="stable").tolist():
        if not (same[k, kept].any() or parts[k, outlines].any()):
            kept.append(k)
        elif (iou[k, kept] > SAME_IOU).any() and chances[k].max() > SURE_OUTLINE:
            outlines.append(k)
    return kept
