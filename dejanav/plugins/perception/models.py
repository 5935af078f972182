"""Hugging Face detectors: open-vocabulary ones, and those with a closed set of classes."""

import copy
import itertools
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image

from dejanav import Floats, InputError, Vocabulary
from dejanav.learning.networks.devices import device_of
from dejanav.plugins.perception.boxes import Boxes
from dejanav.plugins.perception.household import kind_of
from dejanav.plugins.perception.hub import fingerprint_of, loading, weights_of
from dejanav.plugins.perception.quantization import (
    Precision,
    QuantizedResNet,
    dead_leaves,
    quantize_transformer,
    quicken_attention,
    use_8_bits,
)

#: The pixels that a model is shown. With fewer, OWL-ViT stops finding anything and DETR loses a
#: tenth of its precision; with twice as many, DETR was no better on photos.
PIXELS = 640 * 480
#: The stride of a detector's backbone, in pixels.
STRIDE = 32
#: How much of a coarser grid's larger patch goes into OWL-ViT's boxes; fitted to generated houses.
OVERSIZE = 0.6
#: A patch's share of the image is kept this far from 0 and 1, where its logit is infinite.
MARGIN = 0.01
#: The `detail` at which a model is shown the image that calibrates its quantization.
ROUGHLY = 0.5
#: CLIP's activation, quick GELU, is x times the sigmoid of this times x.
QUICK_GELU = 1.702
#: The embeddings of this many texts are kept, twice the most categories that can be asked for.
CACHED_TEXTS = 1024


class OpenVocabulary:
    """OWL-ViT or OWLv2. A box's vector can later be compared with that of any text."""

    def __init__(self, source: str, device: torch.device, precision: Precision) -> None:
        kind = transformers.AutoModelForZeroShotObjectDetection
        self._model = weights_of(kind, source).to(device)
        self.fingerprint = fingerprint_of(self._model)
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(source)
        self._processor = transformers.AutoImageProcessor.from_pretrained(source, backend="pil")
        self._towers, self._device = getattr(self._model, self._model.config.model_type), device
        if use_8_bits(device, precision):
            _fuse_quick_gelu(self._towers.vision_model)
            quantize_transformer(self._model, lambda color: self._predict(color, None, ROUGHLY))
            quicken_attention(self._towers.vision_model)
        self.text = lru_cache(CACHED_TEXTS)(self._text)

    def find(self, color: NDArray[np.uint8], categories: Sequence[str], detail: float) -> Boxes:
        """`detail` multiplies the side of the image that the model is shown."""
        queries = torch.from_numpy(np.array([[self.text(name) for name in categories]]))
        return self._predict(color, queries.to(self._device), detail)

    @torch.inference_mode()
    def _predict(self, color: NDArray[np.uint8], queries: Any, detail: float) -> Boxes:
        model, vision = self._model, self._model.config.vision_config
        size = size_for(color, detail**2 * PIXELS, vision.patch_size)
        pixels = normalized(color, size, self._processor).to(self._device)
        grid = model.image_embedder(pixels, interpolate_pos_encoding=True)[0]
        features = grid.flatten(1, 2)
        logits, vectors = model.class_predictor(features, queries)
        middles, sides = model.box_predictor(features, grid, True)[0].cpu().split(2, dim=1)
        # Boxes are predicted from the corner and size of a patch, and were trained for the model's
        # own grid. On a coarser one they come out shifted, and too large by part of the difference.
        own = torch.tensor(vision.patch_size / vision.image_size)
        ours = vision.patch_size / torch.tensor(size)
        middles -= (ours - own) / 2
        sides = (sides.logit() - OVERSIZE * (ours.logit(MARGIN) - own.logit())).sigmoid()
        scores = logits[0].sigmoid().cpu().numpy()
        return Boxes(_corners(middles, sides), scores, vectors[0].cpu().numpy())

    def _text(self, category: str) -> Floats:
        return text_vector(category, "a photo of a {}", self._tokenizer, self._towers)


class ClosedSet:
    """Any model for object detection, such as DETR. It knows only the classes it was trained on."""

    def __init__(self, source: str, device: torch.device, precision: Precision) -> None:
        kind, options = transformers.AutoModelForObjectDetection, _without_timm(source)
        self._model, self._device = weights_of(kind, source, **options).to(device), device
        self._processor = transformers.AutoImageProcessor.from_pretrained(source, backend="pil")
        if options and use_8_bits(device, precision):
            detr, leaves = self._model.model, dead_leaves()
            sample = normalized(leaves, leaves.shape[:2], self._processor)
            resnet = QuantizedResNet(copy.deepcopy(detr.backbone.model), sample)
            # torch keeps a quantized convolution's kernel only for the first size that it is given.
            quantize_transformer(detr, lambda color: self.find(color, ROUGHLY))
            detr.backbone.model = resnet

    def columns(self, vocabulary: Vocabulary) -> dict[str, int]:
        """Its classes, each with its column in the scores."""
        labels = self._model.config.id2label
        return {vocabulary(name): k for k, name in labels.items() if name != "N/A"}

    @torch.inference_mode()
    def find(self, color: NDArray[np.uint8], detail: float) -> Boxes:
        """`detail` multiplies the side of the image that the model is shown."""
        size = size_for(color, detail**2 * PIXELS, STRIDE)
        outputs = self._model(normalized(color, size, self._processor).to(self._device))
        logits, boxes = outputs.logits[0].cpu(), outputs.pred_boxes[0].cpu()
        # Some models have a further class for "no object", and others score each class alone.
        exclusive = logits.shape[1] > len(self._model.config.id2label)
        scores = logits.softmax(dim=1) if exclusive else logits.sigmoid()
        return Boxes(_corners(*boxes.split(2, dim=1)), scores.numpy(), np.empty((len(boxes), 0)))


@lru_cache(maxsize=2)
def load_detector(name: str, device: str, precision: Precision) -> OpenVocabulary | ClosedSet:
    """The last two are kept, so that pipelines in one process share them."""
    where = device_of(device)
    with loading(name) as source:
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        if config.model_type in ("owlvit", "owlv2"):
            return OpenVocabulary(source, where, precision)
        if type(config) not in transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING:
            raise InputError(f"the model '{name}' is a {config.model_type}, and no object detector")
        return ClosedSet(source, where, precision)


def _fuse_quick_gelu(tower: Any) -> None:
    """Quick GELU is a scaled SiLU, which takes one pass over the activations in place of three."""
    if tower.config.hidden_act == "quick_gelu":
        for mlp in (layer.mlp for layer in tower.encoder.layers):
            mlp.fc1.weight *= QUICK_GELU
            mlp.fc1.bias *= QUICK_GELU
            mlp.fc2.weight /= QUICK_GELU
            mlp.activation_fn = torch.nn.SiLU(inplace=True)


def _without_timm(source: str) -> dict[str, Any]:
    """DETR's published weights name timm's ResNet-50. This loads them into transformers' own."""
    config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
    backbone = getattr(config, "backbone_config", None)
    if (
        config.model_type != "detr"
        or getattr(backbone, "backbone", "") != "resnet50"
        or config.dilation
    ):
        return {}
    config.backbone_config = transformers.ResNetConfig.from_dict({"out_features": ["stage4"]})
    names = {r"model\.conv1\.": "model.embedder.embedder.convolution."}
    names[r"model\.bn1\."] = "model.embedder.embedder.normalization."
    parts = {"downsample.0": "shortcut.convolution", "downsample.1": "shortcut.normalization"}
    for k in range(3):
        parts |= {
            f"conv{k + 1}": f"layer.{k}.convolution",
            f"bn{k + 1}": f"layer.{k}.normalization",
        }
    for stage, (old, new) in itertools.product(range(4), parts.items()):
        names[rf"layer{stage + 1}\.(\d+)\.{old}\."] = rf"encoder.stages.{stage}.layers.\1.{new}."
    return {"config": config, "key_mapping": names}


@torch.inference_mode()
def text_vector(category: str, template: str, tokenizer: Any, model: Any) -> Floats:
    """The mean embedding of a category's prompts, by an image-text model."""
    prompts = [template.format(words) for words in kind_of(category).prompts.split("|")]
    length = model.config.text_config.max_position_embeddings
    tokens = tokenizer(
        prompts, padding="max_length", truncation=True, max_length=length, return_tensors="pt"
    )
    each = model.get_text_features(**tokens.to(model.device)).pooler_output
    mean = torch.nn.functional.normalize(each).mean(0)
    return torch.nn.functional.normalize(mean, dim=0).cpu().numpy()


def normalized(color: NDArray[np.uint8], size: Sequence[int], processor: Any) -> torch.Tensor:
    """A batch of one image, of this width and height, scaled as the model's processor would."""
    pixels = torch.from_numpy(np.array(Image.fromarray(color).resize((size[0], size[1]))))
    pixels = pixels.permute(2, 0, 1).contiguous().float().div_(255)
    if processor.do_normalize:
        mean, deviation = torch.tensor([processor.image_mean, processor.image_std])[..., None, None]
        pixels.sub_(mean).div_(deviation)
    return pixels[None]


def size_for(color: NDArray[np.uint8], pixels: float, stride: int) -> list[int]:
    """A width and a height in whole strides, with about its proportions and so many pixels."""
    scale = math.sqrt(pixels / (color.shape[0] * color.shape[1])) / stride
    return [max(round(side * scale), 1) * stride for side in color.shape[1::-1]]


def _corners(middles: torch.Tensor, sides: torch.Tensor) -> Floats:
    return torch.cat([middles - sides / 2, middles + sides / 2], dim=1).clip(0, 1).numpy()
