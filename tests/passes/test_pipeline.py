"""The passes' names, and the traits that they go by."""

import numpy as np
import pytest
from oracle import floats

import py2onnx
from py2onnx import ops as op


def doubled_rows(x):
    rows = []
    for row in x:
        rows.append(row * 2)
    return np.stack(rows)


@pytest.mark.parametrize(
    ("setting", "printed"), [("", set()), ("parse, move_out_of_loops", {"parse", "move_out_of_loops"})]
)
def test_the_ir_is_printed_after_the_passes_that_are_named(setting, printed, monkeypatch, capsys):
    monkeypatch.setenv("PY2ONNX_PRINT_IR", setting)
    py2onnx.compile_model(doubled_rows, [floats(3, 2)])
    text = capsys.readouterr().err
    assert {line.removeprefix("# after ") for line in text.splitlines() if line.startswith("# after ")} == printed
    assert ("= Loop(" in text) == bool(printed)


def test_every_draw_is_declared_random():
    draws = {name for name in op.__all__ if name.startswith(("Random", "Bernoulli", "Multinomial", "Dropout"))}
    assert draws and draws <= set(op.operators_with(op.Trait.RANDOM))
