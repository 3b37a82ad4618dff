"""`x[mask]` and `x[mask] = v`, for a mask that the kernel computes.

How many elements a mask picks depends on the data. But an update such as `x[mask] *= 2` never needs to know:
the kernel computes it at every position, and stores it where the mask is true.
"""

from __future__ import annotations

from typing import Any, NamedTuple, NoReturn

import numpy as np

from jittir.ir.buffer import Buffer
from jittir.ir.logic import select
from jittir.trace.array import Traced
from jittir.trace.dtypes import NumpyType
from jittir.trace.elementwise import mapped
from jittir.trace.formulas import are_equal
from jittir.trace.operands import as_assigned, as_value, stretched
from jittir.trace.program import ArrayValue
from jittir.trace.refusals import host_values_needed, refusal


class Selection(NamedTuple):
    """A mask over some axes of a view."""

    mask: ArrayValue
    leading: int
    trailing: int
    """The numbers of axes before and after those of the mask."""

    def picks_like(self, other: Selection) -> bool:
        if self[1:] != other[1:] or self.mask.shape != other.mask.shape:
            return False
        ours, theirs = self.mask.source, other.mask.source
        if isinstance(ours, Buffer) and isinstance(theirs, Buffer):
            return are_equal(self.mask.program, ours, theirs)
        return ours == theirs


class Masked(Traced):
    """`x[mask]`, held as all of `x`. Only elementwise ops and an assignment through the same mask take it."""

    def __init__(self, everywhere: Traced, selection: Selection) -> None:
        self.program, self.is_scalar = everywhere.program, False
        self.everywhere, self.selection = everywhere, selection

    def __getattr__(self, name: str) -> NoReturn:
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

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        out = keywords.pop("out", ())
        if method != "__call__" or keywords or ufunc.signature or ufunc.nout > 1:
            raise host_values_needed()
        if any(type(target) is not Masked for target in out):
            raise host_values_needed()
        operands = [_operand(each, self.selection, ufunc) for each in (*inputs, *out)]
        result = ufunc(*operands)
        return out[0] if out else Masked(result, self.selection)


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
    return view, Selection(value, leading, view.ndim - leading - mask.ndim)


def assign(view: Traced, selection: Selection, new: Any) -> None:
    value = as_assigned(view.program, _operand(new, selection), view.dtype)
    mask = Traced(selection.mask)[(..., *[None] * selection.trailing)].value
    view.write(mapped("where", [mask, stretched(value, view.value.shape), view.value], view.dtype, select))
