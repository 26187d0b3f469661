"""A few small families of the zoo; `make zoo` runs them all."""

import pytest
from zoo.families import TOLERANCE, check, families


@pytest.mark.parametrize("family", ["resnet_cifar", "seresnet_cifar", "shakeshakeresnet_cifar", "shufflenetv2"])
def test_family_agrees_at_another_batch_size(family):
    outcome = check(family, families()[family])
    assert outcome.error <= TOLERANCE
    assert not outcome.warnings
