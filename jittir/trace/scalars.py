"""Stand-ins for the Python floats and numpy integers that are known only at run time."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jittir.ir.dtype import FLOAT64
from jittir.ir.expr import BinaryOp, Const, Expr
from jittir.ir.index import Index, IndexVar, as_index, ceil_div
from jittir.ir.logic import all_of, ge, gt, lt
from jittir.ir.stmt import Assert
from jittir.ir.values import binary, cast, compare, const, unary
from jittir.trace.array import Traced
from jittir.trace.dtypes import NumpyType, ir_type
from jittir.trace.program import Program
from jittir.trace.size import Size, as_size

SIZE_TYPES = (np.int32, np.int64)

_SMALL = 2**31
"""Below this magnitude neither type wraps around, so it can be computed with as an exact index."""


def _arithmetic(op: BinaryOp, ufunc: np.ufunc, reflected: bool = False) -> Callable[[PythonFloat, Any], Any]:
    def method(number: PythonFloat, other: Any) -> Any:
        if not is_python_number(other):
            return ufunc(other, number) if reflected else ufunc(number, other)
        left, right = (
            (_as_double(other), number.element) if reflected else (number.element, _as_double(other))
        )
        if op == "div" and not (isinstance(right, Const) and right.value):
            nonzero = Assert(
                compare("ne", right, const(FLOAT64, 0)), ("float division by zero",), "ZeroDivisionError"
            )
            number.program.emit(nonzero, may_raise=True)
        return PythonFloat(number.program, binary(op, left, right))

    return method


def _needing_the_value(name: str) -> Callable[[PythonFloat, Any], Any]:
    """An operator that needs real values between Python numbers, where it differs from numpy's."""

    def method(number: PythonFloat, other: Any) -> Any:
        return number._refuse_value() if is_python_number(other) else getattr(Traced, name)(number, other)

    return method


class PythonFloat(Traced):
    """Like a real Python float, it takes the dtype of the array that it is combined with."""

    def __init__(self, program: Program, element: Expr) -> None:
        super().__init__(program.uniform((), np.dtype(float), element), is_scalar=True)
        self.element = element

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float

    def __neg__(self) -> PythonFloat:
        return PythonFloat(self.program, unary("neg", self.element))

    def __abs__(self) -> PythonFloat:
        return PythonFloat(self.program, unary("abs", self.element))

    def __pos__(self) -> PythonFloat:
        return self

    __add__ = __iadd__ = _arithmetic("add", np.add)
    __sub__ = __isub__ = _arithmetic("sub", np.subtract)
    __mul__ = __imul__ = _arithmetic("mul", np.multiply)
    __truediv__ = __itruediv__ = _arithmetic("div", np.divide)
    __radd__, __rsub__ = _arithmetic("add", np.add, True), _arithmetic("sub", np.subtract, True)
    __rmul__, __rtruediv__ = _arithmetic("mul", np.multiply, True), _arithmetic("div", np.divide, True)
    __pow__ = __ipow__ = _needing_the_value("__pow__")
    __mod__ = __imod__ = _needing_the_value("__mod__")
    __floordiv__ = __ifloordiv__ = _needing_the_value("__floordiv__")
    __rpow__, __rmod__, __rfloordiv__ = map(_needing_the_value, ("__rpow__", "__rmod__", "__rfloordiv__"))
    __divmod__ = _needing_the_value("__divmod__")
    __rdivmod__ = _needing_the_value("__rdivmod__")  # type: ignore[assignment]
    __lt__, __le__, __eq__ = map(_needing_the_value, ("__lt__", "__le__", "__eq__"))
    __gt__, __ge__, __ne__ = map(_needing_the_value, ("__gt__", "__ge__", "__ne__"))


class Ratio(PythonFloat):
    """`size / constant`, which stays symbolic through `math.ceil` and `math.floor`."""

    def __init__(self, size: Size, divisor: int) -> None:
        super().__init__(size.program, binary("div", _as_double(size), _as_double(divisor)))
        self._dividend, self._divisor = size.index, divisor

    def __ceil__(self) -> Size | int:
        return as_size(self.program, ceil_div(self._dividend, self._divisor))

    def __floor__(self) -> Size | int:
        return as_size(self.program, self._dividend // self._divisor)

    def __trunc__(self) -> Size | int:
        return self.__floor__() if self.program.guards.holds(ge(self._dividend, 0)) else self.__ceil__()

    def __int__(self) -> int:  # type: ignore[override]
        return int(self.__trunc__())

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        rounding = {"ceil": self.__ceil__, "floor": self.__floor__}.get(ufunc.__name__)
        if (
            rounding
            and method == "__call__"
            and not keywords
            and self.program.guards.holds(ge(self._dividend, 0))
        ):
            # As in `int(np.ceil(n / 8))`, which needs a real number. Pin the quotient, and not `n`.
            return np.float64(int(rounding()))
        return super().__array_ufunc__(ufunc, method, *inputs, **keywords)


def _integer_arithmetic(name: str, reflected: bool = False) -> Callable[[NumpyInteger, Any], Any]:
    apply = getattr(operator, name)

    def method(number: NumpyInteger, other: Any) -> Any:
        if operands := number._as_indices(other):
            left, right = operands[::-1] if reflected else operands
            is_defined = name not in ("floordiv", "mod") or number.program.guards.holds(gt(right, 0))
            if is_defined and number._is_small(result := apply(left, right)):
                return NumpyInteger(number.program, number.dtype, result)
        return getattr(Traced, f"__{'r' * reflected}{name}__")(number, other)

    return method


def _integer_comparison(name: str) -> Callable[[NumpyInteger, Any], Any]:
    def method(number: NumpyInteger, other: Any) -> Any:
        if operands := number._as_indices(other):
            return np.bool_(getattr(operator, name)(*[Size(number.program, each) for each in operands]))
        return getattr(Traced, f"__{name}__")(number, other)

    return method


class NumpyInteger(Traced):
    """An int32 or int64 scalar. It has a dtype, and while it is small it can also serve as a size."""

    def __init__(self, program: Program, dtype: NumpyType, index: Index) -> None:
        super().__init__(program.uniform((), dtype, cast(ir_type(dtype), index)), is_scalar=True)
        self.index = index

    @property
    def var(self) -> IndexVar:
        return Size(self.program, self.index).var

    def __jittir_size__(self) -> Size | int:
        return Size(self.program, self.index) if self._is_small(self.index) else operator.index(self)

    def _is_small(self, index: Index) -> bool:
        return self.program.guards.holds(all_of([gt(index, -_SMALL), lt(index, _SMALL)]))

    def _as_indices(self, other: Any) -> tuple[Index, Index] | None:
        """Both operands, if they are small and a result would have this one's type."""
        if type(other) is Size or (type(other) is NumpyInteger and other.dtype == self.dtype):
            index = other.index
        elif type(other) in (int, self.dtype.type):
            index = as_index(int(other))
        else:
            return None
        return (self.index, index) if self._is_small(self.index) and self._is_small(index) else None

    def __neg__(self) -> Any:
        return 0 - self

    __add__ = __iadd__ = _integer_arithmetic("add")
    __sub__ = __isub__ = _integer_arithmetic("sub")
    __mul__ = __imul__ = _integer_arithmetic("mul")
    __floordiv__ = __ifloordiv__ = _integer_arithmetic("floordiv")
    __mod__ = __imod__ = _integer_arithmetic("mod")
    __radd__, __rsub__, __rmul__ = (_integer_arithmetic(name, True) for name in ("add", "sub", "mul"))
    __rfloordiv__, __rmod__ = (_integer_arithmetic(name, True) for name in ("floordiv", "mod"))
    __lt__, __le__, __eq__, __gt__, __ge__, __ne__ = map(
        _integer_comparison, ("lt", "le", "eq", "gt", "ge", "ne")
    )


def is_python_number(value: object) -> bool:
    return type(value) in (bool, int, float, Size, PythonFloat, Ratio)


def python_float(size: Size) -> PythonFloat:
    return PythonFloat(size.program, _as_double(size))


def _as_double(number: Any) -> Expr:
    if type(number) is Size:
        return cast(FLOAT64, number.index)
    return number.element if isinstance(number, PythonFloat) else const(FLOAT64, float(number))


def apply_ufunc_to_size(
    size: Size, ufunc: np.ufunc, method: str, inputs: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    if any(isinstance(operand, Traced) for operand in (*inputs, *keywords.get("out", ()))):
        return NotImplemented
    # Pin the sizes: the result is a numpy scalar, and a traced one could not be used as a size.
    return getattr(ufunc, method)(*[int(x) if type(x) is Size else x for x in inputs], **keywords)
