import runpy

import chainer
import chainer.links as L
import numpy as np
import pytest
from chainer import serializers, training

import py2onnx

SOURCE = """
    class Net(chainer.Chain):
        def __init__(self, width=4):
            super().__init__()
            with self.init_scope():
                self.fc, self.bn, self.out = L.Linear(None, width), L.BatchNormalization(width), L.Linear(width, 2)

        def forward(self, x):
            return self.out(self.bn(self.fc(x)))

    def classifier():
        return L.Classifier(Net())
"""
X = np.random.default_rng(0).random((6, 3), np.float32)
LABELS = np.arange(6, dtype=np.int32) % 2


@pytest.fixture
def trained(write):
    classifier = runpy.run_path(str(write(SOURCE)))["classifier"]()
    batches = chainer.iterators.SerialIterator(list(zip(X, LABELS)), 3)
    updater = training.StandardUpdater(batches, chainer.optimizers.Adam(0.1).setup(classifier))
    trainer = training.Trainer(updater, (2, "iteration"))
    trainer.run()
    return {"model": classifier.predictor, "classifier": classifier, "trainer": trainer}


@pytest.fixture
def compile_with(cli):
    def run(*options, target="Net", status=0):
        arguments = ("--input", "x=float32[n,3]", "-o", "m.onnx", "--weights", *options)
        return cli("compile", f"model.py:{target}", *arguments, status=status)

    return run


def assert_is(model, *args):
    with chainer.using_config("train", False):
        np.testing.assert_allclose(py2onnx.load("m.onnx")(*args), model(*args).array, atol=1e-5)


@pytest.mark.parametrize("save", [serializers.save_npz, serializers.save_hdf5])
@pytest.mark.parametrize("saved", ["model", "classifier", "trainer"])
def test_the_prefix_is_found(compile_with, trained, save, saved):
    save("snapshot_iter_2", trained[saved])
    assert compile_with("snapshot_iter_2").err == ""
    assert_is(trained["model"], X)


def test_a_classifier_takes_the_weights_of_its_predictor(compile_with, trained):
    serializers.save_npz("w.npz", trained["model"])
    compile_with("w.npz", "--input", "t=int32[n]", target="classifier")
    assert_is(trained["classifier"], X, LABELS)
    assert [port.name for port in py2onnx.load("m.onnx").inputs] == ["x", "t"]


def test_missing_and_misshapen_parameters_are_named(compile_with, trained, here):
    arrays = serializers.npz.serialize(trained["model"])
    np.savez("whole.npz", **arrays)
    np.savez("part.npz", **{key: value for key, value in arrays.items() if key != "out/b"})
    assert "/out/b is missing" in compile_with("part.npz", status=2).err
    message = "/out/W has shape (2, 5) in the model, but (2, 4) in the file"
    assert message in compile_with("whole.npz", target="Net(5)", status=2).err
    assert not (here / "m.onnx").exists()


def test_an_ambiguous_prefix_must_be_chosen(compile_with, trained):
    teacher = trained["model"].copy("init")
    serializers.save_npz("both.npz", chainer.Chain(student=trained["model"], teacher=teacher))
    assert "ambiguous: both.npz fits the model at student/, teacher/" in compile_with("both.npz", status=2).err
    compile_with("both.npz", "--weights-prefix", "student")
    assert_is(trained["model"], X)


class Marker:
    """Leaves a file behind if it is ever unpickled."""

    def __reduce__(self):
        return open, ("unpickled", "w")


def test_pickles_are_never_read(compile_with, trained, here):
    arrays = serializers.npz.serialize(trained["model"])
    np.savez("beside.npz", **arrays, log=np.array([Marker()]))
    np.savez("inside.npz", **arrays | {"fc/W": np.array([Marker()])})
    assert "no place for 1 array, such as log" in compile_with("beside.npz").err
    assert "/fc/W was saved uninitialised, or as a pickle" in compile_with("inside.npz", status=2).err
    assert not (here / "unpickled").exists()


@pytest.mark.parametrize("save", [serializers.save_npz, serializers.save_hdf5])
def test_unreadable_files(compile_with, trained, here, save):
    save("whole", L.Linear(30, 30))
    (here / "cut").write_bytes((here / "whole").read_bytes()[:900])
    assert "cut is truncated or damaged" in compile_with("cut", status=2).err
    assert "neither an NPZ nor an HDF5 file" in compile_with("model.py", status=2).err
    assert "did you mean `whole`" in compile_with("whol", status=2).err


UNUSUAL = """
    import chainer.link_hooks

    class Net(chainer.Chain):
        def __init__(self, gain=0.0):
            super().__init__()
            self.shift = np.zeros(2, np.float32)
            self.add_persistent("gain", gain)
            self.add_persistent("activation", "relu")
            with self.init_scope():
                self.fc, self.spare = L.Linear(None, 2), L.Linear(None, 2)
            self.fc.add_hook(chainer.link_hooks.SpectralNormalization(use_gamma=True))

        def serialize(self, serializer):
            super().serialize(serializer)
            if isinstance(serializer, chainer.Deserializer):
                self.shift = serializer("offset", None)
                try:
                    serializer("newer", 0)
                except KeyError:
                    pass
            else:
                serializer("offset", self.shift)

        def forward(self, x):
            return getattr(F, self.activation)(self.fc(x)) * self.gain + self.shift

        def other(self, x):
            return self.spare(x)
"""


@pytest.fixture
def unusual(write):
    model = runpy.run_path(str(write(UNUSUAL)))["Net"](0.5)
    model.shift += 3
    model(X)
    return model


def test_chainer_reads_what_chainer_wrote(compile_with, unusual):
    unusual.activation = "tanh"
    serializers.save_npz("w.npz", unusual)
    assert compile_with("w.npz").err == ""
    assert_is(unusual, X)


@pytest.mark.parametrize("save", [serializers.save_npz, serializers.save_hdf5])
def test_what_would_load_as_another_value_is_an_error(compile_with, unusual, save):
    unusual.activation = b"relu"
    save("w", unusual)
    assert "/gain is int64 in the model, but float64 in the file" in compile_with("w", target="Net(0)", status=2).err
    assert "/spare/W was saved uninitialised" in compile_with("w", target="Net().other", status=2).err


def test_results_that_are_all_nan_verify_nothing(compile_with, trained):
    trained["model"].out.b.array[:] = np.nan
    serializers.save_npz("w.npz", trained["model"])
    outcome = compile_with("w.npz")
    assert "verified" not in outcome.out and "the results are all NaN" in outcome.err


def test_equal_inputs_count_once(cli, write):
    write("def double(x): return x * 2\nsample = (np.ones(1),)")
    assert "on 2 inputs" in cli("compile", "model.py:double", "--example", "sample", "-o", "m.onnx").out
