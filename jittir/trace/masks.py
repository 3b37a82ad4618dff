"""`x[mask]` and `x[mask] = v`, for a mask that the kernel computes.

How many elements a mask picks depends on the data. But an update such as `x[mask] *= 2` never needs to know:
the kernel computes it at every position, and stores it where the mask is true.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jittir.ir.buffer import Buffer
from jittir.ir.logic import select
from jittir.trace.array import Traced
from jittir.trace.dtypes import NumpyType
from jittir.trace.elementwise import mapped
from jittir.trace.formulas import are_equal
from jittir.trace.operands import as_assigned, as_traced, as_type, as_value, stretched
from jittir.trace.program import ArrayValue
from jittir.trace.reductions import neutral
from jittir.trace.refusals import host_values_needed, refusal

_ELEMENTWISE = (np.clip, np.where, np.round)
_REDUCTIONS = ("sum", "mean", "var", "std", "min", "max", "any", "all")


class Selection(NamedTuple):
    """A mask over some axes of a view."""

    mask: ArrayValue
    leading: int
    trailing: int
    """The numbers of axes before and after those of the mask."""
    axis: int
    """Where numpy puts the picked elements: first, if a slice parts the mask from an integer of the key."""

    def spread(self) -> Any:
        """The mask, with the axes that let it broadcast against the view."""
        return Traced(self.mask)[(..., *[None] * self.trailing)]

    def picks_like(self, other: Selection) -> bool:
        if self[1:] != other[1:] or self.mask.shape != other.mask.shape:
            return False
        ours, theirs = self.mask.source, other.mask.source
        if isinstance(ours, Buffer) and isinstance(theirs, Buffer):
            return are_equal(self.mask.program, ours, theirs)
        return ours == theirs


class Masked(Traced):
    """`x[mask]`, held as all of `x`. It can be mapped, reduced, or assigned through the same mask."""

    def __init__(self, everywhere: Traced, selection: Selection) -> None:
        self.program, self.is_scalar = everywhere.program, False
        self.everywhere, self.selection = everywhere, selection

    def __getattr__(self, name: str) -> Any:
        if name in _REDUCTIONS or name == "round":
            return partial(getattr(np, name), self)
        if name.startswith("__"):
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        raise host_values_needed()

    @property
    def dtype(self) -> NumpyType:
        return self.everywhere.dtype

    def astype(self, dtype: Any, *others: Any, **keywords: Any) -> Any:
        if others or keywords:
            raise host_values_needed()
        return Masked(self.everywhere.astype(dtype), self.selection)

    def __pow__(self, other: Any) -> Any:
        return Masked(self.everywhere ** _operand(other, self.selection, np.power), self.selection)

    def __array_function__(
        self, function: Any, types: object, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        selection = self.selection
        if function in _ELEMENTWISE and not kwargs and (function is not np.where or len(args) == 3):
            if len(args) > 3 and args[3] is not None:
                raise host_values_needed()
            return Masked(function(*[_operand(each, selection) for each in args]), selection)
        if function.__name__ not in _REDUCTIONS or len(args) > 1 or kwargs.keys() - {"axis"}:
            raise host_values_needed()
        if (axis := kwargs.get("axis")) not in (None, selection.axis):
            raise host_values_needed()
        axes = None if axis is None else tuple(selection.leading + k for k in range(selection.mask.ndim))
        mask, options = selection.spread(), {}
        if function in (np.min, np.max):
            # numpy raises an error if nothing is picked.
            if not self.everywhere.size:
                raise host_values_needed()
            self.program.guards.speculate(Traced(selection.mask).any().value.at(()))
            start = neutral(function.__name__, self.dtype)
            options["initial"] = Traced(self.program.uniform((), self.dtype, start), is_scalar=True)
        return function(self.everywhere, axes, where=mask, **options)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        out = keywords.pop("out", ())
        if method != "__call__" or keywords or ufunc.signature or ufunc.nout > 1:
            raise host_values_needed()
        if any(type(target) is not Masked for target in out):
            raise host_values_needed()
        operands = [_operand(each, self.selection, ufunc) for each in (*inputs, *out)]
        result = ufunc(*operands)
        return out[0] if out else Masked(result, self.selection)


def putmask(a: Any, /, mask: Any, values: Any) -> None:
    if not isinstance(a, Traced) or np.shape(mask) != a.shape or np.shape(values) not in ((), a.shape):
        raise refusal("np.putmask is traced for values of the array's shape, or one", "assign to a[mask]")
    # numpy casts an array only if that is safe.
    casting = "safe" if isinstance(values, np.ndarray) else "unsafe"
    new = Traced(as_value(a.program, values) if casting == "safe" else as_type(a.program, values, a.dtype))
    np.copyto(a, new, casting, as_traced(a.program, mask).astype(bool))  # type: ignore[arg-type]


def _operand(operand: Any, selection: Selection, ufunc: np.ufunc | None = None) -> Any:
    """What stands for an operand at every position."""
    if ufunc is np.power and isinstance(operand, Traced) and operand.dtype.kind == "i":
        raise host_values_needed()  # A negative exponent raises only if the mask picks it.
    if type(operand) is Masked and operand.selection.picks_like(selection):
        return operand.everywhere
    if type(operand) is Masked:
        raise host_values_needed()
    if np.ndim(operand) > selection.trailing:
        raise refusal("the shape of x[mask] depends on the data", "use np.where(mask, x, fill)")
    return operand


def selected(array: Traced, key: Any) -> tuple[Traced, Selection] | None:
    """The view and the mask over it, if `key` has one mask and otherwise only slices and integers."""
    parts = list(key) if isinstance(key, tuple) else [key]
    masks = [k for k, part in enumerate(parts) if isinstance(part, np.ndarray) and part.dtype == bool]
    basic = [part for part in parts if isinstance(part, int | slice) and not isinstance(part, bool)]
    if len(masks) != 1 or len(masks) + len(basic) + sum(part is ... for part in parts) != len(parts):
        return None
    mask, before, after = parts[masks[0]], parts[: masks[0]], parts[masks[0] + 1 :]
    if not mask.ndim and len(parts) > 1:
        return None
    rest = [] if any(part is ... for part in parts) else [...]
    view = array[(*before, *[slice(None)] * mask.ndim, *after, *rest)]
    leading = sum(isinstance(part, slice) for part in before)
    if any(part is ... for part in before):
        leading = view.ndim - mask.ndim - sum(isinstance(part, slice) for part in after)
    value, guards = as_value(array.program, mask), array.program.guards
    if not all(map(guards.agree, value.shape, view.value.shape[leading:])):
        raise IndexError(f"a boolean index of shape {guards.show(value.shape)} does not match axis {leading}")
    advanced = [k for k, part in enumerate(parts) if part is not ... and not isinstance(part, slice)]
    are_adjacent = advanced[-1] - advanced[0] < len(advanced)
    return view, Selection(value, leading, view.ndim - leading - mask.ndim, leading if are_adjacent else 0)


def assign(view: Traced, selection: Selection, new: Any) -> None:
    value = as_assigned(view.program, _operand(new, selection), view.dtype)
    mask = selection.spread().value
    view.write(mapped("where", [mask, stretched(value, view.value.shape), view.value], view.dtype, select))
