"""Arguments, results and `out=`. Each call is repeated, so that the native entry answers it too."""

import array
import inspect
from collections import namedtuple

import numpy as np
import pytest

import jittir
from tests.support.jitted import assert_same, check, is_native, ramp

Pair = namedtuple("Pair", "left right")


def test_the_decorator_keeps_name_doc_and_signature():
    @jittir.jit(vectorize=False)
    def double(x, times=2):
        """Twice."""
        return x * times

    assert (double.__name__, double.__doc__) == ("double", "Twice.")
    assert list(inspect.signature(double).parameters) == ["x", "times"]
    assert double.compilations == 0
    check(double, ramp(5))
    check(double, times=3, x=ramp(5))
    assert is_native(double)
    assert double.kernel(ramp(5)) is double.kernel(ramp(5))
    assert double.compilations == 2


@pytest.mark.parametrize(
    ("keywords", "error"),
    [({"fast": True}, TypeError), ({"dynamic": "yes"}, TypeError), ({"copy": False}, ValueError)],
)
def test_bad_options_are_refused_at_once(keywords, error):
    with pytest.raises(error, match=next(iter(keywords))):
        jittir.jit(**keywords)


def test_a_cold_call_makes_no_native_entry():
    f = jittir.jit(lambda x: x + 1)
    f(ramp(3))
    assert not is_native(f)


def test_trees_go_in_and_come_out():
    f = jittir.jit(
        lambda d, p: {"sum": d["a"] + d["b"][0], "rest": [Pair(p.right, None), "text", p.left.shape]}
    )
    check(f, {"a": ramp(4), "b": [ramp(4) * 2]}, Pair(ramp(2, 3), ramp(3)))
    g = jittir.jit(lambda xs: (xs[0] + xs[1], [xs[0], xs[0]], 7))
    check(g, [ramp(4), ramp(4) * 3])
    assert is_native(g)


def test_results_without_axes_have_numpy_s_types():
    check(jittir.jit(lambda x: (x.max(), x[:1].reshape(()), x[2])), ramp(4))
    check(jittir.jit(lambda x, s: (x.shape[0] * 2, s * 2), dynamic=True), ramp(4), 1.5)


def test_results_are_fresh_and_contiguous():
    x, f = ramp(40, 50), jittir.jit(lambda x: (x, x.T, np.arange(3)))
    for _ in range(3):
        same, flipped, constant = f(x)
        assert_same(constant, np.arange(3))
        constant += 1
        assert not np.shares_memory(same, x)
        assert flipped.flags.c_contiguous
        assert flipped.ctypes.data % 128 == 0


def test_numbers_are_run_time_arguments():
    f = jittir.jit(lambda x, k, s, t: x * k + s - t)
    for k in range(-3, 4):
        check(f, ramp(5), k, k / 7, np.float32(k))
    assert f.compilations == 1


def test_static_arguments_are_told_apart_by_type_and_bits():
    f = jittir.jit(lambda x, values: x * values[-1])
    for value in (1, True, 1.0, 0.0, -0.0, 2**40, 1):
        check(f, ramp(3, dtype="int64"), (*range(9), value))
    g = jittir.jit(lambda x, key, dtype, mode: np.pad(x[key], 1, mode).astype(dtype))
    for rest in [
        (slice(1, 3), np.int8, "edge"),
        (slice(1, 4), np.int8, "edge"),
        (..., np.dtype("f8"), "wrap"),
    ]:
        check(g, ramp(5), *rest)


def test_an_integer_beyond_64_bits_is_static():
    f = jittir.jit(lambda x, k: x * k)
    for k in (3, 2**62, 2**70):
        check(f, ramp(3), k)


def test_only_the_scalars_that_python_needs_are_pinned():
    f = jittir.jit(lambda x, s, t: x * t if s > 0 else x - t)
    for s, t in [(1.0, 2.0), (-1.0, 2.0), (1.0, 3.0), (-1.0, 4.0)]:
        check(f, ramp(3), s, t)
    assert f.compilations == 2


def test_type_tests_take_the_same_branch():
    f = jittir.jit(lambda x, k: x + (k if type(k) is int else 100))
    check(f, ramp(3), 2)
    check(f, ramp(3), 2.0)


def test_out_is_written_and_returned():
    f, x = jittir.jit(lambda x: np.pad(x, 1)), ramp(3, 4)
    for out in (np.empty((5, 6), "f4"), np.empty((6, 5), "f4").T, np.empty((5, 12), "f4")[:, ::-2]):
        for _ in range(3):
            out[...] = -1
            assert f(x, out=out) is out
            assert_same(out, np.pad(x, 1))
    for _ in range(3):
        assert_same(f(x, out=None), np.pad(x, 1))


def test_out_for_several_results():
    f, x = jittir.jit(lambda x: (x + 1, x.max())), ramp(4)
    for _ in range(3):
        first, second = np.empty(4, "f4"), np.empty((), "f4")
        assert list(map(id, f(x, out=(first, second)))) == [id(first), id(second)]
        assert_same((first, second[()]), (x + 1, x.max()))
        assert_same(f(x, out=(first, None)), (x + 1, x.max()))


def test_a_bad_out_is_refused_before_anything_is_written():
    f, x = jittir.jit(lambda x: (x + 1, x + 2)), ramp(4)
    good, frozen = np.zeros(4, "f4"), np.zeros(4, "f4")
    frozen.flags.writeable = False
    for _ in range(3):
        f(x, out=(np.empty(4, "f4"), np.empty(4, "f4")))
    for out, error, words in [
        (good, ValueError, "a tuple of 2"),
        ((good, np.zeros(5, "f4")), ValueError, r"out\[1\]: expected shape \(4,\), got \(5,\)"),
        ((good, np.zeros(4)), TypeError, "expected dtype float32, got float64"),
        ((good, frozen), ValueError, "read-only"),
        ((good, [0] * 4), TypeError, "got list"),
        ((good, good[::-1]), ValueError, "share memory"),
        ((good, np.ma.zeros(4, "f4")), TypeError, "masked"),
    ]:
        with pytest.raises(error, match=words):
            f(x, out=out)
        assert not good.any()


def test_out_may_overlap_an_input():
    f = jittir.jit(lambda x: x[::-1] + x)
    for shift in (0, 0, 0, 1, 30):
        memory = ramp(100) ** 2
        x, out = memory[:50], memory[shift : shift + 50]
        expected = x[::-1] + x
        assert_same(f(x, out=out), expected)


def test_buffers_and_dlpack_objects():
    class Tensor:
        def __init__(self, data):
            self.__dlpack__, self.data = data.__dlpack__, data

        def __dlpack__(self, **keywords): ...

        def __dlpack_device__(self):
            return self.data.__dlpack_device__()

    f = jittir.jit(lambda x: x[::-1] * 2)
    for _ in range(3):
        out = array.array("f", [0] * 4)
        assert f(Tensor(ramp(4)), out=out) is out
        assert_same(np.asarray(out), ramp(4)[::-1] * 2)
        assert_same(f(bytearray([1, 2])), np.array([4, 2], "u1"))
        assert_same(f(b"\x01\x03"), np.array([6, 2], "u1"))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_lossy_subclasses_are_refused_by_name():
    f = jittir.jit(lambda image: image * 2, strict=True)
    check(f, ramp(2, 2))
    with pytest.raises(TypeError, match=r"image.*MaskedArray"):
        f(np.ma.masked_array(ramp(2, 2)))
    with pytest.raises(TypeError, match=r"image.*matrix"):
        f(np.matrix(ramp(2, 2)))


def test_a_function_s_own_out_means_what_it_means_without_jit():
    @jittir.jit
    def accumulate(x, out=None):
        if out is None:
            return x * 2
        out[1:] += x[1:]
        return out

    check(accumulate, ramp(4))
    for _ in range(3):
        out = np.ones(4, "f4")
        assert accumulate(ramp(4), out=out) is accumulate(ramp(4), out) is out
        assert_same(out, np.concatenate([np.ones(1, "f4"), 1 + 2 * ramp(4)[1:]]))
    check(jittir.jit(lambda out: out + 1), np.broadcast_to(np.float32(1), 3))
    check(jittir.jit(lambda x, out: x.astype(out)), ramp(3), out="int8")


def test_copy_none_gives_views_where_the_strides_allow():
    f, x = jittir.jit(lambda x: x[1:].reshape(-1)[::2], copy=None), ramp(4, 6)
    check(f, x)
    assert np.shares_memory(f(x), x)
    assert f.compilations == 0
    strided = ramp(6, 4).T
    check(f, strided)
    assert not np.shares_memory(f(strided), strided)
    assert np.shares_memory(f(x), x)
    view, computed = jittir.jit(lambda x: (x.T, x + 1), copy=None)(x)
    assert np.shares_memory(view, x)
    assert_same(computed, x + 1)


def test_methods():
    class Scaler:
        def __init__(self, factor):
            self.factor = factor

        @jittir.jit
        def apply(self, x):
            return x * self.factor

    two, three, x = Scaler(2), Scaler(3), ramp(3)
    for _ in range(3):
        assert_same((two.apply(x), three.apply(x)), (x * 2, x * 3))
    two.factor = 5
    assert_same(two.apply(x, out=np.empty_like(x)), x * 5)
    assert isinstance(two.apply.kernel(x), jittir.Kernel)
    assert two.apply.compilations == 2


def test_a_jitted_function_is_inlined():
    inner = jittir.jit(lambda x, k: np.pad(x, k))

    def outer(x):
        target = np.zeros_like(x, shape=7)
        inner(x, 2, out=target)
        return inner(target, 1) + 1

    check(jittir.jit(outer), ramp(3))
    before = inner.compilations
    jittir.jit(outer)(ramp(3, dtype="int8"))
    assert inner.compilations == before


def test_an_inlined_result_does_not_alias_its_input():
    flip = jittir.jit(lambda x: x[::-1])

    def outer(x):
        y = x + 1
        z = flip(y)
        z[0] = 0
        return y, z

    check(jittir.jit(outer), ramp(3))


def test_errors_come_out_as_they_are_and_leave_the_function_usable():
    f = jittir.jit(lambda x, y: x + y)
    with pytest.raises(ValueError, match="broadcast"):
        f(ramp(3), ramp(4))
    with pytest.raises(TypeError, match="missing"):
        f(ramp(3))
    check(f, ramp(5), ramp(5))
    with pytest.raises(jittir.TraceError, match="returns and stores arrays"):
        jittir.jit(lambda x: iter([x]), strict=True)(ramp(3))


def test_the_lowering_of_a_call_can_be_run_by_hand():
    weights = ramp(3)
    func, options, arguments = jittir.jit(lambda x, k: x * weights + k)._lowering(ramp(3), 2)
    jittir.Kernel(func, options)(*arguments)
    assert_same(arguments[-1], ramp(3) * weights + 2)
