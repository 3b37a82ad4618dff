"""Operators, subscripts, truth and iteration. A special method that is written in Python is evaluated."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import _lru_cache_wrapper
from itertools import count
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from jittir.dispatch.evaluator import arrays, calls, containers, kinds, passing
from jittir.dispatch.values import Wrapper, token
from jittir.errors import TraceError
from jittir.trace import Traced
from jittir.trace.refusals import Undecided, ValueNeeded, refusal
from jittir.trace.views import Transpose

if TYPE_CHECKING:
    from jittir.dispatch.evaluator.evaluation import Evaluation

_ARITHMETIC = {
    **{"+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow"},
    **{"@": "matmul", "&": "and", "|": "or", "^": "xor", "<<": "lshift", ">>": "rshift"},
}
_OPERATORS = {
    **{symbol: (name, f"r{name}") for symbol, name in _ARITHMETIC.items()},
    **{f"{symbol}=": (f"i{name}", name, f"r{name}") for symbol, name in _ARITHMETIC.items()},
    **{"<": ("lt", "gt"), "<=": ("le", "ge"), "==": ("eq", "eq")},
    **{">": ("gt", "lt"), ">=": ("ge", "le"), "!=": ("ne", "ne")},
}
"""The methods to try: those of the left operand, then one of the right."""
_NUMBERS = (int, float, bool)


def special(run: Evaluation, owner: Any, name: str) -> Any:
    """A special method of the object's class if it is written in Python, and else None."""
    kind = type(owner)
    if kinds.is_builtin_class(kind) or kinds.is_stand_in(owner):
        return None
    method = run.heap.class_attribute(kind, name)
    return method if issubclass(type(method), (FunctionType, Wrapper, _lru_cache_wrapper)) else None


def binary(run: Evaluation, symbol: str, left: Any, right: Any) -> Any:
    *forward, backward = names = [f"__{name}__" for name in _OPERATORS[symbol]]
    function = getattr(operator, names[0])
    if type(left) in _NUMBERS and type(right) in _NUMBERS:
        return run.vouched(function, left, right)
    is_arithmetic = symbol in _ARITHMETIC and not all(_is_buffer(run, each) for each in (left, right))
    run.refuse_if_foreign(left, forward[-1], is_arithmetic)
    run.refuse_if_foreign(right, backward, is_arithmetic)
    attempts = [(left, name, right) for name in forward]
    is_subclass = type(right) is not type(left) and issubclass(type(right), type(left))
    # numpy looks inside the other operand, unless that has asked it not to.
    if not isinstance(left, np.ndarray | np.generic) or _declines_ufuncs(run, right):
        attempts.insert(len(forward) - 1 if is_subclass else len(forward), (right, backward, left))
    for owner, name, other in attempts:
        if (method := special(run, owner, name)) and (
            result := run.call(method, owner, other)
        ) is not NotImplemented:
            return result
    if symbol == "!=" and (special(run, left, "__eq__") or special(run, right, "__eq__")):
        return not truth(run, binary(run, "==", left, right))
    if symbol in ("==", "!=") and _compare_by_identity(left, right):
        return run.heap.are_identical(left, right) == (symbol == "==")
    if (result := containers.combine(run, symbol, function, left, right)) is not NotImplemented:
        return result
    if is_in_place := len(names) == 3:
        arrays.before_write(run, left, right)
    if type(right) in (tuple, list):
        left = arrays.traced_for(run, left, right)
    if type(left) in (tuple, list):
        right = arrays.traced_for(run, right, left)
    # An operator such as += changes an array, which a host step may not do. A number it replaces.
    may_step = not is_in_place or kinds.is_symbolic_number(left) or token(left) is not None
    return calls.call_pure(run, function, (left, right), {}, may_step=may_step)


def _is_buffer(run: Evaluation, operand: Any) -> bool:
    return id(operand) in run.foreign or type(operand) in (bytes, bytearray)


def _declines_ufuncs(run: Evaluation, operand: Any) -> bool:
    return (
        kinds.is_user_object(operand) and run.heap.class_attribute(type(operand), "__array_ufunc__") is None
    )


def _compare_by_identity(*operands: Any) -> bool:
    """Whether one is an object of the user's, whose `__eq__` has been tried, and neither is an array."""
    is_object = [
        type(x) is FunctionType or (kinds.is_python_object(x) and not kinds.is_stand_in(x)) for x in operands
    ]
    is_value = [kinds.is_immutable(x) or type(x).__name__ == "SimpleNamespace" for x in operands]
    has_array = any(isinstance(x, np.ndarray | np.generic) for x in operands)
    return not has_array and any(a and not b for a, b in zip(is_object, is_value, strict=True))


def unary(run: Evaluation, function: Callable[..., Any], operand: Any, *more: Any) -> Any:
    name = f"__{function.__name__}__"
    run.refuse_if_foreign(operand, name)
    if method := special(run, operand, name):
        return run.call(method, operand, *more)
    return calls.call_pure(run, function, (operand, *more), {})


def subscript(run: Evaluation, action: str, owner: Any, key: Any, *value: Any) -> Any:
    """`action` is getitem, setitem or delitem."""
    name = f"__{action}__"
    run.refuse_if_foreign(owner, name, suits_a_buffer=not isinstance(key, int | np.integer))
    if method := special(run, owner, name):
        return run.call(method, owner, key, *value)
    is_container = kinds.is_container(owner) or issubclass(type(owner), (tuple, *kinds.FROZEN_MAPPINGS))
    if is_container and hasattr(type(owner), name):
        return containers.call_method(run, getattr(owner, name), (key, *value), {})
    if action != "getitem":
        arrays.before_write(run, owner, key, *value)
        return calls.call_pure(run, getattr(operator, action), (owner, key, *value), {}, may_step=False)
    result = calls.call_pure(run, operator.getitem, (arrays.traced_for(run, owner, key), key), {})
    arrays.after_read(run, owner, result)
    return result


def truth(run: Evaluation, value: Any) -> bool:
    if value is None or type(value) in _NUMBERS:
        return bool(value)
    if kinds.is_stand_in(value):
        try:
            return bool(run.traced(bool, value))
        except TraceError as error:
            if isinstance(error, ValueNeeded | Undecided) or not kinds.is_symbolic(value):
                raise
            return bool(run.value_of(run.traced(value.astype, bool), error))
    if method := special(run, value, "__bool__") or special(run, value, "__len__"):
        return truth(run, run.call(method, value))
    if kinds.is_container(value):
        return containers.length(run, value) > 0
    if run.is_opaque(value) and (hasattr(type(value), "__bool__") or hasattr(type(value), "__len__")):
        return truth(run, run.host_step(bool, (value,), {}, is_pure=False, varies=True))
    return bool(run.vouched(bool, value))


def are_identical(run: Evaluation, left: Any, right: Any) -> bool:
    has_number = left is not right and any(map(kinds.is_symbolic_number, (left, right)))
    if has_number and left.__class__ is right.__class__:
        return passing.concrete(run, left) is passing.concrete(run, right)
    return run.heap.are_identical(_itself(left), _itself(right))


def _itself(value: Any) -> Any:
    """`np.ascontiguousarray(x)` and its kin give the very array `x` if its layout is right."""
    while type(value) is Traced and type(value.step) is Transpose and value.is_view and value.is_view():
        value = value.parent
    return value


def contains(run: Evaluation, owner: Any, item: Any) -> bool:
    if method := special(run, owner, "__contains__"):
        return truth(run, run.call(method, owner, item))
    if issubclass(type(owner), (dict, set, frozenset, *kinds.FROZEN_MAPPINGS)):
        return bool(containers.call_method(run, owner.__contains__, (item,), {}))
    if kinds.is_container(owner) or issubclass(type(owner), tuple) or kinds.is_user_object(owner):
        return any(
            run.heap.are_identical(each, item) or truth(run, binary(run, "==", each, item))
            for each in iterate(run, owner)
        )
    return truth(run, calls.call_pure(run, operator.contains, (owner, item), {}))


def iterate(run: Evaluation, value: Any) -> Iterator[Any]:
    """An iterator that C code may use."""
    run.refuse_if_foreign(value, "__iter__")
    if method := special(run, value, "__iter__"):
        value = run.call(method, value)
        if special(run, value, "__next__"):
            return _until(run, StopIteration, lambda _: run.call(next, value))
    elif special(run, value, "__getitem__") and not hasattr(type(value), "__iter__"):
        return _until(run, IndexError, lambda position: subscript(run, "getitem", value, position))
    if run.is_opaque(value) and hasattr(type(value), "__iter__"):
        raise refusal(
            f"iterating over a {type(value).__name__} from outside the call cannot be traced", "pass a list"
        )
    run.use(value)
    if not hasattr(value.__class__, "__iter__") and not hasattr(value.__class__, "__getitem__"):
        raise run.vouch(TypeError(f"{value.__class__.__name__!r} object is not iterable"))
    iterator: Iterator[Any] = (run.vouched if token(value) else run.traced)(iter, run.heap.iterable(value))
    return iterator


def _until(run: Evaluation, end: type[Exception], item: Callable[[int], Any]) -> Iterator[Any]:
    for position in count():
        try:
            value = item(position)
        except end as error:
            if run.may_catch(error, is_protected=True):
                return
            raise
        yield value
