"""The keys of dicts and sets. They stay known for as long as they can; after that, see `tables`."""

from __future__ import annotations

import dataclasses
import types
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.libraries.python import searching
from py2onnx.libraries.python.common import really
from py2onnx.libraries.python.tables import TABLE, Table
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import (
    UNBOUND,
    Array,
    Choice,
    Closure,
    Composite,
    Interpreter,
    PyValue,
    Rows,
    Text,
    lists,
    make_tuple,
)


def content(vm: Interpreter, owner: PyValue) -> dict[Any, Any]:
    """Like `vm.entries`, but not a copy, and with values that are still to be lifted."""
    if isinstance(owner, types.MappingProxyType):
        return dict(owner)
    if isinstance(owner, frozenset):
        return dict.fromkeys(owner)
    cell = vm.heap.contents_cell(owner)
    entries: dict[Any, Any] = vm.settle(vm.heap.get(cell))
    if TABLE in entries:
        cause = f"the keys of this {type(owner).__name__} depend on run-time data, but must be known here"
        raise Refusal(cause, "use a list, or an array indexed by the key")
    if cell.holds != "attributes":
        return entries
    present = {name: parser.narrow(vm, value) for name, value in entries.items()}
    for value in present.values():
        if isinstance(value, Choice) and any(option is UNBOUND for _, option in value.options):
            vm.settle(value)
    return {name: value for name, value in present.items() if value is not UNBOUND}


def table_of(vm: Interpreter, owner: PyValue) -> PyValue:
    """The `Table` of a dict or set whose keys are known only at run time, and None for anything else."""
    if not isinstance(owner, (dict, set)):
        return None
    return vm.settle(vm.settle(vm.heap.get(vm.heap.contents_cell(owner))).get(TABLE))


def table_to_change(vm: Interpreter, owner: PyValue, key: Any) -> PyValue:
    """Likewise, before `key` is added or removed: if it is known only at run time, then so are the keys from now on."""
    if table_of(vm, owner) is None and is_run_time(key):
        for part in key if isinstance(key, tuple) else (key,):
            if isinstance(part, Tensor):
                vm.want_known(part, "a key of a dict or set")
        entries = vm.entries(owner)
        make_table(vm, owner, tuple(entries), tuple(entries.values()))
    return table_of(vm, owner)


def make_table(vm: Interpreter, owner: PyValue, keys: lists.Items, values: lists.Items) -> None:
    if vm.heap.contents_cell(owner).holds == "attributes":
        raise Refusal("the name of an attribute must be known at compile time")
    store(vm, owner, {TABLE: vm.call(Table, vm.new_list(keys), vm.new_list(values))})


def in_any_order(vm: Interpreter, iterable: PyValue) -> PyValue:
    """For a consumer that does not mind the order, which is unknown for a set of run-time members."""
    table = table_of(vm, iterable) if isinstance(iterable, set) else None
    return iterable if table is None else vm.getattr(table, "keys")


def copied(vm: Interpreter, owner: PyValue) -> dict[Any, Any]:
    """The content for a copy of `owner`."""
    table = table_of(vm, owner)
    return dict(content(vm, owner)) if table is None else {TABLE: vm.call_method(table, "copy")}


def store(vm: Interpreter, owner: PyValue, entries: dict[Any, Any]) -> None:
    vm.write(vm.heap.contents_cell(owner), entries)


def normalise(vm: Interpreter, key: Any) -> PyValue:
    """`key` with all that is known of it as real objects, which hash and compare as the program's do."""
    key = vm.settle(vm.lift(key))
    if key is TABLE:
        raise Refusal("`**` needs a dict whose keys are known at compile time", "use `copy`, `update` or `|`")
    if isinstance(key, Text) or (isinstance(key, Tensor) and key.const is not None):
        return vm.constant(key, "a key of a dict or set")
    if isinstance(key, (Tensor, Rows)):
        return key
    method = parser.lookup(vm, kind := vm.type_of(key), "__hash__")
    if method is None:
        raise Raised(TypeError(f"unhashable type: '{kind.__name__}'"))
    if isinstance(key, tuple):
        return make_tuple(type(key), [normalise(vm, part) for part in tuple.__iter__(key)])
    if isinstance(key, Array) and key.origin is not None:
        return key  # a framework's tensor is hashed by its identity, and one of the user's has one stand-in
    by_state = vm.heap.birth(key) and method is not object.__hash__
    if by_state and _is_frozen_record(kind):
        return _real_record(vm, key)
    if by_state or (isinstance(key, (Array, Composite)) and not isinstance(key, Closure)):
        cause = f"a `{kind.__name__}` that the program made cannot be a key of a dict or set"
        raise Refusal(cause, "use a string, a number or a tuple of them")
    really(hash, key)
    return key


def _is_frozen_record(kind: Any) -> bool:
    """Whether `kind` is a dataclass that is hashed and compared by its fields alone."""
    if "__dataclass_params__" not in vars(kind) or not vars(kind)["__dataclass_params__"].frozen:
        return False
    codes = [getattr(vars(kind).get(name), "__code__", None) for name in ("__hash__", "__eq__")]
    return all(code is not None and code.co_filename == "<string>" for code in codes)


def _real_record(vm: Interpreter, key: Any) -> PyValue:
    record = parser.blank(type(key))
    for field in dataclasses.fields(key):
        part = normalise(vm, vm.getattr(key, field.name))
        if is_run_time(part):
            raise Refusal(f"a `{type(key).__name__}` of run-time numbers cannot be a key", "use a tuple of the numbers")
        object.__setattr__(record, field.name, part)
    return record


def is_run_time(key: Any) -> bool:
    return any(map(is_run_time, key)) if isinstance(key, tuple) else isinstance(key, (Tensor, Rows))


def locate(vm: Interpreter, entries: dict[Any, Any], key: Any) -> tuple[bool | Tensor, lists.Index]:
    """Whether a run-time `key` is among the keys of `entries`, and at which position."""
    candidates = tuple(entries)
    if isinstance(key, Tensor) and all(isinstance(k, (int, np.integer)) and abs(int(k)) < 2**63 for k in candidates):
        place = searching.find(vm, lists.of_numbers(op.tensor(np.array(candidates, np.int64)), weak=True), key)
    else:
        place = len(candidates)
        for index, candidate in reversed(list(enumerate(candidates))):
            place = op.known(op.where(vm.truth(vm.binary("eq", candidate, key)), index, place))
    return vm.truth(op.less(place, len(candidates))), place


def size(vm: Interpreter, owner: PyValue) -> PyValue:
    table = table_of(vm, owner)
    return vm.call(len, vm.getattr(table, "keys")) if table else len(content(vm, owner))


def contains(vm: Interpreter, owner: PyValue, key: Any) -> bool | Tensor:
    key = normalise(vm, key)
    if table := table_of(vm, owner):
        return parser.contains(vm, vm.getattr(table, "keys"), key)
    return locate(vm, content(vm, owner), key)[0] if is_run_time(key) else key in content(vm, owner)
