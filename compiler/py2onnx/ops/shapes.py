"""Operators that read shapes, create tensors, or rearrange them whole."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Size, Symbol, TensorType, Value, dims
from py2onnx.ops.builder import current
from py2onnx.ops.checks import check
from py2onnx.ops.core import INT64, Operand, Tensor, checked_dtype, known, promote, tensor
from py2onnx.ops.emission import (
    MAX_SIZES,
    as_size,
    broadcast_dims,
    common,
    differ,
    integer,
    ints,
    is_nonnegative,
    larger,
    make,
    name_sizes,
    normalize_axes,
    normalize_axis,
    producer,
    product,
    show,
    sizes_of,
    strong,
)
from py2onnx.ops.traits import Trait, declare

ShapeLike: TypeAlias = "Sequence[Operand] | Operand"
_MISALIGNED = "all the input array dimensions except for the concatenation axis must match exactly"


@declare(Trait.COUNTS)
def Shape(x: Operand, start: int = 0, end: int | None = None) -> Tensor:
    x = tensor(x)
    start, end, _ = slice(start, end).indices(x.ndim)
    attributes = {key: at for key, at, default in (("start", start, 0), ("end", end, x.ndim)) if at != default}
    sizes = x.dims[start:end]
    return make("Shape", [x], INT64, [len(sizes)], attributes, sizes=sizes)


def size_of(x: Tensor, axis: int) -> int | Tensor:
    """`x.shape[axis]`: an int if it is known, and otherwise a weak Tensor."""
    axis, builder = normalize_axis(axis, x.ndim), current()
    size = x.dims[axis]
    if isinstance(size, int):
        return size
    builder.assume(size)
    symbol = dims.as_atom(size)
    if builder.trust_origins and isinstance(symbol, Symbol) and symbol.origin is not None:
        origin, origin_axis = symbol.origin
        if isinstance(origin.type, TensorType) and builder.region.sees(origin):
            if origin_axis is None:
                return Tensor(origin, weak=True)
            x, axis = Tensor(origin), origin_axis
    return Tensor(make("Gather", [Shape(x), tensor(axis)], INT64, (), {"axis": 0}, sizes=[size]).value, weak=True)


def shape_tensor(sizes: ShapeLike) -> Tensor:
    """A 1-D int64 tensor, from a sequence of ints and scalar Tensors, from one of them, or from a 1-D tensor."""
    if not isinstance(sizes, Sequence):
        whole = integer(sizes)
        if whole.ndim:
            return whole
        sizes = [whole]
    runs: list[Any] = []  # lists of ints, (tensor, start, end) for part of a shape, and single elements
    for item in map(integer, sizes):
        last = runs[-1] if runs else None
        if item.ndim:
            raise Raised(TypeError("only integer scalar arrays can be converted to a scalar index"))
        if item.const is not None:
            runs.append([*(runs.pop() if isinstance(last, list) else []), int(item)])
        elif (place := _dimension_read_by(item)) is None:
            as_size(item)
            runs.append(Unsqueeze(item, [0]))
        elif isinstance(last, tuple) and last[0] is place[0] and last[2] == place[1]:
            runs[-1] = (last[0], last[1], place[1] + 1)
        else:
            runs.append((*place, place[1] + 1))
    parts = [ints(run) if isinstance(run, list) else Shape(*run) if isinstance(run, tuple) else run for run in runs]
    return Concat(parts, 0) if parts else ints([])


def _dimension_read_by(size: Tensor) -> tuple[Value, int] | None:
    gather = producer(size, "Gather")
    if gather and gather[1].const is not None and (shape := producer(gather[0], "Shape")):
        node = gather[0].value.node
        if node is not None and not node.attributes:
            return shape[0].value, int(gather[1]) % shape[0].ndim
    return None


def shape_operand(shape: ShapeLike) -> tuple[Tensor, tuple[Size, ...]]:
    """`shape` as a tensor, and its elements as symbolic integers."""
    operand = shape_tensor(shape)
    if not isinstance(operand.dims[0], int):
        raise Refusal("the length of this shape is known only at run time, and a graph needs one rank")
    return operand, name_sizes(operand)


def _new_dims(shape: ShapeLike) -> tuple[Tensor, tuple[Size, ...]]:
    operand, sizes = shape_operand(shape)
    if any(isinstance(size, int) and size < 0 for size in sizes):
        raise Raised(ValueError("negative dimensions are not allowed"))
    return operand, sizes


@declare(Trait.VIEWS)
def Reshape(x: Operand, shape: ShapeLike) -> Tensor:
    """NumPy's reshape: 0 is a size like any other, and one size may be -1."""
    x = strong(x)
    operand, wanted = shape_operand(shape)
    total, result = product(x.dims), list(wanted)
    mismatch = Raised(ValueError(f"cannot reshape array of size {total} into shape {show(wanted)}"))
    inferred = [axis for axis, size in enumerate(wanted) if isinstance(size, int) and size < 0]
    if len(inferred) > 1:
        raise Raised(ValueError("can only specify one unknown dimension"))
    if not inferred:  # a run-time size may be -1 too
        inferred = [axis for axis, size in enumerate(wanted) if size not in x.dims and not is_nonnegative(size)]
    if len(inferred) == 1:
        others = product(size for axis, size in enumerate(wanted) if axis != inferred[0])
        if others == 0 and isinstance(wanted[inferred[0]], int):
            raise mismatch
        result[inferred[0]] = dims.fresh() if others == 0 else dims.floordiv(total, others)
    elif inferred:
        result = [dims.fresh() if axis in inferred else size for axis, size in enumerate(wanted)]
    if differ(product(result), total):
        raise mismatch
    # Dropping a run-time size would also drop the runtime's test of it.
    if product(result) == total and all(isinstance(wanted[axis], int) for axis in inferred):
        if tuple(result) == x.dims:
            return x
        if sum(not isinstance(size, int) for size in result) <= 1 and 0 not in result:
            operand = ints(size if isinstance(size, int) else -1 for size in result)
    return make("Reshape", [x, operand], x.dtype, result, fold=np.reshape, sizes=sizes_of(x))


@declare(Trait.VIEWS)
def Expand(x: Operand, shape: ShapeLike) -> Tensor:
    """`x` broadcast *with* `shape`: a size of 1 in `shape` keeps that of `x`."""
    x = strong(x)
    operand, wanted = _new_dims(shape)
    result = broadcast_dims(x.dims, wanted)
    if result == x.dims:
        return x

    def fold(array: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return np.broadcast_to(array, np.broadcast_shapes(array.shape, tuple(sizes))).copy()

    return make("Expand", [x, operand], x.dtype, result, fold=fold)


@declare(Trait.COPIES)
def Tile(x: Operand, repeats: ShapeLike) -> Tensor:
    """`repeats` has one entry for each axis."""
    x = strong(x)
    operand, counts = _new_dims(repeats)
    result = tuple(size * count for size, count in zip(x.dims, counts, strict=True))
    return x if result == x.dims else make("Tile", [x, operand], x.dtype, result, fold=np.tile)


@declare(Trait.VIEWS)
def Transpose(x: Operand, perm: Sequence[int] | None = None) -> Tensor:
    x = strong(x)
    order = list(range(x.ndim))[::-1] if perm is None else normalize_axes(perm, x.ndim)
    if len(order) != x.ndim:
        raise Raised(ValueError("axes don't match array"))
    if (source := producer(x, "Transpose")) and (node := x.value.node) is not None:
        x, order = source[0], [node.attributes["perm"][axis] for axis in order]
    if order == sorted(order):
        return x
    shape = [x.dims[axis] for axis in order]
    return make("Transpose", [x], x.dtype, shape, {"perm": order}, fold=lambda array: array.transpose(order))


@declare(Trait.VIEWS | Trait.FINITE_SLOPE)
def Unsqueeze(x: Operand, axes: Any) -> Tensor:
    x = strong(x)
    count = len(axes) if isinstance(axes, Sequence) else int(tensor(axes).size)
    axes = sorted(normalize_axes(axes, x.ndim + count))
    if not axes:
        return x
    shape = list(x.dims)
    for axis in axes:
        shape.insert(axis, 1)
    return make(
        "Unsqueeze", [x, ints(axes)], x.dtype, shape, fold=lambda a, _: np.expand_dims(a, axes), sizes=sizes_of(x)
    )


@declare(Trait.VIEWS | Trait.FINITE_SLOPE)
def Squeeze(x: Operand, axes: Any) -> Tensor:
    x = strong(x)
    axes = sorted(normalize_axes(axes, x.ndim))
    if not axes:
        return x
    if any(differ(x.dims[axis], 1) for axis in axes):
        raise Raised(ValueError("cannot select an axis to squeeze out which has size not equal to one"))
    operand = ints(axes)
    if (source := producer(x, "Unsqueeze")) and np.array_equal(np.asarray(source[1].const), axes):
        return source[0]
    shape = [size for axis, size in enumerate(x.dims) if axis not in axes]
    return make("Squeeze", [x, operand], x.dtype, shape, fold=lambda a, _: a.squeeze(tuple(axes)), sizes=sizes_of(x))


@declare(Trait.TAKES_A_LIST | Trait.JOINS | Trait.FINITE_SLOPE)
def Concat(parts: Sequence[Operand], axis: int = 0, aligned: int = 0) -> Tensor:
    """`aligned` promises that the other sizes agree, which saves a test."""
    if not parts:
        raise Raised(ValueError("need at least one array to concatenate"))
    xs = [strong(x) for x in promote(*parts)]
    if not xs[0].ndim:
        raise Raised(ValueError("zero-dimensional arrays cannot be concatenated"))
    if any(x.ndim != xs[0].ndim for x in xs):
        raise Raised(ValueError("all the input arrays must have same number of dimensions"))
    axis = normalize_axis(axis, xs[0].ndim)
    shape: list[Size] = []
    for index, sizes in enumerate(zip(*(x.dims for x in xs), strict=True)):
        shape.append(sum(sizes) if index == axis else common(sizes))
        if index != axis and any(differ(size, shape[-1]) for size in sizes):
            raise Raised(ValueError(f"{_MISALIGNED}, but the shapes are {' '.join(show(x.dims) for x in xs)}"))
    if current().trust_origins and any(x.dims[axis] == 0 for x in xs):  # the runtime will not see such a part
        for x, other in itertools.product(xs[1:], set(range(len(shape))) - {axis}):
            gap = tensor(x.size_of(other) - xs[0].size_of(other))
            check((gap >= 0) & (gap <= 0), ValueError, _MISALIGNED)
    xs = [x for x in xs if x.dims[axis] != 0] or xs[:1]
    if len(xs) == 1:
        return xs[0]
    tracked = all(x.value.sizes is not None for x in xs)
    elements = [size for x in xs for size in sizes_of(x) or ()] if tracked else None
    if elements is None and xs[0].dtype == INT64 and len(shape) == 1 and any(x.value.sizes for x in xs):
        if isinstance(shape[0], int) and shape[0] <= MAX_SIZES:
            elements = [size for x in xs for size in _elements(x)]
    attributes = {"axis": axis, **({"aligned": 1} if aligned else {})}
    return make("Concat", xs, xs[0].dtype, shape, attributes, fold=lambda *a: np.concat(a, axis), sizes=elements)


def _elements(x: Tensor) -> tuple[Size, ...]:
    source = producer(x, "Unsqueeze")
    return name_sizes(source[0] if source else x)


def ConstantOfShape(shape: ShapeLike, value: Any) -> Tensor:
    """`value` is a NumPy scalar, or an array of one element; it gives the dtype."""
    operand, sizes = _new_dims(shape)
    fill = np.asarray(value).reshape(1)
    dtype = checked_dtype(fill.dtype)
    return make("ConstantOfShape", [operand], dtype, sizes, {"value": fill}, fold=lambda s: np.full(s, fill[0]))


def full(shape: ShapeLike, fill: Operand, dtype: DTypeLike | None = None) -> Tensor:
    fill = strong(tensor(fill, dtype))
    return ConstantOfShape(shape, fill.const) if fill.const is not None and not fill.ndim else Expand(fill, shape)


def zeros_like(x: Operand, dtype: DTypeLike | None = None) -> Tensor:
    x = tensor(x)
    return full(x.shape if current().trust_origins else Shape(x), 0, x.dtype if dtype is None else dtype)


def Range(start: Operand, limit: Operand, delta: Operand = 1) -> Tensor:
    operands = promote(start, limit, delta)
    if operands[2].const is not None and operands[2].const == 0:
        raise Raised(ValueError("the step of a range must not be zero"))
    length: Size = dims.fresh()
    if operands[0].dtype.kind != "f":
        first, last, step = map(as_size, operands)
        if is_nonnegative(step - 1) or is_nonnegative(-step - 1):
            length = larger(-dims.floordiv(first - last, step), 0)
    elif all(x.const is not None for x in operands):
        begin, end, stride = map(float, operands)
        length = max(int(np.ceil((end - begin) / stride)), 0)
    return make("Range", operands, operands[0].dtype, [length], fold=np.arange)


def arange(start: Operand, stop: Operand | None = None, step: Operand = 1) -> Tensor:
    """The int64 tensor of `range(start, stop, step)`."""
    start, stop = (0, start) if stop is None else (start, stop)
    return Range(integer(start), integer(stop), integer(step))


@declare(Trait.MOVES)
def Pad(x: Operand, pads: ShapeLike, constant_value: Operand | None = None, mode: str = "constant") -> Tensor:
    """`pads` lists every axis's leading amount, then every trailing one. Modes: constant, edge, reflect, wrap."""
    x = strong(x)
    operand, amounts = shape_operand(pads)
    before, after = amounts[: x.ndim], amounts[x.ndim :]
    if all(amount == 0 for amount in amounts):
        return x
    shape = [size + a + b for size, a, b in zip(x.dims, before, after, strict=True)]
    fill = None if constant_value is None or mode != "constant" else tensor(known(constant_value), x.dtype)

    def fold(array: np.ndarray, widths: np.ndarray, value: np.ndarray | None) -> Any:
        options: dict[str, Any] = {"mode": mode} if value is None else {"constant_values": value}
        return np.pad(array, widths.reshape(2, -1).T, **options)

    return make("Pad", [x, operand, fill], x.dtype, shape, {"mode": mode}, fold=fold)


@declare(Trait.MOVES)
def Trilu(x: Operand, k: Operand = 0, upper: int = 1) -> Tensor:
    x = strong(x)
    return make("Trilu", [x, integer(k)], x.dtype, x.dims, {"upper": int(upper)}, fold=np.triu if upper else np.tril)


@declare(Trait.RANDOM | Trait.FLAT)
def RandomUniformLike(x: Operand, low: float = 0.0, high: float = 1.0, dtype: DTypeLike | None = None) -> Tensor:
    return _random("RandomUniformLike", tensor(x), dtype, low=float(low), high=float(high))


@declare(Trait.RANDOM | Trait.FLAT)
def RandomNormalLike(x: Operand, mean: float = 0.0, scale: float = 1.0, dtype: DTypeLike | None = None) -> Tensor:
    return _random("RandomNormalLike", tensor(x), dtype, mean=float(mean), scale=float(scale))


def _random(name: str, x: Tensor, dtype: DTypeLike | None, **attributes: float) -> Tensor:
    result = x.dtype if dtype is None else np.dtype(dtype)
    return make(name, [x], result, x.dims, {"dtype": result, **attributes})
