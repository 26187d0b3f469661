"""Handlers for failures that depend on run-time data.

While the body of a `try` runs, each place where it may fail is noted with the state of the heap there. Afterwards the
graph is cut at those places: what followed becomes one arm of a branch, and the handler, from that state, the other.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.ir import Failure, Node, Region
from py2onnx.ops import Tensor
from py2onnx.ops.builder import Builder, Checkpoint
from py2onnx.parser import call_paths
from py2onnx.parser.flow import branches
from py2onnx.parser.state.frames import Outcome
from py2onnx.parser.state.values import Text

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

# A graph also fails in places where Python goes on, and no handler may see those. These failures are Python's own.
_PYTHONS_KINDS = ("LinAlgError", "ZeroDivisionError", "IndexError", "KeyError")
_PYTHONS_MESSAGES = ("math domain error", "math range error", "the value is not in the")
_TESTABLE = ("Check", "Gather", "GatherND", "ScatterND")


@dataclass(frozen=True)
class Point:
    """Where `node` may fail."""

    node: Node
    checkpoint: Checkpoint
    mark: int
    last_write: object  # tells whether the heap has been rolled back past `mark` since
    time: int
    frames: int  # the depth of the innermost running generator, which an exception would end
    on_failure: Callable[[], BaseException]  # does what comes between the test and the exception, and gives that
    is_plain: bool = True  # the exception holds no more than a message

    @property
    def kind(self) -> type[BaseException]:
        assert self.node.failure is not None
        return self.node.failure.kind


class NotingBuilder(Builder):
    def __init__(self, region: Region, vm: Interpreter) -> None:
        super().__init__(region, lambda: call_paths.locate(vm))
        self._vm = vm
        self.points: dict[Node, Point] | None = None  # None outside every `try`

    def add(self, node: Node) -> None:
        failure = node.failure
        if self.points is not None and failure and node.op in _TESTABLE and _is_pythons(failure):
            self.points[node] = self._here(node, lambda: bare(failure.kind))
        super().add(node)

    def add_raise(self, node: Node, raised: Raised, since: int, before: Callable[[], None]) -> None:
        """Add the check that stands for an arm which does `before`, and then raises."""

        def on_failure() -> BaseException:
            before()
            return raised.exception

        assert node.failure is not None
        if self.points is not None and (raised.deliberate or _is_pythons(node.failure)):
            self.points[node] = replace(self._here(node, on_failure), time=since, is_plain=_is_plain(raised.exception))
        super().add(node)

    def _here(self, node: Node, on_failure: Callable[[], BaseException]) -> Point:
        heap, frames = self._vm.heap, self._vm.frames
        generator = max((depth for depth, frame in enumerate(frames, 1) if frame.scope.around_yield), default=0)
        return Point(
            node, self.checkpoint(), heap.mark(), heap.last_write(heap.mark()), heap.tick(), generator, on_failure
        )


def _is_pythons(failure: Failure) -> bool:
    if "as_strided" in failure.message:
        return False
    return failure.kind.__name__.lstrip("_") in _PYTHONS_KINDS or failure.message.startswith(_PYTHONS_MESSAGES)


def _is_plain(error: BaseException) -> bool:
    has_own_code = any("__init__" in vars(kind) for kind in type(error).__mro__ if kind.__module__ != "builtins")
    return not has_own_code and len(error.args) == 1 and isinstance(error.args[0], (str, Text))


def bare(kind: Any) -> BaseException:
    """Its message is not Python's, so the program can only print it."""
    error: BaseException = kind.__new__(kind)
    error.args = (Text(),)
    return error


@contextlib.contextmanager
def noting(vm: Interpreter) -> Iterator[None]:
    outer = vm.builder.points
    vm.builder.points = {} if outer is None else outer
    try:
        yield
    finally:
        vm.builder.points = outer


def points_since(vm: Interpreter, start: Checkpoint) -> list[Point]:
    """Those that the running function could go on from. They lie in no branch or loop of their own."""
    noted, nodes = vm.builder.points or {}, start.region.nodes
    found = [
        (index, noted[node]) for index, node in enumerate(nodes[start.node_count :], start.node_count) if node in noted
    ]
    return [
        point
        for index, point in found
        if (point.checkpoint.region, point.checkpoint.node_count) == (start.region, index)
        and vm.heap.last_write(point.mark) is point.last_write
        and point.frames <= len(vm.frames)
    ]


@contextlib.contextmanager
def cleaning_up(vm: Interpreter) -> Iterator[None]:
    """No handler outside may take a failure in this block: it would run clean-up code on its way out."""
    frame, start = vm.frame, vm.builder.checkpoint()
    outer, frame.catching = frame.catching, None
    try:
        yield
    finally:
        frame.catching = outer
        forget_since(vm, start)


def forget_since(vm: Interpreter, start: Checkpoint) -> None:
    for node in start.region.nodes[start.node_count :] if vm.builder.points else ():
        (vm.builder.points or {}).pop(node, None)


def recover(
    vm: Interpreter, points: Sequence[Point], ending: Outcome | Raised, handle: Callable[[BaseException], Outcome]
) -> Outcome:
    """Cut at `points`. `ending` is how the code after the last of them ends."""
    builder = vm.builder
    for point in reversed(points):
        node, *later = builder.region.nodes[point.checkpoint.node_count :]
        builder.operations = [nodes for nodes in builder.operations if node not in nodes]
        # What was shared or proven after the point holds in one arm only. Pins and warnings stay.
        builder.rewind(replace(point.checkpoint, pinned_count=len(builder.pinned), warning_count=len(builder.warnings)))
        changes = vm.heap.rollback(point.mark)
        if node.op == "Check":
            [ok] = [Tensor(value) for value in node.inputs if value is not None]
        else:
            ok, node.failure, later = _in_range(node), None, [node, *later]
        go_on = functools.partial(_go_on, vm, later, changes, ending)
        try:
            ending = branches.fork(vm, ok, go_on, lambda: handle(point.on_failure()), since=point.time)  # noqa: B023
        except Raised as raised:
            ending = raised
    if isinstance(ending, Raised):
        raise ending
    return ending


def _go_on(vm: Interpreter, nodes: Sequence[Node], changes: Any, ending: Outcome | Raised) -> Outcome:
    branches.replay(vm, nodes, changes)
    if isinstance(ending, Raised):
        raise ending
    return ending


def _in_range(node: Node) -> Tensor:
    data, index, *_ = (Tensor(value) for value in node.inputs if value is not None)
    index, first = op.Cast(index, "int64"), node.attributes.get("batch_dims", 0)
    if node.op == "Gather":
        size = data.size_of(node.attributes["axis"])
    else:
        size = op.Shape(data)[first : first + index.size_of(-1)]
    return op.ReduceMin((index >= -size) & (index < size), keepdims=0)
