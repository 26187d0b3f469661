"""A layer of recurrent cells as ONNX's own LSTM, GRU or RNN, from weights that come gate by gate."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from py2onnx import ops as op
from py2onnx.ops import Tensor

# For each direction: the block of each gate for the input, then that of each gate for the state.
Blocks: TypeAlias = Sequence[Sequence[Tensor]]


@dataclass(frozen=True)
class Cell:
    operator: str
    gates: tuple[int, ...]  # which block each of ONNX's gates is
    attributes: Mapping[str, Any] = field(default_factory=dict)
    activation: str | None = None

    def run(
        self,
        x: Tensor,
        lengths: Tensor | None,
        initial: Sequence[Tensor | None],
        weights: Blocks,
        biases: Blocks | None,
        reverse: bool = False,
    ) -> list[Tensor]:
        """The operator's outputs, for `x` of the shape `(steps, batch, width)`. `reverse` is for a single direction."""
        recurrent = tuple(gate + len(self.gates) for gate in self.gates)
        options = dict(self.attributes)
        options["direction"] = "bidirectional" if len(weights) == 2 else "reverse" if reverse else "forward"
        if self.activation:
            options["activations"] = [self.activation] * len(weights)
        w, r = _stacked(weights, self.gates), _stacked(weights, recurrent)
        b = None if biases is None else _stacked(biases, self.gates + recurrent)
        outputs: list[Tensor] = getattr(op, self.operator)(x, w, r, b, lengths, *initial, **options)
        return outputs


# The usual orders of gates: input, forget, candidate, output; and reset, update, candidate.
LSTM = Cell("LSTM", (0, 3, 1, 2))
GRU = Cell("GRU", (1, 0, 2), {"linear_before_reset": 1})
PLAIN = {"tanh": Cell("RNN", (0,), activation="Tanh"), "relu": Cell("RNN", (0,), activation="Relu")}


def _stacked(blocks: Blocks, order: Sequence[int]) -> Tensor:
    joined = op.Concat([direction[gate] for direction in blocks for gate in order], 0)
    return op.Reshape(joined, (len(blocks), joined.size_of(0) // len(blocks), *joined.shape[1:]))


def side_by_side(y: Tensor) -> Tensor:
    """The operator's first output as the next layer's input."""
    steps, directions, batch, width = y.shape
    if directions == 1:
        return op.Squeeze(y, [1])
    return op.Reshape(op.Transpose(y, [0, 2, 1, 3]), (steps, batch, directions * width))
