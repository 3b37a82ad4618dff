"""Objects keep their identity and arrays their shared memory, through steps, stores and results."""

import functools
import queue
import random
from types import SimpleNamespace

import numpy as np
import pytest

import jittir
from tests.support.twins import Program, compare, compiled, plain, vector, whole


@whole
def test_a_stored_view_of_an_argument_shares_its_memory():
    samples = []

    def f(sample):
        sample["crop"] = sample["image"][1:5].reshape(2, 2).T
        sample["image"] += 1

    def arguments(call):
        samples.append({"image": vector(call)[0]})
        return (samples[-1],)

    return Program(f, arguments, state=lambda: samples[-1]["image"].fill(9))


@whole
def test_a_stored_view_of_captured_state_shares_its_memory():
    state = SimpleNamespace(whole=np.zeros(6))

    def f(x):
        state.part = state.whole[1:]
        return x + 1

    return Program(f, state=lambda: state.whole.fill(7))


@whole
def test_what_is_stored_is_a_view_only_where_numpy_makes_one():
    state = SimpleNamespace()

    def f(x):
        state.whole, state.flat, state.dense = x, x.ravel(), np.ascontiguousarray(x)
        return x + 1

    return Program(f, lambda call: (np.ones(6)[:: 1 + call // 3][:3],), state=lambda: state.whole.fill(7))


@plain("an array and a view of it are kept")
def test_a_new_array_is_stored_with_a_view_of_it():
    state = SimpleNamespace()

    def f(x):
        state.whole = x + 1
        state.part = state.whole[1:]

    return Program(f, state=lambda: state.whole.fill(7))


@plain("a host step returns a view")
def test_a_view_from_a_step_is_stored():
    state = SimpleNamespace(whole=np.arange(6.0))

    def f(x):
        state.part = np.trim_zeros(x)
        state.whole = x

    return Program(f, state=lambda: state.whole.fill(7))


@whole
def test_an_array_in_the_right_order_is_itself():
    def f(x):
        y = np.ascontiguousarray(x)
        y = y.copy() if y is x else y
        y[0] = 9
        return y

    return f


@compiled
def test_a_choice_gives_the_very_object():
    pool = [{"image": np.zeros(1), "uses": [0]}, {"image": np.ones(1), "uses": [0]}]

    def f(x):
        chosen = random.choice(pool)
        chosen["image"] += 1
        chosen["uses"][0] = 1
        return x * chosen["image"]

    return f


@compiled
def test_a_choice_of_functions():
    return lambda x: random.choice([np.flip, lambda y: y + 1])(x)


@plain("a jitted function returns")
def test_a_choice_is_made_once_in_a_call_that_turns_plain():
    return lambda x: (random.choice([np.flip, np.negative])(x), lambda: 0)


@pytest.mark.parametrize("draw", [lambda pool: random.sample(pool, 1)[0], np.random.choice])
def test_other_draws_of_objects(draw):
    def make():
        pool = [{"count": 0}, {"count": 5}]

        def f(x):
            draw(pool)["count"] += 1
            return x + 1

        return f

    assert "may share memory" in compare(make)[1][0]


@plain("may keep the array")
def test_an_array_in_a_tuple_goes_into_a_queue():
    results = queue.SimpleQueue()
    return Program(lambda x: results.put((x + 1, 0)), state=lambda: results.get()[0].flags.writeable)


@pytest.mark.parametrize("change", [lambda y: y.resize(3, refcheck=False), lambda y: y.setflags(write=False)])
def test_methods_that_change_the_array_object(change):
    def f(x):
        change(y := x + 1)
        return y

    assert compare(lambda: f)[1]


@pytest.mark.parametrize("bad_call", [0, 4])
@pytest.mark.parametrize(
    ("risky", "good", "bad"),
    [(lambda x, k: x[k], np.array([1]), np.array([9])), (lambda x, k: x * (1 / k), 2.0, 0.0)],
)
def test_nothing_is_drawn_after_an_error(risky, good, bad, bad_call):
    def f(x, k):
        return risky(x, k) + np.random.rand()

    def arguments(call):
        return np.arange(6.0), bad if call == bad_call else good

    jitted, causes = compare(lambda: Program(f, arguments))
    assert jitted.compilations and not causes


@whole
def test_bytes_that_are_only_carried_stay_bytes():
    def f(sample):
        return {"image": sample["image"] + isinstance(sample["raw"], bytes), "raw": sample["raw"]}

    return Program(f, lambda call: ({"image": vector(call)[0], "raw": b"abc"},))


@pytest.mark.parametrize("use", [lambda b: b[0] + b[1], lambda b: b == b"\xff", lambda b: len(b + b), sum])
def test_bytes_keep_their_meaning(use):
    compare(lambda: Program(lambda x, b: x * use(b), lambda call: (*vector(call), b"\xff\xfe")))


@whole
def test_a_set_is_iterated_in_its_own_order():
    digits = set(range(100))
    digits -= set(range(100)) - {3, 17, 40, 64}
    return lambda x: (x[:4] + np.array(list(digits)), [digit for digit in digits])  # noqa: C416


@plain("might read what was just assigned")
def test_a_cache_is_filled_after_a_write():
    state = SimpleNamespace(gain=1)
    gain = functools.cache(lambda: state.gain)

    def f(x):
        state.gain += 1
        return x * gain()

    return Program(f)


def test_attributes_of_a_jitted_function_are_guarded():
    f = jittir.jit(lambda x: x * f.gain)
    for f.gain in (1, 1, 1, 1, 2, 3):
        assert f(np.ones(1)) == f.gain


def test_only_what_python_binds_becomes_a_method():
    class Tools:
        double = jittir.jit(staticmethod(lambda x: x * 2))
        negate = jittir.jit(np.negative)

    tools = Tools()
    assert tools.negate(np.ones(1)) == -1
    assert tools.double(np.ones(1)) == 2
    assert jittir.jit(lambda x: tools.negate(x) + 1, strict=True)(np.ones(1)) == 0


@whole(kernels=2)
def test_a_large_container_is_guarded_by_what_is_read():
    def f(x, table, frames):
        table[2] = 5
        return x[:1] * table[1] + frames[-1]

    return Program(
        f, lambda call: (np.ones(3), [call // 3] * 300, [np.full(1, call + k) for k in range(300)])
    )


@pytest.mark.parametrize(
    "value", [lambda k: np.zeros(2, f"S{k + 1}"), lambda k: np.dtype("bBhHiIlLfd"[k % 10]).type(k)]
)
def test_new_dtypes_are_no_storm(value):
    f = jittir.jit(lambda x: np.tile(x, 2), llvm_opt=False)
    with pytest.warns(jittir.FallbackWarning, match="new ones keep coming"):
        for k in range(10):
            assert f(value(k)).tolist() == np.tile(value(k), 2).tolist()
    assert f.compilations <= 8


@whole
def test_the_last_row_of_a_loop_is_stored():
    state = SimpleNamespace()

    def f(x):
        for row in x:
            last = row
        state.last, state.whole = last, x

    return Program(f, lambda call: (np.full((40, 2), call),), state=lambda: state.whole.fill(9))


def test_asarray_of_a_buffer_is_an_array():
    array, first = jittir.jit(lambda b: (np.asarray(b), np.asarray(b)[0]), strict=True)(bytearray(b"ab"))
    assert (array.tolist(), first) == ([97, 98], 97)


def test_a_new_object_is_new_in_each_call():
    f = jittir.jit(lambda x: (x + 1, object()))
    with pytest.warns(jittir.FallbackWarning, match="got a object"):
        assert f(np.ones(1))[1] is not f(np.ones(1))[1]


@plain("would be compared in each call")
def test_a_long_list_is_not_compared_in_each_call():
    gains = list(range(5000))
    return lambda x: x * random.choice(gains)


@pytest.mark.filterwarnings("ignore::jittir.FallbackWarning")
@pytest.mark.parametrize(
    "text",
    [
        lambda x: np.array2string(np.arange(2) / 3),
        lambda x: f"{np.array([1 / 3])}",
        lambda x: str([np.array([1 / 3])]),
        lambda x: np.array([1 / 3]).__str__(),
        lambda x: (x / 3).__repr__(),
    ],
)
def test_the_text_of_an_array_follows_the_print_options(text):
    jitted, x = jittir.jit(lambda x: (x + 1, text(x))), np.ones(2)
    for digits in 7, 7, 7, 2:
        with np.printoptions(precision=digits):
            assert jitted(x)[1] == text(x)
