"""A jitted function does what the plain one does, whatever Python it is written in.

Each test makes a program, which its decorator runs with and without jit. See tests/support/twins.py.
"""

import abc
import array
import builtins
import collections
import contextlib
import contextvars
import copy
import dataclasses
import datetime
import enum
import functools
import heapq
import itertools
import logging
import math
import numbers
import operator
import os
import queue
import random
import sys
import threading
import time
import types
import typing
import warnings
import weakref

import numpy as np
import pytest

from jittir import FallbackWarning, jit
from tests.support.twins import Program, compare, compiled, needs, plain, vector, whole


class Box:
    def __init__(self, **attributes):
        vars(self).update(attributes)


def also(*more):
    """The usual array, then these arguments."""
    return lambda call: (*vector(call), *more)


def at(call, change):
    return lambda now: change() if now == call else None


def from_source(source):
    namespace = {"np": np, "__name__": "program"}
    exec(source, namespace)
    return namespace


# What is read


@pytest.mark.parametrize(
    "kind",
    [
        *(dict, collections.OrderedDict, collections.UserDict, collections.Counter, collections.ChainMap),
        lambda items: collections.defaultdict(float, items),
        type("Settings", (dict,), {}),
    ],
)
def test_an_entry_of_any_mapping(kind):
    def make():
        table = kind({"gain": 2.0, "dark": np.ones(1)})

        def between(call):
            table["gain"] += call % 2
            table["dark"] = table["dark"] + 1

        return Program(lambda x: x * table["gain"] - table.get("dark") + len(table), between=between)

    whole(make)()


@whole
def test_a_read_only_view_of_a_mapping():
    table = {"gain": 2}
    view = types.MappingProxyType(table)
    return Program(lambda x: x * view["gain"], between=at(2, lambda: table.update(gain=3)))


@whole
def test_containers_that_grow():
    shifts, names = [1], {"a"}

    def f(x):
        return sum(np.roll(x, shift) for shift in shifts) + ("b" in names)

    return Program(f, between=at(2, lambda: (shifts.append(2), names.add("b"))))


@whole
def test_attributes_that_come_and_go():
    class Base:
        pass

    class Config(Base):
        pass

    config = Config()
    changes = {
        1: lambda: setattr(Base, "gain", 3),
        2: lambda: setattr(Config, "gain", 4),
        3: lambda: setattr(config, "gain", 5),
        4: lambda: delattr(config, "gain"),
    }
    return Program(
        lambda x: x * getattr(config, "gain", 2) + hasattr(Config, "gain"),
        between=lambda call: changes.get(call, int)(),
    )


@whole
def test_slots_properties_and_descriptors():
    class Doubled:
        def __get__(self, owner, kind):
            return 2 * owner.gain

    class Config:
        __slots__ = ("gain",)
        doubled = Doubled()

        @property
        def offset(self):
            return self.gain + 1

        def __getattr__(self, name):
            return len(name)

    config = Config()
    return Program(
        lambda x: x * config.doubled + config.offset + config.missing,
        between=lambda call: setattr(config, "gain", call),
    )


@whole(kernels=2)
def test_a_changing_number_on_an_object_is_a_run_time_value():
    @dataclasses.dataclass
    class Normalize:
        mean: np.ndarray
        scale: float

        def __call__(self, x):
            return (x - self.mean) * self.scale

    return Program(lambda x, t: t(x), lambda call: (np.arange(3.0), Normalize(np.full(3, call), call / 2)))


@whole
def test_inheritance():
    class Base(abc.ABC):
        count = 1

        @abc.abstractmethod
        def apply(self, x):
            return x + self.count

        @classmethod
        def name(cls):
            return cls.__name__

        @staticmethod
        def twice(x):
            return 2 * x

    class Child(Base):
        def __init__(self, *, gain):
            super().__init__()
            self.gain = gain

        def apply(self, x):
            return super().apply(self.twice(x)) * self.gain + len(self.name())

    return Program(lambda x: Child(gain=3).apply(x), between=at(2, lambda: setattr(Base, "count", 5)))


@whole
def test_helpers_that_change():
    def helper(x, gain=2, *, offset=1):
        return x * gain + offset

    changes = {
        1: lambda: setattr(helper, "__defaults__", (3,)),
        2: lambda: helper.__kwdefaults__.update(offset=4),
        3: lambda: setattr(helper, "__code__", (lambda x, gain, *, offset: x - gain - offset).__code__),
    }
    bound = functools.partial(helper)
    return Program(lambda x: bound(x), between=lambda call: changes.get(call, int)())


@whole
def test_a_global_that_hides_a_builtin():
    namespace = from_source("def f(x): return abs(x - 3)")
    return Program(namespace["f"], between=at(2, lambda: namespace.update(abs=np.square)))


def test_an_import_in_the_body(monkeypatch):
    def make():
        def f(x):
            import jittir_test_settings
            from jittir_test_settings import gain

            return x * gain + jittir_test_settings.gain

        def between(call):
            monkeypatch.setitem(sys.modules, "jittir_test_settings", module := types.ModuleType("settings"))
            module.gain = call // 2

        return Program(f, between=between)

    whole(make)()


def test_the_environment(monkeypatch):
    def f(x):
        return x * float(os.environ["JITTIR_TEST_GAIN"]) + int(os.getenv("JITTIR_TEST_UNSET", "1"))

    whole(lambda: Program(f, between=lambda call: monkeypatch.setenv("JITTIR_TEST_GAIN", str(call // 3))))()


@whole
def test_a_context_variable():
    gain = contextvars.ContextVar("gain", default=2)
    return Program(lambda x: x * gain.get(), between=at(2, lambda: gain.set(3)))


@whole
def test_a_thread_local():
    local = threading.local()
    return Program(lambda x: x * local.gain, between=lambda call: setattr(local, "gain", call))


@compiled
def test_a_buffer_that_changes():
    gains = array.array("d", [1.0])
    return Program(lambda x: x * gains[0], between=lambda call: gains.__setitem__(0, call))


@whole
def test_the_state_of_an_enum():
    class Level(enum.Enum):
        LOW = [1]  # noqa: RUF012

    return Program(lambda x: x * Level.LOW.value[0], between=at(2, lambda: Level.LOW.value.insert(0, 5)))


@whole
def test_single_dispatch():
    scaled = functools.singledispatch(lambda x: x + 1)
    return Program(lambda x: scaled(x), between=at(2, lambda: scaled.register(np.ndarray, lambda x: x * 2)))


@whole
def test_a_cache():
    gain = [2]

    @functools.cache
    def table(n):
        return np.full(n, gain[0])

    def between(call):
        gain[0] += 1
        if call == 2:
            table.cache_clear()

    return Program(lambda x: x * table(1), between=between)


@whole
def test_a_cached_property():
    class Window:
        @functools.cached_property
        def weights(self):
            return np.arange(1.0, 2)

    window = Window()
    return Program(lambda x: x * window.weights, between=lambda call: call and window.weights.fill(call))


def test_files_and_clocks(tmp_path):
    path = tmp_path / "gain.txt"

    def opened(x):
        with open(path) as file:
            return x * int(file.read())

    for f in (opened, lambda x: x * int(path.read_text()), lambda x: x * np.loadtxt(path)):
        compare(lambda f=f: Program(f, between=lambda call: path.write_text(str(call))))
    for clock in (time.monotonic_ns, lambda: datetime.datetime.now().timestamp()):
        f = jit(lambda x, clock=clock: x + clock())
        with warnings.catch_warnings(action="ignore", category=FallbackWarning):
            assert len({f(np.zeros(1))[0] for _ in range(4)}) == 4


# Iterators and draws


@compiled
def test_a_counter():
    steps = itertools.count()
    return lambda x: x + next(steps) * next(steps)


@plain("next")
def test_a_generator_from_outside():
    state = [0]

    def numbers():
        while True:
            state[0] += 1
            yield state[0]

    source = numbers()
    return lambda x: x * state[0] + next(source) + state[0]


@plain("iterating")
def test_an_iterator_as_an_argument():
    return Program(lambda x, gains: x * sum(gains), lambda call: (*vector(call), iter([call, 2])))


@compiled(kernels=8)
def test_draws_from_every_kind_of_generator():
    new, old, own = np.random.default_rng(1), np.random.RandomState(2), random.Random(3)

    def f(x):
        x = x + new.integers(9, size=x.shape) + old.randint(9) + own.randint(0, 9)
        return x[::-1] + np.random.randint(9) if random.random() < 0.5 else x

    return f


@compiled(kernels=1)
def test_a_new_generator_in_each_call():
    def f(x, rng, seed):
        return (
            x + rng.integers(9) + np.random.default_rng(seed).integers(9) + random.Random(seed).randint(0, 9)
        )

    return Program(f, lambda call: (np.ones(3), np.random.default_rng(call), call))


@whole
def test_a_seeded_generator_in_the_body():
    return lambda x: x + np.random.default_rng(0).integers(9) + random.Random(1).randint(0, 9)


@plain("Generator")
def test_a_seeded_generator_that_is_kept():
    kept = []

    def f(x):
        kept.append(np.random.default_rng(0))
        return x + kept[0].integers(99)

    return f


@plain("may read")
def test_a_draw_is_not_repeated_when_the_trace_fails_later():
    log = []

    def f(x):
        log.append(np.random.randint(99))
        for k in range(2):
            log.append([random.random() for _ in range(k)])
        return x + eval("1") + log[-3]

    return f


@plain("may read")
def test_a_replay_tells_a_step_from_an_earlier_call_of_the_same_function():
    steps = itertools.count()
    return lambda x: x + next(iter([7])) + 2 * next(steps) + eval("1")


@plain("shuffle")
def test_a_shuffle_of_a_list():
    def f(x):
        order = [0, 1, 2]
        random.shuffle(order)
        return x[order]

    return f


# What is written


@whole
def test_writes_to_a_dict_argument():
    def f(sample):
        sample["image"] = np.pad(sample.pop("raw"), 1)
        sample.setdefault("history", []).append("pad")
        sample["shape"] = sample["image"].shape
        del sample["unused"]
        return sample

    return Program(f, lambda call: ({"unused": 1, "raw": vector(call)[0], "name": "a"},))


@whole(kernels=1, calls=20)
def test_a_name_that_is_only_carried_along_needs_no_new_trace():
    return Program(
        lambda sample: {**copy.deepcopy(sample), "image": sample["image"] + 1},
        lambda call: ({"image": np.ones(3), "name": f"{call}.png", "tags": {"raw": str(call)}},),
    )


@pytest.mark.parametrize(
    "look", [len, bool, int, lambda s: s == "22", lambda s: {"22": 2}.get(s, 1), lambda s: len([*s])]
)
def test_a_name_that_is_looked_at_is_guarded(look):
    def arguments(call):
        return ({"image": np.ones(3), "name": ["1", "22", "333"][call % 3]},)

    whole(lambda: Program(lambda sample: sample["image"] * look(sample["name"]), arguments))()


@whole
def test_containers_that_c_code_changes():
    tally, heap = collections.Counter(), [3]

    def f(x):
        tally.update("ab")
        heapq.heapreplace(heap, heap[0] + 1)
        return x[:3] * tally["a"] + heap[0]

    return Program(f, lambda call: (np.ones(3),))


@plain("may keep")
def test_an_array_that_a_queue_keeps():
    waiting = queue.SimpleQueue()

    def f(x):
        waiting.put(y := x + 1)
        y += 1

    return Program(f, state=waiting.get)


@pytest.mark.parametrize("indirect", [lambda box: weakref.proxy(box), lambda box: vars(box).values()])
def test_a_write_is_seen_through_a_proxy_or_a_view(indirect):
    def make():
        box = Box(gain=1)
        other = indirect(box)

        def f(x):
            box.gain += 1
            return x * (other.gain if hasattr(other, "gain") else max(other))

        return Program(lambda x, f=f: f(x))

    compare(make)


@whole
def test_writes_to_a_list_argument():
    def f(images):
        images[0] = images[0] + 1
        images.reverse()
        images += [images[0] * 2]

    return Program(f, lambda call: ([*vector(call), *vector(call + 1)],))


@whole
def test_writes_to_captured_state():
    count, log, recent, seen = 0, [], collections.deque(maxlen=2), set()

    class Meter:
        calls = 0

    meter = Meter()

    def f(x):
        nonlocal count
        count += 1
        Meter.calls += 2
        meter.last = x.sum()
        log.append((count, x + 1))
        recent.append(x.max())
        seen.add("x")
        return x * count

    return f


@whole
def test_a_write_to_a_global():
    namespace = from_source(
        "total = 0.0\ndef f(x):\n global total\n total = total + x.sum()\n return x + total"
    )
    return Program(namespace["f"], state=lambda: namespace["total"])


@whole
def test_the_previous_frame_is_the_very_array():
    state, frames = Box(previous=np.zeros(3)), []

    def f(x):
        change, state.previous = x - state.previous, x
        return change

    def arguments(call):
        if frames:
            frames[-1] += 1
        frames.append(np.arange(3.0) * call)
        return (frames[-1],)

    return Program(f, arguments)


@whole
def test_a_captured_array_is_updated_in_place():
    state = Box(mean=np.zeros(3))

    def f(x):
        state.mean += x[:3]
        return state.mean * 2

    return f


@whole
def test_two_names_that_come_to_mean_one_object():
    def f(x, a, b):
        a.gain += 1
        return x * b.gain

    def arguments(call):
        a = Box(gain=1)
        return np.ones(3), a, a if call in (2, 3) else Box(gain=1)

    return Program(f, arguments)


@whole
def test_a_write_that_is_undone_is_seen_under_another_name():
    stack = [1]

    def f(x, other):
        other.append(1)
        y = x * len(stack)
        other.pop()
        return y

    return Program(f, lambda call: (np.ones(3), [1] if call < 2 else stack))


@plain("base of Child")
def test_a_write_to_a_base_class():
    class Base:
        gain = 1

    class Child(Base):
        pass

    def f(x):
        Base.gain += 1
        return x * Child.gain

    return Program(f, between=at(4, lambda: setattr(Child, "gain", 9)))


@plain("read-only")
def test_a_handler_does_not_see_that_a_constant_is_read_only():
    widths = np.array([1, 2])

    def f(x):
        y = np.pad(x, widths)
        with contextlib.suppress(ValueError):
            widths[0] = (widths[0] + 1) % 3
        return y

    return f


@whole
def test_results_are_new_objects_in_each_call():
    Pair = collections.namedtuple("Pair", "first second")

    @dataclasses.dataclass(frozen=True)
    class Result:
        image: np.ndarray
        notes: list

    results = []

    def f(x):
        notes = ["a"]
        results.append(notes)
        return Result(x + 1, notes), Pair(notes, {"k": x.size}), types.SimpleNamespace(a=-x)

    return f


@whole
def test_copies_of_arguments():
    def f(sample, box):
        sample, other, box = copy.deepcopy(sample), copy.copy(sample), copy.copy(box)
        sample["image"] += 1
        other["image"] = box.gain = 3
        return {**sample, "box": box}, other

    return Program(f, lambda call: ({"image": vector(call)[0], "tags": ["a"]}, Box(gain=1)))


@compiled
def test_writes_before_an_exception_are_kept():
    log = []

    def f(x):
        log.append(len(x))
        if len(x) == 7:
            raise ValueError(f"{len(x)} is too long")
        return x + 1

    return f


@plain("function")
def test_a_closure_is_not_handed_out():
    kept = []

    def f(x):
        y = x + 1
        kept.append(lambda: y)
        return kept[0]()

    return f


# Stand-ins look like the real thing


@whole
def test_types():
    class HasShape(typing.Protocol):
        shape: tuple

    kinds = (
        *(np.ndarray, np.generic, int, float, np.floating, numbers.Integral, numbers.Real, int | float),
        *(collections.abc.Iterable, collections.abc.Sized, collections.abc.Hashable, typing.SupportsIndex),
        typing.runtime_checkable(HasShape),
    )

    def f(x, n, s):
        values = x, x[0], n, s, x.shape[0], range(n)
        facts = [[isinstance(value, kind) for kind in kinds] for value in values]
        facts += [[type(v).__name__, callable(v), hasattr(v, "__len__"), hasattr(v, "dtype")] for v in values]
        return x + 1, facts, [np.isscalar(v) for v in values[:5]], [np.ndim(v) for v in values[:5]]

    return Program(f, lambda call: (*vector(call), call, call / 2))


@whole
def test_identity():
    table = np.ones(3)

    def f(x, y):
        return x + 1, x is y, x is table, np.asarray(x) is x, x[:] is x, x.astype(float, copy=False) is x

    def arguments(call):
        x = np.ones(3)
        return [(x, x.copy()), (x, x), (table, x)][call % 3]

    return Program(f, arguments)


def test_text():
    compare(lambda: lambda x: (f"{x.max():.1f} {x.shape}", "%s" % x.min(), repr(x[1])))  # noqa: UP031


@plain("text")
def test_the_text_of_an_array():
    return lambda x: (x + 1, str([x]))


@whole
def test_match():
    @dataclasses.dataclass
    class Crop:
        size: int

    def kind_of(value):
        match value:
            case {"pad": int(width), **rest}:
                return width + len(rest)
            case Crop(size) if size > 1:
                return size
            case float() | None:
                return 3
            case [_, *others]:
                return len(others)
            case np.ndarray(ndim=1):
                return 4
            case _:
                return 5

    return lambda x: (
        x + sum(map(kind_of, [x, x[0], x.shape, {"pad": x.size, "b": 0}, Crop(2), Crop(1), "ab"]))
    )


@whole
def test_an_array_of_constants_is_written_with_traced_values():
    def f(x):
        matrix, ramp = np.eye(3), np.arange(20.0).reshape(4, 5)
        matrix[0, 2] = x.sum()
        matrix += x[0]
        row = ramp[len(x) - 6]
        row[:] = 0
        return matrix, ramp * x[1], np.arange(3.0).dot(x[:3])

    return f


@compiled
def test_a_method_that_is_not_traced_is_a_step():
    return lambda x: x[(x * 9 + np.arange(len(x))).argsort()] + x.searchsorted(3)


@plain("MaskedArray")
def test_an_array_subclass():
    return Program(lambda x: x.sum(), lambda call: (np.ma.masked_greater(vector(call)[0], 3),))


def test_a_captured_array_subclass():
    matrix = np.eye(2).view(type("Tagged", (np.ndarray,), {"__mul__": lambda self, other: other + 5}))
    compare(lambda: lambda x: matrix * x[:2])


@whole
def test_operators_of_the_users_own():
    class Gain:
        __array_ufunc__ = None

        def __init__(self, value):
            self.value = value

        def __rmul__(self, x):
            return x * self.value

        def __neg__(self):
            return Gain(-self.value)

        def __eq__(self, other):
            return self.value == other.value

        def __getitem__(self, k):
            return [self.value, 1][k]

        def __float__(self):
            return float(self.value)

    gain = Gain(2)

    def f(x):
        a, b = gain
        return x * -gain + (gain != Gain(3)) + a + b + float(gain)

    return Program(f, between=at(2, lambda: setattr(gain, "value", 3)))


# Control flow


@whole
def test_handlers():
    table = {}

    def f(x):
        trail = []
        for key in "ab":
            try:
                x = x * table[key]
            except KeyError as error:
                trail.append(error.args)
                continue
            else:
                trail.append("found")
            finally:
                trail.append("end")
        with contextlib.suppress(ZeroDivisionError):
            x = x + 1 // len(table)
        return x + 1, trail

    return Program(f, between=at(2, lambda: table.update(a=3)))


@plain("")
def test_a_handler_for_an_error_that_depends_on_a_size():
    def f(x):
        try:
            return x.reshape(2, -1) + 1
        except ValueError:
            return -x

    return f


def test_a_handler_for_an_error_that_depends_on_a_number():
    def f(x, k):
        try:
            return x * (1 / k)
        except ZeroDivisionError:
            return -x

    compare(lambda: Program(f, lambda call: (np.ones(3), 3.0 - call)))


@whole
def test_a_context_manager_and_generators():
    state = Box(gain=1)

    @contextlib.contextmanager
    def gain(value):
        old, state.gain = state.gain, value
        try:
            yield value
        finally:
            state.gain = old

    def shifted(x):
        yield x * state.gain
        yield from (np.roll(x, k) for k in (1, 2))

    def f(x):
        with gain(3) as value, np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            first, *others = shifted(x)
        return first + value + functools.reduce(operator.add, others) * state.gain

    return f


@plain("errors")
def test_errstate_in_the_body():
    def f(x):
        with np.errstate(divide="raise", invalid="raise"):
            return 1 / (x[1:3] - 2)

    return f


def test_errstate_around_the_call():
    f = jit(lambda x: 1 / x)
    for _ in range(5):
        f(np.zeros(2))
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        f(np.zeros(2))


@whole
def test_everyday_python():
    class Mode(enum.Enum):
        EDGE = "edge"

        def width(self):
            return len(self.value)

    def logged(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            logging.getLogger("jittir.test").debug("calling %s", function.__name__)
            return function(*args, **kwargs)

        return wrapper

    @logged
    def pad(x, /, *widths, mode, **rest):
        assert x.ndim == 1 and not rest, "one axis"
        return np.pad(x, widths, mode=mode.value)

    def f(x):
        sizes = {name: k for k, name in enumerate("ab", 1) if name not in {"c"}}
        order = sorted(sizes, key=lambda name: -sizes[name])
        while (n := len(order)) < 3:
            order.append(f"{n:02d}")
        x = pad(x, *sizes.values(), **{"mode": Mode("edge")})
        return x + Mode.EDGE.width() + math.prod(x.shape) + max(order, key=len).count("0"), order

    return f


@whole
def test_a_library_function_sees_the_traced_forms():
    helpers = from_source("def framed(x):\n y = np.zeros(len(x) + 2)\n y[1:-1] = np.asarray(x)\n return y")
    module = types.ModuleType("helpers")
    module.framed = helpers["framed"]
    return lambda x: module.framed(x)


def test_a_library_function_that_fills_an_array_of_its_own():
    transform = pytest.importorskip("skimage.transform")
    compare(lambda: lambda x: transform.resize(x, (4,), order=0, anti_aliasing=False) + 1, calls=3)


def test_calls_of_opencv_follow_one_another_as_steps():
    cv2 = pytest.importorskip("cv2")

    def f(x):
        turn = cv2.getRotationMatrix2D((3, 3), random.uniform(-9, 9), 1)
        return cv2.equalizeHist(cv2.warpAffine(x, turn, x.shape)) + np.uint8(random.randint(0, 9))

    compiled(lambda: Program(f, lambda call: (np.arange(36, dtype="u1").reshape(6, 6) * call,)))()


@plain("class statement")
def test_what_the_evaluator_does_not_know_runs_plain():
    def f(x):
        class Local:
            gain = 2

        return x * Local.gain

    return f


def test_a_later_python_runs_plain(monkeypatch):
    monkeypatch.setattr("jittir.dispatch.evaluator.evaluation.NEWEST_VERSION", (3, 10))
    plain("bytecode of Python")(lambda: from_source("def f(x): return x + 20260101")["f"])()


@pytest.mark.parametrize(
    "wrap", [np.vectorize, lambda f: np.frompyfunc(f, 1, 1), lambda f: lambda x: np.apply_along_axis(f, 0, x)]
)
def test_a_callback_that_numpy_calls(wrap):
    def make():
        state = Box(gain=1)
        scaled = wrap(lambda value: value * state.gain)
        return Program(
            lambda x: x[:2] + scaled(np.ones(2)).astype(float),
            between=lambda call: setattr(state, "gain", call),
        )

    compare(make)


@needs(sys.version_info >= (3, 15), "needs lazy imports")
@whole
def test_a_lazy_import():
    return from_source(
        "lazy import colorsys\nlazy from math import tau\ndef f(x): return x * int(tau + colorsys.ONE_THIRD)"
    )["f"]


@needs(hasattr(builtins, "frozendict"), "needs frozendict")
@whole
def test_a_frozendict():
    state = Box(table=builtins.frozendict(gain=2, dark=np.ones(1)))

    def between(call):
        state.table = builtins.frozendict(gain=call // 2, dark=state.table["dark"] + 1)

    return Program(lambda x: x * state.table["gain"] - state.table.get("dark"), between=between)


@pytest.mark.parametrize(
    "source",
    [
        "import logging\nlog = logging.getLogger('a')\ndef f(x): log.debug('a'); return x + 1",
        "def helper(x, k=1, *, mode='edge'): return np.pad(x, k, mode)\ndef f(x): return helper(x)",
        "class Gain:\n k = np.ones(1)\n def __call__(self, x): return x * self.k\nf = Gain()",
    ],
)
def test_a_pure_function_is_called_without_any_python(source):
    f, x, frames = jit(from_source(source)["f"], llvm_opt=False), np.ones(3), []
    for _ in range(40):
        f(x)
    sys.setprofile(lambda frame, event, _: frames.append(frame) if event == "call" else None)
    try:
        f(x)
    finally:
        sys.setprofile(None)
    assert not frames
