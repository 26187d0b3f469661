"""The graph's outputs, from the value that the program returns.

The result's layout is found first, as one that covers every option of each `Choice`. Then each leaf is computed.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.frontend import common_layout
from py2onnx.frontend.inputs import Inputs
from py2onnx.ir import Node, OptionalType, Region, SequenceType, TensorType, Value, dims
from py2onnx.libraries.conversions import to_tensor
from py2onnx.libraries.fitting import fitted
from py2onnx.libraries.python.tables import TABLE
from py2onnx.ops import Tensor
from py2onnx.parser.flow.branches import is_incidental
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.lists import column_ops, item_types, lists
from py2onnx.parser.state import value_kinds
from py2onnx.parser.state.heap import CONTAINERS, Cell
from py2onnx.parser.state.values import Array, Choice, Range, Rows, Text, is_number
from py2onnx.program.layout import Constant, Given, Group, Layout, Leaf, Maybe, Table, leaves

_RUN_TIME_STRING = "a string that depends on run-time data"
_NO_STRINGS = "which a graph cannot return"
_RETURN_NUMBERS = "return numbers, such as indices into a list of words, and make the strings outside"


class Outputs:
    """Collects the `names` and the `values` of outputs."""

    def __init__(self, inputs: Inputs) -> None:
        self.vm, self._arguments, self._constants = inputs.vm, inputs.mutable, inputs.constants
        self.names: list[str] = []
        self.values: list[Value] = []
        self._taken = {parameter.name for parameter in self.vm.builder.region.parameters}

    def declare_result(self, value: Any) -> Layout:
        return self._with_identities(value, self._declare(value, "output"))

    def declare_content(self, argument: Any, name: str) -> Layout:
        """Outputs for what `argument` holds now. What the caller has put in a list or a dict needs none."""
        content = None if isinstance(argument, Array) else self.vm.read(self.vm.heap.contents_cell(argument))
        if not isinstance(content, (tuple, dict)):
            return self._declare(argument, name)
        entries = content if isinstance(content, dict) else dict(enumerate(content))
        items = tuple(self._item(item, f"{name}.{key}") for key, item in entries.items())
        return Group("dict", items, tuple(content)) if isinstance(content, dict) else Group("list", items)

    def _item(self, value: Any, name: str) -> Layout:
        given = self._given(value) or next((key for key, kept in self._constants.items() if kept is value), None)
        return Given(given) if given else self._with_identities(value, self._declare(value, name))

    def _declare(self, value: Any, name: str) -> Layout:
        value = self._plain(value)
        layout: Layout = self._named(self._layout(value), name, self._taken)
        self.values += self._values(value, layout)
        self.names += [leaf.name for leaf in leaves(layout)]
        return layout

    def _given(self, value: Any) -> str | None:
        """The name of the argument that `value` is."""
        value = self.vm.narrow(value)
        storage = value.storage if isinstance(value, Array) and not value.views else None
        return next((each.name for each in self._arguments if each.value is value or each.cell is storage), None)

    def _with_identities(self, value: Any, layout: Layout) -> Layout:
        """`layout`, with the parts marked that are the caller's own objects."""
        if name := self._given(value):
            return Given(name, layout)
        parts = self.vm.narrow(value)
        if isinstance(parts, (list, dict)):
            parts = self.vm.read(self.vm.heap.contents_cell(parts))
        if isinstance(layout, Group) and isinstance(parts, (tuple, dict)):
            parts = [parts[key] for key in layout.keys] if isinstance(parts, dict) else parts
            return replace(layout, items=tuple(map(self._with_identities, parts, layout.items)))
        return layout

    def _plain(self, value: Any) -> Any:
        """`value` as numbers, arrays, constants, tuples, `_List`s, dicts and choices, with nothing left in the heap."""
        vm = self.vm
        value = vm.narrow(vm.lift(value))
        if isinstance(value, (list, dict, collections.deque)):
            content = vm.read(vm.heap.contents_cell(value))
            return self._unless_empty(self._options(content, lambda option: self._content(option, type(value))))
        if isinstance(value, Choice):
            return self._unless_empty(self._with_empty_arrays(self._options(value, self._plain)))
        if isinstance(value, tuple):
            return value_kinds.rebuild(value, [self._plain(item) for item in lists.content(vm, value)])  # type: ignore[union-attr]
        if isinstance(value, (range, Range)):
            return _List(lists.of_numbers(op.arange(value.start, value.stop, value.step), weak=True))
        if _is_made_object(vm, value):
            return self._record(value)
        return _List(value) if isinstance(value, Rows) else value

    def _with_empty_arrays(self, choice: Choice) -> Any:
        """`return []` for no rows, where other paths return an array, gives an array of shape (0,)."""
        model = next((option for _, option in choice.options if isinstance(option, Array)), None)
        if model is None:
            return choice
        empty = self.vm.new_array(op.tensor(np.zeros(0, self.vm.data(model).dtype)), model.wrapper)
        return self._options(
            choice, lambda option: empty if isinstance(option, _List) and option.items == () else option
        )

    def _unless_empty(self, value: Any) -> Any:
        """Where `[]` or `{}` for no data fits no output of the other paths, the run fails instead of giving it."""
        options = value.options if isinstance(value, Choice) else ()
        empty = [guard for guard, option in options if _is_empty(option)]
        others = tuple((guard, option) for guard, option in options if not _is_empty(option))
        if not empty or not others:
            return value
        try:
            self._common(value)
            return value
        except Refusal:
            problem = f"{value.name or 'the result'} is empty, and so has another structure than the graph's outputs"
            self.vm.builder.warn(f"the graph fails if {problem}")
            self.vm.check(op.Not(functools.reduce(op.Or, empty)), TypeError, problem)
            return others[0][1] if len(others) == 1 else replace(value, options=others)

    def _record(self, value: Any) -> Any:
        """A dataclass's fields; of any other object, the attributes that hold data of the run, if there are any."""
        vm, kind = self.vm, type(value)
        if dataclasses.is_dataclass(kind):
            return _Record(kind, {f.name: self._plain(vm.getattr(value, f.name)) for f in dataclasses.fields(kind)})
        attributes = vm.read(vm.heap.attributes_cell(value))
        plain = {name: self._plain(item) for name, item in attributes.items()}
        return _Record(kind, {name: item for name, item in plain.items() if self._holds_data(item)}) or value

    def _holds_data(self, plain: Any) -> bool:
        if isinstance(plain, Choice):
            return any(self._holds_data(option) for _, option in plain.options)
        if isinstance(plain, _List):
            return isinstance(plain.items, Rows) or any(self._holds_data(self._plain(item)) for item in plain.items)
        if isinstance(plain, (tuple, dict)):
            return any(map(self._holds_data, plain.values() if isinstance(plain, dict) else plain))
        return isinstance(plain, (Array, Tensor))

    def _options(self, value: Any, convert: Callable[[Any], Any]) -> Any:
        if not isinstance(value, Choice):
            return convert(value)
        return replace(value, options=tuple((guard, convert(option)) for guard, option in value.options))

    def _content(self, content: Any, kind: type) -> Any:
        if isinstance(content, dict):
            if TABLE in content:
                raise Refusal("the result holds a dict or set with run-time keys", "return its `sorted(...)` items")
            entries = {key: self._plain(item) for key, item in content.items()}
            return _Record(kind, entries) if kind is not dict and all(type(key) is str for key in entries) else entries
        if not isinstance(content, Rows):
            return _List(tuple(map(self.vm.lift, content)))
        return _List(lists.filled_in(self.vm, content, is_result=True))

    # Layouts. A leaf's shape is that of a tensor, or of a list's items, with None for every size.

    def _layout(self, value: Any, in_record: bool = False) -> Layout:
        if value is None:
            return common_layout.NONE
        if is_number(value):
            number = op.tensor(value)
            return Leaf("", "number" if number.weak else "scalar", number.dtype.name)
        if isinstance(value, Array):
            data = self.vm.data(value)
            return common_layout.array_leaf(value.wrapper, data.dtype, data.ndim)
        if isinstance(value, Choice):
            return self._common(value)
        if isinstance(value, _List):
            if isinstance(value.items, Rows):
                return self._list_layout(value.items.form)
            return Group("list", tuple(self._layout(self._plain(item), in_record) for item in value.items))
        if isinstance(value, _Record):
            fields = tuple(self._layout(item, in_record=True) for item in value.values())
            return Group("record", fields, tuple(value), value.kind.__name__)
        if in_record and _is_made_object(self.vm, value):  # such as a cache that nothing has filled
            return Group("record", (), (), type(value).__name__)
        if isinstance(value, dict):
            return Group("dict", tuple(map(self._layout, value.values())), tuple(value))
        if isinstance(value, tuple):
            return common_layout.tuple_layout(type(value), tuple(map(self._layout, value)))
        if isinstance(value, (str, bytes, np.dtype, enum.Enum)):
            return Constant(value)
        if isinstance(value, Text):
            raise Refusal(f"the result holds {_RUN_TIME_STRING}, {_NO_STRINGS}", _RETURN_NUMBERS)
        what = value_kinds.describe(self.vm, value)
        what = f"{value}, which does not fit in 64 bits" if type(value) is int else what
        raise Refusal(
            f"the result holds {what}, which a graph cannot return",
            "return arrays and numbers, in tuples, lists or dicts",
        )

    def _common(self, choice: Choice) -> Layout:
        layouts = [self._layout(option) for _, option in choice.options]
        if any(isinstance(layout, Leaf) and layout.form == "scalar" for layout in layouts):
            # `best = inf` before a search through integers: the sentinel does not decide the dtype.
            layouts = [self._layout(0 if type(v) is float and abs(v) == np.inf else v) for _, v in choice.options]
        main = [layout for layout, (_, v) in zip(layouts, choice.options, strict=True) if not is_incidental(self.vm, v)]
        try:
            covered = common_layout.cover_all(main or layouts)
            cast = [
                common_layout.as_dtype_of(layout, covered) if main and layout not in main else layout
                for layout in layouts
            ]
            return common_layout.cover_all(cast)
        except common_layout.Mismatch:
            if all(isinstance(option, str | Text) for _, option in choice.options):
                raise Refusal(f"the result holds {_RUN_TIME_STRING}, {_NO_STRINGS}", _RETURN_NUMBERS) from None
            kinds_found = " on some inputs and ".join(
                dict.fromkeys(common_layout.describe(layout) for layout in layouts)
            )
            cause = f"{choice.name or 'the result'} is {kinds_found} on others; a graph's output needs one type"
            raise Refusal(cause, "give it one type on all paths", choice.stack) from None

    def _list_layout(self, form: item_types.Form) -> Layout:
        if isinstance(form, item_types.Nothing):
            return common_layout.EMPTY
        try:
            return common_layout.listed(common_layout.item_layout(form))
        except common_layout.Mismatch:
            if _holds_strings(form):
                raise Refusal(f"the result holds a list of strings, {_NO_STRINGS}", _RETURN_NUMBERS) from None
            cause = "the result holds a list of run-time length whose items have no common type that a graph can return"
            raise Refusal(
                cause, "make every item a number, an array of one dtype and rank, or a tuple of such"
            ) from None

    def _named(self, layout: Layout, name: str, taken: set[str]) -> Any:
        if isinstance(layout, Leaf):
            while name in taken:
                name += "_"
            taken.add(name)
            return replace(layout, name=name, dtype=layout.dtype or "float32")
        if isinstance(layout, Group):
            keys = layout.keys or range(len(layout.items))
            return replace(
                layout,
                items=tuple(
                    self._named(item, f"{name}.{key}", taken) for key, item in zip(keys, layout.items, strict=True)
                ),
            )
        if isinstance(layout, Table):
            return Table(self._named(layout.row, name, taken))
        return (
            Maybe(self._named(common_layout.optional_leaves(layout.inner), name, taken))
            if isinstance(layout, Maybe)
            else layout
        )

    # Values

    def _values(self, value: Any, layout: Layout) -> list[Value]:
        if isinstance(value, Choice):
            return self._chosen(list(value.options), layout)
        if value is None:
            return [op.Optional(type=_type_of(leaf)) for leaf in leaves(layout)]
        assert not isinstance(layout, Given)
        if isinstance(layout, Maybe):
            return self._values(value, layout.inner)
        if isinstance(layout, Constant):
            return []
        if isinstance(layout, Group):
            parts = [value[key] for key in layout.keys] if layout.kind in ("dict", "record") else value
            if isinstance(value, _List):
                parts = [self._plain(item) for item in value.items] if isinstance(value.items, tuple) else []
            return [v for part, inner in zip(parts, layout.items, strict=True) for v in self._values(part, inner)]
        if isinstance(layout, Table) or layout.form in common_layout.LISTS:
            items = value.items if isinstance(value, _List) else value
            results = self._columns(lists.to_rows(self.vm, items), layout.row if isinstance(layout, Table) else layout)
        else:
            results = [self._tensor(value, np.dtype(layout.dtype)).value]
        return [op.Optional(v) if leaf.optional else v for v, leaf in zip(results, leaves(layout), strict=True)]

    def _tensor(self, value: Any, dtype: np.dtype[Any]) -> Tensor:
        return fitted(self.vm.data(value) if isinstance(value, Array) else op.tensor(value), dtype)

    def _chosen(self, options: list[tuple[Tensor, Any]], layout: Layout) -> list[Value]:
        if len(options) == 1:
            return self._values(options[0][1], layout)
        builder = self.vm.builder
        regions, half = [Region(builder.region), Region(builder.region)], len(options) // 2
        for region, part in zip(regions, (options[:half], options[half:]), strict=True):
            with builder.inside(region):
                region.results = self._chosen(part, layout)
        pairs = [(a.type, b.type) for a, b in zip(regions[0].results, regions[1].results, strict=True)]
        inner = [node for region in regions for node in region.nodes]
        any_rank = any(a.rank != b.rank for a, b in pairs) or any(node.attributes.get("any_rank") for node in inner)
        outputs = [
            Value(kind) for kind in (map(_type_of_output, leaves(layout)) if any_rank else map(op.join_types, pairs))
        ]
        condition = functools.reduce(op.Or, [guard for guard, _ in options[:half]])
        attributes = {"any_rank": True} if any_rank else {}
        builder.add(Node("If", [condition.value], outputs, attributes, regions, builder.locate()))
        return outputs

    def _columns(self, rows: Rows, layout: Layout) -> list[Value]:
        """The outputs for a list, where `layout` describes one item by list leaves."""
        vm, form = self.vm, rows.form
        if isinstance(layout, Constant):
            return []
        if isinstance(form, item_types.Nothing):
            return [_empty_list(leaf) for leaf in leaves(layout)]
        if isinstance(layout, Leaf) and _is_stored_as(form, layout):
            return [lists.columns(vm, rows)[0]]
        if isinstance(layout, Group):
            parts = [_field(vm, rows, layout, index) for index in range(len(layout.items))]
            return [
                value for part, inner in zip(parts, layout.items, strict=True) for value in self._columns(part, inner)
            ]
        assert isinstance(layout, Leaf)
        return [_converted(vm, rows, layout)]


@dataclasses.dataclass(frozen=True, eq=False)
class _List:
    items: lists.Items


class _Record(dict[str, Any]):
    def __init__(self, kind: type, fields: dict[str, Any]) -> None:
        super().__init__(fields)
        self.kind = kind


def _is_empty(plain: Any) -> bool:
    content = plain.items if isinstance(plain, _List) else plain
    return isinstance(content, (tuple, dict)) and not content


def _is_made_object(vm: Interpreter, value: Any) -> bool:
    return not isinstance(value, (Cell, *CONTAINERS)) and bool(vm.heap.birth(value))


def _type_of(leaf: Leaf) -> TensorType | SequenceType:
    dtype = np.dtype(leaf.dtype)
    if leaf.form in ("arrays", "lists"):
        return SequenceType(dtype, (None,) * len(leaf.shape))
    return TensorType(dtype, tuple(dims.fresh() for _ in leaf.shape))


def _type_of_output(leaf: Leaf) -> TensorType | SequenceType | OptionalType:
    return OptionalType(_type_of(leaf)) if leaf.optional else _type_of(leaf)


def _empty_list(leaf: Leaf) -> Value:
    if leaf.form == "numbers":
        return op.tensor(np.zeros(0, leaf.dtype)).value
    return op.SequenceEmpty(leaf.dtype, (None,) * len(leaf.shape))


def _is_stored_as(form: item_types.Form, leaf: Leaf) -> bool:
    """Whether the first column of a list of `form` is the output `leaf` already."""
    inner = form.item if isinstance(form, item_types.Nested) and not form.ragged else form
    return isinstance(inner, (item_types.Number, item_types.Data)) and inner.dtype == leaf.dtype


def _mapped(vm: Interpreter, rows: Rows, convert: Callable[[Any], Any]) -> Rows:
    made = vm.new_list()
    vm.each(rows, lambda item: lists.append(vm, made, vm.split(item, convert)))
    return lists.to_rows(vm, lists.content(vm, made))


def _field(vm: Interpreter, rows: Rows, row: Group, index: int) -> Rows:
    if row.kind == "record":
        name = row.keys[index]
        return _mapped(vm, rows, lambda item: (vm.getitem if isinstance(item, dict) else vm.getattr)(item, name))
    if fields := lists.fields(vm, rows):
        return fields[index]
    return _mapped(vm, rows, lambda item: vm.getitem(item, row.keys[index] if row.kind == "dict" else index))


def _converted(vm: Interpreter, rows: Rows, leaf: Leaf) -> Value:
    dtype = np.dtype(leaf.dtype)

    def convert(item: Any) -> Array:
        is_data = is_number(item) or isinstance(item, Array)
        return vm.new_array(fitted(to_tensor(vm, item), dtype) if is_data else to_tensor(vm, item, dtype))

    def stack(item: Any) -> Array:
        like = item_types.Data(dtype, len(leaf.shape) - 1)
        inner = lists.to_rows(vm, lists.content(vm, item))
        inner = lists.to_rows(vm, (), like) if isinstance(inner.form, item_types.Nothing) else inner
        if not isinstance(inner.form, item_types.Data):
            raise Refusal("the result holds lists, in a list of run-time length, whose items are of several kinds")
        if None in inner.columns[0].type.shape:
            vm.builder.warn("the graph fails if the arrays of an inner list of the result differ in shape")
        return vm.new_array(column_ops.stacked(lists.columns(vm, inner)[0], inner.length))

    return _mapped(vm, rows, stack if leaf.form == "lists" and len(leaf.shape) > 1 else convert).columns[0]


def _holds_strings(form: item_types.Form) -> bool:
    match form:
        case item_types.Variants(forms=parts) | item_types.Record(fields=parts):
            return any(map(_holds_strings, parts))
        case item_types.Nested():
            return _holds_strings(form.item)
    return isinstance(form, item_types.Same) and isinstance(form.value, str | Text)
