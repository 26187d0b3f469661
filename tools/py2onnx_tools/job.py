"""What `compile` and `testcase` share: from the options to a compiled program, and its check against the Python."""

from __future__ import annotations

import argparse
import functools
import math
import os
import reprlib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import py2onnx
from py2onnx.errors import CompileError, CompileWarning
from py2onnx.frameworks.protocol import LoadedWeights
from py2onnx.frontend.conventions import specs_for
from py2onnx.program import runtime
from py2onnx.program.arguments import leaf_values
from py2onnx.program.layout import PAST_PREFIX, STATE_PREFIX, Constant, Group, Layout
from py2onnx.program.program import Program
from py2onnx.program.signature import parameters_of, split
from py2onnx.program.specs import Spec
from py2onnx.program.storage.cases import DataSet
from py2onnx.program.storage.metadata import read_interface
from py2onnx.program.storage.models import all_nodes
from py2onnx.reference import eager
from py2onnx.reference.testcase import data_sets, random_place
from py2onnx_tools import terminal
from py2onnx_tools.backends import DEFAULT, Backend, Runner, find_backend
from py2onnx_tools.binding import bind, parameter_names, parse_inputs, shape_hint
from py2onnx_tools.chance import compare_drawn, drawn_outputs
from py2onnx_tools.comparison import Mismatch, Tolerance, run_graph, summary
from py2onnx_tools.coverage import RanTooLong, Trace, gaps
from py2onnx_tools.errors import REFUSED, CommandError
from py2onnx_tools.evidence import Evidence
from py2onnx_tools.options import RUNTIMES
from py2onnx_tools.samples import Sampler, find_example
from py2onnx_tools.seeding import seeded
from py2onnx_tools.target import Target, load_example, load_target, users_code
from py2onnx_tools.trials import Trial, apply_values, parse_values, plan
from py2onnx_tools.weights import load_weights, refuse_random_weights

_CALLS_OF_A_STREAM = 4
_SPARE_STEPS = 200_000  # a run on made-up values that takes far longer than the example's may never end


@dataclass
class Job:
    options: argparse.Namespace
    target: Target
    sampler: Sampler
    trials: Sequence[Trial]
    backend: Backend
    program: Program = field(init=False)
    _narrowed_at: list[str] = field(default_factory=list)  # the lines at which the compiler has pinned something
    _runner: Runner | None = None
    _traces: dict[int, tuple[DataSet, Trace]] = field(default_factory=dict)  # by the identity of the data set
    _example_steps: int = 0

    def compile(self, substitutions: Mapping[Any, Any] | None = None) -> None:
        """Before anything is run."""
        options = self.options
        compile_ = py2onnx.compile_gradient if options.gradient else py2onnx.compile_model
        examples, keywords = split(self.sampler.specs(), self.target.keywords)
        with warnings.catch_warnings(record=True, action="always") as caught:
            self.program = compile_(
                self.target.model,
                examples,
                kwargs=keywords,
                static_shapes=options.static_shapes,
                optimize=options.optimize,
                opset=options.opset,
                target=options.runtime,
                stateful=options.stateful,
                output_names=options.output_names,
                substitutions=substitutions,
            )
        told = list(self._narrowed_at)
        for warning in caught:
            place, message = f"{os.path.basename(warning.filename)}:{warning.lineno}", str(warning.message)
            if issubclass(warning.category, CompileWarning) and place not in told:
                terminal.warn(message if message.startswith(place) else f"{place}: {message}")
                self._narrowed_at.append(place)

    def free_dimensions(self) -> list[str]:
        """Those that we may resize: not the ones that the user has chosen sizes for."""
        chosen = {name for trial in self.trials for name in trial.sizes}
        return [] if self.options.static_shapes else [name for name in self.sampler.dimensions() if name not in chosen]

    def example(self) -> DataSet:
        data = self._data_set(self.sampler.draw(self.options.seed))
        self._example_steps = self._traces[id(data)][1].steps
        return data

    def attempt(self, trial: Trial, number: int) -> DataSet | None:
        """In the example's sizes. A trial that the user has asked for must be accepted."""
        if not trial.asked_as:
            return self.variation(number, resizing([], int), trial)
        args = trial.draw(self.options.seed + number, resizing([], int))
        try:
            leaf_values(read_interface(self.program.model, self.target.name).arguments, args)
        except (TypeError, ValueError) as error:
            raise CommandError(f"{trial.asked_as} does not fit the graph: {error}") from None
        return self._data_set(args, f" with {trial.asked_as}")

    def variation(self, number: int, resize: Callable[[str, int], int], trial: Trial | None = None) -> DataSet | None:
        """Data that we make up; None where the graph was declared not to take it, or the Python does not."""
        trial = trial or Trial(self.sampler)
        args = trial.draw(self.options.seed + number, resize)
        try:
            leaf_values(read_interface(self.program.model, self.target.name).arguments, args)
        except ValueError:
            return None
        try:
            data = self._data_set(
                args, most_steps=_SPARE_STEPS + 100 * self._example_steps if trial.values else math.inf
            )
        except RanTooLong:
            return None
        except CommandError as error:
            if error.status == REFUSED:
                raise
            return None
        return None if self._is_beyond_the_graph(data, bool(trial.values)) else data

    def _data_set(self, args: Sequence[Any], context: str = "", most_steps: float = math.inf) -> DataSet:
        trace = Trace()
        with trace.recording(most_steps):
            data = self._data_sets([args], context)[0]
        self._traces[id(data)] = data, trace
        return data

    def _data_sets(self, calls: Sequence[Sequence[Any]], context: str = "") -> list[DataSet]:
        """For calls in a row. The state among the inputs is that of the first."""
        with users_code(f"running `{self.target.name}`{context}"), warnings.catch_warnings(action="ignore"):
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

    def _is_beyond_the_graph(self, data: DataSet, has_new_values: bool) -> bool:
        """Whether `data` meets a limit that the compiler has warned of, or one that every graph has."""
        # A graph has one dtype for each result. After a loop of no trips, Python may be left with the 0 it began with.
        dtypes = {port.name: port.dtype for port in self.program.outputs}
        if has_new_values and any(getattr(value, "dtype", dtypes[k]) != dtypes[k] for k, value in data.outputs.items()):
            return True
        try:
            if self._narrowed_at or has_new_values:
                run_graph(self._own_session, self.program.model, data)
        except runtime.RunError as error:
            return str(error).startswith(tuple(f"{place}:" for place in self._narrowed_at)) or "64 bits" in str(error)
        return False

    @functools.cached_property
    def _own_session(self) -> Any:
        """ONNX Runtime tells which check has failed. Other runtimes may not."""
        return self.program.open_session()

    def _run(self, data: DataSet) -> dict[str, Any]:
        if self.options.backend == DEFAULT:
            return run_graph(self._own_session, self.program.model, data)
        self._runner = self._runner or self.backend(self.program.model)
        return self._runner(data)

    def check(self, data: DataSet) -> float:
        """The graph's largest error on `data`. A mismatch ends the command."""
        tolerance = Tolerance(self.options.rtol, self.options.atol)
        try:
            return compare_drawn(self._run(data), data.outputs, tolerance, drawn_outputs(self.program.model))
        except (Mismatch, runtime.RunError) as error:
            sizes = ", ".join(f"{name}: {_brief(value)}" for name, value in data.inputs.items())
            hint = "if this is only rounding, widen --rtol or --atol" if "index [" in str(error) else None
            if self.options.backend != DEFAULT:
                sizes += f", with --backend {self.options.backend}"
            if self.options.backend.lower() == "openvino":
                hint = "OpenVINO computes float64 and int64 in 32 bits" + (f"; {hint}" if hint else "")
            raise _disagreement(f"{error}\n  on the inputs {sizes or '()'}", hint) from None

    def verify(self, sets: Sequence[DataSet] = ()) -> list[DataSet]:
        """Compare the graph with the Python: on `sets`, or else the example and the trials; then on other sizes."""
        evidence, tried = Evidence(), list(sets or [self.example()])
        for trial in terminal.progress(() if sets else self.trials, "Running the Python"):
            tried += filter(None, [self.attempt(trial, len(tried))])
        for data in tried:
            evidence.add(data, self.check(data))
        for data in self._stream() if self.program.initial_state else ():
            evidence.add(data, self.check(data))
        dimensions = self.free_dimensions()
        groups = [[name] for name in dimensions] + ([dimensions] if len(dimensions) > 1 else [])
        varied: set[str] = set()
        for group in terminal.progress(groups, "Verifying"):
            for data in self._other_sizes(group):
                evidence.add(data, self.check(data))
                varied.update(group)
                tried.append(data)
        evidence.report(
            random_place(self.program.model), "" if self.options.backend == DEFAULT else self.options.backend
        )
        if stuck := [name for name in dimensions if name not in varied and name.isidentifier()]:
            terminal.note(f"no other size was found for {', '.join(stuck)} that both the Python and the graph take")
        return tried

    def report_gaps(self, sets: Sequence[DataSet], noun: str) -> None:
        if found := gaps((self._traces[id(data)][1] for data in sets), self.program.model):
            lines = "".join(f"\n  {gap}" for gap in found)
            terminal.note(f"no {noun} covers these; --values or another --example can:{lines}")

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
        if texts := list(_strings(read_interface(self.program.model, self.target.name).result)):
            terminal.note(f"the result's strings are the same on every call, and are no outputs: {', '.join(texts)}")


def resizing(group: Sequence[str], change: Callable[[int], int]) -> Callable[[str, int], int]:
    return lambda dimension, size: change(size) if dimension in group else size


def _strings(layout: Layout) -> Iterator[str]:
    if isinstance(layout, Constant) and isinstance(layout.value, str):
        yield reprlib.repr(layout.value)
    for item in layout.items if isinstance(layout, Group) else ():
        yield from _strings(item)


def _brief(value: Any) -> str:
    return f"{summary(value)} = {value}" if getattr(value, "ndim", None) == 0 else summary(value)


def _disagreement(detail: str, hint: str | None = None) -> CommandError:
    return CommandError(f"mismatch between the graph and the Python, so nothing was written\n  {detail}", hint, REFUSED)


def prepare(options: argparse.Namespace, runs_python: bool) -> Job:
    """Load the target and its weights, find an example, and compile."""
    specs = parse_inputs(options.inputs)
    try:
        return _prepare(options, specs, runs_python)
    except (CommandError, CompileError) as error:
        if (hint := shape_hint(specs)) and (isinstance(error, CompileError) or "the Python fails" in str(error)):
            raise CommandError(str(error), hint, getattr(error, "status", REFUSED)) from None
        raise


def _prepare(options: argparse.Namespace, specs: dict[str, Spec], runs_python: bool) -> Job:
    options.backend = options.backend or options.runtime or DEFAULT
    options.runtime = options.runtime or (options.backend.lower() if options.backend.lower() in RUNTIMES else DEFAULT)
    # Without verification, the runtime need not be installed.
    choices, backend = parse_values(options.values), find_backend(options.backend if options.verify else DEFAULT)
    if options.weights_prefix is not None and not options.weights:
        raise CommandError("--weights-prefix needs --weights")
    with seeded(options.seed):
        target = load_target(options.target, [*specs, *choices], bool(specs or choices or options.examples))
    examples = [load_example(target, name) for name in options.examples] or [[]]
    if not options.examples:  # a number needs no --input beside its --values
        named = {p.name for p in parameters_of(target.model)} & choices.keys() - specs.keys()
        specs = specs | {name: Spec(name, choices[name].samples()[0], name) for name in sorted(named)}
    (args, kwargs), *others = (bind(target, specs, example) for example in examples)
    target, inputs = replace(target, keywords=tuple(kwargs)), specs_for(target.model, [*args, *kwargs.values()])
    loaded, names = _set_weights(target, options), parameter_names(target, inputs)

    sampler = apply_values(inputs, names, choices)
    if runs_python or eager.has_uninitialised(target.model):
        sampler = find_example(target, sampler, options.seed, uniform=options.static_shapes)
        with users_code(f"running `{target.name}`"):
            eager.initialise(target.model, sampler.draw(options.seed), options.gradient, target.keywords)
    if loaded:
        refuse_random_weights(loaded, options.weights)
    if options.static_shapes and (fixed := [name for name in sampler.dimensions() if name.isidentifier()]):
        terminal.note(f"--static-shapes fixes {', '.join(fixed)} at the example's size; write a number to choose it")

    trials = []
    for name, (more, keywords) in zip(options.examples[1:], others):
        if len(more) != len(args) or keywords.keys() != kwargs.keys():
            raise CommandError(f"--example {name} gives other arguments than --example {options.examples[0]}")
        values = specs_for(target.model, [*more, *(keywords[key] for key in kwargs)])
        trials.append(Trial(replace(sampler, inputs=values), asked_as=f"--example {name}"))
    job = Job(options, target, sampler, trials + plan(sampler, names, choices, options.seed), backend)
    job.compile()
    return job


def _set_weights(target: Target, options: argparse.Namespace) -> LoadedWeights | None:
    if options.weights:
        loaded = load_weights(target, options.weights, options.weights_prefix)
        terminal.say(("loaded", "bold green"), f" {options.weights}", f" from {loaded.prefix}" if loaded.prefix else "")
        return loaded
    if eager.parameters(eager.modules_of(target.model)):
        unless = "" if target.is_fresh else f", unless {target.source} loads them"
        terminal.note(f"without --weights, the weights of a freshly built model are random{unless}")
    return None
