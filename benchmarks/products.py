"""Products with a vector: the form that the back end picks, against NumPy and against a bare MatMul node."""

import numpy as np
import onnx.parser
import onnxruntime
from measuring import Figure, best_times, runner, session_options

import py2onnx

SHAPES = [
    ("Matrix by vector", (1500, 1500), (1500,), 0.5),
    ("Vector by matrix", (1500,), (1500, 1500), 1.2),
    ("Vector by matrix", (2400,), (2400, 2400), 1.2),
    ("Vector by vector", (200_000,), (200_000,), None),
]


def product(a, b):
    return a @ b


def bare_node(a, b, threads):
    kind = "float" if a.dtype == np.float32 else "double"
    inputs = f"{kind}{list(a.shape)} a, {kind}{list(b.shape)} b"
    text = f'<ir_version: 10, opset_import: ["": 21]> bare ({inputs}) => (y) {{ y = MatMul(a, b) }}'
    session = onnxruntime.InferenceSession(onnx.parser.parse_model(text).SerializeToString(), session_options(threads))
    return lambda: session.run(None, {"a": a, "b": b})


def measure(name, left, right, at_most, dtype, threads):
    args = [np.random.rand(*shape).astype(dtype) for shape in (left, right)]
    run = runner(py2onnx.compile_model(product, args), args, threads)
    ours, bare, numpy = best_times(run, bare_node(*args, threads), lambda: product(*args), seconds=0.5)
    work = f"{name}, {dtype}, {left[0]:,} wide"
    yield Figure(work, numpy / ours, ours, is_detail=True)
    yield Figure(work, ours / bare, ours, "a bare MatMul node", at_most=at_most)


def figures(threads):
    for row in SHAPES:
        for dtype in ("float32", "float64"):
            yield from measure(*row, dtype, threads)
