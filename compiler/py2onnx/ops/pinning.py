"""Turning a run-time scalar into a constant, where a graph can take nothing else."""

from __future__ import annotations

from typing import Any

import numpy as np

from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Node, Region, Value, dims
from py2onnx.ops.arithmetic import equal
from py2onnx.ops.builder import Builder, current
from py2onnx.ops.checks import check
from py2onnx.ops.core import Operand, tensor
from py2onnx.ops.custom import NO_GRADIENT, OVERWRITTEN
from py2onnx.ops.emission import sizes_of
from py2onnx.ops.integers import EXACT
from py2onnx.ops.rebuilding import rebuild


def pin(x: Operand, why: str) -> Any:
    """The Python scalar that `x` is in the example; the graph rejects any other. `why` is a noun phrase: "the axis"."""
    if isinstance(x, (bool, int, float)):
        return x
    x, builder = tensor(x), current()
    if x.const is not None:
        return x.const.item()
    sizes = sizes_of(x)
    symbols = sorted(set(dims.symbols(sizes[0])), key=repr) if sizes else []
    if sizes and all(symbol.is_input_dimension and symbol.example is not None for symbol in symbols):
        builder.pinned.update({symbol: symbol.example or 0 for symbol in symbols})
        fixed = ", ".join(f"{symbol} = {symbol.example}" for symbol in symbols)
        builder.warn(f"{why} must be known at compile time, so the graph takes only the example's size: {fixed}")
        return dims.example(sizes[0])
    example = _example_value(x.value)
    if example is None:
        raise Refusal(f"{why} must be known at compile time, but depends on run-time data", "use a constant here")
    number = example.item()
    check(equal(x, number), ValueError, f"the graph was compiled for {why} being {number}")
    builder.warn(f"{why} must be known at compile time, so it is pinned to the example's value, {number}")
    return number


def _example_value(value: Value) -> np.ndarray | None:
    """What `value` is in the example, if that follows from the scalar inputs and the sizes."""
    examples, scratch = current().examples, Builder(Region())
    found: dict[Value, Value] = {}
    pending = [value]
    with scratch.active():
        while pending:
            top = pending[-1]
            array = _given(top, examples)
            node: Node | None = top.node
            if array is not None:
                found[top] = scratch.constant(array)
            elif node is None or node.regions or not node.inputs:
                return None
            elif missing := [x for x in node.inputs if x is not None and x not in found]:
                pending += missing
                continue
            elif top not in found:
                try:
                    outputs = rebuild(node, [x and found[x] for x in node.inputs], (EXACT, NO_GRADIENT, OVERWRITTEN))
                except Raised:
                    return None
                found.update(zip(node.outputs, outputs, strict=True))
            pending.pop()
    return found[value].const


def _given(value: Value, examples: dict[Value, np.ndarray]) -> np.ndarray | None:
    if value.const is not None:
        return value.const
    if value in examples:
        return np.asarray(examples[value], value.type.dtype)
    if value.sizes is not None and None not in (numbers := [dims.example(size) for size in value.sizes]):
        return np.array(numbers if value.type.rank else numbers[0], np.int64)
    return None
