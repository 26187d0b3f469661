"""The forms in which torch's functions take sizes and dimensions."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Annotated, Any, TypeAlias

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.ir import Value
from py2onnx.libraries import conversions
from py2onnx.libraries.convention import Converted, Sizes
from py2onnx.libraries.torch import dtypes
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue

Dims: TypeAlias = int | Sequence[int] | None
_to_tensors = functools.partial(conversions.to_tensors, promote=dtypes.common)
Tensors: TypeAlias = Annotated[list[Tensor] | Value, Converted(_to_tensors)]


def sizes(vm: Interpreter, spread: Sequence[PyValue], *by_keyword: PyValue) -> Sizes:
    """Of `view(2, 3)`, `view((2, 3))` or `view(size=(2, 3))`."""
    given = [*spread, *(value for value in by_keyword if value is not None)]
    if not given:
        raise Raised(TypeError("missing 1 required positional argument: 'size'"))
    return conversions.to_sizes(vm, given[0] if len(given) == 1 else tuple(given))


def axis_of(dim: Any, rank: int) -> int:
    """`dim` counted from the front. A tensor of rank 0 counts as one of rank 1."""
    rank = max(rank, 1)
    if not -rank <= dim < rank:
        message = f"Dimension out of range (expected to be in range of [{-rank}, {rank - 1}], but got {dim})"
        raise Raised(IndexError(message))
    return int(dim % rank)


def axes_of(x: Tensor, dim: Dims) -> list[int]:
    """The axes of a reduction. None and an empty list both mean all."""
    listed = list(dim) if isinstance(dim, Sequence) else [] if dim is None else [dim]
    axes = [axis_of(each, x.ndim) for each in listed]
    if len(set(axes)) < len(axes):
        raise Raised(RuntimeError("a dim appears multiple times in the list of dims"))
    return axes if axes and x.ndim else list(range(x.ndim))


def along(x: Tensor, dim: int) -> tuple[Tensor, int]:
    """`x` with at least one axis, and `dim` as one of them. `like` gives a result the rank of `x` again."""
    return (x if x.ndim else op.Unsqueeze(x, [0])), axis_of(dim, x.ndim)


def like(x: Tensor, result: Tensor) -> Tensor:
    return result if x.ndim or not result.ndim else op.Reshape(result, [])


def require(ok: op.Operand, message: str, kind: type[Exception] = RuntimeError) -> None:
    """torch raises unless `ok`, or all of it, is true."""
    op.check(op.ReduceMin(op.Cast(ok, bool), keepdims=0), kind, message)


def require_equal(first: Sequence[int | Tensor], second: Sequence[int | Tensor], message: str) -> None:
    """torch raises unless two shapes are the same."""
    require(len(first) == len(second), message)
    for a, b in zip(first, second):
        require(op.equal(a, b), message)
