"""`np.ma`'s helpers, on arrays that have no mask.

Those that make a masked array give a plain one. It behaves alike until a result is out of a function's domain, as in
`x / 0`: NumPy would mask that element, and so the run fails there.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.ir import Node, Region, Value
from py2onnx.ir.influence import influenced
from py2onnx.kernels.axes import every
from py2onnx.kernels.elementary import is_finite
from py2onnx.libraries.numpy import memory
from py2onnx.libraries.numpy.library import library
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue

_WITH_A_DOMAIN = frozenset("Div Mod Pow Reciprocal Log Sqrt Asin Acos Acosh Atanh".split())
_ARITHMETIC = frozenset("Add Sub Mul Div Pow".split())


class _Maskable(set[Value]):
    """The contents of the arrays that are masked ones in Python."""


@library.define(plain=True)
def _maskable(vm: Interpreter, array: PyValue, mask: PyValue = np.ma.nomask) -> PyValue:
    if mask is not np.ma.nomask and mask is not False:
        raise Refusal("masked arrays are not supported", "keep the mask in an array of its own, and use `np.where`")

    def read(data: Tensor) -> Tensor:
        [marked] = vm.builder.emit("Identity", [data.value], [data.value.type])
        vm.scratch(_Maskable).add(marked)
        return Tensor(marked)

    vm.finishers.append(_fail_where_masked)
    return memory.reshaped(vm, array, read)


def _fail_where_masked(vm: Interpreter, body: Region) -> None:
    sources = vm.scratch(_Maskable)
    maskable = influenced(body, sources)
    sources.clear()
    for region in [body, *(region for node in body.walk() for region in node.regions)]:
        nodes, region.nodes = region.nodes, []
        builder = op.Builder(region)
        for node in nodes:
            region.nodes.append(node)
            if node.op in _ARITHMETIC and node.outputs[0] in maskable and _would_widen(node):
                cause = "beside a masked array, NumPy takes a Python number as 64 bits wide, which is not supported"
                raise Refusal(cause, "use a plain array, or float64", [node.location] if node.location else [])
            if node.op in _WITH_A_DOMAIN and node.outputs[0] in maskable:
                builder.location = node.location
                with builder.active():
                    message = "NumPy would mask this result, and a graph has no masked arrays"
                    op.check(every(is_finite(Tensor(node.outputs[0]))), NotImplementedError, message)


def _would_widen(node: Node) -> bool:
    result = node.outputs[0].type
    return result.rank > 0 and result.dtype.itemsize < 8 and any(x and not x.type.rank for x in node.inputs)


def _define_maker(name: str) -> None:
    make = getattr(np, name)

    @library.inline(getattr(np.ma, name), plain=True)
    def masked(a: Any, dtype: Any = None) -> Any:
        return _maskable(make(a, dtype))


def _define_widener(name: str) -> None:
    widen = getattr(np, name)

    @library.inline(getattr(np.ma, name), plain=True)
    def masked(a: Any) -> Any:
        return _maskable(widen(a))


for _name in ("asarray", "asanyarray", "zeros", "ones", "empty"):
    _define_maker(_name)
for _name in ("atleast_1d", "atleast_2d", "atleast_3d"):
    _define_widener(_name)


@library.inline(np.ma.array, plain=True)
def _array(data: Any, dtype: Any = None, copy: bool = False, *, mask: Any = np.ma.nomask) -> Any:
    return _maskable(np.array(data, dtype, copy=copy or None), mask)


@library.inline(np.ma.MaskedArray, plain=True)
def _masked_array(data: Any, mask: Any = np.ma.nomask, dtype: Any = None, copy: bool = False) -> Any:
    return _array(data, dtype, copy, mask=mask)


@library.define(plain=True)
def _require_no_mask(vm: Interpreter, a: PyValue) -> None:
    if issubclass(vm.type_of(a), np.ma.MaskedArray):
        raise Refusal("masked arrays are not supported", "keep the mask in an array of its own, and use `np.where`")


@library.inline(np.ma.getmask, plain=True)
def _getmask(a: Any) -> Any:
    _require_no_mask(a)
    return np.ma.nomask


@library.inline(np.ma.is_masked, plain=True)
def _is_masked(x: Any) -> bool:
    return bool(_getmask(x))


@library.inline(np.ma.getmaskarray, plain=True)
def _getmaskarray(arr: Any) -> Any:
    return np.full(np.shape(arr), _getmask(arr))


@library.inline(np.ma.count_masked, plain=True)
def _count_masked(arr: Any, axis: Any = None) -> Any:
    return _getmaskarray(arr).sum(axis)


@library.inline(np.ma.getdata, plain=True)
def _getdata(a: Any, subok: bool = True) -> Any:
    _require_no_mask(a)
    return np.asarray(a)


@library.inline(np.ma.filled, plain=True)
def _filled(a: Any, fill_value: Any = None) -> Any:
    return _getdata(a)


@library.inline(np.ma.compressed, plain=True)
def _compressed(x: Any) -> Any:
    return _getdata(x).ravel()


@library.define(np.ma.isMaskedArray, plain=True)
def _is_masked_array(vm: Interpreter, x: PyValue) -> bool:
    if vm.scratch(_Maskable):
        raise Refusal("`isMaskedArray` cannot be compiled in a program that makes masked arrays", "use `is_masked`")
    return issubclass(vm.type_of(x), np.ma.MaskedArray)
