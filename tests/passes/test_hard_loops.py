"""The kinds of loop that compilers get wrong, with passes on and off, between guard pages."""

import itertools

import numpy as np
import pytest

import jittir
from tests.support.fuzzing import ROUNDS
from tests.support.kernels import assert_matches_interpreter, filled, function

# The short form turns off one switch at a time.
SWITCHES = [each for each in itertools.product([True, False], repeat=3) if ROUNDS > 1 or sum(each) >= 2]

BODIES = {
    "a start below zero": """
        for i in range(-9, n - 9):
            if -4 <= i < n - 12:
                B[i + 9] += A[i + 4]""",
    "a first piece longer than the loop": """
        for i in range(T.min(k, n)):
            B[i] += T.if_then_else(i >= 11, A[i - 11], T.int32(5))""",
    "cuts that cross": """
        for i in range(n):
            B[i] += T.if_then_else(i >= 5, A[i - 5], 1) * T.if_then_else(i + 7 < n, A[i + 7], 2)""",
    "cuts in no known order": """
        for i in range(n):
            B[i] += T.if_then_else(i < k, A[i], 3) + T.if_then_else(i >= n - k or i == 4, 7, A[i] * 2)""",
    "a step": """
        for i in range(2, n, 5):
            B[i] += T.if_then_else(i > k, A[i], -A[i])""",
    "a step backward": """
        for i in range(n - 2, -1, -3):
            B[i] = B[i + 1] + T.if_then_else(i > k, A[i], 1)""",
    "a step of either sign": """
        for i in range(n // 2, T.if_then_else(k > 0, n, -1), T.if_then_else(k == 0, -1, k)):
            if i < n:
                B[i] += A[i]""",
    "a falling condition": """
        for i in range(n):
            B[i] += T.if_then_else(k - 5 * i > -2, A[i], -A[i])""",
    "divisions in conditions": """
        for i in range(n):
            B[i] += T.if_then_else((i - 7) // 3 > k // 9, 1, 0)
            B[i] += T.if_then_else(T.truncdiv(i - 7, -4) >= 0, 2, 0)""",
    "a cast that wraps": """
        for i in range(n):
            B[i] += T.if_then_else(T.Cast("int8", i * 9) < T.int8(0), A[i], 0)""",
    "one condition in two scopes": """
        for i in range(n):
            for j in range(6):
                if i + j < n:
                    B[i] += A[i + j]
            for j in range(3):
                if i + j < n:
                    B[i] += A[i + j] * 3""",
    "a condition on memory that the loop changes": """
        for i in range(1, n):
            if i < B[0] % 16:
                B[0] -= 1
                B[i] = 0""",
    "a let inside a condition": """
        for i in range(n):
            limit: T.int32 = A[i] % 32
            if i < limit:
                B[i] += 1""",
    "a split with a tail": """
        for o in range((n + 5) // 6):
            for t in T.vectorized(6):
                with T.block("b"):
                    v = T.axis.spatial(n, o * 6 + t)
                    T.where(o * 6 + t < n)
                    B[v] += A[v]""",
    "a division in a loop that may not run": """
        for i in range(T.min(n, k)):
            if 50 // k > 2:
                B[i] += A[i] // k""",
    "an invariant load under a guard": """
        for i in range(n):
            B[i] += T.if_then_else(0 <= k < n, A[k], 1)""",
    "a guarded gather": """
        for i in T.vectorized(n):
            B[i] += T.Select(A[i] - 50 >= 0 and A[i] - 50 < n, A[A[i] - 50], 0)""",
    "a dependence between lanes": """
        for i in T.vectorized(n - 3):
            B[i + 3] = B[i] + A[i]""",
    "stores that overwrite each other": """
        for i in range(n - 1):
            B[i] = A[i]
            B[i + 1] = 0 - A[i]""",
    "a wrap": """
        for i in range(n):
            B[i] += A[(i - k) % n]""",
    "an early exit": """
        for i in range(n + 100):
            if i >= n or A[i] > 95:
                break
            if i < 3:
                continue
            B[i] += A[i]""",
    "a reduction that starts late": """
        for r, j in T.grid(n - 40, 37):
            with T.block("sum"):
                i = T.axis.spatial(n, r)
                v = T.axis.reduce((3, 40), j + 3)
                with T.init():
                    B[i] = 0
                B[i] += A[i + v]""",
}


@pytest.mark.parametrize("kind", BODIES)
def test_the_result_is_that_of_the_loops_in_order(kind):
    func = function("A: int32[n]; B: int32[n]; k: int32", BODIES[kind])
    for partition, hoist, vectorize in SWITCHES:
        kernel = jittir.compile(func, partition=partition, hoist=hoist, vectorize=vectorize)
        for n, k in [(0, 0), (1, 1), (6, -3), (9, 4), (16, 0), (21, 2**31 - 1), (53, 17)]:
            assert_matches_interpreter(
                kernel, func, filled(n, dtype="int32"), filled(n, dtype="int32", seed=1), k
            )


@pytest.mark.parametrize("options", [{}, {"partition": False}, {"hoist": False, "fuse": False}])
@pytest.mark.parametrize(
    "body",
    [
        "for i in range(n):\n    B[i] = A[i + 1]",
        "for i in range(n):\n    B[i - 1] = A[i]",
        "for i in range(n):\n    B[i] = A[A[i]]",
        "for i in range(n):\n    B[i] = T.if_then_else(i > 3, A[i + k], 0)",
        "for i, j in T.grid(n, 2):\n    if A[i] > 0:\n        B[i] += A[i * j + j]",
        "P = T.alloc_buffer((n,), 'int32')\nfor i in range(n):\n    P[i] = A[0]\nB[0] = P[n + k - 1]",
        "P = T.alloc_buffer((n,), 'int32')\nfor i in range(n):\n    P[i] = A[i + k]\nB[0] = P[0]",
        "V = T.decl_buffer((n + k,), 'int32', data=A.data)\nB[0] = V[n]",
    ],
)
def test_an_access_out_of_range_raises(body, options):
    kernel = jittir.compile(function("A: int32[n]; B: int32[n]; k: int32", body), **options)
    with pytest.raises(IndexError):
        kernel(np.full(20, 20, "int32"), np.zeros(20, "int32"), 1)


def test_the_error_names_the_index_and_the_axis():
    kernel = jittir.compile(function("A: int8[4, n]; B: int8[9]", "for i in range(9):\n    B[i] = A[2, i]"))
    with pytest.raises(IndexError, match="index 8 is out of bounds for axis 1 of A with size 6"):
        kernel(np.zeros((4, 6), "int8"))
