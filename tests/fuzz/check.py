"""Holds one generated program against Python."""

import ast
import contextlib
import copy
import hashlib
import linecache
import re
import threading
import warnings
import zlib

import chainer
import numpy as np
import onnx
import onnxruntime
from oracle import assert_same

import py2onnx
from py2onnx import backend, passes
from py2onnx.frontend import driver
from py2onnx.frontend.progress import Progress
from py2onnx.frontend.request import Request

_OPSETS = (13, 17, 21)
_LEVELS = (onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL, onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL)
_RAISED = object()
# (rows, integers, n, flag). The first is the example, and the last makes no trips.
_SIZES = [(3, 2, 2, True), (4, 5, 4, False), (1, 1, 1, True), (2, 3, 3, False), (0, 0, 0, False)]
_CALLS_OF_A_STREAM = 4
_HUGE = [2**63 - 1, -(2**63), 2**63 - 3, 1 - 2**63, 2**62, -(2**62) - 1, 2**53 + 1, 3_037_000_500]
_ODD = [np.nan, np.inf, -np.inf]
_TOO_WIDE = "does not fit in the 64 bits"  # the graph may fail so where Python goes on


def load(source):
    name = f"<fuzz {hashlib.sha256(source.encode()).hexdigest()[:12]}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    namespace = {"__name__": "fuzzed"}
    exec(compile(source, name, "exec"), namespace)
    return namespace


def inputs(seed, least_rows=0):
    random = np.random.default_rng(seed)
    for rows, count, n, flag in _SIZES:
        x, m = (
            random.integers(-3, 4, shape).astype(np.float32)
            for shape in [max(rows, least_rows), (max(rows, least_rows), 3)]
        )
        yield x, m, random.integers(0, 6, count), n, flag


def with_edges(cases, seed):
    """The cases with ordinary values of `huge` and `odd`, and some of them again with extreme ones."""
    random = np.random.default_rng(seed)
    ordinary = [(*args, int(random.integers(-9, 10)), int(random.integers(-4, 5)) / 2) for args in cases]
    return ordinary + [(*args, int(random.choice(_HUGE)), odd) for args, odd in zip(cases[1:], _ODD)]


def _meets_wide_int(source, calls):
    """Whether some operation of the program gives an int beyond 64 bits."""

    class Watch(ast.NodeTransformer):
        def visit(self, node):
            self.generic_visit(node)
            if isinstance(node, ast.AugAssign):
                return [node, *ast.parse(f"watch({ast.unparse(node.target)})").body]
            watched = isinstance(node, (ast.BinOp, ast.UnaryOp, ast.Call))
            return ast.Call(ast.Name("watch", ast.Load()), [node], []) if watched else node

    def watch(value):
        wide.append(type(value) is int and not -(2**63) <= value < 2**63)
        return value

    wide, namespace = [], {"__name__": "fuzzed", "watch": watch}
    exec(ast.unparse(ast.fix_missing_locations(Watch().visit(ast.parse(source)))), namespace)
    for args in calls:
        _python(namespace["f"], args)
    return any(wide)


def _python(function, args):
    """The result, and the arguments as the call leaves them."""
    args = copy.deepcopy(args)
    try:
        return copy.deepcopy(function(*args)), args
    except (IndexError, ArithmeticError, AssertionError, ValueError):
        return _RAISED


def _in_streams(source, cases):
    """What Python gives for each case. One that raises may have changed the state, so the next starts afresh."""
    wanted = []
    for index, args in enumerate(cases):
        if _starts_a_stream(index, wanted):
            function = load(source)["f"]
        wanted.append(_python(function, args))
    return wanted


def _starts_a_stream(index, wanted):
    return index % _CALLS_OF_A_STREAM == 0 or wanted[index - 1] is _RAISED


def _gradients(model, args):
    model.cleargrads()
    loss = model(*copy.deepcopy(args))
    loss.backward()
    return loss, {path: np.zeros_like(p.array) if p.grad is None else p.grad for path, p in model.namedparams()}


def check(source, gradient=False, opset=None):
    """Returns "agrees", "raises" (on every input, and the compiler says so) or "refused". Any fault is an exception."""
    seed = zlib.crc32(source.encode())
    namespace, opset = load(source), opset or _OPSETS[seed // 2 % len(_OPSETS)]
    cases = list(inputs(seed, least_rows=int(gradient)))
    with warnings.catch_warnings(action="ignore"), chainer.using_config("train", True):
        if gradient:
            np.random.seed(seed)
            model, compile_it, tolerance = namespace["Model"](), _gradient_programs, (1e-2, 2e-3)
            cases = [(x, m / 4, *rest) for x, m, *rest in cases]
            wanted = [(_gradients(model, args), args) for args in cases]
        else:
            model, compile_it, tolerance = namespace["f"], _programs, (0, 0)
            cases = with_edges(cases, seed)
            wanted = _in_streams(source, cases)
        try:
            for optimize, program in enumerate(compile_it(model, copy.deepcopy(cases[0]), opset)):
                level = _LEVELS[(seed + optimize) % 2]
                _compare(source, program, cases, wanted, level, tolerance, f"optimize={bool(optimize)}, {opset=}")
        except py2onnx.CompileError as error:
            if error.__cause__ is not None:
                raise  # an internal fault
            if needed := re.search(r"can express this program is opset (\d+)", str(error)):
                assert opset < int(needed[1]) <= 16, error  # only an optional is out of reach
                return check(source, gradient, int(needed[1]))
            if "Python raises this too" not in str(error):
                return "refused"
            assert all(want is _RAISED for want in wanted), f"Python does not always raise, but: {error}"
            return "raises"
    return "agrees"


def _programs(function, example, opset):
    """`compile_model` without the optimiser and with it. They share the parse, which is most of the time."""
    with driver.reporting(function):
        parsed = driver.parse(Request(function, example, stateful=True), Progress())
        graph = passes.canonicalize(parsed.graph)
        plain, optimized = backend.to_model(graph, opset=opset), backend.to_model(passes.optimize(graph), opset=opset)
    return [parsed.program(model) for model in (plain, optimized)]


def _gradient_programs(model, example, opset):
    return [py2onnx.compile_gradient(model, example, optimize=optimize, opset=opset) for optimize in (False, True)]


def _ends(session, feeds, seconds=5):
    """A miscompiled loop may run for ever, and only the runtime itself can stop it."""
    run = onnxruntime.RunOptions()
    timer = threading.Timer(seconds, setattr, (run, "terminate", True))
    timer.start()
    with contextlib.suppress(Exception):  # whether it should fail is for the comparison to say
        session.run(None, feeds, run)
    timer.cancel()
    return not run.terminate


def _compare(source, program, cases, wanted, level, tolerance, setting):
    onnx.checker.check_model(program.model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.intra_op_num_threads, options.log_severity_level = level, 1, 4
    session = program.open_session(options)
    for index, (args, want) in enumerate(zip(cases, wanted)):
        where = f"input {index}, {setting}, {level.name}"
        if _starts_a_stream(index, wanted):
            stream, first = program.stream(), index
        elif stream is None:
            continue
        args = copy.deepcopy(args)
        assert _ends(session, program.feeds(*args) | stream.state), f"{where}: the graph does not end"
        try:
            got = stream(*args)
        except py2onnx.RunError as error:
            excused = want is _RAISED or (_TOO_WIDE in str(error) and _meets_wide_int(source, cases[first : index + 1]))
            assert excused, f"{where}: the graph fails and Python does not: {error}"
            stream = None if stream.state else stream  # Python's state has moved on, and the graph's has not
        else:
            assert want is not _RAISED, f"{where}: Python raises and the graph does not"
            assert_same((got, args), want, where, *tolerance)
