"""PyTorch models against `torch.onnx.export`, in its default mode, on the same runtime."""

import time

import numpy as np
import onnxruntime
import torch
from measuring import Figure, best_times, runner, session_options
from torch import nn

import py2onnx


class Block(nn.Module):
    def __init__(self, before, after, stride):
        super().__init__()
        self.body = nn.Sequential(
            *(nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU(inplace=True)),
            *(nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after)),
        )
        projection = nn.Sequential(nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after))
        self.skip = nn.Identity() if stride == 1 else projection

    def forward(self, x):
        y = self.body(x)
        y += self.skip(x)
        return y.relu()


def resnet18():
    layers = [nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    for before, after in zip((64, 64, 128, 256), (64, 128, 256, 512)):
        layers += [Block(before, after, after // before), Block(after, after, 1)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000))


def encoder():
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(256, 4, 1024, activation="gelu", batch_first=True), 4)


def least_time(action, times=2):
    """With the last result. The first call also pays for imports."""
    spans = []
    for _ in range(times):
        started = time.process_time()
        result = action()
        spans.append(time.process_time() - started)
    return min(spans), result


def against_export(work, model, x, threads):
    our_time, program = least_time(lambda: py2onnx.compile_model(model, [x]))
    their_time, exported = least_time(lambda: torch.onnx.export(model, (x,), verbose=False))
    session = onnxruntime.InferenceSession(exported.model_proto.SerializeToString(), session_options(threads))
    feeds = {session.get_inputs()[0].name: x.numpy()}
    contenders = runner(program, (x,), threads), lambda: session.run(None, feeds)
    for run in contenders:
        np.testing.assert_allclose(run()[0], model(x).detach(), rtol=1e-2, atol=1e-3)
    ours, theirs = best_times(*contenders, seconds=6)
    yield Figure(work, ours / theirs, ours, "`torch.onnx.export`'s graph", at_most=1.05)
    yield Figure(f"Compiling: {work}", our_time / their_time, our_time, "`torch.onnx.export`", at_most=0.33)


def figures(threads):
    torch.manual_seed(0)
    yield from against_export("PyTorch ResNet-18, one image", resnet18().eval(), torch.randn(1, 3, 224, 224), threads)
    yield from against_export("PyTorch encoder, 4 x 128 x 256", encoder().eval(), torch.randn(4, 128, 256), threads)
