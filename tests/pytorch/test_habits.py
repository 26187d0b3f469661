"""Ways in which public PyTorch projects are written, beyond single functions and layers."""

import copy
import itertools

import pytest
import torch
from oracle import assert_agrees, assert_refused, assert_same
from pytorch.table import rand
from scipy.optimize import linear_sum_assignment
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

import py2onnx

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Parts(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body = body
        self.experts = nn.ModuleList(nn.Linear(3, 3) for _ in range(3))
        self.chain = nn.Sequential(nn.Tanh(), nn.ReLU(), nn.Sigmoid())
        self.scales = nn.ParameterList(rand(3) for _ in range(3))
        self.frozen = nn.Parameter(rand(3), requires_grad=False)
        self.scratch = torch.zeros(3)
        self.register_buffer("graph", rand(3, 3).relu().to_sparse())

    def forward(self, x):
        return self.body(self, x)


def members_chosen_by_the_data(self, x):
    for chosen in x.argmax(1).unique():
        x = self.chain[chosen](self.experts[chosen - 3](x)) * self.scales[chosen]
    return x


def slices_chosen_by_the_data(self, x):
    for expert in self.experts[: len(x) - 1]:
        x = expert(x)
    rest = self.chain[len(x) :]
    return rest(x), len(rest), self.experts[-len(x) :][0](x), isinstance(rest, nn.Sequential)


def hook_for_one_call(self, x):
    seen = []
    handle = self.chain[0].register_forward_hook(lambda module, args, result: seen.append(result))
    y = self.chain(x)
    handle.remove()
    return self.chain(y), seen


def factors_before_tensors(self, x):
    gram = x @ x.t()
    return gram.addmm_(2, -3, x, x.t() + 1), torch.addmm(2, gram, 3, x, x.t()), x.add(2, x * x), x.addcmul(0.5, x, x)


def reused_buffers(self, x):
    picked, spare, total = x.new(), x.new(), 0
    for start in range(len(x)):
        torch.index_select(x[:, 0], 0, torch.arange(start, len(x)), out=picked)
        total += picked.sum()
    return total, (spare if len(x) > 2 else x.new()).resize_as_(x).fill_(2)


def rank_changed_on_one_path(self, x):
    y = x + 1
    if len(x) > 2:
        y.unsqueeze_(0)
    return y * 2


def first_item_or_default(self, x):
    rows = iter([row for row in x if len(x) > 1])
    try:
        return next(rows)
    except StopIteration:
        return -x[0]


def layers_made_and_moved(self, x):
    self.experts.to(x.device).float()
    with torch.autograd.profiler.record_function("norm"):
        return nn.LayerNorm(3).to(x)(x), nn.utils.parameters_to_vector(self.experts.parameters())


def mapped(self, x):
    gram = torch.vmap(torch.vmap(torch.dot, (None, 0)), (0, None))(x, x + 1)
    parts = torch.vmap(lambda row, k: {"y": self.experts[0](row["x"]) * k}, out_dims=-1)({"x": x}, k=3)
    return gram.add_(1), parts, torch.vmap(torch.sum, in_dims=1)(x)


def classes_that_judge_by_value(self, x):
    kinds = torch.FloatTensor, torch.LongTensor, torch.cuda.FloatTensor, torch.autograd.Variable, nn.Parameter
    values = x, x.long(), self.frozen, x.numpy(), 1.0
    return [isinstance(value, kind) for value in values for kind in (*kinds, torch.autograd.Variable | int)]


def other_objects_for_the_same_memory(self, x):
    copied = copy.deepcopy(self.frozen)
    return x.detach() is x, x.data is x, copy.copy(x) is x, x.float() is x, type(copied) is nn.Parameter


def questions_about_the_installation(self, x):
    with sdpa_kernel(SDPBackend.MATH), torch.backends.cudnn.flags(enabled=False):
        return x + 1, torch.__version__ >= "1.10", torch.__version__ < (1, 8), int(torch.__version__.split(".")[0])


def counts_from_the_data(self, x):
    return [1] * (x > 0).sum(), torch.block_diag(*[row[None] for row in x])


def einsum_as_a_view(self, x):
    y, square = x + 1, x.t() @ x
    torch.einsum("ij->ji", y)[0] += 1
    torch.einsum("...i->i...", y)[1] *= 2
    torch.einsum("ij->j", y).zero_()
    torch.einsum("ii->i", square).neg_()
    torch.einsum("ii", square).zero_()
    return y, square


def quantized(self, x):
    scales, zeros = torch.tensor([0.1, 0.2, 0.05]), torch.tensor([0, 1, -2], dtype=torch.int32)
    by_channel = torch.fake_quantize_per_channel_affine(x, scales, zeros, 1, -4, 3)
    return by_channel, torch.fake_quantize_per_tensor_affine(x, 0.1, 2, 0, 7)


def kernels_and_padding_from_the_sizes(self, x):
    same = nn.functional.conv1d(x.view(1, 1, -1), x[None, None, :, 0], padding="same")
    return same, nn.functional.conv1d(x[None], x[:, None], x[:, 0], padding=len(x), groups=len(x))


def nearest_by_the_order_in_memory(self, x):
    image = (x[:, None, None, :1] * torch.arange(450.0).view(3, 150)).repeat(1, 4, 1, 1)
    images = image, image.contiguous(memory_format=torch.channels_last)
    return [nn.functional.interpolate(each, scale_factor=2.2) for each in images]


def places_of_nans(self, x):
    image = x.repeat(2, 2).sqrt()[None]
    pools = nn.functional.max_pool2d, nn.functional.adaptive_max_pool2d
    return [pool(image, 2, return_indices=True) for pool in pools]


def sparse_adjacency(self, x):
    nodes = torch.arange(2 * len(x))
    edges = torch.stack([nodes % len(x), nodes * 2 % len(x)])
    made = torch.sparse_coo_tensor(edges, x[:, :2].flatten(), (len(x), len(x))).to(x.device)
    merged, stored = made.t().coalesce(), torch.sparse.mm(self.graph, x.t()) if self.graph.is_sparse else None
    products = torch.spmm(made, x), torch.matmul(made, x[:, 0]), x.relu().to_sparse() @ stored, torch.spmm(x, stored)
    products += torch.sparse.sum(made, dim=-1).to_dense(), torch.sparse.sum(made)
    return products, made.to_dense(), merged.indices(), merged.values(), torch.is_tensor(made), made.shape


def strides_from_the_sizes(self, x):
    signal, weight = x.t().repeat(1, 5)[None], x.new_ones(6, 1, 2).cumsum(0)
    return nn.functional.conv1d(signal, weight, stride=len(x), dilation=len(x) + 1, padding=1, groups=3)


def joining_what_was_squeezed(self, x):
    squeezed = [(row[:, None] * x[:, 0]).squeeze() for row in x]
    mixed = [row[None] if row[0] >= x[0, 0] else row[:0] for row in x]
    return torch.stack(squeezed), torch.cat(squeezed), torch.cat(mixed)


def children_before_parents(self, x):
    states = [None] * len(x)
    for node in range(len(x) - 1, -1, -1):
        children = [child for child in range(1, len(x)) if (child - 1) // 2 == node]
        states[node] = x[node] + (torch.stack([states[child] for child in children]).sum(0) if children else 0)
    return states[0]


def repeats_collapsed(self, x):
    return [[label for label, _ in itertools.groupby(row)] for row in (x > 0).long().tolist()]


def looked_up_by_name(self, x):
    return eval("nn.functional." + "relu")(eval(f"self.experts[{1}]")(x))


def stripes_of_a_chart(self, x):
    chart = torch.ones_like(torch.einsum("ik,jk->ijk", x, x).permute(2, 0, 1)).mul_(x[:, 0])
    return chart.contiguous().as_strided((len(x), 2), (len(x) + 1, 1), 1)


def weights_masked_on_every_call(self, x):
    self.experts[0].weight.data *= torch.ones(3, 3).tril()
    self.experts[1].weight.data.clamp_(-0.1, 0.1)
    self.experts[2].weight.data.masked_fill_(torch.eye(3).bool(), 0)
    return self.experts[2](self.experts[1](self.experts[0](x)))


def lists_transposed(self, x):
    by_level = [[row[:count] for row in x] for count in range(1, len(x) + 1)]
    return [torch.cat(by_row) for by_row in zip(*by_level)], [sum(column) for column in zip(*x)]


def tiles_written_in_place(self, x):
    whole = x.repeat(2, 1)
    for tile in whole.split(3):
        for other in x.split(2):
            tile.mul_(0.5).add_(other.sum())
    return whole


def cell_made_of_stored_weights(self, x):
    cell = nn.RNNCell(3, 3, bias=False)
    cell.weight_ih.data, cell.weight_hh.data = self.experts[0].weight.data, self.experts[1].weight.data
    return cell(x, x), len(list(cell.parameters()))


@pytest.mark.parametrize(
    "body",
    [
        tiles_written_in_place,
        cell_made_of_stored_weights,
        lists_transposed,
        weights_masked_on_every_call,
        strides_from_the_sizes,
        joining_what_was_squeezed,
        children_before_parents,
        repeats_collapsed,
        looked_up_by_name,
        stripes_of_a_chart,
        sparse_adjacency,
        kernels_and_padding_from_the_sizes,
        nearest_by_the_order_in_memory,
        places_of_nans,
        members_chosen_by_the_data,
        slices_chosen_by_the_data,
        hook_for_one_call,
        factors_before_tensors,
        reused_buffers,
        rank_changed_on_one_path,
        first_item_or_default,
        layers_made_and_moved,
        mapped,
        classes_that_judge_by_value,
        other_objects_for_the_same_memory,
        questions_about_the_installation,
        counts_from_the_data,
        einsum_as_a_view,
        quantized,
    ],
)
def test_agrees(body):
    assert_agrees(Parts(body).eval(), *[(rand(rows, 3),) for rows in (2, 5, 1)], settings=(True,))


def frozen_parameter_rebound(self, x):
    self.frozen.data = self.frozen.data / 2 + x.mean(0)
    return self.frozen * 1


def weights_decayed(self, x):
    self.experts[0].weight.data *= torch.ones(3, 3).tril() / 2
    return self.experts[0](x)


def parameter_replaced(self, x):
    self.experts[0].weight = nn.Parameter(self.experts[0].weight + x.mean())
    return self.experts[0](x)


@pytest.mark.parametrize("body", [frozen_parameter_rebound, weights_decayed, parameter_replaced])
def test_is_state(body):
    model = Parts(body).eval()
    with pytest.raises(py2onnx.CompileError, match="state that a later call reads"):
        py2onnx.compile_model(model, [rand(2, 3)])
    stream, twin = py2onnx.compile_model(model, [rand(2, 3)], stateful=True).stream(), copy.deepcopy(model)
    for x in (rand(2, 3), rand(4, 3), rand(1, 3)):
        assert_same(stream(x), twin(x))


def test_a_rank_that_torchs_own_code_computes_with():
    def spectrum(x):
        return torch.stft(x.squeeze(1), 8, return_complex=True).abs()

    assert_agrees(spectrum, (rand(2, 1, 20),), (rand(3, 1, 33),), settings=(True,))


@pytest.mark.parametrize("use", [torch.sin, lambda x: x * 2, lambda x: x[0], lambda x: torch.cat([x, x])])
def test_other_uses_of_a_sparse_tensor_are_refused(use):
    with pytest.raises(py2onnx.CompileError, match="of a sparse tensor is not supported"):
        py2onnx.compile_model(lambda x: use(x.to_sparse()).to_dense(), [rand(2, 2)])


def test_matching_by_scipy():
    def match(cost):
        return linear_sum_assignment(cost), linear_sum_assignment(cost, maximize=True)

    shapes = (3, 4), (7, 7), (9, 4), (5, 12), (0, 2), (2, 0)
    costs = [rand(*shape).mul(scale).round() for shape in shapes for scale in (1, 3, 1000)]
    assert_agrees(match, *[(cost,) for cost in costs], failing=[(rand(2, 2) * torch.nan,)], settings=(True,))


@pytest.mark.parametrize("result", [lambda x: (x[0], x), lambda x: {"first": x[0]}])
def test_an_empty_result_that_fits_no_output_fails_the_run(result):
    def detect(x):
        return result(x) if len(x) else []

    with pytest.warns(py2onnx.CompileWarning, match="the graph fails if"):
        program = assert_agrees(detect, (rand(2, 3),), (rand(1, 2),), settings=(True,))
    with pytest.raises(py2onnx.RunError, match="is empty"):
        program(rand(0, 3))


def test_addresses_tell_whether_two_tensors_are_one():
    def attend(query, key):
        own = query * 2
        return query.data_ptr() == key.data_ptr(), own.data_ptr() == own.data.data_ptr() != key.data_ptr()

    program, x = assert_agrees(attend, (rand(2), rand(3)), (rand(1), rand(1)), settings=(True,)), rand(2)
    with pytest.raises(py2onnx.RunError, match="share memory"):
        program(x, x.detach())


def test_a_refusal_gives_the_public_name():
    assert_refused(lambda x: torch.linalg.eig(x), [rand(2, 2)], "`torch.linalg.eig`")  # here


def test_a_hook_that_stays_is_refused():
    layer = nn.Tanh()

    def doubling(x):
        layer.register_forward_hook(lambda module, args, result: result * 2)  # here
        return layer(x)

    assert_refused(doubling, [rand(2)], "stays registered")


def test_a_write_to_deep_copies_that_share_memory_is_refused():
    def writing(x):
        whole, row = copy.deepcopy([x, x[0]])
        whole += 1  # here
        return row

    assert_refused(writing, [rand(2, 3)], "may or may not change")


def test_identity_that_depends_on_the_path():
    def same(x):
        y = x.detach() if len(x) > 2 else x
        return y is x  # here

    assert_refused(same, [rand(2)], "the same object")


def test_the_parameters_of_a_run_time_slice_are_refused():
    layers = nn.ModuleList([nn.Linear(1, 1), nn.Linear(1, 1)])

    def count(x):
        return len(list(layers[: len(x)].parameters()))  # here

    assert_refused(count, [rand(2)], "which modules this slice has")


@pytest.mark.parametrize(
    "ask", [lambda tensor: isinstance(tensor, nn.Parameter), lambda tensor: tensor.requires_grad], ids=["class", "grad"]
)
def test_a_parameter_on_some_paths_is_not_taken_for_a_plain_tensor(ask):
    weight = nn.Parameter(rand(2))
    with pytest.raises(py2onnx.CompileError, match="not known at compile time"):
        py2onnx.compile_model(lambda x: ask(weight if len(x) > 2 else x), [rand(2)])


def test_effects_under_vmap_are_refused():
    def counting(x):
        calls = []
        return torch.vmap(lambda row: calls.append(1) or row * 2)(x), len(calls)  # here

    assert_refused(counting, [rand(2, 3)], "changes something that it did not make")


def test_state_that_changes_rank_in_place_is_refused():
    model = Parts(lambda self, x: self.scratch.resize_(x.shape).add_(x) * 1)
    with pytest.raises(py2onnx.CompileError, match="another rank or dtype"):
        py2onnx.compile_model(model, [rand(2, 3)], stateful=True)
