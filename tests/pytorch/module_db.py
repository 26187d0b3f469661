"""Run the samples of torch's table of modules, `module_db`, in eval mode. The verdicts are those of `op_db`."""

import argparse
import collections
import random
import sys
import warnings

import torch
from pytorch import op_db
from torch.testing._internal.common_modules import module_db

MODULES = {info.name: info for info in module_db}


def judge_sample(info, sample):
    made, given, tensors = sample.constructor_input, sample.forward_input, []
    module = info.module_cls(*made.args, **made.kwargs).eval()
    template = op_db._with_placeholders((given.args, given.kwargs), tensors)

    def call(*inputs):
        args, kwargs = op_db._filled(template, inputs)
        return module(*args, **kwargs)

    return op_db.judge(call, tensors, op_db.assert_close)


def judge_module(name, count=None):
    """`(verdict, reason, sample)` for `count` seeded samples of a module, or for all."""
    info = MODULES[name]
    torch.manual_seed(0)
    with warnings.catch_warnings(action="ignore"):
        found = info.module_inputs_func(info, device="cpu", dtype=torch.float32, requires_grad=False, training=False)
        samples = [(index, sample) for index, sample in enumerate(found) if sample.forward_input is not None]
        if count is not None and count < len(samples):
            samples = random.Random(name).sample(samples, count)
        judged = [(judge_sample(info, sample), f"#{index} {sample.desc}") for index, sample in samples]
    return [(*outcome, sample) for outcome, sample in judged if outcome]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, help="a seeded few of each module's samples, instead of all")
    count, tally = parser.parse_args().samples, collections.Counter()
    op_db.warm_up()
    for name in MODULES:
        if outcomes := op_db.apart(judge_module, name, count):
            tally[op_db.worst(outcomes)] += 1
            op_db.report(name, outcomes)
    print("modules:", ", ".join(f"{tally[verdict]} {verdict}" for verdict in op_db.VERDICTS))
    return int(bool(tally[op_db.FAILURE] + tally[op_db.WRONG]))


if __name__ == "__main__":
    sys.exit(main())
