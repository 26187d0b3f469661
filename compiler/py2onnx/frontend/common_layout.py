"""One layout that covers several: those of a result's options, or of a list's items."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from py2onnx import frameworks
from py2onnx.parser.lists import item_types
from py2onnx.program.layout import Constant, Given, Group, Layout, Leaf, Maybe, Table

NONE = Leaf("", "array", "", optional=True)  # of None, which fits in with any other layout
EMPTY = Group("list", ())
LISTS = ("arrays", "numbers", "lists")


class Mismatch(Exception):
    """The layouts have none in common."""


def tuple_layout(kind: type, items: tuple[Layout, ...]) -> Group:
    fields = getattr(kind, "_fields", None)
    return Group("tuple", items) if fields is None else Group("namedtuple", items, tuple(fields), kind.__name__)


def cover_all(layouts: Sequence[Layout]) -> Layout:
    return functools.reduce(_cover, layouts)


def _cover(a: Layout, b: Layout) -> Layout:
    if a == b:
        return a
    if NONE in (a, b):
        return _or_none(b if a == NONE else a)
    if isinstance(a, Maybe) or isinstance(b, Maybe):
        return _or_none(_cover(*(x.inner if isinstance(x, Maybe) else x for x in (a, b))))
    if isinstance(a, Group) and isinstance(b, Group) and _are_alike(a, b) and len(a.items) == len(b.items):
        if a.keys == b.keys:
            return replace(a, items=tuple(map(_cover, a.items, b.items)))
        if a.kind in ("dict", "record") and set(a.keys) == set(b.keys):
            return replace(
                a,
                items=tuple(
                    _cover(item, b.items[b.keys.index(key)]) for key, item in zip(a.keys, a.items, strict=True)
                ),
            )
    if _is_list(a) and _is_list(b):
        if any(len({len(item.shape) for item in _items(x) if isinstance(item, Leaf)}) > 1 for x in (a, b)):
            raise Mismatch  # a sequence's items have one rank
        optional = any(isinstance(x, Leaf) and x.optional for x in (a, b))
        covered = listed(cover_all([*_items(a), *_items(b)]))
        return _or_none(covered) if optional else covered
    if isinstance(a, Leaf) and isinstance(b, Leaf) and not _is_list(a) and not _is_list(b):
        return _cover_leaves(a, b)
    raise Mismatch


def _are_alike(a: Group, b: Group) -> bool:
    return a.kind == b.kind or {a.kind, b.kind} == {"dict", "record"}


def _cover_leaves(a: Leaf, b: Leaf) -> Leaf:
    """A Python number has no dtype to keep, so it takes that of the other path, if that can hold it."""
    widest = max(
        (a, b), key=lambda leaf: (leaf.form != "number", len(leaf.shape), "bifc".find(np.dtype(leaf.dtype).kind))
    )
    other = b if widest is a else a
    order = ["b", "iu", "f", "c"]
    rank_of = [
        next(i for i, kinds in enumerate(order) if np.dtype(leaf.dtype).kind in kinds) for leaf in (other, widest)
    ]
    if other.dtype != widest.dtype and (other.form != "number" or rank_of[0] > rank_of[1]):
        raise Mismatch
    return replace(widest, optional=a.optional or b.optional)


def as_dtype_of(layout: Layout, other: Layout) -> Layout:
    """`layout` with the dtype of `other`, which the run will check that its values fit in."""
    if not isinstance(layout, Leaf) or not isinstance(other, Leaf) or other.form == "number" or other == NONE:
        return layout
    return replace(layout, dtype=other.dtype)


def _or_none(layout: Layout) -> Layout:
    if isinstance(layout, Leaf):
        return replace(layout, optional=True)
    if isinstance(layout, (Constant, Given)) or not _always_has_a_leaf(layout):
        raise Mismatch
    return layout if isinstance(layout, Maybe) else Maybe(layout)


def _always_has_a_leaf(layout: Layout) -> bool:
    """Otherwise the outputs could not tell the container from None."""
    if isinstance(layout, Group):
        return any(_always_has_a_leaf(item) for item in layout.items if not isinstance(item, Maybe))
    return not layout.optional if isinstance(layout, Leaf) else not isinstance(layout, Constant)


def optional_leaves(layout: Any) -> Any:
    if isinstance(layout, Group):
        return replace(layout, items=tuple(map(optional_leaves, layout.items)))
    if isinstance(layout, Table):
        return Table(optional_leaves(layout.row))
    return replace(layout, optional=True) if isinstance(layout, Leaf) else layout


def _is_list(layout: Layout) -> bool:
    if isinstance(layout, Group):
        return layout.kind in ("list", "tuple")
    return isinstance(layout, Table) or (isinstance(layout, Leaf) and layout.form in LISTS)


def _items(layout: Layout) -> Sequence[Layout]:
    return layout.items if isinstance(layout, Group) else [_unlisted(layout)]


def _unlisted(layout: Any) -> Any:
    """The inverse of `listed`."""
    if isinstance(layout, (Table, Group)):
        row = layout.row if isinstance(layout, Table) else layout
        return replace(row, items=tuple(map(_unlisted, row.items)))
    if isinstance(layout, Constant):
        return layout
    if layout.form == "lists":
        if len(layout.shape) > 1:
            return replace(layout, form="arrays", shape=layout.shape[1:], optional=False)
        return replace(layout, form="numbers", optional=False)
    return Leaf(
        "", layout.item_form, layout.dtype, layout.shape if layout.form == "arrays" else (), framework=layout.framework
    )


def listed(item: Layout) -> Layout:
    """The layout of a list of any length, from that of its items."""
    column = _column(item)
    if not _always_has_a_leaf(column):
        raise Mismatch
    return Table(column) if isinstance(column, Group) else column


def _column(item: Layout) -> Layout:
    if isinstance(item, Group):
        return replace(item, items=tuple(map(_column, item.items)))
    if isinstance(item, Constant):
        return item
    if not isinstance(item, Leaf) or item.optional or item.form == "lists":
        raise Mismatch
    if item.form == "arrays":
        return replace(item, form="lists", shape=(None, *item.shape))
    if item.form == "numbers":
        return replace(item, form="lists")
    form: Any = item.form if item.shape or item.framework or item.form == "number" else "scalar"
    return Leaf(
        "",
        "arrays" if item.shape else "numbers",
        item.dtype,
        item.shape or (None,),
        item_form=form,
        framework=item.framework,
    )


def returned_as(package: str) -> str:
    """`package`, if a program returns that framework's tensors."""
    framework = frameworks.named(package) if package else None
    return package if framework and framework.returns_tensors else ""


def array_leaf(wrapper: type | None, dtype: np.dtype[Any], rank: int) -> Leaf:
    package = returned_as(frameworks.of_type(wrapper).package) if wrapper else ""
    return Leaf("", "variable" if wrapper else "array", dtype.name, (None,) * rank, framework=package)


def item_layout(form: item_types.Form) -> Layout:
    match form:
        case item_types.Number():
            return Leaf("", "number" if form.weak else "scalar", form.dtype.name)
        case item_types.Data():
            return array_leaf(form.wrapper, form.dtype, form.rank)
        case item_types.Same(value=str()):
            return Constant(form.value)
        case item_types.Nested(item=item_types.Nothing()):
            return EMPTY
        case item_types.Nested():
            return listed(item_layout(form.item))
        case item_types.Variants():
            layouts = [item_layout(part) for part in form.forms]
            if len({len(layout.shape) for layout in layouts if isinstance(layout, Leaf)}) > 1:
                raise Mismatch
            usual = [
                layout for layout, part in zip(layouts, form.forms, strict=True) if not item_types.is_incidental(part)
            ]
            covered = cover_all(usual or layouts)
            return cover_all([layout if layout in usual else as_dtype_of(layout, covered) for layout in layouts])
        case item_types.Record(is_shape=True):
            return Leaf("", "numbers", "int64", (None,), item_form="number", tuples=True)
        case item_types.Record() if issubclass(form.kind, (tuple, list, dict)):
            items = tuple(map(item_layout, form.fields))
            if form.kind is dict:
                return Group("dict", items, form.keys)
            return Group("list", items) if form.kind is list else tuple_layout(form.kind, items)
        case item_types.Record():
            return _record_layout(form)
    raise Mismatch


def _record_layout(form: item_types.Record) -> Group:
    """Of an object in a list: as for a single one, a dataclass's fields or else the attributes that hold data."""
    parts = dict(zip(form.keys, form.fields, strict=True))
    if dataclasses.is_dataclass(form.kind):
        keys = tuple(field.name for field in dataclasses.fields(form.kind) if field.name in parts)
    else:
        keys = tuple(key for key, part in parts.items() if item_types.slots(part))
    is_none = {key: isinstance(part, item_types.Same) and part.value is None for key, part in parts.items()}
    items = tuple(Constant(None) if is_none[key] else item_layout(parts[key]) for key in keys)
    return Group("record", items, keys, form.kind.__name__)


def describe(layout: Layout) -> str:
    if isinstance(layout, Constant):
        return repr(layout.value)
    if isinstance(layout, Group):
        return f"a {layout.type_name or layout.kind} ({', '.join(map(describe, layout.items))})"
    if not isinstance(layout, Leaf) or layout == NONE:
        return "None" if layout == NONE else "a list"
    if layout.form == "number":
        return f"a Python {type(np.dtype(layout.dtype).type(0).item()).__name__}"
    return f"a list of {layout.dtype}" if layout.form in LISTS else f"{layout.dtype} of rank {len(layout.shape)}"
