"""Where new nodes go: the region under construction, and what is known while building it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from py2onnx.errors import Location
from py2onnx.ir import Dim, Failure, Node, Region, Size, Symbol, TensorType, Type, Value, dims
from py2onnx.ops import bounds
from py2onnx.ops.traits import Trait, has

_ACTIVE: ContextVar[Builder] = ContextVar("builder")  # each thread has its own
_SHARED_CONSTANT_SIZE = 64
_FACTS_CONSULTED = 12


def current() -> Builder:
    """The builder of the innermost `with builder.active()`."""
    return _ACTIVE.get()


@dataclass(frozen=True)
class Checkpoint:
    region: Region
    node_count: int
    shared_count: int
    pinned_count: int
    warning_count: int
    fact_count: int


class Builder:
    def __init__(self, region: Region, locate: Callable[[], Location | None] | None = None) -> None:
        self.region = region
        self.location: Location | None = None
        self.locate = locate or (lambda: self.location)
        self.pinned: dict[Symbol, int] = {}  # input dimensions that the graph's signature will fix
        self.examples: dict[Value, np.ndarray] = {}  # of the scalar inputs, so that they can be pinned
        self.warnings: list[tuple[str, Location | None]] = []
        self.operations: list[list[Node]] = []  # the nodes of each of the program's calls to a library
        self.nodes_built = 0  # those that were rewound too
        self.trust_origins = False  # whether `Symbol.origin` is up to date, which holds only while parsing
        self.differentiated: frozenset[str] = frozenset()  # the arguments whose gradients are asked for
        self.surrogates: Mapping[str, Callable[..., Any]] = {}  # see `with_surrogates`
        self._facts: dict[tuple[Dim, Region], None] = {}  # an ordered set of sizes that are not negative in a region
        self._facts_in: dict[Region, list[Dim]] = {}  # the same, so that a proof need not sift those of other regions
        self.checked: dict[Value, tuple[Region, int, Node]] = {}  # where each condition was last checked
        self._constants: dict[Hashable, Value] = {}
        self._shared: list[Hashable] = []
        self._nodes: dict[Hashable, Node] = {}

    @contextmanager
    def active(self) -> Iterator[Builder]:
        token = _ACTIVE.set(self)
        try:
            yield self
        finally:
            _ACTIVE.reset(token)

    @contextmanager
    def inside(self, region: Region) -> Iterator[Region]:
        outer, self.region = self.region, region
        try:
            yield region
        finally:
            self.region = outer

    @contextmanager
    def with_surrogates(self, surrogates: Mapping[str, Callable[..., Any]]) -> Iterator[None]:
        """In the block, each of these operators takes its gradient from its `custom.Surrogate`."""
        outer, self.surrogates = self.surrogates, surrogates
        try:
            yield
        finally:
            self.surrogates = outer

    def constant(self, array: np.ndarray, name: str = "") -> Value:
        """Stored data. Equal small constants are one value; `array` is not copied, and must not change."""
        key = (array.dtype.str, array.shape, array.tobytes()) if array.size <= _SHARED_CONSTANT_SIZE else None
        if key in self._constants:
            return self._constants[key]
        value = Value(TensorType(array.dtype, array.shape), name, const=array)
        if key is not None:
            if array.dtype == np.int64 and array.ndim < 2:
                value.sizes = tuple(array.ravel().tolist())
            self._constants[key] = value
        return value

    def emit(
        self,
        op: str,
        inputs: Sequence[Value | None],
        types: Sequence[Type],
        attributes: Mapping[str, Any] | None = None,
        regions: Sequence[Region] = (),
        failure: Failure | None = None,
    ) -> list[Value]:
        """Add a node and return its outputs, or return those of an equal node that this region can read."""
        attributes = dict(attributes or {})
        key = None
        if not regions and types and any(inputs) and not has(op, Trait.RANDOM):
            key = (op, tuple(inputs), len(types), failure, *((k, _hashable(v)) for k, v in attributes.items()))
            earlier = self._nodes.get(key)
            if earlier is not None and self.region.sees(earlier.outputs[0]):
                return earlier.outputs
        node = Node(op, list(inputs), [Value(t) for t in types], attributes, list(regions), self.locate(), failure)
        self.add(node)
        if key is not None:
            self._nodes[key] = node
            self._shared.append(key)
        return node.outputs

    def add(self, node: Node) -> None:
        """Append a node whose outputs exist already."""
        self.region.add(node)
        self.nodes_built += 1
        for output in node.outputs:
            claim_symbols(output)

    def resolve(self, size: Size) -> Size:
        """`size`, with what has been pinned since it was inferred."""
        if isinstance(size, Dim) and self.pinned and any(symbol in self.pinned for symbol in dims.symbols(size)):
            return dims.substitute(size, self.pinned.get)
        return size

    def sees_size(self, size: Size | None, region: Region | None = None) -> bool:
        """Whether `size` means one number throughout `region`: all of its symbols were born there or further out."""
        region = region or self.region
        return all(symbol.origin is not None and region.sees(symbol.origin[0]) for symbol in dims.symbols(size))

    def assume(self, size: Size) -> None:
        """Record that `size >= 0` in the rest of the current region: `count - 1 - trip` in a loop's body, say."""
        size = self.resolve(size)
        if isinstance(size, Dim) and not dims.is_nonnegative(size) and (size, self.region) not in self._facts:
            self._facts[size, self.region] = None
            self._facts_in.setdefault(self.region, []).append(size)

    def is_nonnegative(self, size: Size) -> bool:
        """Whether `size >= 0` is certain here."""
        size = self.resolve(size)
        if not isinstance(size, Dim):
            return size >= 0
        around: list[Region] = [self.region]
        while around[-1].parent is not None:
            around.append(around[-1].parent)
        facts = (fact for region in around for fact in reversed(self._facts_in.get(region, ())))
        return bounds.is_nonnegative(size, list(islice(facts, _FACTS_CONSULTED)))

    def warn(self, message: str) -> None:
        """Issue a `CompileWarning` at the current line, if what is being built is kept."""
        self.warnings.append((message, self.locate()))

    def checkpoint(self) -> Checkpoint:
        lists: tuple[Sized, ...] = (self.region.nodes, self._shared, self.pinned, self.warnings, self._facts)
        return Checkpoint(self.region, *map(len, lists))

    def rewind(self, checkpoint: Checkpoint) -> None:
        """Forget all that was built since `checkpoint`."""
        self.region = checkpoint.region
        for node in self.region.nodes[checkpoint.node_count :]:
            for output in node.outputs:
                output.region = None
        del self.region.nodes[checkpoint.node_count :]
        while len(self._shared) > checkpoint.shared_count:
            self._nodes.pop(self._shared.pop(), None)
        while len(self.pinned) > checkpoint.pinned_count:
            self.pinned.popitem()
        while len(self._facts) > checkpoint.fact_count:
            (_, region), _ = self._facts.popitem()
            self._facts_in[region].pop()
        del self.warnings[checkpoint.warning_count :]


def claim_symbols(value: Value) -> None:
    """Make `value` the origin of the symbols that first appear in it."""
    if not isinstance(value.type, TensorType):
        return
    places: list[tuple[int | None, Size]] = list(enumerate(value.type.shape))
    if value.sizes and not value.type.shape:
        places.append((None, value.sizes[0]))
    for axis, size in places:
        atom = dims.as_atom(size)
        if isinstance(atom, Symbol) and atom.origin is None:
            atom.origin = (value, axis)


def _hashable(attribute: Any) -> Hashable:
    if isinstance(attribute, np.ndarray):
        return (attribute.dtype.str, attribute.shape, attribute.tobytes())
    if isinstance(attribute, (list, tuple)):
        return tuple(map(_hashable, attribute))
    return repr(attribute) if isinstance(attribute, float) else attribute  # 0.0 is not -0.0
