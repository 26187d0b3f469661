import collections
import fractions
import re

import chainer
import numpy as np
import pytest

from py2onnx.errors import Refusal
from py2onnx.program.arguments import describe
from py2onnx.program.layout import Constant, Group, Leaf, leaves
from py2onnx.program.specs import example_of, spec

X = np.zeros((2, 3), np.float32)


def layout(value, **options):
    return describe(["x"], [value], **options)[0]


@pytest.mark.parametrize(
    "text, expected",
    [
        ("float32[batch,3,224,224]", Leaf("x", "array", "float32", ("batch", 3, 224, 224))),
        (" int8[ ?, H=7 ] ", Leaf("x", "array", "int8", (None, "H"))),
        ("FLOAT32[n,8]", Leaf("x", "array", "float32", ("n", 8))),
        ("np.float32 (-1, 8)", Leaf("x", "array", "float32", (None, 8))),
        ("list[int32(T)]", Leaf("x", "arrays", "int32", ("T",), item_form="array")),
        ("'int8(n)'", Constant("int8(n)")),
        ("bool[]", Leaf("x", "array", "bool")),
        ("float16", Leaf("x", "scalar", "float16")),
        ("list[float32[T,64]]", Leaf("x", "arrays", "float32", ("T", 64), item_form="array")),
        ("list[int]", Leaf("x", "numbers", "int64", (None,), item_form="number")),
        ("5", Leaf("x", "number", "int64")),
        ("-1e-3", Leaf("x", "number", "float64")),
        ("None", Constant(None)),
        ("'a[b=?]'", Constant("a[b=?]")),
        ("(int32[n], True)", Group("tuple", (Leaf("x.0", "array", "int32", ("n",)), Leaf("x.1", "number", "bool")))),
    ],
)
def test_grammar(text, expected):
    assert layout(spec(text)) == expected


@pytest.mark.parametrize(
    "text, advice",
    [
        ("flaot32[3]", "did you mean `float32`"),
        ("float[3]", "float32 or float64"),
        ("float32[-2]", "`-2` is not a dimension"),
        ("float32[3", "write float32[batch,3]"),
        ("list[list[int]]", "a list holds"),
        ("relu", "a string needs quotes"),
        ("open('made', 'w')", "a Python literal"),
        ("", "write float32[batch,3]"),
    ],
)
def test_bad_specs_say_what_to_write(text, advice):
    with pytest.raises(ValueError, match=re.escape(advice)):
        spec(text)


def test_a_file_is_read_but_never_unpickled(here):
    np.save("x.npy", X + 1)
    np.save("objects.npy", np.array([None]))
    assert (example_of(spec("@x.npy")) == 1).all()
    with pytest.raises(ValueError, match="objects.npy is not a .npy file of numbers"):
        spec("@objects.npy")


def test_examples_agree_on_named_sizes_and_leave_other_values_alone():
    given = [X]
    a, rest, same = example_of([spec("float32[n=6,2]"), {"ids": spec("list[int32[n]]")}, given])
    assert (a.shape, a.dtype, rest["ids"][0].shape, rest["ids"][0].dtype) == ((6, 2), "float32", (6,), "int32")
    assert same is given


def test_containers_are_flattened_with_readable_names():
    Batch = collections.namedtuple("Batch", "ids extra")
    described = layout(Batch(X, {"states": (chainer.Variable(X), 2), "mode": "fast", "mixed": [1, 2.5]}))
    assert [(leaf.name, leaf.form) for leaf in leaves(described)] == [
        ("x.ids", "array"),
        ("x.extra.states.0", "variable"),
        ("x.extra.states.1", "number"),
        ("x.extra.mixed.0", "number"),
        ("x.extra.mixed.1", "number"),
    ]


def test_lists_of_one_kind_have_any_length_unless_static():
    assert layout([X, X[:1]]) == Leaf("x", "arrays", "float32", (None, None), item_form="array")
    assert layout([np.float32(1)]) == Leaf("x", "numbers", "float32", (None,), item_form="scalar")
    assert layout([X, X[0]]).kind == "list"
    assert [leaf.shape for leaf in leaves(layout([X, X[:1]], static=True))] == [(2, 3), (1, 3)]


@pytest.mark.parametrize(
    "value",
    [
        [],
        X.astype(np.clongdouble),
        np.array(["a"]),
        2**70,
        fractions.Fraction(1, 2),
        np.ma.array(X),
        iter([1]),
        collections.Counter([1]),
    ],
)
def test_what_cannot_cross_the_boundary_is_refused_by_name(value):
    with pytest.raises(Refusal, match="`x.key`"):
        layout({"key": value})
