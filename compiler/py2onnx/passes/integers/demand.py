"""Which integers are read whole. Of the others only low bits matter, and wrapping round leaves those as they are."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from py2onnx.ir import Node, Region, Value
from py2onnx.ir.loops import Loop
from py2onnx.ir.queries import operands
from py2onnx.ops.integers import operation
from py2onnx.passes.integers.ranges import Ranges

_WHOLE = 65  # bits: more than the graph has


def needed_whole(body: Region, ranges: Ranges) -> set[Value]:
    pending = [(result, _WHOLE) for result in body.results]
    # For each value: an operand, how many more of its bits are needed than of the value, and how many at most.
    sources: dict[Value, list[tuple[Value, int, int]]] = defaultdict(list)
    for node in body.walk():
        passed_on, whole = _flow(node, ranges)
        pending += [(value, _WHOLE) for value in whole]
        for output, source, more, most in passed_on:
            sources[output].append((source, more, most))
    bits: dict[Value, int] = {}
    while pending:
        value, count = pending.pop()
        if count > bits.get(value, -1):
            bits[value] = count
            pending += [(source, min(count + more, most)) for source, more, most in sources.get(value, ())]
    return {value for value, count in bits.items() if count == _WHOLE}


def _flow(node: Node, ranges: Ranges) -> tuple[list[tuple[Value, Value, int, int]], list[Value]]:
    """The operands whose low bits give those of an output, and the operands that are read whole in any case."""
    inputs = operands(node)
    if node.op == "If":
        return [(*pair, 0, _WHOLE) for arm in node.regions for pair in zip(node.outputs, arm.results)], inputs
    if node.op == "Loop":
        loop = Loop(node)
        pairs = [(x, y) for s in loop.carried for x in (s.parameter, s.output) for y in (s.initial, s.result)]
        whole = [*filter(None, node.inputs[:2]), loop.go_on, *(scan.result for scan in loop.scanned)]
        return [(*pair, 0, _WHOLE) for pair in pairs], whole
    if not node.outputs or node.outputs[0].type.dtype != np.int64:
        return [], inputs
    low, more, most = [], 0, _WHOLE
    match operation(node):
        case "BitwiseAnd" if (mask := ranges.mask_of(node)) is not None:
            rest = [(node.outputs[0], x, 0, ranges[mask].high.bit_length()) for x in inputs if x is not mask]
            return rest, [mask]
        case "Add" | "Sub" | "Mul" | "Neg" | "BitwiseAnd" | "BitwiseOr" | "BitwiseXor" | "BitwiseNot" | "Identity":
            low = list(range(len(inputs)))
        case "LEFT" | "Pow":
            low = [0]
        case "RIGHT":
            low, more = [0], max(ranges[inputs[1]].high, 0)
        case "Where":
            low = [1, 2]
    whole = [x for position, x in enumerate(inputs) if position not in low]
    return [(node.outputs[0], inputs[position], more, most) for position in low], whole
