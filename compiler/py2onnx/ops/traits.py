"""What the later stages need to know about an operator. Each builder declares it, so a new operator is in no list."""

from __future__ import annotations

from collections.abc import Callable
from enum import Flag, auto
from typing import Any, TypeVar

import py2onnx.ops as op  # the builders import this module, so they are looked up late
from py2onnx.ir import Node

_Builder = TypeVar("_Builder", bound=Callable[..., Any])


class Trait(Flag):
    NONE = 0
    RANDOM = auto()  # each run of the node is a new draw, so no pass may merge, hoist, repeat or fold it
    ELEMENTWISE = auto()  # an element of the result follows from the operands' elements at the same place
    PER_SAMPLE = auto()  # the rows of the first operand do not meet
    COUNTS = auto()  # the result holds sizes or positions
    TAKES_A_LIST = auto()  # the builder's first argument is the list of the node's inputs

    # How it may fail
    BROADCASTS = auto()  # where the operands' shapes do not broadcast
    INDEXES = auto()  # where an index is out of range
    SIZE_SENSITIVE = auto()  # on some sizes; the builder tests those that are constants
    SIGNALS = auto()  # NumPy may report a floating-point error here

    # How elements travel. Each of the last four includes `MOVES`, and `VIEWS` includes `COPIES`.
    MOVES = auto()  # they keep their values
    _COPIES, _VIEWS, _PICKS, _JOINS = auto(), auto(), auto(), auto()
    COPIES = _COPIES | MOVES  # all come from the first operand
    VIEWS = _VIEWS | COPIES  # the result is the whole first operand, in another shape or order
    PICKS = _PICKS | MOVES  # some of the first operand's may be left out
    JOINS = _JOINS | MOVES  # they come from several operands

    # Its derivative
    FLAT = auto()  # is zero wherever it exists
    FINITE_SLOPE = auto()  # is finite whatever the operands are


def declare(traits: Trait) -> Callable[[_Builder], _Builder]:
    """Decorates the builder that `ops` exports under an operator's name."""

    def mark(builder: _Builder) -> _Builder:
        vars(builder)["traits"] = traits
        return builder

    return mark


def has(operator: Node | str, traits: Trait) -> bool:
    """Whether an operator has all of `traits`."""
    builder = getattr(op, operator if isinstance(operator, str) else operator.op, None)
    return traits in getattr(builder, "traits", Trait.NONE)


def operators_with(traits: Trait) -> list[str]:
    return [name for name in op.__all__ if has(name, traits)]


def is_random(node: Node) -> bool:
    """Whether `node`, or a node in its regions, is a draw."""
    return has(node, Trait.RANDOM) or any(is_random(inner) for region in node.regions for inner in region.nodes)
