"""A seeded sample of torch's table of modules; `make torch` runs all of it."""

import random

import pytest
from pytorch import module_db, op_db


@pytest.mark.parametrize("name", sorted(random.Random(0).sample(sorted(module_db.MODULES), 20)))
def test_right_or_refused(name):
    outcomes = module_db.judge_module(name, count=1)
    assert [outcome for outcome in outcomes if outcome[0] in (op_db.WRONG, op_db.FAILURE)] == []
