"""`make coverage`: write docs/coverage.md from the registry, and from the tables for what is compiled from source."""

import builtins
import collections
import importlib
import inspect
import sys
import textwrap
from pathlib import Path

import numpy as np
import scipy
import torch

import py2onnx

py2onnx.compat.enable()

import chainer
import chainer.functions as F
import chainer.links as L
from ops import chainer_link_rows, chainer_rows
from zoo.families import VISION_LINKS

from py2onnx import libraries
from py2onnx.libraries.numpy.complex_numbers import TAKE_COMPLEX
from py2onnx.libraries.scipy.library import named

PAGE = Path(__file__).parents[2] / "docs" / "coverage.md"
STANDARD_MODULES = (
    "math cmath statistics operator functools itertools collections heapq bisect copy dataclasses".split()
)
TORCH_NAMESPACES = {
    **{namespace.__name__: namespace for namespace in (torch, torch.fft, torch.linalg, torch.special)},
    "torch.nn.functional": torch.nn.functional,
    "Tensor": torch.Tensor,
}
CONTAINERS = (list, tuple, dict, set, collections.deque, collections.OrderedDict, range, int, float, str)

INTRODUCTION = """\
# Coverage

What a program may call with values that are known only at run time. `make coverage` writes this page from the
compiler's own tables. Beyond these lists, a function with Python source is compiled from that source, and a pure one
is simply called where all its arguments are known. Anything else is an error at the line that calls it.
"""

CHAINER_NOTES = """\
### How Chainer's programs behave

| Subject | In the graph |
|---|---|
| Type checks | Where Chainer raises `InvalidType` for some sizes, the run fails for those sizes |
| Sizes | Batches, lengths and image sizes stay free, also where a pooling window follows them |
| Constants | An `axis`, or a convolution's stride, padding or groups, is pinned if it depends on the inputs |
| Noise | With `train=True`, dropout draws from the runtime's generator, so it agrees in distribution only |
| Batch statistics | With `train=True`, they update the running averages for the rest of the call |
| `chainer.config` | `using_config` and `no_backprop_mode` work. `report` does nothing |
| Devices | `xp` is NumPy, and the CPU is the only device |
| Hooks | Link hooks, such as `SpectralNormalization`, are compiled with the link. Function hooks are refused |
| `FunctionNode`, `Function` | Your own are compiled from `check_type_forward` and the NumPy `forward` |
| `x.array = new` | Works, but not in a gradient graph, nor together with writes in place to the same Variable |
| `chainer.distributions` | Compiled from source. Only `Normal` can be sampled |
| n-step RNNs | One `LSTM`, `GRU` or `RNN` node for each layer |

`make zoo` compiles one model from each family in `chainercv2`, and Chainer's own vision links, with random weights. It
compiles for a batch of one, and compares with Chainer on a batch of two, within 1e-3 of the largest output. All 126
families and the 6 links agree, with no size pinned. Eleven families are built with an option that lets them run, or run
sooner, in Chainer; `tests/zoo/families.py` gives each reason.

`make large` compiles and saves a model of 2.25 GiB, and checks that the weights are held at most three times over.
Its peak resident memory is 2.0 times the weights.
"""

SCIPY_PACKAGES = (
    "special linalg signal signal.windows ndimage spatial spatial.distance stats fft integrate optimize".split()
)
SCIPY_NOTES = """\
Any other pure function of SciPy's is called if its arguments are known, such as `signal.butter(4, 0.2)`, and otherwise
refused by name. A run-time number that designs a filter or a window is pinned, and so is a Gaussian's `sigma`.

- `stats.norm` has `pdf`, `cdf`, `sf`, their logarithms, `ppf` and `isf`; `multivariate_normal` has `pdf` and `logpdf`.
- Convolutions, `fftconvolve` too, are direct sums: their time grows with the product of both sizes.
- `stft`, `spectrogram` and `welch` fail the run on a signal shorter than `nperseg`, and `resample_poly` on NaN.
- `ndimage` takes a dtype as `output`, but no array.
"""
DECOMPOSITION_NOTES = """\
The signs of the vectors of `eigh` and `svd` are arbitrary, and may not be LAPACK's; nor need the basis be, where values
coincide. That holds for SciPy and PyTorch too. Projections and reconstructions agree. To get the same vectors, choose
their signs in the program: `v * np.sign(v[:1])`. The command line's verification says when only signs differ.
"""


def minor(version):
    return ".".join(version.split(".")[:2])


def public(namespace):
    members = {name: inspect.getattr_static(namespace, name) for name in dir(namespace) if not name.startswith("_")}
    return {name: getattr(m, "__func__", m) for name, m in sorted(members.items()) if not inspect.ismodule(m)}


def entry(target):
    return libraries.registry().find(target)


def reason(target):
    """Why `target`, or a link's `forward`, is refused; None if it is not."""
    found = entry(target) or entry(getattr(target, "forward", None))
    return found and found.refusal


def tested_names():
    return {name for row in (*chainer_rows.ROWS, *chainer_link_rows.ROWS) for name in row.names} | set(VISION_LINKS)


def listed(names):
    return textwrap.fill(", ".join(f"`{name}`" for name in names), 120) + "\n"


def table(heading, groups):
    rows = (f"| {group} | {', '.join(f'`{name}`' for name in names)} |\n" for group, names in sorted(groups.items()))
    return f"| {heading} | Names |\n|---|---|\n{''.join(rows)}"


def refusals(*namespaces):
    groups = collections.defaultdict(list)
    for prefix, namespace in namespaces:
        for name, target in public(namespace).items():
            if because := reason(target):
                groups[because[0].upper() + because[1:]].append(prefix + name)
    return table("Refused, because", groups)


def implemented(namespace):
    return [name for name, target in public(namespace).items() if entry(target) and not entry(target).refusal]


def chainer_section(title, package):
    everything, tested = public(package), tested_names()
    groups = collections.defaultdict(list)
    for name, target in everything.items():
        if name in tested and not reason(target):
            groups[target.__module__.split(".")[2]].append(name)
    return f"### {title}: {sum(map(len, groups.values()))} of {len(everything)}\n\n{table('Family', groups)}"


def scipy_names(package):
    module = importlib.import_module(f"scipy.{package}")
    names = sorted(set(module.__all__))
    return [name for name in names if entry(getattr(module, name)) or entry(*named(f"{package}.{name}"))]


def torch_names(namespace):
    """Without the classes that a submodule only imports."""
    return [name for name in implemented(namespace) if namespace is torch or name not in ("Tensor", "DType")]


def page():
    modules = {name: implemented(importlib.import_module(name)) for name in STANDARD_MODULES}
    ufuncs = [name for name in implemented(np) if isinstance(getattr(np, name), np.ufunc)]
    sections = [
        INTRODUCTION,
        f"The names are those of Chainer 7.8.1, NumPy {minor(np.__version__)} and Python {minor(sys.version)}.\n",
        "## Chainer\n\nEach function and link here is tested against Chainer, on other sizes than the example's.\n",
        chainer_section("`chainer.functions`", F),
        chainer_section("`chainer.links`", L),
        "`Chain`, `ChainList` and `Sequential` work, and so do a `Variable`'s operators, indexing and iteration.\n",
        "### Refused\n",
        refusals(("F.", F), ("L.", L), ("chainer.", chainer), ("Variable.", chainer.Variable)),
        "`L.BlackOut` draws from such a sampler too, unless its `sample_data` is set.\n",
        CHAINER_NOTES,
        "## NumPy\n\n### Ufuncs\n",
        listed(ufuncs),
        "### Functions\n",
        listed(name for name in implemented(np) if name not in ufuncs),
        "### `numpy.linalg`\n",
        listed(implemented(np.linalg)),
        DECOMPOSITION_NOTES,
        "### `numpy.fft`\n",
        listed(implemented(np.fft)),
        "### On complex numbers\n\nThe operators and ufuncs take them, but for those that order their operands. "
        "So do `numpy.fft` and these:\n",
        listed(TAKE_COMPLEX),
        "### Methods and attributes\n",
        table("Type", {f"`{kind.__name__}`": implemented(kind) for kind in (np.ndarray, np.ufunc)}),
        "### Refused\n",
        refusals(("", np), ("linalg.", np.linalg), ("ndarray.", np.ndarray)),
        f"## SciPy\n\nThe names are those of SciPy {minor(scipy.__version__)}.\n",
        table("Package", {f"`{package}`": scipy_names(package) for package in SCIPY_PACKAGES}),
        SCIPY_NOTES,
        "## PyTorch\n\nThese are defined natively. The rest of `torch` and `torch.nn` is Python, and is compiled from "
        "its source. `make torch` holds the operators against torch's own samples.\n",
        table("Namespace", {f"`{name}`": torch_names(namespace) for name, namespace in TORCH_NAMESPACES.items()}),
        "### Refused\n",
        refusals(*((f"{name}.", namespace) for name, namespace in TORCH_NAMESPACES.items())),
        "## Python\n\n[Language](language.md) has the statements and expressions.\n\n### Built-in functions\n",
        listed(name for name in implemented(builtins) if name.islower()),
        "### Methods\n",
        table("Type", {f"`{kind.__name__}`": names for kind in CONTAINERS if (names := implemented(kind))}),
        "### The standard library\n",
        table("Module", {f"`{module}`": names for module, names in modules.items() if names}),
    ]
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
