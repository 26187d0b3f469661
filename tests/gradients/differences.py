"""Finite differences are the oracle for graphs that are made directly with the builders."""

import numpy as np
from ops.graphs import Compiled, Sketch

from py2onnx import ops as op
from py2onnx import passes
from py2onnx.autodiff import differentiate
from py2onnx.ir.verify import verify


def reals(*shape, low=-1.0, high=1.0):
    return np.random.uniform(low, high, shape)


def gradient_graph(build, examples, optimize=False):
    """It gives a loss in which each element of `build(...)` has its own weight, then the gradients."""
    with Sketch() as sketch:
        results = build(*map(sketch.like, examples))
        terms = []
        for y in results if isinstance(results, (list, tuple)) else [results]:
            weights = op.Cos(op.Cast(op.Reshape(op.arange(y.size), y.shape), y.dtype) + len(terms))
            terms.append(op.ReduceSum(y * weights, keepdims=0))
        sketch.finish(sum(terms[1:], terms[0]))
    graph = _simplified(sketch.graph, optimize)
    inputs = [value for value in graph.body.parameters if value.type.dtype.kind == "f"]
    graph.body.results += differentiate(graph, graph.body.results[0], inputs)
    graph.output_names += [f"grad/{value.name}" for value in inputs]
    verify(graph)
    return _simplified(graph, optimize)


def _simplified(graph, optimize):
    return passes.optimize(passes.canonicalize(graph), fuse=False) if optimize else graph


def assert_derivatives(build, *cases, step=1e-6, tolerance=1e-6):
    """Along random directions, for each float argument of each case, with and without the passes."""
    plain, optimised = (Compiled(gradient_graph(build, cases[0], optimize)) for optimize in (False, True))
    with Sketch() as sketch:  # the forward pass alone, as it was before it was differentiated
        results = build(*map(sketch.like, cases[0]))
        sketch.finish(results)
    forward = Compiled(sketch.graph)

    def loss(arguments):
        outputs = forward.sessions[0].run(forward.graph.output_names, forward.feeds(arguments))
        return sum(np.sum(y * np.cos(np.arange(y.size).reshape(y.shape) + k)) for k, y in enumerate(outputs))

    for arguments in cases:
        runs = [*plain.runs(*arguments), *optimised.runs(*arguments)]
        label = f"for {[np.shape(x) or x for x in arguments]}"
        for outputs in runs:
            np.testing.assert_allclose(outputs[0], loss(arguments), tolerance, tolerance, err_msg=f"the loss {label}")
        floats = [at for at, x in enumerate(arguments) if np.asarray(x).dtype.kind == "f"]
        for position, at in enumerate(floats, 1):
            x = arguments[at]
            direction = np.random.uniform(0.5, 1, x.shape) * np.random.choice([-1, 1], x.shape)
            moved = [
                (*arguments[:at], np.asarray(x + s * direction, x.dtype), *arguments[at + 1 :]) for s in (step, -step)
            ]
            slope = (loss(moved[0]) - loss(moved[1])) / (2 * step)
            for outputs in runs:
                gradient = outputs[position]
                assert (gradient.shape, gradient.dtype) == (x.shape, x.dtype), f"argument {at} {label}"
                found = np.sum(gradient * direction)
                np.testing.assert_allclose(found, slope, tolerance, tolerance, err_msg=f"argument {at} {label}")
