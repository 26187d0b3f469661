"""Reductions, scans and sorting. Results keep the operand's dtype. `axes=None` means all of them, and `[]` none."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from py2onnx.errors import Raised
from py2onnx.ir import Failure, Size, dims
from py2onnx.ops.core import BOOL, INT64, Operand, Tensor, tensor
from py2onnx.ops.elementwise import Abs, Log, Mul, Sqrt, as_float
from py2onnx.ops.emission import (
    ints,
    is_nonnegative,
    make,
    make_many,
    normalize_axes,
    normalize_axis,
    product,
    sizes_of,
    strong,
)
from py2onnx.ops.shapes import Reshape, shape_operand
from py2onnx.ops.traits import Trait, declare


class Reduction(Protocol):
    def __call__(
        self, x: Operand, axes: Any = None, keepdims: int = 1, failure: Failure | None = None, tested: int = 0
    ) -> Tensor:
        """An empty axis gives the operation's identity (NaN for a mean), unless `failure` says that it is an error.

        `tested=1` promises a maximum or a minimum, or its position, that `x` holds no NaN.
        """


def _reduced(x: Tensor, axes: list[int], keepdims: int) -> list[Size]:
    return [1 if axis in axes else size for axis, size in enumerate(x.dims) if keepdims or axis not in axes]


def _attributes(keepdims: int, tested: int) -> dict[str, int]:
    return {"keepdims": int(keepdims), **({"tested": 1} if tested else {})}


def _reduction(
    name: str,
    fold: Callable[..., Any],
    on_sizes: Any = None,
    on_bools: str | None = None,
    traits: Trait = Trait.SIGNALS,
) -> Reduction:
    @declare(traits)
    def build(
        x: Operand, axes: Any = None, keepdims: int = 1, failure: Failure | None = None, tested: int = 0
    ) -> Tensor:
        x = as_float(x) if name in ("ReduceMean", "ReduceLogSumExp") else strong(x)
        axes = sorted(normalize_axes(range(x.ndim) if axes is None else axes, x.ndim))
        if not axes:
            return x
        if failure is not None and any(x.dims[axis] == 0 for axis in axes):
            raise Raised(failure.kind(failure.message))
        if failure is not None and all(is_nonnegative(x.dims[axis] - 1) for axis in axes):
            failure = None
        elements = sizes_of(x) if on_sizes else None
        return make(
            on_bools if on_bools and x.dtype == BOOL else name,
            [x, ints(axes)],
            x.dtype,
            _reduced(x, axes, keepdims),
            _attributes(keepdims, tested),
            fold=lambda array, _: fold(array, axis=tuple(axes), keepdims=bool(keepdims)),
            sizes=None if elements is None else [on_sizes(elements)],
            failure=failure,
        )

    return build


def _mean(array: np.ndarray, **options: Any) -> Any:
    return array.mean(**options) if array.size else array.sum(**options) * np.nan  # without NumPy's warning


ReduceSum = _reduction("ReduceSum", np.sum, sum, on_bools="ReduceMax")
ReduceProd = _reduction("ReduceProd", np.prod, product, on_bools="ReduceMin")
ReduceMax = _reduction("ReduceMax", np.max, traits=Trait.NONE)
ReduceMin = _reduction("ReduceMin", np.min, traits=Trait.NONE)
ReduceMean = _reduction("ReduceMean", _mean)
ReduceLogSumExp = _reduction("ReduceLogSumExp", np.logaddexp.reduce)


def ReduceL1(x: Operand, axes: Any = None, keepdims: int = 1) -> Tensor:
    return ReduceSum(Abs(x), axes, keepdims)


def ReduceSumSquare(x: Operand, axes: Any = None, keepdims: int = 1) -> Tensor:
    return ReduceSum(Mul(x, x), axes, keepdims)


def ReduceL2(x: Operand, axes: Any = None, keepdims: int = 1) -> Tensor:
    return Sqrt(ReduceSumSquare(x, axes, keepdims))


def ReduceLogSum(x: Operand, axes: Any = None, keepdims: int = 1) -> Tensor:
    return Log(ReduceSum(x, axes, keepdims))


def AllModerate(*operands: Operand) -> Tensor:
    """Whether the operands' squares have a finite sum: then all is finite, and no dot product overflows."""
    unknown = []
    for x in map(as_float, operands):
        if x.const is None:
            unknown.append(x)
            continue
        with np.errstate(all="ignore"):
            if not np.isfinite(np.square(x.const, dtype=np.promote_types(x.dtype, np.float32)).sum()):
                return tensor(False)
    return make("AllModerate", unknown, BOOL, ()) if unknown else tensor(True)


def _position_of_extreme(
    name: str, fold: Callable[..., Any], x: Tensor, axis: int, keepdims: int, tested: int
) -> Tensor:
    axis = normalize_axis(axis, x.ndim)
    if x.dims[axis] == 0:
        raise Raised(ValueError(f"attempt to get {name.lower()} of an empty sequence"))
    shape, attributes = _reduced(x, [axis], keepdims), {"axis": axis, **_attributes(keepdims, tested)}
    return make(name, [x], INT64, shape, attributes, fold=lambda array: fold(array, axis, keepdims=bool(keepdims)))


@declare(Trait.COUNTS)
def ArgMax(x: Operand, axis: int = 0, keepdims: int = 1, tested: int = 0) -> Tensor:
    return _position_of_extreme("ArgMax", np.argmax, strong(x), axis, keepdims, tested)


@declare(Trait.COUNTS)
def ArgMin(x: Operand, axis: int = 0, keepdims: int = 1, tested: int = 0) -> Tensor:
    return _position_of_extreme("ArgMin", np.argmin, strong(x), axis, keepdims, tested)


@declare(Trait.SIGNALS)
def CumSum(x: Operand, axis: Any = 0, exclusive: int = 0, reverse: int = 0) -> Tensor:
    x = strong(x)
    [axis] = normalize_axes(axis, x.ndim)
    fold = None if exclusive or reverse else lambda array, _: np.cumsum(array, axis)
    attributes = {"exclusive": int(exclusive), "reverse": int(reverse)}
    return make("CumSum", [x, tensor(axis)], x.dtype, x.dims, attributes, fold=fold)


def TopK(x: Operand, k: Operand, axis: int = -1, largest: int = 1) -> tuple[Tensor, Tensor]:
    """The first `k` values in sorted order, and their indices. NaN is the largest value, and ties keep their order."""
    x = strong(x)
    axis = normalize_axis(axis, x.ndim)
    operand, [count] = shape_operand(k)
    shape = (*x.dims[:axis], count, *x.dims[axis + 1 :])
    if count == 0:  # ONNX takes no such constant
        nothing = x[(*[slice(None)] * axis, slice(0))]
        return nothing, nothing.astype(INT64)

    def fold(array: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(np.flip(array, axis) if largest else array, axis, kind="stable")
        order = np.take(array.shape[axis] - 1 - np.flip(order, axis) if largest else order, range(kept[0]), axis)
        return np.take_along_axis(array, order, axis), order

    types = [(x.dtype, shape), (INT64, shape)]
    found, indices = make_many("TopK", [x, operand], types, {"axis": axis, "largest": int(largest)}, fold)
    return found, indices


def Unique(x: Operand, axis: int | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`np.unique`: the sorted values, their first indices, the (1-D) inverse, and the counts."""
    x = Reshape(x, [-1]) if axis is None else strong(x)
    axis = normalize_axis(axis or 0, x.ndim)
    count = dims.fresh()
    shape = (*x.dims[:axis], count, *x.dims[axis + 1 :])
    types = [(x.dtype, shape), (INT64, (count,)), (INT64, (x.dims[axis],)), (INT64, (count,))]
    fold = None if x.ndim > 1 else lambda array: np.unique(array, True, True, True)
    found, first, inverse, counts = make_many("Unique", [x], types, {"axis": axis} if x.ndim > 1 else {}, fold)
    return found, first, inverse, counts
