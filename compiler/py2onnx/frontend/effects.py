"""What a call does to its arguments: which it writes to, and which must therefore not share memory."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

from py2onnx.errors import Location, Refusal
from py2onnx.frontend.inputs import Inputs, Mutable
from py2onnx.frontend.outputs import Outputs
from py2onnx.frontend.state import places
from py2onnx.frontend.state.carrying import Piece
from py2onnx.parser.flow import branches
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.state.heap import Cell
from py2onnx.parser.state.journal import Write
from py2onnx.parser.state.values import Array, Conflict, Rows
from py2onnx.program.layout import WRITTEN_PREFIX, Separate, Written


def declare_written(inputs: Inputs, outputs: Outputs) -> tuple[Written, ...]:
    """Add an output for each argument that the program has changed."""
    vm, written = inputs.vm, []
    for argument in inputs.mutable:
        if not _is_changed(vm, argument):
            continue
        try:
            in_place = _is_in_place(vm, argument)
            layout = outputs.declare_content(argument.value, f"{WRITTEN_PREFIX}/{argument.name}")
        except Refusal as refusal:
            refusal.cause = f"the argument `{argument.name}` is written to, so it is an output too: {refusal.cause}"
            refusal.stack = refusal.stack or _written_at(vm, argument)
            raise
        written.append(Written(argument.name, layout, in_place, _line(_written_at(vm, argument))))
    return tuple(written)


def _is_changed(vm: Interpreter, argument: Mutable) -> bool:
    content, first = branches.narrow(vm, vm.heap.peek(argument.cell)), vm.heap.journal.arguments[argument.cell]
    return content is not first or _has_lost_track(vm, first)


def _has_lost_track(vm: Interpreter, content: Any) -> bool:
    return isinstance(content, Rows) and content.pool is not None and isinstance(vm.heap.peek(content.pool), Conflict)


def _is_in_place(vm: Interpreter, argument: Mutable) -> bool:
    """Whether the caller's arrays get the new values. Otherwise the caller's list or dict gets new items."""
    first = vm.heap.journal.arguments[argument.cell]
    if not isinstance(first, Rows) or first.pool is None:
        return isinstance(argument.value, Array)
    found = {_changes_an_item(write) for write in vm.heap.journal.writes.get(argument.cell, ())}
    if len(found) > 1 or (found == {False} and _has_lost_track(vm, first)):
        cause = "the program changes both the list and, in place, arrays that it holds"
        raise Refusal(cause, "assign new arrays to the list: `xs[i] = xs[i] + 1`")
    return found != {False}


def _changes_an_item(write: Write) -> bool:
    before, after = write.before, write.after
    is_same_list = isinstance(before, Rows) and isinstance(after, Rows) and before.length is after.length
    return is_same_list and before.pool is after.pool


def _written_at(vm: Interpreter, argument: Mutable) -> tuple[Location, ...]:
    return next((write.stack for write in vm.heap.journal.writes.get(argument.cell, ())), ())


def _line(stack: tuple[Location, ...]) -> str:
    return str(stack[0]) if stack else ""


def separations(inputs: Inputs, written: tuple[Written, ...]) -> tuple[Separate, ...]:
    """The graph's inputs are separate. These are the pairs of arguments for which that shows."""
    journal, by_name = inputs.vm.heap.journal, {argument.name: argument for argument in inputs.mutable}
    found = []
    for write, other in itertools.product(written, inputs.mutable):
        argument = by_name[write.name]
        # The journal does not follow the arrays that are taken out of a list.
        has_items = write.in_place and any(_holds_arrays(journal.arguments[x.cell]) for x in (argument, other))
        if other is argument:
            is_seen = has_items
        else:
            is_written = any(other.name == each.name for each in written)
            is_seen = has_items or is_written or (argument.cell, other.cell) in journal.read_after_write
        if is_seen:
            found.append(Separate(write.name, other.name, write.in_place, write.line))
    for a, b in itertools.permutations(inputs.mutable, 2):
        if (a.cell, b.cell) in journal.compared:
            found.append(Separate(a.name, b.name, a.cell in journal.addressed, _line(journal.compared[a.cell, b.cell])))
    return tuple(found)


def _holds_arrays(content: Any) -> bool:
    return isinstance(content, Rows) and content.pool is not None


def orders_needed(inputs: Inputs) -> tuple[tuple[str, str], ...]:
    """The arguments that must be in C order, each with the line that depends on it."""
    ordered = inputs.vm.heap.journal.ordered
    return tuple((each.name, _line(ordered[each.cell])) for each in inputs.mutable if each.cell in ordered)


def kept(inputs: Inputs, held: Mapping[Cell, Piece]) -> tuple[tuple[str, str], ...]:
    """The arguments whose arrays may be among the state's objects, `held`; each with the line that keeps it."""
    found = []
    for argument in inputs.mutable:
        first = inputs.vm.heap.journal.arguments[argument.cell]
        cell = first.pool if _holds_arrays(first) else argument.cell if isinstance(argument.value, Array) else None
        if cell and (piece := next((held[each] for each in (cell, *cell.aliases) if each in held), None)):
            found.append((argument.name, _line(piece.written_at)))
    return tuple(found)


def refuse_writes_to_constants(vm: Interpreter, constants: Mapping[str, Any], model: Any) -> None:
    """An object that is passed as an argument has no input, so nothing could store a write to it."""
    objects = {f"`{name}`": value for name, value in constants.items() if not callable(value)}
    if objects and (changed := places.changed(vm)):
        paths = places.paths(vm, {"": model, **objects})
        for place in changed:
            if (path := paths.get(place.identity)) and path[0] in objects:
                raise Refusal(
                    f"this writes to the argument {path[0]}, an object that is compiled in as a constant",
                    "pass its arrays in a dict or a list; `stateful=True` keeps the writes in a stream instead, "
                    "and `stateful=False` drops them",
                    place.written_at(vm),
                )
