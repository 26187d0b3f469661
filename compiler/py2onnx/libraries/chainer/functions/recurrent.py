"""The n-step RNNs, functions and links, as ONNX's own LSTM, GRU and RNN over a padded batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import chainer.functions as F
import chainer.links as L
from chainer.links.rnn.n_step_rnn import NStepRNNBase

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.ir import Value
from py2onnx.kernels import ragged
from py2onnx.kernels.ragged import transposed_lengths
from py2onnx.kernels.recurrent import GRU, LSTM, PLAIN, Cell, side_by_side
from py2onnx.libraries import conversions
from py2onnx.libraries.chainer import expect
from py2onnx.libraries.chainer.definitions import variable_tuple
from py2onnx.libraries.chainer.functions import joining, noise
from py2onnx.libraries.chainer.library import library
from py2onnx.libraries.chainer.settings import setting
from py2onnx.libraries.convention import Number, Tensors
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import DECLINE, Interpreter, PyValue

_CELLS_OF_LINKS = {
    **dict.fromkeys([L.NStepLSTM.rnn, L.NStepBiLSTM.rnn], LSTM),
    **dict.fromkeys([L.NStepGRU.rnn, L.NStepBiGRU.rnn], GRU),
    **dict.fromkeys([L.NStepRNNTanh.rnn, L.NStepBiRNNTanh.rnn], PLAIN["tanh"]),
    **dict.fromkeys([L.NStepRNNReLU.rnn, L.NStepBiRNNReLU.rnn], PLAIN["relu"]),
}


class _Stack:
    """Layers of cells. Chainer numbers their weights and states by layer, then by direction."""

    def __init__(self, vm: Interpreter, cell: Cell, layers: int, directions: int, dropout: Number, ws: Any, bs: Any):
        self.cell, self.layers, self.directions = cell, layers, directions
        self.dropout = dropout if layers > 1 and setting(vm, "train") else 0
        self.ws, self.bs = (
            [
                [conversions.to_tensor(vm, weight) for weight in vm.known_items(weights, "the weights of an RNN")]
                for weights in vm.known_items(nested, "the layers of an RNN")
            ]
            for nested in (ws, bs)
        )

    def run(self, x: Tensor, lengths: Tensor | None, states: Sequence[Tensor | None]) -> tuple[list[Tensor], Tensor]:
        """The last states and all outputs, for `x` of the shape `(steps, batch, width)`."""
        expect.rank(x, 3)
        expect.floats(x, *states)
        for state in (state for state in states if state is not None):
            expect.rank(state, 3)
            expect.size(state, 1, x.size_of(1))
        finals = []
        for layer in range(self.layers):
            cells = range(layer * self.directions, (layer + 1) * self.directions)
            if layer and (isinstance(self.dropout, Tensor) or self.dropout):  # each direction has its own mask
                runs = [self._cells(noise.drop(x, self.dropout), lengths, states, range(i, i + 1)) for i in cells]
            else:
                runs = [self._cells(x, lengths, states, cells)]
            finals += [run[1:] for run in runs]
            x = side_by_side(op.Concat([run[0] for run in runs], 1))
        return [op.Concat(column, 0) for column in zip(*finals, strict=True)], x

    def _cells(self, x: Tensor, lengths: Tensor | None, states: Sequence[Tensor | None], cells: range) -> list[Tensor]:
        chosen = slice(cells.start, cells.stop)
        expect.size(x, 2, self.ws[cells.start][0].size_of(1))
        initial = [None if state is None else state[chosen] for state in states]
        return self.cell.run(x, lengths, initial, self.ws[chosen], self.bs[chosen], cells.start % self.directions == 1)


def _over_steps(vm: Interpreter, stack: _Stack, states: Sequence[Tensor], xs: Tensors) -> PyValue:
    """The functions take a batch for each step, which shrinks as sequences end."""
    steps = expect.batch(xs)
    sizes, batch = steps.lengths, states[0].size_of(1)
    shrinking = op.ReduceMin(op.Concat([op.shape_tensor([batch]), sizes[:-1]]) >= sizes, keepdims=0)
    op.check(shrinking, ValueError, "the batch of a step must not be larger than the one before it, or the state's")
    lengths = transposed_lengths(sizes, batch)
    finals, y = stack.run(steps.padded(batch), lengths, states)
    return *variable_tuple(vm, finals), variable_tuple(vm, ragged.pieces(ragged.unpadded(y, sizes), sizes))


def _declare_functions(lstm: Any, gru: Any, rnn: Any, directions: int) -> tuple[Any, ...]:
    @library.define(lstm)
    def n_step_lstm(
        vm: Interpreter,
        n_layers: int,
        dropout_ratio: Number,
        hx: Tensor,
        cx: Tensor,
        ws: PyValue,
        bs: PyValue,
        xs: Tensors,
    ) -> PyValue:
        return _over_steps(vm, _Stack(vm, LSTM, n_layers, directions, dropout_ratio, ws, bs), [hx, cx], xs)

    @library.define(gru)
    def n_step_gru(
        vm: Interpreter, n_layers: int, dropout_ratio: Number, hx: Tensor, ws: PyValue, bs: PyValue, xs: Tensors
    ) -> PyValue:
        return _over_steps(vm, _Stack(vm, GRU, n_layers, directions, dropout_ratio, ws, bs), [hx], xs)

    @library.define(rnn)
    def n_step_rnn(
        vm: Interpreter,
        n_layers: int,
        dropout_ratio: Number,
        hx: Tensor,
        ws: PyValue,
        bs: PyValue,
        xs: Tensors,
        activation: str = "tanh",
    ) -> PyValue:
        expect.one_of("activation", activation, *PLAIN)
        return _over_steps(vm, _Stack(vm, PLAIN[activation], n_layers, directions, dropout_ratio, ws, bs), [hx], xs)

    return n_step_lstm, n_step_gru, n_step_rnn


_declare_functions(F.n_step_lstm, F.n_step_gru, F.n_step_rnn, 1)
_declare_functions(F.n_step_bilstm, F.n_step_bigru, F.n_step_birnn, 2)


@library.define(NStepRNNBase._call)
def call_link(vm: Interpreter, link: PyValue, hs: PyValue, xs: PyValue) -> PyValue:
    """The links take whole sequences in any order. ONNX does too, so nothing needs sorting."""
    cell = _CELLS_OF_LINKS.get(parser.lookup(vm, type(link), "rnn"))
    if cell is None or parser.lookup(vm, type(link), "init_hx") is not NStepRNNBase.init_hx:
        return DECLINE
    if not issubclass(vm.type_of(xs), (list, tuple)):
        raise Raised(AssertionError("an n-step RNN takes a list or tuple of sequences"))
    layers, directions = (vm.constant(vm.getattr(link, name), f"`{name}`") for name in ("n_layers", "direction"))
    dropout, ws, bs = (vm.getattr(link, name) for name in ("dropout", "ws", "bs"))
    stack = _Stack(vm, cell, layers, directions, conversions.to_number(vm, dropout), ws, bs)
    states = [None if vm.settle(h) is None else conversions.to_tensor(vm, h) for h in vm.known_items(hs, "the states")]
    finals, ys = _over_sequences(stack, states, conversions.to_tensors(vm, xs))
    return vm.new_list(variable_tuple(vm, finals)), vm.new_list(variable_tuple(vm, ys))


def _over_sequences(stack: _Stack, states: Sequence[Tensor | None], xs: Tensors) -> tuple[list[Tensor], Tensors]:
    if joining.equally_long(xs):
        x = joining.stack(xs, 1)
        op.check(x.size_of(0) > 0, IndexError, "an n-step RNN takes no empty sequence")
        finals, y = stack.run(x, None, states)
        if isinstance(xs, Value):
            return finals, op.SplitToSequence(y, axis=1, keepdims=0)
        return finals, [y[:, index] for index in range(len(xs))]
    sequences = expect.batch(xs)
    lengths = sequences.lengths
    op.check(op.ReduceMin(lengths, keepdims=0) > 0, IndexError, "an n-step RNN takes no empty sequence")
    finals, y = stack.run(sequences.padded(sequences.longest, time_major=True), lengths, states)
    return finals, ragged.pieces(ragged.unpadded(op.Transpose(y, [1, 0, 2]), lengths), lengths)
