"""An ONNX Runtime session that Ctrl-C stops.

Python runs a signal's handler only once the main thread is back from the runtime, which for an endless loop is never.
But it writes the signal's number to a "wakeup" socket at once. A thread waits there, and tells the runtime to stop.
Handing each run to another thread instead would cost more than a short run does.
"""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import socket
import threading
from typing import Any

import onnxruntime


class InterruptibleSession(onnxruntime.InferenceSession):  # type: ignore[misc]
    def run(self, output_names: Any, input_feed: Any, run_options: Any = None) -> Any:
        if run_options is not None or threading.current_thread() is not threading.main_thread():
            return super().run(output_names, input_feed, run_options)
        watcher = _watcher(os.getpid())
        while True:
            options = watcher.options
            displaced = signal.set_wakeup_fd(watcher.wakeup, warn_on_full_buffer=False)
            try:
                watcher.displaced = displaced
                return super().run(output_names, input_feed, options)
            except Exception:  # ONNX Runtime's exceptions share no base class
                # After Ctrl-C we get here only if the program's own handler chose to go on. So the run starts again.
                if not options.terminate:
                    raise
            finally:
                signal.set_wakeup_fd(displaced)


class _Watcher:
    def __init__(self) -> None:
        self._reader, self._writer = socket.socketpair()
        self._writer.setblocking(False)
        self.wakeup = self._writer.fileno()
        self.displaced = -1  # the wakeup socket of an event loop, which must still hear of its signals
        self.options = onnxruntime.RunOptions()
        threading.Thread(target=self._watch, name="py2onnx-interrupts", daemon=True).start()

    def _watch(self) -> None:
        self._reader.setblocking(True)
        while numbers := self._reader.recv(64):
            if signal.SIGINT in numbers:
                stopped, self.options = self.options, onnxruntime.RunOptions()
                stopped.terminate = True
            if self.displaced not in (-1, self.wakeup):
                with contextlib.suppress(OSError):
                    os.write(self.displaced, numbers)


@functools.cache
def _watcher(process: int) -> _Watcher:
    """One for each process, as signals are: a forked child does not inherit the thread."""
    return _Watcher()
