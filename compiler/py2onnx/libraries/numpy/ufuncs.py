"""Calling a ufunc: NumPy picks the dtypes, and `kernels` computes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.libraries import complex_guard, conversions
from py2onnx.libraries.numpy import complex_numbers, memory
from py2onnx.libraries.numpy.casting import DType, DTypeSpec, convert, require_cast, strong, to_dtype
from py2onnx.libraries.numpy.kernels import COMPARISONS, KERNELS
from py2onnx.libraries.numpy.library import as_result, library
from py2onnx.ops import Tensor
from py2onnx.ops.emission import try_fold
from py2onnx.parser.interface import Array, Interpreter, PyValue

_ALL_KERNELS = {**KERNELS, np.matmul: op.MatMul}


def loop_dtypes(ufunc: np.ufunc, xs: Sequence[Tensor], dtype: DTypeSpec = None, casting: Any = "same_kind") -> Any:
    """The dtypes of the operands and results of the loop that NumPy would run."""
    python_types = {"i": int, "f": float, "c": complex}
    given = [python_types.get(x.dtype.kind, x.dtype) if x.weak and len(xs) > 1 else x.dtype for x in xs]
    options: dict[str, Any] = {"casting": casting}
    if dtype is not None:
        options["signature"] = (None,) * ufunc.nin + (to_dtype(dtype),) * ufunc.nout
    try:
        return ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), **options)
    except (TypeError, ValueError) as error:
        raise Raised(error) from None


def compute(ufunc: np.ufunc, *operands: op.Operand, dtype: DTypeSpec = None, casting: Any = "same_kind") -> Any:
    """`ufunc(*operands)`: a Tensor, or a tuple of them."""
    xs = [op.tensor(x) for x in operands]
    if ufunc in complex_numbers.ORDERING and any(x.is_complex for x in xs):
        raise complex_guard.refusal(ufunc)
    if ufunc in COMPARISONS and dtype is None:
        return strong(COMPARISONS[ufunc](*xs))
    dtypes: Sequence[DType] = loop_dtypes(ufunc, xs, dtype, casting)
    xs = list(map(convert, xs, dtypes))
    if ufunc in KERNELS and (exact := try_fold(ufunc, xs, op.broadcast_dims(*(x.dims for x in xs)))) is not None:
        return tuple(map(op.tensor, exact)) if ufunc.nout > 1 else op.tensor(exact)
    if xs[0].is_complex and ufunc in complex_numbers.KERNELS:
        return complex_numbers.KERNELS[ufunc](*xs)
    return _ALL_KERNELS[ufunc](*xs)


def deliver(
    vm: Interpreter, data: Tensor, out: Any, where: Tensor | None = None, casting: Any = "same_kind"
) -> PyValue:
    """A ufunc's result: `data` itself, or the array `out` once it is stored there."""
    if vm.settle(out) is None:  # NumPy leaves arbitrary values where `where` is false
        return as_result(vm, data if where is None else op.Where(where, data, np.zeros((), data.dtype)))
    out = memory.destination(vm, out)
    old = vm.data(out)
    require_cast(data.dtype, old.dtype, casting)
    if data.ndim > old.ndim:
        raise Raised(ValueError("non-broadcastable output operand: the result has more dimensions than it has"))
    data = conversions.cast(strong(data), old.dtype)
    memory.store(vm, out, data if where is None else op.Where(where, data, old))
    return out


def laid_out(vm: Interpreter, ufunc: np.ufunc, result: Any, *operands: Any) -> PyValue:
    """A ufunc's new `result`, with its order in memory recorded."""
    if ufunc is not np.matmul:
        return memory.inheriting(vm, result, *operands)
    is_matrix = isinstance(result, Array) and vm.data(result).ndim == 2
    of_matrices = is_matrix and all(conversions.to_tensor(vm, x).ndim == 2 for x in operands)
    return memory.following(vm, result, *(() if of_matrices else operands))


def _define(ufunc: np.ufunc) -> Callable[..., Any]:
    @library.define(ufunc, on_known="compile")
    def call(
        vm: Interpreter,
        *args: PyValue,
        out: PyValue = None,
        where: Tensor | None = None,
        dtype: DTypeSpec = None,
        casting: str = "same_kind",
        order: str = "K",
        subok: bool = True,  # there are no subclasses in a graph
    ) -> PyValue:
        order = memory.letter(order, "K")
        if not ufunc.nin <= len(args) <= ufunc.nargs or (out is not None and len(args) > ufunc.nin):
            raise Raised(TypeError(f"{ufunc.__name__}() takes {ufunc.nin} operands but {len(args)} were given"))
        outs = [*(args[ufunc.nin :] or (out if isinstance(out, tuple) else [out])), None]
        operands = [conversions.to_tensor(vm, x) for x in args[: ufunc.nin]]
        result = compute(ufunc, *operands, dtype=dtype, casting=casting)

        def give(data: Tensor, target: PyValue) -> Any:
            made = deliver(vm, data, target, where, casting)
            if target is not None or not data.ndim:
                return made
            if order in "CF":
                return memory.fresh(vm, vm.data(made), order)
            if where is not None and where.ndim > 1:  # the mask has a say too
                memory.note_other_order(vm)
                return vm.new_array(vm.data(made))
            return laid_out(vm, ufunc, made, *args[: ufunc.nin]) if order == "K" else made

        return give(result, outs[0]) if ufunc.nout == 1 else tuple(map(give, result, [*outs, None]))

    return call


for _each in _ALL_KERNELS:
    _define(_each)
library.allow_complex(*_ALL_KERNELS)
