"""Unrolls a tile, which is the stores under short constant loops, and finds which are neighbours in memory.

A cell is one scalar store of the tile: a `Store`, with values for the unrolled loop variables.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from jittir.analysis.dependence import INDEPENDENT
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Expr, Load, Var
from jittir.ir.index import Index, IndexVar, as_index, coefficient_of, factors_of
from jittir.ir.node import Name, Trait
from jittir.ir.stmt import For, Let, Seq, Stmt, Store
from jittir.ir.traverse import substitute
from jittir.limits import MAX_CELL_DEPTH, MAX_CELLS

Point: TypeAlias = Mapping[IndexVar, int]
"""Values of the unrolled variables. For the variable of the vectorized loop, an offset from its value."""

Cell: TypeAlias = tuple[Store, Point]

_GROUP = 4

_Term = TypeVar("_Term", Index, Expr)


class NotVectorizable(Exception):
    """Its argument says why, to the user."""


def cells_of(stmt: Stmt) -> list[Cell] | None:
    """`stmt` unrolled, if none of its cells reads what another writes."""
    return None if stmt.traits & Trait.VECTOR else _cells(stmt, {})


def _cells(stmt: Stmt, lets: dict[IndexVar | Var, Index | Expr]) -> list[Cell] | None:
    match stmt:
        case Store() if stmt.indices and is_vector_type(stmt.buffer):
            store = substitute(stmt, lets)
            return [(store, {})] if isinstance(store, Store) else None
        case For(var, stop, body) if stmt.annotations.get(INDEPENDENT) and 0 < (stop.value or 0) <= MAX_CELLS:
            inner = _cells(body, lets)
            if inner is None or len(inner) * stop.constant > MAX_CELLS:
                return None
            return [(store, {**point, var: k}) for k in range(stop.constant) for store, point in inner]
        case Let(var, value, body) if body.depth <= MAX_CELL_DEPTH and not value.traits & Trait.TRAP:
            is_unchanged = value.free.isdisjoint(body.writes)
            inlined = substitute(value, lets)  # type: ignore[type-var]
            return _cells(body, {**lets, var: inlined}) if is_unchanged else None
        case Seq(statements) if 0 < len(statements) <= MAX_CELLS and stmt.writes.isdisjoint(stmt.free):
            parts = [_cells(inner, lets) for inner in statements]
            cells = [cell for part in parts for cell in part or ()]
            return cells if all(parts) and len(cells) <= MAX_CELLS else None
        case _:
            return None


def is_vector_type(buffer: Buffer) -> bool:
    return buffer.dtype.itemsize in (1, 2, 4, 8)


@dataclass(frozen=True, slots=True, eq=False)
class AddressRow:
    """Addresses that differ only by a constant number of elements. `Addresses` makes each row once."""

    buffer: Buffer
    indices: tuple[Index, ...]

    def at(self, offset: int) -> tuple[Index, ...]:
        return (*self.indices[:-1], self.indices[-1] + offset) if self.indices else ()

    def load(self, offset: int, lanes: int) -> Load:
        return Load(self.buffer, self.at(offset), lanes)


Address: TypeAlias = tuple[AddressRow, int]


class Addresses:
    """Where the accesses of a tile fall. `moving` is the variable of the vectorized loop, if there is one."""

    def __init__(self, moving: IndexVar | None) -> None:
        self.moving = moving
        self.groups: dict[IndexVar, Index] = {}
        """Variables that the tile must bind, each to the iteration at which a group of rows starts."""
        self._group_starts: dict[int, IndexVar] = {}
        self._rows: dict[tuple[Buffer, tuple[Index, ...]], AddressRow] = {}

    def at_point(self, term: _Term, point: Point) -> _Term:
        values = {
            v: v.index + k if v is self.moving else as_index(k) for v, k in point.items() if v in term.free
        }
        return substitute(term, values) if values else term

    def is_regular(self, access: Load | Store, varying: frozenset[Name]) -> bool:
        """Whether the indices are linear in the vectorized loop, and use no loaded data that varies."""
        for index in access.indices:
            if self.moving is not None and coefficient_of(index, self.moving) is None:
                return False
            # In `channel * size`, a size that went through floats is widened, but does not vary.
            factors = [factor for atom in index.terms for factor in factors_of(atom)]
            if any(f.traits & (Trait.WIDEN | Trait.TRAP) and not f.free.isdisjoint(varying) for f in factors):
                return False
        return True

    def of(self, access: Load | Store, points: list[Point]) -> list[Address]:
        """One address for each point. All the points have the same variables."""
        buffer, indices = access.buffer, access.indices
        is_dense = bool(indices) and (
            buffer.strides is None or buffer.strides[-1].value == buffer.dtype.itemsize
        )
        steps = {var: indices[-1].terms.get(var, 0) if is_dense else 0 for var in points[0]}
        # A variable that only adds to the last index needs no new expression for each point.
        others = [*indices[:-1], *[a for a in indices[-1].terms if a.depth]] if is_dense else indices
        nonlinear = [var for var in steps if any(var in other.free for other in others)]
        adding = [(var, step) for var, step in steps.items() if step and var not in nonlinear]
        is_far = self._has_many_far_rows(access, points)
        origins: dict[tuple[int, ...], Address] = {}
        addresses = []
        for point in points:
            key = tuple([point[var] for var in nonlinear])
            if (origin := origins.get(key)) is None:
                base = {**dict.fromkeys(steps, 0), **dict(zip(nonlinear, key, strict=True))}
                at = self._in_group if is_far else self.at_point
                origin = origins[key] = self._address(buffer, [at(i, base) for i in indices], is_dense)
            offset = origin[1]
            for var, step in adding:
                offset += point[var] * step
            addresses.append((origin[0], offset))
        return addresses

    def _has_many_far_rows(self, access: Load | Store, points: list[Point]) -> bool:
        """Whether the lanes are a symbolic stride apart, and too many for a register to point at each."""
        if self.moving is None or not isinstance(access, Load):
            return False
        stride = coefficient_of(access.buffer.byte_offset(access.indices), self.moving)
        return bool(stride and stride.terms) and max(point[self.moving] for point in points) >= 2 * _GROUP

    def _in_group(self, index: Index, point: Point) -> Index:
        """As `at_point`. An address is then one register for its group plus one for its place in a group."""
        assert self.moving is not None
        place = point[self.moving] % _GROUP
        start = point[self.moving] - place
        var = self._group_starts.setdefault(start, IndexVar("row"))
        self.groups[var] = self.moving.index + start
        return substitute(self.at_point(index, {**point, self.moving: place}), {self.moving: var.index})

    def _address(self, buffer: Buffer, indices: list[Index], is_dense: bool) -> Address:
        offset = indices[-1].constant if is_dense else 0
        key = buffer, (*indices[:-1], indices[-1] - offset) if indices else ()
        return self._rows.get(key) or self._rows.setdefault(key, AddressRow(*key)), offset


@dataclass(frozen=True, slots=True)
class Run:
    """Cells whose stores are neighbours in memory, from `start` on."""

    row: AddressRow
    start: int
    cells: list[Cell]


def runs_of(cells: list[Cell], addresses: Addresses) -> list[Run]:
    by_store: dict[tuple[Store, tuple[IndexVar, ...]], list[int]] = {}
    for position, (store, point) in enumerate(cells):
        by_store.setdefault((store, tuple(point)), []).append(position)
    located: dict[int, Address] = {}
    for (store, _), positions in by_store.items():
        located.update(zip(positions, addresses.of(store, [cells[k][1] for k in positions]), strict=True))
    rows: dict[AddressRow, dict[int, Cell]] = {}
    for position, cell in enumerate(cells):
        row, offset = located[position]
        # Of two stores to one place, the later wins.
        rows.setdefault(row, {})[offset] = cell
    runs: list[Run] = []
    for row, by_offset in rows.items():
        for offset in sorted(by_offset):
            if offset - 1 not in by_offset:
                runs.append(Run(row, offset, []))
            runs[-1].cells.append(by_offset[offset])
    return runs
