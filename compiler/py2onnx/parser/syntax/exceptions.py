"""`raise`, `assert`, `try` and `with`. Handlers run for exceptions that are certain; a graph cannot catch its own."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Node
from py2onnx.ops.builder import Checkpoint
from py2onnx.ops.integers import TOO_WIDE
from py2onnx.parser.flow import branches
from py2onnx.parser.source.scopes import hidden_name
from py2onnx.parser.state.frames import Exit, Outcome
from py2onnx.parser.state.heap import UNBOUND, Marker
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
    for kind, node in _failures(start.region.nodes[start.node_count :]):
        if catches(kind):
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
    start = vm.builder.checkpoint()

    def handler_for(kind: type[BaseException]) -> ast.ExceptHandler | None:
        for handler in node.handlers:
            if handler.type is None or issubclass(kind, vm.constant(vm.evaluate(handler.type), "`except`")):
                return handler
        return None

    def recovers(kind: type[BaseException]) -> bool:
        handler = handler_for(kind)
        leaves = handler and any(isinstance(n, (ast.Return, ast.Break, ast.Continue)) for n in ast.walk(handler))
        return handler is not None and (bool(leaves) or not _reraises(handler))

    try:
        outcome = vm.execute(node.body)
    except Raised as raised:
        raised.stack = raised.stack or vm.stack()
        _refuse_if_caught(vm, start, recovers)
        if (handler := handler_for(type(raised.exception))) is None:
            raise
        return _run_handler(vm, handler, raised.exception)
    _refuse_if_caught(vm, start, recovers)
    return branches.resume(vm, outcome, Exit.NORMAL, lambda: vm.execute(node.orelse)) if node.orelse else outcome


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
        outcome = execute_with(vm, node, first + 1)
    except Raised as raised:
        raised.stack, error = raised.stack or vm.stack(), raised.exception
        _refuse_if_caught(vm, start, lambda kind: _may_swallow(vm, manager, kind))
        if not vm.constant(
            vm.truth(operators.special(vm, "__exit__", manager, type(error), error, None)), "`__exit__`"
        ):
            raise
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
