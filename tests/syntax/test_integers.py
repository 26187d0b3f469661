"""A Python int never wraps round: the graph is exact, or fails at the line."""

import math

import numpy as np
import pytest
from oracle import assert_agrees, assert_refused, floats, operators

import py2onnx

MAX, MIN = 2**63 - 1, -(2**63)
EDGES = [0, 1, -1, 2, -3, 7, 62, 63, 64, 3_037_000_499, 3_037_000_500, -(2**32), 2**53 + 1, 2**62, MAX - 1, MAX]
EDGES += [MIN, MIN + 1]


def pairs():
    return [(a, b) for a in EDGES for b in EDGES]


OPERATIONS = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "naturals": lambda a, b: max(a, 0) * max(b, 0) + max(b, 0),
    "add_constant": lambda a, b: a + 2,
    "from_constant": lambda a, b: -2 - a,
    "times_constant": lambda a, b: a * -3,
    "square": lambda a, b: a**2,
    "cube": lambda a, b: a**3,
    "power": lambda a, b: a ** (b % 70),
    "power_of_two": lambda a, b: (-2) ** (b % 70),
    "shift": lambda a, b: a << b % 70,
    "shift_one": lambda a, b: 1 << b % 70,
    "negate": lambda a, b: -a,
    "abs": lambda a, b: abs(a),
    "floor_divide": lambda a, b: a // (b or 1),
    "third": lambda a, b: a // 3,
    "by_natural": lambda a, b: a // max(b, 1),
    "remainder": lambda a, b: a % (b or 1),
    "round": lambda a, b: round(a, -1),
    "sum": lambda a, b: sum([a] * (b % 5)),
    "sum_of_few": lambda a, b: sum([a, b]),
    "product": lambda a, b: math.prod([a] * (b % 5)),
    "factorial": lambda a, b: math.factorial(a % 23),
    "truncate": lambda a, b: int(a % 1024 * 2.0**31 * 2.0**31),
    "unsigned": lambda a, b: int(np.int64(a).astype(np.uint64)),
    "lcg": lambda a, b: (a * 25214903917 + b) % (2**48 - 59),
    "mersenne": lambda a, b: (a * b - a) % (2**61 - 1),
    "any_modulus": lambda a, b: (a * a * 5 - a + 1) % (b or 1),
    "small_modulus": lambda a, b: (a * b + 1) % 7,
    "power_modulo": lambda a, b: (a ** (b % 99) if b % 99 < 0 else a**5 + (a << 70)) % 1_000_000_007,
    "run_time_power_modulo": lambda a, b: a ** max(b % 99, 0) % (2**62 + 1),
    "modulo_2_63": lambda a, b: (a * 6364136223846793005 + b) % 2**63,
    "mask": lambda a, b: (a * b ^ a << 13) & 0xFFFFFFFF,
    "unsigned_constant": lambda a, b: (a * 0x9E3779B97F4A7C15 >> 8 & 0xFFFF) + (b + 0xCBF29CE484222325) % 1009,
    "run_time_mask": lambda a, b: a * a & (1 << b % 63) - 1,
    "middle_bits": lambda a, b: (a * 1103515245 + 12345) // 65536 % 32768,
    "pow": lambda a, b: pow(a, 65537, b or 1),
    "less_than_float": lambda a, b: a < float(b),
    "float_at_least": lambda a, b: float(a) >= b,
    "differs_from_float": lambda a, b: a != float(b),
    "float_and_constant": lambda a, b: (float(a) < 2**53 + 1) + (float(a) == MAX) * 2 + (10**400 > float(b)) * 4,
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_is_exact_or_fails_where_its_result_is_too_wide(name):
    function = OPERATIONS[name]
    program = py2onnx.compile_model(function, (3, 2))
    for args in pairs():
        if MIN <= (want := function(*args)) <= MAX:
            assert program(*args) == want, args
        else:
            with pytest.raises(py2onnx.RunError, match=r"(?s)64 bits"):
                program(*args)


def assert_too_wide(program, *args):
    with pytest.raises(py2onnx.RunError, match="64 bits") as caught:
        program(*args)
    assert "test_integers.py" in str(caught.value)


def test_high_bits_under_a_mask_are_not_taken_from_a_wrapped_number():
    program = assert_agrees(lambda a: a * a >> 40 & 0xFFFFFFFF, (5,), (2**31,))
    assert_too_wide(program, 2**35)


def test_loop_state_fails_when_it_overflows():
    def fibonacci(n):
        a, b = 0, 1
        for _ in range(n):
            a, b = b, a + b
        return a

    def total(n, step):
        result = 0
        for i in range(n):
            result += i * step
        return result

    assert_too_wide(assert_agrees(fibonacci, (5,), (90,)), 100)
    program = assert_agrees(total, (5, 2), (1000, -(2**40)), (0, 1))
    assert_too_wide(program, 5, 2**61 - 1)
    assert_too_wide(program, 5, 1 - 2**61)


def test_ranges_and_counting_loops_do_not_wrap():
    def count(start, stop):
        trips = 0
        while start < stop:
            start, trips = start + 1, trips + 1
        return trips

    assert_agrees(count, (1, 4), (MAX, -5), (5, MIN), (MAX - 2, MAX))
    program = assert_agrees(lambda a, b: [i + 0 for i in range(a, b, 3)], (1, 9), (MAX - 4, MAX), (MIN, MIN + 7))
    assert_too_wide(program, MAX, -5)
    assert_too_wide(assert_agrees(lambda a, x: [i for i, _ in enumerate(x, a)], (1, floats(3))), MAX, floats(3))


def test_hashes_are_exact_over_statements_and_trips():
    def hashes(data):
        djb2, fnv, polynomial, state = 5381, 2166136261, 0, 2463534242
        for byte in data.tolist():
            djb2 = (djb2 << 5) + djb2 + byte
            fnv ^= byte
            fnv *= 16777619
            fnv %= 2**32
            polynomial *= 911382323
            polynomial += byte
            polynomial %= 2**61 - 1
            state ^= state << 13
            state &= 0xFFFFFFFF
            state ^= state >> 17
            state ^= (state << 5) & 0xFFFFFFFF
        return djb2 & 0xFFFFFFFF, fnv, polynomial, state

    assert_agrees(hashes, *((np.arange(n, dtype=np.uint8),) for n in (3, 0, 200)))


def test_a_generator_whose_first_product_is_a_wide_constant():
    def generate(n):
        state = 2**60 + 7
        for step in range(n):
            state = (state * 6364136223846793005 + step) % (2**61 - 1)
        return state

    assert_agrees(generate, (2,), (40,), (0,))
    assert_agrees(lambda a: ((a - 3**90) % 1009, a * -(7**40) & 0xFFFF, (a ^ 5**50) & 255), (1,), (MIN,), (MAX,))
    assert_too_wide(py2onnx.compile_model(lambda a: a * 3**90, (1,)), 1)


def test_wide_constants_meet_floats():
    wide = 10**30
    assert_agrees(
        lambda x, n: (x / wide, wide / x, x % wide, wide**x, x - wide, n / wide, n < wide), (2.0, 3), (0.5, -1)
    )


def test_a_64_bit_mask_is_refused():
    def step(state):
        return (state * 6364136223846793005 + 1) & 0xFFFFFFFFFFFFFFFF  # here

    assert_refused(step, (1,), "64 bits meets")


def test_a_quotient_is_not_recomputed_through_wider_numbers():
    def f(seed, n):
        if abs(seed // 3) >= seed // 3 and n > seed // 3 + 9:
            return seed // 3
        seed = (seed * 33 + n) % 1000003
        return seed + abs(seed // 3) * 2

    assert_agrees(f, (5, 2), *((seed, 4) for seed in EDGES))


def test_modular_inverse():
    assert_agrees(lambda a, m: pow(a, -3, m), (3, 7), (2**60, 2**61 - 1), (-5, -9), failing=[(2, 4), (2, 0)])


def test_a_constant_loop_that_needs_wide_numbers_is_unrolled():
    def running(x):
        total, factorial = np.ones_like(x), 1
        for k in range(1, 40):
            factorial *= k
            total = total + x**k / factorial
        return total

    def called(x):
        return sum(x**k / math.factorial(k) for k in range(30))

    def until_small(x):
        total, k = 0.0, 0
        for k in range(70):
            total += x / 2**k
            if total > 100:
                break
        return total, k

    assert_agrees(running, (np.array([5.0, 10.0]),))
    assert_agrees(called, (2.0,), (-1.0,))
    assert_agrees(until_small, (1.0,), (70.0,), settings=[True])


def test_a_constant_generator_stays_a_loop():
    def noise(x):
        seed = 1
        for _ in range(500):
            seed = (seed * 25214903917 + 11) % (2**48 - 59)
            x = np.sin(x + seed % 10)
        return x, seed

    assert operators(assert_agrees(noise, (floats(2, dtype=np.float64),)))["Sin"] == 1


def test_sizes_and_counters_need_no_check():
    def count(x, n):
        hits = steps = 0
        for i in range(len(x) - 1):
            j = 0
            while j < n:
                j, steps = j + 1, steps + 2
                if (i * 3 + j) % 2:
                    hits += 1
        return hits - steps, int(len(x) / 2), sum(1 for v in x if v > 0)

    program = assert_agrees(count, (floats(4), 3), (floats(7), 0))
    assert "64 bits" not in str(program.model.metadata_props)


def test_a_handler_is_not_concerned_with_the_graphs_own_limit():
    def following(n):
        try:
            return n + 1
        except Exception:
            return 0

    assert_too_wide(assert_agrees(following, (1,)), MAX)


def test_numpy_integers_wrap():
    assert_agrees(lambda a, x: (x + 1, x[0] * a, x[0] + 1 > x[0]), (3, np.array([1, 2])), (5, np.array([MAX, MIN])))


def store(x, n):
    y = x.copy()
    y[0] = n
    return y


def fill(x, n):
    y = x.copy()
    y.fill(n)
    return y


def add_in_place(x, n):
    y = x.copy()
    y[x > 0] += n
    return y


NARROWING = [
    store,
    fill,
    add_in_place,
    lambda x, n: x + n,
    lambda x, n: n * x[0],
    lambda x, n: np.maximum(x, n),
    lambda x, n: np.full(2, n, x.dtype),
    lambda x, n: np.full_like(x, n),
    lambda x, n: np.int32(n),
    lambda x, n: np.array([1, n], x.dtype),
    lambda x, n: np.array([n for _ in x], x.dtype),
    lambda x, n: np.asarray(n, x.dtype),
]


@pytest.mark.parametrize("function", NARROWING)
def test_an_int_too_large_for_its_array_fails(function):
    x = np.arange(3, dtype=np.int32)
    assert_agrees(function, (x, 5), (x, -(2**31)), failing=[(x, 2**31), (x, -(2**31) - 1)], settings=[True])


def test_a_float_power_overflows_as_in_python():
    def square(x):
        try:
            return x**2  # here
        except OverflowError:
            return -1.0

    assert_agrees(lambda x: x**2 + abs(x) ** 1.5, (3.0,), (math.inf,), (math.nan,), failing=[(1e200,)])
    assert_refused(square, (3.0,), "OverflowError")
