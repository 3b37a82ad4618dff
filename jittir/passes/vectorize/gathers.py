"""Vectorizes a row that reads through an index table, as resampling does: `B[y, x] = A[y, X[x]]`.

Neighbouring outputs mostly read neighbouring inputs. So a group of lanes is one contiguous load, its window,
and a permute. Where each window starts and what each lane picks is the same for all rows. This plan is made
once, at run time, before the loop over rows, and so it serves tables of any origin. The weights that go with
the indices are laid out as vectors there too.

A wider window costs more, so the loop has a version for each of a few widths, and the plan selects the
narrowest that is enough. If none is, or if an index fails its check, the loop runs as it would with no plan.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Literal

from jittir.arith.facts import Facts
from jittir.arith.scope import may_trap
from jittir.ir.buffer import Buffer, new_buffer
from jittir.ir.dtype import INT32, INT64, DType
from jittir.ir.expr import Binary, Cast, Const, Expr, Load, Var
from jittir.ir.index import ZERO, Index, IndexLike, IndexVar, as_index
from jittir.ir.logic import all_of, negate
from jittir.ir.node import Name, Node, Trait
from jittir.ir.stmt import Allocate, For, Stmt, Store, branch, loop_nest, seq
from jittir.ir.traverse import map_children, substitute
from jittir.ir.values import (
    across_lanes,
    binary,
    broadcast,
    cast,
    compare,
    concatenate,
    const,
    permute,
    reinterpret,
    shuffle,
    widen,
)
from jittir.options import Options
from jittir.passes.vectorize.tile import NotVectorizable, Point
from jittir.support.bits import ceil_power_of_two

_OFFSET_LIMIT = 1 << 29
"""Offsets within this magnitude, and their differences, fit an int32."""

_Tap = tuple[Index, int]
"""An offset into a row: a part that depends on the loop variable, and a constant."""

_Lane = tuple[_Tap, int]
"""A tap, at so many iterations past the start of a step."""


@dataclass(slots=True, eq=False)
class _Windows:
    """The plan for vectors that read the same taps. Their windows stay within the span of those taps in the
    whole row, all of which the loop reads anyway, so that no window can reach outside the array."""

    itemsize: int
    unit: DType
    """What the permute moves: an element, or its bytes."""
    group: int
    """Units that pick from one window."""
    lanes: list[_Lane] = field(default_factory=list)
    """For each unit of one step."""
    places: dict[tuple[_Lane, ...], int] = field(default_factory=dict)

    @property
    def narrowest(self) -> int:
        """The window of the first version, in elements."""
        return self.group * self.unit.itemsize // self.itemsize


@dataclass(frozen=True, slots=True)
class _Gather:
    windows: _Windows
    place: int
    row: Load
    """At the offset 0."""


class GatherPlan:
    """Collects what one loop needs to have prepared. `fixed` are the names that are known and do not change
    where that is done, and `facts` hold there. Step `step` starts at iteration `position`."""

    def __init__(
        self, loop: For, steps: Index, position: Index, fixed: frozenset[Name], facts: Facts, options: Options
    ) -> None:
        self._loop, self._steps, self._position = loop, steps, position
        self._fixed, self._facts, self._options = fixed, facts, options
        self._windows: dict[tuple[frozenset[_Tap], int], _Windows] = {}
        self._gathers: dict[Var, _Gather] = {}
        self._tables: dict[_Windows, tuple[Buffer, Buffer]] = {}
        self._buffers: list[Buffer] = []
        self._fills: list[Stmt] = []
        self._versions = 1
        self.version = Load(new_buffer("window_version", INT32, ()), ())
        """From 1 for the narrowest windows, or 0 if there is no plan."""

    def gathered(self, expr: Expr, lanes: Sequence[Point | None], guards: frozenset[Name]) -> Expr | None:
        """A stand-in for `expr` at `lanes`, if it consists of elements gathered from one row.

        Each element is permuted straight into its place in a wider lane. `guards` are the names on which it
        depends whether `expr` is evaluated.
        """
        fields, var = _fields_of(expr), self._loop.var
        if not fields or var in guards:
            return None
        itemsize = next(iter(fields.values())).dtype.itemsize
        rows, wanted = set(), []
        for point in lanes:
            for slot in range(expr.dtype.itemsize // itemsize):
                lane = None
                if point is not None and slot * itemsize in fields:
                    load = substitute(
                        fields[slot * itemsize], {v: as_index(k) for v, k in point.items() if v is not var}
                    )
                    if (split := self._split(load)) is None:
                        return None
                    rows.add(split[0])
                    lane = split[1], point[var]
                wanted.append(lane)
        if len(rows) > 1 or (row := rows.pop()).dtype.itemsize != itemsize:
            return None
        windows = self._windows_for(frozenset(lane[0] for lane in wanted if lane), itemsize)
        units = _filled(
            [lane for lane in wanted for _ in range(itemsize // windows.unit.itemsize)], windows.group
        )
        if units not in windows.places:
            windows.places[units] = len(windows.lanes)
            windows.lanes += units
        vector = Var("gathered", windows.unit.with_lanes(len(units)))
        self._gathers[vector] = _Gather(windows, windows.places[units], row)
        tuning = self._options.tuning
        # The widest window, in registers. Each version doubles the width of the one before.
        worth_loading = tuning.max_window_ratio * itemsize // expr.dtype.itemsize
        within_reach = (1 << windows.unit.bits) // windows.group
        widest = min(worth_loading, within_reach, tuning.max_window_registers)
        self._versions = max(self._versions, widest.bit_length())
        used = len(lanes) * expr.dtype.itemsize // windows.unit.itemsize
        result = reinterpret(expr.dtype.with_lanes(len(lanes)), shuffle([vector], range(used)))
        if len(fields) * itemsize == expr.dtype.itemsize:
            return result
        mask = sum((1 << 8 * itemsize) - 1 << 8 * at for at in fields)
        return binary("and", result, const(result.dtype, mask))

    def _split(self, load: Expr) -> tuple[Load, _Tap] | None:
        """The row that a gather reads, and its offset in it."""
        assert isinstance(load, Load)
        var, buffer = self._loop.var, load.buffer
        if not is_gather(load, var) or (buffer.strides and buffer.strides[-1].value != buffer.dtype.itemsize):
            return None
        *leading, last = load.indices
        moving = Index(0, {atom: k for atom, k in last.terms.items() if var in atom.free})
        row = Load(buffer, (*leading, last - moving - last.constant))
        is_known = moving.free <= self._fixed | var.free and abs(last.constant) < _OFFSET_LIMIT
        is_steady = var not in row.free and row.free.isdisjoint(self._loop.writes)
        return (row, (moving, last.constant)) if is_known and is_steady else None

    def _windows_for(self, taps: frozenset[_Tap], itemsize: int) -> _Windows:
        if (taps, itemsize) not in self._windows:
            reach = self._options.machine.permute_bytes
            size = max([size for size in (4, 2, 1) if size <= itemsize], key=reach)
            if not reach(size):
                raise NotVectorizable("the target cannot permute a vector by a table")
            self._windows[taps, itemsize] = _Windows(itemsize, DType("uint", 8 * size), reach(size) // size)
        return self._windows[taps, itemsize]

    def versions(self, tile: Stmt) -> list[Stmt]:
        """`tile`, which holds the stand-ins, as a loop of steps for each width of window."""
        if not self._gathers:
            raise NotVectorizable("its indices change from row to row")
        step = self._loop.var
        for windows in self._windows.values():
            count = len(windows.lanes)
            starts = self._table("window_starts", INT32, self._steps * (count // windows.group))
            self._tables[windows] = starts, self._table("window_picks", windows.unit, self._steps * count)
        tile = self._tabulated(substitute(tile, {step: self._position}), ())
        versions: list[Stmt] = []
        for doublings in range(self._versions):
            permutes: dict[IndexVar | Var, Index | Expr] = {
                vector: self._permuted(gather, vector.dtype.lanes, doublings)
                for vector, gather in self._gathers.items()
            }
            versions.append(For(step, self._steps, substitute(tile, permutes)))
        return versions

    def _permuted(self, gather: _Gather, count: int, doublings: int) -> Expr:
        windows, (starts, picks) = gather.windows, self._tables[gather.windows]
        first = self._loop.var.index * len(windows.lanes) + gather.place
        *leading, origin = gather.row.indices
        width = self._width(windows, doublings)
        dtype = windows.unit.with_lanes(width * windows.itemsize // windows.unit.itemsize)
        offsets = [widen(Load(starts, (first // windows.group + k,))) for k in range(count // windows.group)]
        tables = [
            reinterpret(dtype, Load(gather.row.buffer, (*leading, origin + at), width)) for at in offsets
        ]
        return permute(tables, Load(picks, (first,), count))

    def _width(self, windows: _Windows, doublings: int) -> int:
        """In elements. A pick has to reach every unit of the window."""
        return windows.narrowest * min(1 << doublings, (1 << windows.unit.bits) // windows.group)

    def _tabulated(self, root: Stmt, inner: tuple[For, ...]) -> Stmt:
        """Loads from a table each vector that is the same in all rows. `inner` are the loops around it."""
        loops = [self._loop.over(self._steps, root), *inner]
        known = self._fixed.union([loop.var for loop in loops])
        done: dict[Node, Any] = {}

        def visit(node: Node) -> Any:
            if not node.traits & Trait.VECTOR or self._loop.var not in node.free:
                return node
            if isinstance(node, For):
                is_rectangular = node.is_normal and node.stop.free <= self._fixed
                return (
                    node.over(node.stop, self._tabulated(node.body, (*inner, node)))
                    if is_rectangular
                    else node
                )
            if node not in done:
                is_worth_it = isinstance(node, Expr) and not isinstance(node, Load) and node.dtype.lanes > 1
                found = self._in_table(node, loops) if is_worth_it and node.free <= known else None
                done[node] = found or map_children(node, visit)
            return done[node]

        result: Stmt = visit(root)
        return result

    def _in_table(self, vector: Any, loops: list[For]) -> Load | None:
        used = [loop for loop in loops if loop.var in vector.free]
        variables, extents = [loop.var for loop in used], [loop.stop for loop in used]
        table = new_buffer("weights", vector.dtype.scalar, (*extents, vector.dtype.lanes))
        cell = (*[var.index for var in variables], ZERO)
        fill = loop_nest(variables, extents, Store(table, cell, vector))
        if vector.dtype.kind == "bool" or may_trap(fill, self._facts):
            return None
        self._buffers.append(table)
        self._fills.append(fill)
        return Load(table, cell, vector.dtype.lanes)

    def _table(self, name: str, dtype: DType, *shape: IndexLike) -> Buffer:
        self._buffers.append(new_buffer(name, dtype, shape))
        return self._buffers[-1]

    def preparation(self, is_needed: Expr, checks: Sequence[Expr]) -> Callable[[Stmt], Stmt]:
        """What puts the making of the plan before a statement. `checks` must hold in each iteration."""
        loop, version = self._loop, self.version
        valid, attempt = Load(self._table("valid", INT32), ()), IndexVar("doublings")
        offsets: dict[Index, tuple[Buffer, Load, Load]] = {}
        before, scan = [_assign(valid, 1)], [branch(negate(all_of(checks)), _assign(valid, 0))]
        for moving in dict.fromkeys(
            lane[0][0] for windows in self._windows.values() for lane in windows.lanes
        ):
            table, value = self._table("offsets", INT32, loop.stop), cast(INT64, moving)
            low, high = (Load(self._table(name, INT64), ()) for name in ("least_offset", "greatest_offset"))
            offsets[moving] = table, low, high
            before += [_assign(low, _OFFSET_LIMIT), _assign(high, -_OFFSET_LIMIT)]
            scan += [Store(table, (loop.var.index,), cast(INT32, moving))]
            scan += [_assign(low, binary("min", low, value)), _assign(high, binary("max", high, value))]
        scanning = For(loop.var, loop.stop, seq(scan))
        if not scanning.free <= self._fixed.union([b.storage for b in self._buffers]) or may_trap(
            scanning, self._facts
        ):
            raise NotVectorizable("its indices cannot be computed ahead")
        small = [compare("gt", low, const(INT64, -_OFFSET_LIMIT)) for _, low, _ in offsets.values()]
        small += [compare("lt", high, const(INT64, _OFFSET_LIMIT)) for *_, high in offsets.values()]

        spreading, fitting = zip(
            *[self._fitted(w, offsets, attempt) for w in self._windows.values()], strict=True
        )
        tried = seq([_assign(version, cast(INT32, attempt.index + 1)), *fitting])
        attempts = For(
            attempt, as_index(self._versions), branch(compare("eq", version, const(INT32, 0)), tried)
        )
        planning = branch(
            all_of([compare("ne", valid, const(INT32, 0)), *small]), seq([*spreading, attempts, *self._fills])
        )
        making = seq([_assign(version, 0), branch(is_needed, seq([*before, scanning, planning]))])

        def prepared(stmt: Stmt) -> Stmt:
            stmt = seq([making, stmt])
            for buffer in (*self._buffers, version.buffer):
                stmt = Allocate(buffer, stmt, "unset")
            return stmt

        return prepared

    def _fitted(
        self, windows: _Windows, offsets: dict[Index, tuple[Buffer, Load, Load]], attempt: IndexVar
    ) -> tuple[Stmt, Stmt]:
        """A loop that writes down the offset of each lane, and one that fits windows of one width to them."""
        step, count, group = self._loop.var, len(windows.lanes), windows.group
        starts, picks = self._tables[windows]
        spread = self._table("lane_offsets", INT32, self._steps * count)
        iterations = 1 + max(iteration for _, iteration in windows.lanes)
        streams = list(dict.fromkeys(moving for (moving, _), _ in windows.lanes))
        parts = [Load(offsets[moving][0], (self._position,), iterations) for moving in streams]
        moved = shuffle(parts, [streams.index(moving) * iterations + k for (moving, _), k in windows.lanes])
        constants = concatenate([const(INT32, constant) for (_, constant), _ in windows.lanes])
        spreading = For(
            step, self._steps, Store(spread, (step.index * count,), binary("add", moved, constants))
        )

        def end_of_row(op: Any, end: Literal[1, 2]) -> Expr:
            taps = dict.fromkeys(tap for tap, _ in windows.lanes)
            ends = [binary("add", cast(INT32, offsets[moving][end]), const(INT32, k)) for moving, k in taps]
            return reduce(lambda a, b: binary(op, a, b), ends)

        doubled = binary("shl", const(INT32, windows.narrowest), cast(INT32, attempt.index))
        width = binary("min", doubled, const(INT32, self._width(windows, self._versions - 1)))
        last_start = binary("sub", binary("add", end_of_row("max", 2), const(INT32, 1)), width)
        wanted = Load(spread, (step.index * group,), group)
        start = binary("min", across_lanes("min", wanted), last_start)
        is_too_wide = compare("ge", binary("sub", across_lanes("max", wanted), start), width)
        chosen = cast(windows.unit.with_lanes(group), binary("sub", wanted, broadcast(start, group)))
        if (units := windows.itemsize // windows.unit.itemsize) > 1:
            within = concatenate([const(windows.unit, k % units) for k in range(group)])
            chosen = binary("add", binary("mul", chosen, const(chosen.dtype, units)), within)
        give_up = _assign(self.version, 0)
        fit = seq(
            [
                Store(starts, (step.index,), start),
                Store(picks, (step.index * group,), chosen),
                branch(is_too_wide, give_up),
            ]
        )
        is_row_too_short = compare("lt", last_start, end_of_row("min", 1))
        return spreading, branch(is_row_too_short, give_up, For(step, self._steps * (count // group), fit))


def is_gather(load: Load, var: IndexVar) -> bool:
    """Whether the last index moves with `var` by other than a fixed stride."""
    return bool(load.indices) and any(
        var in a.free and a.traits & (Trait.WIDEN | Trait.DIVISION) for a in load.indices[-1].terms
    )


def _fields_of(expr: Expr) -> dict[int, Load]:
    """By their first byte, the loads that lie side by side in `expr`. The rest of it is zeros."""
    match expr:
        case Load() if expr.dtype.kind != "bool" and expr.dtype.itemsize in (1, 2, 4, 8):
            return {0: expr}
        case _ if not expr.dtype.is_integer or expr.dtype.bits > 32:
            return {}
        case Cast(dtype, source) if not isinstance(source, Index) and source.dtype.is_integer:
            keeps_bits = dtype.bits == source.dtype.bits or (
                dtype.bits > source.dtype.bits and source.dtype.kind == "uint"
            )
            return _fields_of(source) if keeps_bits else {}
        case Binary("or", left, Binary("shl", right, Const(_, 16))) if expr.dtype.bits == 32:
            lower, upper = _fields_of(left), _fields_of(right)
            if list(lower) == list(upper) == [0] and lower[0].dtype.itemsize == upper[0].dtype.itemsize <= 2:
                return {0: lower[0], 2: upper[0]}
    return {}


def _filled(lanes: list[_Lane | None], group: int) -> tuple[_Lane, ...]:
    """Whole groups, a power of two of them, in which a lane that does not matter repeats a neighbour."""
    lanes = lanes + [None] * (max(ceil_power_of_two(len(lanes)), group) - len(lanes))
    filled: list[_Lane] = []
    for start in range(0, len(lanes), group):
        own = lanes[start : start + group]
        spare = next(lane for lane in (*own, *lanes) if lane)
        filled += [lane or spare for lane in own]
    return tuple(filled)


def _assign(variable: Load, value: Expr | int) -> Store:
    return Store(variable.buffer, (), const(variable.dtype, value) if isinstance(value, int) else value)
