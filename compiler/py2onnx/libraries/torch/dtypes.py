"""PyTorch's dtypes as the IR's, and its rules of promotion, which are not NumPy's: int64 times float32 is float32."""

from __future__ import annotations

import functools
from typing import Annotated, Any, TypeAlias

import numpy as np
import torch

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.libraries.convention import Converted
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue

_NAMES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64 complex64 complex128".split()
_TO_NUMPY = {getattr(torch, name): np.dtype(name) for name in _NAMES}
_TO_TORCH = {dtype: theirs for theirs, dtype in _TO_NUMPY.items()}
_PYTHON_TYPES = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}
_EXAMPLES = {"b": True, "i": 1, "f": 1.0, "c": 1j}


def to_numpy(dtype: Any) -> np.dtype[Any]:
    dtype = _PYTHON_TYPES.get(dtype, dtype)
    if not isinstance(dtype, torch.dtype):
        raise Raised(TypeError(f"argument 'dtype' must be torch.dtype, not {type(dtype).__name__}"))
    if dtype not in _TO_NUMPY:
        raise Refusal(f"`{dtype}` is not supported", "convert the model and its inputs with `.float()`")
    return _TO_NUMPY[dtype]


def to_torch(dtype: np.dtype[Any]) -> torch.dtype:
    return _TO_TORCH[dtype]


def _converted(vm: Interpreter, value: PyValue) -> np.dtype[Any]:
    return to_numpy(vm.constant(value, "a dtype"))


DType: TypeAlias = Annotated[np.dtype[Any], Converted(_converted)]


def default_float() -> np.dtype[Any]:
    return to_numpy(torch.get_default_dtype())


def of_number(x: Tensor) -> np.dtype[Any]:
    """The dtype of a tensor that is made from `x`, which may be a Python number."""
    if x.weak and x.dtype.kind in "fc":
        return default_float() if x.dtype.kind == "f" else np.result_type(default_float(), np.complex64)
    return x.dtype


def result_type(*operands: op.Operand) -> np.dtype[Any]:
    """Tensors decide; those of rank 0 only if they are of a higher category, and likewise Python numbers after them."""
    xs = [op.tensor(x) for x in operands]
    if all(x.dtype == xs[0].dtype for x in xs) and not all(x.weak for x in xs):
        return xs[0].dtype
    kinds = sorted((2 if x.weak else int(not x.ndim), x.dtype.name) for x in xs)
    try:
        return _result_type(tuple(kinds), torch.get_default_dtype())
    except RuntimeError as error:
        raise Raised(error) from None


@functools.cache
def _result_type(kinds: tuple[tuple[int, str], ...], default: torch.dtype) -> np.dtype[Any]:
    """`kinds` are 0 for a tensor, 1 for one of rank 0 and 2 for a number, in that order, each with its dtype."""

    def example(kind: int, name: str) -> Any:
        dtype = np.dtype(name)
        return _EXAMPLES[dtype.kind] if kind == 2 else torch.empty([1][kind:], dtype=to_torch(dtype))

    first, *others = (example(*kind) for kind in kinds)
    for other in others or [first]:
        first = torch.empty(getattr(first, "shape", ()), dtype=torch.result_type(first, other))
    return to_numpy(first.dtype)


def promote(*operands: op.Operand) -> list[Tensor]:
    """The operands in their common dtype. An `int` that is too large for it wraps round, as in torch."""
    dtype = result_type(*operands)
    return [op.Cast(x, dtype) for x in operands]


def floating(*operands: op.Operand) -> list[Tensor]:
    """Likewise, for a function that takes integers as floats."""
    dtype = result_type(*operands)
    return [op.Cast(x, dtype if dtype.kind in "fc" else default_float()) for x in operands]


def cast(x: Tensor, dtype: np.dtype[Any] | None) -> Tensor:
    """For an optional `dtype` argument. A real one drops an imaginary part."""
    return x if dtype is None else op.Cast(x if dtype.kind in "bc" else op.Real(x), dtype)


def require_same(*xs: Tensor | None) -> None:
    """Products and convolutions do not promote."""
    found = list(dict.fromkeys(x.dtype for x in xs if x is not None))
    if len(found) > 1:
        raise Raised(RuntimeError(f"expected operands of the same dtype, but got {found[0]} and {found[1]}"))


def require_floats(name: str, *xs: Tensor) -> None:
    for x in xs:
        if x.dtype.kind not in "fc":
            raise Raised(RuntimeError(f"{name} is not implemented for {x.dtype}: it needs floating point tensors"))


def require_castable(source: np.dtype[Any], target: np.dtype[Any]) -> None:
    if source != target and not torch.can_cast(to_torch(source), to_torch(target)):
        raise Raised(RuntimeError(f"result type {source} can't be cast to the desired output type {target}"))


def common(*given: np.dtype[Any]) -> np.dtype[Any]:
    """What tensors of these dtypes have when they are joined."""
    return to_numpy(functools.reduce(torch.promote_types, map(to_torch, given)))
