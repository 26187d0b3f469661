"""Gradients of PyTorch programs, against autograd."""

import copy
import inspect
import warnings

import chainer
import chainer.functions as CF
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from oracle import assert_agrees, assert_same
from torch import nn
from torch.utils.checkpoint import checkpoint, checkpoint_sequential

import py2onnx
from py2onnx_tools.main import main


def assert_like_autograd(model, *inputs, wrt=None):
    """The result, the gradients and the new buffers, with the optimiser and without it."""
    programs = [py2onnx.compile_gradient(model, inputs[0], wrt, optimize=optimize) for optimize in (True, False)]
    for args in inputs:
        twin, own = (
            copy.deepcopy(model),
            dict(zip(inspect.signature(getattr(model, "forward", model)).parameters, args)),
        )
        own = {name: x.clone().requires_grad_() if name in (wrt or ()) else x for name, x in own.items()}
        with warnings.catch_warnings(action="ignore"):
            loss = twin(*own.values())
        loss.sum().backward()
        leaves = {name: own[name] for name in wrt} if wrt else dict(twin.named_parameters())
        wanted = {name: (torch.zeros_like(x) if x.grad is None else x.grad).numpy() for name, x in leaves.items()}
        for program in programs:
            (result, gradients), state = program.run_with_state(*args)
            assert_same(result, loss.detach())
            assert_same({name: np.asarray(x) for name, x in gradients.items()}, wanted, "gradients", atol=1e-4)
            for name, buffer in twin.named_buffers() if isinstance(twin, nn.Module) else ():
                assert_same(np.asarray(state.get(name, model.get_buffer(name))), buffer.numpy(), name)
    return programs[0]


def assert_gradient_refused(model, args, match):
    with pytest.raises(py2onnx.CompileError, match=match) as caught:
        py2onnx.compile_gradient(model, args)
    assert caught.value.filename == __file__


class Net(nn.Module):
    """Two layers, used as `body(self, x)` says."""

    def __init__(self, body):
        super().__init__()
        self.first, self.second, self.body = nn.Linear(3, 3), nn.Linear(3, 3), body

    def forward(self, x):
        return self.body(self, x)


BATCHES = [(torch.randn(n, 3, generator=torch.Generator().manual_seed(n)),) for n in (4, 7, 2)]


def in_a_loop(a, b):
    for row in b:
        a = torch.maximum(a, row).clamp(max=1.0)
    return a


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: torch.maximum(a, b) + 3 * torch.min(a, b[0]),
        lambda a, b: a.amax(1).sum() + b.min() + 3 * a.max(0).values.sum(),
        lambda a, b: a.clamp(min=0) + 2 * b.clamp(-1, 1) + 4 * a.clamp(max=b),
        lambda a, b: a.relu().sqrt() + b.abs() + F.leaky_relu(a) + F.relu6(b),
        lambda a, b: a.abs() ** b.abs() + a**0,
        lambda a, b: (a * 0).norm() + b.norm(dim=1).sum() + (a * 0).std() + F.normalize(a - a, eps=0.5).sum(),
        lambda a, b: (a.sort(dim=1, stable=True).values * torch.arange(3)).sum() + F.max_pool1d(b, 2, 1).sum(),
        lambda a, b: a.scatter_reduce(0, torch.zeros_like(b).long(), b, "amax"),
        lambda a, b: a.scatter_reduce(0, torch.zeros_like(b).long(), b, "amin", include_self=False),
        lambda a, b: a.index_reduce(0, torch.arange(len(b)) // 2, b, "amax", include_self=False),
        lambda a, b: torch.atan2(a, b) + a.clamp(b, b.flip(0)),
        in_a_loop,
    ],
)
def test_ties_and_kinks(function):
    inputs = [tuple(torch.randint(-1, 2, (2, n, 3)).float()) for n in (4, 9, 1)]
    assert_like_autograd(function, *inputs, wrt=["a", "b"])


def test_each_framework_keeps_its_own_choice_in_one_graph():
    def both(a, b):
        theirs = CF.maximum(b, b * 0).array
        return torch.maximum(a, torch.from_numpy(theirs))

    def chainers(a, b):
        return CF.maximum(b, torch.maximum(a, a * 0).detach().numpy())

    args = torch.zeros(2), chainer.Variable(np.zeros(2, np.float32))
    assert py2onnx.compile_gradient(both, args, ["a"])(*args)[1]["a"].tolist() == [0.5, 0.5]
    assert py2onnx.compile_gradient(chainers, args, ["b"])(*args)[1]["b"].tolist() == [1, 1]


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.factor = factor
        return x.view_as(x)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, grad):
        return -grad * ctx.factor, None


class Affine(torch.autograd.Function):
    @staticmethod
    def forward(x, weight, bias=None):
        y = x @ weight.t()
        return y if bias is None else y + bias

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx, grad):
        x, weight, bias = ctx.saved_tensors
        of_x = 2 * grad @ weight if ctx.needs_input_grad[0] else None
        return of_x, grad.t() @ x, None if bias is None else 3 * grad


class Several(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, materialize):
        ctx.set_materialize_grads(materialize)
        size = x.abs()
        ctx.mark_non_differentiable(size)
        return x.round(), x * 2, size, x.argmax(), "label"

    @staticmethod
    def backward(ctx, rounded, doubled, size, index, label):
        return rounded * (5 if doubled is None else 7), None


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    @staticmethod
    def backward(ctx, grad):
        return grad.clamp(-0.1, 0.1)


def several(self, x):
    rounded, _, size, _, _ = Several.apply(self.first(x), False)
    return rounded * size + Several.apply(self.second(x), True)[0]


def dirty(self, x):
    h = self.first(x)
    Doubled.apply(h)
    return self.second(h)


def reversed_on_each_trip(self, x):
    h = x[0]
    for row in x:
        h = Reverse.apply(torch.tanh(self.first(h) + row), 0.5)
    return h


def switched(self, x):
    with torch.no_grad():
        h = self.first(x)
        with torch.enable_grad():
            g = self.second(x)
    with torch.inference_mode(), torch.enable_grad():
        frozen = self.second(h)
    with torch.set_grad_enabled(self.training):
        return self.first(h) * g.detach() + g.data + g + frozen.clone()


def written_unseen(self, x):
    h = self.first(x)
    with torch.no_grad():
        h.clamp_(-0.2, 0.2)
    return self.second(h)


def clipped_before_use(self, x):
    h = self.first(x)
    h.data.clamp_(-0.2, 0.2)
    h.data += 1
    return self.second(h)


def asking(self, x):
    h, state = self.first(x), self.second(x).detach()
    if h.requires_grad and not (x.requires_grad or state.requires_grad) and state.grad_fn is None:
        h = h * 2
    return h + torch.zeros(3).requires_grad_() + torch.autograd.Variable(h * h)


def filled_after_detaching(self, x):
    rows, h = torch.autograd.Variable(torch.from_numpy(np.zeros(x.shape, np.float32))), self.first(x).detach()
    for t in range(len(x)):
        rows[t] = self.first(x[t])
    h += self.second(x)
    return rows * h


def detached_on_one_path(self, x):
    h = self.first(x)
    row = h[1].detach() if len(x) > 3 else h[0]
    return row * h


def copied_from_a_reused_array(self, x):
    buffer, total = np.zeros(3, np.float32), 0
    for row in x.numpy():
        buffer[:] = row
        total = total + self.first(torch.from_numpy(buffer).clone()) + self.second(torch.tensor(buffer))
    return total


def kernel_for_each_sample(self, x):
    count, kernels, signal = len(x), self.first(x)[:, None], self.second(x)[None]
    y = F.conv1d(signal, kernels, kernels[:, 0, 0], padding=count // 2, groups=count)
    return F.conv_transpose1d(y, kernels, stride=2, padding=count // 2, groups=count).tanh()


@pytest.mark.parametrize(
    "body",
    [
        *(filled_after_detaching, detached_on_one_path, copied_from_a_reused_array, kernel_for_each_sample),
        lambda self, x: self.second(Reverse.apply(self.first(x), 0.5)),
        lambda self, x: Affine.apply(Affine.apply(x, self.first.weight).tanh(), self.second.weight, self.second.bias),
        lambda self, x: checkpoint(self.second, checkpoint(self.first, x, use_reentrant=False), use_reentrant=True),
        lambda self, x: self.second(checkpoint(self.first, x, use_reentrant=True)),
        lambda self, x: checkpoint_sequential([self.first, torch.tanh, self.second], 2, x, use_reentrant=False),
        *(several, dirty, reversed_on_each_trip, switched, written_unseen, clipped_before_use, asking),
    ],
)
def test_what_autograd_is_told(body):
    assert_like_autograd(Net(body), *BATCHES)


@pytest.mark.parametrize("body", [several, dirty, reversed_on_each_trip, lambda self, x: checkpoint(self.first, x)])
def test_the_same_without_gradients(body):
    assert_agrees(Net(body), *BATCHES, settings=(True,))


def test_frozen_and_tied_parameters():
    model = Net(lambda self, x: self.second(self.first(x).tanh()))
    model.second.weight = model.first.weight
    model.first.bias.requires_grad = False
    assert_like_autograd(model, *BATCHES)


@pytest.mark.parametrize(
    "body", [lambda self, x: self.norm(self.first(x)) ** 3, lambda self, x: checkpoint(self.norm, self.first(x)) ** 3]
)
@pytest.mark.parametrize("momentum", [0.1, None])
def test_running_statistics_are_state(body, momentum):
    model = Net(body)
    model.norm = nn.BatchNorm1d(3, momentum=momentum)
    program = assert_like_autograd(model, *BATCHES[:2])
    assert {"state/norm.running_mean", "state/norm.running_var"} <= {port.name for port in program.outputs}


def test_a_test_case_holds_autograds_gradients(tmp_path):
    model = Net(lambda self, x: checkpoint(self.second, self.norm(self.first(x)).amax(0), use_reentrant=True))
    model.norm = nn.BatchNorm1d(3)
    folder = py2onnx.generate_testcase(model, BATCHES[0], output_dir=tmp_path / "case", backprop=True)
    assert main(["run", str(folder)]) == 0
    assert model.first.weight.grad is None and not model.norm.num_batches_tracked


def freezing(self, x):
    self.first.weight.requires_grad = False
    return self.first(x)


def changed_after_use(self, x):
    h = self.first(x)
    y = self.second(h)
    h.data.zero_()
    return y


def changed_output(self, x):
    h = self.first(x).relu()
    h.detach().numpy()[0] = 1
    return h


def reusing_an_array(self, x):
    buffer, total = np.zeros(3, np.float32), 0
    for row in x.numpy():
        buffer[:] = row
        total = total + self.first(torch.from_numpy(buffer))
    return total


def reusing_indices(self, x):
    indices = np.array([0, 1])
    picked = self.first(x)[torch.from_numpy(indices)]
    indices[0] = 1
    return picked


def filled_through_data(self, x):
    h = (x * 2).data
    h[0] = self.first(x[0])
    return h


class WithoutBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.sign()


@pytest.mark.parametrize(
    ("body", "match"),
    [
        (lambda self, x: self.first(x).sum().backward(), "backward"),
        (lambda self, x: torch.autograd.grad(self.first(x).sum(), self.first.bias), "autograd.grad"),
        (lambda self, x: self.first(x).register_hook(abs), "register_hook"),
        (lambda self, x: self.first.bias.grad, "grad"),
        (lambda self, x: WithoutBackward.apply(self.first(x)), "WithoutBackward.backward"),
        (changed_after_use, "the backward pass reads"),
        (changed_output, "the backward pass reads"),
        (reusing_an_array, "the backward pass reads"),
        (reusing_indices, "the backward pass reads"),
        (filled_through_data, "gives a history to a detached tensor"),
        (freezing, "changing `requires_grad`"),
    ],
)
def test_refusals(body, match):
    assert_gradient_refused(Net(body), BATCHES[0], match)


def test_hooks_and_history_from_before_the_call_are_refused_if_the_gradient_meets_them():
    model = Net(lambda self, x: self.first(x) + self.cached)
    model.cached = model.second.bias * 2
    assert_gradient_refused(model, BATCHES[0], "computed before the call")
    model.body = lambda self, x: self.first(x) + self.cached.detach()
    py2onnx.compile_gradient(model, BATCHES[0])
    hook = model.first.bias.register_hook(abs)
    assert_gradient_refused(model, BATCHES[0], "register_hook")
    hook.remove()
    model.first.register_full_backward_hook(lambda *_: None)
    assert_gradient_refused(model, BATCHES[0], "backward hook")
    assert_same(py2onnx.compile_model(model, BATCHES[0])(*BATCHES[1]), model(*BATCHES[1]))


def test_a_forward_hook_is_differentiated():
    model = Net(lambda self, x: self.second(self.first(x)))
    model.first.register_forward_hook(lambda module, args, output: output.tanh())
    assert_like_autograd(model, *BATCHES)
