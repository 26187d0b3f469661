"""Which variables may still be read. The others are dropped before paths join, so they never become loop state."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

Names = frozenset[str]


@dataclass(frozen=True)
class _Context:
    at_break: Names = frozenset()
    at_continue: Names = frozenset()
    always: Names = frozenset()  # what an enclosing handler, `finally` or `with` could lead to
    recording: bool = True


class Liveness:
    def __init__(self, body: Sequence[ast.stmt], names_read: Callable[[ast.AST], set[str]]) -> None:
        self.after: dict[ast.AST, Names] = {}  # for a jump: where it lands
        self.at_head: dict[ast.AST, Names] = {}  # of a loop, before each test
        self.at_body: dict[ast.AST, Names] = {}  # of a loop, once the test has passed
        self._names_read = names_read
        self.at_entry = self._block(body, frozenset(), _Context())

    def _reads(self, *nodes: ast.AST | None) -> Names:
        return frozenset().union(*(self._names_read(node) for node in nodes if node))

    def _block(self, body: Sequence[ast.stmt], live: Names, context: _Context) -> Names:
        for statement in reversed(body):
            if isinstance(statement, (ast.Return, ast.Raise)):
                live = frozenset()
            elif isinstance(statement, (ast.Break, ast.Continue)):
                live = context.at_break if isinstance(statement, ast.Break) else context.at_continue
            live |= context.always
            if context.recording:
                self.after[statement] = live
            live = self._before(statement, live, context) | context.always
        return live

    def _before(self, statement: ast.stmt, live: Names, context: _Context) -> Names:
        if isinstance(statement, ast.If):
            before: Names = frozenset()
            while True:  # an `elif` chain may be longer than Python lets us recurse
                before |= self._reads(statement.test) | self._block(statement.body, live, context)
                if len(statement.orelse) != 1 or not isinstance(statement.orelse[0], ast.If):
                    return before | self._block(statement.orelse, live, context)
                statement = statement.orelse[0]
                if context.recording:
                    self.after[statement] = live
        if isinstance(statement, (ast.For, ast.While)):
            return self._loop(statement, live, context)
        if isinstance(statement, ast.Match):
            arms = [self._block(case.body, live, context) for case in statement.cases]
            tests = [self._reads(case.pattern, case.guard) for case in statement.cases]
            return live.union(self._reads(statement.subject), *arms, *tests)
        if isinstance(statement, ast.With):
            body = self._block(statement.body, live, replace(context, always=context.always | live))
            return body | self._reads(*statement.items)
        if isinstance(statement, ast.Try):
            jumps = context.at_break | context.at_continue
            late = self._reads(*statement.handlers, *statement.finalbody)
            guarded = replace(context, always=context.always | live | jumps | late)
            handled = [self._block(handler.body, live, guarded) for handler in statement.handlers]
            final = self._block(statement.finalbody, live, guarded)
            return self._block([*statement.body, *statement.orelse], live, guarded).union(final, *handled)
        return live - _assigned(statement) | self._reads(statement)

    def _loop(self, loop: ast.For | ast.While, live: Names, context: _Context) -> Names:
        targets = frozenset(_names([loop.target]) if isinstance(loop, ast.For) else ())
        head = self._reads(loop.target if isinstance(loop, ast.For) else loop.test) | context.always
        endless = isinstance(loop, ast.While) and isinstance(loop.test, ast.Constant) and loop.test.value
        finished = self._block(loop.orelse, live, context)
        head |= frozenset() if endless else finished
        # What a later trip reads, this trip reads too; so one trial pass finds the fixpoint.
        inner = replace(context, at_break=live, at_continue=head, recording=False)
        head |= self._block(loop.body, head, inner) - targets
        if context.recording:
            self.at_head[loop] = head
            self.at_body[loop] = self._block(loop.body, head, replace(inner, at_continue=head, recording=True))
        return head | self._reads(loop.iter) if isinstance(loop, ast.For) else head


def _assigned(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.Assign):
        return set(_names(statement.targets))
    if isinstance(statement, ast.AnnAssign) and statement.value:
        return set(_names([statement.target]))
    return {statement.name} if isinstance(statement, (ast.FunctionDef, ast.ClassDef)) else set()


def _names(targets: Iterable[ast.expr]) -> Iterable[str]:
    for target in targets:
        if isinstance(target, ast.Name):
            yield target.id
        elif isinstance(target, ast.Starred):
            yield from _names([target.value])
        elif isinstance(target, (ast.Tuple, ast.List)):
            yield from _names(target.elts)
