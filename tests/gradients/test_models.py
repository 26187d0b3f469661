"""`compile_gradient` on Chainer models, against Chainer's backward pass."""

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
from gradients.reference import assert_gradients, chain, run_chainer
from oracle import assert_same, floats, ints, operators

import py2onnx


def test_outputs_and_inputs_have_the_promised_names():
    def forward(self, x):
        assert len(x) > 1
        return F.sum(self.bn(self.l1(x)) ** 3), x

    model = chain(forward, l1=L.Linear(3, 2, nobias=True), bn=L.BatchNormalization(2), unused=floats(2))
    program = assert_gradients(model, (floats(4, 3),), (floats(7, 3),), rtol=1e-3, atol=1e-4)
    names = [port.name for port in program.outputs]
    assert names[:2] == ["output.0", "output.1"]
    assert names[2:6] == [f"grad{path}" for path, _ in model.namedparams()]
    assert names[6:] == ["state/bn/avg_mean", "state/bn/avg_var", "checks"]
    assert [port.name for port in program.inputs] == ["x"]


def test_running_averages_reach_the_caller(tmp_path):
    model = chain(lambda self, x: F.sum(F.tanh(self.bn(x))), bn=L.BatchNormalization(3))
    py2onnx.compile_gradient(model, (floats(4, 3),)).save(tmp_path / "model.onnx")
    program, state = py2onnx.load(tmp_path / "model.onnx"), {}
    for x in (floats(5, 3), floats(2, 3)):
        _, state = program.run_with_state(x, params=state)
        model(x)
    assert_same(state, {"/bn/avg_mean": model.bn.avg_mean, "/bn/avg_var": model.bn.avg_var})


def test_dropout_has_one_mask_in_both_directions():
    def f(x, n):
        y = F.dropout(x, 0.3)
        for t in range(n):
            y = F.dropout(y, 0.2) if t % 2 else y + F.dropout(x, 0.5)
        return y

    x = floats(40, 5) + 2
    y, gradients = py2onnx.compile_gradient(f, (x, 3), ["x"])(x, 4)
    assert 0 < np.mean(y == 0) < 1
    np.testing.assert_allclose(gradients["x"] * x, y, rtol=1e-5)  # `f` is linear


def test_where_the_gradient_stops():
    def forward(self, x):
        h = self.a(x)
        with chainer.no_backprop_mode():
            frozen = self.b(h)
        cut = self.b(x)
        cut.unchain()
        return h * h.array + np.tanh(h.data) * frozen + cut * h

    gradients = assert_gradients(chain(forward, a=L.Linear(3, 3), b=L.Linear(3, 3)), (floats(2, 3),))(floats(2, 3))[1]
    assert not gradients["/b/W"].any()


def test_shared_parameters():
    model = chain(lambda self, x: self.a(F.tanh(self.b(x))), a=L.Linear(3, 3), b=L.Linear(3, 3))
    model.b.W = model.a.W
    assert_gradients(model, (floats(2, 3),))


def test_a_function_trains_the_links_that_it_uses():
    first, second = L.Linear(3, 3), L.Linear(3, 1)
    x = floats(2, 3)
    _, gradients = py2onnx.compile_gradient(lambda x: second(F.tanh(first(x))), (x,))(x)
    wanted = run_chainer(chain(lambda self, x: self.b(F.tanh(self.a(x))), a=first, b=second), (x,))[1]
    assert len(gradients) == 4
    assert_same([gradients["/Linear/W"], gradients["/Linear_2/W"]], [wanted["/b/W"], wanted["/a/W"]])


def test_arguments_as_targets():
    def forward(self, xs, states, n):
        h, (c, steps) = states
        for x in xs[:n]:
            h = F.tanh(self.cell(x[:1]) + h * c) * steps[0].astype(np.float32)
        return h

    def case(n, *lengths):
        return [floats(length, 3) for length in lengths], (floats(1, 2), (floats(2), ints(1, low=1, high=3))), n

    assert_gradients(chain(forward, cell=L.Linear(3, 2)), case(2, 1, 3, 2), case(0, 2), names=["xs", "states"])


@pytest.mark.parametrize(
    ("wrt", "message"),
    [
        (["/l1/w"], "did you mean '/l1/W'"),
        (["xx"], "did you mean 'x'"),
        (["n"], "holds no float array"),
        ("l1/W", "'/l1/W'"),
    ],
)
def test_an_unknown_target(wrt, message):
    model = chain(lambda self, x, n: self.l1(x) * n, l1=L.Linear(3, 2))
    with pytest.raises(py2onnx.CompileError, match=message):
        py2onnx.compile_gradient(model, (floats(2, 3), 1), wrt)


def test_a_first_output_without_a_gradient_is_refused():
    with pytest.raises(py2onnx.CompileError, match="first output is int32"):
        py2onnx.compile_gradient(lambda x: (F.argmax(x), F.sum(x)), (floats(3),), ["x"])


def test_the_first_output_may_be_a_list_none_or_a_number():
    def listed(self, x, n):
        return [F.tanh(self.a(x[: t + 1])) for t in range(n)]

    def optional(self, x, n):
        return self.a(x) if n else None

    def summed(self, x, n):
        loss = 0
        for t in range(n):
            loss += F.tanh(self.a(x * t))
        return loss

    for forward in (listed, optional, summed):
        assert_gradients(chain(forward, a=L.Linear(3, 2)), (floats(4, 3), 3), (floats(2, 3), 0))


def test_first_trip_differs_and_variable_is_first_assigned_in_the_loop():
    def forward(self, xs):
        c = h = None
        for x in xs:
            c, h = self.cell(c, h, x)
            if F.sum(h).array > 0:
                best = h * c
            elif h.shape[0] > 100:
                break
            else:
                best = c
        return best

    assert_gradients(chain(forward, cell=L.StatelessLSTM(3, 2)), (floats(5, 2, 3),), (floats(1, 4, 3),))


def test_attention_over_the_states_so_far():
    def forward(self, words):
        states = [self.start]
        for word in words:
            past = F.stack(states)
            weights = F.softmax(F.matmul(past, states[-1][:, None]), axis=0)
            states.append(F.tanh(self.embed(word)[0] + F.sum(past * weights, axis=0)))
        return F.stack(states)

    model = chain(forward, start=floats(3), embed=L.EmbedID(10, 3))
    assert_gradients(model, *((ints(n, 1, dtype=np.int32),) for n in (4, 0, 1)))


def test_tree_lstm_over_a_table_of_children():
    def forward(self, words, children):
        states = list(F.separate(self.embed(words)))
        for left, right in children:
            states.append(F.tanh(self.join(F.concat((states[left], states[right]), axis=0)[None]))[0])
        return states[-1]

    model = chain(forward, embed=L.EmbedID(10, 3), join=L.Linear(6, 3))
    trees = [(4, [[0, 1], [2, 3], [4, 5]]), (2, [[1, 1]]), (1, [])]
    assert_gradients(model, *((ints(n, dtype=np.int32), np.array(t, np.int32).reshape(-1, 2)) for n, t in trees))


@pytest.mark.parametrize("link", [L.NStepBiLSTM, L.NStepGRU, L.NStepBiRNNReLU])
def test_n_step_rnn(link):
    def forward(self, xs):
        *states, ys = self.rnn(*[None] * (1 + (link is L.NStepBiLSTM)), xs)
        return F.sum(F.concat(ys, axis=0) ** 2) + F.sum(F.sin(states[-1]))

    inputs = [([floats(n, 3) for n in lengths],) for lengths in [(2, 4, 3), (1,)]]
    assert_gradients(chain(forward, rnn=link(2, 3, 2, 0.0)), *inputs, names=["xs"], settings=[True])


def test_convolutional_network_at_any_image_size():
    def forward(self, x, labels):
        h = F.max_pooling_2d(F.relu(self.bn(self.stem(x))), 3, stride=2)
        h = F.local_response_normalization(self.up(h + self.block(h)), n=3)
        return F.softmax_cross_entropy(self.head(F.average_pooling_2d(h, h.shape[2:])), labels)

    links = {
        "stem": L.Convolution2D(3, 4, 3, stride=2, pad=1),
        "bn": L.BatchNormalization(4),
        "block": L.Convolution2D(4, 4, 3, pad=1),
        "up": L.Deconvolution2D(4, 4, 4, stride=2, pad=1, groups=2),
        "head": L.Linear(4, 5),
    }
    inputs = [(floats(n, 3, *size), ints(n, high=5, dtype=np.int32)) for n, size in [(2, (16, 16)), (3, (11, 22))]]
    assert_gradients(chain(forward, **links), *inputs, rtol=1e-3, atol=1e-4)
    static = assert_gradients(
        chain(forward, **links), inputs[0], rtol=1e-3, atol=1e-4, static_shapes=True, settings=[True]
    )
    assert not operators(static)["Shape"]
    assert operators(static)["If"] == 1, "only the test for NaN in front of the pooling's indices"


def test_frozen_statistics_follow_the_weights_that_are_fed():
    def forward(self, x):
        with chainer.using_config("train", False):
            return F.tanh(self.bn(self.conv(x)))

    model, x = chain(forward, conv=L.Convolution2D(2, 3, 2), bn=L.BatchNormalization(3)), floats(2, 2, 4, 4)
    program = py2onnx.compile_gradient(model, (x,))
    params = {path: value + floats(*value.shape) / 2 for path, value in program.params.items()}
    for path, array in [*((p, w.array) for p, w in model.namedparams()), ("/bn/avg_mean", model.bn.avg_mean)]:
        array[...] = params[path]
    model.bn.avg_var[...] = params["/bn/avg_var"]
    assert_same(program(x, params=params), run_chainer(model, (x,)))


def test_ties_and_kinks():
    def f(x, y):
        parts = [
            F.maximum(x, y),
            2 * F.minimum(y, x),
            F.relu(x),
            F.leaky_relu(x),
            F.elu(x, 0.5),
            abs(x),
            F.clip(x, 0.0, 1.0),
        ]
        pooled = F.max_pooling_2d(x[None, None], 2, 1)
        return (
            F.sum(F.stack(parts)) + F.sum(F.max(x, axis=1)) + F.min(y) + F.sum(pooled) + F.sum(F.clipped_relu(y, 1.0))
        )

    x, y = (ints(4, 5, low=-1, high=2).astype(np.float32) for _ in "xy")
    assert_gradients(f, (x, y), names=["x", "y"])


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_other_dtypes(dtype):
    def forward(self, words):
        h = self.embed(words[0])
        for word in words:
            h = F.relu(self.step(h) + self.embed(word))
        return F.mean(F.softmax(h)[:, 0])

    with chainer.using_config("dtype", dtype):
        model = chain(forward, embed=L.EmbedID(10, 3), step=L.Linear(3, 3))
    assert_gradients(model, (ints(3, 2, dtype=np.int32),), (ints(1, 4, dtype=np.int32),), settings=[True])


def test_a_state_of_one_row_meets_a_batch():
    def forward(self, xs, h):
        before, outputs = h, []
        for x in xs:
            before, h = h, F.tanh(self.a(h) + x * before)
            outputs.append(h)
            if F.sum(h).array > 4:
                break
        return F.sum(F.sin(F.concat([h, *outputs], axis=0))) + F.sum(before)

    shapes = [(4, 2, 1), (3, 2, 2), (3, 1, 2), (1, 3, 1), (0, 2, 1)]
    inputs = [(floats(steps, batch, 3), floats(rows, 3)) for steps, batch, rows in shapes]
    assert_gradients(
        chain(forward, a=L.Linear(3, 3)), *inputs, (np.ones((5, 4, 3), "f") * 9, floats(1, 3)), names=["xs", "h"]
    )


def test_what_a_skipped_branch_would_have_saved_tells_no_sizes():
    def forward(self, x, n, flag):
        c, h = None, self.a(x)
        if flag:
            for row in h:
                c, h = self.cell(c, h, x * row)
        for _ in range(n):
            for row in h:
                c, h = self.cell(c, h, x * row)
        return h

    model = chain(forward, a=L.Linear(3, 3), cell=L.StatelessLSTM(3, 3))
    assert_gradients(model, (floats(3, 3), 2, True), (floats(4, 3), 2, False), settings=[False])


def test_the_same_model_gives_the_same_bytes():
    def forward(self, x, y, n):
        for t in range(n):
            x = F.tanh(self.a(x) + y) if t % 2 else F.concat((x, x * y), axis=0)[: len(y)]
        return x

    model, args = chain(forward, a=L.Linear(3, 3)), (floats(2, 3), floats(2, 3), 3)
    assert len({py2onnx.compile_gradient(model, args).model.SerializeToString() for _ in range(3)}) == 1
