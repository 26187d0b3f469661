"""Work that a loop's state does not need moves after it, and work that does not need the state moves before it.

It is then done for all trips at once. A loop whose trips are independent is left with nothing to do.
"""

from __future__ import annotations

from collections import Counter
from math import prod

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Node, Region, Size, TensorType, Value, dims
from py2onnx.ir.loops import FITS, PLAIN, Carried, Loop
from py2onnx.ir.queries import contains, has_failure, made_by, needed_nodes, operands, readers, reads
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import before, define
from py2onnx.ops.sizes import compute, given_positive, is_visible, number
from py2onnx.passes.integers.guards import is_overflow_check
from py2onnx.passes.loops.batching import Batch
from py2onnx.passes.loops.chunking import is_long, keeps_nothing, split_into_chunks
from py2onnx.passes.loops.traversal import copy_of, dependents, has_room, may_not_end, only_if_entered

_SMALL_ROW = 256  # elements that may be kept for each trip in any case
_GROWTH = 16  # how much larger a value may be than the rows that the loop reads or stacks anyway
_MOST_ELEMENTS = 1 << 22  # of a value for all trips, where that is tested at run time
_WINDOW_PER_NODE = 64  # elements that are gathered in the time of one node
_REDUCTIONS = {"Add": op.ReduceSum, "Max": op.ReduceMax, "Min": op.ReduceMin, "Or": op.ReduceMax, "And": op.ReduceMin}


def move_outputs_after(node: Node, for_gradient: bool) -> bool:
    """Loop(scan f(h)) -> f(Loop(scan h))"""
    loop = Loop(node)
    if node.attributes.get(PLAIN) or not has_room(node):
        return False
    movable = _batchable_nodes(loop, for_gradient)
    plan = _After(loop, set(filter(_Memory(loop).allows, movable)), for_gradient)
    if plan.core and loop.is_counted and not for_gradient and not _After(loop, movable, for_gradient).core:
        return _test_the_size_at_run_time(loop)
    if not plan.pays():
        return False
    if not for_gradient and keeps_nothing(loop) and is_long(loop):
        return loop.is_counted and split_into_chunks(loop)
    with only_if_entered(loop):
        plan.apply()
    return True


def move_inputs_before(node: Node, for_gradient: bool) -> bool:
    """Loop(step(h, f(x[t]))) -> y = f(x), Loop(step(h, y[t]))"""
    loop = Loop(node)
    if not loop.is_counted or node.attributes.get(PLAIN) or not has_room(node):
        return False
    body, memory, batchable = loop.body, _Memory(loop), _batchable_nodes(loop, for_gradient)
    stuck = dependents(body, [slot.parameter for slot in loop.carried])
    early, after_check = [], False
    for inner in body.nodes:
        movable = inner in batchable and stuck.isdisjoint(reads(inner)) and memory.allows(inner)
        if movable and not (after_check and inner.failure):
            early.append(inner)
        else:
            stuck.update(inner.outputs)
            after_check = after_check or contains(inner, {"Check"})
    cuts, kept = _cuts(loop, set(early))
    if len(kept) + len(cuts) >= len(body.nodes):
        return False
    if not for_gradient and keeps_nothing(loop) and is_long(loop):
        return not contains(node, {"ScatterND"}) and split_into_chunks(loop)  # chunks would hide its subscripts
    with only_if_entered(loop):
        batch = _start_batch(loop)
        for inner in early:
            batch.add(inner)
        body.nodes = kept
        with before(None, body):
            for value in cuts:
                define(value, op.Gather(batch.whole(value), loop.trip))
        op.current().add(loop.store())
    return True


def _cuts(loop: Loop, early: set[Node]) -> tuple[list[Value], list[Node]]:
    """The early values that the body will pick from their stacks, and the nodes that it keeps."""
    wanted, cuts, kept = set(loop.body.results), [], []
    for node in reversed(loop.body.nodes):
        outputs = [output for output in node.outputs if output in wanted]
        # Picking is no cheaper than these, and would hide what is known of an index.
        cheap = node.op in ("Split", "Expand") or any(output.sizes for output in outputs)
        if node not in early or (outputs and cheap):
            kept.append(node)
            wanted.update(reads(node))
        else:
            cuts += outputs
    return cuts[::-1], kept[::-1]


def _start_batch(loop: Loop, count: Tensor | None = None) -> Batch:
    if count is None:
        assert loop.count is not None
        size = number(loop.count)
        count = compute(given_positive(size)) if size is not None and is_visible([size]) else Tensor(loop.count)
    batch = Batch(count, in_lockstep=True)
    batch.stacks[loop.trip] = op.arange(count)
    return batch


def _batchable_nodes(loop: Loop, for_gradient: bool) -> set[Node]:
    """Found by trying each on made-up operands."""
    builder, found = op.current(), set()
    checks = {node.failure for node in loop.body.walk() if node.op == "Check" and not is_overflow_check(node)}
    checkpoint, trips = builder.checkpoint(), dims.fresh()
    count = Value(loop.trip.type, region=builder.region, sizes=(trips,))
    for node in loop.body.nodes:
        varying = [value for value in reads(node) if value.region is loop.body]
        if not all(isinstance(x.type, TensorType) and is_visible(x.type.shape) for x in varying):
            continue
        if len(checks) > 1 and contains(node, {"Check"}):  # which of them fails first depends on the trip
            continue
        if contains(node, {"Loop"}) and (for_gradient or _may_fail_first(loop, node)):
            continue
        batch = Batch(Tensor(count), in_lockstep=True)
        for x in varying:
            batch.stacks[x] = Tensor(Value(TensorType(x.type.dtype, (trips, *Tensor(x).dims)), region=builder.region))
        try:
            found.update([node] if batch.add(node) else [])
        except (Raised, Refusal):
            pass
        builder.rewind(checkpoint)
    return found


def _may_fail_first(loop: Loop, inner: Node) -> bool:
    """Whether an error might spare Python the trip on which `inner` would never end."""
    ahead = set(needed_nodes(loop.body, inner.outputs))
    others = list(Region(nodes=[node for node in loop.body.nodes if node not in ahead]).walk())
    others += [node for arm in inner.regions if inner.op == "If" for node in arm.walk()]
    return any(node.failure and not (node.op == "Check" and is_overflow_check(node)) for node in others)


class _Memory:
    """Keeps a loop that needs little memory from becoming one array that needs a great deal."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        rows = [scan.result for scan in loop.scanned]
        for node in loop.body.nodes:
            if node.op == "Gather" and operands(node)[0].region is not loop.body and number(node.inputs[1]) is not None:
                rows += node.outputs
        self._limits = [(_SMALL_ROW // _GROWTH, Counter[Size]()), *map(_volume, rows)]
        for node in loop.body.nodes:  # what is reshaped has as many elements, whatever its sizes are called
            if node.op == "Reshape" and _volume(node.outputs[0]) in self._limits:
                self._limits.append(_volume(operands(node)[0]))

    def allows(self, node: Node) -> bool:
        if self._loop.node.attributes.get(FITS):
            return True
        count = self._loop.count
        few = _MOST_ELEMENTS // max(int(count.const), 1) if count is not None and count.const is not None else 0
        return all(
            (not symbols and known <= few)
            or any(known <= _GROWTH * most and _is_covered(symbols, free) for most, free in self._limits)
            for known, symbols in map(_volume, _varying_values(node, self._loop.body))
        )


def _varying_values(node: Node, body: Region) -> list[Value]:
    inner = [output for region in node.regions for part in region.walk() for output in part.outputs]
    return [*(value for value in reads(node) if value.region is body), *inner, *node.outputs]


def _volume(value: Value) -> tuple[int, Counter[Size]]:
    """The number of elements, as a constant factor and the symbolic ones."""
    shape = Tensor(value).dims if isinstance(value.type, TensorType) else ()
    return prod(size for size in shape if isinstance(size, int)), Counter(s for s in shape if not isinstance(s, int))


def _is_covered(sizes: Counter[Size], free: Counter[Size]) -> bool:
    """Whether each of `sizes` has a counterpart in `free`. Sizes that broadcast together count as equal."""
    left = list(free.elements())
    for size in sizes.elements():
        match = next((other for other in left if dims.broadcast(size, other) in (size, other)), None)
        if match is None:
            return False
        left.remove(match)
    return True


def _test_the_size_at_run_time(loop: Loop) -> bool:
    """Whole arrays where they are small enough, and the loop where they are not."""
    assert loop.count is not None
    node, memory = loop.node, _Memory(loop)
    large = [x for inner in loop.body.nodes if not memory.allows(inner) for x in _varying_values(inner, loop.body)]
    shapes = dict.fromkeys(Tensor(x).dims for x in large)
    largest = op.Max(*(compute(prod(shape)) for shape in shapes))

    fits = op.LessOrEqual(largest, op.Div(_MOST_ELEMENTS, op.Max(loop.count, 1)))
    if any(_slides_by_elements(inner, loop) for inner in loop.body.nodes):
        fits = op.And(fits, largest <= _WINDOW_PER_NODE * len(loop.body.nodes))
    values = op.cond(fits, lambda: copy_of(node, {FITS: True}), lambda: copy_of(node, {PLAIN: True}))
    for output, value in zip(node.outputs, values):
        define(output, value)
    return True


def _slides_by_elements(node: Node, loop: Loop) -> bool:
    """Whether `node` is `x[..., t : t + k]`, which for all trips at once is gathered element by element."""
    if node.op != "Slice":
        return False
    x, starts, _, axes, *_steps = operands(node)
    return starts.region is loop.body and axes.sizes == (x.type.rank - 1,)


class _After:
    """Splits a body into the `core` that the state needs, and the `late` nodes."""

    def __init__(self, loop: Loop, movable: set[Node], for_gradient: bool) -> None:
        self.loop, body = loop, loop.body
        uses = readers(body)
        self.totals = {
            node: slot
            for slot in loop.carried
            if (node := slot.result.node) in movable and node and _accumulates(node, slot, uses, for_gradient)
        }
        last_only = [slot for slot in loop.carried if not uses[slot.parameter] and slot.result.node in movable]
        if loop.count is None:  # an index that is out of range may be what ends it
            movable = {node for node in movable if not node.failure}
        roots = [slot.result for slot in loop.carried if slot not in last_only and slot not in self.totals.values()]
        self.core = needed_nodes(body, [loop.go_on, *roots], lambda node: node not in movable)
        if self.core:  # a check may be what makes the core safe
            core = set(self.core)
            guarded = [slot.result for slot in self.totals.values() if len(uses[slot.parameter]) > 1]
            stays = has_failure if may_not_end(core) else lambda node: contains(node, {"Check"})
            self.core = needed_nodes(body, guarded, lambda node: node in core or stays(node))
        staying = set(self.core)
        self.late = [node for node in body.nodes if node not in staying]
        self.totals = {node: slot for node, slot in self.totals.items() if node not in staying}
        self.finished = [slot for slot in last_only if slot.result.node not in staying] + list(self.totals.values())
        made = {output for node in self.late for output in node.outputs}
        made.update([loop.trip], (slot.parameter for slot in self.totals.values()))
        self.sources = list(
            dict.fromkeys(x for node in self.late for x in reads(node) if x.region is body and x not in made)
        )
        self.moved = [scan for scan in loop.scanned if scan.result in made or scan.result.region is not body]

    def pays(self) -> bool:
        """Stacking a value costs about as much as a node, and a product gains the most from being done at once."""
        if not self.core and self.loop.is_counted:
            return True
        stacked = {scan.result for scan in self.loop.scanned}
        saved = sum(3 if node.op in ("MatMul", "Gemm") else 1 for node in self.late) + len(self.moved)
        return bool(self.late) and saved - sum(source not in stacked for source in self.sources) > 1

    def apply(self) -> None:
        loop = self.loop
        loop.scanned = [scan for scan in loop.scanned if scan not in self.moved]
        loop.carried = [slot for slot in loop.carried if slot not in self.finished]
        loop.body.nodes = self.core
        stacks = {source: Tensor(loop.scan(source, source.type.shape)) for source in self.sources or [loop.trip]}
        op.current().add(loop.store())
        batch = _start_batch(loop, None if loop.is_counted else op.tensor(next(iter(stacks.values())).size_of(0)))
        for source in self.sources:
            stacks[source].value.type = TensorType(source.type.dtype, (op.as_size(batch.count), *Tensor(source).dims))
            batch.stacks[source] = stacks[source]
        for node in self.late:
            if node in self.totals:
                _accumulate(batch, node, self.totals[node])
            else:
                batch.add(node)
        for slot in self.finished:
            if slot not in self.totals.values():
                define(slot.output, op.Gather(batch.whole(slot.result), -1))
        for scan in self.moved:
            define(scan.output, batch.whole(scan.result))


def _accumulates(node: Node, slot: Carried, uses: dict[Value, list[Node | Region]], for_gradient: bool) -> bool:
    """Whether `node` is `total = total + x`, or the like, and only its overflow check reads the old total too."""
    if node.op not in _REDUCTIONS or node not in uses[slot.parameter] or slot.result.type != slot.parameter.type:
        return False
    others = list(uses[slot.parameter])
    others.remove(node)
    later = node.outputs[0].region.nodes if others and node.op == "Add" and node.outputs[0].region else [node]
    if not all(other in later[later.index(node) + 1 :] and only_guards(other, uses) for other in others):
        return False
    if made_by(slot.initial, "Placeholder") or slot.result.type.dtype == "float16":
        return False
    return node.op == "Add" or (not for_gradient and len(uses[slot.result]) == 1)


def only_guards(reader: Node | Region, uses: dict[Value, list[Node | Region]], depth: int = 5) -> bool:
    if not isinstance(reader, Node) or reader.op == "Check" or not depth:
        return isinstance(reader, Node) and is_overflow_check(reader)
    return all(only_guards(after, uses, depth - 1) for output in reader.outputs for after in uses[output])


def _accumulate(batch: Batch, node: Node, slot: Carried) -> None:
    [term] = (x for x in operands(node) if x is not slot.parameter)
    if node.op != "Add":
        define(slot.output, op.rebuild(node, [slot.initial, _REDUCTIONS[node.op](batch.whole(term), [0], 0).value])[0])
        return
    first = op.Unsqueeze(slot.initial, [0])
    terms = op.Expand(_aligned(batch, term, first.ndim - 1), first.shape)
    running = op.CumSum(op.Concat([first, terms], 0))  # which adds in Python's order, and so rounds as it does
    batch.stacks[slot.parameter], batch.stacks[slot.result] = running[:-1], running[1:]
    define(slot.output, op.Gather(running, -1))


def _aligned(batch: Batch, value: Value, rank: int) -> Tensor:
    return op.Unsqueeze(batch.whole(value), range(1, 1 + rank - value.type.rank))
