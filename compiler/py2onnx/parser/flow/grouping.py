"""Which of the values that meet in a join are of one kind, and so can be joined part by part."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.ops import Tensor
from py2onnx.parser.lists import item_types, lists
from py2onnx.parser.state import value_kinds
from py2onnx.parser.state.heap import CONTAINERS, Cell, Holds
from py2onnx.parser.state.values import Array, Composite, PyValue, Rows, Text, is_number, wrapper_kind

if TYPE_CHECKING:
    from py2onnx.parser.flow.join import Join

_MOST_OPTIONS = 256
_MOST_STRINGS_IN_A_LOOP = 12
_MOST_RANKS_IN_A_LOOP = 3

Option = tuple[bool | Tensor, Any]


def group(join: Join, sides: list[list[Option]], holds: Holds) -> dict[object, list[Option | None]]:
    """For each kind among the options of `sides`, the option of that kind that each side has, if any."""
    sides = _with_common_rows(join, sides, holds)
    values = [value for side in sides for _, value in side]
    if join.loop and (
        len({v for v in values if type(v) is str}) > _MOST_STRINGS_IN_A_LOOP or Text in map(type, values)
    ):
        sides = [
            [(True, Text())] if side and all(isinstance(v, (str, Text)) for _, v in side) else side for side in sides
        ]
    remade = {_object_key(value) for value in values if join.vm.heap.birth(value) >= join.since}
    groups: dict[object, list[Option | None]] = {}
    for index, side in enumerate(sides):
        seen: Counter[object] = Counter()
        for option in side:
            with join.on(index):
                key = _kind(join, option[1], holds, remade)
            if seen[key] and join.loop and (earlier := groups[key, 1][index]):
                if (either := join.either(index, earlier, option)) is not None:
                    groups[key, 1][index] = either
                    continue
            seen[key] += 1
            groups.setdefault((key, seen[key]), [None] * len(sides))[index] = option
    _limit(join, list(groups))
    return groups


def twins(groups: Mapping[object, Sequence[Option | None]]) -> dict[object, object]:
    """For a Python number and a NumPy scalar of one dtype, the key of each with that of the other."""
    found: dict[object, list[object]] = defaultdict(list)
    for key, members in groups.items():
        value = next(member[1] for member in members if member)
        if is_number(value) and not op.tensor(value).ndim:
            found[op.tensor(value).dtype].append(key)
    return {a: b for keys in found.values() if len(keys) == 2 for a, b in (keys, keys[::-1])}


def _kind(join: Join, value: PyValue, holds: Holds, remade: set[object]) -> object:
    if is_number(value):
        tensor = op.tensor(value)
        return "tensor", tensor.dtype, tensor.ndim, tensor.weak and holds != "array"
    if isinstance(value, Array):
        data = join.vm.data(value)
        if join.exact and value.storage.birth < join.since:
            return "view", value.storage, value.views and data.ndim, bool(value.views), wrapper_kind(value.wrapper)
        return "array", data.dtype, data.ndim, wrapper_kind(value.wrapper)
    if holds == "entries":
        return "entries", tuple(value)
    if isinstance(value, (Rows, Text)):
        return type(value), getattr(value, "form", None)
    value = value_kinds.as_composite(value)
    if (parts := value_kinds.parts(value)) is not None:
        return value.kind if isinstance(value, Composite) else type(value), len(parts)
    key = _object_key(value)
    by_state = join.loop and join.vm.heap.birth(value) >= join.since if join.exact else key in remade
    return key if by_state or type(value) is Cell else value_kinds.constant_key(value)


def _with_common_rows(join: Join, sides: list[list[Option]], holds: Holds) -> list[list[Option]]:
    """Lists of different lengths become rows of one form; so do tuples, where they could grow without end."""
    found = [(i, value) for i, side in enumerate(sides) for _, value in side if type(value) in (tuple, Rows)]
    lengths = {None if isinstance(value, Rows) else len(value) for _, value in found}
    if None not in lengths and (len(lengths) < 2 or not (join.loop or holds == "items")):
        return sides
    join.first_trip_differs |= join.loop and holds != "items" and None not in lengths
    try:
        form: item_types.Form = item_types.Nothing()
        for index, value in found:
            with join.on(index):
                form = item_types.merge(form, lists.form_of_items(join.vm, value))
        return join.each(
            sides,
            lambda side: [(g, lists.to_rows(join.vm, v, form) if type(v) in (tuple, Rows) else v) for g, v in side],
        )
    except Refusal:
        if join.loop:
            raise
        return sides


def _limit(join: Join, keys: list[Any]) -> None:
    ranks = list(dict.fromkeys(key[2] for key, _ in keys if isinstance(key, tuple) and key[0] == "array"))
    name = f"`{join.name}`"
    if join.loop and len(ranks) > _MOST_RANKS_IN_A_LOOP:
        before, after = (rank - join.peeled * (ranks[1] - ranks[0]) for rank in ranks[:2])
        cause = f"{name} has rank {before} before this loop and rank {after} after one trip; a graph needs one rank"
        raise Refusal(cause, f"give {name} its final rank before the loop")
    if len(keys) > _MOST_OPTIONS:
        raise Refusal(f"{name} can be any of more than {_MOST_OPTIONS} different things here")


def _object_key(value: PyValue) -> object:
    if isinstance(value, Cell):
        return type(value), getattr(value, "kind", None)
    return value_kinds.object_key(value) if isinstance(value, CONTAINERS) else (type(value), None)
