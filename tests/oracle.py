"""Python is the oracle: compile a program once, then hold the graph against Python on several inputs."""

import collections
import copy
import inspect
import warnings

import chainer
import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import py2onnx

_LEVELS = (onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL, onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL)


def floats(*shape, dtype=np.float32):
    return np.random.uniform(-1, 1, shape).astype(dtype)


def ints(*shape, low=0, high=10, dtype=np.int64):
    return np.random.randint(low, high, shape).astype(dtype)


def run_python(model, args, train=False):
    """What Python returns; neither the model nor the arguments are changed."""
    return _run_on(model, copy.deepcopy(args), train)


def _run_on(model, args, train):
    try:
        model = copy.deepcopy(model)
    except ValueError:  # Chainer refuses to copy a Sequential that holds a lambda
        pass
    with chainer.using_config("train", train), chainer.no_backprop_mode(), torch.no_grad(), np.errstate(all="ignore"):
        with warnings.catch_warnings(action="ignore"):
            return model(*args)


def assert_same(got, want, where="result", rtol=1e-4, atol=1e-5):
    """The same structure, shapes, dtypes and values. A Python number has no dtype to compare."""
    want = want.array if isinstance(want, chainer.Variable) else want
    if isinstance(want, torch.Tensor):
        assert isinstance(got, torch.Tensor), f"{where}: {type(got).__name__}, Python gives a tensor"
        got, want = got.numpy(force=True), want.numpy(force=True)
    if want is None or isinstance(want, str):
        assert got is None if want is None else got == want, f"{where}: {got!r}, Python gives {want!r}"
    elif isinstance(want, dict):
        assert got.keys() == want.keys(), f"{where}: keys {list(got)}, Python gives {list(want)}"
        for key in want:
            assert_same(got[key], want[key], f"{where}[{key!r}]", rtol, atol)
    elif isinstance(want, (list, tuple, range, collections.deque)):
        assert len(got) == len(want), f"{where}: {len(got)} items, Python gives {len(want)}"
        for index, item in enumerate(want):
            assert_same(got[index], item, f"{where}[{index}]", rtol, atol)
    else:
        assert got is not None, f"{where}: None, Python gives {want!r}"
        has_dtype = isinstance(want, (np.ndarray, np.generic))
        got, want = np.asarray(got), np.asarray(want)
        assert got.shape == want.shape, f"{where}: shape {got.shape}, Python gives {want.shape}"
        assert not has_dtype or got.dtype == want.dtype, f"{where}: {got.dtype}, Python gives {want.dtype}"
        if want.dtype.kind not in "fc":
            np.testing.assert_array_equal(got, want, err_msg=where)
        elif want.dtype == np.float16:
            np.testing.assert_allclose(got, want, max(rtol, 1e-2), max(atol, 1e-2), err_msg=where)
        else:
            np.testing.assert_allclose(got, want, rtol, atol, err_msg=where)


def assert_agrees(model, *inputs, failing=(), train=False, rtol=1e-4, atol=1e-5, settings=(True, False), **options):
    """Compile on `inputs[0]`, with and without the optimiser, and compare on all, with the runtime's on and off.

    Python raises on each of `failing`, and so must the graph. Returns the program of `settings[0]`.
    """
    left = [copy.deepcopy(args) for args in inputs]  # the arguments as Python leaves them
    wanted = [_run_on(model, args, train) for args in left]
    for args in failing:
        with pytest.raises(Exception):
            run_python(model, args, train)
    programs = []
    for optimize in settings:
        program = py2onnx.compile_model(model, copy.deepcopy(inputs[0]), train=train, optimize=optimize, **options)
        onnx.checker.check_model(program.model, full_check=True)
        for level in _LEVELS:
            session_options = onnxruntime.SessionOptions()
            session_options.graph_optimization_level = level
            session_options.intra_op_num_threads = 1
            session_options.log_severity_level = 4
            program.open_session(session_options)
            for index, (args, want) in enumerate(zip(inputs, wanted)):
                where, ours = f"inputs[{index}], optimize={optimize}, {level.name}", _own(args)
                assert_same(program(*ours), want, where, rtol, atol)
                if any(port.name.startswith("written/") for port in program.outputs):
                    assert_same(_data(ours), _data(left[index]), f"{where}, afterwards", rtol, atol)
            for args in failing:
                with pytest.raises(py2onnx.RunError):
                    program(*_own(args))
        programs.append(program)
    return programs[0]


def _own(value):
    """A copy for a program to write to. Other objects are part of the program, and stay themselves."""
    if type(value) in (list, tuple):
        return type(value)(map(_own, value))
    if type(value) is dict:
        return {key: _own(item) for key, item in value.items()}
    return copy.deepcopy(value) if isinstance(value, (np.ndarray, chainer.Variable)) else value


def _data(value):
    if isinstance(value, (list, tuple, dict)):
        return list(map(_data, value.values() if isinstance(value, dict) else value))
    return chainer.as_array(value) if isinstance(value, (np.ndarray, chainer.Variable, int, float)) else None


def assert_refused(model, args, match, **options):
    """Compiling is refused at the line of `model` marked `# here`, for a cause that `match` finds."""
    with pytest.raises(py2onnx.CompileError, match=match) as caught:
        py2onnx.compile_model(model, args, **options)
    lines, first = inspect.getsourcelines(model if inspect.isroutine(model) else type(model))
    assert caught.value.lineno in [first + offset for offset, line in enumerate(lines) if "# here" in line], (
        caught.value
    )
    return caught.value


def operators(program):
    """How often each operator occurs in the model, subgraphs included."""

    def walk(graph):
        for node in graph.node:
            yield node.op_type
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    yield from walk(attribute.g)

    return collections.Counter(walk(program.model.graph))
