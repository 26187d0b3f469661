"""How the items of a list of run-time length are stored: each item is packed into tensors, one for each column.

A `Form` is the type that all the items share. A column of scalars is a 1-D tensor, and any other column a sequence.
Where the form of a mutable object has a `tag`, its last column has the object's number; see `identities`.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.ir import SequenceType, Value
from py2onnx.ops import Tensor
from py2onnx.parser.flow import branches
from py2onnx.parser.lists import column_ops, identities, item_aliases, lists
from py2onnx.parser.lists.identities import Tag
from py2onnx.parser.state import value_kinds
from py2onnx.parser.state.heap import CONTAINERS, Cell
from py2onnx.parser.state.values import (
    Array,
    Choice,
    Composite,
    PyValue,
    Rows,
    Text,
    is_number,
    make_tuple,
    wrapper_kind,
)

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

Slot: TypeAlias = tuple[np.dtype[Any], int]  # the dtype and rank of one packed tensor
_FLAG: Slot = (np.dtype(bool), 0)
_NUMBER: Slot = (np.dtype(np.int64), 0)
RAGGED = "ragged"  # a remedy: inner lists may hold arrays of several shapes
_LONGEST_RECORD = 8
_DEEPEST = 16


@dataclass(frozen=True)
class Nothing:
    """Of a list that has no items."""


@dataclass(frozen=True)
class Same:
    """A value that needs no storage: None, a string, one of the user's objects."""

    key: object
    value: Any = field(compare=False)


@dataclass(frozen=True)
class Number:
    dtype: np.dtype[Any]
    weak: bool
    stand_in: bool = False  # it is only ever a loop's first state, such as the `0` that arrays are added to
    incidental: bool = False  # see `Interpreter.incidental`


@dataclass(frozen=True)
class Data:
    """An array. If only some are held by `wrapper`, a second column says which."""

    dtype: np.dtype[Any]
    rank: int
    wrapper: type | None = None
    mixed: bool = False
    incidental: bool = False
    tag: Tag | None = None


@dataclass(frozen=True)
class Record:
    """A tuple, or a list, dict or instance that the program made, with a fixed set of fields."""

    kind: type
    keys: tuple[Any, ...]
    fields: tuple[Form, ...]
    is_shape: bool = False
    tag: Tag | None = None
    ragged: bool = False  # for when it becomes `Nested`


@dataclass(frozen=True)
class Nested:
    """A list or tuple of any length, each of whose columns is stacked into a tensor.

    If it is `ragged`, a column of arrays is flattened instead, and their shapes follow after all the columns.
    """

    kind: type
    item: Form
    tag: Tag | None = None
    ragged: bool = False


@dataclass(frozen=True)
class Variants:
    """One of several forms. Each has a column of flags, and its own columns, with filler where its flag is false.

    A Python number and a NumPy scalar of one dtype are stored in the columns of both, which are then the same.
    """

    forms: tuple[Form, ...]


Form: TypeAlias = Nothing | Same | Number | Data | Record | Nested | Variants


def slots(form: Form) -> list[Slot]:
    return [*_content_slots(form), *([_NUMBER] if getattr(form, "tag", None) else [])]


def _content_slots(form: Form) -> list[Slot]:
    match form:
        case Number():
            return [(form.dtype, 0)]
        case Data():
            return [(form.dtype, form.rank), *([_FLAG] if form.mixed else [])]
        case Record():
            return [slot for part in form.fields for slot in slots(part)]
        case Nested(ragged=True) if inner := slots(form.item):
            return [*((dtype, 1) for dtype, _ in inner), *((np.dtype(np.int64), 2) for _, rank in inner if rank)]
        case Nested():
            return [(dtype, rank + 1) for dtype, rank in slots(form.item)] or [(np.dtype(np.int64), 0)]
        case Variants():
            return [slot for part in form.forms for slot in (_FLAG, *slots(part))]
    return []


def is_stand_in(form: Form) -> bool:
    return isinstance(form, Number) and form.stand_in


def is_incidental(form: Form) -> bool:
    return isinstance(form, (Number, Data)) and form.incidental


def is_mutable(form: Form) -> bool:
    match form:
        case Record():
            return not issubclass(form.kind, tuple) or any(map(is_mutable, form.fields))
        case Nested():
            return form.kind is list or is_mutable(form.item)
        case Variants():
            return any(map(is_mutable, form.forms))
    return isinstance(form, Data)


def form_of(vm: Interpreter, value: PyValue, depth: int = 0) -> Form:
    value = vm.narrow(vm.lift(value))
    if depth > _DEEPEST:
        raise Refusal("the items of a list of run-time length are nested too deeply")
    if is_number(value):
        number = op.tensor(value)
        return Number(number.dtype, number.weak, incidental=branches.is_incidental(vm, value))
    if isinstance(value, Array):
        data = vm.data(value)
        tag = identities.tag_of(vm, value.storage)
        mixed, incidental = value.wrapped is not None, data.value in vm.incidental
        return Data(
            data.dtype, data.ndim, value.wrapper, mixed, incidental, identities.part_of(tag) if value.views else tag
        )
    if isinstance(value, Choice):
        parts = [form_of(vm, option, depth) for _, option in value.options]
        early = [op.is_weak(option) or branches.is_incidental(vm, option) for _, option in value.options]
        if value.from_loop and any(isinstance(part, (Number, Data)) and not e for part, e in zip(parts, early)):
            parts = [replace(p, stand_in=True) if e and isinstance(p, Number) else p for p, e in zip(parts, early)]
        return merge(*parts)
    ragged = RAGGED in vm.remedies
    if isinstance(value, Rows):
        return Nested(tuple, value.form, ragged=ragged)
    if type(value) is list and isinstance(content := lists.content(vm, value), Rows):
        return Nested(list, content.form, _tag(vm, value), ragged)
    fields = _fields(vm, value)
    if fields is not None:
        forms = tuple(form_of(vm, part, depth + 1) for part in fields.values())
        if type(value) is list and len(forms) > _LONGEST_RECORD and _is_flat(item := merge(*forms)):
            return Nested(list, item, _tag(vm, value), ragged)
        return Record(type(value), tuple(fields), forms, id(value) in vm.shapes, _tag(vm, value), ragged)
    if isinstance(value, (Composite, Cell, slice)) or vm.heap.birth(value):
        raise Refusal(f"a list of run-time length cannot hold {value_kinds.describe(vm, value)}")
    return Same(Text if isinstance(value, Text) else value_kinds.constant_key(value), value)


def _tag(vm: Interpreter, value: PyValue) -> Tag | None:
    return None if isinstance(value, tuple) else identities.tag_of(vm, vm.heap.cells_of(value)[0])


def retagged(form: Form, change: Callable[[Tag], Tag | None]) -> Form:
    if isinstance(form, Variants):
        return Variants(tuple(retagged(part, change) for part in form.forms))
    if isinstance(form, Record):
        form = replace(form, fields=tuple(retagged(part, change) for part in form.fields))
    elif isinstance(form, Nested):
        form = replace(form, item=retagged(form.item, change))
    return replace(form, tag=change(form.tag)) if isinstance(form, (Data, Record, Nested)) and form.tag else form


def are_stored_alike(a: Form, b: Form) -> bool:
    blank = Tag(frozenset())
    return retagged(a, lambda _: blank) == retagged(b, lambda _: blank)


def _fields(vm: Interpreter, value: PyValue) -> dict[Any, Any] | None:
    if isinstance(value, tuple):
        return dict(enumerate(tuple.__iter__(value)))
    if type(value) is list:
        items = lists.content(vm, value)
        return None if isinstance(items, Rows) else dict(enumerate(items))
    if type(value) is dict:
        return vm.entries(value)
    if isinstance(value, (Cell, *CONTAINERS)) or not vm.heap.birth(value):
        return None
    return dict(vm.read(vm.heap.attributes_cell(value)))


def _is_flat(form: Form) -> bool:
    return all(rank == 0 for _, rank in slots(form)) and not is_mutable(form)


def merge(*forms: Form) -> Form:
    """The form that can hold the items of all `forms`."""
    groups: dict[Hashable, Form] = {}
    for form in forms:
        for part in variants(form):
            key = _variant_key(part)
            groups[key] = _merge_alike(groups[key], part) if key in groups else part
    merged = tuple(groups.values())
    return Variants(merged) if len(merged) > 1 else merged[0] if merged else Nothing()


def variants(form: Form) -> tuple[Form, ...]:
    return form.forms if isinstance(form, Variants) else () if isinstance(form, Nothing) else (form,)


def _items_of(form: Record | Nested) -> tuple[Form, ...]:
    return form.fields if isinstance(form, Record) else (form.item,)


def _variant_key(form: Form) -> Hashable:
    if isinstance(form, (Record, Nested)) and form.kind in (list, tuple):
        return form.kind
    if isinstance(form, Record):
        return form.kind, form.keys
    if isinstance(form, Number):
        return Number(form.dtype, form.weak)
    return (form.dtype, form.rank, wrapper_kind(form.wrapper)) if isinstance(form, Data) else form


def _merge_alike(a: Any, b: Any) -> Form:
    if a == b:
        same: Form = a
        return same
    if isinstance(a, Number):
        return Number(a.dtype, a.weak, a.stand_in and b.stand_in, a.incidental and b.incidental)
    tag = identities.either(a.tag, b.tag)
    if isinstance(a, Data):
        mixed = a.mixed or b.mixed or a.wrapper is not b.wrapper
        return Data(a.dtype, a.rank, a.wrapper or b.wrapper, mixed, a.incidental and b.incidental, tag)
    if isinstance(a, Record) and isinstance(b, Record) and a.keys == b.keys:
        return Record(a.kind, a.keys, tuple(map(merge, a.fields, b.fields)), False, tag, a.ragged or b.ragged)
    return Nested(a.kind, merge(*_items_of(a), *_items_of(b)), tag, a.ragged or b.ragged)


def pack(vm: Interpreter, value: PyValue, form: Form, cells: list[Cell]) -> list[Tensor]:
    """The tensors that store `value`, which fits `form`. The cells of its mutable parts are added to `cells`."""
    value = vm.narrow(vm.lift(value))
    if isinstance(value, Choice):
        *others, (_, last) = value.options
        packed = pack(vm, last, form, cells)
        for guard, option in others:
            packed = [select(guard, *pair) for pair in zip(pack(vm, option, form, cells), packed, strict=True)]
        return packed
    if isinstance(form, (Record, Nested)) and not issubclass(form.kind, tuple):
        cells.extend(vm.heap.cells_of(value))
    packed = _packed_content(vm, value, form, cells)
    if getattr(form, "tag", None):
        packed.append(identities.number(vm, value.storage if isinstance(form, Data) else vm.heap.cells_of(value)[0]))
    return packed


def _packed_content(vm: Interpreter, value: PyValue, form: Form, cells: list[Cell]) -> list[Tensor]:
    match form:
        case Number():
            return [op.tensor(value)]
        case Data():
            cells.append(value.storage)
            flag = op.tensor(value.wrapper is not None if value.wrapped is None else value.wrapped)
            return [vm.data(value), *([flag] if form.mixed else [])]
        case Record():
            parts = zip((_fields(vm, value) or {}).values(), form.fields, strict=True)
            return [tensor for part, inner in parts for tensor in pack(vm, part, inner, cells)]
        case Nested():
            rows = lists.to_rows(vm, lists.content(vm, value), form.item)
            cells.extend([rows.pool] if rows.pool else [])
            return _packed_rows(rows, form.ragged) or [op.tensor(rows.length)]
        case Variants():
            own, packed = form_of(vm, value), []
            for part in form.forms:
                chosen = _variant_key(part) == _variant_key(own)
                is_kept = chosen or _are_twins(part, own)
                packed += [op.tensor(chosen), *(pack(vm, value, part, cells) if is_kept else map(_filler, slots(part)))]
            return packed
    return []


def _are_twins(a: Form, b: Form) -> bool:
    return isinstance(a, Number) and isinstance(b, Number) and a.dtype == b.dtype


def widened(rows: Rows, form: Form) -> tuple[Value, ...] | None:
    """The columns of `rows` in `form`, without a loop, if both have only numbers and things that need no storage."""
    if not isinstance(form, Variants) or not all(isinstance(part, (Number, Same)) for part in form.forms):
        return None
    remaining, stored = iter(rows.columns), {}
    for part in variants(rows.form):
        flags = next(remaining) if isinstance(rows.form, Variants) else op.full([rows.length], True, bool).value
        stored[_variant_key(part)] = part, [flags, *(next(remaining) for _ in slots(part))]
    columns = []
    for part in form.forms:
        blank = [op.full([rows.length], 0, dtype).value for dtype, _ in (_FLAG, *slots(part))]
        twin = next(([blank[0], *own[1:]] for other, own in stored.values() if _are_twins(part, other)), blank)
        columns += stored[key][1] if (key := _variant_key(part)) in stored else twin
    return tuple(columns)


def _packed_rows(rows: Rows, ragged: bool) -> list[Tensor]:
    if not ragged:
        return [_stacked(column, rows.length) for column in rows.columns]
    parts = [
        column_ops.to_ragged(c, rows.length) if isinstance(c.type, SequenceType) else (Tensor(c),) for c in rows.columns
    ]
    return [*(part[0] for part in parts), *(part[1] for part in parts if len(part) > 1)]


def _unpacked_rows(form: Nested, packed: list[Tensor]) -> tuple[tuple[Value, ...], int | Tensor]:
    """The columns and the length of an inner list."""
    inner = slots(form.item)
    if not inner:
        return (), op.known(Tensor(packed[0].value, weak=True))
    if not form.ragged:
        return tuple(map(_unstacked, packed)), packed[0].size_of(0)
    shapes = iter(packed[len(inner) :])
    columns = [
        column_ops.from_ragged(data, next(shapes), rank) if rank else data.value
        for data, (_, rank) in zip(packed, inner)
    ]
    return tuple(columns), packed[len(inner) if inner[0][1] else 0].size_of(0)


def _stacked(column: Value, length: int | Tensor) -> Tensor:
    if None not in column.type.shape:
        return column_ops.stacked(column, length)
    if isinstance(length, int) and length == 0:
        return _filler((column.type.dtype, column.type.rank + 1))
    cause = "a list of run-time length cannot hold lists whose items may differ in shape"
    raise Refusal(cause, "pad and stack the inner lists", remedies=[RAGGED])


def _unstacked(tensor: Tensor) -> Value:
    return op.SplitToSequence(tensor, keepdims=0) if tensor.ndim > 1 else tensor.value


def _filler(slot: Slot) -> Tensor:
    dtype, rank = slot
    return op.tensor(np.zeros((0,) * rank, dtype))


def select(guard: Tensor, a: Tensor, b: Tensor) -> Tensor:
    if a.ndim == 0:
        return op.Where(guard, a, b)
    chosen: Tensor = op.cond(guard, lambda: a, lambda: b)
    return chosen


def unpack(vm: Interpreter, form: Form, tensors: Iterator[Tensor], cells: list[Cell]) -> PyValue:
    """A new value made of the next few `tensors`. The cells of its mutable parts are added to `cells`."""
    made: Any
    match form:
        case Nothing():
            return None
        case Same():
            return form.value
        case Number():
            number = next(tensors).value
            vm.incidental.update([number] if form.incidental else [])
            return op.known(Tensor(number, form.weak))
        case Data():
            array = vm.new_array(data := next(tensors), form.wrapper)
            vm.incidental.update([data.value] if form.incidental else [])
            array.wrapped = next(tensors) if form.mixed else None
            cells.append(array.storage)
            identities.assign(vm, array.storage, next(tensors) if form.tag else None, form.tag)
            return array
        case Variants():
            options = [(next(tensors), unpack(vm, part, tensors, cells)) for part in form.forms]
            for (first, a), (second, b) in itertools.combinations(enumerate(form.forms), 2):
                if _are_twins(a, b):
                    options[second] = options[second][0], unpack(vm, b, iter([op.tensor(options[first][1])]), cells)
            return Choice(tuple(options), vm.stack(), "an item of the list", any(map(is_stand_in, form.forms)))
        case Nested():
            stored, length = _unpacked_rows(form, [next(tensors) for _ in _content_slots(form)])
            rows = Rows(form.item, stored, length, item_aliases.new(vm) if is_mutable(form.item) else None)
            cells.extend([rows.pool] if rows.pool else [])
            if form.kind is tuple:
                return rows
            made = vm.new_list()
            vm.heap.set(vm.heap.contents_cell(made), rows)
        case Record():
            parts = [unpack(vm, part, tensors, cells) for part in form.fields]
            if issubclass(form.kind, tuple):
                return vm.as_shape(parts) if form.is_shape else make_tuple(form.kind, parts)
            made = value_kinds.blank(form.kind)
            [cell] = vm.heap.adopt(made)
            vm.heap.set(cell, tuple(parts) if form.kind is list else dict(zip(form.keys, parts, strict=True)))
    cells.extend(vm.heap.cells_of(made))
    identities.assign(vm, cells[-1], next(tensors) if form.tag else None, form.tag)
    return made
