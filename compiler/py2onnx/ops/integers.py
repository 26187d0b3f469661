"""Python's unbounded `int` on 64 bits.

The parser marks a node as `EXACT` where it stands for an operation on Python ints. Until `passes.integers` has run,
such a node means the true result, however large. That pass sees the whole program, and pays only where it has to.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from py2onnx.ir import Failure, Node, Value
from py2onnx.ops.builder import claim_symbols, current
from py2onnx.ops.checks import check, fail
from py2onnx.ops.core import INT64_MAX, INT64_MIN, Tensor
from py2onnx.ops.reductions import ReduceMin

EXACT = "exact"  # an attribute. On a comparison with a float it is the position of the operand that was an int
# Python raises nothing here, so none of the program's handlers is concerned.
TOO_WIDE = Failure(OverflowError, "the result does not fit in the 64 bits that a graph gives an int")
_HIGHEST_POWER = 256  # beyond it only the sign matters, which saves computing huge numbers

# On Python ints. Powers and shifts that are far beyond 64 bits come out smaller than they are.
IDEAL: dict[str, Callable[..., int]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Abs": abs,
    "Pow": lambda a, b: a ** max(min(b, _HIGHEST_POWER + b % 2), 0),
    "LEFT": lambda a, b: a << max(min(b, _HIGHEST_POWER), 0),
    "RIGHT": lambda a, b: a >> max(b, 0),
}


def operation(node: Node) -> str:
    """The node's operator; for a shift, its direction."""
    return str(node.attributes["direction"]) if node.op == "BitShift" else node.op


def fits(number: int) -> bool:
    return INT64_MIN <= number <= INT64_MAX


def check_width(ok: Tensor) -> None:
    """Fail the run unless `ok`, because an int has outgrown the graph's."""
    if ok.const is None:
        check(ok, TOO_WIDE.kind, TOO_WIDE.message)
    elif not ok.const:
        fail(TOO_WIDE.kind, TOO_WIDE.message)


def require_fit(x: Tensor, dtype: np.dtype[Any]) -> None:
    """NumPy raises where Python numbers, which `x` holds, are beyond an integer `dtype`."""
    if dtype.kind not in "iu" or x.dtype in (dtype, np.bool_):
        return
    limits = np.iinfo(dtype)
    if x.dtype.kind == "f":
        check(ReduceMin(abs(x) < np.inf, keepdims=0), ValueError, "cannot convert float NaN or infinity to integer")
        ok = (x > min(limits.min - 1.0, float(np.nextafter(limits.min, -np.inf)))) & (x < limits.max + 1.0)
    else:
        ok = (x >= limits.min) & (x <= limits.max)
    check(ReduceMin(ok, keepdims=0), OverflowError, f"Python integer out of bounds for {dtype}")


def is_exact(value: Value) -> bool:
    return value.node is not None and EXACT in value.node.attributes


def exact(result: Tensor, *operands: Any, mark: int = 0, keep_size: bool = True) -> Tensor:
    """`result`, which was just built from `operands`, as a marked node. NumPy's wrapping one stays a node apart."""
    value, node = result.value, result.value.node
    if node is None or node.op == "Cast" or any(isinstance(x, Tensor) and x.value is value for x in operands):
        return result  # the builder found nothing to compute
    [marked] = current().emit(node.op, node.inputs, [value.type], {**node.attributes, EXACT: mark})
    if keep_size and marked.sizes is None:
        marked.sizes = value.sizes
        claim_symbols(marked)
    return Tensor(marked, result.weak)
