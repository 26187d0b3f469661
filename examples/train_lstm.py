"""Train MyLSTM on ONNX Runtime alone: Chainer only describes the model, and never runs it.

The task is to tell the mean of each sequence in a batch. Every batch has a size and lengths of its own, and all of them
go through one graph. The plot needs matplotlib.
"""

import argparse
from pathlib import Path

import numpy as np
from rich.progress import Progress, TextColumn

import py2onnx

py2onnx.compat.enable()
import chainer
import chainer.functions as F
import chainer.links as L
from my_lstm import MyLSTM

WIDTH = 16


class Regressor(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.lstm = MyLSTM(WIDTH)
            self.output = L.Linear(WIDTH, WIDTH)

    def forward(self, xs, targets):
        return F.mean_squared_error(self.output(self.lstm(xs)), targets)


def draw_batch(random):
    means = random.uniform(-1, 1, (random.integers(8, 32), WIDTH))
    xs = [random.normal(mean, 0.5, (random.integers(3, 30), WIDTH)).astype(np.float32) for mean in means]
    return xs, np.stack([x.mean(axis=0) for x in xs])


def train(program, steps, random, rate=0.5, momentum=0.9):
    """SGD with momentum, in NumPy. Returns the weights, and the loss at each step."""
    params = program.params
    velocity = {path: np.zeros_like(weight) for path, weight in params.items()}
    losses = []
    with Progress(*Progress.get_default_columns(), TextColumn("loss {task.fields[loss]:.4f}")) as progress:
        task = progress.add_task("training", total=steps, loss=np.nan)
        for _ in range(steps):
            loss, gradients = program(*draw_batch(random), params=params)
            for path, gradient in gradients.items():
                velocity[path] = momentum * velocity[path] - rate * gradient
                params[path] += velocity[path]
            losses.append(float(loss))
            progress.update(task, advance=1, loss=losses[-1])
    return params, losses


def plot(losses, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.semilogy(np.arange(1, len(losses) + 1), losses)
    axes.set(title="MyLSTM, trained on ONNX Runtime", xlabel="step", ylabel="mean squared error")
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("-o", "--output", type=Path, default=Path("out/train_lstm"), help="a folder for the results")
    options = parser.parse_args()
    if options.steps < 1:
        parser.error("--steps must be at least 1")
    options.output.mkdir(parents=True, exist_ok=True)

    np.random.seed(0)  # Chainer draws the first weights from it
    random = np.random.default_rng(0)
    py2onnx.compile_gradient(Regressor(), draw_batch(random)).save(options.output / "gradient.onnx")

    params, losses = train(py2onnx.load(options.output / "gradient.onnx"), options.steps, random)
    # Without the leading slash these are Chainer's names, so `serializers.load_npz` and `--weights` read the file.
    np.savez(options.output / "weights.npz", **{path[1:]: weight for path, weight in params.items()})
    print(f"The loss went from {losses[0]:.4f} to {np.mean(losses[-10:]):.4f}. The results are in {options.output}.")
    try:
        plot(losses, options.output / "loss.png")
    except ImportError:
        print("Install matplotlib for a plot of the loss.")


if __name__ == "__main__":
    main()
