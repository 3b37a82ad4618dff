"""Calls that run as plain Python: refusals, storms of new cases, and arguments that a kernel cannot take."""

import gc
import queue
import signal
import threading
import warnings
import weakref
import zlib

import numpy as np
import pytest

import jittir
from jittir.dispatch import dispatcher, fallback
from jittir.dispatch.evaluator import evaluation
from jittir.trace.guards import Guards
from tests.support.jitted import assert_same, check, is_native, ramp


@pytest.fixture
def warned():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield caught


def boxed(x):
    y = x + 1
    return y.astype(object).astype(x.dtype)


def test_one_warning_names_the_line(warned):
    f = jittir.jit(boxed)
    for n in (3, 3, 4, 5, 6, 7):
        check(f, ramp(n))
    [warning] = warned
    assert warning.category is jittir.FallbackWarning
    assert (warning.filename, warning.lineno) == (__file__, boxed.__code__.co_firstlineno + 2)
    assert "astype(object)" in str(warning.message)
    assert f.explain(ramp(3)).startswith("boxed runs as plain Python")


def test_out_in_a_plain_run(warned):
    f, x = jittir.jit(lambda x: (boxed(x)[::-1], x[::-1])), ramp(4)
    other = np.zeros(4, "f4")
    with pytest.raises(ValueError, match="expected shape"):
        f(x, out=(other, np.zeros(5, "f4")))
    assert not other.any()
    assert list(map(id, f(x, out=(x, other)))) == [id(x), id(other)]
    assert_same((x, other), (ramp(4)[::-1] + 1, ramp(4)[::-1]))


def test_an_exception_of_the_function_s_own_comes_through_alone():
    def f(x):
        if x.shape[0] > 3:
            raise KeyError("too long")
        return x + 1

    jitted = jittir.jit(f)
    for _ in range(20):
        with pytest.raises(KeyError, match="too long") as caught:
            jitted(ramp(4))
        assert caught.value.__context__ is None
    check(jitted, ramp(3))
    assert jitted.compilations == 1


@pytest.mark.parametrize(
    ("error", "words"),
    [(jittir.InternalError("slip"), "bug in jittir"), (jittir.CompileError("deep"), "deep")],
)
def test_a_failure_of_the_compiler_is_met_once(monkeypatch, warned, error, words):
    attempts = []

    def failing(func, *_):
        attempts.append(func)
        raise error

    monkeypatch.setattr(dispatcher, "Kernel", failing)
    check(jittir.jit(lambda x: x + 1), ramp(3))
    assert len(attempts) == 1
    assert [words in str(each.message) for each in warned] == [True]


def test_a_storm_is_cut_short_and_what_recurs_is_compiled(warned):
    def f(x, k):
        return x + len(str(k))

    jitted = jittir.jit(f)
    for k in range(1000):
        assert_same(jitted(ramp(3), k), f(ramp(3), k))
    assert len(warned) <= 1 and jitted.compilations <= 8
    scaled = jittir.jit(lambda x, name: x + int(name))
    for k in range(1000):
        assert scaled(ramp(1), str(k))[0] == k + 1
    assert (before := scaled.compilations) <= 8
    assert "each value of name" in str(warned[-1].message)
    for _ in range(12):
        scaled(ramp(1), "-5")
    assert scaled.compilations == before + 1


def test_a_storm_names_the_line_that_fixed_the_trace(warned):
    def f(x, count):
        y = x + 1
        return np.stack([y] * count).sum(0)

    jitted = jittir.jit(f)
    for count in range(1, 60):
        assert_same(jitted(ramp(2), count), f(ramp(2), count))
    [warning] = warned
    assert jitted.compilations <= 8
    assert warning.lineno == f.__code__.co_firstlineno + 2
    assert "value of count" in str(warning.message) and "(here 8)" in str(warning.message)


def test_traces_that_keep_failing_become_rare(monkeypatch, warned):
    attempts, specialize = [], dispatcher.specialize
    monkeypatch.setattr(dispatcher, "specialize", lambda *args: attempts.append(1) or specialize(*args))
    f = jittir.jit(lambda x, name: boxed(x))
    for k in range(1000):
        f(ramp(2), str(k))
    assert len(attempts) <= 16 and len(warned) == 1


def test_cases_that_each_come_twice_stop_compiling(warned):
    f = jittir.jit(lambda x, name: x if name else -x)
    for k in range(300):
        f(ramp(1), str(k)), f(ramp(1), str(k))
    assert len(f._dispatcher.kinds) <= 24


def test_objects_are_not_kept_alive():
    class Request:
        gain = 2

    f, alive = jittir.jit(lambda x, request: x * request.gain), weakref.WeakSet()
    for _ in range(20):
        alive.add(request := Request())
        f(ramp(2), request)
    del request
    gc.collect()
    assert not alive and f.compilations == 1


def test_integers_in_tuples_become_run_time_values():
    f = jittir.jit(lambda x, box, widths, axes: np.pad(x[box[0] : box[1]], widths).transpose(axes))
    for k in range(20):
        check(f, ramp(30, 3), (k, k + 2 + k % 3), ((k, 1), [2, k % 4]), (1, 0))
    assert f.compilations <= 3 and is_native(f)
    kernel = f.kernel(ramp(30, 3), (1, 5), ((1, 1), [2, 2]), (1, 0))
    assert kernel(ramp(30, 3)).shape == (7, 6)


def test_dicts_go_through_the_native_entry():
    f = jittir.jit(lambda sample: {"image": sample["image"] * sample["gain"], "tag": None})
    for gain in (1.5, 2.5):
        check(f, {"image": ramp(3), "gain": gain})
    assert is_native(f) and f.compilations == 1
    check(f, {"gain": 2.0, "image": ramp(3)})


def test_strings_that_a_sample_only_carries_cost_no_traces():
    def normalize(sample):
        sample["image"] = sample["image"] / 2
        return sample

    f = jittir.jit(normalize)
    for k in range(30):
        sample = {"image": ramp(3), "path": f"{k}.png"}
        assert f(sample) is sample
        assert_same(sample, {"image": ramp(3) / 2, "path": f"{k}.png"})
    assert f.compilations == 1


def shift(source, target):
    target[1:] = source[:-1]
    target[0] = source[-1]
    return target


def test_a_written_argument_comes_back_as_itself():
    f = jittir.jit(shift)
    for _ in range(4):
        target = np.zeros(4, "f4")
        assert f(ramp(4), target) is target
        assert_same(target, np.roll(ramp(4), 1))
    assert is_native(f)
    target.flags.writeable = False
    with pytest.raises(ValueError, match="assignment destination is read-only"):
        f(ramp(4), target)


def test_written_arguments_that_overlap_run_plain(warned):
    f = jittir.jit(shift)
    for start in (4, 4, 4, 0, 1, 3):
        actual, expected = ramp(8), ramp(8)
        f(actual[:4], actual[start : start + 4]), shift(expected[:4], expected[start : start + 4])
        assert_same(actual, expected)
    assert ["shares memory" in str(each.message) for each in warned] == [True]
    with pytest.raises(jittir.TraceError, match="shares memory"):
        jittir.jit(shift, strict=True)(actual, actual)


def test_subclasses_keep_their_meaning(warned):
    class Tagged(np.ndarray):
        pass

    f = jittir.jit(lambda x: np.flip(x) * 2)
    check(f, ramp(3))
    assert type(f(ramp(3).view(Tagged))) is Tagged
    assert f(np.ma.masked_greater(ramp(3), 2)).tolist() == [None, 4, 2]
    assert len(warned) == 2


def test_a_step_never_sees_a_value_that_is_wrong_for_arguments_that_overlap(warned):
    def f(source, target):
        target[0] = 50
        return np.random.poisson(source)

    for is_traced in (False, True):
        jitted = jittir.jit(f)
        if is_traced:
            jitted(ramp(3), ramp(3))
        results = []
        for function in (f, jitted):
            np.random.seed(0)
            results.append(function(x := ramp(3), x))
        assert_same(*results)


def test_a_handler_sees_an_error_that_follows_a_write(warned):
    def f(x, indices):
        x[0] += 1
        try:
            return x[indices]
        except IndexError:
            return x[:2] * 0

    jitted = jittir.jit(f)
    for indices in ([0, 1], [0, 1], [0, 1], [0, 9]):
        actual, expected = ramp(3), ramp(3)
        assert_same((jitted(actual, np.array(indices)), actual), (f(expected, np.array(indices)), expected))


def test_a_write_is_made_once_before_an_error():
    def late(x, indices):
        x[0] += 1
        return x[indices]

    def early(x, indices):
        x[:2] += x[indices]

    for function, expected in (late, [2, 2, 3]), (early, [1, 2, 3]):
        f = jittir.jit(function)
        for _ in range(3):
            f(ramp(3), np.array([0, 1]))
        with pytest.raises(IndexError):
            f(x := ramp(3), np.array([0, 9]))
        assert x.tolist() == expected


def test_c_code_that_wants_real_arrays(warned, tmp_path):
    check(jittir.jit(lambda x: x + zlib.crc32(x * 2) % 7), ramp(4))
    assert not warned

    def read(x, file):
        y = x * 0
        file.readinto(y)
        return y + 1

    (path := tmp_path / "data").write_bytes(ramp(8).tobytes())
    with path.open("rb") as file:
        f = jittir.jit(read)
        assert [f(ramp(4), file).tolist() for _ in range(2)] == [[2, 3, 4, 5], [6, 7, 8, 9]]
    [warning] = warned
    assert "readinto" in str(warning.message)


@pytest.mark.skipif(not hasattr(signal, "SIGALRM"), reason="needs SIGALRM")
@pytest.mark.parametrize("step", ["Kernel", "specialize"])
def test_what_a_signal_handler_raises_comes_through(monkeypatch, step):
    def time_out(*_):
        raise TimeoutError

    monkeypatch.setattr(dispatcher, step, lambda *_: signal.raise_signal(signal.SIGALRM))
    previous = signal.signal(signal.SIGALRM, time_out)
    try:
        with pytest.raises(TimeoutError):
            jittir.jit(lambda x: x + 1)(ramp(3))
    finally:
        signal.signal(signal.SIGALRM, previous)


def test_a_step_may_wait_for_another_thread_that_has_to_trace(monkeypatch):
    monkeypatch.setattr(dispatcher, "_SECONDS_FOR_A_TURN", 0.05)
    asked, answers = queue.SimpleQueue(), queue.SimpleQueue()

    @jittir.jit
    def f(x, waits):
        if waits:
            asked.put(None)
            return x + answers.get(timeout=30)
        return x * 2

    helper = threading.Thread(target=lambda: answers.put(asked.get(timeout=30) or f(ramp(3), False)))
    helper.start()
    assert_same(f(ramp(3), True), ramp(3) * 3)
    helper.join()


def test_recursion_is_inlined_or_runs_plain(warned, monkeypatch):
    monkeypatch.setattr(evaluation, "MAX_EVALUATED_DEPTH", 6)

    @jittir.jit
    def pyramid(x, levels):
        return [x] if levels == 0 else [x, *pyramid(x[::2] + 1, levels - 1)]

    check(pyramid, ramp(16), 3)
    assert not warned

    @jittir.jit
    def count_down(x, n):
        return count_down(x + 1, n - 1) if n else x

    assert_same(count_down(ramp(2), 40), ramp(2) + 40)
    assert len(warned) <= 2 and count_down.compilations <= 8


def test_captured_state_that_keeps_changing_is_named_and_compiled_once_it_rests(warned):
    settings = {}
    f = jittir.jit(lambda x: x + int(settings["offset"]))
    for k in range(1000):
        settings["offset"] = str(k)
        assert f(ramp(1))[0] == k + 1
    assert (before := f.compilations) <= 8
    assert ["settings['offset']" in str(each.message) for each in warned] == [True]
    for _ in range(20):
        f(ramp(1))
    assert f.compilations == before + 1


def test_a_loop_that_tests_its_data_is_given_up_early(warned):
    def halve(x):
        while x.max() > 1e-9:
            x = x / 2
        return x

    f = jittir.jit(halve)
    for k in range(1, 30):
        assert_same(f(ramp(k) ** 3), halve(ramp(k) ** 3))
    [warning] = warned
    assert f.compilations <= 5 and warning.lineno == halve.__code__.co_firstlineno + 1


def test_a_kernel_takes_a_subclass_as_an_array_and_a_call_still_does_not(warned):
    class Tagged(np.ndarray):
        pass

    f, x = jittir.jit(lambda x: x * 2), ramp(3).view(Tagged)
    assert_same(f.kernel(x)(x), ramp(3) * 2)
    assert type(f(x)) is Tagged


@pytest.mark.parametrize(("seconds", "rests"), [(1e-6, True), (1e-2, False)])
def test_rejection_sampling_stays_plain_only_if_it_is_cheap(warned, monkeypatch, seconds, rests):
    def sample(x, rng):
        while True:
            top = rng.integers(0, 40)
            if top < 4:
                return x[top : top + 2] + 1

    clock, searches = iter(np.arange(10_000) * seconds), []
    monkeypatch.setattr(fallback, "perf_counter", lambda: float(next(clock)))
    monkeypatch.setattr("jittir.dispatch.storms._MAX_UNUSED", 1)
    monkeypatch.setattr("jittir.dispatch.storms.Budget.allows", lambda self, case: False)
    search = dispatcher.Dispatcher._run
    monkeypatch.setattr(dispatcher.Dispatcher, "_run", lambda *args: searches.append(1) or search(*args))
    f, x, ours, theirs = jittir.jit(sample), ramp(8), np.random.default_rng(0), np.random.default_rng(0)
    for call in range(200):
        if call == 100:
            searches.clear()
        assert_same(f(x, ours), sample(x, theirs))
    assert bool(searches) != rests


def test_a_while_that_guards_each_turn_keeps_its_sizes_constant(monkeypatch):
    def walk(x):
        y, i = np.zeros_like(x), 0
        while True:
            y[i] = x[i] + i
            if i >= len(x) - 1:
                return y
            i += 1

    guards, holds = [], Guards.holds
    monkeypatch.setattr(Guards, "holds", lambda g, c: guards.append(len(g.conditions)) or holds(g, c))
    f = jittir.jit(walk, dynamic=True, strict=True)
    check(f, ramp(60))
    assert 0 < max(guards) < 40
