"""Copying an `If`: it loses what its arms share, and becomes `Where` if little else is left."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Node, Region, Size, Value
from py2onnx.ir.editing import with_sizes
from py2onnx.ir.queries import is_small, made_by, needed_nodes, operands
from py2onnx.ops import Trait
from py2onnx.ops.inserting import placeholder
from py2onnx.ops.integers import TOO_WIDE
from py2onnx.ops.sizes import is_visible
from py2onnx.passes.simplify.structure import node_key

if TYPE_CHECKING:
    from py2onnx.passes.simplify.copier import Copier

_MOST_SPECULATED = 8  # nodes in both arms together; an If costs about as much as three


def copy_if(copier: Copier, node: Node) -> None:
    condition, sources = copier.read(operands(node)[0]), node.regions
    if negation := made_by(condition, "Not"):
        condition, sources = copier.read(operands(negation)[0]), sources[::-1]
    if condition.const is not None:
        for output, result in zip(node.outputs, copier.inline(sources[0 if condition.const else 1])):
            _forward(copier, output, result)
        copier.unsettled = True
        return
    shared = _copy_shared_nodes(copier, sources)
    builder = copier.builder
    arms = [Region(builder.region), Region(builder.region)]
    for arm, source, truth in zip(arms, sources, (True, False)):
        with builder.inside(arm):
            copier.conditions.learn(condition, truth)
            arm.results = copier.inline(source, shared)
    builder.location = node.location
    pairs = list(zip(arms[0].results, arms[1].results))
    remaining = []
    for old, pair in zip(node.outputs, pairs):
        value = copier.known_number(old) or _without_branching(condition, *pair)
        if value is None:
            remaining.append((old, pair))
        else:
            _forward(copier, old, value)
    copier.unsettled |= len(remaining) < len(pairs) or bool(shared)
    for side, arm in enumerate(arms):
        arm.results = [pair[side] for _, pair in remaining]
    if not node.attributes.get("any_rank") and _speculate(copier, condition, arms):
        for old, pair in remaining:
            _forward(copier, old, _select(condition, *map(copier.read, pair)))
        copier.unsettled = True
    else:
        _emit(copier, node, condition, arms, remaining)


def _forward(copier: Copier, old: Value, new: Value) -> None:
    if _is_absent(new):
        copier.values[old] = new
    else:
        copier.bind(old, new)


def _is_absent(value: Value) -> bool:
    return made_by(value, "Placeholder") is not None


def _without_branching(condition: Value, a: Value, b: Value) -> Value | None:
    present = [value for value in (a, b) if not _is_absent(value)]
    if not present:
        return placeholder(a.type)
    if not all(map(op.current().region.sees, present)):
        return None
    return _select(condition, a, b) if present[0] is present[-1] or _can_select(a, b) else None


def _can_select(a: Value, b: Value) -> bool:
    return _is_absent(a) or _is_absent(b) or (is_small(a) and a.type == b.type)


def _select(condition: Value, a: Value, b: Value) -> Value:
    if a is b or _is_absent(a) or _is_absent(b):
        return b if _is_absent(a) else a
    return op.Where(condition, a, b).value


def _copy_shared_nodes(copier: Copier, arms: Sequence[Region]) -> list[Node]:
    """Copy in front of the `If` the nodes that both arms have, and return them."""
    first, second = arms
    candidates = {node_key(node, {}): node for node in first.nodes if _can_share(node)}
    twins: dict[Value | None, Value] = {}
    moved: set[Value] = set()
    pairs: dict[Node, Node] = {}
    checks = iter([node for node in first.nodes if node.op == "Check" or node.regions])
    next_check, in_step = next(checks, None), True
    for node in second.nodes:
        twin = candidates.get(node_key(node, twins)) if _can_share(node) else None
        if twin is not None and (twin in pairs or any(x.region is first and x not in moved for x in operands(twin))):
            twin = None
        if (
            twin is not None
            and twin.failure is not None
            and (not in_step or (twin.op == "Check" and twin is not next_check))
        ):
            twin = None
        if twin is None:
            in_step = in_step and node.op != "Check" and not node.regions
            continue
        next_check = next(checks, None) if twin is next_check else next_check
        pairs[twin] = node
        twins.update(zip(node.outputs, twin.outputs))
        moved.update(twin.outputs)
    for twin, node in pairs.items():
        copier.copy_all(
            [twin], trust_types=all(a.type == b.type and a.sizes == b.sizes for a, b in zip(twin.outputs, node.outputs))
        )
        for ours, theirs in zip(twin.outputs, node.outputs):
            _forward(copier, theirs, copier.values[ours])
    return [*pairs, *pairs.values()]


def _can_share(node: Node) -> bool:
    return bool(node.inputs) and not node.regions and not op.is_random(node)


def _speculate(copier: Copier, condition: Value, arms: Sequence[Region]) -> bool:
    """Run both arms unconditionally, if that is safe and cheaper than choosing."""
    if not all(map(_can_select, arms[0].results, arms[1].results)):
        return False
    live = [needed_nodes(arm, arm.results, lambda node: bool(node.failure or node.regions)) for arm in arms]
    work = [node for nodes in live for node in nodes if node.op != "Placeholder"]
    # Overflow checks come with the arithmetic, and should not keep it in a branch.
    own = [node for arm in arms for node in needed_nodes(arm, arm.results, _can_fail_otherwise)]
    if sum(node.op != "Placeholder" for node in own) > _MOST_SPECULATED or len(work) > 2 * _MOST_SPECULATED:
        return False
    if not all(_is_harmless(node, copier.for_gradient) for node in work):
        return False
    if sum(node.op == "Check" and operands(node)[0].const is None for node in own) > 1:
        return False  # each costs a few nodes, which an arm that is not taken saves
    for nodes, skipped in zip(live, (op.Not(condition), op.tensor(condition))):
        for node in nodes:
            if node.failure is None:
                copier.copy_all([node], trust_types=False)
            else:
                copier.builder.location = node.location
                ok = op.Or(skipped, copier.read(operands(node)[0])).value
                op.rebuild(node, [ok])
                copier.conditions.learn(ok, True)
    return True


def _can_fail_otherwise(node: Node) -> bool:
    return node.failure not in (None, TOO_WIDE) or bool(node.regions)


def _is_harmless(node: Node, for_gradient: bool) -> bool:
    if node.op == "Check":
        return True
    if (
        node.regions
        or op.is_random(node)
        or op.may_raise(node)
        or not all(map(is_small, operands(node) + node.outputs))
    ):
        return False
    if node.op == "Gather":  # the bounds of a symbolic index may rest on the condition
        return operands(node)[1].const is not None
    if node.op == "Pow" and node.outputs[0].type.dtype.kind != "f":  # that is a loop of its own
        return False
    # The gradient of an arm that is not selected is 0 times its derivative, so that must be finite.
    if for_gradient and node.outputs[0].type.dtype.kind == "f" and not op.has(node, Trait.FINITE_SLOPE):
        factor = operands(node)[-1].const
        return node.op in ("Mul", "Div") and factor is not None and bool(np.all(np.isfinite(factor) & (factor != 0)))
    return True


def _emit(
    copier: Copier, node: Node, condition: Value, arms: list[Region], remaining: list[tuple[Value, tuple[Value, Value]]]
) -> None:
    outputs: dict[tuple[Value, Value], Value] = {}
    symbols: dict[Hashable, Size] = {}
    for old, pair in remaining:
        if pair not in outputs:
            outputs[pair] = copier.define(old, _joined_type(copier, old, pair, symbols))
    for side, arm in enumerate(arms):
        with copier.builder.inside(arm):
            arm.results = [
                placeholder(new.type) if _is_absent(pair[side]) else pair[side] for pair, new in outputs.items()
            ]
    copier.builder.add(Node("If", [condition], list(outputs.values()), dict(node.attributes), arms, node.location))
    for old, pair in remaining:
        copier.bind(old, outputs[pair])


def _joined_type(copier: Copier, old: Value, pair: tuple[Value, Value], symbols: dict[Hashable, Size]) -> Any:
    present = [value for value in pair if not _is_absent(value)]
    present = [value for value in present if not made_by(value, "SequenceEmpty")] or present
    if any(value.type.rank != old.type.rank for value in present):
        return with_sizes(old.type, [None] * old.type.rank)
    shape = []
    for recorded, *sizes in zip(old.type.shape, *(value.type.shape for value in present)):
        agreed = sizes[0] if sizes[0] == sizes[-1] and is_visible(sizes) else None
        shape.append(copier.translate(recorded) if agreed is None else agreed)
    type_ = with_sizes(old.type, shape)
    if len(present) == 2 and type_.shape != tuple(shape):  # axes that vary alike share a symbol
        keys = zip(*(value.type.shape for value in pair))
        made = zip(shape, type_.shape, keys)
        type_ = with_sizes(
            old.type,
            [symbols.setdefault(key, new) if size is None and new is not None else size for size, new, key in made],
        )
    return type_
