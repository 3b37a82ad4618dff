"""Symbolic Python integers: the extents of dynamic arrays, and integer arguments."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, SupportsIndex

import numpy as np

from jittir.ir.expr import Expr
from jittir.ir.index import Index, IndexVar, as_index
from jittir.ir.logic import eq, ge, gt, in_range, le, lt, maximum, ne
from jittir.trace.host import allows_steps
from jittir.trace.program import Program

_BEYOND_ANY_SIZE = 1 << 64
_EXACT_IN_FLOAT64 = 1 << 53
_MAX_POWER = 4


def index_of(integer: Any) -> Index:
    return integer.index if type(integer) is Size else as_index(int(integer))


def _arithmetic(apply: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[[Size, Any], Any]:
    def method(size: Size, other: Any) -> Any:
        if isinstance(other, float) and not isinstance(other, np.generic):
            left, right = size.as_float(), other
            return apply(right, left) if reflected else apply(left, right)
        if not isinstance(other, int):
            return NotImplemented
        operands = [size.index, index_of(other)]
        first, second = operands[::-1] if reflected else operands
        guards = size.program.guards
        divides = apply in (operator.floordiv, operator.mod)
        if divides and allows_steps():  # Proofs with a symbolic divisor are slow, so one must change first.
            second = guards.for_shape(second)
        if divides and not guards.holds(ge(second, 1)):
            second = as_index(guards.pin(second))
            if second.value == 0:
                raise ZeroDivisionError("integer division or modulo by zero")
        result = apply(first, second)
        if guards.fit_machine_integers(first, second, result):
            return as_size(size.program, result)
        guards.pin_variables(first)
        guards.pin_variables(second)
        return apply(guards.example(first), guards.example(second))

    return method


def _comparison(
    build: Callable[[Index, Index], Expr], plain: Callable[[Any, Any], Any]
) -> Callable[[Size, Any], Any]:
    def method(size: Size, other: Any) -> Any:
        guards = size.program.guards
        if type(other) is int and abs(other) > _BEYOND_ANY_SIZE:
            # The constant may be too wide for the kernel, so the guard uses a narrower one.
            guards.holds(in_range(size.index + _BEYOND_ANY_SIZE, as_index(2 * _BEYOND_ANY_SIZE)))
            return plain(0, other)
        if isinstance(other, int):
            return guards.answer(build(size.index, index_of(other)))
        if not isinstance(other, float) or isinstance(other, np.generic):
            return NotImplemented
        return plain(size.as_float() if size._are_exact_floats(0) else int(size), other)

    return method


def _pinning(apply: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[[Size, Any], Any]:
    """An operator that has no symbolic form, and so is applied to the pinned value."""

    def method(size: Size, other: Any) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        return apply(other, int(size)) if reflected else apply(int(size), other)

    return method


class Size:
    """Acts as an int. Whatever Python learns about its value becomes a guard.

    It does not subclass int, because C code could then read its value without leaving a guard.
    """

    __slots__ = ("index", "program")

    def __init__(self, program: Program, index: Index) -> None:
        self.program = program
        self.index = index

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance(n, int)` takes the branch that it takes without the decorator."""
        return int

    @property
    def var(self) -> IndexVar:
        assert isinstance(self.index.atom, IndexVar)
        return self.index.atom

    def as_float(self) -> Any:
        from jittir.trace.scalars import PythonFloat, as_double

        return PythonFloat(self.program, as_double(self))

    def __index__(self) -> int:
        return self.program.guards.pin(self.index)

    __int__ = __index__

    def __float__(self) -> float:
        return float(int(self))

    def __bool__(self) -> bool:
        return self.program.guards.answer(ne(self.index, 0))

    def __repr__(self) -> str:
        return repr(int(self))

    def __format__(self, spec: str) -> str:
        return format(int(self), spec)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(int, name):
            raise AttributeError(f"'int' object has no attribute {name!r}")
        return getattr(int(self), name)

    def __neg__(self) -> Size | int:
        return as_size(self.program, -self.index)

    def __invert__(self) -> Size | int:
        return as_size(self.program, -1 - self.index)

    def __abs__(self) -> Size | int:
        return as_size(self.program, maximum(self.index, -self.index))

    def __pos__(self) -> Size:
        return self

    __ceil__ = __floor__ = __trunc__ = __pos__

    def __round__(self, digits: int | None = None) -> Size | int:
        return self if digits is None else round(int(self), digits)

    def __truediv__(self, other: Any) -> Any:
        if isinstance(other, int) and not self._are_exact_floats(other):
            return int(self) / int(other)
        return self.as_float() / other if isinstance(other, int | float) else NotImplemented

    def __rtruediv__(self, other: Any) -> Any:
        if isinstance(other, int) and not self._are_exact_floats(other):
            return int(other) / int(self)
        return other / self.as_float() if isinstance(other, int | float) else NotImplemented

    def _are_exact_floats(self, other: int) -> bool:
        """Python rounds a quotient of integers once. Converting them to floats first might round twice."""
        indices = self.index, index_of(other)
        return all(self.program.guards.is_within(index, _EXACT_IN_FLOAT64) for index in indices)

    def __pow__(self, other: Any) -> Any:
        if type(other) is int and 0 <= other <= _MAX_POWER:
            return math.prod([self] * other)
        if type(other) is float and other == 0.5 and self._are_exact_floats(0) and self >= 0:
            return self.as_float().square_root()
        if isinstance(other, float) and not isinstance(other, np.generic):
            return self.as_float() ** other
        return int(self) ** other if isinstance(other, int | float) else NotImplemented

    def __lshift__(self, other: Any) -> Any:
        return self * (1 << int(other)) if isinstance(other, int) else NotImplemented

    def __rshift__(self, other: Any) -> Any:
        return self // (1 << min(int(other), 128)) if isinstance(other, int) else NotImplemented

    def __and__(self, other: Any) -> Any:
        """A mask of low bits, as in `n & 1`, or of high bits, as in `n & ~7`, is a remainder."""
        if type(other) is int and (period := max(other + 1, -other)).bit_count() == 1:
            return self % period if other >= 0 else self - self % period
        return int(self) & other if isinstance(other, int) else NotImplemented

    __rand__ = __and__

    def bit_length(self) -> int:
        length = self.program.guards.example(self.index).bit_length()
        is_in_range = (1 << length) >> 1 <= self < 1 << length
        return length if is_in_range else int(self).bit_length()

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        from jittir.trace.scalars import apply_ufunc_to_size

        return apply_ufunc_to_size(self, ufunc, method, inputs, keywords)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.array(int(self), dtype)

    __add__, __radd__ = _arithmetic(operator.add), _arithmetic(operator.add, True)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, True)
    __mul__, __rmul__ = _arithmetic(operator.mul), _arithmetic(operator.mul, True)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv), _arithmetic(operator.floordiv, True)
    __mod__, __rmod__ = _arithmetic(operator.mod), _arithmetic(operator.mod, True)
    __rpow__ = _pinning(operator.pow, True)
    __or__, __ror__ = _pinning(operator.or_), _pinning(operator.or_, True)
    __xor__, __rxor__ = _pinning(operator.xor), _pinning(operator.xor, True)
    __rlshift__, __rrshift__ = _pinning(operator.lshift, True), _pinning(operator.rshift, True)
    __lt__, __le__ = _comparison(lt, operator.lt), _comparison(le, operator.le)
    __gt__, __ge__ = _comparison(gt, operator.gt), _comparison(ge, operator.ge)
    __eq__, __ne__ = _comparison(eq, operator.eq), _comparison(ne, operator.ne)
    # Hashing would pin the size. Libraries such as einops skip their caches for an unhashable one.
    __hash__ = None  # type: ignore[assignment]


def as_size(program: Program, index: Index) -> Size | int:
    return Size(program, index) if index.terms else index.constant


def as_integer(value: Any) -> Size | int:
    """`operator.index`, except that a symbolic integer stays symbolic."""
    if type(value) is Size:
        return value
    convert: Callable[[Any], Size | int] = getattr(type(value), "__jittir_size__", operator.index)
    return convert(value)


def as_extent(value: SupportsIndex) -> Index:
    """An integer that the user gave as an extent, a width or a subscript."""
    value = as_integer(value)
    if type(value) is Size:
        return value.program.guards.for_shape(value.index)
    return as_index(int(value))


def as_extents(values: Any) -> tuple[Index, ...]:
    """One integer, or several."""
    several = isinstance(values, Iterable) and getattr(values, "ndim", 1) > 0
    return tuple(map(as_extent, values)) if several else (as_extent(values),)
