"""The statements `if`, `match`, `for` and `while`."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from py2onnx.ops import Tensor
from py2onnx.parser.flow import branches, loops
from py2onnx.parser.source.scopes import hidden_name
from py2onnx.parser.state.frames import Exit, Outcome
from py2onnx.parser.state.values import PyValue
from py2onnx.parser.syntax import generators, iteration, patterns, statements

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

_LONGEST_NESTED_CHAIN = 6  # a longer chain of arms is laid side by side, as the runtime limits nesting
Arm = tuple[Callable[[], bool | Tensor], Sequence[ast.stmt]]


def _resumed(vm: Interpreter, bodies: Iterable[Sequence[ast.stmt]]) -> Outcome:
    """Go on in the one of `bodies` where a generator paused."""
    return vm.execute(next(body for body in bodies if any(statement in vm.frame.seeking for statement in body)))


def execute_if(vm: Interpreter, node: ast.If) -> Outcome:
    if vm.frame.seeking:
        return _resumed(vm, [node.body, node.orelse])
    chain = [node]
    while len(chain[-1].orelse) == 1 and isinstance(chain[-1].orelse[0], ast.If):
        chain.append(chain[-1].orelse[0])

    def arm(link: ast.If) -> Arm:
        def test() -> bool | Tensor:
            vm.frame.node = link
            return statements.condition(vm, link.test)

        return test, link.body

    return _first_of(vm, node, [arm(link) for link in chain], chain[-1].orelse)


def execute_match(vm: Interpreter, node: ast.Match) -> Outcome:
    if vm.frame.seeking:
        return _resumed(vm, [case.body for case in node.cases])
    subject = vm.evaluate(node.subject)

    def arm(case: ast.match_case) -> Arm:
        return lambda: patterns.test_case(vm, case, subject), case.body

    return _first_of(vm, node, [arm(case) for case in node.cases], [])


def _first_of(vm: Interpreter, node: ast.stmt, arms: Sequence[Arm], otherwise: Sequence[ast.stmt]) -> Outcome:
    def last() -> Outcome:
        if not otherwise:
            statements.retain(vm, vm.frame.scope.liveness.after[node])
        return vm.execute(otherwise)

    def nested(index: int) -> Outcome:
        if index == len(arms):
            return last()
        test, body = arms[index]
        return branches.fork(vm, test(), lambda: vm.execute(body), lambda: nested(index + 1))

    if len(arms) <= _LONGEST_NESTED_CHAIN:
        return nested(0)

    def attempt(test: Callable[[], bool | Tensor], body: Sequence[ast.stmt]) -> Callable[[], Outcome]:
        return lambda: branches.fork(vm, test(), lambda: vm.execute(body, lambda: Exit.CHOSEN), lambda: Exit.NORMAL)

    outcome: Outcome = Exit.NORMAL
    for test, body in arms:
        outcome = branches.resume(vm, outcome, Exit.NORMAL, attempt(test, body))
    return branches.rename(vm, branches.resume(vm, outcome, Exit.NORMAL, last), Exit.CHOSEN, Exit.NORMAL)


def execute_for(vm: Interpreter, node: ast.For) -> Outcome:
    frame = vm.frame
    yields = node in frame.scope.suspending
    pausing = frame.cells[hidden_name(node)] if yields and not frame.sink else None
    may_leave = _may_leave(node.body) or frame.catching is not None or (yields and frame.sink_may_stop)
    site = iteration.Site(node, may_leave, bool(node.orelse))

    def body(item: PyValue) -> Outcome:
        frame.node = node.target
        statements.assign(vm, node.target, item)
        return _trip(vm, node)

    if pausing and frame.seeking:
        return _resume_loop(vm, node, lambda: iteration.go_on(vm, vm.read(pausing), body, site))
    started = vm.heap.tick()
    iterable = vm.evaluate(node.iter)
    statements.retain(vm, frame.scope.liveness.at_head[node])
    outcome = branches.fork_on(vm, iterable, lambda source: iteration.for_each(vm, source, body, site, pausing))

    def abandon(way: Exit) -> Outcome:
        if way is not Exit.YIELD:
            vm.call_method(iterable, "close")
        return way

    # Nothing else holds a generator that was made for this loop, so Python closes it as the loop ends.
    if (
        site.may_leave
        and isinstance(iterable, generators.Generator)
        and iterable.birth > started
        and iterable.is_guarded
    ):
        outcome = branches.finish(vm, outcome, abandon)
    return _conclude(vm, node, outcome)


def execute_while(vm: Interpreter, node: ast.While) -> Outcome:
    def test() -> bool | Tensor:
        vm.frame.node = node
        return statements.condition(vm, node.test)

    trips = loops.Trips(
        node, lambda index: _trip(vm, node), None, test, False, bool(node.orelse), isinstance(node.test, ast.Constant)
    )
    if vm.frame.seeking:
        return _resume_loop(vm, node, lambda: loops.repeat(vm, trips))
    statements.retain(vm, vm.frame.scope.liveness.at_head[node])
    return _conclude(vm, node, loops.repeat(vm, trips))


def _trip(vm: Interpreter, node: ast.For | ast.While) -> Outcome:
    def next_trip() -> Outcome:
        statements.retain(vm, vm.frame.scope.liveness.at_head[node])
        return Exit.CONTINUE

    outcome = vm.execute(node.body, next_trip)
    vm.frame.node = node
    return outcome


def _resume_loop(vm: Interpreter, node: ast.For | ast.While, remaining: Callable[[], Outcome]) -> Outcome:
    """Finish the trip in which a generator paused, then make the remaining ones."""
    if any(statement in vm.frame.seeking for statement in node.orelse):
        return vm.execute(node.orelse)
    outcome = branches.rename(vm, _trip(vm, node), Exit.BREAK, Exit.NORMAL)
    return branches.resume(vm, outcome, Exit.CONTINUE, lambda: _conclude(vm, node, remaining()))


def _conclude(vm: Interpreter, node: ast.For | ast.While, outcome: Outcome) -> Outcome:
    if not node.orelse:
        return outcome
    # A `break` in the `else` block belongs to an outer loop, so this loop's own is set aside first.
    outcome = branches.rename(vm, outcome, Exit.BREAK, Exit.CHOSEN)
    outcome = branches.resume(vm, outcome, Exit.NORMAL, lambda: vm.execute(node.orelse))
    return branches.rename(vm, outcome, Exit.CHOSEN, Exit.NORMAL)


def _may_leave(body: Sequence[ast.stmt]) -> bool:
    return any(
        isinstance(part, (ast.Break, ast.Return, ast.Raise)) for statement in body for part in ast.walk(statement)
    )
