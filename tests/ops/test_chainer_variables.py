"""Variables, parameters, configuration and devices: what surrounds Chainer's functions."""

import functools

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
from chainer import Variable, link_hooks
from chainer.backends import cuda
from chainer.utils import type_check
from oracle import assert_agrees, assert_refused, floats, ints, operators

import py2onnx


class Net(chainer.Chain):
    def __init__(self, program, **links):
        super().__init__(**links)
        self.program = program

    def forward(self, *args):
        return self.program(self, *args)


def weight_names(program):
    return {initializer.name for initializer in program.model.graph.initializer}


def test_a_variable_rebinds_where_an_array_is_written_to():
    def f(x):
        v = same = Variable(x)
        v += 1
        y = F.exp(x)
        flat = F.reshape(y, (-1,))
        y.array[0] = 5
        y.data *= 2
        x += v
        return v, same, flat, x, F.identity(y)

    assert_agrees(f, (floats(2, 3),), (floats(4, 1),))


def test_parts_share_memory_with_the_whole():
    def f(x):
        whole = F.tanh(x)
        left, right = F.split_axis(whole, 2, 1)
        right.array[...] = 0
        whole[0].array[...] += 1
        return whole, left

    assert_agrees(f, (floats(2, 4),), (floats(3, 2),))


def test_a_variable_can_be_given_another_array():
    def f(net, x, n):
        real = net.l.W.array
        net.l.W.array = np.sign(real)
        h = same = net.l(x)
        net.l.W.data = real
        old = h.array
        for _ in range(n):
            h.array = np.concatenate([h.array, old * 2])
        return same, net.l(x), real

    assert_agrees(Net(f, l=L.Linear(3, 2)), (floats(2, 3), 2), (floats(1, 3), 0), (floats(4, 3), 5))


def test_replacing_the_array_of_one_of_two_variables():
    def f(x):
        a, b = F.exp(x), F.tanh(x)
        chosen = a if x.sum() > 0 else b
        chosen.array = x
        return a

    assert_agrees(f, (np.ones(2),), (-np.ones(3),))


def test_names_are_right_or_refused():
    def unnamed(x):
        return F.exp(x).name

    def named(x):
        return Variable(x, name="x").name  # here

    assert_agrees(unnamed, (floats(2),))
    assert_refused(named, [floats(2)], "names")


def test_a_static_graph_is_an_ordinary_call():
    class Static(chainer.Chain):
        @chainer.static_graph
        def forward(self, x):
            return F.relu(self.l(x))

    assert_agrees(Static(l=L.Linear(3, 2)), (floats(2, 3),), (floats(4, 3),))


def test_types_and_devices():
    def f(net, x):
        v = chainer.as_variable(x)
        xp = chainer.backend.get_array_module(v)
        with cuda.get_device_from_array(x), chainer.using_device(net.device):
            ones = net.xp.ones(len(v), dtype=chainer.get_dtype())
        kinds = isinstance(v, Variable), isinstance(x, Variable), isinstance(net.l.W, chainer.Parameter)
        sent = net.device.send(cuda.to_cpu(v.array)), cuda.to_cpu([x, x]), chainer.as_array(v)
        return xp is np, xp == cuda.cupy, ones, kinds, sent, v.device == net.device, net.l.W.name

    assert_agrees(Net(f, l=L.Linear(2, 2)), (floats(2, 3),), (floats(4, 1),))


@pytest.mark.parametrize("train", [False, True])
def test_configuration_is_scoped(train):
    def f(x, n):
        seen = [chainer.config.train]
        with chainer.using_config("train", not chainer.config.train), chainer.no_backprop_mode():
            seen.append(chainer.config.train)
        for i in range(n):
            with chainer.using_config("offset", i):
                x = x + chainer.config.offset
        chainer.report({"x": x})
        return x, seen, chainer.configuration.config.train, hasattr(chainer.config, "offset")

    assert_agrees(f, (floats(2), 3), (floats(1), 0), train=train)
    assert chainer.config.train


def test_a_models_own_parameters_can_be_walked():
    def f(net, x):
        penalty = sum(F.sum(parameter**2) for parameter in net.params())
        for child in net.children():
            x = child(x)
        return x, penalty, [name for name, _ in net.namedparams()][0]

    assert_agrees(Net(f, a=L.Linear(3, 4), b=L.Linear(4, 2)), (floats(2, 3),), (floats(5, 3),))


def test_weights_are_named_by_path_and_stored_once():
    shared = L.Linear(3, 3)
    net = Net(lambda net, x: net.b(net.norm(net.a(x))), a=shared, b=shared, norm=L.BatchNormalization(3))
    for model in (net, net.forward, functools.partial(net.forward)):
        program = py2onnx.compile_model(model, [floats(2, 3)], optimize=False)
        assert {"a/W", "a/b", "norm/gamma"} <= weight_names(program)
        assert "b/W" not in weight_names(program)


def test_links_in_a_closure_get_names_of_their_own():
    first, second = L.Linear(3, 3), L.Linear(3, 3)
    program = assert_agrees(lambda x: second(F.tanh(first(x))), (floats(2, 3),), (floats(4, 3),), settings=(False,))
    assert {"Linear/W", "Linear_2/W"} <= weight_names(program)


def test_an_uninitialised_parameter_is_named_where_it_is_used():
    class Lazy(chainer.Chain):
        def forward(self, x):
            return self.used(x)  # here

    assert_refused(Lazy(used=L.Linear(3)), [floats(2, 3)], "`/used/W` is not initialised")
    assert_agrees(Lazy(used=L.Linear(3, 3), unused=L.Linear(3)), (floats(2, 3),))


def test_state_from_before_the_call_is_read_and_left_alone():
    cell = L.LSTM(3, 4)
    cell(floats(2, 3))
    before = cell.h
    assert_agrees(cell, (floats(2, 3),), (floats(1, 3),), failing=[(floats(3, 3),)], stateful=False)
    assert cell.h is before


@pytest.mark.parametrize("hook", [link_hooks.SpectralNormalization, link_hooks.WeightStandardization])
@pytest.mark.parametrize("train", [False, True])
def test_link_hooks_are_honoured(hook, train):
    link = L.Convolution2D(2, 3, 3).add_hook(hook())
    link(floats(1, 2, 4, 4))
    assert_agrees(link, (floats(1, 2, 4, 4),), (floats(2, 2, 5, 3),), train=train, stateful=False)


@pytest.mark.parametrize(
    ("function", "good", "bad"),
    [
        (F.mean_squared_error, (floats(3, 2), floats(3, 2)), (floats(3, 2), floats(1, 2))),
        (F.softmax_cross_entropy, (floats(3, 2), ints(3, high=2)), (floats(3, 2), ints(2, high=2))),
        (F.softmax_cross_entropy, (floats(3, 2), ints(3, high=2)), (floats(1, 2), np.array([2]))),
        (F.lstm, (floats(2, 1), floats(2, 4)), (floats(1, 1), floats(2, 4))),
        (lambda x, y: F.broadcast_to(x, y.shape), (floats(1), floats(3)), (floats(3), floats(1))),
        (lambda x: F.split_axis(x, 2, 0), (floats(4),), (floats(5),)),
        (lambda x: F.split_axis(x, [3], 0), (floats(4),), (floats(2),)),
        (lambda x: F.average_pooling_1d(x, 4, 3), (floats(1, 1, 4),), (floats(1, 1, 3),)),
        (lambda x: F.convolution_1d(x, np.ones((1, 1, 3), np.float32)), (floats(1, 1, 4),), (floats(1, 1, 2),)),
        (lambda x, k: Variable(x) / k, (floats(2), 2), (floats(2), 0)),
        (lambda xs: F.concat(xs, 0), ([floats(2)],), ([],)),
        (F.transpose_sequence, ([floats(2), floats(1)],), ([floats(1), floats(2)],)),
    ],
)
def test_the_graph_fails_where_chainer_does(function, good, bad):
    assert_agrees(function, good, failing=[bad])


def test_what_chainer_always_rejects_is_an_error_at_its_line():
    def mixed(x):
        return Variable(x) + Variable(x.astype(np.float64))  # here

    def compared(x):
        return Variable(x) > 0  # here

    def integers(x):
        return F.relu(x.astype(np.int32))  # here

    assert_refused(mixed, [floats(2)], "InvalidType")
    assert_refused(compared, [floats(2)], "TypeError")
    assert_refused(integers, [floats(2)], "InvalidType")


def test_what_has_no_graph_is_refused_with_the_reason():
    sampled = L.NegativeSampling(3, [1, 2, 3], 2)

    def sampler(x, t):
        return sampled(x, t)  # here

    def sparse(x):
        return F.sparse_matmul(x, x)  # here

    def backward(x):
        F.sum(x).backward()  # here

    def new_link(x):
        return L.Linear(3, 3)(x)  # here

    assert_refused(sampler, [floats(2, 3), ints(2, high=3, dtype=np.int32)], "NegativeSampling.*random state")
    assert_refused(sparse, [floats(2, 2)], "sparse_matmul.*sparse matrices")
    assert_refused(backward, [floats(2)], "compile_gradient")
    assert_refused(new_link, [floats(2, 3)], "new parameters")


class MulAdd(chainer.FunctionNode):
    def __init__(self, scale):
        self.scale = scale

    def check_type_forward(self, in_types):
        type_check.expect(in_types.size() == 2, in_types[0].dtype.kind == "f", in_types[0].shape == in_types[1].shape)

    def forward_cpu(self, inputs):
        self.retain_inputs((0, 1))
        x, y = inputs
        return x * y * self.scale, chainer.utils.force_array((x + y).sum())


class Binarize(chainer.Function):
    def forward(self, inputs):
        self.retain_inputs(())
        xp = cuda.get_array_module(*inputs)
        return (xp.where(inputs[0] >= 0, 1, -1).astype(inputs[0].dtype),)


def test_a_users_own_functions_compile_from_their_forward():
    def f(x, y, n):
        for i in range(n):
            x, total = MulAdd(i + 1).apply((Binarize()(x), y))
        return x, total

    inputs = (floats(2, 3), floats(2, 3), 2), (floats(4, 1), floats(4, 1), 5)
    assert_agrees(f, *inputs, failing=[(floats(2, 3), floats(1, 3), 1)])


def test_a_distribution_compiles_from_source():
    def f(mean, log_scale, x):
        q = chainer.distributions.Normal(mean, log_scale=log_scale)
        prior = chainer.distributions.Normal(np.zeros_like(mean), scale=np.ones_like(mean))
        coin = chainer.distributions.Bernoulli(logit=mean, binary_check=True)
        return q.log_prob(x), q.entropy, chainer.kl_divergence(q, prior), coin.log_prob(np.ceil(x).clip(0, 1))

    assert_agrees(f, tuple(floats(3, 2, 3)), tuple(floats(3, 4, 1)))


def test_common_layers_become_one_operator_each():
    net = chainer.Sequential(
        L.Convolution2D(3, 4, 3, pad=1),
        L.BatchNormalization(4),
        F.relu,
        lambda h: F.average_pooling_2d(h, h.shape[2:]),
        F.dropout,
        L.Linear(4, 2),
    )
    found = operators(assert_agrees(net, (floats(1, 3, 8, 8),), (floats(2, 3, 5, 9),)))
    assert [found[name] for name in ("Conv", "Relu", "GlobalAveragePool", "Gemm")] == [1] * 4
    assert found["If"] == 1, "a very large image is averaged in float64"
    program = assert_agrees(net, (floats(1, 3, 8, 8),), static_shapes=True)
    assert set(operators(program)) <= {"Conv", "BatchNormalization", "Relu", "GlobalAveragePool", "Reshape", "Gemm"}
    assert max(operators(program).values()) == 1


def test_an_n_step_rnn_is_one_operator_for_each_layer():
    link = L.NStepBiLSTM(2, 3, 2, 0.5)
    program = assert_agrees(link, (None, None, [floats(2, 3), floats(4, 3)]), (None, None, [floats(1, 3)]))
    assert operators(program)["LSTM"] == 2
