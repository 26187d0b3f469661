"""`LSTM`, `GRU` and `RNN` as loops: for gradients, which need the gates, and for dtypes that have no kernel."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import py2onnx.ops as op
from py2onnx.errors import Refusal
from py2onnx.ir import TensorType, dims
from py2onnx.ops.core import Tensor

_FUNCTIONS = {"Tanh": op.Tanh, "Relu": op.Relu, "Sigmoid": op.Sigmoid}
_DEFAULT_FUNCTIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
_BACKWARDS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


@dataclass(frozen=True)
class _Cell:
    """One direction's recurrence. Each step gets its input already projected, and returns the states, `h` first."""

    attributes: Mapping[str, Any]
    functions: Sequence[Callable[[Tensor], Tensor]]
    weights: Sequence[Tensor]  # the recurrent ones; a GRU has two blocks, for its gates and its candidate
    bias: Tensor | None  # of a GRU's candidate, if the reset gate applies to it
    peepholes: Sequence[Tensor]

    def activate(self, which: int, x: Tensor) -> Tensor:
        limit = self.attributes.get("clip")
        return self.functions[which](x if limit is None else op.Clip(x, -limit, limit))

    def rnn(self, x: Tensor, h: Tensor) -> list[Tensor]:
        return [self.activate(0, op.Gemm(h, self.weights[0], x, transB=1))]

    def lstm(self, x: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
        def gate(index: int, value: Tensor, cell: Tensor) -> Tensor:
            return self.activate(0, value + self.peepholes[index] * cell if self.peepholes else value)

        enter, leave, keep, candidate = op.Split(op.Gemm(h, self.weights[0], x, transB=1), 4, 1)
        enter = gate(0, enter, c)
        keep = 1 - enter if self.attributes.get("input_forget") else gate(2, keep, c)
        c = keep * c + enter * self.activate(1, candidate)
        return [gate(1, leave, c) * self.functions[2](c), c]

    def gru(self, x: Tensor, h: Tensor) -> list[Tensor]:
        width = self.attributes["hidden_size"]
        gates, candidate = op.Split(x, [2 * width, width], 1)
        keep, reset = op.Split(self.activate(0, op.Gemm(h, self.weights[0], gates, transB=1)), 2, 1)
        if self.attributes.get("linear_before_reset"):
            candidate = candidate + reset * op.Gemm(h, self.weights[1], self.bias, transB=1)
        else:
            candidate = op.Gemm(reset * h, self.weights[1], candidate, transB=1)
        candidate = self.activate(1, candidate)
        return [candidate + keep * (h - candidate)]


def unrolled(kind: str, attributes: Mapping[str, Any], *operands: Any) -> list[Tensor]:
    """The outputs of the operator `kind`."""
    given: list[Any] = [*operands, *[None] * (8 - len(operands))]
    x, w, r, b, lengths, h, c, p = given
    directions, count = _BACKWARDS[attributes.get("direction", "forward")], len(_DEFAULT_FUNCTIONS[kind])
    names = attributes.get("activations", _DEFAULT_FUNCTIONS[kind] * len(directions))
    if unknown := [name for name in names if name not in _FUNCTIONS]:
        raise Refusal(f"a recurrent layer with the activation {unknown[0]} has no gradient, and no float64 form")
    width, runs = attributes["hidden_size"], []
    for index, backwards in enumerate(directions):
        projected, inner_bias = x @ w[index].T, None
        if b is not None:
            first, second = op.Split(b[index], 2)
            if kind == "GRU" and attributes.get("linear_before_reset"):
                second, inner_bias = op.Pad(second[: 2 * width], [0, width]), second[2 * width :]
            projected = projected + (first + second)
        weights = op.Split(r[index], [2 * width, width]) if kind == "GRU" else [r[index]]
        functions = [_FUNCTIONS[name] for name in names[index * count :]]
        cell = _Cell(attributes, functions, weights, inner_bias, [] if p is None else op.Split(p[index], 3))
        zeros = op.full([x.size_of(1), width], 0, x.dtype)
        states = [
            zeros if state is None else _in_shape(state[index], zeros) for state in (h, c)[: 1 + (kind == "LSTM")]
        ]
        runs.append(_run(getattr(cell, kind.lower()), projected, states, lengths, backwards))
    return [
        op.Concat([op.Unsqueeze(part, [axis]) for part in parts], axis) for axis, parts in zip([1, 0, 0], zip(*runs))
    ]


def _run(
    step: Callable[..., list[Tensor]], x: Tensor, initial: list[Tensor], lengths: Tensor | None, backwards: bool
) -> list[Tensor]:
    """The output of every step, then the last states."""
    steps, batch, _ = x.shape
    alive = None if lengths is None else op.arange(steps)[:, None, None] < op.Reshape(lengths, [batch])[:, None]

    def trip(number: Tensor, *states: Tensor) -> tuple[None, list[Tensor], list[Tensor]]:
        time = steps - 1 - number if backwards else number
        updated = step(op.Gather(x, time), *states)
        if alive is not None:
            updated = [op.Where(op.Gather(alive, time), new, old) for new, old in zip(updated, states)]
        return None, updated, updated[:1]

    final, [y] = op.loop(steps, None, initial, trip)
    y.value.type = TensorType(y.dtype, (dims.fresh(), dims.fresh(), dims.fresh()))
    y = op.Reshape(y, [steps, *initial[0].shape])  # after no steps, the stack does not know the shape of its rows
    y = y[::-1] if backwards else y
    return [y if alive is None else op.Where(alive, y, 0.0), *final]


def _in_shape(x: Tensor, like: Tensor) -> Tensor:
    """The operator broadcasts nothing, so the loop may take all batch sizes to be one and the same."""
    return op.Reshape(x, like.shape)
