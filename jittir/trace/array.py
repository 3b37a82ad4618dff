"""The stand-in for an array: it implements numpy's dispatch protocols, and tracks views and writes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from jittir.ir.func import PrimFunc
from jittir.ir.index import product
from jittir.trace import known
from jittir.trace.bounds import loaded_integer
from jittir.trace.dtypes import NumpyType, in_native_order, is_number
from jittir.trace.formulas import as_condition
from jittir.trace.movement import astype
from jittir.trace.program import ArrayValue, Program, Shape
from jittir.trace.refusals import not_traced, refusal, value_needed
from jittir.trace.size import Size, as_size
from jittir.trace.stores import Combine, Memory, Region
from jittir.trace.strides import LazyStrides, StridedValue, dense_strides
from jittir.trace.views import Retype, Subscript, Transpose, ViewStep

_SAME_AS_FUNCTIONS = frozenset(
    "all any argmax argmin cumprod cumsum diagonal dot max mean min prod ravel repeat round squeeze std sum "  # noqa: SIM905
    "swapaxes take trace var".split()
)
_SETTABLE_IN_NUMPY = frozenset(("dtype", "flat", "imag", "real", "shape", "strides"))


def _ops(name: str) -> ModuleType:
    """Imports a module of ops on first use, since those modules import this one."""
    return import_module(f"jittir.trace.{name}")


class Traced(NDArrayOperatorsMixin):
    """A mutable array during a trace.

    Each read gives an immutable `ArrayValue`. A view writes to the `Memory` of the array that it is a view
    of, and derives its own value again when that has changed.
    """

    def __init__(
        self,
        value: ArrayValue,
        parameter: int | None = None,
        is_scalar: bool = False,
        strides: LazyStrides | None = None,
        is_writable: bool = False,
    ) -> None:
        self._value = astype(value, in_native_order(value.dtype)) if is_scalar else value
        self.program: Program = value.program
        self.parameter = parameter
        """Its position among the parameters, if it is an input."""
        self.is_scalar = is_scalar
        """Whether it stands for a numpy scalar, which `+=` replaces and never changes."""
        is_input = parameter is not None
        self.memory = Memory(
            self._value, is_scalar or (is_input and not is_writable), is_input and is_writable
        )
        """Unused while it is a view."""
        self.lazy_strides = strides or LazyStrides(lambda: dense_strides(value, range(value.ndim)))
        self.parent: Traced | None = None
        self.step: ViewStep | None = None
        """How a writable view is taken from its parent."""
        self.is_view: Callable[[], bool] | None = None
        """Set while it is undecided whether numpy made a view or a copy. Only a write forces the question."""
        self.is_one_to_one: Callable[[], bool] | None = None
        """Set if numpy allows writes to this view, which has no `step`. Says if its elements are distinct."""
        self._derive: Callable[[ArrayValue], ArrayValue] | None = None
        self._slice_of: tuple[Traced, Region] | None = None
        """For slices and transposes of slices and transposes: the first array, and the part of it."""
        self._derived_from: ArrayValue | None = None
        self._epoch = self.program.epoch

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance` takes the branch that it takes without the decorator."""
        return self.dtype.type if self.is_scalar else np.ndarray

    @property
    def value(self) -> ArrayValue:
        if not self.program.is_open:
            raise refusal("a traced array has outlived its trace", "return it instead of storing it")
        if self.parent is not None and self._derive and self._epoch != self.program.epoch:
            if (whole := self.parent.value) is not self._derived_from and self._shares_with_parent():
                self._value, self._derived_from = self._from_parent(whole), whole
            self._epoch = self.program.epoch
        return self.memory.read() if self.parent is None else self._value

    def _from_parent(self, whole: ArrayValue) -> ArrayValue:
        assert self._derive
        if self._slice_of and self._slice_of[0] is not self.parent and self.base_array.memory.storage:
            # Going through the parent would keep a copy of all of it whenever the array is written next.
            return self._slice_of[1].of(self._slice_of[0].value)
        return self._derive(whole)

    @property
    def base_array(self) -> Traced:
        """The array that owns the memory, if every undecided view is one."""
        array = self
        while array.parent is not None:
            array = array.parent
        return array

    def is_view_of_input(self) -> bool:
        """Decides the undecided views on the way, if the answer depends on them."""
        base = self.base_array
        return base.parameter is not None and bool(self._views()) and self.base_array is base

    def strided(self) -> StridedValue:
        return StridedValue(
            self.program, self._value.shape, self.dtype, self._value.source, self.lazy_strides.get()
        )

    def view_by(
        self,
        step: ViewStep | Callable[[ArrayValue], ArrayValue],
        is_view: Callable[[], bool] | None = None,
        strides: LazyStrides | None = None,
    ) -> Traced:
        """A view, which is read-only if `step` is a bare function. If `is_view` says no, it is a copy."""
        whole = self.value
        derive = step.of if isinstance(step, ViewStep) else step
        part = derive(whole)
        if self.is_scalar:  # Nothing shares memory with a scalar.
            stays_scalar = not part.ndim and isinstance(step, ViewStep) and not isinstance(step, Subscript)
            return Traced(part, is_scalar=stays_scalar)

        def strides_of_view() -> Shape:
            if isinstance(step, Retype):
                return self.lazy_strides.get()
            moved = derive(self.strided())
            assert isinstance(moved, StridedValue)
            return moved.strides

        view = Traced(part, strides=strides or LazyStrides(strides_of_view, [self.lazy_strides]))
        view.parent, view.is_view, view._derive, view._derived_from = self, is_view, derive, whole
        view.step = step if isinstance(step, ViewStep) else None
        if isinstance(step, Subscript | Transpose) and is_view is None:
            first, region = self._slice_of or (self, Region.all_of(whole))
            view._slice_of = first, region.through(derive)
            if first is not self and self.base_array.memory.storage:
                view._value = view._from_parent(whole)
        return view

    def write(self, value: ArrayValue) -> None:
        """Replaces every element."""
        views = self._views_to_write()
        # Views that show all of their parent pass the whole write on.
        while views and (step := views[0].step) and (parent := views[0].parent) is not None:
            if isinstance(step, Subscript) and not step.is_whole(parent._value.shape):
                break
            value = value if isinstance(step, Subscript) else step.written(parent._value, value)
            views.pop(0)
        if not views:
            self.base_array.memory.replace(value)
            return
        base, region = views[0].placement()
        base.memory.update(region, Retype(base.dtype).of(value))

    def scatter(
        self,
        pick: Callable[[ArrayValue], ArrayValue],
        part: Callable[[Shape], ArrayValue],
        combine: Combine | None = None,
    ) -> None:
        """Stores, in C order, to the elements that `pick` would gather. `part` is told their shape."""
        self._views_to_write()
        base, region = self.placement()
        if base.dtype != self.dtype:
            raise refusal("a scatter into a view of another dtype cannot be traced", "scatter into a copy")
        region = region.through(pick)
        base.memory.update(region, part(region.shape), combine)

    def placement(self) -> tuple[Traced, Region]:
        """The array that owns the memory, and the part of it that this one shows."""
        views = self._views()
        base = self.base_array
        region = Region.all_of(base._value)
        for view in reversed(views):
            if view._derive and not isinstance(view.step, Retype):
                region = region.through(view._derive)
        return base, region

    def _views(self) -> list[Traced]:
        """This array and its parents, as long as they are views."""
        views, array = [], self
        while array._shares_with_parent() and array.parent is not None:
            views.append(array)
            array = array.parent
        return views

    def _views_to_write(self) -> list[Traced]:
        views = self._views()
        if any(view.step is None and not view.is_one_to_one for view in views):
            raise ValueError("assignment destination is read-only")
        if any(view.is_one_to_one and not view.is_one_to_one() for view in views):
            raise refusal("a write to windows that overlap cannot be traced", "assign to slices")
        if self.base_array.parameter is not None and not self.base_array.memory.is_argument:
            raise refusal(
                "a jitted function cannot write to its input", "write x = x + 1, or copy the array first"
            )
        return views

    def _shares_with_parent(self) -> bool:
        """Decides an undecided view. One that proves to be a copy loses its parent."""
        if self.is_view and not self.is_view():
            self.parent = self.step = None
        self.is_view = None
        return self.parent is not None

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
    def strides(self) -> tuple[Size | int, ...]:
        return tuple(as_size(self.program, stride) for stride in _ops("strided").strides_of(self))

    @property
    def flags(self) -> Any:
        return _ops("strided").Flags(self)

    @property
    def device(self) -> str:
        return "cpu"

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        return np.empty(0).__array_namespace__(api_version=api_version)  # type: ignore[arg-type]

    @property
    def T(self) -> Any:
        return self.transpose()

    @property
    def mT(self) -> Any:
        return self.swapaxes(-1, -2)

    @property
    def real(self) -> Traced:
        self._require_real("real")
        return self

    @property
    def imag(self) -> Any:
        self._require_real("imag")
        zeros = _ops("assembling").zeros_like(self)
        return zeros[()] if self.is_scalar else zeros.view_by(lambda value: value)

    def conj(self) -> Traced:
        self._require_real("conj")
        return self

    conjugate = conj

    def _require_real(self, name: str) -> None:
        if self.dtype.kind not in "biuf":
            raise refusal(
                f"ndarray.{name} cannot be traced for {self.dtype}", "use it outside the jitted function"
            )

    def view(self, dtype: Any = None) -> Traced:
        is_class = isinstance(dtype, type) and issubclass(dtype, np.ndarray)
        target = self.dtype if dtype is None or is_class else np.dtype(dtype)
        is_retyped = target != self.dtype
        if (
            is_class
            or target.itemsize != self.itemsize
            or (is_retyped and "b" in target.kind + self.dtype.kind)
        ):
            raise refusal(
                "only a view as another dtype of the same size, bool aside, can be traced",
                "take the view outside the jitted function",
            )
        return self.view_by(Retype(target))

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **keywords: Any) -> Any:
        return self.__array_function__(np.clip, (), (self, min, max, out), keywords)

    def transpose(self, *axes: Any) -> Any:
        return _ops("shaping").transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def reshape(self, *shape: Any, **keywords: Any) -> Any:
        if not shape:
            raise TypeError("reshape() takes exactly 1 argument (0 given)")
        return _ops("shaping").reshape(self, shape[0] if len(shape) == 1 else shape, **keywords)

    def flatten(self, order: Any = "C") -> Any:
        return Traced(self.ravel(order).value)

    def copy(self, order: Any = "C") -> Any:
        return _ops("ordering").in_order(self.value, order or "C", self, self.is_scalar)

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> Any:
        return self.copy("K")

    def astype(
        self, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
    ) -> Any:
        return _ops("ordering").astype(self, dtype, order, casting=casting, copy=copy)

    def setflags(self, write: Any = None) -> None:
        """Only makes a view read-only, as is usual after `as_strided`."""
        if (
            write is not False
            or self.parent is None
            or self.step is not None
            or self.memory.home is not self.program.scope
        ):
            raise not_traced("this change of ndarray.flags")
        self.is_one_to_one = None

    def fill(self, value: Any) -> None:
        if np.ndim(value):
            raise ValueError("setting an array element with a sequence.")
        self[...] = value

    def sort(self, *args: Any, **keywords: Any) -> None:
        self[...] = np.sort(self, *args, **keywords)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _SETTABLE_IN_NUMPY:
            raise refusal(f"setting ndarray.{name} cannot be traced", "use reshape, view or x[...] = value")
        object.__setattr__(self, name, value)

    def __getattr__(self, name: str) -> Any:
        if name in _SAME_AS_FUNCTIONS:
            return lambda *args, **kwargs: self.__array_function__(
                getattr(np, name), (), (self, *args), kwargs
            )
        if name in ("item", "tolist"):
            return partial(getattr(_ops("builtins"), name), self)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        raise not_traced(f"ndarray.{name}")

    def __jittir_len__(self) -> Size | int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __len__(self) -> int:
        return int(self.__jittir_len__())

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        result = _ops("indexing").get_item(self, key)
        if type(result) is not Traced:
            return result
        return _ops("ordering").with_numpy_strides(result, operator.getitem, (self, key), {})

    def __setitem__(self, key: Any, value: Any) -> None:
        _ops("indexing").set_item(self, key, value)

    def __mul__(self, other: Any) -> Any:
        return other * int(self) if self._repeats(other) else super().__mul__(other)

    def __rmul__(self, other: Any) -> Any:
        return other * int(self) if self._repeats(other) else super().__rmul__(other)

    def _repeats(self, other: Any) -> bool:
        """`[x] * n` is Python's repetition even if `n` is a numpy integer."""
        return self.is_scalar and self.dtype.kind in "iu" and isinstance(other, list | tuple | str)

    def __pow__(self, other: Any) -> Any:
        result = _ops("elementwise").power_operator(self, other)
        return _ops("ordering").with_numpy_strides(result, operator.pow, (self, other), {})

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        return _ops("functions").apply_ufunc(self.program, ufunc, method, inputs, keywords)

    def __array_function__(
        self, function: Any, types: object, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        return _ops("functions").apply_function(self, function, args, kwargs)

    def __jittir_call__(self, func: PrimFunc, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return _ops("inlining").call(self.program, func, args, kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if (real := known.real(self.value)) is not None:
            real.flags.writeable = bool(copy)  # A write to it would not reach this array.
            return real
        return self._refuse_value(
            "code that is not traced asks for the contents of a traced array",
            "call that code outside the jitted function",
        )

    def _refuse_value(
        self,
        what: str = "Python needs the value of a traced array, which has none until the kernel runs",
        instead: str = "use np.where in place of a branch, and x.astype(...) in place of a conversion",
    ) -> NoReturn:
        """If only scalar arguments are involved, the error asks for a new trace with those as constants."""
        if self.is_data():
            raise refusal(what, instead)
        raise value_needed(frozenset(name.name for name in self.program.inputs_of(self.value)))

    def is_data(self) -> bool:
        return self.program.is_data(self.value)

    def real_value(self) -> Any:
        """The numpy scalar or array of the traced call, which the trace is then valid for."""
        real = known.real(self.value)
        return self._refuse_value() if real is None else real[()] if self.is_scalar else real

    def __bool__(self) -> bool:
        if (truth := known.truth(self.value)) is not None:
            return truth
        if self.program.scope.parent and not self.ndim and is_number(self.dtype) and self.is_data():
            return self.program.guards.answer(as_condition(self.value))
        return bool(self.real_value())

    def __jittir_size__(self) -> Size | int:
        size = self.symbolic_int() if self.dtype.kind in "iu" else None
        return operator.index(self.real_value()) if size is None else size

    def symbolic_int(self) -> Size | int | None:
        """`int(self)`, unless only the host can compute with it."""
        size = None if self.ndim else known.integer(self.value)
        return loaded_integer(self.value) if size is None else size

    def __index__(self) -> int:
        return operator.index(self.__jittir_size__())

    def __int__(self) -> int:
        size = None if self.ndim else known.integer(self.value)
        return int(self.real_value() if size is None else size)

    def __float__(self) -> float:
        return float(self.real_value())

    def __complex__(self) -> complex:
        return complex(self.real_value())

    def __round__(self, digits: int | None = None) -> Any:
        return _ops("builtins").rounded(self, "rint", digits)

    def __floor__(self) -> Any:
        return _ops("builtins").rounded(self, "floor")

    def __ceil__(self) -> Any:
        return _ops("builtins").rounded(self, "ceil")

    def __format__(self, spec: str) -> str:
        return format(self.real_value(), spec) if self.is_scalar else repr(self)

    def __repr__(self) -> str:
        if self.is_scalar and self.program.is_open and not self.is_data():
            self._refuse_value()  # The result may depend on this text, as in f"{n!r}".
        return f"<traced {self.dtype}{list(self.program.guards.show(self._value.shape))}>"
