"""Targets and specs as people type them, and all of a program's refusals in one round."""

import re
import shlex
from pathlib import Path

import numpy as np

CONFIGURED = """
import dataclasses, json

@dataclasses.dataclass
class Config:
    factor: float = 2.0

    @classmethod
    def load(cls, path):
        return cls(**json.loads(open(path).read()))

class Scaler:
    def __init__(self, config=Config):
        self.factor = config.factor

    def apply(self, x):
        return x * self.factor

def build(factor=5.0):
    return Scaler(Config(factor)).apply

def plain(x=1.0):
    return x * 7.0

sample = (np.ones(3),)
"""
X = ("--input", "x=float64[n]")


def test_a_target_is_any_expression(cli, write):
    write(CONFIGURED)
    Path("args.json").write_text('{"factor": 3.0}')

    def factor(*args):
        cli("compile", *args, "-o", "made/for/it.onnx")
        return re.search(r"Mul\(x, (.*?)\)", cli("dump", "made/for/it.onnx").out)[1]

    assert factor('model.py:Scaler(Config.load("args.json")).apply', *X) == "3.0"
    assert factor("model.py:[build(k / 2) for k in range(4)][3]", *X) == "1.5"
    assert factor("model.py:lambda x: build(4.0)(x)", *X) == "4.0"
    assert factor("model.py:build", *X) == factor("model.py:build", "--example", "sample") == "5.0"
    assert factor("model.py:plain", *X) == factor("model.py:plain", "--example", "sample") == "7.0"
    hint = re.search("hint: write (.*)", cli("compile", "model.py:Scaler.apply", *X, "-o", "m.onnx", status=2).err)[1]
    assert factor(*shlex.split(hint), *X) == "2.0"
    assert "did you mean `Config`" in cli("compile", "model.py:Scaler(Confg())", *X, "-o", "m.onnx", status=2).err


def test_specs_as_typed(cli, write):
    write("def f(x):\n    return x.sum(axis=1)")
    np.savez("data.npz", images=np.ones((2, 8), np.float32), labels=np.ones(2))

    def compiled(text, status=0):
        return cli("compile", "model.py:f", "--input", f"x={text}", "-o", "m.onnx", status=status)

    assert "x: float32[n,8]" in compiled("FLOAT32(n, 8)").out
    for text in ("np.float32[-1,8]", "torch.float32[-1,8]"):
        assert re.search(r"x: float32\[\D\w*,8\]", compiled(text).out)
    assert "x: float32[" in compiled("@data.npz:images").out
    for text, advice in {
        "@data.npz:image": "did you mean `images`",
        "@data.npz": "it holds images, labels",
        "@dta.npz:images": "did you mean `data.npz`",
        "(1,8)": "'x=float32[1,8]'",
    }.items():
        assert advice in compiled(text, 2).err


def refused_lines(cli, *options):
    err = cli("compile", "model.py:f", *X, *options, "--no-verify", "-o", "m.onnx", status=1).err
    return [int(line) for line in re.findall(r"^(?:error: )?model.py:(\d+):", err, re.MULTILINE)], err


def test_every_refusal_in_one_round(cli, write):
    write("""
        import os, zlib

        def helper(v):
            w = v + 1
            return zlib.adler32(w)

        def f(x):
            parts = []
            a = zlib.crc32(x)
            parts.append(a * 2)
            b = np.busday_count(a + 1, a)
            if False:
                os.getloadavg()
            for _ in range(len(x)):
                x = x + os.getloadavg()[0]
            return np.stack(parts) + helper(b)
        """)
    lines, err = refused_lines(cli)
    assert lines == [10, 12, 16, 6] and "called from model.py:17" in err and err.endswith("4 refusals\n")


def test_ten_refusals_are_shown_in_full(cli, write):
    write("import zlib\ndef f(x):\n" + "    x = zlib.crc32(x)\n" * 13 + "    return x")
    lines, err = refused_lines(cli)
    assert lines == list(range(4, 17)) and err.count("^") == 10


def test_a_result_made_of_strings_says_so(cli, write):
    write("""
        WORDS = ["a", "b", "c"]
        words = lambda x: [WORDS[int(i)] for i in x]
        word = lambda x: WORDS[int(x.argmax())]
        fixed = lambda x: (x, "done")
        """)
    for name, status, said in ("words", 1, "a list of strings"), ("word", 1, "a string"), ("fixed", 0, "'done'"):
        assert said in cli("compile", f"model.py:{name}", *X, "-o", "m.onnx", status=status).err


def test_a_refused_attribute_spares_the_other_layers(cli, write):
    write("""
        import zlib

        class Net(chainer.Chain):
            def other(self, x):
                return zlib.adler32(x)

            def forward(self, x):
                self.h = zlib.crc32(x)
                y = x + self.h
                return self.other(x)

        f = Net()
        """)
    assert refused_lines(cli)[0] == [9, 6]
