"""Run the samples of torch's own table, `op_db`, on a stock session: `make torch ARGS="'linalg.*' --samples 5"`.

Each tensor of a sample becomes an input of the graph. An operator is as good as its worst sample:

    right     every sample agrees with torch in structure, dtypes, shapes and values
    refused   compiling, or the run, ends in an error of ours that names the cause
    failure   the compiler or the runtime breaks, or reports an exception that torch does not raise
    wrong     a result differs

The share counts the entries that have samples of the dtype on the CPU, less those that `set_aside` names: private,
sparse and random ones, and those whose result is uninitialised memory. These are run too, and may not be wrong either.
"""

import argparse
import collections
import concurrent.futures
import dataclasses
import fnmatch
import multiprocessing
import random
import re
import signal
import sys
import traceback
import warnings

import numpy as np
import torch
from torch.testing._internal import common_methods_invocations
from torch.testing._internal.common_methods_invocations import op_db

import py2onnx

VERDICTS = RIGHT, REFUSED, FAILURE, WRONG = "right", "refused", "failure", "wrong"  # from the best to the worst
SECONDS_PER_OPERATOR = 900

_SET_ASIDE = {
    "private": "_[!_]* torch.* jiterator_* *_backward *.triton_optimized slice",
    "sparse": "sparse.* to_sparse",
    "random": "rand* normal* bernoulli multinomial cauchy exponential geometric log_normal uniform *_lowrank "
    "nn.functional.*dropout nn.functional.dropout?d *.with_train nn.functional.rrelu *.fractional_max_pool?d",
    "uninitialised": "empty* new_empty* resize_ resize_as_",
}


def _matches(name, patterns):
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def set_aside(name):
    """Why an operator does not count for the share, or None."""
    return next((why for why, patterns in _SET_ASIDE.items() if _matches(name, patterns.split())), None)


# What is compared


def _form(result, sample):
    return [torch.zeros_like(part) for part in (result if isinstance(result, (tuple, list)) else [result])]


def _product_of_svd(result, sample):
    u, s, right = result
    return _form(result, sample), s, (u[..., : s.shape[-1]] * s[..., None, :]) @ right[..., : s.shape[-1], :]


def _product_of_eigh(result, sample):
    values, vectors = result
    return values, (vectors * values[..., None, :]) @ vectors.mH


def _in_order(values):
    return torch.from_numpy(np.sort_complex(values.numpy().round(3)))


def _picked(result, sample, dim):
    """Among equal elements any may be named, so what counts is the element at each index."""
    values, indices = result
    x = sample.input
    if not x.ndim:
        return values, indices
    return values, x.gather(dim, indices if indices.ndim == x.ndim else indices.unsqueeze(dim))


def _argument(sample, position, name, default):
    return sample.args[position] if len(sample.args) > position else sample.kwargs.get(name, default)


def _sorted_pairs(result, sample):
    return result if sample.kwargs.get("stable") else _picked(result, sample, _argument(sample, 0, "dim", -1))


def _top_pairs(result, sample):
    dim = _argument(sample, 1, "dim", -1)
    pairs = _picked(result, sample, dim)
    return pairs if _argument(sample, 3, "sorted", True) else [part.sort(dim).values for part in pairs]


def _sorted_by(result, sample):
    return result if sample.kwargs.get("stable") else _sorted_pairs((result, result), sample)[1]


def _median_pairs(result, sample):
    return _picked(result, sample, _argument(sample, 0, "dim", -1)) if isinstance(result, tuple) else result


# For results that are not defined uniquely: what is defined about them.
_DEFINED_PART = {
    "svd": lambda result, sample: _product_of_svd((*result[:2], result[2].mH), sample),
    "linalg.svd": _product_of_svd,
    "linalg.eigh": _product_of_eigh,
    "linalg.eig": lambda result, sample: (
        _in_order(result[0]),
        (sample.input.to(result[1].dtype) @ result[1] - result[1] * result[0][..., None, :]).abs() < 1e-2,
    ),
    "linalg.eigvals": lambda result, sample: _in_order(result),
    "sort": _sorted_pairs,
    "argsort": _sorted_by,
    "topk": _top_pairs,
    "kthvalue": lambda result, sample: _picked(result, sample, _argument(sample, 1, "dim", -1)),
    "mode": _median_pairs,
    "median": _median_pairs,
    "nanmedian": _median_pairs,
}


def _defined_part(name, result, sample):
    if sample.kwargs.get("_random_samples") is not None:  # the draws are given
        return result
    is_attention = name == "nn.functional.multi_head_attention_forward"
    dropout = sample.args[9] if is_attention else sample.kwargs.get("dropout_p")
    if set_aside(name) in ("random", "uninitialised") or dropout:
        return _form(result, sample)
    return _DEFINED_PART[name](result, sample) if name in _DEFINED_PART else result


def assert_close(got, want, tolerance=1e-4):
    """Floats agree to `tolerance` of their own size, or a tenth of that of the largest among them."""
    if isinstance(want, (tuple, list)):
        assert isinstance(got, (tuple, list)) and len(got) == len(want), f"{got!r:.60} for {len(want)} results"
        for ours, theirs in zip(got, want):
            assert_close(ours, theirs, tolerance)
    elif isinstance(want, torch.Tensor):
        assert isinstance(got, torch.Tensor), f"{type(got).__name__} for a tensor"
        rtol = atol = 0
        if want.is_floating_point() or want.is_complex():
            rtol = max(tolerance, 4 * torch.finfo(want.dtype).eps)
            sizes = want.abs()[want.isfinite()]
            atol = rtol / 10 * min(max(float(sizes.max()) if sizes.numel() else 0, 1), 1e3)
        torch.testing.assert_close(got, want, rtol=rtol, atol=atol, equal_nan=True)
    elif want is None:
        assert got is None, f"{got!r} for None"
    else:
        np.testing.assert_allclose(got, want, tolerance)


# One sample


@dataclasses.dataclass(frozen=True)
class _Input:
    position: int


def _with_placeholders(value, tensors):
    if isinstance(value, torch.Tensor):
        tensors.append(value.detach())
        return _Input(len(tensors) - 1)
    if type(value) in (list, tuple):
        return type(value)(_with_placeholders(item, tensors) for item in value)
    return {key: _with_placeholders(item, tensors) for key, item in value.items()} if type(value) is dict else value


def _filled(value, tensors):
    if isinstance(value, _Input):
        return tensors[value.position]
    if type(value) in (list, tuple):
        return type(value)([_filled(item, tensors) for item in value])
    return {key: _filled(item, tensors) for key, item in value.items()} if type(value) is dict else value


def _copies(tensors):
    """Each with its strides and offset, which `as_strided` shows."""
    return [
        x.new_empty(0).set_(x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride())
        if x.layout == torch.strided and not (x.is_conj() or x.is_neg())
        else x.clone()
        for x in tensors
    ]


def _unseeded(function, *args, **kwargs):
    return function(*args, **kwargs)


common_methods_invocations.wrapper_set_seed = _unseeded  # a graph's draws cannot be seeded


def judge(model, tensors, compare):
    """The verdict on `model(*tensors)` and the reason for it. None if torch itself rejects the call."""
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        try:
            want = model(*_copies(tensors))
        except Exception:
            return None
        try:
            got = py2onnx.compile_model(model, _copies(tensors))(*_copies(tensors))
        except (py2onnx.CompileError, py2onnx.RunError) as error:
            cause = str(error).partition("\n")[0]
            # torch has run this call, so an error in its name is as much a fault as one of the compiler's own.
            is_fault = re.search(r"Error\b|a fault in py2onnx", str(error))
            return FAILURE if is_fault else REFUSED, cause
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            return FAILURE, f"{error!r} in {place.name}:{place.lineno}"
        try:
            compare(got, want)
        except (AssertionError, RuntimeError, TypeError, ValueError) as error:
            return WRONG, " ".join(str(error).split())
    return RIGHT, ""


def judge_sample(info, sample):
    tensors, function = [], info.op
    template = _with_placeholders(((sample.input, *sample.args), dict(sample.kwargs)), tensors)

    def call(*inputs):
        args, kwargs = _filled(template, inputs)
        return function(*args, **kwargs)

    def compare(got, want):
        assert_close(*(_defined_part(info.full_name, result, sample) for result in (got, want)))

    return judge(call, tensors, compare)


# The table


def judge_operator(name, count=None, seed=0, dtype=torch.float32):
    """`(verdict, reason, sample)` for `count` seeded samples of an operator, or for all."""
    info = next(info for info in op_db if info.full_name == name)
    with warnings.catch_warnings(action="ignore"):
        samples = list(enumerate(info.sample_inputs("cpu", dtype)))
    if count is not None and count < len(samples):
        samples = random.Random(f"{name} {seed}").sample(samples, count)
    judged = [(judge_sample(info, sample), f"#{index} {_summary(sample)}") for index, sample in samples]
    return [(*outcome, sample) for outcome, sample in judged if outcome]


def _summary(sample):
    def brief(value):
        if isinstance(value, torch.Tensor):
            return f"{str(value.dtype)[6:]}{list(value.shape)}"
        return f"[{', '.join(map(brief, value))}]" if type(value) in (list, tuple) else repr(value)

    keywords = [f"{key}={brief(value)}" for key, value in sample.kwargs.items()]
    return f"({', '.join([*map(brief, (sample.input, *sample.args)), *keywords])})"


def names(patterns=("*",), dtype=torch.float32):
    found = (info.full_name for info in op_db if dtype in info.supported_dtypes("cpu"))
    return [name for name in found if _matches(name, patterns)]


def worst(outcomes):
    return max((outcome[0] for outcome in outcomes), key=VERDICTS.index)


def _with_alarm(function, *args):
    signal.alarm(SECONDS_PER_OPERATOR)
    return function(*args)


def each_apart(function, calls):
    """`function`'s outcomes for each of `calls`, from another process, which is replaced if a runtime aborts it."""
    pending = collections.deque(calls)
    while pending:
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            try:
                while pending:
                    yield pool.submit(_with_alarm, function, *pending.popleft()).result()
            except concurrent.futures.process.BrokenProcessPool:
                yield [(FAILURE, "the process died or ran out of time", "")]


def apart(function, *args):
    [outcomes] = each_apart(function, [args])
    return outcomes


def report(name, outcomes, shown=1):
    """Print an operator's line, and those of its worst samples."""
    right = sum(outcome[0] == RIGHT for outcome in outcomes)
    print(f"{worst(outcomes):8}{name}  {right}/{len(outcomes)}", flush=True)
    others = sorted((each for each in outcomes if each[0] != RIGHT), key=lambda each: -VERDICTS.index(each[0]))
    for verdict, reason, sample in others[:shown]:
        print(f"    {verdict} {sample:.160}: {reason:.260}", flush=True)


def warm_up():
    """Load the libraries once, before the processes part."""
    torch.set_num_threads(1)
    judge(lambda x: x + 1, [torch.ones(1)], assert_close)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], help="operators, by name or as a shell pattern")
    parser.add_argument("--skip", nargs="*", default=[], help="patterns to leave out")
    parser.add_argument("--samples", type=int, help="a seeded few of each operator's samples, instead of all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dtype", type=lambda name: getattr(torch, name), default=torch.float32)
    parser.add_argument("--show", type=int, default=1, help="how many of an operator's bad samples to print")
    parser.add_argument("--quiet", action="store_true", help="print no line for an operator that is right")
    options = parser.parse_args()
    chosen = [name for name in names(options.patterns, options.dtype) if not _matches(name, options.skip)]
    if not chosen:
        parser.error("no operator matches")
    warm_up()
    verdicts = {}
    calls = [(name, options.samples, options.seed, options.dtype) for name in chosen]
    for name, outcomes in zip(chosen, each_apart(judge_operator, calls), strict=True):
        if outcomes:
            verdicts[name] = worst(outcomes)
            if verdicts[name] != RIGHT or not options.quiet:
                report(name, outcomes, options.show)
    counted = [verdict for name, verdict in verdicts.items() if not set_aside(name)]
    for title, group in (("all", list(verdicts.values())), ("public, dense, deterministic", counted)):
        tally = collections.Counter(group)
        share = tally[RIGHT] / max(len(group), 1)
        print(f"{title}: {', '.join(f'{tally[each]} {each}' for each in VERDICTS)}; {share:.1%} of {len(group)} right")
    return int(bool({FAILURE, WRONG} & set(verdicts.values())))


if __name__ == "__main__":
    sys.exit(main())
