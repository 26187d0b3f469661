"""The parts of complex arrays, and the list of NumPy's functions that take them. Every other is refused by name."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels import complex_pairs as pairs
from py2onnx.kernels.axes import every
from py2onnx.libraries import conversions
from py2onnx.libraries.numpy import casting, memory
from py2onnx.libraries.numpy.library import as_result, library
from py2onnx.ops import Tensor
from py2onnx.parser.interface import DECLINE, Array, Interpreter, PyValue, arrays, is_number, orders

_MEMBERS = vars(np.ndarray)

# Each is a function, a method of arrays, or both. `tests/ops/test_numpy_complex.py` compares every one with NumPy.
TAKE_COMPLEX = """
    array asarray asanyarray ascontiguousarray asfortranarray asarray_chkfinite copy astype complex64 complex128
    zeros zeros_like ones ones_like empty empty_like full full_like eye identity tri linspace fromiter
    real imag real_if_close conj conjugate angle isreal iscomplex isrealobj iscomplexobj result_type item tolist
    round around nan_to_num isclose allclose array_equal array_equiv sinc view
    sum prod any all count_nonzero mean average var std cumsum cumprod cumulative_sum cumulative_prod
    fromfunction indices nansum nanprod nancumsum nancumprod nanmean
    reshape ravel flatten transpose T mT swapaxes matrix_transpose moveaxis rollaxis expand_dims squeeze
    atleast_1d atleast_2d atleast_3d flip flipud fliplr rot90 broadcast_to broadcast_arrays meshgrid
    lib.stride_tricks.sliding_window_view lib.stride_tricks.as_strided strides flags flat isfortran
    where nonzero argwhere flatnonzero take take_along_axis compress extract choose select trim_zeros
    concatenate stack vstack hstack dstack column_stack append block array_split split vsplit hsplit dsplit unstack
    diagonal trace diagflat diag triu tril vander tile repeat resize roll pad delete insert
    fill copyto put place putmask put_along_axis fill_diagonal ndenumerate apply_along_axis
    dot vdot inner outer vecdot matvec vecmat tensordot einsum kron cross
    diff ediff1d gradient trapezoid correlate convolve polyval
    linalg.solve linalg.inv linalg.det linalg.slogdet linalg.matrix_power linalg.multi_dot
    linalg.cholesky linalg.pinv linalg.svd linalg.svdvals linalg.eigvalsh linalg.matrix_rank linalg.cond
    linalg.norm linalg.vector_norm linalg.matrix_norm linalg.matmul linalg.outer linalg.vecdot linalg.tensordot
    linalg.cross linalg.diagonal linalg.trace linalg.matrix_transpose
""".split()


def _named(name: str) -> list[Any]:
    *path, last = name.split(".")
    module = operator.attrgetter(".".join(path))(np) if path else np
    return [space[last] for space in (vars(module), {} if path else _MEMBERS) if last in space]


library.allow_complex(*(target for name in TAKE_COMPLEX for target in _named(name)))
library.allow_complex(np.ndarray.__array__, np.ndarray.__copy__, np.ndarray.__deepcopy__)
library.allow_complex(np.flatiter.__len__, np.flatiter.__getitem__, np.flatiter.__setitem__, np.flatiter.copy)
library.allow_complex(type(np.mgrid).__getitem__, type(np.r_).__getitem__, np.vectorize.__call__)
library.allow_complex(np.ufunc.outer, np.ufunc.reduce, np.ufunc.accumulate, np.ufunc.at)


def on_parts(function: Callable[[pairs.Pair], pairs.Pair]) -> Callable[[Tensor], Tensor]:
    return lambda z: op.Complex(*function(pairs.split(z)))


# The ufuncs whose kernel for real numbers does not serve. Those that order their operands have none.
KERNELS: Mapping[np.ufunc, Callable[..., Tensor]] = {
    np.conjugate: op.conjugate,
    np.exp2: on_parts(lambda z: pairs.exp(z.each(lambda part: part * math.log(2)))),
    np.expm1: on_parts(pairs.expm1),
    np.log1p: on_parts(pairs.log1p),
    np.reciprocal: op.Reciprocal,
}
ORDERING = (np.less, np.less_equal, np.greater, np.greater_equal, np.maximum, np.minimum, np.fmax, np.fmin)


def _part(vm: Interpreter, value: PyValue, read: Callable[[Tensor], Tensor], write: Callable[..., Tensor]) -> PyValue:
    """A view of one part of a complex array."""
    if is_number(value):
        number = op.tensor(value)
        return casting.python_number(read(number)) if number.weak else as_result(vm, read(number))
    array = memory.as_ndarray(vm, value)
    order = orders.of(vm, array)
    return arrays.view(vm, array, read, write, order=order and replace(order, dense=False), retypes=True)


@library.define(_MEMBERS["real"], np.real)
def real(vm: Interpreter, val: PyValue) -> PyValue:
    if not conversions.to_tensor(vm, val).is_complex:
        return val if is_number(val) else memory.as_ndarray(vm, val)
    return _part(vm, val, op.Real, lambda z, new: op.Complex(new, op.Imag(z)))


@library.define(_MEMBERS["imag"], np.imag)
def imag(vm: Interpreter, val: PyValue) -> PyValue:
    if not (data := conversions.to_tensor(vm, val)).is_complex:
        return as_result(vm, op.zeros_like(data))
    return _part(vm, val, op.Imag, lambda z, new: op.Complex(op.Real(z), new))


@library.hook("assign")
def _assign_part(vm: Interpreter, descriptor: PyValue, array: PyValue, value: PyValue, /) -> PyValue:
    if descriptor not in (_MEMBERS["real"], _MEMBERS["imag"]) or not isinstance(array, Array):
        return DECLINE
    if descriptor is _MEMBERS["imag"] and not vm.data(array).is_complex:
        raise Raised(TypeError("array does not have imaginary part to set"))
    part = (real if descriptor is _MEMBERS["real"] else imag)(vm, array)
    memory.store(vm, part, casting.converted(vm, value, vm.data(part).dtype))


@library.define(np.ndarray.conj, np.ndarray.conjugate)
def _conjugate(vm: Interpreter, self: PyValue, /) -> PyValue:
    data = conversions.to_tensor(vm, self)
    return memory.inheriting(vm, as_result(vm, op.conjugate(data)), self) if data.is_complex else self


@library.define(np.angle)
def _angle(z: Tensor, deg: bool = False) -> Tensor:
    angle = pairs.angle(pairs.split(op.as_float(z)))
    return angle * (180 / math.pi) if deg else angle


@library.define(np.real_if_close)
def _real_if_close(vm: Interpreter, a: PyValue, tol: float = 100) -> PyValue:
    array = memory.as_ndarray(vm, a)
    if not (data := vm.data(array)).is_complex:
        return array
    close = every(abs(op.Imag(data)) < (tol * np.finfo(data.dtype).eps if tol > 1 else tol))
    return vm.branch(vm.truth(close), lambda: real(vm, array), lambda: array)


@library.define(np.isreal)
def _isreal(x: Tensor) -> Tensor:
    return op.equal(op.Imag(x), 0)


@library.define(np.iscomplex)
def _iscomplex(x: Tensor) -> Tensor:
    return op.not_equal(op.Imag(x), 0)


@library.define(np.iscomplexobj)
def _iscomplexobj(x: Tensor) -> PyValue:
    return x.is_complex


@library.define(np.isrealobj)
def _isrealobj(x: Tensor) -> PyValue:
    return not x.is_complex


def interleaved(vm: Interpreter, array: Array) -> Array:
    """`array.view` between a complex dtype and that of its parts, which take turns along the last axis."""
    data = vm.data(array)
    fits = orders.contiguity(vm, array, memory.named("C", data.ndim))
    if fits is None or fits is False or not data.ndim:
        raise memory.uncertain("`view` with another dtype")
    vm.check(fits, ValueError, "To change to a dtype of a different size, the last axis must be contiguous")

    def as_reals(z: Tensor) -> Tensor:
        both = op.Concat([op.Real(z)[..., None], op.Imag(z)[..., None]], -1)
        return op.Reshape(both, [*z.shape[:-1], 2 * z.size_of(-1)])

    def as_complex(x: Tensor) -> Tensor:
        op.check(op.equal(x.size_of(-1) % 2, 0), ValueError, "the last axis must have an even length")
        both = op.Reshape(x, [*x.shape[:-1], x.size_of(-1) // 2, 2])
        return op.Complex(both[..., 0], both[..., 1])

    read, back = (as_reals, as_complex) if data.is_complex else (as_complex, as_reals)
    order = memory.named("C", data.ndim)
    return arrays.view(vm, array, read, lambda old, new: op.Reshape(back(new), old.shape), order=order, retypes=True)
