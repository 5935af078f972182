"""Perception from color and depth, by Hugging Face detectors."""

from collections.abc import Iterator, Set
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy.special import expit

from dejanav import (
    Context,
    Detection,
    Embedding,
    Floats,
    ImageGoal,
    InputError,
    Instance,
    ObjectGoal,
    Observation,
    Percept,
    Perception,
    Snapshot,
    TextGoal,
    Vocabulary,
    registered_color,
)
from dejanav.plugins.perception.back_projection import BackProjector, Solid
from dejanav.plugins.perception.boxes import Boxes, areas, distinct, overlaps
from dejanav.plugins.perception.classifier import load_classifier
from dejanav.plugins.perception.colors import color_shares
from dejanav.plugins.perception.descriptions import looks_chance, name_chance
from dejanav.plugins.perception.ensemble import Ensemble, chances_of
from dejanav.plugins.perception.error_model import MISS_RATE, THRESHOLD, detection_of, shows_goal
from dejanav.plugins.perception.household import KINDS, kind_of
from dejanav.plugins.perception.keyframes import Keyframes
from dejanav.plugins.perception.models import load_detector
from dejanav.plugins.perception.phrases import load_phrases
from dejanav.plugins.perception.quantization import Precision
from dejanav.plugins.perception.sizes import share_of, size_penalties

#: The midpoint and scale of the logistic curve from an embedding's cosine with a photo to likeness.
PHOTO_COSINE, PHOTO_SPREAD = 0.82, 0.03
#: A photo's subject is this far from its middle, as a deviation in shares of the image.
OFF_CENTER = 0.25
#: A box with this share of a person in it gives no embedding.
SHOWS_PERSON = 0.1


class Found(NamedTuple):
    """An object in a photo. Its box is left, top, right and bottom, as shares of the image."""

    category: str
    score: float
    box: list[float]
    embedding: Embedding | None


class Detector(Perception):
    """Finds objects in camera images, by any name or by a photo, and places them by depth."""

    class Options(Perception.Options):
        model: str = Field(
            "facebook/detr-resnet-50", min_length=1, description="A Hugging Face name, or a folder"
        )
        open_vocabulary: str | None = Field(
            "google/owlvit-base-patch32",
            min_length=1,
            description="The model for any name, and for embeddings; null for none",
        )
        classifier: str | None = Field(
            "google/siglip2-base-patch16-224",
            min_length=1,
            description="The model that names each doubtful box by its crop; null for none",
        )
        language: str | None = Field(
            "sentence-transformers/all-MiniLM-L6-v2",
            min_length=1,
            description="The sentence encoder that interprets phrases; null for none",
        )
        categories: list[str] = Field(
            [], max_length=500, description="To map, beside the household ones and the goal"
        )
        device: str = Field("auto", description="cpu, cuda, cuda:1, mps; auto takes a GPU if any")
        precision: Precision = Field("auto", description="auto is 8 bits on an x86 CPU")
        detail: float = Field(1.0, ge=0.8, le=3, description="Scales the image shown to a model")
        novelty: float = Field(
            0.14, ge=0, le=1, description="The share of new scene that makes a keyframe; 0 for all"
        )
        calibrated: bool = Field(True, description="Weigh each category by the measured size")

    options: Options

    def needs(self) -> Set[str]:
        return {"color", "depth"}

    def gives(self) -> Set[str]:
        return {"objects", "appearance"}

    def prepare(self) -> None:
        self.load(Vocabulary())
        if self.options.language:
            load_phrases(self.options.language)

    def load(self, vocabulary: Vocabulary, *further: str) -> None:
        """Load the models, and have them look for the usual categories and any further ones."""
        options = self.options
        names = filter(None, (options.model, options.open_vocabulary))
        models = [load_detector(name, options.device, options.precision) for name in names]
        wanted = map(vocabulary, [*KINDS, *options.categories, *further])
        name = options.classifier
        classifier = load_classifier(name, options.device, options.precision) if name else None
        self._models = Ensemble(models, list(wanted), vocabulary, classifier)

    def reset(self, context: Context) -> None:
        super().reset(context)
        goal = context.goal
        assert context.body.camera is not None
        self._keyframes = Keyframes(context.body.camera, self.options.novelty)
        self._watching = False
        self.load(context.vocabulary, *(goal.categories if isinstance(goal, TextGoal) else ()))
        #: The categories that the goal stands for, and a photo's embedding that also identifies it.
        self._meant: frozenset[str] = frozenset()
        self._photo: Embedding | None = None
        #: The goal, if it is a name that objects in memory were never tested for.
        self._new_name: str | None = None
        if isinstance(goal, ImageGoal) and goal.of == "object":
            self._read_photo(goal)
        elif isinstance(goal, ObjectGoal) and not any(map(context.wants, self._models.categories)):
            self._read_phrase(goal.category)

    def detect(self, observation: Observation) -> Percept | None:
        color, depth = observation.color, observation.depth
        camera = observation.camera or self.context.body.camera
        if color is None or depth is None or camera is None:
            return None
        if not self._keyframes.due(observation, self._watching):
            return None
        boxes = self._models.find(color, self.options.detail)
        named = (found for found in self._named(boxes) if found.score >= THRESHOLD)
        if people := [found.box for found in named if found.category == "person"]:
            private = overlaps(boxes.corners, np.array(people))[1].max(axis=1) >= SHOWS_PERSON
            boxes = boxes._replace(vectors=boxes.vectors * ~private[:, None])
        projector = BackProjector(depth, camera, observation.color_camera)
        colors = registered_color(observation, camera)
        assert colors is not None
        boxes, solids = self._measured(boxes, projector)
        boxes = self._models.classified(color, boxes)
        detections = tuple(self._placed(boxes, solids, colors[projector.pixels]))
        self._watching = shows_goal(detections, self._is_meant)
        return Percept(
            time=observation.time, detections=detections, miss_rate=MISS_RATE, people=bool(people)
        )

    def find(self, color: NDArray[np.uint8]) -> list[Found]:
        """All boxes in an image that has no depth, the likeliest first. It needs only `load`."""
        boxes = self._models.find(color, self.options.detail)
        return self._named(self._models.classified(color, boxes))

    def likeness(self, item: Instance | Snapshot) -> float:
        if isinstance(item, Snapshot):
            return 0.0
        by_looks = None
        if self._photo:
            by_looks = expit((self._photo.cosine(item.embedding) - PHOTO_COSINE) / PHOTO_SPREAD)
        elif self._new_name:
            by_looks = name_chance(item, self._new_name, list(KINDS), self._models.open)
        return max(share_of(item, self._is_meant), float(by_looks or 0))

    def looks(self, item: Instance, description: str) -> float | None:
        return looks_chance(item, description, self._models.open)

    def _named(self, boxes: Boxes) -> list[Found]:
        chances, names = chances_of(boxes.scores), self._models.categories
        return [
            Found(
                names[chances[k].argmax()],
                float(chances[k].max()),
                boxes.corners[k].tolist(),
                self._embedding(boxes.vectors[k]),
            )
            for k in distinct(boxes.corners, chances)
        ]

    def _measured(self, boxes: Boxes, projector: BackProjector) -> tuple[Boxes, list[Solid]]:
        """The likely boxes that have depth, scored also by their size; and their surfaces."""
        scores, solids = boxes.scores.copy(), dict[int, Solid]()
        for k in np.flatnonzero(chances_of(scores).sum(axis=1) >= THRESHOLD).tolist():
            if solid := projector.solid(boxes.corners[k]):
                penalties = size_penalties(self._models.categories, solid.surface)
                scores[k] -= self.options.calibrated * penalties
                solids[k] = solid
        return boxes._replace(scores=scores).only(list(solids)), list(solids.values())

    def _placed(
        self, boxes: Boxes, solids: list[Solid], colors: NDArray[np.uint8]
    ) -> Iterator[Detection]:
        """The likely boxes, each with the part of its surface that suits its category."""
        names, chances = self._models.categories, chances_of(boxes.scores)
        kinds = [kind_of(names[k]) for k in chances.argmax(axis=1)]
        rows = [k for k in distinct(boxes.corners, chances) if chances[k].max() >= THRESHOLD]
        trimmed = {k: solids[k].trimmed(kinds[k]) for k in rows}
        # A table's box holds its chairs too, and a sofa's whoever sits on it.
        loose = {k: solid.mask for k, solid in trimmed.items() if kinds[k].loose}
        free = ~np.any([np.zeros(colors.shape[:2], bool), *loose.values()], axis=0)
        for k, whole in trimmed.items():
            solid = whole if k in loose else whole.only(free[whole.mask])
            if solid.mask.any():
                yield from detection_of(
                    dict(zip(names, chances[k].tolist(), strict=True)),
                    solid.surface.points,
                    embedding=self._embedding(boxes.vectors[k]),
                    colors=color_shares(colors[solid.mask]),
                )

    def _embedding(self, vector: Floats) -> Embedding | None:
        model = self._models.open
        return Embedding.of(model.fingerprint, vector) if model and vector.any() else None

    def _is_meant(self, category: str) -> bool:
        return category in self._meant or self.context.wants(category)

    def _read_phrase(self, goal: str) -> None:
        if self.options.language:
            self._meant = load_phrases(self.options.language).meaning(goal.replace("_", " "))
        if not self._meant:
            self._new_name = goal
            self.load(self.context.vocabulary, goal)

    def _read_photo(self, goal: ImageGoal) -> None:
        if not (found := self.find(goal.pixels())):
            raise InputError("the detector finds no object in the goal's photo")
        subject = max(found, key=_salience)
        self._photo = subject.embedding
        if subject.score >= THRESHOLD:
            self._meant = frozenset([subject.category])


def _salience(found: Found) -> float:
    """A photo's subject is large, near its middle, and sure."""
    corners = np.array(found.box)
    offset = (corners[:2] + corners[2:] - 1) / 2 / OFF_CENTER
    return float(found.score * np.sqrt(areas(corners)) * np.exp(-offset @ offset / 2))
