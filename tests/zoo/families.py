"""One model from each family in `chainercv2`, and Chainer's own vision links, with random weights."""

import functools
import time
import warnings
from dataclasses import dataclass

import numpy as np

import py2onnx

py2onnx.compat.enable()

import chainer
import chainer.links as L
from chainercv2 import model_provider

TOLERANCE = 1e-3  # relative to the largest output: some random networks give outputs near 1e-8
VISION_LINKS = {  # and the layer to compare, since a softmax would hide any error
    **dict.fromkeys(["VGG16Layers", "VGG19Layers"], "fc8"),
    **dict.fromkeys(["ResNet50Layers", "ResNet101Layers", "ResNet152Layers"], "fc6"),
    "GoogLeNet": "loss3_fc",
}
SPEECH = ("jasper", "jasperdr", "quartznet")
OPTIONS = {
    # Chainer takes minutes over their usual 1024 x 2048.
    **dict.fromkeys(["cgnet", "dabnet", "fpenet", "lednet", "sinet"], {"in_size": (256, 512)}),
    # Their last step calls `int` on an array of rank 1, which NumPy no longer allows.
    **dict.fromkeys(["alphapose_coco", "simplepose_coco", "simpleposemobile_coco"], {"return_heatmap": True}),
    # From spectrograms: the step before needs an old librosa.
    **dict.fromkeys(SPEECH, {"from_audio": False}),
}


def families():
    """For each family, a function that builds its first model, which is its smallest as a rule."""
    found = {}
    for build in model_provider._models.values():
        found.setdefault(build.__module__.rpartition(".")[2], build)
    found |= {name: functools.partial(found[name], **options) for name, options in OPTIONS.items()}
    return found | {name: functools.partial(getattr(L, name), pretrained_model=None) for name in VISION_LINKS}


def arguments(family, model, batch):
    def data(*shape):
        return np.random.uniform(-1, 1, (batch, *shape)).astype(np.float32)

    if family == "voca":
        return data(1, 16, 29), np.full(batch, 3, np.float32)
    if family == "nvpattexp":
        return data(8, 16, 29), np.full(batch, 3, np.int32)
    if family in SPEECH:
        steps = 40 + 10 * batch
        return data(64, steps), np.arange(steps, steps - batch, -1)
    if family in VISION_LINKS:
        return data(3, 224, 224), [VISION_LINKS[family]]
    return (data(3, *getattr(model, "in_size", (224, 224))),)


def leaves(result):
    if isinstance(result, (dict, list, tuple)):
        return [leaf for item in (result.values() if isinstance(result, dict) else result) for leaf in leaves(item)]
    return [] if result is None else [np.asarray(chainer.as_array(result))]


def relative_error(got, want):
    errors = []
    for ours, theirs in zip(leaves(got), leaves(want), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), f"{ours.shape} {ours.dtype} for {theirs.shape}"
        assert np.isfinite(ours).all(), "the graph's result is not finite"
        errors.append(float(abs(ours - theirs).max() / max(abs(theirs).max(), np.finfo(np.float32).tiny)))
    return max(errors)


class DoesNotRun(Exception):
    """Chainer itself cannot run the model, so there is nothing to compare with."""


@dataclass
class Outcome:
    error: float
    seconds: float  # to compile
    nodes: int
    warnings: list


def check(family, build):
    """Compile for a batch of one, and compare with Chainer on a batch of two."""
    np.random.seed(0)
    try:
        with chainer.using_config("train", False), chainer.no_backprop_mode(), warnings.catch_warnings(action="ignore"):
            model = build()
            example, other = arguments(family, model, 1), arguments(family, model, 2)
            want = model(*(array.copy() for array in other))
    except Exception as error:
        raise DoesNotRun(f"{type(error).__name__}: {error}") from error
    if not all(np.isfinite(leaf).all() for leaf in leaves(want)):
        raise DoesNotRun("its result overflows with random weights")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", py2onnx.CompileWarning)
        start = time.process_time()
        program = py2onnx.compile_model(model, example)
        seconds = time.process_time() - start
    notes = [str(warning.message) for warning in caught if warning.category is py2onnx.CompileWarning]
    return Outcome(relative_error(program(*other), want), seconds, len(program.model.graph.node), notes)
