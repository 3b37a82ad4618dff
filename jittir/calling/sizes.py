"""Evaluates the plan for a call on real arguments, and words the errors for every caller but C."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from jittir.calling.plan import Geometry, SizePlan
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Var
from jittir.ir.index import Index, IndexVar, as_index
from jittir.ir.logic import TRUE
from jittir.ir.printer.messages import show, show_tuple
from jittir.ir.traverse import substitute
from jittir.ir.values import as_bindings


class Measured(NamedTuple):
    """The shape and strides of an argument. The strides matter only if the buffer declares some."""

    buffer: Buffer
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class SizeSolver:
    """A `SizePlan` over constants, in which every formula is a number and every check left has failed."""

    def __init__(self, scalars: Mapping[IndexVar | Var, int]) -> None:
        self._plan = SizePlan(as_bindings(scalars))

    def add(self, arguments: Iterable[Measured]) -> None:
        """Solve the sizes that these arguments determine. Raises ValueError if they contradict the others."""
        self._plan.add(
            Geometry(buffer, [*map(as_index, shape)], [*map(as_index, strides)] if buffer.strides else ())
            for buffer, shape, strides in arguments
        )
        self._raise_first_mismatch()

    def shape_of(self, buffer: Buffer) -> tuple[int, ...]:
        """The shape of an output that has to be allocated."""
        extents = [substitute(extent, self._plan.formulas) for extent in buffer.shape]
        if unknown := sorted({name.name for extent in extents for name in extent.free}):
            raise ValueError(
                f"argument {buffer.name} must be passed: its shape {show_tuple(buffer.shape)} needs "
                f"{', '.join(unknown)}, which the other arguments do not determine"
            )
        if any(extent.terms or extent.constant < 0 for extent in extents):
            raise ValueError(f"argument {buffer.name} cannot have shape {self._explained(buffer.shape)}")
        shape = tuple([extent.constant for extent in extents])
        # The formula is slow to fold, and a shape of few bits is sure to pass.
        is_huge = sum(map(int.bit_length, (*shape, buffer.dtype.itemsize))) >= 63
        if is_huge and Geometry(buffer, extents).is_addressable != TRUE:
            raise ValueError(
                f"argument {buffer.name} cannot have shape {shape}: its size in bytes would overflow 64 bits"
            )
        return shape

    def finish(self, sizes: Iterable[IndexVar]) -> tuple[int, ...]:
        """The values of `sizes`, once every argument has been added."""
        self._plan.finish()
        self._raise_first_mismatch()
        return tuple([self._value(size) for size in sizes])

    def _value(self, size: IndexVar) -> int:
        if isinstance(value := self._plan.formulas.get(size), Index):
            return value.constant
        equations = [
            f"{show(each.declared)} = {each.actual.constant} (argument {each.array.buffer.name})"
            for each in self._plan.unsolved
            if size in each.declared.free and each.applies == TRUE
        ]
        source = " and ".join(equations) or "the arguments"
        raise ValueError(f"cannot determine size {size.name} from {source}; make it a scalar parameter")

    def _raise_first_mismatch(self) -> None:
        if not self._plan.checks:
            return
        _, equation, solved_before, solves = self._plan.checks[0]
        buffer, shape, strides, _ = equation.array
        what, declared, actual = (
            ("byte strides", buffer.byte_strides, strides)
            if equation.is_stride
            else ("shape", buffer.shape, shape)
        )
        raise ValueError(
            f"argument {buffer.name}: expected {what} {self._explained(declared, solved_before)}, "
            f"got {tuple([number.constant for number in actual])}"
            + (f": no size {solves.name} gives that" if solves else "")
        )

    def _explained(self, declared: tuple[Index, ...], solved: int | None = None) -> str:
        """As in `(n, 3) with n = 5 from A`, with the values of the first `solved` symbols."""
        sources = self._plan.sources
        facts = [
            f"{var.name} = {value.value}" + (f" from {sources[var].name}" if var in sources else "")
            for var, value in list(self._plan.formulas.items())[:solved]
            if any(var in index.free for index in declared) and hasattr(value, "value")
        ]
        return show_tuple(declared) + (f" with {', '.join(facts)}" if facts else "")
