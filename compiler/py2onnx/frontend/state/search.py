"""Parsing a program until its state is known, and what the `stateful` option makes of that."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from py2onnx.errors import Refusal
from py2onnx.frontend.state import dependence
from py2onnx.frontend.state.carrying import Carrier, Piece, Plan
from py2onnx.frontend.state.places import Place
from py2onnx.parser.state.values import Unreadable

_Parsed = TypeVar("_Parsed")
_MOST_PARSES = 10
_MOST_NAMES = 4


def settle(parse: Callable[[Plan], tuple[_Parsed, Carrier]], carries: bool) -> tuple[_Parsed, Carrier]:
    """The parse to keep: one with inputs for just the state if it `carries` it. Otherwise state is refused."""
    plan = Plan()
    plain = parsed, carrier = parse(plan)
    for _ in range(_MOST_PARSES):
        if carrier.is_settled:
            state = _state(carrier)
            if not state:
                return plain
            if not carries:
                raise _needs_a_choice([plan.pieces[place] for place in state])
            state += plan.sharing_objects_with(state)
            if len(state) == len(plan.pieces):
                return parsed, carrier
            plan.ignored |= plan.pieces.keys() - state
            plan.pieces = {place: plan.pieces[place] for place in state}
        try:
            parsed, carrier = parse(plan)
        except Refusal as refusal:  # the first call had a graph, so a later one differs from it
            if carries:
                raise
            pieces = list(plan.pieces.values())
            named = [p for p in pieces if isinstance(refusal, Unreadable) and f"`{p.name}" in refusal.cause]
            raise _needs_a_choice(named or pieces) from None
    pieces = list(plan.pieces.values())
    if not carries:
        raise _needs_a_choice(pieces)
    cause = f"the state ({_listed(pieces)}) has another type after each call, and a graph needs one"
    raise Refusal(cause, "keep its rank, its nesting and its keys the same from call to call", pieces[0].written_at)


def _state(carrier: Carrier) -> list[Place]:
    carried = {place: (inputs, carrier.outputs[place]) for place, inputs in carrier.inputs.items()}
    return dependence.needed(carrier.graph.body, carrier.results, carried) if carried else []


def _needs_a_choice(pieces: list[Piece]) -> Refusal:
    pieces = sorted(pieces, key=lambda piece: not piece.written_at)
    return Refusal(
        f"this writes state that a later call reads: {_listed(pieces)}",
        "pass `stateful=True` (--stateful) to carry it from call to call, "
        "or `stateful=False` (--no-stateful) to start every call from the model as it is now",
        pieces[0].written_at,
    )


def _listed(pieces: list[Piece]) -> str:
    more = len(pieces) - _MOST_NAMES
    return ", ".join(f"`{piece.name}`" for piece in pieces[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")
