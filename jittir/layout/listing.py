"""Layout stages as the user sees them. A size is an int, or the text of its formula."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from jittir.ir.expr import Const, Expr, Var
from jittir.ir.index import Index, IndexVar, as_index
from jittir.ir.printer.expressions import ExpressionPrinter
from jittir.ir.printer.page import Page
from jittir.ir.traverse import substitute

Size: TypeAlias = int | str
Value: TypeAlias = int | float | str | None
"""A number, the name of a scalar parameter, or None for one that is undefined or not known."""


@dataclass(frozen=True, slots=True, repr=False)
class IndexMap:
    """Where an element goes. Call it with the element's indices, and any symbolic sizes by name."""

    _axes: tuple[IndexVar, ...]
    _indices: tuple[Index, ...]

    def __call__(self, *indices: int, **sizes: int) -> tuple[Size, ...]:
        if len(indices) != len(self._axes):
            raise TypeError(f"{self} takes {len(self._axes)} indices, got {len(indices)}")
        given = {var: sizes[var.name] for var in _variables(self._indices) if var.name in sizes}
        given.update(zip(self._axes, indices, strict=True))
        point = {var: as_index(int(value)) for var, value in given.items()}
        return as_sizes(substitute(index, point) for index in self._indices)

    def __repr__(self) -> str:
        texts = _texts(self._indices, self._axes)
        result = texts[0] if len(texts) == 1 else _bracketed(texts)
        return f"lambda {', '.join(axis.name for axis in self._axes)}: {result}"


@dataclass(frozen=True, slots=True)
class _LayoutStage:
    result: str
    source: str
    shape: tuple[Size, ...]
    """The shape of the result."""

    def _line(self, name: str, **arguments: str) -> str:
        listed = ", ".join(f"{key} = {text}" for key, text in arguments.items())
        return f"{self.result} : Tensor{_bracketed(self.shape)} = {name}({self.source}, {listed})"


@dataclass(frozen=True, slots=True)
class Pad(_LayoutStage):
    paddings: tuple[tuple[Size, Size], ...]
    """How many cells go before and after each axis."""
    pad_value: Value

    def __str__(self) -> str:
        paddings = _bracketed(f"({before}, {after})" for before, after in self.paddings)
        return self._line("pad", paddings=paddings, pad_value=_shown(self.pad_value, "undef"))


@dataclass(frozen=True, slots=True)
class TransformLayout(_LayoutStage):
    index_map: IndexMap

    def __str__(self) -> str:
        return self._line("transform_layout", index_map=repr(self.index_map))


@dataclass(frozen=True, slots=True)
class Crop(_LayoutStage):
    start_indices: tuple[Size, ...]
    slice_sizes: tuple[Size, ...]
    cropped_value: Value
    """What all the cells that are cut away hold."""

    def __str__(self) -> str:
        return self._line(
            "crop",
            start_indices=_bracketed(self.start_indices),
            slice_sizes=_bracketed(self.slice_sizes),
            cropped_value=_shown(self.cropped_value, "unknown"),
        )


LayoutStage: TypeAlias = Pad | TransformLayout | Crop


def as_sizes(indices: Iterable[Index]) -> tuple[Size, ...]:
    return tuple(_texts([index])[0] if index.terms else index.constant for index in indices)


def as_value(value: Expr | None) -> Value:
    return value.value if isinstance(value, Const) else value.name if isinstance(value, Var) else None


def _variables(indices: Iterable[Index]) -> list[IndexVar]:
    found = {name for index in indices for name in index.free if isinstance(name, IndexVar)}
    return sorted(found, key=lambda var: var.name)


def _texts(indices: Sequence[Index], axes: Sequence[IndexVar] = ()) -> list[str]:
    page = Page()
    for var in dict.fromkeys([*axes, *_variables(indices)]):
        page.declare(var, var.name)
    return [page.render(ExpressionPrinter(page).doc(index)) for index in indices]


def _bracketed(items: Iterable[object]) -> str:
    return f"[{', '.join(map(str, items))}]"


def _shown(value: Value, absent: str) -> str:
    text = absent if value is None else str(value)
    return text.removesuffix(".0") if isinstance(value, float) and text != "-0.0" else text
