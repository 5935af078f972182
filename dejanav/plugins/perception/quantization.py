"""Post-training quantization to 8 bits, which makes a model several times as fast on an x86 CPU."""

import warnings
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from torch import nn

from dejanav import Floats, Ints, kernel

Precision = Literal["auto", "float32"]

#: The calibration image: its side in pixels, its number of shapes, and their colors' deviation.
SIDE, SHAPES, SATURATION = 320, 1500, 40
#: That of transformers' frozen batch norms.
EPSILON = 1e-5

#: A layer with fewer outputs costs little, and is kept exact.
MIN_OUTPUTS = 128
#: The greatest code of a weight. Without VNNI, a CPU sums pairs of products in 16 bits, which 8 by
#: 8 bits would overflow. The weights give up a bit, as outliers leave the activations few enough.
MAX_WEIGHT = 127 if torch.cpu._is_vnni_supported() else 63
#: The code of an activation of zero.
ZERO = 128
#: The least scale, so that none is zero.
TINY = 1e-6
#: The name under which transformers knows `_bfloat16_attention`.
ATTENTION = "dejanav_bfloat16"

_ao: Any = torch.ao
_onednn: Any = torch.ops.onednn
#: The last arguments of oneDNN's product: no bias, no quantized output and no activation.
_PLAIN_FLOATS: Any = None, 1.0, 0, torch.float32, "none", [], ""


def use_8_bits(device: torch.device, precision: Precision) -> bool:
    """Whether models should be quantized."""
    x86 = torch.backends.quantized.engine in ("x86", "fbgemm")
    return precision == "auto" and device.type == "cpu" and x86


def quantize_transformer(model: Any, run: Callable[[NDArray[np.uint8]], object]) -> None:
    """Quantize in place the linear layers and patch embeddings that `run` uses on an image."""
    peaks: dict[Any, torch.Tensor] = {}

    def record(layer: Any, inputs: tuple[torch.Tensor, ...]) -> None:
        peaks[layer] = _rows(layer, inputs[0]).flatten(0, -2).abs().amax(dim=0)

    layers = {name: layer for name, layer in model.named_modules() if _is_matrix(layer)}
    hooks = [layer.register_forward_pre_hook(record) for layer in layers.values()]
    run(dead_leaves())
    for hook in hooks:
        hook.remove()
    for name, layer in layers.items():
        if layer in peaks:
            model.set_submodule(name, QuantizedLinear(layer, peaks[layer]))


def quicken_attention(model: Any) -> None:
    """Attention in bfloat16, if the CPU has it. It is for whole images, and takes no mask."""
    if torch.cpu._is_avx512_bf16_supported():
        transformers.AttentionInterface.register(ATTENTION, _bfloat16_attention)
        model.set_attn_implementation(ATTENTION)


class QuantizedLinear(nn.Module):
    """Weights have a scale for each output, and inputs one for each token, found as they come.

    A few channels of a transformer are far larger than the rest, whose precision they would take.
    `peaks`, each channel's largest input, moves half of that to the weights, as in SmoothQuant
    (Xiao et al., 2023).
    """

    def __init__(self, layer: Any, peaks: torch.Tensor) -> None:
        super().__init__()
        weight = layer.weight.flatten(1)
        smoothing = (_floored(peaks) / _floored(weight.abs().amax(dim=0))).sqrt()
        weight = weight * smoothing
        self._gains = (1 / smoothing).numpy()
        self._steps = weight.abs().amax(1).clamp(TINY) / MAX_WEIGHT
        self._packed = _onednn.qlinear_prepack((weight / self._steps[:, None]).round().char(), None)
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        self._bias = torch.zeros(len(weight)) if layer.bias is None else layer.bias
        self.kernel_size = getattr(layer, "kernel_size", None)
        #: transformers reads its dtype.
        self.weight = torch.empty(0)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        rows = _rows(self, inputs)
        flat = rows.flatten(0, -2).contiguous()
        codes, steps = torch.empty(flat.shape, dtype=torch.uint8), torch.empty(len(flat), 1)
        _quantize_rows(flat.numpy(), self._gains, codes.numpy(), steps.numpy())
        weights = self._packed, self._steps, self._zeros
        sums = _onednn.qlinear_pointwise(codes, 1.0, ZERO, *weights, *_PLAIN_FLOATS)
        outputs = torch.addcmul(self._bias, sums, steps, out=sums).view(*rows.shape[:-1], -1)
        return outputs.movedim(-1, 1) if self.kernel_size else outputs


def _floored(peaks: torch.Tensor) -> torch.Tensor:
    """A channel that one image leaves idle may be as large as any in the next."""
    return peaks.clamp(max(float(peaks.mean()), TINY))


def _is_matrix(layer: Any) -> bool:
    """Whether it is a large linear layer, or a convolution that is one on separate patches."""
    tiles = type(layer) is nn.Conv2d and layer.stride == layer.kernel_size and layer.groups == 1
    return bool(tiles or type(layer) is nn.Linear) and len(layer.weight) >= MIN_OUTPUTS


def _rows(layer: Any, inputs: torch.Tensor) -> torch.Tensor:
    """A layer's inputs with each token's along the last axis."""
    if not (size := getattr(layer, "kernel_size", None)):
        return inputs
    return inputs.unfold(2, size[0], size[0]).unfold(3, size[1], size[1]).movedim(1, 3).flatten(3)


@kernel
def _quantize_rows(rows: Floats, gains: Floats, codes: Ints, steps: Floats) -> None:
    # The peak is found on the floats' bits, because only that loop is vectorized.
    for i in range(rows.shape[0]):
        peak = np.float32(TINY).view(np.int32)
        for j in range(rows.shape[1]):
            peak = max(peak, np.float32(abs(rows[i, j] * gains[j])).view(np.int32))
        steps[i, 0] = np.int32(peak).view(np.float32) / (ZERO - 1)
        scale, offset = np.float32(1 / steps[i, 0]), np.float32(ZERO + 0.5)
        for j in range(rows.shape[1]):
            codes[i, j] = np.int32(rows[i, j] * gains[j] * scale + offset)


def _bfloat16_attention(
    _: nn.Module, *tensors: Any, scaling: float, **__: object
) -> tuple[torch.Tensor, None]:
    """As plain products, which take half the time of torch's fused kernel for so few tokens."""
    query, key, value = tensors[:3]
    # Softmax ignores what all keys share, and without it the logits are small enough to round.
    query, key, value = (
        part.to(torch.bfloat16, memory_format=torch.contiguous_format)
        for part in (query * scaling, key - key.mean(dim=2, keepdim=True), value)
    )
    mixed = ((query @ key.mT).softmax(dim=-1) @ value).transpose(1, 2)
    return mixed.to(torch.float32, memory_format=torch.contiguous_format), None


class QuantizedResNet(nn.Module):
    """A transformers ResNet's last stage, with the ranges of activations that `sample` causes."""

    def __init__(self, resnet: Any, sample: torch.Tensor) -> None:
        super().__init__()
        tools, stem = _ao.quantization, resnet.embedder
        blocks = [_Residual(block) for stage in resnet.encoder.stages for block in stage.layers]
        self.layers = nn.Sequential(
            tools.QuantStub(), _folded(stem.embedder), stem.pooler, *blocks, tools.DeQuantStub()
        ).eval()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            weight = tools.default_per_channel_weight_observer.with_args(
                quant_min=-MAX_WEIGHT, quant_max=MAX_WEIGHT
            )
            self.qconfig = tools.QConfig(tools.MinMaxObserver, weight)
            tools.prepare(self, inplace=True)(sample)
            tools.convert(self, inplace=True)

    def forward(self, pixels: torch.Tensor) -> list[torch.Tensor]:
        return [self.layers(pixels.contiguous(memory_format=torch.channels_last))]


def dead_leaves() -> NDArray[np.uint8]:
    """Overlapping shapes of all sizes, which have the statistics of photos (Lee et al., 2001)."""
    rng, image = np.random.default_rng(0), Image.new("RGB", (SIDE, SIDE))
    draw = ImageDraw.Draw(image)
    for k, radius in enumerate(SIDE / 2 / np.sqrt(np.arange(1, SHAPES))):
        x, y = rng.uniform(0, SIDE, 2)
        color = (rng.uniform(0, 255) + rng.normal(0, SATURATION, 3)).clip(0, 255).astype(int)
        shape = draw.ellipse if k % 2 else draw.rectangle
        shape((x - radius, y - radius, x + radius, y + radius), tuple(color))
    return np.array(image)


class _Residual(nn.Module):
    def __init__(self, block: Any) -> None:
        super().__init__()
        self.branch = nn.Sequential(*map(_folded, block.layer))
        plain = isinstance(block.shortcut, nn.Identity)
        self.shortcut = block.shortcut if plain else _folded(block.shortcut)
        self.sum = _ao.nn.quantized.FloatFunctional()

    def forward(self, features: torch.Tensor) -> Any:
        return self.sum.add_relu(self.branch(features), self.shortcut(features))


def _folded(layer: Any) -> Any:
    """A convolution with its batch norm folded in, and its ReLU if it has one."""
    conv, norm = layer.convolution, layer.normalization
    conv.weight, conv.bias = nn.utils.fuse_conv_bn_weights(
        conv.weight, None, norm.running_mean, norm.running_var, EPSILON, norm.weight, norm.bias
    )
    rectified = isinstance(getattr(layer, "activation", None), nn.ReLU)
    return _ao.nn.intrinsic.ConvReLU2d(conv, nn.ReLU()) if rectified else conv
