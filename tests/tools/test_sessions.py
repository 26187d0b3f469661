import _thread
import signal
import threading

import pytest

import py2onnx


def spin(n):
    x = 0.5
    for _ in range(n):
        x = 3.9 * x * (1 - x)
    return x


@pytest.fixture
def program():
    program = py2onnx.compile_model(spin, [3])
    program(3)
    return program


def interrupt_soon(handler):
    previous = signal.signal(signal.SIGINT, handler)
    threading.Timer(0.05, _thread.interrupt_main).start()
    return previous


def test_ctrl_c_stops_a_run_and_the_program_still_works(program):
    previous = interrupt_soon(signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            program(10**9)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert program(5) == pytest.approx(spin(5))
    assert signal.set_wakeup_fd(-1) == -1


def test_a_handler_that_goes_on_still_gets_the_result(program):
    heard = threading.Event()
    previous = interrupt_soon(lambda *_: heard.set())
    try:
        assert 0 < program(100_000) < 1
        assert heard.wait(10)
    finally:
        signal.signal(signal.SIGINT, previous)


def test_a_misspelt_or_absent_provider_is_an_error(program):
    with pytest.raises(ValueError, match="did you mean 'CPUExecutionProvider'"):
        program.open_session(providers=["cpu"])
    with pytest.raises(ValueError, match="no provider 'QNNExecutionProvider'"):
        program.open_session(providers=[("QNNExecutionProvider", {}), "CPUExecutionProvider"])
    assert program.open_session(providers="CPUExecutionProvider").get_providers() == ["CPUExecutionProvider"]
