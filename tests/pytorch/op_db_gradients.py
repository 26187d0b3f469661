"""The gradients of `op_db`'s samples against autograd: `make torch-gradients ARGS="'linalg.*' --samples 5"`.

Each sample runs as it is, and again with its floats rounded to integers, which makes ties and meets kinks. The loss is
a weighted sum of the float results. Where autograd's gradient is not finite, any is accepted.
"""

import argparse
import collections
import random
import sys
import warnings

import torch
from pytorch import op_db
from pytorch.op_db import FAILURE, REFUSED, RIGHT, WRONG

import py2onnx

# Which of several equal elements is named is not defined, or neither are the signs of the results.
_NO_TIES = (
    "sort msort topk kthvalue mode median nanmedian quantile nanquantile linalg.* *svd* *cholesky* *lu*solve pinverse"
)
_LEFT_OUT = "svd linalg.svd linalg.eig* as_strided*"


def _loss(result):
    total = torch.zeros(())
    for part in result if isinstance(result, (tuple, list)) else [result]:
        if isinstance(part, torch.Tensor) and part.is_floating_point():
            total = total + (part.reshape(-1) * (torch.arange(part.numel()) % 5 + 1)).sum()
    return total


def _autograd(model, tensors):
    own = [x.clone().requires_grad_(x.is_floating_point()) for x in tensors]
    loss = model(own)
    loss.backward()
    return loss, [torch.zeros_like(x) if x.grad is None else x.grad.to_dense() for x in own]


def judge_sample(info, sample, with_ties):
    tensors, function = [], info.op
    template = op_db._with_placeholders(((sample.input, *sample.args), dict(sample.kwargs)), tensors)
    tensors = tuple(x.contiguous() for x in tensors)
    variants = [tensors, *[tuple((x / 4).round() if x.is_floating_point() else x for x in tensors)] * with_ties]

    def model(inputs):
        args, kwargs = op_db._filled(template, inputs)
        return _loss(function(*args, **kwargs))

    program = None
    for inputs in variants:
        try:
            loss, wanted = _autograd(model, inputs)
        except Exception:
            return (RIGHT, "") if program else None
        try:
            program = program or py2onnx.compile_gradient(model, [inputs], ["inputs"])
            gradients = program(tuple(x.clone() for x in inputs))[1]["inputs"]
        except (py2onnx.CompileError, py2onnx.RunError) as error:
            return FAILURE if "a fault in py2onnx" in str(error) else REFUSED, str(error).partition("\n")[0]
        for position, (got, want) in enumerate(zip(gradients, wanted)):
            try:
                if got is not None and loss.isfinite():
                    op_db.assert_close(got.where(want.isfinite(), want), want, 2e-3)
            except AssertionError as error:
                return (
                    WRONG,
                    f"input {position}{'' if inputs is tensors else ', rounded'}: {' '.join(str(error).split())}",
                )
    return RIGHT, ""


def judge_operator(name, count=None, seed=0):
    info = next(info for info in op_db.op_db if info.full_name == name)
    with warnings.catch_warnings(action="ignore"):
        samples = list(info.sample_inputs("cpu", torch.float32))
        samples = [sample for sample in samples if not sample.kwargs.get("dropout_p")]
        chosen = random.Random(f"{name} {seed}").sample(samples, min(count or len(samples), len(samples)))
        with_ties = not op_db._matches(name, _NO_TIES.split())
        judged = [(judge_sample(info, sample, with_ties), op_db._summary(sample)) for sample in chosen]
    return [(*outcome, sample) for outcome, sample in judged if outcome]


def names(patterns=("*",)):
    differentiable = {info.full_name for info in op_db.op_db if info.supports_autograd}
    found = (name for name in op_db.names(patterns) if name in differentiable and not op_db.set_aside(name))
    return [name for name in found if not op_db._matches(name, _LEFT_OUT.split())]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], help="operators, by name or as a shell pattern")
    parser.add_argument("--samples", type=int, help="a seeded few of each operator's samples, instead of all")
    parser.add_argument("--seed", type=int, default=0)
    options, tally = parser.parse_args(), collections.Counter()
    op_db.warm_up()
    for name in names(options.patterns):
        if outcomes := op_db.apart(judge_operator, name, options.samples, options.seed):
            tally[op_db.worst(outcomes)] += 1
            if op_db.worst(outcomes) != RIGHT:
                op_db.report(name, outcomes)
    print(", ".join(f"{tally[verdict]} {verdict}" for verdict in op_db.VERDICTS))
    return int(bool(tally[FAILURE] or tally[WRONG]))


if __name__ == "__main__":
    sys.exit(main())
