"""Zero-shot classification of a box's crop, by an image-text model such as SigLIP."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from dejanav import Floats, InputError
from dejanav.learning.networks.devices import device_of
from dejanav.plugins.perception.hub import loading, weights_of
from dejanav.plugins.perception.models import CACHED_TEXTS, normalized, text_vector
from dejanav.plugins.perception.quantization import (
    Precision,
    quantize_transformer,
    quicken_attention,
    use_8_bits,
)

#: The side in pixels at which a crop is shown.
SIDE = 160
#: A crop's sides are this many times the box's, and at least this share of its longer one.
CONTEXT, SQUARENESS = 1.3, 0.9


class Classifier:
    """It sees one object at a time, and so tells look-alikes apart far better than a detector."""

    def __init__(self, source: str, device: torch.device, precision: Precision) -> None:
        self._model, self._device = weights_of(transformers.AutoModel, source).to(device), device
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(source)
        self._processor = transformers.AutoImageProcessor.from_pretrained(source, backend="pil")
        if use_8_bits(device, precision):
            quantize_transformer(
                self._model.vision_model.encoder, lambda color: self._embed([color])
            )
            quicken_attention(self._model.vision_model)
        self._text = lru_cache(CACHED_TEXTS)(self._encode)

    def logits(self, color: NDArray[np.uint8], boxes: Floats, categories: Sequence[str]) -> Floats:
        """For each box and category."""
        vectors = self._embed([_crop(color, box) for box in boxes])
        texts = np.array(list(map(self._text, categories)))
        return np.asarray(vectors @ texts.T * float(self._model.logit_scale.exp()))

    @torch.inference_mode()
    def _embed(self, crops: Sequence[NDArray[np.uint8]]) -> Floats:
        pixels = torch.cat([normalized(crop, (SIDE, SIDE), self._processor) for crop in crops])
        outputs = self._model.vision_model(pixels.to(self._device), interpolate_pos_encoding=True)
        return torch.nn.functional.normalize(outputs.pooler_output).cpu().numpy()

    def _encode(self, category: str) -> Floats:
        return text_vector(category, "this is a photo of a {}.", self._tokenizer, self._model)


def _crop(color: NDArray[np.uint8], box: Floats) -> NDArray[np.uint8]:
    size = color.shape[1::-1]
    middle, sides = (box[:2] + box[2:]) / 2 * size, (box[2:] - box[:2]) * size
    half = np.maximum(CONTEXT * sides, SQUARENESS * sides.max()) / 2
    (left, top), (right, bottom) = np.array([middle - half, middle + half + 1], int).clip(min=0)
    return color[top:bottom, left:right]


@lru_cache(maxsize=1)
def load_classifier(name: str, device: str, precision: Precision) -> Classifier:
    """The last one is kept, so that pipelines in one process share it."""
    where = device_of(device)
    with loading(name) as source:
        kind = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False).model_type
        if kind != "siglip":
            raise InputError(f"the model '{name}' is a {kind}, and no SigLIP of a fixed resolution")
        return Classifier(source, where, precision)
