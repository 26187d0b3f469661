"""Random PyTorch programs whose views are written to, in loops and branches. All numbers stay small and whole."""

import copy
import random
import time
import traceback
import warnings

import torch
from fuzz.check import load
from oracle import assert_same

import py2onnx

# `{m}` is a matrix and `{v}` a vector. Each has any size, so a statement takes its operand from its own target.
_MATRICES = (
    "{m}.t()|{m}[1:]|{m}[:, 1:]|{m}[::2]|{m}.narrow(1, 0, 1)|{m}.detach()|{m}.data|{m}.clone()|{m}.contiguous()|"
    "{m} * 2|"
    "{m}.t().contiguous()|{m}.reshape(-1, 1)|{m}.view(1, -1)|{m}.flip(0)|{m}.chunk(2, 1)[0]|{m}.float()|{m}.roll(1, 1)|"
    "{v}[None]|{v}.unsqueeze(1)|{v}.unfold(0, 1, 1)|{v}.expand(1, -1)|{v}.repeat(2, 1)|{m}.movedim(0, 1)|{m}.tril()"
).split("|")
_VECTORS = (
    "{m}[0]|{m}[:, -1]|{m}.diagonal()|{m}.flatten()|{m}.reshape(-1)|{m}.view(-1)|{m}.sum(0)|{m}.select(1, 0)|{v}[1:]|"
    "{v}[::2]|{v}.cumsum(0)|{m}.unbind(1)[0]|{v}.split(2)[-1]|{m}[{m} > 0]|{v}.sort().values|{m}.ravel()"
).split("|")
_WRITES = (
    "{t}.add_(1)|{t} -= 2|{t}.neg_()|{t}.zero_()|{t}.clamp_(-2, 3)|{t}[0] = n|{t}[-1] += 1|{t}[{t} < 0] = 1|"
    "{t}.masked_fill_({t} > 1, -1)|{t}.copy_({t}.flip(0))|torch.abs({t}, out={t})|{t}[1:] = {t}[:-1].clone()|"
    "{t}[:-1] = {t}[1:]|{t}.data.sub_(1)|{t}.numpy()[...] += 1|{t}.index_fill_(0, torch.tensor([0]), 4)|"
    "{t}[0] += {t}[-1]"
).split("|")
_SIZES = [(3, 4, 2, True), (4, 2, 3, False), (1, 3, 1, True), (2, 1, 0, False), (2, 2, 2, False), (0, 3, 1, True)]


def program(seed):
    draw = random.Random(seed)
    names = {"m": ["x", "y"], "v": ["v"]}

    def fill(template):
        return template.format(t=draw.choice(names["m"] + names["v"]), **{k: draw.choice(v) for k, v in names.items()})

    def statement():
        if draw.random() < 0.5:
            kind = draw.choice("mv")
            value = fill(draw.choice(_MATRICES if kind == "m" else _VECTORS))
            names[kind].append(f"{kind}{len(names[kind])}")
            return [f"{names[kind][-1]} = {value}"]
        head = draw.choice(["", "", "", "if flag:", "for i in range(n):", fill("if {t}.sum() > 0:")])
        writes = [fill(draw.choice(_WRITES)) for _ in range(draw.randint(1, 2))]
        return [head, *(f"    {write}" for write in writes)] if head else writes

    body = ["y = x + 1", "v = torch.arange(4.0) - n"]
    body += [line for _ in range(draw.randint(3, 7)) for line in statement()]
    body.append(f"return {', '.join(f'{name} + 0' for name in draw.sample(names['m'] + names['v'], 3))}")
    return "import torch\ndef f(x, n, flag):\n" + "".join(f"    {line}\n" for line in body)


def check(source):
    """As `check.check`. A write that overlaps its operand is not defined in torch, so there the run may fail."""
    function, numbers = load(source)["f"], torch.Generator().manual_seed(len(source))
    cases = [(torch.randint(-3, 4, size[:2], generator=numbers).float(), *size[2:]) for size in _SIZES]
    wanted = []
    for args in copy.deepcopy(cases):
        try:
            wanted.append((function(*args), args[0]))
        except (IndexError, RuntimeError):
            wanted.append(None)
    try:
        with warnings.catch_warnings(action="ignore"):
            compiled = py2onnx.compile_model(function, copy.deepcopy(cases[0]), optimize=bool(len(source) % 2))
    except py2onnx.CompileError as error:
        if error.__cause__ is not None:
            raise  # an internal fault
        return "raises" if not any(wanted) else "refused"
    for args, want in zip(cases, wanted):
        where = f"size {tuple(args[0].shape)}"
        try:
            got = compiled(*args)
        except py2onnx.RunError as error:
            assert want is None or "single memory location" in str(error), f"{where}: only the graph fails: {error}"
        else:
            if want is not None:  # where a layout is not certain, a graph may get past torch's error about it
                assert_same((got, args[0]), want, where, 0, 0)
    return "agrees"


def batch(seed, count=100, deadline=float("inf")):
    """The verdict on each program of one seeded run. A fault's verdict is its traceback."""
    verdicts = {}
    for source in (program(f"{seed} {index}") for index in range(count)):
        if time.monotonic() < deadline:
            try:
                verdicts[source] = check(source)
            except Exception:
                verdicts[source] = traceback.format_exc()
    return verdicts
