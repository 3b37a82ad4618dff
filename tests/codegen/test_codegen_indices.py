"""Index arithmetic is exact or refused, never wrong."""

import itertools
import random

import numpy as np
import pytest

from jittir.ir.buffer import Buffer
from jittir.ir.dtype import FLOAT64, INT32, INT64
from jittir.ir.index import Checked, IndexVar, as_index, product
from jittir.ir.logic import ge, lt, maximum, minimum
from jittir.ir.stmt import PASS, If, Let
from jittir.ir.values import cast, const, widen
from jittir.limits import MAX_LOADED_INDEX
from tests.codegen.native import Native, array, load, loop, store

OUT = array("Out", "int64", 16)
J, K = IndexVar("j"), IndexVar("k")
LEAST, GREATEST = INT64.limits


def call(kernel, *arguments):
    out = np.zeros(16, "int64")
    kernel(out, *arguments)
    return out.tolist()


def test_division_floors():
    divisors = [K.index, 2, 7, 8, -3]
    values = [part for d in divisors for part in (J.index // d, J.index % d)]
    kernel = Native([OUT, J, K], [store(OUT, slot, cast(INT64, value)) for slot, value in enumerate(values)])
    for j, k in itertools.product([-(2**40), -15, -14, -1, 0, 1, 14, 15], [-7, -1, 1, 7]):
        assert call(kernel, j, k)[:10] == [part for d in (k, *divisors[1:]) for part in divmod(j, d)]
    with pytest.raises(ZeroDivisionError):
        call(kernel, 1, 0)


@pytest.mark.parametrize(("index", "size"), [(-1, 4), (4, 4), (0, 0), (2, -1), (LEAST, 4)])
def test_a_checked_index_reports_itself(index, size):
    broadcast = Buffer("A", INT64, (K.index,), OUT.storage, strides=(as_index(0),))
    kernel = Native([OUT, J, K], store(OUT, 0, load(broadcast, Checked(J.index, K.index, "axis 0 of A"))))
    assert kernel.code(np.zeros(16, "int64"), 3, 4) == 0
    with pytest.raises(
        IndexError, match=f"^index {index} is out of bounds for axis 0 of A with size {size}$"
    ):
        call(kernel, index, size)


@pytest.mark.parametrize(("dtype", "beyond"), [("int64", LEAST), ("int64", 2**40 + 1), ("uint64", 2**64 - 1)])
def test_a_loaded_index_is_limited(dtype, beyond):
    source = array("A", dtype, 1)
    kernel = Native([OUT, source], store(OUT, 0, cast(INT64, widen(load(source, 0)) + 1)))
    assert call(kernel, np.array([MAX_LOADED_INDEX], dtype))[0] == MAX_LOADED_INDEX + 1
    with pytest.raises(IndexError):
        call(kernel, np.array([beyond], dtype))


@pytest.mark.parametrize("k", [LEAST, -1, 3, GREATEST - 2, GREATEST])
def test_the_ends_of_int64_serve_as_no_limit(k):
    one = const(INT64, 1)
    body = [
        loop(4, lambda i: If(lt(i, K), store(OUT, i, one), PASS)),
        loop(4, lambda i: If(lt(i - 3, K.index * 2), store(OUT, i + 4, one), PASS)),
        loop(minimum(maximum(K.index + 3, 0), 8), lambda i: store(OUT, i + 8, one)),
    ]
    expected = [i < k for i in range(4)] + [i - 3 < 2 * k for i in range(4)] + [i < k + 3 for i in range(8)]
    assert call(Native([OUT, K], body), k) == expected


def test_overflow_is_refused_before_anything_is_written():
    t = IndexVar("t")
    body = [
        store(OUT, 0, const(INT64, 1)),
        Let(t, J.index * K.index, store(OUT, 1, cast(INT64, t.index // 3))),
    ]
    kernel, out = Native([OUT, J, K], body), np.zeros(16, "int64")
    with pytest.raises(OverflowError):
        kernel(out, 2**32, 2**31)
    assert not out.any()
    assert call(kernel, 2**31, -(2**31))[1] == -(2**62) // 3


def test_an_index_that_is_cast_to_an_integer_wraps():
    kernel = Native([OUT, K], store(OUT, 0, cast(INT64, K.index * K.index + 2**70 + 1)))
    assert call(kernel, GREATEST)[0] == 2
    assert not kernel.module.failures


def test_narrow_parameters_need_no_check():
    n = IndexVar("n", INT32)
    kernel = Native([OUT, n], loop(n.index * 3, lambda i: If(ge(i * 5, n.index + 1), PASS, PASS)))
    assert not kernel.module.failures


def test_remainders_of_large_sizes_are_not_refused():
    position = J.index
    for _ in range(70):
        position = (position + 1) % K.index
    values = [position // 2, ge(J.index % K.index, 1), ge(J.index // K.index * K.index, 1)]
    kernel = Native([OUT], [store(OUT, k, cast(INT64, value)) for k, value in enumerate(values)], [J, K])
    assert call(kernel, 2**40 - 10, 2**40)[:3] == [30, 1, 0]


def test_a_deep_chain_of_clamps():
    position = J.index
    for level in range(300):
        position = minimum(position + 2, K.index + level)
    kernel = Native([OUT], store(OUT, 0, cast(INT64, position // 2)), [J, K], llvm_opt=False)
    assert [call(kernel, 0, k)[0] for k in (1, 1000)] == [150, 300]


@pytest.mark.parametrize("use", ["directly", "in a let", "in a choice", "as a loop bound"])
def test_products_of_loaded_indices_are_checked_where_they_run(use):
    source, t = array("A", "int64", 2), IndexVar("t")
    area = widen(load(source, 0)) * widen(load(source, 1))

    def third(index):
        return If(ge(index // 3 + K.index, 2), store(OUT, 0, cast(INT64, index // 3)), PASS)

    bodies = {
        "directly": third(area),
        "in a let": Let(t, area, third(t.index)),
        "in a choice": third(maximum(area, 1)),
        "as a loop bound": loop(area + 1, third),
    }
    kernel = Native([OUT, source], bodies[use], [K])
    assert call(kernel, np.array([6, 7]), 0)[0] == 14
    with pytest.raises(OverflowError):
        call(kernel, np.array([2**32, 2**32]), 0)


def test_the_check_stays_small_under_repeated_products():
    variables = [IndexVar("t") for _ in range(40)]
    body = store(OUT, 0, cast(INT64, cast(FLOAT64, variables[-1].index)))
    for var, previous in reversed(list(zip(variables, [J, *variables], strict=False))):
        body = Let(var, product([previous, previous]) + K.index, body)
    kernel = Native([OUT], body, sizes=[J, K])
    assert call(kernel, 1, 0)[0] == 1
    with pytest.raises(OverflowError):
        call(kernel, 1, 1)


def random_index(rng, depth):
    """An index, and the function of j and k that it stands for."""
    if depth == 0:
        number = rng.choice([-5, 1, 3, 2**31])
        leaves = [
            (J.index, lambda j, k: j),
            (K.index, lambda j, k: k),
            (as_index(number), lambda j, k: number),
        ]
        return rng.choice(leaves)
    (x, f), (y, g) = random_index(rng, depth - 1), random_index(rng, rng.randrange(depth))
    divisor = rng.choice([2, 7, -3])
    return rng.choice(
        [
            (x + y, lambda *v: f(*v) + g(*v)),
            (x - y, lambda *v: f(*v) - g(*v)),
            (x * y, lambda *v: f(*v) * g(*v)),
            (x // divisor, lambda *v: f(*v) // divisor),
            (x % divisor + y, lambda *v: f(*v) % divisor + g(*v)),
            (x % (y * 2 + 1), lambda *v: f(*v) % (g(*v) * 2 + 1)),
            (minimum(x, y), lambda *v: min(f(*v), g(*v))),
            (maximum(x, y), lambda *v: max(f(*v), g(*v))),
        ]
    )


@pytest.mark.parametrize("as_sizes", [False, True])
def test_random_indices_are_exact_or_refused(as_sizes):
    rng, answered = random.Random(0), 0
    numbers = [LEAST, -(2**62), -(2**32), -3, 0, 5, 2**21, 2**31, 2**62, GREATEST]
    for _ in range(60):
        index, meaning = random_index(rng, 3)
        body = [store(OUT, 0, cast(INT64, ge(index, 1))), store(OUT, 1, cast(INT64, maximum(index, 0) // 5))]
        kernel = Native([OUT], body, [J, K]) if as_sizes else Native([OUT, J, K], body)
        for j, k in itertools.product(numbers, numbers):
            out = np.zeros(16, "int64")
            if kernel.code(out, j, k) == 0:
                answered += 1
                assert out[:2].tolist() == [meaning(j, k) >= 1, INT64.wrap(max(meaning(j, k), 0) // 5)], index
    assert answered > 2000


def test_a_quotient_is_bounded_by_its_divisor_too():
    rounded = J.index // (K.index * 2 + 1) * K.index
    kernel = Native([OUT], store(OUT, 0, cast(INT64, rounded // 3)), [J, K])
    assert call(kernel, 2**50, 2**40)[0] == 2**50 // (2**41 + 1) * 2**40 // 3


def test_large_results_of_separate_arguments_do_not_add_up():
    squares = [store(OUT, slot, cast(INT64, n.index * n.index // 3)) for slot, n in enumerate([J, K])]
    assert call(Native([OUT, J, K], squares), 3 * 10**9, 3 * 10**9)[:2] == [3 * 10**18] * 2


def test_a_loaded_index_with_a_large_stride_is_checked_where_it_runs():
    source = array("A", "int64", 1)
    kernel = Native([OUT, source], store(OUT, 0, cast(INT64, widen(load(source, 0)) * (2**30 + 1) // 7)))
    assert call(kernel, np.array([5]))[0] == 5 * (2**30 + 1) // 7
    with pytest.raises(OverflowError):
        call(kernel, np.array([2**39]))
