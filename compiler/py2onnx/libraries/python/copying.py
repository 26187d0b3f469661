"""`copy.copy` and `copy.deepcopy`."""

from __future__ import annotations

import collections
import copy
import copyreg
import enum
import random
import types
from typing import Any

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.libraries import randomness
from py2onnx.libraries.python import keys, objects, pure
from py2onnx.libraries.python.library import library
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import (
    CONTAINERS,
    Array,
    BoundMethod,
    Cell,
    Composite,
    Interpreter,
    PyValue,
    Rows,
    Text,
    arrays,
    is_number,
    item_types,
    lists,
)

_SHARED = (type, enum.Enum, Composite, Text, types.FunctionType, types.BuiltinFunctionType, property, slice)
_NATIVE_BASES = (object, list, dict, set, collections.deque, collections.OrderedDict, collections.defaultdict)
_PICKLING = ("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__", "__getnewargs__", "__getnewargs_ex__")


def _is_immutable(vm: Interpreter, value: PyValue) -> bool:
    if isinstance(value, (Array, tuple, *CONTAINERS)):
        return False
    if isinstance(value, (randomness.Generator, random.Random)):
        raise Refusal("a copy of a random generator repeats its numbers, which a graph cannot", "keep the numbers")
    return is_number(value) or isinstance(value, _SHARED) or pure.is_plain(vm, value) or type(value).__name__ == "ufunc"


def _own_method(vm: Interpreter, value: PyValue, name: str) -> PyValue:
    method = parser.lookup(vm, type(value), name)
    return method if isinstance(method, types.FunctionType) or objects.written_by_user(vm, method) else None


def _blank(vm: Interpreter, value: PyValue) -> PyValue:
    """An empty object like `value`, if all of its state is in the heap."""
    kind = type(value)
    base = next(base for base in kind.__mro__ if isinstance(vars(base).get("__new__"), types.BuiltinFunctionType))
    custom = [name for name in _PICKLING if objects.written_by_user(vm, parser.lookup(vm, kind, name))]
    if custom or isinstance(value, Cell) or base not in (*_NATIVE_BASES, types.SimpleNamespace):
        why = f"it defines `{custom[0]}`" if custom else "its state is hidden"
        raise Refusal(f"{parser.describe(vm, value)} cannot be copied: {why}", "build the new object yourself")
    return parser.allocate(vm, kind, value)


def _fill(vm: Interpreter, made: Any, value: PyValue, convert: Any) -> None:
    if isinstance(value, (list, collections.deque)):
        lists.store(vm, made, convert(lists.content(vm, value)))
    elif isinstance(value, (dict, set)):
        keys.store(vm, made, {key: convert(item) for key, item in vm.entries(value).items()})
    if type(value) not in CONTAINERS:
        slots = vars(copyreg)["_slotnames"](type(value)) if hasattr(value, "__slots__") else ()
        state = {name: getattr(value, name) for name in slots if hasattr(value, name)}
        state |= vm.settle(vm.heap.get(vm.heap.attributes_cell(value)))
        vm.write(vm.heap.attributes_cell(made), {name: convert(vm.lift(item)) for name, item in state.items()})


@library.define(copy.copy)
def shallow(vm: Interpreter, x: PyValue) -> PyValue:
    if isinstance(x, Array):
        if x.wrapper and vm.gradient:  # the copy has the memory, but not the history
            return vm.call_method(x, "__copy__")
        arrays.note_view(vm, x.storage)
        return arrays.twin(x, vm.type_of(x)) if x.wrapper else vm.new_array(vm.data(x))
    if isinstance(x, (tuple, Rows)) or _is_immutable(vm, x):
        return x
    if method := _own_method(vm, x, "__copy__"):
        return vm.call(method, x)
    made = _blank(vm, x)
    _fill(vm, made, x, lambda part: part)
    if isinstance(x, (dict, set)):
        keys.store(vm, made, keys.copied(vm, x))
    return made


@library.define(copy.deepcopy)
def deep(vm: Interpreter, x: object, memo: PyValue = None) -> PyValue:
    return _DeepCopy(vm).of(x)


class _DeepCopy:
    def __init__(self, vm: Interpreter) -> None:
        self.vm = vm
        self.copies: dict[int, tuple[Any, Any]] = {}  # with the original, which keeps its id taken
        self.storages: dict[Cell, list[Cell]] = {}

    def of(self, value: Any) -> Any:
        value = self.vm.narrow(self.vm.lift(value))
        if id(value) in self.copies:
            return self.copies[id(value)][1]
        before = dict(self.copies)

        def option(one: Any) -> Any:
            if one is value:
                return self._new(one)
            try:
                return self.of(one)
            finally:
                self.copies = dict(before)  # what one path has made, the others have not

        made = self.vm.split(value, option)
        self.copies[id(value)] = value, made
        return made

    def _new(self, value: Any) -> Any:
        vm = self.vm
        if isinstance(value, Array):
            kind = type(value.origin) if value.wrapper and value.origin is not None else value.wrapper
            array = vm.new_array(op.StopGradient(vm.data(value)) if kind else vm.data(value), kind)
            array.wrapped = value.wrapped
            if value.wrapper:
                self._keep_sharing(value.storage, array.storage)
            return array
        if isinstance(value, Rows):
            return self._rows(value)
        if isinstance(value, (tuple, BoundMethod)):
            return parser.rebuild(value, [self.of(part) for part in parser.parts(value) or ()])
        if _is_immutable(vm, value):
            return value
        if method := _own_method(vm, value, "__deepcopy__"):
            return vm.call(method, value, vm.new_dict({}))
        made = _blank(vm, value)
        self.copies[id(value)] = value, made
        _fill(vm, made, value, self.of)
        return made

    def _keep_sharing(self, original: Cell, made: Cell) -> None:
        """The copies of a framework's tensors may share memory as the originals do."""
        for shared in (original, *original.aliases):
            for earlier in self.storages.get(shared, ()):
                arrays.may_be(self.vm, made, earlier)
        self.storages.setdefault(original, []).append(made)

    def _rows(self, rows: Rows) -> Any:
        """Rows store copies already, so a pool with no aliases is all that is needed."""
        vm = self.vm
        if _holds_objects(vm, rows.form):
            return vm.items(vm.call(map, copy.deepcopy, rows))
        pool = rows.pool and parser.new_pool(vm)
        if pool and rows.pool and rows.pool in rows.pool.aliases:
            vm.heap.link(pool, pool)
        return parser.with_new_numbers(vm, Rows(rows.form, lists.columns(vm, rows), rows.length, pool))


def _holds_objects(vm: Interpreter, form: item_types.Form) -> bool:
    """Whether some item is more than its columns say, or is a link to a gradient."""
    if isinstance(form, item_types.Same):
        return not _is_immutable(vm, form.value)
    if isinstance(form, item_types.Data):
        return vm.gradient and form.wrapper is not None
    parts = [form.item] if isinstance(form, item_types.Nested) else getattr(form, "fields", getattr(form, "forms", ()))
    return any(_holds_objects(vm, part) for part in parts)
