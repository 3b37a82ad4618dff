"""What a native entry accepts and does, as plain data.

One description covers one way to write a call. `f(x, 3, out=y)`, for a kernel `(x, y)` in which the 3 is
compiled in, is

    EntrySpec(
        func, entry, positional=2, keywords=("out",),
        parameters=(GivenArray(Argument(0), x.dtype), GivenArray(Argument(2), y.dtype)),
        guards=(Equal(Argument(1), 3),),
        result=1,
    )
"""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from jittir.ir.expr import Expr
from jittir.ir.func import PrimFunc
from jittir.runtime.entry import Entry
from jittir.runtime.strides import DenseChain


class UnsupportedError(Exception):
    """The description asks for something that only the Python path can do."""


@dataclass(frozen=True, slots=True)
class Argument:
    """The positional arguments count first, then the keywords in the order of `EntrySpec.keywords`."""

    position: int


@dataclass(frozen=True, slots=True, eq=False)
class Item:
    """What a dict holds under a key at the time of the call. A dict from a source must be a plain one."""

    mapping: dict[Any, Any] | Source
    key: object


@dataclass(frozen=True, slots=True, eq=False)
class InstanceDict:
    """The `__dict__` of an object, which must be of exactly this type."""

    owner: Source
    kind: type


@dataclass(frozen=True, slots=True, eq=False)
class Cell:
    """What a closure cell holds at the time of the call."""

    cell: Source


@dataclass(frozen=True, slots=True, eq=False)
class Field:
    """A slot, a field of a function or an item of a tuple. An earlier guard must fix the owner's type."""

    owner: Source
    kind: type
    key: str | int


@dataclass(frozen=True, slots=True, eq=False)
class ClassAttribute:
    """What a class or the first of its bases holds under an interned name, before any descriptor has run."""

    owner: Source
    name: str


@dataclass(frozen=True, slots=True, eq=False)
class ContextValue:
    """The value of a context variable in the calling thread, or its default."""

    variable: ContextVar[Any]


@dataclass(frozen=True, slots=True, eq=False)
class Element:
    """One element of a tuple or list, which must be of exactly this type and length."""

    sequence: Source
    position: int
    length: int
    kind: type = tuple


@dataclass(frozen=True, slots=True, eq=False)
class Constant:
    value: object


Lookup: TypeAlias = Item | Cell | Field | ClassAttribute | ContextValue
"""A source that may hold nothing."""

Source: TypeAlias = Argument | InstanceDict | Element | Constant | Lookup
"""Where an object comes from. A missing key or an empty cell is a mismatch."""


@dataclass(frozen=True, slots=True, eq=False)
class Same:
    source: Source
    expected: object


@dataclass(frozen=True, slots=True, eq=False)
class Equal:
    """Equal and of the same types throughout: 1 is not True or 1.0, and 0.0 is not -0.0.

    Numbers, strings, dtypes, and tuples, lists and slices of them compare by value, as they were when
    the entry was made. Anything else must be the same object, so no check runs Python code.
    """

    source: Source
    expected: object


@dataclass(frozen=True, slots=True, eq=False)
class Missing:
    """The key is still absent or the cell still empty, as when no global shadows a builtin."""

    source: Source


@dataclass(frozen=True, slots=True, eq=False)
class HasType:
    source: Source
    kind: type


@dataclass(frozen=True, slots=True, eq=False)
class HasKeys:
    """A plain dict with `Equal` keys, in this order."""

    source: Source
    keys: tuple[object, ...]


@dataclass(frozen=True, slots=True, eq=False)
class HasLength:
    """A tuple or list of exactly this type."""

    source: Source
    length: int
    kind: type


@dataclass(frozen=True, slots=True, eq=False)
class Identical:
    """Whether two sources hold the same object is as expected."""

    left: Source
    right: Source
    expected: bool


Guard: TypeAlias = Same | Equal | Missing | HasType | HasKeys | HasLength | Identical


@dataclass(frozen=True, slots=True, eq=False)
class GivenArray:
    """Exactly an ndarray. If the kernel writes it, it is writable and overlaps no other, nor itself."""

    source: Source
    dtype: np.dtype[Any]
    chain: DenseChain | None = None
    """The dense axes, if the kernel is a variant for strided arrays. None means as the buffer declares."""
    flipped: tuple[int, ...] = ()
    """Axes to reverse before the checks, as `strides.flip` does."""


@dataclass(frozen=True, slots=True, eq=False)
class GivenScalar:
    source: Source
    kind: type
    """Its exact type: bool, int, float, or a numpy type of those kinds."""


@dataclass(frozen=True, slots=True, eq=False)
class NewArray:
    dtype: np.dtype[Any]
    zeroed: bool


Parameter: TypeAlias = GivenArray | GivenScalar | NewArray


@dataclass(frozen=True, slots=True)
class AsScalar:
    """The numpy scalar in the 0-d array at this position."""

    position: int


Result: TypeAlias = "int | AsScalar | Source | tuple[Result, ...] | list[Result] | dict[Any, Result] | None"
"""An integer stands for the array at that position among the kernel's parameters."""


@dataclass(frozen=True, slots=True, eq=False)
class EntrySpec:
    func: PrimFunc
    """Before any pass, and without a variant's strides."""
    entry: Entry
    """The machine code to call. It must be a variant for disjoint arrays."""
    positional: int
    keywords: tuple[str, ...]
    parameters: tuple[Parameter, ...]
    """One for each of `func.params`."""
    result: Result = None
    guards: tuple[Guard, ...] = ()
    conditions: tuple[Expr, ...] = ()
    """On sizes and integer parameters. A false one is a mismatch, found before anything is allocated."""
    flips: bool = False
    """Whether to decline arrays with `strides.flipped_axes`, for which the fallback has faster variants."""
    declined_errors: tuple[str, ...] | None = ()
    """The kernel's errors, by name, that are mismatches, for the fallback to see. None is all but Ctrl-C."""
    writes_foreign_memory: bool = False
    """Whether to accept outputs that may be memory maps. Testing those for overlap takes much more code."""
