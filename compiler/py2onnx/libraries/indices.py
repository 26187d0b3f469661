"""A program's index, as the items that `kernels.subscripts` takes."""

from __future__ import annotations

from typing import Any

import numpy as np

from py2onnx.errors import Raised
from py2onnx.libraries import conversions
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Array, Interpreter, PyValue, Range, Rows, is_number, item_types

_INVALID = "only integers, slices (`:`), ellipsis (`...`), None and integer or boolean arrays are valid indices"


def index_items(vm: Interpreter, index: PyValue) -> list[Any]:
    """The program's index as ints, Tensors, slices, None and `...`."""
    return [_item(vm, item) for item in index_parts(vm, index)]


def index_parts(vm: Interpreter, index: PyValue) -> list[Any]:
    index = vm.settle(vm.lift(index))
    parts = vm.known_items(index, "the number of indices") if isinstance(index, (tuple, Rows)) else [index]
    return [vm.settle(vm.lift(part)) for part in parts]


def _item(vm: Interpreter, item: PyValue) -> PyValue:
    if item is None or item is Ellipsis or type(item) is int:
        return item
    if isinstance(item, slice):
        bounds = map(vm.settle, (item.start, item.stop, item.step))
        return slice(*(None if bound is None else conversions.to_index(vm, bound) for bound in bounds))
    is_sequence = isinstance(item, (range, Range)) or conversions.sequence_items(vm, item) is not None
    if not (is_sequence or is_number(item) or isinstance(item, Array)):
        if parser.lookup(vm, vm.type_of(item), "__index__") is None:
            raise Raised(IndexError(_INVALID))
        return conversions.to_index(vm, item)
    form = getattr(conversions.sequence_items(vm, item), "form", None)
    of_integers = isinstance(form, item_types.Number) and form.dtype.kind in "iu"  # even if there are none
    data = conversions.to_tensor(vm, item, np.dtype(np.int64) if of_integers else None)
    if data.dtype.kind in "fc":
        if not is_sequence or 0 not in data.dims:
            raise Raised(IndexError(_INVALID))
        data = data.astype(np.int64)  # an empty list
    return int(data) if not data.ndim and data.dtype != bool and data.const is not None else data
