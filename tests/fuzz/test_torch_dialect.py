from fuzz.run import is_fault
from fuzz.torch_dialect import batch


def test_random_torch_programs_agree_with_python():
    verdicts = batch(seed=0, count=40)
    faults = [f"{source}\n{verdict}" for source, verdict in verdicts.items() if is_fault(verdict)]
    assert not faults, min(faults, key=len)
    assert list(verdicts.values()).count("agrees") > len(verdicts) * 0.7
