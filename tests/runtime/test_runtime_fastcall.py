"""Repeated calls go through a native entry, which must be indistinguishable from the Python path."""

import gc
import sys
import threading
import tracemalloc
import weakref
from functools import cache
from itertools import product

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import jittir
from jittir.driver.caller import MAX_ENTRIES
from jittir.runtime.fastcall import abi
from tests.support.kernels import filled, function, shuffles
from tests.support.memory import LAYOUTS, Fenced

SHIFT = function(
    "A: float32[n, m]; B: float32[n, m + 1]", "for i, j in T.grid(n, m):\n    B[i, j + 1] = A[i, j]"
)
GATHER = function("A: int32[n]; k: int64; B: int32[m]", "for i in range(m):\n    B[i] = A[i + k]")
PLANES = function(
    "A: uint8[n, m, c]; B: uint8[c, n, m]", "for k, i, j in T.grid(c, n, m):\n    B[k, i, j] = A[i, j, k]"
)


def shifted(x):
    return np.pad(x, ((0, 0), (1, 0)))


def observed(kernel, *args, **kwargs):
    """The result or the error, and whether the call stayed out of the Python path."""
    entered = []
    sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame.f_code.co_qualname))
    try:
        outcome = kernel(*args, **kwargs)
    except Exception as error:
        outcome = type(error), str(error)
    finally:
        sys.setprofile(None)
    return outcome, "Caller.call" not in entered


def natively(kernel, *args, **kwargs):
    outcome, native = observed(kernel, *args, **kwargs)
    assert native
    return outcome


def warmed(func, *args, **kwargs):
    kernel = jittir.compile(func)
    for _ in range(2):
        kernel(*args, **kwargs)
    return kernel


def test_the_second_call_makes_the_entry():
    kernel, x = jittir.compile(SHIFT), filled(3, 4)
    assert [observed(kernel, x)[1] for _ in range(4)] == [False, False, True, True]


@pytest.mark.parametrize("shape", [(1, 1), (5, 5), (0, 3), (3, 0), (31, 32), (32, 31), (300, 200)])
def test_allocated_outputs_are_fresh_zeroed_and_aligned(shape):
    kernel, x = warmed(SHIFT, filled(2, 2)), filled(*shape)
    for _ in range(4):
        y = natively(kernel, x)
        np.testing.assert_array_equal(y, shifted(x), strict=True)
        assert y.flags.c_contiguous and y.flags.writeable and (y.nbytes < 4096 or y.ctypes.data % 128 == 0)
        y[...] = 7  # The next output is likely to get this memory.
        del y


def test_each_form_of_call_gets_an_entry_and_they_chain():
    kernel, x = jittir.compile(SHIFT), filled(4, 6)
    forms = [
        lambda y: observed(kernel, x, y),
        lambda y: observed(kernel, x, B=y),
        lambda y: observed(kernel, B=y, A=x),
        lambda y: observed(kernel, A=x, B=y),
    ]
    for turn, form in product(range(3), forms):
        y = np.zeros((4, 7), "float32")
        assert form(y) == (None, turn == 2)
        np.testing.assert_array_equal(y, shifted(x))


def test_bad_calls_get_the_errors_of_the_python_path():
    x, y = filled(3, 4), filled(3, 5)
    kernel, plain, frozen = warmed(SHIFT, x, y), jittir.compile(SHIFT), y.copy()
    frozen.flags.writeable = False
    wrong_inputs = [x.astype(t) for t in ("int32", ">f4", "float64", "V4", object)]
    wrong_inputs += [x[0], x[None], x[:2], x.tolist(), None, np.ma.array(x), np.array(1, "float32")]
    calls = [(bad, y) for bad in wrong_inputs] + [(x, frozen), (x, x), (), (x, y, y), (x[:, :0], y[:, :0])]
    for args in calls:
        outcome, native = observed(kernel, *args)
        assert not native and outcome[0] in (TypeError, ValueError) and outcome == observed(plain, *args)[0]
    assert observed(kernel, x, y, C=y)[0][0] is TypeError
    np.testing.assert_array_equal(y, frozen)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_entry_for_one_layout_is_right_for_all(layout):
    first = Fenced(filled(5, 9), layout).array, Fenced(filled(5, 10), layout).array
    kernel = warmed(SHIFT, *first)
    assert natively(kernel, *first) is None
    for other, shape in product([layout, "contiguous", "cropped"], [(4, 19), (1, 7), (6, 1), (0, 2)]):
        x = filled(*shape)
        source, result = Fenced(x, other), Fenced(np.zeros_like(shifted(x)), other)
        kernel(source.array, result.array)
        np.testing.assert_array_equal(result.array, shifted(x))
        result.assert_intact()


def test_a_strided_entry_leaves_denser_arrays_to_better_variants():
    x = filled(8, 8)
    kernel = warmed(SHIFT, x[::2, ::2])
    natively(kernel, x[::3, ::3])
    assert not any(observed(kernel, view)[1] for view in (x, x[:, 1:], x.T, x[:, ::-1]))


@pytest.mark.parametrize("row", [5, 8], ids=["contiguous", "strided"])
def test_overlap_is_found_to_the_element(row):
    def views(memory, offset):
        return memory[40:55].reshape(3, 5)[:, :4] if row > 5 else memory[40:52].reshape(3, 4), as_strided(
            memory[offset:], (3, 5), (4 * row, 4)
        )

    kernel = warmed(SHIFT, *views(filled(100), 0))
    for offset in range(15, 60):
        actual, expected = filled(100), filled(100)
        x, y = views(actual, offset)
        assert observed(kernel, x, y)[1] != np.may_share_memory(x, y)
        jittir.interpret(SHIFT, *views(expected, offset))
        np.testing.assert_array_equal(actual, expected)


def test_an_output_that_overlaps_itself_is_written_in_order():
    x = filled(3, 4)
    kernel = warmed(SHIFT, x, as_strided(filled(3, 9), (3, 5), (36, 4)))
    for row in range(-6, 7):
        actual, expected = filled(40), filled(40)
        assert observed(kernel, x, as_strided(actual[15:], (3, 5), (4 * row, 4)))[1] == (abs(row) == 6)
        jittir.interpret(SHIFT, x, as_strided(expected[15:], (3, 5), (4 * row, 4)))
        np.testing.assert_array_equal(actual, expected)


@cache
def storing(dtype):
    return function(f"k: {dtype}; B: {dtype}[1]", "B[0] = k")


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "uint64", "float32", "float64"])
def test_scalars_convert_as_in_the_interpreter(dtype):
    integers = [1, 0, -1, 127, 128, -129, 65535, 65536, 2**31, 2**24 + 1, 2**53 + 2**29 + 1, 2**63, -(2**70)]
    groups = [integers, [True, False], [np.True_, np.False_], np.array([1, -1, -128], "int8")]
    groups += [np.array([1, 255, 2**63, 2**64 - 1], "uint64")]
    if "float" in dtype:
        groups += [
            [0.1, -0.0, 1e39, 3.4028235e38, np.inf, np.nan, 1e-50],
            np.array([0.1, -np.inf], "float32"),
        ]
    kernel = jittir.compile(storing(dtype))
    for group in groups:
        assert [observed(kernel, group[0])[1] for _ in range(3)][-1]
        for value in group:
            actual, expected = (
                observed(kernel, value)[0],
                observed(jittir.interpret, storing(dtype), value)[0],
            )
            assert (
                actual == expected if isinstance(expected, tuple) else actual.tobytes() == expected.tobytes()
            )


def test_sizes_are_solved_as_in_the_interpreter():
    func = function(
        "A: int8[2 * n + 3]; C: int8[n * m]; D: int8[(n + m) // 2]; B: int64[m - 1]",
        "for i in range(m - 1):\n    B[i] = n * 100 + m",
    )
    kernel, successes = warmed(func, *[np.zeros(size, "int8") for size in (7, 6, 2)]), 0
    for sizes in product(range(10), range(7), range(3)):
        arrays = [np.zeros(size, "int8") for size in sizes]
        (actual, native), (expected, _) = observed(kernel, *arrays), observed(jittir.interpret, func, *arrays)
        assert repr(actual) == repr(expected) and native != isinstance(expected, tuple)
        successes += native
    assert successes > 5


def test_an_output_too_large_to_have_is_an_error():
    kernel = warmed(
        """
@T.prim_func
def f(n: T.int64, b: T.handle):
    B = T.match_buffer(b, (n, n), "int32")
    B[0, 0] = 1
""",
        2,
    )
    assert issubclass(natively(kernel, 2**29)[0], MemoryError)
    assert [observed(kernel, n)[0][0] for n in (-1, 2**31, 2**32)] == [ValueError] * 3


def test_a_failure_is_raised_without_a_second_run():
    func = function("A: int32[n]; k: int64; B: int32[1]", "B[0] = B[0] + 1\nB[0] = B[0] + A[k]")
    a, b = np.zeros(4, "int32"), np.zeros(1, "int32")
    kernel = warmed(func, a, 0, b)
    expected = observed(jittir.compile(func), a, 9, other := b.copy())[0]
    assert natively(kernel, a, 9, b) == expected and expected[0] is IndexError and b == other


def test_nothing_leaks():
    x, large, a, b = filled(2, 2), filled(32, 32), filled(4, dtype="int32"), filled(2, dtype="int32")
    shift, gather = warmed(SHIFT, x), warmed(GATHER, a, 0, b)
    watched = x, large, a, b, x.dtype, np.dtype("uint8"), np.ndarray, gather.__call__

    def churn(rounds):
        for _ in range(rounds):
            shift(x), shift(large), gather(a, 1, b)
            try:  # noqa: SIM105
                gather(a, 3, b)
            except IndexError:
                pass
        gc.collect()
        return (
            [sys.getrefcount(each) for each in watched],
            sys.getrefcount(None),
            tracemalloc.get_traced_memory(),
        )

    tracemalloc.start()
    try:
        before, after = churn(10), churn(5000)
    finally:
        tracemalloc.stop()
    assert before[0] == after[0] and abs(after[1] - before[1]) < 100 and after[2][0] - before[2][0] < 10_000


def test_a_dropped_kernel_goes_at_once_and_its_entry_keeps_the_code():
    x = filled(3, 3)
    kernel = warmed(SHIFT, x)
    call, gone, code = kernel.__call__, weakref.ref(kernel), weakref.ref(kernel._family.entry())
    del kernel
    assert gone() is None
    gc.collect()
    for view in x, x.T, x.T, x.T:
        np.testing.assert_array_equal(call(view), shifted(view))
    del call
    gc.collect()
    assert code() is None


def test_a_finalizer_in_a_cycle_can_still_call():
    x, results = filled(3, 3), []

    class Holder:
        def __del__(self):
            results.append(self.kernel(x))

    holder = Holder()
    holder.kernel, holder.cycle = warmed(SHIFT, x), holder
    del holder
    gc.collect()
    np.testing.assert_array_equal(results[0], shifted(x))


def test_a_long_kernel_lets_other_threads_run():
    body = "for i in range(k):\n    B[0] = B[0] * 31 + 7"
    state = np.zeros(1, "int32")
    kernel = warmed(function("k: int64; B: int32[1]", body), 1, state)
    interval, ran = sys.getswitchinterval(), []
    sys.setswitchinterval(100)  # Now a thread runs only when another lets go.
    try:
        go = threading.Event()
        other = threading.Thread(target=lambda: ran.append(go.wait()))
        other.start()
        go.set()
        for _ in range(2000):
            kernel(1000, state)
        assert not ran
        for _ in range(1000):
            if not ran:
                kernel(10**7, state)
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_entries_are_few():
    kernel = jittir.compile(storing("float64"))
    values = [np.dtype(code).type(1) for code in "?bBhHiIlLfd"]
    assert sum([observed(kernel, value)[1] for _ in range(3)][-1] for value in values) == MAX_ENTRIES


@pytest.mark.parametrize("field", ["DATA", "RANK", "SHAPE", "STRIDES", "BASE", "DTYPE", "FLAGS", "VALUE"])
def test_other_struct_offsets_keep_calls_in_python(monkeypatch, field):
    monkeypatch.setattr(abi.FieldOffset, field, getattr(abi.FieldOffset, field) + 8)
    monkeypatch.setattr(abi, "is_as_assumed", abi.is_as_assumed.__wrapped__)
    x = filled(2, 3)
    y, native = observed(warmed(SHIFT, x), x)
    assert not native
    np.testing.assert_array_equal(y, shifted(x))


def test_a_traced_argument_takes_over_the_call():
    class Traced:
        def __jittir_call__(self, func, args, kwargs):
            return func, args, kwargs

    x, traced = filled(2, 2), Traced()
    kernel = warmed(SHIFT, x)
    assert kernel(traced) == (SHIFT, (traced,), {})
    assert kernel(x, B=traced)[2] == {"B": traced}


def newest_variant(kernel):
    return list(kernel._family._variants.values())[-1].lowered


def test_few_channels_of_a_large_array_are_compiled_in():
    kernel = warmed(PLANES, filled(4, 4, 3, dtype="uint8"))
    for channels in 3, 2:
        for turn, rows in enumerate([100, 101, 102]):
            x = filled(rows, 90, channels, dtype="uint8")
            y, native = observed(kernel, x)
            np.testing.assert_array_equal(y, x.transpose(2, 0, 1))
            assert native == (turn == 2) and shuffles(newest_variant(kernel))
    x = filled(100, 90, 5, dtype="uint8")
    np.testing.assert_array_equal(natively(kernel, x), x.transpose(2, 0, 1))


@pytest.mark.parametrize(
    "view", [np.s_[:, :, ::-1], np.s_[:, ::-1], np.s_[::-1, 5:, ::-1]], ids=["bgr", "mirror", "cropped"]
)
def test_flipped_axes_are_shuffled(view):
    kernel = jittir.compile(PLANES)
    for turn, rows in enumerate([100, 101, 102]):
        x = Fenced(filled(rows, 90, 3, dtype="uint8")).array[view]
        y, native = observed(kernel, x)
        np.testing.assert_array_equal(y, x.transpose(2, 0, 1))
        assert native == (turn == 2) and shuffles(newest_variant(kernel))


def test_an_index_error_on_a_flipped_array_shows_the_index_as_written():
    with pytest.raises(IndexError, match="index 4 "):
        jittir.compile(GATHER)(filled(4, dtype="int32")[::-1], 3, filled(2, dtype="int32"))
