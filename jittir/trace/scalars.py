"""Python floats that arrive at run time. Like Python's own, they take the type of an array they meet."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jittir.ir.dtype import FLOAT64
from jittir.ir.expr import BinaryOp, Const, Expr
from jittir.ir.index import ceil_div
from jittir.ir.logic import ge
from jittir.ir.stmt import Assert
from jittir.ir.values import binary, cast, compare, const, unary
from jittir.trace.array import Traced
from jittir.trace.program import Program
from jittir.trace.size import Size, as_size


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
    """Between Python numbers, these differ from numpy's in their errors or in the type of the result."""

    def method(number: PythonFloat, other: Any) -> Any:
        return number._refuse_value() if is_python_number(other) else getattr(Traced, name)(number, other)

    return method


class PythonFloat(Traced):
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
            # On its way to `int`, which needs a real number. That fixes the quotient, and not the size.
            return np.float64(int(rounding()))
        return super().__array_ufunc__(ufunc, method, *inputs, **keywords)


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
    # The result is a numpy value, which must be a real one if it is to be used as a size again.
    return getattr(ufunc, method)(*[int(x) if type(x) is Size else x for x in inputs], **keywords)
