"""Chainer's own backward pass is the oracle for compiled models."""

import copy

import chainer
import chainer.functions as F
import numpy as np
import onnx
import onnxruntime
from oracle import assert_same

import py2onnx

_LEVELS = (onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL, onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL)


def chain(forward, **members):
    """A Chain with these links and parameters, and `forward(self, ...)`."""
    model = type("Model", (chainer.Chain,), {"forward": forward})()
    with model.init_scope():
        for name, member in members.items():
            setattr(model, name, chainer.Parameter(member) if isinstance(member, np.ndarray) else member)
    return model


def _mapped(change, value):
    if isinstance(value, dict):
        return {key: _mapped(change, item) for key, item in value.items()}
    return type(value)(_mapped(change, item) for item in value) if isinstance(value, (list, tuple)) else change(value)


def _as_variable(x):
    return chainer.Variable(x) if isinstance(x, np.ndarray) and x.dtype.kind == "f" else x


def _gradient(x):
    """None for whatever holds no Variable."""
    if isinstance(x, dict):
        return {key: _gradient(item) for key, item in x.items()}
    if isinstance(x, (list, tuple)):
        items = [_gradient(item) for item in x]
        return None if items and all(item is None for item in items) else items
    if not isinstance(x, chainer.Variable):
        return None
    return np.zeros_like(x.array) if x.grad is None else x.grad


def run_chainer(model, args, names=()):
    """The result, and the gradients of the parameters and of the leading arguments, which are called `names`."""
    model, args = copy.deepcopy(model), list(copy.deepcopy(args))
    parameters = dict(model.namedparams()) if isinstance(model, chainer.Link) else {}
    for parameter in parameters.values():
        parameter.cleargrad()
    args[: len(names)] = _mapped(_as_variable, args[: len(names)])
    with chainer.using_config("train", True), chainer.force_backprop_mode(), np.errstate(all="ignore"):
        result = model(*args)
        first = result[0] if isinstance(result, tuple) else result
        for item in first if isinstance(first, list) else [first]:
            if isinstance(item, chainer.Variable):
                F.sum(item).backward()
    return result, _gradient(parameters | dict(zip(names, args)))


def assert_gradients(model, *inputs, names=(), rtol=1e-4, atol=1e-5, settings=(True, False), **options):
    """Compile on `inputs[0]`, with and without the optimiser, and compare on all. Returns the first program."""
    wanted = [run_chainer(model, args, names) for args in inputs]
    wrt = list(wanted[0][1]) if names else None
    programs = [py2onnx.compile_gradient(model, inputs[0], wrt, optimize=on, **options) for on in settings]
    for program in programs:
        onnx.checker.check_model(program.model, full_check=True)
        for level in _LEVELS:
            session_options = onnxruntime.SessionOptions()
            session_options.graph_optimization_level, session_options.intra_op_num_threads = level, 1
            session_options.log_severity_level = 4
            program.open_session(session_options)
            for index, (args, want) in enumerate(zip(inputs, wanted)):
                assert_same(program(*args), want, f"inputs[{index}], {level.name}", rtol, atol)
    return programs[0]
