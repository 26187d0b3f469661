import itertools
import time

import pytest
from fuzz.run import batch, is_fault

from py2onnx.parser.flow import loops


@pytest.mark.parametrize("gradient, seconds", [(False, 60), (True, 15)])
def test_random_programs_agree_with_python(gradient, seconds):
    deadline, verdicts = time.monotonic() + seconds, {}
    for seed in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count()):
        verdicts |= batch(seed, gradient, deadline)
    faults = [f"{source}\n{verdict}" for source, verdict in verdicts.items() if is_fault(verdict)]
    assert not faults, min(faults, key=len)
    assert list(verdicts.values()).count("agrees") > len(verdicts) * 0.8


def test_it_finds_the_miscompile_when_the_fixpoint_is_off(monkeypatch):
    """With each loop's body compiled from the values on entry, a counter stays a constant inside it."""
    run_pass = loops._Fixpoint._pass
    monkeypatch.setattr(loops._Fixpoint, "_pass", lambda self, state, *rest: run_pass(self, {}, *rest))

    def miscompiles():
        for seed in range(60):
            verdicts = batch(seed, deadline=time.monotonic() + 3).values()
            yield from (verdict for verdict in verdicts if "assert_same" in verdict)

    assert next(miscompiles(), None)
