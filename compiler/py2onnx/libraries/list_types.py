"""The dtype and rank of an array made from a list, where the list's content at run time decides them.

With no items it is a float64 vector, and otherwise it has the dtype that holds the items that are really there. Where
that can show in more than rounding, the operation at hand is compiled once for each case.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.libraries.fitting import fitted
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Choice, Interpreter, Rows, Undecided, item_types, lists

USUAL_ONLY = "usual list types only"  # a remedy: the run fails in the other cases, where they cannot be compiled
_ROUNDED_ALIKE = (np.dtype(np.float32), np.dtype(np.float64))
_Case = tuple[Tensor, np.dtype[Any] | None]  # when it holds, and the dtype then; None for a list of no items
_Analysis = tuple[list[Tensor], list[_Case]]
Promotion = Callable[..., np.dtype[Any]]  # the dtype that a library gives to operands of these


def _leaves(form: item_types.Form) -> Iterator[item_types.Number | item_types.Data]:
    if isinstance(form, (item_types.Number, item_types.Data)):
        yield form
    elif isinstance(form, item_types.Same) and isinstance(form.value, range):
        yield item_types.Number(np.dtype(np.int64), weak=True)
    elif isinstance(form, item_types.Same) or (
        isinstance(form, item_types.Record) and not issubclass(form.kind, (tuple, list))
    ):
        raise Refusal("object and string arrays are not supported", "a graph holds booleans, integers and floats")
    for part in _inner(form):
        yield from _leaves(part)


def _forms(vm: Interpreter, items: lists.Items) -> list[item_types.Form]:
    if not isinstance(items, Rows):
        return [item_types.form_of(vm, item) for item in items]
    # The None of `[None] * n` only keeps a place: `lists.filled_in` sees to it.
    kept = [
        form
        for form in item_types.variants(items.form)
        if not (isinstance(form, item_types.Same) and form.value is None)
    ]
    return [item_types.merge(*kept) if kept else items.form]


def common_dtype(
    vm: Interpreter, items: lists.Items, usually: bool = False, promote: Promotion = np.result_type
) -> np.dtype[Any]:
    """A dtype that holds `items` on every run, or with `usually` on those where none has an incidental type."""
    found = [leaf for form in _forms(vm, items) for leaf in _leaves(form)]
    found = [leaf for leaf in found if not (usually and leaf.incidental)] or found
    if not found:
        return np.dtype(np.float64)
    widest = promote(*(leaf.dtype for leaf in [leaf for leaf in found if not item_types.is_stand_in(leaf)] or found))
    return promote(widest, *(leaf.dtype for leaf in found if not np.can_cast(leaf.dtype, widest, "same_kind")))


def stacked(vm: Interpreter, items: lists.Items, stack: Callable[[], Tensor], dtype: np.dtype[Any] | None) -> Tensor:
    """`stack()` holds `items` in their common dtype, or in the `dtype` that the program asked for."""

    def analyse() -> _Analysis:
        data, empty = stack(), op.Not(op.tensor(lists.length(items)) > 0)
        shows = data.ndim > 1 or (dtype is None and usual not in _ROUNDED_ALIKE)
        others = _other_dtypes(vm, items, usual) if dtype is None else []
        return [data], [*([(empty, None)] if shows else []), *others]

    usual = common_dtype(vm, items, usually=True) if dtype is None else dtype
    [data], cases = _once(vm, items, dtype, analyse)
    own = _decide(vm, cases, usual)
    return op.tensor(np.zeros(0, dtype)) if own is None else _narrowed(data, own)


def joined_dtype(vm: Interpreter, items: Rows, promote: Promotion) -> np.dtype[Any]:
    """The dtype that holds those of `items` that are there."""
    usual = common_dtype(vm, items, usually=True, promote=promote)
    _, cases = _once(vm, items, promote, lambda: ([], _other_dtypes(vm, items, usual, promote)))
    return np.dtype(_decide(vm, cases, usual))


class _Analyses(dict[object, _Analysis]):
    """By what was analysed."""


def _once(vm: Interpreter, items: lists.Items, purpose: object, analyse: Callable[[], _Analysis]) -> _Analysis:
    """The operation starts again for each case, and must then find the same conditions, and not stack `items` again."""
    if not isinstance(items, Rows):
        return analyse()
    lists.columns(vm, items)  # which may have become unreadable
    seen = vm.scratch(_Analyses)
    earlier = seen.get((items, purpose))
    if not earlier or not all(vm.builder.region.sees(x.value) for x in (*earlier[0], *(g for g, _ in earlier[1]))):
        seen[items, purpose] = analyse()
    return seen[items, purpose]


def _decide(vm: Interpreter, cases: list[_Case], usual: np.dtype[Any]) -> np.dtype[Any] | None:
    """The case that holds on this path. While that is open, the operation starts again for each."""
    guards = []
    for guard, own in cases:
        holds = parser.decided(vm, guard)
        if holds is True:
            return own
        guards += [] if holds is False else [guard]
    if guards:
        is_usual = op.Not(functools.reduce(op.Or, guards))
        if USUAL_ONLY not in vm.remedies:
            vm.last_resorts.add(USUAL_ONLY)
            # A Python number beside a NumPy one marks what is computed from it as incidental.
            raise Undecided(Choice(((is_usual, np.True_), *((guard, 0) for guard in guards)), vm.stack()))
        problem = "this list is empty or lacks some of the types that its items may have"
        vm.builder.warn(f"the graph fails if {problem}")
        vm.check(is_usual, TypeError, f"{problem}, which gives the array a type that the graph has no place for")
    return usual


def _narrowed(data: Tensor, dtype: np.dtype[Any]) -> Tensor:
    data = data if dtype.kind == "c" else op.Real(data)
    if data.dtype.kind == "f" and dtype.kind in "iu" and dtype.itemsize >= data.dtype.itemsize:
        exact = op.ReduceMin(abs(data) < 2.0 ** (np.finfo(data.dtype).nmant + 1), keepdims=0)
        op.check(exact, OverflowError, "an integer is too large for a list that holds floats on other inputs")
    return op.Cast(data, dtype)


def _other_dtypes(
    vm: Interpreter, items: lists.Items, usual: np.dtype[Any], promote: Promotion = np.result_type
) -> list[_Case]:
    present, filled = _presence(vm, items), op.tensor(lists.length(items)) > 0
    cases: dict[np.dtype[Any], Tensor] = {}
    for count in range(1, len(present) + 1):
        for subset in itertools.combinations(present, count):
            own = promote(*subset)
            if own != usual and not (own in _ROUNDED_ALIKE and usual in _ROUNDED_ALIKE):
                guard = functools.reduce(op.And, [g if d in subset else op.Not(g) for d, g in present.items()], filled)
                cases[own] = op.Or(cases.get(own, False), guard)
    return [(guard, own) for own, guard in cases.items()]


def _presence(vm: Interpreter, items: lists.Items) -> dict[np.dtype[Any], Tensor]:
    """For each dtype among `items`, whether any has it; nothing if they always have the same."""
    found: list[tuple[np.dtype[Any], Tensor]] = []
    parts, common = _forms(vm, items), common_dtype(vm, items)
    if not any(map(_varies, parts)):
        return {}
    if isinstance(items, Rows):
        columns = [functools.partial(parser.stack_column, column, items.length) for column in items.columns]
        found += _flagged(items.form, iter(columns), op.tensor(True), common)
    else:
        for item, form in zip(items, parts, strict=True):
            packed = [functools.partial(op.tensor, x) for x in item_types.pack(vm, item, form, [])]
            found += _flagged(form, iter(packed), op.tensor(True), common)
    present: dict[np.dtype[Any], Tensor] = {}
    for dtype, flag in found:
        present[dtype] = op.Or(present.get(dtype, False), flag)
    if len(present) > 6:
        raise Refusal("the items of this list have too many types", "pass `dtype=`")
    return present


def _inner(form: item_types.Form) -> Sequence[item_types.Form]:
    if isinstance(form, item_types.Nested):
        return [form.item]
    return (
        form.fields
        if isinstance(form, item_types.Record)
        else form.forms
        if isinstance(form, item_types.Variants)
        else ()
    )


def _varies(form: item_types.Form) -> bool:
    return isinstance(form, item_types.Variants) or any(map(_varies, _inner(form)))


def _flagged(
    form: item_types.Form, columns: Iterator[Callable[[], Tensor]], occurs: Tensor, common: np.dtype[Any]
) -> Iterator[tuple[np.dtype[Any], Tensor]]:
    """The dtypes in `form`, each with whether it occurs. `columns` read the tensors of its slots."""
    if isinstance(form, (item_types.Number, item_types.Data)):
        yield form.dtype, occurs
    elif isinstance(form, item_types.Same) and isinstance(form.value, range):
        yield np.dtype(np.int64), occurs
    if not any(map(item_types.slots, _inner(form))) and not isinstance(form, item_types.Variants):
        for _ in item_types.slots(form):
            column = next(columns)
            if item_types.is_stand_in(form):  # it had no say in the common dtype
                fitted(column(), common)
    for part in _inner(form):
        flag = op.ReduceMax(next(columns)(), keepdims=0) if isinstance(form, item_types.Variants) else occurs
        yield from _flagged(part, columns, flag, common)
