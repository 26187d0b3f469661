"""`Program`: a compiled model that can be called like the Python it came from, saved, and loaded."""

from __future__ import annotations

import dataclasses
import difflib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from py2onnx.program import aliasing, complex_data, runtime
from py2onnx.program.arguments import Array, as_array, freeze, labels, leaf_values
from py2onnx.program.keeping import KeptArguments
from py2onnx.program.layout import (
    PARAM_PREFIX,
    PAST_PREFIX,
    STATE_PREFIX,
    Group,
    Interface,
    Layout,
    Leaf,
    leaves,
    port_name,
)
from py2onnx.program.ports import Port, port, required_inputs
from py2onnx.program.results import result_builder
from py2onnx.program.runtime import RunError
from py2onnx.program.storage.files import FormatError, PathLike
from py2onnx.program.storage.initial_state import read_initial_state
from py2onnx.program.storage.metadata import read_interface, write_interface
from py2onnx.program.storage.models import read_model, write_model

__all__ = ["Program", "RunError", "Stream", "load"]


class Program:
    """An ONNX model, with the structure of the Python function's arguments and result.

    `model` is the `onnx.ModelProto`. `inputs` and `outputs` describe the graph's own, in order; inputs that have a
    default are in `params` instead. Programs come from `compile_model`, `compile_gradient` and `load`.
    """

    def __init__(self, model: onnx.ModelProto, interface: Interface) -> None:
        self.model = model
        self.inputs = [port(info) for info in required_inputs(model.graph)]
        self.outputs = [port(info) for info in model.graph.output]

        required = {item.name: item for item in self.inputs}
        arguments = tuple(_with_pinned_sizes(freeze(layout), required) for layout in interface.arguments)
        self._interface = dataclasses.replace(interface, arguments=arguments)
        write_interface(model, self._interface)

        self._labels = labels(arguments)
        self._unused = [leaf.name for leaf in leaves(*arguments) if leaf.name not in required]
        paths = {port_name(PARAM_PREFIX, path): path for path in interface.params}
        self._params = {
            paths.get(info.name, info.name.removeprefix(PARAM_PREFIX)): port(info)
            for info in model.graph.input
            if info.name not in required
        }
        self._output_names = [item.name for item in self.outputs]
        positions = {name: index for index, name in enumerate(self._output_names)}
        self._build = result_builder(interface.result, positions)
        self._written = [(written, result_builder(written.layout, positions)) for written in interface.written]
        self._state = {f"{PAST_PREFIX}/{key}": positions[f"{STATE_PREFIX}/{key}"] for key in interface.state or ()}
        self._averages = {
            path: positions[name] for path in self._params if (name := port_name(STATE_PREFIX, path)) in positions
        }
        self._session: Any = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run on ONNX Runtime, and return what the Python returns. Arguments are bound as the function binds them.

        A gradient program also takes `params`: new values of its weights, by path.
        """
        return self.run_with_state(*args, **kwargs)[0]

    def run_with_state(self, /, *args: Any, **kwargs: Any) -> tuple[Any, dict[str, Array]]:
        """The result, and a gradient program's new running averages, by path. Pass those back in `params`."""
        if self._interface.state is not None:
            raise TypeError("this program was compiled with `stateful=True`; call the result of `program.stream()`")
        return self._run(args, kwargs, {}, {})[:2]

    def stream(self) -> Stream:
        """A callable that holds the state from call to call. Each stream has its own."""
        return Stream(self)

    @property
    def initial_state(self) -> dict[str, Any]:
        """A fresh copy of the `past/` inputs for the first call."""
        return read_initial_state(self.model)

    def feeds(self, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """The inputs of a stock `onnxruntime.InferenceSession`, but for the state. Sizes are left for it to check."""
        return self._feeds(args, kwargs, {}, sizes=False)

    @property
    def params(self) -> dict[str, Array]:
        """A fresh copy of the default of each input that a call's `params` can override, by path (`/l1/W`)."""
        defaults = {tensor.name: tensor for tensor in self.model.graph.initializer}
        return {path: onnx.numpy_helper.to_array(defaults[item.name]).copy() for path, item in self._params.items()}

    def save(self, path: PathLike) -> None:
        """Write the model. A failure leaves an older file whole. Weights over 2 GiB go to a second file beside it."""
        write_model(self.model, path)

    def open_session(self, options: Any = None, providers: Sequence[Any] | None = None) -> Any:
        """Choose the `onnxruntime.SessionOptions` and providers for later calls, and return the session."""
        self._session = runtime.open_session(self.model, options, providers)
        return self._session

    def __repr__(self) -> str:
        return f"<Program ({', '.join(map(str, self.inputs))}) -> ({', '.join(map(str, self.outputs))})>"

    def _repr_svg_(self) -> str | None:
        """The graph's picture, for notebooks. They fall back on `repr` where there is none."""
        from py2onnx.display.drawing import notebook_svg

        return notebook_svg(self.model)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_model, (self.model, "the model")

    def _run(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], past: Mapping[str, Any], given: dict[str, Any]
    ) -> tuple[Any, dict[str, Array], dict[str, Any]]:
        """The result, the running averages, and the next call's `past`. `given` is filled with the arguments."""
        feeds = self._feeds(args, kwargs, given, sizes=True) | dict(past)
        session = self._session or self.open_session()
        try:
            outputs: list[Any] = session.run(self._output_names, feeds)
        except Exception as error:  # ONNX Runtime's exceptions share no base class
            raise runtime.explain(self.model, error) from None
        outputs = [*outputs, given]
        if self._written:
            aliasing.store([(written, build(outputs)) for written, build in self._written], given)
        averages = {path: outputs[at] for path, at in self._averages.items()}
        return self._build(outputs), averages, {name: outputs[at] for name, at in self._state.items()}

    def _feeds(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], given: dict[str, Any], sizes: bool
    ) -> dict[str, Any]:
        signature = self._interface.signature
        params = kwargs.pop("params", None) if kwargs and (self._params or not signature.takes("params")) else None
        bound = signature.bind(self._labels, args, kwargs)
        values = leaf_values(self._interface.arguments, bound, sizes=sizes, given=given)
        aliasing.check_memory(self._interface, given)
        feeds = {leaf.name: complex_data.packed(value) if leaf.is_complex else value for leaf, value in values}
        for name in self._unused:
            del feeds[name]
        for path, value in params.items() if params else ():
            wanted = self._param(path)
            value = complex_data.packed(value) if isinstance(value, np.ndarray) else value
            array = feeds[wanted.name] = as_array(path, value, wanted.dtype.name, len(wanted.shape or ()))
            if array.shape != wanted.shape:
                raise ValueError(f"`{path}` must have shape {wanted.shape}, not {array.shape}")
        return feeds

    def _param(self, path: str) -> Port:
        if path in self._params:
            return self._params[path]
        if not self._params:
            raise ValueError("this program's weights are constants; only those of `compile_gradient` take `params`")
        near = difflib.get_close_matches(str(path), self._params, 1)
        raise ValueError(f"the program has no parameter {path!r}" + (f"; did you mean {near[0]!r}?" if near else ""))


class Stream:
    """Calls of a stateful program, each of which goes on from the last. A call that fails changes nothing."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self.reset()

    def reset(self) -> None:
        """Go back to the state that the model had when it was compiled."""
        self.state = self._program.initial_state
        self._kept = KeptArguments(dict(self._program._interface.kept))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.run_with_state(*args, **kwargs)[0]

    def run_with_state(self, /, *args: Any, **kwargs: Any) -> tuple[Any, dict[str, Array]]:
        """As `Program.run_with_state`."""
        given: dict[str, Any] = {}
        self._kept.check(self.state)
        result, averages, self.state = self._program._run(args, kwargs, self.state, given)
        self._kept.add(given)
        return result, averages


def _with_pinned_sizes(layout: Layout, ports: Mapping[str, Port]) -> Layout:
    """`layout` with the sizes that the compiler has fixed, so that a call is checked against them."""
    if isinstance(layout, Group):
        return dataclasses.replace(layout, items=tuple(_with_pinned_sizes(item, ports) for item in layout.items))
    if isinstance(layout, Leaf) and layout.name in ports:
        declared = ports[layout.name].shape
        declared = declared and declared[: -1 if layout.is_complex else None]
        if declared and len(declared) == len(layout.shape):
            shape = tuple(new if isinstance(new, int) else old for old, new in zip(layout.shape, declared))
            return dataclasses.replace(layout, shape=shape)
    return layout


def load(path: PathLike) -> Program:
    """The program that `Program.save` wrote. It needs no source and no framework, and runs no code from the file."""
    return _from_model(read_model(path), str(path))


def _from_model(model: onnx.ModelProto, source: str) -> Program:
    interface = read_interface(model, source)
    try:
        return Program(model, interface)
    except (KeyError, TypeError, ValueError, AttributeError):
        raise FormatError(f"{source}: its metadata does not fit its graph; was the graph edited?") from None
