import os
import re

import numpy as np
import pytest

import py2onnx

MLP = """
    class MLP(chainer.Chain):
        def __init__(self, width=2):
            super().__init__()
            with self.init_scope():
                self.fc = L.Linear(None, width)

        def forward(self, x, gain=1.0, mode="relu"):
            return (F.relu(self.fc(x)) if mode == "relu" else self.fc(x)) * gain

        def encode(self, x):
            return self.fc(x)

    def build():
        return MLP(5)

    net = MLP(4)
    sample = (np.ones((2, 3), np.float32), 2.0)

    def make_sample():
        return sample
"""
INPUT = ("--input", "x=float32[batch,3]")
X = np.ones((7, 3), np.float32)


def test_it_prints_the_signature_and_the_error_and_says_that_weights_are_random(cli, write):
    write(MLP)
    done = cli("compile", "model.py:MLP", *INPUT, "-o", "m.onnx")
    assert "x: float32[batch,3]" in done.out and re.search(r"on 3 inputs; largest error \d", done.out)
    assert "random" in done.err and "\x1b" not in done.out + done.err


@pytest.mark.parametrize(
    "target, width",
    [
        ("model.py:MLP(6)", 6),
        ("model.py:MLP(width=3).encode", 3),
        ("model.py:build", 5),
        ("model:net", 4),
    ],
)
def test_kinds_of_target(cli, write, target, width):
    write(MLP)
    cli("compile", target, *INPUT, "-o", "m.onnx")
    assert py2onnx.load("m.onnx")(X).shape == (7, width)


def test_examples_and_inputs_combine_by_name(cli, write):
    write(MLP)
    np.save("x.npy", X)
    cli("compile", "model.py:net", "--example", "sample", "-o", "a.onnx")
    cli("compile", "model.py:net", "--example", "make_sample", "--input", "mode='linear'", "-o", "b.onnx")
    cli("compile", "model.py:net", "--input", "mode='linear'", "--input", "x=@x.npy", "-o", "c.onnx")
    a, b, c = (py2onnx.load(f"{name}.onnx") for name in "abc")
    np.testing.assert_allclose(a(X, 3.0), np.maximum(b(X, 3.0, "linear"), 0), rtol=1e-6)
    np.testing.assert_allclose(b(X, 3.0, "linear"), c(X, 3.0, "linear"), rtol=1e-6)


def test_the_same_input_gives_the_same_bytes_and_no_path(cli, write, here):
    write(MLP)
    write(MLP, "elsewhere/model.py")
    cli("compile", "model.py:MLP", *INPUT, "-o", "a.onnx")
    cli("compile", here / "elsewhere/model.py:MLP", *INPUT, "-o", "b.onnx")
    cli("compile", "model.py:MLP", *INPUT, "--seed", "1", "-o", "c.onnx")
    a, b, c = ((here / f"{name}.onnx").read_bytes() for name in "abc")
    assert a == b != c
    assert os.fsencode(here.parent.name) not in b and b"site-packages" not in b


def test_options_reach_the_compiler(cli, write):
    write(MLP)
    done = cli("compile", "model.py:MLP", *INPUT, "--static-shapes", "--no-optimize", "-o", "static.onnx")
    assert py2onnx.load("static.onnx").inputs[0].shape == (4, 3) and "fixes batch" in done.err
    cli("compile", "model.py:MLP", *INPUT, "--gradient", "-o", "gradient.onnx")
    assert py2onnx.load("gradient.onnx")(X)[1].keys() == {"/fc/W", "/fc/b"}


# The compiler reads a class attribute once. The hook below makes the Python alone differ, as a fault of ours would.
DRIFT = """
    import sys

    class Drift:
        offset = 0.0

        def __call__(self, x):
            return x + self.offset

    def hook(frame, event, argument):
        if event == "call" and frame.f_code is Drift.__call__.__code__:
            frame.f_locals["self"].offset = 0.01 if len(frame.f_locals["x"]) > 4 else 0.0

    model = Drift()
    sample = (np.zeros(4, np.float32),)
    sys.setprofile(hook)
"""


@pytest.mark.parametrize("inputs", [("--input", "x=float32[n]"), ("--example", "sample")])
def test_a_mismatch_at_another_size_writes_nothing(cli, write, here, inputs):
    write(DRIFT)
    (here / "m.onnx").write_text("old")
    failed = cli("compile", "model.py:model", *inputs, "-o", "m.onnx", status=1)
    assert "mismatch" in failed.err and "x: float32[7]" in failed.err
    assert (here / "m.onnx").read_text() == "old"
    cli("compile", "model.py:model", *inputs, "--no-verify", "-o", "m.onnx")
    assert "largest error 0.01" in cli("compile", "model.py:model", *inputs, "--atol", "0.02", "-o", "m.onnx").out


def test_generated_inputs_suit_the_model(cli, write):
    write("""
        class Tagger(chainer.Chain):
            def __init__(self):
                super().__init__()
                with self.init_scope():
                    self.embed, self.out, self.side = L.EmbedID(50, 6), L.Linear(6, 3), L.Linear(9, 3)

            def forward(self, words, extra, labels):
                scores = self.out(F.sum(self.embed(words), axis=1)) + self.side(F.log(extra))
                return F.softmax_cross_entropy(scores, labels)

        def pairs(steps):
            return np.stack(steps).sum(0)
    """)
    specs = ["words=int32[n,T]", "extra=float32[n,width]", "labels=int32[n]"]
    done = cli("compile", "model.py:Tagger", *(f"--input={spec}" for spec in specs), "-o", "m.onnx")
    assert "verified" in done.out and "no other size was found for width" in done.err
    cli("compile", "model.py:pairs", "--input", "steps=list[float32[batch,2]]", "-o", "m.onnx")


def test_a_pinned_size_is_a_warning_and_no_mismatch(cli, write):
    write("def f(x):\n    return x.squeeze()")
    np.save("x.npy", np.ones((1, 3)))
    assert re.search(r"warning: model.py:3: ", cli("compile", "model.py:f", "--input", "x=@x.npy", "-o", "m.onnx").err)


def test_a_refusal_shows_the_users_line(cli, write, here):
    write("import time\ndef f(x):\n    return x * time.time()")
    failed = cli("compile", "model.py:f", *INPUT, "-o", "m.onnx", status=1)
    assert "model.py:4" in failed.err and "return x * time.time()" in failed.err
    assert os.listdir(here) == ["model.py"]


@pytest.mark.parametrize(
    "args, message",
    [
        (("modle.py:MLP", *INPUT), "did you mean `model.py`"),
        (("modle:MLP", *INPUT), "no module `modle`"),
        (("model.py", *INPUT), "file.py:NAME"),
        (("model.py:Mlp", *INPUT), "did you mean `MLP`"),
        (("model.py:sample", *INPUT), "cannot be called"),
        (("model.py:MLP(1, 2)", *INPUT), "too many positional arguments"),
        (("model.py:MLP(1 // 0)", *INPUT), "ZeroDivisionError"),
        (("model.py:MLP",), "nothing is given for `x`"),
        (("model.py:MLP", *INPUT, "--input", "gian=2"), "did you mean `gain`"),
        (("model.py:MLP", *INPUT, *INPUT), "twice"),
        (("model.py:MLP", "--input", "float32[3]"), "NAME=SPEC"),
        (("model.py:MLP", "--input", "x=flaot32[3]"), "did you mean `float32`"),
        (("model.py:MLP", "--input", "x=@none.npy"), "none.npy: No such file"),
        (("model.py:MLP", "--input", "x=int32[2,3]"), "fails on the generated inputs: model.py:9: InvalidType"),
        (("model.py:MLP", "--example", "smaple"), "did you mean `sample`"),
        (("model.py:MLP", *INPUT, "--wieghts", "w"), "did you mean `--weights`"),
        (("model.py:MLP", *INPUT, "--rtol", "-1"), "at least 0"),
        (("model.py:MLP", *INPUT, "-o", "model.py/m.onnx"), "model.py is not a folder"),
        (("model.py:MLP", *INPUT, "-o", "."), "it is a folder"),
        (("model.py:MLP", *INPUT, "-o", "model.py"), "this command reads that file"),
    ],
)
def test_mistakes_get_a_short_message(cli, write, here, args, message):
    write(MLP)
    failed = cli("compile", "-o", "m.onnx", *args, status=2)
    assert message in failed.err and len(failed.err.splitlines()) <= 4
    assert os.listdir(here) == ["model.py"]


@pytest.mark.parametrize(
    "source, message",
    [
        ("1 / 0", "model.py:2: ZeroDivisionError"),
        ("def f(:", "model.py:2: SyntaxError"),
        ("import absent_module", "No module named 'absent_module'"),
        ("raise SystemExit(0)", "__main__"),
        ("raise ModuleNotFoundError(name='chainer')", "py2onnx install-chainer"),
        ("class f:\n    def __init__(self):\n        raise KeyError('vocab')", "model.py:4: KeyError: 'vocab'"),
    ],
)
def test_an_exception_in_the_users_module(cli, write, source, message):
    write(source)
    assert message in cli("compile", "model.py:f", *INPUT, "-o", "m.onnx", status=2).err


ACCUMULATOR = """
    class Sum:
        total = 0.0

        def __call__(self, x):
            self.total += float(x.sum())
            x -= self.total
"""


def test_state_needs_a_flag_and_written_arguments_are_verified(cli, write):
    write(ACCUMULATOR)
    assert "--no-stateful" in cli("compile", "model.py:Sum", *INPUT, "-o", "m.onnx", status=1).err
    assert "past/" not in cli("compile", "model.py:Sum", *INPUT, "-o", "m.onnx", "--no-stateful").out
    out = cli("compile", "model.py:Sum", *INPUT, "-o", "m.onnx", "--stateful").out
    assert all(text in out for text in ("past/total", "written/x", "state/total", "on 6 inputs"))
    cli("testcase", "model.py:Sum", *INPUT, "-o", "case")
    assert "1 passed" in cli("run", "case").out


def test_only_what_a_draw_reaches_goes_uncompared(cli, write):
    write("import numpy as np\ndef f(x):\n    return x * 2, np.arange(np.random.randint(1000))")
    done = cli("compile", "model.py:f", "--input", "x=float32[n]", "-o", "f.onnx")
    assert "model.py:4 draws random numbers" in done.err and "dtype and rank" in done.err
