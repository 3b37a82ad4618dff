"""Solves a function's symbolic sizes from the shapes and strides of its arguments."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from jittir.ir.buffer import Buffer
from jittir.ir.expr import Expr, Var
from jittir.ir.index import FloorDiv, Index, IndexVar, Product, as_index
from jittir.ir.traverse import substitute
from jittir.ir.values import const


class Measured(NamedTuple):
    """What an argument turned out to be. The strides matter only if the buffer declares some."""

    buffer: Buffer
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Equation(NamedTuple):
    declared: Index
    actual: int
    argument: Measured
    is_stride: bool


class SizeSolver:
    """Learns a symbol from each extent or stride that is linear in it once the others are known."""

    def __init__(self, scalars: Mapping[IndexVar | Var, int]) -> None:
        self._known: dict[IndexVar | Var, Index | Expr] = {}
        self._origins: dict[IndexVar | Var, str] = {}
        for var, value in scalars.items():
            self._known[var] = as_index(value) if isinstance(var, IndexVar) else const(var.dtype, value)
        self._open: list[_Equation] = []
        self._guesses: list[_Equation] = []

    def add(self, arguments: Iterable[Measured]) -> None:
        """Learn what these arguments tell. Raises ValueError if they contradict what is known."""
        for argument in arguments:
            buffer, shape, strides = argument
            self._open += [
                _Equation(*pair, argument, False) for pair in zip(buffer.shape, shape, strict=True)
            ]
            for declared, actual, extent in zip(buffer.strides or (), strides, shape, strict=False):
                # numpy makes up a stride that is never stepped along, so that one cannot be wrong.
                matters = extent > 1 and 0 not in shape
                (self._open if matters else self._guesses).append(_Equation(declared, actual, argument, True))
        self._propagate()

    def shape_of(self, buffer: Buffer) -> tuple[int, ...]:
        """The shape of an output that has to be allocated."""
        extents = [substitute(extent, self._known) for extent in buffer.shape]
        if unknown := sorted({name.name for extent in extents for name in extent.free}):
            raise ValueError(
                f"argument {buffer.name} must be passed: its shape {show_tuple(buffer.shape)} needs "
                f"{', '.join(unknown)}, which the other arguments do not determine"
            )
        if any(extent.terms or extent.constant < 0 for extent in extents):
            raise ValueError(f"argument {buffer.name} cannot have shape {self._explained(buffer.shape)}")
        return tuple([extent.constant for extent in extents])

    def finish(self, sizes: Iterable[IndexVar]) -> tuple[int, ...]:
        """The values of `sizes`, once every argument has been added."""
        for equation in self._guesses:
            if linear := _linear(substitute(equation.declared, self._known) - equation.actual):
                var, times, constant = linear
                self._learn(var, -constant // times, equation)
                self._propagate()
        values = []
        for var in sizes:
            value = self._known.get(var)
            if not isinstance(value, Index):
                raise self._undetermined(var)
            values.append(value.constant)
        return tuple(values)

    def _propagate(self) -> None:
        while len(still_open := [each for each in self._open if not self._settle(each)]) < len(self._open):
            self._open = still_open

    def _settle(self, equation: _Equation) -> bool:
        excess = substitute(equation.declared, self._known) - equation.actual
        if not excess.free:
            if excess.value != 0:
                raise self._mismatch(equation)
            return True
        if not (linear := _linear(excess)):
            return False
        var, times, constant = linear
        value, remainder = divmod(-constant, times)
        if remainder or (value < 0 and not equation.is_stride):
            raise self._mismatch(equation, f": no size {var.name} gives that")
        self._learn(var, value, equation)
        return True

    def _learn(self, var: IndexVar, value: int, equation: _Equation) -> None:
        self._known[var] = as_index(value)
        self._origins[var] = f" from {equation.argument.buffer.name}"

    def _explained(self, declared: tuple[Index, ...]) -> str:
        facts = [
            f"{var.name} = {value.value}{self._origins.get(var, '')}"
            for var, value in self._known.items()
            if any(var in index.free for index in declared) and hasattr(value, "value")
        ]
        return show_tuple(declared) + (f" with {', '.join(facts)}" if facts else "")

    def _mismatch(self, equation: _Equation, why: str = "") -> ValueError:
        buffer, shape, strides = equation.argument
        if equation.is_stride:
            expected, actual = f"byte strides {self._explained(buffer.byte_strides)}", strides
        else:
            expected, actual = f"shape {self._explained(buffer.shape)}", shape
        return ValueError(f"argument {buffer.name}: expected {expected}, got {actual}{why}")

    def _undetermined(self, var: IndexVar) -> ValueError:
        clues = [
            f"{_show(each.declared)} = {each.actual} (argument {each.argument.buffer.name})"
            for each in self._open
            if var in each.declared.free
        ]
        source = " and ".join(clues) or "the arguments"
        return ValueError(f"cannot determine size {var.name} from {source}; make it a scalar parameter")


def _linear(index: Index) -> tuple[IndexVar, int, int] | None:
    """`index` as (var, times, constant), if it is `var * times + constant`."""
    if len(index.terms) == 1:
        [(atom, times)] = index.terms.items()
        if isinstance(atom, IndexVar):
            return atom, times, index.constant
    return None


def show_tuple(indices: tuple[Index, ...]) -> str:
    """A shape or strides, for a message."""
    return f"({', '.join([_show(index) for index in indices])}{',' if len(indices) == 1 else ''})"


def _show(index: Index) -> str:
    terms = [
        _show_atom(atom, len(index.terms) == 1 and times == 1)
        if times == 1
        else f"{times} * {_show_atom(atom, False)}"
        for atom, times in index.terms.items()
    ]
    if index.constant or not terms:
        terms.append(str(index.constant))
    return " + ".join(terms).replace("+ -1 * ", "- ").replace("+ -", "- ")


def _show_atom(atom: object, alone: bool) -> str:
    match atom:
        case IndexVar(name):
            return name
        case Product(factors):
            return " * ".join([_show_atom(factor, False) for factor in factors])
        case FloorDiv(dividend, divisor):
            sides = [_show(side) for side in (dividend, divisor)]
            text = " // ".join([f"({side})" if " " in side else side for side in sides])
            return text if alone else f"({text})"
        case _:
            return "..."
