"""The arguments of gates, as sums of matrix products and a bias.

The matrices are built in the graph, from the weights as they are, so each weight is stored once whether or not the loop
stays as a fallback. The runtime folds them when it loads the model.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from math import prod

from py2onnx import ops as op
from py2onnx.ir import Node, Region, Size, TensorType, Value
from py2onnx.ir.queries import made_by, operands
from py2onnx.ops import Tensor
from py2onnx.ops.sizes import compute, is_visible
from py2onnx.passes.recurrence.polynomials import NoMatch, require
from py2onnx.passes.simplify import Copier

COLUMN_OPS = frozenset({"Split", "Slice", "Gather", "Reshape", "Squeeze", "Unsqueeze"})
_WIDEST_IDENTITY = 256  # beyond this, multiplying by an identity matrix costs more than the operator saves
_MOST_NODES = 200


@dataclass(frozen=True)
class Affine:
    """`sum(source @ matrix) + bias`, with the `shape` of one row. A matrix of None is the identity."""

    shape: tuple[int, ...]
    terms: dict[Value, Tensor | None]  # each matrix is (width of the source, *shape)
    bias: Tensor | None = None  # (1, *shape)

    def matrix(self, source: Value) -> Tensor:
        found = self.terms.get(source)
        if found is not None:
            return found
        width = Tensor(source).dims[-1]
        if source not in self.terms:
            return op.full([compute(width), *self.shape], 0, source.type.dtype)
        require(isinstance(width, int) and width <= _WIDEST_IDENTITY)
        indices = op.arange(compute(width))
        return op.Cast(_stored(op.Equal(indices[:, None], indices).value), source.type.dtype)

    def map(self, change: Callable[[Tensor], Tensor], shape: tuple[int, ...] | None = None) -> Affine:
        terms: dict[Value, Tensor | None] = {source: change(self.matrix(source)) for source in self.terms}
        return Affine(shape or self.shape, terms, None if self.bias is None else change(self.bias))

    def scaled(self, factor: float) -> Affine:
        return self if factor == 1 else self.map(lambda matrix: matrix * factor)

    def __add__(self, other: Affine) -> Affine:
        require(self.shape == other.shape)
        terms = {**self.terms, **other.terms}
        terms.update(
            {source: self.matrix(source) + other.matrix(source) for source in self.terms if source in other.terms}
        )
        biases = [bias for bias in (self.bias, other.bias) if bias is not None]
        return Affine(self.shape, terms, reduce(op.Add, biases) if biases else None)


def _stored(value: Value) -> Tensor:
    """`value`, such that the builders do not fold a second copy of it into the file."""
    large = value.const is not None and value.const.size > 64
    return Tensor(Value(value.type, value.name, weight=value.const) if large else value)


class AffineForms:
    """For the values of one loop's body. `rows` is `(batch,)`, or `()` where the state is a vector."""

    def __init__(self, body: Region, varying: set[Value], stateful: set[Value], rows: tuple[Size, ...]) -> None:
        self._body, self._varying, self._stateful, self._rows = body, varying, stateful, rows
        self._found: dict[Value, Affine] = {}
        self._visits = 0
        self._copier = Copier()

    def __call__(self, value: Value) -> Affine:
        if value not in self._found:
            self._visits += 1
            require(self._visits < _MOST_NODES)
            shape = self._row_shape(value)
            try:
                require(value in self._varying and value.node is not None)
                self._found[value] = self._of_node(value, shape)
            except NoMatch:
                require(len(shape) == 1)
                self._found[value] = Affine(shape, {value: None})
        return self._found[value]

    def _row_shape(self, value: Value) -> tuple[int, ...]:
        lead, shape = len(self._rows), value.type.shape
        require(isinstance(value.type, TensorType) and shape[:lead] == self._rows and len(shape) > lead)
        require(all(isinstance(size, int) for size in shape[lead:]))
        return tuple(size for size in shape[lead:] if isinstance(size, int))

    def invariant(self, value: Value) -> Tensor:
        """`value` in front of the loop. The caller has made sure that the loop makes a trip."""
        require(value not in self._varying)
        if value.region is self._body and value not in self._copier.values:
            node = value.node
            require(node is not None and not node.regions)
            assert node is not None
            for x in operands(node):
                self._copier.values[x] = self.invariant(x).value if x.type.dtype.kind == "f" else self._plain(x)
            self._copier.copy_all([node])
        return _stored(self._copier.read(value))

    def _plain(self, value: Value) -> Value:
        return self.invariant(value).value if value.region is self._body else value

    def _of_node(self, value: Value, shape: tuple[int, ...]) -> Affine:
        node = value.node
        assert node is not None
        inputs = operands(node)
        match node.op:
            case "Add" | "Sub":
                return self._addend(inputs[0], shape) + self._addend(inputs[1], shape).scaled(
                    1 if node.op == "Add" else -1
                )
            case "Neg":
                return self(inputs[0]).scaled(-1)
            case "Mul" | "Div":
                x, factor = inputs[::-1] if node.op == "Mul" and inputs[1] in self._varying else inputs
                scale = self._row(factor, shape)
                require(self(x).shape == shape)
                return self(x).map(lambda matrix: matrix * scale if node.op == "Mul" else matrix / scale)
            case "MatMul" if inputs[0] in self._varying:
                return self._product(inputs[0], self.invariant(inputs[1]))
            case "MatMul" if not self._rows:
                return self._product(inputs[1], op.Transpose(self.invariant(inputs[0])))
            case "Einsum" if len(inputs) == 2:
                *terms, output = node.attributes["equation"].replace("->", ",").split(",")
                side = int(inputs[1] in self._varying)
                x, w, matrix = terms[side], terms[1 - side], self.invariant(inputs[1 - side])
                require(x and output and len(set(x + output)) == len(x) + 1 and x[:-1] == output[:-1])
                require(w in (x[-1] + output[-1], output[-1] + x[-1]))
                return self._product(inputs[side], matrix if w[0] == x[-1] else op.Transpose(matrix))
            case "Gemm" if not node.attributes["transA"]:
                matrix = self.invariant(inputs[1])
                result = self._product(inputs[0], op.Transpose(matrix) if node.attributes["transB"] else matrix)
                result = result.scaled(node.attributes["alpha"])
                return result + self._addend(inputs[2], shape).scaled(node.attributes["beta"]) if inputs[2:] else result
            case "Concat" if node.attributes["axis"] == len(self._rows) and len(shape) == 1 and value in self._stateful:
                return self._side_by_side([self(x) for x in inputs], shape[0])
        require(node.op in COLUMN_OPS and inputs[0] in self._varying)
        return self.columns(value, self(inputs[0]))

    def _side_by_side(self, parts: list[Affine], width: int) -> Affine:
        total, start = Affine((width,), {}), 0
        for part in parts:
            pads = [0, start, 0, width - start - part.shape[0]]
            total += part.map(lambda matrix: op.Pad(matrix, pads), (width,))  # noqa: B023
            start += part.shape[0]
        return total

    def columns(self, value: Value, whole: Affine) -> Affine:
        """Where `value` picks or rearranges the columns of something, the same columns of `whole`."""
        node, lead, shape = value.node, len(self._rows), self._row_shape(value)
        assert node is not None
        if node.op in ("Reshape", "Squeeze", "Unsqueeze"):
            require(prod(shape) == prod(whole.shape))
            return whole.map(lambda matrix: op.Reshape(matrix, [-1, *shape]), shape)
        rest = [x and self.invariant(x).value for x in node.inputs[1:]]
        attributes = dict(node.attributes)
        if node.op == "Slice":
            require(rest[2] is not None and rest[2].const is not None and rest[2].const.min() >= lead)
            rest[2] = op.Add(rest[2], 1 - lead).value  # type: ignore[arg-type]
        else:
            require(attributes["axis"] >= lead)
            attributes["axis"] += 1 - lead
        shifted, position = Node(node.op, node.inputs, node.outputs, attributes), node.outputs.index(value)
        return whole.map(lambda matrix: Tensor(op.rebuild(shifted, [matrix.value, *rest])[position]), shape)

    def _addend(self, value: Value, shape: tuple[int, ...]) -> Affine:
        if value not in self._varying:
            try:
                return Affine(shape, {}, op.Expand(self._row(value, shape), [1, *shape]))
            except NoMatch:
                pass  # it differs from row to row, so it is one more input
        return self(value)

    def _row(self, value: Value, shape: tuple[int, ...]) -> Tensor:
        """An invariant that is the same for every row."""
        require(value not in self._varying)
        if expand := made_by(value, "Expand"):
            value = operands(expand)[0]
        sizes = value.type.shape
        require(len(sizes) <= len(shape) + len(self._rows))
        require(all(size in (1, full) for size, full in zip(sizes[::-1], (*shape[::-1], 1))))
        return self.invariant(value)

    def _product(self, x: Value, matrix: Tensor) -> Affine:
        width = matrix.dims[-1]
        require(matrix.ndim == 2 and isinstance(width, int) and x.type.shape[:-1] == self._rows and x.type.rank)
        require(is_visible(x.type.shape))
        assert isinstance(width, int)
        concat = made_by(x, "Concat")
        if concat is None or x not in self._stateful or concat.attributes["axis"] != len(self._rows):
            return Affine((width,), {x: matrix})
        lengths = [Tensor(part).dims[-1] for part in operands(concat)]
        unknown = [position for position, length in enumerate(lengths) if not isinstance(length, int)]
        if len(unknown) == 1:  # the operator tests that it is what the matrix leaves
            lengths[unknown[0]] = matrix.dims[0] - (sum(lengths) - lengths[unknown[0]])
        require(is_visible(lengths) and sum(lengths) == matrix.dims[0])
        total = Affine((width,), {})
        start: Size = 0
        for part, length in zip(operands(concat), lengths):
            total += self._product(part, matrix[compute(start) : compute(start + length)])
            start += length
        return total
