"""Quantized layers against the exact ones."""

import pytest
import torch
from torch import nn

from dejanav.plugins.perception import quantization
from dejanav.plugins.perception.quantization import QuantizedLinear, quantize_transformer

pytestmark = pytest.mark.skipif(
    not quantization.use_8_bits(torch.device("cpu"), "auto"), reason="needs an x86 CPU"
)


@pytest.fixture(autouse=True)
def _seeded_inference():
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        yield


def errors(found, exact):
    return (found - exact).norm(dim=-1) / exact.norm(dim=-1)


@pytest.mark.parametrize("max_weight", sorted({quantization.MAX_WEIGHT, 63}))
def test_a_large_channel_or_token_takes_no_precision_from_the_others(monkeypatch, max_weight):
    monkeypatch.setattr(quantization, "MAX_WEIGHT", max_weight)
    layer, (sample, inputs) = nn.Linear(256, 128, bias=False), torch.randn(2, 20, 256)
    sample[:, 0] *= 100
    inputs[:, 0] *= 100
    layer.weight[:, 0] /= 100
    inputs[0] *= 1000
    sample[:, 1] = 0  # A channel that the calibration leaves idle.
    quantized = QuantizedLinear(layer, sample.abs().amax(dim=0))
    assert errors(quantized(inputs), layer(inputs)).max() < 0.1
    assert not quantized(torch.zeros(1, 256)).any()


def test_only_the_layers_that_see_the_image_are_quantized():
    patches, text = nn.Conv2d(3, 128, 8, stride=8), nn.Linear(128, 128)
    model, pixels = nn.ModuleList([patches, text]), torch.rand(1, 3, 24, 40)
    quantize_transformer(model, lambda color: model[0](torch.tensor(color.T)[None] / 255))
    assert (type(model[0]), model[1]) == (QuantizedLinear, text)
    assert errors(model[0](pixels).flatten(), patches(pixels).flatten()) < 0.02


def test_attention_in_bfloat16_is_close_even_if_the_keys_share_a_large_part():
    query, key, value = torch.randn(3, 1, 2, 30, 16)
    found, _ = quantization._bfloat16_attention(None, query, key + 100, value, None, scaling=0.25)
    exact = nn.functional.scaled_dot_product_attention(query, key, value).transpose(1, 2)
    assert errors(found, exact).max() < 0.03
