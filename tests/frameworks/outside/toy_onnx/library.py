import toy

from py2onnx import ops as op
from py2onnx.libraries.library import Library
from py2onnx.ops import Tensor
from py2onnx.parser.interface import PyValue


class ToyLibrary(Library):
    wrapper = toy.Blob

    def wrap(self, vm, data):
        return vm.new_array(data, toy.Blob)


library = ToyLibrary()


@library.define(toy.Blob, view=True)
def blob(data: Tensor) -> Tensor:
    return data


@library.define(toy.times)
def times(a: Tensor, b: Tensor) -> Tensor:
    return a * b


@library.define(toy.total)
def total(a: Tensor) -> PyValue:
    return Tensor(op.ReduceSum(a, keepdims=0).astype(float).value, weak=True)
