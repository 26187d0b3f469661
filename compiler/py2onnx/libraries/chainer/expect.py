"""Chainer's type checks. What is certain now is raised now; the rest fails the run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from chainer.utils.type_check import InvalidType

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.ir import Failure, Value
from py2onnx.kernels.ragged import Ragged
from py2onnx.ops import Tensor

UNJOINABLE = Failure(InvalidType, "expected at least one array, and arrays whose shapes match")


def that(ok: bool | Tensor, expectation: str, actual: object = "it is not so") -> None:
    ok = op.tensor(ok)
    if ok.const is None:
        op.check(ok, InvalidType, f"expected {expectation}")
    elif not ok.const:
        raise Raised(InvalidType(expectation, str(actual)))


def floats(*xs: Tensor | None) -> None:
    """Arrays of one floating-point dtype."""
    for x in xs:
        if x is not None and (x.dtype.kind != "f" or x.weak):
            that(False, "an array of floats", "a Python number" if x.weak else x.dtype)
    same_dtype(*xs)


def integers(x: Tensor) -> None:
    that(x.dtype.kind == "i", "an array of signed integers", x.dtype)


def same_dtype(*xs: Tensor | None) -> None:
    dtypes = dict.fromkeys(x.dtype for x in xs if x is not None)
    if len(dtypes) > 1:
        that(False, "arrays of one dtype", " and ".join(map(str, dtypes)))


def rank(x: Tensor, ndim: int) -> None:
    if x.ndim != ndim:
        that(False, f"an array of rank {ndim}", f"rank {x.ndim}")


def size(x: Tensor, axis: int, wanted: int | Tensor) -> None:
    """`x.shape[axis] == wanted`."""
    if x.dims[axis] != (symbolic := op.as_size(wanted)):
        op.force(x.dims[axis], symbolic)
        op.force(symbolic, x.dims[axis])
        that(op.equal(x.size_of(axis), wanted), "arrays whose sizes match", f"{x.dims[axis]} != {symbolic}")


def shape(x: Tensor, wanted: Sequence[int | Tensor]) -> None:
    rank(x, len(wanted))
    for axis, length in enumerate(wanted):
        size(x, axis, length)


def same_shape(first: Tensor, *others: Tensor) -> None:
    for other in others:
        if other.dims != first.dims:
            shape(other, first.shape)


def one_of(name: str, value: Any, *allowed: Any) -> None:
    if value not in allowed:
        raise Raised(ValueError(f"`{name}` must be one of {', '.join(map(repr, allowed))}, not {value!r}"))


def no_keywords(keywords: Mapping[str, Any]) -> None:
    """For the functions whose `**kwargs` only explain what earlier versions of Chainer took."""
    if keywords:
        raise Raised(TypeError(f"got unexpected keyword argument(s) {', '.join(map(repr, keywords))}"))


def batch(xs: list[Tensor] | Value) -> Ragged:
    """Arrays that differ only in length."""
    if isinstance(xs, list):
        that(bool(xs), "at least one array")
        same_dtype(*xs)
    return Ragged.of(xs, UNJOINABLE)
