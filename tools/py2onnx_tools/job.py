"""What `compile` and `testcase` share: from the options to a compiled program, and its check against the Python."""

from __future__ import annotations

import argparse
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import py2onnx
from py2onnx.errors import CompileWarning
from py2onnx.frameworks.protocol import LoadedWeights
from py2onnx.frontend.conventions import specs_for
from py2onnx.program import runtime
from py2onnx.program.arguments import leaf_values
from py2onnx.program.layout import PAST_PREFIX, STATE_PREFIX
from py2onnx.program.program import Program
from py2onnx.program.signature import split
from py2onnx.program.storage.cases import DataSet
from py2onnx.program.storage.metadata import read_interface
from py2onnx.program.storage.models import all_nodes
from py2onnx.reference import eager
from py2onnx.reference.testcase import data_sets, random_place
from py2onnx_tools import terminal
from py2onnx_tools.binding import bind, parse_inputs
from py2onnx_tools.chance import compare_drawn, drawn_outputs
from py2onnx_tools.comparison import Mismatch, Tolerance, run_graph, summary
from py2onnx_tools.errors import REFUSED, CommandError
from py2onnx_tools.evidence import Evidence
from py2onnx_tools.samples import Sampler, find_example
from py2onnx_tools.seeding import seeded
from py2onnx_tools.target import Target, load_example, load_target, users_code
from py2onnx_tools.weights import load_weights, refuse_random_weights

_CALLS_OF_A_STREAM = 4


@dataclass
class Job:
    options: argparse.Namespace
    target: Target
    sampler: Sampler
    program: Program
    narrowed_at: Sequence[str]  # the lines at which the compiler warned that it had pinned something
    _session: Any = field(default=None, init=False)

    def example(self) -> DataSet:
        return self._data_set(self.sampler.draw(self.options.seed))

    def variation(self, number: int, resize: Callable[[str, int], int]) -> DataSet | None:
        """Data in other sizes; None where the graph was declared not to take them, or the Python does not."""
        args = self.sampler.draw(self.options.seed + number, resize)
        try:
            leaf_values(read_interface(self.program.model, self.target.name).arguments, args)
        except ValueError:
            return None
        try:
            data = self._data_set(args)
        except CommandError as error:
            if error.status == REFUSED:
                raise
            return None
        return None if self._meets_a_pin(data) else data

    def _data_set(self, args: Sequence[Any]) -> DataSet:
        return self._data_sets([args])[0]

    def _data_sets(self, calls: Sequence[Sequence[Any]]) -> list[DataSet]:
        """For calls in a row. The state among the inputs is that of the first."""
        with users_code(f"running `{self.target.name}`"), warnings.catch_warnings(action="ignore"):
            try:
                return data_sets(self.target.model, calls, self.program, self.options.gradient)
            except eager.StructureMismatch as error:
                raise _disagreement(str(error)) from None

    def _stream(self) -> Iterator[DataSet]:
        """Calls in a row, each of which is fed the state that the graph has left."""
        calls = [self.sampler.draw(self.options.seed + number) for number in range(_CALLS_OF_A_STREAM)]
        past = self.program.initial_state
        outputs = {STATE_PREFIX + name.removeprefix(PAST_PREFIX): name for name in past}
        for data in self._data_sets(calls):
            yield DataSet(data.inputs | past, data.outputs)
            state = self._run(DataSet(data.inputs | past, outputs))
            past = {outputs[name]: value for name, value in state.items()}

    def _meets_a_pin(self, data: DataSet) -> bool:
        try:
            if self.narrowed_at:
                self._run(data)
        except runtime.RunError as error:
            return str(error).startswith(tuple(f"{place}:" for place in self.narrowed_at))
        return False

    def _run(self, data: DataSet) -> dict[str, Any]:
        self._session = self._session or self.program.open_session()
        return run_graph(self._session, self.program.model, data)

    def check(self, data: DataSet) -> float:
        """The graph's largest error on `data`. A mismatch ends the command."""
        tolerance = Tolerance(self.options.rtol, self.options.atol)
        try:
            return compare_drawn(self._run(data), data.outputs, tolerance, drawn_outputs(self.program.model))
        except (Mismatch, runtime.RunError) as error:
            sizes = ", ".join(f"{name}: {summary(value)}" for name, value in data.inputs.items())
            hint = "if this is only rounding, widen --rtol or --atol" if "index [" in str(error) else None
            raise _disagreement(f"{error}\n  on the inputs {sizes or '()'}", hint) from None

    def verify(self, sets: Sequence[DataSet] = ()) -> None:
        """Compare the graph with the Python: on the example or `sets`, then on other sizes of each free dimension."""
        evidence = Evidence()
        for data in sets or [self.example()]:
            evidence.add(data, self.check(data))
        for data in self._stream() if self.program.initial_state else ():
            evidence.add(data, self.check(data))
        dimensions = [] if self.options.static_shapes else self.sampler.dimensions()
        groups = [[name] for name in dimensions] + ([dimensions] if len(dimensions) > 1 else [])
        varied: set[str] = set()
        for group in terminal.progress(groups, "Verifying"):
            for data in self._other_sizes(group):
                evidence.add(data, self.check(data))
                varied.update(group)
        evidence.report(random_place(self.program.model))
        if stuck := [name for name in dimensions if name not in varied and name.isidentifier()]:
            terminal.note(f"no other size was found for {', '.join(stuck)} that both the Python and the graph take")

    def _other_sizes(self, group: Sequence[str]) -> Iterator[DataSet]:
        """A larger size and a smaller one, each the first of a few that is accepted."""
        larger = (lambda size: size + 3, lambda size: size * 2)
        smaller = (lambda size: 1, lambda size: max(size // 2, 1))
        for number, changes in enumerate((larger, smaller), 1):
            for change in changes:
                if data := self.variation(number, resizing(group, change)):
                    yield data
                    break

    def show_signature(self) -> None:
        nodes = sum(1 for _ in all_nodes(self.program.model.graph))
        terminal.say(("compiled", "bold green"), f" {self.target.name} to {terminal.count(nodes, 'node')}")
        for role, ports in ("input ", self.program.inputs), ("output", self.program.outputs):
            terminal.show([(f"  {role} ", "dim"), str(port)] for port in ports)


def resizing(group: Sequence[str], change: Callable[[int], int]) -> Callable[[str, int], int]:
    return lambda dimension, size: change(size) if dimension in group else size


def _disagreement(detail: str, hint: str | None = None) -> CommandError:
    return CommandError(f"mismatch between the graph and the Python, so nothing was written\n  {detail}", hint, REFUSED)


def prepare(options: argparse.Namespace, runs_python: bool) -> Job:
    """Load the target and its weights, find an example, and compile."""
    specs = parse_inputs(options.inputs)
    if options.weights_prefix is not None and not options.weights:
        raise CommandError("--weights-prefix needs --weights")
    with seeded(options.seed):
        target = load_target(options.target, has_arguments=bool(specs or options.example))
    args, kwargs = bind(target, specs, load_example(target, options.example) if options.example else [])
    target, inputs = replace(target, keywords=tuple(kwargs)), specs_for(target.model, [*args, *kwargs.values()])
    loaded = _set_weights(target, options)

    sampler = Sampler(inputs)
    if runs_python or eager.has_uninitialised(target.model):
        sampler = find_example(target, inputs, options.seed, uniform=options.static_shapes)
        with users_code(f"running `{target.name}`"):
            eager.initialise(target.model, sampler.draw(options.seed), options.gradient, target.keywords)
    if loaded:
        refuse_random_weights(loaded, options.weights)
    if options.static_shapes and (names := [name for name in sampler.dimensions() if name.isidentifier()]):
        terminal.note(f"--static-shapes fixes {', '.join(names)} at the example's size; write a number to choose it")

    compile_ = py2onnx.compile_gradient if options.gradient else py2onnx.compile_model
    examples, keywords = split(sampler.specs(), target.keywords)
    with warnings.catch_warnings(record=True, action="always") as caught:
        program = compile_(
            target.model,
            examples,
            kwargs=keywords,
            static_shapes=options.static_shapes,
            optimize=options.optimize,
            opset=options.opset,
            stateful=options.stateful,
            output_names=options.output_names,
        )
    places = []
    for warning in caught:
        if issubclass(warning.category, CompileWarning):
            place, message = f"{os.path.basename(warning.filename)}:{warning.lineno}", str(warning.message)
            terminal.warn(message if message.startswith(place) else f"{place}: {message}")
            places.append(place)
    return Job(options, target, sampler, program, places)


def _set_weights(target: Target, options: argparse.Namespace) -> LoadedWeights | None:
    if options.weights:
        loaded = load_weights(target, options.weights, options.weights_prefix)
        terminal.say(("loaded", "bold green"), f" {options.weights}", f" from {loaded.prefix}" if loaded.prefix else "")
        return loaded
    if eager.parameters(eager.modules_of(target.model)):
        unless = "" if target.is_fresh else f", unless {target.source} loads them"
        terminal.note(f"without --weights, the weights of a freshly built model are random{unless}")
    return None
