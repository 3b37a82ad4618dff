"""Values: typed expressions that behave as numpy scalars do.

Integers wrap. Floats follow IEEE 754, each operation rounded to its own type. The operands of an
operation have one type, lanes included, and are never indices: `Cast` and `Widen` cross between the
two. Build nodes through `jittir.ir.values` and `jittir.ir.logic`, which keep them canonical.
"""

from __future__ import annotations

import struct
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import ClassVar, Literal, TypeAlias

from jittir.ir.buffer import Buffer
from jittir.ir.dtype import BOOL, DType
from jittir.ir.index import Index
from jittir.ir.node import Name, Node, Trait, set_derived

# fmt: off
UnaryOp = Literal[
    "neg", "abs", "invert", "popcount", "clz",
    "floor", "ceil", "trunc", "round", "rint", "isnan", "isinf", "isfinite",
    "sqrt", "rsqrt", "exp", "exp2", "exp10", "expm1", "log", "log2", "log10", "log1p", "sigmoid", "erf",
    "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
]
BinaryOp = Literal[
    "add", "sub", "mul", "div", "floordiv", "floormod", "truncdiv", "truncmod", "min", "max",
    "and", "or", "xor", "shl", "shr", "pow", "atan2", "hypot", "copysign", "mul_high", "dot_halves",
]
# fmt: on
CompareOp = Literal["eq", "ne", "lt", "le", "gt", "ge"]

INTEGER_DIVISIONS = ("floordiv", "floormod", "truncdiv", "truncmod")


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Var(Name):
    """A let-bound value or a scalar parameter. An int32 or int64 parameter is an `IndexVar` instead."""

    dtype: DType


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Const(Node):
    """A scalar that `dtype` holds exactly. An opaque one is its bytes, read as a little-endian integer.

    Constants are equal when their bits are, so -0.0 is not 0.0 and a NaN is itself.
    """

    dtype: DType
    value: int | float

    def _key(self) -> Hashable:
        return self.dtype, struct.pack("d", self.value) if self.dtype.kind == "float" else self.value


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Undef(Node):
    """A value that the program does not care about. If it is evaluated anyway, it is zero."""

    dtype: DType

    OWN_TRAITS: ClassVar[int] = Trait.HINT


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class _Derived(Node):
    """A node whose type follows from its operands."""

    dtype: DType = field(init=False)

    def _typed(self, dtype: DType, traits: int = 0) -> None:
        set_derived(self, "dtype", dtype)
        self._summarize(traits | Trait.VECTOR if dtype.lanes > 1 else traits)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Load(_Derived):
    """Reads one element, or `lanes` neighbours along a dense last axis. Raises IndexError out of range."""

    buffer: Buffer
    indices: tuple[Index, ...]
    lanes: int = 1

    def __post_init__(self) -> None:
        self._typed(self.buffer.dtype.with_lanes(self.lanes), Trait.LOAD)
        set_derived(self, "free", self.free | self.buffer.storage.free)

    def children(self) -> Iterable[Node]:
        return self.buffer, *self.indices


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Cast(Node):
    """numpy's `astype`; an index converts as an int64 would.

    A float becomes an integer by truncating and saturating, with NaN giving 0, to int32 (for int32
    and narrower types), int64 (for uint32 and int64) or uint64. That result then wraps to `dtype`.
    A negative float becomes a uint64 through int64.
    """

    dtype: DType
    value: Expr | Index

    def children(self) -> Iterable[Node]:
        return (self.value,)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Reinterpret(Node):
    """The same bits as another type, which is not bool."""

    dtype: DType
    value: Expr

    def children(self) -> Iterable[Node]:
        return (self.value,)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Unary(_Derived):
    """`round` takes halves away from zero and `rint` to even. `invert` of a bool is its negation."""

    op: UnaryOp
    value: Expr

    def __post_init__(self) -> None:
        dtype = self.value.dtype
        self._typed(BOOL.with_lanes(dtype.lanes) if self.op in ("isnan", "isinf", "isfinite") else dtype)

    def children(self) -> Iterable[Node]:
        return (self.value,)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Binary(_Derived):
    """Evaluates both sides.

    `div` is for floats. The other divisions raise ZeroDivisionError on integers and follow numpy on
    floats. `min` and `max` propagate NaN. A shift by a negative count, or by the width or more, shifts
    everything out. An integer `pow` with a negative exponent is the truncated reciprocal, 0 for base 0.
    `mul_high` is the upper half of the product of two 16-bit integers. `dot_halves` reads each int32 as two
    int16, and adds the product of the lower halves to that of the upper halves.
    """

    op: BinaryOp
    left: Expr
    right: Expr

    def __post_init__(self) -> None:
        self._typed(self.left.dtype, Trait.TRAP if self.may_divide_by_zero else 0)

    @property
    def may_divide_by_zero(self) -> bool:
        if self.op not in INTEGER_DIVISIONS or self.left.dtype.kind == "float":
            return False
        divisors = self.right.parts if isinstance(self.right, Shuffle) else (self.right,)
        return not all(isinstance(divisor, Const) and divisor.value for divisor in divisors)

    def children(self) -> Iterable[Node]:
        return self.left, self.right


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Compare(_Derived):
    """A comparison of values. Only `ne` is true of a NaN."""

    op: CompareOp
    left: Expr
    right: Expr

    def __post_init__(self) -> None:
        self._typed(BOOL.with_lanes(self.left.dtype.lanes))

    def children(self) -> Iterable[Node]:
        return self.left, self.right


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class NonNegative(Node):
    """`index >= 0`: the only comparison of indices. An equality is two of them."""

    index: Index

    dtype: ClassVar[DType] = BOOL
    OWN_TRAITS: ClassVar[int] = Trait.TEST

    def children(self) -> Iterable[Node]:
        return (self.index,)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class And(Node):
    """Scalar conditions, evaluated in order up to the first false one."""

    operands: tuple[Expr, ...]

    dtype: ClassVar[DType] = BOOL

    def children(self) -> Iterable[Node]:
        return self.operands


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Or(Node):
    """Scalar conditions, evaluated in order up to the first true one."""

    operands: tuple[Expr, ...]

    dtype: ClassVar[DType] = BOOL

    def children(self) -> Iterable[Node]:
        return self.operands


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Likely(Node):
    """A scalar condition with a hint for loop partitioning: split the loop where the condition changes."""

    condition: Expr
    cut: bool = True
    """False says the opposite, "do not cut here", and prints as `T.ignore_loop_partition`."""

    dtype: ClassVar[DType] = BOOL
    OWN_TRAITS: ClassVar[int] = Trait.HINT

    def children(self) -> Iterable[Node]:
        return (self.condition,)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Select(_Derived):
    """A scalar condition evaluates only the side it picks. A vector one evaluates both, and picks by lane."""

    condition: Expr
    then: Expr
    otherwise: Expr

    def __post_init__(self) -> None:
        self._typed(self.then.dtype)

    def children(self) -> Iterable[Node]:
        return self.condition, self.then, self.otherwise


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Shuffle(_Derived):
    """Lanes picked from `parts` laid end to end; -1 picks a lane whose value must not matter.

    The parts are scalars or vectors of any lengths, so this also broadcasts, gathers, joins and extracts.
    """

    parts: tuple[Expr, ...]
    picks: tuple[int, ...]

    def __post_init__(self) -> None:
        self._typed(self.parts[0].dtype.with_lanes(len(self.picks)))

    def children(self) -> Iterable[Node]:
        return self.parts


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Permute(_Derived):
    """A shuffle whose picks are known only at run time. A pick beyond its table gives any value.

    The lanes are divided into one group for each of `tables`, and each lane picks from its group's table.
    Tables and picks are unsigned integers of one width, and all the counts are powers of two.
    """

    tables: tuple[Expr, ...]
    picks: Expr

    def __post_init__(self) -> None:
        self._typed(self.picks.dtype)

    def children(self) -> Iterable[Node]:
        return *self.tables, self.picks


Expr: TypeAlias = (
    Var
    | Const
    | Undef
    | Load
    | Cast
    | Reinterpret
    | Unary
    | Binary
    | Compare
    | NonNegative
    | And
    | Or
    | Likely
    | Select
    | Shuffle
    | Permute
)
