"""Handlers for failures that depend on run-time data."""

import math

import numpy as np
import pytest
from oracle import assert_agrees, assert_refused, floats

REGULAR, SINGULAR = np.array([[2.0, 1.0], [1.0, 3.0]]), np.ones((3, 3))


@pytest.mark.parametrize("caught", [np.linalg.LinAlgError, Exception, (ValueError, KeyError)])
def test_fallback_round_an_inverse(caught):
    def precision(a):
        try:
            return np.linalg.inv(a @ a.T)
        except caught as error:
            print("singular:", error)
            return 1.0 / a

    assert_agrees(precision, (REGULAR,), (SINGULAR,), (np.eye(4),))


def test_retrying_with_more_jitter():
    def factor(a):
        jitter, tries = 0.0, 0
        while True:
            try:
                lower = np.linalg.cholesky(a + jitter * np.eye(len(a)))
                break
            except np.linalg.LinAlgError:
                jitter, tries = max(jitter * 10, 0.003), tries + 1
        return lower, tries

    assert_agrees(factor, (REGULAR,), (-np.eye(3),), (SINGULAR - 0.01 * np.eye(3),))


def test_the_handler_sees_the_state_at_the_failure():
    def f(x, a, b, i):
        log, y = [1], x.copy()
        try:
            log.append(2)
            y += 1 / a
            made = [y * 2]
            log.append(3)
            y[0] = math.sqrt(b)
            made.append(y[1:])
            log.append(4)
            y *= x[i]
        except ZeroDivisionError:
            log.append(5)
        except (ValueError, IndexError):
            y -= made[-1].sum()
        else:
            log.append(6 // i)
        finally:
            log.append(7)
        return log, y

    cases = [(1.0, 1.0, 1), (0.0, 1.0, 1), (1.0, -1.0, 1), (2.0, 4.0, 9), (2.0, 4.0, -9), (0.0, -1.0, 9)]
    assert_agrees(f, *((floats(3), *case) for case in cases), failing=[(floats(3), 1.0, 1.0, 0)])


def test_the_programs_own_exceptions():
    class TooLarge(Exception):
        def __init__(self, excess):
            self.excess = excess

    def checked(value, seen):
        if value > 1:
            seen[0] += 1
            raise TooLarge(value - 1)
        assert value > -1
        return value

    def f(x):
        total, seen = 0.0, [0]
        for value in x:
            try:
                total += checked(value, seen)
            except TooLarge as error:
                total -= error.excess
            except AssertionError:
                continue
            total *= 2
        return total, seen[0]

    assert_agrees(f, (np.array([0.5, 3, -2, 0.1]),), (np.array([2.0, 2, 0]),), (np.array([-5.0]),))


def test_a_handler_that_fails_in_its_turn():
    def f(a, b, items):
        try:
            return 1 / a
        except ZeroDivisionError:
            try:
                return 1 / b
            except ZeroDivisionError:
                return items.tolist().pop()

    assert_agrees(f, (1, 0, np.ones(1)), (0, 2, np.ones(1)), (0, 0, np.ones(2)), failing=[(0, 0, np.ones(0))])


def test_missing_items():
    def f(x, key):
        try:
            first = {1: 10, 2: 20}[key]
        except KeyError:
            first = -1
        try:
            return first, x.tolist().index(key), [5, 6, 7][key]
        except (ValueError, IndexError):
            return first, -1, -1

    assert_agrees(f, *((np.arange(1, 5), key) for key in (1, 0, 2, 4, 7)))


def test_failures_inside_loops_and_branches():
    def f(x, links, start):
        path, rows = [], iter(x)
        try:
            for row in rows:
                while start > 0:
                    path.append(start)
                    start = int(links[start])
                if row < 0:
                    raise ValueError(f"{row} is negative")
                elif row > 5:
                    path.append(100 // (int(row) - 6))
        except IndexError:
            path.append(-1)
        except (ValueError, ZeroDivisionError) as error:
            print(error)
            path.append(-2)
        else:
            path.append(-3)
        return path, start, len(list(rows))

    links = np.array([0, 0, 1, 9])
    cases = [([1, 7, 2], 2), ([1, 7, 2], 3), ([1, -1, 2, 3], 1), ([8, 6, 1], 0), ([], 3)]
    assert_agrees(f, *((np.array(x, int), links, start) for x, start in cases))


def test_one_try_inside_another():
    def f(a, b, c):
        steps = 0
        try:
            try:
                steps += 1
                y = 1 / a
                steps += 1
                y += math.log(b)
            except ZeroDivisionError:
                steps += 10
                y = math.sqrt(c)
            steps += 100
        except ValueError:
            y = -1.0
        return y, steps

    def g(a, b, c):
        try:
            if a > 0:
                try:
                    return 1 / b
                except ZeroDivisionError:
                    return 1 / c
        except ZeroDivisionError:
            return -1.0
        return -2.0

    cases = [(1.0, 1.0, 1.0), (0.0, 1.0, 4.0), (0.0, 1.0, -1.0), (1.0, 0.0, 2.0), (1.0, 0.0, 0.0)]
    assert_agrees(g, *cases)
    assert_agrees(f, *cases)


def past_clean_up(a):
    done = []
    try:
        try:
            a = 1 / a  # here
        finally:
            done.append(1)
    except ZeroDivisionError:
        pass
    return done


def where_python_goes_on(a):
    try:
        return abs(a**0.5)  # here
    except ValueError:
        return 0.0


@pytest.mark.parametrize("program", [past_clean_up, where_python_goes_on])
def test_what_cannot_be_followed_is_refused(program):
    assert_refused(program, (1.0,), "cannot catch")
