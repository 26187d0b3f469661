"""`data_ptr()`, which attention layers compare to see whether their query and key are one tensor."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from types import WrapperDescriptorType
from typing import Any

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.libraries.torch.library import library, native
from py2onnx.parser.interface import Array, Composite, Interpreter, PyValue

_HINT = "compare the tensors with `is`"


class DataPointer(int):
    """The methods of an `_Address`. It has no value: a graph does not define where a tensor's memory is."""

    def __eq__(self, other: object) -> Any:
        return _are_equal(self, other)

    def __ne__(self, other: object) -> Any:
        return not _are_equal(self, other)


@library.define(plain=True)
def _refuse(*operands: object) -> None:
    raise Refusal("a `data_ptr()` can only be compared with another", _HINT)


for _name in {name for name, member in vars(int).items() if isinstance(member, WrapperDescriptorType)}:
    if _name not in ("__eq__", "__ne__", "__getattribute__"):
        setattr(DataPointer, _name, _refuse)


@dataclass(frozen=True, eq=False)
class _Address(Composite):
    tensor: PyValue
    python_type = DataPointer

    def parts(self) -> Sequence[Any]:
        return (self.tensor,)

    def rebuild(self, parts: Sequence[Any]) -> _Address:
        return _Address(*parts)


@library.define(*native("data_ptr"))
def data_ptr(input: PyValue) -> PyValue:
    return _Address(input)


@library.define(plain=True)
def _are_equal(vm: Interpreter, first: PyValue, second: PyValue) -> PyValue:
    if not isinstance(second, _Address):
        _refuse()
    a: Array = vm.settle(first.tensor)
    b: Array = vm.settle(second.tensor)
    if a.storage is b.storage and a.views == b.views:
        return True
    if a.storage is b.storage or b.storage in a.storage.aliases:
        raise Refusal("whether these two tensors start at the same address is not known at compile time", _HINT)
    journal = vm.heap.journal
    journal.note_distinct(a.storage, b.storage)
    journal.addressed.update(journal.arguments_behind(a.storage), journal.arguments_behind(b.storage))
    return vm.truth(op.equal(vm.data(a).size, 0) & op.equal(vm.data(b).size, 0))  # an empty tensor's is 0
