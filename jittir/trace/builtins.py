"""Traced forms of Python's own functions on numbers. The originals would pin a symbolic size."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

import numpy as np

from jittir.ir.dtype import FLOAT64
from jittir.ir.expr import UnaryOp
from jittir.ir.logic import maximum, minimum, select
from jittir.ir.values import cast, compare, unary
from jittir.limits import MAX_LOADED_ITEMS
from jittir.trace.array import Traced
from jittir.trace.forms import traced_form
from jittir.trace.lists import Positions
from jittir.trace.scalars import PythonFloat, as_double
from jittir.trace.size import Size, as_size, index_of
from jittir.trace.unrolling import elements


def _is_scalar(number: Any) -> bool:
    return isinstance(number, Traced) and not number.ndim and number.dtype.kind in "biuf"


@traced_form(len)
def length(*args: Any) -> Any:
    symbolic = getattr(type(args[0]), "__jittir_len__", None) if len(args) == 1 else None
    return symbolic(args[0]) if symbolic else NotImplemented


@traced_form(int)
def to_int(number: Any = None, *rest: Any, **keywords: Any) -> Any:
    if type(number) is Size and not (rest or keywords):
        return number
    found = number.symbolic_int() if _is_scalar(number) and not (rest or keywords) else None
    return NotImplemented if found is None else found


@traced_form(operator.index)
def to_index(number: Any) -> Any:
    is_integer = type(number) is Size or (_is_scalar(number) and number.dtype.kind in "iu")
    return to_int(number) if is_integer else NotImplemented


@traced_form(float)
def to_float(number: Any = None) -> Any:
    if type(number) is Size or isinstance(number, PythonFloat):
        return PythonFloat(number.program, as_double(number))
    if _is_scalar(number) and number.dtype.isnative:
        return PythonFloat(number.program, cast(FLOAT64, number[()].value.at(())))
    return NotImplemented


@traced_form(math.sqrt)
def square_root(number: Any) -> Any:
    return NotImplemented if (number := to_float(number)) is NotImplemented else number.square_root()


@traced_form(math.hypot)
def diagonal(*sides: Any) -> Any:
    """Of sizes, whose squares add up exactly."""
    kinds = set(map(type, sides))
    are_sizes = Size in kinds and kinds <= {int, Size} and all(abs(side) < 1 << 24 for side in sides)
    return square_root(sum(side * side for side in sides)) if are_sizes else NotImplemented


@traced_form(math.log2)
def logarithm(number: Any) -> Any:
    """Of a size, as in rounding one up to a power of two."""
    if type(number) is not Size or number < 1:
        return NotImplemented
    return PythonFloat(number.program, unary("log2", as_double(number)))


def rounded(number: Traced, op: UnaryOp, digits: int | None = None) -> Any:
    """`round`, `math.floor` or `math.ceil` of a numpy number."""
    if digits is None and number.is_scalar and number.dtype.kind in "iuf":
        whole = getattr(np, op)(number) if number.dtype.kind == "f" else number
        if (size := whole.symbolic_int()) is not None:
            return size
    return round(number.real_value(), digits) if op == "rint" else getattr(math, op)(number.real_value())


def item(array: Traced, *position: Any) -> Any:
    if not position and array.size == 1:
        element = array[(0,) * array.ndim]
        convert = {"i": to_int, "u": to_int, "f": to_float}.get(array.dtype.kind)
        if convert and (number := convert(element)) is not NotImplemented:
            return number
    return array.real_value().item(*position)


def tolist(array: Traced) -> Any:
    is_loaded = array.program.guards.may_speculate and array.dtype.kind in "iu" and array.ndim <= 1
    if elements(array.value) is None and not (is_loaded and array.size <= MAX_LOADED_ITEMS):
        return array.real_value().tolist()
    return [tolist(part) for part in array] if array.ndim else item(array)


def _extreme(plain: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """`min` or `max` as a choice that the kernel makes, so that one kernel serves both outcomes."""
    if keywords or not args or (len(args) == 1 and not isinstance(args[0], tuple | list | Iterator | Traced)):
        return NotImplemented
    given = args[0] if len(args) == 1 else args
    numbers = (type(given) is Positions and given.ends()) or list(given)
    return reduce(partial(_extreme_of_two, plain), numbers) if numbers else plain(numbers)


def _extreme_of_two(plain: Callable[..., Any], first: Any, second: Any) -> Any:
    """The result is one of the two, so its type would depend on the outcome unless both have the same."""
    kinds = {type(first), type(second)}
    program = next((x.program for x in (first, second) if isinstance(x, Size | Traced)), None)
    if program is None or (type(first) is bool or type(second) is bool):
        return plain(first, second)
    if kinds <= {int, Size}:
        indices = index_of(first), index_of(second)
        if program.guards.fit_machine_integers(*indices):
            return as_size(program, (minimum if plain is min else maximum)(*indices))
    elif kinds <= {float, PythonFloat}:
        old, new = as_double(first), as_double(second)
        return PythonFloat(program, select(compare("lt" if plain is min else "gt", new, old), new, old))
    elif first.__class__ is second.__class__ and isinstance(first, np.number):
        return np.where(second < first if plain is min else second > first, second, first)[()]
    return plain(first, second)


traced_form(min)(partial(_extreme, min))
traced_form(max)(partial(_extreme, max))
