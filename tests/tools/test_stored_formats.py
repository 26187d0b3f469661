"""What earlier versions wrote must open, whole."""

import runpy
from pathlib import Path

import numpy as np
import onnx
import pytest

import py2onnx
from py2onnx.program.storage.metadata import VERSION

STORED = Path(__file__).with_name("stored")
programs = runpy.run_path(str(STORED / "programs.py"))


@pytest.fixture(params=range(1, VERSION + 1))
def folder(request):
    return STORED / f"v{request.param}"


def test_test_cases_run(cli, folder):
    assert "2 passed, 0 failed" in cli("run", folder).out


def test_a_program_keeps_its_structure_and_its_checks(folder):
    program = py2onnx.load(folder / "survey/model.onnx")
    for rows, n in (5, 4), (2, 0):
        args = programs["arguments"](rows, n)
        got, want = program(*args), programs["survey"](*args)
        assert [t for t, _ in got["rows"]] == list(range(n)) and got["span"].high == n / 2
        np.testing.assert_allclose([row for _, row in got.pop("rows")], [row for _, row in want.pop("rows")], atol=1e-6)
        np.testing.assert_equal(got, want)
    with pytest.raises(py2onnx.RunError, match=r"programs.py:\d+: AssertionError: a negative count"):
        program(*programs["arguments"](2, -1))


def test_a_gradient_program_keeps_its_parameters_and_state(folder):
    program, model = py2onnx.load(folder / "gradient/model.onnx"), programs["network"]()
    x = programs["arguments"](5, 0)[0]["x"]
    model.cleargrads()
    model[1].gamma.array *= 2
    (y := model(x)).grad = np.ones_like(x)
    y.backward()
    (_, gradients), state = program.run_with_state(x, params={"/1/gamma": program.params["/1/gamma"] * 2})
    np.testing.assert_allclose(gradients["/1/gamma"], model[1].gamma.grad, rtol=1e-4)
    np.testing.assert_allclose(state["/1/avg_var"], model[1].avg_var, rtol=1e-4)


@pytest.mark.parametrize("version", range(2, VERSION + 1))
def test_a_stream_keeps_its_state_and_what_it_does_to_arguments(version):
    stream, model = py2onnx.load(STORED / f"v{version}/tally.onnx").stream(), programs["Tally"]()
    for rows in 3, 1, 2:
        ours, pythons = programs["tally_arguments"](rows), programs["tally_arguments"](rows)
        got = stream(*ours)
        np.testing.assert_equal((got, ours), (model(*pythons), pythons))
        assert got[0] is ours[0]
    x, log, y = ours
    for args, cause in ((x, log, x), "one object"), ((x.T, log, y), "C order"):
        with pytest.raises(py2onnx.RunError, match=cause):
            stream(*args)


@pytest.mark.parametrize(("old", "new"), [('"form":"array"', '"form":"new"'), ('"result":', '"new":1,"result":')])
def test_what_a_later_release_adds_is_not_passed_over(old, new, tmp_path):
    model = onnx.load(STORED / "v2/tally.onnx")
    for entry in model.metadata_props:
        entry.value = entry.value.replace(old, new)
    onnx.save(model, tmp_path / "later.onnx")
    with pytest.raises(ValueError, match="uses `new`.*upgrade"):
        py2onnx.load(tmp_path / "later.onnx")
