"""Reverse-mode differentiation, IR to IR.

unchaining    turns the cuts in a framework's history into gradient stops, or refuses them
overwriting   refuses a write, unseen by the framework, to a value that the backward pass reads
peeling       takes the first trip out of a loop where that makes its shapes constant
preparation   makes the forward pass fit to be differentiated, and spells out the operators that have no rule
activity      finds the values that lie between the inputs and the loss
reach         tells, at run time, the values that the loss has used from those that it has passed over
sweep         walks a region backwards, and builds the backward `If` and `Loop` nodes
rules         one for each operator
gradients     sums the contributions to each value; `terms` are those that wait until a loop has ended
tape          brings to a backward region the forward values that it reads
"""

from __future__ import annotations

from collections.abc import Sequence

from py2onnx import ops as op
from py2onnx.autodiff import preparation
from py2onnx.autodiff.activity import active_values
from py2onnx.autodiff.gradients import Gradients, with_item_shapes
from py2onnx.autodiff.peeling import peel_first_trips
from py2onnx.autodiff.reach import Reach, loops_that_pass_over
from py2onnx.autodiff.sizes import Sizes
from py2onnx.autodiff.sweep import Sweep
from py2onnx.autodiff.unchaining import settle_unchains
from py2onnx.ir import Graph, SequenceType, Value
from py2onnx.ops import Builder

__all__ = ["differentiate", "loops_that_pass_over", "peel_first_trips", "settle_unchains"]


def differentiate(graph: Graph, output: Value, inputs: Sequence[Value]) -> list[Value]:
    """Add the backward pass to `graph`, and return the gradient of the sum of `output` for each of `inputs`.

    The caller makes them results. Much of what is added is dead or invariant, so run the passes afterwards.
    """
    body = graph.body
    with Builder(body).active():
        loss = preparation.total(output)
    preparation.expand_composites(body, active_values(body, inputs, loss.value))
    sizes = Sizes(body)
    preparation.fill_placeholders(body, sizes)
    active = active_values(body, inputs, loss.value)
    with Builder(body).active() as builder:
        gradients = Gradients(body, active, sizes)
        gradients.add(loss.value, op.tensor(1, loss.dtype))
        for seeded in (loss.value, output):
            gradients.mark(seeded, op.tensor(True))
        Sweep(active, sizes, Reach(body, active, [loss.value, output])).run(body, gradients)
        builder.location = None
        found = {x: gradients.take(x) for x in dict.fromkeys(inputs)}
        found = {x: with_item_shapes(g, x) if isinstance(x.type, SequenceType) else g for x, g in found.items()}
    preparation.drop_custom_gradients(body)
    return [found[x] for x in inputs]
