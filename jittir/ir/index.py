"""Exact integers: loop variables, sizes and everything computed from them.

An `Index` is always a linear sum over atoms, so `(i // 7) * 7 + i % 7` is `i` as soon as it is built.
There is no modulo: `e % c` is `e - c * (e // c)`. Nothing here wraps; generated code checks at
entry that 64 bits are enough.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from math import gcd
from typing import TYPE_CHECKING, ClassVar, TypeAlias

from jittir.ir.dtype import INDEX, INT64, DType
from jittir.ir.node import Name, Node, Trait

if TYPE_CHECKING:
    from jittir.ir.buffer import Buffer
    from jittir.ir.expr import Expr


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class IndexVar(Name):
    """A loop variable, block axis, size, let, or int32 or int64 parameter."""

    declared: DType = INT64
    """The C type of a scalar parameter. It means nothing for other variables."""

    @property
    def index(self) -> Index:
        return Index(0, {self: 1})


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class FloorDiv(Node):
    """Rounds down. Raises ZeroDivisionError if the divisor is 0. A constant divisor is at least 2, or 0."""

    dividend: Index
    divisor: Index

    def __post_init__(self) -> None:
        self._summarize(Trait.DIVISION | (0 if self.divisor.value else Trait.TRAP))

    def children(self) -> Iterable[Node]:
        return self.dividend, self.divisor


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Product(Node):
    """Two or more atoms multiplied, none of them a product. Their order does not count."""

    factors: tuple[Atom, ...]

    def children(self) -> Iterable[Node]:
        return self.factors

    def _key(self) -> Hashable:
        return frozenset(Counter(self.factors).items())


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Choice(Node):
    """Evaluates only the side that `condition` picks. Minimum and maximum are choices too."""

    condition: Expr
    then: Index
    otherwise: Index

    def children(self) -> Iterable[Node]:
        return self.condition, self.then, self.otherwise


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Widen(Node):
    """An integer value used as an index. Raises IndexError beyond `limits.MAX_LOADED_INDEX`."""

    value: Expr

    def __post_init__(self) -> None:
        self._summarize(Trait.WIDEN | (Trait.TRAP if self.value.dtype.bits == 64 else 0))

    def children(self) -> Iterable[Node]:
        return (self.value,)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Checked(Node):
    """`index`, after raising IndexError unless `0 <= index < size`. `label` names the axis to the user."""

    index: Index
    size: Index
    label: str

    OWN_TRAITS: ClassVar[int] = Trait.TRAP

    def children(self) -> Iterable[Node]:
        return self.index, self.size


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class ToAlignment(Node):
    """How many whole elements lie between `buffer[indices]` and the next address that `boundary` divides.

    That is `(-address % boundary) // itemsize`, for a power of two. It reads no memory.
    """

    buffer: Buffer
    indices: tuple[Index, ...]
    boundary: int

    def children(self) -> Iterable[Node]:
        return self.buffer, *self.indices


Atom: TypeAlias = IndexVar | FloorDiv | Product | Choice | Widen | Checked | ToAlignment


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Index(Node):
    """`constant + sum(coefficient * atom)`. No coefficient is 0, and the order of terms does not count."""

    constant: int
    terms: Mapping[Atom, int]

    dtype: ClassVar[DType] = INDEX

    def children(self) -> Iterable[Node]:
        return self.terms

    def _key(self) -> Hashable:
        return self.constant, frozenset(self.terms.items())

    @property
    def value(self) -> int | None:
        """The value of a constant index, and None for any other."""
        return None if self.terms else self.constant

    @property
    def atom(self) -> Atom | None:
        """The atom, if this index is exactly one atom."""
        if self.constant == 0 and len(self.terms) == 1:
            [(atom, coefficient)] = self.terms.items()
            if coefficient == 1:
                return atom
        return None

    def plus(self, other: Index, times: int) -> Index:
        """`self + other * times`, in one step."""
        terms = dict(self.terms)
        _accumulate(terms, other.terms, times)
        return Index(self.constant + other.constant * times, terms)

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, Index):
            return self.plus(other, 1)
        return Index(self.constant + other, self.terms) if other else self

    def __sub__(self, other: Index | int) -> Index:
        return self.plus(other, -1) if isinstance(other, Index) else self + -other

    def __rsub__(self, other: int) -> Index:
        return Index(other - self.constant, {atom: -k for atom, k in self.terms.items()})

    def __neg__(self) -> Index:
        return 0 - self

    def __mul__(self, other: Index | int) -> Index:
        if isinstance(other, Index):
            if self.terms and other.terms:
                return _multiply(self, other)
            return other * self.constant if other.terms else self * other.constant
        if other in (0, 1):
            return self if other else ZERO
        return Index(self.constant * other, {atom: k * other for atom, k in self.terms.items()})

    __radd__ = __add__
    __rmul__ = __mul__

    def __floordiv__(self, other: Index | int) -> Index:
        divisor = as_index(other)
        if not divisor.value:
            return as_index(FloorDiv(self, divisor))
        return _divide(self, divisor.constant) if divisor.constant > 0 else _divide(-self, -divisor.constant)

    def __mod__(self, other: Index | int) -> Index:
        quotient = self // other
        # Multiplying by a zero divisor would lose the error.
        return quotient if as_index(other).value == 0 else self - quotient * other

    def __repr__(self) -> str:
        terms = [f"{k}*{atom!r}" if k != 1 else repr(atom) for atom, k in self.terms.items()]
        return " + ".join([*terms, str(self.constant)] if self.constant or not terms else terms)


ZERO = Index(0, {})
ONE = Index(1, {})

_LARGE_COEFFICIENT = 1 << 32
"""Larger coefficients in a dividend are reduced by the divisor, or chained remainders outgrow 64 bits."""

IndexLike: TypeAlias = Index | Atom | int


def as_index(value: IndexLike) -> Index:
    if isinstance(value, Index):
        return value
    return Index(value, {}) if isinstance(value, int) else Index(0, {value: 1})


def linear_sum(constant: int, parts: Iterable[tuple[Index | Atom, int]]) -> Index:
    """`constant + sum(part * times)`, without the intermediate nodes."""
    terms: dict[Atom, int] = {}
    for part, times in parts:
        if isinstance(part, Index):
            constant += part.constant * times
            _accumulate(terms, part.terms, times)
        else:
            _accumulate(terms, {part: 1}, times)
    return Index(constant, terms)


def product(factors: Iterable[IndexLike]) -> Index:
    result = ONE
    for factor in factors:
        result = result * as_index(factor)
    return result


def new_axes(rank: int) -> tuple[IndexVar, ...]:
    """A variable for each axis of a buffer or a loop nest."""
    return tuple(IndexVar(f"i{k}") for k in range(rank))


def ceil_div(dividend: Index, divisor: Index | int) -> Index:
    """Rounds up, for a positive divisor."""
    return (dividend + divisor - 1) // divisor


def factors_of(atom: Atom) -> tuple[Atom, ...]:
    return atom.factors if isinstance(atom, Product) else (atom,)


def coefficient_of(index: Index, var: IndexVar) -> Index | None:
    """The `c` in `index = c * var + rest`, where neither part uses `var`. None if there is no such form."""
    if var not in index.free:
        return ZERO
    constant = 0
    parts: list[tuple[Index | Atom, int]] = []
    for atom, k in index.terms.items():
        if atom is var:
            constant = k
        elif var in atom.free:
            others = [factor for factor in factors_of(atom) if var not in factor.free]
            if var not in factors_of(atom) or len(others) != len(factors_of(atom)) - 1:
                return None
            parts.append((others[0] if len(others) == 1 else Product(tuple(others)), k))
    return linear_sum(constant, parts)


def _accumulate(terms: dict[Atom, int], more: Mapping[Atom, int], times: int) -> None:
    for atom, k in more.items():
        if total := terms.get(atom, 0) + k * times:
            terms[atom] = total
        else:
            terms.pop(atom, None)


def _multiply(left: Index, right: Index) -> Index:
    terms: dict[Atom, int] = {}
    for a, k in left.terms.items():
        _accumulate(terms, {Product(factors_of(a) + factors_of(b)): m for b, m in right.terms.items()}, k)
    _accumulate(terms, left.terms, right.constant)
    _accumulate(terms, right.terms, left.constant)
    return Index(left.constant * right.constant, terms)


def _divide(dividend: Index, divisor: int) -> Index:
    """Floor division by a positive constant, with whole multiples and common factors taken out."""
    whole = {atom: k // divisor for atom, k in dividend.terms.items() if k % divisor == 0}
    rest = {atom: k for atom, k in dividend.terms.items() if k % divisor}
    for atom, k in rest.items():
        if abs(k) > max(divisor, _LARGE_COEFFICIENT):
            whole[atom], rest[atom] = divmod(k, divisor)
    quotient, remainder = divmod(dividend.constant, divisor)
    if not rest:
        return Index(quotient, whole)
    if max(rest.values()) < 0:
        # Write -x // d as -((x + d - 1) // d), so that rounding up has a single canonical form.
        return Index(quotient, whole) - _divide(divisor - 1 - Index(remainder, rest), divisor)
    common = gcd(divisor, *rest.values())
    inner = Index(remainder // common, {atom: k // common for atom, k in rest.items()})
    divisor //= common
    nested = [a for a, k in inner.terms.items() if k == 1 and isinstance(a, FloorDiv) and a.divisor.value]
    if len(nested) == 1:
        # (x // a + y) // b is (x + a * y) // (a * b).
        [first] = nested
        scale = first.divisor.constant
        merged = first.dividend.plus(inner - as_index(first), scale)
        return Index(quotient, whole) + _divide(merged, scale * divisor)
    _accumulate(whole, {FloorDiv(inner, as_index(divisor)): 1}, 1)
    return Index(quotient, whole)
