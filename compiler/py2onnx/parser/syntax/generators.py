"""Generators. A paused one is its variables and the `yield` to go on from, so paths join it like any other state."""

from __future__ import annotations

import ast
import types
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from py2onnx.errors import Raised, Refusal
from py2onnx.parser.flow import branches
from py2onnx.parser.source.scopes import hidden_name
from py2onnx.parser.state.frames import Exit, Frame, Outcome
from py2onnx.parser.state.heap import DEAD, Cell, Marker
from py2onnx.parser.state.values import PyValue
from py2onnx.parser.syntax import abandoning, calls, iteration, statements
from py2onnx.parser.syntax.iteration import DONE, Iterator

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

_START = Marker("start")


class Generator(Iterator):
    """State: a cell with the point to go on from, and the cells of its variables."""

    python_type = types.GeneratorType
    template: Frame

    @classmethod
    def start(cls, vm: Interpreter, frame: Frame) -> Generator:
        generator: Generator = cls.make(vm, vm.heap.new(_START, name="the generator"), *frame.cells.values())
        generator.template, generator.kind = frame, frame.scope
        return generator

    @property
    def is_guarded(self) -> bool:
        """Whether it can pause inside a `try` or a `with`."""
        return any(isinstance(node, (ast.Try, ast.With)) for node in self.template.scope.suspending)

    def _frame(self, vm: Interpreter) -> Frame:
        point, *cells = vm.settle(vm.read(self))
        variables = dict(zip(self.template.cells, cells, strict=True))
        return replace(self.template, cells=variables, result=Cell(vm.heap), resume_point=point)

    def step(self, vm: Interpreter, sent: Any = None, thrown: BaseException | None = None) -> PyValue:
        """Like `send`, or with `thrown` like `throw`; but the end is DONE, not an exception."""
        frame = self._frame(vm)
        point = frame.resume_point
        assert point is not None

        def conclude(way: Exit) -> Outcome:
            if way is not Exit.YIELD:
                vm.write(point, DONE)
                vm.heap.set(frame.result, DONE)
            return Exit.NORMAL

        def run(place: Any) -> Outcome:
            if thrown and place in (DONE, _START):
                raise Raised(thrown, deliberate=True)
            if place is DONE:
                return conclude(Exit.RETURN)
            frame.seeking = frozenset() if place is _START else frame.scope.around_yield[place]
            frame.sent, frame.thrown = sent, thrown
            abandoning.count(vm, frame, place, -1)
            vm.heap.set(point, DEAD)  # every way out sets it, and a loop must not keep the old one as an option
            return branches.finish(vm, vm.execute(frame.scope.body), conclude)

        def close(place: Any) -> Outcome:
            try:
                return run(place)
            except Raised as raised:
                if raised.exception is not thrown:
                    raise
                return conclude(Exit.RETURN)

        action = close if isinstance(thrown, GeneratorExit) else run
        calls.run_in(vm, frame, lambda: branches.fork_on(vm, vm.read(point), action))
        item = vm.read(frame.result)
        vm.heap.set(frame.result, DEAD)
        return item

    def push(self, vm: Interpreter, sink: Callable[[Any], Outcome], site: iteration.Site) -> bool:
        frame, consumers = self._frame(vm), list(vm.frames)
        assert frame.resume_point is not None
        # The consumer's exceptions would pass through the generator's own handlers.
        if self.is_guarded or vm.read(frame.resume_point) is not _START:
            return False

        def hand_over(item: PyValue) -> Outcome:
            producers, vm.frames = vm.frames, list(consumers)
            try:
                return sink(item)
            except (Raised, Refusal) as error:
                error.stack = error.stack or vm.stack()
                raise
            finally:
                vm.frames = producers

        vm.write(self, site.used_up())
        frame.sink, frame.sink_may_stop = hand_over, site.may_leave
        calls.run_in(vm, frame, lambda: branches.collapse(vm, vm.execute(frame.scope.body)))
        return True


def yielding(statement: ast.stmt) -> ast.Yield | ast.YieldFrom | None:
    """The `yield` that makes up `statement`, alone or as the value of an assignment."""
    value = statement.value if isinstance(statement, (ast.Expr, ast.Assign)) else None
    return value if isinstance(value, (ast.Yield, ast.YieldFrom)) else None


def execute_yield(vm: Interpreter, statement: ast.stmt, node: ast.Yield | ast.YieldFrom) -> Outcome:
    frame = vm.frame

    def received(value: PyValue) -> Outcome:
        for target in getattr(statement, "targets", ()):
            statements.assign(vm, target, value)
        return Exit.NORMAL

    def give(item: PyValue) -> Outcome:
        if frame.sink:
            return frame.sink(item)
        assert frame.resume_point is not None
        vm.write(frame.resume_point, node)
        abandoning.count(vm, frame, node, 1)
        vm.heap.set(frame.result, item)
        statements.retain(vm, frame.scope.liveness.after[statement])
        return Exit.YIELD

    resumed, frame.seeking = bool(frame.seeking), frozenset()
    if resumed and frame.thrown:
        raise Raised(frame.thrown, deliberate=True)
    if isinstance(node, ast.Yield):
        if resumed:
            return received(frame.sent)
        outcome = give(vm.evaluate(node.value) if node.value else None)
        return (
            branches.resume(vm, outcome, Exit.NORMAL, lambda: received(None))
            if isinstance(statement, ast.Assign)
            else outcome
        )
    if isinstance(statement, ast.Assign) or (resumed and frame.sent is not None):
        raise Refusal("`yield from` can pass on items, but not a result or a sent value")
    site, holder = iteration.Site(node, frame.sink_may_stop or not frame.sink), frame.cells[hidden_name(node)]
    if resumed:
        return iteration.go_on(vm, vm.read(holder), give, site)
    pausing = None if frame.sink else holder
    return branches.fork_on(
        vm, vm.evaluate(node.value), lambda source: iteration.for_each(vm, source, give, site, pausing)
    )
