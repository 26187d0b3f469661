import os
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
WEIGHT = ("W", np.arange(100, dtype=np.float32).reshape(10, 10) / 4)
LOOP = """
g (float[batch,10] x, int64 n, bool flag) => (float[batch,10] y) {
  [n3] y = Loop(n, , x) <body = b (int64 i, bool c, float[batch,10] h) => (bool go, float[batch,10] out) {
    go = Identity(c)
    [n4] product = MatMul(h, W)
    [n5] out = If(flag) <
      then_branch = t () => (float[batch,10] a) { [n6] a = LeakyRelu<alpha = 0.5>(product) },
      else_branch = e () => (float[batch,10] b) { two = Constant<value_float = 2.0>() [n8] b = Mul(product, two) }>
  }>
}"""


def test_text_shows_nesting_types_and_lines(cli, graph):
    graph("m.onnx", LOOP, WEIGHT)
    text = cli("dump", "m.onnx").out
    for line in (
        r"  input  x: float32\[batch,10\]",
        r"  const  W: float32\[10,10\] = \(min 0, max 24.75, mean 12.38\)",
        r"      product: float32\[batch,10\] = MatMul\(h, W\) +# m.py:4",
        r"          a: float32\[batch,10\] = LeakyRelu\(product, alpha=0.5\) +# m.py:6",
        r"          b: float32\[batch,10\] = Mul\(product, 2.0\) +# m.py:8",
    ):
        assert re.search(f"^{line}$", text, re.MULTILINE), text
    assert "13.25" not in text and "13.25" in cli("dump", "--full", "m.onnx").out
    cli("dump", "m.onnx", "-o", "m.txt")
    assert Path("m.txt").read_text() == text


def test_a_test_case_and_its_files(cli, write):
    write("def f(xs, n):\n    return xs[0] * n, None")
    cli("testcase", "model.py:f", "--input", "xs=list[int32[2]]", "--input", "n=41", "-o", "case")
    text = cli("dump", "case").out
    assert "# model.py:3" in text and "test_data_set_0" in text and "n: int64[] = 41" in text
    assert cli("dump", "case/test_data_set_0/output_1.pb").out.endswith(": None\n")
    for name, start in {"input_0.pb": "xs: list of 4\n  [0]: int32[2] = [", "input_1.pb": "n: int64[] = 41"}.items():
        shutil.copy(f"case/test_data_set_0/{name}", "alone.pb")
        assert cli("dump", "alone.pb").out.startswith(start)
    assert "nothing to draw" in cli("dump", "alone.pb", "--format", "dot", status=2).err


def test_dot_has_clusters_and_carried_values(cli, graph):
    graph("m.onnx", LOOP, WEIGHT)
    dot = cli("dump", "m.onnx", "--format", "dot").out
    assert dot.count("subgraph cluster_") == 4
    carried = re.search(r"(n\d+) \[label=<<b>h</b>", dot)[1]
    assert re.search(rf"{carried} -> n\d+ \[.*dir=back.*style=dashed", dot)


@needs_dot
def test_users_text_stays_text(cli, graph):
    name = '<b>"x" & [bold]y[/] \\N {a|b} é'
    model = graph("m.onnx", "g (float[batch] x) => (float[batch] y) { y = Relu(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    model.graph.node[0].doc_string = "\x1b[2Jgone"
    onnx.save(model, "m.onnx")
    cli("dump", "m.onnx", "-o", "m.svg")
    texts = [element.text for element in ElementTree.parse("m.svg").iter("{http://www.w3.org/2000/svg}text")]
    assert name in texts and "float32[batch]" in texts
    text = cli("dump", "m.onnx").out
    assert name in text and "\x1b" not in text and "\\x1b[2Jgone" in text


def test_without_dot_it_says_how_to_get_it(cli, graph):
    graph("m.onnx", LOOP, WEIGHT)
    assert "apt install graphviz" in cli("dump", "m.onnx", "-o", "m.svg", status=2, env={"PATH": ""}).err
    assert not os.path.exists("m.svg")


@pytest.mark.parametrize("name", ["m.onnx", "m.pb"])
def test_truncated_and_foreign_files(cli, graph, name):
    whole = graph("whole.onnx", LOOP, WEIGHT).SerializeToString()
    for data in (b"", whole[:300], b"PK\x03\x04 something else", b"plain text\n"):
        Path(name).write_bytes(data)
        assert f"{name} is not an ONNX" in cli("dump", name, status=2).err


def test_external_data_outside_the_folder_is_not_read(cli, graph):
    model = graph("m.onnx", LOOP, WEIGHT)
    Path("secret.bin").write_bytes(WEIGHT[1].tobytes())
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "../secret.bin")
    os.makedirs("case/test_data_set_0")
    Path("case/model.onnx").write_bytes(model.SerializeToString())
    for args in (("dump", "--full", "case"), ("run", "case"), ("diff", "m.onnx", "case")):
        assert "outside the model's folder" in cli(*args, status=2).err


LAYERS = """
class Block(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.inner = L.Linear(4, 4)

    def squash(self, x):
        y = F.sin(x)
        return F.cos(y)

    def forward(self, x):
        h = self.inner(x)
        return self.squash(h) + x


class Net(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.blocks = chainer.ChainList(*[Block() for _ in range(12)])

    def forward(self, x, n):
        for block in self.blocks:
            x = block(x)
        for _ in range(n):
            x = F.exp(-x)
        return x.reshape(2, x.shape[0] * 2)[:, : len(x) // 3]
"""


def titles(dot):
    return re.findall(r"^\s*n\d+ \[label=<<b>(.*?)</b>", dot, re.MULTILINE)


def test_layers_name_and_group_the_nodes(cli, write, here):
    write(LAYERS)
    cli("compile", "model.py:Net", "--input", "x=float32[b,4]", "--input", "n=2", "--no-verify", "-o", "m.onnx")
    assert str(here).encode() not in Path("m.onnx").read_bytes()

    text = cli("dump", "m.onnx").out
    assert re.match(r"model Net.*\n  \d+ nodes: 12 Gemm, .*\n  24 weights: 240 values, 960 bytes\n  1 loop: ", text)
    assert "# model.py:13 /blocks/7/inner\n" in text and "# model.py:9 /blocks/7 squash()\n" in text
    part = cli("dump", "m.onnx", "--only", "blocks.1").out
    assert "  4 nodes: " in part and "blocks/1/inner/W" in part and "blocks/10" not in part

    def drawn(*options):
        return titles(cli("dump", "m.onnx", "--format", "dot", *options).out)

    fitted = drawn()
    assert {"/blocks/0/inner", "/blocks/1 … /blocks/11"} <= set(fitted) and len(fitted) < 20
    closed = drawn("--depth", "0")
    assert {f"/blocks/{i}" for i in range(12)} <= set(closed) and not {"Sin", "Shape", "Mul"} & set(closed)
    assert drawn("--depth", "1").count("squash()") == 12
    assert {"Sin", "Shape", "blocks/3/inner/W"} <= set(drawn("--full"))
    loop = drawn("--only", "model.py:26")
    assert "Exp" in loop and not {"Sin", "Reshape"} & set(loop) and loop == drawn("--only", "loop")
    assert "did you mean `squash`" in cli("dump", "m.onnx", "--only", "sqash", status=2).err

    edited = onnx.load("m.onnx")
    del edited.graph.node[0]
    onnx.save(edited, "m.onnx")
    assert "squash" not in cli("dump", "m.onnx").out


def test_another_exporters_names_group_its_nodes(cli, graph):
    model = graph("m.onnx", "g (float[n] x) => (float[n] y) { a = Relu(x) b = Neg(a) y = Exp(b) }")
    for node, name in zip(model.graph.node, ["/body/0/Relu", "/body/1/Neg", "/Exp"]):
        node.name = name
    onnx.save(model, "m.onnx")
    assert titles(cli("dump", "m.onnx", "--format", "dot", "--depth", "0").out) == ["x", "/body", "Exp", "y"]


@needs_dot
def test_the_ending_chooses_the_format(cli, graph):
    graph("m.onnx", LOOP, WEIGHT)
    for name, start in {"new/m.PNG": b"\x89PNG", "m.pdf": b"%PDF"}.items():
        cli("dump", "m.onnx", "-o", name)
        assert Path(name).read_bytes().startswith(start)
    assert ".svg, .png or .pdf" in cli("dump", "m.onnx", "-o", "m.jpg", status=2).err
