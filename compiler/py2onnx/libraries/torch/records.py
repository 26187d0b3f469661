"""torch's own tuples: `Size`, and the named results of `max`, `topk` and the like. Being native, they could not hold
run-time values, so a tuple of ours stands in for each.
"""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Iterable
from typing import Any

import torch

from py2onnx.libraries import conversions
from py2onnx.libraries.torch.library import library
from py2onnx.parser.interface import DECLINE, Interpreter, PyValue, Rows, StandInTuple, Text


class Size(StandInTuple):
    python_type = torch.Size


def as_size(vm: Interpreter, sizes: Iterable[PyValue]) -> PyValue:
    return vm.as_shape(Size(sizes))


@library.hook("lift")
def lift_size(vm: Interpreter, value: Any) -> PyValue:
    return Size(value) if type(value) is torch.Size else DECLINE


@library.define(torch.Size, plain=True)
def make_size(vm: Interpreter, sizes: PyValue = (), /) -> PyValue:
    return as_size(vm, [conversions.to_index(vm, size) for size in vm.known_items(sizes, "the length of a `Size`")])


def _plain(self: PyValue) -> tuple[PyValue, ...]:
    return tuple(tuple.__iter__(self))


def _again(vm: Interpreter, result: PyValue) -> PyValue:
    """What is computed from a `Size` is one too, if it holds integers."""
    is_size = type(result) is tuple and all(vm.type_of(item) is int for item in result)
    return Size(result) if is_size else result


@library.define(torch.Size.__getitem__, plain=True)
def size_item(vm: Interpreter, self: PyValue, index: object, /) -> PyValue:
    return _again(vm, vm.getitem(_plain(self), index))


@library.define(torch.Size.__add__, plain=True)
def add_sizes(vm: Interpreter, self: PyValue, other: PyValue, /) -> PyValue:
    if not isinstance(other, (tuple, Rows)):
        return NotImplemented
    return _again(vm, vm.binary("add", _plain(self), other if isinstance(other, Rows) else _plain(other)))


@library.define(torch.Size.__radd__, plain=True)
def add_to_sizes(vm: Interpreter, self: PyValue, other: PyValue, /) -> PyValue:
    return add_sizes(vm, other, self) if isinstance(other, tuple) else NotImplemented


@library.define(torch.Size.__mul__, torch.Size.__rmul__, plain=True)
def repeat_sizes(vm: Interpreter, self: PyValue, count: PyValue, /) -> PyValue:
    return _again(vm, vm.binary("mul", _plain(self), count))


@library.inline(torch.Size.numel, plain=True)
def _count(self: Any) -> Any:
    return math.prod(self)


@library.define(torch.Size.__repr__, plain=True)
def describe_size(vm: Interpreter, self: PyValue) -> PyValue:
    return repr(torch.Size(self)) if vm.is_known(self) else Text("torch.Size([{...}])")


@functools.cache
def _stand_in(real: Any) -> Any:
    fields: Any = collections.namedtuple(real.__name__, real.__match_args__)  # type: ignore[misc]
    return type(real.__name__, (fields, StandInTuple), {"python_type": real})


def named(name: str, *parts: Any) -> tuple[Any, ...]:
    """A definition's result as a `torch.return_types.<name>`."""
    result: tuple[Any, ...] = _stand_in(getattr(torch.return_types, name))(*parts)
    return result


@library.define(plain=True)
def make(name: str, *parts: PyValue) -> PyValue:
    """The same, for a definition in plain torch."""
    return named(name, *parts)


def _define_fields(real: Any) -> None:
    for position, field in enumerate(real.__match_args__):

        @library.define(vars(real)[field], plain=True)
        def read(self: PyValue, position: int = position) -> PyValue:
            return tuple.__getitem__(self, position)


for _real in torch.return_types.all_return_types:
    _define_fields(_real)
