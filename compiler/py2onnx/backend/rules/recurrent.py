"""The rule for `LSTM`, `GRU` and `RNN`: the kernel where it is right, and a loop for NaN and infinities."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.exposure import Exposure
from py2onnx.backend.rules.call import Call, Rule
from py2onnx.ops import Tensor
from py2onnx.ops.recurrent import unrolled


def _recurrent(call: Call) -> list[Tensor]:
    """The kernels clip the arguments of their gates, which turns NaN into a number; an empty input aborts the process.

    Both are tested in one `If`, since the runtime packs the weights in advance only if they are at most one level out.
    """
    attributes = dict(call.attributes)
    is_tested = attributes.pop("tested", False)
    call = replace(call, attributes=attributes)
    x, operands = call[0], [call.get(position) for position in range(len(call.inputs))]

    def loop() -> list[Tensor]:
        return unrolled(call.name, attributes, *operands)

    def kernel() -> list[Tensor]:
        outputs = _kernel(call)
        if "Relu" in attributes.get("activations", ()):  # its state may overflow on the way
            return list(op.cond(op.AllModerate(outputs[0]), lambda: outputs, loop))
        return outputs

    if is_tested:
        return kernel()
    floats = [operand for operand in operands if operand is not None and operand.dtype.kind == "f"]
    has_steps = op.greater(op.multiply(x.size_of(0), x.size_of(1)), 0)
    return list(op.cond(op.And(has_steps, op.AllModerate(*floats)), kernel, loop))


def without_lengths(call: Call) -> list[Tensor] | None:
    """For a runtime that ignores `sequence_lens`: the kernel runs only if all rows have the full length."""
    if (lengths := call.get(4)) is None:
        return None
    is_full = op.ReduceMin(op.equal(lengths, call[0].size_of(0)), keepdims=0)
    return list(op.cond(is_full, call.on(*map(call.get, range(4)), None).lowered, lambda: unfused(call)))


def unfused(call: Call) -> list[Tensor]:
    return unrolled(call.name, call.attributes, *map(call.get, range(len(call.inputs))))


def _kernel(call: Call) -> list[Tensor]:
    """A row of length 0 loses its initial state, and ONNX does not say what the outputs are past the end of a row."""
    lengths = call.get(4)
    if lengths is None:
        return _within_range(call, call.native())
    y, *final = _within_range(call, call.on(*map(call.get, range(4)), op.Cast(lengths, np.int32)).native())
    used = (lengths > 0)[:, None]
    for index, last in enumerate(final):
        if (first := call.get(5 + index)) is not None:
            [final[index]] = Call("Where", [used.value, last.value, first.value], [last.value.type], {}).native()
    alive = op.Unsqueeze(op.arange(call[0].size_of(0)), [1, 2, 3]) < op.Cast(lengths, np.int64)[:, None]
    return [*Call("Where", [alive.value, y.value, op.tensor(0, y.dtype).value], [y.value.type], {}).native(), *final]


def _within_range(call: Call, outputs: list[Tensor]) -> list[Tensor]:
    """The kernels' `tanh` passes 1. No `h` may, unless a GRU keeps some of a larger first one."""
    if not call.exposure & (Exposure.RANGE | Exposure.DIGITS) or "Relu" in call.attributes.get("activations", ()):
        return outputs
    first, bound = call.get(5), op.tensor(1, call.dtype)
    if call.name == "GRU" and first is not None:
        bound = op.Max(op.ReduceMax(abs(first), keepdims=0), bound)
    limits = [(-bound).value, bound.value]
    return [Call("Clip", [h.value, *limits], [h.value.type], {}).native()[0] for h in outputs[:2]] + outputs[2:]


RULES: dict[str, Rule] = dict.fromkeys(("GRU", "LSTM", "RNN"), _recurrent)
