"""Complex numbers in the language: Python's own, loop state, lists, views of the parts, and the graph's boundary."""

import cmath

import numpy as np
import onnxruntime
import pytest
from oracle import assert_agrees, assert_same, floats

import py2onnx
from py2onnx.program.storage.cases import read_set


def complexes(*shape, dtype=np.complex64):
    return (floats(*shape) + 1j * floats(*shape)).astype(dtype)


def test_python_arithmetic():
    def f(z, x, n):
        w = complex(x, n) * z - 1 / z + z**n + 2**z + (x + 1j) / complex(z, z)
        return w, -w.conjugate(), w.real, w.imag, x.imag, abs(w), w == z, z != x, bool(z), isinstance(w, complex)

    assert_agrees(f, (1 + 2j, 0.5, 2), (-3j, 2.0, -1), (2 + 0j, 2.0, 0), failing=[(0j, 1.0, 1)], rtol=1e-12)


def test_cmath():
    def f(z):
        trigonometry = cmath.sin(z), cmath.cos(z), cmath.tanh(z), cmath.asin(z), cmath.atan(z), cmath.acosh(z)
        logarithms = cmath.exp(z), cmath.log(z), cmath.log(z, 2), cmath.log10(z), cmath.sqrt(z), cmath.sqrt(z.real)
        tests = cmath.isnan(z), cmath.isinf(z), cmath.isfinite(z), cmath.isclose(z, -4)
        return trigonometry, logarithms, tests, cmath.phase(z), cmath.rect(*cmath.polar(z))

    assert_agrees(f, (1 + 2j,), (-4 + 0j,), failing=[(0j,), (1j,), (1000 + 0j,)], rtol=1e-12, settings=(True,))


@pytest.mark.parametrize("f", [lambda z: z < 1, lambda z: float(z), lambda z: z // 2, lambda z: round(z)])
def test_what_python_rejects_is_rejected(f):
    with pytest.raises(py2onnx.CompileError, match="TypeError"):
        py2onnx.compile_model(f, [1j])


def test_loop_state_that_starts_real():
    def escape(c, limit):
        z, orbit = 0, []
        while abs(z) <= 2 and len(orbit) < limit:
            z = z * z + c
            orbit.append(z)
        return z, orbit, sum(orbit)

    assert_agrees(escape, (0.3 + 0.6j, 20), (-1 + 0j, 5), (2j, 0))


def test_masked_writes_in_a_loop():
    def mandelbrot(c, trips):
        z, counts = np.zeros_like(c), np.zeros(c.shape, int)
        for _ in range(trips):
            inside = np.abs(z) < 2
            z[inside] = z[inside] ** 2 + c[inside]
            counts += inside
        return z, counts

    assert_agrees(mandelbrot, (complexes(3, 4, dtype=complex), 6), (complexes(5, 1, dtype=complex), 0))


def test_the_parts_are_views():
    def f(z, flag):
        real, imag = z.real, z[::2].imag
        z *= 1j
        real[0] = 5
        imag += real[::2]
        z.imag -= 1
        z[1:].real = 2
        either = real if flag else z.imag
        return real, imag, either * 1

    assert_agrees(f, (complexes(4), True), (complexes(7), False))


def test_an_assignment_to_a_real_array_drops_the_imaginary_part():
    def f(z):
        out = np.zeros(len(z) + 1)
        out[1:], out[0] = z, z[0]
        return out

    assert_agrees(f, (complexes(3),), (complexes(5),))


def test_lists_of_arrays_and_optional_results():
    def f(zs, numbers, flag):
        kept = [z * number for z, number in zip(zs, numbers) if z.sum().real > -9]
        total = 0
        for z in kept:
            total = total + z[:2]
        return kept, np.concatenate(zs), total, zs[0] if flag else None, [(z[0], len(z)) for z in zs]

    assert_agrees(f, ([complexes(2), complexes(3)], [1j, 2 + 0j], True), ([complexes(4)], [], False))


def test_the_graph_holds_pairs_and_a_saved_program_restores_them(tmp_path):
    program = py2onnx.compile_model(lambda z, c: z * c, [py2onnx.spec("complex64[n,3]"), py2onnx.spec("complex")])
    assert [str(port) for port in program.inputs] == ["z: float32[n,3,2]", "c: float64[2]"]
    program.save(tmp_path / "model.onnx")
    z = complexes(5, 3)
    assert_same(py2onnx.load(tmp_path / "model.onnx")(z, 2j), z * 2j)
    with pytest.raises(ValueError, match="size 3 along axis 1"):
        program(complexes(5, 2), 2j)


def test_a_test_case_holds_pairs(tmp_path):
    def f(z, zs):
        z += 1j
        return z.sum(), [each * 1j for each in zs], complex(z[0]), [each[0] for each in zs]

    folder = py2onnx.generate_testcase(f, [complexes(3), [complexes(2)]], output_dir=tmp_path / "case")
    program = py2onnx.load(folder / "model.onnx")
    data = read_set(folder / "test_data_set_0", program.model.graph)
    found = onnxruntime.InferenceSession(folder / "model.onnx").run(list(data.outputs), data.inputs)
    assert_same(found, list(data.outputs.values()))


def test_state():
    class Oscillator:
        def __init__(self):
            self.phase, self.past = 1 + 0j, np.zeros(2, np.complex64)

        def __call__(self, z):
            self.phase *= cmath.exp(0.3j)
            self.past = self.past * self.phase + z
            return self.past * 2

    stream, python = py2onnx.compile_model(Oscillator(), [complexes(2)], stateful=True).stream(), Oscillator()
    for z in complexes(3, 2):
        assert_same(stream(z), python(z))
