"""Running the user's Python itself, to initialise a model and to learn what a graph should return."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from py2onnx.arguments import leaf_values
from py2onnx.constants import is_variable
from py2onnx.layout import STATE_PREFIX, Constant, Given, Group, Layout, Leaf, Maybe, Table, leaves
from py2onnx.program import Program
from py2onnx.signature import Port
from py2onnx.snapshot import Snapshot, is_link
from py2onnx.storage.metadata import read_interface


class StructureMismatch(ValueError):
    """Python's result does not have the structure that the graph gives it."""


def is_factory(model: Any, has_arguments: bool) -> bool:
    """Whether `model` is a class, or a function that cannot take the arguments and so must build what does."""
    if inspect.isclass(model):
        return True
    if not has_arguments or is_link(model):
        return False
    try:
        return not inspect.signature(model).parameters
    except (TypeError, ValueError):
        return False


def root_link(model: Any) -> Any:
    """The link whose paths (`/l1/W`) name the parameters of `model`, or None."""
    if isinstance(model, functools.partial):
        return next((link for link in map(root_link, (model.func, *model.args[:1])) if link is not None), None)
    owner = model.__self__ if inspect.ismethod(model) else model
    return owner if is_link(owner) else None


def links_of(model: Any) -> list[Any]:
    """Every link that `model` can reach."""
    return [value for value in Snapshot(model, arrays=False).objects.values() if is_link(value)]


def has_uninitialised(model: Any) -> bool:
    return any(param.array is None for link in links_of(model) for param in _own_params(link))


def _own_params(link: Any) -> list[Any]:
    return [getattr(link, name) for name in link._params]


@contextlib.contextmanager
def _mode(train: bool, backprop: bool = False) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if chainer := sys.modules.get("chainer"):
            stack.enter_context(chainer.using_config("train", train))
            stack.enter_context(chainer.using_config("enable_backprop", backprop))
        yield


def run(model: Any, args: Sequence[Any], train: bool = False) -> Any:
    """What `model(*args)` returns. Parameters that the call initialises stay so; all else is left as it was."""
    snapshot = Snapshot(model, args)
    links = [value for value in snapshot.objects.values() if is_link(value)]
    lazy = [(link, param) for link in links for param in _own_params(link) if param.array is None]
    keep = []
    try:
        with _mode(train):
            result = _detached(model(*args))
        if filled := [(link, param) for link, param in lazy if param.array is not None]:
            # A link may fill its other weights too (L.LSTM), and Chainer's own note their sizes and averages.
            keep = [param for _, param in filled] + [param.array for link in links for param in _own_params(link)]
            keep += [link for link, _ in filled if getattr(link, "forward", link).__module__.startswith("chainer.")]
    finally:
        snapshot.restore(keep)
    return result


def initialise(model: Any, args: Sequence[Any], train: bool = False) -> None:
    """Run the model if it has parameters whose shapes wait for the first call."""
    for mode in (False, True) if train else (False,):  # training first would move the new running averages
        if has_uninitialised(model):
            run(model, args, mode)


def _detached(value: Any) -> Any:
    """A copy of `value` with arrays for Variables, which restoring the model's state cannot change."""
    if isinstance(value, dict):
        return {key: _detached(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_detached(item) for item in value]
    value = value.array if is_variable(value) else value
    return value.copy() if isinstance(value, np.ndarray) else value


def expected_outputs(model: Any, args: Sequence[Any], program: Program, gradient: bool = False) -> dict[str, Any]:
    """The value that Python gives for each output of the graph, by name. `program` lends only its structure."""
    return expected_stream(model, [args], program, gradient)[0]


def expected_stream(
    model: Any, calls: Sequence[Sequence[Any]], program: Program, gradient: bool = False
) -> list[dict[str, Any]]:
    """The same for several calls in a row. State is left out: it shows in the later results."""
    interface = read_interface(program.model, "the program")
    state = {f"{STATE_PREFIX}/{key}" for key in interface.state or ()}
    snapshot, expected = Snapshot(model, calls), []
    try:
        readers = _weight_readers(model, snapshot, program.params) if gradient else {}
        for args in calls:
            given: dict[str, Any] = {}
            leaf_values(interface.arguments, args, sizes=False, given=given)
            if gradient:
                assert isinstance(interface.result, Group)
                values = _forward_and_backward(model, args, readers, *interface.result.items)
                values |= {STATE_PREFIX + path: read() for path, read in readers.items()}
            else:
                with _mode(train=False):
                    values = dict(_flatten(interface.result, model(*args)))
            for written in interface.written:
                values.update(_flatten(written.layout, given[written.name]))
            # The one output that Python knows nothing of is `checks`, which is empty.
            ports = [port for port in program.outputs if port.name not in state]
            expected.append({port.name: _as_output(values.get(port.name, []), port) for port in ports})
        return expected
    finally:
        snapshot.restore()


def _weight_readers(model: Any, snapshot: Snapshot, defaults: Mapping[str, Any]) -> dict[str, Callable[[], Any]]:
    """For each path in `defaults`, a function that gives that parameter or persistent array as it is at the time."""
    root = root_link(model)
    readers = _readers_of(root, "") if root is not None else {}
    # The paths of other links start with a name that the compiler made up, so those are recognised by their values.
    for name in {path.split("/")[1] for path in defaults.keys() - readers.keys()}:
        wanted = {path: array for path, array in defaults.items() if path.split("/")[1] == name}
        others = (_readers_of(value, f"/{name}") for value in snapshot.objects.values())
        fits = [
            found
            for found in others
            if all(path in found and np.array_equal(_detached(found[path]()), array) for path, array in wanted.items())
        ]
        if len(fits) != 1:
            raise ValueError(f"cannot tell which object the weights /{name} belong to; make them part of one Chain")
        readers |= fits[0]
    return readers


def _readers_of(owner: Any, prefix: str) -> dict[str, Callable[[], Any]]:
    if is_variable(owner):
        return {prefix: lambda: owner}
    return {
        f"{prefix}{path.rstrip('/')}/{name}": functools.partial(getattr, link, name)
        for path, link in (owner.namedlinks() if is_link(owner) else ())
        for name in (*link._params, *link._persistent)
    }


def _forward_and_backward(
    model: Any, args: Sequence[Any], readers: Mapping[str, Callable[[], Any]], result: Layout, gradients: Layout
) -> dict[str, Any]:
    assert isinstance(gradients, Group)
    params = {path: readers[path]() for path in gradients.keys}
    for param in params.values():
        param.cleargrad()
    with _mode(train=True, backprop=True):
        values = dict(_flatten(result, model(*args)))
        first: Any = next(iter(values.values()), [])
        if seeded := [item for item in (first if isinstance(first, (list, tuple)) else [first]) if is_variable(item)]:
            functions = sys.modules["chainer"].functions  # summing gives every element a gradient of one
            functions.sum(functions.stack([functions.sum(item) for item in seeded])).backward()
    for path, leaf in zip(gradients.keys, leaves(gradients)):
        values[leaf.name] = np.zeros_like(params[path].array) if params[path].grad is None else params[path].grad
    return values


def _flatten(layout: Layout, value: Any) -> Iterator[tuple[str, Any]]:
    match layout:
        case Leaf():
            yield layout.name, value
        case Constant():
            if isinstance(layout.value, str | None) and not (isinstance(value, str | None) and value == layout.value):
                raise StructureMismatch(f"Python returns {value!r:.40} where the graph has {layout.value!r}")
        case Given():
            yield from _flatten(layout.inner, value) if layout.inner else ()
        case Maybe() if value is None:
            yield from ((leaf.name, None) for leaf in leaves(layout))
        case Maybe():
            yield from _flatten(layout.inner, value)
        case Table() if isinstance(value, (list, tuple)):
            rows = [dict(_flatten(layout.row, row)) for row in value]
            yield from ((leaf.name, [row[leaf.name] for row in rows]) for leaf in leaves(layout))
        case Group(kind="dict") if isinstance(value, dict) and len(value) == len(layout.keys):
            in_order = [value[key] for key in layout.keys] if value.keys() == set(layout.keys) else value.values()
            for item, part in zip(layout.items, in_order):
                yield from _flatten(item, part)
        case Group() if isinstance(value, (list, tuple, range)) and len(value) == len(layout.items):
            for item, part in zip(layout.items, value):
                yield from _flatten(item, part)
        case _:
            names = ", ".join(leaf.name for leaf in leaves(layout))
            raise StructureMismatch(f"Python returns {value!r:.60}, which does not fit the outputs {names}")


def _as_output(value: Any, port: Port) -> Any:
    if value is None:
        return None
    if port.sequence:
        return [_as_tensor(item, port) for item in value]
    return _as_tensor(value, port)


def _as_tensor(value: Any, port: Port) -> np.ndarray[Any, Any]:
    """An array keeps its own dtype, so that a wrong one in the graph shows. Python's numbers have none."""
    array = np.array(_detached(value))
    sample = next(iter(value), 0) if isinstance(value, (list, tuple, range)) else value
    if type(sample) in (bool, int, float) and (not array.size or np.can_cast(array.dtype, port.dtype, "same_kind")):
        return array.astype(port.dtype)
    return array
