"""Running the user's Python itself, to initialise a model and to learn what a graph should return."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from py2onnx import frameworks
from py2onnx.frameworks import Weight
from py2onnx.frameworks.protocol import first_name
from py2onnx.program.arguments import leaf_values
from py2onnx.program.complex_data import packed
from py2onnx.program.layout import STATE_PREFIX, Constant, Given, Group, Layout, Leaf, Maybe, Table, leaves, port_name
from py2onnx.program.ports import Port
from py2onnx.program.program import Program
from py2onnx.program.signature import split
from py2onnx.program.storage.metadata import read_interface
from py2onnx.reference.snapshot import Snapshot


class StructureMismatch(ValueError):
    """Python's result does not have the structure that the graph gives it."""


def is_factory(model: Any, has_arguments: bool) -> bool:
    """Whether `model` is a class, or a function that cannot take the arguments and so must build what does."""
    if inspect.isclass(model):
        return True
    if not has_arguments or frameworks.is_module(model):
        return False
    try:
        return not inspect.signature(model).parameters
    except (TypeError, ValueError):
        return False


def modules_of(model: Any) -> list[Any]:
    """Every module that `model` can reach."""
    return _modules(Snapshot(model, arrays=False))


def _modules(snapshot: Snapshot) -> list[Any]:
    return [value for value in snapshot.objects.values() if frameworks.is_module(value)]


def parameters(modules: Sequence[Any]) -> list[Weight]:
    """Those of each module itself, without its parts'."""
    found = ((module, weight) for module in modules for weight in _weights(module))
    return [weight for module, weight in found if weight.trainable and weight.module is module]


def _weights(module: Any) -> Iterator[Weight]:
    framework = frameworks.of(module)
    return framework.weights(module) if framework else iter(())


def is_unset(weight: Weight) -> bool:
    """Whether its shape waits for the first call."""
    return frameworks.as_numpy(weight.value) is None


def _waits(weight: Weight) -> bool:
    framework = frameworks.of(weight.module)
    return is_unset(weight) or bool(framework and framework.awaits_first_call(weight.module))


def has_uninitialised(model: Any) -> bool:
    return any(map(_waits, parameters(modules_of(model))))


@contextlib.contextmanager
def _mode(train: bool, backprop: bool = False) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for framework in frameworks.active():
            stack.enter_context(framework.mode(train, backprop))
        yield


def run(model: Any, args: Sequence[Any], train: bool = False, keywords: Sequence[str] = ()) -> Any:
    """What `model` returns for `args`, the last of which are passed as `keywords`.

    Parameters that the call initialises stay so; all else is left as it was.
    """
    snapshot = Snapshot(model, args)
    modules = _modules(snapshot)
    lazy = [weight for weight in parameters(modules) if _waits(weight)]
    keep = []
    try:
        with _mode(train):
            result = _detached(_call(model, args, keywords))
        for framework in frameworks.active():
            if filled := [
                weight for weight in lazy if frameworks.of(weight.module) is framework and not _waits(weight)
            ]:
                keep += framework.kept_from_first_run(filled, [m for m in modules if frameworks.of(m) is framework])
    finally:
        snapshot.restore(keep)
    return result


def _call(model: Any, values: Sequence[Any], keywords: Sequence[str]) -> Any:
    args, kwargs = split(values, keywords)
    result = model(*args, **kwargs)
    return list(result) if isinstance(result, Iterator) else result


def initialise(model: Any, args: Sequence[Any], train: bool = False, keywords: Sequence[str] = ()) -> None:
    """Run the model if it has parameters whose shapes wait for the first call."""
    for mode in (False, True) if train else (False,):  # training first would move the new running averages
        if has_uninitialised(model):
            run(model, args, mode, keywords)


def _detached(value: Any) -> Any:
    """A copy of `value` with arrays for tensors, which restoring the model's state cannot change."""
    if isinstance(value, dict):
        return {key: _detached(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_detached(item) for item in value]
    value = frameworks.as_numpy(value)
    return value.copy() if isinstance(value, np.ndarray) else value


def expected_stream(
    model: Any, calls: Sequence[Sequence[Any]], program: Program, gradient: bool = False
) -> list[dict[str, Any]]:
    """The value that Python gives for each output of the graph, by name, in calls in a row.

    `program` lends only its structure. State is left out: it shows in the later results.
    """
    interface = read_interface(program.model, "the program")
    state = {f"{STATE_PREFIX}/{key}" for key in interface.state or ()}
    snapshot, expected = Snapshot(model, calls), []
    try:
        readers = _weight_readers(model, snapshot, program.params) if gradient else {}
        for args in calls:
            given: dict[str, Any] = {}
            leaf_values(interface.arguments, args, sizes=False, given=given)
            call = functools.partial(_call, model, args, interface.signature.keywords)
            if gradient:
                assert isinstance(interface.result, Group)
                values = _forward_and_backward(call, readers, *interface.result.items)
                values |= {port_name(STATE_PREFIX, path): read() for path, read in readers.items()}
            else:
                with _mode(train=False):
                    values = dict(_flatten(interface.result, call()))
            for written in interface.written:
                values.update(_flatten(written.layout, given[written.name]))
            for leaf in leaves(interface.result, *(written.layout for written in interface.written)):
                if leaf.is_complex and values.get(leaf.name) is not None:
                    values[leaf.name] = _as_pairs(values[leaf.name], leaf)
            # The one output that Python knows nothing of is `checks`, which is empty.
            ports = [port for port in program.outputs if port.name not in state]
            expected.append({port.name: _as_output(values.get(port.name, []), port) for port in ports})
        return expected
    finally:
        snapshot.restore()


def _weight_readers(model: Any, snapshot: Snapshot, defaults: Mapping[str, Any]) -> dict[str, Callable[[], Any]]:
    """For each path in `defaults`, a function that gives that parameter or persistent array as it is at the time."""
    readers = _readers_of(frameworks.root_module(model), None)
    # The paths of other modules start with a name that the compiler made up, so those are recognised by their values.
    for name in {first_name(path) for path in defaults.keys() - readers.keys()}:
        wanted = {path: array for path, array in defaults.items() if first_name(path) == name}
        others = (_readers_of(value, name) for value in snapshot.objects.values())
        fits = [
            found
            for found in others
            if all(path in found and np.array_equal(_detached(found[path]()), array) for path, array in wanted.items())
        ]
        if len(fits) != 1:
            raise ValueError(f"cannot tell which object the weights /{name} belong to; make them part of one model")
        readers |= fits[0]
    return readers


def _readers_of(owner: Any, name: str | None) -> dict[str, Callable[[], Any]]:
    if (framework := frameworks.of(owner)) is None:
        return {}
    if frameworks.is_tensor(owner):
        return {framework.path_under(name or "", ""): lambda: owner}
    return {
        framework.path_under(name, weight.path) if name else weight.path: functools.partial(getattr, weight, "value")
        for weight in framework.weights(owner)
    }


def _forward_and_backward(
    call: Callable[[], Any], readers: Mapping[str, Callable[[], Any]], result: Layout, gradients: Layout
) -> dict[str, Any]:
    assert isinstance(gradients, Group)
    params = {leaf.name: readers[path]() for path, leaf in zip(gradients.keys, leaves(gradients))}
    with _mode(train=True, backprop=True):
        values = dict(_flatten(result, call()))
        first: Any = next(iter(values.values()), [])
        seeded = first if isinstance(first, (list, tuple)) else [first]
        for framework in frameworks.active():
            if own := {name: param for name, param in params.items() if frameworks.of(param) is framework}:
                found = framework.gradients([y for y in seeded if frameworks.of(y) is framework], list(own.values()))
                for (name, param), gradient in zip(own.items(), found):
                    values[name] = np.zeros_like(framework.to_numpy(param)) if gradient is None else gradient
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
        case Group(kind="record") if not isinstance(value, dict) and all(hasattr(value, key) for key in layout.keys):
            for item, key in zip(layout.items, layout.keys):
                yield from _flatten(item, getattr(value, key))
        case Group(kind="dict" | "record") if isinstance(value, dict) and len(value) == len(layout.keys):
            in_order = [value[key] for key in layout.keys] if value.keys() == set(layout.keys) else value.values()
            for item, part in zip(layout.items, in_order):
                yield from _flatten(item, part)
        case Group() if isinstance(value, (list, tuple, range)) and len(value) == len(layout.items):
            for item, part in zip(layout.items, value):
                yield from _flatten(item, part)
        case _:
            names = ", ".join(leaf.name for leaf in leaves(layout))
            raise StructureMismatch(f"Python returns {value!r:.60}, which does not fit the outputs {names}")


def _as_pairs(value: Any, leaf: Leaf) -> Any:
    """As the graph holds it. Python's numbers and real ones take the leaf's dtype; a complex array keeps its own."""
    if leaf.form in ("arrays", "lists"):
        return [_as_pairs(item, dataclasses.replace(leaf, form="array")) for item in value]
    value = _detached(value)
    return packed(np.asarray(value, None if isinstance(value, np.ndarray) and np.iscomplexobj(value) else leaf.dtype))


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
