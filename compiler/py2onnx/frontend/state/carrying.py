"""One parse of a program, with an input and an output for each place that may be state."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from py2onnx.errors import Location, Raised, Refusal
from py2onnx.frontend.state import dependence, places, schemas
from py2onnx.frontend.state.places import Place
from py2onnx.frontend.state.schemas import Opaque, Schema, Slots
from py2onnx.ir import Graph, Value
from py2onnx.ops.builder import claim_symbols
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.state.heap import UNBOUND, Cell, Holds
from py2onnx.parser.state.values import Array, Conflict
from py2onnx.program.layout import PAST_PREFIX, STATE_PREFIX

# Calls the model on the same arguments again, and gives the layout and the values of what comes out.
Call = Callable[[], tuple[object, list[Value]]]


@dataclass
class Piece:
    """A place that one call writes and the next may read."""

    name: str
    schema: Schema
    written_at: tuple[Location, ...]


@dataclass
class Plan:
    """What the parses so far have found out."""

    pieces: dict[Place, Piece] = field(default_factory=dict)
    ignored: set[Place] = field(default_factory=set)  # found to be no state
    # A mutable part of the state, by name, that may be the same object as another, or as one of the user's own.
    aliases: dict[tuple[str, str | Place], None] = field(default_factory=dict)

    def sharing_objects_with(self, chosen: list[Place]) -> list[Place]:
        """The other pieces that may hold the same object of the user's as one of `chosen`, like buffers that swap."""

        def objects(place: Place) -> set[Place]:
            name = self.pieces[place].name
            held = (other for part, other in self.aliases if part == name or part.startswith((f"{name}.", f"{name}[")))
            return {other for other in held if isinstance(other, Place)}

        shared = set[Place]().union(*map(objects, chosen))
        return [place for place in self.pieces if place not in chosen and objects(place) & shared]


class Carrier:
    def __init__(self, vm: Interpreter, graph: Graph, plan: Plan, roots: Mapping[str, Any]) -> None:
        self.vm, self.graph, self.plan, self._roots = vm, graph, plan, roots
        self.inputs: dict[Place, list[Value]] = {}
        self.outputs: dict[Place, list[Value]] = {}
        self.is_settled = True  # whether the inputs can hold all that this call leaves behind
        self._first: dict[Place, list[Value]] = {}
        self.results: list[Value] = []
        self.held: dict[Cell, Piece] = {}  # the objects that the state consists of
        self._mark = self._start = 0

    def declare(self) -> None:
        """Put inputs in the places of the plan, before the call."""
        vm, slots, taken = self.vm, Slots(), set[str]()
        self._first = self._pack_all(lambda place: place.initial(vm))
        self.is_settled = True  # that may have added aliases, which are in time
        for place, piece in self.plan.pieces.items():
            inputs = self.inputs[place] = []
            for name, kind in schemas.ports(piece.schema, piece.name):
                inputs.append(self.graph.body.add_parameter(Value(kind, f"{PAST_PREFIX}/{_unused(name, taken)}")))
                claim_symbols(inputs[-1])
            place.set(vm, schemas.unpack(vm, piece.schema, piece.name, iter(inputs).__next__, slots))
        for name, other in self.plan.aliases:
            others = [other.cell(vm)] if isinstance(other, Place) else slots.get(other, [])
            for pair in itertools.product(slots.get(name, []), others):
                vm.heap.link(*pair)
        self._mark, self._start = vm.heap.mark(), vm.heap.tick()

    def collect(self, outcome: tuple[object, list[Value]], call_again: Call) -> None:
        """After the call, whose results are `outcome`: compute the outputs, and widen the plan if it falls short."""
        self.results = outcome[1]
        for place, piece in self.plan.pieces.items():
            schema = schemas.merge(piece.schema, self._describe(place, place.get(self.vm)))
            self.is_settled &= schema == piece.schema
            piece.schema = schema
        if self.is_settled:
            self.outputs = self._pack_all(lambda place: place.get(self.vm))
        if not (changed := self._changed()) or not (read := [p for p in changed if p.was_read(self.vm)]):
            return
        found = {place: self._piece(place) for place in changed}
        varying = dependence.varying(self.graph.body)
        constant = {place: kept for place in changed if (kept := self._constant(place, varying))}
        suspects = [place for place in read if place not in constant or self._is_no_cache(place)]
        if not suspects and self.is_settled:
            suspects = self._not_caches(constant, read, found, outcome, call_again)
        self._add({place: found[place] for place in suspects})

    def add_outputs(self) -> None:
        """Put the state last among the graph's inputs and outputs."""
        body, past = self.graph.body, [value for inputs in self.inputs.values() for value in inputs]
        body.parameters = [*(value for value in body.parameters if value not in past), *past]
        body.results += [value for place in self.inputs for value in self.outputs[place]]
        self.graph.output_names += [STATE_PREFIX + value.name.removeprefix(PAST_PREFIX) for value in past]

    def initial_state(self) -> dict[str, Any]:
        pairs = (pair for place, inputs in self.inputs.items() for pair in zip(inputs, self._first[place], strict=True))
        return {port.name: _evaluated(value) for port, value in pairs}

    def _holds(self, place: Place) -> Holds:
        return place.cell(self.vm).holds if place.key is UNBOUND else "value"

    def _key(self, place: Place) -> int:
        """The id by which this parse knows the object."""
        return id(place.array(self.vm).origin) if place.part == "array" else place.identity

    def _describe(self, place: Place, value: Any) -> Schema:
        vm = self.vm
        if vm.gradient and place.part == "array" and vm.stored.get(self._key(place)) in vm.parameters.values():
            return Opaque("it is a parameter, whose gradient is wanted; change it between calls instead")
        return schemas.describe(vm, value, self._holds(place))

    def _changed(self) -> list[Place]:
        """The changed places outside the plan. A gradient program has its own outputs for running averages."""
        plan, averages = self.plan, map(id, self.vm.persistents.values() if self.vm.gradient else ())
        covered = {*averages, *(p.identity for p in plan.pieces if p.key is UNBOUND and p.part == "contents")}
        return [
            place
            for place in places.changed(self.vm)
            if place not in plan.pieces
            and place not in plan.ignored
            and (place.part == "attributes" or self._key(place) not in covered)
        ]

    def _piece(self, place: Place) -> Piece:
        vm = self.vm
        with vm.heap.overlay({cell: cell.initial for cell in vm.heap.journal.writes if not cell.birth}):
            before = self._describe(place, place.initial(vm))
        return Piece("", schemas.merge(before, self._describe(place, place.get(vm))), place.written_at(vm))

    def _add(self, found: Mapping[Place, Piece]) -> None:
        vm, pieces = self.vm, self.plan.pieces
        known = places.paths(vm, self._roots) if found else {}
        taken = {path.strip("/") for path in vm.persistents if vm.gradient} | {p.name for p in pieces.values()}
        for place, piece in sorted(found.items(), key=lambda item: item[0].key is UNBOUND):  # attributes name first
            if place.key is UNBOUND:  # a dict whose keys turn out to change is carried as a whole
                for other in [p for p in pieces if (p.identity, p.part) == (place.identity, place.part)]:
                    del pieces[other]
            piece.name = _unused(places.name_of(place, known), taken)
            pieces[place], self.is_settled = piece, False

    def _pack_all(self, value_at: Callable[[Place], Any]) -> dict[Place, list[Value]]:
        packed, slots = {}, Slots()
        self.held = {}
        for place, piece in self.plan.pieces.items():
            try:
                packed[place] = schemas.pack(
                    self.vm, value_at(place), piece.schema, piece.name, slots, self._holds(place)
                )
            except Refusal as refusal:
                packed[place], piece.schema, self.is_settled = [], Opaque(refusal.cause), False
            self.held = {cell: piece for cells in slots.values() for cell in cells} | self.held
        self._note_aliases(slots)
        return packed

    def _note_aliases(self, slots: Slots) -> None:
        """Inputs are separate, so where Python may have one object, a write to one must spoil the other."""
        outside, before = places.by_cell(self.vm) if slots else {}, len(self.plan.aliases)
        holders: dict[Cell, list[str]] = {}
        for name, cells in slots.items():
            for cell in cells:
                holders.setdefault(cell, []).append(name)
        for cell, names in holders.items():
            for name, other in itertools.product(names, (cell, *cell.aliases)):
                partners: list[str | Place] = [n for n in holders.get(other, ()) if n != name or cell in cell.aliases]
                partners += [outside[other]] if other in outside else []
                self.plan.aliases.update(dict.fromkeys((name, partner) for partner in partners))
        self.is_settled &= len(self.plan.aliases) == before

    # Caches

    def _is_no_cache(self, place: Place) -> bool:
        """It takes no second call to see that of a counter, or of buffers that change places."""
        before, after = self.vm.lift(place.initial(self.vm)), self.vm.lift(place.get(self.vm))
        if isinstance(before, Array) and isinstance(after, Array):
            return not after.storage.birth and bool(
                self.vm.heap.journal.writes.keys() & {before.storage, after.storage}
            )
        return type(before) is int and type(after) is int and after == before + 1

    def _stored(self, place: Place) -> tuple[Schema, list[Value]]:
        value = place.get(self.vm)
        schema = self._describe(place, value)
        return schema, schemas.pack(self.vm, value, schema, "", {}, self._holds(place))

    def _constant(self, place: Place, varying: set[Value]) -> tuple[Schema, list[Value]] | None:
        """What the call has left in `place`, if that is the same whatever the inputs."""
        count = len(self.graph.body.nodes)
        try:
            schema, values = self._stored(place)
        except Refusal:
            return None
        if len(self.graph.body.nodes) > count:
            varying |= dependence.varying(self.graph.body)
        return (schema, values) if varying.isdisjoint(values) and not schemas.has_opaque(schema) else None

    def _not_caches(
        self,
        constant: Mapping[Place, tuple[Schema, list[Value]]],
        read: list[Place],
        found: dict[Place, Piece],
        outcome: tuple[object, list[Value]],
        call_again: Call,
    ) -> list[Place]:
        """The call has left only constants where it reads. If a second call does just the same, they are no state.

        Otherwise, these are the places to carry. A flag comes before an array, which may yet prove to be a cache.
        """
        vm, body = self.vm, self.graph.body
        flags = [place for place in read if all(not value.type.rank for value in constant[place][1])]
        state = {place: self._stored(place) for place in self.plan.pieces if self.outputs[place]}
        checkpoint, first_call = vm.builder.checkpoint(), list(body.nodes)
        self._start_again({p: p.get(vm) if p in constant else Conflict("an earlier call's value") for p in found})
        try:
            layout, results = call_again()
            again = {place: self._stored(place) for place in (*constant, *state)}
            numbers = dependence.Numbering(body)

            def signature(schema: object, values: list[Value]) -> Hashable:
                return schema, numbers.of(values)

            later = {place: self._piece(place) for place in self._changed() if place not in found}
            found |= later
            if moved := [place for place in constant if signature(*constant[place]) != signature(*again[place])]:
                return moved
            checks = {numbers.nodes[node] for node in body.nodes if dependence.may_fail(node)}
            is_same = (
                signature(*outcome) == signature(layout, results)
                and all(signature(*state[place]) == signature(*again[place]) for place in state)
                and checks <= {numbers.nodes[node] for node in first_call}
            )
            return [] if is_same and not later else flags or read
        except (Raised, Refusal):
            return flags or read
        finally:
            vm.builder.rewind(checkpoint)

    def _start_again(self, left: Mapping[Place, Any]) -> None:
        """Undo the call, but for the objects that it has made and the values in `left`."""
        heap = self.vm.heap
        heap.apply({cell: content for cell, content in heap.rollback(self._mark).items() if cell.birth > self._start})
        for place, value in left.items():
            place.set(self.vm, value)


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def _evaluated(value: Value) -> Any:
    """The array or the list of arrays that `pack` has made of the model's own data."""
    if (array := value.weight if value.const is None else value.const) is not None:
        return array
    assert value.node is not None
    inputs, attributes = [_evaluated(each) for each in value.node.inputs if each], value.node.attributes
    match value.node.op:
        case "SequenceEmpty" | "SequenceConstruct":
            return inputs
        case "Unsqueeze":
            return np.expand_dims(inputs[0], tuple(inputs[1]))
        case "Concat":
            return np.concatenate(inputs, attributes["axis"])
    raise Refusal("the present value of the model's state cannot be stored", "reset it before compiling")
