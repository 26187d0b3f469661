"""Small helpers for Chainer's definitions."""

from __future__ import annotations

from collections.abc import Sequence

from chainer import Variable

from py2onnx.ir import SequenceType, Value
from py2onnx.libraries.chainer.library import new_variable
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Interpreter, PyValue, Rows, item_types, lists


def variable_tuple(vm: Interpreter, items: Sequence[Tensor] | Value, length: int | Tensor | None = None) -> PyValue:
    """A tuple of new Variables. Where their number is not known, `items` is a sequence, or a vector of scalars."""
    if not isinstance(items, Value):
        return tuple(new_variable(vm, item) for item in items)
    if isinstance(items.type, SequenceType):
        return lists.of_arrays(vm, items, Variable, length)
    return Rows(item_types.Data(items.type.dtype, 0, Variable), (items,), Tensor(items).size_of(0), parser.new_pool(vm))
