"""A seeded sample of torch's own table; `make torch` runs all of it."""

import random

import pytest
from pytorch import op_db


@pytest.mark.parametrize("name", sorted(random.Random(0).sample(op_db.names(), 120)))
def test_right_or_refused(name):
    outcomes = op_db.judge_operator(name, count=1)
    assert [outcome for outcome in outcomes if outcome[0] in (op_db.WRONG, op_db.FAILURE)] == []


def test_a_different_result_is_wrong():
    verdict, _ = op_db.judge(lambda x: x + 1, [op_db.torch.ones(2)], lambda got, want: op_db.assert_close(got, -want))
    assert verdict == op_db.WRONG
