"""Which sizes are compiled in, and how many compilations that costs."""

import gc
import os
import select
import threading
import weakref

import numpy as np
import pytest

import jittir
from jittir.dispatch import dispatcher, traces
from jittir.runtime.entry import Entry
from tests.support.jitted import assert_same, check, ramp


def input_shape(jitted, *args):
    return [extent.value for extent in jitted._lowering(*args).func.params[0].shape]


def tiles(image):
    h, w, c = image.shape
    padded = np.pad(image, ((0, -h % 8), (0, -w % 8), (0, 0)))
    return padded.reshape(-1, 8, padded.shape[1] // 8, 8, c).transpose(0, 2, 1, 3, 4).astype(np.float32)


def test_200_image_sizes_take_at_most_4_compilations():
    f, rng = jittir.jit(tiles), np.random.default_rng(0)
    for h, w in [(32, 32), (33, 32), *rng.integers(1, 70, (198, 2))]:
        image = ramp(h, w, 3, dtype="uint8")
        assert_same(f(image), tiles(image))
    assert f.compilations <= 4
    assert input_shape(f, image) == [None, None, 3]


def test_sizes_that_change_one_by_one_stop_costing():
    f, shape = jittir.jit(lambda x: x[..., ::-1]), [17, 17, 17, 17, 2]
    for axis in (0, 0, 1, 2, 3):
        shape[axis] += 1
        check(f, ramp(*shape, dtype="uint8"))
    assert f.compilations == 4
    assert input_shape(f, ramp(*shape, dtype="uint8")) == [None, None, None, None, 2]


def test_static_code_keeps_its_shape():
    f = jittir.jit(lambda x: np.pad(x, 1))
    f(ramp(4, 5))
    check(f, ramp(6, 5))
    assert input_shape(f, ramp(7, 5)) == [None, 5]
    assert input_shape(f, ramp(4, 5)) == [4, 5]


def test_the_native_entry_of_symbolic_code_leaves_static_shapes_alone(monkeypatch):
    f = jittir.jit(lambda x: x + 1)
    f(ramp(4))
    check(f, ramp(6))
    runs, run = [], Entry.run
    monkeypatch.setattr(
        Entry, "run", lambda entry, values, sizes: runs.append(sizes) or run(entry, values, sizes)
    )
    f(ramp(7)), f(ramp(4))
    assert runs == [()]


@pytest.mark.parametrize(("dynamic", "compilations"), [(True, 1), (None, 2), (False, 4)])
def test_dynamic_forces_either(dynamic, compilations):
    f = jittir.jit(lambda x, k: np.pad(x, k), dynamic=dynamic)
    for n in (3, 4, 5, 6, 3):
        check(f, ramp(n), n - 1)
    assert f.compilations == compilations


@pytest.mark.parametrize("dynamic", [True, None])
def test_sizes_0_and_1_and_branches_get_guards(dynamic):
    f = jittir.jit(lambda x, y: (x + y)[1:] if x.shape[0] < 5 else x - y, dynamic=dynamic)
    for _ in range(2):
        for n, m in [(3, 3), (4, 4), (1, 4), (4, 1), (0, 1), (0, 0), (1, 1), (7, 7), (7, 1)]:
            check(f, ramp(n), ramp(m) * 2)
    with pytest.raises(ValueError, match="broadcast"):
        f(ramp(3), ramp(4))


def test_a_symbolic_trace_that_fails_is_specialised_again():
    f = jittir.jit(lambda x: x * {2: 1.5, 3: 2.5}[x.shape[1]])  # A symbolic size cannot be a key.
    for shape in [(4, 2), (5, 3), (6, 3), (7, 2)]:
        check(f, ramp(*shape))
    assert input_shape(f, ramp(9, 3)) == [None, 3]
    assert f.compilations == 3


def test_old_specializations_are_let_go(monkeypatch):
    monkeypatch.setattr(traces, "MAX_SPECIALIZATIONS", 3)
    f = jittir.jit(lambda x: x + 1, dynamic=False)
    kernels = [weakref.ref(f.kernel(ramp(n))) for n in range(1, 7)]
    gc.collect()
    assert [kernel() is not None for kernel in kernels] == [False] * 3 + [True] * 3
    check(f, ramp(1))


def test_nothing_outlives_the_function():
    f, x = jittir.jit(lambda x: x + 1), ramp(3)
    check(f, x)
    argument, kernel = weakref.ref(x), weakref.ref(f.kernel(x))
    del x
    gc.collect()
    assert argument() is None
    del f
    gc.collect()
    assert kernel() is None


def test_threads_compile_once():
    f, barrier, results = jittir.jit(lambda x: np.pad(x, 2)), threading.Barrier(6), []

    def work():
        barrier.wait()
        results.extend(f(ramp(5)) for _ in range(20))

    threads = [threading.Thread(target=work) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_same(results, [np.pad(ramp(5), 2)] * 120)
    assert f.compilations == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.filterwarnings("ignore:.*returns a bytes:jittir.FallbackWarning")
def test_a_child_is_not_held_up_by_a_trace_in_its_parent():
    started, release, results = os.pipe(), os.pipe(), []

    def slow(x):
        if x.ndim == 2:
            os.write(started[1], b".")
            select.select(release[:1], (), ())
        return x + 1

    f = jittir.jit(slow)
    thread = threading.Thread(target=lambda: results.append(f(ramp(2, 2))))
    thread.start()
    os.read(started[0], 1)
    if (child := os.fork()) == 0:
        try:
            import signal

            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(30)
            os._exit(int(not np.array_equal(f(ramp(3)), ramp(3) + 1)))
        finally:
            os._exit(2)
    os.write(release[1], b".")
    thread.join()
    for end in (*started, *release):
        os.close(end)
    assert os.waitpid(child, 0)[1] == 0
    assert_same(results, [ramp(2, 2) + 1])


def test_a_size_that_python_takes_as_an_int_is_compiled_in():
    f = jittir.jit(lambda x: sum(x[k] for k in range(len(x))), dynamic=True)
    for shape in [(2, 5), (3, 5), (3, 6)]:
        check(f, ramp(*shape))
    assert input_shape(f, ramp(3, 7)) == [3, None]
    assert f.compilations == 2


def test_symbolic_code_that_does_not_compile_gives_way_to_static(monkeypatch):
    def static_only(func, *rest):
        if func.sizes:
            raise jittir.CompileError("too deep")
        return jittir.Kernel(func, *rest)

    monkeypatch.setattr(dispatcher, "Kernel", static_only)
    f = jittir.jit(lambda x: x + 1)
    for n in (2, 3):
        check(f, ramp(n))
    assert input_shape(f, ramp(3)) == [3]


@pytest.mark.parametrize("kind", [np.int32, np.int64])
def test_numpy_integers_as_offsets_cost_no_compilation_each(kind):
    @jittir.jit
    def shifted(x, top, left):
        window = np.pad(x, ((left % 3, 0), (0, 0)))[top : min(top + 4, x.shape[0]), left - 1 : left + 3]
        return window * top, jittir.crop(x, (top - 2, -left), 3, "edge")

    x = ramp(16, 16)
    for top, left in np.random.default_rng(0).integers(1, 10, (40, 2)).astype(kind):
        for got, expected in zip(shifted(x, top, left), shifted.__wrapped__(x, top, left), strict=True):
            assert_same(got, expected)
    assert shifted.compilations <= 4


@pytest.mark.parametrize("kind", [np.int32, np.int64])
def test_numpy_integers_still_wrap_and_divide_by_zero(kind):
    mixed = jittir.jit(lambda a, b: (a * b + 1, -a, a // b, 7 % b, a < b, a - np.int64(1)))
    limits = np.iinfo(kind)
    for a, b in [(3, 2), (-7, 2), (7, -2), (5, 0), (2**30, 2**30), (limits.min, 3), (2, limits.max)]:
        with np.errstate(all="ignore"):
            expected = mixed.__wrapped__(kind(a), kind(b))
        for _ in range(3):  # The last goes through the native entry.
            assert repr(mixed(kind(a), kind(b))) == repr(expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_float_sum_does_not_depend_on_earlier_calls(dtype):
    def total(x):
        return x.sum(-1)

    rng, general = np.random.default_rng(0), jittir.jit(total, dynamic=True)
    for length in (200, 3, 100):
        x = rng.random((50, length), dtype)
        assert_same(general(x), jittir.jit(total)(x))


@pytest.mark.parametrize("kind", [np.uint8, np.int64])
def test_a_numpy_integer_repeats_a_list(kind):
    repeated = jittir.jit(lambda x, n: np.stack([x] * n + n * [-x]))
    for n in (2, 3):
        assert_same(repeated(ramp(3), kind(n)), repeated.__wrapped__(ramp(3), kind(n)))


def test_it_makes_no_difference_which_of_several_arrays_is_the_longest():
    def pad_in_front(rows):
        longest = max(len(row) for row in rows)
        batch = np.zeros((len(rows), longest))
        for k, row in enumerate(rows):
            batch[k, -len(row) :] = row[-longest:]
        return batch

    f = jittir.jit(pad_in_front, dynamic=True)
    for lengths in [(9, 4, 5), (4, 9, 5), (5, 4, 9), (7, 7, 7)]:
        rows = [np.arange(1.0, n + 1) for n in lengths]
        np.testing.assert_array_equal(f(rows), pad_in_front(rows))
    assert f.compilations == 1
