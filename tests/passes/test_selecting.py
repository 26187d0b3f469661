import numpy as np
import pytest
from passes.rewriting import check


def smallest(x, k):
    return np.argsort(x, kind="stable")[:k], np.sort(-x)[:k]


def columns(x, k):
    return np.argsort(np.stack([x, -x], 1), axis=0, kind="stable")[:k]


def also_the_last(x, k):
    order = np.argsort(x, kind="stable")
    return order[:k], order[-1:]


def rows_of_the_smallest(x, k):
    order = np.argsort(x, kind="stable")[:k]
    return order // len(x[:k]), order // len(x[:0]), order // (k - 4), (order - 3) // len(x)


def inputs():
    x = np.random.default_rng(0).choice([np.nan, np.inf, -np.inf, 0, 1, 2], 300)
    arrays = [x, x[:7], x[:0], np.r_[np.nan, np.nan, 1.0], np.full(40, np.nan), np.r_[np.full(40, np.nan), x[:4]]]
    return [(x, k) for x in arrays for k in (3, 1, 0, 20, 200, 999, -2, -999)]


@pytest.mark.parametrize("function", [smallest, columns, rows_of_the_smallest])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_only_the_first_are_sorted(function):
    assert "select_the_first" in check(function, inputs())


def test_a_sort_that_is_read_elsewhere_stays_whole():
    assert "select_the_first" not in check(also_the_last, inputs()[:2])
