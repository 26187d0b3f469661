"""Graphs made directly with the builders, and run on ONNX Runtime with its optimiser off and on."""

import numpy as np
import onnx
import onnxruntime as ort

from py2onnx import ops as op
from py2onnx.backend import to_model
from py2onnx.errors import Location
from py2onnx.ir import Graph, Symbol, TensorType, Value, dims
from py2onnx.ir.verify import verify
from py2onnx.ops.builder import Builder, claim_symbols

LEVELS = (ort.GraphOptimizationLevel.ORT_DISABLE_ALL, ort.GraphOptimizationLevel.ORT_ENABLE_ALL)


class Sketch:
    """A graph under construction: `with Sketch() as g: x = g.input("float32", "n", 3)`."""

    def __init__(self):
        self.graph = Graph()
        self.builder = Builder(self.graph.body)
        self.builder.trust_origins = True
        self.builder.location = Location("/home/someone/model.py", 14)
        self.symbols = {}

    def __enter__(self):
        self._active = self.builder.active()
        self._active.__enter__()
        return self

    def __exit__(self, *error):
        return self._active.__exit__(*error)

    def size(self, name, example=4):
        return self.symbols.setdefault(name, dims.of(Symbol(name, example, is_input_dimension=True)))

    def input(self, dtype, *shape, weak=False):
        type_ = TensorType(np.dtype(dtype), tuple(self.size(s) if isinstance(s, str) else s for s in shape))
        value = self.graph.body.add_parameter(Value(type_, f"x{len(self.graph.body.parameters)}"))
        claim_symbols(value)
        return op.Tensor(value, weak)

    def like(self, example):
        """An input with the dtype and rank of `example`, and sizes of its own."""
        array, index = np.asarray(example), len(self.graph.body.parameters)
        names = [f"x{index}_{axis}" for axis in range(array.ndim)]
        for name in names:
            self.size(name, None)
        return self.input(array.dtype, *names, weak=op.is_weak(example))

    def ops(self):
        return [node.op for node in self.graph.body.walk()]

    def finish(self, results):
        results = results if isinstance(results, (list, tuple)) else [results]
        self.graph.body.results = [x if isinstance(x, Value) else op.tensor(x).value for x in results]
        self.graph.output_names = [f"y{index}" for index in range(len(results))]
        verify(self.graph)


class Compiled:
    def __init__(self, graph):
        self.graph, self.model = graph, to_model(graph, {})
        onnx.checker.check_model(self.model, full_check=True)
        self.sessions = [_session(self.model, level) for level in LEVELS]

    def feeds(self, arguments):
        return {value.name: np.asarray(x) for value, x in zip(self.graph.body.parameters, arguments)}

    def runs(self, *arguments):
        """The outputs, without `checks`, once for each optimisation level."""
        count = len(self.graph.output_names)
        return [session.run(None, self.feeds(arguments))[:count] for session in self.sessions]

    def errors(self, *arguments):
        """The runtime's message at each level; every run must fail."""
        messages = []
        for session in self.sessions:
            try:
                session.run(None, self.feeds(arguments))
            except Exception as error:
                messages.append(str(error))
        assert len(messages) == len(self.sessions), "the run did not fail"
        return messages

    def assert_gives(self, arguments, expected, rtol=None):
        expected = expected if isinstance(expected, (list, tuple)) else [expected]
        for outputs in self.runs(*arguments):
            for index, (actual, wanted) in enumerate(zip(outputs, expected, strict=True)):
                assert_same(actual, wanted, rtol, f"output {index}, for shapes {[*map(np.shape, arguments)]}")
                self._assert_sizes_hold(self.graph.body.results[index], actual, arguments)

    def _assert_sizes_hold(self, value, actual, arguments):
        given = {}
        for parameter, argument in zip(self.graph.body.parameters, arguments):
            given.update(zip(map(dims.as_atom, parameter.type.shape), np.shape(argument)))
            if parameter.sizes and not parameter.type.rank:
                given[dims.as_atom(parameter.sizes[0])] = int(argument)
        claims = [*zip(value.type.shape, actual.shape, strict=True), *zip(value.sizes or (), actual.ravel())]
        for size, measured in claims:
            inferred = dims.substitute(size, given.get)
            assert not isinstance(inferred, int) or inferred == measured, f"{size} is {inferred}, not {measured}"


def _session(model, level):
    options = ort.SessionOptions()
    options.graph_optimization_level, options.intra_op_num_threads, options.log_severity_level = level, 1, 4
    return ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def assert_same(actual, expected, rtol=None, label=""):
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
    if expected.dtype.kind == "f":
        rtol = rtol or {2: 4e-3, 4: 2e-5, 8: 1e-12}[expected.dtype.itemsize]
        np.testing.assert_allclose(actual, expected, rtol=rtol, atol=rtol, err_msg=label)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=label)


def compiled(build, *examples):
    with Sketch() as sketch:
        sketch.finish(build(*map(sketch.like, examples)))
    return Compiled(sketch.graph)


def assert_matches(build, reference, *cases, rtol=None):
    """`build`, compiled once, agrees with `reference` on each tuple of arguments; so do its inferred sizes."""
    program = compiled(build, *cases[0])
    for arguments in cases:
        with np.errstate(all="ignore"):
            expected = reference(*arguments)
        program.assert_gives(arguments, expected, rtol)
    return program


def sample(dtype, *shape, seed=0):
    values = np.random.default_rng(seed + sum(shape)).normal(0, 3, shape)
    dtype = np.dtype(dtype)
    return np.asarray(values > 0 if dtype.kind == "b" else abs(values) if dtype.kind == "u" else values).astype(dtype)


def edge_values(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        return np.array([0, 1, -1, 0.1, -0.75, 2, 7, -7, 30.5, np.inf, -np.inf, np.nan], dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array([n for n in (0, 1, 2, 3, 7, 64, -1, -2, -7, low, low + 1, high - 2, high) if n >= low], dtype)


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)
