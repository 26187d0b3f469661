"""Going through an array element by element, and applying the program's own functions to its parts."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.kernels import subscripts
from py2onnx.kernels.axes import flat
from py2onnx.libraries.indices import index_items
from py2onnx.libraries.numpy import creation, indexing, memory
from py2onnx.libraries.numpy.defining import only, refuse
from py2onnx.libraries.numpy.library import library
from py2onnx.libraries.numpy.strides import dense_axes
from py2onnx.libraries.numpy.writing import put_flat
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Array, Interpreter, PyValue, orders

Flags = Any  # a sequence of strings


class _Flat(parser.Cursor):
    """`array.flat`: a cursor over a flattened view."""

    python_type = np.flatiter


def _elements(vm: Interpreter, cursor: Any) -> Array:
    state = vm.settle(vm.read(cursor)) if isinstance(cursor, _Flat) else None
    if not isinstance(state, tuple):
        raise Refusal("this `flat` iterator was made earlier, and cannot be indexed", "take `array.flat` again")
    elements: Array = vm.settle(state[0])
    return elements


@library.define(vars(np.ndarray)["flat"], plain=True)
def _flat(vm: Interpreter, self: PyValue) -> PyValue:
    return _Flat.make(vm, memory.reshaped(vm, self, flat), 0, 1)


@library.define(np.flatiter.__len__, plain=True)
def _length(vm: Interpreter, self: PyValue) -> PyValue:
    return vm.data(_elements(vm, self)).size_of(0)


@library.define(np.flatiter.copy, np.flatiter.__array__, plain=True)
def _copy(vm: Interpreter, self: PyValue) -> PyValue:
    return creation.array(vm, _elements(vm, self))


@library.define(np.flatiter.__getitem__, plain=True)
def _get(vm: Interpreter, self: PyValue, index: PyValue) -> PyValue:
    result = indexing.getitem(vm, _elements(vm, self), index)
    return creation.array(vm, result) if isinstance(result, Array) else result


@library.define(np.flatiter.__setitem__, plain=True)
def _set(vm: Interpreter, self: PyValue, index: PyValue, value: PyValue) -> PyValue:
    elements = _elements(vm, self)
    subscript = subscripts.parse(index_items(vm, index), 1)
    put_flat(vm, elements, subscripts.read(op.arange(vm.data(elements).size), subscript), value)


def _coordinates(position: Any, shape: Any) -> Any:
    found: tuple[Any, ...] = ()
    for size in shape[:0:-1]:
        found, position = (position % size, *found), position // size
    return (position, *found) if shape else ()


@library.inline(np.ndindex, on_known="compile")
def _ndindex(*shape: Any) -> Any:
    sizes = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    if any(size < 0 for size in sizes):
        raise ValueError("negative dimensions are not allowed")
    return (_coordinates(position, sizes) for position in range(math.prod(map(int, sizes))))


@library.inline(np.ndenumerate, on_known="compile")
def _ndenumerate(arr: Any) -> Any:
    arr = np.asarray(arr)
    return ((index, arr[index]) for index in np.ndindex(arr.shape))


class _Walk:
    """`np.nditer` over one array, whose `axes` change from the slowest to the fastest."""

    def __init__(self, array: Any, axes: tuple[int, ...]) -> None:
        self.array, self.iterindex, self.itersize, self.shape = array, 0, array.size, array.shape
        self._axes = axes

    def __getitem__(self, operand: int) -> Any:
        return (self.value,)[operand]

    def __setitem__(self, operand: int, value: Any) -> None:
        self[operand][...] = value

    def __iter__(self) -> Any:
        while not self.finished:
            yield self.value
            self.iterindex += 1

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *exception: object) -> None:
        return None

    @property
    def index(self) -> int:
        if list(self._axes) == sorted(self._axes):
            return self.iterindex
        return sum([place * math.prod(self.shape[axis + 1 :]) for axis, place in enumerate(self.multi_index)])

    @property
    def multi_index(self) -> Any:
        if self.finished:
            raise ValueError("Iterator is past the end")
        found = _coordinates(self.iterindex, tuple([self.shape[axis] for axis in self._axes]))
        return tuple([found[self._axes.index(axis)] for axis in range(len(found))])

    @property
    def value(self) -> Any:
        return self.array[(*self.multi_index, ...)]

    @property
    def finished(self) -> bool:
        return bool(self.iterindex >= self.itersize)

    def iternext(self) -> bool:
        self.iterindex += 1
        return not self.finished

    def __getattr__(self, name: str) -> Any:
        refuse(f"`numpy.nditer.{name}` is not supported")


@library.define(np.nditer, on_known="compile")
def _nditer(vm: Interpreter, op: PyValue, flags: Flags = (), op_flags: Flags = None, *, order: str = "K") -> PyValue:
    if not isinstance(op, Array):
        raise Refusal("`numpy.nditer` is supported only over one array", "use `np.ndindex`")
    only(order, "order", "K", "C", "F")
    for flag in flags or ():
        only(flag, "flags", "multi_index", "c_index", "zerosize_ok")
    access = np.ravel(op_flags or "readonly").tolist()
    only(access, "op_flags", ["readonly"], ["readwrite"], ["writeonly"])
    if "zerosize_ok" not in (flags or ()):
        vm.check(vm.data(op).size > 0, ValueError, "Iteration of zero-sized operands is not enabled")
    rank = vm.data(op).ndim
    axes = dense_axes(vm, op, "numpy.nditer") if order == "K" and rank else memory.named(order, rank).axes
    array = memory.view(vm, op, lambda x: x, lambda _, new: new, orders.of(vm, op), access == ["readonly"])
    return vm.call(_Walk, array, axes)


@library.inline(np.apply_along_axis, on_known="compile")
def _apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    lines = np.moveaxis(np.asarray(arr), axis, -1)
    outer, axis = lines.shape[:-1], axis % lines.ndim
    rows = lines.reshape(math.prod(outer), lines.shape[-1])
    results = np.stack([np.asarray(func1d(row, *args, **kwargs)) for row in rows])
    added = results.ndim - 1
    results = results.reshape(outer + results.shape[1:])
    return np.moveaxis(results, tuple(range(len(outer), results.ndim)), tuple(range(axis, axis + added)))


@library.inline(np.fromfunction, on_known="compile")
def _fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    return function(*np.indices(shape, dtype), **kwargs)


@library.inline(np.piecewise, on_known="compile")
def _piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    x = np.asarray(x)
    conditions = [condlist] if np.ndim(condlist) == x.ndim else list(condlist)
    if len(funclist) == len(conditions) + 1:
        conditions.append(~np.any(conditions, axis=0))
    if len(funclist) != len(conditions):
        raise ValueError("piecewise takes as many functions as conditions, or one more")
    result = np.zeros_like(x)
    for condition, piece in zip(conditions, funclist):
        chosen = np.asarray(condition, bool)
        if not callable(piece):
            result[chosen] = piece
        elif chosen.any():
            result[chosen] = piece(x[chosen], *args, **kw)
    return result


def _ordered_like(result: Any, *operands: Any) -> Any:
    """For a definition in plain NumPy: `result`, in the order that a ufunc would give it."""
    return result


@library.define(_ordered_like, plain=True)
def _inheriting(vm: Interpreter, result: Tensor, *operands: object) -> PyValue:
    return memory.inheriting(vm, vm.new_array(result), *operands)


def _map_elements(function: Any, otypes: Any, excluded: Any, args: Any, kwargs: Any) -> Any:
    given = dict(enumerate(args)) | kwargs
    keys = [key for key in given if key not in excluded]
    arrays = np.broadcast_arrays(*[given[key] for key in keys])
    columns = [array.ravel() for array in arrays]

    def apply(elements: Any) -> Any:
        values = given | dict(zip(keys, elements))
        return function(*[values[i] for i in range(len(args))], **{name: values[name] for name in kwargs})

    if otypes is None:  # the first result decides, and only that call gets NumPy's scalars rather than Python's
        first = apply([column[0] for column in columns])
        otypes = [np.asarray(part).dtype for part in (first if isinstance(first, tuple) else (first,))]
    results = [np.empty(arrays[0].size, dtype) for dtype in otypes]
    for position in range(arrays[0].size):
        parts = apply([column[position].item() for column in columns])
        for result, part in zip(results, parts if len(results) > 1 else (parts,)):
            result[position] = part
    shaped = [_ordered_like(result.reshape(arrays[0].shape), *given.values()) for result in results]
    return tuple(shaped) if len(shaped) > 1 else shaped[0]


@library.inline(np.vectorize.__call__, on_known="compile")
def _call_vectorized(self: Any, /, *args: Any, **kwargs: Any) -> Any:
    if self.signature is not None:
        refuse("`numpy.vectorize` is not supported with a `signature`", "write the loop out")
    return _map_elements(self.pyfunc, self.otypes, self.excluded, args, kwargs)


@library.inline(np.vectorize, on_known="compile")
def _vectorize(
    pyfunc: Any = None, otypes: Any = None, doc: Any = None, excluded: Any = None, cache: bool = False
) -> Any:
    if pyfunc is None:
        return lambda function: _vectorize(function, otypes, doc, excluded, cache)
    return lambda *args, **kwargs: _map_elements(pyfunc, otypes, excluded or (), args, kwargs)
