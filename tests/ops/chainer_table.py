"""What a row of the Chainer tables is: a function or link, and arguments that stand for inputs of several sizes."""

import chainer
import chainer.functions as F
import numpy as np

# A dimension is a number, or an expression in these names. The graph is compiled for the first set alone.
SIZES = (
    dict(n=3, m=4, k=2, c=2, d=4, h=6, w=7, t=3),
    dict(n=1, m=2, k=5, c=3, d=5, h=9, w=5, t=1),
    dict(n=5, m=7, k=3, c=1, d=6, h=8, w=12, t=6),
)


def size(expression, sizes):
    return eval(expression, dict(sizes)) if isinstance(expression, str) else expression


class Input:
    """An argument that becomes an input of the graph: `make(sizes, float dtype)` gives one."""

    def __init__(self, make):
        self.make = make

    def then(self, change):
        return Input(lambda sizes, dtype: change(self.make(sizes, dtype)))


def floats(*shape, low=-1, high=1):
    return Input(lambda sizes, dtype: np.random.uniform(low, high, [size(d, sizes) for d in shape]).astype(dtype))


def positive(*shape):
    return floats(*shape, low=0.2, high=3)


def ints(*shape, low=0, high=3, dtype=np.int32):
    return Input(lambda sizes, _: np.random.randint(low, size(high, sizes), [size(d, sizes) for d in shape], dtype))


def bools(*shape):
    return ints(*shape, high=2).then(lambda array: array.astype(bool))


def number(expression):
    """A Python number that is known only at run time."""
    return Input(lambda sizes, _: size(expression, sizes))


def many(item, count="k"):
    """A list of run-time length. In the item's shape, `i` is its position."""
    return Input(lambda sizes, dtype: [item.make(sizes | {"i": i}, dtype) for i in range(size(count, sizes))])


class Call(chainer.Chain):
    """`function(*args, **kwargs)`, as a model whose arguments are the `Input`s among them."""

    def __init__(self, function, args, kwargs):
        super().__init__()
        with self.init_scope():
            self.function = function
        self.slots = [(key, isinstance(value, Input)) for key, value in (*enumerate(args), *kwargs.items())]
        self.constants = {k: v for k, v in (*enumerate(args), *kwargs.items()) if not isinstance(v, Input)}

    def forward(self, *inputs):
        remaining, args, kwargs = list(inputs), [], {}
        for key, is_input in self.slots:
            value = remaining.pop(0) if is_input else self.constants[key]
            if isinstance(key, int):
                args.append(value)
            else:
                kwargs[key] = value
        return self.function(*args, **kwargs)


class Row:
    def __init__(self, function, *args, **kwargs):
        self.function, self.model = function, Call(function, args, kwargs)
        self.sources = [value for value in (*args, *kwargs.values()) if isinstance(value, Input)]
        self.train, self.differentiable, self.pins = False, True, False
        self.dtypes = (np.float32,) if isinstance(function, chainer.Link) else (np.float32, np.float64, np.float16)
        self.tolerance = 1e-4
        for parameter in self.model.params():  # zeros and ones would hide faults
            parameter.array[...] = np.random.RandomState(parameter.size).uniform(-0.8, 0.8, parameter.shape)
            parameter.array += np.random.RandomState(sum(map(ord, parameter.name))).uniform(-0.2, 0.2, parameter.shape)

    def but(self, **options):
        """Set `train`, `differentiable`, `dtypes`, `tolerance`, or `pins` if compiling should warn of a pinned size."""
        assert options.keys() <= vars(self).keys()
        vars(self).update(options)
        return self

    def inputs(self, dtype=np.float32):
        """One tuple of arguments for each set of sizes."""
        return [tuple(source.make(sizes, dtype) for source in self.sources) for sizes in SIZES]

    @property
    def names(self):
        """The functions and links of Chainer's that the row exercises."""
        if isinstance(self.function, chainer.Link):
            return list(dict.fromkeys(type(link).__name__ for link in self.function.links()))
        aliases = [name for name, function in vars(F).items() if function is self.function]
        return aliases or [name for name in self.function.__code__.co_names if callable(getattr(F, name, None))]

    def __repr__(self):
        return "+".join(self.names[:2]) or "Variable"
