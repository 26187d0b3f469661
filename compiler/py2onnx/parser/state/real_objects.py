"""Between the program's values and real Python objects."""

from __future__ import annotations

import collections
import enum
import itertools
import types
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ops import Tensor
from py2onnx.parser.lists import lists
from py2onnx.parser.registry import DECLINE
from py2onnx.parser.state import arrays, orders
from py2onnx.parser.state.heap import Cell, Marker
from py2onnx.parser.state.values import (
    DTYPES,
    Array,
    Choice,
    Closure,
    Composite,
    Conflict,
    PyValue,
    Range,
    Rows,
    Text,
    make_tuple,
)

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

ATOMS = frozenset(
    {type(None), bool, int, float, complex, str, bytes, range, types.EllipsisType, types.NotImplementedType}
)
_NEVER_LIFTED = ATOMS | {
    *(Tensor, Array, Rows, Choice, Conflict, Text, Closure, Marker),
    *(list, dict, type, types.FunctionType, types.ModuleType),
}
_PLAIN_CONTAINERS = (list, dict, set, collections.deque, collections.OrderedDict)


def lift(vm: Interpreter, value: PyValue, name: str = "") -> PyValue:
    if type(value) in _NEVER_LIFTED:
        return value
    if id(value) not in vm.lifted:
        vm.lifted[id(value)] = (value, _lift(vm, value, name))
    return vm.lifted[id(value)][1]


def _lift(vm: Interpreter, value: PyValue, name: str) -> PyValue:
    for hook in vm.registry.hooks["lift"] if type(value) is not tuple else ():
        if (lifted := hook(vm, value)) is not DECLINE:
            return lifted
    if isinstance(value, tuple):
        items = [lift(vm, item, name) for item in tuple.__iter__(value)]
        same = all(a is b for a, b in zip(items, tuple.__iter__(value), strict=True))
        return value if same else make_tuple(type(value), items)
    if isinstance(value, np.ndarray):
        return _lift_array(vm, value, name)
    return value


def _content(vm: Interpreter, array: np.ndarray, name: str) -> Tensor | Conflict:
    dtype = array.dtype.newbyteorder("=")
    if type(array) not in (np.ndarray, np.memmap):
        return Conflict(f"`{type(array).__name__}` is not supported", "use a plain `numpy.ndarray`")
    if dtype not in DTYPES:
        kind = {"U": "string", "S": "string", "O": "object"}.get(dtype.kind, str(dtype))
        return Conflict(f"{kind} arrays are not supported", "a graph holds booleans, integers and floats")
    return Tensor(vm.stored.get(id(array)) or vm.builder.constant(np.asarray(array, dtype), name))


def _lift_array(vm: Interpreter, array: np.ndarray, name: str) -> Array:
    storage = Cell(vm.heap, "array", name, _content(vm, array, name), old=True)
    owner: Any = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    # Memory that NumPy has borrowed, from a tensor for one, may be anybody's.
    key = id(owner) if owner.base is None else None
    neighbours = vm.memory_owners.setdefault(key, [])
    groups = vm.memory_owners.values() if key is None else (neighbours, vm.memory_owners.get(None, []))
    for other, cell in itertools.chain(*groups):
        if np.may_share_memory(array, other):
            vm.heap.link(storage, cell)
            if vm.heap.get(cell) is not cell.initial:
                subject = f"`{name}`" if name else "this array"
                storage.initial = Conflict(f"{subject} shares memory with an array that the program has written to")
    neighbours.append((array, storage))
    orders.declare(vm, storage, orders.of_real(array), array.ndim)
    return Array(storage, origin=array, readonly=not array.flags.writeable)


def is_known(vm: Interpreter, value: PyValue) -> bool:
    kind = type(value)
    if kind in ATOMS or isinstance(value, (np.generic, np.dtype, type, enum.Enum, frozenset, *vm.constant_types)):
        return True
    value = lift(vm, value)
    if isinstance(value, Tensor):
        return value.const is not None
    if isinstance(value, Array):
        stored = vm.heap.get(value.storage)
        constant_base = value.wrapper is None and isinstance(stored, Tensor) and stored.const is not None
        return constant_base and vm.data(value).const is not None
    if kind is slice:
        return is_known(vm, (value.start, value.stop, value.step))
    if isinstance(value, tuple):
        return all(is_known(vm, item) for item in tuple.__iter__(value))
    if kind in _PLAIN_CONTAINERS:
        content = vm.heap.get(vm.heap.contents_cell(value))
        if isinstance(content, dict):
            return is_known(vm, tuple(content.values()))
        return isinstance(content, tuple) and is_known(vm, content)
    return False


def constant(vm: Interpreter, value: PyValue, why: str) -> PyValue:
    if type(value) in ATOMS:
        return value
    value = vm.settle(lift(vm, value))
    if isinstance(value, (Tensor, Array)):
        data = value if isinstance(value, Tensor) else vm.data(value)
        if isinstance(value, Array):
            if data.const is None:
                return _pinned_array(vm, data, why)
            return orders.laid_out(data.const, orders.of(vm, value))
        number = _pinned(vm, data, why)
        return number if data.weak else data.dtype.type(number)
    if isinstance(value, Range):
        return range(*constant(vm, tuple(value.parts()), why))
    if isinstance(value, Text):
        raise Refusal(f"{why} needs a string that is known at compile time, but this one depends on run-time data")
    if isinstance(value, slice):
        return slice(*constant(vm, (value.start, value.stop, value.step), why))
    if isinstance(value, Rows):
        value = lists.unroll(vm, value, why)
    if isinstance(value, tuple):
        return make_tuple(type(value), [constant(vm, item, why) for item in tuple.__iter__(value)])
    if type(value) in (list, collections.deque):
        items = [constant(vm, item, why) for item in vm.known_items(value, why)]
        return items if type(value) is list else collections.deque(items, value.maxlen)
    if type(value) in _PLAIN_CONTAINERS:
        return type(value)({key: constant(vm, item, why) for key, item in vm.entries(value).items()})
    return value


def _pinned(vm: Interpreter, data: Tensor, why: str) -> PyValue:
    if data.const is None:
        vm.want_known(data, why)
    return op.pin(data, why)


def _pinned_array(vm: Interpreter, data: Tensor, why: str) -> np.ndarray:
    if data.ndim == 0:
        return np.array(_pinned(vm, data, why), data.dtype)
    if data.value.sizes is None:
        raise Refusal(f"{why} needs an array that is known at compile time", "make it a constant or an attribute")
    return np.array([_pinned(vm, data[index], why) for index in range(len(data.value.sizes))], data.dtype)


def call_now(vm: Interpreter, function: PyValue, args: Iterable[PyValue], kwargs: Mapping[str, PyValue]) -> PyValue:
    why = f"`{getattr(function, '__name__', function)}`"
    args = list(args)
    real_args = [constant(vm, arg, why) for arg in args]
    real_kwargs = {name: constant(vm, arg, why) for name, arg in kwargs.items()}
    try:
        with np.errstate(all="ignore"):
            result = function(*real_args, **real_kwargs)
    except (Raised, Refusal, RecursionError, MemoryError):
        raise
    except Exception as error:
        raise Raised(error) from None
    return _Adopter(vm, [*args, *kwargs.values()], [*real_args, *real_kwargs.values()]).adopt(result)


class _Adopter:
    """Takes the result of a real call into the heap. Parts of the arguments that come back keep their identity."""

    def __init__(self, vm: Interpreter, values: list[PyValue], copies: list[Any]) -> None:
        self.vm = vm
        self.originals: dict[int, Any] = {}
        self.arrays: list[tuple[np.ndarray, Array]] = []
        for value, copy in zip(values, copies, strict=True):
            self._pair(value, copy)

    def _pair(self, value: PyValue, copy: Any) -> None:
        if type(copy) in ATOMS:
            return
        value = self.vm.narrow(lift(self.vm, value))
        self.originals[id(copy)] = value
        if isinstance(value, Array):
            self.arrays.append((copy, value))
        elif isinstance(copy, (tuple, list, collections.deque)) and copy is not value:
            for pair in zip(self.vm.known_items(value, "a call"), copy, strict=True):
                self._pair(*pair)
        elif isinstance(copy, dict) and copy is not value:
            for key, item in self.vm.entries(value).items():
                self._pair(item, copy[key])

    def adopt(self, result: Any) -> Any:
        vm = self.vm
        if type(result) in ATOMS or isinstance(result, (Composite, Cell)):
            return result
        if id(result) in self.originals:
            return self.originals[id(result)]
        if isinstance(result, np.ndarray):
            if result.dtype == object:  # a placeholder, which is harmless until it is read
                return Array(vm.heap.new(_content(vm, result, ""), "array"))
            array = vm.new_array(vm.narrow(_content(vm, result, "")))
            array.readonly = not result.flags.writeable
            order = orders.of_real(result)
            for copy, source in self.arrays:
                given = orders.of(vm, source)  # the copy has no gaps, and guesses at an order that is not certain
                if (given is None or not given.dense) and np.may_share_memory(result, copy):
                    order = None
                if result.ndim > 1 and orders.nesting(vm, source) is None:
                    order = None
                if np.may_share_memory(result, copy):
                    arrays.may_be(vm, array.storage, source.storage)
            orders.declare(vm, array.storage, order, result.ndim)
            return array
        if isinstance(result, tuple) and hasattr(type(result), "n_fields"):
            return result  # a struct sequence, which cannot be rebuilt
        if isinstance(result, tuple):
            return make_tuple(type(result), [self.adopt(item) for item in result])
        if type(result) not in _PLAIN_CONTAINERS:
            return result
        cell = vm.heap.adopt(result)[0]
        if isinstance(result, dict):
            vm.heap.set(cell, {key: self.adopt(item) for key, item in result.items()})
        elif not isinstance(result, set):
            vm.heap.set(cell, tuple(self.adopt(item) for item in result))
        return result
