"""`raise`, `assert`, `try` and `with`. A handler runs for what is certain, or what `recovery` can test for."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Node
from py2onnx.ops.builder import Checkpoint
from py2onnx.ops.integers import TOO_WIDE
from py2onnx.parser.flow import branches, recovery
from py2onnx.parser.source.scopes import hidden_name
from py2onnx.parser.state.frames import Exit, Outcome
from py2onnx.parser.state.heap import DEAD, UNBOUND, Cell, Marker
from py2onnx.parser.state.values import PyValue
from py2onnx.parser.syntax import attributes, operators, statements

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

SKIP_BODY = Marker("skip")  # from `__enter__`: leave the block out of the graph


def execute_raise(vm: Interpreter, node: ast.Raise) -> Outcome:
    if node.exc is None:
        raise Raised(
            vm.handling[-1] if vm.handling else RuntimeError("No active exception to reraise"), deliberate=True
        )
    error = vm.settle(vm.evaluate(node.exc))
    if isinstance(error, type) and issubclass(error, BaseException):
        error = vm.call(error)
    if not isinstance(error, BaseException):
        raise Raised(TypeError("exceptions must derive from BaseException"))
    if vm.intercepting and not any(isinstance(n, (ast.Try, ast.With)) for n in ast.walk(vm.frame.scope.node)):
        kind, default, depth = vm.intercepting
        if isinstance(error, kind) and depth == len(vm.frames):  # as in `if self.done: raise StopIteration`
            return statements.give_back(vm, node, default)
    raise Raised(error, deliberate=True)


def execute_assert(vm: Interpreter, node: ast.Assert) -> Outcome:
    def fail() -> Outcome:
        error = vm.call(AssertionError, vm.evaluate(node.msg) if node.msg else ast.unparse(node.test))
        raise Raised(error if node.msg or vm.nesting.depth else AssertionError(), deliberate=True)

    if not __debug__:
        return Exit.NORMAL
    return branches.fork(vm, operators.negate(statements.condition(vm, node.test)), fail, lambda: Exit.NORMAL)


def _failures(nodes: Sequence[Node]) -> Iterator[tuple[type[BaseException], Node]]:
    for node in nodes:
        for region in node.regions:
            yield from _failures(region.nodes)
        if not node.regions and node.failure != TOO_WIDE and (kind := op.may_raise(node)):
            yield kind, node


def _refuse_if_caught(vm: Interpreter, start: Checkpoint, catches: Callable[[type[BaseException]], bool]) -> None:
    """Refuse if code built since `start` can fail at run time with an exception that the program would catch."""
    _refuse_any(vm, start, lambda kind, _: catches(kind))


def _refuse_any(vm: Interpreter, start: Checkpoint, is_caught: Callable[[type[BaseException], Node], bool]) -> None:
    for kind, node in _failures(start.region.nodes[start.node_count :]):
        if is_caught(kind, node):
            cause = f"whether this raises {kind.__name__} depends on run-time data; a graph cannot catch its failure"
            stack = (node.location, *vm.stack()[1:]) if node.location else vm.stack()
            raise Refusal(cause, "test the condition with `if` in place of catching the exception", stack)


def catching(vm: Interpreter, kind: type[BaseException], action: Callable[[], Any], default: Any) -> PyValue:
    """`action()`, or `default` where it raises `kind`."""
    start = vm.builder.checkpoint()
    outer, vm.intercepting = vm.intercepting, (kind, default, len(vm.frames) + 1)
    try:
        result = action()
    except Raised as raised:
        if not isinstance(raised.exception, kind):
            raise
        result = default
    finally:
        vm.intercepting = outer
    _refuse_if_caught(vm, start, lambda raised: issubclass(raised, kind))
    return result


def execute_try(vm: Interpreter, node: ast.Try) -> Outcome:
    def final(way: Exit) -> Outcome:
        if way is Exit.YIELD:
            return way
        return (
            branches.rename(vm, vm.execute(node.finalbody), Exit.NORMAL, way)
            if way is not Exit.NORMAL
            else vm.execute(node.finalbody)
        )

    if not node.finalbody or _resuming_in(vm, node.finalbody):
        return vm.execute(node.finalbody) if node.finalbody else _handle(vm, node)
    start, frame = vm.builder.checkpoint(), vm.frame
    swallows = any(isinstance(n, (ast.Return, ast.Break, ast.Continue)) for s in node.finalbody for n in ast.walk(s))
    try:
        with recovery.cleaning_up(vm):
            outcome = _handle(vm, node)
    except Raised as raised:
        raised.stack = raised.stack or vm.stack()
        pending = raised

        def again() -> Outcome:
            raise pending

        _refuse_if_caught(vm, start, lambda kind: swallows)
        return vm.execute(node.finalbody, again)
    frame.node = node
    _refuse_if_caught(vm, start, lambda kind: swallows)
    return branches.finish(vm, outcome, final)


def _resuming_in(vm: Interpreter, body: Sequence[ast.AST]) -> bool:
    return any(statement in vm.frame.seeking for statement in body)


def _handle(vm: Interpreter, node: ast.Try) -> Outcome:
    for part in (node.orelse, *(handler.body for handler in node.handlers)):
        if _resuming_in(vm, part):
            return vm.execute(part)
    return _Handlers(vm, node).run()


class _Handlers:
    """One run of a `try` with `except` clauses.

    A failure on the body's own level goes straight to its handler, with its exception. One inside a run-time branch or
    loop first leaves that as a `break` would, and only its class comes along.
    """

    def __init__(self, vm: Interpreter, node: ast.Try) -> None:
        self.vm, self.node, self.start = vm, node, vm.builder.checkpoint()
        self.caught_kind = Cell(vm.heap, name="the exception")
        self.kinds: set[type[BaseException]] = set()  # of the run-time failures that are caught

    def run(self) -> Outcome:
        vm, frame = self.vm, self.vm.frame
        pauses = any(isinstance(n, (ast.Yield, ast.YieldFrom)) for s in self.node.body for n in ast.walk(s))
        outer, frame.catching = frame.catching, None if pauses else self
        try:
            with recovery.noting(vm):
                ending = _ending(vm, lambda: vm.execute(self.node.body))
                points = [] if pauses else recovery.points_since(vm, self.start)
        finally:
            frame.catching = outer
        caught = self._caught(points, lambda _: True)
        passing = [point for point in points if not self._handler_for(point.kind)]
        _refuse_any(vm, self.start, lambda kind, node: node not in caught and self._is_missed(kind, node))
        if any(self._handler_for(point.kind) for point in points if point.node not in caught):
            recovery.forget_since(vm, self.start)  # that handler would run, and raise again
        if caught and isinstance(outer, _Handlers):  # the cuts would hide its failures in a branch
            caught |= outer._caught(passing, outer._needs_only_the_class)

        def handle(error: BaseException) -> Outcome:
            if isinstance(outer, _Handlers) and not self._handler_for(type(error)):
                return outer._leave(error)
            return self._handle(error)

        cuts = [point for point in points if point.node in caught]
        return recovery.recover(vm, cuts, _ending(vm, lambda: self._conclude(ending)), handle)

    def __call__(self, statement: Callable[[], Outcome]) -> Outcome:
        """See `Frame.catching`."""
        vm, start = self.vm, self.vm.builder.checkpoint()
        if start.region is self.start.region:
            return statement()
        ending = _ending(vm, statement)
        caught = self._caught(recovery.points_since(vm, start), self._needs_only_the_class)
        return recovery.recover(vm, list(caught.values()), ending, self._leave)

    def _leave(self, error: BaseException) -> Outcome:
        self.vm.heap.set(self.caught_kind, type(error))
        return Exit.CAUGHT

    def _needs_only_the_class(self, point: recovery.Point) -> bool:
        handler = self._handler_for(point.kind)
        return point.is_plain or not (handler and handler.name)

    def _caught(
        self, points: Sequence[recovery.Point], is_possible: Callable[[recovery.Point], bool]
    ) -> dict[Node, recovery.Point]:
        caught = {point.node: point for point in points if self._recovers(point.kind) and is_possible(point)}
        self.kinds.update(point.kind for point in caught.values())
        return caught

    def _is_missed(self, kind: type[BaseException], node: Node) -> bool:
        """A broad handler that has its purpose also covers sizes that do not fit. On those, the run fails."""
        is_unnamed = kind is ValueError or (kind is IndexError and self._handler_for(Exception) is not None)
        is_incidental = node.failure is None or (is_unnamed and kind not in self.kinds)
        has_purpose = self._handler_for(kind) in map(self._handler_for, self.kinds)
        return self._recovers(kind) and not (is_incidental and has_purpose)

    def _handler_for(self, kind: type[BaseException]) -> ast.ExceptHandler | None:
        for handler in self.node.handlers:
            if handler.type is None or issubclass(kind, self.vm.constant(self.vm.evaluate(handler.type), "`except`")):
                return handler
        return None

    def _recovers(self, kind: type[BaseException]) -> bool:
        handler = self._handler_for(kind)
        return handler is not None and (_may_jump_out(handler) or not _reraises(handler))

    def _handle(self, error: BaseException) -> Outcome:
        handler = self._handler_for(type(error))
        assert handler is not None
        return _run_handler(self.vm, handler, error)

    def _conclude(self, ending: Outcome | Raised) -> Outcome:
        vm, orelse = self.vm, self.node.orelse
        if isinstance(ending, Raised):
            if self._handler_for(type(ending.exception)) is None:
                raise ending
            ending.refuse_if_doubtful()
            return self._handle(ending.exception)

        def handled() -> Outcome:
            kinds = vm.read(self.caught_kind)
            vm.heap.set(self.caught_kind, DEAD)
            return branches.fork_on(vm, kinds, lambda kind: self._handle(recovery.bare(kind)))

        def otherwise(outcome: Outcome) -> Outcome:
            return branches.resume(vm, outcome, Exit.NORMAL, lambda: vm.execute(orelse)) if orelse else outcome

        return branches.resume(vm, ending, Exit.CAUGHT, handled, otherwise)


def _ending(vm: Interpreter, action: Callable[[], Outcome]) -> Outcome | Raised:
    try:
        return action()
    except Raised as raised:
        raised.stack = raised.stack or vm.stack()
        return raised


def _may_jump_out(node: ast.AST, in_loop: bool = False) -> bool:
    """A `break` or `continue` in a loop of the node's own stays inside it."""
    if isinstance(node, (ast.Return, ast.Break, ast.Continue)):
        return isinstance(node, ast.Return) or not in_loop
    body = node.body if isinstance(node, (ast.For, ast.While)) else []
    return any(_may_jump_out(child, in_loop or child in body) for child in ast.iter_child_nodes(node))


def _reraises(handler: ast.ExceptHandler) -> bool:
    return isinstance(handler.body[-1], ast.Raise)


def _run_handler(vm: Interpreter, handler: ast.ExceptHandler, error: BaseException) -> Outcome:
    def unbind() -> Outcome:
        if handler.name:
            statements.store(vm, handler.name, UNBOUND)
        return Exit.NORMAL

    if handler.name:
        statements.store(vm, handler.name, error)
    vm.handling.append(error)
    try:
        return vm.execute(handler.body, unbind)
    finally:
        vm.handling.pop()


def execute_with(vm: Interpreter, node: ast.With, first: int = 0) -> Outcome:
    if first == len(node.items):
        return vm.execute(node.body)
    item, frame = node.items[first], vm.frame
    holder = frame.cells.get(hidden_name(node))  # the managers, where the body may yield
    if holder and frame.seeking:
        manager = vm.read(holder)[first]
    else:
        manager = vm.settle(vm.evaluate(item.context_expr))
        if attributes.lookup(vm, vm.type_of(manager), "__exit__") is None:
            raise Raised(
                TypeError(f"'{vm.type_of(manager).__name__}' object does not support the context manager protocol")
            )
        entered = operators.special(vm, "__enter__", manager)
        if entered is SKIP_BODY:
            return statements.leave_out(vm, node)
        if holder:
            vm.heap.set(holder, (*(vm.read(holder)[:first] if first else ()), manager))
        if item.optional_vars:
            statements.assign(vm, item.optional_vars, entered)

    def leave(way: Exit) -> Outcome:
        if way is not Exit.YIELD:
            operators.special(vm, "__exit__", manager, None, None, None)
        return way

    start = vm.builder.checkpoint()
    try:
        with recovery.cleaning_up(vm):
            outcome = execute_with(vm, node, first + 1)
    except Raised as raised:
        raised.stack, error = raised.stack or vm.stack(), raised.exception
        _refuse_if_caught(vm, start, lambda kind: _may_swallow(vm, manager, kind))
        if not vm.constant(
            vm.truth(operators.special(vm, "__exit__", manager, type(error), error, None)), "`__exit__`"
        ):
            raise
        raised.refuse_if_doubtful()
        return Exit.NORMAL
    frame.node = node
    verdicts: dict[type, bool] = {}

    def swallows(kind: type[BaseException]) -> bool:
        if kind not in verdicts:
            verdicts[kind] = _may_swallow(vm, manager, kind)
        return verdicts[kind]

    _refuse_if_caught(vm, start, swallows)
    return branches.finish(vm, outcome, leave)


def _may_swallow(vm: Interpreter, manager: PyValue, kind: type[BaseException]) -> bool:
    """Try `__exit__` on an exception of `kind`, and undo what it did."""
    mark, checkpoint = vm.heap.mark(), vm.builder.checkpoint()
    try:
        error = kind.__new__(kind)
        return vm.truth(operators.special(vm, "__exit__", manager, kind, error, None)) is not False
    except Raised:
        return False
    finally:
        vm.heap.rollback(mark)
        vm.builder.rewind(checkpoint)
