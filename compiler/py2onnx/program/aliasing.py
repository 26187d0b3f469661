"""A call's arguments as the caller's own objects: what they must not share, and storing what the program wrote."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

from py2onnx import frameworks
from py2onnx.program.arguments import Array
from py2onnx.program.layout import Interface, Written
from py2onnx.program.runtime import RunError


def check_memory(interface: Interface, given: Mapping[str, Any]) -> None:
    """Fail where Python's result would differ from the graph's, whose inputs are separate and in C order."""
    for pair in interface.separate:
        first, second = given[pair.first], given[pair.second]
        if pair.first == pair.second:
            if _overlap(arrays_in(first), None):
                raise RunError(f"{pair.line}: this writes to items of `{pair.first}` that share memory; pass copies")
        elif first is second or (pair.by_memory and _overlap(arrays_in(first), arrays_in(second))):
            shared = "are one object" if first is second else "share memory"
            raise RunError(f"{pair.line}: `{pair.first}` and `{pair.second}` {shared}, which matters here; pass a copy")
    for name, line in interface.ordered:
        if not all(array.flags.c_contiguous for array in arrays_in(given[name])):
            raise RunError(f"{line}: this needs `{name}` to be in C order; pass numpy.ascontiguousarray of it")


def arrays_in(value: Any) -> list[Array]:
    items = map(frameworks.as_numpy, value if isinstance(value, (list, tuple)) else [value])
    return [item for item in items if isinstance(item, np.ndarray)]


def _overlap(arrays: list[Array], others: list[Array] | None) -> bool:
    """Whether one of `arrays` shares memory with one of `others`, or without those, with another of `arrays`."""
    # Long lists are common and overlaps are rare, so only arrays whose ranges of addresses meet are compared.
    groups = [arrays] if others is None else [arrays, others]
    spans = [(*np.lib.array_utils.byte_bounds(a), side, a) for side, group in enumerate(groups) for a in group]
    spans.sort(key=lambda span: span[0])
    for index, (_, end, side, array) in enumerate(spans):
        for later in itertools.takewhile(lambda at: spans[at][0] < end, range(index + 1, len(spans))):  # noqa: B023
            if (others is None or spans[later][2] != side) and np.shares_memory(array, spans[later][3]):
                return True
    return False


def store(writes: Sequence[tuple[Written, Any]], given: Mapping[str, Any]) -> None:
    """Put each new value in the caller's object. If one of them cannot take it, none is changed."""
    pending = []
    for written, new in writes:
        target = given[written.name]
        pairs = [(target, new)]
        if written.in_place:
            pairs = list(zip(target, new, strict=True)) if isinstance(new, list) else pairs
        for old, value in pairs:
            if _can_change(old := frameworks.as_numpy(old)):
                pending.append((old, value))
            elif not _is_unchanged(old, value):
                what = "read-only" if isinstance(old, np.ndarray) else f"a {type(old).__name__}"
                raise RunError(f"{written.line}: this writes to `{written.name}`, which is {what}")
    for old, value in pending:
        if isinstance(old, np.ndarray):
            old[...] = value
        elif isinstance(old, list):
            old[:] = value
        else:
            for key in old.keys() - value.keys():
                del old[key]
            old.update(value)


def _can_change(target: Any) -> bool:
    return (
        bool(target.flags.writeable) if isinstance(target, np.ndarray) else isinstance(target, (list, MutableMapping))
    )


def _is_unchanged(old: Any, new: Any) -> bool:
    """A write under a condition that was false leaves even a read-only argument alone."""
    if isinstance(new, list):
        return len(old) == len(new) and all(map(_is_unchanged, old, new))
    return not isinstance(new, dict) and np.array_equal(frameworks.as_numpy(old), new, equal_nan=True)
