"""Guards: the conditions on symbolic sizes and strides under which a trace is valid."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, TypeVar

from jittir.arith.facts import Facts
from jittir.arith.simplifier import simplify
from jittir.ir.dtype import INT32
from jittir.ir.expr import Compare, Const, Expr, NonNegative, Var
from jittir.ir.index import Index, IndexVar, Product, as_index
from jittir.ir.logic import TRUE, all_of, eq, ge, le, negate
from jittir.ir.node import Node, Trait
from jittir.ir.traverse import substitute
from jittir.ir.values import binary, cast, const, unary, widen
from jittir.trace.refusals import refusal

_Term = TypeVar("_Term", Index, Expr)

_MAX_INTEGER = 1 << 62
"""A Python integer beyond this magnitude is computed while tracing, and not by the kernel."""
_MAX_PLAUSIBLE = 1 << 40
"""An overflow that needs a larger size or argument gets no guard. The kernel's own check catches it."""


class Guards:
    """Answers questions about symbols from their values in the traced call, and records the answers."""

    def __init__(self) -> None:
        self.conditions: list[Expr] = []
        """The kernel is wrong unless these hold, so it asserts them."""
        self.preferences: list[Expr] = []
        """`jit` traces again unless these hold, but the kernel gives no wrong result without them."""
        self.on_strides: dict[Expr, None] = {}
        """Conditions on the strides of inputs. A kernel takes any strides, so only `jit` checks these."""
        self._strides: set[IndexVar] = set()
        self._facts = Facts()
        self._plausible = Facts()
        self._examples: dict[Any, Any] = {}
        """The index for each integer variable in the traced call, and the constant for each float."""
        self._pinned: dict[IndexVar, Index] = {}
        self._never_pinned: set[Var] = set()
        """Floats that differ in each call. What needs the value of one has to be a host step."""
        self._static_in_shapes: list[IndexVar] = []

    def declare(self, var: IndexVar, example: int, least: int, static_in_shapes: bool = False) -> None:
        self._examples[var] = as_index(example)
        self._facts = self._facts.assume(all_of([ge(var, least), le(var, var.declared.limits[1])]))
        self._plausible = self._plausible.assume(all_of([ge(var, -_MAX_PLAUSIBLE), le(var, _MAX_PLAUSIBLE)]))
        if static_in_shapes:
            self._static_in_shapes.append(var)

    def declare_stride(self, var: IndexVar, example: int) -> None:
        self._examples[var] = as_index(example)
        self._strides.add(var)

    def declare_float(self, var: Var, example: float, may_pin: bool = True) -> None:
        """Lets sizes be computed from a float argument. Whoever tests the guards must then bind it."""
        self._examples[var] = const(var.dtype, example)
        if not may_pin:
            self._never_pinned.add(var)

    def knows(self, node: Node) -> bool:
        """Whether it has a value in the traced call, so that a guard can ask about it."""
        return all(name in self._examples for name in node.free)

    def at_example(self, term: _Term) -> _Term:
        return substitute(term, self._examples)

    def variable_named(self, name: str) -> IndexVar | None:
        return next((var for var in reversed(self._examples) if var.name == name), None)

    def example(self, index: Index) -> int:
        """The value in the traced call. Nothing is recorded, so what is decided by it needs a guard."""
        return substitute(index, self._examples).constant

    def holds(self, condition: Expr) -> bool:
        """Whether `condition` is true in the traced call. The outcome becomes a guard."""
        outcome = substitute(condition, self._examples) == TRUE
        assumed = condition if outcome else negate(condition)
        if not self._strides.isdisjoint(assumed.free):
            self.on_strides[assumed] = None
        elif not self._facts.proves(assumed):
            self.conditions.append(assumed)
            self._facts = self._facts.assume(assumed)
        return outcome

    def prefers(self, condition: Expr) -> bool:
        """Like `holds`, for a choice between two methods that differ only in rounding."""
        outcome = substitute(condition, self._examples) == TRUE
        if not self._facts.proves(preferred := condition if outcome else negate(condition)):
            self.preferences.append(preferred)
        return outcome

    def is_within(self, index: Index, limit: int) -> bool:
        """Whether `abs(index) <= limit`. Only True is guarded."""
        if abs(self.example(index)) > limit:
            return False
        low, high = self._plausible.bounds(index)
        if max(-low, high) > limit:
            self.preferences.append(all_of([ge(index, -limit), le(index, limit)]))
        return True

    def fit_machine_integers(self, *indices: Index) -> bool:
        """Whether a kernel can compute these Python integers in 64 bits. Only True is guarded."""
        for index in indices:
            # The kernel's overflow check bounds a sum term by term, unless it is a remainder.
            is_remainder = index.traits & Trait.DIVISION
            terms = [
                as_index(a) * k for a, k in index.terms.items() if isinstance(a, Product) or not is_remainder
            ]
            parts = [*terms, as_index(index.constant)] if index.constant else terms
            if not all(self.is_within(part, _MAX_INTEGER // len(parts)) for part in parts):
                return False
        return all(self.is_within(index, _MAX_INTEGER) for index in indices)

    def pin_variables(self, term: Index | Expr) -> None:
        """Guards that all that `term` is computed from stays the same. It need not fit 64 bits itself."""
        if not self._never_pinned.isdisjoint(term.free):
            raise refusal("Python needs the value of a number that keeps changing", "use numpy's function")
        for var, example in list(self._examples.items()):
            if var in term.free and isinstance(var, IndexVar):
                self.pin(var.index)
            elif var in term.free:
                self.pin(widen(cast(INT32, _is_same_float(var, example))))

    def agree(self, left: Index, right: Index | int) -> bool:
        """Whether two sizes are equal. Only True is guarded, so False must work for equal ones too."""
        return left == right or (self.example(left - right) == 0 and self.holds(eq(left, right)))

    def pin(self, index: Index) -> int:
        """The value in the traced call, with a guard that it stays the same."""
        value = self.example(index)
        self.holds(eq(index, value))
        if isinstance(var := index.atom, IndexVar):
            self._pinned[var] = as_index(value)
        return value

    def for_shape(self, index: Index) -> Index:
        """Simplifies an extent, width or subscript, and pins the arguments that must be static there."""
        if not index.terms:
            return index
        for var in self._static_in_shapes:
            if var in index.free:
                self.pin(var.index)
        return simplify(substitute(index, self._pinned), self._facts)

    def show(self, shape: tuple[Index, ...]) -> tuple[int, ...]:
        return tuple(self.example(extent) for extent in shape)


def strongest(conditions: Iterable[Expr]) -> list[Expr]:
    """Of guards that differ only in a constant, such as `n >= 8` and `n >= 16`, only the last is needed."""
    kinds = {
        each.index - each.index.constant if isinstance(each, NonNegative) else each: each
        for each in conditions
    }
    return list(kinds.values())


def _is_same_float(number: Expr, example: Const) -> Expr:
    """`==` would not do: NaN is unequal to itself, and the two zeros are equal."""
    if math.isnan(example.value):
        return unary("isnan", number)
    is_equal = Compare("eq", number, example)
    if example.value:
        return is_equal
    infinity = const(number.dtype, math.copysign(math.inf, example.value))
    return binary("and", is_equal, Compare("eq", binary("div", const(number.dtype, 1), number), infinity))
