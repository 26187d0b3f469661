"""The grammar of the command line. It imports nothing heavy, so that `--help` answers at once."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable
from typing import Any, NoReturn

from py2onnx import __version__
from py2onnx.errors import suggestion
from py2onnx_tools.errors import WRONG_USAGE

RUNTIMES = ("onnxruntime", "openvino", "reference")

_OVERVIEW = """\
examples:
  py2onnx compile 'model.py:MyLSTM(64)' --input 'xs=list[float32[T,64]]' -o lstm.onnx
  py2onnx testcase model.py:net --example sample --sets 3 -o cases/net
  py2onnx run cases/net
  py2onnx dump lstm.onnx -o lstm.svg
  py2onnx diff old.onnx new.onnx

exit status: 0 for success; 1 for a refused program, a mismatch or a difference;
2 for wrong usage or an unreadable file"""

_SPECS = """\
specs:
  float32[batch,3,224,224]  an array; a name is a free dimension, a number a fixed one
  float32[batch,H=64]       a free dimension, with its size in the example
  list[float32[T,64]]       a list of arrays, of any length
  5, 0.1, None, "'relu'"    a Python literal
  @sample.npy               the array in that file; @data.npz:key for one of several
"""

_EXAMPLES = {
    "compile": """\
  py2onnx compile 'model.py:MyLSTM(64)' --input 'xs=list[float32[T,64]]' -o lstm.onnx
  py2onnx compile nets.mlp:MLP --input 'x=float32[batch,784]' --weights snapshot_iter_600 -o mlp.onnx
  py2onnx compile net.py:Net --input 'x=float32[batch,3,H=32,W=32]' --weights checkpoint.pt -o net.onnx
  py2onnx compile viterbi.py:decode --example sample -o viterbi.onnx
  py2onnx compile viterbi.py:decode --example sample --target openvino -o viterbi.onnx""",
    "testcase": """\
  py2onnx testcase 'model.py:MyLSTM(8)' --input 'xs=list[float32[T,8]]' --sets 3 -o cases/lstm
  py2onnx testcase model.py:net --example sample --backprop -o cases/net_backprop""",
    "run": "  py2onnx run cases/lstm\n  py2onnx run cases --rtol 1e-5\n  py2onnx run cases --backend openvino",
    "dump": """\
  py2onnx dump lstm.onnx
  py2onnx dump resnet.onnx --depth 2 -o resnet.png
  py2onnx dump bert.onnx --only encoder.layer.0 -o layer.svg
  py2onnx dump --full cases/lstm""",
    "diff": "  py2onnx diff old.onnx new.onnx\n  py2onnx diff cases/before cases/after",
    "profile": "  py2onnx profile cases/lstm\n  py2onnx profile decode.onnx --input x=@sample.npy --input steps=50",
    "install-chainer": "  py2onnx install-chainer",
}


class _Parser(argparse.ArgumentParser):
    """Answers a mistake with one line and the nearest match, in place of the whole usage."""

    words: list[str]

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        self.words = list(args or ())
        options, unknown = super().parse_known_args(args, namespace)
        if unknown:
            self.error(f"unrecognized arguments: {' '.join(unknown)}")
        return options, unknown

    def error(self, message: str) -> NoReturn:
        known = self._option_string_actions
        flags = [word.partition("=")[0] for word in self.words if word.startswith("--")]
        if choice := re.search(r"invalid choice: '(.*?)' \(choose from (.*)\)", message):
            message += suggestion(choice[1], re.findall(r"[\w-]+", choice[2]))
        elif mistyped := [flag for flag in flags if flag not in known]:
            message = f"unknown option {mistyped[0]}{suggestion(mistyped[0], known)}"
        self.exit(WRONG_USAGE, f"error: {message}\n  see `{self.prog} --help`\n")


def _bounded(kind: Callable[[str], Any], least: int, most: float = float("inf")) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            if least <= kind(text) <= most:
                return kind(text)
        except ValueError:
            pass
        limits = f"of at least {least}" if most == float("inf") else f"from {least} to {most}"
        raise argparse.ArgumentTypeError(f"{text!r} is not {'an integer' if kind is int else 'a number'} {limits}")

    return parse


def build_parser() -> argparse.ArgumentParser:
    style: dict[str, Any] = {"formatter_class": argparse.RawDescriptionHelpFormatter, "allow_abbrev": False}
    description = "Compile Python functions, PyTorch modules and Chainer models to standard ONNX."
    parser = _Parser(prog="py2onnx", description=description, epilog=_OVERVIEW, **style)
    parser.add_argument("--version", action="version", version=f"py2onnx {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str, extra: str = "") -> argparse.ArgumentParser:
        epilog = f"{extra}\nexamples:\n{_EXAMPLES[name]}".lstrip()
        description = f"{summary[0].upper()}{summary[1:]}."
        return commands.add_parser(name, help=summary, description=description, epilog=epilog, **style)

    compile_ = command("compile", "compile a function or a model, check it against the Python, and save it", _SPECS)
    compile_.add_argument("-o", "--output", required=True, metavar="MODEL.onnx", help="the file to write")
    _add_model_options(compile_, "--gradient")
    compile_.add_argument(
        "--stateful",
        action=argparse.BooleanOptionalAction,
        help="for a model with state: carry it as inputs and outputs, or start every call afresh",
    )

    testcase = command("testcase", "write a model with inputs and Python's outputs, in ONNX's test layout", _SPECS)
    testcase.add_argument("-o", "--output", required=True, metavar="DIR", help="the folder to write")
    sets = "that many data sets, of growing sizes (default: one for each example and each value tried)"
    testcase.add_argument("--sets", type=_bounded(int, 1), metavar="N", help=sets)
    _add_model_options(testcase, "--backprop", "--gradient")
    testcase.set_defaults(stateful=False)  # a data set is one call

    run = command("run", "run test cases on ONNX Runtime or another backend, and compare with their expected outputs")
    run.add_argument("folders", nargs="+", metavar="DIR", help="a test case, or a folder of them")
    _add_comparison_options(run)

    dump = command("dump", "show a model, a .pb file or a test case, as text or as a picture")
    dump.add_argument("path", metavar="PATH")
    forms = ["text", "dot", "svg", "png", "pdf"]
    dump.add_argument("--format", choices=forms, help="default: from the ending of -o, or else text")
    depth = "in a picture, how many levels of layers and functions are opened (default: what fits a screen)"
    dump.add_argument("--depth", type=_bounded(int, 0), metavar="N", help=depth)
    dump.add_argument("--only", metavar="PART", help="a layer's path, a function's name, a loop's FILE:LINE, or `loop`")
    full = "print every element of weights and data; draw weights, arithmetic on sizes and checks"
    dump.add_argument("--full", action="store_true", help=full)
    dump.add_argument("-o", "--output", metavar="FILE", help="default: standard output")

    diff = command("diff", "compare two models or test cases; names, source lines and node order do not count")
    diff.add_argument("first", metavar="A")
    diff.add_argument("second", metavar="B")

    profile = command("profile", "run a model under ONNX Runtime's profiler, and list source lines by time", _SPECS)
    profile.add_argument("path", metavar="MODEL_OR_CASE", help="of a test case, the last data set runs")
    given = "one argument, in place of a test case's data; see below"
    profile.add_argument("--input", action="append", default=[], dest="inputs", metavar="NAME=SPEC", help=given)
    profile.add_argument("--top", type=_bounded(int, 1), default=20, metavar="N", help="how many lines (default: 20)")

    command("install-chainer", "install Chainer 7.8.1, which pip alone can no longer build")
    return parser


def _add_model_options(parser: argparse.ArgumentParser, *gradient_flags: str) -> None:
    add = parser.add_argument
    add(
        "target",
        metavar="TARGET",
        help="file.py:NAME or package.module:NAME; NAME may be any expression, as MyLSTM(64)",
    )
    add("--input", action="append", default=[], dest="inputs", metavar="NAME=SPEC", help="one argument; see below")
    example = "a tuple or dict of arguments in the same module, or a function that returns one; repeat it for more"
    add("--example", action="append", default=[], dest="examples", metavar="NAME", help=example)
    values = "values to try for a number or a dimension (n=0,1,8 or n=2..6), or the range of an array's elements"
    add("--values", action="append", default=[], metavar="NAME=VALUES", help=values)
    add(
        "--weights",
        metavar="FILE",
        help="a state_dict, a checkpoint or safetensors; for Chainer, an NPZ or HDF5 snapshot",
    )
    add("--weights-prefix", metavar="PATH", help="where the model is in that file, if it fits in several places")
    names = "the name of the result's next output; repeat it for each"
    add("--output-name", action="append", dest="output_names", metavar="NAME", help=names)
    add("--static-shapes", action="store_true", help="fix every dimension at the example's size")
    add(*gradient_flags, action="store_true", dest="gradient", help="add an output for each parameter's gradient")
    add(
        "--opset",
        type=_bounded(int, 13, 23),
        default=21,
        metavar="N",
        help="ONNX's operator set, 13 to 23 (default 21)",
    )
    runtimes = "the runtime to write the graph for, and to verify it on (default: that of --backend)"
    add("--target", type=str.lower, choices=RUNTIMES, dest="runtime", help=runtimes)
    add("--no-optimize", action="store_false", dest="optimize", help="keep the graph close to the source")
    add("--no-verify", action="store_false", dest="verify", help="do not compare the graph with the Python")
    _add_comparison_options(parser)
    seed = _bounded(int, 0, 2**32 - 1)
    add("--seed", type=seed, default=0, metavar="N", help="for generated inputs and fresh weights (default: 0)")


def _add_comparison_options(parser: argparse.ArgumentParser) -> None:
    backends = "onnxruntime (the default), openvino, reference, or a module with ONNX's backend interface"
    parser.add_argument("--backend", metavar="NAME", help=backends)
    number = _bounded(float, 0)
    parser.add_argument("--rtol", type=number, metavar="X", help="relative tolerance (default: 1e-3)")
    parser.add_argument("--atol", type=number, metavar="X", help="absolute tolerance (default: 1e-4, more if large)")
