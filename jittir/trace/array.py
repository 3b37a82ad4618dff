"""The stand-in for an array. It speaks numpy's protocols, and keeps track of which arrays are views."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from jittir.ir.buffer import Storage
from jittir.ir.func import PrimFunc
from jittir.ir.index import product
from jittir.trace.dtypes import NumpyType
from jittir.trace.program import Program, Value
from jittir.trace.refusals import refusal, value_needed
from jittir.trace.size import Size, as_size
from jittir.trace.views import Reshape, Subscript, Transpose, ViewStep

_SAME_AS_FUNCTIONS = frozenset(
    "all any clip max mean min prod ravel repeat round squeeze std sum swapaxes take var".split()  # noqa: SIM905
)


def _ops(name: str) -> ModuleType:
    """The ops make traced arrays, so they can be imported only after this module."""
    return import_module(f"jittir.trace.{name}")


class Traced(NDArrayOperatorsMixin):
    """Writing to it replaces its value, and the values of the arrays that it shares memory with."""

    def __init__(self, value: Value, parameter: int | None = None, is_scalar: bool = False) -> None:
        self._value = value
        self.program: Program = value.program
        self.parameter = parameter
        """Its position, if it is an input."""
        self.is_scalar = is_scalar
        """It stands for a numpy scalar, which `+=` replaces and never changes."""
        self.parent: Traced | None = None
        self.step: ViewStep | None = None
        self._derive: Callable[[Value], Value] | None = None
        self._derived_from: Value | None = None
        self._is_unknown = False

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance` takes the branch that it takes without the decorator."""
        return self.dtype.type if self.is_scalar else np.ndarray

    @property
    def value(self) -> Value:
        if not self.program.is_open:
            raise refusal("a traced array has outlived its trace", "return it instead of storing it")
        if (
            self.parent is not None
            and self._derive
            and (whole := self.parent.value) is not self._derived_from
        ):
            self._is_unknown |= isinstance(self.step, Reshape)
            self._value, self._derived_from = self._derive(whole), whole
        if self._is_unknown:
            raise refusal(
                "this array may share memory with a reshape of it, and one of the two was written to",
                "call .copy() on the reshaped one",
            )
        return self._value

    def view_by(self, step: ViewStep | Callable[[Value], Value]) -> Traced:
        """A view. One made by a bare function is read-only."""
        whole = self.value
        derive = step.of if isinstance(step, ViewStep) else step
        view = Traced(derive(whole))
        view.parent, view._derive, view._derived_from = self, derive, whole
        view.step = step if isinstance(step, ViewStep) else None
        return view

    def write(self, value: Value | None) -> None:
        """Replace every element. None is for a change that depends on strides."""
        if self.parameter is not None:
            raise refusal(
                "a jitted function cannot write to its input", "write x = x + 1, or copy the array first"
            )
        if self.parent is not None:
            if self.step is None:
                raise ValueError("assignment destination is read-only")
            if isinstance(self.step, Subscript | Transpose) and value is not None:
                self.parent.write(self.step.written(self.parent.value, value))
                self._derived_from = self.parent.value
            else:
                self.parent.write(None)
                self._derive = None
        self._value, self._is_unknown = value or self._value, value is None

    @property
    def dtype(self) -> NumpyType:
        return self._value.dtype

    @property
    def shape(self) -> tuple[Size | int, ...]:
        return tuple(as_size(self.program, extent) for extent in self._value.shape)

    @property
    def ndim(self) -> int:
        return self._value.ndim

    @property
    def size(self) -> Size | int:
        return as_size(self.program, product(self._value.shape))

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> Any:
        return self.size * self.itemsize

    @property
    def T(self) -> Any:
        return self.transpose()

    @property
    def mT(self) -> Any:
        return self.swapaxes(-1, -2)

    def transpose(self, *axes: Any) -> Any:
        return _ops("shaping").transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def reshape(self, *shape: Any, **keywords: Any) -> Any:
        return _ops("shaping").reshape(self, shape[0] if len(shape) == 1 else shape, **keywords)

    def flatten(self, order: str = "C") -> Any:
        return self.ravel(order).copy()

    def copy(self, order: str = "C") -> Traced:
        return Traced(self.value, is_scalar=self.is_scalar)

    def __copy__(self) -> Traced:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Traced:
        return self.copy()

    def astype(
        self, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
    ) -> Any:
        return _ops("elementwise").astype(self, dtype, casting=casting, copy=copy)

    def fill(self, value: Any) -> None:
        self[...] = value

    def __getattr__(self, name: str) -> Any:
        if name in _SAME_AS_FUNCTIONS:
            return lambda *args, **kwargs: self.__array_function__(
                getattr(np, name), (), (self, *args), kwargs
            )
        if name in ("item", "tolist"):
            self._refuse_value()
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        raise refusal(f"ndarray.{name} cannot be traced", "use it outside the jitted function")

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return iter([self[k] for k in range(len(self))])

    def __getitem__(self, key: Any) -> Any:
        return _ops("indexing").get_item(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        _ops("indexing").set_item(self, key, value)

    def __pow__(self, other: Any) -> Any:
        return _ops("elementwise").power_operator(self, other)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        return _ops("functions").apply_ufunc(self.program, ufunc, method, inputs, keywords)

    def __array_function__(
        self, function: Any, types: object, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        return _ops("functions").apply_function(self, function, args, kwargs)

    def __jittir_call__(self, func: PrimFunc, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return _ops("inlining").call(self.program, func, args, kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        self._refuse_value(
            "numpy asks for the contents of a traced array, as np.asarray, np.array, np.ascontiguousarray, "
            "np.float32(x), and indexing or assigning into a plain array all do",
            "use x itself, x.copy(), x.astype(...), np.array(table, like=x) or np.zeros(shape, like=x)",
        )

    def _refuse_value(
        self,
        what: str = "Python needs the value of a traced array, which has none until the kernel runs",
        instead: str = "use np.where in place of a branch, and x.astype(...) in place of a conversion",
    ) -> NoReturn:
        inputs = self.program.inputs_of(self.value)
        if any(isinstance(name, Storage) for name in inputs):
            raise refusal(what, instead)
        raise value_needed(frozenset(name.name for name in inputs))

    def __bool__(self) -> NoReturn:
        self._refuse_value()

    __int__ = __float__ = __index__ = __complex__ = __bool__

    def __round__(self, digits: int | None = None) -> NoReturn:
        self._refuse_value()

    def __format__(self, spec: str) -> str:
        return self._refuse_value() if self.is_scalar else repr(self)

    def __repr__(self) -> str:
        return f"<traced {self.dtype}{list(self.program.guards.show(self._value.shape))}>"
