"""Run-time checks, and the data dependencies that make them fire in the program's order.

A *token* is an int64 scalar that is always 0, and exists only once every check before it has passed. A check is
`Gather([0], Where(ok, token, site))`: it gives the next token, or fails with `idx=<site>` in the runtime's message.
The runtime ignores the order of nodes, so one that must wait for a check gets the token subtracted from an operand.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.rules.call import builder
from py2onnx.backend.targets import Target
from py2onnx.backend.targets.openvino.common import hidden_zero, zero_or_failure
from py2onnx.ir import Node, Region, TensorType, Value, dims
from py2onnx.ir.queries import is_small
from py2onnx.ops import Tensor, Trait

_FIRST_SITE = 900_001  # unlike any index that a program's own Gather is likely to fail on


@dataclass(frozen=True)
class Token:
    value: Tensor
    serial: int = 0  # later checks have larger ones; 0 means that there is nothing to wait for


class Ordering:
    def __init__(self, target: Target) -> None:
        self._target = target
        self.token = Token(op.tensor(0, np.int64))
        self.messages: dict[str, str] = {}
        self._serials = 0
        self._waited_for: dict[Value | None, int] = {}  # the latest token that a value depends on

    def advance(self, value: Tensor) -> None:
        self._serials += 1
        self.token = Token(value, self._serials)
        self._waited_for[value.value] = self._serials

    def check(self, node: Node, ok: Value) -> None:
        site = _FIRST_SITE + len(self.messages)
        self.messages[str(site)] = f"{node.location}: {node.failure}" if node.location else str(node.failure)
        token = self.token.value
        index = op.Where(ok, token, site) if ok.const is None else token + site
        if not self._target.tests_indices:
            return self.advance(zero_or_failure(index, node.failure))
        table = op.tensor([0], np.int64).value
        [passed] = op.current().emit("Gather", [table, index.value], [token.value.type], failure=node.failure)
        self.advance(Tensor(passed))

    def anchor(self, output: Value) -> None:
        """Make the token depend on `output`, so that its node runs."""
        if isinstance(output.type, TensorType):
            zero = (hidden_zero if self._target.shields_regions else _zero_after)(Tensor(output))
        else:
            zero = op.Min(_opaque(op.SequenceLength(output)), 0)
        self.advance(self.token.value + zero)

    def record(self, inputs: list[Value | None], outputs: list[Value]) -> None:
        if serial := self._latest(inputs):
            for output in outputs:
                if output.region is op.current().region:
                    self._waited_for[output] = max(serial, self._waited_for.get(output, 0))

    def delayed(self, node: Node, inputs: list[Value | None]) -> list[Value | None]:
        """`inputs`, changed so that `node` waits for the checks before it if it could fail or hang."""
        if self._latest(inputs) >= self.token.serial or node.op in ("If", "Check"):
            return inputs
        if node.op == "Loop":
            return [self._after_token(inputs[0] or op.tensor(op.INT64_MAX).value), *inputs[1:]]
        if op.may_raise(node) is None:
            return inputs
        tensors = [x for x in inputs if x and isinstance(x.type, TensorType) and x.type.dtype.kind != "b"]
        # A constant operand may be one that the runtime needs to know, unless it is an index.
        indexes = op.has(node, Trait.INDEXES)
        choices = [
            x
            for x in tensors
            if x.region is not None or (node.failure and "Reduce" not in node.op) or (indexes and _is_cheap(x))
        ]
        if not choices:
            return inputs
        chosen = min(choices, key=lambda x: (x.type.rank, not _is_cheap(x), x.type.dtype.kind != "i"))
        is_minor = node.failure is None and node.op not in ("ArgMax", "ArgMin")
        if op.current().region.parent is not None and is_minor and chosen.type.dtype.kind == "f":
            return inputs  # a copy on every trip is too much to pay for a better message
        return [self._after_token(x) if x is chosen else x for x in inputs]

    def output(self) -> Value:
        """The graph's `checks` output: an empty tensor."""
        result = TensorType(np.dtype(np.int64), (0,))
        # A runtime that goes on after a failure leaves any number in the token, which must not become a size.
        end = op.Min(_opaque(self.token.value), 0)
        return op.current().emit("Range", [op.tensor(0).value, end.value, op.tensor(1).value], [result])[0]

    def _latest(self, inputs: list[Value | None]) -> int:
        return max((self._waited_for.get(x, 0) for x in inputs), default=0)

    def _after_token(self, x: Value) -> Value:
        [result] = op.current().emit("Sub", [x, op.Cast(self.token.value, x.type.dtype).value], [x.type])
        result.sizes, builder().delayed[result] = x.sizes, x
        self._waited_for[result] = self.token.serial
        return result


def _is_cheap(operand: Value) -> bool:
    return is_small(operand, 1024)


def unanchored_nodes(body: Region) -> set[Node]:
    """The failing nodes that no result keeps alive, and the `If` and `Loop` nodes around them.

    Feeding a `Shape` does not count: the runtime folds that, and removes what fed it.
    """
    found: set[Node] = set()
    _find_unanchored(body, set(body.results), found)
    return found


def _find_unanchored(region: Region, read: set[Value | None], found: set[Node]) -> None:
    for node in reversed(region.nodes):
        anchored = node.op != "Shape" and not read.isdisjoint(node.outputs)
        for inner in node.regions:
            read.update(inner.results if anchored else ())
            _find_unanchored(inner, read, found)
        if (node.failure and not anchored) or any(not found.isdisjoint(inner.nodes) for inner in node.regions):
            found.add(node)
        if anchored or node in found:
            read.update(node.inputs)


def _zero_after(x: Tensor) -> Tensor:
    """0, in a form that no runtime can compute before it has `x`."""
    head = op.Cast(op.Reshape(x, [-1])[:1], np.int64)
    return op.Gather(op.Concat([_opaque(head), [0]]), -1)  # type: ignore[list-item]


def _opaque(x: Tensor) -> Tensor:
    """`x`, with nothing known that would let a builder fold it away."""
    unknown = TensorType(x.dtype, tuple(dims.fresh() for _ in x.dims))
    return Tensor(op.current().emit("Identity", [x.value], [unknown])[0])
