"""Runs two copies of a Python program side by side, one jitted, and compares all that can be observed."""

import random
import warnings
from collections import deque
from collections.abc import Callable, Mapping
from types import FunctionType, MethodType, ModuleType
from typing import NamedTuple

import numpy as np
import pytest

from jittir import FallbackWarning, jit


def vector(call):
    """Small whole numbers, so that sums are exact in any order. The length changes after three calls."""
    return (np.arange(6.0 + max(call - 2, 0)) * (call + 1) % 7,)


class Program(NamedTuple):
    function: Callable
    arguments: Callable = vector
    """Takes the number of the call."""
    between: Callable = lambda call: None
    """Changes the program's world before a call."""
    state: Callable = lambda: None
    """Gives what to compare besides the result, the arguments and the function's closure."""


def picture(value, seen):
    """Equal for objects with the same types and contents, and the same sharing of containers."""
    kind = type(value)
    assert not kind.__module__.startswith("jittir") or callable(value), f"a {kind} has escaped"
    if isinstance(value, np.ndarray | np.generic):
        signless = value + 0.0 if value.dtype.kind == "f" else value
        return kind.__name__, value.dtype.str, value.shape, repr(signless.tolist())
    if value is None or isinstance(value, int | float | complex | str | bytes | slice | range):
        return kind.__name__, repr(value)
    if isinstance(value, tuple):
        return kind.__name__, [picture(item, seen) for item in value]
    if isinstance(value, ModuleType) or kind.__module__.startswith(("jittir", "logging", "os")):
        return "opaque"
    if id(value) in seen:
        return "same as", seen[id(value)][0]
    seen[id(value)] = len(seen), value
    return kind.__name__, picture(_contents(value), seen)


def _contents(value):
    if isinstance(value, FunctionType):
        return tuple(_cell(cell) for cell in value.__closure__ or ())
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, random.Random):
        return hash(value.getstate()[1])
    if isinstance(value, type):
        return tuple(item for item in vars(value).items() if type(item[1]) in (int, float, list))
    if isinstance(value, Mapping):
        return tuple(value.items())
    if isinstance(value, set | frozenset):
        return tuple(sorted(value))
    if isinstance(value, list | deque):
        return tuple(value)
    slots = tuple(getattr(value, name, None) for name in getattr(type(value), "__slots__", ()))
    return getattr(value, "__dict__", None), slots


def _cell(cell):
    try:
        return cell.cell_contents
    except ValueError:
        return "empty"


def history(program, function, calls):
    np.random.seed(1)
    random.seed(1)
    for call in range(calls):
        program.between(call)
        arguments = program.arguments(call)
        try:
            result = function(*arguments)
        except Exception as error:
            result = type(error).__name__, str(error)
        draws = np.random.rand(), random.random()
        yield picture((result, arguments, program.function, program.state(), draws), {})


def _difference(found, expected, path=()):
    if isinstance(found, tuple | list) and type(found) is type(expected) and len(found) == len(expected):
        position = next(k for k in range(len(found)) if found[k] != expected[k])
        inner = (*path, position) if type(found) is list else path
        return _difference(found[position], expected[position], inner)
    return f"at {path}, {found} in place of {expected}"


def compare(make, calls=6, **options):
    """`make` gives a new `Program` or function each time. Gives the jitted one, and why it ran plain."""
    plain, twin = (each if type(each) is Program else Program(each) for each in (make(), make()))
    expected, jitted = (
        list(history(plain, plain.function, calls)),
        jit(twin.function, llvm_opt=False, **options),
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FallbackWarning)
        for call, found in enumerate(history(twin, jitted, calls)):
            assert found == expected[call], f"call {call}: {_difference(found, expected[call])}"
    causes = [str(each.message) for each in caught if each.category is FallbackWarning]
    assert not any("a bug in jittir" in cause for cause in causes), causes
    return jitted, causes


def compiled(make=None, *, kernels=6, **options):
    """Turns a function that makes a program into a test: it agrees, and never runs plain."""
    if make is None:
        return lambda make: compiled(make, kernels=kernels, **options)

    def test():
        jitted, causes = compare(make, **options)
        assert not causes, causes
        assert 0 < jitted.compilations <= kernels

    return test


def whole(make=None, **options):
    """The same, and each call is one kernel."""
    return compiled(make, strict=True, **options)


def plain(reason):
    """The same, for a program that has to run plain, with a warning that says this."""

    def decorate(make):
        def test():
            _, causes = compare(make)
            assert causes and reason in causes[0], causes

        return test

    return decorate


def needs(condition, reason):
    return pytest.mark.skipif(not condition, reason=reason)
