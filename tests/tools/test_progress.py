"""A long compilation says what it is doing, on a terminal only."""

import io
import sys
import threading

import numpy as np
import pytest

import py2onnx
from py2onnx import passes
from py2onnx.frontend import progress


class Screen(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.is_terminal, self.has_shown = is_terminal, threading.Event()

    def isatty(self):
        return self.is_terminal

    def write(self, text):
        if "simplifying" in text:
            self.has_shown.set()
        return super().write(text)


def double(x):
    return 2 * x


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress(monkeypatch, is_terminal):
    screen, optimize = Screen(is_terminal), passes.optimize

    def slowly(graph):
        screen.has_shown.wait(60 if is_terminal else 0.3)
        return optimize(graph)

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(passes, "optimize", slowly)
    assert py2onnx.compile_model(double, [np.ones(2)])(np.ones(3)).tolist() == [2, 2, 2]
    assert "compiling double" in screen.getvalue() if is_terminal else screen.getvalue() == ""
