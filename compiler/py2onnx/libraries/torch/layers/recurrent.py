"""`LSTM`, `GRU` and `RNN` as ONNX's own operators, their cells, and packed sequences.

The cells are spelled out, like hand-written ones: `passes.recurrence` fuses the loop around them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from py2onnx import ops as op
from py2onnx.ir import Failure
from py2onnx.kernels.ragged import Ragged, transposed_lengths, unpadded
from py2onnx.kernels.recurrent import GRU, LSTM, PLAIN, Cell, side_by_side
from py2onnx.libraries import conversions
from py2onnx.libraries.convention import Index, Tensors
from py2onnx.libraries.torch import dtypes
from py2onnx.libraries.torch.arguments import require
from py2onnx.libraries.torch.functions.products import linear
from py2onnx.libraries.torch.layers.noise import drop
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue

_UNJOINABLE = Failure(RuntimeError, "expected a non-empty list of sequences whose trailing dimensions match")


def _swapped(x: Tensor, wanted: bool = True) -> Tensor:
    return op.Transpose(x, [1, 0, *range(2, x.ndim)]) if wanted else x


def _tensors(vm: Interpreter, several: PyValue) -> list[Tensor]:
    return [conversions.to_tensor(vm, item) for item in vm.known_items(several, "the tensors of a recurrent layer")]


def _gates(cell: Cell, pair: Sequence[Tensor]) -> list[Tensor]:
    return [block for whole in pair for block in op.Split(whole, len(cell.gates))]


def _projecting(
    x: Tensor, lengths: Tensor | None, h: Tensor, c: Tensor, parameters: Sequence[Tensor], reverse: bool
) -> list[Tensor]:
    """One direction of an LSTM with `proj_size`, run on the state before its projection.

    The first state exists only after it, so it comes in beside the first step's input.
    """
    inward, recurrent, *biases, projection = parameters
    first = 0 if not reverse else x.size_of(0) - 1 if lengths is None else lengths[:, None] - 1
    x = op.Concat([x, op.Where(op.equal(op.arange(x.size_of(0))[:, None, None], first), h, 0)], 2)
    weights = _gates(LSTM, [op.Concat([inward, recurrent], 1), recurrent @ projection])
    y, h, c = LSTM.run(x, lengths, [None, c], [weights], [_gates(LSTM, biases)] if biases else None, reverse)
    return [y @ projection.T, h @ projection.T, c]


def _layer(
    cell: Cell, x: Tensor, lengths: Tensor | None, states: Sequence[Tensor], directions: Sequence[Sequence[Tensor]]
) -> list[Tensor]:
    """Each of `directions` is two weights, perhaps two biases, and perhaps a projection."""
    if len(directions[0]) % 2:
        h, c = states
        runs = [
            _projecting(x, lengths, h[at : at + 1], c[at : at + 1], own, at > 0) for at, own in enumerate(directions)
        ]
        return [op.Concat(parts, axis) for parts, axis in zip(zip(*runs), (1, 0, 0))]
    biases = [_gates(cell, own[2:]) for own in directions] if len(directions[0]) == 4 else None
    return cell.run(x, lengths, states, [_gates(cell, own[:2]) for own in directions], biases)


def _stack(
    vm: Interpreter, cell: Cell, x: Tensor, lengths: Tensor | None, hx: PyValue, params: PyValue, *options: PyValue
) -> list[Tensor]:
    """All outputs, then the last states."""
    _, layers, dropout, train, bidirectional = (vm.constant(option, "an option of an RNN") for option in options)
    states = _tensors(vm, hx) if cell is LSTM else [conversions.to_tensor(vm, hx)]
    parameters, width = _tensors(vm, params), 1 + bidirectional
    dtypes.require_same(x, *states, *parameters)
    require(op.greater(x.size_of(0), 0), "Expected sequence length to be larger than 0 in RNN")
    share = len(parameters) // (layers * width)
    cells = [parameters[start : start + share] for start in range(0, len(parameters), share)]
    finals = []
    for start in range(0, len(cells), width):
        own = slice(start, start + width)
        x = drop(x, dropout) if start and train and dropout else x
        y, *last = _layer(cell, x, lengths, [state[own] for state in states], cells[own])
        x = side_by_side(y)
        finals.append(last)
    return [x, *(op.Concat(column, 0) for column in zip(*finals))]


def _define(name: str, cell: Cell) -> None:
    @library.define(*native(name))
    def run(vm: Interpreter, input: Tensor, *rest: PyValue) -> tuple[Tensor, ...]:
        """Either `hx, params, *options, batch_first`, or for packed data `batch_sizes, hx, params, *options`."""
        if input.ndim == 3:
            batch_first = vm.constant(rest[-1], "`batch_first`")
            y, *finals = _stack(vm, cell, _swapped(input, batch_first), None, *rest[:-1])
            return _swapped(y, batch_first), *finals
        sizes = conversions.to_tensor(vm, rest[0])
        steps = Ragged(input, sizes)
        y, *finals = _stack(vm, cell, steps.padded(steps.longest), transposed_lengths(sizes, steps.longest), *rest[1:])
        return unpadded(y, sizes), *finals


for _name, _cell in {"lstm": LSTM, "gru": GRU, "rnn_tanh": PLAIN["tanh"], "rnn_relu": PLAIN["relu"]}.items():
    _define(_name, _cell)


@library.inline(torch.nn.RNNBase._update_flat_weights, plain=True)
def _update_flat_weights(self: Any) -> None:
    """Without the weak references by which torch notices a weight that was replaced."""
    for at, name in enumerate(self._flat_weights_names):
        weight = getattr(self, name, None)
        if weight is not None and weight is not self._flat_weights[at]:
            self._flat_weights[at] = weight


# Cells


def _both_products(x: Tensor, h: Tensor, w_ih: Tensor, w_hh: Tensor, *biases: Tensor | None) -> tuple[Tensor, Tensor]:
    require(op.equal(x.size_of(0), h.size_of(0)), "Input batch size doesn't match hidden batch size")
    return linear(x, w_ih, biases[0]), linear(h, w_hh, biases[1])


@library.define(*native("lstm_cell"))
def lstm_cell(
    vm: Interpreter,
    input: Tensor,
    hx: PyValue,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    h, c = _tensors(vm, hx)
    enter, keep, candidate, leave = op.Split(op.Add(*_both_products(input, h, w_ih, w_hh, b_ih, b_hh)), 4, 1)
    c = op.Sigmoid(keep) * c + op.Sigmoid(enter) * op.Tanh(candidate)
    return op.Sigmoid(leave) * op.Tanh(c), c


@library.define(*native("gru_cell"))
def gru_cell(
    input: Tensor, hx: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None = None, b_hh: Tensor | None = None
) -> Tensor:
    new, old = (op.Split(product, 3, 1) for product in _both_products(input, hx, w_ih, w_hh, b_ih, b_hh))
    reset, keep = op.Sigmoid(new[0] + old[0]), op.Sigmoid(new[1] + old[1])
    candidate = op.Tanh(new[2] + reset * old[2])
    return candidate + keep * (hx - candidate)


def _define_plain_cell(name: str, activation: Any) -> None:
    @library.define(*native(name))
    def rnn_cell(
        input: Tensor, hx: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None = None, b_hh: Tensor | None = None
    ) -> Tensor:
        h: Tensor = activation(op.Add(*_both_products(input, hx, w_ih, w_hh, b_ih, b_hh)))
        return h


_define_plain_cell("rnn_tanh_cell", op.Tanh)
_define_plain_cell("rnn_relu_cell", op.Relu)


# Packed sequences: the rows of all steps, joined, and the size of each step's batch


@library.define(*native("_pack_padded_sequence"))
def pack(input: Tensor, lengths: Tensor, batch_first: bool) -> tuple[Tensor, Tensor]:
    x = _swapped(input, batch_first)
    require(lengths.ndim == 1, "'lengths' argument should be a 1D CPU int64 tensor")
    require(op.greater(x.size, 0), "Cannot pack empty tensors.")
    require(op.equal(lengths.size, x.size_of(1)), "Expected `len(lengths)` to be equal to batch_size")
    require(lengths > 0, "Length of all samples has to be greater than 0")
    require(lengths[:-1] >= lengths[1:], "`lengths` array must be sorted in decreasing order")
    longest = Ragged(x, lengths).longest
    require(op.less_equal(longest, x.size_of(0)), "a length is greater than the padded input's")
    sizes = transposed_lengths(lengths, longest)
    return unpadded(op.Reshape(x[:longest], (longest, *x.shape[1:])), sizes), sizes


@library.define(*native("_pad_packed_sequence"))
def unpack(
    data: Tensor, batch_sizes: Tensor, batch_first: bool, padding_value: Tensor, total_length: Index
) -> tuple[Tensor, Tensor]:
    batch = Ragged(data, batch_sizes).longest
    steps = Ragged(data, op.Pad(batch_sizes, [0, op.known(op.maximum(total_length - batch_sizes.size, 0))]))
    return steps.padded(batch, op.Cast(padding_value, data.dtype), batch_first), transposed_lengths(batch_sizes, batch)


@library.define(*native("pad_sequence"))
def pad_sequence(
    sequences: Tensors, batch_first: bool = False, padding_value: Tensor | None = None, padding_side: str = "right"
) -> Tensor:
    require(padding_side in ("left", "right"), "Expected padding_side to be one of left or right")
    if isinstance(sequences, list):
        require(bool(sequences), "received an empty list of sequences")
        sequences = [op.Cast(sequence, sequences[0].dtype) for sequence in sequences]
    found = Ragged.of(sequences, _UNJOINABLE)
    fill = op.Cast(0 if padding_value is None else padding_value, found.rows.dtype)
    if padding_side == "right":
        return found.padded(found.longest, fill, not batch_first)
    mirrored = Ragged(found.rows[::-1], found.lengths[::-1])
    return mirrored.padded(found.longest, fill, not batch_first)[::-1, ::-1]
