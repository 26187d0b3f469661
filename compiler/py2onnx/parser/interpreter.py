"""The state of one compilation, and the operations that the parser's modules and the libraries share."""

from __future__ import annotations

import ast
import importlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from py2onnx import frameworks
from py2onnx import ops as op
from py2onnx.errors import Location, Refusal
from py2onnx.ir import Region, TensorType, Value
from py2onnx.ops import Tensor
from py2onnx.parser.flow import branches
from py2onnx.parser.flow.budget import Budget, Recursion
from py2onnx.parser.flow.recovery import NotingBuilder
from py2onnx.parser.lists import identities, lists, write_through
from py2onnx.parser.registry import Registry
from py2onnx.parser.source.origins import is_installed
from py2onnx.parser.state import arrays, orders, real_objects
from py2onnx.parser.state.frames import Exit, Frame, Nesting, Outcome
from py2onnx.parser.state.heap import Cell, Heap, State
from py2onnx.parser.state.values import Array, Choice, Conflict, PyValue, Undecided, Unreadable, type_of
from py2onnx.parser.substitutions import Substitutions
from py2onnx.parser.survey import Survey
from py2onnx.parser.syntax import attributes, calls, expressions, iteration, operators, statements

_Scratch = TypeVar("_Scratch")


class Interpreter:
    """Runs a program on values that are partly unknown. By convention it is called `vm`.

    `remedies` name the slower, more exact treatments that earlier attempts at the same program have asked for.
    """

    def __init__(
        self,
        registry: Registry,
        region: Region,
        remedies: frozenset[Hashable] = frozenset(),
        train: bool = False,
        gradient: bool = False,
    ) -> None:
        self.registry, self.remedies = registry, remedies
        self.substitutions = Substitutions({})
        self.heap = Heap()
        self.builder = NotingBuilder(region, self)
        self.builder.trust_origins = True
        self.frames: list[Frame] = []
        if identities.are_on(self):
            self.heap.locate = lambda: tuple(frame.node for frame in self.frames)
        self.train = train  # whether the program runs in its framework's training mode
        self.gradient = gradient  # whether it will be differentiated
        self.parameters: dict[str, Value] = {}  # by path
        self.persistents: dict[str, np.ndarray] = {}
        self.stored: dict[int, Value] = {}  # by the id of the user's array: the weight or input that stands for it
        self.lifted: dict[int, tuple[Any, Any]] = {}
        self.memory_owners: dict[int | None, list[tuple[Any, Cell]]] = {}
        self.last_resorts: set[Hashable] = set()  # remedies for any later refusal that has none of its own
        self.shapes: dict[int, tuple[Any, ...]] = {}
        # Values whose dtype comes from a Python number in place of a NumPy value: `np.sqrt(total)` after no trips.
        self.incidental: set[Value] = set()
        self.facts: dict[Value, Cell] = {}
        self.implications: dict[tuple[Value, bool], list[tuple[Value, bool]]] = {}
        self.handling: list[BaseException] = []  # exceptions whose handlers are running
        # An exception that ends the function at this depth of calls, and the value that it then returns.
        self.intercepting: tuple[type[BaseException], Any, int] | None = None
        self.last_returned: Frame | None = None  # of the user's functions
        # Each is given the graph's body once that has its results, and again if state is added to them.
        self.finishers: list[Callable[[Interpreter, Region], None]] = []
        self.survey: Survey | None = None  # only after a refusal, to find the others
        self.nesting = Nesting()
        self.budget = Budget()
        self.recursions: dict[int, Recursion] = {}  # by the id of a running function
        self.constant_types = tuple(kind for find in registry.hooks["constants"] for kind in find())
        self._root = region
        self._scratch: dict[type, Any] = {}
        self._states: dict[str, Cell] = {}
        self._is_library: dict[str, bool] = {}
        self._distances: dict[str, int] = {}
        packages = [importlib.import_module(name) for name in ("py2onnx", *(f.package for f in frameworks.active()))]
        packages += [package for find in registry.hooks["packages"] for package in find()]
        self._library_folders = [Path(package.__file__ or "").parent for package in packages]

    # Places

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    def is_library(self, filename: str) -> bool:
        if filename not in self._is_library:
            folders = Path(filename).parents
            standard = Path(ast.__file__).parent in folders and not any(f.name.endswith("-packages") for f in folders)
            listed = any(folder in folders for folder in self._library_folders)
            self._is_library[filename] = standard or listed or filename.startswith("<frozen ")
        return self._is_library[filename]

    def distance(self, filename: str) -> int:
        """From the user: 0 for their own code, 2 for a library that we know, and 1 for any other installed package."""
        if filename not in self._distances:
            self._distances[filename] = 2 if self.is_library(filename) else int(is_installed(filename))
        return self._distances[filename]

    def location(self) -> Location | None:
        """The innermost line of the user's own code, or else of what is nearest to it."""
        for frame in reversed(self.frames):
            if not self.distance(frame.filename):
                return frame.location
        return self._nearest_frames()[-1].location if self.frames else None

    def _nearest_frames(self) -> list[Frame]:
        nearest = min((self.distance(frame.filename) for frame in self.frames), default=0)
        return [frame for frame in self.frames if self.distance(frame.filename) == nearest]

    def stack(self) -> tuple[Location, ...]:
        places = [frame.location for frame in reversed(self._nearest_frames())]
        # A comprehension has a frame of its own, which the user does not think of as a call.
        return tuple(
            p
            for i, p in enumerate(places)
            if i == 0 or (p.function, p.lineno) != (places[i - 1].function, places[i - 1].lineno)
        )

    # The heap

    def state(self, declared: State) -> Cell:
        """The cell of a library's own state, such as its configuration. Each path has its own content."""
        if declared.name not in self._states:
            self._states[declared.name] = Cell(self.heap, name=declared.name, initial=declared.initial, old=True)
        return self._states[declared.name]

    def scratch(self, kind: type[_Scratch]) -> _Scratch:
        """This compilation's one instance of `kind`. Unlike the heap, it is the same on all paths, and never undone."""
        if kind not in self._scratch:
            self._scratch[kind] = kind()
        found: _Scratch = self._scratch[kind]
        return found

    def read(self, cell: Cell) -> PyValue:
        """The content of `cell`, which may be a `Choice`."""
        return self.narrow(self.heap.get(cell))

    def write(self, cell: Cell, content: PyValue) -> None:
        """Mutate an object. Whatever may or may not be the same object can no longer be read."""
        self.heap.journal.note_write(cell, content)
        before = self.heap.peek(cell)
        self.heap.set(cell, content)
        if cell.aliases:
            write_through.spread(self, cell, before)

    def lift(self, value: PyValue, name: str = "") -> PyValue:
        """An object from outside the program as a value: arrays become `Array`. Values stay as they are."""
        return real_objects.lift(self, value, name)

    def add_weight(self, path: str, array: np.ndarray, trainable: bool = True, is_own: bool = True) -> None:
        """Name an array before it is first read. In a gradient graph, the model's own become inputs."""
        if id(array) not in self.stored:
            value = self.stored[id(array)] = Value(TensorType(array.dtype, array.shape), path.strip("/"))
            if self.gradient and is_own:
                value.name, value.weight = f"param/{value.name}", array
                self._root.add_parameter(value)
            elif trainable:
                value.weight = array
            else:
                value.const = array
        if is_own and trainable:
            self.parameters[path] = self.stored[id(array)]
        elif is_own:
            self.persistents[path] = array

    def new_list(self, items: PyValue = ()) -> list[Any]:
        """A list of `items`: an iterable of values, or `Rows`. Its state is read and written through `lists`."""
        return lists.new(self, items)

    def as_shape(self, sizes: Iterable[Any]) -> tuple[Any, ...]:
        """An array's shape: a tuple like any other, except that a result list of them is a list of vectors."""
        shape = sizes if isinstance(sizes, tuple) else tuple(sizes)
        if shape:
            self.shapes[id(shape)] = shape
        return shape

    def new_dict(self, entries: Mapping[Any, Any]) -> dict[Any, Any]:
        made = dict(entries)
        self.heap.adopt(made)
        return made

    def entries(self, container: PyValue) -> dict[Any, Any]:
        """The present content of a dict or set. To change it, `write` a new dict to `heap.contents_cell(container)`."""
        content = self.settle(self.heap.get(self.heap.contents_cell(container)))
        return {key: self.lift(value) for key, value in content.items()}

    def new_array(self, data: Tensor, wrapper: type | None = None) -> Array:
        array = Array(self.heap.new(data, "array"), wrapper=wrapper)
        if wrapper is not None and isinstance(data, Tensor) and data.ndim > 1:
            orders.record(self, array.storage, None)  # a framework lays out its results as it likes
        return array

    def data(self, array: Array) -> Tensor:
        return arrays.read(self, array)

    # Choices and run-time branches

    def narrow(self, value: PyValue) -> PyValue:
        """`value` without the options that this path has ruled out. Refuses a `Conflict`."""
        value = branches.narrow(self, value)
        if type(value) is Conflict:
            raise Unreadable(value, self.location())
        return value

    def settle(self, value: PyValue) -> PyValue:
        """`value` as one option. If it is still a `Choice`, the current operation starts again once for each."""
        value = self.narrow(value)
        if type(value) is Choice:
            raise Undecided(value)
        return value

    def type_of(self, value: PyValue) -> PyValue:
        """What `type(value)` is in Python; like `settle`, this may start the current operation again."""
        return type_of(self.narrow(self.lift(value)))

    def split(self, value: PyValue, action: Callable[[Any], Any]) -> PyValue:
        """`action(option)` for whichever option `value` is at run time."""
        return branches.split(self, value, action)

    def branch(self, condition: bool | Tensor, then: Callable[[], Any], otherwise: Callable[[], Any]) -> PyValue:
        """`then() if condition else otherwise()`, with all their effects."""
        return branches.choose(self, condition, then, otherwise)

    def truth(self, value: PyValue) -> bool | Tensor:
        return operators.truth(self, value)

    def check(self, ok: bool | Tensor, kind: type[BaseException], message: str) -> None:
        """Python raises `kind(message)` here unless `ok`."""
        op.check(op.tensor(branches.decided(self, ok)), kind, message)

    # The language

    def evaluate(self, node: ast.expr) -> PyValue:
        return expressions.evaluate(self, node)

    def execute(self, body: Sequence[ast.stmt], end: Callable[[], Outcome] | None = None) -> Outcome:
        return statements.block(self, body, end)

    def call(self, function: PyValue, /, *args: PyValue, **kwargs: PyValue) -> PyValue:
        return calls.call(self, function, args, kwargs)

    def apply(self, function: PyValue, args: Sequence[PyValue], kwargs: Mapping[str, PyValue]) -> PyValue:
        return calls.call(self, function, tuple(args), dict(kwargs))

    def call_method(self, receiver: PyValue, name: str, /, *args: PyValue, **kwargs: PyValue) -> PyValue:
        return calls.call(self, self.getattr(receiver, name), args, kwargs)

    def getattr(self, owner: PyValue, name: str) -> PyValue:
        return attributes.get(self, owner, name)

    def setattr(self, owner: PyValue, name: str, value: PyValue) -> None:
        attributes.assign(self, owner, name, value)

    def binary(self, name: str, left: PyValue, right: PyValue) -> PyValue:
        """An operator by its name in the `operator` module: `add`, `iadd`, `and`, `lt`, `eq`."""
        return operators.binary(self, name, left, right)

    def getitem(self, container: PyValue, index: PyValue) -> PyValue:
        return operators.special(self, "__getitem__", container, index)

    def setitem(self, container: PyValue, index: PyValue, value: PyValue) -> None:
        operators.special(self, "__setitem__", container, index, value)

    def each(self, iterable: PyValue, action: Callable[[Any], Any], may_stop: bool = False) -> None:
        """`for item in iterable: action(item)`. With `may_stop`, a true result (known or not) breaks the loop.

        `action` may run several times for one trip, so its state must live in the heap: `vm.heap.new(value)`.
        """

        def body(item: PyValue) -> Outcome:
            stop = action(item)
            if not may_stop:
                return Exit.NORMAL
            return branches.fork(self, self.truth(stop), lambda: Exit.BREAK, lambda: Exit.NORMAL)

        def run(source: PyValue) -> None:
            branches.collapse(self, iteration.for_each(self, source, body, iteration.Site.here(self, may_stop)))

        self.split(iterable, run)

    def items(self, iterable: PyValue) -> PyValue:
        """All that `iterable` gives: a tuple of values, or `Rows` if their number is known only at run time."""
        return iteration.collect(self, iterable)

    def known_items(self, iterable: PyValue, why: str) -> tuple[Any, ...]:
        """Likewise, where the number must be known for the sake of `why`; it is pinned if need be."""
        source = self.settle(self.lift(iterable))
        if isinstance(source, Array) and (rows := iteration.indexed(self, source)):
            return tuple(map(rows.item, range(self.constant(rows.length, why))))
        return lists.unroll(self, self.items(source), why)

    # Known values

    def is_known(self, *values: PyValue) -> bool:
        """Whether `values` are plain data (numbers, strings, constant arrays, containers of them), known now."""
        return all(real_objects.is_known(self, value) for value in values)

    def constant(self, value: PyValue, why: str) -> PyValue:
        """`value` as the real Python object; run-time scalars are pinned for the sake of `why`, the rest refused."""
        return real_objects.constant(self, value, why)

    def call_now(
        self, function: PyValue, args: Iterable[PyValue], kwargs: Mapping[str, PyValue] | None = None
    ) -> PyValue:
        """Really call a pure function on known values."""
        return real_objects.call_now(self, function, args, kwargs or {})

    def want_known(self, index: Tensor, why: str) -> None:
        """If `index` is the counter of a loop that could have been unrolled, have the program compiled that way."""
        for size in index.value.sizes or ():
            remedies = self.nesting.remedies_for(size)
            if remedies:
                raise Refusal(f"{why} needs a value that is known at compile time", remedies=remedies)
