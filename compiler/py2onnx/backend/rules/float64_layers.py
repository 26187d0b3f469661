"""Convolution, average pooling and the recurrent operators in float64, as gathers, matrix products and loops."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from py2onnx import ops as op
from py2onnx.backend.rules.call import Call, pad_spatially
from py2onnx.ops import Tensor

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"Tanh": op.Tanh, "Relu": op.Relu, "Sigmoid": op.Sigmoid}
_DEFAULT_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}


def _windows(x: Tensor, kernel: Sequence[int | Tensor], attributes: dict[str, Any]) -> Tensor:
    """Every window of `x`, in the shape `(batch, channels, *kernel, *positions)`."""
    x, n = pad_spatially(x, attributes["pads"], 0), len(kernel)
    for axis in reversed(range(n)):
        stride, dilation = attributes["strides"][axis], attributes["dilations"][axis]
        starts = op.arange(0, x.size_of(2 + axis) - (kernel[axis] - 1) * dilation, stride)
        x = op.Gather(x, op.arange(kernel[axis])[:, None] * dilation + starts, 2 + axis)
    return op.Transpose(x, [0, 1, *range(2, x.ndim, 2), *range(3, x.ndim, 2)])


def _product(sizes: Sequence[Any]) -> Any:
    return math.prod(sizes)


def _convolve(x: Tensor, w: Tensor, b: Tensor | None, attributes: dict[str, Any]) -> Tensor:
    windows, groups = _windows(x, w.shape[2:], attributes), attributes["group"]
    positions, depth = windows.shape[w.ndim :], _product(w.shape[1:])
    columns = op.Reshape(windows, [x.size_of(0), groups, depth, _product(positions)])
    y = op.Reshape(w, [groups, w.size_of(0) // groups, depth]) @ columns
    y = op.Reshape(y, [x.size_of(0), w.size_of(0), *positions])
    return y if b is None else y + op.Unsqueeze(b, range(1, x.ndim - 1))


def conv(call: Call) -> Tensor:
    return _convolve(call[0], call[1], call.get(2), call.attributes)


def conv_transpose(call: Call) -> Tensor:
    """A convolution with the mirrored kernel, over the input spread out with zeros."""
    x, w, attributes = call[0], call[1], call.attributes
    n, groups, strides = x.ndim - 2, attributes["group"], attributes["strides"]
    gaps = [0] * (2 * n + 4) + [gap for stride in strides for gap in (0, stride - 1)]
    spread = op.Pad(op.Unsqueeze(x, range(3, 2 * n + 2, 2)), gaps)
    spread = op.Reshape(spread, [*x.shape[:2], *(size * stride for size, stride in zip(x.shape[2:], strides))])
    reach = [(width - 1) * dilation for width, dilation in zip(w.shape[2:], attributes["dilations"])]
    before = [reach[k] - attributes["pads"][k] for k in range(n)]
    after = [reach[k] - attributes["pads"][n + k] + attributes["output_padding"][k] - strides[k] + 1 for k in range(n)]
    inputs, outputs, *kernel = w.shape
    w = op.Reshape(w[(..., *[slice(None, None, -1)] * n)], [groups, inputs // groups, outputs, *kernel])
    w = op.Reshape(op.Transpose(w, [0, 2, 1, *range(3, n + 3)]), [groups * outputs, inputs // groups, *kernel])
    return _convolve(spread, w, call.get(2), {**attributes, "strides": [1] * n, "pads": before + after})


def average_pool(call: Call) -> Tensor:
    x, kernel = call[0], call.attributes["kernel_shape"]

    def pool(image: Tensor) -> Tensor:
        return op.ReduceMean(_windows(image, kernel, call.attributes), range(2, x.ndim), keepdims=0)

    return pool(x) if call.attributes["count_include_pad"] else pool(x) / pool(op.full(x.shape, 1, x.dtype))


def recurrent(call: Call) -> list[Tensor] | None:
    attributes = call.attributes
    backwards = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
    directions = backwards[attributes.get("direction", "forward")]
    names = attributes.get("activations", _DEFAULT_ACTIVATIONS[call.name] * len(directions))
    if call.get(7) is not None or {"clip", "input_forget"} & set(attributes) or not set(names) <= set(_ACTIVATIONS):
        return None
    functions, count = [_ACTIVATIONS[name] for name in names], len(_DEFAULT_ACTIVATIONS[call.name])
    runs = [_run(call, index, backward, functions[index * count :]) for index, backward in enumerate(directions)]
    stacked = zip([1, 0, 0], zip(*runs))
    return [op.Concat([op.Unsqueeze(part, [axis]) for part in parts], axis) for axis, parts in stacked]


def _run(call: Call, index: int, backward: bool, functions: Sequence[Callable[[Tensor], Tensor]]) -> list[Tensor]:
    """One direction: the output of every step, then the final states."""
    x, r, lengths, width = call[0], call[2][index].T, call.get(4), call.attributes["hidden_size"]
    biases = op.full([r.size_of(1) * 2], 0, x.dtype) if call.get(3) is None else call[3][index]
    input_bias, bias = op.Split(biases, 2)
    projected, steps = x @ call[1][index].T + input_bias, x.size_of(0)
    given = [call.get(position) for position in range(5, 4 + len(call.types))]
    initial = [op.full([x.size_of(1), width], 0, x.dtype) if state is None else state[index] for state in given]

    def step(trip: Tensor, *states: Tensor) -> tuple[None, Sequence[Tensor], list[Tensor]]:
        time = steps - 1 - trip if backward else trip
        updated = _cell(call, op.Gather(projected, time), r, bias, states, functions)
        if lengths is None:
            return None, updated, updated[:1]
        active = (time < lengths)[:, None]
        return None, [op.Where(active, *pair) for pair in zip(updated, states)], [op.Where(active, updated[0], 0.0)]

    final, [y] = op.loop(steps, None, initial, step)
    y = op.Reshape(y, [steps, x.size_of(1), width])  # for when there were no steps
    return [y[::-1] if backward else y, *final]


def _cell(
    call: Call,
    x: Tensor,
    r: Tensor,
    bias: Tensor,
    states: Sequence[Tensor],
    functions: Sequence[Callable[[Tensor], Tensor]],
) -> list[Tensor]:
    h, gate, width = states[0], functions[0], call.attributes["hidden_size"]
    lateral = h @ r + bias
    if call.name == "RNN":
        return [gate(x + lateral)]
    if call.name == "LSTM":
        enter, leave, keep, candidate = op.Split(x + lateral, 4, 1)
        c = gate(keep) * states[1] + gate(enter) * functions[1](candidate)
        return [gate(leave) * functions[2](c), c]
    keep, reset, _ = op.Split(gate(x + lateral), 3, 1)
    if call.attributes.get("linear_before_reset"):
        recalled = reset * lateral[:, -width:]
    else:
        recalled = (reset * h) @ r[:, -width:] + bias[-width:]
    return [(1 - keep) * functions[1](x[:, -width:] + recalled) + keep * h]
