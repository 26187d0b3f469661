"""Tensors to and from other dtypes, NumPy's arrays and Python's numbers. Devices are all one."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.libraries import conversions
from py2onnx.libraries.torch import dtypes, history, memory
from py2onnx.libraries.torch.arguments import require, sizes
from py2onnx.libraries.torch.dtypes import DType
from py2onnx.libraries.torch.library import Leaves, as_operand, library, native
from py2onnx.libraries.torch.records import Size
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Array, Interpreter, PyValue, Range, Rows, is_number, item_types, orders

_CLASS_NAMES = {
    "Float": torch.float32,
    "Double": torch.float64,
    "Half": torch.float16,
    "BFloat16": torch.bfloat16,
    "Long": torch.int64,
    "Int": torch.int32,
    "Short": torch.int16,
    "Char": torch.int8,
    "Byte": torch.uint8,
    "Bool": torch.bool,
}


def converted(vm: Interpreter, input: PyValue, dtype: np.dtype[Any] | None, copy: bool = False) -> PyValue:
    """`input` itself where it has that dtype already."""
    data = vm.data(input)
    if not copy and (dtype is None or dtype == data.dtype):
        return input
    return memory.new_tensor(vm, dtypes.cast(data, dtype))


@library.define(*native("to"))
def to(
    vm: Interpreter,
    input: PyValue,
    *args: PyValue,
    dtype: DType | None = None,
    copy: bool = False,
    memory_format: Any = None,
    **other: PyValue,
) -> PyValue:
    for arg in (*args, *other.values()):
        if isinstance(arg, Array):
            dtype = vm.data(arg).dtype
        elif isinstance(arg, (torch.dtype, type)):
            dtype = dtypes.to_numpy(arg)
    switches = [arg for arg in args if isinstance(arg, bool)]  # non_blocking, copy
    result = converted(vm, input, dtype, copy or any(switches[1:]))
    if memory_format in (None, torch.preserve_format):
        return result
    order = memory.order_of(memory_format, vm.data(input).ndim)
    if result is not input:
        return memory.laid_out(vm, vm.data(result), order)
    return input if orders.is_contiguous(vm, input, order) else memory.view_or_copy(vm, input, vm.data(input))


@library.define(*native("cpu", "cuda", "xpu", "pin_memory", "resolve_neg"))
def same(input: PyValue, *device: object) -> PyValue:
    return input


@library.define(*native("type_as"))
def type_as(vm: Interpreter, input: PyValue, other: Tensor) -> PyValue:
    return converted(vm, input, other.dtype)


@library.define(*native("type"))
def as_type(vm: Interpreter, input: PyValue, dtype: Any = None) -> PyValue:
    if dtype is None:
        return torch.empty(0, dtype=dtypes.to_torch(vm.data(input).dtype)).type()
    if not isinstance(dtype, torch.dtype):  # a class such as `torch.FloatTensor`, or its name
        name = getattr(dtype, "__name__", dtype).rpartition(".")[2].removesuffix("Tensor")
        if name and name not in _CLASS_NAMES:
            raise Raised(ValueError(f"invalid type: {dtype!r}"))
        dtype = _CLASS_NAMES.get(name, torch.get_default_dtype())
    return converted(vm, input, dtypes.to_numpy(dtype))


def _define_for(name: str, dtype: torch.dtype) -> None:
    @library.define(*native(name.lower()))
    def method(vm: Interpreter, input: PyValue, *, memory_format: Any = None) -> PyValue:
        return to(vm, input, dtype=dtypes.to_numpy(dtype), memory_format=memory_format)

    @library.define(getattr(torch, f"{name}Tensor"))
    def construct(vm: Interpreter, *args: PyValue) -> PyValue:
        return _construct(vm, dtypes.to_numpy(dtype), args)


for _name, _dtype in _CLASS_NAMES.items():
    _define_for(_name, _dtype)


# From data


def _construct(vm: Interpreter, dtype: np.dtype[Any], args: tuple[PyValue, ...]) -> PyValue:
    """The old constructors take either data or sizes."""
    if len(args) == 1 and not is_number(args[0]) and not isinstance(args[0], Size):
        return as_tensor(vm, args[0], dtype)
    return memory.new_tensor(vm, op.full(sizes(vm, args or [0]), 0, dtype))


@library.define(torch.Tensor)
def default_constructor(vm: Interpreter, *args: PyValue) -> PyValue:
    is_alias = len(args) == 1 and isinstance(args[0], Array) and args[0].wrapper is not None
    return _construct(vm, vm.data(args[0]).dtype if is_alias else dtypes.default_float(), args)


@library.define(*native("new"))
def new(vm: Interpreter, input: Tensor, *args: PyValue) -> PyValue:
    return _construct(vm, input.dtype, args)


def _inferred(vm: Interpreter, data: PyValue) -> list[np.dtype[Any]]:
    """The dtypes among nested lists, where a Python float counts as the default one."""
    data = vm.settle(vm.lift(data))
    if isinstance(data, (range, Range)):
        return [np.dtype(np.int64)]
    items = conversions.sequence_items(vm, data)
    if isinstance(items, Rows):
        return _inferred_of_items(items.form)
    if items is not None:
        return [dtype for item in items for dtype in _inferred(vm, item)]
    return [dtypes.of_number(conversions.to_tensor(vm, data))]


def _inferred_of_items(form: Any) -> list[np.dtype[Any]]:
    if isinstance(form, (item_types.Number, item_types.Data)):
        return [dtypes.default_float() if getattr(form, "weak", False) and form.dtype.kind == "f" else form.dtype]
    parts = [form.item] if isinstance(form, item_types.Nested) else getattr(form, "fields", getattr(form, "forms", ()))
    return [dtype for part in parts for dtype in _inferred_of_items(part)]


@library.define(torch.tensor)
def tensor(vm: Interpreter, data: PyValue, *, dtype: DType | None = None) -> Tensor:
    found = [dtype] if dtype is not None else list(_inferred(vm, data))
    dtype = dtypes.common(*found) if found else dtypes.to_numpy(torch.get_default_dtype())
    made = memory.without_history(vm, op.Cast(conversions.to_tensor(vm, data, dtype), dtype))
    if not found:  # `torch.tensor([])` stands for "nothing", whatever the dtype of what it stands in for
        vm.incidental.add(made.value)
    return made


@library.define(*native("new_tensor"))
def new_tensor(vm: Interpreter, input: Tensor, data: PyValue, *, dtype: DType | None = None) -> Tensor:
    return tensor(vm, data, dtype=input.dtype if dtype is None else dtype)


@library.define(torch.as_tensor, torch.asarray)
def as_tensor(vm: Interpreter, data: PyValue, dtype: DType | None = None, *, copy: bool | None = None) -> PyValue:
    if not isinstance(data, Array):
        return memory.new_tensor(vm, tensor(vm, data, dtype=dtype))
    return converted(vm, data if data.wrapper else from_numpy(vm, data), dtype, bool(copy))


@library.define(torch.from_numpy)
def from_numpy(vm: Interpreter, array: PyValue, /) -> PyValue:
    if vm.type_of(array) is not np.ndarray:
        raise Raised(TypeError(f"expected np.ndarray (got {vm.type_of(array).__name__})"))
    return memory.detached(vm, history.borrowed(vm, array) if vm.gradient else array)


# To data


@library.define(*native("numpy"))
def to_numpy(vm: Interpreter, input: PyValue, *, force: bool = False) -> PyValue:
    return memory.detached(vm, input, None)


@library.inline(torch.Tensor.__array__, plain=True)
def _as_array(self: Any, dtype: Any = None) -> Any:
    return self.numpy() if dtype is None else self.numpy().astype(dtype, copy=False)


@library.inline(torch.Tensor.__array_wrap__, plain=True)
def _from_result(self: Any, array: Any) -> Any:
    return torch.tensor(array.astype(np.uint8) if array.dtype == bool else array)


def sole_element(x: Tensor, message: str, kind: type[Exception] = RuntimeError) -> Tensor:
    """The only element of `x`, as a Python number."""
    require(op.equal(x.size, 1), message, kind)
    return op.tensor(as_operand(op.Reshape(x, [])))


@library.define(*native("item"))
def item(vm: Interpreter, input: Tensor) -> PyValue:
    message = "a Tensor with more or less than one element cannot be converted to Scalar"
    return op.known(sole_element(memory.without_history(vm, input), message))


@library.define(*native("__bool__", "is_nonzero"))
def truth(input: Tensor) -> PyValue:
    message = "Boolean value of Tensor with more or less than one value is ambiguous"
    return op.known(sole_element(op.Cast(input, bool), message))


@library.inline(*native("__int__"), plain=True)
def _int(self: Any) -> Any:
    return int(self.item())


@library.inline(*native("__float__"), plain=True)
def _float(self: Any) -> Any:
    return float(self.item())


@library.define(*native("__index__"))
def index(input: Tensor) -> PyValue:
    message = "only integer tensors of a single element can be converted to an index"
    if input.dtype.kind not in "biu":
        raise Raised(TypeError(message))
    return op.known(sole_element(op.Cast(input, np.int64), message, TypeError))


@library.inline(*native("tolist"), plain=True)
def _tolist(self: Any) -> Any:
    return self.numpy().tolist()


@library.define(torch.nn.Parameter)
def new_parameter(vm: Interpreter, data: PyValue = None, requires_grad: bool = True) -> PyValue:
    """Without gradients, it is one more name for the memory of `data`."""
    if vm.gradient or not isinstance(data, Array) or data.wrapper is None:
        raise Refusal("this would make a new parameter on every call", "create modules and parameters in `__init__`")
    vm.scratch(Leaves).are_made = True
    return memory.detached(vm, data, torch.nn.Parameter)
