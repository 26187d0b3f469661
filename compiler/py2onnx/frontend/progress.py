"""A line on the terminal that says what a long compilation is doing. Anywhere else, and for a short one, nothing."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from py2onnx.errors import Location

_QUIET_SECONDS = 2.0
_SECONDS_BETWEEN_UPDATES = 0.2


class Progress:
    """The compiler says where it is, and another thread shows that, so the compiler never waits for a terminal."""

    def __init__(self) -> None:
        self.stage = "reading"
        self.locate: Callable[[], Location | None] = lambda: None

    def now(self, stage: str) -> None:
        self.stage, self.locate = stage, lambda: None

    def describe(self) -> str:
        with suppress(IndexError):  # the compiler has just left a function
            if place := self.locate():
                return f"{self.stage} {place.function} ({place})"
        return self.stage


@contextmanager
def showing(name: str) -> Iterator[Progress]:
    progress, done = Progress(), threading.Event()
    if not (sys.stderr and sys.stderr.isatty()):
        yield progress
        return
    display = threading.Thread(target=_display, args=(name, progress, done), daemon=True)
    display.start()
    try:
        yield progress
    finally:
        done.set()
        display.join()


def _display(name: str, progress: Progress, done: threading.Event) -> None:
    started = time.monotonic()
    if done.wait(_QUIET_SECONDS):
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    options = {"auto_refresh": False, "transient": True, "redirect_stdout": False, "redirect_stderr": False}
    with Live(console=Console(stderr=True), **options) as line:  # type: ignore[arg-type]
        while True:
            text = f"compiling {name}, {time.monotonic() - started:.0f} s: {progress.describe()}"
            line.update(Text(text, no_wrap=True, overflow="ellipsis"), refresh=True)
            if done.wait(_SECONDS_BETWEEN_UPDATES):
                return
