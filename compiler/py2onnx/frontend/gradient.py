"""`compile_gradient`: the pipeline from a Python callable to a `Program` that has its backward pass too."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from py2onnx import autodiff, backend, frameworks, passes
from py2onnx.errors import Refusal
from py2onnx.frontend import driver
from py2onnx.frontend.common_layout import returned_as
from py2onnx.frontend.request import Request
from py2onnx.ir import Graph, Value
from py2onnx.program.layout import GRADIENT_PREFIX, PARAM_PREFIX, Constant, Group, Layout, Leaf, leaves, port_name
from py2onnx.program.program import Program

_MOST_PEELED_TRIPS = 3  # a delay line of that length settles too


def compile_gradient(
    model: Callable[..., Any],
    inputs: Sequence[Any],
    wrt: Iterable[str] | None = None,
    *,
    static_shapes: bool = False,
    optimize: bool = True,
    kwargs: Mapping[str, Any] | None = None,
    stateful: bool | None = None,
    output_names: Sequence[str] | None = None,
    opset: int = backend.DEFAULT_OPSET,
    target: str = backend.DEFAULT_TARGET,
    substitutions: Mapping[Any, Callable[..., Any]] | None = None,
) -> Program:
    """Compile `model` in training mode, with its backward pass: `program(*args)` gives `(result, gradients)`.

    The first output is seeded with ones. `gradients` is a dict with an entry for each parameter's path (`"/l1/W"`), or
    for each of the paths and argument names in `wrt`. The parameters are inputs with defaults, so a call takes new
    ones as `params`. The other arguments are those of `compile_model`.
    """
    names = _checked(wrt)
    opset, target = backend.checked_opset(opset), backend.checked_target(target)
    request = Request(model, inputs, kwargs, static_shapes, stateful, output_names, substitutions)
    with driver.reporting(model) as progress:
        variables = _variables(request, names or [])
        parsed = driver.parse(request, progress, train=True, gradient=True, variables=variables)
        if parsed.parameters and "params" in request.keywords:
            cause = "a gradient program takes new weights as `params=`, so no argument can have that keyword"
            raise Refusal(cause, "pass it by position, or rename it")
        graph, result = parsed.graph, parsed.interface.result
        count = len(list(leaves(result)))
        _require_float_output(result)
        targets = _targets(parsed, names)
        autodiff.settle_unchains(graph, graph.body.results[0], _inputs(graph, targets))
        graph = _simplified_forward(graph, targets, optimize)
        for _ in range(_MOST_PEELED_TRIPS if optimize else 0):
            if not autodiff.peel_first_trips(graph, graph.body.results[0], _inputs(graph, targets)):
                break
            graph = _simplified_forward(graph, targets, optimize)
        if optimize:
            passes.shorten_lists(graph)

        progress.now("differentiating")
        sources, taken = _inputs(graph, targets), {*(x.name for x in graph.body.parameters), *graph.output_names}
        gradients = Group("dict", tuple(_as_output(*item, taken) for item in targets.items()), tuple(targets))
        graph.body.results[count:count] = autodiff.differentiate(graph, graph.body.results[0], sources)
        graph.output_names[count:count] = [leaf.name for leaf in leaves(gradients)]
        graph = _simplified(graph, optimize)
        parsed.interface = replace(parsed.interface, result=Group("tuple", (result, gradients)))
        return parsed.program(backend.to_model(graph, opset=opset, target=target))


def _simplified(graph: Graph, optimize: bool) -> Graph:
    graph = passes.canonicalize(graph)
    return passes.optimize(graph, fuse=False) if optimize else graph


def _simplified_forward(graph: Graph, targets: dict[str, Layout], optimize: bool) -> Graph:
    graph = passes.canonicalize(graph)
    if not optimize:
        return graph
    with passes.keeping_trips(
        graph, autodiff.loops_that_pass_over(graph, graph.body.results[0], _inputs(graph, targets))
    ):
        return passes.optimize(graph, fuse=False)


def _inputs(graph: Graph, targets: dict[str, Layout]) -> list[Value]:
    """By name, since the passes may replace the values."""
    by_name = {value.name: value for value in graph.body.parameters}
    return [by_name[leaf.name] for leaf in leaves(*targets.values())]


def _checked(wrt: Iterable[str] | None) -> list[str] | None:
    if wrt is None:
        return None
    names = list(wrt) if isinstance(wrt, Iterable) and not isinstance(wrt, str) else [wrt]
    if not all(isinstance(name, str) for name in names):
        raise TypeError('`wrt` must list parameter paths such as "/l1/W", or argument names, as strings')
    return names


def _variables(request: Request, names: list[str]) -> dict[str, type | None]:
    """The graph's inputs whose gradients `names` asks for, with the class in which the model receives bare arrays."""
    framework = frameworks.wrapping_arrays(request.model)
    parts = dict(_named_parts(request.layouts()))
    wanted = (leaf.name for name in names if name in parts for leaf in leaves(_floats_only(parts[name])))
    return dict.fromkeys(wanted, framework.tensor_type if framework else None)


def _require_float_output(result: Layout) -> None:
    first = next(leaves(result), None)
    if first is None or np.dtype(first.dtype).kind != "f":
        found = "the model returns no array" if first is None else f"the first output is {first.dtype}"
        raise Refusal(f"{found}, so there is nothing to differentiate", "return the loss first")


def _targets(parsed: driver.Parsed, names: list[str] | None) -> dict[str, Layout]:
    """For each key of the gradients, the graph's inputs that it stands for."""
    known: dict[str, Layout] = {
        path: Leaf(value.name, "array", value.type.dtype.name, (None,) * value.type.rank)
        for path, value in parsed.parameters.items()
    }
    if names is None:
        return {path: leaf for path, leaf in known.items() if _has_floats(leaf)}
    known.update(_named_parts(parsed.interface.arguments))
    for name in names:
        if name not in known:
            folded = {key.lower(): key for key in known}
            near = difflib.get_close_matches(name.lower(), folded, 1, cutoff=0.5)
            hint = (
                f"did you mean {folded[near[0]]!r}?" if near else f"there are: {', '.join(list(known)[:12]) or 'none'}"
            )
            raise Refusal(f"`wrt` names {name!r}, which is neither a parameter's path nor an argument", hint)
        if not _has_floats(known[name]):
            raise Refusal(f"`wrt` names {name!r}, which holds no float array and so has no gradient")
    return {name: _floats_only(known[name]) for name in names}


def _named_parts(layouts: Iterable[Layout]) -> Iterator[tuple[str, Layout]]:
    for layout in layouts:
        if isinstance(layout, (Leaf, Constant, Group)):
            yield layout.name, layout
        if isinstance(layout, Group):
            yield from _named_parts(layout.items)


def _has_floats(layout: Layout) -> bool:
    """Python's numbers do not count: a tensor in their place would promote differently."""
    return any(np.dtype(leaf.dtype).kind in "fc" and leaf.form not in ("number", "numbers") for leaf in leaves(layout))


def _floats_only(layout: Layout) -> Layout:
    if not _has_floats(layout):
        return Constant(None)
    return replace(layout, items=tuple(map(_floats_only, layout.items))) if isinstance(layout, Group) else layout


def _as_output(key: str, layout: Layout, taken: set[str]) -> Layout:
    """The layout of the gradient of the inputs in `layout`, under names that are not `taken`."""
    if isinstance(layout, Group):
        return replace(layout, items=tuple(_as_output(key, item, taken) for item in layout.items))
    if not isinstance(layout, Leaf):
        return layout
    name = port_name(GRADIENT_PREFIX, key if layout.name.startswith(f"{PARAM_PREFIX}/") else layout.name)
    while name in taken:
        name += "_"
    taken.add(name)
    return replace(layout, name=name, shape=(None,) * len(layout.shape), framework=returned_as(layout.framework))
