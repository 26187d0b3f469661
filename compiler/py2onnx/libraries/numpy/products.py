"""Products of vectors, matrices and tensors."""

from __future__ import annotations

from collections.abc import Callable
from string import ascii_letters
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels import contraction
from py2onnx.kernels.axes import flat, moved
from py2onnx.libraries import conversions
from py2onnx.libraries.numpy import memory
from py2onnx.libraries.numpy.casting import DTypeSpec, require_cast, strong, to_dtype
from py2onnx.libraries.numpy.defining import only
from py2onnx.libraries.numpy.library import in_any_order, library
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Array, Interpreter, PyValue

TensorAxes = Any  # `tensordot`'s: a number, or two lists


@library.define(np.dot, np.ndarray.dot)
def dot(a: Tensor, b: Tensor, out: None = None) -> Tensor:
    a, b = strong(a), strong(b)
    if not a.ndim or not b.ndim:
        return a * b
    return a @ b if b.ndim <= 2 or a.ndim == 1 else tensordot(a, b, (-1, -2))


@library.define(np.vdot)
def _vdot(a: Tensor, b: Tensor, /) -> Tensor:
    return op.conjugate(flat(a)) @ flat(b)


@library.define(np.inner)
def _inner(a: Tensor, b: Tensor, /) -> Tensor:
    return dot(a, moved(b, -1, -2) if a.ndim and b.ndim > 1 else b)


@library.define(np.outer, np.linalg.outer)
def outer(a: Tensor, b: Tensor, out: None = None) -> Tensor:
    return op.Unsqueeze(flat(a), [1]) * flat(b)


@library.define(np.linalg.matmul)
def _matmul(x1: Tensor, x2: Tensor, /) -> Tensor:
    return x1 @ x2


@library.define(np.vecdot, np.linalg.vecdot)
def _vecdot(x1: Tensor, x2: Tensor, /, out: None = None, *, axis: int = -1) -> Tensor:
    x1, x2 = (moved(x, op.normalize_axis(axis, x.ndim), -1) for x in (x1, x2))
    return (op.conjugate(x1)[..., None, :] @ x2[..., None])[..., 0, 0]


def _matvec(x1: Tensor, x2: Tensor, /, out: None = None) -> Tensor:
    return op.Squeeze(x1 @ x2[..., None], [-1])


def _vecmat(x1: Tensor, x2: Tensor, /, out: None = None) -> Tensor:
    return op.Squeeze(op.conjugate(x1)[..., None, :] @ x2, [-2])


_SINCE_2_2: dict[str, Callable[..., Tensor]] = {"matvec": _matvec, "vecmat": _vecmat}
for name, body in _SINCE_2_2.items():
    if hasattr(np, name):
        library.define(getattr(np, name))(body)


@library.define(np.tensordot, np.linalg.tensordot)
def tensordot(a: Tensor, b: Tensor, axes: TensorAxes = 2) -> Tensor:
    pair = (range(-axes, 0), range(axes)) if isinstance(axes, (int, np.integer)) else axes
    left, right = op.normalize_axes(pair[0], a.ndim), op.normalize_axes(pair[1], b.ndim)
    op.check(len(left) == len(right), ValueError, "shape-mismatch for sum")
    for i, j in zip(left, right) if len(left) > 1 else ():  # the product itself tests a single pair
        op.check(op.equal(a.size_of(i), b.size_of(j)), ValueError, "shape-mismatch for sum")
    return contraction.tensordot(a, b, left, right)


@library.define(np.einsum)
def _einsum(
    vm: Interpreter,
    *operands: PyValue,
    out: None = None,
    optimize: object = False,  # it changes only the order of the work
    dtype: DTypeSpec = None,
    casting: str = "safe",
    order: str = "K",
) -> PyValue:
    only(order, "order", "K", "C")
    if isinstance(operands[0], str):
        equation, values = operands[0], operands[1:]
    else:
        values = operands[0 : len(operands) // 2 * 2 : 2]
        equation = ",".join(_letters(vm, labels) for labels in operands[1::2])
        equation += f"->{_letters(vm, operands[-1])}" if len(operands) % 2 else ""
    xs = [strong(conversions.to_tensor(vm, value)) for value in values]
    common = to_dtype(dtype, op.result_type(*xs))
    for x in xs:
        require_cast(x.dtype, common, casting)
    result = op.Einsum([op.Cast(x, common) for x in xs], equation)
    if not result.ndim:
        return result
    memory.note_other_order(vm)
    inputs, _, output = equation.replace(" ", "").partition("->")
    if len(xs) == 1 and isinstance(values[0], Array) and (not output or set(inputs) == set(output)):
        return memory.view_or_copy(vm, values[0], result)  # nothing is summed
    return vm.new_array(result)


def _letters(vm: Interpreter, labels: Any) -> str:
    alphabet = sorted(ascii_letters)
    return "".join("..." if label is ... else alphabet[label] for label in vm.constant(labels, "the subscripts"))


@library.define(np.kron)
def _kron(a: Tensor, b: Tensor) -> Tensor:
    rank = max(a.ndim, b.ndim)
    a, b = (op.Unsqueeze(x, range(rank - x.ndim)) for x in (a, b))
    blocks = op.Unsqueeze(a, range(1, 2 * rank, 2)) * op.Unsqueeze(b, range(0, 2 * rank, 2))
    return op.Reshape(blocks, [m * n for m, n in zip(a.shape, b.shape)])


@library.define(np.cross, np.linalg.cross, wrap=in_any_order)
def _cross(
    vm: Interpreter, a: Tensor, b: Tensor, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = moved(a, op.normalize_axis(axisa, a.ndim), -1), moved(b, op.normalize_axis(axisb, b.ndim), -1)
    lengths = [vm.constant(x.size_of(-1), "the length of the vectors of a cross product") for x in (a, b)]
    if not set(lengths) <= {2, 3}:
        raise Raised(ValueError("incompatible dimensions for cross product (dimension must be 2 or 3)"))
    if lengths == [2, 2]:
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    a, b = (op.Pad(x, [0] * (2 * x.ndim - 1) + [3 - n], 0) for x, n in zip((a, b), lengths))
    after, before = np.array([1, 2, 0]), np.array([2, 0, 1])
    result = op.Gather(a, after, -1) * op.Gather(b, before, -1) - op.Gather(a, before, -1) * op.Gather(b, after, -1)
    return moved(result, -1, op.normalize_axis(axisc, result.ndim))


@library.define(np.linalg.multi_dot)
def _multi_dot(vm: Interpreter, arrays: PyValue, *, out: None = None) -> Tensor:
    result, *rest = (conversions.to_tensor(vm, x) for x in vm.known_items(arrays, "`multi_dot`"))
    if not rest:
        raise Raised(ValueError("Expecting at least two arrays."))
    for x in rest:
        result = dot(result, x)
    return result
