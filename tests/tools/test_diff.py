import numpy as np
import pytest

BASE = """
g (float[n,4] x, float[n,4] z, int64 trips) => (float[n,4] y) {
  [n1] a = MatMul(x, W)
  [n2] b = Elu<alpha = 1.0>(z)
  half = Constant<value = float {0.5}>()
  [n3] h, k = Loop(trips, , a, b) <body = body (int64 i, bool c, float[n,4] p, float[n,4] q)
      => (bool go, float[n,4] p2, float[n,4] q2) {
    go = Identity(c)
    [n4] s = Mul(p, half)
    [n5] p2 = Tanh(s)
    [n6] q2 = Add(q, p2)
  }>
  [n7] y = Sub(h, k)
}"""
# Other names and lines, independent nodes and carried values in another order, and the constant in another place.
SAME = """
other (float[m,4] u, float[m,4] v, int64 count) => (float[m,4] result) {
  [n12] second = Elu<alpha = 1.0>(v)
  [n11] first = MatMul(u, kernel)
  [n13] total, state = Loop(count, , second, first) <body = step (int64 t, bool on, float[m,4] r, float[m,4] e)
      => (bool more, float[m,4] r2, float[m,4] e2) {
    factor = Constant<value_float = 0.5>()
    [n14] scaled = Mul(e, factor)
    [n15] e2 = Tanh(scaled)
    [n16] r2 = Add(r, e2)
    more = Identity(on)
  }>
  [n17] result = Sub(state, total)
}"""
W = np.ones((4, 4), np.float32)


def test_names_lines_and_order_do_not_count(cli, graph):
    graph("a.onnx", BASE, ("W", W))
    graph("b.onnx", SAME, ("kernel", W))
    assert cli("diff", "a.onnx", "b.onnx").out == "no differences\n"


@pytest.mark.parametrize(
    "old, new, expected",
    [
        ("Tanh", "Sigmoid", ["~ operator Tanh -> Sigmoid  # m.py:5"]),
        ("alpha = 1.0", "alpha = 0.25", ["~ Elu alpha: 1.0 -> 0.25  # m.py:2"]),
        ("{0.5}", "{0.75}", ["~ constant, input 1 of Mul: 0.5 -> 0.75  # m.py:4"]),
        ("float[n,4] z", "float[3,4] z", ["~ input `z`: float32[n,4] -> float32[3,4]"]),
        ("[n5] p2 = Tanh(s)", "[n9] r = Relu(s) [n5] p2 = Tanh(r)", ["+ Relu(s)  # m.py:9"]),
        ("Elu<alpha = 1.0>(z)", "Elu<alpha = 1.0>(x)", ["~ input 0 of Elu: `z` (input 1) -> `x` (input 0)  # m.py:2"]),
        ("[n7] y", "[n8] unused = Neg(x) [n7] y", ["+ Neg(x)  # m.py:8"]),
    ],
)
def test_one_change_is_one_line(cli, graph, old, new, expected):
    graph("a.onnx", BASE, ("W", W))
    graph("b.onnx", BASE.replace(old, new), ("W", W))
    assert cli("diff", "a.onnx", "b.onnx", status=1).out.splitlines() == [*expected, "1 difference"]
    assert cli("diff", "b.onnx", "a.onnx", status=1).out.endswith("\n1 difference\n")


@pytest.mark.parametrize("old, new", [("Sub(h, k)", "Sub(k, h)"), ("Add(q, p2)", "Add(q, p)"), (", a, b)", ", b, a)")])
def test_other_wiring_of_the_same_nodes_counts(cli, graph, old, new):
    graph("a.onnx", BASE, ("W", W))
    graph("b.onnx", BASE.replace(old, new), ("W", W))
    assert "# m.py:" in cli("diff", "a.onnx", "b.onnx", status=1).out


def test_a_block_that_moved_into_a_branch_is_one_difference(cli, write):
    block = ["for _ in range(n):", "    x = np.sin(x) + 1", *(f"x = np.cos(x * {k}) - x" for k in range(2, 9))]
    head = "def f(x, n, flag):\n"
    write(head + "".join(f"    {line}\n" for line in block) + "    return x", "plain.py")
    write(head + "    if flag:\n" + "".join(f"        {line}\n" for line in block) + "    return x", "moved.py")
    inputs = ("--input", "x=float32[k]", "--input", "n=2", "--input", "flag=True", "--no-verify")
    for name in ("plain", "moved"):
        cli("compile", f"{name}.py:f", *inputs, "-o", f"{name}.onnx")
    line, total = cli("diff", "plain.onnx", "moved.onnx", status=1).out.splitlines()
    assert "nodes moved from the main graph to then_branch of the new If(flag) at moved.py:3" in line
    assert total == "1 difference"
    assert cli("diff", "moved.onnx", "plain.onnx", status=1).out.endswith("\n1 difference\n")


def test_a_weight_says_by_how_much(cli, graph):
    graph("a.onnx", BASE, ("W", W))
    graph("b.onnx", BASE, ("W", W + np.eye(4, dtype=np.float32) / 8))
    out = cli("diff", "a.onnx", "b.onnx", status=1).out
    assert "weight `W`: float32[4,4], 4 of 16 values differ, by up to 0.125  # m.py:1" in out


def test_renaming_variables_in_the_source_changes_nothing(cli, write):
    template = "def f({x}, n):\n    {a} = {b} = {x}\n    for _ in range(n):\n"
    template += "        {a}, {b} = {b} * 2, {a} - {b}\n    return {a}"
    write(template.format(x="x", a="a", b="b"), "one.py")
    write("pass\n" + template.format(x="v", a="z", b="y"), "two.py")
    cli("compile", "one.py:f", "--input", "x=float32[n]", "--input", "n=3", "-o", "one.onnx")
    cli("compile", "two.py:f", "--input", "v=float32[m]", "--input", "n=3", "-o", "two.onnx")
    cli("diff", "one.onnx", "two.onnx")


def test_folders_compare_their_data_too(cli, write):
    write("def f(x):\n    return -x")
    for folder, options in {"a": (), "b": (), "c": ("--seed", "1", "--sets", "2")}.items():
        cli("testcase", "model.py:f", "--input", "x=float32[n,5]", *options, "-o", folder)
    cli("diff", "a", "b")
    cli("diff", "a/model.onnx", "c")
    out = cli("diff", "a", "c", status=1).out
    assert "test_data_set_0, input `x`: float32[4,5], 20 of 20 values differ" in out and "+ test_data_set_1" in out
    assert "No such file" in cli("diff", "a", "none.onnx", status=2).err
