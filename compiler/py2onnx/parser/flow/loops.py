"""Loops: unrolled where the trips are few and known, and otherwise a `Loop` whose state is found by a fixpoint."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Region, Symbol, TensorType, Value, dims
from py2onnx.ops import Tensor
from py2onnx.ops.builder import claim_symbols
from py2onnx.parser.flow import branches, recursion
from py2onnx.parser.flow.join import Join, Side
from py2onnx.parser.flow.outgrowing import outgrows
from py2onnx.parser.flow.phis import Carried
from py2onnx.parser.lists import identities, item_aliases
from py2onnx.parser.state.frames import Exit, Outcome
from py2onnx.parser.state.heap import DEAD, Cell, Changes, State
from py2onnx.parser.state.values import Choice

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

UNROLLING = State("unrolling")  # True or False under `flags.for_unroll`, else None
_SHORT = 16  # trips that are unrolled as a matter of course
_SHORT_NEST = 256  # likewise, of a nest of loops together
_LONGEST_UNROLLED = 4096  # trips, where nothing else works
_LONGEST_WITH_EXITS = 64  # likewise, if their number is unknown and each may be the last
_PURE_STATEMENTS = 20_000  # that a loop which adds no node may run at compile time
_MOST_PASSES = 24
_MOST_NESTED_PEELS = 3  # each one doubles the code inside it
_DEEPEST = 31


@dataclass(frozen=True)
class Trips:
    """A loop to run. It has either a `count`, or a `test` to make before each trip."""

    key: Hashable  # the same for this loop in every attempt at the program
    body: Callable[[Any], Outcome]  # takes the trip's number
    count: int | Tensor | None = None
    test: Callable[[], bool | Tensor] | None = None
    over_objects: bool = False  # its items are no tensors, so it must be unrolled
    has_else: bool = False
    endless: bool = False  # its test is a constant

    def run(self, vm: Interpreter, index: int | Tensor) -> Outcome:
        return branches.rename(vm, self.body(index), Exit.NORMAL, Exit.CONTINUE)

    def goes_on(self, vm: Interpreter, index: int) -> bool | Tensor:
        return branches.decided(vm, self.test() if self.test else self.count > index)  # type: ignore[operator]


class UnrollingFailed(Refusal):
    """Unrolling was no remedy, so the refusal that asked for it stands."""


class _TooLong(Exception):
    def __init__(self, could_go_on: bool) -> None:
        self.could_go_on = could_go_on


class _Outgrows(Exception):
    """The loop's constants go beyond 64 bits, so only unrolling is exact."""


class _Peel(Exception):
    """The first trip has to be compiled by itself."""


def repeat(vm: Interpreter, trips: Trips) -> Outcome:
    """Run a loop. It ends as NORMAL when it runs out; BREAK is kept apart from that only where `has_else`."""
    nesting = vm.nesting
    unrolled = nesting.unrolled
    nesting.drivers += 1
    try:
        outcome = _choose_strategy(vm, trips)
    finally:
        nesting.unrolled = unrolled
        nesting.drivers -= 1
        if not nesting.drivers:
            nesting.not_unrolled.clear()
    return outcome if trips.has_else else branches.rename(vm, outcome, Exit.BREAK, Exit.NORMAL)


def _choose_strategy(vm: Interpreter, trips: Trips) -> Outcome:
    nesting, count = vm.nesting, trips.count
    flag = vm.constant(vm.read(vm.state(UNROLLING)), "`for_unroll`")
    if flag and isinstance(count, Tensor):
        count = vm.constant(count, "`for_unroll`")
        trips = replace(trips, count=count)
    remedy = (UNROLLING, trips.key)
    if isinstance(count, Tensor) or (flag is False and not trips.over_objects and count != 0):
        return _run_time(vm, trips, 0, trips.goes_on(vm, 0) if trips.test else True)
    short = count is not None and (count <= 1 or (count <= _SHORT and count * nesting.unrolled <= _SHORT_NEST))
    if short or trips.over_objects or (flag and count is not None):
        nesting.unrolled *= max(count or 1, 1)
        return _unroll(vm, trips, lambda index, outcome: None)
    if remedy in vm.remedies:
        return _unroll(vm, trips, lambda index, outcome: _check_length(trips, index, outcome))
    if trips.key not in nesting.not_unrolled:
        mark, checkpoint, started = vm.heap.mark(), vm.builder.checkpoint(), vm.budget.statements

        def patience(index: int, outcome: Outcome | None) -> None:
            adds_nodes = len(checkpoint.region.nodes) > checkpoint.node_count
            long = count is not None or index > _SHORT or index * nesting.unrolled > _SHORT_NEST
            if (
                not isinstance(outcome, Exit)
                or (adds_nodes and long)
                or vm.budget.statements - started + index > _PURE_STATEMENTS
                or vm.budget.runs_low
            ):
                raise _TooLong(could_go_on=isinstance(outcome, Exit) or (outcome is not None and not trips.endless))

        try:
            return _unroll(vm, trips, patience)
        except _TooLong as stop:
            nesting.not_unrolled[trips.key] = stop.could_go_on
        vm.heap.rollback(mark)
        vm.builder.rewind(checkpoint)
    could_unroll = nesting.not_unrolled[trips.key] and (count is None or count <= _LONGEST_UNROLLED)
    mark, checkpoint = vm.heap.mark(), vm.builder.checkpoint()
    try:
        return _run_time(vm, trips, 0, trips.goes_on(vm, 0) if trips.test else True, remedy if could_unroll else None)
    except _Outgrows:
        vm.heap.rollback(mark)
        vm.builder.rewind(checkpoint)
        return _unroll_if_possible(vm, trips)
    except Refusal as refusal:
        refusal.remedies += [remedy] if could_unroll else []
        raise


def _unroll_if_possible(vm: Interpreter, trips: Trips) -> Outcome:
    mark, checkpoint = vm.heap.mark(), vm.builder.checkpoint()
    try:
        return _unroll(vm, trips, lambda index, outcome: _check_length(trips, index, outcome))
    except Refusal:  # a wide int has met a run-time one, perhaps on a trip that is never made
        vm.heap.rollback(mark)
        vm.builder.rewind(checkpoint)
    return _run_time(vm, trips, 0, trips.goes_on(vm, 0) if trips.test else True)


def _check_length(trips: Trips, index: int, outcome: Outcome | None) -> None:
    if index > (_LONGEST_WITH_EXITS if isinstance(outcome, dict) and trips.count is None else _LONGEST_UNROLLED):
        raise UnrollingFailed("this loop is too long to unroll")


def _unroll(vm: Interpreter, trips: Trips, watch: Callable[[int, Outcome | None], None]) -> Outcome:
    """`watch` is told of each trip after the first, and with None if its test is not known."""

    def step(index: int) -> Outcome:
        go = trips.goes_on(vm, index)
        if not isinstance(go, Tensor):
            return trips.run(vm, index) if go else Exit.NORMAL
        if index:
            watch(index, None)
        return _run_time(vm, trips, index, go)

    outcome: Outcome = Exit.CONTINUE
    for index in itertools.count():
        if index == trips.count:
            return branches.rename(vm, outcome, Exit.CONTINUE, Exit.NORMAL)
        if index:
            watch(index, outcome)
        outcome = branches.resume(vm, outcome, Exit.CONTINUE, lambda: step(index))  # noqa: B023
        if Exit.CONTINUE not in branches.exits(outcome):
            break
    return outcome


def _run_time(
    vm: Interpreter, trips: Trips, start: int, go: bool | Tensor, remedy: Hashable = None, peeled: bool = False
) -> Outcome:
    """The trips from `start` on, of which the first is made if `go`."""
    if go is False:
        return Exit.NORMAL
    if vm.nesting.loops >= _DEEPEST:
        raise branches.too_deep(vm)
    left = vm.heap.new(None)  # how the last trip left the loop, if it did
    fixpoint = _Fixpoint(vm, trips, start, go, left, remedy, peeled)
    try:
        fixpoint.run()
    except _Peel:
        pass
    else:
        way = vm.read(left)
        vm.heap.set(left, DEAD)
        if isinstance(way, Choice) and not fixpoint.may_run_out:  # `while True`
            way = Choice(tuple(option for option in way.options if option[1] is not None))
        return branches.fork_on(vm, way, lambda option: option or Exit.NORMAL)

    def rest() -> Outcome:
        return _run_time(
            vm, trips, start + 1, trips.goes_on(vm, start + 1) if trips.test else True, remedy, peeled=True
        )

    vm.nesting.peels += 1
    try:
        entered = go if trips.test else trips.goes_on(vm, start)
        return branches.fork(
            vm,
            entered,
            lambda: branches.resume(vm, trips.run(vm, start), Exit.CONTINUE, rest),
            lambda: Exit.NORMAL,
            peeled=True,
        )
    finally:
        vm.nesting.peels -= 1


@dataclass
class _Fixpoint:
    """Runs the body on a guess at the loop's state, widens the guess by what the body changed, and repeats.

    While the guess still grows, loops inside the body make one rough pass each. Otherwise the work would be exponential
    in the depth of the nest.
    """

    vm: Interpreter
    trips: Trips
    start: int
    go: bool | Tensor
    left: Cell
    remedy: Hashable
    peeled: bool
    may_run_out: bool = True  # whether it can end as NORMAL

    def run(self) -> None:
        vm, heap, builder, nesting = self.vm, self.vm.heap, self.vm.builder, self.vm.nesting
        since = heap.tick()
        state: Changes = {}
        parameters: list[Value] = []
        outline: list[tuple[str, object]] | None = None
        sketch, growing = True, ""
        for _ in range(_MOST_PASSES):
            checkpoint, sketches, links = builder.checkpoint(), nesting.sketches, len(heap.alias_log)
            try:
                body, go_on, end = self._pass(state, parameters, sketch)
            except (Raised, Refusal) as error:
                builder.rewind(checkpoint)
                if sketch and nesting.sketches > sketches and not nesting.sketching:
                    sketch = False  # the rough state may be to blame
                    continue
                raise self._explain(error, first=outline is None) from None
            carried = Carried(builder)
            sides = [Side(builder.region, {}), Side(body, state), Side(body, end)]
            join = Join(vm, sides, since, carried.add, loop=True, peeled=self.peeled)
            widened = join.run()
            worth_peeling = go_on is False or (join.first_trip_differs and nesting.peels < _MOST_NESTED_PEELS)
            if outline is None and worth_peeling and not self.peeled:
                builder.rewind(checkpoint)
                raise _Peel
            if nesting.sketching:
                nesting.sketches += 1
                carried.sketch(None if self.trips.test or go_on is not True else self._count())
                return heap.apply(widened)
            before, outline = outline, [*join.outline, *carried.outline()]
            new_alias = any(max(a.birth, b.birth) < since for a, b in heap.alias_log[links:])
            if is_stable(before, outline) and not new_alias:
                if not sketch or nesting.sketches == sketches:
                    self._emit(carried, body, go_on)
                    if self.remedy and outgrows(builder.region.nodes[-1]):
                        raise _Outgrows
                    for cell in () if nesting.loops else widened:
                        item_aliases.thin_out(vm, cell)
                    return heap.apply(widened)
                sketch = False
            growing = next((new[0] for old, new in zip(before or (), outline, strict=False) if old != new), growing)
            state, parameters = widened, carried.values
            builder.rewind(replace(checkpoint, node_count=len(builder.region.nodes)))
        what = f"`{growing}`" if growing.isidentifier() else "the state of this loop"
        raise Refusal(
            f"{what} changes its structure on every trip; a graph needs one structure", "keep a flat list instead"
        )

    def _pass(self, state: Changes, parameters: list[Value], sketch: bool) -> tuple[Region, bool | Tensor, Changes]:
        vm, nesting = self.vm, self.vm.nesting
        body = Region(vm.builder.region)
        trip = Value(TensorType(np.dtype(np.int64), ()), "trip", sizes=(dims.fresh("trip"),))
        for parameter in (trip, *parameters):
            claim_symbols(body.add_parameter(parameter))
            counter = dims.as_atom(parameter.sizes[0]) if parameter.sizes else None
            if self.remedy and isinstance(counter, Symbol) and (parameter is trip or self.trips.test):
                nesting.unrollable[counter] = self.remedy
        mark, sketching, node = vm.heap.mark(), nesting.sketching, vm.frame.node if vm.frames else None
        nesting.sketching, nesting.depth, nesting.loops = sketching or sketch, nesting.depth + 1, nesting.loops + 1
        try:
            with vm.builder.inside(body):
                vm.heap.apply(state)
                index = Tensor(trip, weak=True)
                if self.trips.count is not None:
                    vm.builder.assume(op.as_size(self.trips.count) - self.start - 1 - op.as_size(index))
                with identities.trip(vm):
                    go_on = recursion.with_room(lambda: self._trip(index + self.start if self.start else index))
        except (Raised, Refusal) as error:
            error.stack = error.stack or vm.stack()
            raise
        finally:
            nesting.sketching, nesting.depth, nesting.loops = sketching, nesting.depth - 1, nesting.loops - 1
            end = vm.heap.rollback(mark)
            if node is not None:
                vm.frame.node = node
        return body, go_on, end

    def _trip(self, index: Tensor) -> bool | Tensor:
        vm, trips = self.vm, self.trips
        go_on = Cell(vm.heap)
        self.may_run_out = trips.test is None or self.go is not True

        def conclude(way: Exit) -> Outcome:
            again = way is Exit.CONTINUE and (trips.test() if trips.test else True)
            stays = way is Exit.CONTINUE or (way is Exit.BREAK and not trips.has_else)
            self.may_run_out |= stays and again is not True
            vm.heap.set(go_on, again)
            vm.heap.set(self.left, None if stays else way)
            return Exit.NORMAL

        branches.finish(vm, trips.run(vm, index), conclude)
        return branches.decided(vm, vm.settle(vm.read(go_on)))

    def _explain(self, error: Raised | Refusal, first: bool) -> Exception:
        if isinstance(error, Refusal):
            return error
        if first and (error.deliberate or self.vm.nesting.depth or self.peeled):
            return _Peel()  # the trip becomes a check that it is not made
        return Refusal(f"{type(error.exception).__name__}: {error.exception}", stack=error.stack)

    def _emit(self, carried: Carried, body: Region, go_on: bool | Tensor) -> None:
        trips = self.trips
        if trips.test and self.go is True and go_on is True:
            raise Refusal("this loop never ends", "give it a condition that can become false, or a `break`")
        count = self._count()
        carried.emit(count, op.tensor(self.go) if trips.test or go_on is not True else None, body, op.tensor(go_on))

    def _count(self) -> Tensor | None:
        count = self.trips.count
        return None if count is None else op.tensor(count - self.start if self.start else count)


def is_stable(before: list[tuple[str, object]] | None, after: list[tuple[str, object]]) -> bool:
    """Whether a pass has left the loop's state as wide as it found it."""
    return before is not None and [token for _, token in before] == [token for _, token in after]
