"""Members of `ModuleList`, `ParameterList` and `Sequential` at positions that are known only at run time.

torch keeps the members under strings, and a graph cannot compute one.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

from torch import nn

from py2onnx.libraries.torch.library import library
from py2onnx.parser.interface import DECLINE, Conflict, Interpreter, PyValue


@library.inline(nn.ModuleList._get_abs_string_index, nn.ParameterList._get_abs_string_index, plain=True)
def _key_at(self: Any, idx: Any) -> Any:
    return tuple(map(str, range(len(self))))[operator.index(idx)]


@library.inline(nn.Sequential._get_item_by_idx, plain=True)
def _item_at(self: Any, iterator: Any, idx: Any) -> Any:
    return tuple(iterator)[operator.index(idx)]


class _Slice(nn.Module):  # type: ignore[misc]
    """Holds its members in a list, whose length may depend on the run."""

    def __init__(self, whole: Any, bounds: slice) -> None:
        super().__init__()
        self._members = list(whole)[bounds]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __getitem__(self, idx: Any) -> Any:
        return self._members[operator.index(idx)]


class _ListSlice(_Slice, nn.ModuleList): ...  # type: ignore[misc]


class _SequentialSlice(_Slice, nn.Sequential): ...  # type: ignore[misc]


_SLICES = {nn.ModuleList: _ListSlice, nn.Sequential: _SequentialSlice}


@library.define(nn.ModuleList.__getitem__, nn.Sequential.__getitem__, plain=True)
def run_time_slice(vm: Interpreter, self: PyValue, idx: PyValue) -> PyValue:
    if type(self) not in _SLICES or vm.type_of(idx) is not slice or vm.is_known(idx):
        return DECLINE
    made = vm.call(_SLICES[type(self)], self, idx)
    cell = vm.heap.attributes_cell(made)
    cause = "which modules this slice has depends on run-time data, so it can only be called, indexed or looped over"
    vm.write(cell, {**vm.read(cell), "_modules": Conflict(cause)})
    return made
