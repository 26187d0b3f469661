"""`generate_testcase`: a model, its inputs and Python's own outputs, in a folder that any ONNX runtime can check."""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx

import py2onnx
from py2onnx import frameworks
from py2onnx.errors import CompileWarning
from py2onnx.frontend.conventions import specs_for
from py2onnx.frontend.request import check_arguments
from py2onnx.program.program import Program
from py2onnx.program.signature import split
from py2onnx.program.specs import example_of
from py2onnx.program.storage import case_names
from py2onnx.program.storage.cases import DataSet, check_replaceable, write_case
from py2onnx.program.storage.files import PathLike
from py2onnx.program.storage.metadata import read_interface
from py2onnx.program.storage.models import all_nodes
from py2onnx.reference import eager

__all__ = ["generate_testcase"]


def generate_testcase(
    model: Any,
    inputs: Sequence[Any],
    subname: str | None = None,
    output_dir: PathLike | None = None,
    backprop: bool = False,
    *,
    kwargs: Mapping[str, Any] | None = None,
    **options: Any,
) -> Path:
    """Compile `model`, and write it as a test case whose expected outputs come from running the Python.

    `model` may also be a class, or a function of no arguments that builds the model; it is called once. The folder is
    `output_dir`, or `output_dir/subname`; the default is `out/<script>_<model>[_backprop][_<subname>]`, with a number
    after it if another case is there. With `backprop`, the outputs include the framework's own gradient of each
    parameter. `kwargs` and the `options` are the keywords of `compile_model`, but for `stateful`. Dropout keeps every
    element, so that any run reproduces the case.
    """
    check_arguments(inputs, kwargs)
    if "stateful" in options:
        raise TypeError("a test case is one call from the model's present state, so it takes no `stateful`")
    keywords = tuple(kwargs or ())
    if subname is not None and (Path(subname).name != subname or subname in ("", "..")):
        raise ValueError(f"`subname` must be a plain name, not {subname!r}")
    if eager.is_factory(model, bool(inputs or keywords)):
        model = model()
    script = case_names.script_of(sys._getframe(1))
    if output_dir is None:
        folder = case_names.default_folder(script, model, "backprop" if backprop else None, subname)
    else:
        folder = Path(output_dir, subname or "")
    check_replaceable(folder)

    args = example_of(specs_for(model, [*inputs, *(kwargs or {}).values()]))
    eager.initialise(model, args, backprop, keywords)
    compile_ = py2onnx.compile_gradient if backprop else py2onnx.compile_model
    program = compile_(model, inputs, kwargs=kwargs, stateful=False, **options)
    with contextlib.ExitStack() as stack:
        if random_place(program.model):
            options["substitutions"] = stack.enter_context(without_dropout(model)) | (
                options.get("substitutions") or {}
            )
            program = compile_(model, inputs, kwargs=kwargs, stateful=False, **options)
        sets = data_sets(model, [args], program, backprop)
    if place := random_place(program.model):
        message = f"{place} draws random numbers, so no run will reproduce this test case's outputs"
        warnings.warn(message, CompileWarning, stacklevel=2)
    if output_dir is None:
        return case_names.write_beside_others(folder, script, program.model, sets)
    return write_case(folder, program.model, sets)


def data_sets(model: Any, calls: Sequence[Sequence[Any]], program: Program, gradient: bool) -> list[DataSet]:
    """The graph's inputs for calls in a row, and the outputs that the Python gives. The state is the first call's."""
    keywords, state = read_interface(program.model, "the program").signature.keywords, program.initial_state
    outputs = eager.expected_stream(model, calls, program, gradient)
    feeds = [program.feeds(*args, **kwargs) for args, kwargs in (split(call, keywords) for call in calls)]
    return [DataSet(given | state, wanted) for given, wanted in zip(feeds, outputs, strict=True)]


@contextlib.contextmanager
def without_dropout(model: Any) -> Iterator[dict[Any, Any]]:
    """Here dropout keeps every element: in the Python, and in a graph compiled with the substitutions yielded."""
    modules, substitutions = eager.modules_of(model), {}
    with contextlib.ExitStack() as stack:
        for framework in frameworks.active():
            own = [module for module in modules if frameworks.of(module) is framework]
            substitutions.update(stack.enter_context(framework.without_dropout(own)))
        yield substitutions


def random_place(model: onnx.ModelProto) -> str | None:
    """The source line of a node whose result differs from run to run, if there is one."""
    for node in all_nodes(model.graph):
        is_training_dropout = node.op_type == "Dropout" and len(node.input) == 3
        if is_training_dropout or node.op_type.startswith(("Random", "Bernoulli", "Multinomial")):
            return str(node.doc_string or node.op_type)
    return None
