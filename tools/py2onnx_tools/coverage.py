"""Which way the user's branches and loops went while the Python ran, and which ways no run has taken."""

from __future__ import annotations

import ast
import contextlib
import functools
import itertools
import linecache
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

import onnx

from py2onnx.program.storage.models import all_nodes
from py2onnx_tools.errors import is_users_file

_RETURNED = 0  # in place of the line that comes next


class RanTooLong(BaseException):
    """Not an `Exception`, so that the user's own handlers let it pass."""


@dataclass
class Trace:
    """What ran of the user's own files."""

    steps: int = 0  # lines of theirs, and calls of anything
    jumps: dict[str, set[tuple[int, int]]] = field(default_factory=lambda: defaultdict(set))  # from line to line
    instructions: set[tuple[str, CodeType, int]] = field(default_factory=set)  # on lines that branch within themselves

    @contextlib.contextmanager
    def recording(self, most_steps: float = float("inf")) -> Iterator[None]:
        """Raises `RanTooLong` past `most_steps`, as `while n != 1` needs when it is tried with 0."""
        is_followed, short_branches = functools.cache(is_users_file), functools.cache(_lines_with_short_branches)

        def step() -> None:
            self.steps += 1
            if self.steps > most_steps:
                raise RanTooLong

        def on_call(frame: FrameType, event: str, argument: Any) -> Any:
            step()
            filename, last = frame.f_code.co_filename, frame.f_lineno
            if not is_followed(filename):
                return None
            jumps, watched = self.jumps[filename], short_branches(filename)

            def on_event(frame: FrameType, event: str, argument: Any) -> Any:
                nonlocal last
                if event == "line":
                    step()
                    jumps.add((last, frame.f_lineno))
                    last, frame.f_trace_opcodes = frame.f_lineno, frame.f_lineno in watched
                elif event == "opcode":
                    self.instructions.add((filename, frame.f_code, frame.f_lasti))
                elif event == "return":
                    jumps.add((last, _RETURNED))
                return on_event

            return on_event

        outer = sys.gettrace()
        sys.settrace(on_call)
        try:
            yield
        finally:
            sys.settrace(outer)


def gaps(traces: Iterable[Trace], model: onnx.ModelProto) -> list[str]:
    """`model.py:7: ...` for each way not taken. A branch that was decided at compile time has no node, and is none."""
    traces, nodes = list(traces), list(all_nodes(model.graph))
    # Where the arms share the test's line, their own nodes prove nothing.
    choosing = {node.doc_string for node in nodes if node.op_type in ("If", "Where", "Loop")}
    computing = {node.doc_string for node in nodes}
    found = []
    for filename in sorted({name for trace in traces for name in trace.jumps}):
        run, name = _Run(filename, traces), os.path.basename(filename)
        for node in sorted(_constructs(filename), key=lambda node: (node.lineno, node.col_offset)):
            places = choosing if _is_short(node) else computing
            if any(f"{name}:{line}" in places for line in _header(node)) and (gap := run.gap(node)):
                found.append(f"{name}:{node.lineno}: {gap}")
    return found


_Construct = ast.If | ast.IfExp | ast.While | ast.For


def _constructs(filename: str) -> list[_Construct]:
    try:
        return [
            node for node in ast.walk(ast.parse("".join(linecache.getlines(filename)))) if isinstance(node, _Construct)
        ]
    except (SyntaxError, ValueError):  # the file has been edited since it was imported
        return []


def _lines(first: ast.expr | ast.stmt, last: ast.expr | ast.stmt) -> range:
    return range(first.lineno, (last.end_lineno or last.lineno) + 1)


def _header(node: _Construct) -> range:
    return _lines(node, node if isinstance(node, ast.IfExp) else node.iter if isinstance(node, ast.For) else node.test)


def _is_short(node: _Construct) -> bool:
    return isinstance(node, ast.IfExp) or node.body[0].lineno in _header(node)


def _lines_with_short_branches(filename: str) -> set[int]:
    return {line for node in _constructs(filename) if _is_short(node) for line in _header(node)}


class _Run:
    """All that ran of one file."""

    def __init__(self, filename: str, traces: list[Trace]) -> None:
        self.jumps = {jump for trace in traces for jump in trace.jumps.get(filename, ())}
        self.lines = {line for _, line in self.jumps}
        executed = {(code, at) for trace in traces for name, code, at in trace.instructions if name == filename}
        self.spans = [next(itertools.islice(code.co_positions(), at // 2, None)) for code, at in executed]

    def ran(self, part: ast.expr | ast.stmt) -> bool:
        """Whether an instruction inside `part` did."""
        start, end = (part.lineno, part.col_offset), (part.end_lineno or 0, part.end_col_offset or 0)
        spans = (((a or 0, c or 0), (b or 0, d or 0)) for a, b, c, d in self.spans)
        return any(start <= first and last <= end for first, last in spans)

    def gap(self, node: _Construct) -> str | None:
        """What lies in code that never ran is not reported again."""
        header = _header(node)
        if isinstance(node, ast.IfExp):
            taken = self.ran(node.body), self.ran(node.orelse)
            return None if taken[0] == taken[1] else _never(node.test, taken[1])
        if self.lines.isdisjoint(header):
            return None
        body = _lines(node.body[0], node.body[-1])
        entered = any(map(self.ran, node.body)) if _is_short(node) else not self.lines.isdisjoint(body)
        if not isinstance(node, ast.If):
            return None if entered else "the loop never ran"
        # A test case has results, so none can take an arm that raises.
        if not entered:
            return None if isinstance(node.body[-1], ast.Raise) else _never(node.test, True)
        passed = any(line in header and next_ not in header and next_ not in body for line, next_ in self.jumps)
        return (
            None
            if passed or any(isinstance(last, ast.Raise) for last in node.orelse[-1:])
            else _never(node.test, False)
        )


def _never(test: ast.expr, truth: bool) -> str:
    text = ast.unparse(test)
    return f"`{text if len(text) <= 50 else text[:47] + '...'}` was never {'true' if truth else 'false'}"
