"""`make large`: a model over 2 GiB compiles within three times its weights' memory, saves, loads and agrees."""

import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

import py2onnx

py2onnx.compat.enable()

import chainer
import chainer.functions as F
import chainer.links as L

WIDTH, DEPTH, GIB = 4096, 36, 2**30


def peak_memory():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main():
    at_start, random = peak_memory(), np.random.default_rng(0)
    model = chainer.Sequential()
    for _ in range(DEPTH):
        layer = L.Linear(WIDTH, WIDTH, initialW=0)
        layer.cleargrads()  # Chainer allocates them with the weights
        layer.W.array[...] = (random.random((WIDTH, WIDTH), np.float32) - 0.5) * 0.06
        model.extend([layer, F.tanh])
    weights = sum(parameter.array.nbytes for parameter in model.params())
    assert weights > 2 * GIB

    x = random.random((3, WIDTH), np.float32)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "large.onnx"
        py2onnx.compile_model(model, [x[:1]]).save(path)
        copies = (peak_memory() - at_start) / weights
        print(f"{weights / GIB:.2f} GiB of weights; compiling and saving held them {copies:.2f} times over")
        assert copies <= 3
        onnx.checker.check_model(str(path), full_check=True)
        np.testing.assert_allclose(py2onnx.load(path)(x), model(x).array, atol=1e-3)
        print(f"saved as {', '.join(sorted(file.name for file in Path(folder).iterdir()))}; it agrees with Chainer")


if __name__ == "__main__":
    main()
