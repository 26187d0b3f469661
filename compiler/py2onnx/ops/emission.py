"""What every builder shares: emitting or folding one node, and reading operands as symbolic integers."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

import py2onnx.ops as op
from py2onnx.errors import Raised
from py2onnx.ir import Dim, Failure, Size, Symbol, TensorType, Value, dims
from py2onnx.ops.builder import claim_symbols, current
from py2onnx.ops.core import INT64, INT64_MAX, INT64_MIN, Operand, Tensor, constant, tensor

MAX_SIZES = 64  # elements of a tensor that are tracked as symbolic integers
_MAX_COMPLEXITY = 24
_MAX_FOLDED_SIZE = 1 << 16


def make(
    name: str,
    inputs: Sequence[Tensor | None],
    dtype: np.dtype[Any],
    shape: Iterable[Size],
    attributes: Mapping[str, Any] | None = None,
    *,
    fold: Callable[..., Any] | None = None,
    sizes: Sequence[Size] | None = None,
    failure: Failure | None = None,
) -> Tensor:
    """The one output of operator `name`: a constant if `fold` or `sizes` can tell it, and otherwise a new node."""
    shape = tuple(map(simple, shape))
    if fold is not None and (folded := try_fold(fold, inputs, shape)) is not None:
        with np.errstate(all="ignore"):
            return constant(np.asarray(folded).astype(dtype, copy=False))
    if sizes is not None and (dtype != INT64 or len(shape) > 1 or not _worth_tracking(sizes)):
        sizes = None
    if sizes is not None and failure is None and all(isinstance(size, int) for size in sizes):
        return constant(np.array(sizes if shape else sizes[0], INT64))
    [value] = current().emit(name, values(inputs), [TensorType(dtype, shape)], attributes, failure=failure)
    if sizes is not None and value.sizes is None and value.const is None:
        value.sizes = tuple(sizes)
        claim_symbols(value)
    if dtype.kind == "f" and (surrogate := current().surrogates.get(name)):
        with current().with_surrogates({}):
            if (other := surrogate(Tensor(value), *inputs, **(attributes or {}))) is not None:
                return op.GradientFrom(value, other)
    return Tensor(value)


def make_many(
    name: str,
    inputs: Sequence[Tensor | None],
    types: Sequence[tuple[np.dtype[Any], Iterable[Size]]],
    attributes: Mapping[str, Any] | None = None,
    fold: Callable[..., Any] | None = None,
) -> list[Tensor]:
    """Like `make`, for an operator with several outputs."""
    if fold is not None and (folded := try_fold(fold, inputs, ())) is not None:
        return [constant(np.asarray(array, dtype)) for array, (dtype, _) in zip(folded, types, strict=True)]
    outputs = [TensorType(dtype, tuple(map(simple, shape))) for dtype, shape in types]
    return [Tensor(value) for value in current().emit(name, values(inputs), outputs, attributes)]


def try_fold(fold: Callable[..., Any], inputs: Sequence[Tensor | None], shape: Sequence[Size]) -> Any:
    """`fold` of the inputs' constants; None if one is not constant, the result is too large, or NumPy objects."""
    arrays = []
    for x in inputs:
        array = None if x is None else x.const
        if x is not None and array is None:
            return None
        arrays.append(array)
    size = math.prod(size for size in shape if isinstance(size, int))
    if size > _MAX_FOLDED_SIZE and size > 2 * sum(array.size for array in arrays if array is not None):
        return None
    try:
        with np.errstate(all="ignore"):
            return fold(*arrays)
    except (ValueError, IndexError):
        return None


def values(inputs: Iterable[Tensor | None]) -> list[Value | None]:
    result = [None if x is None else x.value for x in inputs]
    while result and result[-1] is None:
        result.pop()
    return result


def optional(x: Operand | None, dtype: np.dtype[Any] | None = None) -> Tensor | None:
    return None if x is None else tensor(x, dtype)


def strong(x: Operand) -> Tensor:
    result = tensor(x)
    return Tensor(result.value) if result.weak else result


def producer(x: Tensor, name: str) -> list[Tensor] | None:
    """The inputs of the node that gives `x`, if it is a `name` that has no failure."""
    node = x.value.node
    if node is None or node.op != name or node.failure is not None:
        return None
    return [Tensor(value) for value in node.inputs if value is not None]


def simple(size: Size) -> Size:
    """`size` as a dimension: a new symbol if it has grown too long to be of use."""
    if not isinstance(size, Dim):
        return int(size)
    return size if dims.complexity(size) <= _MAX_COMPLEXITY else dims.fresh(example=dims.example(size))


def _worth_tracking(sizes: Sequence[Size]) -> bool:
    def fits(size: Size) -> bool:
        if not isinstance(size, Dim):
            return INT64_MIN <= size <= INT64_MAX
        # Large factors mean hashing, which wraps around, so that a polynomial's sign would say nothing.
        return dims.complexity(size) <= _MAX_COMPLEXITY and all(abs(f) < 2**30 for f in size.terms.values())

    return len(sizes) <= MAX_SIZES and all(map(fits, sizes))


def sizes_of(x: Tensor) -> tuple[Size, ...] | None:
    """The elements of `x` as symbolic integers, if they are tracked."""
    sizes = x.value.sizes
    return None if sizes is None else tuple(map(current().resolve, sizes))


def as_size(x: Operand) -> Size:
    """An integer scalar as a symbolic integer. One that has none yet gets a symbol, and keeps it."""
    if isinstance(x, (int, np.integer)):
        return int(x)
    return name_sizes(integer(x))[0]


def name_sizes(x: Tensor) -> tuple[Size, ...]:
    """The elements of an int64 scalar, or vector of known length, with new symbols where they are not tracked."""
    value, builder = x.value, current()
    if value.const is not None:
        return tuple(value.const.ravel().tolist())
    if value.sizes is None and x.ndim:
        return tuple(dims.fresh(nonnegative=False) for _ in range(operator.index(x.dims[0])))  # type: ignore[arg-type]
    if value.sizes is None:
        example = builder.examples.get(value)
        symbol = Symbol("", None if example is None else int(example), nonnegative=False, origin=(value, None))
        value.sizes = (dims.of(symbol),)
    return tuple(map(builder.resolve, value.sizes))


def integer(x: Operand) -> Tensor:
    """`x` as int64, if Python would take it for an integer."""
    result = tensor(x)
    if result.dtype.kind in "fc" and 0 not in result.dims:
        kind = type(result.dtype.type(0).item()).__name__ if result.weak else f"numpy.{result.dtype}"
        raise Raised(TypeError(f"'{kind}' object cannot be interpreted as an integer"))
    return tensor(result, INT64)


def is_nonnegative(size: Size) -> bool:
    return current().is_nonnegative(size)


def larger(a: Size, b: Size) -> Size:
    return a if is_nonnegative(a - b) else b if is_nonnegative(b - a) else dims.maximum(a, b)


def smaller(a: Size, b: Size) -> Size:
    return b if is_nonnegative(a - b) else a if is_nonnegative(b - a) else dims.minimum(a, b)


def product(sizes: Iterable[Size]) -> Size:
    total: Size = 1
    for size in sizes:
        total = total * size
    return total


def differ(a: Size, b: Size) -> bool:
    """Whether two sizes are unequal on every input."""
    difference = a - b
    return isinstance(difference, int) and difference != 0


def common(sizes: Iterable[Size]) -> Size:
    """The most telling of several sizes that must be equal."""
    return min(sizes, key=dims.complexity)


def broadcast_dims(*shapes: Sequence[Size]) -> tuple[Size, ...]:
    shapes = tuple(shape for shape in shapes if shape)
    if all(shape == shapes[0] for shape in shapes[1:]):
        return tuple(shapes[0]) if shapes else ()
    result = []
    for axis in range(-max(map(len, shapes)), 0):
        sizes = [shape[axis] for shape in shapes if len(shape) >= -axis]
        if len({size for size in sizes if isinstance(size, int)} - {1}) > 1:
            listed = " ".join(map(show, shapes))
            raise Raised(ValueError(f"operands could not be broadcast together with shapes {listed}"))
        result.append(dims.broadcast(*sizes))
    return tuple(result)


def show(shape: Sequence[Size]) -> str:
    return f"({','.join(map(str, shape))}{',' if len(shape) == 1 else ''})"


def normalize_axis(axis: Any, rank: int) -> int:
    axis = operator.index(axis)
    if not -rank <= axis < rank:
        raise Raised(np.exceptions.AxisError(axis, rank))
    return int(axis % rank)


def normalize_axes(axes: Any, rank: int) -> list[int]:
    """Constant axes (one, a sequence or a tensor), counted from the front."""
    result = [normalize_axis(axis, rank) for axis in constant_ints(axes)]
    if len(set(result)) < len(result):
        raise Raised(ValueError("duplicate value in 'axis'"))
    return result


def constant_ints(x: Any) -> list[int]:
    if isinstance(x, (Tensor, Value, np.ndarray)):
        x = tensor(x)
        return [int(x)] if x.const is None else [int(item) for item in x.const.ravel()]
    return [operator.index(item) for item in x] if isinstance(x, Iterable) else [operator.index(x)]


def ints(items: Iterable[int]) -> Tensor:
    return constant(np.array(list(items), INT64))
