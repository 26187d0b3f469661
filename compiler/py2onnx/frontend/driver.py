"""From a Python callable and its example arguments to the IR, and from the parser's exceptions to `CompileError`."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx

from py2onnx import libraries
from py2onnx import ops as op
from py2onnx.errors import CompileError, CompileWarning, Location, Raised, Refusal
from py2onnx.frontend import effects, pairs
from py2onnx.frontend.collecting import fewer_full_collections
from py2onnx.frontend.inputs import Inputs
from py2onnx.frontend.naming import name_outputs
from py2onnx.frontend.outputs import Outputs
from py2onnx.frontend.progress import Progress, showing
from py2onnx.frontend.request import Request
from py2onnx.frontend.state import search
from py2onnx.frontend.state.carrying import Carrier, Plan
from py2onnx.ir import Graph, Value
from py2onnx.parser.flow import branches
from py2onnx.parser.flow.loops import UnrollingFailed
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.lists.identities import STREAMED
from py2onnx.parser.substitutions import Substitutions
from py2onnx.parser.survey import Survey
from py2onnx.parser.syntax import abandoning, iteration
from py2onnx.passes.canonicalize.dropped import keep_errors
from py2onnx.program import signature
from py2onnx.program.complex_data import packed
from py2onnx.program.layout import PAST_PREFIX, STATE_PREFIX, Interface, port_name
from py2onnx.program.program import Program
from py2onnx.program.storage.initial_state import write_initial_state

_MOST_ATTEMPTS = 32
_MOST_SURVEYED = 40_000  # statements; a refusal that took longer to reach is reported at once


@dataclass
class Parsed:
    graph: Graph
    interface: Interface
    parameters: dict[str, Value]  # by path; a shared parameter has several
    initial_state: dict[str, Any] = field(default_factory=dict)

    def program(self, model: onnx.ModelProto) -> Program:
        """`model` is the graph, compiled."""
        if self.initial_state:
            write_initial_state(model, self.initial_state)
        return Program(model, self.interface)


def parse(
    request: Request,
    progress: Progress,
    *,
    train: bool = False,
    gradient: bool = False,
    variables: Mapping[str, type | None] | None = None,
) -> Parsed:
    """Run the model on symbolic arguments. The inputs in `variables` get those wrappers, so that they have gradients.

    A refusal may name a remedy, such as unrolling some loop. Then the program is parsed again with it.
    """
    model, stateful, layouts = request.model, request.stateful, request.layouts()
    remedies: frozenset[Hashable] = frozenset([STREAMED] if stateful else [])

    def begin() -> tuple[Graph, Interpreter]:
        graph = Graph(name=_name(model))
        vm = Interpreter(libraries.registry(), graph.body, remedies, train, gradient)
        vm.substitutions = Substitutions(request.substitutions or {})
        progress.locate = vm.location
        return graph, vm

    def run(graph: Graph, vm: Interpreter, plan: Plan) -> tuple[Parsed, Carrier]:
        with vm.builder.active():
            return _run(graph, request, Inputs(vm, layouts, request.examples, variables or {}), plan)

    def others_than(first: Refusal, plan: Plan) -> list[Refusal]:
        graph, vm = begin()
        survey = vm.survey = Survey(vm)
        with suppress(Exception):  # it goes as far as it can, and `first` stands in any case
            run(graph, vm, plan)
        return [other for other in survey.found.values() if other.stack[:1] != first.stack[:1]]

    def parse_with(plan: Plan) -> tuple[Parsed, Carrier]:
        nonlocal remedies
        earlier: Refusal | None = None
        while True:
            graph, vm = begin()
            try:
                return run(graph, vm, plan)
            except UnrollingFailed as failure:
                raise earlier or failure from None
            except Refusal as refusal:
                untried = [remedy for remedy in (*refusal.remedies, *vm.last_resorts) if remedy not in remedies]
                if not untried or len(remedies) >= _MOST_ATTEMPTS:
                    if refusal.stack and vm.budget.statements < _MOST_SURVEYED:
                        refusal.others = others_than(refusal, plan)
                    raise
                remedies, earlier = remedies | {untried[0]}, refusal

    parsed, carrier = search.settle(parse_with, carries=bool(stateful))
    progress.now("simplifying the graph")
    if stateful:
        carrier.add_outputs()
        _finish(carrier.vm, parsed.graph)
        parsed.initial_state = {name: packed(value) for name, value in carrier.initial_state().items()}
        keys = tuple(name.removeprefix(f"{PAST_PREFIX}/") for name in parsed.initial_state)
        parsed.interface = replace(parsed.interface, state=keys)
    parsed.interface = replace(parsed.interface, signature=signature.signature_of(model, request.keywords))
    if request.output_names is not None:
        result = name_outputs(parsed.graph, parsed.interface.result, request.output_names)
        parsed.interface = replace(parsed.interface, result=result)
    keep_errors(parsed.graph, carrier.vm.builder.operations)
    parsed.parameters = {path: replace(value) for path, value in parsed.parameters.items()}  # with their own dtypes
    pairs.lower(parsed.graph)
    for message, place in dict.fromkeys(carrier.vm.builder.warnings):
        place = place or next(iter(definition(model)), Location("<model>", 0))
        warnings.warn_explicit(message, CompileWarning, place.filename, place.lineno)
    return parsed


def _run(graph: Graph, request: Request, inputs: Inputs, plan: Plan) -> tuple[Parsed, Carrier]:
    vm, model, stateful = inputs.vm, request.model, request.stateful
    vm.heap.journal.stack = vm.stack
    for start in vm.registry.hooks["start"]:
        start(vm, model)
    weights, graph.body.parameters = graph.body.parameters, []
    arguments = inputs.declare()
    graph.body.parameters += weights
    carrier = Carrier(vm, graph, plan, {"": model, **inputs.constants})
    carrier.declare()
    vm.heap.start = vm.heap.tick()

    interface, outputs = _call(request, arguments, inputs)
    graph.body.results, graph.output_names = list(outputs.values), outputs.names
    if not outputs.values:  # a graph needs an output
        graph.body.results, graph.output_names = [op.tensor(np.zeros(0, np.float32)).value], ["nothing"]
    _finish(vm, graph)

    def call_again() -> tuple[Interface, list[Value]]:
        layouts, again = _call(request, arguments, inputs)
        return layouts, again.values

    if stateful is None:
        effects.refuse_writes_to_constants(vm, inputs.constants, model)
    if stateful is not False:
        carrier.collect((interface, outputs.values), call_again)
    if stateful:
        interface = replace(interface, kept=effects.kept(inputs, carrier.held))
    inputs.apply_pins()
    return Parsed(graph, interface, vm.parameters), carrier


def _finish(vm: Interpreter, graph: Graph) -> None:
    for finish in dict.fromkeys(vm.finishers):
        finish(vm, graph.body)


def _call(request: Request, arguments: list[Any], inputs: Inputs) -> tuple[Interface, Outputs]:
    vm, outputs = inputs.vm, Outputs(inputs)
    vm.frames.clear()
    value = vm.apply(request.model, *signature.split(arguments, request.keywords))
    value = _exhausted(vm, value)
    abandoning.require_none_paused(vm)
    vm.frames += [vm.last_returned] if vm.last_returned else []  # what follows is reported at the `return`
    try:
        result = outputs.declare_result(value)
        written = effects.declare_written(inputs, outputs)
        for path, array in vm.persistents.items() if vm.gradient else ():
            data = branches.deciding(vm, lambda: vm.data(vm.lift(array)))  # noqa: B023
            if data.value is not vm.stored[id(array)]:
                outputs.names.append(port_name(STATE_PREFIX, path))
                outputs.values.append(data.value)
    except (Raised, Refusal) as error:
        error.stack = error.stack or vm.stack()
        raise
    separate, ordered = effects.separations(inputs, written), effects.orders_needed(inputs)
    params = tuple(path for path in (*vm.parameters, *vm.persistents) if vm.gradient and not path.startswith("/"))
    return Interface(inputs.layouts, result, written, separate, ordered, params=params), outputs


def _exhausted(vm: Interpreter, value: Any) -> Any:
    """A generator as the entry point gives what `list` of it would."""
    return vm.call(list, value) if isinstance(value, iteration.Iterator) else value


def _name(model: Any) -> str:
    return getattr(model, "__name__", type(model).__name__).strip("<>")


def definition(model: Any) -> tuple[Location, ...]:
    """Where `model` is defined, for errors that belong to none of its lines."""
    forward = None if inspect.isroutine(model) else getattr(model, "forward", None)
    for function in (forward, model, getattr(model, "func", None), type(model).__call__):
        if code := getattr(function, "__code__", None):
            return (Location(code.co_filename, code.co_firstlineno, function=code.co_qualname),)
    return ()


@contextmanager
def reporting(model: Callable[..., Any]) -> Iterator[Progress]:
    """Show a long compilation's progress, and turn whatever stops it into a `CompileError`."""
    try:
        with showing(_name(model)) as progress, fewer_full_collections():
            yield progress
    except Refusal as refusal:
        others = [CompileError(other.cause, other.stack, other.hint) for other in refusal.others]
        raise CompileError(refusal.cause, refusal.stack or definition(model), refusal.hint, others) from None
    except Raised as raised:
        error = raised.exception
        cause = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
        hint = raised.doubt or "Python raises this too, whatever the data"
        raise CompileError(cause, raised.stack or definition(model), hint) from None
    except (CompileError, MemoryError, Warning):
        raise
    except Exception as error:
        stack = getattr(error, "user_stack", None) or definition(model)
        if isinstance(error, RecursionError):
            raise CompileError("this is nested too deeply to compile", stack) from error
        cause = f"the compiler failed here ({type(error).__name__}: {error})"
        raise CompileError(cause, stack, "this is a fault in py2onnx; please report it") from error
