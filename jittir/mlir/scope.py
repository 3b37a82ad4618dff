"""The values of a function while it is evaluated, and the checks that its ops make."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from jittir.errors import ParseError
from jittir.ir.expr import Expr
from jittir.ir.index import ONE, Index, as_index, factors_of
from jittir.ir.logic import FALSE, TRUE, eq, ge, maximum
from jittir.ir.stmt import Assert
from jittir.ir.values import cast
from jittir.limits import MAX_PRODUCT_TERMS
from jittir.mlir.tokens import MlirSource, Token
from jittir.mlir.types import INDEX, Type
from jittir.mlir.views import ShapedValue, whole_slice
from jittir.trace.dtypes import ir_type
from jittir.trace.program import ArrayValue, Program

MAX_VIEW_STEPS = 10_000

Operand: TypeAlias = ShapedValue | Index | ArrayValue
"""A tensor or memref, an integer that sizes may depend on, or any other scalar."""


class Scope:
    """Evaluates for the sizes of one call. A check that passes becomes a guard, and one that fails raises."""

    def __init__(self, source: MlirSource, program: Program) -> None:
        self.program = program
        self.values: dict[str, tuple[Operand, Type]] = {}
        self.subject = Token("", 0)
        """The op or argument that errors are about."""
        self._source = source
        self._view_steps = 0

    def require(self, condition: Expr, *message: str | Index) -> None:
        guards = self.program.guards
        if not guards.holds(condition):
            parts = [part if isinstance(part, str) else str(guards.example(part)) for part in message]
            raise self.error("".join(parts))

    def divisor(self, extent: Index) -> Index:
        """`extent`, or 1 where it is 0, so that it is safe to divide by."""
        return extent if self.program.guards.holds(ge(extent, 1)) else ONE

    def error(self, message: str, at: Token | None = None) -> Exception:
        """A ValueError: `GeneralScope` has already checked the text, so the arguments are at fault."""
        return ValueError(self._heading() + message)

    def define(self, name: Token, value: Operand, type_: Type) -> None:
        if name.text in self.values:
            raise self.error(f"{name.text} is defined twice", name)
        self.values[name.text] = value, type_

    def lookup(self, name: Token, expected: Type | None = None) -> tuple[Operand, Type]:
        if name.text not in self.values:
            raise self.error(f"{name.text} is no argument of the function or result of an earlier op", name)
        value, type_ = self.values[name.text]
        if expected not in (None, type_):
            raise self.error(f"{name.text} has type {type_}, not {expected}", name)
        return value, type_

    def index(self, item: Token | int, type_: Type = INDEX) -> Index:
        value = as_index(item) if isinstance(item, int) else self.lookup(item, type_)[0]
        assert isinstance(value, Index)
        return value

    def scalar(self, name: Token, type_: Type) -> ArrayValue:
        """A scalar operand, as an array without axes."""
        value = self.lookup(name, type_)[0]
        assert not isinstance(value, ShapedValue)
        if isinstance(value, Index):
            return self.program.uniform((), type_.dtype, cast(ir_type(type_.dtype), value))
        return value

    def product(self, factors: Iterable[Index]) -> Index:
        result = ONE
        for factor in factors:
            if (len(result.terms) + 1) * (len(factor.terms) + 1) > MAX_PRODUCT_TERMS:
                raise self.error(f"a size has more than {MAX_PRODUCT_TERMS} terms when multiplied out")
            result = self._within_limits(result * factor)
        return result

    def require_shape(
        self, what: str, actual: Sequence[Index], expected: Sequence[Index | int | None]
    ) -> None:
        if len(actual) != len(expected):
            raise self.error(f"expected {what} of rank {len(expected)}, got rank {len(actual)}")
        for axis, (extent, wanted) in enumerate(zip(actual, expected, strict=True)):
            if wanted is not None:
                message = "expected size ", as_index(wanted), f" on axis {axis} of {what}, got ", extent
                self.require(eq(extent, wanted), *message)

    def conformed(self, what: str, memory: ShapedValue, type_: Type) -> ShapedValue:
        """`memory`, checked against the static sizes of `type_`, which are constants from here on."""
        self.require_shape(what, memory.shape, type_.shape)
        pairs = zip(map(self._within_limits, memory.shape), type_.shape, strict=True)
        shape = tuple([extent if static is None else as_index(static) for extent, static in pairs])
        return memory if shape == memory.shape else memory.view(whole_slice(shape))

    def count_view_steps(self, steps: int) -> None:
        """Limit the work: each use of a memref replays its chain of views, which is quadratic in the text."""
        self._view_steps += steps
        if self._view_steps > MAX_VIEW_STEPS:
            raise self.error(f"the uses of memrefs go through more than {MAX_VIEW_STEPS} views in all")

    def _within_limits(self, size: Index) -> Index:
        if any(len(factors_of(atom)) > MAX_PRODUCT_TERMS for atom in size.terms):
            raise self.error(f"a size has more than {MAX_PRODUCT_TERMS} factors")
        if any(abs(number) > 2**63 for number in (size.constant, *size.terms.values())):
            raise self.error("a size overflows 64 bits")
        return size

    def _heading(self) -> str:
        name, offset = self.subject
        return (
            f"argument {name}: " if name.startswith("%") else f"{name} on line {self._source.line(offset)}: "
        )


class GeneralScope(Scope):
    """Evaluates for all sizes at once. Checks become assertions, and one that cannot pass is a ParseError."""

    def __init__(self, source: MlirSource, program: Program) -> None:
        super().__init__(source, program)
        self.assertions: dict[Expr, Assert] = {}

    def require(self, condition: Expr, *message: str | Index) -> None:
        if condition == FALSE:
            raise self.error("".join([part if isinstance(part, str) else "?" for part in _joined(message)]))
        if condition != TRUE and condition not in self.assertions:
            self.assertions[condition] = Assert(condition, _joined([self._heading(), *message]), "ValueError")

    def divisor(self, extent: Index) -> Index:
        return maximum(extent, 1)

    def error(self, message: str, at: Token | None = None) -> ParseError:
        return self._source.error((at or self.subject).offset, f"{self.subject.text}: {message}")


def _joined(message: Iterable[str | Index]) -> tuple[str | Index, ...]:
    """`message`, with each run of strings and constants joined into one string."""
    parts: list[str | Index] = []
    for part in message:
        if isinstance(part, Index) and part.terms:
            parts.append(part)
        else:
            before = parts.pop() if parts and isinstance(parts[-1], str) else ""
            parts.append(f"{before}{part if isinstance(part, str) else part.constant}")
    return tuple(parts)
