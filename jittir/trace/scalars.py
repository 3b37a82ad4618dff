"""Stand-ins for the Python floats and numpy integers that are known only at run time."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jittir.calling.arguments import numpy_dtype
from jittir.ir.dtype import FLOAT64
from jittir.ir.expr import BinaryOp, CompareOp, Expr, UnaryOp
from jittir.ir.index import Index, IndexVar, as_index
from jittir.ir.logic import all_of, gt, lt, negate
from jittir.ir.stmt import Assert, ErrorName
from jittir.ir.values import binary, cast, compare, const, unary
from jittir.trace import known
from jittir.trace.array import Traced
from jittir.trace.dtypes import NumpyType, ir_type, is_number
from jittir.trace.host import host_step
from jittir.trace.program import Program
from jittir.trace.size import Size
from jittir.trace.ufuncs import ELEMENTWISE

SIZE_TYPES = (np.int32, np.int64)

_EXACT = 2**53
"""Python compares a float with an integer exactly, and up to this one it can convert the integer first."""
_SMALL = 2**31
"""Below this magnitude neither type wraps around, so it can be computed with as an exact index."""


def _arithmetic(op: BinaryOp, ufunc: np.ufunc, reflected: bool = False) -> Callable[[PythonFloat, Any], Any]:
    def method(number: PythonFloat, other: Any) -> Any:
        if not is_python_number(other):
            return ufunc(other, number) if reflected else ufunc(number, other)
        left, right = (as_double(other), number.element) if reflected else (number.element, as_double(other))
        if op in ("div", "floordiv", "floormod"):
            number.require(right, "eq", "ZeroDivisionError", "float division by zero")
        return PythonFloat(number.program, binary(op, left, right))

    return method


def _comparison(op: CompareOp) -> Callable[[PythonFloat, Any], Any]:
    def method(number: PythonFloat, other: Any) -> Any:
        if not is_python_number(other):
            return getattr(Traced, f"__{op}__")(number, other)
        if isinstance(other, int) and not -_EXACT <= other <= _EXACT:
            return getattr(operator, op)(float(number), int(other))
        return bool(number.scalar(compare(op, number.element, as_double(other))))

    return method


def _rounding(op: UnaryOp) -> Callable[[PythonFloat], Any]:
    def method(number: PythonFloat) -> Any:
        whole = number.scalar(unary(op, number.element))
        return int(whole) if (size := known.integer(whole.value)) is None else size

    return method


def _in_python(function: Callable[..., Any], *numbers: Any) -> Any:
    """Leaves it to Python: once while tracing, or in each call if the numbers keep changing."""
    return host_step(function, numbers, {}, is_pure=True)


class PythonFloat(Traced):
    """Like a real Python float, it takes the dtype of the array that it is combined with."""

    def __init__(self, program: Program, element: Expr) -> None:
        super().__init__(program.uniform((), np.dtype(float), element), is_scalar=True)
        self.element = element

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float

    def scalar(self, element: Expr) -> Traced:
        return Traced(self.program.uniform((), numpy_dtype(element.dtype), element), is_scalar=True)

    def require(self, operand: Expr, forbidden: CompareOp, error: ErrorName, message: str) -> None:
        """Raises `error`, now or in the kernel, if `operand` compares with zero in the `forbidden` way."""
        is_bad = compare(forbidden, operand, const(FLOAT64, 0))
        if (outcome := known.truth(self.scalar(is_bad).value)) is None:
            self.program.emit(Assert(negate(is_bad), (message,), error), may_raise=True)
        elif outcome:
            raise getattr(builtins, error)(message)

    def square_root(self) -> PythonFloat:
        self.require(self.element, "lt", "ValueError", "math domain error")
        return PythonFloat(self.program, unary("sqrt", self.element))

    def is_integer(self) -> bool:
        return bool(self % 1 == 0)

    def __neg__(self) -> PythonFloat:
        return PythonFloat(self.program, unary("neg", self.element))

    def __abs__(self) -> PythonFloat:
        return PythonFloat(self.program, unary("abs", self.element))

    def __pos__(self) -> PythonFloat:
        return self

    def __round__(self, digits: int | None = None) -> Any:
        return _rounding("rint")(self) if digits is None else _in_python(round, self, digits)

    def __pow__(self, other: Any) -> Any:
        """Between Python numbers this is the C library's `pow`, whose last bit a kernel may not have."""
        return _in_python(operator.pow, self, other) if is_python_number(other) else super().__pow__(other)

    def __rpow__(self, other: Any) -> Any:
        return _in_python(operator.pow, other, self) if is_python_number(other) else super().__rpow__(other)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    __ipow__ = __pow__
    __add__ = __iadd__ = _arithmetic("add", np.add)
    __sub__ = __isub__ = _arithmetic("sub", np.subtract)
    __mul__ = __imul__ = _arithmetic("mul", np.multiply)
    __truediv__ = __itruediv__ = _arithmetic("div", np.divide)
    __floordiv__ = __ifloordiv__ = _arithmetic("floordiv", np.floor_divide)
    __mod__ = __imod__ = _arithmetic("floormod", np.remainder)
    __radd__, __rsub__ = _arithmetic("add", np.add, True), _arithmetic("sub", np.subtract, True)
    __rmul__, __rtruediv__ = _arithmetic("mul", np.multiply, True), _arithmetic("div", np.divide, True)
    __rfloordiv__ = _arithmetic("floordiv", np.floor_divide, True)
    __rmod__ = _arithmetic("floormod", np.remainder, True)
    __lt__, __le__, __eq__ = _comparison("lt"), _comparison("le"), _comparison("eq")
    __gt__, __ge__, __ne__ = _comparison("gt"), _comparison("ge"), _comparison("ne")
    __floor__, __ceil__, __trunc__ = _rounding("floor"), _rounding("ceil"), _rounding("trunc")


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
    return type(value) in (bool, int, float, Size, PythonFloat)


def as_double(number: Any) -> Expr:
    if type(number) is Size:
        return cast(FLOAT64, number.index)
    return number.element if isinstance(number, PythonFloat) else const(FLOAT64, float(number))


def apply_ufunc_to_size(
    size: Size, ufunc: np.ufunc, method: str, inputs: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    if any(isinstance(operand, Traced) for operand in (*inputs, *keywords.get("out", ()))):
        return NotImplemented
    dtypes = [np.asarray(x).dtype for x in inputs if type(x) is not Size]
    if (
        ufunc.__name__ in ELEMENTWISE
        and method == "__call__"
        and not keywords
        and all(map(is_number, dtypes))
    ):
        return size.as_float().__array_ufunc__(ufunc, method, *inputs)
    return getattr(ufunc, method)(*[int(x) if type(x) is Size else x for x in inputs], **keywords)
