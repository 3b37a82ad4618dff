"""numpy integers that arrive at run time. They have a dtype, and can also serve as widths and offsets."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from jittir.ir.index import Index, IndexVar, as_index
from jittir.ir.logic import all_of, gt, lt
from jittir.ir.values import cast
from jittir.trace.array import Traced
from jittir.trace.dtypes import NumpyType, ir_type
from jittir.trace.program import Program
from jittir.trace.size import Size

SIZE_TYPES = (np.int32, np.int64)

_SMALL = 2**31
"""Below this magnitude neither type wraps, so its arithmetic is that of sizes."""


def _arithmetic(name: str, reflected: bool = False) -> Callable[[NumpyInteger, Any], Any]:
    apply = getattr(operator, name)

    def method(number: NumpyInteger, other: Any) -> Any:
        if operands := number._with(other):
            left, right = operands[::-1] if reflected else operands
            is_defined = name not in ("floordiv", "mod") or number.program.guards.holds(gt(right, 0))
            if is_defined and number._is_small(result := apply(left, right)):
                return NumpyInteger(number.program, number.dtype, result)
        return getattr(Traced, f"__{'r' * reflected}{name}__")(number, other)

    return method


def _comparison(name: str) -> Callable[[NumpyInteger, Any], Any]:
    def method(number: NumpyInteger, other: Any) -> Any:
        if operands := number._with(other):
            return np.bool_(getattr(operator, name)(*[Size(number.program, each) for each in operands]))
        return getattr(Traced, f"__{name}__")(number, other)

    return method


class NumpyInteger(Traced):
    def __init__(self, program: Program, dtype: NumpyType, index: Index) -> None:
        super().__init__(program.uniform((), dtype, cast(ir_type(dtype), index)), is_scalar=True)
        self._index = index

    @property
    def var(self) -> IndexVar:
        return Size(self.program, self._index).var

    def __jittir_size__(self) -> Size | int:
        return Size(self.program, self._index) if self._is_small(self._index) else operator.index(self)

    def _is_small(self, index: Index) -> bool:
        return self.program.guards.holds(all_of([gt(index, -_SMALL), lt(index, _SMALL)]))

    def _with(self, other: Any) -> tuple[Index, Index] | None:
        """Both operands, if they are small and a result would have this one's type."""
        if type(other) is Size:
            index = other.index
        elif type(other) is NumpyInteger and other.dtype == self.dtype:
            index = other._index
        elif type(other) in (int, self.dtype.type):
            index = as_index(int(other))
        else:
            return None
        return (self._index, index) if self._is_small(self._index) and self._is_small(index) else None

    def __neg__(self) -> Any:
        return 0 - self

    __add__ = __iadd__ = _arithmetic("add")
    __sub__ = __isub__ = _arithmetic("sub")
    __mul__ = __imul__ = _arithmetic("mul")
    __floordiv__ = __ifloordiv__ = _arithmetic("floordiv")
    __mod__ = __imod__ = _arithmetic("mod")
    __radd__, __rsub__, __rmul__ = (_arithmetic(name, True) for name in ("add", "sub", "mul"))
    __rfloordiv__, __rmod__ = (_arithmetic(name, True) for name in ("floordiv", "mod"))
    __lt__, __le__, __eq__, __gt__, __ge__, __ne__ = map(_comparison, ("lt", "le", "eq", "gt", "ge", "ne"))
