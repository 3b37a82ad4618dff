"""What a function reads besides its arguments never goes stale."""

import decimal
import functools
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest

import jittir
from tests.support.jitted import assert_same, check, is_native, ramp

STD = np.array([1, 2, 4], "f4")
GAIN = 2.0
THIRD = decimal.Decimal(1) / 3
X = ramp(4, 3)
HERE = sys.modules[__name__]


def scaled(x):
    return x * (1 / STD) * GAIN


@pytest.fixture(autouse=True)
def own_globals(monkeypatch):
    monkeypatch.setattr(HERE, "STD", STD.copy())
    monkeypatch.setattr(HERE, "GAIN", GAIN)


def recursive(x, n=(2,)):
    return recursive(x, (n[0] - 1,)) + 1 if n[0] else scaled(x)


TABLE = {"scaled": (lambda xp, x: xp.abs(scaled(x)), "unused"), "other": (None, np.zeros(3))}
NAME = "scaled"
LISTED = [scaled]
PARTIAL = functools.partial(lambda f, x, g: g(f(x)), scaled, g=scaled)
INNER = jittir.jit(scaled)

ROUTES = {
    "itself": scaled,
    "helper": lambda x: scaled(x) + 1,
    "comprehension": lambda x: sum([x * STD * GAIN for _ in range(2)]),
    "recursion": recursive,
    "table": lambda x: TABLE[NAME][0](np, x),
    "dict method": lambda x: TABLE.get("scaled")[0](np, x),
    "list": lambda x: next(iter(LISTED))(x),
    "default": lambda x, f=scaled, *, g=scaled: g(f(x)),
    "partial": PARTIAL,
    "captured partial": lambda x: PARTIAL(x),
    "module": lambda x: HERE.scaled(x) + HERE.STD,
    "jitted": lambda x: INNER(x) + 1,
    "jitted within": lambda x: jittir.jit(scaled)(x),
    "jitted out of sight": lambda x: globals()["INNER"](x),
}


@pytest.mark.parametrize("route", ROUTES)
def test_changes_show_through_every_route(route):
    f = jittir.jit(ROUTES[route])
    check(f, X)
    STD[1] = 8
    check(f, X)
    HERE.STD = STD * 2
    check(f, X)
    if route != "jitted out of sight":
        assert f.compilations == 1
    HERE.GAIN = 3.0
    check(f, X)
    HERE.STD = np.array([2.0])
    check(f, X)
    assert type(STD) is np.ndarray


@pytest.mark.parametrize("route", ["helper", "table", "list", "default", "partial", "module", "jitted"])
def test_common_routes_are_checked_natively(route):
    f = jittir.jit(ROUTES[route])
    check(f, X)
    assert is_native(f)


def test_a_function_passed_as_an_argument_is_followed():
    f = jittir.jit(lambda g, x: g(x))
    for k in range(3):
        STD[0] += 1
        check(f, lambda x: scaled(x), X)
        check(f, lambda x, k=k % 2: x + k, X)
    assert f.compilations == 3


def test_a_closure_array_can_be_indexed():
    lut = np.arange(256, dtype="uint8")
    f = jittir.jit(lambda x: lut[x])
    check(f, ramp(9, dtype="uint8"))
    lut = lut[::-1]
    check(f, ramp(9, dtype="uint8"))


def test_a_number_that_keeps_changing_becomes_an_argument():
    f = jittir.jit(lambda x: x * rate + step)
    for step in range(12):
        rate = 0.5**step
        check(f, X)
    assert f.compilations == 2


def test_names_and_containers_are_watched():
    helper, widths, settings = np.negative, [1, 2], {"mode": "edge"}
    f = jittir.jit(lambda x: helper(np.pad(x, widths, **settings)))
    check(f, X)
    helper = lambda x: x + 1  # noqa: E731
    check(f, X)
    widths[1] = 0
    check(f, X)
    widths.pop()
    check(f, X)
    settings["mode"] = "constant"
    check(f, X)
    settings["constant_values"] = 5
    check(f, X)


def test_two_names_for_one_array_may_part():
    first = second = ramp(3)
    f = jittir.jit(lambda x: x * first + second)
    check(f, X)
    second = first * 2
    check(f, X)


def test_small_arrays_work_as_widths_beside_a_table():
    widths, shape, lut = np.array([1, 2]), np.array([-1, 1]), ramp(200)
    f = jittir.jit(lambda x: np.pad(lut[x], widths).reshape(shape))
    x = ramp(5, dtype="int32")
    check(f, x)
    widths[0] = 3
    lut *= 2
    check(f, x)


def test_only_the_used_array_of_a_large_table_is_passed():
    bank = [ramp(3) * k for k in range(20)]
    f = jittir.jit(lambda x, k: x + bank[k])
    check(f, X, 4)
    bank[4] += 1
    check(f, X, 4)
    assert len(f._lowering(X, 4).arguments) == 4


@dataclass
class Plain:
    gain: object
    offset = 1

    @property
    def doubled(self):
        return self.gain * 2

    def __call__(self, x):
        return x * self.doubled + self.offset


@dataclass(slots=True)
class Slotted:
    gain: object


READERS = [
    (types.SimpleNamespace, lambda c: lambda x: x * c.gain),
    (Slotted, lambda c: lambda x: x * c.gain),
    (Plain, lambda c: lambda x: x * c.doubled),
    (Plain, lambda c: lambda x: c(x)),
    (Plain, lambda c: c),
    (Plain, lambda c: c.__call__),
    (Plain, lambda c: lambda x: (lambda config: x * config.gain)(c)),
    (Plain, lambda c: lambda x, name="gain": x * getattr(c, name)),
]


@pytest.mark.parametrize(("kind", "reader"), READERS)
def test_behind_an_attribute_scalars_and_arrays_are_current(kind, reader):
    config = kind(gain=2.0)
    f = jittir.jit(reader(config), strict=True)
    check(f, X)
    config.gain = 3.0
    check(f, X)
    config.gain = ramp(3)
    check(f, X)
    config.gain[1] = 7
    check(f, X)


def test_class_attributes_are_watched(monkeypatch):
    config = Plain(2.0)
    f = jittir.jit(config)
    check(f, X)
    monkeypatch.setattr(Plain, "offset", 5)
    check(f, X)
    config.offset = 7
    check(f, X)


def test_an_array_attribute_that_is_not_read_is_no_obstacle():
    config = types.SimpleNamespace(gain=2.0, T=ramp(3))
    check(jittir.jit(lambda x: x.T * config.gain), X)


def test_a_captured_array_is_written_once_a_call():
    total = np.zeros(3, "f4")

    def write(x):
        total[1:] += x[1:]

    f = jittir.jit(write, strict=True)
    for calls in range(1, 5):
        f(ramp(3))
        assert total.tolist() == [0, 2 * calls, 3 * calls]


def test_assigning_to_a_captured_array_s_name():
    total = ramp(3)

    def accumulate(x):
        nonlocal total
        total = total + x
        return total

    f = jittir.jit(accumulate, strict=True)
    for calls in range(2, 6):
        assert f(ramp(3)) is total
        assert_same(total, ramp(3) * calls)


def test_a_counter_counts_as_it_does_without_jit():
    calls = 0

    def counted(x):
        nonlocal calls
        calls += 1
        return x + calls

    f = jittir.jit(counted)
    for expected in range(1, 5):
        assert_same(f(X), X + expected)


def test_a_log_is_written_once_a_call():
    log = []
    f = jittir.jit(lambda x: log.append(x.ndim) or x * STD)
    for _ in range(4):
        f(X)
    assert log == [2] * 4


class Amplifier:
    def run(self, x):
        return x * GAIN


def test_a_changing_number_that_a_method_reads():
    amplifier = Amplifier()
    f = jittir.jit(lambda x: amplifier.run(x) + STD)
    for gain in (1.0, 2.0, 3.0, 2.0):
        HERE.GAIN = gain
        check(f, X)


def test_drawing_random_numbers_is_refused():
    rng = np.random.default_rng(0)
    for draw in (lambda x: x + rng.random(3), lambda x: x + np.random.rand(3)):
        with pytest.raises(jittir.TraceError, match="same numbers"):
            jittir.jit(draw, strict=True)(X)
    check(jittir.jit(lambda x: x + np.random.default_rng(1).random(3)), X)


def test_other_threads_may_rebind_what_is_captured_during_native_calls():
    slotted, plain, table, items = Slotted(ramp(64)), Plain(ramp(64)), {"gain": ramp(64)}, [ramp(64)]
    cell, expected = ramp(64), ramp(64) * 6
    f = jittir.jit(lambda x: x + slotted.gain + plain.gain + table["gain"] + items[0] + cell)
    check(f, x := ramp(64))
    assert is_native(f)

    def rebind():
        nonlocal cell
        for _ in range(3000):
            slotted.gain, plain.gain, table["gain"], items[:], cell = (
                *(ramp(64), ramp(64), ramp(64)),
                *([ramp(64)], ramp(64)),
            )
            np.full((5, 64), np.nan, "f4")  # It would take over memory that was freed too soon.

    with ThreadPoolExecutor(3) as pool:
        rebinding = pool.submit(rebind)

        def call():
            while not rebinding.done():
                assert_same(f(x), expected)

        for each in [rebinding, pool.submit(call), pool.submit(call)]:
            each.result()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * float(decimal.Decimal(2) / 3),
        lambda x: x * float(THIRD * 2),
        lambda x: x * int(decimal.Decimal("1.5").quantize(1)),
    ],
)
def test_the_decimal_context_is_followed(function):
    jitted = jittir.jit(function)
    for precision, rounding in [(28, decimal.ROUND_UP), (2, decimal.ROUND_UP), (2, decimal.ROUND_DOWN)]:
        with decimal.localcontext(prec=precision, rounding=rounding):
            for _ in range(4):
                assert_same(jitted(X), function(X))


def test_whether_an_input_owns_its_data():
    f = jittir.jit(lambda x: x + 1 if x.flags["OWNDATA"] and x.flags.owndata else x - 1, strict=True)
    owner = np.arange(6.0)
    for x in [owner] * 4 + [owner[:]] * 4 + [owner]:
        np.testing.assert_array_equal(f(x), x + 1 if x is owner else x - 1)
    assert f.compilations == 2


@pytest.mark.filterwarnings("ignore::jittir.FallbackWarning")
@pytest.mark.parametrize(
    "derive",
    [
        *[lambda x: x[...], lambda x: x[:], lambda x: x[()], lambda x: x.T, lambda x: x.reshape(x.shape)],
        *[lambda x: x.view(), lambda x: x.ravel(), lambda x: x.squeeze(), lambda x: x.real, lambda x: +x],
        *[np.asarray, np.ascontiguousarray, np.copy, np.atleast_1d, lambda x: np.broadcast_to(x, x.shape)],
        *[lambda x: x.astype(x.dtype), lambda x: x.view(x.dtype), lambda x: np.moveaxis(x, 0, 0)],
    ],
)
def test_a_derived_array_does_not_answer_for_its_input(derive):
    def f(x):
        return derive(x).flags.owndata

    for x in (np.arange(6.0), np.arange(6.0)[:], np.arange(12.0)[::2]):
        assert jittir.jit(f)(x) == f(x)


def test_each_thread_has_its_own_thread_local_settings():
    local, x, seen = threading.local(), np.arange(4.0), []
    f = jittir.jit(lambda x: x * (local.config["gain"] if hasattr(local, "config") else 1), strict=True)

    def work(gain):
        seen.append(f(x)[1])
        local.config = {"gain": gain}
        seen.extend(f(x)[1] for _ in range(4))

    work(2)
    thread = threading.Thread(target=work, args=(3,))
    thread.start()
    thread.join()
    assert [*seen, f(x)[1]] == [1, 2, 2, 2, 2, 1, 3, 3, 3, 3, 2]
