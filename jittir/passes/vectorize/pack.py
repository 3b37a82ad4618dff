"""Packs the cells of a tile into vector stores."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

from jittir.analysis.nests import step_along
from jittir.arith.facts import Facts
from jittir.arith.scope import may_trap
from jittir.cost.operations import ARITHMETIC, cost_of
from jittir.ir.dtype import INT32, INT64, DType
from jittir.ir.expr import (
    And,
    Binary,
    Cast,
    Compare,
    Const,
    Expr,
    Load,
    NonNegative,
    Or,
    Reinterpret,
    Select,
    Unary,
    Var,
)
from jittir.ir.index import Choice, Index, IndexVar, Widen
from jittir.ir.logic import in_range
from jittir.ir.node import NOTHING, Name, Trait
from jittir.ir.stmt import Let, Stmt, Store, seq
from jittir.ir.traverse import loads_of, map_children, replace_nodes, substitute
from jittir.ir.values import (
    binary,
    broadcast,
    cast,
    compare,
    concatenate,
    const,
    permute,
    reinterpret,
    shuffle,
)
from jittir.options import Options
from jittir.passes.vectorize.gathers import GatherPlan
from jittir.passes.vectorize.shuffles import Address, Computed, Wanted, plan
from jittir.passes.vectorize.streams import along_streams, is_cheaper_in_streams
from jittir.passes.vectorize.tile import Addresses, Cell, NotVectorizable, Point, Run, is_vector_type
from jittir.support.bits import ceil_power_of_two, floor_power_of_two

Lanes: TypeAlias = Sequence[Point | None]
"""A point for each lane, or None where any value will do."""

_Guards: TypeAlias = tuple[tuple[Expr, bool], ...]

_NARROW_UNSIGNED = DType("uint", 8), DType("uint", 16)


class Packer:
    """Makes vectors for one tile. Loads are placeholders until all are known, so that they share shuffles.

    `vectors` maps a let-bound scalar to the vector of its values over the offsets of the moving variable.
    """

    def __init__(
        self,
        addresses: Addresses,
        vectors: Mapping[Var, Var],
        facts: Facts,
        vector_bytes: int,
        options: Options,
        gathers: GatherPlan | None = None,
    ) -> None:
        self.options = options
        self.gathers = gathers
        self.addresses = addresses
        self.vectors = vectors
        self.facts = facts
        self._vector_bytes = vector_bytes
        self.has_work_for_gathers = False
        """Whether there is enough arithmetic to repay assembling vectors from single loads."""
        self._wanted: dict[tuple[_Guards, DType], dict[Wanted, Var]] = {}

    def stores(self, runs: list[Run], may_overlap: bool) -> Stmt:
        pieces = [
            (run.row, run.start + start, run.cells[start : start + count])
            for run in runs
            for start, count in _spans(
                len(run.cells), self._vector_bytes // run.row.buffer.dtype.itemsize, may_overlap
            )
        ]
        wanted = [cells for *_, cells in pieces]
        moving = self.addresses.moving
        if moving is not None:
            distinct = dict(cell for cells in wanted for cell in cells)
            self.has_work_for_gathers = all(
                _repays_gathers(store, moving, self.options) for store in distinct
            )
        is_structured = may_overlap and self._is_one_structured_store(runs)
        if is_structured:
            pieces, wanted = [(runs[0].row, runs[0].start, runs[0].cells)], [runs[0].cells]
        if may_overlap and moving is not None and (is_structured or is_cheaper_in_streams(wanted, moving)):
            values = self._from_streams(wanted, moving)
        else:
            values = [self._of_cells(cells) for cells in wanted]
        stores = [
            Store(row.buffer, row.at(start), value, all(store.streaming for store, _ in cells))
            for (row, start, cells), value in zip(pieces, values, strict=True)
        ]
        tile = substitute(seq(stores), self._planned())
        for var, position in self.addresses.groups.items():
            tile = Let(var, position, tile)
        return tile

    def _is_one_structured_store(self, runs: list[Run]) -> bool:
        """Whether the target can interleave these registers as it stores them, and they come from planes."""
        moving, cells = self.addresses.moving, runs[0].cells
        registers, rest = divmod(len(cells) * runs[0].row.buffer.dtype.itemsize, self._vector_bytes)
        if (
            moving is None
            or len(runs) > 1
            or rest
            or not 2 <= registers <= self.options.machine.structured_ways
        ):
            return False
        stores = dict(cells)
        return len({store.buffer.dtype for store in stores}) == 1 and all(
            step_along(store, along_streams(store, point, moving)[-1]) == registers
            and all(step_along(load, moving) != registers for load in loads_of(store.value))
            for store, point in stores.items()
        )

    def _from_streams(self, wanted: list[list[Cell]], moving: IndexVar) -> list[Expr]:
        """Compute each interleaved stream as a vector along the loop, and only then shuffle them together."""
        members: dict[tuple[Any, ...], dict[tuple[int, ...], Point]] = {}
        places: list[list[tuple[Hashable, Hashable]]] = []
        examples = dict(cell for cells in wanted for cell in cells)
        along = {store: along_streams(store, point, moving) for store, point in examples.items()}
        for cells in wanted:
            places.append([])
            for store, point in cells:
                stream = store, *[entry for entry in point.items() if entry[0] not in along[store]]
                position = tuple([point[var] for var in along[store]])
                members.setdefault(stream, {})[position] = point
                places[-1].append((stream, position))
        addresses: dict[Hashable, Address] = {}
        for key, points in members.items():
            # With the inner loop outermost, what does not depend on it is the same in each register.
            order, computed = sorted(points), sorted(points, key=lambda position: position[::-1])
            vector = _Widening(self, [points[position] for position in computed], ()).of(key[0].value)
            vector = shuffle([vector], [computed.index(position) for position in order])
            source = Computed.of(vector, self.options.machine)
            addresses.update({(key, at): (source, lane * source.step) for lane, at in enumerate(order)})
        vectors = [[addresses[place] for place in row] for row in places]
        return plan(vectors, wanted[0][0][0].buffer.dtype.itemsize, self._vector_bytes, self.options)

    def value(self, expr: Expr, lanes: Lanes) -> Expr:
        return substitute(
            substitute(_Widening(self, lanes, ()).of(expr), self._planned()), self.addresses.groups
        )

    def _of_cells(self, cells: list[Cell]) -> Expr:
        groups: dict[tuple[Store, tuple[IndexVar, ...]], list[Point | None]] = {}
        for lane, (store, point) in enumerate(cells):
            groups.setdefault((store, tuple(point)), [None] * len(cells))[lane] = point
        return _blend(
            [(_Widening(self, lanes, ()).of(store.value), lanes) for (store, _), lanes in groups.items()]
        )

    def _load(self, load: Load, lanes: Lanes, guards: _Guards) -> Expr:
        found = iter(self.addresses.of(load, [point for point in lanes if point is not None]))
        wanted = tuple([None if point is None else next(found) for point in lanes])
        known = self._wanted.setdefault((guards, load.dtype), {})
        return known.get(wanted) or known.setdefault(wanted, Var("loaded", load.dtype.with_lanes(len(lanes))))

    def _planned(self) -> dict[IndexVar | Var, Index | Expr]:
        planned: dict[IndexVar | Var, Index | Expr] = {}
        for (_, dtype), wanted in self._wanted.items():
            planned.update(
                zip(
                    wanted.values(),
                    plan(list(wanted), dtype.itemsize, self._vector_bytes, self.options),
                    strict=True,
                )
            )
        return planned


class _Widening:
    """One scalar expression at several points, as a vector. `guards` are the lazy selects around it."""

    def __init__(self, packer: Packer, lanes: Lanes, guards: _Guards) -> None:
        self._packer = packer
        self._lanes = lanes
        self._guards = guards
        self._at = packer.addresses.at_point
        self._points = [point for point in lanes if point is not None]
        self._first = first = self._points[0]
        differing = [var for var, k in first.items() if any(point[var] != k for point in self._points)]
        self._varying: frozenset[Name] = frozenset((*differing, *packer.vectors))
        self._done: dict[Expr, Expr] = {}

    def of(self, expr: Expr) -> Expr:
        if (result := self._done.get(expr)) is None:
            result = self._done[expr] = self._widened(expr)
        return result

    def _widened(self, expr: Expr) -> Expr:
        count = len(self._lanes)
        if self._varying.isdisjoint(expr.free):
            return broadcast(self._at(expr, self._first), count)
        if self._packer.gathers and expr.traits & (Trait.WIDEN | Trait.DIVISION):
            guards = NOTHING.union(*[test.free for test, _ in self._guards])
            has_vectors = not expr.free.isdisjoint(self._packer.vectors)
            if not has_vectors and (gathered := self._packer.gathers.gathered(expr, self._lanes, guards)):
                return gathered
            if isinstance(expr, Cast) and expr.dtype.kind == "float" and expr.value.dtype in _NARROW_UNSIGNED:
                return cast(expr.dtype.with_lanes(count), self.of(cast(INT32, expr.value)))
        match expr:
            case Load():
                if not is_vector_type(expr.buffer):
                    raise NotVectorizable(f"there are no vectors of {expr.dtype}")
                if not self._packer.addresses.is_regular(expr, self._varying):
                    return self._looked_up(expr) or self._loaded_one_by_one(expr)
                return self._packer._load(expr, self._lanes, self._guards)
            case Var():
                moving = self._packer.addresses.moving
                picks = [-1 if point is None or moving is None else point[moving] for point in self._lanes]
                return shuffle([self._packer.vectors[expr]], picks)
            case Cast(dtype, Index() as index):
                return self._of_index(index, dtype)
            case Cast(dtype, value) if not isinstance(value, Index):
                source = self._spread(value, min(dtype.bits, 32)) if isinstance(value, Load) else None
                return cast(dtype.with_lanes(count), source or self.of(value))
            case Reinterpret(dtype, value):
                return reinterpret(dtype.with_lanes(count), self.of(value))
            case Binary() if expr.may_divide_by_zero and len(self._points) < count:
                raise NotVectorizable("it divides by a value that may be zero")
            case Unary() | Binary() | Compare():
                result: Expr = map_children(expr, self.of)
                return result
            case NonNegative(index):
                dtype = self._narrowest(index)
                return compare("ge", self._of_index(index, dtype), const(dtype.with_lanes(count), 0))
            case And(operands) | Or(operands):
                result = self.of(operands[0])
                for k, operand in enumerate(operands[1:], 1):
                    self._require_safe(operand, *operands[:k])
                    result = binary("and" if isinstance(expr, And) else "or", result, self.of(operand))
                return result
            case Select():
                return self._of_select(expr)
            case _:
                raise NotVectorizable("it already holds vectors")

    def _spread(self, load: Load, bits: int) -> Expr | None:
        """Unsigned elements that lie a few apart, shuffled straight into the low bits of wider lanes."""
        packer, ratio = self._packer, bits // load.dtype.bits
        if load.dtype not in _NARROW_UNSIGNED or ratio < 2 or "ssse3" not in packer.options.machine.features:
            return None
        if self._varying.isdisjoint(load.free) or not packer.addresses.is_regular(load, self._varying):
            return None
        rows, offsets = zip(*packer.addresses.of(load, self._points), strict=True)
        steps = {after - before for before, after in pairwise(offsets)}
        if len(set(rows)) > 1 or steps <= {1} or max(offsets) - min(offsets) >= len(self._lanes) * ratio:
            return None
        spaced = [point if k == 0 else None for point in self._lanes for k in range(ratio)]
        dtype = DType("int", bits, len(self._lanes))
        wide = reinterpret(dtype, packer._load(load, spaced, self._guards))
        return binary("and", wide, const(dtype, load.dtype.limits[1]))

    def _looked_up(self, load: Load) -> Expr | None:
        """A permute of the whole table, if the key has so few values that this beats a load for each lane."""
        packer, count, itemsize = self._packer, len(self._lanes), load.dtype.itemsize
        keys = [
            a
            for index in load.indices
            for a in index.terms
            if isinstance(a, Widen) and not self._varying.isdisjoint(a.free)
        ]
        reach = packer.options.machine.permute_bytes(itemsize) // itemsize
        if (
            len(keys) != 1
            or keys[0].traits & Trait.TRAP
            or load.dtype.kind == "bool"
            or count.bit_count() > 1
            or count < 2
        ):
            return None
        low, high = packer.facts.value_bounds(keys[0].value)
        length, entry = ceil_power_of_two(max(high - low + 1, 2)), IndexVar("entry")
        lanes_at_once = packer.options.machine.vector_bytes // itemsize
        if length > min(reach * min(lanes_at_once, count), 1 << load.dtype.bits):
            return None
        indices = [replace_nodes(index, {keys[0]: entry.index + low}) for index in load.indices]
        if any(not self._varying.isdisjoint(index.free) for index in indices):
            return None
        element = Load(load.buffer, tuple([self._at(index, self._first) for index in indices]))
        if may_trap(element, packer.facts.assume(in_range(entry.index, high - low + 1))):
            return None
        entries = [{entry: k} if k <= high - low else None for k in range(length)]
        unit = DType("uint", load.dtype.bits)
        table = reinterpret(unit.with_lanes(length), packer._load(element, entries, self._guards))
        picks = cast(unit.with_lanes(count), self.of(keys[0].value))
        picks = binary("sub", picks, const(picks.dtype, low)) if low else picks
        return reinterpret(load.dtype.with_lanes(count), permute([table], picks))

    def _loaded_one_by_one(self, load: Load) -> Expr:
        """Gather instructions are no faster than this on most CPUs, and several times slower on some."""
        packer = self._packer
        is_plain = load.traits & (Trait.WIDEN | Trait.TRAP) == Trait.WIDEN and load.free.isdisjoint(
            packer.vectors
        )
        if not (is_plain and packer.has_work_for_gathers):
            raise NotVectorizable(f"it gathers from {load.buffer.name} at indices that are not linear")
        return packer._load(load, self._lanes, self._guards)

    def _of_select(self, select: Select) -> Expr:
        test, sides = select.condition, ((True, select.then), (False, select.otherwise))
        if self._varying.isdisjoint(test.free):
            test = self._at(test, self._first)
            if isinstance(test, Const):
                return self.of(select.then if test.value else select.otherwise)
            return Select(
                test, *[self._for_lanes(self._lanes, (test, outcome)).of(side) for outcome, side in sides]
            )
        if test.free <= self._first.keys() - {self._packer.addresses.moving}:
            outcomes = [None if point is None else self._at(test, point) for point in self._lanes]
            if all(outcome is None or isinstance(outcome, Const) for outcome in outcomes):
                parts = []
                for wanted, side in sides:
                    pairs = zip(self._lanes, outcomes, strict=True)
                    lanes = [
                        p if isinstance(o, Const) and bool(o.value) == wanted else None for p, o in pairs
                    ]
                    if any(point is not None for point in lanes):
                        parts.append((self._for_lanes(lanes).of(side), lanes))
                return _blend(parts)
        for _, side in sides:
            self._require_safe(side, test)
        return Select(self.of(test), self.of(select.then), self.of(select.otherwise))

    def _for_lanes(self, lanes: Lanes, *guards: tuple[Expr, bool]) -> _Widening:
        return _Widening(self._packer, lanes, self._guards + guards)

    def _require_safe(self, guarded: Expr, *guards: Expr) -> None:
        """Vectors evaluate both sides of a select, so a load that needs its index guard is unsafe."""
        tests_indices = any(guard.traits & Trait.TEST for guard in guards)
        if guarded.traits & (Trait.TRAP | Trait.LOAD if tests_indices else Trait.TRAP):
            raise NotVectorizable("a condition that differs between lanes guards something that can fail")

    def _of_index(self, index: Index, dtype: DType) -> Expr:
        count = len(self._lanes)
        if isinstance(atom := index.atom, Choice):
            return self.of(Select(atom.condition, cast(dtype, atom.then), cast(dtype, atom.otherwise)))
        if index.traits & (Trait.MAY_FAIL | Trait.WIDEN):
            raise NotVectorizable("it computes an index that is not linear")
        exact = dtype if dtype.is_integer else self._narrowest(index)
        base = self._at(index, self._first)
        points = [self._first if point is None else point for point in self._lanes]
        steps = concatenate([cast(exact, self._at(index, point) - base) for point in points])
        return cast(dtype.with_lanes(count), binary("add", broadcast(cast(exact, base), count), steps))

    def _narrowest(self, index: Index) -> DType:
        return INT32 if INT32.holds(*self._packer.facts.bounds(index)) else INT64


def _repays_gathers(store: Store, moving: IndexVar, options: Options) -> bool:
    if not store.traits & Trait.WIDEN:
        return False
    gathers = [load for load in loads_of(store.value) if step_along(load, moving) is None]
    work = cost_of(store.value, ARITHMETIC) - sum(cost_of(load, ARITHMETIC) for load in gathers)
    # Wide values are so few to a vector that inserting them is faster than a scalar loop's own instructions.
    return store.buffer.dtype.itemsize >= 4 or work >= len(gathers) * options.tuning.min_work_per_gather


def _spans(length: int, lanes: int, may_overlap: bool) -> list[tuple[int, int]]:
    """Vectors that cover a run. The last may step back over the one before it."""
    spans, start = [], 0
    while (left := length - start) > 0:
        count = min(lanes, floor_power_of_two(left))
        if may_overlap and count < left < lanes and 2 * count <= length:
            count *= 2
            start = length - count
        spans.append((start, count))
        start += count
    return spans


def _blend(parts: Sequence[tuple[Expr, Lanes]]) -> Expr:
    """Each lane from the part that has it."""
    result, lanes = parts[0]
    taken = [point is not None for point in lanes]
    for part, lanes in parts[1:]:
        count = len(lanes)
        picks = [k + count if lanes[k] is not None else k if taken[k] else -1 for k in range(count)]
        result, taken = shuffle([result, part], picks), [pick >= 0 for pick in picks]
    return result
