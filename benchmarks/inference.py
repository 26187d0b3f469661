"""How fast compiled programs run."""

import runpy
from pathlib import Path

import chainer.links as L
import numpy as np
import onnxruntime
import programs
from chainercv2.model_provider import get_model
from measuring import Figure, best_times, eager, runner, session_options
from onnx import TensorProto, helper, numpy_helper

import py2onnx

MyLSTM = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "my_lstm.py"))["MyLSTM"]


def floats(*shape):
    return np.random.uniform(-1, 1, shape).astype(np.float32)


def compiled(model, args, threads, **options):
    """A runner whose first output has been compared with Python's."""
    run = runner(py2onnx.compile_model(model, args, **options), args, threads)
    wanted = eager(model, args)()
    wanted = wanted[0] if isinstance(wanted, tuple) else wanted
    wanted = np.asarray(getattr(wanted, "array", wanted))
    np.testing.assert_allclose(run()[0], wanted, rtol=1e-2, atol=1e-2 * abs(wanted).max() * (wanted.dtype.kind == "f"))
    return run


def bare_node(operator, xs, threads, lengths=None):
    """A model of nothing but the runtime's own kernel."""
    width, gates = xs.shape[2], {"LSTM": 4, "GRU": 3}[operator]
    shapes = {"w": (1, gates * width, width), "r": (1, gates * width, width), "b": (1, 2 * gates * width)}
    weights = [numpy_helper.from_array(floats(*shape) / width**0.5, name) for name, shape in shapes.items()]
    feeds = {"x": xs} if lengths is None else {"x": xs, "lengths": lengths}
    outputs = ["" if lengths is None else "y", "h"]
    node = helper.make_node(operator, ["x", *shapes, *list(feeds)[1:]], outputs, hidden_size=width)
    inputs = [
        helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape) for k, v in feeds.items()
    ]
    results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs if name]
    graph = helper.make_graph([node], "bare", inputs, results, weights)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    session = onnxruntime.InferenceSession(model.SerializeToString(), session_options(threads))
    return lambda: session.run(None, feeds)


def speed_up(work, model, args, threads, at_least=None):
    ours, theirs = best_times(compiled(model, args, threads), eager(model, args))
    return Figure(work, theirs / ours, ours, at_least=at_least)


def recurrences(threads):
    model, args = MyLSTM(64), ([floats(200, 64)],)
    fused, plain, bare, python = best_times(
        compiled(model, args, threads),
        compiled(model, args, threads, optimize=False),
        bare_node("LSTM", floats(200, 1, 64), threads),
        eager(model, args),
    )
    yield Figure("MyLSTM, 1 x 200 x 64", python / fused, fused, at_least=25)
    yield Figure("MyLSTM, `optimize=False`", python / plain, plain)
    yield Figure("MyLSTM, 1 x 200 x 64", fused / bare, fused, of="a bare LSTM node", at_most=1.5)
    xs, lengths = floats(100, 32, 256), np.linspace(100, 50, 32).astype(np.int32)
    for operator, link, states in (("LSTM", L.StatelessLSTM, 2), ("GRU", L.StatelessGRU, 1)):
        args = xs, tuple(floats(32, 256) for _ in range(states)), lengths
        unrolled = compiled(programs.Unrolled(link(256, 256)), args, threads)
        ours, bare = best_times(unrolled, bare_node(operator, xs, threads, lengths), seconds=4)
        yield Figure(f"{operator} with lengths, 32 x 100 x 256", ours / bare, ours, "a bare node", at_most=1.2)
    yield speed_up(
        "Peepholes and layer norm, 1 x 200 x 64", programs.PeepholeCell(64), (floats(200, 1, 64),), threads, 25
    )


def growth(threads):
    for work, model in (("`out[t] = h`", programs.fill_rows), ("Appending", programs.append_rows)):
        short, long = best_times(*(compiled(model, (floats(steps, 64),), threads) for steps in (2_000, 20_000)))
        yield Figure(f"{work}, 20,000 steps x 64", long / short, long, "2,000 steps", at_most=13)


def algorithms(threads):
    words = [np.random.randint(0, 20, 100) for _ in range(2)]
    yield speed_up("Independent rows, 2,000 x 64", programs.row_statistics, (floats(2_000, 64),), threads)
    yield speed_up(
        "Greedy decoding, 50 steps x 128, 1,000 words", programs.GreedyDecoder(1000, 128), (floats(1, 128), 50), threads
    )
    yield speed_up(
        "Beam search, 50 steps, width 5, 100 states", programs.beam_search, (floats(100, 100), 5, 50), threads, 1
    )
    yield speed_up("Viterbi, 500 steps, 20 states", programs.viterbi, (floats(500, 20), floats(20, 20)), threads, 1)
    yield speed_up("Edit distance, 100 x 100", programs.edit_distance, tuple(words), threads, 1)


def vision(threads):
    yield speed_up("ResNet-50, one image", get_model("resnet50"), (floats(1, 3, 224, 224),), threads, 2.3)


def figures(threads):
    for group in (recurrences, growth, algorithms, vision):
        yield from group(threads)
