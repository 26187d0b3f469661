"""Padding. torch lists the amounts in pairs, from the last axis backwards, and a negative one crops."""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.libraries.convention import Index, Sizes
from py2onnx.libraries.torch.arguments import require
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor

_MODES = {"replicate": "edge", "reflect": "reflect", "circular": "wrap"}


def _amounts(x: Tensor, pad: Sizes) -> list[Index]:
    """In ONNX's order."""
    if len(pad) % 2 or len(pad) > 2 * x.ndim:
        raise Raised(RuntimeError("Padding length must be even, and at most two times the input's dimension"))
    amounts = [*pad, *[0] * (2 * x.ndim - len(pad))]
    return [*amounts[-2::-2], *amounts[::-2]]


def _never_negative(amount: Index) -> bool:
    return op.current().is_nonnegative(op.as_size(amount))


def _cropped(x: Tensor, amounts: list[Index]) -> Tensor:
    """`x` less the negative `amounts`."""
    return op.Pad(x, [0 if _never_negative(amount) else op.known(op.minimum(amount, 0)) for amount in amounts])


def _require_room(x: Tensor, amounts: list[Index]) -> None:
    for axis, (before, after) in enumerate(zip(amounts, amounts[x.ndim :])):
        if not (_never_negative(before) and _never_negative(after)):
            left = x.size_of(axis) + op.minimum(before, 0) + op.minimum(after, 0)
            require(left >= 0, "negative padding removes more than the input has")


@library.define(*native("constant_pad_nd"))
def pad_constant(input: Tensor, pad: Sizes, value: Tensor | None = None) -> Tensor:
    amounts = _amounts(input, pad)
    _require_room(input, amounts)
    return op.Pad(input, amounts, None if value is None else op.Cast(value, input.dtype))


@library.define(*native("pad"))
def padded(input: Tensor, pad: Sizes, mode: str = "constant", value: Tensor | None = None) -> Tensor:
    if mode == "constant":
        return pad_constant(input, pad, value)
    amounts, rank = _amounts(input, pad), input.ndim
    if mode not in _MODES:
        raise Raised(NotImplementedError(f"Unrecognised padding mode {mode}"))
    require(value is None or op.equal(value, 0), f'Padding mode "{mode}" doesn\'t take in value argument')
    if len(pad) not in (2, 4, 6) or rank - len(pad) // 2 not in (1, 2):
        raise Raised(NotImplementedError(f"Padding size {len(pad)} is not supported for {rank}D input tensor"))
    for axis in range(rank - len(pad) // 2, rank):
        widest = op.maximum(amounts[axis], amounts[rank + axis])
        if mode == "reflect":
            require(widest < input.size_of(axis), "Padding size should be less than the corresponding input dimension")
        elif mode == "circular":
            require(widest <= input.size_of(axis), "Padding value causes wrapping around more than once.")
    outward = [amount if _never_negative(amount) else op.known(op.maximum(amount, 0)) for amount in amounts]
    if mode == "circular":  # it wraps what is left, whereas the others mirror or repeat the whole
        return op.Pad(_cropped(input, amounts), outward, mode="wrap")
    return _cropped(op.Pad(input, outward, mode=_MODES[mode]), amounts)


def _define(name: str, mode: str) -> None:
    @library.define(*native(*(f"{name}_pad{n}d" for n in (1, 2, 3))))
    def pad_in_mode(input: Tensor, padding: Sizes) -> Tensor:
        return padded(input, padding, mode)


_define("reflection", "reflect")
_define("replication", "replicate")
