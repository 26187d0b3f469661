"""Comparing what one trip computes with the equations of ONNX's LSTM, GRU and RNN."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from py2onnx.ir import TensorType, Value
from py2onnx.ir.loops import Carried, Loop
from py2onnx.ir.queries import made_by, operands
from py2onnx.ops import Tensor
from py2onnx.ops.sizes import is_visible
from py2onnx.passes.loops.traversal import dependents
from py2onnx.passes.recurrence.affine import COLUMN_OPS, Affine, AffineForms
from py2onnx.passes.recurrence.polynomials import ONE, Expansion, NoMatch, Polynomial, require

Found = TypeVar("Found")


@dataclass
class Cell:
    operator: str
    states: list[Carried]  # h, and for an LSTM c
    gates: list[Affine]  # in the operator's order; their sources are `h` and inputs
    attributes: dict[str, Any] = field(default_factory=dict)
    recurrent_bias: Affine | None = None  # of a GRU's candidate, where the reset gate applies after it
    mask: Value | None = None
    alive: float = 1.0  # the value of the mask where a row takes its step


def find_cell(loop: Loop) -> tuple[Cell, Matcher] | None:
    states = [slot for slot in loop.carried if is_state(slot) and _has_fixed_shape(slot)]
    for h in states:
        others = [c for c in states if c is not h and c.parameter.type == h.parameter.type]
        for group in ([h], *([h, c] for c in others)):
            try:
                matcher = Matcher(loop, group)
                return matcher.match(), matcher
            except NoMatch:
                continue
    return None


def is_state(slot: Carried) -> bool:
    """The runtime's operators take only float32."""
    type_ = slot.parameter.type
    is_matrix = isinstance(type_, TensorType) and type_.rank in (1, 2)
    return is_matrix and type_.dtype == "float32" and not made_by(slot.initial, "Placeholder")


def _has_fixed_shape(slot: Carried) -> bool:
    type_ = slot.parameter.type
    return (
        slot.initial.type == type_ == slot.result.type and isinstance(type_.shape[-1], int) and is_visible(type_.shape)
    )


def _first(attempts: Iterator[Callable[[], Found]]) -> Found:
    for attempt in attempts:
        try:
            return attempt()
        except NoMatch:
            continue
    raise NoMatch


class Matcher:
    def __init__(self, loop: Loop, states: list[Carried]) -> None:
        self._states, self._h = states, states[0].parameter
        self.stateful = dependents(loop.body, [slot.parameter for slot in loop.carried])
        self._rows = Tensor(self._h).dims[:-1]
        self._affine = AffineForms(loop.body, dependents(loop.body, loop.body.parameters), self.stateful, self._rows)
        self.stepping = self.frozen = self._expansion({})

    def _expansion(self, settings: dict[Value, float]) -> Expansion:
        return Expansion(self.stateful, self._rows[0] if self._rows else None, settings)

    def match(self) -> Cell:
        met = set().union(*(self.stepping(slot.result).atoms for slot in self._states))
        masks = [mask for mask in self.stepping.masks if mask in met]
        require(len(masks) <= 1)
        return _first(partial(self._masked, masks[0], alive) for alive in (1.0, 0.0)) if masks else self._cell()

    def _masked(self, mask: Value, alive: float) -> Cell:
        self.stepping, self.frozen = self._expansion({mask: alive}), self._expansion({mask: 1 - alive})
        require(all(self.frozen(slot.result) == Polynomial.of(slot.parameter) for slot in self._states))
        cell = self._cell()
        cell.mask, cell.alive = mask, alive
        return cell

    def _cell(self) -> Cell:
        cell = self._lstm() if len(self._states) == 2 else _first(iter([self._gru, self._rnn]))
        require(any(self._h in gate.terms for gate in cell.gates))
        for gate in cell.gates:
            require(gate.shape == self._h.type.shape[-1:])
            require(all(source is self._h or source not in self.stateful for source in gate.terms))
        return cell

    def _rnn(self) -> Cell:
        new = self.stepping(self._states[0].result)
        name, argument = _first(
            partial(lambda name: (name, self._argument(new, name)), name) for name in ("Tanh", "Relu", "Sigmoid")
        )
        return Cell("RNN", self._states, [argument], {"activations": [name]})

    def _lstm(self) -> Cell:
        """c' = f * c + i * tanh(g), and h' = o * tanh(c')."""
        h, c = self._states
        new_c = self.stepping(c.result)
        forget, added = new_c.split(c.parameter)

        def squashes_the_cell(atom: Value) -> Polynomial:
            node = made_by(atom, "Tanh")
            require(node is not None and self.stepping(operands(node)[0]) == new_c)
            return Polynomial.of(atom)

        i, g = self._gated(added, lambda atom: self._argument(Polynomial.of(atom), "Tanh"))
        o, _ = self._gated(self.stepping(h.result), squashes_the_cell)
        return Cell("LSTM", self._states, [i, o, self._argument(forget, "Sigmoid"), g])

    def _gru(self) -> Cell:
        """h' = z * h + (1 - z) * tanh(n), where n has h under a reset gate."""
        keep, added = self.stepping(self._states[0].result).split(self._h)
        candidates = added.atoms - keep.atoms
        require(len(candidates) == 1 and added == (ONE - keep) * Polynomial.of(candidate := candidates.pop()))
        z, n = self._argument(keep, "Sigmoid"), self._argument(Polynomial.of(candidate), "Tanh")
        gated = [source for source in n.terms if source in self.stateful]
        require(len(gated) == 1)
        inputs = {source: matrix for source, matrix in n.terms.items() if source is not gated[0]}
        if n.terms[gated[0]] is not None:  # (r * h) @ R
            reset, rest = self.stepping(gated[0]).split(self._h)
            require(not rest.terms)
            n = Affine(n.shape, {**inputs, self._h: n.terms[gated[0]]}, n.bias)
            return Cell("GRU", self._states, [z, self._argument(reset, "Sigmoid"), n], {"linear_before_reset": 0})
        product = made_by(gated[0], "Mul")  # r * (h @ R + b)
        factors = operands(product) if product else []
        r, recurrent = _first(partial(self._reset_after, *pair) for pair in zip(factors, factors[::-1]))
        n = Affine(n.shape, {**inputs, self._h: recurrent.matrix(self._h)}, n.bias)
        return Cell("GRU", self._states, [z, r, n], {"linear_before_reset": 1}, recurrent)

    def _reset_after(self, gate: Value, other: Value) -> tuple[Affine, Affine]:
        recurrent = self._affine(other)
        require(list(recurrent.terms) == [self._h] and recurrent.shape == self._h.type.shape[-1:])
        return self._argument(self.stepping(gate), "Sigmoid"), recurrent

    def _gated(self, product: Polynomial, read: Callable[[Value], Found]) -> tuple[Affine, Found]:
        """For `sigmoid(a) * x`: `a`, and what `read` makes of `x`."""

        def attempt(atom: Value) -> tuple[Affine, Found]:
            gate, rest = product.split(atom)
            require(not rest.terms)
            found = read(atom)
            return self._argument(gate, "Sigmoid"), found

        return _first(partial(attempt, atom) for atom in sorted(product.atoms, key=self.stepping.order.__getitem__))

    def _argument(self, polynomial: Polynomial, function: str) -> Affine:
        """The `a` for which `polynomial` is `function(a)`."""
        scale, atom, offset = polynomial.as_line()
        node = atom.node
        require(node is not None)
        assert node is not None
        inputs = operands(node)
        if node.op in COLUMN_OPS:  # the function was applied to several gates at once
            return self._affine.columns(
                atom, self._argument(self.stepping(inputs[0]) * scale + Polynomial.of(offset), function)
            )
        if function == "Relu":
            arguments = [x for x in inputs if self.stepping(x).terms] if node.op in ("Relu", "Max") else []
            require((scale, offset) == (1, 0) and len(arguments) == 1)
            return self._affine(arguments[0])
        # The other two are each a line in a sigmoid, since tanh(x) = 2 * sigmoid(2 * x) - 1.
        argument, stretch, height, base = self._as_sigmoid(atom)
        height, base = height * scale, base * scale + offset
        if function == "Tanh":
            height, base, stretch = height / 2, (base + 1) / 2, stretch / 2
        require((height, base) in ((1, 0), (-1, 1)))  # 1 - sigmoid(x) = sigmoid(-x)
        return self._affine(argument).scaled(stretch * height)

    def _as_sigmoid(self, atom: Value) -> tuple[Value, float, float, float]:
        """`(x, stretch, height, base)` such that `atom` is `height * sigmoid(stretch * x) + base`."""
        node = made_by(atom, "Sigmoid", "Tanh", "Div", "Reciprocal")
        require(node is not None)
        assert node is not None
        inputs = operands(node)
        if node.op in ("Sigmoid", "Tanh"):
            return (inputs[0], 1, 1, 0) if node.op == "Sigmoid" else (inputs[0], 2, 2, -1)
        scale, power, offset = self.stepping(inputs[-1]).as_line()
        exponential = made_by(power, "Exp")
        require(exponential is not None and scale == offset)
        assert exponential is not None
        # (a * e + b) / (e + 1) is b + (a - b) * sigmoid(x), where e = exp(x).
        a, b = (self.stepping(inputs[0]) if node.op == "Div" else ONE).split(power)
        require(not a.atoms and not b.atoms)
        return operands(exponential)[0], 1, (a.constant - b.constant) / scale, b.constant / scale
