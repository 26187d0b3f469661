"""Which passes rewrite a program, given that the result is right."""

import traceback
from unittest import mock

import pytest
from oracle import assert_agrees

import py2onnx
from py2onnx.passes.pipeline import Pipeline


def check(function, inputs):
    """The graph gives Python's results, or fails at Python's line. Returns the names of the passes that fired."""
    good, bad = [], []
    for args in inputs:
        try:
            function(*args)
            good.append(args)
        except (ArithmeticError, IndexError, ValueError) as error:
            bad.append((args, traceback.extract_tb(error.__traceback__)[1].lineno))
    with mock.patch.object(Pipeline, "show") as show:
        program = assert_agrees(function, *good, settings=(True,))
    for args, line in bad:
        with pytest.raises(py2onnx.RunError, match=rf"\.py:{line}\b"):
            program(*args)
    return {call.args[0] for call in show.call_args_list}
