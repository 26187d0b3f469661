"""Python's own numbers at run time, and `math`."""

import enum
import math
import statistics

import numpy as np
import pytest
from oracle import assert_agrees, floats, operators

SIGNS = [(7, 2), (-7, 2), (7, -2), (-7, -2), (0, 5), (2**40 + 1, 7)]


def test_integer_operators():
    def f(a, b):
        arithmetic = a + b, a - b, a * b, a / b, a // b, a % b, divmod(a, b), -a, +a, ~a, abs(a), 3 - a, 100 // b
        return arithmetic, a & b, a | b, a ^ b, a << 2, a >> 1, a < b, a >= b, a == b, a != 7, bool(a), not a

    assert_agrees(f, *SIGNS, failing=[(1, 0)])


def test_float_operators():
    def f(a, b):
        return a + b, 2 - a, a * b, a / b, a // b, a % b, divmod(a, b), 1 // b, -a, abs(a), a < 1, a.is_integer()

    assert_agrees(f, (7.5, 2.0), (-7.5, 2.0), (7.0, -2.5), (1.0, 0.1), failing=[(1.0, 0.0)])


def test_bools_count_as_ints():
    def f(p, q):
        return p + q, p & q, p | q, p ^ q, -p, p * 2.5, p - q, [10, 20][p], np.array(p & q), np.array(p + q)

    assert_agrees(f, (True, True), (True, False), (False, False))


def test_power_of_an_int_is_a_float_for_a_negative_exponent():
    def f(a, b):
        return a**b, isinstance(a**b, float), a**-1, a**3, 2**b

    assert_agrees(f, (2, 3), (2, -2), (-3, 5), (7, 0), failing=[(0, 1)])


def test_power_of_a_float():
    assert_agrees(
        lambda a, b: a**b, (2.0, 0.5), (-2.0, 3.0), (0.0, 0.0), (4.0, -1.5), failing=[(0.0, -1.0), (9.0, 999.0)]
    )


def test_safe_arithmetic_needs_no_check():
    def f(x, rate):
        n = x.shape[0]
        return (
            n // 2,
            n % 3,
            n / 2,
            2 ** (n % 60),
            0.9**n,
            float(x[:9].sum()) ** 2,
            rate * rate,
            math.ceil(n / 4),
            int(n * 0.5),
        )

    program = assert_agrees(f, (floats(5), 0.1), (floats(0), -2.0))
    assert [output.name for output in program.model.graph.output].count("checks") == 0
    assert "If" not in operators(program)


def test_negative_shift_fails():
    assert_agrees(lambda a, n: (a << n, a >> n), (5, 2), (-5, 1), (1, 0), failing=[(1, -1)])


def test_large_known_ints_meet_floats():
    assert_agrees(lambda x: (x * 10**30, x < 10**30, 10**20 // 10**18 + x), (2.0,), (1e31,))


def test_int_enum_in_arithmetic():
    class Step(enum.IntEnum):
        ONE = 1
        TWO = 2

    assert_agrees(lambda n: (n + Step.TWO, Step.TWO * n, n == Step.ONE, Step.ONE + 1), (1,), (5,))


def test_conversions_and_rounding():
    def f(x):
        return int(x), round(x), math.floor(x), math.ceil(x), math.trunc(x), bool(x), float(int(x))

    assert_agrees(f, (2.5,), (3.5,), (-2.5,), (-0.2,), (0.0,), failing=[(math.nan,), (math.inf,)])


def test_conversions_of_numpy_scalars_are_weak():
    def f(x):
        return x * float(x[0]), x * int(x[1] * 9), round(x[0] * 9), round(x[0], 2), math.floor(x.sum()), float(x.sum())

    assert_agrees(f, (floats(3),), (floats(5),))


def test_round_to_digits_rounds_the_exact_value():
    def f(x, n):
        return round(x, 2), round(x, 0), round(x * 100, -1), round(n, -1), round(n, 1)

    cases = [(1.115, 25), (2.675, 35), (0.125, -25), (-0.375, 14), (1e300, 16), (0.285, -16)]
    assert_agrees(f, *cases, rtol=0, atol=0)


def test_integer_methods_and_modular_power():
    def f(a, b):
        return a.bit_length(), a.bit_count(), pow(a, b, 1009), pow(a, 2), a.real

    assert_agrees(f, (5, 3), (0, 0), (-77, 1000), (1024, 13))


@pytest.mark.parametrize(
    ("names", "good", "bad"),
    [
        ("sqrt log log2 log10 log1p", [0.3, 1e-12, 1.0, 8.0, 1e9], [-1.0]),
        ("exp expm1 exp2 sinh cosh", [0.3, -1e-12, -30.0, 40.0], [2000.0]),
        ("sin cos tan", [0.3, -2.0, 11.0], [math.inf]),
        ("asin acos atanh", [0.3, -0.9], [1.5]),
        ("acosh", [1.0, 3.0], [0.5]),
        ("atan tanh asinh erf erfc fabs cbrt degrees radians modf", [0.3, -2.0, 27.0, 3.5, 0.0], []),
        ("gamma lgamma", [0.3, 5.0, -1.5, -2.5, 40.5], [-2.0, 0.0]),
        ("isnan isinf isfinite", [0.3, math.nan, -math.inf], []),
    ],
)
def test_math_of_one_float(names, good, bad):
    functions = [getattr(math, name) for name in names.split()]

    def f(x):
        return [function(x) for function in functions]

    assert_agrees(f, *[(x,) for x in good], failing=[(x,) for x in bad], rtol=1e-7, atol=0)


def test_math_of_two_floats():
    def f(a, b):
        close = math.isclose(a, b), math.isclose(a, b, abs_tol=2)
        return math.atan2(a, b), math.hypot(a, b), math.copysign(a, b), math.dist((a, 1), (b, 2)), close

    assert_agrees(f, (1.0, 2.0), (-1.0, -2.0), (0.0, -1.0), (3.0, 0.0), (0.0, 0.0), (2.0, -0.0), rtol=1e-9)
    assert_agrees(lambda a, b: (math.fmod(a, b), math.pow(a, 3), math.ldexp(a, 3)), (-7.0, 2.0), failing=[(1.0, 0.0)])


def test_logarithms_are_exact_at_powers():
    def f(n):
        return math.ceil(math.log2(n)), int(math.log10(n)), int(math.log(n, 2)), math.ceil(math.log(n, 5))

    assert_agrees(f, *[(n,) for n in (8, 2**29, 2**31, 1000, 10**15, 125, 1, 7)])


def test_math_of_integers():
    def f(n, k):
        return math.gcd(n, k), math.lcm(n, k), math.isqrt(n), math.comb(n, k), math.perm(n, k), math.factorial(k)

    assert_agrees(f, (12, 8), (0, 0), (3, 5), (25, 1), (60, 9), failing=[(-1, 2)])


def test_sums_and_statistics():
    def f(xs, ks):
        spread = statistics.stdev(xs), statistics.pvariance(xs), statistics.median(xs), statistics.fmean(xs)
        return math.fsum(xs), math.prod(ks), statistics.mean(xs), statistics.mean(ks), statistics.mode(ks), spread

    assert_agrees(f, ([1.0, 2.5, 4.0], [1, 2, 2]), ([1e16, 1.0, -1e16, 3.0], [3, 5]), failing=[([1.0], [1])])
