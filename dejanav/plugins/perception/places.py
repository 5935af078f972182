"""Describes views by DINOv2 and local features, to recall places and to locate photos of them."""

import io
import math
from collections import deque
from collections.abc import Set
from functools import lru_cache
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from PIL import ExifTags, Image
from pydantic import Field
from scipy.special import expit

from dejanav import (
    Camera,
    Context,
    Embedding,
    Floats,
    ImageGoal,
    InputError,
    Instance,
    Observation,
    Percept,
    Perception,
    Pose,
    Snapshot,
    Viewpoint,
)
from dejanav.learning.networks.devices import device_of
from dejanav.plugins.perception.hub import fingerprint_of, loading, weights_of
from dejanav.plugins.perception.keyframes import STANDING
from dejanav.plugins.perception.local_features import Photo, features_of, keypoints_of
from dejanav.plugins.perception.models import normalized
from dejanav.plugins.perception.quantization import (
    Precision,
    quantize_transformer,
    quicken_attention,
    use_8_bits,
)

#: The width and height shown to the model.
SIZE = (224, 168)
#: A view that is mostly of something nearer than this, in meters, could be anywhere.
TOO_CLOSE = 1.2
#: That is judged by one pixel in this many, along rows and columns.
STRIDE = 8
#: The pixels in which keypoints are sought, and their greatest number: in a view, which is stored,
#: and in a goal's photo.
IN_VIEW, IN_PHOTO = (480 * 360, 400), (800 * 600, 1500)
#: The scale of the logistic curve from a view's cosine with a photo to its likeness.
SPREAD = 0.04
#: The diagonal of 35 mm film in millimeters, to which EXIF relates a focal length.
FILM_DIAGONAL = 43.27


class Dinov2(Perception):
    """Adds a descriptor of the view to what another perception plugin finds."""

    class Options(Perception.Options):
        objects: Perception | None = Field(None, description="What finds the objects")
        model: str = Field(
            "facebook/dinov2-small", min_length=1, description="A Hugging Face name, or a folder"
        )
        device: str = Field("auto", description="cpu, cuda, cuda:1, mps; auto takes a GPU if any")
        precision: Precision = Field("auto", description="auto is 8 bits on an x86 CPU")
        spacing: float = Field(0.7, gt=0, description="Meters or radians between described views")
        match: float = Field(
            0.87, gt=0, lt=1, description="The cosine of a view that looks like a goal's photo"
        )

    options: Options

    def needs(self) -> Set[str]:
        return {"color", *(self.options.objects.needs() if self.options.objects else ())}

    def gives(self) -> Set[str]:
        return {"places", *(self.options.objects.gives() if self.options.objects else ())}

    def prepare(self) -> None:
        _load(self.options.model, self.options.device, self.options.precision)
        if self.options.objects:
            self.options.objects.prepare()

    def reset(self, context: Context) -> None:
        super().reset(context)
        if self.options.objects:
            self.options.objects.reset(context)
        self._described: deque[Pose] = deque(maxlen=100)
        self._previous = Pose()
        #: If the goal is a photo of a place: its embedding, and its local features.
        self._look: Embedding | None = None
        self._photo: Photo | None = None
        if isinstance(goal := context.goal, ImageGoal) and goal.of == "place":
            color = goal.pixels()
            self._look, patches = self._describe(color)
            view = _field_of_view(goal, color, context.body.camera or Camera())
            self._photo = Photo(features_of(color, patches, *IN_PHOTO), view)

    def detect(self, observation: Observation) -> Percept | None:
        objects, color, depth = self.options.objects, observation.color, observation.depth
        pose, camera = observation.odometry, observation.camera or self.context.body.camera
        standing, self._previous = max(map(abs, self._previous.to(pose))) < STANDING, pose
        percept = objects.detect(observation) if objects else None
        # The view goes with the objects, so it is described only in frames that they come from.
        if objects and (percept is None or percept.time != observation.time or percept.people):
            return percept
        # A robot that seeks a photo's place stands still to compare its own view with the photo.
        if color is None or not (self._is_new(observation) or (standing and self._photo)):
            return percept
        self._described.append(pose)
        (place, patches), keypoints = self._describe(color), None
        if depth is not None and camera:
            features = features_of(color, patches, *IN_VIEW)
            keypoints = keypoints_of(features, depth, camera, observation.color_camera)
        percept = percept or Percept(time=observation.time, miss_rate=1.0)
        return percept.model_copy(update={"place": place, "keypoints": keypoints})

    def likeness(self, item: Instance | Snapshot) -> float:
        if isinstance(item, Snapshot):
            return float(expit((item.embedding.cosine(self._look) - self.options.match) / SPREAD))
        return self.options.objects.likeness(item) if self.options.objects else 0.0

    def looks(self, item: Instance, description: str) -> float | None:
        return self.options.objects.looks(item, description) if self.options.objects else None

    def viewpoint(self, snapshot: Snapshot) -> Viewpoint | None:
        if self._photo and snapshot.keypoints and snapshot.embedding.comparable(self._look):
            return self._photo.viewpoint(snapshot.keypoints)
        return None

    def close(self) -> None:
        if self.options.objects:
            self.options.objects.close()

    def _is_new(self, observation: Observation) -> bool:
        depth = observation.depth
        if depth is not None and (depth[::STRIDE, ::STRIDE] < TOO_CLOSE).mean() > 1 / 2:
            return False
        motions = (earlier.to(observation.odometry) for earlier in self._described)
        return all(max(Pose().distance(m), abs(m.yaw)) >= self.options.spacing for m in motions)

    @torch.inference_mode()
    def _describe(self, color: NDArray[np.uint8]) -> tuple[Embedding, Floats]:
        """The whole image's embedding, and rows × columns of its patches' features."""
        space, model, processor = _load(
            self.options.model, self.options.device, self.options.precision
        )
        outputs = model(normalized(color, SIZE, processor).to(model.device))
        columns, rows = (side // model.config.patch_size for side in SIZE)
        patches = outputs.last_hidden_state[0, -rows * columns :].reshape(rows, columns, -1)
        return Embedding.of(space, outputs.pooler_output[0].cpu().numpy()), patches.cpu().numpy()


def _field_of_view(goal: ImageGoal, color: NDArray[np.uint8], own: Camera) -> Floats:
    """A photo's width and height over its focal length: by EXIF, or else as the robot's camera."""
    sides = np.array(color.shape[1::-1])
    with Image.open(io.BytesIO(goal.photo)) as image:
        tags = image.getexif().get_ifd(ExifTags.IFD.Exif)
    if isinstance(focal := tags.get(ExifTags.Base.FocalLengthIn35mmFilm), int) and focal > 0:
        return np.asarray(sides / math.hypot(*sides) * FILM_DIAGONAL / focal)
    return np.asarray(sides / sides.max() * max(own.width, own.height) / own.focal)


@lru_cache(maxsize=1)
def _load(name: str, device: str, precision: Precision) -> tuple[str, Any, Any]:
    where = device_of(device)
    with loading(name) as source:
        model = weights_of(transformers.AutoModel, source).to(where)
        if not hasattr(model.config, "patch_size"):
            raise InputError(f"the model '{name}' is no vision transformer")
        space = fingerprint_of(model)
        processor = transformers.AutoImageProcessor.from_pretrained(source, backend="pil")
        if use_8_bits(where, precision):
            quantize_transformer(model, lambda color: model(normalized(color, SIZE, processor)))
            quicken_attention(model)
        return space, model, processor
