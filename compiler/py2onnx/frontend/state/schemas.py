"""A schema covers all the values that a place holds between calls, and says which tensors store them.

It is to calls what a `forms.Form` is to the items of a list. Since it is not stored in a list itself, it can keep fixed
sizes, and lists of arrays that differ in shape.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.ir import SequenceType, TensorType, Value, dims
from py2onnx.ops import Tensor
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.lists import item_aliases, item_types, lists
from py2onnx.parser.lists.item_types import Number, Same
from py2onnx.parser.state import value_kinds
from py2onnx.parser.state.heap import CONTAINERS, UNBOUND, Cell, Holds
from py2onnx.parser.state.values import (
    Array,
    BoundMethod,
    Choice,
    Composite,
    Conflict,
    Range,
    Rows,
    Text,
    is_number,
    wrapper_kind,
)

_DEEPEST = 12
_MOST_SEPARATE_NUMBERS = 16  # a longer list of numbers is one tensor
_BOOL, _INT = np.dtype(bool), np.dtype(np.int64)


@dataclass(frozen=True)
class Data:
    """An array; a size is None where it may change. If only some are held by `wrapper`, a flag says which."""

    dtype: np.dtype[Any]
    sizes: tuple[int | None, ...]
    wrapper: type | None = None
    mixed: bool = False


@dataclass(frozen=True)
class Parts:
    """A tuple or another immutable value of a fixed number of parts; or a list's items, as the heap holds them."""

    like: Any = field(compare=False)
    fields: tuple[Schema, ...]
    row: item_types.Form | None = field(compare=False)  # of the items, in case their number turns out to vary


@dataclass(frozen=True)
class Column:
    """Any number of items."""

    row: item_types.Form


@dataclass(frozen=True)
class Entries:
    """What a dict or a set holds, or an object's attributes."""

    keys: tuple[Any, ...]
    fields: tuple[Schema, ...]
    are_attributes: bool


@dataclass(frozen=True)
class Object:
    """A container, or an instance that the program made, by the content of each of its cells."""

    like: Any = field(compare=False)
    fields: tuple[Schema, ...]


@dataclass(frozen=True)
class Variants:
    """One of several kinds. An integer says which, and the tensors of the others hold filler."""

    fields: tuple[Schema, ...]


@dataclass(frozen=True)
class Opaque:
    """What no tensors can store. That is harmless unless a later call reads it."""

    why: str = field(compare=False)


Schema: TypeAlias = Same | Number | Data | Parts | Column | Entries | Object | Variants | Opaque
Slots: TypeAlias = dict[str, list[Cell]]  # the cells of a value's mutable parts, by the name of the part


def describe(vm: Interpreter, value: Any, holds: Holds = "value", depth: int = 0) -> Schema:
    """The schema of one value, or of the content of a cell that `holds` such."""
    try:
        value = vm.narrow(vm.lift(value))
        if depth > _DEEPEST:
            return Opaque("it is nested too deeply")
        if isinstance(value, Choice):
            return functools.reduce(merge, (describe(vm, option, holds, depth) for _, option in value.options))
        return _describe(vm, value, holds, functools.partial(describe, vm, depth=depth + 1))
    except Refusal as refusal:
        return Opaque(refusal.cause)


def _describe(vm: Interpreter, value: Any, holds: Holds, inner: Callable[..., Schema]) -> Schema:
    if holds in ("entries", "attributes"):
        return Entries(tuple(value), tuple(map(inner, value.values())), holds == "attributes")
    if holds == "array":
        return _data(value)
    if is_number(value):
        return Number(op.tensor(value).dtype, op.tensor(value).weak)
    if isinstance(value, Array):
        if vm.gradient and value.wrapper and value.origin is not None:  # as an input it would lose its gradient
            return Same(id(value.origin), value.origin)
        return replace(_data(vm.data(value)), wrapper=value.wrapper, mixed=value.wrapped is not None)
    if isinstance(value, Rows):
        lists.columns(vm, value)
        return Column(value.form)
    if isinstance(value := value_kinds.as_composite(value), (tuple, slice, Range, BoundMethod)):
        row, parts = _row(vm, value), value_kinds.parts(value) or ()
        if isinstance(row, Number) and len(parts) > _MOST_SEPARATE_NUMBERS:
            return Column(row)
        return Parts(value, tuple(map(inner, parts)), row)
    if isinstance(value, (Composite, Cell)):
        return Opaque(f"it holds {value_kinds.describe(vm, value)} that the call has made")
    if isinstance(value, CONTAINERS) or vm.heap.birth(value):
        return Object(value, tuple(inner(vm.heap.peek(cell), cell.holds) for cell in vm.heap.cells_of(value)))
    return Same(Text if isinstance(value, Text) else value_kinds.constant_key(value), value)


def _data(data: Tensor) -> Data:
    sizes = map(op.current().resolve, data.dims)
    return Data(data.dtype, tuple(size if isinstance(size, int) else None for size in sizes))


def _row(vm: Interpreter, value: Any) -> item_types.Form | None:
    try:
        return lists.form_of_items(vm, value) if type(value) is tuple else None
    except Refusal:
        return None


def merge(a: Schema, b: Schema) -> Schema:
    """The schema that covers both. It equals `a` if that covers `b`."""
    groups: dict[object, Schema] = {}
    for schema in (a, b):
        for part in schema.fields if isinstance(schema, Variants) else (schema,):
            key = _kind(part)
            groups[key] = _merge_alike(groups[key], part) if key in groups else part
    merged = tuple(groups.values())
    opaque = next((part for part in merged if isinstance(part, Opaque)), None)
    return opaque or (Variants(merged) if len(merged) > 1 else merged[0])


def _kind(schema: Schema) -> object:
    match schema:
        case Data():
            return schema.dtype, len(schema.sizes), wrapper_kind(schema.wrapper)
        case Column():
            return tuple
        case Parts():
            return type(schema.like)
        case Entries():
            return Entries, None if schema.are_attributes else schema.keys
        case Object():
            return value_kinds.object_key(schema.like)
    return schema


def _merge_alike(a: Any, b: Any) -> Schema:
    if isinstance(a, Data):
        sizes = tuple(x if x == y else None for x, y in zip(a.sizes, b.sizes, strict=True))
        return Data(a.dtype, sizes, a.wrapper or b.wrapper, a.mixed or b.mixed or a.wrapper is not b.wrapper)
    if isinstance(a, (Parts, Column)):
        row = None if a.row is None or b.row is None else item_types.merge(a.row, b.row)
        if isinstance(a, Parts) and isinstance(b, Parts) and len(a.fields) == len(b.fields):
            return Parts(a.like, tuple(map(merge, a.fields, b.fields)), row)
        return Opaque("its length changes, and a graph cannot hold a list of its items") if row is None else Column(row)
    if isinstance(a, Entries):
        keys, absent = tuple(dict.fromkeys((*a.keys, *b.keys))), Same(id(UNBOUND), UNBOUND)
        ours, theirs = (dict(zip(x.keys, x.fields, strict=True)) for x in (a, b))
        return replace(a, keys=keys, fields=tuple(merge(ours.get(k, absent), theirs.get(k, absent)) for k in keys))
    if isinstance(a, Object):
        return replace(a, fields=tuple(map(merge, a.fields, b.fields)))
    same: Schema = a
    return same


def has_opaque(schema: Schema) -> bool:
    return isinstance(schema, Opaque) or any(map(has_opaque, getattr(schema, "fields", ())))


def _named(schema: Parts | Entries | Object | Variants, name: str) -> list[tuple[Schema, str]]:
    """The parts of `schema`, each with a name of its own."""
    if isinstance(schema, (Parts, Entries)):
        keys = (
            schema.keys if isinstance(schema, Entries) else getattr(schema.like, "_fields", range(len(schema.fields)))
        )
        return [(part, f"{name}.{key}") for part, key in zip(schema.fields, keys, strict=True)]
    stored = [part for part in schema.fields if not isinstance(part, Same)]
    return [
        (part, f"{name}.as{i}" if stored and part is not stored[0] else name) for i, part in enumerate(schema.fields)
    ]


def ports(schema: Schema, name: str) -> list[tuple[str, TensorType | SequenceType]]:
    """The name and the type of each value that stores `schema`."""
    match schema:
        case Same() | Opaque():
            return []
        case Number():
            return [(name, TensorType(schema.dtype, ()))]
        case Data():
            data = TensorType(schema.dtype, tuple(dims.fresh() if size is None else size for size in schema.sizes))
            return [(name, data), *([(f"{name}.wrapped", TensorType(_BOOL, ()))] if schema.mixed else [])]
        case Column():
            slots = item_types.slots(schema.row)
            return [
                (
                    f"{name}.{index}" if len(slots) > 1 else name,
                    SequenceType(dtype, (None,) * rank) if rank else TensorType(dtype, (dims.fresh(),)),
                )
                for index, (dtype, rank) in enumerate(slots)
            ] or [(f"{name}.length", TensorType(_INT, ()))]
    inner = [port for part in _named(schema, name) for port in ports(*part)]
    return [*inner, (f"{name}.kind", TensorType(_INT, ()))] if isinstance(schema, Variants) else inner


def pack(vm: Interpreter, value: Any, schema: Schema, name: str, slots: Slots, holds: Holds = "value") -> list[Value]:
    """The values of `ports` that store `value`. The cells of its mutable parts are added to `slots`."""
    if isinstance(schema, (Same, Opaque)):
        return []
    value = vm.narrow(vm.lift(value))
    if isinstance(value, Choice):
        (guard, first), *others = value.options
        rest = replace(value, options=tuple(others))
        arms = [functools.partial(pack, vm, option, schema, name, slots, holds) for option in (first, rest)]
        return lists.values_of(op.cond(guard, *arms))
    match schema:
        case Number():
            return [op.tensor(value).value]
        case Data() if holds == "array":
            return [value.value]
        case Data():
            slots.setdefault(name, []).append(value.storage)
            flag = op.tensor(value.wrapper is not None if value.wrapped is None else value.wrapped)
            return [vm.data(value).value, *([flag.value] if schema.mixed else [])]
        case Column():
            rows = lists.to_rows(vm, value, schema.row)
            slots.setdefault(f"{name}[]", []).extend([rows.pool] if rows.pool else [])
            return list(lists.columns(vm, rows)) or [op.tensor(rows.length).value]
        case Variants():
            index = [_kind(part) for part in schema.fields].index(_kind(describe(vm, value, holds)))
            packed: list[Value] = []
            for at, (part, label) in enumerate(_named(schema, name)):
                filler = (_filler(kind) for _, kind in ports(part, label))
                packed += pack(vm, value, part, label, slots, holds) if at == index else filler
            return [*packed, op.tensor(index).value]
    contents: list[tuple[Any, Holds]]
    if isinstance(schema, Object):
        cells = vm.heap.cells_of(value)
        slots.setdefault(name, []).extend(cells)
        contents = [(vm.heap.peek(cell), cell.holds) for cell in cells]
    elif isinstance(schema, Entries):
        contents = [(value.get(key, UNBOUND), "value") for key in schema.keys]
    else:
        contents = [(part, "value") for part in value_kinds.parts(value_kinds.as_composite(value)) or ()]
    parts = zip(contents, _named(schema, name), strict=True)
    return [v for (content, inner), (part, label) in parts for v in pack(vm, content, part, label, slots, inner)]


def _filler(kind: TensorType | SequenceType) -> Value:
    if isinstance(kind, SequenceType):
        return op.SequenceEmpty(kind.dtype, kind.shape)
    return op.tensor(np.zeros([size if isinstance(size, int) else 0 for size in kind.shape], kind.dtype)).value


def unpack(vm: Interpreter, schema: Schema, name: str, take: Callable[[], Value], slots: Slots) -> Any:
    """A new value, from one `take()` for each of its `ports`. The cells of its mutable parts go to `slots`."""
    match schema:
        case Same():
            return schema.value
        case Opaque():
            return Conflict(f"`{name}` is state that a graph cannot carry from call to call: {schema.why}")
        case Number():
            return Tensor(take(), schema.weak)
        case Data():
            array = vm.new_array(Tensor(take()), schema.wrapper)
            array.wrapped = Tensor(take()) if schema.mixed else None
            slots.setdefault(name, []).append(array.storage)
            return array
        case Column():
            return _rows(vm, schema.row, [take() for _ in ports(schema, name)], slots.setdefault(f"{name}[]", []))
    parts = [unpack(vm, part, label, take, slots) for part, label in _named(schema, name)]
    match schema:
        case Parts():
            return value_kinds.rebuild(schema.like, parts)
        case Entries():
            return dict(zip(schema.keys, parts, strict=True))
        case Variants():
            index = Tensor(take())
            guards = [op.equal(index, at) for at in range(len(parts))]
            guards[1:] = guards[1:] if len(parts) > 2 else [op.Not(guards[0])]  # then a test of one settles both
            return Choice(tuple(zip(guards, parts, strict=True)), name=f"`{name}`")
    made = value_kinds.blank(type(schema.like), schema.like)
    for cell, content in zip(vm.heap.adopt(made), parts, strict=True):
        vm.heap.set(cell, content)
        slots.setdefault(name, []).append(cell)
    return made


def _rows(vm: Interpreter, row: item_types.Form, columns: list[Value], cells: list[Cell]) -> Rows:
    pool = item_aliases.new(vm) if item_types.is_mutable(row) else None
    cells += [pool] if pool else []
    if not item_types.slots(row):
        return Rows(row, (), Tensor(columns[0], weak=True), pool)
    is_sequence = isinstance(columns[0].type, SequenceType)
    return Rows(
        row, tuple(columns), op.SequenceLength(columns[0]) if is_sequence else Tensor(columns[0]).size_of(0), pool
    )
