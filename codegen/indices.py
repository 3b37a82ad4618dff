"""Emits indices and addresses, modulo 2**64. Those that must be exact are added to the overflow check."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add, mul
from typing import TYPE_CHECKING, Literal, assert_never

from jittir.codegen import integers
from jittir.codegen.builder import Builder
from jittir.codegen.exits import Exits
from jittir.codegen.memory import bytes_to_boundary
from jittir.codegen.numbering import Numbering
from jittir.codegen.overflow import DATA_LIMIT, OverflowCheck
from jittir.codegen.ssa import Value
from jittir.errors import InternalError
from jittir.ir.buffer import Buffer
from jittir.ir.dtype import FLOAT64, INT64, DType
from jittir.ir.index import (
    Atom,
    Checked,
    Choice,
    FloorDiv,
    Index,
    IndexVar,
    Product,
    ToAlignment,
    Widen,
    as_index,
)
from jittir.ir.node import Node, Trait
from jittir.limits import MAX_LOADED_INDEX

if TYPE_CHECKING:
    from jittir.codegen.expressions import Expressions

OVERFLOW_MESSAGE = "index arithmetic could overflow 64 bits with these arguments"
_INT128 = DType("int", 128)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class _OtherForm(Node):
    """The value-numbering key for an atom in 128 bits ("wide"), or for a float bound on it ("magnitude")."""

    atom: Atom
    form: Literal["wide", "magnitude"]

    def children(self) -> Iterable[Node]:
        return (self.atom,)


class Indices:
    def __init__(
        self, builder: Builder, known: Numbering, exits: Exits, overflow: OverflowCheck, values: Expressions
    ) -> None:
        self._builder = builder
        self._known = known
        self._exits = exits
        self._overflow = overflow
        self._values = values

    def wrapped(self, index: Index) -> Value:
        """The low 64 bits."""
        return self._sum(index, {atom: self.atom(atom) for atom in index.terms}, INT64)

    def exact(self, index: Index) -> Value:
        """The value, with a check that it fits 64 bits."""
        value = self.wrapped(index)
        if self._overflow.multiplies_data(index):
            self._exits.check(self._magnitude(index) < DATA_LIMIT, "OverflowError", OVERFLOW_MESSAGE)
        else:
            self._overflow.require(index)
        return value

    def bind(self, var: IndexVar, index: Index) -> None:
        """Binds a let in the current scope. It may wrap, unless one of its uses needs it exact."""
        value = self.wrapped(index)
        if self._overflow.multiplies_data(index):
            self._known.bind(_OtherForm(var, "magnitude"), self._magnitude(index))
        self._known.bind(var, value)
        self._overflow.bind_let(var, index)

    def address(self, buffer: Buffer, indices: Sequence[Index]) -> Value:
        """Outer terms first and the constant last, so that loops and neighbours share what they can."""
        for index in indices:
            if index.traits & Trait.TRAP:
                # A stride of 0 drops the index from the sum, but not its check.
                for atom in index.terms:
                    self.atom(atom)
        offset = buffer.byte_offset(indices)
        pointer = self._known.get(buffer.storage)
        if pointer is None:
            raise InternalError(f"the storage of {buffer.name} is not allocated")
        for value, times in self._ordered(offset, {atom: self.atom(atom) for atom in offset.terms}):
            pointer = self._builder.offset(pointer, value if times == 1 else value * times)
        return self._builder.offset(pointer, self._builder.constant(INT64, offset.constant))

    def is_nonnegative(self, index: Index) -> Value:
        """Compares two sides rather than their difference, which would overflow sooner."""
        unbounded = self._overflow.unbounded
        extreme = [atom for atom in index.terms if not unbounded.isdisjoint(atom.free)]
        if abs(index.constant) < 1 << 62:
            if not extreme and index.traits & Trait.DIVISION:
                # The terms of a remainder are small only together.
                return self.exact(index - index.constant) >= -index.constant
            if not extreme:
                gains = Index(0, {atom: k for atom, k in index.terms.items() if k > 0})
                left = gains if gains.terms else as_index(index.constant)
                return self.exact(left) >= self.exact(left - index)
            [atom, *others] = extreme
            if not others and isinstance(atom, IndexVar) and abs(sign := index.terms[atom]) == 1:
                return self.atom(atom).compare(
                    "ge" if sign > 0 else "le", self.exact(atom.index - index * sign)
                )
        self._overflow.require(index, bits=128)
        return self._wide(index) >= 0

    def atom(self, atom: Atom) -> Value:
        if (value := self._known.get(atom)) is None:
            value = self._compute(atom)
            self._known.remember(atom, value)
        return value

    def _compute(self, atom: Atom) -> Value:
        match atom:
            case Product(factors):
                values = {factor: self.atom(factor) for factor in factors}
                ordered = sorted(factors, key=lambda factor: self._rank(factor, values[factor]))
                return reduce(mul, [values[factor] for factor in ordered])
            case FloorDiv(dividend, divisor):
                top, bottom = self.exact(dividend), self.exact(divisor)
                if not divisor.value:
                    self._exits.check(bottom.ne(0), "ZeroDivisionError", "integer division or modulo by zero")
                return integers.divide("floordiv", top, bottom)
            case Choice(condition, then, otherwise):
                return self._values.choose(condition, then, otherwise, self.wrapped)
            case Checked(index, size, label):
                position, end = self.exact(index), self.exact(size)
                count = end.intrinsic("smax", 0) if size.value is None else end.like(max(size.constant, 0))
                message = "index ", position, f" is out of bounds for {label} with size ", end
                self._exits.check(position.as_unsigned() < count, "IndexError", *message)
                return position
            case Widen(expr):
                value = self._values.value(expr)
                if value.dtype.bits == 64:
                    message_text = f"a value used as an index is beyond {MAX_LOADED_INDEX} in magnitude"
                    self._exits.check(
                        abs(value).as_unsigned() <= MAX_LOADED_INDEX, "IndexError", message_text
                    )
                return value.resized(INT64)
            case ToAlignment(buffer, indices, boundary):
                distance = bytes_to_boundary(self.address(buffer, indices), boundary)
                return distance.apply("udiv", buffer.dtype.itemsize)
            case IndexVar():
                raise InternalError(f"variable {atom.name} is not bound")
            case _:
                assert_never(atom)

    def _rank(self, atom: Atom, value: Value) -> tuple[int, str]:
        """Sorts the terms of outer loops first. Ties go by register name, so equal sums give equal code."""
        return self._known.position(atom), value.ref

    def _ordered(self, index: Index, values: Mapping[Atom, Value]) -> list[tuple[Value, int]]:
        atoms = list(values)
        if len(atoms) > 1:
            atoms.sort(key=lambda atom: self._rank(atom, values[atom]))
        return [(values[atom], index.terms[atom]) for atom in atoms]

    def _sum(self, index: Index, values: Mapping[Atom, Value], dtype: DType) -> Value:
        total = None
        for value, times in self._ordered(index, values):
            if total is not None and times == -1:
                total = total - value
            else:
                term = value if times == 1 else value * times
                total = term if total is None else total + term
        if total is None:
            return self._builder.constant(dtype, dtype.wrap(index.constant))
        return total + index.constant if index.constant else total

    def _wide(self, index: Index) -> Value:
        """In 128 bits, for a bound such as `min(limit + 3, n)` when the limit is the greatest int64."""
        return self._sum(index, {atom: self._wide_atom(atom) for atom in index.terms}, _INT128)

    def _wide_atom(self, atom: Atom) -> Value:
        if isinstance(atom, Product):
            return reduce(mul, [self._wide_atom(factor) for factor in atom.factors])
        if not isinstance(atom, Choice) or self._overflow.unbounded.isdisjoint(atom.free):
            return self.exact(as_index(atom)).resized(_INT128)
        return self._choose_form(_OtherForm(atom, "wide"), self._wide)

    def _magnitude(self, index: Index) -> Value:
        """A float64 that is at least `abs(index)`, computed from the run-time values of its atoms."""
        terms = [self._atom_magnitude(atom) * min(abs(k), DATA_LIMIT) for atom, k in index.terms.items()]
        return reduce(add, terms, self._builder.constant(FLOAT64, min(abs(index.constant), DATA_LIMIT)))

    def _atom_magnitude(self, atom: Atom) -> Value:
        if isinstance(atom, Product):
            return reduce(mul, [self._atom_magnitude(factor) for factor in atom.factors])
        if self._overflow.multiplies_data(atom):
            return self._choose_form(_OtherForm(atom, "magnitude"), self._magnitude)
        return abs(self.exact(as_index(atom)).convert("sitofp", FLOAT64))

    def _choose_form(self, key: _OtherForm, compute: Callable[[Index], Value]) -> Value:
        if (value := self._known.get(key)) is None:
            assert isinstance(key.atom, Choice), "a variable has its forms from where it is bound"
            value = self._values.choose(key.atom.condition, key.atom.then, key.atom.otherwise, compute)
            self._known.remember(key, value)
        return value
