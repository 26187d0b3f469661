"""One running function, and the ways out of a piece of code."""

from __future__ import annotations

import ast
import enum
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from py2onnx.errors import Call, Location
from py2onnx.ir import Size, Symbol, dims
from py2onnx.ops import Tensor
from py2onnx.parser.source import function_text
from py2onnx.parser.source.scopes import Scope
from py2onnx.parser.state.heap import Cell, Changes


class Exit(enum.Enum):
    NORMAL = enum.auto()
    BREAK = enum.auto()
    CONTINUE = enum.auto()
    RETURN = enum.auto()
    YIELD = enum.auto()
    CHOSEN = enum.auto()  # one arm of an `elif` chain or a `match` has run to its end
    CAUGHT = enum.auto()  # a failure in a branch or a loop is on its way to the function's innermost `try`


@dataclass(frozen=True)
class Path:
    """One way out: when it is taken, and its effect on the heap, which is not applied yet."""

    guard: Tensor
    changes: Changes


# How a statement ends: in one way, with the heap up to date, or in several, of which run-time data picks one.
Outcome: TypeAlias = Exit | dict[Exit, Path]


@dataclass(eq=False)
class Frame:
    name: str
    filename: str
    scope: Scope
    globals: dict[str, Any]
    cells: dict[str, Cell]
    result: Cell  # what is returned or yielded
    node: Any = None  # the statement or expression being run
    statement: ast.stmt | None = None  # the one at the top of the body that is running
    namespace: Cell | None = None  # of a class body
    # Inside a `try`: runs a statement, and turns the failures that a handler takes into `Exit.CAUGHT`.
    catching: Callable[[Callable[[], Outcome]], Outcome] | None = None
    call: Call | None = None  # the innermost running layer or function that a picture would show
    # Generators only:
    resume_point: Cell | None = None
    seeking: frozenset[ast.AST] = frozenset()  # the statements around the `yield` that is being resumed
    thrown: BaseException | None = None
    sent: Any = None
    sink: Callable[[Any], Outcome] | None = None  # takes each item, where the generator runs without pausing
    sink_may_stop: bool = False
    _locations: dict[int, Location] = field(default_factory=dict)

    def needed_later(self) -> list[Cell]:
        """The variables that may be read after the current statement."""
        live = self.scope.liveness.after[self.statement] | self.scope.shared if self.statement else self.cells
        return [self.cells[name] for name in live if name in self.cells]

    @property
    def location(self) -> Location:
        node = self.node
        if id(node) not in self._locations:
            text = function_text.line_of(self.scope.node, node.lineno)
            column = len(text.encode()[: node.col_offset].decode(errors="ignore"))
            self._locations[id(node)] = Location(self.filename, node.lineno, column, self.name, text)
        return self._locations[id(node)]


class Nesting:
    """What the run-time constructs around the current statement have decided."""

    def __init__(self) -> None:
        self.depth = 0  # run-time branches and loops
        self.loops = 0
        self.splits = 0
        self.peels = 0
        self.unrolled = 1  # the product of the trip counts of the unrolled loops
        self.sketching = False  # an outer loop is looking for its state, and will throw this code away
        self.sketches = 0
        self.drivers = 0
        self.not_unrolled: dict[Hashable, bool] = {}  # loops found too long, and whether they could be unrolled
        self.unrollable: dict[Symbol, Hashable] = {}  # the counters of loops with a known count

    def remedies_for(self, size: Size) -> list[Hashable]:
        counters = set(dims.symbols(size))
        return [remedy for symbol, remedy in self.unrollable.items() if symbol in counters]
