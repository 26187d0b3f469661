"""The rule for `LSTM`, `GRU` and `RNN`: the kernel where it is right, and a loop for NaN and infinities."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.exposure import Exposure
from py2onnx.backend.rules.call import Call, Rule, is_positive
from py2onnx.ops import Tensor
from py2onnx.ops.recurrent import unrolled


def _recurrent(call: Call) -> list[Tensor]:
    """An empty batch or no steps abort the process."""
    x = call[0]

    def skip() -> list[Tensor]:
        state = [call[2].size_of(0), x.size_of(1), call[2].size_of(2)]
        final = [op.full(state, 0, x.dtype) if first is None else first for first in _initial_states(call)]
        return [op.full([x.size_of(0), *state], 0, x.dtype), *final]

    if is_positive(*x.dims[:2]):
        return _kernel_or_loop(call)
    return list(op.cond(op.equal(op.multiply(x.size_of(0), x.size_of(1)), 0), skip, lambda: _kernel_or_loop(call)))


def _initial_states(call: Call) -> list[Tensor | None]:
    return [call.get(position) for position in range(5, 4 + len(call.types))]


def _kernel_or_loop(call: Call) -> list[Tensor]:
    """The kernels clip the arguments of their gates, which turns NaN into a number."""
    attributes = dict(call.attributes)
    is_tested = attributes.pop("moderate", False)
    call = replace(call, attributes=attributes)
    operands = [call.get(position) for position in range(len(call.inputs))]
    floats = [] if is_tested else [x for x in operands if x is not None and x.dtype.kind == "f"]

    def loop() -> list[Tensor]:
        return unrolled(call.name, attributes, *operands)

    if "Relu" in attributes.get("activations", ()):  # its state may overflow on the way, so test that too
        outputs = _kernel(call)
        return list(op.cond(op.AllModerate(outputs[0], *floats), lambda: outputs, loop))
    return list(op.cond(op.AllModerate(*floats), lambda: _within_range(call, _kernel(call)), loop))


def _kernel(call: Call) -> list[Tensor]:
    """A row of length 0 loses its initial state."""
    lengths = call.get(4)
    if lengths is None:
        return call.native()
    y, *final = call.on(*map(call.get, range(4)), op.Cast(lengths, np.int32)).native()
    unused, initial = op.Equal(lengths, 0)[:, None], _initial_states(call)
    return [y, *(last if first is None else op.Where(unused, first, last) for first, last in zip(initial, final))]


def _within_range(call: Call, outputs: list[Tensor]) -> list[Tensor]:
    """The kernels' `tanh` passes 1. No `h` may, unless the first one did."""
    if not call.exposure & (Exposure.RANGE | Exposure.DIGITS):
        return outputs
    first = call.get(5)
    bound = op.tensor(1, call.dtype) if first is None else op.Max(op.ReduceMax(abs(first), keepdims=0), 1)
    clipped = [
        Call("Clip", [h.value, (-bound).value, bound.value], [h.value.type], {}).native()[0] for h in outputs[:2]
    ]
    return clipped + outputs[2:]


RULES: dict[str, Rule] = dict.fromkeys(("GRU", "LSTM", "RNN"), _recurrent)
