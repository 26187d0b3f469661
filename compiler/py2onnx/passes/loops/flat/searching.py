"""Many searches of one list of ints, by sorting. A search is `keys == key`, then whether any is true, or the first."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Node, Region, Value
from py2onnx.ir.queries import is_small, operands
from py2onnx.ops import Tensor

KEYS_OF_A_SEARCH = 64  # that can be sorted in the time that one search takes, at the least
_SHORT = 256  # keys that are as well compared with every key


def is_key(value: Value) -> bool:
    return not value.type.rank and value.type.dtype.kind in "iu" and value.type.dtype != np.uint64


def adds_a_stop(node: Node) -> bool:
    """Whether it is `Concat(hits, [True])`, so that the first true one is the length if there is no hit."""
    stop = operands(node)[-1].const if node.op == "Concat" and len(node.inputs) == 2 else None
    return stop is not None and stop.tolist() == [True]


def answers(node: Node, has_stop: bool) -> bool:
    """Whether `node` takes the first true one of hits that have a stop, or tells if any is true of those without."""
    is_right = node.op == ("ArgMax" if has_stop else "ReduceMax") and not node.attributes.get("select_last_index")
    return is_right and not node.outputs[0].type.rank


def search_nodes(node: Node, uses: Mapping[Value, list[Node | Region]]) -> list[Node]:
    """If `node` begins a search of a long list, the nodes that do the rest."""
    if node.op != "Equal":
        return []
    key, keys = sorted(operands(node), key=lambda x: x.type.rank)
    if not is_key(key) or keys.type.rank != 1 or is_small(keys, _SHORT):
        return []
    found, pending = [], [(reader, False) for reader in uses[node.outputs[0]]]
    for reader, has_stop in pending:  # it grows as it is read
        if not isinstance(reader, Node) or not (answers(reader, has_stop) or (adds_a_stop(reader) and not has_stop)):
            return []
        found.append(reader)
        pending += [(after, True) for after in uses[reader.outputs[0]] if reader.op == "Concat"]
    return found


def sort(x: Tensor) -> tuple[Tensor, Tensor]:
    """The order that sorts `x` and keeps ties as they are, and in that order whether each is the first of its value."""
    ordered, order = op.TopK(x, x.size_of(0), 0, largest=0)
    return order, op.Concat([op.tensor([True]), op.Not(op.Equal(ordered[1:], ordered[:-1]))])


def first_positions(*parts: Tensor) -> Tensor:
    """For each element of the joined `parts`, the position of the first that equals it."""
    order, is_first = sort(op.Concat([*(x.astype(np.int64) for x in parts), op.tensor([0], np.int64)]))  # never empty
    firsts = op.Gather(op.Compress(order, is_first, 0), op.CumSum(is_first.astype(np.int64)) - 1)
    return op.ScatterND(order, op.Unsqueeze(order, [1]), firsts)[:-1]
