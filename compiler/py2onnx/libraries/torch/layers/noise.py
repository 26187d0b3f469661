"""Dropout, and the other layers that are random in training mode. Outside it, dropout returns its input itself."""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.libraries.convention import Number
from py2onnx.libraries.torch import memory
from py2onnx.libraries.torch.arguments import require
from py2onnx.libraries.torch.layers.activations import leaky_relu, sloped
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue

_SELU_FLOOR = 1.7580993408473766  # minus the least value of `selu`


def _kept(x: Tensor, p: Number, whole_channels: bool) -> Tensor:
    """Ones, and zeros with the probability `p`."""
    require(x.ndim >= 2 or not whole_channels, "Feature dropout requires at least 2 dimensions in the input")
    pattern = op.full([*x.shape[:2], *[1] * (x.ndim - 2)], 0, x.dtype) if whole_channels else x
    return op.Cast(op.RandomUniformLike(pattern, dtype="float32") >= p, x.dtype)


def _unless_all_dropped(p: Number, x: Tensor, factor: op.Operand) -> Tensor:
    return op.Cast(op.where(op.less(p, 1), factor, 0.0), x.dtype)


def drop(x: Tensor, p: Number, whole_channels: bool = False) -> Tensor:
    return x * (_kept(x, p, whole_channels) * _unless_all_dropped(p, x, op.divide(1.0, 1 - p)))


def _drop_to_floor(x: Tensor, p: Number, whole_channels: bool) -> Tensor:
    """What is dropped takes the least value of `selu`, and the result is rescaled to keep its mean and variance."""
    kept = _kept(x, p, whole_channels)
    scale = _unless_all_dropped(p, x, op.Reciprocal(op.Sqrt(op.tensor((_SELU_FLOOR**2 * p + 1.0) * (1 - p)))))
    return (x * kept + (kept - 1 + op.Cast(p, x.dtype)) * _SELU_FLOOR) * scale


def _define(name: str) -> None:
    @library.define(*native(name))
    def dropout(vm: Interpreter, input: PyValue, p: Number, train: bool) -> PyValue:
        require(op.less_equal(0, p) & op.less_equal(p, 1), "dropout probability has to be between 0 and 1")
        if not train or (not isinstance(p, Tensor) and p == 0):
            return input
        method = _drop_to_floor if "alpha" in name else drop
        return memory.new_tensor(vm, method(vm.data(input), p, "feature" in name))


for _name in ("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"):
    _define(_name)


@library.define(*native("rrelu"))
def rrelu(
    input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, generator: object = None
) -> Tensor:
    require(lower <= upper, "Lower bound should be less than or equal to the upper bound")
    if not training:
        return leaky_relu(input, (lower + upper) / 2)
    if generator is not None:
        raise Refusal("`rrelu` with a generator is not supported", "leave `generator` out")
    return sloped(input, op.RandomUniformLike(input, lower, upper))
