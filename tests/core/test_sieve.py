import numpy as np
import pytest

from dpa_core.sieve import Sieve


@pytest.mark.parametrize("count", [0, 1, 4095, 4096])
def test_all_that_were_added_pass_and_few_others(count):
    random = np.random.default_rng(0)
    added, others = (random.integers(0, 2**64, size, np.uint64) for size in (count, 100_000))
    sieve = Sieve(count)
    sieve.add(added)

    assert sieve.passes(added).all()
    assert sieve.passes(others).mean() < 0.01
