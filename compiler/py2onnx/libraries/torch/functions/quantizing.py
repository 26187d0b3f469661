"""Rounding to a grid of integers and back, as quantisation-aware training does."""

from __future__ import annotations

from typing import Any

import torch

from py2onnx.libraries.torch.library import library, native


def _on_grid(x: Any, scale: Any, zero_point: Any, low: Any, high: Any) -> Any:
    """The gradient passes straight through, except where the value is clipped."""
    if low > high:
        raise RuntimeError("`quant_min` should be less than or equal to `quant_max`.")
    if ((zero_point < low) | (zero_point > high)).any():
        raise RuntimeError("`zero_point` must be between `quant_min` and `quant_max`.")
    plain, scale = x.detach(), scale.detach()
    level = torch.round(plain.float() * scale.reciprocal()) + zero_point
    rounded = ((level.nan_to_num(low).clamp(low, high) - zero_point) * scale).to(x.dtype)
    return rounded + torch.where((level >= low) & (level <= high), x - plain, 0)


@library.inline(*native("fake_quantize_per_tensor_affine"))
def _per_tensor(input: Any, scale: Any, zero_point: Any, quant_min: Any, quant_max: Any) -> Any:
    scale, zero_point = torch.as_tensor(scale, dtype=torch.float32), torch.as_tensor(zero_point)
    return _on_grid(input, scale.reshape(()), zero_point.reshape(()), quant_min, quant_max)


@library.inline(*native("fake_quantize_per_channel_affine"))
def _per_channel(input: Any, scale: Any, zero_point: Any, axis: Any, quant_min: Any, quant_max: Any) -> Any:
    shape = [1] * input.ndim
    shape[axis] = input.size(axis)
    return _on_grid(input, scale.reshape(shape), zero_point.int().reshape(shape), quant_min, quant_max)
